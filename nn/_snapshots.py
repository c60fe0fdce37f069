"""Notice changes in all that a model's output could depend on, besides its weights' numbers."""

from __future__ import annotations

import functools
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from micrograd import Value
from micrograd.op import Op

from ._module import parts
from ._optimizers import Optimizer

_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {"micrograd", "numpy", "scipy", "torch"}
_ATOMS = (Value, Op, Optimizer, ModuleType, int, float, str, type(None))
_HEAP_TYPE = 1 << 9
_MOST_NAMED = 2000  # a function may name a whole data set


class Snapshot:
    """What the watched things hold, and the globals and closures that their code names."""

    def __init__(self, **watched: Any) -> None:
        # A path, the thing there, its state, and whether attributes alone lead to it.
        self.found: list[tuple[str, Any, Any, bool]] = []
        waiting = deque((path, thing, True) for path, thing in watched.items())
        seen: set[int] = set()
        while waiting:
            path, thing, own = waiting.popleft()
            if (
                isinstance(thing, _ATOMS)
                or id(thing) in seen
                or not (own or len(seen) < _MOST_NAMED)
            ):
                continue
            seen.add(id(thing))
            state = _state(thing)
            self.found.append((path, thing, _copy(state), own))
            own = own and not isinstance(thing, FunctionType)
            items = parts(state if type(state) in (list, dict) else ())
            waiting += ((f"{path}.{k}", x, own) for k, x in items if not isinstance(x, _ATOMS))
            if not isinstance(thing, type) and _is_users(type(thing)):
                waiting += ((kind.__name__, kind, own) for kind in type(thing).__mro__)

    def changes(self) -> Iterator[tuple[str, Any, bool]]:
        """The path of each thing that has changed since, the thing, and whether it is `own`."""
        for path, thing, before, own in self.found:
            if not _same(now := _state(thing), before):
                keys = {**before, **now} if type(now) is dict else ()
                odd = [k for k in keys if not _same([now.get(k, _ATOMS)], [before.get(k, _ATOMS)])]
                yield ".".join([path, *map(str, odd[:1])]), thing, own


def is_generator(thing: Any) -> bool:
    return isinstance(thing, random.Random) or type(thing).__module__.startswith("numpy.random")


def _state(thing: Any) -> Any:
    """One level of what a thing holds: a list, a dict or bytes."""
    kind: Any = type(thing)
    if kind is list or kind is dict:
        return thing
    if _is_plain(kind):
        return vars(thing)
    if is_generator(thing):
        return b"" if isinstance(thing, random.SystemRandom) else pickle.dumps(thing)
    if isinstance(thing, (list, tuple, set, deque)):
        return list(thing)
    if isinstance(thing, dict):
        return dict(thing)
    if hasattr(kind, "tobytes"):
        return thing.tobytes()
    if isinstance(thing, functools.partial):
        return {"func": thing.func, "args": thing.args, **thing.keywords}
    if isinstance(thing, FunctionType):
        return _named_by(getattr(thing, "__wrapped__", thing))
    if isinstance(thing, type):
        return {k: v for k, v in vars(thing).items() if k != "__init__"} if _is_users(thing) else {}
    names = [name for name in ("__self__", "__func__") if hasattr(kind, name)] + _slots(kind)
    return {**getattr(thing, "__dict__", {}), **{n: getattr(thing, n, None) for n in names}}


@functools.lru_cache(maxsize=256)
def _is_plain(kind: type) -> bool:
    """Whether all the state of this class's objects is in their `__dict__`."""
    written_in_python = all(base.__flags__ & _HEAP_TYPE for base in kind.__mro__[:-1])
    return (
        written_in_python
        and _is_users(kind, or_ours=True)
        and bool(kind.__dictoffset__)
        and not _slots(kind)
    )


def _slots(kind: type) -> list[str]:
    members = [item for base in kind.__mro__ if _is_users(base) for item in vars(base).items()]
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def _is_users(code: Any, or_ours: bool = False) -> bool:
    package = str(code.__module__).partition(".")[0]
    return package not in _LIBRARIES or (or_ours and package == "micrograd")


def _named_by(function: Any) -> dict[str, Any]:
    if not (isinstance(function, FunctionType) and _is_users(function)):
        return {}
    code, scope = function.__code__, function.__globals__
    named = {name: scope[name] for name in _names(code) if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            named[name] = cell.cell_contents
    return {**named, "defaults": function.__defaults__}


def _names(code: CodeType) -> list[str]:
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c)]
    return [*code.co_names, *inner]


def _copy(state: Any) -> Any:
    return state if type(state) is bytes else state.copy()


def _same(a: Any, b: Any) -> bool:
    try:
        return bool(a == b)  # items that are the same object are not looked into
    except (ValueError, RuntimeError):  # an array or a tensor was replaced by another
        return False
