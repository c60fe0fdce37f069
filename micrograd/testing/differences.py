"""Measure a slope by central differences, on shorter and shorter steps, and say how well.

A long step errs because the function bends, and a short one because it rounds. Extrapolating four
steps to a step of 0 removes most of the first error, and `Line` bounds the second.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..core.source import SourceLine
from .estimate import UNKNOWN, Estimate
from .line import Line, Sample

RATIO = 2.3  # between steps. With 2, they could all be whole periods of a wave.
WIDTH = 4  # steps to an extrapolation
AIM = 1e-8  # the search ends once a claim is confirmed to this precision
MOST_STEPS = 100
SLIVER = 1e-4  # of a variable's size


class Rung(NamedTuple):
    step: float
    ahead: Sample
    behind: Sample


class Measurement(NamedTuple):
    estimate: Estimate
    rungs: Sequence[Rung] = ()  # the steps that it came from
    noise: float = math.inf  # the part of its error that is rounding
    is_limited_by_rounding: bool = False

    @property
    def branch(self) -> SourceLine | None:
        """Where the shortest of its steps took another way than the centre, if it did."""
        return (self.rungs[-1].ahead.branch or self.rungs[-1].behind.branch) if self.rungs else None

    def widened(self, error: float) -> Measurement:
        return self._replace(estimate=self.estimate._replace(error=max(self.estimate.error, error)))


def measure(line: Line, output: int, claim: Estimate, limit: float = 1e3) -> Measurement:
    """The slope of an output along the line. No step is over `limit` times the variables' size.

    The claim decides only where the search starts and ends.
    """
    found: list[Measurement] = []
    unsettled: list[Measurement] = []
    for rungs in _ladder(line, output, _first_step(line, output, claim, limit)):
        new = from_rungs(line.centre, rungs, output)
        if not new.is_limited_by_rounding and not new.estimate.error < new.estimate.size / 100:
            unsettled.append(new)
            continue
        if _only_a_sliver_agrees(line, new, found, claim):
            return _most_credible(found, UNKNOWN)
        if new.estimate.confirms(claim, AIM):
            return new
        found.append(new)
        if len(found) > 1 and new.is_limited_by_rounding and new.noise >= found[-2].noise:
            # Shorter steps only round more. But code that we cannot see into may have fine detail,
            # so there a single variable's claim is refuted only when all steps have been tried.
            is_blind = (line.has_opaque_op or line.escapes_graph) and len(line.direction) == 1
            if not is_blind or new.estimate.allows(claim):
                break
    best = _most_credible(found, claim)
    if line.has_opaque_op and best.rungs and not best.estimate.allows(claim):
        return best.widened(_unseen_error(line, best, unsettled, claim))
    return best


def _only_a_sliver_agrees(
    line: Line, new: Measurement, longer: list[Measurement], claim: Estimate
) -> bool:
    """Whether the centre's own branch is too narrow to count, as within a solver's tolerance.

    That is so if the longer steps, which all left it, saw a smooth function of another slope.
    """
    if not longer or new.branch or not all(m.branch for m in longer):
        return False
    around = _most_credible(longer, UNKNOWN).estimate
    is_narrow = new.rungs[0].step < SLIVER * _size(line)
    return is_narrow and around.error < around.size / 1000 and not around.allows(claim)


def _size(line: Line) -> float:
    point = line.subject.point
    return min(max(abs(point[i]), 1.0) / abs(rate) for i, rate in line.direction.items())


def extrapolate(values: Sequence[float], powers: Sequence[int] = (2, 4, 6)) -> float:
    """Richardson's limit of values at shrinking steps, whose errors go as `powers` of the step."""
    for power in powers[: len(values) - 1]:
        values = [fine + (fine - coarse) / (RATIO**power - 1) for coarse, fine in pairwise(values)]
    return values[0]


def _first_step(line: Line, output: int, claim: Estimate, limit: float) -> float:
    """A tenth of the variables' size, or more if rounding needs it, and no more than ops allow."""
    size = _size(line)
    needed = 1e12 * line.centre.noise[output] / abs(claim.slope) if abs(claim.slope) > 0 else 0.0
    return min(max(size / 10, needed), limit * size, line.longest_step, 1e300)


def _ladder(line: Line, output: int, first: float) -> Iterator[list[Rung]]:
    """Each run of WIDTH usable steps, from long to short."""
    if not first > 0:
        return
    level = math.floor(math.log(first, RATIO))  # whole levels, so that outputs share samples
    rungs: list[Rung] = []
    for _ in range(MOST_STEPS):
        step = line.representable(RATIO**level)
        if not step or abs(step / RATIO**level - 1) > 0.1:
            return  # floats are too coarse to go on
        ahead = line.at(step)
        behind = ahead and line.at(-step)
        if ahead and behind and math.isfinite(ahead.outputs[output] - behind.outputs[output]):
            rungs, level = [*rungs[1 - WIDTH :], Rung(step, ahead, behind)], level - 1
            if len(rungs) == WIDTH:
                yield rungs
        else:
            rungs, level = [], level - 2


def from_rungs(centre: Sample, rungs: Sequence[Rung], output: int) -> Measurement:
    middle = centre.outputs[output]
    slopes, bends, size, noise = [], [], 0.0, 0.0
    for step, ahead, behind in rungs:
        right = (ahead.outputs[output] - middle) / step
        left = (middle - behind.outputs[output]) / step
        slopes.append((right + left) / 2)
        bends.append((right - left) / 2)
        size = max(size, abs(right), abs(left))
        noise = max(noise, (ahead.noise[output] + behind.noise[output]) / step + math.ulp(size))
    drift = abs(extrapolate(slopes[1:]) - extrapolate(slopes[:-1]))
    kink = abs(extrapolate(bends, powers=(1, 3, 5)))  # 0 if the slopes on both sides meet
    estimate = Estimate(extrapolate(slopes), max(drift, kink) + noise, size)
    return Measurement(estimate, rungs, noise, max(drift, kink) <= noise < math.inf)


def _most_credible(found: list[Measurement], claim: Estimate) -> Measurement:
    """The narrowest error bar, unless shorter steps clearly see something that it missed."""
    best = Measurement(UNKNOWN)
    for new in found:
        is_clear = new.estimate.error < abs(new.estimate.slope) / 1000
        overrules = is_clear and not new.estimate.allows(best.estimate)
        if overrules or new.estimate.error < best.estimate.error:
            best = new
    if not best.estimate.allows(claim):
        for other in found:
            if other.estimate.allows(claim) and not other.estimate.allows(best.estimate):
                # The steps contradict each other, and some side with the claim.
                gap = abs(other.estimate.slope - best.estimate.slope)
                return best.widened(gap + other.estimate.error)
    return best


def _unseen_error(
    line: Line, best: Measurement, unsettled: list[Measurement], claim: Estimate
) -> float:
    """The error that may hide in code that we cannot see into, judged from how it behaved."""
    slope, error, size = best.estimate
    if 0 < size < 100 * error:  # a wave that is too fast for floats looks just like this
        return abs(claim.slope - slope)
    # Cancellation, as in x * (1 + erf(x)) at -6, makes a staircase whose treads are smooth but
    # have the wrong slope. Longer steps show it as bumps the size of a rounding error.
    rounding = 16 * max(math.ulp(max(1.0, abs(line.subject.point[i]))) for i in line.direction)
    bumps = [m.estimate.error * m.rungs[0].step for m in unsettled]
    return max((bump for bump in bumps if bump < rounding), default=0.0) / best.rungs[-1].step
