"""NumPy's ufuncs, and the functions that work like them, as formulas for one item."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from .. import ops
from ..core import corners, special
from ..core.lists import log_sum_exp
from ..core.reals import Node
from ..math import _ON_VALUES as _MATH
from .items import each, is_nan, pick, seen, truth

_LN2 = math.log(2)


def _keeping(wins: Callable[[Any, Any], Any], skips_nan: bool) -> Callable[[Any, Any], Any]:
    def formula(a: Any, b: Any) -> Any:
        x, y = seen(a), seen(b)
        return pick(wins(x, y) | (y != y if skips_nan else x != x), a, b)

    return formula


maximum, minimum = _keeping(operator.ge, False), _keeping(operator.le, False)


def _power(x: Any, y: Any) -> Any:
    """Between two of Python's floats, `**` and `/` could raise."""
    return x**y if isinstance(x, Node) or isinstance(y, Node) else corners.fixed_power(x, y)


def _divide(x: Any, y: Any) -> Any:
    return x / y if isinstance(x, Node) or isinstance(y, Node) else ops.divide(x, y)


def _floor_divide(x: Any, m: Any) -> Any:
    return pick(seen(m) == 0, seen(ops.divide(x, m)), seen(special.floor_divide(x, m)))


def _ceil(x: Any) -> Any:
    return -special.floor(-x)


def trunc(x: Any) -> Any:
    return pick(x < 0, _ceil(x), special.floor(x))


def _heaviside(x: Any, at_zero: Any) -> Any:
    return pick(seen(x) == 0, at_zero, seen(ops.step(x)))


# NumPy's own loops over objects do these right.
OPERATORS: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"negative": operator.neg, "positive": operator.pos, "conjugate": operator.pos},
    "absolute": abs,
    "square": lambda x: x * x,
}

_IN_OPS = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh"
FORMULAS: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    **{name: getattr(ops, name) for name in _IN_OPS.split()},
    **{name: _MATH[name] for name in ("copysign", "degrees", "fabs", "fmod", "ldexp", "radians")},
    **{"deg2rad": _MATH["radians"], "rad2deg": _MATH["degrees"]},
    **{"arcsin": ops.asin, "arccos": ops.acos, "arctan": corners.atan},
    **{"arctan2": corners.atan2, "hypot": corners.hypot},
    **{"arcsinh": special.asinh, "arccosh": special.acosh, "arctanh": special.atanh},
    **{"cbrt": special.cbrt, "log2": special.log2, "log10": special.log10},
    **{"divide": _divide, "power": _power, "float_power": _power, "remainder": special.modulo},
    **{"maximum": maximum, "fmax": _keeping(operator.ge, True)},
    **{"minimum": minimum, "fmin": _keeping(operator.le, True)},
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "divmod": lambda x, m: (_floor_divide(x, m), special.modulo(x, m)),
    "exp2": lambda x: _power(2.0, x),
    "heaviside": _heaviside,
    "logaddexp": log_sum_exp,
    "logaddexp2": lambda a, b: log_sum_exp(a * _LN2, b * _LN2) / _LN2,
    "modf": lambda x: (_MATH["modf"](x)[0], seen(trunc(seen(x)))),
    "reciprocal": lambda x: ops.divide(1.0, x),
}

COMPARISONS: dict[str, Callable[..., Any]] = {
    **{"less": operator.lt, "less_equal": operator.le, "equal": operator.eq},
    **{"greater": operator.gt, "greater_equal": operator.ge, "not_equal": operator.ne},
}

# These have slope 0, so NumPy can work on the numbers. Only a trace needs the formula.
FLAT: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **{"floor": special.floor, "ceil": _ceil, "trunc": trunc, "rint": special.nearest},
    **{"floor_divide": _floor_divide, "sign": ops.sign, "isnan": is_nan},
    **{"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor},
    "invert": lambda x: x == 0 if ops.is_boolean(x) else ~x,
    "isfinite": lambda x: abs(x) < inf,
    "isinf": lambda x: abs(x) == inf,
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_not": lambda x: x == 0,
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: truth(a) ^ truth(b),
    "signbit": lambda x: (x < 0) | (ops.divide(1.0, x) < 0),
}

# What arithmetic on NumPy's booleans means, where that is not what it means on 0 and 1.
ON_BOOLEANS = {"add": "logical_or", "multiply": "logical_and"}
ON_BOOLEANS |= dict.fromkeys(("subtract", "absolute", "matmul", "vecdot"), "")


def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def finite(x: Any, gap: Any, high: Any, low: Any) -> Any:
        return pick(is_nan(x), gap, pick(seen(x) == inf, high, pick(seen(x) == -inf, low, x)))

    most = sys.float_info.max
    high, low = most if posinf is None else posinf, -most if neginf is None else neginf
    result = each(finite, x, nan, high, low)
    if copy or not np.ndim(x):
        return result
    np.copyto(x, result)
    return x


def _round(a: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    is_near = (abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return is_near | np.equal(a, b) | (np.isnan(a) & np.isnan(b) & equal_nan)


def _isin(element: Any, test_elements: Any) -> Any:
    return np.equal.outer(element, np.ravel(test_elements)).any(-1)


FUNCTIONS = {np.nan_to_num: _nan_to_num, np.sinc: lambda x: each(special.sinc, x)}
FLAT_FUNCTIONS = {
    **{np.round: _round, np.around: _round, np.fix: np.trunc, np.isclose: _isclose},
    np.allclose: lambda *args, **options: np.all(_isclose(*args, **options)),
    np.array_equal: lambda a1, a2: np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2)),
    np.isin: _isin,
    np.isneginf: lambda x: x == -inf,
    np.isposinf: lambda x: x == inf,
}
