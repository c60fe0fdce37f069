"""The chain rule without side effects: sweeps that leave every `grad` alone.

`pull`, `push` and `propagate` work on floats. `pull_values` and `push_values` run the very same
rules on Values, so their results are graphs, which can be differentiated again or compiled.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import repeat
from operator import is_
from typing import Any

from .. import ops
from ..core import graph, lists, switches
from ..core.clock import ALWAYS
from ..core.node import apply, constant
from ..engine import Value

Links = Mapping[int, Sequence[tuple[int, int, float]]]
"""For each numbered node: the position of the input concerned, the other node, and the slope."""


def pull(nodes: Sequence[Value], root: Value) -> dict[float, float]:
    """d(root)/d(node), by birth, for each node that is reached. `nodes` come inputs first."""
    grads = {root._born: 1.0}
    get, add, multiply = grads.get, ops.add, ops.multiply
    for node in reversed(nodes):
        if (grad := get(node._born)) is None or (op := node._operation) is None:
            continue
        if op is add or op is multiply:
            left, right = node._left._born, node._right._born
            grads[left] = get(left, 0.0) + (grad if op is add else grad * node._right_number)
            grads[right] = get(right, 0.0) + (grad if op is add else grad * node._left_number)
        else:
            slopes = graph.slopes(node) if op.closure else op.slopes(*node._point)
            for v, slope in zip(node._inputs, slopes):  # noqa: B905 (strict is slower)
                if slope is not None:
                    grads[v._born] = get(v._born, 0.0) + grad * slope
    return grads


def push(nodes: Sequence[Value], seeds: Iterable[tuple[Value, float]]) -> dict[float, float]:
    """Forward mode: by birth, how fast each node that is reached moves, if these move so fast."""
    speeds = {v._born: speed for v, speed in seeds}
    for node in nodes:
        total = None
        for v, slope in zip(graph.inputs(node), graph.slopes(node)):  # noqa: B905
            if slope is not None and (speed := speeds.get(v._born)) is not None:
                total = speed * slope if total is None else total + speed * slope
        if total is not None:
            speeds[node._born] = total
    return speeds


def linearise(
    nodes: Sequence[Value], way: int, slopes: Callable[[Value], Any] = graph.slopes
) -> tuple[dict[int, int], Links]:
    """Each node's number by its id, and the slopes among the nodes, ready for `propagate`."""
    place = {id(v): i for i, v in enumerate(nodes)}
    links: dict[int, list[tuple[int, int, float]]] = {i: [] for i in range(len(nodes))}
    for here, node in enumerate(nodes):
        for k, (v, slope) in enumerate(zip(graph.inputs(node), slopes(node), strict=True)):
            if slope is not None and (there := place.get(id(v))) is not None:
                links[there if way > 0 else here].append((k, here if way > 0 else there, slope))
    return place, links


def propagate(links: Links, seeds: Mapping[int, float], way: int) -> dict[int, float]:
    """Carry `seeds` along the links, touching only what they reach.

    The `way` is 1 if links lead to higher numbers, for forward mode, and -1 for reverse mode.
    """
    sums = dict(seeds)
    waiting = [way * node for node in sums]
    heapify(waiting)
    while waiting:
        carried = sums[source := way * heappop(waiting)]
        for _, target, slope in links.get(source, ()):
            if target in sums:
                sums[target] += carried * slope
            else:
                sums[target] = carried * slope
                heappush(waiting, way * target)
    return sums


# One term of the chain rule: whether it counts, a gradient, and a local slope. While compiling, a
# gate is not yet open or closed, so "whether" can be a condition node.
_Term = tuple[Any, Any, Any]
_ONE, _ZERO = constant(1.0), constant(-0.0)  # adding -0.0, unlike 0.0, compiles to nothing
Terms = dict[float, list[_Term]]
SlopeCache = dict[float, list[tuple[Value, Any, Any]]]


