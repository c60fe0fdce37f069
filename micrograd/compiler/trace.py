"""Stage 1: copy the graph that a traced function built into a flat one."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import graph as values
from .. import ops
from ..engine import Value
from ..op import TABLE, Op
from ..tracing import Formula, Trace
from .flat import Graph

# Like users' ops, these have formulas that are written with other ops, and so can be traced.
_COMPOSITE = (ops.log_sum_exp, ops.direction, ops.one_minus_square)


class Captured(NamedTuple):
    graph: Graph
    outside: list[Value]  # Values that the function closed over: the inputs after its arguments
    checked: bool  # whether there is one more output at the end: nan for a bad index, or else 0


def capture(
    trace: Trace,
    variables: Sequence[Value],
    results: Sequence[Any],
    kept: dict[Op, str] | None = None,
) -> Captured:
    """The flat graph from `variables` to `results`. Call it once the trace is over.

    Some ops are rewritten in ways that keep their value but not their slope. For a graph that is
    yet to be differentiated, pass `kept`: those ops then stay whole, and it gets their names.
    """
    flat = Graph()
    place = {v: flat.input() for v in variables}
    outside: list[Value] = []
    formula = functools.cache(lambda op, n: Formula(lambda *xs: [op.forward(*xs)], n))
    valid = flat.number(1.0)

    def apply(op: Op, *args: int) -> int:
        nonlocal valid
        if op is ops.identity or (op is ops.frozen and kept is None):
            return args[0]
        if op.closure is not None:
            op.forward()  # raises, naming the node
        if kept is not None and op is not ops.position:
            if op is ops.fixed_power and flat.numbers.get(args[1]) == 2:
                return flat.node("multiply", args[0], args[0])
            name = op.name if TABLE.get(op.name) is op else f"{op.name} #{len(kept)}"
            return flat.add(kept.setdefault(op, name), args)
        if TABLE.get(op.name) is not op or op in _COMPOSITE:
            return formula(op, len(args)).run(args, apply, flat.number)[0]  # type: ignore[no-any-return]
        node = flat.node(op.name, *args)
        if op is ops.position and node not in flat.numbers and node not in positions:
            positions.add(node)  # native code turns a bad index into 0, so then they differ
            valid = flat.node("multiply", valid, flat.node("equal", node, args[0]))
        return node

    positions: set[int] = set()
    plain = {op: op.name for op in TABLE.values()}
    for op in (ops.identity, ops.frozen, ops.position, *_COMPOSITE):
        del plain[op]
    if kept is not None:
        del plain[ops.power], plain[ops.fixed_power]

    began, roots = trace.began, [v for v in results if isinstance(v, Value)]
    at, make = place.__getitem__, flat.node
    for v in values.walk([*roots, *trace.positions], stop=lambda v: v._born < began):
        rule = v._rule
        if rule is not None and v._born > began:
            if rule is ops.add or rule is ops.multiply:  # most of a graph, so spelled out
                place[v] = make(rule.name, place[v._a], place[v._b])
            else:
                args = map(at, values.inputs(v))
                place[v] = make(plain[rule], *args) if rule in plain else apply(rule, *args)
        elif values.is_constant(v):
            place[v] = flat.number(v._data)
        elif v not in place:
            place[v] = flat.input()
            outside.append(v)

    flat.outputs = [place[v] if isinstance(v, Value) else flat.number(v) for v in results]
    if positions:
        flat.outputs.append(flat.node("where", valid, flat.number(0.0), flat.number(math.nan)))
    return Captured(flat.copy(), outside, bool(positions))


def settle(captured: Captured) -> None:
    """Make constants of the outside Values that nobody holds, such as a `Value(0)` made in `f`."""
    graph, outside = captured.graph, captured.outside
    first = len(graph.inputs) - len(outside)
    candidates = [
        (n, v._data, weakref.ref(v)) for n, v in zip(graph.inputs[first:], outside, strict=True)
    ]
    del graph.inputs[first:], outside[:]
    for node, number, reference in candidates:
        if (v := reference()) is None:
            graph.ops[node], graph.numbers[node] = "number", number
        else:
            graph.inputs.append(node)
            outside.append(v)
