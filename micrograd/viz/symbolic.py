"""Write nodes and their slopes in symbols.

No derivative is written here. An op's own rule is run on stand-in Values, and the graph that it
builds is printed, so a user's op gets a formula too.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence

from .. import ops
from ..core import graph
from ..engine import Value
from . import formula as f
from .formula import Formula
from .neurons import ACTIVATIONS
from .nodes import Node
from .text import constant

SHOWN_TERMS = 4  # of a long sum or list
LARGEST = 16  # nodes in a formula that is still worth reading
ONE, UNNAMED = f.numeral(1), f.words("…")


class Names:
    """A symbol for each node that needs one, and a formula for each that does not."""

    def __init__(self, nodes: Sequence[Node], has_line: Callable[[Node], bool]) -> None:
        self.given: dict[Node, Formula] = {}
        self._has_line = has_line
        # By name, the cases that use it. Each case of a batch has the same symbols.
        self._taken: dict[str, list[int | None]] = defaultdict(list)
        self._labels = {node.name for node in nodes} | {node.symbol for node in nodes}
        self._has_units = any(node.in_unit for node in nodes)
        self.closed = False  # once true, a node with no symbol yet is written as …

    def name(self, node: Node, letter: str = "v") -> Formula:
        """The node's name in pictures. If it has none, it becomes `letter` and a number."""
        if node in self.given:
            return self.given[node]
        name = node.symbol or node.name
        if self.closed:
            return f.symbol(name) if name else UNNAMED
        is_misleading = letter in "xy" and self._has_units  # y7 would pass for a unit
        name = name or self._fresh("v" if is_misleading else letter, node.case)
        twin = self._namesakes(name, node.case) + 1
        self._taken[name].append(node.case)
        return self.given.setdefault(node, f.symbol(name if twin == 1 else f"{name}#{twin}"))

    def _namesakes(self, name: str, case: int | None) -> int:
        return sum(None in (case, other) or case == other for other in self._taken[name])

    def _fresh(self, letter: str, case: int | None) -> str:
        names = (f"{letter}{n or ''}" for n in itertools.count(0 if letter == "E" else 1))
        return next(n for n in names if n not in self._labels and not self._namesakes(n, case))

    def refer(self, node: Node) -> Formula:
        """A number, a symbol, or for a small unnamed step such as y − d, the step itself."""
        if node.kind == "constant" and not node.name:
            return f.numeral(node.value, constant)
        is_pair = node.op in ("+", "−", "×") and len(node.inputs) == 2
        small = is_pair or node.rule is ops.negative
        if small and not self._is_named(node) and all(map(self._is_named, node.inputs)):
            return self.definition(node)
        return self.name(node, "y" if is_activation(node) else "v")

    def definition(self, node: Node) -> Formula:
        """How an op's result is computed from its inputs."""
        operands = [self.refer(v) for v in node.inputs[: 2 * SHOWN_TERMS]]
        if len(operands) < len(node.inputs) or (len(operands) > 2 and UNNAMED in operands):
            return f.call(node.op, [UNNAMED])
        return _written(_op_of(node).name, node.op, operands)

    def _is_named(self, node: Node) -> bool:
        return bool(not node.inputs or node.name or node in self.given or self._has_line(node))

    def slope(self, node: Node, position: int) -> tuple[float, Formula]:
        """d(node)/d(its input at `position`), as a plain number times a formula."""
        rule = _op_of(node)
        stand_ins = [v.value if v.kind == "constant" else Value(v.value) for v in node.inputs]
        out = Value(node.value)
        meant = dict(zip([*stand_ins, out], [*node.inputs, node], strict=True))
        try:
            slope = rule.partials(*stand_ins, out)[position]
        except (TypeError, ArithmeticError):  # its rule is for floats only, or it has none
            slope = None
        if slope is None or (isinstance(slope, Value) and not _is_small(slope)):
            return 1.0, f.derivative(self.name(node), self.name(node.inputs[position]))
        if not isinstance(slope, Value):
            return float(slope), ONE
        if graph.operation(slope) is ops.multiply:
            first, second = graph.inputs(slope)
            if graph.is_constant(first) and first.data:
                return first.data, self._write(second, meant, node)
        return 1.0, self._write(slope, meant, node)

    def _write(self, value: Value, meant: dict[Value | float, Node], of: Node) -> Formula:
        if (op := graph.operation(value)) is None:
            return self.refer(meant[value]) if value in meant else f.numeral(value.data, constant)
        # These two are ops only to keep their digits. Textbooks write them with the result.
        if op is ops.sigmoid_slope and of.op == "sigmoid":
            return f.multiply([self.refer(of), f.subtract(ONE, self.refer(of))])
        if op is ops.tanh_slope and of.op == "tanh":
            return f.subtract(ONE, f.power(self.refer(of), f.numeral(2)))
        operands = [self._write(v, meant, of) for v in _operands(value)]
        return _written(op.name, value._op, operands)


def _op_of(node: Node) -> ops.Op:
    assert node.rule
    return node.rule


def is_activation(node: Node) -> bool:
    return node.op.lower() in ACTIVATIONS


def _operands(value: Value) -> Sequence[Value]:
    """Its inputs, or for a `where`, only the branch that was picked."""
    inputs = graph.inputs(value)
    return [inputs[1 if inputs[0].data else 2]] if graph.operation(value) is ops.select else inputs


def _is_small(slope: Value) -> bool:
    """Whether it has few nodes even with shared ones written out each time."""
    nodes = [slope]
    for node in nodes:
        nodes += _operands(node)
        if len(nodes) > LARGEST:
            return False
    return True


def _written(rule: str, op: str, xs: list[Formula]) -> Formula:
    match rule, xs:
        case "add" | "total", [_, *_]:
            return f.add([x for x in xs if x.text != "0"] or xs[:1])
        case "subtract", [a, b]:
            return f.subtract(a, b)
        case "multiply", [_, _]:
            return f.multiply([x for x in xs if x != ONE])
        case "divide", [a, b]:
            return f.divide(a, b)
        case "modulo", [a, b]:
            return f.modulo(a, b)
        case "where", [picked]:
            return picked
        case "negative", [a]:
            return f.negate(a)
        case "power" | "fixed_power", [a, b]:
            return a if b == ONE else f.power(a, b)
        case "one_minus_square", [a]:
            return f.subtract(ONE, f.power(a, f.numeral(2)))
        case "dot", [bias, _, *_]:
            half = len(xs) // 2
            pairs = zip(xs[1 : half + 1], xs[half + 1 :], strict=True)
            return _written("add", op, [bias, *map(f.multiply, pairs)])
    return f.call(op, xs)
