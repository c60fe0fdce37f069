"""The steps that read and write arrays. An array of one number is a register."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ....tracing.steps import Array, Step, each_step
from ..interrupts import STACK_FULL
from ..ir import VECTOR, Function, Pointer, Reg
from .numbers import Numbers, Parts, both
from .shapes import Place, Shapes


class Memory(Numbers):
    def __init__(self, f: Function, shapes: Shapes, vector: int) -> None:
        super().__init__(f, shapes, vector)
        self.table: list[int] = []  # of addresses, for copying
        self.cells: dict[Array, list[Pointer]] = {}
        for step in each_step(shapes.steps):
            if step.array and step.array not in shapes.at and step.array not in self.cells:
                zeros = self._widened([f.constant(0.0)], shapes.place(0, step.array))
                self.cells[step.array] = list(map(f.variable, zeros))

    def _widened(self, parts: Parts, place: Place) -> Parts:
        shapes = self.shapes
        if shapes.lanes == 1:
            return [parts[0].splat(shapes.pack) if place.is_packed else parts[0]]
        parts = parts * (shapes.pack // len(parts)) if place.is_packed else parts
        return [part.splat(shapes.lanes) if place.varies else part for part in parts]

    def _put(self, item: Pointer, place: Place, parts: Parts, mask: Reg | None, adds: bool) -> None:
        olds = self._get(item, place)
        for k, (old, new) in enumerate(zip(olds, self._widened(parts, place), strict=True)):
            item[k * old.width] = _updated(old, new, mask, adds)

    def _start(self, array: Array) -> Pointer:
        address = self.shapes.at[array].address
        start: Pointer = self.memory if array.size else self.stacks
        return start + (address if array.size else self.capacity * address)

    def _spread_out(self, array: Array, index: Reg) -> Iterator[Reg]:
        """For an index that differs by lane, the addresses of each part."""
        place, lanes = self.shapes.at[array], self.shapes.lanes
        offsets = index * self.shapes.span(place)
        if place.varies:
            offsets = offsets + self.f.vector(range(lanes))
        for k in range(self.shapes.directions if place.is_packed else 1):
            yield self._start(array).each(offsets + k * (lanes if place.varies else 1))

    def _load(self, step: Step) -> Parts:
        array = step.array
        if array in self.cells:
            return [cell[0] for cell in self.cells[array]]
        place, index = self.shapes.at[array], self.integer(step.operands[0])
        if index.width == 1:
            if array in self.shapes.upcoming:
                self._fetch_ahead(array, index)
            return self._get(self._start(array) + index * self.shapes.span(place), place)
        if self.shapes.lanes == 1 and not place.is_packed and self._stride(step.operands[0]) == 1:
            return [self._start(array).load(index.lane(0), index.width)]
        return [self.f.gather(where, self.active) for where in self._spread_out(array, index)]

    def _fetch_ahead(self, array: Array, index: Reg) -> None:
        """Ask for as much of the next rows as this load takes of these, so that none waits."""
        lanes, cell = self.shapes.lanes, self.memory + self.shapes.upcoming[array]
        rows = cell.reg.pointer("i64")[0].pointer("double")
        for line in range(0, lanes, VECTOR):
            (rows + (index * lanes + line)).prefetch()

    def _store(self, step: Step, mask: Reg | None) -> None:
        array, parts, adds = step.array, self.value(step.operands[1]), step.kind == "add"
        if array in self.cells:
            self._set_cells(array, parts, mask, adds)
            return
        place, index = self.shapes.at[array], self.integer(step.operands[0])
        if not array.size:
            with self.f.when(both(mask, index >= self.capacity).any()):
                self.f.give(STACK_FULL)
        if index.width == 1:
            item = self._start(array) + index * self.shapes.span(place)
            self._put(item, place, parts, mask, adds)
        elif self.shapes.lanes == 1:
            item = self._start(array) + index.lane(0)
            item[0] = _updated(item.load(0, index.width), parts[0].splat(index.width), mask, adds)
        else:
            for where, part in zip(
                self._spread_out(array, index), self._widened(parts, place), strict=True
            ):
                self.f.scatter(where, self.f.gather(where, mask) + part if adds else part, mask)

    def _set_cells(self, array: Array, parts: Parts, mask: Reg | None, adds: bool) -> None:
        for k, cell in enumerate(self.cells[array]):
            cell[0] = _updated(cell[0], parts[k % len(parts)].splat(cell.width), mask, adds)

    def _fill(self, step: Step) -> None:
        array, f, shapes, adds = step.array, self.f, self.shapes, step.kind == "add all"
        mask, zero = None if array.is_fixed else self.active, [f.constant(0.0)]
        if array in self.cells:
            given = step.source and [f.constant(float(step.source.numbers[0]))]
            self._set_cells(
                array, self.value(step.operands[0]) if step.operands else given or zero, mask, adds
            )
            return
        place, start = shapes.at[array], self._start(array)
        span = shapes.span(place)
        if not step.operands:
            with f.loop(0, array.size) as i:
                self._put(
                    start + i * span,
                    place,
                    [self._start(step.source)[i]] if step.source else zero,
                    mask,
                    False,
                )
            return
        groups: dict[Any, list[int]] = defaultdict(list)  # in memory already: copied by a table
        for k, node in enumerate(step.operands):
            if node in shapes.at and array.size > 8:
                groups[shapes.at[node][1:]] += k * span, shapes.at[node].address
            else:
                self._put(start + k * span, place, self.value(node), mask, adds)
        for like, pairs in groups.items():
            with f.loop(len(self.table), len(self.table) + len(pairs), 2) as i:
                parts = self._get(self.memory + self.tables[i + 1], Place(0, *like))
                self._put(start + self.tables[i], place, parts, mask, adds)
            self.table += pairs

    def _read(self, step: Step) -> None:
        copy, span = self.shapes.copies[step], self.shapes.span(self.shapes.copies[step])
        with self.f.loop(0, step.array.size * span, span) as i:
            cells = self.cells.get(step.array)
            parts = (
                [cell[0] for cell in cells]
                if cells
                else self._get(self._start(step.array) + i, copy)
            )
            self._put(self.memory + copy.address + i, copy, parts, None, False)


def _updated(old: Reg, new: Reg, mask: Reg | None, adds: bool) -> Reg:
    new = old + new if adds else new
    return new if mask is None else mask.pick(new, old)
