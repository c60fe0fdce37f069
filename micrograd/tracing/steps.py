"""What a graph alone cannot say: loops, memory, and errors that depend on the inputs.

A traced program is a list of steps. Arithmetic stays in the graph, where it has no order: it is
done wherever a step needs it. A branch is no step at all. Both of its sides are traced, with a mask
on each write, and `where` joins their results.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.op import Op

WRITES = ("store", "add", "fill", "add all")
SOURCE = Op("source", lambda: 1.0, lambda out: (), arity=0)
"""The op of a number that a step gives: one that is loaded, or the turn of a loop."""


@dataclass(eq=False)
class Array:
    """Numbers in memory. A variable that a loop changes is an array of one."""

    size: int  # 0 for a stack, which grows
    is_fixed: bool = False  # filled once, and then only read
    is_flag: bool = False  # says whether a gradient has reached the numbers of another array
    numbers: Any = None  # if it is constant
    start: int | None = None  # its place among the program's inputs, if it is an argument


@dataclass(eq=False)
class Step:
    """Operands and results are Values while tracing, and nodes of the flat graph afterwards.

    kind         operands             results
    load         index                the number
    store, add   index, number, mask
    fill         a number per item                 (or none, for the `numbers` of `source`)
    add all      a number per item
    read                              a number per item
    loop         the most turns       the turn     (it also ends when its `array` holds 0)
    check        whether to raise `error`, and the numbers that its message shows
    """

    kind: str
    array: Any = None
    operands: Sequence[Any] = ()
    results: Sequence[Any] = ()
    body: list[Step] = field(default_factory=list)
    source: Array | None = None
    error: Any = None

    def mapped(self, f: Callable[[Any], Any]) -> Step:
        operands, results = list(map(f, self.operands)), list(map(f, self.results))
        return replace(
            self, operands=operands, results=results, body=[s.mapped(f) for s in self.body]
        )


def each_step(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps in order, each loop before its body."""
    for step in steps:
        yield step
        yield from each_step(step.body)


def nodes_of(steps: Iterable[Step]) -> list[Any]:
    return [node for step in each_step(steps) for node in (*step.operands, *step.results)]


def constants_of(steps: Iterable[Step]) -> list[bytes]:
    arrays = dict.fromkeys(step.source or step.array for step in each_step(steps))
    return [struct.pack(f"{a.size}d", *a.numbers) for a in arrays if a and a.numbers is not None]


def reachable(starts: Iterable[Any], neighbours: Callable[[Any], Iterable[Any]]) -> set[Any]:
    """The starts, their neighbours, and so on: nodes, arrays or steps."""
    found = set(waiting := list(starts))
    for thing in waiting:
        for other in neighbours(thing):
            if other not in found:
                found.add(other)
                waiting.append(other)
    return found


def has_memory(steps: Iterable[Step]) -> bool:
    """Without it a program is one flat graph, with checks at most."""
    return any(step.kind != "check" for step in steps)
