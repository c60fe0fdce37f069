"""Trace a loop's body once for all its turns, and make a step of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from types import CellType
from typing import Any

from ...core import graph, lists
from ...core.clock import now
from ...derivatives import trees
from ..conditions import both, select
from ..errors import MOST_UNROLLED, refuse
from ..steps import Array, Step, nodes_of
from .carrying import Carried
from .heap import Snapshot, can_change, content, is_same
from .paths import GROWING, PathEnded, Target, nothing
from .plan import Plan, Restart, Site
from .streams import Turns
from .tables import Retrace, Tables
from .unknowns import Maybe

MOST_PASSES = 30


class Rolled:
    """One loop, as a step."""

    def __init__(
        self,
        tables: Tables,
        plan: Plan,
        site: Site,
        is_optional: bool,
        when_done: Callable[[Step], None],
    ) -> None:
        self.when_done = when_done  # hears of an outermost loop only
        self.tables, self.flow, self.plan = tables, tables.flow, plan
        self.site, self.is_optional = site, is_optional
        self.carried = Carried(self.flow)
        self.in_memory: list[Any] = []  # lists that it writes to by a computed index
        self.growing: dict[int, tuple[list[Any], list[Any]]] = {}  # that it appends to
        self.exits = {"break": CellType(False), "return": CellType(False)}
        self.goes_on, self.result = CellType(True), CellType()
        self.start: Snapshot

    def run(self, turns: Turns, test: Callable[[], Any] | None, body: Callable[[Any], Any]) -> None:
        flow, recorder, tables = self.flow, self.flow.recorder, self.tables
        flow.has_split = True
        first_test = flow.truth(test()) if test else True
        if first_test is False:
            return
        mask, depth = flow.mask, len(flow.heap.snapshots)
        self.cells = [*flow.frames[-1].cells, *self.exits.values(), self.result]
        for cell in (*self.exits.values(), self.result):
            flow.heap.fresh(cell)
        self.start = flow.heap.snapshot(self.cells)
        flow.heap.fresh(self.goes_on)  # it is set anew in each turn, so it is not carried
        self.plan.open_sites += [self.site] * self.is_optional
        tables.loops.append(self)
        flow.frames.append(flow.frames[-1]._replace(cells=[*self.cells, self.goes_on]))
        try:
            for _ in range(MOST_PASSES):
                try:
                    if loop := self._trace(turns, test, body):
                        break
                except Retrace as again:
                    if again.args[0] is not self:
                        raise
                flow.mask, flow.heap.snapshots[depth + 1 :] = mask, []
                tables.release(self)
                flow.heap.restore(self.start)
            else:
                refuse("each turn of this loop changes a new object", "Reuse one.", self.site.place)
        finally:
            del tables.loops[-1], flow.frames[-1]
            flow.heap.forget(self.start)
        flow.mask = mask
        if loop.array:
            recorder.store(loop.array, both(mask, first_test))
        loop.operands = [turns.count if loop.array else select(mask, turns.count, 0)]
        recorder.add(loop)
        self._finish()
        if not tables.loops:
            self.when_done(loop)
        del self.plan.open_sites[len(self.plan.open_sites) - self.is_optional :]
        self._take_the_exits(is_endless=bool(test) and first_test is True and not self.can_finish)

    def _trace(self, turns: Turns, test: Any, body: Callable[[Any], Any]) -> Step | None:
        """One pass over the body. Gives the loop, unless the pass found more that changes."""
        flow, recorder, heap = self.flow, self.flow.recorder, self.flow.heap
        self.carried.prepare()
        self.tables.hold(self)
        loop, most, began = Step("loop"), (recorder.bounds(turns.count) or (0, math.inf))[1], now()
        writes, texts, self.can_finish = heap.writes_to_aliases, len(flow.shown), False
        with recorder.inside(loop.body):
            loop.results = [recorder.source((0, most - 1))]
            flow.mask, self.goes_on.cell_contents = True, True
            self.carried.open()
            for cell in self.exits.values():
                cell.cell_contents = False  # or this turn would not be running
            for holder, first in self.growing.values():
                heap.put(holder, [GROWING] * (len(first) + 1))
            try:
                turn = Target("turn", is_conditional=True, on_leaving=self._leave)
                flow.until(turn, lambda: body(turns.item(loop.results[0])))
                if test:
                    again = Target("turn", is_conditional=True)
                    self.goes_on.cell_contents = flow.until(again, lambda: self._test(test))
            except PathEnded:  # every path raises
                self.goes_on.cell_contents = False
            if test or self.goes_on.cell_contents is not True:
                loop.array = Array(1)
                recorder.store(loop.array, self.goes_on.cell_contents)
            is_whole = self._collect(loop, turns.count, heap.writes_to_aliases > writes)
            held = self.tables.held_by(self) | self.growing.keys()
            changed = {
                key: (holder, first)
                for key, (holder, first) in self.start.saved.items()
                if key not in held and not is_same(first, content(holder))
            }
            if not (self.carried.close(changed, self.start) and is_whole):
                return None
        if self.is_optional:
            if not flow.in_messages.issuperset(range(texts, len(flow.shown))):
                refuse("a long loop makes text of a number", "Do that outside it.", self.site.place)
            self._unroll_a_network(loop, began)
        return loop

    def _test(self, test: Callable[[], Any]) -> Any:
        """Whether another turn follows. After a `break` or a `return` the test does not run."""

        def run() -> Any:
            truth = self.flow.truth(test())
            self.can_finish = truth is not True
            return truth

        return self.flow.branch(self.goes_on.cell_contents, run, lambda: False)

    def _leave(self, kind: str, value: Any) -> None:
        if kind != "continue":
            self.goes_on.cell_contents, self.exits[kind].cell_contents = False, True
        if kind == "return":
            self.result.cell_contents = (value,)

    def _collect(self, loop: Step, count: Any, shares: bool) -> bool:
        """Store what this turn appended to lists. False if there is one that we did not know of."""
        heap, recorder, known = self.flow.heap, self.flow.recorder, len(self.growing)
        self.columns: list[tuple[list[Any], Any, list[tuple[Array, Any]]]] = []
        has_fixed_turns = type(count) is int and loop.array is None
        for key, (holder, first) in self.start.saved.items() if has_fixed_turns else ():
            has_grown = type(holder) is list and len(holder) > len(first)
            if has_grown and not heap.is_newer(holder, self.start):
                if key not in self.growing:
                    self.growing[key] = holder, first
                    continue
                kept, new = holder[: len(first) + 1], holder[len(first) + 1 :]
                is_shared = any(
                    can_change(x) and (shares or not heap.is_newer(x, self.start)) for x in new
                )
                if is_shared or any(x is not GROWING for x in kept):
                    GROWING.use()
                numbers, form = trees.flatten(new, "What a long loop appends to a list")
                columns = [(Array(count), self.carried.kind([x])) for x in _leaves(new)]
                for (array, _), number in zip(columns, numbers, strict=True):
                    recorder.store(array, number, loop.results[0])
                self.columns.append((holder, form, columns))
        return known == len(self.growing)

    def _unroll_a_network(self, loop: Step, began: float) -> None:
        """Only unrolled does a layer become a matrix product."""
        plan, start = self.plan, self.tables.began
        nodes, older = graph.made_since(began, nodes_of(loop.body))
        weights = len({id(v) for v in older if graph.birth(v) < start}) + self.tables.weights
        has_sums = any(graph.operation(v) is lists.weighted_sum for v in nodes)
        is_large = len(nodes) > 3000 and not any(step.body for step in loop.body)
        is_layer = weights > 16 or is_large or (has_sums and len(nodes) > 1000)
        if is_layer and self.site in plan.long and plan.long[self.site][1] < MOST_UNROLLED:
            plan.unrolled.add(self.site)
            raise Restart

    def _finish(self) -> None:
        heap, recorder = self.flow.heap, self.flow.recorder
        self.carried.open()
        self.tables.release(self, with_their_numbers=True)
        for holder, form, columns in self.columns:
            rows = zip(*[recorder.read(array, like) for array, like in columns], strict=True)
            new = [heap.fresh(x) for row in rows for x in trees.unflatten(form, row)]
            heap.put(holder, [*self.growing[id(holder)][1], *new])

    def _take_the_exits(self, is_endless: bool) -> None:
        """Go on from each way in which the loop can have ended."""
        flow = self.flow
        kinds = [kind for kind, cell in self.exits.items() if cell.cell_contents is not False]
        for kind in kinds:
            result = self.result.cell_contents if kind == "return" else (None,)
            value = (result.value if isinstance(result, Maybe) else result)[0]
            is_certain = is_endless and kind == kinds[-1]
            truth = is_certain or self.exits[kind].cell_contents
            flow.branch(truth, lambda k=kind, v=value: flow.leave(k, v), nothing)  # type: ignore[misc]


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, (list, tuple, dict)):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(item)
    else:
        yield from tree.ravel().tolist() if hasattr(tree, "ravel") else [tree]
