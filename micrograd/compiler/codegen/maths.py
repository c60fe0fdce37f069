"""Each op's value as LLVM instructions. There are no derivatives here: those are nodes already.

Single numbers go to the C library, as they do in Python. LLVM would call it lane by lane for
vectors too, so the common functions have vector forms, good to a few units in the last place.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from math import inf, nan
from typing import Any

from ...core import series
from ...core.op import Trait, names_with
from .ir import Pointer, Reg

_ROUNDER = 1.5 * 2**52  # adding it rounds to a whole number, which appears in the low bits
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
# Constants in pieces with short mantissas, so that a whole multiple of a piece is exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)

# A Chebyshev fit to (exp(r) - 1 - r) / r**2 within ln(2) / 2 of 0, as good as twelve Taylor terms.
_EXP_SERIES = (
    0.5000000000000001, 0.16666666666666669, 0.04166666666662404, 0.008333333333330055,
    0.0013888888917258759, 0.00019841269863088255, 2.4801521225986432e-05, 2.7557268406190795e-06,
    2.7620121717381933e-07, 2.51004110820149e-08,
)  # fmt: skip


def muladd(a: Any, b: Any, c: Any) -> Reg:
    return next(x for x in (a, b, c) if isinstance(x, Reg)).f.intrinsic("fmuladd", a, b, c)


def _polynomial(x: Reg, coefficients: Sequence[Any]) -> Reg:
    """Horner's rule on the even and the odd terms side by side, so that fewer steps wait."""
    even, odd = (
        functools.reduce(lambda total, c: muladd(total, x * x, c), reversed(coefficients[i::2]))
        for i in (0, 1)
    )
    return muladd(odd, x, even)


def _c_library(name: str) -> Callable[..., Reg]:
    def call(*operands: Reg) -> Reg:
        f = operands[0].f
        regs = f.match(*operands)
        if regs[0].width == 1:
            return f.formula(name, *regs)
        return f.vector([f.formula(name, *[x.lane(i) for x in regs]) for i in range(regs[0].width)])

    return call


def _or_vector(name: str, vector_form: Callable[[Reg], Reg]) -> Callable[[Reg], Reg]:
    return lambda x: _c_library(name)(x) if x.width == 1 else vector_form(x)


def _reduce(x: Reg, pieces: Sequence[float]) -> tuple[Reg, Reg]:
    """The nearest whole multiple of sum(pieces), as an int, and what is left of x."""
    shifted = muladd(x, 1 / sum(pieces), _ROUNDER)
    for piece in pieces:
        x = muladd(shifted - _ROUNDER, -piece, x)
    return shifted.cast("bitcast", "i64") - _ROUNDER_BITS, x


def _two_to_the(k: Reg) -> Reg:
    return ((k + 1023) << 52).cast("bitcast", "double")


def _split_exp(x: Reg) -> tuple[Reg, Reg]:
    """k and p such that exp(x) = 2**k * (1 + p)."""
    k, r = _reduce(x.at_least(-746.0), _LN2)
    return k, muladd(r * r, _polynomial(r, _EXP_SERIES), r)


def _vector_exp(x: Reg) -> Reg:
    k, p = _split_exp(x.at_most(710.0))
    half = _two_to_the(k >> 1)  # in two factors, as 2**k alone may be out of range
    return muladd(p, half, half) * _two_to_the(k - (k >> 1))


def _decay(x: Reg) -> tuple[Reg, Reg]:
    """exp(x) and expm1(x), for x below 600."""
    k, p = _split_exp(x)
    scale = _two_to_the(k + 64) * 2.0**-64
    return muladd(p, scale, scale), muladd(p, scale, scale - 1.0)


def _vector_log(x: Reg) -> Reg:
    tiny = x < 2.0**-1000
    bits = tiny.pick(x * 2.0**100, x).cast("bitcast", "i64")
    k = (bits - _SQRT_HALF_BITS) >> 52
    m = (bits - (k << 52)).cast("bitcast", "double")  # x = m * 2**k, with m near 1
    s = (m - 1.0) / (m + 1.0)
    series = muladd(s * s * s, _polynomial(s * s, [2 / n for n in range(3, 23, 2)]), s + s)
    count = k.cast("trunc", "i32").cast("sitofp", "double") - tiny.pick(100.0, 0.0)
    usual = muladd(count, _LN2[0], muladd(count, _LN2[1], series))
    return ((x > 0.0) & (x < inf)).pick(usual, x.equals(0.0).pick(-inf, (x < 0.0).pick(nan, x)))


