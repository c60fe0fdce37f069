"""Check a table of cases before anything is learned from it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from micrograd import Value
from micrograd.core.reals import is_a, is_real, real
from micrograd.derivatives import trees

from .. import _columns

_PLAIN, _LARGEST = frozenset((float, int)), sys.float_info.max


class Refusal(ValueError):
    """An error that already says where the fault is."""


class Table:
    """Rows of one shape that hold finite numbers only, from lists, an array or a data frame.

    Each row keeps the form that the user gave it, unless the table is read `as_lists`, which is
    quicker and all the same to our own models. `fitted` has the columns that the model knows.
    """

    def __init__(
        self, data: Any, name: str, fitted: Mapping[str, Any] | None = None, as_lists: bool = True
    ) -> None:
        if isinstance(data, (str, bytes, Mapping, set)) or not isinstance(data, Iterable):
            raise TypeError(
                f"{name} must be a list, array or data frame with a row per case, "
                f"not {type(data).__name__}"
            )
        self.source: Any = list(data) if isinstance(data, Iterator) else data
        self.name, self.fitted, self.as_lists = name, fitted, as_lists
        self._array: Any = None
        self._rows: list[Any] = []
        self._read()

    def _read(self) -> None:
        data, self.columns, self._labels = self.source, [], None
        if not is_a(data, "pandas", "Series") and _columns.names(data):
            data = _columns.in_fitted_order(self.fitted, self.name, data)
            self.columns = list(data.columns)
            self._labels = data.columns if is_a(data, "pandas", "DataFrame") else None
        if is_a(data, "scipy.sparse", "spmatrix", "sparray"):
            data = data.toarray()
        if hasattr(type(data), "__array__"):
            self._array = self._clean_array(trees.as_array(data), ())
        else:
            self._rows = [self._clean(row, (i,)) for i, row in enumerate(data)]
        self.count = len(self._rows if self._array is None else self._array)
        if not self.count:
            raise ValueError(f"{self.name} is empty: there must be at least one row")
        self.first = self.row(0)
        self.form = trees.flatten(self.first, self.name)[1]
        self._check_shapes()

    def refresh(self) -> bool:
        """Read the user's table again. Says whether a callback has changed it, as by shuffling."""
        if self._array is not None:
            before = self._array
            self._read()
            return not sys.modules["numpy"].array_equal(before, self._array)
        with suppress(ValueError):  # rows that are arrays have no one answer
            if self.source == self._rows:
                return False
        self._read()
        return True

    def row(self, index: int) -> Any:
        """One row, which the caller may keep or change."""
        if self._array is None:
            return trees.copied(self._rows[index])
        if self.as_lists:
            return self._array[index].tolist()
        if self._labels is None:
            return self._array[index].copy()
        from micrograd.arrays.frames import Row

        return Row(self._array[index].copy(), self._labels)

    def matrix(self) -> Any:
        """The table as a float64 array of its own, with each row laid flat."""
        import numpy

        source = self._rows if self._array is None else self._array
        if trees.shape_of(self.form) is None:
            source = [trees.flatten(row, self.name)[0] for row in source]
        return numpy.array(source, dtype=float, order="C").reshape(self.count, -1)

    def check_each(self, check: Callable[[float], object]) -> None:
        """Run `check` on every distinct number, and name the place of the first that it refuses."""
        if self._array is not None:
            numbers = self._array.ravel().tolist()
        else:
            numbers = self._rows if self.form is None else trees.flatten(self._rows, self.name)[0]
        for number in dict.fromkeys(numbers):
            try:
                check(number)
            except (ValueError, IndexError) as error:
                place = divmod(numbers.index(number), trees.size(self.form))
                raise Refusal(f"{self._place(place)}: {error}") from None

    def _clean_array(self, array: Any, place: tuple[int, ...]) -> Any:
        """The array with 64-bit numbers. All but a clean numeric one is checked item by item."""
        numpy, kind = sys.modules["numpy"], array.dtype.kind
        if kind in "biuf" and numpy.isfinite(array).all():
            return array.astype({"b": bool, "f": float}.get(kind, "i8"))
        listed = array.astype(str).tolist() if kind in "mM" else array.tolist()
        rows = self._clean(listed, place)
        if not place:
            self._rows, self.first = rows, rows[0] if rows else None
            self.form = trees.flatten(rows[:1], self.name)[1][1][0] if rows else None
            self._check_shapes()
            self._rows = []
        return numpy.array(rows)

    def _clean(self, item: Any, place: tuple[int, ...]) -> Any:
        numbers = item if type(item) in (list, tuple) else (item,)
        if _PLAIN.issuperset(map(type, numbers)) and all(map(_LARGEST.__ge__, map(abs, numbers))):
            return item.copy() if type(item) is list else item  # the usual case, at C speed
        if isinstance(item, Value):
            item = item.data
        if is_real(item):
            number = real(item, self.name)
            if math.isfinite(number):
                whole = isinstance(item, int) or is_a(item, "numpy", "integer")
                is_kept = is_a(item, "numpy", "float64", "int64", "bool_") and not self.as_lists
                return item if is_kept else int(item) if whole else number
        elif isinstance(item, (str, bytes)):
            raise TypeError(
                f"{self._place(place)} is text, {item!r:.40}. Convert numbers with float(), give "
                "each category a number, and leave out any header row."
            )
        elif hasattr(type(item), "__array__") and not is_a(item, "numpy", "generic"):
            item = _columns.in_fitted_order(self.fitted, self.name, item)
            array = self._clean_array(trees.as_array(item), place)
            if is_a(item, "pandas", "Series"):
                from micrograd.arrays.frames import Row

                return Row(array, item.index)
            return array.tolist() if self.as_lists else array
        elif isinstance(item, Iterable) and not isinstance(item, (Mapping, set)):
            items = [self._clean(x, (*place, j)) for j, x in enumerate(item)]
            return trees.like(item, items)
        elif item is not None and type(item).__name__ != "NAType":
            raise TypeError(f"{self._place(place)} must be a real number, not {item!r:.40}")
        problem = "infinite" if is_real(item) and abs(number) == math.inf else "missing"
        raise ValueError(f"{self._place(place)} is {problem} ({item}). Fill it in or drop the row.")

    def _check_shapes(self) -> None:
        rows, kind = self._rows, type(self.first)
        if self.form is None and _PLAIN.issuperset(map(type, rows)):
            return
        is_flat = kind in (list, tuple) and not any(self.form[1])
        for i, row in enumerate(rows):
            is_alike = is_flat and type(row) is kind and len(row) == len(self.first)
            if is_alike and _PLAIN.issuperset(map(type, row)):
                continue
            if not trees.same_shape(form := trees.flatten(row, self.name)[1], self.form):
                raise ValueError(
                    f"{self.name} row {i} is {trees.describe(form)}, but row 0 is "
                    f"{trees.describe(self.form)}. Every row needs the same columns."
                )

    def _place(self, place: tuple[int, ...]) -> str:
        row, *within = place
        column = ".".join(map(str, within)) or "0"
        title = self.columns[within[0]] if within and self.columns else None
        return f"{self.name} row {row}, column {column}" + (
            f" ({title!r})" if isinstance(title, str) else ""
        )


def check_pairing(X: Table, Y: Table) -> None:
    """Rows are paired by position, which must not contradict their labels."""
    if X.count != Y.count:
        raise ValueError(f"X has {X.count} rows but Y has {Y.count}. Give one target per case.")
    if all(is_a(table.source, "pandas", "Series", "DataFrame") for table in (X, Y)):
        ours, theirs = X.source.index, Y.source.index
        if not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                "X and Y have the same labels in their indexes, but in different orders. To pair "
                "the rows by label, pass Y.loc[X.index]. To pair them by position, Y.to_numpy()."
            )
