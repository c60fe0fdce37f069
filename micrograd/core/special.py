"""The rest of the standard `math` as ops: roundings, remainders, inverse hyperbolics and gammas."""

# Rules may name ops that come later in the table.
# mypy: disable-error-code="has-type"
from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from math import inf, nan, pi
from typing import Any

from ..ops import PARTIAL, bell, divide, log, one_minus_square, sin, sqrt, where
from .corners import fixed_power, hypot
from .op import Op, Trait, define, define_flat

# The Bernoulli numbers B2, B4, ..., from which Stirling's series and its derivatives are made.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
# Euler's constant, then Riemann's zeta at 2, 3, ...
_ZETA = (
    0.5772156649015329, 1.6449340668482264, 1.2020569031595942, 1.0823232337111381,
    1.03692775514337, 1.0173430619844492, 1.008349277381923, 1.0040773561979444,
    1.0020083928260821,
)  # fmt: skip
NEAR_A_ROOT = 0.02  # this close to 1 or 2, the usual formulas for lgamma cancel to noise

# The next five functions are shared with the compiler, so they take floats or its registers.
# `pick` is `where`, for whichever it is.
Pick = Callable[[Any, Any, Any], Any]


def _polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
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
    return _polynomial(root - x, [0.0, *terms])


def positive_digamma(x: Any, pick: Pick, log: Callable[[Any], Any]) -> Any:
    """The slope of Stirling's series, at x + 8 for a small x."""
    is_small = x < 8.0
    product, slope = rising(pick(is_small, x, 1.0))
    large = pick(is_small, x + 8.0, x)
    r = 1.0 / large
    series = r * r * _polynomial(r * r, [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)])
    return log(large) - 0.5 * r - series - pick(is_small, slope / product, 0.0)


def _lgamma(x: float) -> float:
    return lgamma_near_root(x, where) if distance_to_root(x) < NEAR_A_ROOT else math.lgamma(x)


def _digamma(x: float) -> Any:
    if x < 0:  # reflected in 1/2
        return _digamma(1 - x) - pi / math.tan(pi * math.remainder(x, 1))
    return positive_digamma(x, where, math.log)


@functools.cache
def polygamma(order: int) -> Op:
    """A derivative of digamma, from the first on. Each is an op, made when it is first wanted."""
    return _Polygamma(order)


class _Polygamma(Op):
    def __init__(self, order: int) -> None:
        super().__init__(
            f"polygamma{order}",
            functools.partial(_polygamma, order),
            lambda x, out: (polygamma(order + 1)(x),),
            Trait.COMPOSITE | PARTIAL,
        )
        self.order = order

    def __reduce__(self) -> Any:
        return polygamma, (self.order,)


def _polygamma(n: int, x: Any) -> Any:
    """The n-th derivative of `_digamma`, reflection included."""
    size = _inverse_powers(n, where(x < 0, 1 - x, x))
    turn = x - nearest(x)
    cot = divide(sin(pi * (0.5 - abs(turn))), sin(pi * turn))  # exactly 0 at a half
    reflected = -size - pi ** (n + 1) * _polynomial(cot, _derivative_of_cot(n))
    return where(x < 0, where(turn == 0, nan, reflected), size if n % 2 else -size)


def _inverse_powers(n: int, x: Any) -> Any:
    """n! / x**(n + 1) + n! / (x + 1)**(n + 1) + ...: a few terms, then a series for the rest."""
    factorial, count = math.factorial, 12 + 2 * n
    r = divide(1.0, x + count)
    terms = [b * (factorial(2 * k + n - 1) / factorial(2 * k)) for k, b in enumerate(BERNOULLI, 1)]
    total = _polynomial(r, [factorial(n - 1), factorial(n) / 2, _polynomial(r * r, terms)])
    total *= math.prod([r] * n)  # not a power, which is slow, and on floats raises as it overflows
    for k in reversed(range(count)):
        total += math.prod([divide(1.0, x + k)] * (n + 1), start=factorial(n))
    return total


def _derivative_of_cot(n: int) -> list[int]:
    """The coefficients of a polynomial in cot. There is one, since cot' is -1 - cot**2."""
    coefficients = [0, 1]
    for _ in range(n):
        slope = [k * c for k, c in enumerate(coefficients)][1:]
        coefficients = [-a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    return coefficients


def _cbrt(x: float) -> float:
    """For Python 3.10, which has no math.cbrt. A step of Newton's method mends the last digits."""
    root = math.copysign(abs(x) ** (1 / 3), x)
    return root + (x / root / root - root) / 3 if 0 < abs(x) < inf else x


def _as_float(to_int: Callable[[float], int]) -> Callable[[float], float]:
    """A rounding that keeps -0.0, inf and nan, as the processor's does."""
    return lambda x: math.copysign(to_int(x), x) if abs(x) < inf else x


def _log_slope(x: Any, base: float) -> Any:
    return where(x < 0, nan, 1 / math.log(base)) / (x + 0.0)


def _gamma_slope(x: Any, out: Any) -> Any:
    # Further out it overflows anyway, and a closed gate keeps `inf - inf` out of its own slopes.
    return out * digamma(where(x > 171.5, 171.5, x))


# fmt: off
floor        = define_flat("floor",        _as_float(math.floor))
nearest      = define_flat("nearest",      _as_float(round))  # a half goes to the even side
floor_divide = define_flat("floor_divide", operator.floordiv, 2, PARTIAL)

#                name       formula       slopes                                                                traits
modulo  = define("modulo",  operator.mod, lambda x, m, out: (1.0, -floor_divide(x, m)),                         PARTIAL, arity=2, symbol="%")
log2    = define("log2",    math.log2,    lambda x, out: (_log_slope(x, 2),),                                   PARTIAL, rescue=log.rescue)
log10   = define("log10",   math.log10,   lambda x, out: (_log_slope(x, 10),),                                  PARTIAL, rescue=log.rescue)
asinh   = define("asinh",   math.asinh,   lambda x, out: (1 / hypot(1.0, x),))
acosh   = define("acosh",   math.acosh,   lambda x, out: (1 / (sqrt(x - 1) * sqrt(x + 1)),),                    PARTIAL)
atanh   = define("atanh",   math.atanh,   lambda x, out: (where(abs(x) > 1, nan, 1.0) / one_minus_square(x),),  PARTIAL, rescue=lambda x: x * inf if abs(x) == 1 else nan)
erfc    = define("erfc",    math.erfc,    lambda x, out: (-2 / math.sqrt(pi) * bell(x),))
gamma   = define("gamma",   math.gamma,   lambda x, out: (_gamma_slope(x, out),),                               PARTIAL, rescue=lambda x: math.copysign(inf, x) if x > -1 else nan)
lgamma  = define("lgamma",  _lgamma,      lambda x, out: (digamma(x),),                                         PARTIAL, rescue=lambda x: inf)
digamma = define("digamma", _digamma,     lambda x, out: (polygamma(1)(x),),                                    PARTIAL, rescue=lambda x: math.copysign(inf, -x) if x == 0 else nan)
cbrt    = define("cbrt",    getattr(math, "cbrt", _cbrt), lambda x, out: (fixed_power(out, -2.0) / 3,),         PARTIAL)
# fmt: on
