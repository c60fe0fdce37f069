"""What lets a formula serve both paths. A test on `seen(x)` is a bool, or in a trace a node."""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import ops
from ..core.graph import number
from ..core.reals import Node
from ..core.scope import trace_of, traces
from ..core.switches import detached


def seen(x: Any) -> Any:
    """What to decide by: the number in a Value, unless a trace lets that change."""
    if isinstance(x, Node) and not (traces and trace_of(x)):
        return number(x)  # type: ignore[arg-type]
    return x


def pick(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Node):
        return a if condition else b
    if ops.is_boolean(a) and ops.is_boolean(b):  # so that the result can be a mask
        return (condition & a) | (operator.eq(condition, 0) & b)
    return ops.where(condition, a, b)


def truth(x: Any) -> Any:
    return x if ops.is_boolean(x) else seen(x) != 0


def is_nan(x: Any) -> Any:
    return (x := seen(x)) != x


def item_at(items: list[Any], index: Any) -> Any:
    """`items[index]`, for an index that may be computed."""
    if not isinstance(index := seen(index), Node):
        return items[int(index)]
    item = trace_of(index).take(items, index)
    # From a plain table, no gradient need look for the item that was taken.
    return item if any(isinstance(x, Node) for x in items) else detached(item)


def has_objects(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.hasobject


def holds_values(array: Any) -> bool:
    return has_objects(array) and any(isinstance(x, Node) for x in array.flat)


def is_mask(x: Any) -> bool:
    return all(map(ops.is_boolean, x.flat)) if has_objects(x) else ops.is_boolean(x)


def traced_item(*arrays: Any) -> Any:
    """An item that a trace lets change, or else None."""
    if not traces:
        return None
    items = (x for array in arrays if has_objects(array) for x in array.flat)
    return next((x for x in items if isinstance(seen(x), Node)), None)


def refuse_length(a: Any) -> Any:
    """How many items there are to be depends on `a`, which a trace lets change."""
    item = traced_item(a)
    return trace_of(item).read(item, "length")


def numbers(array: Any) -> Any:
    """The numbers in an array that no trace lets change. Anything else stays as it is."""
    if not has_objects(array):
        return array
    return np.array(list(map(seen, array.flat))).reshape(array.shape)


def objects(items: list[Any], shape: tuple[int, ...]) -> Any:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def each(formula: Callable[..., Any], *arrays: Any) -> Any:
    """The formula, item by item."""
    return np.frompyfunc(formula, len(arrays), 1)(*map(np.asarray, arrays))


def lines(array: Any, axis: Any, keepdims: bool = False) -> tuple[list[list[Any]], tuple[int, ...]]:
    """The items along an axis, several or all, for each place on the others, and their shape."""
    array = np.asarray(array)
    if axis is None or not array.ndim:
        return [array.ravel().tolist()], (1,) * (array.ndim * keepdims)
    along = sorted(normalize_axis_tuple(axis, array.ndim))
    others = [i for i in range(array.ndim) if i not in along]
    shape = tuple(
        1 if i in along else n for i, n in enumerate(array.shape) if keepdims or i in others
    )
    length = prod(array.shape[i] for i in along)
    return array.transpose(others + along).reshape(prod(shape), length).tolist(), shape


def across(formula: Callable[[list[Any]], Any], array: Any, axis: Any, keepdims: bool) -> Any:
    """The formula of each line."""
    rows, shape = lines(array, axis, keepdims)
    return objects(list(map(formula, rows)), shape)[()]
