"""Sorting, searching and picking. A nan sorts last, and of equal items the first comes first."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from math import inf, nan
from typing import Any

import numpy as np

from .. import ops
from ..core import scope, special
from ..core.lists import total
from ..core.node import apply
from ..engine import Value
from .elementwise import maximum, minimum
from .items import (
    across,
    each,
    has_objects,
    is_nan,
    item_at,
    lines,
    numbers,
    objects,
    pick,
    refuse_length,
    seen,
    traced_item,
    truth,
)
from .reductions import with_nan_as


class Chosen(Value):
    """What `np.where` makes of scalars. NumPy's array with no axis would nest in other arrays."""

    __slots__ = ()
    __iter__ = None

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]


def _where(condition: Any, *sides: Any) -> Any:
    if not sides:
        return np.nonzero(condition)
    if has_objects(condition) or not any(map(np.ndim, (condition, *sides))):
        result = each(lambda c, a, b: pick(truth(c), a, b), condition, *sides)
    else:
        result = np.where(condition, *map(np.asarray, sides))
    if isinstance(result, Value) and not ops.is_boolean(result):
        return apply(ops.identity, [result], Chosen)
    return result if np.ndim(result) or isinstance(result, Value) else np.asarray(result)[()]


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    dst[...] = np.asarray(src if where is True else np.where(where, src, dst))


