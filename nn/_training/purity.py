"""Is a model a pure function of its inputs and weights? Only then does one trace fit all cases."""

from __future__ import annotations

import functools
from operator import is_
from types import FunctionType
from typing import Any

from micrograd import Value
from micrograd.core import graph
from micrograd.core.op import TABLE, Op
from micrograd.core.reals import is_real

from .. import _losses
from .._holdings import ATOMS, is_code, parts
from .._layers import MLP, Embedding, Layer, Neuron, Sequential
from .._module import Module
from .._optimizers import SGD, Adam

_OUR_CLASSES = (Neuron, Layer, MLP, Sequential, Embedding, SGD, Adam)
_OUR_FUNCTIONS = (
    _losses.squared_error,
    _losses.hinge,
    _losses.binary_cross_entropy,
    _losses.cross_entropy,
    _losses.softmax,
)
_OUR_METHODS = [
    (kind, name, method)
    for kind in (*_OUR_CLASSES, Value)
    for name in dir(kind)
    if isinstance(method := getattr(kind, name), FunctionType)
]


def is_ours(*things: Any) -> bool:
    """Whether these are built from this library's parts alone, and none of those is patched."""
    unpatched = all(getattr(kind, name, None) is method for kind, name, method in _OUR_METHODS)
    return unpatched and all(map(_is_ours, things))


def _is_ours(thing: Any) -> bool:
    if type(thing) is Value or thing is None or isinstance(thing, str) or is_real(thing):
        return True
    if type(thing) in (list, tuple):
        return set(map(type, thing)) <= {Value, float} or all(map(_is_ours, thing))
    if isinstance(thing, Op):
        return TABLE.get(thing.name) is thing
    if type(thing) is functools.partial:
        return _is_ours([thing.func, *thing.args, *thing.keywords.values()])
    if type(thing) in _OUR_CLASSES:
        return all(_is_ours(item) for _, item in parts(thing))
    return any(thing is function for function in _OUR_FUNCTIONS)


class Attributes:
    """What a model, and each module, container and class in it, holds just now."""

    def __init__(self, model: Any) -> None:
        self.found: list[tuple[str, Any, list[Any], list[Any]]] = []
        waiting, seen = [("model", model)], {id(model)}
        for path, holder in waiting:
            keys, items = _contents(holder)
            self.found.append((path, holder, keys, items))
            inner = [
                (f"{path}.{k}", x) for k, x in zip(keys, items, strict=True) if type(x) not in ATOMS
            ]
            if isinstance(holder, Module) and type(holder) not in _OUR_CLASSES:
                inner.append((type(holder).__name__, type(holder)))
            waiting += [(name, x) for name, x in inner if id(x) not in seen and not seen.add(id(x))]  # type: ignore[func-returns-value]

    def first_change(self) -> str | None:
        for path, holder, keys, items in self.found:
            new_keys, new_items = _contents(holder)
            if keys != new_keys or not all(map(is_, items, new_items)):
                old, new = (
                    dict(zip(keys, items, strict=True)),
                    dict(zip(new_keys, new_items, strict=True)),
                )
                for key in old | new:
                    a, b = old.get(key, old), new.get(key, new)
                    if not (a is b or (type(a) is type(b) in (int, float, str) and a == b)):
                        return f"{path}.{key}"
        return None


def _contents(holder: Any) -> tuple[list[Any], list[Any]]:
    if type(holder) is list:
        return list(range(len(holder))), holder.copy()
    if is_code(holder):  # what it names is not the model's own
        return [], []
    is_class = isinstance(holder, type) and issubclass(holder, Module)
    held = dict(vars(holder).items() if is_class else parts(holder))
    return list(held), list(held.values())


def trace_model(model: Any, f: Any, examples: list[Any], **options: Any) -> Any:
    """Trace `f`, which calls the model. Refuse a model that changes, or keeps part of a graph."""
    from micrograd.tracing.capture import trace
    from micrograd.tracing.errors import refuse

    before = None if is_ours(model) else Attributes(model)
    traced = trace(f, examples, **options)
    if before and (changed := before.first_change()):
        refuse(
            f"the model changes its own attribute {changed} when it is called",
            "One trace would be repeated for every case. Keep that in a local variable or, for fit "
            "and predict, pass compiled=False.",
        )
    return traced


def check_leaves(outside: list[Value]) -> None:
    """Refuse a Value that a model computed ahead of its call: no gradient could pass through it."""
    from micrograd.tracing.errors import refuse

    if any(map(graph.operation, outside)):
        refuse(
            "the model uses a Value that was computed before the call",
            "Keep only leaves in attributes, and compute the rest inside __call__.",
        )
