"""The rarer ops: roundings, remainders, and the special functions. series.py has their series."""

# Rules may name ops that come later in the table.
# mypy: disable-error-code="has-type"
from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from math import inf, nan, pi
from typing import Any

from ..ops import PARTIAL, bell, divide, log, log1p, one_minus_square, sin, sqrt, where
from . import floats, series
from .corners import fixed_power, hypot
from .op import Op, Trait, define, define_flat

COMPOSITE = Trait.COMPOSITE
_ROOT_HALF, _ROOT_TWO_PI = math.sqrt(0.5), math.sqrt(2 * pi)


class Derivative(Op):
    """The n-th derivative of an op, where a formula in n keeps digits that the chain rule loses."""

    def __init__(self, of: Op, formula: Callable[[int, Any], Any], n: int) -> None:
        super().__init__(
            f"{formula.__name__.strip('_')}{n}",
            functools.partial(formula, n),
            lambda x, out: (derivative(of, formula, n + 1)(x),),
            COMPOSITE | of.traits,
        )
        self.of, self._recipe = of, (of, formula, n)

    def __reduce__(self) -> Any:
        return derivative, self._recipe


@functools.cache
def derivative(of: Op, formula: Callable[[int, Any], Any], n: int) -> Op:
    """Each is made once, when it is first wanted."""
    return Derivative(of, formula, n)


def _lgamma(x: float) -> float:
    is_near = series.distance_to_root(x) < series.NEAR_A_ROOT
    return series.lgamma_near_root(x, where) if is_near else math.lgamma(x)


def _digamma(x: float) -> Any:
    if x < 0:  # reflected in 1/2
        return _digamma(1 - x) - pi / math.tan(pi * math.remainder(x, 1))
    is_near = abs(x - series.DIGAMMA_ROOT) < series.NEAR_A_ROOT
    return series.digamma_near_root(x) if is_near else series.positive_digamma(x, where, math.log)


def _polygamma(n: int, x: Any) -> Any:
    """The n-th derivative of `_digamma`, reflection included."""
    size = series.inverse_powers(n, where(x < 0, 1 - x, x))
    sine, cosine = _half_turns(x)
    cot = divide(cosine, sine)
    reflected = -size - pi ** (n + 1) * series.polynomial(cot, series.derivative_of_cot(n))
    return where(x < 0, where(sine == 0, nan, reflected), size if n % 2 else -size)


def _gamma_slope(x: Any, out: Any) -> Any:
    # Further out it overflows anyway, and a closed gate keeps `inf - inf` out of its own slopes.
    return out * digamma(where(x > 171.5, 171.5, x))


def _half_turns(x: Any) -> tuple[Any, Any]:
    """sin(pi x) and cos(pi x). Whole turns come off before pi rounds, so their zeros are exact."""
    whole = nearest(x)
    sign = 1 - 2 * abs(whole - 2 * nearest(0.5 * whole))
    return sign * sin(pi * (x - whole)), sign * sin(pi * (0.5 - abs(x - whole)))


def _sinc(n: int, x: Any) -> Any:
    """The n-th derivative of sinc. Away from 0, differentiate x sinc(x) = sin(pi x) / pi."""
    sine, cosine = _half_turns(x)
    far: Any = 0.0
    for k in range(n + 1):
        wave = (-1) ** (k // 2) * pi ** (k - 1) * (cosine if k % 2 else sine)
        far = divide(wave - k * far if k else wave, x)
    return where(abs(x) < 0.5 + n / 8, series.sinc_near_zero(n, x), far) + 0.0  # never -0.0


def _density(x: Any) -> Any:
    return bell(x * _ROOT_HALF) * (1 / _ROOT_TWO_PI)


def _far_hazard(x: Any) -> Any:
    """_density(x) / ndtr(x) below -30, where both are soon to underflow."""
    return series.normal_tail(where(x < -30, -x, 30.0), 1, 6) - x


def _log_ndtr(x: Any) -> Any:
    tail = ndtr(-abs(x))
    left = log(where(x < -30, divide(1 / _ROOT_TWO_PI, _far_hazard(x)), tail))
    return where(x > 0, log1p(-tail), left - where(x < -30, 0.5 * x * x, 0.0))


def _log_ndtr_slope(x: Any) -> Any:
    tail = ndtr(-abs(x))  # as in the value, so that compiled code finds it once
    return where(x < -30, _far_hazard(x), divide(_density(x), where(x > 0, 1 - tail, tail)))


def _log_ndtr_bend(x: Any, slope: Any) -> Any:
    """-slope * (x + slope). On the left that cancels, and so do its own slopes, ever more."""
    t = where(x < -2, -x, 2.0)
    second = series.normal_tail(t, 2, 120)
    first = 1 / (t + second)
    return where(x < -2, first * (second - first) - 1, where(x > 40, 0.0, -slope * (x + slope)))


def _fsum(*xs: Any) -> Any:
    """Exact on floats. Compiled code finds each addition's rounding error, and adds them back."""
    if all(type(x) is float for x in xs):
        return math.fsum(xs)
    total, lost = 0.0, 0.0
    for x in xs:
        before, total = total, total + x
        added = total - before
        lost = lost + ((before - (total - added)) + (x - added))
    return total + where(abs(lost) < inf, lost, 0.0)


def _cbrt(x: float) -> float:
    """For Python 3.10, which has no math.cbrt. A step of Newton's method mends the last digits."""
    root = math.copysign(abs(x) ** (1 / 3), x)
    return root + (x / root / root - root) / 3 if 0 < abs(x) < inf else x


def _as_float(to_int: Callable[[float], int]) -> Callable[[float], float]:
    """A rounding that keeps -0.0, inf and nan, as the processor's does."""
    return lambda x: math.copysign(to_int(x), x) if abs(x) < inf else x


def _log_slope(x: Any, base: float) -> Any:
    return where(x < 0, nan, 1 / math.log(base)) / (x + 0.0)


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
digamma = define("digamma", _digamma,     lambda x, out: (derivative(digamma, _polygamma, 1)(x),),              PARTIAL, rescue=lambda x: math.copysign(inf, -x) if x == 0 else nan)
cbrt    = define("cbrt",    getattr(math, "cbrt", _cbrt), lambda x, out: (fixed_power(out, -2.0) / 3,),         PARTIAL)
fsum    = define("fsum",    _fsum,        lambda *xs: (1.0,) * (len(xs) - 1),                                   COMPOSITE, arity=None, rescue=floats.total)

sinc           = define("sinc",           lambda x: _sinc(0, x),                 lambda x, out: (derivative(sinc, _sinc, 1)(x),), COMPOSITE)
ndtr           = define("ndtr",           lambda x: 0.5 * erfc(x * -_ROOT_HALF), lambda x, out: (_density(x),),                   COMPOSITE)
log_ndtr       = define("log_ndtr",       _log_ndtr,                             lambda x, out: (log_ndtr_slope(x),),             COMPOSITE)
log_ndtr_slope = define("log_ndtr_slope", _log_ndtr_slope,                       lambda x, out: (_log_ndtr_bend(x, out),),        COMPOSITE)
# fmt: on
