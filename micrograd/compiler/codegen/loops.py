"""A program with loops, as one LLVM function.

For a single call, numbers are scalars, and a loop whose turns only add things up runs them side by
side in a vector. For `map`, each row has a lane, and a loop goes on until its last lane is done.
Derivatives that travel together are one vector in the first case, and one each in the second.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import groupby
from typing import Any, NamedTuple

from ...tracing.flat import Graph
from ...tracing.steps import Array, Step, each_step
from . import maths
from .interrupts import CAPACITY, FAILED, STACK_FULL, Budget
from .ir import Function, Pointer, Reg

Parts = list[Reg]
_ARITHMETIC = {"add": Reg.__add__, "subtract": Reg.__sub__, "multiply": Reg.__mul__}
_ORDER = {
    "less": Reg.__lt__,
    "less_equal": Reg.__le__,
    "equal": Reg.equals,
    "not_equal": Reg.differs,
}
_CODE = maths.CODE | maths.FUSED | {"any_of": maths.any_of}


class Place(NamedTuple):
    address: int
    varies: bool  # from lane to lane
    is_packed: bool  # a number per direction


class Shapes:
    """What the writer needs to know of a program. plan/places.py works it out."""

    graph: Graph
    steps: list[Step]
    lanes: int
    directions: int
    packed: set[Any]
    varying: set[Any]
    at: dict[Any, Place]  # of the arrays and the nodes that are in memory
    copies: dict[Step, Place]  # that reads make
    report: int  # where a check that fails leaves its operands

    @property
    def pack(self) -> int:
        return (
            self.directions if self.lanes > 1 else max(2, 1 << (self.directions - 1).bit_length())
        )

    def place(self, address: int, thing: Any) -> Place:
        return Place(address, thing in self.varying, thing in self.packed)

    def span(self, place: Place) -> int:
        return (self.pack if place.is_packed else 1) * (self.lanes if place.varies else 1)


class Writer:
    """Writes the steps into `f`, whose arguments are the memory, tables, stacks and controls."""

    def __init__(self, f: Function, shapes: Shapes, vector: int) -> None:
        self.f, self.shapes, self.graph, self.vector = f, shapes, shapes.graph, vector
        self.memory, self.tables, self.stacks, self.controls = f.arguments
        self.budget, self.capacity = Budget(f, self.controls), self.controls[CAPACITY]
        self.table: list[int] = []
        self.checks: list[Any] = []
        self.known: dict[int, Parts] = {}
        self.turns: dict[int, Reg] = {}
        self.cells: dict[Array, list[Pointer]] = {}
        self.active: Reg | None = None  # the lanes that are still in the loop, if not all
        self.is_split = shapes.lanes > 1  # whether each direction has a register of its own
        self.depth: dict[int, int] = defaultdict(int)
        self.whole: set[int] = set()  # nodes that are worked out as integers
        self._survey()
        for step in each_step(shapes.steps):
            if step.array and step.array not in shapes.at and step.array not in self.cells:
                zeros = self._widened([f.constant(0.0)], shapes.place(0, step.array))
                self.cells[step.array] = list(map(f.variable, zeros))

    def _survey(self) -> None:
        graph = self.graph

        def visit(steps: list[Step], depth: int) -> None:
            for step in steps:
                self.depth.update(dict.fromkeys(step.results, depth + (step.kind == "loop")))
                self.whole.update(step.results if step.kind == "loop" else ())
                visit(step.body, depth + 1)

        visit(self.shapes.steps, 0)
        for node, x in graph.numbers.items():
            self.depth[node] = 0
            self.whole.update([node] if abs(x) < 2**15 and x % 1 == 0 and repr(x) != "-0.0" else ())
        self.has_constant = set(graph.numbers)
        for node in graph.order:
            op, args = graph.ops[node], graph.args[node]
            self.depth[node] = max(self.depth[a] for a in args)
            is_linear = op in ("add", "subtract") or (
                op == "multiply" and any(a in graph.numbers for a in args)
            )
            if is_linear and self.whole.issuperset(args):
                self.whole.add(node)

    # Numbers

    def value(self, node: int) -> Parts:
        for n in self._unknown([node]):
            self.known[n] = self._compute(n)
        parts = self.known[node]
        if (
            self.is_split
            and node in self.shapes.packed
            and len(parts) == 1
            and self.shapes.lanes == 1
        ):
            return [
                parts[0].lane(k) if parts[0].width > 1 else parts[0]
                for k in range(self.shapes.directions)
            ]
        return parts

    def _unknown(self, roots: Sequence[int]) -> list[int]:
        """What must be computed for the roots, inputs first."""
        seen = {n for n in roots if n not in self.known}
        waiting = list(seen)
        for node in waiting:
            fresh = [a for a in self.graph.args[node] if a not in self.known and a not in seen]
            seen.update(fresh)
            waiting += fresh
        return sorted(seen)

    def _compute(self, node: int) -> Parts:
        f, graph, shapes = self.f, self.graph, self.shapes
        op, args = graph.ops[node], graph.args[node]
        if node in graph.numbers:
            return [f.constant(float(graph.numbers[node]))]
        if node in self.turns:
            return [self.turns[node].cast("sitofp", "double")]
        if node in shapes.at:
            return self._get(self.memory + shapes.at[node].address, shapes.at[node])
        if op == "direction_of":
            ones = [f.constant(float(k == graph.numbers[args[0]])) for k in range(shapes.pack)]
            return ones if shapes.lanes > 1 else [f.vector(ones)]
        if op in _ORDER and self.whole.issuperset(args):
            return [_ORDER[op](*map(self.integer, args)).pick(1.0, 0.0)]
        inputs = list(map(self.value, args))
        if op == "component":
            k, parts = int(graph.numbers[args[1]]), inputs[0]
            is_one_vector = args[0] in shapes.packed and not self.is_split and parts[0].width > 1
            return [parts[0].lane(k) if is_one_vector else parts[k % len(parts)]]
        count = max(map(len, inputs))
        return [_CODE[op](*[parts[k % len(parts)] for parts in inputs]) for k in range(count)]

    def integer(self, node: int) -> Reg:
        """An index or a count, which is sure to be a whole number."""
        op, args = self.graph.ops[node], self.graph.args[node]
        if node in self.turns:
            return self.turns[node]
        if node in self.graph.numbers:
            return self.f.constant(int(min(self.graph.numbers[node], 2**62)))
        if op in _ARITHMETIC and not self.whole.isdisjoint(args) and self._is_integral(node):
            return _ARITHMETIC[op](*map(self.integer, args))
        return self.value(node)[0].at_most(2.0**62).cast("fptosi", "i64")

    def _is_integral(self, node: int) -> bool:
        """Both inputs are whole if the result and one of them are, unless it is a product."""
        graph = self.graph
        are_whole = (
            a in self.whole or graph.numbers.get(a, 0.5) % 1 == 0 for a in graph.args[node]
        )
        return node in self.whole or graph.ops[node] != "multiply" or all(are_whole)

    def truth(self, node: int) -> Reg | None:
        """Where the node is true among the active lanes. None is everywhere."""
        if self.graph.numbers.get(node):
            return self.active
        return _both(self.active, self.value(node)[0].differs(0.0))

    # Memory

    def _widened(self, parts: Parts, place: Place) -> Parts:
        shapes = self.shapes
        if shapes.lanes == 1:
            return [parts[0].splat(shapes.pack) if place.is_packed else parts[0]]
        parts = parts * (shapes.pack // len(parts)) if place.is_packed else parts
        return [part.splat(shapes.lanes) if place.varies else part for part in parts]

    def _get(self, item: Pointer, place: Place) -> Parts:
        shapes = self.shapes
        if shapes.lanes == 1:
            return [item.load(0, shapes.span(place))]
        width = shapes.lanes if place.varies else 1
        return [item.load(k, width) for k in range(0, shapes.span(place), width)]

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
            return self._get(self._start(array) + index * self.shapes.span(place), place)
        if self.shapes.lanes == 1 and not place.is_packed and self._stride(step.operands[0]) == 1:
            return [self._start(array).load(index.lane(0), index.width)]
        return [self.f.gather(where, self.active) for where in self._spread_out(array, index)]

    def _store(self, step: Step, mask: Reg | None) -> None:
        array, parts, adds = step.array, self.value(step.operands[1]), step.kind == "add"
        if array in self.cells:
            self._set_cells(array, parts, mask, adds)
            return
        place, index = self.shapes.at[array], self.integer(step.operands[0])
        if not array.size:
            with self.f.when(_both(mask, index >= self.capacity).any()):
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
        groups: dict[Place, list[int]] = defaultdict(list)  # in memory already: copied by a table
        for k, node in enumerate(step.operands):
            if node in shapes.at and array.size > 8:
                groups[shapes.at[node]._replace(address=0)] += k * span, shapes.at[node].address
            else:
                self._put(start + k * span, place, self.value(node), mask, adds)
        for like, pairs in groups.items():
            with f.loop(len(self.table), len(self.table) + len(pairs), 2) as i:
                parts = self._get(self.memory + self.tables[i + 1], like)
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

    # Steps

    def write(self, steps: list[Step], depth: int = 0) -> None:
        def mask_of(step: Step) -> int | None:
            return step.operands[2] if step.kind in ("store", "add") else None

        for mask, group in groupby(steps, mask_of):
            if mask is not None:
                self._stores(list(group), mask)
                continue
            for step in group:
                if step.kind == "load":
                    self.known[step.results[0]] = self._load(step)
                elif step.kind == "loop":
                    self._loop(step, depth)
                else:
                    {"read": self._read, "check": self._check}.get(step.kind, self._fill)(step)

    def _stores(self, steps: list[Step], mask: int) -> None:
        """Stores under one mask. If they need much work of their own, a branch skips it."""
        graph = self.graph
        if (
            mask in self.shapes.packed
        ):  # a flag for each direction, whose numbers are 0 where it is not set
            mask = graph.number(1.0)
        truth = self.truth(mask)
        own = self._unknown([node for step in steps for node in step.operands[:2]])
        work = maths.cost((graph.ops[n], graph.args[n]) for n in own if graph.args[n])
        is_worth = mask not in graph.numbers and truth is not None and work > 12 * truth.width**0.5
        with self._only_if(truth.any()) if truth and is_worth else nullcontext():
            for step in steps:
                self._store(step, None if is_worth and truth and truth.width == 1 else truth)

    @contextmanager
    def _only_if(self, condition: Reg) -> Iterator[None]:
        known = self.known.copy()
        with self.f.when(condition):
            yield
        self.known = known

    def _check(self, step: Step) -> None:
        bad = self.truth(step.operands[0]) or self.f.constant(1, "i1")
        with self._only_if(bad.any()):
            shown = [bad.pick(1.0, 0.0), *[self.value(node)[0] for node in step.operands[1:]]]
            for i, number in enumerate(shown):
                self.memory[self.shapes.report + 64 * i] = number.splat(
                    max(self.vector, self.shapes.lanes)
                )
            self.f.give(FAILED + len(self.checks))
        self.checks.append(step.error)

    def _loop(self, loop: Step, depth: int) -> None:
        f, graph, inside = self.f, self.graph, list(each_step(loop.body))
        needed = self._unknown([node for step in inside for node in step.operands])
        for node in needed:
            if self.depth[node] <= depth and graph.args[node]:  # the same in every turn
                self.value(node)
        count, turn = self.integer(loop.operands[0]), f.variable(0)
        work = (
            3
            + len(inside)
            + maths.cost((graph.ops[n], graph.args[n]) for n in needed if self.depth[n] > depth)
        )
        work += sum(step.array.size for step in inside if step.kind in ("fill", "read", "add all"))
        is_simple = (
            loop.array is None and count.width == 1 and not any(step.body for step in inside)
        )
        is_brief = is_simple and self._most(loop.operands[0]) * work < 1e9
        if is_brief:
            self.budget.spend(count * work)
        outer, known, stride = self.active, self.known.copy(), 1
        sums = self._side_by_side(loop, inside) if is_simple else None
        if sums is not None:
            stride, self.is_split, cells = self.vector, True, {a: self.cells[a] for a in sums}
            for array in sums:
                parts = self.shapes.directions if array in self.shapes.packed else 1
                self.cells[array] = [
                    f.variable(f.constant(0.0).splat(stride)) for _ in range(parts)
                ]

        def goes_on() -> Reg:
            self.turns[loop.results[0]] = now = turn[0]
            going = now < count
            if loop.array:
                going = going & (
                    self.cells[loop.array][0][0].differs(0.0) if loop.array in self.cells else going
                )
            if sums is not None:
                self.turns[loop.results[0]] = now = now + f.vector(range(stride))
                self.active = now < count
            elif going.width > 1:
                self.active = going = _both(outer, going)
            elif outer:
                going = going & outer.any()
            return going.any()

        with f.repeat(goes_on):
            if not is_brief:
                self.budget.spend(work * stride)
            self.write(loop.body, depth + 1)
            turn[0] = turn[0] + stride
        self.active, self.known = outer, known
        del self.turns[loop.results[0]]
        if sums is not None:
            self.is_split = False
            for array, own in cells.items():
                totals, self.cells[array] = [cell[0].sum() for cell in self.cells[array]], own
                padding = [f.constant(0.0)] * (own[0].width - len(totals))
                self._set_cells(
                    array, [f.vector(totals + padding)] if own[0].width > 1 else totals, None, True
                )

    def _most(self, count: int) -> float:
        return self.graph.numbers.get(count, 1e5 if count in self.whole else float("inf"))

    def _side_by_side(self, loop: Step, inside: list[Step]) -> list[Array] | None:
        """The sums that a loop adds to, if no turn needs anything from another."""
        if self.shapes.lanes > 1 or self._most(loop.operands[0]) < self.vector:
            return None
        self._turn, self._depth = loop.results[0], self.depth[loop.results[0]]
        writes = [step for step in inside if step.kind in ("store", "add")]
        written = [step.array for step in writes]
        for step in inside:
            if step.kind == "load":
                is_near = step.array in self.cells or self._stride(step.operands[0]) in (0, 1)
                is_fine = (
                    step.array not in written and is_near and step.array not in self.shapes.packed
                )
            elif step in writes and step.array in self.cells:
                is_fine = step.kind == "add"
            elif step in writes:
                is_fine = written.count(step.array) == 1 and self._stride(step.operands[0]) == 1
                is_fine = is_fine and step.array not in self.shapes.packed and step.array.size > 0
            else:
                is_fine = step.kind == "check"
            if not is_fine:
                return None
        return list(dict.fromkeys(array for array in written if array in self.cells))

    def _stride(self, node: int) -> int | None:
        """How far an index moves from one turn of the innermost loop to the next, if steadily."""
        op, args = self.graph.ops[node], self.graph.args[node]
        if node == self._turn or self.depth[node] < self._depth:
            return int(node == self._turn)
        if op not in ("add", "subtract") or None in (strides := list(map(self._stride, args))):
            return None
        return strides[0] + strides[1] * (1 if op == "add" else -1)  # type: ignore[operator]


def _both(a: Reg | None, b: Reg) -> Reg:
    return b if a is None else a & b


def _updated(old: Reg, new: Reg, mask: Reg | None, adds: bool) -> Reg:
    new = old + new if adds else new
    return new if mask is None else mask.pick(new, old)
