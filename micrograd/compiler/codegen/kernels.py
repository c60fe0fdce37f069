"""The code of each kind of step.

A kernel is a frozen description of some code. All that differs between two uses of it, such as
addresses and counts, is in a table of ints, so a thousand alike steps are compiled once. Each class
gives the layout of its table. `lanes` is how many cases a node holds side by side.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import nan
from typing import Any, Protocol

from ...core.op import Trait, names_with
from . import maths
from .ir import VECTOR, Function, Pointer, Reg, sums, transpose

# Each line is an op and its inputs: earlier lines by number, or what was loaded as ~0, ~1, ...
Code = tuple[tuple[str, tuple[int, ...]], ...]

_PLAIN = names_with(Trait.POLYNOMIAL)


class Frame:
    """What a kernel is given: the memory, its table, and which part of the work to do."""

    def __init__(self, f: Function) -> None:
        self.f = f
        self.memory: Pointer = f.arguments[0]
        self.table: Pointer = f.arguments[1]

    @contextmanager
    def my_part(self, count: Reg) -> Iterator[Reg]:
        """Loop over this thread's share of `count` turns."""
        start, stop = self.f.arguments[2:]  # in 64ths
        with self.f.loop((count * start) >> 6, (count * stop) >> 6) as i:
            yield i

    def read(self, address: Reg, lane: Reg | int, in_lanes: bool, width: int = VECTOR) -> Reg:
        return (self.memory + address).load(lane, width) if in_lanes else self.memory[address]


class Kernel(Protocol):
    def emit(self, frame: Frame) -> None: ...


def evaluate(code: Code, loaded: Sequence[Any], results: list[Any], wanted: Sequence[int]) -> None:
    for line in wanted:
        op, inputs = code[line]
        emit = maths.CODE.get(op) or maths.FUSED[op]
        results[line] = emit(*[loaded[~i] if i < 0 else results[i] for i in inputs])


def _fused(code: Code) -> Code:
    """The same arithmetic, with each a * b + c rounded once, which shortens the wait for it."""
    depths: dict[int, int] = {}
    lines = []
    for line, (op, inputs) in enumerate(code):
        depths[line] = 1 + max(depths.get(i, 0) for i in inputs)
        slowest = max(inputs, key=lambda i: depths.get(i, 0))
        is_product = slowest >= 0 and code[slowest][0] == "multiply" and len(set(inputs)) == 2
        if op in ("add", "subtract") and is_product:
            side = inputs.index(slowest)
            form = "a*b+c" if op == "add" else ("a*b-c", "c-a*b")[side]
            lines.append((form, (*code[slowest][1], inputs[1 - side])))
        else:
            lines.append(("fused dot" if op == "dot" else op, inputs))
    return tuple(lines)


def _width(code: Code, lanes: int) -> int:
    """Short code waits on its own results, so give it two vectors at a time to work on."""
    short = maths.cost(code) < 300
    return 2 * VECTOR if short and lanes % (2 * VECTOR) == 0 else VECTOR


@dataclass(frozen=True)
class Straight:
    """A run of unlike ops. Table: where the results go, then the address of each input."""

    code: Code
    loads: tuple[bool, ...]  # whether each input is in lanes
    plain: tuple[str, ...]  # further inputs, such as "1.0", that are written in for LLVM to fold
    in_lanes: tuple[int, ...]  # the lines that hold a number for each lane
    stores: tuple[tuple[int, int], ...]  # a line, and its offset among the results
    lanes: int

    def emit(self, frame: Frame) -> None:
        # A long stretch of plain arithmetic waits on each rounding, and has no kink or edge of a
        # domain at which one rounding fewer could tip the result.
        fuse = (
            len(self.code) >= 100 and self.lanes == 1 and all(op in _PLAIN for op, _ in self.code)
        )
        code = _fused(self.code) if fuse else self.code
        out, lines = frame.memory + frame.table[0], range(len(self.code))
        results: list[Any] = [None] * len(lines)

        def compute(wanted: Sequence[int], lane: Reg | int, width: int) -> None:
            loaded: list[Any] = [None] * len(self.loads)
            loaded += [frame.f.constant(float(x)) for x in self.plain]
            stores, start = dict(self.stores), out + lane
            for line in wanted:
                for i in code[line][1]:
                    if i < 0 and loaded[~i] is None:
                        loaded[~i] = frame.read(frame.table[1 + ~i], lane, self.loads[~i], width)
                evaluate(code, loaded, results, [line])
                results[line] = results[line].splat(width)
                if line in stores:
                    start[stores[line]] = results[line]

        compute([line for line in lines if line not in self.in_lanes], 0, 1)
        if self.in_lanes:
            width = _width(self.code, self.lanes)
            with frame.f.loop(0, self.lanes, width) as lane:
                compute(self.in_lanes, lane, width)


