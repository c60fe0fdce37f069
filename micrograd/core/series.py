"""The series behind special.py. They take floats, Values or the compiler's registers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from math import factorial, pi
from typing import Any

from ..ops import divide

# The Bernoulli numbers B2, B4, ..., from which Stirling's series and its derivatives are made.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
# Euler's constant, then Riemann's zeta at 2, 3, ...
_ZETA = (
    0.5772156649015329, 1.6449340668482264, 1.2020569031595942, 1.0823232337111381,
    1.03692775514337, 1.0173430619844492, 1.008349277381923, 1.0040773561979444,
    1.0020083928260821,
)  # fmt: skip
DIGAMMA_ROOT, _REST_OF_THE_ROOT = 1.4616321449683622, 9.549995429965697e-17
_DIGAMMA_TAYLOR = (
    0.0, 0.9676722454476212, -0.4427631689835921, 0.258499760955651, -0.16394270544240652,
    0.10782405069126237, -0.07219956125645471, 0.04880428816414311, -0.03316112647484736,
    0.022597648232218104,
)  # fmt: skip
NEAR_A_ROOT = 0.02  # this close to a root, the usual formulas for lgamma and digamma cancel

Pick = Callable[[Any, Any, Any], Any]  # `where`, for floats or for the compiler's registers


def polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    return functools.reduce(lambda total, c: total * x + c, reversed(coefficients))


def rising(x: Any) -> tuple[Any, Any]:
    """x (x + 1) ... (x + 7), and its slope. It takes x up to where Stirling's series is exact."""
    ends = x * (x + 7.0)  # the other factors pair off too: (x + 1) (x + 6) is ends + 6
    outer, inner = ends * (ends + 6.0), (ends + 10.0) * (ends + 12.0)
    slope = (2.0 * x + 7.0) * ((2.0 * ends + 6.0) * inner + (2.0 * ends + 22.0) * outer)
    return outer * inner, slope


def distance_to_root(x: Any) -> Any:
    """How far x is from 1 or 2, where lgamma is 0."""
    return abs(abs(x - 1.5) - 0.5)


def lgamma_near_root(x: Any, pick: Pick) -> Any:
    """Taylor's series about 1 or 2."""
    root = pick(x < 1.5, 1.0, 2.0)
    terms = [(zeta - (root - 1.0)) * (1 / k) for k, zeta in enumerate(_ZETA, 1)]
    return polynomial(root - x, [0.0, *terms])


def digamma_near_root(x: Any) -> Any:
    """Taylor's series about its one positive root."""
    return polynomial((x - DIGAMMA_ROOT) - _REST_OF_THE_ROOT, _DIGAMMA_TAYLOR)


def positive_digamma(x: Any, pick: Pick, log: Callable[[Any], Any]) -> Any:
    """The slope of Stirling's series, at x + 8 for a small x."""
    is_small = x < 8.0
    product, slope = rising(pick(is_small, x, 1.0))
    large = pick(is_small, x + 8.0, x)
    r = 1.0 / large
    series = r * r * polynomial(r * r, [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)])
    return log(large) - 0.5 * r - series - pick(is_small, slope / product, 0.0)


def inverse_powers(n: int, x: Any) -> Any:
    """n! / x**(n + 1) + n! / (x + 1)**(n + 1) + ...: a few terms, then a series for the rest."""
    count = 12 + 2 * n
    r = divide(1.0, x + count)
    terms = [b * (factorial(2 * k + n - 1) / factorial(2 * k)) for k, b in enumerate(BERNOULLI, 1)]
    total = polynomial(r, [factorial(n - 1), factorial(n) / 2, polynomial(r * r, terms)])
    total *= math.prod([r] * n)  # not a power, which is slow, and on floats raises as it overflows
    for k in reversed(range(count)):
        total += math.prod([divide(1.0, x + k)] * (n + 1), start=factorial(n))
    return total


def derivative_of_cot(n: int) -> list[int]:
    """The coefficients of a polynomial in cot. There is one, since cot' is -1 - cot**2."""
    coefficients = [0, 1]
    for _ in range(n):
        slope = [k * c for k, c in enumerate(coefficients)][1:]
        coefficients = [-a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    return coefficients


def sinc_near_zero(n: int, x: Any) -> Any:
    """Taylor's series for the n-th derivative of sinc."""
    powers = range(n % 2, 22 + 2 * n, 2)
    terms = [(-1) ** ((n + k) // 2) / ((n + k + 1) * factorial(k)) for k in powers]
    angle = pi * x
    return pi**n * polynomial(angle * angle, terms) * (angle if n % 2 else 1.0)


def normal_tail(t: Any, first: int, last: int) -> Any:
    """Laplace's continued fraction, first / (t + (first + 1) / (t + ...)), for t above 0.

    From 1 on, it is how far a standard normal variable lies past t on average, if it does.
    """
    return functools.reduce(lambda rest, k: k / (t + rest), range(last, first - 1, -1), 0.0)
