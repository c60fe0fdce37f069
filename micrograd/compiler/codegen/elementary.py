"""The elementary functions as LLVM instructions.

Single numbers go to the C library, as they do in Python. LLVM would call it lane by lane for
vectors too, so most functions have vector forms, good to a few units in the last place.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from math import inf, nan
from typing import Any

from .ir import Pointer, Reg

_ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which appears in the low bits
_BIAS = 1023
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
# Constants in pieces with short mantissas, so that a whole multiple of a piece is exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_LOG10_2 = (0.301029995663157, 8.241712586023572e-13)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)

# A Chebyshev fit to (exp(r) - 1 - r) / r**2 within ln(2) / 2 of 0, as good as twelve Taylor terms.
_EXP_SERIES = (
    0.5000000000000001, 0.16666666666666669, 0.04166666666662404, 0.008333333333330055,
    0.0013888888917258759, 0.00019841269863088255, 2.4801521225986432e-05, 2.7557268406190795e-06,
    2.7620121717381933e-07, 2.51004110820149e-08,
)  # fmt: skip
# The same for sin(r) / r and cos(r), in powers of r**2, within pi / 4 of 0.
_SINE_SERIES = (
    1.0, -0.16666666666666666, 0.008333333333330946, -0.000198412698367542, 2.7557316100283695e-06,
    -2.5051131372218632e-08, 1.5918095236696272e-10,
)  # fmt: skip
_COSINE_SERIES = (
    1.0, -0.5, 0.04166666666666664, -0.0013888888888880764, 2.4801587293685802e-05,
    -2.755731556368349e-07, 2.0875886316733245e-09, -1.1367973821512816e-11,
)  # fmt: skip


def muladd(a: Any, b: Any, c: Any) -> Reg:
    return next(x for x in (a, b, c) if isinstance(x, Reg)).f.intrinsic("fmuladd", a, b, c)


def polynomial(x: Reg, coefficients: Sequence[Any]) -> Reg:
    """Horner's rule on the even and the odd terms side by side, so that fewer steps wait."""
    even, odd = (
        functools.reduce(lambda total, c: muladd(total, x * x, c), reversed(coefficients[i::2]))
        for i in (0, 1)
    )
    return muladd(odd, x, even)


def c_library(name: str) -> Callable[..., Reg]:
    def call(*operands: Reg) -> Reg:
        f = operands[0].f
        regs = f.match(*operands)
        if regs[0].width == 1:
            return f.formula(name, *regs)
        return f.vector([f.formula(name, *[x.lane(i) for x in regs]) for i in range(regs[0].width)])

    return call


def or_vector(name: str, vector_form: Callable[..., Reg]) -> Callable[..., Reg]:
    return lambda *xs: (vector_form if any(x.width > 1 for x in xs) else c_library(name))(*xs)


def copysign(x: Reg, sign: Reg) -> Reg:
    return x.f.intrinsic("copysign", x, sign)


def sqrt(x: Reg) -> Reg:
    return x.f.intrinsic("sqrt", x)


def nearest(x: Reg) -> Reg:
    return x.f.intrinsic("rint", x)  # not roundeven, which some C libraries lack


def _reduce(x: Reg, pieces: Sequence[float], bias: int = 0) -> tuple[Reg, Reg]:
    """x = k * sum(pieces) + rest. Gives an int whose low bits are k + bias, and the rest."""
    shifted = muladd(x, 1 / sum(pieces), _ROUNDER + bias)
    for piece in pieces:
        x = muladd(shifted - (_ROUNDER + bias), -piece, x)
    return shifted.cast("bitcast", "i64"), x


def _power_of_two(exponent: Reg) -> Reg:
    """From the low bits, which hold the exponent as a float does: with `_BIAS` added."""
    return (exponent << 52).cast("bitcast", "double")


def _split_exp(x: Reg, bias: int) -> tuple[Reg, Reg]:
    """k + bias and p such that exp(x) = 2**k * (1 + p)."""
    k, r = _reduce(x.at_least(-746.0), _LN2, bias)
    return k, muladd(r * r, polynomial(r, _EXP_SERIES), r)


def vector_exp(x: Reg) -> Reg:
    k, p = _split_exp(x.at_most(710.0), 2 * _BIAS)
    half = _power_of_two(k >> 1)  # in two factors, as 2**k alone may be out of range
    return muladd(p, half, half) * _power_of_two(k - (k >> 1))


def decay(x: Reg) -> tuple[Reg, Reg]:
    """exp(x) and expm1(x), for x below 600."""
    k, p = _split_exp(x, _BIAS + 64)
    scale = _power_of_two(k) * 2.0**-64
    return muladd(p, scale, scale), muladd(p, scale, scale - 1.0)


def _vector_log(x: Reg, of_two: Sequence[float] = _LN2, of_e: float = 1.0) -> Reg:
    """In any base, given the logarithms of 2 and e. That of a power of 2 or 10 comes out whole."""
    tiny = x < 2.0**-1000
    bits = tiny.pick(x * 2.0**100, x).cast("bitcast", "i64")
    k = (bits - _SQRT_HALF_BITS) >> 52
    m = (bits - (k << 52)).cast("bitcast", "double")  # x = m * 2**k, with m near 1
    s = (m - 1.0) / (m + 1.0)
    series = muladd(s * s * s, polynomial(s * s, [2 / n for n in range(3, 23, 2)]), s + s)
    count = k.cast("trunc", "i32").cast("sitofp", "double") - tiny.pick(100.0, 0.0)
    usual = muladd(count, of_two[0], muladd(count, of_two[1], series * of_e))
    return ((x > 0.0) & (x < inf)).pick(usual, x.equals(0.0).pick(-inf, (x < 0.0).pick(nan, x)))


