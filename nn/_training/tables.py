"""Check a table of cases once, before anything is learned from it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from micrograd import Value
from micrograd.core.reals import is_real, real
from micrograd.derivatives import trees

_PLAIN, _LARGEST = frozenset((float, int)), sys.float_info.max


class Refusal(ValueError):
    """An error that already says where the fault is."""


class Table:
    """Rows of one shape that hold finite numbers only, from lists, an array or a data frame."""

    def __init__(self, data: Any, name: str) -> None:
        self.name = name
        self.columns = list(getattr(data, "columns", ()))
        self._array: Any = None
        self._last_rows: list[Any] = []
        if hasattr(data, "toarray"):  # a sparse matrix
            data = data.toarray()
        if hasattr(data, "__array__"):
            data = self._try_array(trees.as_array(data))
        if self._array is None:
            if isinstance(data, (str, bytes, Mapping, set)) or not isinstance(data, Iterable):
                raise TypeError(
                    f"{name} must be a list, array or data frame with a row per case, "
                    f"not {type(data).__name__}"
                )
            self.rows = [self._clean(row, (i,)) for i, row in enumerate(data)]
        self.count = len(data) if self._array is not None else len(self.rows)
        if not self.count:
            raise ValueError(f"{name} is empty: there must be at least one row")
        self.first = self.row(0)
        self.form = trees.flatten(self.first, name)[1]
        if self._array is None:
            self._check_shapes()

    @cached_property
    def rows(self) -> list[Any]:
        """Each row as a number or nested lists. Whole numbers stay ints, to serve as indices."""
        return self._array.tolist()  # type: ignore[no-any-return]

    def row(self, index: int) -> Any:
        """One row, which the caller may keep or change."""
        return _copy(self.rows[index]) if self._array is None else self._array[index].tolist()

    def matrix(self) -> Any:
        """The table as a float64 array, with each row laid flat."""
        import numpy

        source = self.rows if self._array is None else self._array
        if _is_ragged(self.form):
            source = [trees.flatten(row, self.name)[0] for row in source]
        return numpy.ascontiguousarray(source, dtype=float).reshape(self.count, -1)

    def may_have_changed(self) -> bool:
        """False if the rows are sure to be as they were at the last call."""
        if self._array is not None:
            return True
        if changed := self.rows != self._last_rows:
            self._last_rows = _copy(self.rows)
        return changed

    def check_each(self, check: Callable[[float], object]) -> None:
        """Run `check` on every distinct number, and name the place of the first that it refuses."""
        if self._array is not None:
            numbers = self._array.ravel().tolist()
        else:
            numbers = self.rows if self.form is None else trees.flatten(self.rows, self.name)[0]
        for number in dict.fromkeys(numbers):
            try:
                check(number)
            except (ValueError, IndexError) as error:
                place = divmod(numbers.index(number), trees.size(self.form))
                raise Refusal(f"{self._place(place)}: {error}") from None

    def _try_array(self, array: Any) -> Any:
        """Keep a clean numeric array as it is. Anything else goes on to be checked item by item."""
        numeric = array.ndim and array.dtype.kind in "biuf"
        if numeric and sys.modules["numpy"].isfinite(array).all():
            self._array = array
            return array
        return array.astype(str).tolist() if array.dtype.kind in "mM" else array.tolist()

    def _clean(self, item: Any, place: tuple[int, ...]) -> Any:
        numbers = item if type(item) is list else (item,)
        if _PLAIN.issuperset(map(type, numbers)) and all(map(_LARGEST.__ge__, map(abs, numbers))):
            return item  # the usual case, checked at C speed
        if isinstance(item, Value):
            item = item.data
        elif hasattr(item, "tolist"):  # an array, a series or a tensor
            item = item.tolist()
        if is_real(item):
            number = real(item, self.name)
            if math.isfinite(number):
                return int(item) if hasattr(item, "__index__") else number
        elif isinstance(item, (str, bytes)):
            raise TypeError(
                f"{self._place(place)} is text, {item!r:.40}. Convert numbers with float(), give "
                "each category a number, and leave out any header row."
            )
        elif isinstance(item, Iterable) and not isinstance(item, (Mapping, set)):
            return [self._clean(x, (*place, j)) for j, x in enumerate(item)]
        elif item is not None and type(item).__name__ != "NAType":
            raise TypeError(f"{self._place(place)} must be a real number, not {item!r:.40}")
        problem = "infinite" if is_real(item) and abs(number) == math.inf else "missing"
        raise ValueError(f"{self._place(place)} is {problem} ({item}). Fill it in or drop the row.")

    def _check_shapes(self) -> None:
        flat = self.form is not None and not any(self.form[1])
        if self.form is None and list not in map(type, self.rows):
            return
        for i, row in enumerate(self.rows):
            if (
                flat
                and type(row) is list
                and len(row) == len(self.first)
                and list not in map(type, row)
            ):
                continue
            if (form := trees.flatten(row, self.name)[1]) != self.form:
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


def _copy(row: Any) -> Any:
    return [_copy(x) if type(x) is list else x for x in row] if type(row) is list else row


def _is_ragged(form: trees.Form) -> bool:
    return form is not None and (len(set(form[1])) > 1 or any(map(_is_ragged, form[1][:1])))
