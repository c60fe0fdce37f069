"""A copy of a graph with all that is shown of it: names, kinds, numbers, slopes and gradients.

Values and slopes are those of the forward pass, and gradients are worked out here, so it does not
matter whether `backward` was called, and nobody's `data` or `grad` changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose, isfinite
from typing import Literal

from ..core import graph, lists
from ..core.karpathy import has_slopes, known_slopes
from ..derivatives import sweeps
from ..engine import Value
from ..nonfinite import diagnose
from .modules import Call, CallTree, Module, as_python
from .outputs import Outputs
from .text import INFIX, applied, constant, number, readable

SMALL_DOT = 6  # a dot of up to this many terms is shown as its products and their sum
CHANGED = "Some data changed after it was used. Numbers are those of the forward pass."
SYMBOLS = {"*": "×", "-": "−"}
Grads = bool | Literal["held"]


@dataclass(eq=False, slots=True)
class Node:
    source: Value | None  # None for a product inside a dot
    kind: str  # "op", "input", "weight" or "constant"
    op: str
    value: float
    call: Call | None
    inputs: Sequence[Node] = ()
    slopes: Sequence[float | None] = ()  # None where nothing passes back
    grad: float | None = None  # None if no gradient arrives
    index: int = 0  # in the order of the forward pass
    name: str = ""
    owner: Module | None = None  # of a weight
    changed: str = ""  # how its data differs from `value`
    other_passes: str = ""  # how its stored grad differs from `grad`
    opaque: bool = False  # made by hand with no _backward, so its slopes are unknown
    faulty: bool = False  # where a nan or inf began

    def links(self) -> list[tuple[int, int, float]]:
        return [(k, self.inputs[k].index, s) for k, s in enumerate(self.slopes) if s is not None]

    def flow(self, position: int) -> float | None:
        """What passes back to an input: incoming gradient × local derivative, or nothing."""
        slope = self.slopes[position]
        return None if self.grad is None or slope is None else self.grad * slope

    @property
    def title(self) -> str:
        """The name and the op, with the op's inputs too where they have short names."""
        if not self.op:
            return self.name or ("leaf" if self.kind == "input" else self.kind)
        names = ["…"] * (min(len(self.inputs), SMALL_DOT + 1) if self.op in INFIX else 1)
        if len(self.inputs) <= 2:
            names = [constant(v.value) if v.kind == "constant" else v.name for v in self.inputs]
            names = [name if 0 < len(name) <= 8 else "…" for name in names]
        formula = applied(self.op, names) if names else self.op
        if self.name:  # a label such as x1*w1 is the formula already
            is_formula = any(SYMBOLS.get(c, c) == self.op for c in self.name)
            is_formula |= self.name.startswith(f"{self.op}(")
            return self.name if is_formula else f"{self.name} = {formula}"
        is_power = self.op == "**" and names[-1:] != ["…"]
        return formula if is_power or "…" not in names else self.op

    @property
    def path(self) -> str:
        """The title, after the place in the model."""
        module = self.owner or (self.call and self.call.module)
        return f"{module.path} › {self.title}" if module else self.title


