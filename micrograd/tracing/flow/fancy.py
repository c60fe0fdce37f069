"""`x[mask]`, `x[indices]` and `x[:, i]`, where the key is not known until the program runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ... import ops
from ...arrays.items import has_objects, is_mask, numbers, objects, refuse_length, traced_item
from ...arrays.masks import Picked
from ...arrays.protocols import wrapped
from ...engine import Value
from ..errors import refuse
from .heap import is_integers

if TYPE_CHECKING:
    from .indexing import Indexer


def _keys(key: Any) -> tuple[Any, ...]:
    """Each part that can change as an array of objects, and the others as NumPy wants them."""
    parts = key if type(key) is tuple else (key,)
    arrays = [np.asarray(k) if isinstance(k, (list, Value)) else k for k in parts]
    return tuple(numbers(k) if traced_item(k) is None else wrapped(k) for k in arrays)


def _mask(keys: tuple[Any, ...]) -> Any:
    return next((k for k in keys if has_objects(k) and is_mask(k)), None)


def _places(shape: tuple[int, ...], keys: tuple[Any, ...]) -> tuple[list[Any], tuple[int, ...]]:
    """The index on each axis for each item that the keys pick, and the shape of those items.

    NumPy lays them out: it picks from grids that count along each axis, or along a computed key.
    """
    widths = [0 if k is None or k is ... else np.ndim(k) if ops.is_boolean(k) else 1 for k in keys]
    axis, lengths, computed, stand_ins = 0, list(shape), {}, []
    for k, width in zip(keys, widths, strict=True):
        if has_objects(k):
            lengths[axis], computed[axis] = k.size, np.asarray(k).ravel()
        stand_ins.append(np.arange(k.size).reshape(k.shape) if has_objects(k) else k)
        axis += len(shape) - sum(widths) if k is ... else width
    grids = np.broadcast_arrays(*np.indices(lengths, sparse=True))
    picked = [np.asarray(grid[tuple(stand_ins)]) for grid in grids]
    columns = [computed[i][p.ravel()] if i in computed else p.ravel() for i, p in enumerate(picked)]
    return list(zip(*[column.tolist() for column in columns], strict=True)), picked[0].shape


def get(indexer: Indexer, array: Any, key: Any) -> Any:
    keys = _keys(key)
    if (mask := _mask(keys)) is not None:
        if len(keys) > 1 or mask.shape != array.shape:
            refuse_length(mask)
        return indexer.heap.fresh(Picked(array.copy(), mask.copy()))
    if not any(map(has_objects, keys)):
        return array[keys]
    places, shape = _places(array.shape, keys)
    result = wrapped(objects([indexer.get(array, place) for place in places], shape))
    result = result.view(type(array)) if is_integers(array) else result
    if not any(np.ndim(k) for k in keys if not isinstance(k, slice)):
        indexer.tables.note_copy(array, indexer.heap.fresh(result))
    return result if shape else result[()]


def put(indexer: Indexer, array: Any, key: Any, items: Any) -> None:
    keys = _keys(key)
    if not any(map(has_objects, keys)) and id(array) not in indexer.views:
        return indexer.set(array, keys, items)
    if not has_objects(array):
        refuse(
            "an array of plain numbers is written where the inputs say",
            "Write np.where(mask, a, b), or make it with np.zeros_like(x, shape=n).",
        )
    if (mask := _mask(keys)) is None:
        places, shape = _places(array.shape, keys)
        items = np.broadcast_to(items, shape).flatten().tolist()
        for place, item in zip(places, items, strict=True):
            indexer.set(array, place, item)
    elif len(keys) == 1 and mask.shape == array.shape[: mask.ndim]:
        is_row = mask.ndim < array.ndim and not isinstance(items, Picked)
        is_row = is_row and np.ndim(items) <= array.ndim - mask.ndim
        items = items if is_row else Picked(array, mask).in_full(items)
        spread = mask.reshape(mask.shape + (1,) * (array.ndim - mask.ndim))
        indexer.set(array, ..., np.where(spread, items, array))
    else:
        refuse_length(mask)
