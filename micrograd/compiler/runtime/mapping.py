"""Run a graph on many rows: cases in SIMD lanes, and ranges of rows on threads."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from os import getpid
from typing import Any

import numpy as np

from ...tracing.flat import Graph
from ..arguments import Array
from ..codegen import rows
from ..codegen.ir import VECTOR, Function, Module, Reg
from ..plan.layout import Layout
from ..plan.schedule import Schedule
from ..plan.simplify import simplify
from . import crew, native

_pools: dict[int, ThreadPoolExecutor] = {}  # by process, because a fork has none of the threads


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
        f = module.function("map", "i64", "double*", "i32*", "i64*", "i64", "i64", public=True)
        memory, ints, addresses, *_ = f.arguments

        def play(f: Function, row: Reg) -> None:
            f.call("play", "void", memory, ints, 0, end, addresses)

        f.give(emit_rows(f, self.lanes, f.arguments, tables, len(inputs), play))
        self.ints = layout.tape.array()
        self.run = native.build(module).function("map", 5)

    def __call__(self, arrays: Sequence[Array], shared: Sequence[Any]) -> tuple[list[Array], bool]:
        """An array of results for each width, and whether any of them is nan."""
        same = np.concatenate([[], *shared])

        def run(addresses: int, start: int, stop: int) -> int:
            try:
                memory = self.memories.pop()
            except IndexError:
                memory = self.layout.allocate()[0]
            memory[self.shared] = same
            found = self.run(memory.ctypes.data, self.ints.ctypes.data, addresses, start, stop)
            self.memories.append(memory)
            return found

        cycles = 1 + (self.layout.tape.work + sum(self.widths) * self.lanes) / self.lanes
        return over_rows(run, arrays, self.widths, self.lanes, cycles)


def emit_rows(
    f: Function,
    lanes: int,
    arguments: Sequence[Any],
    tables: Sequence[tuple[int, int]],
    inputs: int,
    play: Callable[[Function, Reg], object],
) -> Reg:
    """Load each block of rows, `play` it, and store its results. Gives whether any is nan.

    Each array has a width and a table of addresses. The first `inputs` of them are loaded.
    """
    memory, ints, addresses, start, stop = arguments
    arrays = [(addresses[i].pointer("double"), *table) for i, table in enumerate(tables)]
    found = f.variable(f.constant(0, "i1"))

    def load(lane: Reg, which: list[Reg]) -> None:
        for array, width, table in arrays[:inputs]:
            rows.load(array, width, which, memory + lane, ints + table)

    def store(lane: Reg, which: list[Reg]) -> None:
        for array, width, table in arrays[inputs:]:
            has_nan = rows.store(array, width, which, memory + lane, ints + table)
            found[0] = found[0] | has_nan

    with f.loop(start, stop, lanes) as first:

        def row_of(lane: Reg) -> Reg:
            return (first + lane).at_most(stop - 1)  # spare lanes repeat the last row

        rows.each_vector(f, lanes, row_of, load)
        for array, width, _ in arrays[:inputs]:
            rows.prefetch(array + (first + lanes) * width, lanes * width)
        play(f, first)
        rows.each_vector(f, lanes, row_of, store)
    return found[0].cast("zext", "i64")


def over_rows(
    run: Callable[[int, int, int], int],
    arrays: Sequence[Array],
    widths: Sequence[int],
    lanes: int,
    cycles: float | None,
) -> tuple[list[Array], bool]:
    """Deal ranges of rows to `run(addresses, start, stop)`. A row takes `cycles`, if known."""
    count = len(arrays[0])
    results = [np.empty((count, width)) for width in widths]
    addresses = np.array([array.ctypes.data for array in (*arrays, *results)], dtype=np.int64)

    def job(start: int, stop: int, _keep_alive: Any = (arrays, results)) -> int:
        return run(addresses.ctypes.data, start, stop)

    # Come back to Python about ten times a second, so that Ctrl-C is heard.
    done = found = 0
    stride = max(lanes, int(3e8 / cycles)) if cycles else 2 * lanes * crew.threads()
    while done < count:
        began, size = time.perf_counter(), min(stride, count - done)
        parts = max(1, min(crew.threads(), int(size * (cycles or 0) / 4e5), size // lanes))
        cuts = [done + size * i // parts for i in range(parts + 1)]
        try:
            jobs = [_pool().submit(job, a, b) for a, b in pairwise(cuts[1:])]
        except RuntimeError:  # the interpreter is exiting, and starts no more threads
            jobs, cuts = [], [done, done + size]
        found |= job(cuts[0], cuts[1])
        found |= sum(other.result() for other in jobs)
        done, seconds = done + size, time.perf_counter() - began
        stride = max(lanes * crew.threads(), int(size * 0.1 / seconds))
        cycles = cycles or 3e9 * seconds / size
    return results, bool(found)


def _pool() -> ThreadPoolExecutor:
    if getpid() not in _pools:
        _pools[getpid()] = ThreadPoolExecutor(crew.MOST_THREADS, thread_name_prefix="micrograd")
    return _pools[getpid()]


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
