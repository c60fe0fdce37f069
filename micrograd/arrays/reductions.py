"""Sums, means and their kin. A sum is one node, however long."""

from __future__ import annotations

import functools
from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from ..core import scope
from ..core.lists import log_sum_exp, summation
from .items import across, each, numbers, objects, pick, refuse_length, seen, traced_item
from .refusals import unsupported

_IN_ONE_NODE = {"add": summation, "logaddexp": log_sum_exp}
_FINDERS: dict[str, Any] = {"maximum": np.argmax, "minimum": np.argmin}
_NEUTRAL = {"maximum": -inf, "minimum": inf, "fmax": np.nan, "fmin": np.nan}


def reduce(
    ufunc: Any,
    formula: Callable[[Any, Any], Any],
    array: Any,
    axis: Any = 0,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`ufunc.reduce`, which is behind `sum`, `prod`, `max`, `any` and so on."""
    name = ufunc.__name__
    start = [] if initial is None or initial is np._NoValue else [initial]
    if where is not True:
        if ufunc.identity is None and not (start and name in _NEUTRAL):
            raise ValueError(f"{name} has no identity, so a where mask needs an initial value")
        array = each(pick, where, array, _NEUTRAL.get(name, ufunc.identity))

    def fold(line: list[Any]) -> Any:
        if not (line := start + line):
            return ufunc.reduce(np.zeros(0))  # the identity, or NumPy's error
        if name in _IN_ONE_NODE:
            return _IN_ONE_NODE[name](*line)
        if name in _FINDERS and not scope.traces:  # the same item, more quickly
            return line[_FINDERS[name](np.fromiter(map(seen, line), float))]
        is_logic = name.startswith("logical")  # even of one item, the result is a truth
        return functools.reduce(formula, line, *[ufunc.identity] * is_logic)

    return across(fold, array, axis, keepdims)


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True and axis is None:
        return a.size
    return np.sum(np.broadcast_to(where, a.shape, subok=True), axis, keepdims=keepdims)


def _mean(
    a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False, where: Any = True
) -> Any:
    if dtype is not None and np.dtype(dtype).kind in "biu":
        fix = "Leave out the dtype, and round the items and the result with astype(int)."
        raise unsupported(f"A mean in {np.dtype(dtype)}", otherwise=fix)
    total = (a := np.asanyarray(a)).sum(axis, dtype, keepdims=keepdims, where=where)
    return np.divide(total, _count(a, axis, keepdims, where))


def _var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    gaps = a - (_mean(a, axis, dtype, True, where) if mean is None else mean)
    total = (gaps * gaps).sum(axis, keepdims=keepdims, where=where)
    freedom = _count(np.asanyarray(a), axis, keepdims, where) - (correction or ddof)
    return np.divide(total, np.maximum(freedom, 0))


def _nanvar(a: Any, axis: Any = None, where: Any = True, **options: Any) -> Any:
    """With too few items, this gives nan where `var` gives inf."""
    where = ~np.isnan(a) & where
    count = _count(a, axis, options.get("keepdims", False), where)
    has_enough = count > options.get("correction", options.get("ddof", 0))
    return np.where(has_enough, _var(a, axis, where=where, **options), np.nan)


def _nanmean(a: Any, where: Any = True, **options: Any) -> Any:
    return _mean(a, where=~np.isnan(a) & where, **options)


def with_nan_as(filler: float, function: Any) -> Callable[..., Any]:
    return lambda a, **options: function(np.where(np.isnan(a), filler, a), **options)


def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Any:
    a = np.asanyarray(a)
    weights = np.ones(a.shape) if weights is None else np.asanyarray(weights)
    if weights.shape != a.shape:
        np.average(np.zeros(a.shape), axis, np.ones(weights.shape))  # NumPy's errors for a misfit
        padded = weights.reshape(weights.shape + (1,) * (a.ndim - weights.ndim))
        weights = np.moveaxis(padded, range(weights.ndim), axis)
    scale = np.sum(np.broadcast_to(weights, a.shape, subok=True), axis, keepdims=keepdims)
    problem = ZeroDivisionError("Weights sum to zero, can't be normalized")
    scope.current().check(np.any(scale == 0), problem)
    result = np.sum(a * weights, axis, keepdims=keepdims) / scale
    return (result, scale) if returned else result


def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
) -> Any:
    tables = [
        np.atleast_2d(t if rowvar or np.ndim(t) < 2 else np.transpose(t))
        for t in (m, y)
        if t is not None
    ]
    rows = np.concatenate(tables)
    spread = np.ones(rows.shape[1]) if aweights is None else np.asanyarray(aweights)
    weights = spread if fweights is None else spread * fweights
    ddof = (not bias) if ddof is None else ddof
    freedom = weights.sum() - ddof * np.sum(weights * spread) / weights.sum()
    gaps = rows - _average(rows, 1, weights, keepdims=True)
    weighted = gaps if fweights is None and aweights is None else gaps * weights
    return np.squeeze(gaps @ weighted.T / np.maximum(freedom, 0))[()]


def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    if not np.ndim(c := _cov(x, y, rowvar)):
        return c / c
    deviations = np.sqrt(np.diagonal(c))
    return np.clip(c / deviations[:, None] / deviations, -1, 1)


def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if traced_item(x) is not None:
        refuse_length(x)
    counts = np.bincount(x := numbers(x), minlength=minlength)
    if weights is None:
        return counts
    bins: list[list[Any]] = [[] for _ in counts]
    for i, weight in zip(x, weights, strict=True):
        bins[i].append(weight)
    return objects([summation(*items) for items in bins], (len(bins),))


FUNCTIONS = {
    **{np.mean: _mean, np.var: _var, np.average: _average, np.cov: _cov, np.corrcoef: _corrcoef},
    **{np.nanmean: _nanmean, np.nanvar: _nanvar, np.bincount: _bincount},
    **{np.nansum: with_nan_as(0, np.sum), np.nancumsum: with_nan_as(0, np.cumsum)},
    **{np.nanprod: with_nan_as(1, np.prod), np.nancumprod: with_nan_as(1, np.cumprod)},
    np.std: lambda a, **options: np.sqrt(_var(a, **options)),
    np.nanstd: lambda a, **options: np.sqrt(_nanvar(a, **options)),
    np.nanmax: lambda a, axis=None, **options: np.fmax.reduce(a, axis, **options),
    np.nanmin: lambda a, axis=None, **options: np.fmin.reduce(a, axis, **options),
}
FLAT_FUNCTIONS = {np.count_nonzero: lambda a, **options: np.sum(a != 0, **options)}
