"""Lay matrix products out: which way the vectors run, what must be copied first, and the tiles."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..codegen import kernels
from ..codegen.ir import VECTOR
from ..codegen.tape import Tape
from .memory import Addresses, Memory, by_vector, padded
from .schedule import Product


class Products:
    """Puts products on the tape, each as C = bias + A B with the vectors along the rows of B."""

    def __init__(
        self, steps: Sequence[Product], memory: Memory, tape: Tape, registers: int
    ) -> None:
        self.steps, self.memory, self.tape, self.registers = steps, memory, tape, registers
        self._uses = Counter(v for step in steps for v in (step.lefts[0], step.rights[0]))
        self._packed: dict[bytes, Addresses] = {}

    def place_early(self, wanted: set[int]) -> None:
        """Place the products among `wanted` before their inputs have addresses, by shape alone."""
        for step in self.steps:
            if step.nodes[0][0] in wanted:
                rows, columns = len(step.lefts), len(step.rights)
                if padded(rows) * (columns + 4) <= padded(columns) * (rows + 4):
                    step.turn_over()
                for row in step.nodes:
                    self.memory.place(row)

    def add(self, step: Product) -> None:
        if self.memory.varies[step.nodes[0][0]]:
            self._along_cases(step)
        elif self._is_thin(step):
            self._across(step)
        else:
            self._along_nodes(step)

    def _is_thin(self, step: Product) -> bool:
        """Whether it sums over cases, and has too few rows to repay turning their lanes over."""
        memory = self.memory
        if not (memory.varies[step.lefts[0][0]] or memory.varies[step.rights[0][0]]):
            return False
        is_placed = memory.at[step.nodes[0][0]] >= 0  # or else either side can be the rows
        rows = len(step.lefts) if is_placed else min(len(step.lefts), len(step.rights))
        return len(step.lefts[0]) == 1 and rows <= max(1, memory.lanes * self.registers // 160)

    def _across(self, step: Product) -> None:
        memory, tallest = self.memory, max(1, self.registers // (2 * VECTOR))
        if memory.at[step.nodes[0][0]] < 0:
            if len(step.lefts) > len(step.rights):
                step.turn_over()
            for row in step.nodes:
                memory.place(row)
        a, b, out = (memory.addresses(x)[:, 0] for x in (step.lefts, step.rights, step.nodes))
        rows = _whole_tiles(len(a), height := min(len(a), tallest))
        for start in range(0, len(b), VECTOR):
            panel = b[start : start + VECTOR].tolist()
            kernel = kernels.Across(
                height, memory.varies[step.lefts[0][0]], len(panel), memory.lanes
            )
            by_row = np.column_stack([a, out + start])[rows].ravel().tolist()
            work = len(rows) * memory.lanes // 2
            self.tape.add(kernel, [len(rows) // height, *panel, *by_row], work, divisible=True)

    def _along_cases(self, step: Product) -> None:
        """A product for each input vector, whose cases are the columns of B."""
        memory, args = self.memory, self.memory.graph.args
        a = self._separable(memory.addresses(step.lefts))
        for nodes, right in zip(zip(*step.nodes, strict=True), step.rights, strict=True):
            memory.place(nodes)
            biases = [args[n][0] for n in nodes]
            b, out, bias = map(memory.addresses, (right, nodes, biases))
            self._tiles(a, b, out, bias, memory.lanes, memory.varies[biases[0]])

    def _along_nodes(self, step: Product) -> None:
        memory, args, nodes = self.memory, self.memory.graph.args, np.array(step.nodes)
        a, b = memory.addresses(step.lefts), memory.addresses(step.rights)
        if memory.varies[step.rights[0][0]]:  # a sum over cases: each lane is one more term
            a, b = ((x[:, :, None] + np.arange(memory.lanes)).reshape(len(x), -1) for x in (a, b))
        if memory.at[nodes[0, 0]] < 0:
            down, along = np.argsort(a[:, 0], kind="stable"), np.argsort(b[:, 0], kind="stable")
            a, b, nodes = a[down], b[along], nodes[down][:, along]
            if _effort(b, a, self._uses[step.lefts[0]]) < _effort(a, b, self._uses[step.rights[0]]):
                a, b, nodes = b, a, nodes.T
            for row in nodes.tolist():
                memory.place(row)
        if b.shape[1] > 1 and b[0, 0] > b[0, 1]:  # gradients list their terms youngest first
            a, b = a[:, ::-1], b[:, ::-1]
        bias = memory.addresses([[args[n][0] for n in row] for row in nodes.tolist()])
        bias_is_row = bool((bias != bias[:, :1]).any())
        bias = self._in_rows(bias) if bias_is_row else bias[:, 0]
        out = memory.addresses(nodes[:, 0].tolist())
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
        rows, start = _whole_tiles(len(out), height), 0
        for vectors in panels:
            last = min(VECTOR, width - start - (vectors - 1) * VECTOR)
            by_k = np.column_stack([a_offsets, b + start])
            by_row = np.column_stack([a_rows, out + start, bias + start * bias_is_row])[rows]
            table = [len(rows) // height, len(b), *by_k.ravel().tolist(), *by_row.ravel().tolist()]
            kernel = kernels.Tiles(height, vectors, last, bias_is_row)
            self.tape.add(kernel, table, len(rows) * len(b) * vectors // 2, divisible=True)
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
            start = self.memory.reserve(padded(count) * pitch)
            self._packed[key] = start + pitch * np.arange(count)
            if _columns_are_whole(matrix):
                columns = wide[::VECTOR].reshape(-1, VECTOR)
                targets = self._packed[key][::VECTOR, None] + np.arange(0, pitch, VECTOR)
                entries = np.column_stack([targets.ravel(), columns])
                table = [len(entries), pitch, *entries.ravel().tolist()]
                self.tape.add(kernels.Transpose(), table, 16 * len(entries), divisible=True)
            else:
                mode, entries = by_vector(wide.ravel())
                copy = kernels.Loop((("identity", (~0,)),), (mode,), (0,), 1)
                table = [len(entries), start, *entries.ravel().tolist()]
                self.tape.add(copy, table, wide.size, divisible=True)
        return self._packed[key]


def _whole_tiles(count: int, height: int) -> Addresses:
    """The numbers of the rows, with the last repeated to fill its tile."""
    return np.minimum(np.arange(-(-count // height) * height), count - 1)


def _rows_are_whole(matrix: Addresses) -> bool:
    return bool((np.diff(matrix) == 1).all())


def _columns_are_whole(matrix: Addresses) -> bool:
    """Whether each column lies in pieces a vector long."""
    within = np.arange(1, len(matrix)) % VECTOR != 0
    return len(matrix) > 2 and bool((np.diff(matrix, axis=0)[within] == 1).all())


def _effort(a: Addresses, b: Addresses, uses: int) -> float:
    """Rough cycles for a product whose vectors run along `b`, which serves `uses` products."""
    either_way = _columns_are_whole(b.T) or _columns_are_whole(b.T[::-1])
    packing = 0 if _rows_are_whole(b.T) else 2 if either_way else 8
    ragged = len(a) * len(b) if len(b) % VECTOR else 0  # the next step has to gather its results
    return padded(len(b)) / VECTOR * (len(a) * 0.6 + packing / uses) * len(a.T) + ragged


@functools.cache
def _tile_shape(rows: int, vectors: int, depth: int, registers: int) -> tuple[int, list[int]]:
    """The tile height and panel widths that should take the fewest cycles."""

    def shape(height: int, most: int) -> tuple[float, int, list[int]]:
        count = -(-vectors // most)
        panels = [vectors // count + (i < vectors % count) for i in range(count)]
        # Two multiply-adds or two loads a cycle, and four cycles before a sum can be used again.
        cycles = sum(
            depth * max(height * n / 2, (height + n + 2) / 2, 4)
            + (height + 2 * n) * depth / 20
            + height * n
            + 10
            for n in panels
        )
        return cycles * -(-rows // height), height, panels

    fitting = [(h, n) for h in range(1, 9) for n in range(1, 9) if h * n + n + 1 <= registers]
    return min(shape(height, most) for height, most in fitting)[1:]
