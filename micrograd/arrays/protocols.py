"""Arrays of Values that NumPy treats as it would treat the numbers.

Left alone, NumPy has no loop over objects for many functions, does not look for `nan` among them,
and decides by Python's `if`, which a trace cannot follow. There, a formula on our ops stands in.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..core.lists import weighted_sum
from ..core.operators import NumberLike, mark_as_numpys
from ..core.reals import NUMPY_SCALARS, Node, bridge, for_the_class_only, is_a
from ..core.scope import active, traces
from ..core.source import last_line, user_line
from ..engine import Value
from . import casting, elementwise, grids, linalg, reductions, scientific, selections
from .casting import astype
from .elementwise import COMPARISONS, FLAT, ON_BOOLEANS, OPERATORS
from .integers import Integers, checked, gives_integers
from .items import has_objects, holds_values, is_mask, numbers, seen, traced_item
from .masks import Picked, multiplies_masks
from .refusals import Unsupported, needs_floats, ufunc_name, unsupported
from .refusals import refusal_of_a_solver as refusal_of_a_solver  # for core/, through `bridge`

_FORMULAS = elementwise.FORMULAS | scientific.FORMULAS
_quietly = np.errstate(all="ignore")  # the flags that Python's floats raise mean nothing here


def ufunc_on_values(_: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """NumPy's `__array_ufunc__`, for a Value and for each kind of array of them."""
    # The usual calls, such as np.float64(2) * v and np.exp(xs), quickly.
    if method == "__call__" and not options and ufunc.__name__ in _FORMULAS:
        formula, loop, is_operator = _usual(ufunc)
        bare, has_axes, is_noted = [], False, False
        for x in inputs:
            if (kind := type(x)) is ValueArray:
                x, has_axes, is_noted = np.asarray(x), True, is_operator
            elif kind in NUMPY_SCALARS:
                x = float(x)
            elif kind is np.ndarray:
                has_axes = True
            elif kind is not Value and kind is not float and kind is not int:
                break
            bare.append(x)
        else:
            if has_axes and traces:  # they may be masks
                return _with_options(ufunc, method, inputs)
            if has_axes:
                result = loop(*[np.asarray(x) if type(x) is Value else x for x in bare])
                is_noted = is_noted and type(result) is np.ndarray
                return result.view(ValueArray) if is_noted else wrapped(result)
            if type(result := formula(*bare)) is not Value:
                return wrapped(result)
            if inside := active.get():
                mark_as_numpys(result, inside)
            return result
    if ufunc.__name__ in COMPARISONS and method == "__call__" and not (options or traces):
        a, b = inputs  # np.float64(2) < v comes with an array of no axes
        if type(b) is Value and type(a) is np.ndarray and not a.ndim and a.dtype.kind == "f":
            return np.bool_(COMPARISONS[ufunc.__name__](float(a), b))
    if ufunc is np.matmul and method == "__call__" and not (options or traces):
        a, b = inputs
        if type(a) in _ARRAYS and type(b) in _ARRAYS and a.shape == b.shape == (a.size,):
            return wrapped(weighted_sum(0.0, *a.tolist(), *b.tolist()))
    kinds = set(map(type, inputs))
    if not kinds <= _USUAL:
        if Picked in kinds:
            picked = next(x for x in inputs if type(x) is Picked)
            return picked.__array_ufunc__(ufunc, method, *inputs, **options)
        if any(is_a(x, "pandas", "Series", "DataFrame") for x in inputs):
            return bridge(*inputs).ufunc_on_labelled(ufunc, method, inputs, options)
        if method == "__call__" and any(is_a(x, "numpy.ma", "MaskedArray") for x in inputs):
            result = _with_options(ufunc, method, inputs, **options)
            masks = np.broadcast_arrays(*map(np.ma.getmaskarray, inputs))
            return result if "out" in options else MaskedValues(result, np.logical_or.reduce(masks))
    return _with_options(ufunc, method, inputs, **options)


@functools.cache
def _usual(ufunc: Any) -> Any:
    """Its formula, a loop of that, and whether its results are NumPy's floats if an input is."""
    name = ufunc.__name__
    loop = ufunc if name in OPERATORS else np.frompyfunc(_FORMULAS[name], ufunc.nin, ufunc.nout)
    return _FORMULAS[name], _quietly(loop), name in (*OPERATORS, "divide", "power")


@_quietly
def _with_options(
    ufunc: Any, method: str, inputs: Any, out: Any = None, dtype: Any = None, **options: Any
) -> Any:
    arrays = [x if type(x) in (float, int, tuple, slice) else np.asarray(x) for x in inputs]
    if dtype is not None and np.dtype(dtype) != bool:
        arrays[0] = np.asarray(astype(arrays[0], dtype))
    where = options.pop("where", True) if method == "__call__" else True
    result = wrapped(_apply(ufunc, method, arrays, options))
    if method == "at":
        checked(inputs[0])
    is_traced = traces and type(result) is ValueArray and result.ndim
    if is_traced and gives_integers(getattr(ufunc, method), inputs, {**options, "dtype": dtype}):
        if ufunc in (np.floor_divide, np.remainder, np.fmod) and method == "__call__":
            result = np.where(np.equal(inputs[1], 0), 0, result)  # integers have no inf or nan
        result = wrapped(result).view(IntegerArray)
    if out is None:
        return result
    if ufunc.nout > 1:
        return tuple(map(_written, out, result))
    return _written(out[0], result, where)