class Snapshot:
    """`nodes` come inputs first. `of` finds the node for a Value.

    Gradients are those of the sum of `roots`, unless `grads` is "held" or False, as for `draw`.
    """

    def __init__(self, outputs: Outputs, *, grads: Grads = True, split_dots: bool = True) -> None:
        values = graph.walk(outputs.values)
        self.grads = grads
        # Our slopes beside a learner's gradients would pass for the work of their engine.
        self.has_slopes = grads is True or (grads == "held" and not outputs.are_foreign)
        tree = CallTree(values)
        self.levels = max((len(call.lineage) for call in tree.made_in.values()), default=0)
        self.nodes: list[Node] = []
        self.of: dict[Value, Node] = {}
        self._split_dots, self._owners = split_dots and grads != "held", tree.owners()
        self._made_in = tree.made_in
        self._fed: dict[tuple[Call, int, float], Node] = {}
        for value in values:
            if graph.operation(value) is not None:
                self._add_op(value)
        self.roots = [self.of.get(v) or self._add_leaf(v, v.data) for v in outputs.values]
        if grads is True:
            self._add_gradients()
        elif grads:
            for value, node in self.of.items():
                node.grad = value.grad
        finite = all(isfinite(node.value) and isfinite(node.grad or 0.0) for node in self.nodes)
        faults = (fault for root in outputs.values if (fault := diagnose(root)))
        self.fault = None if finite else next(faults, None)
        if self.fault:
            self.of[self.fault.node].faulty = True

    def _add(self, node: Node) -> Node:
        node.index = len(self.nodes)
        self.nodes.append(node)
        if (value := node.source) is not None:
            self.of[value] = node
            if value.label:
                node.name = readable(value.label).strip()
            if _differ(value.data, node.value):
                node.changed = f"data is now {number(value.data)}"
        return node

    def _add_leaf(self, value: Value, held: float) -> Node:
        kind = "constant" if graph.is_constant(value) else "input"
        node = Node(value, kind, "", held, self._made_in.get(value))
        if owner := self._owners.get(value):
            node.kind, node.owner, node.name = "weight", owner, as_python(owner.weights[value])
        return self._add(node)

    def _add_op(self, value: Value) -> None:
        call, is_dot = self._made_in.get(value), graph.operation(value) is lists.weighted_sum
        if is_dot and call:
            self._add_neuron_leaves(value, call)
        inputs = []
        for v, held in zip(graph.inputs(value), graph.arguments(value), strict=True):
            source = self.of.get(v) or self._add_leaf(v, held)
            if source.value != held and _differ(source.value, held):
                source.changed = f"also read as {number(held)}"
            inputs.append(source)
        symbol = value._op
        op = SYMBOLS.get(symbol) or readable(symbol, 24).strip() or "op"
        node = Node(value, "op", op, graph.result(value), call, inputs)
        node.opaque = not has_slopes(value)
        node.slopes = known_slopes(value)
        if is_dot and self._split_dots and 1 < len(inputs) <= 2 * SMALL_DOT + 1:
            self._split(node)
        self._add(node)

    def _add_neuron_leaves(self, dot: Value, call: Call) -> None:
        """A neuron's dot tells what its leaves are for, where nothing else does."""
        values, held = graph.inputs(dot), graph.arguments(dot)
        terms = len(values) // 2
        for i, v in enumerate(values):
            if v in self.of or graph.operation(v) is not None:
                continue
            if i > terms and graph.is_constant(v) and not graph.inputs(values[i - terms]):
                # Each neuron of a layer may have wrapped the same plain number for itself.
                key = (call.parent or call, i, held[i])
                if key not in self._fed:
                    node = self._fed[key] = self._add_leaf(v, held[i])
                    node.kind, node.name = "input", f"input[{i - terms - 1}]"
                self.of[v] = self._fed[key]
            elif i <= terms and call.module.departed and not graph.is_constant(v):
                node = self._add_leaf(v, held[i])
                node.kind, node.owner = "weight", call.module
                node.name = node.name or (f"w[{i - 1}]" if i else "b")

    def _split(self, dot: Node) -> None:
        bias, terms = dot.inputs[0], len(dot.inputs) // 2
        parts = []
        for i in range(1, terms + 1):
            by_w, by_x = dot.slopes[i], dot.slopes[i + terms]  # each is the other's number
            assert by_w is not None and by_x is not None
            pair = (dot.inputs[i], dot.inputs[i + terms])
            parts.append(Node(None, "op", "×", by_w * by_x, dot.call, pair, (by_w, by_x)))
        if bias.kind != "constant" or bias.value != 0:
            parts.append(bias)
        if len(parts) == 1:
            dot.op, dot.inputs, dot.slopes = "×", parts[0].inputs, parts[0].slopes
        else:
            for product in parts[:terms]:
                self._add(product)
            dot.op, dot.inputs, dot.slopes = "+", parts, [1.0] * len(parts)

    def _add_gradients(self) -> None:
        links = {node.index: node.links() for node in self.nodes}
        seeds = {root.index: float(times) for root, times in Counter(self.roots).items()}
        grads = sweeps.propagate(links, seeds, -1)
        for node in self.nodes:
            node.grad = grad = grads.get(node.index)
            value = node.source
            if value is None or node.inputs or graph.is_constant(value):
                continue
            if value.grad and _differ(value.grad, grad or 0.0, tolerance=1e-6):
                node.other_passes = f".grad holds {number(value.grad)}"


def _differ(a: float, b: float, tolerance: float = 0.0) -> bool:
    return not (a == b or (a != a and b != b) or isclose(a, b, rel_tol=tolerance))
