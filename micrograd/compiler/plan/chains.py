"""A long chain, such as an ODE solver's: make its pattern show, and cut it where that repeats."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ...tracing.flat import Graph, halves


def add_up_on_the_way(graph: Graph, sums: list[int], varies: list[bool]) -> None:
    """Make running totals of sums whose terms appear one by one along the chain."""
    args = graph.args
    when = [-1.0] * len(args)
    for i, node in enumerate(graph.order):
        when[node] = i
    for node in sums:
        total = args[node][0]
        for a, b in zip(*halves(args[node]), strict=True):
            when.append(max(when[total], when[a], when[b]))
            total = graph.add("dot", (total, a, b))
            varies.append(varies[args[total][0]] or varies[a] or varies[b])
        graph.ops[node], args[node] = "identity", (total,)
        when[node] += 0.5
    graph.order.sort(key=when.__getitem__)


def cut(graph: Graph, nodes: list[int], shortest: int = 100, longest: int = 300) -> list[list[int]]:
    """Cut a long run into pieces, at places chosen by the ops around them.

    A chain that repeats a pattern is thus always cut at the same point of the pattern. Its pieces
    come out alike, and are compiled once.
    """
    if len(nodes) <= longest + shortest:
        return [nodes]
    kinds: dict[tuple[str, int], int] = {}
    tokens = [kinds.setdefault((graph.ops[n], len(graph.args[n])), len(kinds)) for n in nodes]
    weights = [pow(48271, i, 2**31 - 1) for i in range(2, 50)]
    scores = np.convolve(np.array(tokens, dtype=np.int64) + 1, weights)[: len(nodes)] % 1000003
    cuts = [0]
    while cuts[-1] + longest < len(nodes):
        start = cuts[-1] + shortest
        cuts.append(start + int(scores[start : cuts[-1] + longest].argmin()))
    return [nodes[a:b] for a, b in pairwise([*cuts, len(nodes)])]
