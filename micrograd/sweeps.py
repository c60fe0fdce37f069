"""The chain rule without side effects: sweeps that leave every `grad` alone.

`pull` and `propagate` work on floats. `pull_values` runs the very same rules on Values, so its
results are graphs, which can be differentiated again or compiled.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heappush
from typing import Any

from . import graph, ops
from .engine import Value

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
SlopeCache = dict[Value, list[tuple[Value, Any, Any]]]


def pull_values(
    nodes: Sequence[Value],
    seeds: Sequence[tuple[Value, Any]],
    variables: Sequence[Value],
    cache: SlopeCache,
) -> list[Any]:
    """Reverse mode on Values. `nodes` are those that depend on the variables, inputs first."""
    terms: dict[Value, list[_Term]] = {v: [] for v in (*variables, *nodes)}
    for node, seed in seeds:
        if node in terms:
            terms[node].append((True, seed, 1.0))
    unions: dict[tuple[int, ...], Any] = {}
    for node in reversed(nodes):
        if terms[node]:
            reached, grad = _reached(terms[node], unions), _gather(terms[node])
            for v, is_open, slope in _links(node, cache):
                if v in terms:
                    terms[v].append((_both(reached, is_open), grad, slope))
    return [_gather(terms[v]) for v in variables]


def push_values(
    nodes: Sequence[Value],
    seeds: Sequence[tuple[Value, Any]],
    outputs: Sequence[Any],
    cache: SlopeCache,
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
                moving[node] = _reached(terms, unions), _gather(terms)
    return [moving[v][1] if isinstance(v, Value) and v in moving else 0.0 for v in outputs]


def _links(node: Value, cache: SlopeCache) -> list[tuple[Value, Any, Any]]:
    """(input, gate, slope) for each input that may get a gradient, with the slopes as Values."""
    if node not in cache:
        op: Any = node._rule
        inputs = graph.inputs(node)
        given = [_as_it_was(v, x) for v, x in zip(inputs, graph.arguments(node), strict=True)]
        try:
            slopes = op.partials(*given, _as_it_was(node, graph.result(node)))
        except ZeroDivisionError:  # between constants, which came as floats
            slopes = op.partials(*inputs, node)
        gates = op.gates(*given) if op.gates else [True] * len(inputs)
        cache[node] = [
            (v, is_open, slope)
            for v, is_open, slope in zip(inputs, gates, slopes, strict=True)
            if slope is not None and is_open is not False
        ]
    return cache[node]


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


def _reached(terms: list[_Term], unions: dict[tuple[int, ...], Any]) -> Any:
    flags = {id(term[0]): term[0] for term in terms}
    if id(True) in flags or len(flags) == 1:
        return flags.get(id(True), terms[0][0])
    key = tuple(flags)
    if key not in unions:  # all the inputs of a layer have the same flags
        unions[key] = ops.any_of(*flags.values()) != 0, flags
    return unions[key][0]


def _gather(terms: list[_Term]) -> Any:
    """The sum of gradient x slope over the terms."""
    if not terms:
        return 0.0
    flags, grads, slopes = zip(*terms, strict=True)
    if len(terms) == 1 and type(slopes[0]) is float and slopes[0] == 1:
        return grads[0]  # a gradient that nothing reached is 0 already
    if any(flag is not True for flag in flags):
        return ops.chain(*flags, *grads, *slopes)
    return grads[0] * slopes[0] if len(terms) == 1 else ops.weighted_sum(0.0, *grads, *slopes)
