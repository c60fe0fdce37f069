"""Reverse mode through steps: each loop is followed, in the end, by one that runs it backwards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..core import graph
from ..core.node import apply
from ..derivatives import sweeps
from ..engine import Value
from .conditions import Condition, both, select
from .recorder import ANY_WHOLE, Recorder
from .steps import SOURCE, Array, Step, each_step


class Reverse:
    """Appends the steps that carry one output's gradient back through `forward`."""

    def __init__(self, region: Any, forward: list[Step]) -> None:
        self.region, self.forward = region, forward
        self.recorder: Recorder = region.recorder
        self.shadows = region.shadows()
        self.origin: dict[float, Step] = {}  # of each source
        self.home: dict[float, Step | None] = {}  # the loop that each node belongs to
        self.after: dict[Step | None, list[Value]] = defaultdict(list)
        self.at_the_start: dict[Step, list[Value]] = defaultdict(list)  # of a loop's body
        self._arrange()
        self.again: dict[float, Value] = {}
        self.bodies: dict[Step, list[Step]] = {}  # the reverse of each loop that is open
        self.stacked: dict[Step, tuple[Value, Value]] = {}  # where a turn pushes, and pops
        self.setup: list[Step] = []

    def _arrange(self) -> None:
        """Each node comes just after the last step that it needs."""
        order: dict[Step, int] = {}
        around: dict[Step, Step | None] = {}

        def visit(steps: list[Step], loop: Step | None) -> None:
            for step in steps:
                order[step], around[step] = len(order), step if step.kind == "loop" else loop
                self.origin.update((v._born, step) for v in step.results)
                visit(step.body, step)

        visit(self.forward, None)
        self.refilled = {s.array for s in order if s.kind == "fill" and around[s]}
        anchor = dict(self.origin)
        for node in self.region.nodes:
            steps = [anchor[v._born] for v in graph.inputs(node) if v._born in anchor]
            if last := max(steps, key=order.__getitem__, default=None):
                anchor[node._born] = last
            if node._operation is not SOURCE and node._born in self.region.moving:
                is_first = last is not None and last.kind == "loop"
                (self.at_the_start[last] if last and is_first else self.after[last]).append(node)
        self.home = {born: around[step] for born, step in anchor.items()}

    def gradient(self, variables: Sequence[Value], output: Any) -> list[Any]:
        if not isinstance(output, Value):
            return [0.0] * len(variables)
        for pair in self.shadows.values():
            for array in pair:
                array.is_fixed = False
                self.recorder.clear(array)
        terms: sweeps.Terms = defaultdict(list, {output._born: [(True, 1.0, 1.0)]})
        self.wanted = {v._born: v for v in variables}
        with self.recorder.inside(reverse := list[Step]()):
            self._back(self.forward, self.after[None], terms)
        block = self.region.block
        block += [step for step in self.setup if step.kind != "fill"] + reverse
        block[self.region.start : self.region.start] = [s for s in self.setup if s.kind == "fill"]
        return [
            sweeps.gather(terms[v._born], None)[1] if v._born in terms else 0.0 for v in variables
        ]

    def _back(self, steps: list[Step], first: list[Value], terms: sweeps.Terms) -> None:
        for step in steps[::-1]:
            self._pull(self.after.get(step, []), terms)
            if step.kind == "loop":
                self._loop(step, terms)
            elif step.array in self.shadows:
                self._memory(step, terms)
        self._pull(first, terms)

    def _give(
        self, terms: sweeps.Terms, node: Value, flag: Any, grad: Any, slope: Any = 1.0
    ) -> None:
        if node._born in self.region.moving:
            self.wanted[node._born] = node
            terms[node._born].append((flag, grad, slope))

    def _pull(self, nodes: list[Value], terms: sweeps.Terms) -> None:
        for node in reversed(nodes):
            if own := terms.pop(node._born, None):
                reached, grad = sweeps.gather(own, {})
                copy = self._again(node)
                pairs = zip(graph.inputs(copy), graph.inputs(node), strict=True)
                original = {id(new): old for new, old in pairs}
                for v, is_open, slope in sweeps.links(copy, None):
                    self._give(terms, original[id(v)], both(reached, is_open), grad, slope)

    def _memory(self, step: Step, terms: sweeps.Terms) -> None:
        recorder, (shadow, flags) = self.recorder, self.shadows[step.array]
        if step.kind in ("load", "read"):
            found = [
                sweeps.gather(own, {}) if (own := terms.pop(v._born, None)) else (False, 0.0)
                for v in step.results
            ]
            if step.kind == "read":
                for array, column in zip((flags, shadow), zip(*found, strict=True), strict=True):
                    recorder.add(Step("add all", array, column))
            elif (reached := found[0][0]) is not False:
                index = self._again(step.operands[0])
                recorder.increase(shadow, found[0][1], index, reached)
                recorder.increase(flags, 1.0, index, reached)
            return
        if step.kind in ("store", "add"):
            index, mask = self._again(step.operands[0]), self._again(step.operands[2])
            truth = mask if isinstance(mask, Condition) else bool(mask != 0)
            grad, reached = recorder.load(shadow, index), recorder.load(flags, index, bool)
            self._give(terms, step.operands[1], both(reached, truth), select(truth, grad, 0.0))
            for array in (shadow, flags) if step.kind == "store" else ():
                recorder.store(array, 0.0, index, mask)
            return
        if step.operands:
            grads, reached = recorder.read(shadow), recorder.read(flags, bool)
            for term in zip(step.operands, reached, grads, strict=True):
                self._give(terms, *term)
        for array in (shadow, flags) if step.kind == "fill" else ():
            recorder.clear(array)

    def _loop(self, loop: Step, terms: sweeps.Terms) -> None:
        if not any(step.array in self.shadows for step in each_step(loop.body)):
            return
        recorder, steps = self.recorder, list(loop.body)
        count = self._again(loop.operands[0]) if loop.array is None else self._count_turns(loop)
        inner: sweeps.Terms = defaultdict(list)
        totals = []
        with recorder.inside(self.bodies.setdefault(loop, [])):
            turn = recorder.source(recorder.bounds(loop.results[0]))
            self.again[loop.results[0]._born] = count - 1 - turn
            self._back(steps, self.at_the_start[loop], inner)
            for born, own in inner.items():  # for the nodes from outside the loop
                reached, grad = sweeps.gather(own, {})
                totals.append((born, total := Array(1), flag := Array(1, is_flag=True)))
                recorder.increase(total, grad, mask=reached)
                recorder.increase(flag, 1.0, mask=reached)
        for _, total, flag in totals:
            recorder.clear(total)
            recorder.clear(flag)
        recorder.add(Step("loop", None, [count], [turn], self.bodies[loop]))
        for born, total, flag in totals:
            self._give(
                terms, self.wanted[born], recorder.load(flag, like=bool), recorder.load(total)
            )

    def _count_turns(self, loop: Step) -> Value:
        """Make the forward loop count its turns. They are kept like any other loaded number."""
        recorder, counter = self.recorder, Array(1)
        outer = next((s for s in each_step(self.forward) if loop in s.body), None)
        with recorder.inside(loop.body):
            recorder.increase(counter, 1.0)
        with recorder.inside(after := list[Step]()):
            turns = recorder.load(counter, like=(0, ANY_WHOLE[1]))
        block = outer.body if outer else self.region.block
        place = block.index(loop)
        block[place : place + 1] = [Step("fill", counter), loop, *after]
        self.origin[turns._born], self.home[turns._born] = after[0], outer
        return self._again(turns)

    def _again(self, node: Value) -> Value:
        """The node's number in the turns that the reverse loops are at."""

        def is_ready(v: Value) -> bool:
            return self.home.get(v._born) is None or v._born in self.again

        for v in graph.walk([node], stop=is_ready):
            if is_ready(v):
                continue
            if v._operation is SOURCE:
                self.again[v._born] = self._recall(v)
            else:
                inputs = [self.again.get(u._born, u) for u in graph.inputs(v)]
                self.again[v._born] = apply(v._operation, inputs, type(v))  # type: ignore[arg-type]
        return self.again.get(node._born, node)

    def _recall(self, source: Value) -> Value:
        """Load a number again if its array cannot have changed, or else stack it."""
        recorder, step, loop = self.recorder, self.origin[source._born], self.home[source._born]
        assert loop is not None
        if step.kind == "load" and step.array.is_fixed and step.array not in self.refilled:
            array, index = step.array, self._again(step.operands[0])
        else:
            array, (top, index) = Array(0), self.stacked.get(loop) or self._stack_for(loop)
            with recorder.inside(loop.body):
                recorder.store(array, source, top)
        with recorder.inside(self.bodies[loop]):
            again = recorder.source(
                bool if isinstance(source, Condition) else recorder.bounds(source)
            )
            recorder.add(Step("load", array, [index], [again]))
        return again

    def _stack_for(self, loop: Step) -> tuple[Value, Value]:
        recorder, pushed, left = self.recorder, Array(1), Array(1)
        with recorder.inside(loop.body):
            top = recorder.load(pushed, like=ANY_WHOLE)
            recorder.increase(pushed, 1.0)
        with recorder.inside(self.bodies[loop]):
            recorder.increase(left, -1.0)
            index = recorder.load(left, like=ANY_WHOLE)
        with recorder.inside(self.setup):
            recorder.clear(pushed)
            recorder.store(left, recorder.load(pushed))
        self.stacked[loop] = top, index
        return top, index
