"""The chain rule through steps. The slopes of the arithmetic come from the table, as ever.

Beside each array that the variables move lies a shadow, for its derivatives, and flags for whether
any has arrived: a closed gate must not pass even a 0 on. With few variables, derivatives run
forwards beside the numbers, all in one vector. With many they run backwards, and a loop keeps on
stacks what its reverse cannot work out again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..core import graph, switches
from ..core.node import apply
from ..derivatives import sweeps
from ..engine import Value
from .conditions import Condition, both, select
from .errors import refuse
from .recorder import ANY_WHOLE, Recorder
from .steps import SOURCE, Array, Step, each_step, nodes_of

FEW = 8  # directions that one vector holds
_WRITES = ("store", "add", "fill", "add all")


class Region:
    """The steps that a function under `grad` has added to the innermost block, from `start` on."""

    def __init__(self, recorder: Recorder, start: int, since: float) -> None:
        self.recorder, self.start, self.since = recorder, start, since
        self.block = recorder.blocks[-1]

    def jacobian(self, variables: Sequence[Value], outputs: list[Any]) -> list[list[Any]]:
        """A row for each output. It may replace `outputs` by equal nodes."""
        self._survey(variables, outputs)
        count, steps = len(variables), list(each_step(self.block[self.start :]))
        is_packed = any(v._operation is switches.direction_of for v in self.nodes)
        if count == 1:
            return [[x] for x in self._push([(True, 1.0)], variables, outputs)]
        if count <= FEW and not is_packed:
            axes = [apply(switches.direction_of, (i, count)) for i in range(count)]
            seeds = [(apply(switches.is_moved, (x,), Condition), x) for x in axes]
            moves = self._push(seeds, variables, outputs)
            return [[switches.component(x, i) for i in range(count)] for x in moves]
        has_stacks = any(step.array and not step.array.size for step in steps)
        if len(outputs) > FEW or is_packed or has_stacks:
            return self._push_in_a_loop(variables, outputs)
        forward = self.block[self.start :]
        return [_Reverse(self, forward).gradient(variables, y) for y in outputs]

    def push(
        self, variables: Sequence[Value], speeds: Sequence[Any], outputs: list[Any]
    ) -> list[Any]:
        """How fast the outputs move."""
        self._survey(variables, outputs)
        return self._push([(True, speed) for speed in speeds], variables, outputs)

    def _survey(self, variables: Sequence[Value], outputs: Sequence[Any]) -> None:
        """Find the nodes and the arrays that the variables move."""
        steps = list(each_step(self.block[self.start :]))
        roots = [*nodes_of(self.block[self.start :]), *[y for y in outputs if isinstance(y, Value)]]
        self.nodes = graph.made_since(self.since, roots)[0]
        self.moving, size = {v._born for v in variables}, 0
        self.arrays: dict[Array, None] = {}
        while size < (size := len(self.moving) + len(self.arrays)):
            for node in self.nodes:
                op = node._operation
                if (
                    op
                    and not op.is_flat
                    and any(v._born in self.moving for v in graph.inputs(node))
                ):
                    self.moving.add(node._born)
            for step in steps:
                if step.kind in _WRITES and any(v._born in self.moving for v in _written(step)):
                    self.arrays[step.array] = None
                if step.kind in ("load", "read") and step.array in self.arrays:
                    self.moving.update(v._born for v in step.results)

    def shadows(self) -> dict[Array, tuple[Array, Array]]:
        return {
            a: (Array(a.size, a.is_fixed), Array(a.size, a.is_fixed, True)) for a in self.arrays
        }

    def _push(
        self, seeds: Sequence[tuple[Any, Any]], variables: Sequence[Value], outputs: Sequence[Any]
    ) -> list[Any]:
        shadows, recorder = self.shadows(), self.recorder
        known = {v._born: seed for v, seed in zip(variables, seeds, strict=True)}
        for node in self.nodes:
            if node._operation is SOURCE and node._born in self.moving:
                known[node._born] = recorder.source(bool), recorder.source()
        sweeps.push_through([v for v in self.nodes if v._born in self.moving], known, None)

        def beside(step: Step, which: int) -> Step:
            """The same step on the flags (0) or on the shadow (1)."""

            def of(v: Value) -> Any:
                return known.get(v._born, (False, 0.0))[which]

            operands = list(step.operands)
            if step.kind != "load":
                place = slice(1, 2) if step.kind in ("store", "add") else slice(None)
                operands[place] = map(of, operands[place])
            return Step(
                step.kind, shadows[step.array][1 - which], operands, [*map(of, step.results)]
            )

        def rewrite(steps: list[Step]) -> list[Step]:
            new: list[Step] = []
            with recorder.inside(new):
                for step in steps:
                    step.body[:] = rewrite(step.body) if step.body else []
                    new.append(step)
                    for which in (0, 1) if step.kind != "loop" and step.array in shadows else ():
                        recorder.add(beside(step, which))
            return new

        # An array from before the region holds numbers already, which the variables do not move.
        cleared = [
            Step("fill", a) for pair in shadows.values() for a in pair if a.size and not a.is_fixed
        ]
        self.block[self.start :] = cleared + rewrite(self.block[self.start :])
        return [known.get(getattr(y, "_born", None), (False, 0.0))[1] for y in outputs]  # type: ignore[arg-type]

    def _push_in_a_loop(self, variables: Sequence[Value], outputs: list[Any]) -> list[list[Any]]:
        """Run the whole region once for each variable."""
        recorder, count, height = self.recorder, len(variables), len(outputs)
        steps = list(each_step(self.block[self.start :]))
        made = {s.array for s in steps if s.kind == "fill" or (s.array and s.array.size <= 1)}
        if any(s.kind in _WRITES and s.array not in made for s in steps):
            refuse("a derivative inside a loop writes to a list from outside it", "Return it.")
        body: list[Step] = []
        axis, moves, results = Array(count), Array(height), Array(height)
        matrix = Array(count * height)
        with recorder.inside(body):
            turn = recorder.source((0, count - 1))
            recorder.clear(axis)
            recorder.store(axis, 1.0, turn)
            seeds = [(apply(switches.is_moved, (x,), Condition), x) for x in recorder.read(axis)]
        found = self._push(seeds, variables, outputs)
        body += self.block[self.start :]
        del self.block[self.start :]
        with recorder.inside(body):
            recorder.fill(moves, found)
            recorder.fill(results, outputs)
            with recorder.inside(copying := list[Step]()):
                row = recorder.source((0, height - 1))
                recorder.store(matrix, recorder.load(moves, row), row * count + turn)
            recorder.add(Step("loop", None, [height], [row], copying))
        recorder.clear(matrix)
        recorder.add(Step("loop", None, [count], [turn], body))
        outputs[:], flat = recorder.read(results), recorder.read(matrix)
        return [flat[i * count : (i + 1) * count] for i in range(height)]


def _written(step: Step) -> Sequence[Value]:
    return step.operands[1:2] if step.kind in ("store", "add") else step.operands


class _Reverse:
    """Appends the steps that carry one output's gradient back through `forward`."""

    def __init__(self, region: Region, forward: list[Step]) -> None:
        self.region, self.recorder, self.forward = region, region.recorder, forward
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
