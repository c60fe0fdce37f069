"""Is a model a pure function of its inputs and weights? Only then does one trace fit all cases."""

from __future__ import annotations

import functools
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from micrograd import Value
from micrograd.op import TABLE, Op, is_real

from . import _losses
from ._layers import MLP, Embedding, Layer, Neuron, Sequential
from ._optimizers import SGD, Adam
from ._snapshots import Snapshot, is_generator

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
    for kind, name, method in _OUR_METHODS:
        present = getattr(kind, name, None)
        # While any thread is tracing, some of Value's methods are the tracer's.
        if present is not method and getattr(present, "__module__", "") != "micrograd.tracing":
            return False
    return all(map(_is_ours, things))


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
    dice, before = _dice(), Snapshot(**watched)
    yield
    changed = list(before.changes())
    drawn = [name for name, state in _dice().items() if state != dice.get(name, state)]
    drawn += [path for path, thing, _ in changed if is_generator(thing)]
    fix = f"One trace would be repeated for every case. {way_out}"
    if drawn:
        raise TraceError(
            f"Cannot compile: the model draws random numbers from {drawn[0]} (dropout, say). "
            f"{fix}, or put the random numbers in X. (A draw by another thread counts too.)"
        )
    if own := [path for path, _, is_own in changed if is_own]:
        raise TraceError(
            f"Cannot compile: the model changes its own attribute {own[0]} when it is called. "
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
        states["torch"] = sys.modules["torch"].get_rng_state().tolist()
    return states
