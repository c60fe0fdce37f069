"""Give every node an address, and turn the steps into a tape of kernel calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...tracing.flat import halves
from ..codegen import kernels, maths
from ..codegen.ir import VECTOR
from ..codegen.tape import Tape
from .memory import Addresses, Memory, by_vector, padded
from .products import Products
from .schedule import SUMS, WIDE, Map, Product, Run, Schedule

# LLVM takes about 0.1 ms an instruction. Past this many, new code is run op by op from the tape.
CODE_BUDGET = 4000
MOST_SPELLED_TERMS = 16


class BlockCall(NamedTuple):
    """At `place` on the tape, Python runs a block. The results that it `picks` go to `start`."""

    place: int
    op: Any
    inputs: Addresses
    picks: Addresses
    start: int


class Layout(Memory):
    """A plan of memory, and the `tape` that fills it.

    With `weights`, the last outputs are their gradients. Those get one block of memory, and the
    weights a second block of the same pattern, so that an update is one plain loop over both.
    """

    def __init__(
        self, schedule: Schedule, lanes: int, registers: int, weights: Sequence[int] = ()
    ) -> None:
        super().__init__(graph := schedule.graph, schedule.varies, lanes)
        self.registers, self.tape = registers, Tape()
        self.blocks: list[BlockCall] = []
        self._budget = CODE_BUDGET
        self._costs: dict[kernels.Kernel, int] = {}
        self._stored = self._needed_elsewhere(schedule)
        steps = schedule.steps
        products = Products(
            [s for s in steps if isinstance(s, Product)], self, self.tape, registers
        )

        gradients = graph.outputs[len(graph.outputs) - len(weights) :]
        products.place_early(set(gradients))
        self.place(n for n in gradients if self.at[n] < 0)
        self.block_size = self.reserve(self.size)
        for gradient, node in zip(gradients, weights, strict=True):
            self.at[node] = self.at[gradient] + self.block_size

        self.place(n for n in graph.inputs if self.at[n] < 0)
        self.place(graph.numbers)
        for step in steps:
            if isinstance(step, Run):
                self._run(step.nodes)
            elif isinstance(step, Map):
                self._map(step.rows)
            elif isinstance(step, Product):
                products.add(step)
            elif graph.ops[step.nodes[0]] in graph.custom:
                self.blocks += map(self._block, step.nodes)
            elif graph.ops[step.nodes[0]] != "item":  # its block has put it in place
                self._reductions(step.nodes)

    def _block(self, node: int) -> BlockCall:
        ops, args, numbers = self.graph.ops, self.graph.args, self.graph.numbers
        items = [n for n in self.graph.order if ops[n] == "item" and args[n][0] == node]
        items.sort(key=lambda n: numbers[args[n][1]])
        picks = np.array([numbers[args[n][1]] for n in items], dtype=np.int64)
        inputs, start = self.addresses(args[node]), self.place(items)
        return BlockCall(len(self.tape.ints), self.graph.op(node), inputs, picks, start)

    def _needed_elsewhere(self, schedule: Schedule) -> set[int]:
        """The nodes that must go to memory. The others live and die in registers."""
        needed, args = set(self.graph.outputs), self.graph.args
        for step in schedule.steps:
            rows = step.rows if isinstance(step, Map) else step.nodes
            nodes: Any = rows if isinstance(rows[0], int) else [n for row in rows for n in row]
            needed |= {a for n in nodes for a in args[n]}.difference(nodes)
        return needed

    def _afford(self, kernel: kernels.Straight | kernels.Loop) -> int:
        """The kernel's cost in instructions, or 0 if there is no room for its code."""
        cost = self._costs.get(kernel)
        if cost is None:
            cost = maths.cost(kernel.code) + len(kernel.loads)
            if len(kernel.code) > 1 and cost > self._budget:
                return 0
            self._budget -= cost
            self._costs[kernel] = cost
        return cost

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
        if not (cost := self._afford(kernel)):
            self._stored.update(nodes)
            for node in nodes:
                self._run([node])
            return
        work = cost * (padded(lanes) // VECTOR if kernel.in_lanes else 1)
        self.tape.add(kernel, [self.place(stored), *map(self.at.__getitem__, loaded)], work)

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
            modes, parts = zip(*[by_vector(row[order]) for row in addresses], strict=True)  # type: ignore[assignment]
            entries = np.hstack(parts)

        stores = tuple(i for i, row in enumerate(rows) if not self._stored.isdisjoint(row))
        kernel = kernels.Loop(tuple(code), tuple(modes), stores, self.lanes if in_lanes else 1)
        if not (cost := self._afford(kernel)):
            for row in rows:
                self._stored.update(row)
                self._map([row])
            return
        turns = order.tolist()
        inputs = zip(loaded, addresses[:, order], strict=True)
        spent = (int(places[0]) for column, places in inputs if self._is_spent(column, places))
        starts = [self.place(map(rows[i].__getitem__, turns), next(spent, None)) for i in stores]
        work = len(entries) * padded(kernel.lanes) // VECTOR * cost
        self.tape.add(
            kernel, [len(entries), *starts, *entries.ravel().tolist()], work, divisible=True
        )

    @cached_property
    def _uses(self) -> list[int]:
        return self.graph.prune()

    def _is_spent(self, column: Sequence[int], addresses: Addresses) -> bool:
        """Whether a loop may write over this input, which keeps more in the fastest cache."""
        varies, args = self.varies, self.graph.args
        is_last_use = all(varies[n] and args[n] and self._uses[n] == 1 for n in column)
        return is_last_use and bool((np.diff(addresses) == self.lanes).all())

    def _short_sums(self, nodes: list[int]) -> list[int]:
        """Counting a few terms takes as long as adding them, so each usual length gets its code.

        Returns the sums that are left.
        """
        args, rest, by_length = self.graph.args, [], defaultdict(list)
        for node in nodes:
            by_length[len(args[node])].append(node)
        for length, alike in by_length.items():
            if length > 1 + 2 * MOST_SPELLED_TERMS or len(alike) <= WIDE:
                rest += alike
                continue
            table = self.addresses([(n, *args[n]) for n in alike]).ravel().tolist()
            self.tape.add(kernels.ShortSums(length), [len(alike), *table], len(table))
        return rest

    def _reductions(self, nodes: list[int]) -> None:
        args, varies, at = self.graph.args, self.varies, self.at.__getitem__
        op, first = self.graph.ops[nodes[0]], args[nodes[0]]
        self.place(n for n in nodes if at(n) < 0)
        if op == "dot" and not varies[nodes[0]] and not (nodes := self._short_sums(nodes)):
            return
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
        self.tape.add(kernel, table, len(table) * padded(self.lanes) // VECTOR)
