"""A Module is anything with weights. It finds them in its attributes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from operator import is_
from typing import Any

from micrograd import Value
from micrograd.core import graph, notes, scope
from micrograd.core.clock import now
from micrograd.core.reals import is_a, real

from . import _columns
from ._holdings import ATOMS, CALLS, COLUMNS, Holder, containers_only, contents, is_code, parts

# The modules whose weights are being listed, so that a child that points at its parent is no loop.
_listing: ContextVar[frozenset[int]] = ContextVar("listing", default=frozenset())


class Module(Holder):
    """The base of every model. Keep Values and Modules in attributes, and define `__call__`."""

    _fitted_columns: dict[str, list[str]] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__call__" in vars(cls):
            cls.__call__ = _noting(vars(cls)["__call__"])  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "forward"):
            raise TypeError(f"{type(self).__name__} needs a method: def __call__(self, x): ...")
        return _noting(type(self).forward)(self, *args, **kwargs)

    def parameters(self) -> list[Value]:
        """Every leaf Value in this module and the modules inside it, each once."""
        listing = _Listing({id(self), *_listing.get()})
        listing.gather(self, self)
        if listing.computed and not containers_only.get() and not scope.active.get():
            listing.refuse_computed_weights(self)
        return list(listing.found.values())

    def named_parameters(self) -> list[tuple[str, Value]]:
        """`parameters()`, each with the path to it, such as `layers.0.neurons.1.w.2`."""
        return list(by_path(self.parameters(), contents(self)).items())

    def zero_grad(self) -> None:
        """Set every weight's gradient to 0."""
        graph.clear_gradients(self.parameters())

    def state_dict(self) -> dict[str, float]:
        """Every weight's number, by name."""
        state = {name: p.data for name, p in by_name(self).items()}
        return _State(state, self._fitted_columns) if self._fitted_columns else state

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        """Set every weight from `state`. If anything is wrong with it, set none."""
        if not isinstance(state, Mapping):
            raise TypeError("load_state_dict takes a state_dict(). For a file, use nn.load.")
        weights = by_name(self)
        check_names(list(weights), list(state))
        kinds = (float, Value) if scope.tracing() else (float,)
        numbers = [
            x if type(x := state[name]) in kinds else real(x, f"The weight {name!r}")
            for name in weights
        ]
        assign(list(weights.values()), numbers)
        if isinstance(state, _State):
            vars(self)[COLUMNS] = state.columns


class _State(dict[str, float]):
    """Weights that were fitted on a frame. They mean nothing without the order of its columns."""

    def __init__(self, numbers: Any = (), columns: Any = None) -> None:
        super().__init__(numbers)
        self.columns = columns

    def copy(self) -> _State:
        return _State(self, self.columns)


def is_inherited(model: Module, method: str) -> bool:
    """Whether that method is still Module's own."""
    return getattr(getattr(model, method), "__func__", None) is getattr(Module, method)


def by_name(model: Module) -> dict[str, Value]:
    """`named_parameters()` as a dict. A tuple for each weight would keep the collector busy."""
    if is_inherited(model, "named_parameters"):
        return by_path(model.parameters(), contents(model))
    return dict(model.named_parameters())


def by_path(listed: Iterable[Value], things: dict[str, Any]) -> dict[str, Value]:
    """The `listed` weights, each under its path in a model's contents."""
    held = {path: thing for path, thing in things.items() if isinstance(thing, Value)}
    weights = list(listed)
    if len(held) == len(weights) and all(map(is_, held.values(), weights)):  # as is usual
        return held
    paths, unique = dict(zip(map(id, held.values()), held, strict=True)), graph.distinct(weights)
    return {paths.get(id(p)) or f"parameters.{i}": p for i, p in enumerate(unique)}


def check_model(model: Any) -> None:
    if isinstance(model, type) or not (callable(model) and hasattr(model, "parameters")):
        raise TypeError(f"The model must be a Module, such as nn.MLP(2, [8, 1]), not {model!r:.60}")


