"""Check a table of cases before anything is learned from it."""

from __future__ import annotations

import math
import struct
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from micrograd import Value
from micrograd.core.reals import are_misaligned, is_a, is_real, real
from micrograd.derivatives import trees

from .. import _columns

_PLAIN, _LARGEST = frozenset((float, int)), sys.float_info.max


class Refusal(ValueError):
    """An error that already says where the fault is."""


class Table:
    """Rows that hold finite numbers only, from lists, an array or a data frame.

    Each row keeps the form that the user gave it, unless the table is read `as_lists`, which is
    quicker and all the same to our own models. `fitted` has the columns that the model knows,
    and a table that `selects` leaves out any others.
    """

    def __init__(
        self,
        data: Any,
        name: str,
        fitted: Mapping[str, Any] | None = None,
        as_lists: bool = True,
        selects: bool = True,
    ) -> None:
        if isinstance(data, (str, bytes, Mapping, set)) or not isinstance(data, Iterable):
            raise TypeError(
                f"{name} must be a list, array or data frame with a row per case, "
                f"not {type(data).__name__}"
            )
        self.source: Any = list(data) if isinstance(data, Iterator) else data
        self.name, self.fitted, self.as_lists, self.selects = name, fitted, as_lists, selects
        self._read()

    def _read(self) -> None:
        data, self.columns, self._labels = self.source, [], None
        self._array: Any = None
        self._rows: list[Any] = []
        if not is_a(data, "pandas", "Series") and _columns.names(data):
            data = self._in_fitted_order(data)
            self.columns = list(data.columns)
            self._labels = data.columns if is_a(data, "pandas", "DataFrame") else None
        if is_a(data, "scipy.sparse", "spmatrix", "sparray"):
            data = data.toarray()
        if hasattr(type(data), "__array__"):
            array = _as_array(data)
            if not array.ndim:
                raise TypeError(f"{self.name} must have a row per case, but it is one number")
            self._array = _if_clean(array)
            if self._array is None:
                self._rows = self._clean(_listed(array), ())
        else:
            self._rows = [self._clean(row, (i,)) for i, row in enumerate(data)]
        self.count = len(self._rows if self._array is None else self._array)
        if not self.count:
            raise ValueError(f"{self.name} is empty: there must be at least one row")
        self.first = self.row(0)
        numbers, self.form = trees.flatten(self.first, self.name)
        self.sizes = [len(numbers)]  # of each shape
        self._sort_by_shape()
        if self._rows and hasattr(type(data), "__array__") and not self.kinds:
            self._array, self._rows = sys.modules["numpy"].array(self._rows), []
            self.first = self.row(0)
            self.form = trees.flatten(self.first, self.name)[1]

    def _in_fitted_order(self, data: Any) -> Any:
        return _columns.in_fitted_order(self.fitted, self.name, data, self.selects)

    def refresh(self) -> bool:
        """Read the user's table again. Says whether a callback has changed it, as by shuffling."""
        if self._array is not None:
            before = self._array
            self._read()
            return not sys.modules["numpy"].array_equal(before, self._array)
        with suppress(ValueError):  # rows that are arrays have no one answer
            if isinstance(self.source, Sequence) and list(self.source) == self._rows:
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

    def matrix(self, rows: Sequence[int] | None = None) -> Any:
        """The table, or some rows of one shape, as a float64 array with each row laid flat."""
        import numpy

        source = self._rows if self._array is None else self._array
        if rows is None or len(rows) == self.count:
            self.check_one_shape()
        else:
            source = [source[i] for i in rows]
        if self._array is None and (self.kinds or trees.shape_of(self.form) is None):
            source = [trees.flatten(row, self.name)[0] for row in source]
        array = numpy.ascontiguousarray(source, dtype=float)
        return array.reshape(len(array), array.size // len(array))

    def check_one_shape(self) -> None:
        if self.kinds:
            self._refuse_shape(self.kinds.index(1), "Every row needs the same columns.")

    def check_each(self, check: Callable[[float], object]) -> None:
        """Run `check` on every distinct number, and name the place of the first that it refuses."""
        numbers = self._numbers()
        for number in dict.fromkeys(numbers):
            try:
                check(number)
            except (ValueError, IndexError) as error:
                row, column = 0, numbers.index(number)
                while column >= (size := self.sizes[self.kinds[row] if self.kinds else 0]):
                    row, column = row + 1, column - size
                raise Refusal(f"{self._place((row, column))}: {error}") from None

    def checksum(self, start: int) -> int:
        """The CRC of its numbers as float64, whatever they came in."""
        if self._array is not None:
            return zlib.crc32(self.matrix(), start)
        numbers = self._numbers()
        return zlib.crc32(struct.pack(f"{len(numbers)}d", *numbers), start)

    def _numbers(self) -> list[Any]:
        if self._array is not None:
            return self._array.ravel().tolist()  # type: ignore[no-any-return]
        if not self.kinds and type(self.first) in (list, tuple) and not any(self.form[1]):
            return list(chain.from_iterable(self._rows))
        return self._rows if self.form is None else trees.flatten(self._rows, self.name)[0]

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
            given = _as_array(item := self._in_fitted_order(item))
            if (array := _if_clean(given)) is None:
                array = sys.modules["numpy"].array(self._clean(_listed(given), place))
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

    def _sort_by_shape(self) -> None:
        """If the rows have several shapes, number those, and list the `kinds` of the rows."""
        rows, kind, forms = self._rows, type(self.first), {self.form: 0}
        self.kinds: list[int] = []
        if self.form is None and _PLAIN.issuperset(map(type, rows)):
            return
        is_flat, kinds = kind in (list, tuple) and not any(self.form[1]), [0] * len(rows)
        for i, row in enumerate(rows):
            is_alike = is_flat and type(row) is kind and len(row) == len(self.first)
            if is_alike and _PLAIN.issuperset(map(type, row)):
                continue
            if trees.same_shape(form := trees.flatten(row, self.name)[1], self.form):
                continue
            size, is_named = trees.size(form), trees.names(form) and trees.names(self.form)
            if None in (form, self.form) or (is_named and size == self.sizes[0]):
                self._refuse_shape(i, "Rows may differ in length, but not in kind or in names.")
            kinds[i] = forms.setdefault((form, str(trees.names(form))), len(forms))
            self.kinds, self.sizes[kinds[i] : kinds[i] + 1] = kinds, [size]

    def _refuse_shape(self, row: int, fix: str) -> None:
        raise ValueError(
            f"{self.name} row {row} is {trees.describe(trees.flatten(self._rows[row], '')[1])}, "
            f"but row 0 is {trees.describe(self.form)}. {fix}"
        )

    def _place(self, place: tuple[int, ...]) -> str:
        row, *within = place
        column = ".".join(map(str, within)) or "0"
        title = self.columns[within[0]] if within and self.columns else None
        return f"{self.name} row {row}, column {column}" + (
            f" ({title!r})" if isinstance(title, str) else ""
        )


def _as_array(data: Any) -> Any:
    if is_a(data, "torch", "Tensor"):  # just its numbers, as with a Value
        data = (data.double() if data.is_floating_point() else data).detach().cpu()
    return trees.as_array(data)


def _if_clean(array: Any) -> Any:
    """A copy with 64-bit numbers, or None if the array must be checked item by item."""
    kind = array.dtype.kind
    if kind in "biuf" and sys.modules["numpy"].isfinite(array).all():
        kind = "f" if kind == "u" and array.max(initial=0) >= 2.0**63 else kind  # too large for i8
        return array.astype({"b": bool, "f": float}.get(kind, "i8"), order="C")
    return None


def _listed(array: Any) -> Any:
    return (array.astype(str) if array.dtype.kind in "mM" else array).tolist()


def by_shape(*tables: Table) -> list[Sequence[int]]:
    """The numbers of the rows, in groups that have one shape in each table."""
    if not any(table.kinds for table in tables):
        return [range(tables[0].count)]
    groups: dict[Any, list[int]] = {}
    for row, kinds in enumerate(zip(*[t.kinds for t in tables if t.kinds], strict=True)):
        groups.setdefault(kinds, []).append(row)
    return list(groups.values())


class Cases:
    """Inputs and their targets."""

    def __init__(self, X: Table, Y: Table) -> None:
        self.X, self.Y = X, Y

    @property
    def count(self) -> int:
        return self.X.count

    def row(self, index: int) -> tuple[Any, Any]:
        return self.X.row(index), self.Y.row(index)

    def checksum(self, text: str) -> int:
        return self.Y.checksum(self.X.checksum(zlib.crc32(text.encode())))

    def check_pairing(self) -> None:
        """Rows are paired by position, which must not contradict their labels."""
        X, Y = self.X, self.Y
        if X.count != Y.count:
            raise ValueError(
                f"{X.name} has {X.count} rows but {Y.name} has {Y.count}. Give one target per case."
            )
        if are_misaligned(X.source, Y.source):
            raise ValueError(
                f"{X.name} and {Y.name} have the same labels in their indexes, but in different "
                "orders. To pair the rows by label, pass Y.loc[X.index]. To pair them by position, "
                "Y.to_numpy()."
            )