def pull_values(
    nodes: Sequence[Value],
    seeds: Sequence[tuple[Value, Any]],
    variables: Sequence[Value],
    cache: SlopeCache | None = None,
) -> list[Any]:
    """Reverse mode on Values. `nodes` are those that depend on the variables, inputs first.

    Several sweeps over one graph can share their slopes through a `cache`.
    """
    moving = set(map(graph.birth, [*variables, *nodes]))
    # Each node's terms lie end to end, since a tuple for each would keep the collector busy.
    terms: dict[float, list[Any]] = defaultdict(list)
    for node, seed in seeds:
        if isinstance(node, Value):
            terms[node._born] += True, seed, 1.0
    unions: dict[tuple[int, ...], Any] = {}
    picks: dict[object, Any] = {}
    for node in reversed(nodes):
        if not (own := terms.pop(node._born, None)):
            continue
        op: Any = node._operation
        if op.is_block:
            for v, (reached, grad) in zip(node._inputs, op.pull(node, *_columns(own)), strict=True):
                if v._born in moving:
                    terms[v._born] += reached, grad, _ONE
            continue
        reached, grad = _summed(*_columns(own), unions)
        found = _lookup_links(node, picks) if op is lists.lookup else links(node, cache)
        for v, is_open, slope in found:
            if (key := v._born) in moving:
                terms[key] += reached if is_open is True else both(reached, is_open), grad, slope
    arrived = [terms.get(v._born) for v in variables]
    return [_summed(*_columns(own), None)[1] if own else 0.0 for own in arrived]


