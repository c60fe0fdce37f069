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
from .conditions import Condition
from .errors import refuse
from .recorder import Recorder
from .reverse import Reverse
from .steps import SOURCE, WRITES, Array, Step, each_step, nodes_of, reachable

FEW = 8  # directions that one vector holds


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
        return [Reverse(self, forward).gradient(variables, y) for y in outputs]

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
        useful = _arrays_behind(outputs, steps, self.nodes)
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
                is_useful = step.kind in WRITES and step.array in useful
                if is_useful and any(v._born in self.moving for v in _written(step)):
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
        if any(s.kind in WRITES and s.array not in made for s in steps):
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


def _arrays_behind(outputs: Sequence[Any], steps: list[Step], nodes: list[Value]) -> set[Any]:
    """Those that hand a slope to the outputs. A loop also carries variables that nobody reads."""
    behind: dict[Any, list[Any]] = defaultdict(list)
    for node in nodes:
        if node._operation and not node._operation.is_flat:
            behind[node._born] += map(graph.birth, graph.inputs(node))
    for step in steps:
        if step.kind in WRITES:
            behind[step.array] += map(graph.birth, _written(step))
        elif step.kind != "loop":
            for node in step.results:
                behind[node._born].append(step.array)
    return reachable([y._born for y in outputs if isinstance(y, Value)], behind.__getitem__)


def _written(step: Step) -> Sequence[Value]:
    return step.operands[1:2] if step.kind in ("store", "add") else step.operands
