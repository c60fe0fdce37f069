"""One evaluation of a function, as numbered nodes, with the sweeps that the checker needs."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from ..core import graph
from ..derivatives.sweeps import Links, propagate
from ..engine import Value
from . import reach
from .branches import Taken
from .estimate import Estimate

EPSILON = sys.float_info.epsilon

Direction = Mapping[int, float]  # how fast each of some variables moves


class _Slopes(dict[int, Sequence[Any]]):
    """Each node's slopes, worked out when first asked for. A step moves few of the nodes."""

    def __init__(self, nodes: list[Value], ops: Mapping[int, Any]) -> None:
        self.nodes = nodes
        # A user's rule may read the weights, which will not stay as they are now.
        theirs = set(filter(reach.is_opaque, set(ops.values())))
        for i, op in ops.items() if theirs else ():
            if op in theirs:
                self[i] = op.push(nodes[i], 1.0, 0.0) if op.closure else graph.slopes(nodes[i])

    def __missing__(self, node: int) -> Sequence[Any]:
        return self.setdefault(node, graph.slopes(self.nodes[node]))


class Evaluation:
    """The variables are nodes 0, 1, 2..., and every other node comes after its inputs."""

    def __init__(self, variables: Sequence[Value], outputs: Sequence[Value], taken: Taken) -> None:
        self.taken = taken
        self.nodes = nodes = graph.distinct([*variables, *graph.walk(outputs)])
        place = {id(v): i for i, v in enumerate(nodes)}
        self.variables = range(len(variables))
        self.outputs = [place[id(y)] for y in outputs]
        self.numbers = list(map(graph.number, nodes))
        self.results = [y.data for y in outputs]
        self.ops: dict[int, Any] = {i: op for i, op in enumerate(map(graph.operation, nodes)) if op}
        sources = list(map(graph.inputs, nodes))
        self._counts = list(map(len, sources))
        self._wires = [place[id(v)] for inputs in sources for v in inputs]  # all, end to end
        names = [op.name for op in self.ops.values()]
        self._shape = self.outputs, self._counts, self._wires, list(self.ops), names
        self.slopes = _Slopes(nodes, self.ops)

    @cached_property
    def inputs(self) -> dict[int, list[int]]:
        wires = iter(self._wires)
        return {i: list(islice(wires, self._counts[i])) for i in self.ops}

    def arguments(self, node: int) -> Sequence[float]:
        return graph.arguments(self.nodes[node])

    def has_shape_of(self, other: Evaluation) -> bool:
        """Whether both ran the same ops on the same nodes, so that they compare node by node."""
        return self._shape == other._shape

    @cached_property
    def heard(self) -> set[int]:
        """The nodes that no closed gate hides from the outputs."""
        heard = set(self.outputs)
        for i in reversed(self.ops):
            if i in heard:
                pairs = zip(self.inputs[i], self.slopes[i], strict=True)
                heard.update([j for j, slope in pairs if slope is not None])
        return heard

    @cached_property
    def live(self) -> list[int]:
        """Those of them that are no leaves, in order."""
        return [i for i in self.ops if i in self.heard]

    def links(self, moved: Iterable[int]) -> Links:
        """The links along which a gradient passes back to the `moved` nodes."""
        moving, links = set(moved), {}
        for i, inputs in self.inputs.items():
            if not moving.isdisjoint(inputs):
                slopes = self.slopes[i]
                found = [
                    (k, j, s)
                    for k, j in enumerate(inputs)
                    if j in moving and (s := slopes[k]) is not None
                ]
                if found:
                    links[i] = found
                    moving.add(i)
        return links

    def rounding(self, node: int) -> float:
        """A bound on the error that the node's own arithmetic adds to its result."""
        op, error = self.ops[node], math.ulp(self.numbers[node])
        if op.arity is None or reach.is_opaque(op):  # a sum rounds at the size of its terms
            pairs = zip(self.slopes[node], self.arguments(node), strict=True)
            terms = [abs(slope * x) for slope, x in pairs if slope]
            error += EPSILON * math.sqrt(len(terms)) * finite_sum(terms)
        return error


def tangents(links: Links, direction: Direction) -> dict[int, float]:
    """Forward mode: how fast each node moves."""
    speeds = dict(direction)
    for i, inputs in links.items():
        speeds[i] = sum([slope * speeds[j] for _, j, slope in inputs])
    return speeds


def adjoints(links: Links, output: int) -> dict[int, float]:
    """Reverse mode: how much the output feels each node."""
    return propagate(links, {output: 1.0}, -1)


def chain_rule(
    links: Links, direction: Direction, output: int, errors: Mapping[tuple[int, int], float]
) -> Estimate:
    """The output's slope. Its error is rounding, plus the `errors` by (node, position)."""
    grads = adjoints(links, output)
    speeds = tangents({i: links[i] for i in sorted(grads) if i in links}, direction)
    error = size = 0.0
    for i, grad in grads.items():
        for k, j, slope in links.get(i, ()):
            if speed := abs(speeds[j]):
                doubt = errors.get((i, k), 2 * math.ulp(slope))
                error += (abs(grad) * doubt + math.ulp(grad * slope)) * speed
                size = max(size, abs(grad * slope) * speed)
    return Estimate(sum(grads.get(i, 0.0) * rate for i, rate in direction.items()), error, size)


def finite_sum(terms: Iterable[float]) -> float:
    """An error bound leaves out `0 * inf`, as from a logit that is masked with `-inf`."""
    return sum(filter(math.isfinite, terms))
