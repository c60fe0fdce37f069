"""Run a graph on many rows: cases in SIMD lanes, and ranges of rows on threads."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np

from ...tracing.flat import Graph
from ..arguments import Array
from ..codegen import rows, sharing
from ..codegen.ir import VECTOR, Function, Module, Pointer, Reg
from ..plan.layout import Layout
from ..plan.memory import padded
from ..plan.schedule import Schedule
from ..plan.simplify import simplify
from . import crew, native

_WORTH_A_THREAD = 1e5  # cycles
_BETWEEN_LOOKS = 2e8  # cycles. Then Python gets a turn, so that Ctrl-C is heard.

# What the threads are told of a job.
_START, _STOP, _PARTS, _FOUND, _MEMORIES, _SHARED, _ARRAYS = range(7)


class Mapper:
    """Native code for `graph`. `inputs` lists the nodes that each array's columns stand for."""

    def __init__(
        self, source: Graph, inputs: Sequence[Sequence[int]], widths: Sequence[int], exact: bool
    ) -> None:
        graph, self.gates_dropped = simplify(source, exact)
        per_case = [node for nodes in inputs for node in nodes]
        varies = graph.spread_from(per_case)
        # An output that is the same for all rows still has to be in lanes.
        same = {n: graph.add("where", (per_case[0], n, n)) for n in graph.outputs if not varies[n]}
        graph.outputs = [same.get(n, n) for n in graph.outputs]
        schedule = Schedule(graph, per_case)
        in_lanes = sum(schedule.varies[n] for n in graph.order)
        self.lanes = 64 if in_lanes < 2000 else 32 if in_lanes < 8000 else VECTOR
        self.layout = layout = Layout(schedule, self.lanes, native.target().registers)
        self.shared = layout.addresses([n for n in graph.inputs if not schedule.varies[n]])
        self.widths = widths
        self.memories: list[Array] = []

        module, end = Module(), len(layout.tape.ints)
        layout.tape.shared = False  # the rows are shared out instead
        layout.tape.emit(module)
        cuts = pairwise(np.cumsum([0, *widths]))
        groups = [*inputs, *[graph.outputs[a:b] for a, b in cuts]]
        tables = [
            (len(nodes), layout.tape.note(layout.addresses(list(nodes)).tolist()))
            for nodes in groups
        ]
        self.stride = len(layout.allocate()[0])
        self._emit(module, tables, len(inputs), end)
        self.ints = layout.tape.array()
        self.run, self.tape_address = native.build(module).function("map", 3), self.ints.ctypes.data
        self.cycles = 1 + layout.tape.work / self.lanes + sum(widths) / 2

    def _emit(self, module: Module, tables: list[tuple[int, int]], inputs: int, end: int) -> None:
        shared = self.layout.tape.note(self.shared.tolist())
        f = module.function("part", "void", "i64*", "i32*", "i64", "i64")
        job, ints, start, stop = f.arguments  # the last two in 64ths
        memory = job[_MEMORIES].pointer("double") + ((start * job[_PARTS] + 63) >> 6) * self.stride
        with f.loop(0, len(self.shared)) as i:
            memory[(ints + shared)[i]] = job[_SHARED].pointer("double")[i]
        blocks = (job[_STOP] - job[_START] + (self.lanes - 1)) // self.lanes
        first, last = (job[_START] + ((blocks * x) >> 6) * self.lanes for x in (start, stop))

        def play(row: Reg, upcoming: list[Pointer]) -> None:
            for next_rows, (width, _) in zip(upcoming, tables, strict=False):
                rows.prefetch(next_rows, self.lanes * width)
            f.call("play", "void", memory, ints, 0, end, job)

        where = memory, ints, job + _ARRAYS, first, last.at_most(job[_STOP])
        with f.when(emit_rows(f, self.lanes, where, tables, inputs, play).differs(0)):
            job[_FOUND] = 1

        f = module.function("map", "i64", "i64*", "i32*", "i64*", public=True)
        job, ints, helpers = f.arguments
        job[_PARTS] = helpers[0]
        sharing.share(f, helpers, Reg(f, "@part", "ptr"), job, ints)
        f.give(job[_FOUND])

    def __call__(self, arrays: Sequence[Array], shared: Sequence[Any]) -> tuple[list[Array], bool]:
        """An array of results for each width, and whether any of them is nan."""
        count, same = len(arrays[0]), np.concatenate([[0.0], *shared], dtype=float)
        results, addresses = room_for_results(arrays, self.widths)
        work = count * self.cycles
        parts = (
            1 if work < 2 * _WORTH_A_THREAD else min(crew.threads(), int(work / _WORTH_A_THREAD))
        )
        try:
            memory = self.memories.pop()
        except IndexError:
            memory = self.layout.allocate(parts)
        memory = memory if len(memory) >= parts else self.layout.allocate(parts)
        places = native.address_of(memory), native.address_of(same) + 8
        job = array("q", [0, 0, 0, 0, *places, *addresses])
        run = functools.partial(self.run, job.buffer_info()[0], self.tape_address)
        stride = max(1, int(_BETWEEN_LOOKS / self.cycles / self.lanes)) * self.lanes * parts
        for job[_START] in range(0, count, stride):
            job[_STOP] = min(count, job[_START] + stride)
            crew.run(parts, run)
        self.memories.append(memory)
        return results, bool(job[_FOUND])


