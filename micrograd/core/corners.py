"""Powers and angles. Their textbook slopes overflow, or give nan, at points that have a slope."""

import math
from math import inf
from typing import Any

from ..ops import divide, log, maximum, sign, where
from . import floats
from .op import Trait, define


def _power_rule(x: Any, y: Any) -> Any:
    """y * x**(y - 1), with care for the corners where floats get that wrong."""
    if type(y) is float and abs(y) < 2**53 and not 0 < y < 0.5:  # the usual exponents, quickly
        if y == 2:
            return 2.0 * x
        if -1 < y < 0:
            return y * fixed_power(x, y) / (x + 0.0)
        return y * fixed_power(x, y - 1) if y else 0.0
    # x**0 is flat even at 0, where x**-1 is infinite.
    usual = y * power(x, where(abs(x) > 1e-300, y - 1, where(y == 0, 0.0, y - 1)))
    # For a tiny x, x**(y - 1) can overflow although the slope does not. Its root cannot.
    root = power(x, (y - 1) / 2)
    slope = where((x > 0) & (x < 1e-150) & (abs(y) < 1), y * root * root, usual)
    # A huge y is even, and y - 1 rounds back to it, which would lose the sign of x.
    return where((x < 0) & (abs(y) >= 2**53), -y * power(-x, y - 1), slope)


power = define(
    "power",
    math.pow,
    # 0**y is flat in y, so log(0) must not appear.
    lambda x, y, out: (_power_rule(x, y), out * log(where((x == 0) & (y >= 0), 1.0, x))),
    Trait.PARTIAL,
    arity=2,
    symbol="**",
    rescue=floats.power_limit,
)
# With a plain number for an exponent, the log of a negative base never comes up.
fixed_power = define(
    "fixed_power",
    math.pow,
    lambda x, y, out: (_power_rule(x, y), None),
    Trait.PARTIAL,
    arity=2,
    symbol="**",
    rescue=floats.power_limit,
)


def _direction(x: Any, y: Any) -> Any:
    """x / hypot(x, y), scaled first so that nothing overflows. It is 0 at the origin."""
    size = maximum(abs(x), abs(y))
    x, y = (where(abs(v) == size, sign(v), divide(v, size)) for v in (x, y))
    return where(size == 0, 0.0, divide(x, hypot(x, y)))


def _direction_rule(x: Any, y: Any, out: Any) -> tuple[Any, Any]:
    across = direction(y, x)
    # Square first, so that dividing by a tiny length cannot overflow, unless that would underflow.
    first, last = (where(abs(across) > 1e-100, *pair) for pair in ((across, 1.0), (1.0, across)))
    return _per_length(across * first, x, y) * last, _per_length(-out * across, x, y)


def _per_length(top: Any, x: Any, y: Any) -> Any:
    """top / hypot(x, y), even where hypot overflows."""
    scale = where(hypot(x, y) == inf, 0.5, 1.0)
    return top * scale / hypot(x * scale, y * scale)


def _turn(x: Any, y: Any) -> Any:
    """A slope of atan2: x / (x*x + y*y). The direction of a subnormal x would lose its digits."""
    length = hypot(x, y)
    faint = (x != 0) & (abs(x) < 1e-300) & (length > 1e-150)
    return where(faint, divide(x, length * length), _per_length(direction(x, y), x, y))


direction = define("direction", _direction, _direction_rule, Trait.COMPOSITE, arity=2)
hypot = define("hypot", math.hypot, lambda x, y, out: (direction(x, y), direction(y, x)), arity=2)
atan2 = define("atan2", math.atan2, lambda y, x, out: (_turn(x, y), -_turn(y, x)), arity=2)
atan = define("atan", math.atan, lambda x, out: ((root := 1 / hypot(1.0, x)) * root,))
