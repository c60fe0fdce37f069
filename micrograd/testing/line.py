"""Evaluate a function at points along a line, with a bound on the rounding in each result."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from . import reach
from .subject import Subject
from .tape import EPSILON, Direction, Links, Tape, adjoints, finite_sum, tangents


class Sample(NamedTuple):
    outputs: list[float]
    noise: list[float]  # for each output
    numbers: list[float] | None  # of every node, if the graph has the same shape as at the centre


class Line:
    """The points `subject.point + step * direction`. `tape` is the evaluation at the centre."""

    def __init__(self, subject: Subject, tape: Tape, direction: Direction) -> None:
        self.subject, self.tape, self.direction = subject, tape, direction
        self.links = tape.links(direction)
        self.has_opaque_op = any(reach.is_opaque(tape.ops[i]) for i in tape.live)
        # Whether a step has changed the graph's shape, or a number that has no gradient behind it.
        self.escapes_graph = False
        self.centre = self._measure(tape, self.links, 0.0, is_twin=True)
        self._samples: dict[float, Sample | None] = {}
        # A derivative's graph leaves out closed gates, so the function's own graph watches them.
        self._original = None
        if subject.order > 1:
            original = subject.to_order(1)
            self._original = Line(original, original.record(subject.point)[0], direction)

        # The longest step that every op allows, to first order, and the op that sets it.
        speeds = tangents(self.links, direction)
        strains = {
            i: self._strain(i, [speeds.get(j, 0.0) for j in tape.inputs[i]]) for i in tape.live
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

    def record(self, step: float, variables: Iterable[int]) -> Tape | None:
        """The tape once those variables have taken the step, or None if the function raises."""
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
        tape = self.record(step, self.direction)
        if tape is None or len(tape.outputs) != len(self.tape.outputs):
            return None
        is_twin = tape.is_twin_of(self.tape)
        if is_twin and self._strays(tape):
            return None
        self.escapes_graph |= not is_twin or self._leaks(tape)
        return self._measure(tape, tape.links(self.direction), step, is_twin)

    def _strain(self, node: int, moves: list[float]) -> float:
        return (
            reach.strain(self.tape.ops[node], self.tape.arguments(node), moves)
            if any(moves)
            else 0.0
        )

    def _strays(self, twin: Tape) -> bool:
        """Whether a gate has flipped, or the input of a nonlinear op has moved far."""
        tape = self.tape
        moves = [new - old for new, old in zip(twin.numbers, tape.numbers, strict=True)]
        for i in tape.live:
            if tape.ops[i].gates and _closed(tape, i) != _closed(twin, i):
                return True
            if self._strain(i, [moves[j] for j in tape.inputs[i]]) > 1:
                return True
        return False

    def _leaks(self, twin: Tape) -> bool:
        tape = self.tape
        heard = [
            j
            for i in tape.live
            for j, s in zip(tape.inputs[i], tape.slopes[i], strict=True)
            if s is not None
        ]
        still = {*heard, *tape.outputs}.difference(self.links, self.direction)
        return any(abs(twin.numbers[j] - tape.numbers[j]) > 0 for j in still)

    def _measure(self, tape: Tape, links: Links, step: float, is_twin: bool) -> Sample:
        """Each node that moves rounds its result, and an output feels that through its gradient."""
        errors = {i: tape.rounding(i) for i in links}
        for i, rate in self.direction.items():
            missed = tape.numbers[i] - self.subject.point[i] - step * rate
            errors[i] = abs(missed) + EPSILON * abs(step * rate)
        if is_twin and step and self.has_opaque_op:
            for i in links:
                # An op that has not moved may have lost the step inside, as log(1 + tiny) does.
                if reach.is_opaque(tape.ops[i]) and tape.numbers[i] == self.tape.numbers[i]:
                    errors[i] += EPSILON * max(1.0, *map(abs, tape.arguments(i)))
        noise = [
            math.ulp(tape.numbers[y])
            + finite_sum(
                abs(grad) * errors[i] for i, grad in adjoints(links, y).items() if i in errors
            )
            for y in tape.outputs
        ]
        return Sample(tape.results, noise, tape.numbers if is_twin else None)


def _closed(tape: Tape, node: int) -> list[bool]:
    return [slope is None for slope in tape.slopes[node]]
