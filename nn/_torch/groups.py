"""Turn the compiler's schedule into groups of nodes that one tensor op computes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from micrograd.compiler.plan.schedule import Map, Product, Schedule
from micrograd.tracing.flat import Graph, Nodes, halves

NodeArray = NDArray[np.int64]


class Group(NamedTuple):
    """Nodes of one op. `operands` are their inputs, in the shapes that the kernel takes."""

    kernel: str
    nodes: list[int]
    operands: list[NodeArray]


def find_groups(graph: Graph, per_case: Sequence[int]) -> Iterator[Group]:
    """The groups that compute `graph`, each after those that it reads."""
    schedule = Schedule(graph, per_case, wide=1)
    for step in schedule.steps:
        if isinstance(step, Product):
            yield _sums(graph, [n for row in step.nodes for n in row], schedule.varies)
            continue
        for row in step.rows if isinstance(step, Map) else [step.nodes]:
            by_length = defaultdict(list)  # a tensor has no ragged rows
            for node in row:
                by_length[len(graph.args[node])].append(node)
            for nodes in by_length.values():
                if graph.ops[nodes[0]] == "dot":
                    yield _sums(graph, nodes, schedule.varies)
                else:
                    yield _alike(graph, nodes)


def _alike(graph: Graph, nodes: list[int]) -> Group:
    op, args = graph.ops[nodes[0]], np.array([graph.args[n] for n in nodes])
    if op == "peak":
        return Group(op, nodes, [args])
    return Group(op, nodes, [args[:, 0], args[:, 1:]] if op == "take" else list(args.T))


def _sums(graph: Graph, nodes: list[int], varies: list[bool]) -> Group:
    """Sums of one length, as a matrix product if they fill one, however small."""

    def biases(sums: list[int]) -> NodeArray:
        return np.array([graph.args[n][0] for n in sums])

    def shared_first(node: int) -> tuple[Nodes, Nodes]:
        left, right = halves(graph.args[node])
        return (right, left) if any(varies[a] for a in left) else (left, right)

    pairs = [shared_first(n) for n in nodes]
    lefts, rights = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    cells = dict(zip(pairs, nodes, strict=True))
    if not len(nodes) == len(cells) == len(lefts) * len(rights):
        return Group("dot", nodes, [biases(nodes), *map(np.array, zip(*pairs, strict=True))])
    nodes = [cells[left, right] for right in rights for left in lefts]
    bias, left, right = biases(nodes), np.array(lefts), np.array(rights)
    if len(rights) == 1 and varies[right[0, 0]] and not any(varies[n] for n in (*bias, *left[0])):
        return Group("layer", nodes, [bias, left, right[0]])
    return Group("product", nodes, [bias, left, right])
