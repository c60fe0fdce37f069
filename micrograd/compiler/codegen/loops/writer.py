"""The steps in order: checks, masks, and loops, whose turns may run side by side."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import reduce
from itertools import groupby
from typing import Any

from ....tracing.steps import Array, Step, each_step
from .. import maths
from ..interrupts import FAILED
from ..ir import Function, Reg
from .memory import Memory
from .numbers import both
from .shapes import Shapes


class Writer(Memory):
    def __init__(self, f: Function, shapes: Shapes, vector: int) -> None:
        super().__init__(f, shapes, vector)
        self.checks: list[Any] = []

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
        if mask in self.shapes.packed:  # a flag per direction, whose number is 0 if it is not set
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
        is_simple = count.width == 1 and not any(step.body for step in inside)
        is_brief = is_simple and self._most(loop.operands[0]) * work < 1e9
        if is_brief:
            self.budget.spend(count * work)
        outer, known, stride = self.active, self.known.copy(), 1
        sums = self._side_by_side(loop, inside) if is_simple and not loop.array else None
        if sums is not None:
            stride, self.is_split, cells = self.vector, True, {a: self.cells[a] for a in sums}
            for array in sums:
                parts = self.shapes.directions if array in self.shapes.packed else 1
                self.cells[array] = [
                    f.variable(f.constant(0.0).splat(stride)) for _ in range(parts)
                ]

        def goes_on() -> Reg:
            self.turns[loop.results[0]] = now = turn[0]
            tests = [now < count]
            if loop.array in self.cells:
                tests.append(self.cells[loop.array][0][0].differs(0.0))
            if sums is not None:
                self.turns[loop.results[0]] = now = now + f.vector(range(stride))
                self.active = now < count
                return tests[0]
            self.active = reduce(both, [test for test in tests if test.width > 1], outer)
            tests = [test for test in tests if test.width == 1]
            return reduce(Reg.__and__, [*tests, self.active.any()] if self.active else tests)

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
        self.inner_turn = loop.results[0]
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