@dataclass(frozen=True)
class Loop:
    """The same ops on many nodes. Table: turns, each stored line's address, then inputs by turn.

    A turn is one node in all its lanes or, with one lane, a vector of nodes. An input is read as a
    "vector", as a "single" number, or is "gathered" from an address per item.
    """

    code: Code
    loads: tuple[str, ...]
    stores: tuple[int, ...]
    lanes: int

    def emit(self, frame: Frame) -> None:
        f, table = frame.f, frame.table
        outs = [frame.memory + table[1 + i] for i in range(len(self.stores))]
        sizes = [VECTOR if mode == "gathered" else 1 for mode in self.loads]
        span, width = max(self.lanes, VECTOR), _width(self.code, self.lanes)
        with frame.my_part(table[0]) as turn:
            entry = table + (1 + len(outs)) + turn * sum(sizes)
            sources: list[Any] = []
            for mode, size in zip(self.loads, sizes, strict=True):
                if mode == "vector":
                    sources.append(frame.memory + entry[0])
                else:
                    items = [frame.memory[entry[i]] for i in range(size)]
                    sources.append(f.vector(items) if size > 1 else items[0].splat(width))
                entry += size
            targets = [out + turn * span for out in outs]
            with f.loop(0, span, width) as lane:
                loaded = [x.load(lane, width) if isinstance(x, Pointer) else x for x in sources]
                results: list[Any] = [None] * len(self.code)
                evaluate(self.code, loaded, results, range(len(results)))
                for target, line in zip(targets, self.stores, strict=True):
                    target[lane] = results[line]


@dataclass(frozen=True)
class Reduce:
    """Long sums or maxima. Table: how many, then each one's address, length, start and terms."""

    op: str
    in_lanes: tuple[bool, bool, bool]  # the first input, and the two factors of a term
    lanes: int
    at_once: int  # vectors

    def emit(self, frame: Frame) -> None:
        f, step = frame.f, 1 if self.op == "peak" else 2
        width = VECTOR if any(self.in_lanes) else 1
        offsets = range(0, self.at_once * width, width) if width > 1 else [0]
        cursor = f.variable(1)
        with f.loop(0, frame.table[0]):
            entry = frame.table + cursor[0]
            out, end = frame.memory + entry[0], entry[1] * step + 3
            cursor[0] = cursor[0] + end
            across = f.variable(f.constant(0.0).splat(width))
            with f.loop(0, self.lanes if width > 1 else 1, len(offsets) * width) as lane:

                def read(address: Reg, which: int) -> list[Reg]:
                    if not self.in_lanes[which]:
                        return [frame.memory[address].splat(width)] * len(offsets)
                    return [(frame.memory + address + lane).load(i, width) for i in offsets]

                totals = [f.variable(x) for x in read(entry[2], 0)]
                # Maxima note a nan on the side, so that the next term need not wait for the test.
                nans = [f.variable(total[0].is_nan()) for total in totals if self.op == "peak"]
                with f.loop(3, end, step) as term:
                    factors = [read(entry[term + i], 1 + i) for i in range(step)]
                    for total, *xs in zip(totals, *factors, strict=True):
                        total[0] = self._combine(total[0], *xs)
                    for has_nan, x in zip(nans, factors[0], strict=False):
                        has_nan[0] = has_nan[0] | x.is_nan()
                for has_nan, total in zip(nans, totals, strict=False):
                    total[0] = has_nan[0].pick(nan, total[0])
                if self.op == "across":
                    across[0] = across[0] + _pairwise_sum([total[0] for total in totals])
                else:
                    for total, offset in zip(totals, offsets, strict=True):
                        (out + lane)[offset] = total[0]
            if self.op == "across":
                out[0] = across[0].sum()

    def _combine(self, total: Reg, *factors: Reg) -> Reg:
        if self.op == "peak":
            return total.at_least(*factors)
        if total.width == 1:
            return total + factors[0] * factors[1]
        return total.f.intrinsic("fmuladd", *factors, total)


def _pairwise_sum(terms: Sequence[Reg]) -> Reg:
    half = len(terms) // 2
    return _pairwise_sum(terms[:half]) + _pairwise_sum(terms[half:]) if half else terms[0]


@dataclass(frozen=True)
class ShortSums:
    """Sums of single numbers, spelled out. Table: how many, then each one's address and inputs."""

    inputs: int

    def emit(self, frame: Frame) -> None:
        with frame.f.loop(0, frame.table[0]) as turn:
            entry = frame.table + 1 + turn * (1 + self.inputs)
            inputs = [frame.memory[entry[1 + i]] for i in range(self.inputs)]
            frame.memory[entry[0]] = maths.CODE["dot"](*inputs)