def _pairs(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange: putting these pairs in order, in turn, sorts any `count` items."""
    top = 1 << (count - 1).bit_length() >> 1
    for p in (top >> k for k in range(top.bit_length())):
        q, r, d = top, 0, p
        while d:
            yield from ((i, i + d) for i in range(count - d) if i & p == r)
            q, r, d = q >> 1, p, q - p


def _ranked(line: list[Any]) -> tuple[list[Any], list[Any]]:
    """The items in order, and where each came from."""
    count, array = len(line), objects(line, (len(line),))
    if traced_item(array) is None:
        order = np.argsort(numbers(array), kind="stable").tolist()
        return [line[i] for i in order], order
    # Where neither item is the lesser, their places decide. That of a nan is past the end.
    items, places = list(line), [pick(is_nan(x), i + count, i) for i, x in enumerate(line)]
    for i, j in _pairs(count):
        a, b = seen(items[i]), seen(items[j])
        swap = (b < a) | (((a < b) == 0) & (seen(places[j]) < seen(places[i])))
        for xs in (items, places):
            xs[i], xs[j] = pick(swap, xs[j], xs[i]), pick(swap, xs[i], xs[j])
    return items, [pick(seen(i) >= count, i - count, i) for i in places]


def _sorting(part: int) -> Callable[..., Any]:
    def sort(a: Any, axis: Any = -1, **_: Any) -> Any:  # a full, stable sort meets every option
        rows, shape = lines(a, axis)
        items = [x for row in rows for x in _ranked(row)[part]]
        result = objects(items, (*shape, a.size if axis is None else a.shape[axis]))
        result = result.astype(int) if part and traced_item(result) is None else result
        return np.moveaxis(result, -1, axis or 0)

    return sort


def _arg_best(is_no_better: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def position(line: list[Any]) -> Any:
        best, place = seen(line[0]), 0
        for i, x in enumerate(map(seen, line[1:]), 1):
            stays = is_no_better(x, best) | is_nan(best)
            best, place = pick(stays, best, x), pick(stays, place, i)
        return place

    return lambda a, axis=None, keepdims=False: across(position, a, axis, keepdims)


def _skipping_nan(worst: float, function: Any) -> Callable[..., Any]:
    def position(a: Any, axis: Any = None, **options: Any) -> Any:
        is_void = np.any(np.all(np.isnan(a), axis))
        scope.current().check(is_void, ValueError("All-NaN slice encountered"))
        return with_nan_as(worst, function)(a, axis=axis, **options)

    return position


def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    items = np.asarray(a if sorter is None else take(a, sorter)).tolist()
    levels = len(items).bit_length()
    padded = items + items[-1:] * (2**levels - 1 - len(items))
    is_left = np.searchsorted([0], 0, side) == 0  # type: ignore[call-overload]

    def place(x: Any) -> Any:
        block: Any = 0
        for width in (2**k for k in reversed(range(levels))):
            pivot, y = seen(item_at(padded[width - 1 :: 2 * width], block)), seen(x)
            is_before = (y <= pivot) | is_nan(pivot) if is_left else ((pivot <= y) | is_nan(y)) == 0
            block = 2 * block + pick(is_before, 0, 1)
        return minimum(block, len(items))

    return each(place, v)


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    side: Any = "left" if right else "right"
    falling = len(bins) - np.searchsorted(bins[::-1], x, side)
    return np.where(len(bins) > 1 and bins[0] > bins[-1], falling, np.searchsorted(bins, x, side))


def _unravel_index(indices: Any, shape: Any) -> Any:
    problem = ValueError(f"An index is out of bounds for the shape {shape}")
    scope.current().check(np.any((indices < 0) | (indices >= math.prod(shape))), problem)
    return tuple(indices // math.prod(shape[k + 1 :]) % n for k, n in enumerate(shape))


def _from_either_end(line: list[Any], index: Any) -> Any:
    return item_at(line, pick(seen(index) < 0, index + len(line), index))


def take(a: Any, indices: Any, axis: Any = None, mode: str = "raise") -> Any:
    if traced_item(indices := np.asanyarray(indices)) is None:
        return np.asarray(a).take(np.asarray(numbers(indices), dtype=int), axis, mode=mode)  # type: ignore[call-overload]
    rows, shape = lines(a, axis)
    length = np.size(a, axis)
    if mode != "raise":
        indices = indices % length if mode == "wrap" else np.clip(indices, 0, length - 1)
    items = [_from_either_end(row, i) for row in rows for i in indices.flat]
    ndim, first = np.ndim(indices), (axis or 0) % (len(shape) + 1)
    result = objects(items, (*shape, *np.shape(indices)))
    return np.moveaxis(result, range(len(shape), result.ndim), range(first, first + ndim))[()]


def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if traced_item(indices) is None:
        return np.take_along_axis(np.asarray(arr), numbers(indices), axis)
    if axis is None:
        return take(arr, indices)
    rows, shape = lines(arr, axis, keepdims=True)
    return each(_from_either_end, objects(rows, shape), indices)


def _choose(a: Any, choices: Any) -> Any:
    return each(lambda i, *items: item_at(list(items), i), a, *choices)


def _unique(ar: Any, return_index: bool = False, axis: Any = None, **options: Any) -> Any:
    if traced_item(ar) is not None:
        refuse_length(ar)
    _, first, *rest = np.unique(numbers(ar), True, axis=axis, **options)
    found = (take(ar, first, axis), *[first] * return_index, *rest)
    return found if found[1:] else found[0]


def _quantile(line: list[Any], shares: list[Any], method: Any, skips_nan: bool) -> list[Any]:
    if not line:
        return [nan] * len(shares)
    items = _ranked(line)[0]
    count: Any = seen(total([pick(is_nan(x), 0, 1) for x in line])) if skips_nan else len(line)
    last = maximum(count - 1, 0)

    def at(share: Any) -> Any:
        is_linear = method in ("linear", "median")
        place = (
            last * share if is_linear else np.quantile(range(int(last) + 1), share, method=method)
        )
        low = seen(special.floor(place))
        part = place - low
        # An inf next door must not spoil an item that is taken as it is.
        high = minimum(low + pick((seen(part) > 0) | (method == "linear"), 1, 0), last)
        a, b = item_at(items, low), item_at(items, high)
        if method == "median":
            return 0.5 * a + 0.5 * b
        between = pick(seen(part) < 0.5, a + (b - a) * part, b - (b - a) * (1 - part))
        return between if is_linear or part else a

    return [at(q) if skips_nan else pick(is_nan(items[-1]), items[-1], at(q)) for q in shares]


def _quantiles(
    whole: float,
    skips_nan: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    q = np.divide(q, whole)
    problem = ValueError(f"Quantiles must be in the range [0, {whole}]")
    scope.current().check(~np.all((q >= 0) & (q <= 1)), problem)
    (rows, shape), shares = lines(a, axis, keepdims), np.ravel(q).tolist()
    found = [_quantile(row, shares, method, skips_nan) for row in rows]
    return objects([row[k] for k in range(len(shares)) for row in found], np.shape(q) + shape)[()]


FUNCTIONS: dict[Any, Any] = {
    **{np.where: _where, np.select: _select, np.choose: _choose, np.copyto: _copyto},
    **{np.unique: _unique, np.take: take, np.take_along_axis: _take_along_axis},
    **dict.fromkeys((np.sort, np.partition), _sorting(0)),
    **dict.fromkeys((np.argsort, np.argpartition), _sorting(1)),
    np.putmask: lambda a, mask, values: _copyto(a, np.resize(values, a.shape), where=mask),
    np.quantile: functools.partial(_quantiles, 1, False),
    np.nanquantile: functools.partial(_quantiles, 1, True),
    np.percentile: functools.partial(_quantiles, 100, False),
    np.nanpercentile: functools.partial(_quantiles, 100, True),
    np.median: functools.partial(_quantiles, 1, False, q=0.5, method="median"),
    np.nanmedian: functools.partial(_quantiles, 1, True, q=0.5, method="median"),
}
FLAT_FUNCTIONS: dict[Any, Any] = {
    **{np.argmax: _arg_best(operator.le), np.nanargmax: _skipping_nan(-inf, np.argmax)},
    **{np.argmin: _arg_best(operator.ge), np.nanargmin: _skipping_nan(inf, np.argmin)},
    **{np.searchsorted: _searchsorted, np.digitize: _digitize, np.unravel_index: _unravel_index},
    **dict.fromkeys((np.nonzero, np.flatnonzero, np.argwhere), refuse_length),
}