def _vector_log1p(x: Reg) -> Reg:
    u = 1.0 + x
    lost = (x - (u - 1.0)) / u  # what rounding took from x
    return x.equals(0.0).pick(x, _vector_log(u) + ((u > 0.0) & (u < inf)).pick(lost, 0.0))


def _vector_expm1(x: Reg) -> Reg:
    return (x < 600.0).pick(x.equals(0.0).pick(x, decay(x)[1]), vector_exp(x))


def _vector_asinh(x: Reg) -> Reg:
    size = abs(x)
    return copysign(_log1p_or_twice(size + x * x / (1.0 + sqrt(muladd(x, x, 1.0))), size), x)


def _vector_acosh(x: Reg) -> Reg:
    past = x - 1.0
    return (x < 1.0).pick(nan, _log1p_or_twice(past + sqrt(past * (x + 1.0)), x))


def _log1p_or_twice(usual: Reg, x: Reg) -> Reg:
    """log1p(usual), or log(2 x) for a huge x, where they are equal but a square may overflow."""
    is_huge = x > 1e100
    return _vector_log1p(is_huge.pick(x, usual)) + is_huge.pick(math.log(2), 0.0)


def _vector_atanh(x: Reg) -> Reg:
    return copysign(0.5 * _vector_log1p(2.0 * abs(x) / (1.0 - abs(x))), x)


def _vector_cbrt(x: Reg) -> Reg:
    """A step of Newton's method mends the last digits."""
    root = copysign(vector_exp(_vector_log(abs(x)) * (1 / 3)), x)
    mended = muladd(x / (root * root) - root, 1 / 3, root)
    return (x.differs(0.0) & (abs(x) < inf)).pick(mended, x)


def _vector_hypot(x: Reg, y: Reg) -> Reg:
    size = abs(x) + abs(y)
    is_huge, is_tiny = size > 1e140, size < 1e-140  # their squares may be out of range
    scale, back = (is_huge.pick(1 / k, is_tiny.pick(k, 1.0)) for k in (2.0**600, 2.0**-600))
    a, b = x * scale, y * scale
    return (abs(x).equals(inf) | abs(y).equals(inf)).pick(inf, sqrt(a * a + b * b) * back)


def _vector_wave(name: str, quarters: int) -> Callable[[Reg], Reg]:
    """sin(x + quarters * pi/2). The sine and the cosine of one number share nearly all of it."""

    def wave(x: Reg) -> Reg:
        k, r = _reduce(x, _HALF_PI)
        sine, cosine = r * polynomial(r * r, _SINE_SERIES), polynomial(r * r, _COSINE_SERIES)
        near = (k & 1).equals(0).pick(*((cosine, sine) if quarters else (sine, cosine)))
        near = ((k + quarters) & 2).equals(0).pick(near, -near)
        return _except_where(abs(x) > 1e6, name, x, near)

    return wave


def _except_where(is_hard: Reg, name: str, x: Reg, usual: Reg) -> Reg:
    """`usual`, but the C library's function in the hard lanes, which are rare."""
    f, result = x.f, x.f.variable(usual)
    with f.when(is_hard.any(), is_rare=True):
        numbers = f.variable(x)
        one_by_one = Pointer(numbers.reg, "double")
        with f.loop(0, x.width) as lane:
            one_by_one[lane] = f.formula(name, one_by_one[lane])
        result[0] = is_hard.pick(numbers[0], usual)
    return result[0]


def _logistic(x: Reg) -> tuple[Reg, Reg]:
    """sigmoid(x) and its slope."""
    small = exp(-abs(x)) if x.width == 1 else decay(-abs(x))[0]
    share = 1.0 / (1.0 + small)
    if x.width == 1:
        return (x >= 0.0).pick(1.0, small) / (1.0 + small), small * share * share
    return (x >= 0.0).pick(1.0, small) * share, small * share * share


def _tanh(x: Reg) -> tuple[Reg, Reg]:
    """tanh(x) and its slope."""
    small, small_minus_one = decay(abs(x) * -2.0)
    share = 1.0 / (1.0 + small)
    return copysign(small_minus_one * share, x), (4.0 * small) * (share * share)


exp, expm1 = or_vector("exp", vector_exp), or_vector("expm1", _vector_expm1)
log, log1p = or_vector("log", _vector_log), or_vector("log1p", _vector_log1p)
sin, cos = or_vector("sin", _vector_wave("sin", 0)), or_vector("cos", _vector_wave("cos", 1))

CODE: dict[str, Callable[..., Reg]] = {
    "sqrt": sqrt,
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "log2": or_vector("log2", lambda x: _vector_log(x, (1.0, 0.0), math.log2(math.e))),
    "log10": or_vector("log10", lambda x: _vector_log(x, _LOG10_2, math.log10(math.e))),
    "sin": sin,
    "cos": cos,
    "asinh": or_vector("asinh", _vector_asinh),
    "acosh": or_vector("acosh", _vector_acosh),
    "atanh": or_vector("atanh", _vector_atanh),
    "cbrt": or_vector("cbrt", _vector_cbrt),
    "hypot": or_vector("hypot", _vector_hypot),
    "tanh": or_vector("tanh", lambda x: _tanh(x)[0]),
    "tanh_slope": lambda x: _tanh(x)[1],
    "sigmoid": lambda x: _logistic(x)[0],
    "sigmoid_slope": lambda x: _logistic(x)[1],
    "softplus": lambda x: (x <= 0.0).pick(0.0, x) + log1p(exp(-abs(x))),
    **{name: c_library(name) for name in ("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh")},
    "power": c_library("pow"),
    "fixed_power": c_library("pow"),
}
