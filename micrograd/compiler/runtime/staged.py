"""A program with loops whose other arithmetic is large, as a network's is before its update.

What needs no loop runs first, as a flat graph with vectors and matrix products. The loops follow.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...derivatives import trees
from ...tracing.capture import Traced
from ...tracing.effects import Store
from ...tracing.steps import each_step, nodes_of
from ..arguments import Array
from ..codegen.entry import Forms
from .looping import LoopingCall
from .single import Single

_WORTH_A_STAGE = 2000  # nodes


def with_loops(traced: Traced, exact: bool, forms: Forms | None) -> LoopingCall | Staged:
    graph, late = traced.graph, {node for step in each_step(traced.steps) for node in step.results}
    for node in graph.order:
        if graph.ops[node] == "direction_of" or not late.isdisjoint(graph.args[node]):
            late.add(node)
    if sum(node not in late for node in graph.order) < _WORTH_A_STAGE and not graph.custom:
        return LoopingCall(traced, exact, forms)
    return Staged(traced, exact, late)


class Staged:
    """`late` are the nodes that depend on a loop."""

    has_entry, is_bulky = False, True

    def __init__(self, traced: Traced, exact: bool, late: set[int]) -> None:
        first, second = traced.graph.copy(), traced.graph.copy()
        second.order = [node for node in first.order if node in late]
        first.order = [node for node in first.order if node not in late]
        used = {a for node in second.order for a in second.args[node]}
        used.update(nodes_of(traced.steps), second.outputs)
        first.outputs = [node for node in first.order if node in used]
        for node in first.order:
            second.ops[node], second.args[node] = "input" if node in used else "unused", ()
        second.inputs += first.outputs

        handed = Store("stage", None, len(first.outputs))
        self.second = LoopingCall(
            traced._replace(graph=second, reads=[*traced.reads, handed]), exact
        )
        self.first = Single(first, exact)
        self.gates_dropped = self.first.gates_dropped or self.second.gates_dropped
        start = trees.size(traced.form)
        self.inputs = np.r_[traced.places, start : start + traced.kept_size].astype(np.int64)

    def __call__(self, parts: Sequence[Any], row: int | None = None) -> Array:
        numbers = np.concatenate([[], *parts])
        handed = self.first([numbers.take(self.inputs)])
        if self.first.gates_dropped and np.isnan(handed).any():
            return handed  # the nan calls for the exact program, and a loop must not hide it
        return self.second([numbers, handed], row)
