"""A long loop over weights, such as `for p in parameters: p.data -= ...`, traced once for all.

In there `p` is a load from a table of Values. Their `data` and `grad` move to columns in memory
before the loop, and back after it. What cannot be done that way is refused, and then unrolled.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from ..core import graph
from ..engine import Value
from .errors import refuse
from .flow.tables import Retrace, Tables
from .steps import Array, Step, each_step

if TYPE_CHECKING:
    from .effects import Effects


class Column(NamedTuple):
    name: str  # "data" or "grad"
    leaves: Sequence[Value]
    array: Array


class Updates:
    """`effects` knows what each Value holds outside loops."""

    def __init__(self, effects: Effects, tables: Tables) -> None:
        self.effects, self.tables, self.recorder = effects, tables, tables.recorder
        self.columns: dict[tuple[str, tuple[float, ...]], Column] = {}
        self.members: set[tuple[str, float]] = set()  # of those columns
        self.written: set[Array] = set()
        self.outdated: set[float] = set()  # what stands for a weight as it was before a loop

    def read(self, node: Value, name: str) -> Any:
        """None if no column holds that number."""
        if (name, node._born) in self.members:
            refuse_in_a_loop()
        if not (found := self._place(node, name, is_needed=name == "grad")):
            return None
        return self.recorder.load(*found)

    def write(self, node: Value, name: str, number: Any) -> None:
        array, index = self._place(node, name, is_needed=True) or refuse_in_a_loop()
        self.recorder.store(array, number, index, self.tables.flow.mask)
        self.written.add(array)

    def _place(self, node: Value, name: str, is_needed: bool) -> tuple[Array, Any] | None:
        load = self.recorder.loads.get(node._born)
        if not (load and (leaves := self.recorder.contents.get(load.array))):
            return None
        key = name, tuple([getattr(v, "_born", 0) for v in leaves])
        if key not in self.columns and is_needed:
            self._add_column(key, name, leaves)
        return (self.columns[key].array, load.operands[0]) if key in self.columns else None

    def _add_column(self, key: Any, name: str, leaves: Sequence[Any]) -> None:
        count = len(self.members)
        self.members.update((name, born) for born in key[1])
        are_weights = all(isinstance(v, Value) and self.effects.is_weight(v) for v in leaves)
        if not are_weights or len(self.members) < count + len(leaves):  # or one is there twice
            refuse_in_a_loop()
        self.columns[key] = column = Column(name, leaves, Array(len(leaves)))
        numbers = leaves if name == "data" else list(map(self.effects.leaf_grad, leaves))
        self.recorder.add(Step("fill", column.array, numbers), depth=0)
        if name == "data":  # which this turn may have read from the table
            raise Retrace(self.tables.loops[0])

    def finish(self, loop: Step) -> None:
        """Call it after each outermost loop."""
        changed = [column for column in self.columns.values() if column.array in self.written]
        self._refuse_old_numbers(loop, [c for c in changed if c.name == "data"])
        for name, leaves, array in changed:
            for leaf, number in zip(leaves, self.recorder.read(array), strict=True):
                self.effects.put(leaf, name, number)
        self.columns, self.members, self.written = {}, set(), set()

    def _refuse_old_numbers(self, loop: Step, columns: list[Column]) -> None:
        """Arithmetic on a weight itself would miss what the loop has written to its `data`."""
        changed = {v._born for column in columns for v in column.leaves}
        steps, contents = list(each_step(loop.body)), self.recorder.contents
        loads = [s for s in steps if s.kind == "load"]
        holding = {
            table
            for table in {s.array for s in loads}
            if any(getattr(v, "_born", None) in changed for v in contents.get(table, ()))
        }
        weights = {s.results[0]._born for s in loads if s.array in holding}
        # The loop's own variable holds one too. That does no harm unless it is read.
        keeping = {s for s in steps if s.kind == "store" and s.operands[1]._born in weights}
        variables = {s.array for s in keeping}
        weights |= {s.results[0]._born for s in loads if s.array in variables}
        used = [x for s in steps for x in (s.operands[::2] if s in keeping else s.operands)]
        nodes, older = graph.made_since(loop.results[0]._born, used)
        if any(v._born in weights or v._born in changed for v in (*nodes, *older)):
            refuse_in_a_loop()
        after = self.recorder.blocks[0][self.recorder.blocks[0].index(loop) :]
        self.outdated.update(v._born for s in after if s.array in variables for v in s.results)


def refuse_in_a_loop() -> NoReturn:
    refuse(
        "this calls backward(), or uses .grad or sets .data, in a loop that cannot be unrolled",
        "Compile one turn, and call that in the loop.",
    )
