"""Where the numbers of a program with loops lie in memory, and in what shape."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice

from ...tracing.capture import Traced
from ...tracing.steps import Array, Step, each_step
from ..codegen.loops.shapes import Place, Shapes
from .loops import lowered, spread
from .memory import padded

_SLACK = 64  # a vector may run over the end of an array


class Places(Shapes):
    """`widths` are the sizes of the arguments' parts. `by_row` says which have a lane per row."""

    def __init__(
        self, traced: Traced, exact: bool, lanes: int, widths: Sequence[int], by_row: Sequence[bool]
    ) -> None:
        self.graph, steps, self.gates_dropped = lowered(traced, exact)
        graph, self.lanes, self.size = self.graph, lanes, 0
        self.results = Array(len(graph.outputs))
        self.steps = [*steps, Step("fill", self.results, graph.outputs)]
        arrays = dict.fromkeys(a for s in each_step(self.steps) for a in (s.array, s.source) if a)

        sizes = [
            width * (lanes if is_row else 1) for width, is_row in zip(widths, by_row, strict=True)
        ]
        self.starts = [self._reserve(size) for size in sizes]
        firsts = [0, *accumulate(widths)]

        def input_place(position: int) -> Place:
            part = bisect(firsts, position) - 1
            step = lanes if by_row[part] else 1
            return Place(self.starts[part] + (position - firsts[part]) * step, by_row[part], False)

        outside = range(firsts[-1] - traced.kept_size, firsts[-1])
        self.at: dict[int | Array, Place] = {
            a: input_place(a.start) for a in arrays if a.start is not None
        }
        self.at.update(zip(graph.inputs, map(input_place, [*traced.places, *outside]), strict=True))
        self.steps = [step for step in self.steps if not self._lies_ready(step)]
        steps, every = self.steps[:-1], list(each_step(self.steps))
        self.next_rows = self._reserve(len(widths))  # an address for each part
        self.upcoming = {
            a: self.next_rows + self.starts.index(self.at[a].address)
            for a in arrays
            if a in self.at and self.at[a].varies and self.at[a].address in self.starts
        }

        axes = [n for n in graph.order if graph.ops[n] == "direction_of"]
        self.directions = int(max((graph.numbers[graph.args[n][1]] for n in axes), default=1))
        self.packed = spread(graph, steps, axes, lambda node: graph.ops[node] != "component")
        changing = [a for a in arrays if not a.is_fixed] if lanes > 1 else []
        self.varying = spread(
            graph, steps, [*changing, *[x for x, p in self.at.items() if p.varies]]
        )

        self.constants: list[tuple[int, Sequence[float]]] = []
        numbers = self._constant([*graph.numbers.values()])
        self.at.update(zip(graph.numbers, self._run_of(numbers), strict=False))
        self.stacks = 0  # their width in all: each is as many times as long as the capacity
        for array in arrays:
            if array.numbers is not None:
                self.at[array] = self._constant(array.numbers)
            elif not array.size:
                self.at[array] = self.place(self.stacks, array)
                self.stacks += self.span(self.at[array])
            elif array not in self.at and (array.size > 1 or array is self.results):
                self.at[array] = self._room(array)
        self.copies = {step: self._room(step.array) for step in every if step.kind == "read"}
        for step, copy in self.copies.items():
            places = self._run_of(copy)
            self.at.update(
                (n, p) for n, p in zip(step.results, places, strict=False) if n not in graph.numbers
            )
        most_shown = max((len(step.operands) for step in every if step.kind == "check"), default=1)
        self.report, self.has_overrun = self._reserve(_SLACK * most_shown), self._reserve(1)

    def _lies_ready(self, step: Step) -> bool:
        """Whether the step copies a run of inputs to a fixed array. That run then serves as it."""
        places = list(map(self.at.get, step.operands))
        if not (step.kind == "fill" and step.array.is_fixed and places and (first := places[0])):
            return False
        if places != list(islice(self._run_of(first), step.array.size)):
            return False
        self.at[step.array] = first
        return True

    def _reserve(self, count: int) -> int:
        start, self.size = self.size, self.size + padded(count) + _SLACK
        return start

    def _constant(self, numbers: Sequence[float]) -> Place:
        self.constants.append((self._reserve(len(numbers)), numbers))
        return Place(self.constants[-1][0], False, False)

    def _room(self, array: Array) -> Place:
        return self.place(self._reserve(array.size * self.span(self.place(0, array))), array)

    def _run_of(self, first: Place) -> Iterable[Place]:
        addresses = range(first.address, 2**62, self.span(first))
        return (Place(a, first.varies, first.is_packed) for a in addresses)
