"""Evaluate a function at points along a line, with a bound on the rounding in each result."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import compress, count
from typing import NamedTuple

from ..core.source import SourceLine
from ..derivatives.sweeps import Links
from . import reach
from .branches import first_difference
from .evaluation import EPSILON, Direction, Evaluation, adjoints, finite_sum, tangents
from .subject import Subject


class Sample(NamedTuple):
    outputs: list[float]
    noise: list[float]  # for each output
    numbers: list[float] | None  # of every node, if the graph has the same shape as at the centre
    branch: SourceLine | None  # where the function took another way than at the centre


class Line:
    """The points `subject.point + step * direction`. `run` is the evaluation at the centre."""

    def __init__(self, subject: Subject, run: Evaluation, direction: Direction) -> None:
        self.subject, self.run, self.direction = subject, run, direction
        self.links = run.links(direction)
        self._still = run.heard.difference(self.links, direction)
        self.has_opaque_op = any(map(reach.is_opaque, {run.ops[i] for i in run.live}))
        # Whether a step has changed the graph's shape, or a number that has no gradient behind it.
        self.escapes_graph = False
        self.centre = self._measure(run, self.links, 0.0, same_shape=True)
        self._samples: dict[float, Sample | None] = {}
        # A derivative's graph leaves out closed gates, so the function's own graph watches them.
        self._original = None
        if subject.order > 1:
            original = subject.to_order(1)
            self._original = Line(original, original.record(subject.point)[0], direction)

        # The longest step that every op allows, to first order, and the op that sets it.
        speeds = tangents(self.links, direction)
        strains = {
            i: self._strain(i, [speeds.get(j, 0.0) for j in run.inputs[i]]) for i in run.live
        }
        self.tightest = max(strains, key=strains.__getitem__, default=None)
        worst = max(strains.values(), default=0.0)
        self.longest_step = 0.9 / worst if worst else math.inf

    def representable(self, step: float) -> float:
        """The nearest step that the first variable can take without rounding."""
        i, rate = next(iter(self.direction.items()))
        x = abs(self.subject.point[i])
        return ((x + step * abs(rate)) - x) / abs(rate)

    def at(self, step: float) -> Sample | None:
        """The function there, or None if the step is too long to say anything of the centre."""
        if step not in self._samples:
            self._samples[step] = self._evaluate(step)
        return self._samples[step]

    def record(self, step: float, variables: Iterable[int]) -> Evaluation | None:
        """The run once those variables have taken the step, or None if the function raises."""
        point = list(self.subject.point)
        for i in variables:
            point[i] += step * self.direction[i]
        try:
            return self.subject.record(point)[0]
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            return None  # it ran at the centre, so the step has left its domain

    def _evaluate(self, step: float) -> Sample | None:
        if self._original and not self._original.at(step):
            return None
        run = self.record(step, self.direction)
        if run is None or len(run.outputs) != len(self.run.outputs):
            return None
        same_shape = run.has_shape_of(self.run)
        if same_shape:
            run.inputs = self.run.inputs  # they are equal, and slow to list
            if self._strays(run):
                return None
        self.escapes_graph |= not same_shape or self._leaks(run)
        return self._measure(run, run.links(self.direction), step, same_shape)

    def _strain(self, node: int, moves: list[float]) -> float:
        if not any(moves):
            return 0.0
        return reach.strain(self.run.ops[node], self.run.arguments(node), moves)

    def _strays(self, other: Evaluation) -> bool:
        """Whether a gate has flipped, or the input of a nonlinear op has moved far."""
        run = self.run
        moves = [new - old for new, old in zip(other.numbers, run.numbers, strict=True)]
        moved = set(compress(count(), moves))
        for i in run.live:
            if run.ops[i].gates and _closed(run, i) != _closed(other, i):
                return True
            inputs = run.inputs[i]
            if not moved.isdisjoint(inputs) and self._strain(i, [moves[j] for j in inputs]) > 1:
                return True
        return False

    def _leaks(self, other: Evaluation) -> bool:
        """Whether a number has moved that has no gradient behind it."""
        ours, theirs = self.run.numbers, other.numbers
        return any(abs(theirs[j] - ours[j]) > 0 for j in self._still)

    def _measure(self, run: Evaluation, links: Links, step: float, same_shape: bool) -> Sample:
        """Each node that moves rounds its result, and an output feels that through its gradient."""
        errors = {i: run.rounding(i) for i in links}
        for i, rate in self.direction.items():
            missed = run.numbers[i] - self.subject.point[i] - step * rate
            errors[i] = abs(missed) + EPSILON * abs(step * rate)
        if same_shape and step and self.has_opaque_op:
            for i in links:
                # An op that has not moved may have lost the step inside, as log(1 + tiny) does.
                if reach.is_opaque(run.ops[i]) and run.numbers[i] == self.run.numbers[i]:
                    errors[i] += EPSILON * max(1.0, *map(abs, run.arguments(i)))
        noise = []
        for y in run.outputs:
            felt = (abs(grad) * errors[i] for i, grad in adjoints(links, y).items() if i in errors)
            noise.append(math.ulp(run.numbers[y]) + finite_sum(felt))
        branch = first_difference(self.run.taken, run.taken)
        return Sample(run.results, noise, run.numbers if same_shape else None, branch)


def _closed(run: Evaluation, node: int) -> list[bool]:
    return [slope is None for slope in run.slopes[node]]
