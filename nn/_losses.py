"""How wrong one case is: `loss(output, target)`. Each is a formula; the engine finds its slope."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from micrograd import Value, dot, exp, logsumexp, relu, softplus, take, total, where
from micrograd.core import lists
from micrograd.core.lists import flat_list
from micrograd.derivatives import trees


def squared_error(output: Any, target: Any, margin: float = 0.0) -> Any:
    """Equation 3 of the paper: half the sum of squared differences.

    An output within `margin` of its target has no error. For `fit`, write
    `functools.partial(nn.squared_error, margin=0.2)`.
    """
    errors = [y - d for y, d in _pairs(output, target)]
    if margin:
        errors = [where(abs(e) <= margin, 0.0, e) for e in errors]
    return 0.5 * dot(errors, errors)


def hinge(output: Any, target: Any) -> Any:
    """The shortfall from a margin of 1 on the right side. Targets are -1 or 1."""
    return _sum([relu(1 - check_sign(d) * y) for y, d in _pairs(output, target)])


def binary_cross_entropy(output: Any, target: Any) -> Any:
    """The log loss of sigmoid(output), given the logit. Targets are from 0 to 1."""
    pairs = _pairs(output, target)
    return _sum([check_share(d) * softplus(-y) + (1 - d) * softplus(y) for y, d in pairs])


def cross_entropy(output: Any, target: Any) -> Any:
    """The log loss of softmax(output), given the logits. The target is a class index."""
    logits, targets = items(output), items(target)
    if len(logits) < 2:
        raise ValueError(
            "cross_entropy needs one output per class, but there is only one. "
            "For a single output, use binary_cross_entropy."
        )
    if len(targets) != 1:
        raise ValueError(
            f"The target of cross_entropy is one class index, not {len(targets)} numbers. "
            "Turn a one-hot row into the position of its 1."
        )
    right = take(logits, targets[0])
    return logsumexp([logit - right for logit in logits])


def penalized(output: Any, target: Any, loss: Any, weights: list[Value], strength: float) -> Any:
    """The loss, plus `strength` times half the sum of the weights' squares."""
    return loss(output, target) + 0.5 * strength * dot(weights, weights)


def softmax(logits: Iterable[Any]) -> list[Any]:
    """Probabilities in proportion to exp(logit)."""
    logits = flat_list(logits, "softmax")
    top = lists.peak(*logits)
    terms = [exp(logit - top) for logit in logits]
    whole = total(terms)
    return [term / whole for term in terms]


def check_sign(target: Any) -> Any:
    problem = "hinge takes targets of -1 or 1, not {:g}. For 0 and 1, use 2*y - 1."
    return _checked(target, abs(target) == 1, problem)


def check_share(target: Any) -> Any:
    problem = "binary_cross_entropy takes targets from 0 to 1, not {:g}. "
    problem += "For -1 and 1, use (y + 1) / 2."
    return _checked(target, (target >= 0) & (target <= 1), problem)


def _checked(target: Any, is_fine: Any, problem: str) -> Any:
    if isinstance(is_fine, Value):  # compiling: a nan stops `fit`, which then runs the row eagerly
        return where(is_fine, target, math.nan)
    if not is_fine:
        raise ValueError(problem.format(target))
    return target


def items(x: Any) -> list[Any]:
    """One number, or nested sequences of them, as a flat list."""
    if isinstance(x, Mapping):  # two dicts could list their keys in different orders
        raise TypeError("A loss takes a number or a list, not a dict. Pick its items out by key.")
    return trees.flatten(x, "The output or target of a loss")[0]


def _pairs(output: Any, target: Any) -> list[tuple[Any, Any]]:
    outputs, targets = items(output), items(target)
    if len(outputs) != len(targets):
        raise ValueError(
            f"The model gives {len(outputs)} output(s), but the target has {len(targets)}. "
            "Give one target per output, or use cross_entropy for class indices."
        )
    return list(zip(outputs, targets, strict=True))


def _sum(terms: list[Any]) -> Any:
    return terms[0] if len(terms) == 1 else total(terms)
