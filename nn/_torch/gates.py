"""Which nodes may a gradient reach, and which does it always reach?

A node behind a closed gate passes nothing back. PyTorch gives it a gradient of 0 instead, which an
infinite or `nan` slope turns into `nan`. Telling the two apart costs time, so it is done only in
graphs where that can happen.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from micrograd.core.op import Op, Trait
from micrograd.tracing.capture import trace_rule
from micrograd.tracing.flat import Graph


class Gates:
    """What is known, before any number is, of the gradient that comes back from `outputs`."""

    def __init__(self, graph: Graph, outputs: Sequence[int]) -> None:
        self.graph, self.outputs = graph, outputs
        self.possible = self._reached_through(lambda op: True)
        self.certain = self._reached_through(lambda op: not op.gates)
        self._in_sight = self._reached_through(
            lambda op: not op.gates or Trait.SHOWS_NAN in op.traits
        )

    def pass_gradients(self, nodes: list[int]) -> bool:
        """Whether any of these alike nodes may get a gradient and hand it on."""
        return not self.possible.isdisjoint(nodes) and bool(self._with_slopes(nodes[0]))

    def may_leak(self, nodes: list[int]) -> bool:
        """Whether one of these alike nodes could make a `nan` of the 0 from a closed gate."""
        safe = self._in_sight if Trait.TAME in self.graph.op(nodes[0]).traits else self.certain
        return self.pass_gradients(nodes) and not safe.issuperset(nodes)

    def involve(self, nodes: list[int]) -> bool:
        """Whether these alike nodes lie behind a gate, or are gates with something behind them."""
        op, args = self.graph.ops[nodes[0]], self.graph.args
        if op == "take" and not any(args[item] for n in nodes for item in args[n][1:]):
            return False  # a look-up among leaves multiplies by nothing and hides nothing
        return bool(self.graph.op(nodes[0]).gates) or not self.certain.issuperset(nodes)

    def _reached_through(self, lets_through: Callable[[Op], bool]) -> set[int]:
        reached = set(self.outputs)
        for node in reversed(self.graph.order):
            if node in reached and lets_through(self.graph.op(node)):
                reached.update(self._with_slopes(node))
        return reached

    def _with_slopes(self, node: int) -> list[int]:
        args = self.graph.args[node]
        return [args[i] for i in _sloped(self.graph.op(node), len(args))]


@functools.lru_cache(maxsize=256)
def _sloped(op: Op, count: int) -> list[int]:
    """Which of an op's `count` inputs have a slope."""
    return [i for i, s in enumerate(trace_rule(op.partials, count + 1).outputs) if s >= 0]
