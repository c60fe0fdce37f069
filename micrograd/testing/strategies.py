"""Hypothesis strategies for your own properties: numbers, Values, expressions and networks."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING

from ..core.extras import require
from ..engine import Value
from .programs import KINKED, SMOOTH, Expression, Network, Step, operand_count

if TYPE_CHECKING:
    from hypothesis import strategies as st
else:
    st = require("hypothesis.strategies", "all", "micrograd.testing.strategies")

__all__ = [
    "Expression", "Network", "expressions", "magnitudes", "networks", "numbers", "points", "values",
]  # fmt: skip


def numbers(low: float = -3.0, high: float = 3.0) -> st.SearchStrategy[float]:
    """Finite floats from `low` to `high`: awkward ones such as 0 and 1e-300, and an even spread."""
    awkward = st.floats(low, high, allow_infinity=False)
    if not math.isfinite(high - low):
        return awkward
    return awkward | st.integers(0, 9972).map(lambda n: low + (high - low) * (n / 9973))


def magnitudes(low: float = 1e-6, high: float = 1e6) -> st.SearchStrategy[float]:
    """Floats of either sign, whose sizes spread over the decades from `low` to `high`."""
    if not 0 < low <= high < math.inf:
        raise ValueError(f"magnitudes needs sizes with 0 < low <= high, not {low} and {high}")
    sizes = numbers(math.log10(low), math.log10(high)).map(lambda e: min(max(10**e, low), high))
    return st.builds(math.copysign, sizes, st.sampled_from([1.0, -1.0]))


def values(low: float = -3.0, high: float = 3.0) -> st.SearchStrategy[Value]:
    """New leaf Values that hold `numbers(low, high)`."""
    return st.builds(Value, numbers(low, high))


def points(count: int, low: float = -3.0, high: float = 3.0) -> st.SearchStrategy[list[float]]:
    """Lists of `count` numbers, such as the arguments of an expression."""
    return st.lists(numbers(low, high), min_size=count, max_size=count)


def expressions(
    arity: int | None = None, *, max_ops: int = 8, smooth: bool = False
) -> st.SearchStrategy[Expression]:
    """Functions of `arity` arguments (by default 1 to 3), made of random ops, with shared nodes.

    `smooth=True` leaves out the ops with kinks. A point may still lie outside an op's domain.
    """
    if (arity is not None and arity < 1) or max_ops < 1:
        raise ValueError(f"arity and max_ops must be 1 or more, not {arity} and {max_ops}")
    steps = _steps(SMOOTH if smooth else SMOOTH + KINKED)
    arities = st.integers(1, 3) if arity is None else st.just(arity)
    drawn = st.tuples(arities, st.lists(steps, min_size=1, max_size=max_ops))
    return drawn.map(lambda parts: Expression.from_steps(*parts))


def networks(
    *, max_width: int = 4, max_layers: int = 3, smooth: bool = False
) -> st.SearchStrategy[Network]:
    """Layered networks. Draw `points(network.weight_count)` and `points(network.widths[0])`."""
    widths = st.integers(1, max_width)
    activations = st.sampled_from(["tanh", "sigmoid", "softplus"] + ([] if smooth else ["relu"]))
    layers = st.lists(st.tuples(widths, activations), min_size=1, max_size=max_layers)

    def build(nin: int, layers: list[tuple[int, str]]) -> Network:
        return Network((nin, *[width for width, _ in layers]), tuple(name for _, name in layers))

    return st.builds(build, widths, layers)


@cache  # building strategies costs more than drawing from them
def _steps(templates: tuple[str, ...]) -> st.SearchStrategy[Step]:
    node = st.integers(0, 7)
    operand = node | st.integers(-12, 12).map(lambda n: n / 4)
    operands = {t: st.tuples(node, *[operand] * (operand_count(t) - 1)) for t in templates}
    return st.one_of([st.tuples(st.just(t), operands[t]) for t in templates])