def _vector_log1p(x: Reg) -> Reg:
    u = 1.0 + x
    lost = (x - (u - 1.0)) / u  # what rounding took from x
    return x.equals(0.0).pick(x, _vector_log(u) + ((u > 0.0) & (u < inf)).pick(lost, 0.0))


def _vector_expm1(x: Reg) -> Reg:
    return (x < 600.0).pick(x.equals(0.0).pick(x, _decay(x)[1]), _vector_exp(x))


def _vector_wave(name: str, quarters: int) -> Callable[[Reg], Reg]:
    """sin(x + quarters * pi/2). The sine and the cosine of one number share nearly all of it."""

    def wave(x: Reg) -> Reg:
        k, r = _reduce(x, _HALF_PI)
        taylor = [(-1) ** (n // 2) / math.factorial(n) for n in range(19)]
        sine, cosine = r * _polynomial(r * r, taylor[1::2]), _polynomial(r * r, taylor[::2])
        near = ((k + quarters) & 1).equals(0).pick(sine, cosine)
        near = ((k + quarters) & 2).equals(0).pick(near, -near)
        near = near if quarters else x.equals(0.0).pick(x, near)  # sin(-0.0) is -0.0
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


def _lgamma(x: Reg) -> Reg:
    """Stirling's series, at x + 8 for a small x. It is several times quicker than the C library."""
    is_small = x < 8.0
    large, product = is_small.pick(x + 8.0, x), series.rising(is_small.pick(x, 1.0))[0]
    r = 1.0 / large
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(series.BERNOULLI[:8], 1)]
    rest = muladd(r, _polynomial(r * r, terms), 0.5 * math.log(2 * math.pi) - 0.5)
    usual = muladd(large - 0.5, _log(large) - 1.0, rest) - is_small.pick(_log(product), 0.0)

    # The roots themselves are common, in counts, so they do not take the branch.
    distance = series.distance_to_root(x)
    result = x.f.variable(distance.equals(0.0).pick(0.0, usual))
    is_near = (distance > 0.0) & (distance < series.NEAR_A_ROOT)
    with x.f.when((is_near | (x <= 0.0)).any(), is_rare=True):
        positive = is_near.pick(series.lgamma_near_root(x, Reg.pick), result[0])
        result[0] = _except_where(x <= 0.0, "lgamma", x, positive)
    return result[0]


def _digamma(x: Reg) -> Reg:
    """It shares a logarithm and a division with the lgamma of the same x."""
    f, is_negative = x.f, x < 0.0
    result = f.variable(series.positive_digamma(x, Reg.pick, _log))
    with f.when(is_negative.any(), is_rare=True):
        turn = x - _nearest(x)
        mirrored = series.positive_digamma(1.0 - x, Reg.pick, _log)
        reflected = mirrored - math.pi / _c_library("tan")(math.pi * turn)
        result[0] = is_negative.pick(turn.equals(0.0).pick(nan, reflected), result[0])
    return result[0]


def _nearest(x: Reg) -> Reg:
    return x.f.intrinsic("rint", x)  # not roundeven, which some C libraries lack


def _divmod(x: Reg, m: Reg) -> tuple[Reg, Reg]:
    """x // m and x % m, step for step as Python finds them. C's remainder has the sign of x."""
    f, rest = x.f, _c_library("fmod")(x, m)
    has_wrong_sign = rest.differs(0.0) & (rest < 0.0).differs(m < 0.0)
    nearly_whole = (x - rest) / m - _flag(has_wrong_sign)
    below = f.intrinsic("floor", nearly_whole)
    quotient = below + _flag(nearly_whole - below > 0.5)
    return (
        nearly_whole.equals(0.0).pick(f.intrinsic("copysign", quotient, x / m), quotient),
        f.intrinsic("copysign", has_wrong_sign.pick(rest + m, rest), m),
    )


def any_of(*xs: Reg) -> Reg:
    return _flag(functools.reduce(operator.or_, [x.differs(0.0) for x in xs]))


_exp, _log = _or_vector("exp", _vector_exp), _or_vector("log", _vector_log)
_log1p = _or_vector("log1p", _vector_log1p)


def _logistic(x: Reg) -> tuple[Reg, Reg]:
    """sigmoid(x) and its slope."""
    small = _exp(-abs(x)) if x.width == 1 else _decay(-abs(x))[0]
    share = 1.0 / (1.0 + small)
    if x.width == 1:
        return (x >= 0.0).pick(1.0, small) / (1.0 + small), small * share * share
    return (x >= 0.0).pick(1.0, small) * share, small * share * share


def _tanh(x: Reg) -> tuple[Reg, Reg]:
    """tanh(x) and its slope."""
    small, small_minus_one = _decay(abs(x) * -2.0)
    share = 1.0 / (1.0 + small)
    return x.f.intrinsic("copysign", small_minus_one * share, x), (4.0 * small) * (share * share)


def _flag(condition: Reg) -> Reg:
    return condition.pick(1.0, 0.0)


def _maximum(a: Reg, b: Reg) -> Reg:
    return ((a >= b) | a.is_nan()).pick(a, b)


def _dot(step: Callable[[Reg, Reg, Reg], Reg], total: Reg, *factors: Reg) -> Reg:
    for a, b in zip(factors, factors[len(factors) // 2 :], strict=False):
        total = step(a, b, total)
    return total


def _chain(*inputs: Reg) -> Reg:
    n = len(inputs) // 3
    terms = [inputs[i].differs(0.0).pick(inputs[n + i] * inputs[2 * n + i], 0.0) for i in range(n)]
    return functools.reduce(Reg.__add__, terms)


def _take(index: Reg, found: Reg, *others: Reg) -> Reg:
    for i, item in enumerate(others, 1):
        found = index.equals(i).pick(item, found)
    return found


CODE: dict[str, Callable[..., Reg]] = {
    "add": Reg.__add__,
    "subtract": Reg.__sub__,
    "multiply": Reg.__mul__,
    "divide": Reg.__truediv__,
    "negative": Reg.__neg__,
    "abs": abs,
    "identity": lambda x: x,
    "sqrt": lambda x: x.f.intrinsic("sqrt", x),
    "exp": _exp,
    "expm1": _or_vector("expm1", _vector_expm1),
    "log": _log,
    "log1p": _log1p,
    "sin": _or_vector("sin", _vector_wave("sin", 0)),
    "cos": _or_vector("cos", _vector_wave("cos", 1)),
    "tanh": _or_vector("tanh", lambda x: _tanh(x)[0]),
    "tanh_slope": lambda x: _tanh(x)[1],
    "sigmoid": lambda x: _logistic(x)[0],
    "sigmoid_slope": lambda x: _logistic(x)[1],
    "softplus": lambda x: CODE["relu"](x) + _log1p(_exp(-abs(x))),
    **{name: _c_library(name) for name in ("tan", "asin", "acos", "atan", "atan2", "hypot")},
    **{name: _c_library(name) for name in ("sinh", "cosh", "erf", "erfc", "cbrt")},
    **{name: _c_library(name) for name in ("asinh", "acosh", "atanh", "log2", "log10")},
    "power": _c_library("pow"),
    "fixed_power": _c_library("pow"),
    "relu": lambda x: (x <= 0.0).pick(0.0, x),
    "maximum": _maximum,
    "minimum": lambda a, b: ((a <= b) | a.is_nan()).pick(a, b),
    "peak": lambda *xs: functools.reduce(_maximum, xs),
    "where": lambda c, a, b: c.differs(0.0).pick(a, b),
    "step": lambda x: (x > 0.0).pick(1.0, (x <= 0.0).pick(0.0, nan)),
    "sign": lambda x: (x > 0.0).pick(1.0, (x < 0.0).pick(-1.0, x)),
    "share": lambda a, b: (a > b).pick(1.0, (a < b).pick(0.0, a.equals(b).pick(0.5, nan))),
    "less": lambda a, b: _flag(a < b),
    "less_equal": lambda a, b: _flag(a <= b),
    "equal": lambda a, b: _flag(a.equals(b)),
    "not_equal": lambda a, b: _flag(a.differs(b)),
    "all_of": lambda a, b: _flag(a.differs(0.0) & b.differs(0.0)),
    "floor": lambda x: x.f.intrinsic("floor", x),
    "nearest": _nearest,
    "floor_divide": lambda x, m: _divmod(x, m)[0],
    "modulo": lambda x, m: _divmod(x, m)[1],
    "lgamma": _lgamma,
    "digamma": _digamma,
    "gamma": _c_library("tgamma"),
    "dot": functools.partial(_dot, lambda a, b, total: total + a * b),
    "chain": _chain,
    "take": _take,
}
FUSED: dict[str, Callable[..., Reg]] = {
    "a*b+c": muladd,
    "a*b-c": lambda a, b, c: muladd(a, b, -c),
    "c-a*b": lambda a, b, c: muladd(-a, b, c),
    "fused dot": functools.partial(_dot, muladd),
}

_CHEAP = names_with(Trait.CHEAP) | {"a*b+c", "source", "component", "direction_of"}


def cost(code: Iterable[tuple[str, Sequence[int]]]) -> int:
    """Roughly how many instructions these ops, with these inputs, take."""
    return sum([max(1, len(inputs) - 1) if op in _CHEAP else 20 for op, inputs in code])