def room_for_results(
    arrays: Sequence[Array], widths: Sequence[int]
) -> tuple[list[Array], list[int]]:
    """An array for each width, and what `emit_rows` needs: their pitch, and where all arrays lie.

    Results lie column by column, since that is how the lanes hold them. They share one block, which
    the allocator keeps for the next call, where it would hand several back to the system.
    """
    count, results = len(arrays[0]), []
    addresses = [pitch := padded(count), *map(native.address_of, arrays)]
    raw = np.empty(sum(widths) * pitch + VECTOR)
    offset = -(address := native.address_of(raw)) % (8 * VECTOR)  # on a cache line
    for width in widths:
        results.append(np.ndarray((count, width), float, raw, offset, (8, 8 * pitch)))
        addresses.append(address + offset)
        offset += 8 * width * pitch
    return results, addresses


def emit_rows(
    f: Function,
    lanes: int,
    arguments: Sequence[Any],
    tables: Sequence[tuple[int, int]],
    inputs: int,
    play: Callable[[Reg, list[Pointer]], object],
) -> Reg:
    """Load each block of rows, `play` it, and store its results. Gives whether any is nan.

    Each array has a width and a table of addresses. The first `inputs` of them are loaded.
    `play` is told the block's first row, and where the next block of each input lies.
    """
    memory, ints, addresses, start, stop = arguments
    arrays = [(addresses[1 + i].pointer("double"), *table) for i, table in enumerate(tables)]
    found, pitch = f.variable(f.constant(0, "i1")), addresses[0]
    with f.loop(start, stop, lanes) as first:
        is_whole = first + lanes <= stop

        def row_of(lane: Reg) -> Reg:
            return (first + lane).at_most(stop - 1)  # spare lanes repeat the last row

        for source, width, table in arrays[:inputs]:

            def load(lane: Reg, which: list[Reg], given: Any = (source, width, table)) -> None:
                rows.load(given[0], given[1], which, memory + lane, ints + given[2])

            if width == 1:  # a column that lies in one piece
                with f.when(is_whole):
                    (memory + ints[table])[0] = (source + first).load(0, lanes)
            with f.when(is_whole.equals(0)) if width == 1 else nullcontext():
                rows.each_vector(f, lanes, row_of, load)
        play(first, [source + (first + lanes) * width for source, width, _ in arrays[:inputs]])
        count = (stop - first).at_most(lanes)
        for target, width, table in arrays[inputs:]:
            has_nan = rows.store(target + first, width, pitch, count, memory, ints + table)
            found[0] = found[0] | has_nan
    return found[0].cast("zext", "i64")


class RowByRow:
    """`map`, as one `call(parts, row)` after another. That sees to its own gates and errors."""

    gates_dropped = False

    def __init__(
        self, call: Callable[..., Array], by_row: Sequence[bool], outputs: Sequence[int]
    ) -> None:
        self.call, self.by_row, self.outputs = call, by_row, outputs

    def __call__(self, arrays: Sequence[Array], shared: Sequence[Any]) -> tuple[list[Array], bool]:
        results = np.empty((len(arrays[0]), sum(self.outputs)))
        for row in range(len(results)):
            own, same = (array[row] for array in arrays), iter(shared)
            numbers = np.concatenate([next(own if is_row else same) for is_row in self.by_row])
            results[row] = self.call([numbers], row)[: results.shape[1]]
        return np.split(results, np.cumsum(self.outputs)[:-1], 1), False
