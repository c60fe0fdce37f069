"""`xs[i]`, where `i` is not known until the program runs, on lists, arrays and lists of lists.

Outside a rolled loop a read is a `take`, and a write is a `where` on each item. Inside one, the
numbers go to memory. A list that the loop writes to lives there until the loop ends.
"""

from __future__ import annotations

import io
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple, cast

from ...core import graph, lists, special
from ...core.reals import is_a
from ...core.scope import current
from ...core.source import SourceLine, user_line
from ...derivatives import trees
from ...engine import Value
from ..conditions import negated, select
from ..errors import refuse
from ..steps import Array
from .heap import is_ndarray, is_number, is_transparent
from .paths import Flow, Signal
from .unknowns import Unknown, read

SHORT = 8  # a list that is no longer stays in registers
WIDE = 64  # a longer row is read only item by item

IN_MEMORY = Unknown(
    "this uses a whole list at once, inside a loop that indexes it by a computed number",
    "Read and write its items one by one, as in xs[i], or loop over it with for.",
)


class Retrace(Signal):
    """The loop in `args` must be traced again."""


class Turns(NamedTuple):
    """What a rolled loop can go over. The count may be a Value."""

    count: Any
    item: Callable[[Any], Any]


class Stream:
    """A `range`, `zip` or the like, which can be unrolled or rolled up."""

    def __init__(self, turns: Turns | None, unrolled: Callable[[], Iterable[Any]]) -> None:
        self.turns, self.unrolled = turns, unrolled

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unrolled())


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

    def offset(self, place: Sequence[Any]) -> Any:
        total = 0
        for length, i in zip(self.shape, place, strict=True):
            total = i if type(total) is int and not total else total * length + i
        return total


def _fancy() -> Any:
    return import_module(".fancy", __package__)  # it needs NumPy


def _refuse_index(what: str) -> None:
    refuse(
        f"an index that depends on the inputs picks among {what}",
        "Keep the numbers in a list, an array, or a list of lists of one length.",
    )


