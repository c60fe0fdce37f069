"""Run a program with loops, on one set of inputs or on many rows."""

from __future__ import annotations

import os
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.source import user_line
from ...derivatives import trees
from ...tracing.capture import Traced
from ...tracing.errors import TooLarge
from ..arguments import Array
from ..codegen import entry, interrupts, rows
from ..codegen.interrupts import CAPACITY, DONE, FAILED, FIRST_LOOK, LEFT, ROW, STACK_FULL, STOP
from ..codegen.ir import VECTOR, Module, Pointer, Reg
from ..codegen.loops.writer import Writer
from ..plan.places import Places
from . import crew, mapping, native

MOST_STACK = 1 << 30  # bytes, for each thread
MOST_CODE = 40_000  # ops. LLVM takes about 0.1 ms for each.
BULKY = 5000  # ops. It would take many seconds to give more a lane for each row.
_SHORT = 100  # ops. So few wait on each other, and twice the lanes fill the time.

# Unlike the crew's, these threads can raise errors. By process, because a fork has none of them.
_pools: dict[int, ThreadPoolExecutor] = {}


class Workspace:
    """The memory of one run."""

    def __init__(self, places: Places) -> None:
        raw = np.zeros(places.size + VECTOR)
        self.memory = raw[-raw.ctypes.data // 8 % VECTOR :]
        for address, numbers in places.constants:
            self.memory[address : address + len(numbers)] = numbers
        self.controls, self.stop = np.zeros(8, dtype=np.int64), np.zeros(1, dtype=np.int64)
        self.controls[STOP], self.width = self.stop.ctypes.data, places.stacks
        self.grow(1024)

    def grow(self, capacity: int) -> None:
        self.stacks = np.empty(capacity * self.width + 64)
        self.controls[CAPACITY] = capacity
        self.addresses = [x.ctypes.data for x in (self.memory, self.stacks, self.controls)]


class Looping:
    """Native code for a traced program. `widths` and `by_row` are as for `Places`."""

    def __init__(
        self, traced: Traced, exact: bool, lanes: int, widths: Sequence[int], by_row: Sequence[bool]
    ) -> None:
        self.places = places = Places(traced, exact, lanes, widths, by_row)
        if not exact and len(places.graph.order) > MOST_CODE:
            raise TooLarge.at(
                user_line(),
                f"beside its loops, the function has more than {MOST_CODE:,} ops",
                "Write each `while` as `for _ in range(most)` with a `break`, above all if a large "
                "matrix follows it. Or write repeated parts as for loops over lists of numbers.",
            )
        self.gates_dropped, self.module = places.gates_dropped, Module()
        interrupts.emit_look_up(self.module)
        f = self.module.function("body", "i64", "double*", "i32*", "double*", "i64*")
        writer = Writer(f, places, _lanes())
        writer.write(places.steps)
        writer.budget.save()
        f.give(DONE)
        self.checks, self.table = writer.checks, writer.table
        self.spare: list[Workspace] = []

    def _build(self, count: int) -> None:
        self.ints = np.array([*self.table, 0], dtype=np.int32)
        self.native = native.build(self.module)
        self._run = self.native.function("run", 4 + count, holds_the_lock=True)
        self._tables = self.ints.ctypes.data
        # Running needs only the sizes, and the collector would go over the rest again and again.
        del self.module, self.table, self.places.at, self.places.graph, self.places.steps

    def _workspace(self) -> Workspace:
        try:
            return self.spare.pop()
        except IndexError:
            return Workspace(self.places)

    def _finish(self, space: Workspace, *more: int, row: int | None = None) -> None:
        """Run until done. No input is changed, so the program can start again on longer stacks."""
        while True:
            space.controls[LEFT] = FIRST_LOOK
            status = self._run(self._tables, *space.addresses, *more)
            if status != STACK_FULL:
                break
            most = MOST_STACK // 8 // space.width
            if space.controls[CAPACITY] >= most:
                raise MemoryError(
                    f"The gradient of a loop needs more than {MOST_STACK >> 20:,} MB to remember "
                    f"its turns, after {most:,} of them. Does the loop end? With up to 8 numbers "
                    "to differentiate by, a loop needs no such memory."
                )
            space.grow(min(most, 8 * int(space.controls[CAPACITY])))
        if status >= FAILED:
            report = space.memory[self.places.report :]
            failure, lane = self.checks[status - FAILED], int(report[:64].argmax())
            row = min(int(space.controls[ROW]) + lane, more[-1] - 1) if more else row
            raise failure.filled(report[lane + 64 :: 64].tolist(), row)


def _lanes() -> int:
    """Two vectors at a time, so that one has work while the other waits."""
    return 2 * VECTOR if native.target().registers > VECTOR else VECTOR


class LoopingCall(Looping):
    def __init__(self, traced: Traced, exact: bool, forms: entry.Forms | None = None) -> None:
        super().__init__(traced, exact, 1, [trees.size(traced.form) + traced.kept_size], [False])
        f = self.module.function("run", "i64", "i32*", "double*", "double*", "i64*", public=True)
        tables, memory, stacks, controls = f.arguments
        status = f.call("body", "i64", memory, tables, stacks, controls)
        interrupts.take_back(f, controls)
        f.give(status)
        places = self.places
        first = places.at[places.results].address
        self.results = slice(first, first + places.results.size)
        self.is_bulky = len(places.graph.order) * places.directions > BULKY
        self.has_entry = bool(forms and entry.suits(*forms) and not places.stacks)
        if forms and self.has_entry:
            inputs = range(places.starts[0], places.size)

            def run(memory: Pointer, ints: Pointer) -> Reg:
                return interrupts.brief_run(memory, ints, memory + places.has_overrun)

            addresses = inputs, range(self.results.start, self.results.stop)
            entry.Entry(self.module).emit(forms, addresses, run, self.gates_dropped)
        self._build(0)

    def new_memory(self) -> Array:
        return Workspace(self.places).memory

    def __call__(self, parts: Sequence[Any], row: int | None = None) -> Array:
        space, start = self._workspace(), self.places.starts[0]
        for part in parts:
            space.memory[start : (start := start + len(part))] = part
        self._finish(space, row=row)
        results = space.memory[self.results].copy()
        self.spare.append(space)
        return results


class LoopingMap(Looping):
    def __init__(
        self,
        traced: Traced,
        exact: bool,
        widths: Sequence[int],
        by_row: Sequence[bool],
        outputs: Sequence[int],
    ) -> None:
        lanes = _lanes() * (2 if len(traced.graph.order) < _SHORT else 1)
        super().__init__(traced, exact, lanes, widths, by_row)
        places, self.outputs, self.lanes = self.places, outputs, lanes
        parts = list(zip(places.starts, widths, by_row, strict=True))
        self.shared = [start for start, _, is_row in parts if not is_row]
        runs = [(start, width) for start, width, is_row in parts if is_row]
        inputs, start = len(runs), places.at[places.results].address
        for width in outputs:
            runs.append((start, width))
            start += width * lanes
        tables = []
        for start, width in runs:
            tables.append((width, len(self.table)))
            self.table += range(start, start + width * lanes, lanes)

        f = self.module.function(
            "run", "i64", "i32*", "double*", "double*", "i64*", "i64*", "i64", "i64", public=True
        )
        ints, memory, stacks, controls, addresses, first, stop = f.arguments
        interrupts.let_go(f, controls)

        def play(row: Reg, upcoming: list[Pointer]) -> None:
            for next_rows, (start, width) in zip(upcoming, runs, strict=False):
                cell = places.next_rows + places.starts.index(start)
                if cell in places.upcoming.values():  # the loop that reads them fetches them
                    memory.reg.pointer("i64")[cell] = next_rows.reg.cast("ptrtoint", "i64")
                else:
                    rows.prefetch(next_rows, lanes * width)
            status = f.call("body", "i64", memory, ints, stacks, controls)
            with f.when(status.differs(DONE)):
                controls[ROW] = row
                interrupts.take_back(f, controls)
                f.give(status)

        found = mapping.emit_rows(
            f, lanes, (memory, ints, addresses, first, stop), tables, inputs, play
        )
        controls[ROW] = found
        interrupts.take_back(f, controls)
        f.give(DONE)
        self._build(3)

    def __call__(self, arrays: Sequence[Array], shared: Sequence[Any]) -> tuple[list[Array], bool]:
        running: list[Workspace] = []

        def run(addresses: int, start: int, stop: int) -> int:
            running.append(space := self._workspace())
            for first, part in zip(self.shared, shared, strict=False):
                space.memory[first : first + len(part)] = part
            self._finish(space, addresses, start, stop)
            has_nan = int(space.controls[ROW])
            running.remove(space)
            self.spare.append(space)
            return has_nan

        try:
            return _over_rows(run, arrays, self.outputs, self.lanes)
        finally:
            for space in running.copy():  # after Ctrl-C or an error, the other threads give up
                space.stop[0] = 1


def _over_rows(
    run: Callable[[int, int, int], int], arrays: Sequence[Array], widths: Sequence[int], lanes: int
) -> tuple[list[Array], bool]:
    """Deal ranges of rows to `run(addresses, start, stop)`, by how long the last ones took."""
    results, listed = mapping.room_for_results(arrays, widths)
    count, addresses = len(arrays[0]), array("q", listed)

    def job(start: int, stop: int, _keep_alive: Any = (arrays, results)) -> int:
        return run(addresses.buffer_info()[0], start, stop)

    done = found = 0
    threads = crew.threads()
    blocks, parts = 2 * threads, 1
    while done < count:
        began, blocks = time.perf_counter(), min(blocks, -((done - count) // lanes))
        parts = min(parts, blocks)
        cuts = [min(count, done + blocks * i // parts * lanes) for i in range(parts + 1)]
        try:
            jobs = [_pool().submit(job, a, b) for a, b in pairwise(cuts[1:])]
        except RuntimeError:  # the interpreter is exiting, and starts no more threads
            jobs, cuts = [], [done, cuts[-1]]
        found |= job(cuts[0], cuts[1])
        found |= sum(other.result() for other in jobs)
        done, pace = cuts[-1], (time.perf_counter() - began) * parts / blocks  # of one thread
        parts = max(1, min(threads, int((count - done) / lanes * pace / 1.3e-4)))
        blocks = max(parts, int(0.1 * parts / pace))
    return results, bool(found)


def _pool() -> ThreadPoolExecutor:
    if os.getpid() not in _pools:
        _pools[os.getpid()] = ThreadPoolExecutor(crew.MOST_THREADS, thread_name_prefix="micrograd")
    return _pools[os.getpid()]
