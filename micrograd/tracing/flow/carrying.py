"""What a loop carries from turn to turn, found by tracing its body until nothing new changes.

Each thing that changes has a template: a value with a marker in place of each number that varies.
Opening it gives those numbers a place in memory, and closing it stores the new ones there.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ... import ops
from ...core import graph
from ...engine import Value
from ..conditions import both, negated
from ..recorder import ANY_WHOLE
from ..steps import Array
from .heap import content, is_number
from .merging import Joiner
from .paths import Flow
from .unknowns import UNBOUND, Unknown

LONG = 16  # a list with more changing numbers than this travels as one array


class Slot:
    """The memory for one number, or for a long list of them."""

    def __init__(self, size: int, like: Any) -> None:
        self.array, self.like, self.is_list = Array(size), like, size > 1
        self.nodes: list[Value] = []


class _Carrier(Joiner):
    """`slot(firsts, seconds)` is given the differing numbers, one by one or as a long list."""

    def __init__(self, flow: Flow, slot: Callable[[list[Any], list[Any]], list[Any]]) -> None:
        super().__init__(flow.heap, flow.settle, lambda a, b: slot([a], [b])[0])
        self.slot = slot
        self.copies: list[tuple[Any, Any, Any]] = []  # each container made, and what from
        self.is_wider = False  # whether the first value needed more than the second had

    def items(self, a: list[Any], b: list[Any]) -> list[Any]:
        if len(a) > LONG and all(x is UNBOUND or is_number(x) for x in (*a, *b)):
            is_ours = getattr(b[0], "_slot", None) and b[0]._slot.is_list
            if is_ours or sum(x is not y for x, y in zip(a, b, strict=True)) > LONG:
                return self.slot(a, b)
        return super().items(a, b)

    def alone(self, a: Any, b: Any) -> Any:
        thing = a if b is UNBOUND else b
        if is_number(thing):
            return self.leaf(a, b)
        if not (parts := self.parts(thing)) or self.depth >= 10:
            self.is_wider |= b is UNBOUND and thing is not UNBOUND
            return thing
        self.depth += 1
        absent, present = [UNBOUND] * len(parts[1]), parts[1]
        pairs = (present, absent) if b is UNBOUND else (absent, present)
        is_long = len(present) > LONG and all(map(is_number, present))
        items = self.slot(*pairs) if is_long else list(map(self.alone, *pairs))
        self.depth -= 1
        new = self.rebuilt(thing, items, UNBOUND)
        if self.copies and self.copies[-1][0] is new:
            self.copies[-1] = new, a, b
        return new

    def unknown(self, a: Any, b: Any) -> Unknown:
        self.is_wider |= not isinstance(b, Unknown)
        return super().unknown(a, b)

    def made(self, new: Any, a: Any, b: Any) -> None:
        self.copies.append((new, a, b))


class Carried:
    """The variables and objects that one loop changes."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.recorder = flow, flow.recorder
        self.places: dict[int, tuple[Any, Any, Any]] = {}  # the holder, as it began, its template
        self.slots: list[Slot] = []
        self.sharing: set[tuple[int, int]] = set()  # containers that may be one, by their order
        self.outsiders: dict[tuple[int, int], Any] = {}  # or may be one from before the loop
        self.suspects: dict[tuple[int, int], Any] = {}  # what seemed so in the last pass
        self.is_steady = False  # whether that pass added to none of these

    def _build(self, slot: Callable[..., list[Any]]) -> tuple[list[Any], _Carrier]:
        carrier = _Carrier(self.flow, slot)
        return [carrier.contents(*place, None) for place in self.places.values()], carrier

    def kind(self, numbers: list[Any]) -> Any:
        """What the numbers have in common, in the terms of `Recorder.source`."""

        def is_whole(x: Any) -> bool:
            if isinstance(x, Value):
                return bool(self.recorder.bounds(x)) and not graph.is_constant(x)
            return not isinstance(x, float)

        given = [x for x in numbers if x is not UNBOUND]
        if all(map(ops.is_boolean, given)):
            return bool
        return ANY_WHOLE if all(map(is_whole, given)) else None

    def prepare(self) -> None:
        """Store the first numbers. Call it just outside the loop."""

        def store(firsts: list[Any], marks: list[Any]) -> list[Any]:
            self.slots.append(slot := Slot(len(firsts), self.kind([*firsts, *marks])))
            blank = math.nan if slot.like is None else 0
            self._store(slot, [blank if x is UNBOUND else x for x in firsts])
            return marks

        self.slots = []
        self._build(store)

    def _store(self, slot: Slot, numbers: list[Any]) -> None:
        if slot.is_list:
            self.recorder.fill(slot.array, numbers)
        elif slot.nodes and (step := _increment(numbers[0], slot.nodes[0])):
            self.recorder.increase(slot.array, step[0], mask=step[1])
        elif slot.nodes and (change := _under_a_mask(numbers[0], slot.nodes[0])):
            self.recorder.store(slot.array, change[0], mask=change[1])
        else:
            self.recorder.store(slot.array, numbers[0])

    def open(self) -> None:
        """Give each variable and object its numbers from memory, before a turn or after all."""
        for slot in self.slots:
            if slot.is_list:
                slot.nodes = self.recorder.read(slot.array, slot.like)
            else:
                slot.nodes = [self.recorder.load(slot.array, like=slot.like)]
            vars(slot.nodes[0])["_slot"] = slot

        def build() -> tuple[list[Any], _Carrier]:
            slots = iter(self.slots)
            return self._build(lambda *_: list(next(slots).nodes))

        (self.pristine, _), (contents, carrier) = build(), build()
        heap, self.copies = self.flow.heap, [new for new, _, _ in carrier.copies]
        self.firsts = [first for _, first, _ in carrier.copies]
        for copy, first in zip(self.copies, self.firsts, strict=True):
            if first is not UNBOUND:
                heap.alias(copy, first)
        for i, j in self.sharing:
            if max(i, j) < len(self.copies):
                heap.may_be(self.copies[i], self.copies[j])
        for (i, _), outsider in self.outsiders.items():
            if i < len(self.copies):
                heap.may_be(self.copies[i], outsider)
        for (holder, _, _), new in zip(self.places.values(), contents, strict=True):
            heap.put(holder, new)

    def close(self, changed: dict[int, tuple[Any, Any]], start: Any) -> bool:
        """Store this turn's numbers. False if it changed more than was carried: then go again."""
        is_settled = True

        def store(numbers: list[Any], olds: list[Any]) -> list[Any]:
            nonlocal is_settled
            slot, like = getattr(olds[0], "_slot", None), self.kind([*numbers, *olds])
            if slot in self.slots and slot.like == like and len(slot.nodes) == len(olds):
                numbers = [old if x is UNBOUND else x for x, old in zip(numbers, olds, strict=True)]
                self._store(slot, numbers)
            else:
                is_settled = False
            return [self.recorder.source(like) for _ in numbers]

        carrier = _Carrier(self.flow, store)
        before = dict(zip(self.places, self.pristine, strict=True))
        for key, (holder, first) in changed.items():
            if key not in before:
                before[key], self.places[key] = first, (holder, first, first)
        for key, (holder, first, _) in list(self.places.items()):
            marks = carrier.contents(holder, content(holder), before[key], start.lines.get(key))
            self.places[key] = holder, first, marks
        ends = [end for _, end, _ in carrier.copies]
        if not is_settled or carrier.is_wider or len(ends) != len(self.copies):
            return False
        return self._has_the_same_sharing(ends, start)

    def _has_the_same_sharing(self, ends: list[Any], start: Any) -> bool:
        """Carried lists are copies, so a write to one must spoil whatever it might really be."""
        heap, known = self.flow.heap, len(self.sharing) + len(self.outsiders)
        found = {}
        for i, end in enumerate(ends):
            if end is UNBOUND:
                continue
            self.sharing |= {(i, j) for j in range(i) if heap.are_aliases(end, ends[j])}
            for source in [end, *heap.aliases.get(id(end), {}).values()]:
                if not heap.is_newer(source, start) and source is not self.firsts[i]:
                    found[i, id(source)] = source
        # What a library made in this turn looks old too, but it is another object in each pass.
        self.outsiders.update((key, found[key]) for key in found.keys() & self.suspects.keys())
        was_steady, self.suspects = self.is_steady, found
        self.is_steady = known == len(self.sharing) + len(self.outsiders)
        return self.is_steady and (was_steady or not found)


def _under_a_mask(new: Any, old: Value) -> tuple[Any, Any] | None:
    """What replaced `old`, and where. A turn in which that is nowhere need not work it out."""
    if not isinstance(new, Value) or graph.operation(new) is not ops.select:
        return None
    truth, a, b = graph.inputs(new)
    if not truth._is_condition or (a is old) == (b is old):
        return None
    return (a, truth) if b is old else (b, negated(truth))


def _increment(new: Any, old: Value) -> tuple[Any, Any] | None:
    """What was added to `old`, and under what mask. A sum that is known as one can be reordered."""
    op, inputs = (graph.operation(new), graph.inputs(new)) if isinstance(new, Value) else (None, ())
    if op is ops.add and any(x is old for x in inputs):
        return inputs[inputs[0] is old], True
    if op is ops.subtract and inputs[0] is old:
        return -inputs[1], True
    if (change := _under_a_mask(new, old)) and (step := _increment(change[0], old)):
        return step[0], both(change[1], step[1])
    return None
