"""Arrays of Values that NumPy treats as it would treat the numbers.

Left alone, NumPy does not look for `nan` in an array of objects, and picks and compares by Python's
rules. Where that could change a result, a scalar formula on our ops stands in for its function.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .. import ops
from ..core import corners, scope, special
from ..core.reals import ForTheClassOnly, Node, bridge, is_a
from . import linalg


def _pick(condition: Any, a: Any, b: Any) -> Any:
    if isinstance(condition, Node) and condition._is_condition:
        return ops.where(condition, a, b)
    return a if condition else b


def _maximum(a: Any, b: Any) -> Any:
    return _pick((a >= b) | (a != a), a, b)


def _minimum(a: Any, b: Any) -> Any:
    return _pick((a <= b) | (a != a), a, b)


def _invert(x: Any) -> Any:
    return x == 0 if ops.is_boolean(x) else ~x


def _nan_to_num(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    return _pick(x != x, nan, _pick(x == inf, posinf, _pick(x == -inf, neginf, x)))


_OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_OPERATORS |= {"divide": operator.truediv, "power": operator.pow}
_SAME_NAME = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh sign"
_ON_ITEMS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name) for name in _SAME_NAME.split()},
    **{"arcsin": ops.asin, "arccos": ops.acos, "arctan": corners.atan},
    **{"arctan2": corners.atan2, "hypot": corners.hypot},
    **{"arcsinh": special.asinh, "arccosh": special.acosh, "arctanh": special.atanh},
    **{"cbrt": special.cbrt, "log2": special.log2, "log10": special.log10},
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": lambda a, b: _pick((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: _pick((a <= b) | (b != b), a, b),
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
}
_TESTS: dict[str, Callable[..., Any]] = {
    **{"less": operator.lt, "less_equal": operator.le, "equal": operator.eq},
    **{"greater": operator.gt, "greater_equal": operator.ge, "not_equal": operator.ne},
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == inf,
    "isfinite": lambda x: abs(x) < inf,
    "invert": _invert,
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
}


def ufunc_on_values(_: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """NumPy's `__array_ufunc__`, for a Value and for each kind of array of them."""
    name, is_call = ufunc.__name__, method == "__call__"
    if is_call and name in _OPERATORS and not options:
        a, b = (x.item() if isinstance(x, np.generic) else x for x in inputs)
        if isinstance(a, (Node, float, int)) and isinstance(b, (Node, float, int)):
            return _from_numpy(_OPERATORS[name](a, b))  # as in np.float64(2) * v
    if (
        is_call
        and ufunc.nin == 1
        and name in _ON_ITEMS
        and not options
        and isinstance(inputs[0], Node)
    ):
        return _from_numpy(_ON_ITEMS[name](inputs[0]))
    if any(is_a(x, "pandas", "Series", "DataFrame") for x in inputs):
        return bridge(*inputs).ufunc_on_labelled(ufunc, method, inputs, options)

    arrays, targets = list(map(_bare, inputs)), options.get("out")
    if targets:
        options["out"] = tuple(map(_bare, targets))
    formula = _ON_ITEMS.get(name) or _TESTS.get(name)
    if formula and any(np.asarray(x).dtype == object for x in arrays):
        formula = _nan_aware(formula) if name not in ("equal", "not_equal") else formula
        ufunc = np.frompyfunc(formula, ufunc.nin, 1, identity=None)
        options.pop("dtype", None)
        options.update({"casting": "unsafe"} if targets and is_call else {})
    with np.errstate(all="ignore"):  # the flags that Python's floats raised mean nothing here
        result = getattr(ufunc, method)(*arrays, **options)
    if targets:
        return targets[0]
    result = _from_numpy(wrapped(result, bool if name in _TESTS else None))
    masks = [np.ma.getmaskarray(x) for x in inputs if is_a(x, "numpy.ma", "MaskedArray")]
    if masks and is_call:
        mask = np.broadcast_to(np.logical_or.reduce(np.broadcast_arrays(*masks)), np.shape(result))
        return MaskedValues(result, mask.copy())
    return result


def function_on_values(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """NumPy's `__array_function__`."""
    if function is np.where and len(args) == 3 and holds_values(_bare(args[0])):
        picked = np.frompyfunc(lambda c, a, b: _pick(c != 0, a, b), 3, 1)(*map(_bare, args))
        return wrapped(np.asarray(picked, dtype=object))
    return wrapped(_FUNCTIONS.get(function, function._implementation)(*args, **kwargs))


def _replace_nonfinite(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    most = sys.float_info.max
    limits = most if posinf is None else posinf, -most if neginf is None else neginf
    out = None if copy or isinstance(x, Node) else _bare(x)
    with np.errstate(all="ignore"):
        formula = np.frompyfunc(_nan_aware(_nan_to_num), 4, 1)
        return formula(_bare(x), _bare(nan), *map(_bare, limits), out=out)


_FUNCTIONS = {np.nan_to_num: _replace_nonfinite, **linalg.FUNCTIONS}


def _nan_aware(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Outside `grad`, a Value equals itself even if it is `nan`. To these formulas it must not."""
    if scope.active.get():
        return formula
    inside = scope.Scope()
    return lambda *items: inside.run(formula, *items)


class ValueArray(np.ndarray[Any, Any]):
    """An array of objects, of which some are Values."""

    __array_ufunc__ = ForTheClassOnly(ufunc_on_values)
    __array_function__ = function_on_values  # type: ignore[assignment]
    __array_priority__, __pandas_priority__ = 2000, 5000


class MaskedValues(NDArrayOperatorsMixin, np.ma.MaskedArray[Any, Any]):  # type: ignore[misc]
    """The same with a mask. The arithmetic of `numpy.ma` itself needs floats."""

    __array_ufunc__ = ufunc_on_values
    __array_priority__ = 3000  # type: ignore[misc,assignment]


def holds_values(array: Any) -> bool:
    is_objects = isinstance(array, np.ndarray) and array.dtype == object
    return is_objects and any(isinstance(x, Node) for x in array.flat)


def wrapped(result: Any, plain_kind: Any = None) -> Any:
    """What NumPy made from objects: a ValueArray if any Value is left, or else plain numbers."""
    if type(result) not in (np.ndarray, ValueArray):
        return np.bool_(result) if type(result) is bool and plain_kind else result
    if holds_values(result):
        return result.view(ValueArray)
    if plain_kind and all(map(ops.is_boolean, result.flat)):
        return result.astype(plain_kind, subok=False)
    return result


def _bare(x: Any) -> Any:
    """`x` in a form that does not lead NumPy back here."""
    if isinstance(x, Node):
        return np.array(x, dtype=object)
    return np.asarray(x) if hasattr(type(x), "__array__") and not isinstance(x, np.generic) else x


def _from_numpy(result: Any) -> Any:
    """On plain numbers this would be a NumPy float, whose comparisons are NumPy's booleans."""
    if inside := scope.active.get():
        inside.note_numpy(result.flat if isinstance(result, ValueArray) else [result])
    return result


def operate(name: str, a: Any, b: Any) -> Any:
    """A Python operator between a Value and an array of any kind."""
    ufunc = getattr(np, {"fixed_power": "power", "modulo": "mod"}.get(name, name))
    return ufunc_on_values(None, ufunc, "__call__", a, b)