def check_names(wanted: Sequence[str], given: Sequence[str]) -> None:
    if wanted != given and (ours := set(wanted)) != (theirs := set(given)):
        missing = [name for name in wanted if name not in theirs]
        extra = [name for name in given if name not in ours]
        raise ValueError(
            f"The weights are for a model of another shape: there are {len(given)} and this "
            f"model has {len(wanted)}."
            + (f" Missing: {_some(missing)}." if missing else "")
            + (f" Not in this model: {_some(extra)}." if extra else "")
            + " Build the model with the layers and sizes that it was saved with."
        )


def assign(
    weights: Sequence[Value], numbers: Sequence[float], then: Callable[[], None] | None = None
) -> None:
    """Set the weights and call `then`, all or nothing: Ctrl-C cannot leave it half done."""

    def write() -> None:
        graph.set_numbers(weights, numbers)
        if then:
            then()

    graph.in_full(write)


def is_left_by_a_call(node: Value, module: Any) -> bool:
    """Whether a node in a module's attributes may be one that a call of it kept, and no weight."""
    first, last = getattr(module, CALLS, (0, 0))
    is_copied = graph.birth(node) < 0 and graph.operation(node) is not None
    return first < graph.birth(node) < last or (is_copied and last > 0)


class _Listing:
    """One search for weights. It honours each inner module's own `parameters`."""

    def __init__(self, seen: set[int]) -> None:
        self.found: dict[int, Value] = {}
        self.computed: list[Value] = []
        self.seen = seen

    def gather(self, holder: Any, module: Module, in_code: bool = False) -> None:
        """A bare Value that a function names is a setting. A Module that it names is a layer."""
        for thing in holder if type(holder) is list else [item for _, item in parts(holder)]:
            if isinstance(thing, Value):
                if graph.is_variable(thing) and not in_code:
                    self.found[id(thing)] = thing
                elif graph.operation(thing) and not (in_code or is_left_by_a_call(thing, module)):
                    self.computed.append(thing)
            elif type(thing) not in ATOMS and id(thing) not in self.seen:
                if not isinstance(thing, (list, tuple)):  # a path can lead back only through others
                    self.seen.add(id(thing))
                if not isinstance(thing, Module):
                    self.gather(thing, module, in_code or is_code(thing))
                elif in_code and any(inner is module for inner in contents(thing).values()):
                    self.seen.discard(id(thing))  # a lambda's `self`, which is around us
                elif type(thing).parameters is Module.parameters:
                    self.gather(thing, thing)
                else:
                    context = copy_context()  # a copy needs no undoing, which Ctrl-C could skip
                    context.run(_listing.set, _listing.get() | {id(thing)})
                    self.found.update((id(p), p) for p in context.run(thing.parameters))

    def refuse_computed_weights(self, model: Module) -> None:
        """`Value(x) * 0.1` is no leaf, and nothing holds the leaf behind it."""
        names = {id(thing): name for name, thing in contents(model).items()}
        behind = graph.walk(self.computed)
        leaves = list(filter(graph.is_variable, behind))
        held = [v for v in leaves if id(v) in names]
        lost = {*map(id, graph.moved_by(leaves, behind))} - {*map(id, graph.moved_by(held, behind))}
        for node in self.computed:
            if id(node) in lost:
                raise ValueError(
                    f"{type(model).__name__}.{names[id(node)]} was computed from a Value that the "
                    "model does not hold, so it would never be trained or saved. A weight is a "
                    "leaf: write Value(x * 0.1), not Value(x) * 0.1, and update it by setting its "
                    ".data. If it is no weight, define parameters() to list those that are."
                )


def _noting(call: Callable[..., Any]) -> Callable[..., Any]:
    """Make a call leave a note on its outputs, so that pictures can fold it into one box."""
    is_users = not str(getattr(call, "__module__", "")).startswith("micrograd.")

    @functools.wraps(call)
    def noted(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        began = now()
        if self._fitted_columns and args and is_a(args[0], "pandas", "Series"):
            args = (_columns.in_fitted_order(getattr(self, COLUMNS), "X", args[0]), *args[1:])
        output = (scope.prepared(call) if is_users else call)(self, *args, **kwargs)
        notes.note(output, self, began)
        if is_users:
            vars(self)[CALLS] = vars(self).get(CALLS, (began,))[0], now()
        return output

    return noted


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.80}" for name in names[:3])
    return shown + (f" and {len(names) - 3} more" if len(names) > 3 else "")
