"""A short program as a list of lines, with its right values and its finite differences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from ..differences import RATIO, WIDTH, Rung, from_rungs
from ..line import Sample
from .forms import Form

NAMES = "abcdefghijklmnopqrstuvwxyz"
_LARGEST = 20  # of a value or a local slope. Below it, even a naive formula keeps its digits.
_STEPS = [1e-4 / RATIO**k for k in range(WIDTH)]


class Step(NamedTuple):
    form: Form
    operands: tuple[int, ...]  # earlier lines


Node = float | Step  # a float is a leaf


@dataclass(frozen=True)
class Program:
    """Line i makes the node called NAMES[i]. The leaves come first, and the last is the result."""

    point: tuple[float, ...]
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> Program:
        """The program of the last node, without the nodes that it does not use."""
        used = {len(nodes) - 1}
        for i, node in reversed(list(enumerate(nodes))):
            if i in used and isinstance(node, Step):
                used.update(node.operands)
        order = sorted(used, key=lambda i: (isinstance(nodes[i], Step), i))
        kept = [nodes[i] for i in order]
        steps = [s for s in kept if isinstance(s, Step)]
        return cls(
            tuple(x for x in kept if not isinstance(x, Step)),
            tuple(Step(s.form, tuple(map(order.index, s.operands))) for s in steps),
        )

    @cached_property
    def numbered(self) -> dict[int, Step]:
        return dict(enumerate(self.steps, len(self.point)))

    @cached_property
    def values(self) -> list[float]:
        return self._values_at(self.point)

    @cached_property
    def gradient(self) -> list[float]:
        """By finite differences. A slope that they cannot pin down is nan."""
        return [self._slope(i) for i in range(len(self.point))]

    @cached_property
    def pieces(self) -> dict[int, Program]:
        """Each step alone, at the numbers that it meets here. Its gradient is its local slopes."""
        return {
            i: single(form, *[self.values[j] for j in operands])
            for i, (form, operands) in self.numbered.items()
        }

    @cached_property
    def is_tame(self) -> bool:
        """Whether it keeps clear of kinks, poles and overflow, so that right engines agree."""
        return (
            all(abs(x) <= _LARGEST for x in self.values)
            and all(abs(s) <= _LARGEST for p in self.pieces.values() for s in p.gradient)
            and all(map(math.isfinite, self.gradient))
        )

    def formula(self, line: int) -> str:
        form, operands = self.numbered[line]
        return form.template.format(*[NAMES[j] for j in operands])

    def lines(self, engine: str) -> list[str]:
        """The source, given the name of the class. The last line calls `backward`."""
        made = [f"{engine}({x!r})" for x in self.point] + [*map(self.formula, self.numbered)]
        lines = [f"{NAMES[i]} = {text}" for i, text in enumerate(made)]
        return [*lines, f"{NAMES[len(made) - 1]}.backward()"]

    def second_round(self, engine: str) -> list[str]:
        """More source, which gives the leaves a new node's grad, and takes the steps again."""
        count = len(self.point)
        cleared = [f"{x}.grad = {engine}(0.0).grad" for x in NAMES[:count]]
        return cleared + self.lines(engine)[count:]

    def _values_at(self, point: Sequence[float]) -> list[float]:
        values = list(point)
        for form, operands in self.steps:
            values.append(form.value(*[values[j] for j in operands]))
        return values

    def _slope(self, leaf: int) -> float:
        def sample(step: float) -> Sample:
            point = [x + step * (i == leaf) for i, x in enumerate(self.point)]
            return Sample(self._values_at(point)[-1:], [0.0], None, None)

        rungs = [Rung(step, sample(step), sample(-step)) for step in _STEPS]
        slope, error, _ = from_rungs(sample(0.0), rungs, 0).estimate
        return slope if error <= 1e-7 * (1 + abs(slope)) else math.nan


@lru_cache(maxsize=4096)  # the same few steps come up again and again, and keep their slopes
def single(form: Form, *point: float) -> Program:
    """One step, on leaves of its own."""
    return Program(point[: form.arity], (Step(form, tuple(range(form.arity))),))
