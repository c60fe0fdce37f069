"""The standard `math`, for Values too. `from micrograd import math` is all that a program changes.

On plain numbers each function is the standard one, with its results and its exceptions. If a Value
is among the arguments, the formula in the table below records it instead, and gives `inf` or `nan`
where the standard one would raise. `sumprod` then rounds as `*` and `+` do. `fsum` and `fma` round
once, except in compiled code, where they add as if floats had twice their digits.
"""

from __future__ import annotations

import functools
import math as _standard
import operator
import sys
from collections.abc import Callable, Iterable
from math import *  # noqa: F403
from math import inf, nan, pi
from typing import Any

from . import ops
from .core import corners, lists, special
from .core.reals import Node
from .core.switches import detached

__all__ = [name for name in vars(_standard) if not name.startswith("_")]


def _sign(x: Any) -> Any:
    """1.0 or -1.0. Only its reciprocal shows that -0.0 is negative."""
    return ops.where((x < 0) | (ops.divide(1.0, x) < 0), -1.0, 1.0)


def _odd(f: Callable[..., Any]) -> Callable[..., Any]:
    """Extend `f` to a negative x. It does not use `abs`, whose kink would hide the slope at 0."""
    return lambda x, *rest: (sign := _sign(x)) * f(sign * x, *rest)


@_odd
def _fmod(x: Any, m: Any) -> Any:
    return special.modulo(x, abs(m))


@_odd
def _remainder(x: Any, m: Any) -> Any:
    """x less the nearest multiple of m, or at a tie the even one. No step of this rounds."""
    m = abs(m)
    past_even = special.modulo(x, 2 * m)
    past_odd = past_even - m
    later = ops.where(2 * past_odd < m, past_odd, past_odd - m)
    return ops.where(2 * past_even <= m, past_even, later)


@_odd
def _fraction(x: Any) -> Any:
    return ops.where(x == inf, 0.0, x - special.floor(x))


def _ldexp(x: Any, exponent: Any) -> Any:
    is_node = isinstance(exponent, Node)
    return _scaled(x, exponent if is_node else ops.identity(operator.index(exponent)))


def _scaled(x: Any, left: Any) -> Any:
    """x * 2**left, in three steps, as the power alone may be out of range."""
    steps = []
    for _ in range(3):
        steps.append(ops.minimum(ops.maximum(left, -1074), 1023))
        left = left - steps[-1]
    return _standard.prod([2.0**step for step in reversed(steps)], start=x)  # only the last rounds


def _exponent(x: Any) -> Any:
    """The e for which |x| / 2**e is from 0.5 up to 1. It is 0 for 0, inf and nan."""
    size = ops.where(_isfinite(x) & (x != 0), abs(detached(x)), 0.5)
    guess = special.nearest(special.log2(size))
    return ops.where(_scaled(size, -guess) < 1, guess, guess + 1)


def _frexp(x: Any) -> tuple[Any, Any]:
    exponent = _standard.floor(_exponent(x))  # an int, except in a trace
    return _scaled(x, -exponent), exponent


def _ulp(x: Any) -> Any:
    gap = _scaled(1.0, _exponent(x) - 53)
    gap = ops.where(abs(x) < sys.float_info.min, _standard.ulp(0.0), gap)
    return detached(ops.where(_isfinite(x), gap, abs(x)))


def _nextafter(x: Any, y: Any, *, steps: Any = None) -> Any:
    if steps is not None:
        raise TypeError("On a Value, nextafter takes no `steps`. Call it once for each step.")
    sign, goal = _sign(x), detached(y)
    size = sign * x
    below = ops.where(size == inf, sys.float_info.max, size - _ulp(size * (1 - 2**-53)))
    moved = sign * ops.where(sign * goal > size, size + _ulp(size), below)
    stayed = ops.where(x == 0, sign * _sign(goal), 1.0) * x  # a zero takes the sign of its goal
    return ops.where((x < goal) | (x > goal), moved, ops.where(_isnan(goal), nan, stayed))


def _halves(x: Any) -> tuple[Any, Any]:
    """Two parts of 26 bits each, whose products need no rounding."""
    shifted = x * (2**27 + 1.0)
    return (high := shifted - (shifted - x)), x - high