def _apply(ufunc: Any, method: str, arrays: list[Any], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    is_traced = traces and traced_item(*arrays, options.get("where")) is not None
    if is_traced and name in ON_BOOLEANS and is_mask(arrays[0]):
        if method not in ("__call__", "outer", "at"):  # these count
            arrays[0] = astype(arrays[0], float)
        elif is_mask(arrays[-1]) and not (name := ON_BOOLEANS[name]):
            fix = "Use &, | and ^ on masks, or count with mask.astype(int)."
            raise Unsupported.at(user_line(), f"numpy.{ufunc.__name__} has booleans here", fix)
    if ufunc in linalg.FUNCTIONS and not options:
        return linalg.FUNCTIONS[ufunc](*arrays)
    formula: Any = _FORMULAS.get(name)
    if name in FLAT:
        if not is_traced and method != "at" and not _wants_comparisons(name):
            plain = {key: numbers(x) for key, x in options.items()}
            return getattr(ufunc, method)(*map(numbers, arrays), **plain)
        formula = FLAT[name] if name in COMPARISONS else lambda *xs: FLAT[name](*map(seen, xs))
    if formula is None:
        if not any(kinds.startswith("O") for kinds in ufunc.types) or name in ("gcd", "lcm"):
            raise unsupported(ufunc_name(name))
    elif method == "reduce":
        return reductions.reduce(ufunc, formula, *arrays, **options)
    elif name not in OPERATORS:
        ufunc = np.frompyfunc(formula, ufunc.nin, ufunc.nout)
    return getattr(ufunc, method)(*arrays, **options)


def _wants_comparisons(name: str) -> bool:
    """Outside `grad`, `==` goes by identity. And the gradient checker notes each comparison."""
    if inside := active.get():
        return name in COMPARISONS and getattr(inside, "is_watching", False)
    return name in ("equal", "not_equal")


def _written(target: Any, result: Any, where: Any = True) -> Any:
    if where is not True:
        result = np.where(where, result, target)
    if not has_objects(target) and holds_values(np.asarray(result)):
        raise Unsupported.at(
            user_line(),
            f"An array of {target.dtype} cannot hold Values",
            "Write a = a + x instead of a += x, or make it with np.zeros_like(x, shape=n).",
        )
    result = np.asarray(result)
    np.copyto(np.asarray(target), result if has_objects(target) else numbers(result))
    return checked(target)


def function_on_values(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """NumPy's `__array_function__`."""
    if Picked in types:
        return NotImplemented
    if not traces:
        return _call(function, args, kwargs)
    result = _call(function, args if function in casting.FUNCTIONS else _unmarked(args), kwargs)
    if result is None and args:  # it worked in place
        checked(args[0])
    is_array = type(result) is ValueArray and result.ndim
    is_whole = is_array and gives_integers(function, args, kwargs)
    return checked(result.view(IntegerArray)) if is_whole else result


def _unmarked(x: Any) -> Any:
    """NumPy's own code sees only objects, so it would keep its fractions in arrays of integers."""
    if type(x) in (list, tuple):
        return type(x)(map(_unmarked, x))
    return x.view(ValueArray) if type(x) is IntegerArray else x


def _call(function: Any, args: Any, kwargs: Any) -> Any:
    has_formula = function in _FUNCTIONS or function in _FLAT_FUNCTIONS
    try:
        if has_formula:
            return _by_formula(function, args, kwargs)
        own = linalg.FUNCTIONS.get(function) or getattr(function, "_implementation", function)
        result = wrapped(own(*args, **kwargs))
        return result != 0 if traces and multiplies_masks(function, args, kwargs) else result
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        is_ours = needs_floats(error) or (has_formula and "unexpected keyword" in str(error))
        if not is_ours or last_line(error) != user_line():  # or it arose in a user's callback
            raise
        option = str(error).partition("unexpected keyword argument")[2]
        name = f"{function.__module__}.{function.__name__}{option and ' with'}{option}"
        raise unsupported(name) from error


@_quietly
def _by_formula(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A formula gets its options by name, and each array that holds Values as a ValueArray."""
    names = _parameters(function)
    options = dict(zip(names[1:], args[1:], strict=False)) | kwargs
    args = args[:1] if names else args
    out = options.pop("out", None)
    args, options = list(map(_adopted, args)), {key: _adopted(x) for key, x in options.items()}
    if function in _FLAT_FUNCTIONS and traced_item(*args, *options.values()) is None:
        result = function(*map(numbers, args), **{key: numbers(x) for key, x in options.items()})
    else:
        result = wrapped((_FUNCTIONS.get(function) or _FLAT_FUNCTIONS[function])(*args, **options))
    return result if out is None else _written(out, result)


@functools.cache
def _parameters(function: Any) -> list[str]:
    """Their names. Before NumPy 2.4, only a dispatcher's own is known for a function in C."""
    if function in (np.where, np.gradient) or not inspect.isfunction(function._implementation):
        return []
    return list(inspect.signature(function).parameters)


def _adopted(x: Any) -> Any:
    if isinstance(x, (list, tuple)):
        items = list(map(_adopted, x))
        if not any(type(item) is ValueArray for item in items):
            return x
        return np.stack(items) if len(set(map(np.shape, items))) == 1 else items
    if isinstance(x, Node) or (type(x) is np.ndarray and x.dtype.hasobject):
        return as_array(x)
    return _adopted(x.to_numpy()) if is_a(x, "pandas", "Series", "DataFrame") else x


_FLAT_FUNCTIONS: dict[Any, Any] = {
    **elementwise.FLAT_FUNCTIONS,
    **reductions.FLAT_FUNCTIONS,
    **selections.FLAT_FUNCTIONS,
}
_FUNCTIONS: dict[Any, Any] = {
    **elementwise.FUNCTIONS,
    **reductions.FUNCTIONS,
    **selections.FUNCTIONS,
    **grids.FUNCTIONS,
    **casting.FUNCTIONS,
}


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **options: function(self, *args, **options)


def _in_place(function: Any) -> Callable[..., None]:
    return lambda self, *args, **options: np.copyto(self, function(self, *args, **options))


class ValueArray(np.ndarray[Any, Any]):
    """An array of objects, which may be Values."""

    __array_ufunc__ = for_the_class_only(ufunc_on_values)
    __array_function__ = function_on_values  # type: ignore[assignment]
    __array_priority__, __pandas_priority__ = 2000, 5000

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        result = wrapped(astype(self, dtype))
        is_whole = has_objects(result) and np.dtype(dtype).kind == "i"
        return result.view(IntegerArray) if is_whole else result


class IntegerArray(Integers, ValueArray):
    """One that would be of integers, on plain numbers."""


# These methods of an array do not ask the protocols.
_METHODS = "argmax argmin argpartition argsort dot mean nonzero round searchsorted std take var"
for _name in _METHODS.split():
    setattr(ValueArray, _name, _method(getattr(np, _name)))
for _name in ("partition", "sort"):
    setattr(ValueArray, _name, _in_place(getattr(np, _name)))


class MaskedValues(NDArrayOperatorsMixin, np.ma.MaskedArray[Any, Any]):  # type: ignore[misc]
    """The same with a mask. The arithmetic of `numpy.ma` itself needs floats."""

    __array_ufunc__ = ufunc_on_values
    __array_priority__ = 3000  # type: ignore[misc,assignment]


_ARRAYS = {ValueArray, np.ndarray}
_USUAL = {*_ARRAYS, Value, float, int, np.float64}
NUMPY_SCALARS.update((np.float64, np.float32, np.int64))
# From now on a Value comes straight here, without the method that loaded this file.
NumberLike.__array_ufunc__ = for_the_class_only(ufunc_on_values)  # type: ignore[method-assign]


def wrapped(result: Any) -> Any:
    """What NumPy made from objects, in the form that it would have on plain numbers.

    The scope is told that its Values are NumPy's floats, whose comparisons are NumPy's booleans.
    """
    kind = type(result)
    if kind is np.ndarray or kind is ValueArray:
        if not result.dtype.hasobject:
            return np.asarray(result)
        if result.size and all(type(x) in (bool, np.bool_) for x in result.flat):
            return np.asarray(result).astype(bool)
        items, result = result.flat, result.view(ValueArray)
    elif isinstance(result, Node):
        if result._is_condition:  # a truth is NumPy's if a number behind it is
            result = result != np.float64(0)
        items = (result,)
    elif isinstance(result, (list, tuple)):
        parts = [x if type(x) is int else wrapped(x) for x in result]
        return kind(*parts) if hasattr(kind, "_fields") else kind(parts)
    else:
        return np.asarray(result)[()] if kind in (float, bool) else result
    if inside := active.get():
        for x in items:
            if isinstance(x, Node):
                mark_as_numpys(x, inside)
    return result


def operate(name: str, a: Any, b: Any) -> Any:
    """A Python operator between a Value and an array of any kind."""
    ufunc = getattr(np, {"fixed_power": "power", "modulo": "mod"}.get(name, name))
    return ufunc_on_values(None, ufunc, "__call__", a, b)


def as_array(value: Any) -> Any:
    """As a ValueArray. That of a Value has no axis, and so the methods of NumPy's scalars."""
    return np.asarray(value).view(ValueArray)