def _columns(terms: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    return terms[::3], terms[1::3], terms[2::3]


def push_values(
    nodes: Sequence[Value],
    seeds: Sequence[tuple[Value, Any]],
    outputs: Sequence[Any],
    cache: SlopeCache | None,
) -> list[Any]:
    """Forward mode on Values: how fast each output moves as the variables move at `seeds`."""
    moving = {node._born: (True, seed) for node, seed in seeds}
    push_through(nodes, moving, cache)
    return [moving.get(getattr(y, "_born", ALWAYS), (False, 0.0))[1] for y in outputs]


def push_through(
    nodes: Sequence[Value], moving: dict[float, tuple[Any, Any]], cache: SlopeCache | None
) -> None:
    """Add to `moving`, which says by birth whether each node moves, and how fast."""
    unions: dict[tuple[int, ...], Any] = {}
    for node in nodes:
        inputs, op = graph.inputs(node), node._operation
        if not any(v._born in moving for v in inputs):
            continue
        if op is switches.item:
            moving[node._born] = moving[inputs[0]._born][int(inputs[1]._number)]
        elif op and op.is_block:
            speeds = [moving.get(v._born, (False, 0.0)) for v in inputs]
            moving[node._born] = op.push(node, speeds)  # type: ignore[attr-defined]
        elif op is switches.component:
            flag, speed = (op(x, inputs[1]) for x in moving[inputs[0]._born])
            moving[node._born] = _as_flag(flag != 0), speed
        elif op is ops.select and inputs[0]._is_condition:  # it only picks, so this can too
            (a_moves, a), (b_moves, b) = (moving.get(v._born, (False, 0.0)) for v in inputs[1:])
            moves = apply(op, (inputs[0], a_moves, b_moves), type(inputs[0]))
            moving[node._born] = a_moves if a_moves is b_moves else moves, op(inputs[0], a, b)
        elif terms := [
            (both(moving[v._born][0], is_open), moving[v._born][1], slope)
            for v, is_open, slope in links(node, cache)
            if v._born in moving
        ]:
            moving[node._born] = gather(terms, unions)


def links(node: Value, cache: SlopeCache | None) -> list[tuple[Value, Any, Any]]:
    """(input, gate, slope) for each input that may get a gradient, with the slopes as Values."""
    op: Any = node._operation
    if op is ops.add:  # as in `backward`, the two commonest ops are spelled out
        return [(node._left, True, _ONE), (node._right, True, _ONE)]
    if op is ops.multiply:
        a, b = node._left, node._right
        if a._number is node._left_number and b._number is node._right_number:
            return [(a, True, b), (b, True, a)]
    if op is lists.weighted_sum and all(map(is_, map(graph.number, node._inputs), node._point)):
        slopes = op.partials(*node._inputs, node)  # no weight has been set since, as is usual
        return list(zip(node._inputs, repeat(True), slopes, strict=False))
    if op is switches.item:
        return [(node._inputs[0], True, node._point[1])]
    if cache is not None and node._born in cache:
        return cache[node._born]
    inputs = graph.inputs(node)
    *given, out = map(_as_it_was, (*inputs, node), graph.point(node))
    try:
        slopes = op.partials(*given, out)
    except ZeroDivisionError:  # between constants, which came as floats
        slopes = op.partials(*inputs, node)
    gates = list(map(_as_flag, op.gates(*given))) if op.gates else [True] * len(inputs)
    found = [
        (v, is_open, slope)
        for v, is_open, slope in zip(inputs, gates, slopes, strict=True)
        if slope is not None and is_open is not False
    ]
    return found if cache is None else cache.setdefault(node._born, found)


def _lookup_links(node: Value, picks: dict[object, Any]) -> list[tuple[Value, Any, Any]]:
    """`links` for `take`. The columns of a table share an index, and so its gates and slopes."""
    index, *items = node._inputs
    if (key := (id(index), len(items))) not in picks:
        slopes, gates = lists.lookup.partials(*node._inputs, node), lists.take_gates(*node._inputs)
        picks[key] = list(zip(map(_as_flag, gates[1:]), slopes[1:], strict=True))
    pairs = zip(items, picks[key], strict=True)
    return [(v, is_open, slope) for v, (is_open, slope) in pairs if is_open is not False]


def _as_it_was(node: Value, number: float) -> Any:
    if node._born == ALWAYS:
        return number
    if node._number == number or (number != number and node._number != node._number):
        return node
    past = ops.identity(node)
    past._number, past._point = number, (number, number)
    return past


def _as_flag(gate: Any) -> Any:
    return gate if isinstance(gate, Value) else bool(gate)  # it may be one of NumPy's booleans


def both(a: Any, b: Any) -> Any:
    """`and`, where each side is True, False or a condition node."""
    return b if a is True or b is False else a if b is True or a is False else a & b


def is_one(slope: Any) -> bool:
    return slope is _ONE or (type(slope) is float and slope == 1)


def gather(terms: list[_Term], unions: dict[tuple[int, ...], Any] | None) -> tuple[Any, Any]:
    """Whether any of the terms counts, and the sum of gradient x slope over those that do."""
    flags, grads, slopes = zip(*terms, strict=True)
    return _summed(flags, grads, slopes, unions)


def _summed(flags: Any, grads: Any, slopes: Any, unions: Any) -> tuple[Any, Any]:
    if len(flags) == 1:
        flag, grad, slope = flags[0], grads[0], slopes[0]
        if is_one(slope):
            return flag, grad  # a gradient that nothing reached is 0 already
        return flag, grad * slope if flag is True else switches.chain(flag, grad, slope)
    distinct = dict(zip(map(id, flags), flags, strict=True))
    if len(distinct) == 1 and flags[0] is True:
        return True, apply(lists.weighted_sum, (_ZERO, *grads, *slopes))
    total = switches.chain(*flags, *grads, *slopes)
    if id(True) in distinct or len(distinct) == 1 or unions is None:
        return distinct.get(id(True), flags[0]), total
    if (key := tuple(distinct)) not in unions:  # all the inputs of a layer have the same flags
        unions[key] = switches.any_of(*distinct.values()) != 0, distinct
    return unions[key][0], total
