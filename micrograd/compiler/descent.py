"""Many steps of gradient descent in one native call.

A step sums a function and its gradient over a batch of rows, then maps an update rule over the
weights. Both come as graphs, so nothing here knows of networks, losses or particular optimisers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import kernels, native, rows, tape
from .flat import Graph
from .ir import VECTOR, Function, Module, Pointer, Reg
from .layout import Layout
from .memory import padded
from .schedule import Schedule
from .simplify import simplify, sum_over_cases

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Update:
    """The rule, on every weight. Table: vectors, then the addresses of the controls and the blocks.

    The rule's inputs are the step's number, the settings, a weight, its gradient and its memories.
    The controls are an alarm, whether this is the last step, and then the first two of those.
    """

    code: kernels.Code
    constants: tuple[float, ...]
    results: tuple[int, ...]
    settings: int

    def emit(self, call: kernels.Call) -> None:
        f, controls = call.f, call.memory + call.table[1]
        blocks = [call.memory + call.table[2 + i] for i in range(len(self.results) + 1)]
        first = 1 + self.settings
        loaded: list[Any] = [controls[2 + i] for i in range(first)] + [None] * len(blocks)
        loaded += map(f.constant, self.constants)
        per_weight = {~i for i in range(first, first + len(blocks))}
        for line, (_, inputs) in enumerate(self.code):
            if not per_weight.isdisjoint(inputs):
                per_weight.add(line)
        lines = range(len(self.code))
        results: list[Any] = [None] * len(lines)
        kernels.evaluate(self.code, loaded, results, [i for i in lines if i not in per_weight])

        read = {~i - first for _, inputs in self.code for i in inputs}
        last_step, alarm = controls[1].differs(0.0), f.variable(f.constant(0.0).splat(VECTOR))
        with call.my_part(call.table[0]) as turn:
            place = turn * VECTOR
            loaded[first : first + len(blocks)] = [block.load(place, VECTOR) for block in blocks]
            kernels.evaluate(self.code, loaded, results, [i for i in lines if i in per_weight])
            new = [results[line] for line in self.results]
            alarm[0] = alarm[0] + sum(new[1:], new[0]) * 0.0  # 0 unless one is nan or inf
            for block, result in zip([0, *range(2, len(blocks))], new, strict=True):
                if block in read:
                    blocks[block][place] = result
                else:  # a memory that the rule never reads matters only at the end
                    with f.when(last_step):
                        blocks[block][place] = result
        with f.when(alarm[0].is_nan().any()):
            controls[0] = 1.0


def _as_kernel(rule: Graph, settings: int) -> Update:
    line = {node: ~i for i, node in enumerate([*rule.inputs, *rule.numbers])}
    line.update((node, i) for i, node in enumerate(rule.order))
    code = tuple((rule.ops[n], tuple(line[a] for a in rule.args[n])) for n in rule.order)
    return Update(
        code, tuple(rule.numbers.values()), tuple(line[n] for n in rule.outputs), settings
    )


def _lanes_for(batch: int, nodes: int) -> int:
    """Split a batch into equal blocks whose nodes stay in the cache."""
    if batch == 1:
        return 1
    most = min(128, max(VECTOR, 200_000 // nodes // VECTOR * VECTOR))
    return padded(-(-batch // -(-batch // most)))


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
        cuts = np.cumsum(
            [2, *[table.shape[1] for table in tables], len(source.outputs) - 1]
        ).tolist()
        per_case, weights = source.inputs[: cuts[-2]], source.inputs[cuts[-2] : cuts[-1]]
        graph, self.hopeful = simplify(source, exact)
        sum_over_cases(graph, per_case)
        schedule = Schedule(graph, per_case if batch > 1 else ())
        in_lanes = len(per_case) + sum(map(schedule.varies.__getitem__, graph.order))
        lanes = _lanes_for(batch, in_lanes)
        self.layout = layout = Layout(schedule, lanes, native.target().registers, weights)

        # Blocks of one pattern: gradients, weights, the rule's memories, and the gradients' total.
        size, memories = layout.twin_block, len(rule.outputs) - 1
        settings = len(rule.inputs) - memories - 3
        self.blocks = [size, *[layout.reserve(size) for _ in range(memories)]]
        self.total = layout.reserve(size) if batch > lanes else 0
        self.controls = layout.reserve(3 + settings)
        self.places = layout.addresses(graph.outputs[1:])
        self.fixed = layout.addresses(graph.inputs[cuts[-1] :])

        self.middle = len(layout.tape.ints)
        table = [size // VECTOR, self.controls, size, self.total, *self.blocks[1:]]
        layout.tape.add(
            _as_kernel(rule, settings), table, size * (1 + memories) // 2, divisible=True
        )
        self.end = len(layout.tape.ints)
        module = Module()
        layout.tape.emit(module)
        self.columns = [
            layout.tape.note(layout.addresses(graph.inputs[a:b]).tolist())
            for a, b in pairwise(cuts[:-1])
        ]
        self._emit(module)
        self.native = native.build(module)
        self._descend = self.native.function("descend", 8)
        self.ints, self.memory = layout.tape.array(), layout.allocate()
        self.arrays = np.array([table.ctypes.data for table in tables], dtype=np.int64)
        self.crew = tape.ALONE.ctypes.data

    def _emit(self, module: Module) -> None:
        kinds = ("double*", "i32*", "i64*", "i64*", "i64*", "double*", "i64", "i64")
        f = module.function("descend", "i64", *kinds, public=True)
        memory, ints, crew, _, _, totals, first, steps = f.arguments
        layout, controls = self.layout, memory + self.controls
        per_epoch = -(-self.count // self.batch)
        with f.loop(0, steps) as step:
            epoch = (first + step) // per_epoch
            start = (first + step - epoch * per_epoch) * self.batch
            size = (self.count - start).at_most(self.batch)
            loss = f.variable(0.0)
            with f.loop(0, size, layout.lanes) as done:
                # If one block holds every case, they are in place from the first step on.
                unchanging = self.count == self.batch <= layout.lanes
                with f.when(step.equals(0) | (not unchanging)):
                    self._load(f, epoch, start + done, size - done, size)
                f.call("play", "void", memory, ints, 0, self.middle, crew)
                loss[0] = loss[0] + memory[layout.at[layout.graph.outputs[0]]]
                if self.total:
                    with f.loop(0, layout.twin_block, VECTOR) as i:
                        so_far = done.equals(0).pick(0.0, (memory + self.total).load(i, VECTOR))
                        (memory + self.total)[i] = so_far + memory.load(i, VECTOR)
            with f.when((loss[0] * 0.0).is_nan()):
                f.give(step)
            controls[0], controls[2] = 0.0, controls[2] + 1.0
            controls[1] = (step + 1).equals(steps).pick(1.0, 0.0)
            f.call("play", "void", memory, ints, self.middle, self.end, crew)
            with f.when(controls[0].differs(0.0)):
                f.give(step)
            totals[epoch] = totals[epoch] + loss[0]
        f.give(steps)

    def _load(self, f: Function, epoch: Reg, start: Reg, left: Reg, size: Reg) -> None:
        """Put the next cases in the lanes. Spare lanes repeat the last, and count for nothing."""
        memory, ints, _, arrays, order = f.arguments[:5]
        present, factor = (self.layout.at[node] for node in self.layout.graph.inputs[:2])
        share = 1.0 / size.cast("sitofp", "double") if self.mean else f.constant(1.0)

        def row_of(lane: Reg) -> Reg:
            place = start + lane.at_most(left - 1)
            return place if self.batch == self.count else order[epoch * self.count + place]

        def move(lane: Reg, which: list[Reg]) -> None:
            lanes: Pointer = memory + lane
            real = (lane + f.vector(range(VECTOR)) if len(which) > 1 else lane) < left
            lanes[present], lanes[factor] = real.pick(1.0, 0.0), real.pick(share, 0.0)
            for i, (table, columns) in enumerate(zip(self.tables, self.columns, strict=True)):
                rows.load(arrays[i].pointer("double"), table.shape[1], which, lanes, ints + columns)

        rows.each_vector(f, self.layout.lanes, row_of, move)

    def write(
        self, state: Array, fixed: Sequence[float], steps: int, settings: Sequence[float]
    ) -> None:
        """Set the weights and memories (a row each), the fixed inputs, and what the rule reads."""
        for block, row in zip(self.blocks, state, strict=True):
            self.memory[block:][self.places] = row
        self.memory[self.fixed] = fixed
        self.memory[self.controls + 2 : self.controls + 3 + len(settings)] = [steps, *settings]

    def read(self) -> Array:
        return np.array([self.memory[block:][self.places] for block in self.blocks])

    def run(self, order: NDArray[np.int64], totals: Array, first: int, steps: int) -> int:
        """Take `steps` steps from step `first` of the epochs in `order`, adding losses to `totals`.

        Returns how many were taken before one gave a `nan` or `inf`. That one spoils the weights.
        """
        arrays = self.memory, self.ints, None, self.arrays, order, totals
        addresses = [self.crew if a is None else a.ctypes.data for a in arrays]
        return self._descend(*addresses, first, steps)

    @contextmanager
    def with_helpers(self) -> Iterator[None]:
        """Use more threads inside the block, if the steps are large enough to share."""
        if not self.layout.tape.shared:
            yield
            return
        try:
            with tape.crew_of(tape.threads(), self.native.function("help", 2)) as self.crew:
                yield
        finally:
            self.crew = tape.ALONE.ctypes.data
