"""`check_gradients_over`: let Hypothesis look for a point where a gradient is wrong."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ..core.extras import require
from ..core.reals import is_real
from .check import check_gradients
from .errors import GradientError, Undecided

_FEWEST_DECIDED = 0.1  # as a share of the points tried


def check_gradients_over(
    f: Callable[..., Any], *ranges: Any, order: int = 1, examples: int = 100, seed: int | None = 0
) -> None:
    """Run `check_gradients` at `examples` points, with one range for each argument of `f`.

    A range is `(low, high)`, a list or dict of ranges, or a Hypothesis strategy. A failure is
    shrunk to a simple point. Undecided points are skipped, but if nearly all are, it raises
    `Undecided`. With `seed=None`, every run tries new points.
    """
    __tracebackhide__ = True  # pytest shows the caller's line
    hypothesis = require("hypothesis", "all", "check_gradients_over")
    if not ranges:
        raise TypeError("Give a range for each argument, as in check_gradients_over(f, (-5, 5)).")
    if not hasattr(examples, "__index__") or examples < 1:
        raise ValueError(f"examples must be a whole number from 1 up, not {examples!r}")
    st = hypothesis.strategies
    points = st.tuples(*[_strategy(st, r, f"Range {i}") for i, r in enumerate(ranges)])
    tried: list[tuple[Any, ...]] = []
    doubts: list[Undecided] = []

    def attempt(point: tuple[Any, ...]) -> None:
        tried.append(point)
        try:
            check_gradients(f, *point, order=order)
        except Undecided as doubt:
            doubts.append(doubt)

    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    search = settings(hypothesis.given(points)(attempt))
    try:
        (search if seed is None else hypothesis.seed(seed)(search))()
    except GradientError as error:  # Hypothesis ends on the simplest failure that it found
        raise GradientError(f"{error}\nTo repeat it: {_call(f, tried[-1], order)}") from None
    if len(tried) - len(doubts) < _FEWEST_DECIDED * len(tried):
        raise Undecided(
            f"{len(doubts)} of {len(tried)} points were undecided, so the search shows nothing. "
            f"Choose ranges where the function is defined and smooth. The last was:\n{doubts[-1]}"
        )


def _strategy(st: Any, span: Any, what: str) -> Any:
    if isinstance(span, st.SearchStrategy):
        return span
    if isinstance(span, dict):
        return st.fixed_dictionaries(
            {k: _strategy(st, x, f"{what}[{k!r}]") for k, x in span.items()}
        )
    if isinstance(span, (list, tuple)) and not any(map(is_real, span)):
        parts = [_strategy(st, x, f"{what}[{i}]") for i, x in enumerate(span)]
        return st.tuples(*parts).map(list if isinstance(span, list) else tuple)
    if not (isinstance(span, (list, tuple)) and len(span) == 2 and all(map(is_real, span))):
        raise TypeError(
            f"{what} is {span!r:.40}, but must be (low, high), a list or dict of such ranges, or a "
            "Hypothesis strategy. For a single point, use check_gradients."
        )
    low, high = map(float, span)
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError(f"{what} is {span!r}, which holds no number. Write it as (low, high).")
    return st.floats(low, high, allow_infinity=False)


def _call(f: Callable[..., Any], point: tuple[Any, ...], order: int) -> str:
    name = getattr(f, "__name__", "")
    if not name.isidentifier() or name == "primitive":  # a lambda, or an op without a name
        name = "f"
    # The repr of an array drops digits.
    args = [f"np.array({x.tolist()})" if getattr(x, "ndim", 0) else repr(x) for x in point]
    options = [f"order={order}"] if order > 1 else []
    return f"check_gradients({', '.join([name, *args, *options])})"
