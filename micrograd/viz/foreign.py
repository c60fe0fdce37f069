"""Read the graph of a learner's own engine: any class with `data`, `grad`, `_prev` and `_op`.

Each node gets a twin that is one of our Values and holds the same numbers. None of the learner's
code is run, so a picture shows what their engine did, right or wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import permutations
from math import isclose, isnan
from typing import Any

from ..core import corners
from ..core.node import constant
from ..core.op import TABLE
from ..core.reals import is_real, real
from ..engine import Value

FIELDS = ("data", "grad", "_prev", "_op")


def is_foreign(thing: object) -> bool:
    return not isinstance(thing, Value) and hasattr(thing, "_prev")


def twins(roots: Sequence[Any]) -> dict[int, Value]:
    """A Value for each node behind the roots, by the node's id."""
    made: dict[int, Value] = {}
    entered: dict[int, list[Any]] = {}
    waiting = list(reversed(roots))
    while waiting:
        node = waiting[-1]
        if id(node) in made:
            waiting.pop()
        elif id(node) not in entered:
            entered[id(node)] = _inputs(node)
            waiting += [v for v in reversed(entered[id(node)]) if not is_real(v)]
        elif all(is_real(v) or id(v) in made for v in entered[id(node)]):
            inputs = [constant(v) if is_real(v) else made[id(v)] for v in entered[id(node)]]
            made[id(node)] = _twin(node, inputs)
        else:
            raise ValueError(
                f"A node with _op {node._op!r:.40} was computed from itself, going by _prev. "
                "Each operation must return a new node, with its inputs as _prev."
            )
    return made


def _inputs(node: Any) -> list[Any]:
    if missing := [field for field in FIELDS if not hasattr(node, field)]:
        raise TypeError(
            f"A {type(node).__name__} in this graph has no {' or '.join(missing)}. Each node needs "
            "data, grad, its inputs as _prev, and the name of its operation as _op."
        )
    if not hasattr(node._prev, "__iter__"):
        raise TypeError(
            f"_prev is a set or tuple of nodes, not {type(node._prev).__name__}. For one input "
            "write (self,), with the comma, and for none, ()."
        )
    is_unordered = isinstance(node._prev, (set, frozenset))
    return sorted(node._prev, key=_place) if is_unordered else list(node._prev)


def _place(node: Any) -> tuple[object, ...]:
    """An order for a set that is the same on every run. A running sum comes before its new term."""
    op, label, data = (str(getattr(node, field, "") or "") for field in ("_op", "label", "data"))
    return op != "+", not op, label, op, data


def _twin(node: Any, inputs: list[Value]) -> Value:
    kind, symbol = type(node).__name__, str(node._op or "")
    data = real(node.data, f"The data of a {kind}")
    agreeing = (
        v
        for v in _readings(symbol, inputs)
        if isclose(v.data, data, abs_tol=1e-15) or (isnan(v.data) and isnan(data))
    )
    twin = next(agreeing, None)
    if twin is None:
        twin = Value(data, inputs, symbol)
    twin.grad = 0.0 if node.grad is None else real(node.grad, f"The grad of a {kind}")
    twin.label = getattr(node, "label", "") or ""
    return twin


def _readings(symbol: str, inputs: list[Value]) -> Iterator[Value]:
    """What the op might have been. A set forgets the order of a − b, and one x of x * x."""
    if len(inputs) == 1 and re.fullmatch(r"\*\* ?-?\d+\.?\d*(e[-+]?\d+)?", symbol):
        yield corners.fixed_power(inputs[0], float(symbol[2:]))
    for op in TABLE.values() if 0 < len(inputs) <= 2 else ():
        if symbol.lower() in (op.name, op.symbol.lower()):
            if op.arity == len(inputs):
                yield from (op(*order) for order in permutations(inputs))
            elif op.arity == 2:
                yield op(inputs[0], inputs[0])
