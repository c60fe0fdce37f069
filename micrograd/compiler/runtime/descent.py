"""Many steps of gradient descent in one native call.

A step sums a function and its gradient over a batch of rows, then maps an update rule over the
weights. Both come as graphs, so nothing here knows of networks, losses or particular optimisers.

A batch is cut into blocks, each as many cases as there are lanes. If there are many, they are dealt
to shards, each with a memory of its own, which threads can work on at once. The number of shards
depends on the job alone, so the sums come out the same on any number of threads.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from ...tracing.flat import Graph
from ..arguments import Array
from ..codegen import rows, sharing, update
from ..codegen.ir import VECTOR, Function, Module, Pointer, Reg
from ..codegen.kernels import Frame
from ..plan.layout import Layout
from ..plan.memory import padded
from ..plan.schedule import Schedule
from ..plan.simplify import simplify, sum_over_cases
from . import crew, native

# What a shard needs to know, kept as ints in the first memory.
_ARRAYS, _ORDER, _START, _SIZE, _RELOAD, _STOP = range(6)

_LONG_STEP, _TRIAL = 3e8, 1e7  # cycles


def _lanes_for(batch: int, nodes: int) -> int:
    """Split a batch into equal blocks whose nodes stay in the cache."""
    if batch == 1:
        return 1
    most = min(128, max(VECTOR, 200_000 // nodes // VECTOR * VECTOR))
    blocks = -(-batch // most)
    even = min(crew.MOST_THREADS, 1 << (blocks.bit_length() - 1))  # so that shards get equal shares
    return padded(-(-batch // (-(-blocks // even) * even)))


def _shards_for(blocks: int, work: int, weights: int) -> int:
    """As many as have enough to do to repay copying the weights out and the gradients back."""
    most = min(blocks, crew.MOST_THREADS, blocks * work // (sharing.WORTH_SHARING + 16 * weights))
    return 1 << max(most.bit_length() - 1, 0)


class Descent:
    """Native code for the steps, and the memory that they work in.

    The inputs of `source` are: whether a lane holds a case, the factor on its gradient, the columns
    of `tables`, the weights, and other numbers that stay fixed. Its outputs are the loss, then the
    gradient of each weight.
    """

    def __init__(
        self,
        source: Graph,
        rule: Graph,
        tables: Sequence[Array],
        batch: int,
        mean: bool,
        exact: bool,
    ) -> None:
        self.tables, self.batch, self.mean, self.count = tables, batch, mean, len(tables[0])
        cuts = list(accumulate([2, *[t.shape[1] for t in tables], len(source.outputs) - 1]))
        per_case, weights = source.inputs[: cuts[-2]], source.inputs[cuts[-2] : cuts[-1]]
        graph, self.gates_dropped = simplify(source, exact)
        sum_over_cases(graph, per_case)
        schedule = Schedule(graph, per_case if batch > 1 else ())
        lanes = _lanes_for(batch, sum(map(schedule.varies.__getitem__, per_case + graph.order)))
        self.layout = layout = Layout(schedule, lanes, native.target().registers, weights)
        self.places = layout.addresses(graph.outputs[1:])
        self.fixed = layout.addresses(graph.inputs[cuts[-1] :])

        # Stretches of one pattern: gradients, weights, the rule's memories, the gradients' total.
        size, memories = layout.block_size, len(rule.outputs) - 1
        settings = len(rule.inputs) - memories - 3
        self.state = [size, *[layout.reserve(size) for _ in range(memories)]]
        self.total = layout.reserve(size) if batch > lanes else 0
        self.controls = layout.reserve(3 + settings)
        self.orders, self.loss = layout.reserve(6), layout.reserve(1)
        self.shards = _shards_for(-(-batch // lanes), layout.tape.work, size)

        self.middle = len(layout.tape.ints)
        table = [size // VECTOR, self.controls, size, self.total, *self.state[1:]]
        work = size * (1 + memories) // 2
        layout.tape.add(update.as_kernel(rule, settings), table, work, divisible=True)
        self.end = len(layout.tape.ints)
        self.columns = [
            layout.tape.note(layout.addresses(graph.inputs[a:b]).tolist())
            for a, b in pairwise(cuts[:-1])
        ]
        self.ints, self.memory = layout.tape.array(), layout.allocate(self.shards)
        self.arrays = np.array([table.ctypes.data for table in tables], dtype=np.int64)
        self.trials = crew.Trials()

        module = Module()
        layout.tape.shared |= self.shards > 1
        layout.tape.emit(module)
        self._emit_shards(module)
        self._emit_steps(module)
        self.native = native.build(module)
        self._descend = self.native.function("descend", 8)

    def _emit_steps(self, module: Module) -> None:
        kinds = ("double*", "i32*", "i64*", "i64", "i64", "double*", "i64", "i64")
        f = module.function("descend", "i64", *kinds, public=True)
        memory, ints, helpers, arrays, order, totals, first, steps = f.arguments
        controls, orders = memory + self.controls, (memory + self.orders).reg.pointer("i64")
        per_epoch = -(-self.count // self.batch)
        orders[_ARRAYS] = arrays
        with f.loop(0, steps) as step:
            epoch = (first + step) // per_epoch
            start = (first + step - epoch * per_epoch) * self.batch
            size = (self.count - start).at_most(self.batch)
            orders[_ORDER], orders[_START], orders[_SIZE] = (
                order + epoch * (8 * self.count),
                start,
                size,
            )
            # If one block holds every case, they are in place from the first step on.
            unchanging = self.count == self.batch <= self.layout.lanes
            orders[_RELOAD] = (step.equals(0) | (not unchanging)).cast("zext", "i64")
            if self.shards == 1:
                f.call("shard", "void", memory, memory, ints, helpers, 0)
            else:
                sharing.share(f, helpers, Reg(f, "@shards", "ptr"), memory, ints)
                with f.loop(1, ((size - 1) // self.layout.lanes + 1).at_most(self.shards)) as i:
                    other = memory + i * self.memory.shape[1]
                    memory[self.loss] = memory[self.loss] + other[self.loss]
                    self._add(memory + self.total, other + self.total, f.constant(1, "i1"))
            loss = memory[self.loss]
            with f.when((loss * 0.0).is_nan()):
                f.give(step)
            controls[0], controls[2] = 0.0, controls[2] + 1.0
            controls[1] = (step + 1).equals(steps).pick(1.0, 0.0)
            f.call("play", "void", memory, ints, self.middle, self.end, helpers)
            with f.when(controls[0].differs(0.0)):
                f.give(step)
            totals[epoch] = totals[epoch] + loss
        f.give(steps)

    def _emit_shards(self, module: Module) -> None:
        layout = self.layout
        f = module.function("shard", "void", "double*", "double*", "i32*", "i64*", "i64")
        first, memory, ints, helpers, number = f.arguments
        orders, own = (first + self.orders).reg.pointer("i64"), number * layout.lanes
        with f.loop(own, orders[_SIZE], self.shards * layout.lanes) as done:
            with f.when(orders[_STOP].differs(0)):
                f.give(None)
            with f.when(orders[_RELOAD].differs(0)):
                self._load(f, memory, ints, orders, done)
            f.call("play", "void", memory, ints, 0, self.middle, helpers)
            so_far = (done > own).pick(memory[self.loss], 0.0)
            memory[self.loss] = so_far + memory[layout.at[layout.graph.outputs[0]]]
            if self.total:
                self._add(memory + self.total, memory, done > own)
        if self.shards > 1:
            frame = Frame(module.function("shards", "void", "double*", "i32*", "i64", "i64"))
            f, alone = frame.f, frame.f.variable(1)
            with frame.my_part(f.constant(self.shards)) as number:
                memory, weights = frame.memory + number * self.memory.shape[1], self.state[0]
                with f.when(number > 0):
                    self._add(memory + weights, frame.memory + weights, f.constant(0, "i1"))
                f.call("shard", "void", frame.memory, memory, frame.table, alone, number)

    def _add(self, target: Pointer, source: Pointer, keep: Reg) -> None:
        """target += source, or target = source if not `keep`, for a number per weight."""
        with target.f.loop(0, self.layout.block_size, VECTOR) as i:
            target[i] = keep.pick(target.load(i, VECTOR), -0.0) + source.load(i, VECTOR)

    def _load(
        self, f: Function, memory: Pointer, ints: Pointer, orders: Pointer, done: Reg
    ) -> None:
        """Put the next cases in the lanes. Spare lanes repeat the last, and count for nothing."""
        arrays, order = orders[_ARRAYS].pointer("i64"), orders[_ORDER].pointer("i64")
        start, size = orders[_START] + done, orders[_SIZE]
        present, factor = (self.layout.at[node] for node in self.layout.graph.inputs[:2])
        share = 1.0 / size.cast("sitofp", "double") if self.mean else f.constant(1.0)

        def row_of(lane: Reg) -> Reg:
            place = start + lane.at_most(size - done - 1)
            return place if self.batch == self.count else order[place]

        def move(lane: Reg, which: list[Reg]) -> None:
            lanes = memory + lane
            real = (lane + f.vector(range(VECTOR)) if len(which) > 1 else lane) < size - done
            lanes[present], lanes[factor] = real.pick(1.0, 0.0), real.pick(share, 0.0)
            for i, (table, columns) in enumerate(zip(self.tables, self.columns, strict=True)):
                rows.load(arrays[i].pointer("double"), table.shape[1], which, lanes, ints + columns)

        rows.each_vector(f, self.layout.lanes, row_of, move)

    def write(
        self, state: Array, fixed: Sequence[float], steps: int, settings: Sequence[float]
    ) -> None:
        """Set the weights and memories (a row each), the fixed inputs, and what the rule reads."""
        for start, row in zip(self.state, state, strict=True):
            self.memory[0, start:][self.places] = row
        self.memory[:, self.fixed] = fixed
        self.memory[0, self.controls + 2 :][: 1 + len(settings)] = [steps, *settings]

    def read(self) -> Array:
        return np.array([self.memory[0, start:][self.places] for start in self.state])

    def run(self, order: NDArray[np.int64], totals: Array, first: int, steps: int) -> int:
        """Take `steps` steps from step `first` of the epochs in `order`, adding losses to `totals`.

        Returns how many were taken before one gave a `nan` or `inf`. That one spoils the weights.
        """
        cycles = self.layout.tape.work * self.batch / self.layout.lanes
        done, is_long = 0, cycles > _LONG_STEP
        while done < steps:
            threads, is_trial = self.trials.next() if self.layout.tape.shared else (1, False)
            if is_long and self.layout.tape.shared:
                threads, is_trial = crew.threads(), False
            count = min(steps - done, 2 + int(_TRIAL / cycles)) if is_trial else steps - done
            began = time.perf_counter()
            with crew.crew_of(threads, self.native) as helpers:
                arrays = self.memory, self.ints, helpers, self.arrays, order, totals
                args = *[array.ctypes.data for array in arrays], first + done, count
                taken = self._patiently(args) if is_long else self._descend(*args)
            self.trials.record(threads, (time.perf_counter() - began) / count)
            done += taken
            if taken < count:
                break
        return done

    def _patiently(self, args: Sequence[int]) -> int:
        """Wait for a long step in Python, which hears Ctrl-C and can have the step given up."""
        stop = self.memory[0, self.orders :].view(np.int64)[_STOP : _STOP + 1]
        stop[0] = 0
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(self._descend, *args).result()
            finally:
                stop[0] = 1
