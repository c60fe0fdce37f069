"""A Module is anything with weights. It finds them in its attributes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from typing import Any

from micrograd import Value
from micrograd.core import graph, notes
from micrograd.core.clock import now
from micrograd.core.reals import is_a, real

# The modules whose weights are being listed, so that a child that points at its parent is no loop.
_listing: ContextVar[frozenset[int]] = ContextVar("listing", default=frozenset())


class Module:
    """The base of every model. Keep Values and Modules in attributes, and define `__call__`."""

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
        found: dict[int, Value] = {}
        _gather(vars(self).values(), found, {id(self), *_listing.get()})
        return list(found.values())

    def named_parameters(self) -> list[tuple[str, Value]]:
        """`parameters()`, each with the path to it, such as `layers.0.neurons.1.w.2`."""
        names: dict[Value, str] = {}
        _name(self, "", names, set())
        unique = dict.fromkeys(self.parameters())
        return [(names.get(p, f"parameters.{i}"), p) for i, p in enumerate(unique)]

    def zero_grad(self) -> None:
        """Set every weight's gradient to 0."""
        graph.clear_gradients(self.parameters())

    def state_dict(self) -> dict[str, float]:
        """Every weight's number, by name."""
        return {name: p.data for name, p in self.named_parameters()}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        """Set every weight from `state`. If anything is wrong with it, set none."""
        if not isinstance(state, Mapping):
            raise TypeError("load_state_dict takes a state_dict(). For a file, use nn.load.")
        weights = dict(self.named_parameters())
        if weights.keys() != state.keys():
            missing = [name for name in weights if name not in state]
            extra = [name for name in state if name not in weights]
            raise ValueError(
                f"The weights are for a model of another shape: there are {len(state)} and this "
                f"model has {len(weights)}."
                + (f" Missing: {_some(missing)}." if missing else "")
                + (f" Not in this model: {_some(extra)}." if extra else "")
                + " Build the model with the layers and sizes that it was saved with."
            )
        numbers = [real(state[name], f"The weight {name!r}") for name in weights]
        assign(list(weights.values()), numbers)


def assign(
    weights: Sequence[Value], numbers: Sequence[float], then: Callable[[], None] | None = None
) -> None:
    """Set the weights and call `then`, all or nothing: Ctrl-C cannot leave it half done."""

    def write() -> None:
        graph.set_numbers(weights, numbers)
        if then:
            then()

    try:
        write()
    except KeyboardInterrupt:
        write()
        raise


def parts(thing: Any) -> Iterable[tuple[Any, Any]]:
    """What a module or container holds, as (key, item) pairs. Anything else holds nothing."""
    if isinstance(thing, (list, tuple)):
        return enumerate(thing)
    if isinstance(thing, Module):
        if type(thing).__basicsize__ == Module.__basicsize__:  # no slots
            return vars(thing).items()
        slots = [
            name for kind in type(thing).__mro__[:-2] for name in vars(kind).get("__slots__", ())
        ]
        return [*vars(thing).items(), *[(name, getattr(thing, name, None)) for name in slots]]
    if isinstance(thing, dict):
        return thing.items()
    if is_a(thing, "numpy", "ndarray") and thing.dtype == object:
        return enumerate(thing.tolist() if thing.ndim else [thing.item()])
    return ()


def _gather(things: Iterable[Any], found: dict[int, Value], seen: set[int]) -> None:
    for thing in things:
        if isinstance(thing, Value):
            if graph.is_variable(thing):
                found[id(thing)] = thing
        elif type(thing) is list:
            _gather(thing, found, seen)
        elif id(thing) not in seen:
            if isinstance(thing, Module) and type(thing).parameters is not Module.parameters:
                context = copy_context()  # a copy needs no undoing, which Ctrl-C could skip
                context.run(_listing.set, _listing.get() | {id(thing)})
                found.update((id(p), p) for p in context.run(thing.parameters))
            elif held := parts(thing):
                if isinstance(thing, (Module, dict)):  # only through these can a path lead back
                    seen.add(id(thing))
                _gather([item for _, item in held], found, seen)


def _name(thing: Any, path: str, names: dict[Value, str], seen: set[int]) -> None:
    if isinstance(thing, (Module, dict)):
        if id(thing) in seen:
            return
        seen.add(id(thing))
    for key, item in parts(thing):
        # Quoting odd keys keeps two paths from spelling one name, as {1: a, "1": b} would.
        step = key if type(key) is int or (type(key) is str and key.isidentifier()) else repr(key)
        if isinstance(item, Value):
            names.setdefault(item, f"{path}{step}")
        else:
            _name(item, f"{path}{step}.", names, seen)


def _noting(call: Callable[..., Any]) -> Callable[..., Any]:
    """Make a call leave a note on its outputs, so that pictures can fold it into one box."""

    @functools.wraps(call)
    def noted(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        began = now()
        output = call(self, *args, **kwargs)
        notes.note(output, self, began)
        return output

    return noted


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.80}" for name in names[:3])
    return shown + (f" and {len(names) - 3} more" if len(names) > 3 else "")
