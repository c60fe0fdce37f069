"""Say why a comparison did not pass: which op is at fault, or what hides the answer."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..core import lists, switches
from ..core.karpathy import has_slopes
from . import closures
from .comparison import Comparison, nonfinite_links
from .differences import extrapolate
from .evaluation import Evaluation, adjoints, chain_rule
from .rules import Rules

_FEW_INPUTS = 8  # an op with no more is cheap to measure in each of them
_LEAK = (
    "A number depends on this variable but has no gradient behind it. Look for .data, detach(), "
    "a Value(...) made from a computed number, or a child missing from Value(data, children). If "
    "a solver found it on plain numbers, pass it through micrograd.implicit(residual, solution)."
)
_BRANCH = (
    "A branch hides the slope. Nearby points take another way at {}\nThe gradient is that of the "
    "steps that were taken here, which can give the right value with the wrong slope.\n"
    "  In a solver, such as bisection or Newton's method: return micrograd.implicit(residual, "
    "solution), which takes the slope from the equation.\n"
    "  At a shortcut for a special value: return a formula with the right slope there too, such "
    "as 1 + x / 2 for expm1(x) / x at 0.\n"
    'See "Solvers and shortcuts" in docs/numerics.md.'
)


def fault(failure: Comparison, rules: Rules) -> str:
    """What made the gradient wrong."""
    line, run = failure.line, failure.line.run
    if message := closure_fault(run):
        return message
    root = run.outputs[failure.output]
    by_rules = chain_rule(line.links, line.direction, root, {})
    if math.isfinite(by_rules.error) and failure.measurement.estimate.allows(by_rules):
        return "Each op's slopes are right, but backward() does not combine them by the chain rule."
    branch = failure.measurement.branch
    leak = _BRANCH.format(branch) if branch else _LEAK
    for node in _suspects(failure, root):
        if node not in run.ops or run.ops[node] in (switches.detached, lists.peak):
            return leak
        if not has_slopes(run.nodes[node]):
            return (
                f"{_call(run, node)} has no _backward, so it passes nothing back. Set "
                "out._backward to the function that adds to its inputs' grad."
            )
        if run.ops[node].closure:
            slopes = ", ".join(f"{slope:.12g}" for slope in run.slopes[node])
            return (
                f"The _backward of {_call(run, node)} is at fault: the slopes it applies, "
                f"({slopes}), do not match how its data changes."
            )
        for position, source in enumerate(run.inputs[node]):
            is_moving = source in line.links or source in line.direction
            if is_moving and rules.refutes(node, position):
                return (
                    f"The rule of {_call(run, node)} is at fault: its slope for input {position} "
                    f"is {_shown(run.slopes[node][position])}, but finite differences on that op "
                    f"alone give {rules.measured(node, position)}."
                )
    return leak if line.escapes_graph or branch else "No single op's rule was found to be at fault."


def likeliest_variable(failure: Comparison, rules: Rules) -> int | None:
    """Of a group that failed, the variable that does most to move the node under suspicion.

    It costs one evaluation per halving, where a comparison costs a dozen or more.
    """
    line, run = failure.line, failure.line.run
    node = next(_suspects(failure, run.outputs[failure.output]), None)
    if node is None or not failure.measurement.rungs:
        return None
    if node in run.ops and len(inputs := run.inputs[node]) <= _FEW_INPUTS:
        node = next((j for k, j in enumerate(inputs) if rules.refutes(node, k)), node)

    def movement(variables: list[int]) -> float:
        moved = line.record(failure.measurement.rungs[-1].step, variables)
        return moved.numbers[node] - run.numbers[node] if moved and moved.has_shape_of(run) else 0.0

    group = list(line.direction)
    whole = movement(group)
    while len(group) > 1:
        half = len(group) // 2
        first = movement(group[:half])
        is_first = abs(first) >= abs(whole - first)
        group, whole = (group[:half], first) if is_first else (group[half:], whole - first)
    return group[0]


def closure_fault(run: Evaluation) -> str | None:
    """The first hand-written `_backward` that does not add `slope * out.grad`, described."""
    for i in run.live:
        if run.ops[i].closure and (deed := closures.misconduct(run.nodes[i])):
            return f"The _backward of {_call(run, i)} is at fault: it {deed}"
    return None


def obstacle(doubt: Comparison) -> str:
    """What kept finite differences from deciding."""
    line, found = doubt.line, doubt.measurement
    run, result = line.run, line.centre.outputs[doubt.output]
    if not math.isfinite(result):
        return f"The function is {result} here. Choose a point inside its domain."
    if not math.isfinite(doubt.claim.slope):
        links = nonfinite_links(line, run.outputs[doubt.output])
        what = f"The slope of {_call(run, links[0][0])}" if links else "A product of slopes"
        return f"{what} is not finite. Choose another point."
    if line.tightest is not None and not line.representable(line.longest_step / 100):
        return (
            f"{_call(run, line.tightest)} is at a kink or the edge of its domain, or changes "
            "faster than floats can follow. Choose a point nearby."
        )
    if found.is_limited_by_rounding and not (line.has_opaque_op or line.escapes_graph):
        return "Rounding hides so small a slope. Choose a point where the function is less flat."
    return (
        "The differences do not settle as the step shrinks: the function has a kink, a jump or an "
        "edge here, or rounding hides its slope. Choose another point."
    )


def _suspects(failure: Comparison, root: int) -> Iterator[int]:
    """Nodes that may be at fault, the likeliest first."""
    line, rungs = failure.line, failure.measurement.rungs
    run = line.run
    yield from (node for node, _ in nonfinite_links(line, root))
    felt = adjoints(run.links(range(len(run.nodes))), root)
    sides = [(r.step, r.ahead.numbers, r.behind.numbers) for r in rungs]
    pairs = [(step, ahead, behind) for step, ahead, behind in sides if ahead and behind]
    if pairs and len(pairs) == len(rungs):
        # A node's speed should be its inputs' speeds times its slopes. What is left over, times the
        # node's gradient, is its part of the gap between the claim and the measurement.
        speeds = {i: extrapolate([(a[i] - b[i]) / (2 * h) for h, a, b in pairs]) for i in felt}
        parts = {}
        for i in felt.keys() - run.variables:
            inputs = zip(run.inputs.get(i, ()), run.slopes[i], strict=True)
            part = abs(felt[i] * (speeds[i] - sum(s * speeds[j] for j, s in inputs if s)))
            if part > 0:
                parts[i] = part
        if parts:
            yield max(parts, key=parts.__getitem__)
    yield from (i for i in line.links if i in felt and not run.ops[i].closure)


def _call(run: Evaluation, node: int) -> str:
    inputs = run.arguments(node)
    shown = ", ".join([*map(repr, inputs[:4]), *["..."] * (len(inputs) > 4)])
    return f"{run.ops[node].name or 'unnamed'}({shown})"


def _shown(slope: float | None) -> str:
    return "None" if slope is None else f"{slope:.12g}"
