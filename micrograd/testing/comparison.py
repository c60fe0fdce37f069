"""Compare one slope from `backward` with finite differences."""

from __future__ import annotations

import math
from typing import NamedTuple

from .differences import Measurement, measure
from .estimate import UNKNOWN, Estimate, Verdict
from .evaluation import adjoints, chain_rule
from .line import Line
from .rules import Rules


class Comparison(NamedTuple):
    verdict: Verdict
    line: Line
    output: int
    claim: Estimate
    measurement: Measurement


def compare(line: Line, output: int, gradient: list[float], rules: Rules) -> Comparison:
    """The verdict on `gradient`, the output's gradient by `backward`, along the line."""
    slope = sum(gradient[i] * rate for i, rate in line.direction.items())
    root = line.run.outputs[output]
    claim = chain_rule(line.links, line.direction, root, {})._replace(slope=slope)
    if not math.isfinite(line.centre.outputs[output]):
        return Comparison("undecided", line, output, claim, Measurement(UNKNOWN))

    found = measure(line, output, claim)
    verdict = found.estimate.judge(claim)
    is_group = len(line.direction) > 1
    if not math.isfinite(slope):
        is_wrong = found.rungs and _rule_gave_nonfinite(line, root, rules)
        verdict = "wrong" if is_wrong else "undecided"
    elif verdict == "right":
        # One weight's error is a small share of its group's slope, so a group is forgiven nothing.
        if is_group and not found.estimate.allows(claim, forgiven=0.0):
            verdict = "wrong"
    elif verdict == "wrong":
        # A user's op may round more than it seems to from outside. Alone, it can be looked into.
        if line.has_opaque_op and not (is_group or line.escapes_graph):
            by_ops = rules.chained(line, output)
            if math.isfinite(by_ops.error) and by_ops.allows(claim):
                verdict, found = by_ops.judge(claim), Measurement(by_ops)
    elif found.is_limited_by_rounding:
        is_flat = slope == found.estimate.size == 0  # no step changed a single bit of the result
        if not line.escapes_graph and (is_flat or not is_group):
            by_ops = rules.chained(line, output)
            if by_ops.judge(claim) != "undecided":
                verdict, found = by_ops.judge(claim), Measurement(by_ops)
        if verdict == "undecided" and is_flat:
            verdict = "right"
    return Comparison(verdict, line, output, claim, found)


def nonfinite_links(line: Line, root: int) -> list[tuple[int, int]]:
    """The (node, position) of each slope on the way to `root` that is nan or infinite."""
    links = line.links
    felt = adjoints(links, root)
    return [(i, k) for i in links if i in felt for k, _, s in links[i] if not math.isfinite(s)]


def _rule_gave_nonfinite(line: Line, root: int, rules: Rules) -> bool:
    """Overflow can also give a nan or an inf, and is no fault of any rule."""
    run = line.run
    return any(
        all(map(math.isfinite, [run.numbers[i], *run.arguments(i)]))
        and (run.ops[i].closure or rules.refutes(i, k))
        for i, k in nonfinite_links(line, root)
    )
