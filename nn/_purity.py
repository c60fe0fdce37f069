"""Is a model a pure function of its inputs and weights? Only then does one trace fit all cases."""

from __future__ import annotations

import functools
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from micrograd import Value
from micrograd.op import TABLE, Op, is_real

from . import _losses
from ._layers import MLP, Embedding, Layer, Neuron, Sequential
from ._module import parts
from ._optimizers import SGD, Adam

_OUR_CLASSES = (Neuron, Layer, MLP, Sequential, Embedding, SGD, Adam)
_OUR_FUNCTIONS = (
    _losses.squared_error,
    _losses.hinge,
    _losses.binary_cross_entropy,
    _losses.cross_entropy,
    _losses.softmax,
)
_OUR_METHODS = [
    (kind, name, getattr(kind, name))
    for kind in (*_OUR_CLASSES, Value)
    for name in ("__call__", "step", "relu", "__add__", "__mul__", "__sub__", "__truediv__")
    if name in dir(kind)
]


def is_ours(*things: Any) -> bool:
    """Whether these are built from this library's parts alone, and none of those is patched."""
    unpatched = all(getattr(kind, name) is method for kind, name, method in _OUR_METHODS)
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
        return all(map(_is_ours, vars(thing).values()))
    return any(thing is function for function in _OUR_FUNCTIONS)


@contextmanager
def watching(way_out: str = "Pass compiled=False", **watched: Any) -> Iterator[None]:
    """Raise TraceError if the block changes the watched objects or draws random numbers."""
    from micrograd.tracing import TraceError

    if is_ours(*watched.values()):
        yield
        return
    dice, before = _dice(), _snapshot(watched)
    yield
    fix = f"One trace would be repeated for every case. {way_out}"
    for name, state in _dice().items():
        if state != dice.get(name):
            raise TraceError(
                f"Cannot compile: the model draws random numbers from {name} (dropout, say). "
                f"{fix}, or put the random numbers in X."
            )
    after = _snapshot(watched)
    for path in {**before, **after}:
        if path not in before or path not in after or before[path][1] != after[path][1]:
            raise TraceError(
                f"Cannot compile: the model changes its own attribute {path} when it is called. "
                f"{fix}, or keep that in a local variable."
            )


def check_leaves(outside: Iterable[Value]) -> None:
    """Refuse a Value that a model computed ahead of its call: no gradient could pass through it."""
    from micrograd.tracing import refuse

    if any(v._rule for v in outside):
        refuse(
            "the model uses a Value that was computed before the call",
            "Keep only leaves in attributes, and compute the rest inside __call__.",
        )


def _dice() -> dict[str, Any]:
    import numpy.random

    states = {"random": random.getstate(), "numpy.random": pickle.dumps(numpy.random.get_state())}
    if "torch" in sys.modules:
        states["torch"] = _state_of(sys.modules["torch"].get_rng_state().numpy())
    return states


def _snapshot(watched: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """By path: each thing (so that its id stays its own) and a fingerprint of it."""
    prints: dict[str, tuple[Any, Any]] = {}
    waiting, seen = deque(watched.items()), set()
    while waiting:
        path, thing = waiting.popleft()
        if type(thing) is list and set(map(type, thing)) <= {Value}:
            prints[path] = list(thing), list(map(id, thing))
            continue
        prints[path] = thing, _state_of(thing)
        if id(thing) not in seen and not isinstance(thing, (Value, Op, type, ModuleType)):
            seen.add(id(thing))
            items = list(parts(thing)) or list(getattr(thing, "__dict__", {}).items())
            if isinstance(thing, (set, deque)):
                items = list(enumerate(thing))
            if hasattr(thing, "__self__"):
                items.append(("__self__", thing.__self__))
            waiting += ((f"{path}.{key}", item) for key, item in items)
    return prints


def _state_of(thing: Any) -> Any:
    if isinstance(thing, (int, float, str)):
        return repr(thing)
    if isinstance(thing, random.Random):
        return thing.getstate()
    if type(thing).__module__.startswith("numpy.random"):
        return pickle.dumps(thing)
    if hasattr(type(thing), "tobytes"):
        return thing.tobytes()
    return type(thing) if isinstance(thing, (list, tuple, dict)) else id(thing)
