"""`xs[i]`, where `i` is not known until the program runs, on lists, arrays and lists of lists.

Outside a rolled loop a read is a `take`, and a write is a `where` on each item. Inside one, they
are a load and a store: see tables.py.
"""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

from ...core import lists, special
from ...core.reals import is_a
from ...core.scope import current
from ...derivatives import trees
from ...engine import Value
from ..conditions import negated, select
from ..errors import refuse
from .heap import is_integers, is_ndarray, is_number, is_transparent
from .tables import IN_MEMORY, Table, Tables
from .unknowns import read

SHORT = 8  # a list that is no longer stays in registers
WIDE = 64  # a longer row is read only item by item


class Indexer:
    """The program `has_memory` if some loop in it is rolled up."""

    def __init__(self, tables: Tables, has_memory: bool) -> None:
        self.tables, self.views, self.has_memory = tables, tables.views, has_memory
        self.flow, self.recorder, self.heap = tables.flow, tables.recorder, tables.heap
        self._safe: dict[Any, tuple[Any, ...]] = {}  # indices that have been checked

    def start_again(self) -> None:
        """The steps so far were dropped, and with them the arrays and the checks."""
        self.tables.start_again()
        self._safe.clear()

    def index(self, i: Any, length: int, from_the_end: bool = True) -> Any:
        """`i`, checked. Where it is out of range on a path that is not taken, it is 0."""
        flow, recorder = self.flow, self.recorder
        if not flow.is_unknown(i):
            return range(length)[operator.index(int(i) if isinstance(i, Value) else i)]
        low, high = (bounds := recorder.bounds(i)) or (-math.inf, math.inf)
        if low >= 0 and high < length:
            return i
        key = id(i), length, from_the_end, id(flow.mask), id(recorder.blocks[-1])
        if key not in self._safe:
            least = -length if from_the_end else 0
            is_fine = (i >= least) & (i < length)
            is_fine = is_fine if bounds else is_fine & (special.floor(i) == i)
            problem = f"index {i:g} is not a whole number from {least} to {length - 1}"
            if not length:
                raise IndexError(problem)
            flow.check(negated(is_fine), IndexError(problem))
            from_the_start = select(i < 0, i + length, i) if low < 0 and from_the_end else i
            safe = select(is_fine, from_the_start, 0)
            recorder.declare(safe, (0, length - 1))
            self._safe[key] = safe, i, flow.mask, recorder.blocks[-1]
        return self._safe[key][0]

    def _picks_several(self, container: Any, key: Any) -> bool:
        """Whether a computed index stands in an array or a list, or beside a slice."""
        keys = key if type(key) is tuple else (key,)
        if all(map(is_number, keys)) or not is_ndarray(container):
            return False
        return any(
            k.dtype == object
            if is_ndarray(k)
            else any(map(self.flow.is_unknown, k if type(k) is list else [k]))
            for k in keys
        )

    def _locate(self, container: Any, key: Any) -> tuple[Table, tuple[Any, ...]] | None:
        """The table and the place in it, unless Python can do the indexing itself."""
        keys = key if type(key) is tuple and is_ndarray(container) else (key,)
        view = self.views.get(id(container))
        is_sequence = isinstance(container, (list, tuple)) or is_ndarray(container)
        if not (view or (is_sequence and any(map(self.flow.is_unknown, keys)))):
            return None
        if not all(map(is_number, keys)):
            return None
        _, root, place = view or (None, container, ())
        table = self.tables.of(root)
        if len(place) + len(keys) > len(table.shape):
            raise IndexError("too many indices")
        return table, (*place, *map(self.index, keys, table.shape[len(place) :]))

    def _by_position(self, container: Any, key: Any) -> Any:
        """pandas takes no computed position, but the array behind a series does."""
        is_iloc = is_a(container, "pandas.core.indexing", "_iLocIndexer")
        if not (
            is_iloc or (type(key) is slice and is_a(container, "pandas", "Series", "DataFrame"))
        ):
            return container
        keys = key if type(key) is tuple else (key,)
        parts = [x for k in keys for x in ((k.start, k.stop, k.step) if type(k) is slice else (k,))]
        if not any(map(self.flow.is_unknown, parts)):
            return container
        if not (is_iloc and container.obj.ndim == len(keys) == len(parts)):
            refuse(
                "which rows of a series or frame are taken depends on the inputs",
                "Read one number at a time, as in column.iloc[i], or weigh all of them by a mask, "
                "as in np.where(np.arange(len(column)) < n, column, 0).",
            )
        return container.obj.to_numpy()

    def get(self, container: Any, key: Any, in_passing: bool = False) -> Any:
        if self._picks_several(container, key):
            from . import fancy  # which needs NumPy

            return fancy.get(self, container, key)
        container = self._by_position(container, key)
        if not (found := self._locate(container, key)):
            return container[key]
        table, place = found
        if len(place) == len(table.shape):
            return self._read(table, place)
        if not (is_ndarray(table.root) or any(isinstance(i, Value) for i in place)):
            return container[key]
        shape, like = table.shape[len(place) :], table.kinds[len(place)]
        is_wide = self.tables.loops and math.prod(shape) > WIDE
        is_read = isinstance(like, tuple) or not (in_passing or is_wide)
        if is_ndarray(like):
            places = [(*place, *rest) for rest in itertools.product(*map(range, shape))]
            unread = table.root.flat[0] if table.is_argument else IN_MEMORY
            items = [self._read(table, p) if is_read else unread for p in places]
            row = trees.unflatten((trees.ARRAY, tuple(shape)), items)
            self.heap.fresh(row.base)
        else:
            row = [IN_MEMORY] * shape[0]
            self.views[id(row)] = row, table.root, place
            if is_read:
                row[:] = [self.get(row, i) for i in range(shape[0])]
            if isinstance(like, tuple):
                return trees.like(like, row)
        self.views[id(self.heap.fresh(row))] = row, table.root, place
        if is_read:
            self.tables.note_copy(table.root, row)
        return row

    def _read(self, table: Table, place: tuple[Any, ...]) -> Any:
        if table.is_held or ((self.has_memory or self.tables.loops) and table.size > SHORT):
            number = self.recorder.load(self.tables.in_memory(table), table.offset(place))
        else:
            (index, offsets), items = table.candidates(place), table.items()
            picked = [items[k] for k in offsets]
            number = lists.lookup(index, *picked) if picked[1:] else picked[0]
            if all(type(x) is int for x in picked):
                self.recorder.declare(number, (min(picked), max(picked)))
        if isinstance(number, Value) and is_ndarray(table.kinds[-1]):
            current().note_numpy([number])
        return number

    def set(self, container: Any, key: Any, number: Any) -> None:
        if is_integers(root := self.tables.root_of(container)):
            number = root.as_items(number)
        is_several = self._picks_several(container, key)
        found = None if is_several else self._locate(container, key)
        is_part = len(found[1]) < len(found[0].shape) if found else id(container) in self.views
        if is_several or (is_part and is_ndarray(container)):
            from . import fancy

            return fancy.put(self, container, key, number)
        if not found:
            if self.flow.is_conditional and not is_transparent(container):
                refuse(
                    f"a {type(container).__name__} is written to on some paths only",
                    "Collect the numbers in a list, and make it from that afterwards.",
                )
            self.heap.touch(container)[key] = number
            return
        table, place = found
        number = read(number)
        if len(place) < len(table.shape) or not is_number(number):
            refuse("only a number can be written at a computed index", "Write each item by itself.")
        if isinstance(table.kinds[-1], tuple):
            raise TypeError("'tuple' object does not support item assignment")
        if any(is_ndarray(row) and row.dtype != object for row, _ in table.rows):
            refuse("an array of floats is written at a computed index", "Give it dtype=object.")
        if table.is_held:
            assert table.array
            if table.is_argument:
                table.root.flat[0].use()  # it cannot be written to, so the trace starts again
            self.recorder.store(table.array, number, table.offset(place), self.flow.mask)
            self.tables.spoil_copies(table.root)
            return
        if table.size > SHORT:
            self.tables.ask_to_hold(table.root)
        index, candidates = table.candidates(place)
        width = table.size // len(table.rows)
        for k, offset in enumerate(candidates):
            row = self.heap.touch(table.rows[offset // width][0])
            flat = row.flat if is_ndarray(row) else row
            flat[offset % width] = select(index == k, number, read(flat[offset % width]))
