"""The graph's arithmetic, written where a step first needs it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ....tracing.steps import Step, reachable
from .. import maths
from ..interrupts import CAPACITY, Budget
from ..ir import Function, Pointer, Reg
from .shapes import Place, Shapes

Parts = list[Reg]
_ARITHMETIC = {"add": Reg.__add__, "subtract": Reg.__sub__, "multiply": Reg.__mul__}
_ORDER = {
    "less": Reg.__lt__,
    "less_equal": Reg.__le__,
    "equal": Reg.equals,
    "not_equal": Reg.differs,
}
_CODE = maths.CODE | maths.FUSED | {"any_of": maths.any_of}


class Numbers:
    """Writes into `f`, whose arguments are the memory, tables, stacks and controls."""

    def __init__(self, f: Function, shapes: Shapes, vector: int) -> None:
        self.f, self.shapes, self.graph, self.vector = f, shapes, shapes.graph, vector
        self.memory, self.tables, self.stacks, self.controls = f.arguments
        self.budget, self.capacity = Budget(f, self.controls), self.controls[CAPACITY]
        self.known: dict[int, Parts] = {}
        self.turns: dict[int, Reg] = {}
        self.active: Reg | None = None  # the lanes that are still in the loop, if not all
        self.is_split = shapes.lanes > 1  # whether each direction has a register of its own
        self.depth: dict[int, int] = defaultdict(int)
        self.whole: set[int] = set()  # nodes that are worked out as integers
        self.inner_turn = 0  # of the loop whose turns run side by side
        self.unmoved = f.constant(0.0)  # told from other zeros by identity
        self._survey()

    def _survey(self) -> None:
        graph = self.graph

        def visit(steps: list[Step], depth: int) -> None:
            for step in steps:
                self.depth.update(dict.fromkeys(step.results, depth + (step.kind == "loop")))
                self.whole.update(step.results if step.kind == "loop" else ())
                visit(step.body, depth + 1)

        visit(self.shapes.steps, 0)
        for node, x in graph.numbers.items():
            self.depth[node] = 0
            self.whole.update([node] if abs(x) < 2**15 and x % 1 == 0 and repr(x) != "-0.0" else ())
        for node in graph.order:
            op, args = graph.ops[node], graph.args[node]
            self.depth[node] = max(self.depth[a] for a in args)
            is_linear = op in ("add", "subtract") or (
                op == "multiply" and any(a in graph.numbers for a in args)
            )
            if is_linear and self.whole.issuperset(args):
                self.whole.add(node)

    def value(self, node: int) -> Parts:
        for n in self._unknown([node]):
            self.known[n] = self._compute(n)
        parts = self.known[node]
        shapes, whole = self.shapes, parts[0]
        if self.is_split and shapes.lanes == 1 == len(parts) and node in shapes.packed:
            return [whole.lane(k) if whole.width > 1 else whole for k in range(shapes.directions)]
        return parts

    def _unknown(self, roots: Sequence[int]) -> list[int]:
        """What must be computed for the roots, inputs first."""
        known, args = self.known, self.graph.args
        starts = [n for n in roots if n not in known]
        return sorted(reachable(starts, lambda n: [a for a in args[n] if a not in known]))

    def _compute(self, node: int) -> Parts:
        f, graph, shapes = self.f, self.graph, self.shapes
        op, args = graph.ops[node], graph.args[node]
        if node in graph.numbers:
            return [f.constant(float(graph.numbers[node]))]
        if node in self.turns:
            return [self.turns[node].cast("sitofp", "double")]
        if node in shapes.at:
            return self._get(self.memory + shapes.at[node].address, shapes.at[node])
        if op == "direction_of":
            axis = graph.numbers[args[0]]
            ones = [f.constant(1.0) if k == axis else self.unmoved for k in range(shapes.pack)]
            return ones if shapes.lanes > 1 else [f.vector(ones)]
        if op in _ORDER and self.whole.issuperset(args):
            return [_ORDER[op](*map(self.integer, args)).pick(1.0, 0.0)]
        inputs = list(map(self.value, args))
        if op == "component":
            k, parts = int(graph.numbers[args[1]]), inputs[0]
            is_one_vector = args[0] in shapes.packed and not self.is_split and parts[0].width > 1
            part = parts[0].lane(k) if is_one_vector else parts[k % len(parts)]
            return [f.constant(0.0) if part is self.unmoved else part]  # a number like any other
        count = max(map(len, inputs))
        return [self._apply(op, [parts[k % len(parts)] for parts in inputs]) for k in range(count)]

    def _apply(self, op: str, inputs: list[Reg]) -> Reg:
        """LLVM must keep `0 * x`, in case of a `nan`. An unmoved direction adds nothing."""
        still = [x is self.unmoved for x in inputs]
        if op in ("multiply", "negative") and any(still):
            return self.unmoved
        if op == "a*b+c" and any(still):
            return inputs[2] if any(still[:2]) else inputs[0] * inputs[1]
        if (op in ("add", "subtract") and still[1]) or (op == "add" and still[0]):
            return inputs[still[0]]
        return _CODE[op](*inputs)

    def integer(self, node: int) -> Reg:
        """An index or a count, which is sure to be a whole number."""
        op, args = self.graph.ops[node], self.graph.args[node]
        if node in self.turns:
            return self.turns[node]
        if node in self.graph.numbers:
            return self.f.constant(int(min(self.graph.numbers[node], 2**62)))
        if op in _ARITHMETIC and not self.whole.isdisjoint(args) and self._is_integral(node):
            return _ARITHMETIC[op](*map(self.integer, args))
        return self.value(node)[0].at_most(2.0**62).cast("fptosi", "i64")

    def _is_integral(self, node: int) -> bool:
        """Both inputs are whole if the result and one of them are, unless it is a product."""
        graph = self.graph
        are_whole = (
            a in self.whole or graph.numbers.get(a, 0.5) % 1 == 0 for a in graph.args[node]
        )
        return node in self.whole or graph.ops[node] != "multiply" or all(are_whole)

    def _stride(self, node: int) -> int | None:
        """How far an index moves from one turn of the innermost loop to the next, if steadily."""
        op, args = self.graph.ops[node], self.graph.args[node]
        if node == self.inner_turn or self.depth[node] < self.depth[self.inner_turn]:
            return int(node == self.inner_turn)
        if op not in ("add", "subtract") or None in (strides := list(map(self._stride, args))):
            return None
        return strides[0] + strides[1] * (1 if op == "add" else -1)  # type: ignore[operator]

    def truth(self, node: int) -> Reg | None:
        """Where the node is true among the active lanes. None is everywhere."""
        if self.graph.numbers.get(node):
            return self.active
        return both(self.active, self.value(node)[0].differs(0.0))

    def _get(self, item: Pointer, place: Place) -> Parts:
        shapes = self.shapes
        if shapes.lanes == 1:
            return [item.load(0, shapes.span(place))]
        width = shapes.lanes if place.varies else 1
        return [item.load(k, width) for k in range(0, shapes.span(place), width)]


def both(a: Reg | None, b: Reg) -> Reg:
    return b if a is None else a & b
