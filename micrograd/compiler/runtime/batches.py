"""Native code that sums a function, and its gradient, over a batch of rows.

A batch is cut into blocks, each as many cases as there are lanes. If there are many, they are dealt
to shards, each with a memory of its own, which threads can work on at once. The number of shards
depends on the job alone, so the sums come out the same on any number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...tracing.flat import Graph
from ..arguments import Array
from ..codegen import rows, sharing
from ..codegen.ir import VECTOR, Function, Module, Pointer, Reg
from ..codegen.kernels import Frame
from ..plan.layout import Layout
from ..plan.memory import padded
from ..plan.schedule import Schedule
from ..plan.simplify import simplify, sum_over_cases
from . import crew, native

# What a shard needs to know, kept in the first memory. All but the share are ints.
_ARRAYS, _ORDER, _SIZE, _SEED, _RELOAD, _STOP, _DONE, _SHARE = range(8)
_FEW_SHARDS = 8


class Case(NamedTuple):
    """The graph of one row. Its outputs are the loss, then maybe the gradient of each weight.

    Its inputs are: whether a lane holds a case, the factor on its gradient, the columns of each
    table, random draws from 0 to 1, the weights, and other numbers that stay fixed.
    """

    graph: Graph
    widths: tuple[int, ...]
    draws: int
    weights: int

    def inputs(self) -> list[list[int]]:
        """The input nodes in those groups, with the first two together."""
        cuts = accumulate([0, 2, *self.widths, self.draws, self.weights, len(self.graph.inputs)])
        return [self.graph.inputs[a:b] for a, b in pairwise(cuts)]

    def loss_only(self) -> Case:
        """The same with no gradients, and with 1 for every draw."""
        graph, draws = self.graph.copy(), self.inputs()[-3]
        for node in draws:
            graph.ops[node], graph.numbers[node] = "number", 1.0
        graph.inputs = [node for node in graph.inputs if node not in graph.numbers]
        del graph.outputs[1:]
        return self._replace(graph=graph, draws=0)


def _lanes_for(batch: int, nodes: int) -> int:
    """Split a batch into equal blocks whose nodes stay in the cache."""
    if batch == 1:
        return 1
    most = min(128, max(VECTOR, 200_000 // nodes // VECTOR * VECTOR))
    blocks = -(-batch // most)
    even = min(_FEW_SHARDS, 1 << (blocks.bit_length() - 1))  # so that shards get equal shares
    return padded(-(-batch // (-(-blocks // even) * even)))


def _shards_for(blocks: int, work: int, weights: int) -> int:
    """As many as have enough to do to repay copying the weights out and the gradients back."""
    most = min(blocks, blocks * work // (sharing.WORTH_SHARING + 16 * weights))
    # One thread adds up all their gradients, so each further shard must repay that too.
    repaid = math.isqrt(blocks * work // (4 * weights + 1000))
    most = min(most, crew.MOST_THREADS, max(_FEW_SHARDS, repaid))
    return 1 << max(most.bit_length() - 1, 0)


class Batch:
    """The plan and the code for batches of `size` rows, which `are_all` the rows or else some."""

    def __init__(self, case: Case, size: int, exact: bool, are_all: bool = False) -> None:
        *groups, weights, fixed = case.inputs()
        per_case = [node for group in groups for node in group]
        graph, self.gates_dropped = simplify(case.graph, exact)
        sum_over_cases(graph, per_case)
        schedule = Schedule(graph, per_case if size > 1 else ())
        lanes = _lanes_for(size, sum(map(schedule.varies.__getitem__, per_case + graph.order)))
        trained = weights if graph.outputs[1:] else ()
        self.layout = layout = Layout(schedule, lanes, native.target().registers, trained)
        self.widths, self.draws, self.are_all = case.widths, case.draws, are_all
        self.end, self.cycles = len(layout.tape.ints), layout.tape.work / lanes  # for each row
        self.columns = [layout.tape.note(layout.addresses(group).tolist()) for group in groups[1:]]
        self.gradients, self.weights, self.fixed = map(
            layout.addresses, (graph.outputs[1:], weights, fixed)
        )
        self.orders, self.loss = layout.reserve(_SHARE + 1), layout.reserve(1)
        self.total = layout.reserve(layout.block_size) if size > lanes else 0  # of the gradients
        self.shards = _shards_for(-(-size // lanes), layout.tape.work, layout.block_size)

    def stop_flag(self, memory: Array) -> Any:
        """While this is set, the code gives up at its next block."""
        return memory[0, self.orders + _STOP :][:1].view(np.int64)

    def sum(self, memory: Pointer, ints: Pointer, helpers: Pointer, **given: Reg) -> Reg:
        """Sum over `size` rows from `order`. Gives the loss, and leaves the gradient at `total`."""
        f, orders, size = memory.f, (memory + self.orders).reg.pointer("i64"), given["size"]
        orders[_ARRAYS], orders[_ORDER], orders[_SIZE] = given["arrays"], given["order"], size
        orders[_SEED], memory[self.orders + _SHARE] = given["seed"], given["share"]
        # If one block holds every case, they are in place from the first step on.
        unchanging = self.are_all and not (self.total or self.draws)
        orders[_RELOAD] = given["is_first"].cast("zext", "i64") if unchanging else 1
        if self.shards == 1:
            f.call("shard", "void", memory, memory, ints, helpers, 0)
        else:
            sharing.share(f, helpers, Reg(f, "@shards", "ptr"), memory, ints)
            with f.loop(1, ((size - 1) // self.layout.lanes + 1).at_most(self.shards)) as i:
                other = memory + i * self._stride()
                memory[self.loss] = memory[self.loss] + other[self.loss]
                self._add(memory + self.total, other + self.total, f.constant(1, "i1"))
        return memory[self.loss]

    def _stride(self) -> int:
        return len(self.layout.allocate()[0])

    def emit(self, module: Module) -> None:
        """Write the functions that `sum` calls. Nothing may be added to the layout afterwards."""
        layout = self.layout
        layout.tape.emit(module)
        f = module.function("shard", "void", "double*", "double*", "i32*", "i64*", "i64")
        first, memory, ints, helpers, number = f.arguments
        orders, own = (first + self.orders).reg.pointer("i64"), number * layout.lanes
        with f.loop(own, orders[_SIZE], self.shards * layout.lanes) as done:
            with f.when(orders[_STOP].differs(0)):
                f.give(None)
            with f.when(orders[_RELOAD].differs(0)):
                if self._shares_loading():
                    orders[_DONE] = done
                    sharing.share(f, helpers, Reg(f, "@load", "ptr"), memory, ints)
                else:
                    self._load(memory, ints, orders, done, layout.lanes)
            f.call("play", "void", memory, ints, 0, self.end, helpers)
            so_far = (done > own).pick(memory[self.loss], 0.0)
            memory[self.loss] = so_far + memory[layout.at[layout.graph.outputs[0]]]
            if self.total:
                self._add(memory + self.total, memory, done > own)
        if self._shares_loading():
            frame = Frame(module.function("load", "void", "double*", "i32*", "i64", "i64"))
            orders = (frame.memory + self.orders).reg.pointer("i64")
            with frame.my_part(frame.f.constant(layout.lanes // VECTOR)) as i:
                lane = i * VECTOR
                self._load(frame.memory + lane, frame.table, orders, orders[_DONE] + lane, VECTOR)
        if self.shards > 1:
            frame = Frame(module.function("shards", "void", "double*", "i32*", "i64", "i64"))
            f, alone = frame.f, frame.f.variable(1)
            with frame.my_part(f.constant(self.shards)) as number:
                memory, weights = frame.memory + number * self._stride(), layout.block_size
                with f.when(number > 0):
                    self._add(memory + weights, frame.memory + weights, f.constant(0, "i1"))
                f.call("shard", "void", frame.memory, memory, frame.table, alone, number)

    def _shares_loading(self) -> bool:
        """Whether threads work on one block together, and its rows are long enough to deal out."""
        lanes, is_together = self.layout.lanes, self.shards == 1 and self.layout.tape.shared
        return is_together and lanes > VECTOR and lanes * sum(self.widths) > sharing.WORTH_SHARING

    def _add(self, target: Pointer, source: Pointer, keep: Reg) -> None:
        """target += source, or target = source if not `keep`, for a number per weight."""
        with target.f.loop(0, self.layout.block_size, VECTOR) as i:
            target[i] = keep.pick(target.load(i, VECTOR), -0.0) + source.load(i, VECTOR)

    def _in_table(self, row: Reg, arrays: Pointer) -> Reg:
        return row

    def _load(self, memory: Pointer, ints: Pointer, orders: Pointer, done: Reg, count: int) -> None:
        """Put the next cases in `count` lanes. Spare ones repeat the last, and add nothing."""
        f, arrays, order = memory.f, orders[_ARRAYS].pointer("i64"), orders[_ORDER].pointer("i64")
        left, share = orders[_SIZE] - done, orders.reg.pointer("double")[_SHARE]
        present, factor = (self.layout.at[node] for node in self.layout.graph.inputs[:2])

        def row_of(lane: Reg) -> Reg:
            place = done + lane.at_most(left - 1)
            return place if self.are_all else order[place]

        def move(lane: Reg, which: list[Reg]) -> None:
            lanes, is_wide = memory + lane, len(which) > 1
            real = (lane + f.vector(range(VECTOR)) if is_wide else lane) < left
            lanes[present], lanes[factor] = real.pick(1.0, 0.0), real.pick(share, 0.0)
            places = [self._in_table(row, arrays) for row in which]
            for i, width in enumerate(self.widths):
                rows.load(arrays[i].pointer("double"), width, places, lanes, ints + self.columns[i])
            if self.draws:
                seeds = _scrambled(orders[_SEED] + (f.vector(which) if is_wide else which[0]))
                with f.loop(0, self.draws) as j:
                    bits = _shifted(_scrambled(seeds + j), 11).cast("sitofp", "double")
                    lanes[(ints + self.columns[-1])[j]] = bits * 2.0**-53

        rows.each_vector(f, count, row_of, move)


def _scrambled(z: Reg) -> Reg:
    """SplitMix64, which eager training has too, so that both draw the same numbers."""
    z = z * 0x9E3779B97F4A7C15
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        z = z.f.pure(f"xor {z}, {_shifted(z, shift).name}", "i64", z.width) * factor
    return z


def _shifted(z: Reg, count: int) -> Reg:
    return (z >> count) & ((1 << (64 - count)) - 1)


class Shape(Batch):
    """Code of its own for the rows of one shape, which copies the weights in and the gradients out.

    It suits about `size` rows, and takes any number.
    """

    def __init__(self, case: Case, size: int, exact: bool) -> None:
        super().__init__(case, size, exact)
        layout, module = self.layout, Module()
        self.total = (self.total or layout.reserve(layout.block_size)) if len(self.gradients) else 0
        self.shards, layout.tape.shared = 1, False
        inward, outward = (layout.tape.note(x.tolist()) for x in (self.weights, self.gradients))
        self.emit(module)

        kinds = ("i64*", "double*", "double*", "i64", "i64", "double", "i64")
        f = module.function("sum", "double", *kinds, public=True)
        record, weights, gradients, order, size, share, seed = f.arguments
        memory, ints = record[1].pointer("double"), record[2].pointer("i32")
        with f.loop(0, case.weights) as i:
            memory[(ints + inward)[i]] = weights[i]
        arrays = (record + 3).reg.cast("ptrtoint", "i64")
        given = {"arrays": arrays, "order": order, "size": size, "share": share, "seed": seed}
        loss = self.sum(memory, ints, record, **given)
        with f.loop(0, len(self.gradients)) as i:
            gradients[i] = gradients[i] + (memory + self.total)[(ints + outward)[i]]
        f.give(loss)
        self.ints, self.native = layout.tape.array(), native.build(module)

    def _in_table(self, row: Reg, arrays: Pointer) -> Reg:
        return arrays[len(self.widths)].pointer("i64")[row]


class Mixture:
    """Rows of any shapes. Each shape has its code, the numbers of its rows, and its tables."""

    def __init__(
        self, shapes: Sequence[Shape], groups: Sequence[Any], tables: Sequence[Sequence[Array]]
    ) -> None:
        self.shapes, self.tables, count = shapes, tables, sum(map(len, groups))
        self.memories = [shape.layout.allocate() for shape in shapes]
        self.cycles = sum(s.cycles * len(group) for s, group in zip(shapes, groups, strict=True))
        # For each row: its number, its shape, its place in that shape's tables, and room to work.
        self.rows = everything, kinds, places, chosen = np.zeros((4, count), dtype=np.int64)
        everything[:] = np.arange(count)
        for kind, group in enumerate(groups):
            kinds[group], places[group] = kind, np.arange(len(group))
        records = [
            [shape.native.address("sum"), *addresses(memory, shape.ints, *arrays, places)]
            for shape, memory, arrays in zip(shapes, self.memories, tables, strict=True)
        ]
        head = [count, *addresses(everything, kinds, chosen), len(records), len(records[0])]
        self.directory = np.array([*head, *np.ravel(records)], dtype=np.int64)

    @staticmethod
    def all_rows(directory: Pointer) -> tuple[Reg, Reg]:
        """The order and the size of a batch of every row."""
        return directory[1], directory[0]

    @staticmethod
    def sum(directory: Pointer, weights: Pointer, gradients: Pointer, *given: Reg) -> Reg:
        """The loss of a batch, given its order, size, share and seed. Adds to `gradients`."""
        f: Function = directory.f
        order, size, *others = given
        kinds, chosen, loss = directory[2].pointer("i64"), directory[3], f.variable(0.0)
        with f.loop(0, directory[4]) as kind:
            count = f.variable(0)
            with f.loop(0, size) as i:
                row = order.pointer("i64")[i]
                with f.when(kinds[row].equals(kind)):
                    chosen.pointer("i64")[count[0]], count[0] = row, count[0] + 1
            with f.when(count[0] > 0):
                record = directory + (6 + kind * directory[5])
                listed = ", ".join(
                    map(str, (record, weights, gradients, chosen, count[0], *others))
                )
                function = record[0].cast("inttoptr", "ptr")
                loss[0] = loss[0] + f.fresh(f"call double {function.name}({listed})", "double")
        return loss[0]


def addresses(*arrays: Any) -> list[int]:
    """Where each array's numbers are, or 0 for None."""
    return [0 if array is None else array.ctypes.data for array in arrays]
