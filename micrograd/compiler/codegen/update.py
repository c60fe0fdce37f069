"""The kernel that applies an optimiser's traced rule to every weight."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...tracing.flat import Graph
from . import kernels
from .ir import VECTOR


@dataclass(frozen=True)
class Update:
    """The rule, on every weight. Table: vectors, then the addresses of the controls and the blocks.

    The rule's inputs are the step's number, the settings, a weight, its gradient and its memories.
    The controls are an alarm, whether this is the last step, and then the first two of those.
    """

    code: kernels.Code
    constants: tuple[float, ...]
    results: tuple[int, ...]
    settings: int

    def emit(self, frame: kernels.Frame) -> None:
        f, controls = frame.f, frame.memory + frame.table[1]
        blocks = [frame.memory + frame.table[2 + i] for i in range(len(self.results) + 1)]
        first = 1 + self.settings
        loaded: list[Any] = [controls[2 + i] for i in range(first)] + [None] * len(blocks)
        loaded += map(f.constant, self.constants)
        per_weight = {~i for i in range(first, first + len(blocks))}
        for line, (_, inputs) in enumerate(self.code):
            if not per_weight.isdisjoint(inputs):
                per_weight.add(line)
        lines = range(len(self.code))
        results: list[Any] = [None] * len(lines)
        kernels.evaluate(self.code, loaded, results, [i for i in lines if i not in per_weight])

        read = {~i - first for _, inputs in self.code for i in inputs}
        last_step, alarm = controls[1].differs(0.0), f.variable(f.constant(0.0).splat(VECTOR))
        with frame.my_part(frame.table[0]) as turn:
            place = turn * VECTOR
            loaded[first : first + len(blocks)] = [block.load(place, VECTOR) for block in blocks]
            kernels.evaluate(self.code, loaded, results, [i for i in lines if i in per_weight])
            new = [results[line] for line in self.results]
            alarm[0] = alarm[0] + sum(new[1:], new[0]) * 0.0  # 0 unless one is nan or inf
            for block, result in zip([0, *range(2, len(blocks))], new, strict=True):
                if block in read:
                    blocks[block][place] = result
                else:  # a memory that the rule never reads matters only at the end
                    with f.when(last_step):
                        blocks[block][place] = result
        with f.when(alarm[0].is_nan().any()):
            controls[0] = 1.0


def as_kernel(rule: Graph, settings: int) -> Update:
    line = {node: ~i for i, node in enumerate([*rule.inputs, *rule.numbers])}
    line.update((node, i) for i, node in enumerate(rule.order))
    code = tuple((rule.ops[n], tuple(line[a] for a in rule.args[n])) for n in rule.order)
    return Update(
        code, tuple(rule.numbers.values()), tuple(line[n] for n in rule.outputs), settings
    )
