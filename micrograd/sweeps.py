"""The chain rule without side effects: sweeps that leave every `grad` alone.

`pull` and `propagate` work on floats. `pull_values` runs the very same rules on Values, so its
results are graphs, which can be differentiated again or compiled.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heappush
from typing import Any

from . import graph, ops
from .engine import Value, constant

Links = list[list[tuple[int, Any]]]


def pull(nodes: Sequence[Value], root: Value) -> dict[Value, float]:
    """d(root)/d(node) for each node that a gradient reaches. `nodes` are inner, inputs first."""
    grads = {root: 1.0}
    get, add, multiply = grads.get, ops.add, ops.multiply
    for node in reversed(nodes):
        grad = get(node)
        if grad is None:
            continue
        op: Any = node._rule
        a, b = node._a, node._b
        if op is add:
            grads[a] = get(a, 0.0) + grad
            grads[b] = get(b, 0.0) + grad
        elif op is multiply:
            grads[a] = get(a, 0.0) + grad * node._y
            grads[b] = get(b, 0.0) + grad * node._x
        elif op.arity == 1:
            if (slope := node._slopes()[0]) is not None:
                grads[a] = get(a, 0.0) + grad * slope
        else:
            for v, slope in zip(a, graph.slopes(node) if op.closure else node._slopes()):  # noqa: B905
                if slope is not None:
                    grads[v] = get(v, 0.0) + grad * slope
    return grads


def propagate(links: Links, seeds: Mapping[int, float]) -> dict[int, float]:
    """Carry `seeds` along weighted links, from low numbers to high, touching only what they reach.

    With links from inputs to results this is forward mode; with the links reversed, reverse mode.
    """
    sums = dict(seeds)
    waiting = list(sums)
    heapify(waiting)
    while waiting:
        source = heappop(waiting)
        carried = sums[source]
        for target, slope in links[source]:
            if target in sums:
                sums[target] += carried * slope
            else:
                sums[target] = carried * slope
                heappush(waiting, target)
    return sums


# One term of the chain rule: whether it counts, a gradient, and a local slope. While compiling, a
# gate is not yet open or closed, so "whether" can be a condition node.
_Term = tuple[Any, Any, Any]
_ONE, _ZERO = constant(1.0), constant(-0.0)  # adding -0.0, unlike 0.0, compiles to nothing
SlopeCache = dict[Value, list[tuple[Value, Any, Any]]]


def pull_values(
    nodes: Sequence[Value],
    seeds: Sequence[tuple[Value, Any]],
    variables: Sequence[Value],
    cache: SlopeCache | None = None,
) -> list[Any]:
    """Reverse mode on Values. `nodes` are those that depend on the variables, inputs first.

    Several sweeps over one graph can share their slopes through a `cache`.
    """
    moving = {*variables, *nodes}
    terms: dict[Value, list[_Term]] = defaultdict(list)
    for node, seed in seeds:
        terms[node].append((True, seed, 1.0))
    unions: dict[tuple[int, ...], Any] = {}
    picks: dict[object, Any] = {}
    for node in reversed(nodes):
        if own := terms.pop(node, None):
            reached, grad = _gather(own, unions)
            links = _lookup_links(node, picks) if node._rule is ops.lookup else _links(node, cache)
            for v, is_open, slope in links:
                if v in moving:
                    terms[v].append((_both(reached, is_open), grad, slope))
    return [_gather(terms[v], None)[1] if v in terms else 0.0 for v in variables]


def push_values(
    nodes: Sequence[Value],
    seeds: Sequence[tuple[Value, Any]],
    outputs: Sequence[Any],
    cache: SlopeCache | None,
) -> list[Any]:
    """Forward mode on Values: how fast each output moves as the variables move at `seeds`."""
    moving = {node: (True, seed) for node, seed in seeds}
    unions: dict[tuple[int, ...], Any] = {}
    for node in nodes:
        if any(v in moving for v in graph.inputs(node)):
            terms = [
                (_both(moving[v][0], is_open), moving[v][1], slope)
                for v, is_open, slope in _links(node, cache)
                if v in moving
            ]
            if terms:
                moving[node] = _gather(terms, unions)
    return [moving[v][1] if isinstance(v, Value) and v in moving else 0.0 for v in outputs]


def _links(node: Value, cache: SlopeCache | None) -> list[tuple[Value, Any, Any]]:
    """(input, gate, slope) for each input that may get a gradient, with the slopes as Values."""
    op: Any = node._rule
    if op is ops.add:  # as in `backward`, the two commonest ops are spelled out
        return [(node._a, True, _ONE), (node._b, True, _ONE)]
    if op is ops.multiply:
        a, b = node._a, node._b
        if a._data is node._x and b._data is node._y:
            return [(a, True, b), (b, True, a)]
        return [(a, True, _as_it_was(b, node._y)), (b, True, _as_it_was(a, node._x))]
    if cache is not None and node in cache:
        return cache[node]
    inputs = graph.inputs(node)
    given = list(map(_as_it_was, inputs, graph.arguments(node)))
    try:
        slopes = op.partials(*given, _as_it_was(node, node._y))
    except ZeroDivisionError:  # between constants, which came as floats
        slopes = op.partials(*inputs, node)
    gates = op.gates(*given) if op.gates else [True] * len(inputs)
    links = [
        (v, is_open, slope)
        for v, is_open, slope in zip(inputs, gates, slopes, strict=True)
        if slope is not None and is_open is not False
    ]
    return links if cache is None else cache.setdefault(node, links)


def _lookup_links(node: Value, picks: dict[object, Any]) -> list[tuple[Value, Any, Any]]:
    """`_links` for `take`. The columns of a table share an index, and so its gates and slopes."""
    position, *items = node._a
    if position._rule is not ops.position:
        return _links(node, None)
    if (key := (position._a[0], position._x)) not in picks:
        slopes, gates = ops.lookup.partials(*node._a, node), ops.take_gates(*node._a)
        picks[key] = list(zip(gates[1:], slopes[1:], strict=True))
    pairs = zip(items, picks[key], strict=True)
    return [(v, is_open, slope) for v, (is_open, slope) in pairs if is_open is not False]


def _as_it_was(node: Value, number: float) -> Any:
    if node._born == graph.ALWAYS:
        return number
    if node._data == number or (number != number and node._data != node._data):
        return node
    past = ops.identity(node)
    past._data = past._x = past._y = number
    return past


def _both(a: Any, b: Any) -> Any:
    return b if a is True else a if b is True else a & b


def _gather(terms: list[_Term], unions: dict[tuple[int, ...], Any] | None) -> tuple[Any, Any]:
    """Whether any of the terms counts, and the sum of gradient x slope over those that do."""
    if len(terms) == 1:
        flag, grad, slope = terms[0]
        if slope is _ONE or (type(slope) is float and slope == 1):
            return flag, grad  # a gradient that nothing reached is 0 already
        return flag, grad * slope if flag is True else ops.chain(flag, grad, slope)
    flags, grads, slopes = zip(*terms, strict=True)
    distinct = dict(zip(map(id, flags), flags, strict=True))
    if len(distinct) == 1 and flags[0] is True:
        return True, Value._apply(ops.weighted_sum, (_ZERO, *grads, *slopes))
    total = ops.chain(*flags, *grads, *slopes)
    if id(True) in distinct or len(distinct) == 1 or unions is None:
        return distinct.get(id(True), flags[0]), total
    if (key := tuple(distinct)) not in unions:  # all the inputs of a layer have the same flags
        unions[key] = ops.any_of(*distinct.values()) != 0, distinct
    return unions[key][0], total
