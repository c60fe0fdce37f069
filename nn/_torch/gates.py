"""Which nodes may a gradient reach, and which does it always reach?

A node behind a closed gate passes nothing back. PyTorch gives it a gradient of 0 instead, which an
infinite or `nan` slope turns into `nan`. Telling the two apart costs time, so it is done only in
graphs where that can happen.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from micrograd.compiler.flat import Graph
from micrograd.op import Op
from micrograd.tracing import Formula

# Gates that a nan opens, so that none can hide behind them.
_OPEN_TO_NAN = ("relu", "maximum", "minimum")
# Ops whose slopes are finite wherever their inputs are.
_TAME = (*_OPEN_TO_NAN, "dot", "add", "subtract", "multiply", "negative", "identity", "where",
         "take", "tanh", "sigmoid", "sin", "cos")  # fmt: skip


class Gates:
    """What is known, before any number is, of the gradient that comes back from `outputs`."""

    def __init__(self, graph: Graph, outputs: Sequence[int], table: Mapping[str, Op]) -> None:
        self.graph, self.outputs, self.table = graph, outputs, table
        self.possible = self._reached_through(lambda op: True)
        self.certain = self._reached_through(lambda op: not op.gates)
        self._in_sight = self._reached_through(lambda op: not op.gates or op.name in _OPEN_TO_NAN)

    def pass_gradients(self, nodes: list[int]) -> bool:
        """Whether any of these alike nodes may get a gradient and hand it on."""
        return not self.possible.isdisjoint(nodes) and bool(self._with_slopes(nodes[0]))

    def may_leak(self, nodes: list[int]) -> bool:
        """Whether one of these alike nodes could make a `nan` of the 0 from a closed gate."""
        safe = self._in_sight if self.graph.ops[nodes[0]] in _TAME else self.certain
        return self.pass_gradients(nodes) and not safe.issuperset(nodes)

    def involve(self, nodes: list[int]) -> bool:
        """Whether these alike nodes lie behind a gate, or are gates with something behind them."""
        op, args = self.graph.ops[nodes[0]], self.graph.args
        if op == "take" and not any(args[item] for n in nodes for item in args[n][1:]):
            return False  # a look-up among leaves multiplies by nothing and hides nothing
        return bool(self.table[op].gates) or not self.certain.issuperset(nodes)

    def _reached_through(self, lets_through: Callable[[Op], bool]) -> set[int]:
        reached = set(self.outputs)
        for node in reversed(self.graph.order):
            if node in reached and lets_through(self.table[self.graph.ops[node]]):
                reached.update(self._with_slopes(node))
        return reached

    def _with_slopes(self, node: int) -> list[int]:
        args = self.graph.args[node]
        return [args[i] for i in _sloped(self.table[self.graph.ops[node]], len(args))]


@functools.lru_cache(maxsize=256)
def _sloped(op: Op, count: int) -> list[int]:
    """Which of an op's `count` inputs have a slope."""
    return [i for i, s in enumerate(Formula(op.partials, count + 1).results) if s is not None]
