"""Which of our ops a node of a learner's engine stands for, and on which operands.

`_op` and `_prev` leave things out: a set forgets the order of a − b and one x of x * x, and the 2
of x ** 2 may be kept only in a closure. So a reading must fit the node's number, and where several
do, the engine's own `_backward` decides.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations
from math import isclose, isnan
from typing import Any, NamedTuple

from ..core import corners, graph
from ..core.op import TABLE, Op
from ..core.reals import is_real
from ..engine import Value
from .nodes import SMALL_DOT, SYMBOLS
from .text import applied, number

_ROUNDING = {2: 4e-3, 4: 1e-6}  # of float16 and float32, by their size in bytes


class Reading(NamedTuple):
    op: Op
    operands: Sequence[int | float]  # an int is a place among the inputs, and a float is itself

    def on(self, inputs: Sequence[Value]) -> Value:
        result: Value = self.op(*(inputs[x] if isinstance(x, int) else x for x in self.operands))
        return result

    def slopes(self, point: Sequence[float]) -> list[float]:
        totals = [0.0] * len(point)
        slopes = graph.slopes(self.on([Value(x) for x in point]))
        for x, slope in zip(self.operands, slopes, strict=True):
            if isinstance(x, int):
                totals[x] += slope or 0.0
        return totals


def captured(node: Any) -> dict[str, Any]:
    """The variables that the node's `_backward` closure holds."""
    closure = getattr(node, "_backward", None)
    found = {}
    for i, cell in enumerate(getattr(closure, "__closure__", None) or ()):
        with suppress(ValueError):  # it was never set
            found[closure.__code__.co_freevars[i]] = cell.cell_contents  # type: ignore[union-attr]
    return found


def rounding_of(x: object) -> float:
    return _ROUNDING.get(getattr(x, "itemsize", 8), 0.0)


def read(node: Any, inputs: Sequence[Any]) -> Reading | str:
    """The one reading that fits, or else why there is none."""
    held = [x if is_real(x) else x.data for x in inputs]
    point, leaves = [float(x) for x in held], [Value(x) for x in held]
    rounding = max(map(rounding_of, [node.data, *held]))
    possible = list(_readings(node, len(inputs)))
    fitting = [r for r in possible if _agree([r.on(leaves).data], [node.data], rounding, point)]
    if len(fitting) > 1 and not all(
        _agree(r.slopes(point), fitting[0].slopes(point)) for r in fitting
    ):
        if own := _own_slopes(node, inputs):
            fitting = [r for r in fitting if _agree(r.slopes(point), own, rounding)]
        elif len(inputs) == 1 or isinstance(node._prev, (set, frozenset)):
            fitting = []
        if not fitting:
            return (
                f"A node with _op {node._op!r:.40} can be read in several ways at these numbers, "
                "and no _backward says which is right. Keep _prev as a tuple of all the operands, "
                "in order, or try other numbers."
            )
    return fitting[0] if fitting else _why_none(node, inputs, point, bool(possible))


def _why_none(node: Any, inputs: Sequence[Any], point: list[float], is_known: bool) -> str:
    symbol, data = str(node._op or "op")[:24], number(float(node.data))
    if not is_known and len(inputs) == 1 and any(op.arity == 2 for op in _named(symbol)):
        return (
            f"A node with _op {symbol!r} has one input, and its other operand is not to be found. "
            "Put an exponent in _op, as in f'**{other}', and any other operand in _prev."
        )
    work = applied(SYMBOLS.get(symbol, symbol), [number(x) for x in point[:SMALL_DOT]])
    if is_known and any(not is_real(x) and not x._prev for x in inputs):
        return (
            "A weight or input has changed since the forward pass, as in a training step. Compute "
            f"the result again, and pass the new one. (A node holds {data}, but is now {work}. If "
            "nothing has changed, that op is wrong: run check_engine.)"
        )
    return (
        f"A node says that {work} is {data}, which no op of micrograd's does, so its slopes are "
        "unknown. draw shows any graph of your own engine as it stands."
    )


def _named(symbol: str) -> list[Op]:
    ops = (op for op in TABLE.values() if op is not corners.fixed_power)
    return [op for op in ops if symbol.lower() in (op.name, op.symbol.lower())]


def _readings(node: Any, count: int) -> Iterator[Reading]:
    symbol = str(node._op or "")
    if count == 1 and re.fullmatch(r"\*\* ?-?\d+\.?\d*(e[-+]?\d+)?", symbol):
        yield Reading(corners.fixed_power, (0, float(symbol[2:])))
    for op in _named(symbol) if 0 < count <= 2 else ():
        if op.arity == count:
            yield from (Reading(op, order) for order in permutations(range(count)))
        elif op.arity == 2:
            is_power = op.symbol == "**"
            for x in (float(x) for x in captured(node).values() if is_real(x)):
                yield Reading(corners.fixed_power if is_power else op, (0, x))
                yield Reading(op, (x, 0))
            if isinstance(node._prev, (set, frozenset)) and not is_power:
                yield Reading(op, (0, 0))


def _agree(
    ours: Sequence[float], theirs: Sequence[Any], rounding: float = 0.0, point: Sequence[float] = ()
) -> bool:
    slack = 1e-15 + rounding * max([1.0, *map(abs, point)]) if rounding else 1e-15
    return all(
        isclose(x, y, rel_tol=1e-9 + 10 * rounding, abs_tol=slack) or (isnan(x) and isnan(y))
        for x, y in zip(ours, theirs, strict=True)
    )


def _own_slopes(node: Any, inputs: Sequence[Any]) -> list[float] | None:
    """What the node's `_backward` makes of a gradient of 1. Every grad is put back."""
    if not hasattr(node, "_backward") or any(map(is_real, inputs)):
        return None
    saved = [(v, v.grad) for v in (node, *inputs)]
    try:
        for v, _ in saved:
            v.grad = float(v is node)
        node._backward()
        return [float(v.grad) for v in inputs]
    except Exception:  # a learner's closure may be broken, and then it decides nothing
        return None
    finally:
        for v, grad in saved:
            v.grad = grad
