"""Is a model built from this library's parts alone? Then a short text says exactly what it does."""

from __future__ import annotations

import builtins
import functools
import operator
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from types import CodeType, FunctionType, ModuleType
from typing import Any

from micrograd import Value, ops
from micrograd.core import graph, lists, scope
from micrograd.core.op import TABLE, Op
from micrograd.core.reals import is_real

from .. import _losses
from .._dropout import Dropout
from .._holdings import globals_read, parts
from .._layers import MLP, Embedding, Layer, Neuron, Sequential
from .._optimizers import SGD, Adam

_MODULES = (Neuron, Layer, MLP, Sequential, Embedding, Dropout)
_FUNCTIONS = (
    *(_losses.squared_error, _losses.hinge, _losses.binary_cross_entropy, _losses.cross_entropy),
    *(_losses.softmax, _losses.penalized, lists.dot, lists.total, lists.logsumexp, lists.take),
    ops.where,
)


def _watch(*kinds: type) -> Callable[[], bool]:
    """A test of whether these classes still have the methods that they have now."""
    names = [(k, n, None) for k in kinds for n in dir(k) if type(getattr(k, n)) is FunctionType]
    methods = list(starmap(getattr, names))
    return lambda: list(starmap(getattr, names)) == methods


_is_unpatched, _are_rules_unpatched = _watch(*_MODULES, Value), _watch(SGD, Adam)


def is_our_optimizer(optimizer: Any) -> bool:
    """Whether its rule is ours. A schedule only gives that a number."""
    is_ours = type(optimizer) in (SGD, Adam) and _are_rules_unpatched()
    return is_ours and not any(callable(x) for name, x in vars(optimizer).items() if name != "lr")


class _ByIdentity(scope.Scope):
    """Elsewhere a Value equals its number, so a weight that was frozen into one would pass."""

    def compare(self, test: Any, a: Any, b: Any) -> bool:
        return a is b


_are_same = functools.partial(_ByIdentity().run, operator.eq)


class Blueprint:
    """How something is built. Two that are `ours` and have one `text` differ only in `values`.

    One that `is_pure` may also have formulas of the user's, such as `lambda y, d: (y - d) ** 2`.
    """

    slots: Any = None  # compiled code's quick way to read the values

    def __init__(self, thing: Any) -> None:
        self.is_ours = self.is_pure = _is_unpatched()
        self.savings: dict[int, float] = {}  # what compiling is worth to `predict`, by row length
        self._modules: list[Any] = []
        self._containers: list[Any] = []
        self._found: list[Value] = []
        self._formulas: list[Any] = []
        self.text = self._describe(thing)
        self.values = graph.distinct(self._found)
        if not all(map(graph.is_variable, self.values)):
            self.is_ours = self.is_pure = False
        if len(self.values) < len(self._found):  # say which weights are tied
            self.text += str(self.positions(self._found))
        if self._modules and self._modules[0] is thing:  # holding it would keep it alive
            del self._modules[0]
        self._as_built = [x if isinstance(x, type) else x.copy() for x in self._state(thing)]

    def positions(self, values: list[Value]) -> list[Any]:
        """Where each is in `self.values`, or None."""
        index = dict(zip(map(id, self.values), range(len(self.values)), strict=True))
        return list(map(index.get, map(id, values)))

    def is_current(self, thing: Any) -> bool:
        """Whether it is ours, and nothing but the numbers in its Values has changed."""
        with suppress(ValueError, TypeError, RuntimeError):  # arrays have no one answer to ==
            return (
                self.is_ours and _is_unpatched() and _are_same(self._state(thing), self._as_built)
            )
        return False

    def _state(self, thing: Any) -> list[Any]:
        modules = [thing, *self._modules] if type(thing) in _MODULES else self._modules
        return [*map(type, modules), *map(vars, modules), *self._containers]

    def _describe(self, thing: Any) -> str:
        kind = type(thing)
        if thing is None or isinstance(thing, str) or kind is bool:
            return repr(thing)
        if kind is Value:
            self._found.append(thing)
            return "Value"
        if kind in (list, tuple):
            self._containers += [thing] if kind is list else []
            if set(map(type, thing)) == {Value}:
                self._found += thing
                return f"{kind.__name__} of {len(thing)}"
            return f"{kind.__name__}({', '.join(map(self._describe, thing))})"
        if kind in _MODULES or kind is functools.partial:
            if kind is functools.partial:
                self._containers.append(thing.keywords)
            else:
                self._modules.append(thing)
            inner = [f"{name}={self._describe(part)}" for name, part in parts(thing)]
            return f"{kind.__name__}({', '.join(inner)})"
        if isinstance(thing, Op) and TABLE.get(thing.name) is thing:
            return thing.name
        if is_real(thing) and not hasattr(thing, "__setitem__"):
            return f"{kind.__name__}({float(thing)!r})"
        if any(thing is function for function in _FUNCTIONS):
            return f"{thing.__name__}{thing.__defaults__}"
        self.is_ours = False
        if not any(thing is other for other in self._formulas):
            self._formulas.append(thing)
            if self.is_pure and (named := _named_by_formula(thing)) is not None:
                self._describe(named)
            else:
                self.is_pure = False
        return ""


_latest: weakref.WeakKeyDictionary[Any, Blueprint] = weakref.WeakKeyDictionary()


def blueprint_of(model: Any) -> Blueprint:
    """`Blueprint(model)`, far sooner if the model is as it was last time."""
    if type(model) not in _MODULES:
        return Blueprint(model)
    found = _latest.pop(model, None)
    if found is None or not found.is_current(model):
        found = Blueprint(model)
    if found.is_ours:
        _latest[model] = found
    return found


_BUILTINS = (abs, sum, min, max, len, zip, range, enumerate)
_PURE_ATTRIBUTES = {*TABLE, *[f.__name__ for f in _FUNCTIONS], "nn", "detach"}
_NO_FORMULA = ("STORE_GLOBAL", "STORE_ATTR", "STORE_S", "DELETE_", "IMPORT_", "IS_OP", "MATCH_")


def _named_by_formula(f: Any) -> tuple[Any, ...] | None:
    """What a function names, provided that it can do nothing but calculate with those."""
    if isinstance(f, ModuleType):
        return () if f.__name__.partition(".")[0] in ("micrograd", "nn") else None
    if any(f is known for known in _BUILTINS):
        return ()
    if type(f) is not FunctionType or not _only_calculates(f.__code__):
        return None
    names = globals_read(f.__code__)
    with suppress(ValueError, AttributeError):  # a name that is not assigned yet
        return (
            *[f.__globals__[n] if n in f.__globals__ else getattr(builtins, n) for n in names],
            *[cell.cell_contents for cell in f.__closure__ or ()],
            *(f.__defaults__ or ()),
            *(f.__kwdefaults__ or {}).values(),
        )
    return None


@functools.lru_cache(maxsize=256)
def _only_calculates(code: CodeType) -> bool:
    import dis

    return not any(
        step.opname.startswith(_NO_FORMULA)
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        or (step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval not in _PURE_ATTRIBUTES)
        or (isinstance(step.argval, CodeType) and not _only_calculates(step.argval))
        for step in dis.get_instructions(code)
    )
