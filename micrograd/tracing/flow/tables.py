"""A list or an array that is indexed by a computed number, as one flat table.

Inside a rolled loop its numbers go to memory. A list that the loop writes to is held there until
the loop ends, and meanwhile Python's own list is spoilt.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

from ...core import graph
from ...engine import Value
from ..errors import refuse
from ..steps import Array
from .heap import is_ndarray, is_number
from .paths import Flow, Signal
from .unknowns import Unknown, read

IN_MEMORY = Unknown(
    "this uses a whole list at once, inside a loop that indexes it by a computed number",
    "Read and write its items one by one, as in xs[i], or loop over it with for.",
)


class Retrace(Signal):
    """The loop in `args` must be traced again."""


class Table:
    """The numbers of a list, or of lists of one length, laid flat."""

    def __init__(self, root: Any) -> None:
        self.root, self.is_held = root, False
        self.array: Array | None = None
        self.members: list[tuple[Any, tuple[int, ...]]] = [(root, ())]  # each list, and its place
        self.kinds: list[Any] = []
        self.shape: list[int] = []
        level = self.members
        while level and all(isinstance(x, (list, tuple)) for x, _ in level):
            if len({len(x) for x, _ in level}) > 1:
                _refuse_index("rows of different lengths")
            self.rows, first = level, level[0][0]
            self.shape.append(len(first))
            self.kinds.append(first)
            if not first or is_number(first[0]) or isinstance(first[0], Unknown):
                return
            level = [(x, (*place, i)) for row, place in level for i, x in enumerate(row)]
            self.members = self.members + level
        if not all(is_ndarray(x) and x.shape == level[0][0].shape for x, _ in level):
            _refuse_index(f"items of the type {type(level[0][0]).__name__}")
        self.rows = level
        self.shape += level[0][0].shape
        self.kinds += [level[0][0]] * level[0][0].ndim

    def items(self) -> list[Any]:
        items = [
            x for row, _ in self.rows for x in (row.ravel().tolist() if is_ndarray(row) else row)
        ]
        if not {float, int, Value}.issuperset(map(type, items)):
            items = list(map(read, items))
            if odd := [x for x in items if not is_number(x)]:
                _refuse_index(f"items of the type {type(odd[0]).__name__}")
        return items

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_argument(self) -> bool:
        """If so, its root is a stand-in: see attempts.py."""
        return self.array is not None and self.array.start is not None

    def candidates(self, place: tuple[Any, ...]) -> tuple[Any, list[int]]:
        """The offsets that the place may stand for, and the index that picks among them."""
        index: Any = 0
        offsets = [0]
        for length, i in zip(self.shape, place, strict=True):
            choices = range(length) if isinstance(i, Value) else [i]
            offsets = [k * length + j for k in offsets for j in choices]
            if isinstance(i, Value):
                index = index * length + i if isinstance(index, Value) else i
        return index, offsets

    def offset(self, place: Sequence[Any]) -> Any:
        total = 0
        for length, i in zip(self.shape, place, strict=True):
            total = i if type(total) is int and not total else total * length + i
        return total


def _refuse_index(what: str) -> NoReturn:
    refuse(
        f"an index that depends on the inputs picks among {what}",
        "Keep the numbers in a list, an array, or a list of lists of one length.",
    )


class Tables:
    """Those of one trace. A root is the outermost list of a table."""

    def __init__(self, flow: Flow, began: float) -> None:
        self.flow, self.recorder, self.heap, self.began = flow, flow.recorder, flow.heap, began
        self.loops: list[Any] = []  # the rolled ones that are open
        self.views: dict[int, tuple[Any, Any, tuple[Any, ...]]] = {}  # a row, its root, its place
        self.held: dict[int, tuple[Table, Any]] = {}  # in memory, by root: and for which loop
        self._tables: dict[int, Table] = {}
        self._watched: dict[int, list[Any]] = {}  # the roots that each list is part of
        self._copies: dict[int, list[Any]] = {}  # of each root's rows
        self.weights = 0  # how many have gone to memory
        self.heap.on_change = self._forget

    def start_again(self) -> None:
        self._tables.clear()

    def _forget(self, holder: Any) -> None:
        for root in self._watched.pop(id(holder), ()):
            self._tables.pop(id(root), None)
            self.spoil_copies(root)

    def spoil_copies(self, root: Any) -> None:
        for row in self._copies.pop(id(root), ()):
            if is_ndarray(row):
                row.flags.writeable = True
            self.heap.spoil(row, IN_MEMORY)

    def root_of(self, container: Any) -> Any:
        return self.views.get(id(container), (None, container))[1]

    def note_copy(self, container: Any, part: Any) -> None:
        """On plain numbers `part` would be a view, so neither may change behind the other."""
        self._copies.setdefault(id(self.root_of(container)), []).append(part)
        if is_ndarray(part):
            part.flags.writeable = False

    def of(self, root: Any) -> Table:
        if id(root) in self.held:
            return self.held[id(root)][0]
        if id(root) not in self._tables:
            table = self._tables[id(root)] = Table(root)
            for member, _ in table.members:
                if id(member) in self.held and self.held[id(member)][1]:
                    self.ask_to_hold(root)
                base = member.base if is_ndarray(member) else None
                for holder in (member, base):
                    self._watched.setdefault(id(holder), []).append(root)
        return self._tables[id(root)]

    def in_memory(self, table: Table) -> Array:
        """Its numbers, as an array that can be read from here."""
        if table.array is None or not (table.is_held or self.recorder.has(table.array)):
            table.array = self.recorder.fixed(items := table.items())
            self.weights += sum(
                isinstance(x, Value) and -math.inf < graph.birth(x) < self.began for x in items
            )
        return table.array

    def ask_to_hold(self, root: Any) -> None:
        for loop in self.loops:
            if not self.heap.is_newer(root, loop.start):
                inner = {id(member) for member, _ in Table(root).members}
                loop.in_memory[:] = [*[x for x in loop.in_memory if id(x) not in inner], root]
                raise Retrace(loop)

    def hold(self, loop: Any) -> None:
        """Move the lists that a loop writes to into memory."""
        for root in loop.in_memory:
            table = Table(root)
            if len({id(member) for member, _ in table.members}) < len(table.members):
                _refuse_index("rows that are one and the same list")
            items = table.items()
            table.array, table.is_held = Array(len(items)), True
            self.recorder.fill(table.array, items)
            for row, _ in table.rows:
                self.heap.spoil(self.heap.touch(row), IN_MEMORY)
            self.held[id(root)] = table, loop
            self.views.update((id(x), (x, root, place)) for x, place in table.members)

    def adopt(self, stand_in: Any, start: int) -> None:
        """An argument that stays in memory, with no Value for each of its items."""
        table = Table(stand_in)
        table.array, table.is_held = Array(stand_in.size, is_fixed=True, start=start), True
        self.held[id(stand_in)], self.views[id(stand_in)] = (table, None), (stand_in, stand_in, ())

    def held_by(self, loop: Any) -> frozenset[int]:
        rows = [row for table, by in self.held.values() if by is loop for row, _ in table.rows]
        return frozenset(id(x) for row in rows for x in (row, getattr(row, "base", None)))

    def release(self, loop: Any, with_their_numbers: bool = False) -> None:
        """Give the lists back to Python, with those of any inner loop that was cut short."""
        for key, (table, by) in list(self.held.items()):
            if by is None or (by is not loop and by in self.loops):
                continue
            del self.held[key]
            for member, _ in table.members:
                self.views.pop(id(member), None)
            self.spoil_copies(table.root)
            if with_their_numbers and table.array:
                numbers, width = self.recorder.read(table.array), table.size // len(table.rows)
                for k, (row, _) in enumerate(table.rows):
                    self.heap.put(row, numbers[k * width : (k + 1) * width])