def _fma(x: Any, y: Any, z: Any) -> Any:
    """What rounding took from x * y is found exactly, and added back as a constant."""
    (a, b), (c, d), product = _halves(detached(x)), _halves(detached(y)), x * y
    lost = a * c - detached(product) + a * d + b * c + b * d
    return special.fsum(product, z, ops.where(_isfinite(lost), lost, 0.0))


def _hypot(*xs: Any) -> Any:
    if len(xs) <= 2:
        return corners.hypot(*xs) if len(xs) == 2 else abs(xs[0])
    # Not hypot(hypot(x, y), z), which has a false kink at x = y = 0.
    largest = lists.peak(*map(abs, xs))
    scale = ops.where(largest > 1e140, 2.0**-600, ops.where(largest < 1e-140, 2.0**600, 1.0))
    scaled = [x * scale for x in xs]  # so that the squares are in range
    length = ops.where(largest == 0, 0.0, ops.sqrt(lists.dot(scaled, scaled)) / scale)
    return ops.where(functools.reduce(operator.or_, map(_isinf, xs)), inf, length)


def _log(x: Any, base: Any = None, /) -> Any:
    return ops.log(x) if base is None else ops.log(x) / ops.log(base)


# These detach x so that they give Python's booleans, even for a number that came from NumPy.


def _isfinite(x: Any) -> Any:
    return abs(detached(x)) < inf


def _isinf(x: Any) -> Any:
    return abs(detached(x)) == inf


def _isnan(x: Any) -> Any:
    return (detached(x) <= inf) == 0


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if any(not isinstance(tol, Node) and tol < 0 for tol in (rel_tol, abs_tol)):
        raise ValueError("tolerances must be non-negative")
    a, b = detached(a), detached(b)
    gap = abs(a - b)
    is_near = (gap <= rel_tol * ops.maximum(abs(a), abs(b))) | (gap <= abs_tol)
    is_equal = (a <= b) & (a >= b)  # between two Values, == may go by identity
    return is_equal | (is_near & _isfinite(a) & _isfinite(b))


_IN_OPS = "acos asin cos cosh erf exp expm1 log1p sin sinh sqrt tan tanh"
_IN_SPECIAL = "acosh asinh atanh cbrt erfc gamma lgamma log10 log2"
# floor, ceil, trunc and prod need nothing here, as they ask the Value itself. The others that are
# missing take only ints, and refuse a Value as they do a float.
_ON_VALUES: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name) for name in _IN_OPS.split()},
    **{name: getattr(special, name) for name in _IN_SPECIAL.split()},
    "atan": corners.atan,
    "atan2": corners.atan2,
    "copysign": lambda x, sign: abs(x) * _sign(sign),
    "degrees": lambda x: x * (180 / pi),
    "dist": lambda p, q: _hypot(*[a - b for a, b in zip(p, q, strict=True)]),
    "exp2": lambda x: 2.0**x,
    "fabs": abs,
    "fma": _fma,
    "fmod": _fmod,
    "frexp": _frexp,
    "fsum": lambda xs: special.fsum(*xs),
    "hypot": _hypot,
    "isclose": _isclose,
    "isfinite": _isfinite,
    "isinf": _isinf,
    "isnan": _isnan,
    "ldexp": _ldexp,
    "log": _log,
    "modf": lambda x: (_fraction(x), _odd(special.floor)(x)),
    "nextafter": _nextafter,
    "pow": operator.pow,
    "radians": lambda x: x * (pi / 180),
    "remainder": _remainder,
    "sumprod": lists.dot,
    "ulp": _ulp,
}
_TAKE_LISTS = ("dist", "fsum", "sumprod")


def _either(standard: Callable[..., Any], on_values: Callable[..., Any]) -> Callable[..., Any]:
    takes_lists = standard.__name__ in _TAKE_LISTS

    @functools.wraps(standard)
    def function(*args: Any, **options: Any) -> Any:
        numbers: Iterable[Any] = (*args, *options.values()) if options else args
        if takes_lists:  # a generator can be read only once
            args = tuple([list(xs) if isinstance(xs, Iterable) else xs for xs in args])
            numbers = [x for xs in args if type(xs) is list for x in xs]
        for x in numbers:
            if isinstance(x, Node):
                return on_values(*args, **options)
        return standard(*args, **options)

    function.__module__ = __name__
    return function


for _name in _ON_VALUES.keys() & __all__:  # an older Python has fewer
    globals()[_name] = _either(getattr(_standard, _name), _ON_VALUES[_name])
