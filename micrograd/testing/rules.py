"""Finite differences on one op at a time.

They see a slope that the whole function rounds away, such as that of sin in 1e20 + sin(x).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..core.op import Op, Trait
from ..engine import Value
from .differences import measure
from .estimate import UNKNOWN, Estimate
from .evaluation import Evaluation, adjoints, chain_rule
from .line import Line
from .reach import is_opaque
from .subject import Subject

_MOST_WORK = 100_000  # links to measure, each weighted by its op's number of inputs


class Rules:
    """The measured slopes of the ops on a run. Each is measured once, when first asked for."""

    def __init__(self, run: Evaluation) -> None:
        self.run = run
        self._measured: dict[tuple[int, int], Estimate] = {}

    def measured(self, node: int, position: int) -> Estimate:
        """The slope of a node's op with respect to one input."""
        if (node, position) not in self._measured:
            op, claim = self.run.ops[node], self.run.slopes[node][position] or 0.0
            inputs = self.run.arguments(node)
            # A closure has no forward rule that could be run at another point.
            estimate = UNKNOWN if op.closure else _measure(op, inputs, position, claim)
            self._measured[node, position] = estimate
        return self._measured[node, position]

    def refutes(self, node: int, position: int) -> bool:
        """Whether the op's rule is wrong for that input."""
        estimate, slope = self.measured(node, position), self.run.slopes[node][position] or 0.0
        return math.isfinite(estimate.error) and not estimate.allows(Estimate(slope, 0.0))

    def chained(self, line: Line, output: int) -> Estimate:
        """The slope of an output by the chain rule, with measured slopes in place of the rules."""
        root = self.run.outputs[output]
        felt = adjoints(line.links, root)
        links = {i: inputs for i, inputs in line.links.items() if i in felt}
        if sum(len(links[i]) * len(self.run.inputs[i]) for i in links) > _MOST_WORK:
            return UNKNOWN
        measured = {i: [(k, j, self.measured(i, k).slope) for k, j, _ in links[i]] for i in links}
        errors = {(i, k): self.measured(i, k).error for i in links for k, _, _ in links[i]}
        return chain_rule(measured, line.direction, root, errors)


def _measure(op: Op, inputs: Sequence[float], position: int, slope: float) -> Estimate:
    def one_op(variables: Sequence[Value]) -> Any:
        given: list[Any] = [*inputs[:position], *variables, *inputs[position + 1 :]]
        if Trait.COMPOSITE in op.traits and is_opaque(op):
            try:
                return op.forward(*given)  # on Values, it shows its own ops and their rounding
            except TypeError:
                pass
        return op(*given)

    subject = Subject(one_op, [inputs[position]], ["x"])
    line = Line(subject, subject.record(subject.point)[0], {0: 1.0})
    estimate = measure(line, 0, Estimate(slope, 0.0), limit=math.inf).estimate
    is_flat = slope == estimate.slope == estimate.size == 0
    return Estimate(0.0, 0.0) if is_flat else estimate