@dataclass(frozen=True)
class Lookup:
    """`take`. Table: how many, then for each its address, length, index and items."""

    index_in_lanes: bool
    items_in_lanes: bool
    lanes: int

    def emit(self, frame: Frame) -> None:
        f, memory, cursor = frame.f, frame.memory, frame.f.variable(1)
        with f.loop(0, frame.table[0]):
            entry = frame.table + cursor[0]
            cursor[0] = cursor[0] + entry[1] + 3
            out, index = memory + entry[0], memory + entry[2]
            with f.loop(0, self.lanes if self.index_in_lanes or self.items_in_lanes else 1) as lane:
                place = index[lane if self.index_in_lanes else 0].cast("fptosi", "i64")
                out[lane] = (memory + entry[place + 3])[lane if self.items_in_lanes else 0]


@dataclass(frozen=True)
class Tiles:
    """One panel of a matrix product C = bias + A B, a tile of registers at a time.

    A is read a number at a time and B a vector at a time. Table: tiles, depth, then the offset into
    A's rows and the address in B for each k, then the addresses in A, C and the bias for each row.
    """

    rows: int
    vectors: int
    last: int  # how many items of the last vector are real; the rest are stored as 0
    bias_is_row: bool

    def emit(self, frame: Frame) -> None:
        f, memory, table = frame.f, frame.memory, frame.table
        columns = range(0, self.vectors * VECTOR, VECTOR)
        end = table[1] * 2 + 2
        with frame.my_part(table[0]) as tile:
            entry = table + end + tile * (3 * self.rows)
            a_rows, totals = [], []
            for i in range(self.rows):
                a_rows.append(memory + entry[3 * i])
                bias = memory + entry[3 * i + 2]
                if self.bias_is_row:
                    totals.append([f.variable(bias.load(j, VECTOR)) for j in columns])
                else:
                    start = bias[0].splat(VECTOR)
                    totals.append([f.variable(start) for _ in columns])
            with f.loop(2, end, 2) as k:
                offset, b_row = table[k], memory + (table + k)[1]
                bs = [b_row.load(j, VECTOR) for j in columns]
                for a_row, row in zip(a_rows, totals, strict=True):
                    a = a_row[offset]
                    for total, b in zip(row, bs, strict=True):
                        total[0] = f.intrinsic("fmuladd", a, b, total[0])
            for i, row in enumerate(totals):
                out, sums = memory + entry[3 * i + 1], [total[0] for total in row]
                if self.last < VECTOR:
                    kept = [min(j, self.last) + VECTOR * (j >= self.last) for j in range(VECTOR)]
                    sums[-1] = sums[-1].shuffle(f.constant(0.0).splat(VECTOR), kept)
                for j, total_sum in zip(columns, sums, strict=True):
                    out[j] = total_sum


@dataclass(frozen=True)
class Across:
    """Sums over the lanes of a x b, for a few a's and a vector's worth of b's at a time.

    Table: tiles, the address of each b, and then for each a its address and that of its results.
    """

    rows: int
    a_in_lanes: bool
    last: int  # how many of the b's are real; the results of the rest are stored as 0
    lanes: int

    def emit(self, frame: Frame) -> None:
        f, memory, table = frame.f, frame.memory, frame.table
        bs, zero = [memory + table[1 + j] for j in range(self.last)], f.constant(0.0).splat(VECTOR)
        with frame.my_part(table[0]) as tile:
            entry = table + (1 + self.last) + tile * (2 * self.rows)
            rows = [memory + entry[2 * i] for i in range(self.rows)]
            totals = [[f.variable(zero) for _ in bs] for _ in rows]
            with f.loop(0, self.lanes, VECTOR) as lane:
                a_s = [a.load(lane, VECTOR) if self.a_in_lanes else a[0] for a in rows]
                for j, b in enumerate(b.load(lane, VECTOR) for b in bs):
                    for a, row in zip(a_s, totals, strict=True):
                        row[j][0] = maths.muladd(a, b, row[j][0])
            for i, row in enumerate(totals):
                vectors = [total[0] for total in row] + [zero] * (VECTOR - self.last)
                memory[entry[2 * i + 1]] = sums(vectors)


@dataclass(frozen=True)
class Transpose:
    """Turn squares of numbers over. Table: how many, pitch, then each one's target and columns."""

    def emit(self, frame: Frame) -> None:
        pitch = frame.table[1]
        with frame.my_part(frame.table[0]) as square:
            entry = frame.table + 2 + square * (VECTOR + 1)
            columns = [frame.memory.load(entry[1 + i], VECTOR) for i in range(VECTOR)]
            out = frame.memory + entry[0]
            for i, row in enumerate(transpose(columns)):
                out[pitch * i] = row
