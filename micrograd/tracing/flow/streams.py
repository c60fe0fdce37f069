"""What a loop goes over: item after item if it is unrolled, or by the number of the turn."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

from ...core.reals import is_a
from ...core.source import SourceLine, user_line
from ..errors import refuse
from .heap import is_ndarray
from .indexing import Indexer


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


class Streams:
    """The lists, arrays and iterators that one trace loops over."""

    def __init__(self, indexer: Indexer) -> None:
        self.indexer, self.flow = indexer, indexer.flow
        self.advanced: dict[int, tuple[Any, SourceLine | None]] = {}

    def turns(self, items: Any) -> Turns | None:
        if isinstance(items, Stream):
            return items.turns
        if is_a(items, "pandas", "Series"):
            items = items.tolist()
        if isinstance(items, range):
            return Turns(len(items), lambda turn: stepped(items.start, items.step, turn))
        if type(items) in (list, tuple) or (is_ndarray(items) and items.ndim):
            return Turns(self.flow.length(items), lambda turn: self.indexer.get(items, turn))
        return None

    def each(self, items: Any) -> Iterator[Any]:
        if id(items) not in self.indexer.tables.views:
            if isinstance(items, Iterator) and not isinstance(items, Stream):
                self.consume(items)
            return cast("Iterator[Any]", iter(items))
        return (self.indexer.get(items, i) for i in range(len(items)))

    def advance(self, thing: Any) -> None:
        """It moves on out of sight. If the next run has the same object, it outlives a call."""
        if not isinstance(thing, io.IOBase) and id(thing) not in self.advanced:
            self.advanced[id(thing)] = thing, user_line()

    def consume(self, iterator: Any) -> None:
        """An iterator cannot be put back, or go on by itself in a compiled loop."""
        self.advance(iterator)
        if self.flow.is_conditional and any(
            not self.flow.heap.is_newer(iterator, s) for s in self.flow.heap.snapshots[1:]
        ):
            refuse(
                f"a {type(iterator).__name__} is advanced on some paths only",
                "Make a list of its items beforehand, and index that.",
            )


def stepped(start: Any, step: Any, turn: Any) -> Any:
    moved = turn if type(step) is int and step == 1 else step * turn
    return moved if type(start) is int and not start else start + moved
