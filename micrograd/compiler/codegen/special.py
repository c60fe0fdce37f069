"""The error and gamma functions as LLVM instructions, with no call to the C library for vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from math import inf, nan, pi

from ...core import series
from .elementary import copysign, exp, expm1, log, muladd, nearest, or_vector, polynomial, sin
from .ir import Reg

# A Chebyshev fit to (exp(-x * x) / erfc(x) - 1) / x from 0 to 28, in (x - 2.5) / (x + 2.5).
_ERFC_SERIES = (
    1.4974759219507319, 0.3510643217594368, -0.06238282917716091, -0.03275646510771154,
    0.02009859619607949, 0.004026369135226056, -0.00624311185728367, -0.0002207065766018299,
    0.0019170325933177002, -0.0001322768191481788, -0.0005857875311293115, 7.8566022560437e-05,
    0.0001777168389372764, -2.9642933584494263e-05, -5.297640367889893e-05, 9.07712206444125e-06,
    1.5221465972288745e-05, -2.2479278258871155e-06, -4.052624386558255e-06, 3.382314499819759e-07,
    8.964212228494923e-07, 3.23206495578703e-08, -1.1897083719661137e-07, -2.3420242880486912e-08,
)  # fmt: skip


def _excess(x: Reg) -> tuple[Reg, Reg]:
    """|x|, capped where erfc is 0, and the q for which its erfc is exp(-x * x) / (1 + q)."""
    size = abs(x).at_most(28.0)
    return size, size * polynomial((size - 2.5) / (size + 2.5), _ERFC_SERIES)


def _vector_erf(x: Reg) -> Reg:
    size, q = _excess(x)
    return copysign((q - expm1(-size * size)) / (1.0 + q), x)


def _vector_erfc(x: Reg) -> Reg:
    size, q = _excess(x)
    # exp would magnify the rounding of a square, and that of a number with few bits is exact.
    short = (size.cast("bitcast", "i64") & -(2**27)).cast("bitcast", "double")
    rest = polynomial((short - size) * (short + size), [1.0, 1.0, 1 / 2, 1 / 6])
    tail = rest / (1.0 + q) * exp(-short * short)
    return (x < 0.0).pick(2.0 - tail, tail)


def _stirling(x: Reg) -> Reg:
    """lgamma above 0, by Stirling's series, at x + 8 for a small x."""
    is_small = x < 8.0
    large, product = is_small.pick(x + 8.0, x), series.rising(is_small.pick(x, 1.0))[0]
    r = 1.0 / large
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(series.BERNOULLI[:8], 1)]
    rest = muladd(r, polynomial(r * r, terms), 0.5 * math.log(2 * pi) - 0.5)
    usual = muladd(large - 0.5, log(large) - 1.0, rest) - is_small.pick(log(product), 0.0)
    return (x.equals(1.0) | x.equals(2.0)).pick(0.0, usual)


def _mirrored(x: Reg) -> Reg:
    """A negative x is reflected in 1/2."""
    return (x < 0.0).pick(1.0 - x, x)


def _mended(usual: Reg, is_rare: Reg, formula: Callable[[], Reg]) -> Reg:
    """`usual`, but `formula` in the rare lanes. It runs only if there are any."""
    result = usual.f.variable(usual)
    with usual.f.when(is_rare.any(), is_rare=True):
        result[0] = is_rare.pick(formula(), usual)
    return result[0]


def _lgamma(x: Reg) -> Reg:
    """Even for a single number, this is several times quicker than the C library."""

    def reflected() -> Reg:
        turn = abs(x - nearest(x))
        sine = (turn < 1e-9).pick(turn, sin(pi * turn) * (1 / pi))  # pi would round a subnormal
        return (turn > 0.0).pick(-log(sine) - usual, inf)

    # The roots themselves are common, in counts, so they do not take the branch.
    usual, distance = _stirling(_mirrored(x)), series.distance_to_root(x)
    is_near = (distance > 0.0) & (distance < series.NEAR_A_ROOT)
    usual = _mended(usual, is_near, lambda: series.lgamma_near_root(x, Reg.pick))
    return _mended(usual, x < 0.0, reflected)


def _digamma(x: Reg) -> Reg:
    """It shares a logarithm and a division with the lgamma of the same x."""

    def reflected() -> Reg:
        turn = x - nearest(x)
        cot = sin(pi * (0.5 - abs(turn))) / sin(pi * turn)
        return turn.equals(0.0).pick(nan, usual - pi * cot)

    usual = series.positive_digamma(_mirrored(x), Reg.pick, log)
    is_near = abs(x - series.DIGAMMA_ROOT) < series.NEAR_A_ROOT
    usual = _mended(usual, is_near, lambda: series.digamma_near_root(x))
    return _mended(usual, x < 0.0, reflected)


def _gamma(x: Reg) -> Reg:
    """Step from a number near 1, by gamma(x + 1) = x gamma(x). Unlike C's, it gives 12! exactly."""
    f, whole = x.f, nearest(x)
    turn, is_below = whole.equals(0.0).pick(x, x - whole), whole < 1.0  # -0.0 keeps its sign
    # Further out it is inf, or a 0 whose sign changes at each step.
    odd = abs(whole - 2.0 * nearest(0.5 * whole))
    whole = (whole < -200.0).pick(-200.0 - odd, whole.at_most(173.0))
    scale = (whole < -100.0).pick(2.0**-200, 1.0)  # or the product would overflow too soon
    count, step = is_below.pick(1.0 - whole, whole), is_below.pick(-1.0, 1.0)
    product, done = f.variable(is_below.pick(turn * scale, 1.0)), f.variable(1.0)
    with f.repeat(lambda: (done[0] < count).any()):
        product[0] *= (done[0] < count).pick(muladd(step, done[0], turn), 1.0)
        done[0] += 1.0
    start = exp(_stirling(1.0 + turn))
    usual = is_below.pick(start / product[0] * scale, start * product[0])
    return (turn.equals(0.0) & (x < 0.0)).pick(nan, x.equals(inf).pick(inf, usual))


CODE: dict[str, Callable[..., Reg]] = {
    "erf": or_vector("erf", _vector_erf),
    "erfc": or_vector("erfc", _vector_erfc),
    "gamma": _gamma,
    "lgamma": _lgamma,
    "digamma": _digamma,
}