class Indexer:
    def __init__(self, flow: Flow, began: float, has_memory: bool) -> None:
        self.has_memory = has_memory  # as the program has, if some loop in it is rolled up
        self.flow, self.recorder, self.heap, self.began = flow, flow.recorder, flow.heap, began
        self.loops: list[Any] = []  # the rolled ones that are open
        self.views: dict[int, tuple[Any, Any, tuple[Any, ...]]] = {}  # a row, its root, its place
        self.held: dict[int, tuple[Table, Any]] = {}  # in memory, by root: and for which loop
        self._tables: dict[int, Table] = {}
        self._watched: dict[int, list[Any]] = {}  # the roots that each list is part of
        self._copies: dict[int, list[Any]] = {}  # of each root's rows
        self._safe: dict[Any, tuple[Any, ...]] = {}
        self.advanced: dict[int, tuple[Any, SourceLine | None]] = {}
        self.weights = 0  # how many have gone to memory
        self.on_write_to_an_argument: Callable[[Any], None] = lambda root: None
        self.heap.on_change = self._forget

    def start_again(self) -> None:
        """The steps so far were dropped, and with them the arrays and the checks."""
        self._tables.clear()
        self._safe.clear()

    def _forget(self, holder: Any) -> None:
        for root in self._watched.pop(id(holder), ()):
            self._tables.pop(id(root), None)
            self._spoil_copies(root)

    def _spoil_copies(self, root: Any) -> None:
        for row in self._copies.pop(id(root), ()):
            if is_ndarray(row):
                row.flags.writeable = True
            self.heap.spoil(row, IN_MEMORY)

    def note_copy(self, container: Any, part: Any) -> None:
        """On plain numbers `part` would be a view, so neither may change behind the other."""
        root = self.views.get(id(container), (None, container))[1]
        self._copies.setdefault(id(root), []).append(part)
        if is_ndarray(part):
            part.flags.writeable = False

    def _table(self, root: Any) -> Table:
        if id(root) in self.held:
            return self.held[id(root)][0]
        if id(root) not in self._tables:
            table = self._tables[id(root)] = Table(root)
            for member, _ in table.members:
                if id(member) in self.held and self.held[id(member)][1]:
                    self._ask_to_hold(root)
                base = member.base if is_ndarray(member) else None
                for holder in (member, base):
                    self._watched.setdefault(id(holder), []).append(root)
        return self._tables[id(root)]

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
            is_fine = (i >= (-length if from_the_end else 0)) & (i < length)
            is_fine = is_fine if bounds else is_fine & (special.floor(i) == i)
            problem = (
                f"index {i:g} is not a whole number from {-length * from_the_end} to {length - 1}"
            )
            if not length:
                raise IndexError(problem)
            flow.check(negated(is_fine), IndexError(problem))
            safe = select(
                is_fine, select(i < 0, i + length, i) if low < 0 and from_the_end else i, 0
            )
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
        table = self._table(root)
        if len(place) + len(keys) > len(table.shape):
            raise IndexError("too many indices")
        return table, (*place, *map(self.index, keys, table.shape[len(place) :]))

    def get(self, container: Any, key: Any, in_passing: bool = False) -> Any:
        if self._picks_several(container, key):
            return _fancy().get(self, container, key)
        if not (found := self._locate(container, key)):
            return container[key]
        table, place = found
        if len(place) == len(table.shape):
            return self._read(table, place)
        if not (is_ndarray(table.root) or any(isinstance(i, Value) for i in place)):
            return container[key]
        shape, like = table.shape[len(place) :], table.kinds[len(place)]
        is_read = isinstance(like, tuple) or not (
            in_passing or (self.loops and math.prod(shape) > WIDE)
        )
        if is_ndarray(like):
            places = [(*place, *rest) for rest in itertools.product(*map(range, shape))]
            items = [self._read(table, p) if is_read else self._unread(table) for p in places]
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
            self.note_copy(table.root, row)
        return row

    def _unread(self, table: Table) -> Any:
        is_argument = table.array is not None and table.array.start is not None
        return table.root.flat[0] if is_argument else IN_MEMORY

    def _read(self, table: Table, place: tuple[Any, ...]) -> Any:
        is_numpys = is_ndarray(table.kinds[-1])
        if not table.is_held:
            if not (self.has_memory or self.loops) or math.prod(table.shape) <= SHORT:
                index, candidates = self._candidates(table, place)
                items = table.items()
                picked = [items[k] for k in candidates]
                number = lists.lookup(index, *picked) if picked[1:] else picked[0]
                return self._like(number, picked, is_numpys)
            if table.array is None or not self.recorder.has(table.array):
                table.array = self.recorder.fixed(items := table.items())
                self.weights += sum(
                    isinstance(x, Value) and -math.inf < graph.birth(x) < self.began for x in items
                )
        assert table.array
        return self._like(self.recorder.load(table.array, table.offset(place)), (), is_numpys)

    def _like(self, number: Any, picked: Sequence[Any], is_numpys: bool) -> Any:
        if isinstance(number, Value):
            if picked and all(type(x) is int for x in picked):
                self.recorder.declare(number, (min(picked), max(picked)))
            if is_numpys:
                current().note_numpy([number])
        return number

    def _candidates(self, table: Table, place: tuple[Any, ...]) -> tuple[Any, list[int]]:
        """The offsets that the place may stand for, and the index that picks among them."""
        index: Any = 0
        offsets = [0]
        for length, i in zip(table.shape, place, strict=True):
            choices = range(length) if isinstance(i, Value) else [i]
            offsets = [k * length + j for k in offsets for j in choices]
            if isinstance(i, Value):
                index = index * length + i if isinstance(index, Value) else i
        return index, offsets

    def set(self, container: Any, key: Any, number: Any) -> None:
        is_several = self._picks_several(container, key)
        found = None if is_several else self._locate(container, key)
        is_part = len(found[1]) < len(found[0].shape) if found else id(container) in self.views
        if is_several or (is_part and is_ndarray(container)):
            return _fancy().put(self, container, key, number)  # type: ignore[no-any-return]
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
            self.on_write_to_an_argument(table.root)
            self.recorder.store(table.array, number, table.offset(place), self.flow.mask)
            self._spoil_copies(table.root)
            return
        if math.prod(table.shape) > SHORT:
            self._ask_to_hold(table.root)
        index, candidates = self._candidates(table, place)
        width = math.prod(table.shape) // len(table.rows)
        for k, offset in enumerate(candidates):
            row = self.heap.touch(table.rows[offset // width][0])
            flat = row.flat if is_ndarray(row) else row
            flat[offset % width] = select(index == k, number, read(flat[offset % width]))

    def _ask_to_hold(self, root: Any) -> None:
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
            self._spoil_copies(table.root)
            if with_their_numbers and table.array:
                numbers, width = (
                    self.recorder.read(table.array),
                    table.array.size // len(table.rows),
                )
                for k, (row, _) in enumerate(table.rows):
                    self.heap.put(row, numbers[k * width : (k + 1) * width])

    def turns(self, items: Any) -> Turns | None:
        if isinstance(items, Stream):
            return items.turns
        if is_a(items, "pandas", "Series"):
            items = items.tolist()
        if isinstance(items, range):
            return Turns(len(items), lambda turn: stepped(items.start, items.step, turn))
        if type(items) in (list, tuple) or (is_ndarray(items) and items.ndim):
            return Turns(self.flow.length(items), lambda turn: self.get(items, turn))
        return None

    def each(self, items: Any) -> Iterator[Any]:
        if id(items) not in self.views:
            if isinstance(items, Iterator) and not isinstance(items, Stream):
                self.consume(items)
            return cast("Iterator[Any]", iter(items))
        return (self.get(items, i) for i in range(len(items)))

    def advance(self, thing: Any) -> None:
        """It moves on out of sight. If the next run has the same object, it outlives a call."""
        if not isinstance(thing, io.IOBase) and id(thing) not in self.advanced:
            self.advanced[id(thing)] = thing, user_line()

    def consume(self, iterator: Any) -> None:
        """An iterator cannot be put back, or go on by itself in a compiled loop."""
        self.advance(iterator)
        if self.flow.is_conditional and any(
            not self.heap.is_newer(iterator, s) for s in self.heap.snapshots[1:]
        ):
            refuse(
                f"a {type(iterator).__name__} is advanced on some paths only",
                "Make a list of its items beforehand, and index that.",
            )


def stepped(start: Any, step: Any, turn: Any) -> Any:
    moved = turn if type(step) is int and step == 1 else step * turn
    return moved if type(start) is int and not start else start + moved
