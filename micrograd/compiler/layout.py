"""Stage 4: give every node an address in one flat memory, and turn the steps into kernel calls."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import kernels, maths
from .flat import halves
from .ir import VECTOR
from .schedule import SUMS, Map, Product, Reductions, Run, Schedule
from .tape import Tape

Addresses = NDArray[np.int64]

# LLVM takes about 0.1 ms an instruction. Past this many, new code is run op by op from the tape.
CODE_BUDGET = 4000


def padded(count: int) -> int:
    return -(-count // VECTOR) * VECTOR


class Layout:
    """`at[node]` is a node's address, and `tape` computes them all.

    With `twins`, the last outputs are gradients of those inputs. They get one block of memory, and
    the inputs a second block of the same pattern, so that an update is one plain loop over both.
    """

    def __init__(
        self, schedule: Schedule, lanes: int, registers: int, twins: Sequence[int] = ()
    ) -> None:
        self.graph = graph = schedule.graph
        self.varies, self.lanes, self.registers = schedule.varies, lanes, registers
        self.at = [-1] * len(graph.ops)
        self.size = 0
        self.tape = Tape()
        self._budget = CODE_BUDGET
        self._packed: dict[bytes, Addresses] = {}
        self._stored = self._needed_elsewhere(schedule)

        self._place_gradients(schedule, twins)
        self._place(n for n in graph.inputs if self.at[n] < 0)
        self._place(graph.numbers)
        for step in schedule.steps:
            if isinstance(step, Run):
                self._run(step.nodes)
            elif isinstance(step, Map):
                self._map(step.rows)
            elif isinstance(step, Reductions):
                self._reductions(step.nodes)
            else:
                self._product(step)

    def reserve(self, count: int) -> int:
        """The address of `count` new numbers, at the start of a cache line."""
        start, self.size = self.size, self.size + padded(count)
        return start

    def memory(self) -> NDArray[np.float64]:
        """A new memory, with the constants in place. A vector read may run over the end of a node."""
        raw = np.zeros(self.size + 3 * VECTOR)
        memory = raw[-raw.ctypes.data // 8 % VECTOR :]
        memory[[self.at[n] for n in self.graph.numbers]] = list(self.graph.numbers.values())
        return memory

    def addresses(self, nodes: Any) -> Addresses:
        """The addresses of a list, or a list of lists, of nodes."""
        if nodes and not isinstance(nodes[0], int):
            return np.array([[*map(self.at.__getitem__, row)] for row in nodes], dtype=np.int64)
        return np.array([*map(self.at.__getitem__, nodes)], dtype=np.int64)

    def _place(self, nodes: Iterable[int]) -> int:
        """Lay nodes end to end, those in lanes first. Returns where they start."""
        start = address = self.size
        for node in sorted(nodes, key=self.varies.__getitem__, reverse=True):
            self.at[node] = address
            address += self.lanes if self.varies[node] else 1
        self.reserve(address - start)
        return start

    def _needed_elsewhere(self, schedule: Schedule) -> set[int]:
        """The nodes that must go to memory. The others live and die in registers."""
        needed, args = set(self.graph.outputs), self.graph.args
        for step in schedule.steps:
            rows = step.rows if isinstance(step, Map) else step.nodes
            nodes: Any = rows if isinstance(rows[0], int) else [n for row in rows for n in row]  # type: ignore[union-attr]
            needed |= {a for n in nodes for a in args[n]}.difference(nodes)
        return needed

    def _place_gradients(self, schedule: Schedule, twins: Sequence[int]) -> None:
        gradients = self.graph.outputs[len(self.graph.outputs) - len(twins) :]
        wanted = set(gradients)
        for step in schedule.steps:
            if isinstance(step, Product) and step.nodes[0][0] in wanted:
                costs = [
                    padded(len(columns)) * (len(rows) + 4)
                    for rows, columns in ((step.lefts, step.rights), (step.rights, step.lefts))
                ]
                if costs[1] <= costs[0]:
                    _turn_over(step)
                for row in step.nodes:
                    self._place(row)
        self._place(n for n in gradients if self.at[n] < 0)
        self.twin_block = self.size
        self.reserve(self.twin_block)
        for gradient, node in zip(gradients, twins, strict=True):
            self.at[node] = self.at[gradient] + self.twin_block

    def _affordable(self, kernel: kernels.Straight | kernels.Loop) -> bool:
        if len(kernel.code) == 1 or kernel in self.tape.kernels:
            return True
        cost = sum(maths.cost(op, len(inputs)) for op, inputs in kernel.code) + len(kernel.loads)
        if cost > self._budget:
            return False
        self._budget -= cost
        return True

    def _run(self, nodes: list[int]) -> None:
        ops, args, varies, lanes = self.graph.ops, self.graph.args, self.varies, self.lanes
        line = {node: i for i, node in enumerate(nodes)}
        loaded = list(dict.fromkeys([a for n in nodes for a in args[n] if a not in line]))
        plain = [n for n in loaded if self.graph.numbers.get(n) in (0, 1, -1)]
        loaded = [n for n in loaded if n not in plain]
        line.update((n, ~i) for i, n in enumerate(loaded + plain))
        stored = sorted(
            [n for n in nodes if n in self._stored], key=varies.__getitem__, reverse=True
        )
        wide = sum(map(varies.__getitem__, stored))
        kernel = kernels.Straight(
            tuple([(ops[n], tuple(map(line.__getitem__, args[n]))) for n in nodes]),
            tuple(map(varies.__getitem__, loaded)),
            tuple([repr(self.graph.numbers[n]) for n in plain]),
            tuple([i for i, n in enumerate(nodes) if varies[n]]),
            tuple([(line[n], i + min(i, wide) * (lanes - 1)) for i, n in enumerate(stored)]),
            lanes,
        )
        if not self._affordable(kernel):
            self._stored.update(nodes)
            for node in nodes:
                self._run([node])
            return
        self.tape.add(kernel, [self._place(stored), *map(self.at.__getitem__, loaded)])

    def _map(self, rows: list[list[int]]) -> None:
        ops, args = self.graph.ops, self.graph.args
        line = {tuple(row): i for i, row in enumerate(rows)}
        loaded: list[tuple[int, ...]] = []
        code = []
        for row in rows:
            columns = list(zip(*[args[n] for n in row], strict=True))
            for column in columns:
                if column not in line:
                    line[column] = ~len(loaded)
                    loaded.append(column)
            code.append((ops[row[0]], tuple(line[column] for column in columns)))

        # Take the turns in the order of the inputs in memory, the most varied input first.
        addresses = self.addresses(loaded)
        variety = sorted(range(len(loaded)), key=lambda i: len(set(loaded[i])))
        order = np.lexsort(addresses[variety])
        in_lanes = self.varies[rows[0][0]]
        if in_lanes:
            modes = ["vector" if self.varies[column[0]] else "single" for column in loaded]
            entries = addresses[:, order].T
        else:
            modes, parts = zip(*[_by_vector(row[order]) for row in addresses], strict=True)  # type: ignore[assignment]
            entries = np.hstack(parts)

        stores = tuple(i for i, row in enumerate(rows) if not self._stored.isdisjoint(row))
        kernel = kernels.Loop(tuple(code), tuple(modes), stores, self.lanes if in_lanes else 1)
        if not self._affordable(kernel):
            for row in rows:
                self._stored.update(row)
                self._map([row])
            return
        turns = order.tolist()
        starts = [self._place(map(rows[i].__getitem__, turns)) for i in stores]
        work = (
            len(entries) * padded(kernel.lanes) // VECTOR * sum(maths.cost(op, 2) for op, _ in code)
        )
        self.tape.add(kernel, [len(entries), *starts, *entries.ravel().tolist()], work)

    def _reductions(self, nodes: list[int]) -> None:
        args, varies, at = self.graph.args, self.varies, self.at.__getitem__
        op, first = self.graph.ops[nodes[0]], args[nodes[0]]
        self._place(n for n in nodes if at(n) < 0)
        table = [len(nodes)]
        for node in nodes:
            terms = args[node][1:]
            count = len(terms) // 2 if op in SUMS else len(terms)
            if op in SUMS:
                terms = tuple(x for pair in zip(*halves(args[node]), strict=True) for x in pair)
            table += (at(node), count, at(args[node][0]), *map(at, terms))
        kernel: kernels.Kernel
        if op == "take":
            kernel = kernels.Lookup(varies[first[0]], varies[first[-1]], self.lanes)
        else:
            vectors = padded(self.lanes) // VECTOR
            at_once = max(n for n in range(1, self.registers // 2 + 1) if vectors % n == 0)
            in_lanes = (varies[first[0]], varies[first[len(first) // 2]], varies[first[-1]])
            kernel = kernels.Reduce(op.replace("result", "dot"), in_lanes, self.lanes, at_once)
        self.tape.add(kernel, table)

    def _product(self, step: Product) -> None:
        args, first = self.graph.args, step.nodes[0][0]
        if self.varies[first]:  # a product for each input vector, whose cases are B's columns
            a = self._separable(self.addresses(step.lefts))
            for nodes, right in zip(zip(*step.nodes, strict=True), step.rights, strict=True):
                self._place(nodes)
                bias = self.addresses([args[n][0] for n in nodes])
                rows = self.addresses(right), self.addresses(nodes), bias
                self._tiles(a, *rows, self.lanes, self.varies[args[first][0]])
            return

        a, b = self.addresses(step.lefts), self.addresses(step.rights)
        if self.varies[step.rights[0][0]]:  # a sum over cases: each lane is one more term
            a, b = ((x[:, :, None] + np.arange(self.lanes)).reshape(len(x), -1) for x in (a, b))
        nodes_array = np.array(step.nodes)
        if self.at[first] < 0:
            down, along = np.argsort(a[:, 0], kind="stable"), np.argsort(b[:, 0], kind="stable")
            a, b, nodes_array = a[down], b[along], nodes_array[down][:, along]
            if _effort(b, a) < _effort(a, b):
                a, b, nodes_array = b, a, nodes_array.T
            for row in nodes_array.tolist():
                self._place(row)
        if b.shape[1] > 1 and b[0, 0] > b[0, 1]:  # gradients list their terms youngest first
            a, b = a[:, ::-1], b[:, ::-1]
        bias = self.addresses([[args[n][0] for n in row] for row in nodes_array.tolist()])
        bias_is_row = bool((bias != bias[:, :1]).any())
        bias = self._in_rows(bias) if bias_is_row else bias[:, 0]
        out = self.addresses(nodes_array[:, 0].tolist())
        self._tiles(self._separable(a), self._in_rows(b.T), out, bias, len(b), bias_is_row)

    def _tiles(
        self,
        a: tuple[Addresses, Addresses],
        b: Addresses,
        out: Addresses,
        bias: Addresses,
        width: int,
        bias_is_row: bool,
    ) -> None:
        a_rows, a_offsets = a
        height, panels = _tile_shape(len(out), padded(width) // VECTOR, len(b), self.registers)
        rows = np.minimum(np.arange(-(-len(out) // height) * height), len(out) - 1)
        start = 0
        for vectors in panels:
            last = min(VECTOR, width - start - (vectors - 1) * VECTOR)
            by_k = np.column_stack([a_offsets, b + start])
            by_row = np.column_stack([a_rows, out + start, bias + start * bias_is_row])[rows]
            table = [len(rows) // height, len(b), *by_k.ravel().tolist(), *by_row.ravel().tolist()]
            kernel = kernels.Tiles(height, vectors, last, bias_is_row)
            self.tape.add(kernel, table, len(rows) * len(b) * vectors // 2)
            start += vectors * VECTOR

    def _separable(self, matrix: Addresses) -> tuple[Addresses, Addresses]:
        """Rows and offsets such that item (i, k) is at rows[i] + offsets[k]."""
        offsets = matrix[0] - matrix[0, 0]
        if (matrix == matrix[:, :1] + offsets).all():
            return matrix[:, 0], offsets
        return self._in_rows(matrix), np.arange(matrix.shape[1])

    def _in_rows(self, matrix: Addresses) -> Addresses:
        """Where each row starts, in a copy of the matrix if its rows do not lie in one piece."""
        if _rows_are_whole(matrix):
            return matrix[:, 0]
        key = repr(matrix.shape).encode() + matrix.tobytes()
        if key not in self._packed:
            count, pitch = len(matrix), padded(matrix.shape[1])
            wide = np.pad(matrix, ((0, 0), (0, pitch - matrix.shape[1])), mode="edge")
            start = self.reserve(padded(count) * pitch)
            self._packed[key] = start + pitch * np.arange(count)
            if _columns_are_whole(matrix):
                columns = wide[::VECTOR].reshape(-1, VECTOR)
                targets = self._packed[key][::VECTOR, None] + np.arange(0, pitch, VECTOR)
                entries = np.column_stack([targets.ravel(), columns])
                table = [len(entries), pitch, *entries.ravel().tolist()]
                self.tape.add(kernels.Transpose(), table, 16 * len(entries))
            else:
                mode, entries = _by_vector(wide.ravel())
                copy = kernels.Loop((("identity", (~0,)),), (mode,), (0,), 1)
                self.tape.add(copy, [len(entries), start, *entries.ravel().tolist()], wide.size)
        return self._packed[key]


def _turn_over(step: Product) -> None:
    step.nodes = [list(column) for column in zip(*step.nodes, strict=True)]
    step.lefts, step.rights = step.rights, step.lefts


def _rows_are_whole(matrix: Addresses) -> bool:
    return bool((np.diff(matrix) == 1).all())


def _columns_are_whole(matrix: Addresses) -> bool:
    """Whether each column lies in pieces a vector long."""
    within = np.arange(1, len(matrix)) % VECTOR != 0
    return len(matrix) > 2 and bool((np.diff(matrix, axis=0)[within] == 1).all())


def _effort(a: Addresses, b: Addresses) -> float:
    """Rough cycles per term of a product whose vectors run along `b`."""
    either_way = _columns_are_whole(b.T) or _columns_are_whole(b.T[::-1])
    packing = 0 if _rows_are_whole(b.T) else 2 if either_way else 8
    return padded(len(b)) / VECTOR * (len(a) / 2 + packing)


def _by_vector(addresses: Addresses) -> tuple[str, Addresses]:
    """The cheapest way to read these a vector at a time, and the table entries for it."""
    count = len(addresses)
    vectors = np.pad(addresses, (0, padded(count) - count), mode="edge").reshape(-1, VECTOR)
    steps = (vectors - vectors[:, :1]).ravel()[:count]
    if not steps.any():
        return "single", vectors[:, :1]
    if (steps == np.arange(count) % VECTOR).all():
        return "vector", vectors[:, :1]
    return "gathered", vectors


@functools.cache
def _tile_shape(rows: int, vectors: int, depth: int, registers: int) -> tuple[int, list[int]]:
    """The tile height and panel widths that should take the fewest cycles."""

    def shape(height: int, most: int) -> tuple[float, int, list[int]]:
        count = -(-vectors // most)
        panels = [vectors // count + (i < vectors % count) for i in range(count)]
        # Two multiply-adds or two loads a cycle, and four cycles before a sum can be used again.
        cycles = sum(
            depth * max(height * n / 2, (height + n + 2) / 2, 4)
            + (height + n) * depth / 50
            + height * n
            + 10
            for n in panels
        )
        return cycles * -(-rows // height), height, panels

    fitting = [(h, n) for h in range(1, 9) for n in range(1, 9) if h * n + n + 1 <= registers]
    return min(shape(height, most) for height, most in fitting)[1:]
