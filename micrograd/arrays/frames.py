"""Series and frames of Values, which keep their labels and skip their gaps as pandas does."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import ops
from ..core import graph, scope
from ..core.lists import total
from ..core.reals import Node, is_real
from . import protocols
from .items import holds_values


class Row(pd.Series):  # type: ignore[misc]
    """A series with names for labels can also be read by position, as in `x[0]`."""

    def __getitem__(self, key: Any) -> Any:
        by_position = isinstance(key, (int, np.integer)) and self.index.inferred_type == "string"
        return self.iloc[key] if by_position else super().__getitem__(key)


class ValueSeries(Row):
    """pandas would turn the items into floats for a mean, and would not see that one is `nan`."""

    __pandas_priority__ = 3500  # ahead of a Series, and behind a DataFrame

    @property
    def _constructor(self) -> Any:
        return _series

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return ufunc_on_labelled(ufunc, method, inputs, options)

    def to_numpy(self, *args: Any, **options: Any) -> Any:
        return protocols.wrapped(super().to_numpy(*args, **options))

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        is_float = dtype in (float, np.float64, "float", "float64")  # as a Value is already
        return self.copy() if is_float else super().astype(dtype, *args, **options)

    def _present(self, skipna: bool) -> tuple[list[Any], list[Any]]:
        """The items with 0 for each gap, and whether each one counts."""
        items = self.to_numpy().tolist()
        there = [scope.current().run(lambda x=x: x == x) if skipna else True for x in items]
        return [ops.where(c, x, 0.0) for c, x in zip(there, items, strict=True)], there

    def sum(self, axis: Any = None, skipna: bool = True, min_count: int = 0, **_: Any) -> Any:
        items, there = self._present(skipna)
        whole = total(items)
        return ops.where(total(there) < min_count, np.nan, whole) if min_count else whole

    def count(self) -> Any:
        return sum(self._present(skipna=True)[1])

    def fillna(self, value: Any, **options: Any) -> Any:
        if options or not (isinstance(value, Node) or is_real(value)):
            return super().fillna(value, **options)
        pairs = zip(*self._present(skipna=True), strict=True)
        return _series([ops.where(c, x, value) for x, c in pairs], self.index, name=self.name)

    def mean(self, axis: Any = None, skipna: bool = True, **_: Any) -> Any:
        items, there = self._present(skipna)
        return ops.divide(total(items), total(there))

    def var(self, axis: Any = None, skipna: bool = True, ddof: int = 1, **_: Any) -> Any:
        (items, there), mean = self._present(skipna), self.mean(skipna=skipna)
        squares = [ops.where(c, (x - mean) ** 2, 0.0) for c, x in zip(there, items, strict=True)]
        freedom = total(there) - ddof
        return ops.where(freedom > 0, ops.divide(total(squares), freedom), np.nan)

    def std(self, axis: Any = None, skipna: bool = True, ddof: int = 1, **_: Any) -> Any:
        return ops.sqrt(self.var(skipna=skipna, ddof=ddof))


def _series(*args: Any, **options: Any) -> Any:
    series = pd.Series(*args, **options)
    if not holds_values(items := series.to_numpy()):
        return series
    return ValueSeries(_with_gaps(items), series.index, object, series.name)


def labelled(items: Any, axes: Any, name: Any = None) -> Any:
    """A series or a frame of these items."""
    scope.current().note_gaps()
    if len(axes) == 1:
        return _series(np.asarray(items), axes[0], name=name)
    return pd.DataFrame(_with_gaps(items) if holds_values(items) else items, *axes)


def with_gaps(table: Any) -> Any:
    """The same series or frame, with the gaps that are known as floats."""
    if isinstance(table, pd.Series):
        return _series(table)
    return table.apply(lambda column: _with_gaps(column) if column.dtype == object else column)


def _with_gaps(items: Any) -> Any:
    """pandas knows a gap only as a float, so that is what a Value that must be `nan` becomes."""

    def gap(x: Any) -> Any:
        if not isinstance(x, Node) or (number := graph.number(x)) == number:  # type: ignore[arg-type]
            return x
        given = [graph.number(v) for v in graph.inputs(x) if graph.is_constant(v)]  # type: ignore[arg-type]
        return x if scope.trace_of(x) and not np.isnan(given).any() else number

    with np.errstate(all="ignore"):
        return np.frompyfunc(gap, 1, 1)(np.asarray(items))


def ufunc_on_labelled(ufunc: Any, method: str, inputs: Any, options: Any) -> Any:
    scope.current().note_gaps()
    first, *others = [x for x in inputs if isinstance(x, (pd.Series, pd.DataFrame))]
    if others or method != "__call__":  # pandas knows how to align and to reduce
        plain = [pd.Series(x) if isinstance(x, ValueSeries) else x for x in inputs]
        plain = [np.asarray(x) if isinstance(x, (Node, protocols.ValueArray)) else x for x in plain]
        result = getattr(ufunc, method)(*plain, **options)
        return _series(result) if isinstance(result, pd.Series) else result
    items = first.to_numpy()
    if items.dtype == object:  # a column of a nullable type has pd.NA for a gap
        items = np.where(pd.isna(items), np.nan, items)
    bare = [items if x is first else x for x in inputs]
    result = protocols.ufunc_on_values(None, ufunc, method, *bare, **options)
    return labelled(result, first.axes, first.name if first.ndim == 1 else None)
