"""The ufuncs of `scipy.special`, by name, as formulas for one item. SciPy itself is not needed."""

from __future__ import annotations

import math
from collections.abc import Callable
from math import inf, nan
from typing import Any

from ..core import corners, special
from ..core.series import polynomial
from ..core.special import lgamma
from ..ops import divide, erf, exp, expm1, log, log1p, sigmoid, sin, softplus
from .items import is_nan, pick, seen

_EXPREL = [1 / math.factorial(k + 1) for k in range(22)]
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188]


def _exprel(x: Any) -> Any:
    """expm1(x) / x. Near 0 the slopes of that cancel, so a series stands in."""
    far = pick(seen(x) == inf, inf, divide(expm1(x), x))
    return pick(abs(seen(x)) < 1, polynomial(x, _EXPREL), far)


def _boxcox(logarithm: Any, power: Any) -> Any:
    """(x**power - 1) / power, which has a slope in `power` at 0 too."""
    z = power * logarithm
    far = pick(seen(power) == 0, logarithm, divide(expm1(z), power))
    return pick(abs(seen(z)) < 1, logarithm * polynomial(z, _EXPREL), far)


def _logit(p: Any) -> Any:
    is_central = abs(seen(p) - 0.5) < 0.25
    return pick(is_central, 2 * special.atanh(2 * p - 1), log(p) - log1p(-p))


def _times_log(x: Any, y: Any, logarithm: Any) -> Any:
    """0 at x = 0 whatever the logarithm is. Where that is finite, x keeps its slope."""
    is_void = (seen(x) == 0) & ((abs(seen(logarithm)) < inf) == 0) & (is_nan(y) == 0)
    return pick(is_void, 0.0, x * logarithm)


def _rel_entr(x: Any, y: Any) -> Any:
    a, b = seen(x), seen(y)
    is_near = (a < 2 * b) & (b < 2 * a)
    inside = x * pick(is_near, log1p(divide(x - y, y)), log(x) - log(y))
    edge = pick(is_nan(x) | is_nan(y), nan, pick((a == 0) & (b >= 0), 0.0, inf))
    return pick((a > 0) & (b > 0), inside, edge)


def _stirling_rest(x: Any) -> Any:
    return divide(polynomial(divide(1.0, x * x), _STIRLING), x)


def _betaln(a: Any, b: Any) -> Any:
    """For a large a, lgamma(a) - lgamma(a + b) cancels. In Stirling's series it does so exactly."""
    is_first = seen(a) >= seen(b)
    a, b = pick(is_first, a, b), pick(is_first, b, a)
    far = b - (a - 0.5) * log1p(divide(b, a)) - b * log(a + b)
    far = far + (_stirling_rest(a) - _stirling_rest(a + b))
    return lgamma(b) + pick((seen(a) > 30) & (seen(a + b) > 30), far, lgamma(a) - lgamma(a + b))


def _gamma_sign(x: Any) -> Any:
    return pick((seen(x) < 0) & (special.modulo(seen(x), 2.0) > 1), -1.0, 1.0)


def _rgamma(x: Any) -> Any:
    """Reflected on the left, so that the poles of gamma are zeros with a slope."""
    reflected = special.gamma(1 - x) * x * special.sinc(x)
    return pick(seen(x) < 0.5, reflected, exp(-lgamma(x)))


def _huber(delta: Any, r: Any) -> Any:
    loss = pick(abs(seen(r)) <= seen(delta), 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return pick(seen(delta) < 0, inf, loss)


FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(special, name) for name in ("erfc", "gamma", "ndtr", "log_ndtr")},
    **{"gammaln": lgamma, "psi": special.digamma, "rgamma": _rgamma, "betaln": _betaln},
    **{"expit": sigmoid, "logit": _logit, "exprel": _exprel, "huber": _huber},
    "beta": lambda a, b: math.prod(map(_gamma_sign, (a, b, a + b))) * exp(_betaln(a, b)),
    "boxcox": lambda x, power: _boxcox(log(x), power),
    "boxcox1p": lambda x, power: _boxcox(log1p(x), power),
    "cosm1": lambda x: -2 * (half := sin(0.5 * x)) * half,
    "entr": lambda x: pick(seen(x) < 0, -inf, -_times_log(x, x, log(x))),
    "erf": erf,
    "erfcx": lambda x: divide(math.sqrt(2 / math.pi), special.log_ndtr_slope(-math.sqrt(2) * x)),
    "exp10": lambda x: corners.power(10.0, x),
    "kl_div": lambda x, y: _rel_entr(x, y) + (y - x),
    "log_expit": lambda x: -softplus(-x),
    "loggamma": lambda x: pick(seen(x) < 0, nan, lgamma(x)),
    "rel_entr": _rel_entr,
    "xlog1py": lambda x, y: _times_log(x, y, log1p(y)),
    "xlogy": lambda x, y: _times_log(x, y, log(y)),
}
