"""A copy of a graph with all that is shown of it: names, kinds, numbers, slopes and gradients.

Values and slopes are those of the forward pass, and gradients are worked out here, so it does not
matter whether `backward` was called, and nobody's `data` or `grad` changes.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from math import isclose, isfinite
from typing import Literal

from .. import ops
from ..core import graph, lists
from ..core.karpathy import has_slopes, known_slopes
from ..derivatives import sweeps
from ..engine import Value
from ..nonfinite import diagnose
from .cases import mark_cases
from .modules import Call, as_python
from .neurons import Firing
from .nodes import SYMBOLS, Node
from .outputs import Outputs
from .text import number, readable

CHANGED = "Some data changed after it was used. Numbers are those of the forward pass."
Grads = bool | Literal["held"]


class Snapshot:
    """`nodes` come inputs first. `of` finds the node for a Value.

    Gradients are those of the sum of `roots`, unless `grads` is "held" or False, as for `draw`.
    """

    def __init__(self, outputs: Outputs, *, grads: Grads = True, split_dots: bool = True) -> None:
        if outputs.twins.doubt and grads is True:
            raise ValueError(outputs.twins.doubt)
        tree = outputs.tree
        self.grads = grads
        # Our slopes beside a learner's gradients would pass for the work of their engine.
        self.has_slopes = grads is True or (grads == "held" and not outputs.are_foreign)
        self.levels = max((len(call.lineage) for call in tree.made_in.values()), default=0)
        self.totals = {firing.total for firing in tree.firings.values()}
        self.nodes: list[Node] = []
        self.of: dict[Value, Node] = {}

        self._split_dots = split_dots and grads != "held"
        self._made_in, self._owners = tree.made_in, tree.owners()
        self._are_foreign, self._starts_of_sums = outputs.are_foreign, outputs.twins.starts_of_sums
        self._terms = {term for firing in tree.firings.values() for term in firing.terms}
        self._layer_inputs: dict[tuple[Call, int, str], Node] = {}  # by layer, position and number
        self._input_places = {
            x: (call.parent or call, i)
            for call, firing in reversed(tree.firings.items())
            for i, (_, x) in enumerate(firing.terms)
            if graph.operation(x) is None and not x.label and x not in self._owners
        }
        for value in outputs.nodes:
            if graph.operation(value) is not None:
                self._add_op(value)
        self.roots = [self.of.get(v) or self._add_leaf(v, v.data) for v in outputs.values]
        for root in self.roots:
            root.is_root = True

        self.cases = mark_cases(self.nodes)
        self.key_to_units = self._name_units(tree.firings)
        if grads is True:
            self._add_gradients()
            self._mark_other_passes(tolerance=1e-6 + 1000 * outputs.twins.rounding)
        elif grads:
            for value, node in self.of.items():
                node.grad = (node.grad or 0.0) + value.grad
        self.faulty, self.alarm = self._mark_fault(outputs.values)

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
        kind = "constant" if graph.is_constant(value) or value in self._starts_of_sums else "input"
        node = Node(value, kind, "", held, self._made_in.get(value))
        if value in self._input_places:
            layer, i = self._input_places[value]
            node.kind, node.name = "input", f"input[{i}]"
            if kind == "constant" or self._are_foreign:
                # Each neuron of a layer may have wrapped the same plain number for itself.
                first = self.of[value] = self._layer_inputs.setdefault((layer, i, repr(held)), node)
                if first is not node:
                    return first
        if owner := self._owners.get(value):
            node.kind, node.owner, node.name = "weight", owner, as_python(owner.weights[value])
        return self._add(node)

    def _add_op(self, value: Value) -> None:
        *arguments, result = graph.point(value)
        inputs = []
        for v, held in zip(graph.inputs(value), arguments, strict=True):
            source = self.of.get(v) or self._add_leaf(v, held)
            if source.value != held and _differ(source.value, held):
                source.changed, source.is_read_as_two = f"also read as {number(held)}", True
            inputs.append(source)
        symbol = value._op
        op = SYMBOLS.get(symbol) or readable(symbol, 24).strip() or "op"
        node = Node(value, "op", op, result, self._made_in.get(value), inputs, known_slopes(value))
        node.rule, node.opaque = graph.operation(value), not has_slopes(value)
        if self._are_foreign and op == "×" and tuple(graph.inputs(value))[::-1] in self._terms:
            # Weight first, whatever a set made of it, so that all cases are seen to be alike.
            node.inputs, node.slopes = inputs[::-1], node.slopes[::-1]
        if node.rule is lists.weighted_sum and self._split_dots and inputs[1:] and not node.is_wide:
            self._split(node)
        self._add(node)

    def _name_units(self, firings: dict[Call, Firing]) -> str:
        """As in the paper, unit 5 has the total input x5 and the output y5. Return the key."""
        labels = {node.name for node in self.nodes}
        clash = any(f"{c}{call.module.unit}" in labels for call in firings for c in "xy")
        x, y = ("net", "out") if clash else ("x", "y")
        for call, firing in firings.items():
            unit = call.module.unit
            for letter, value in [(y, call.outputs[0]), (x, firing.total)] if unit else ():
                self.of[value].name = self.of[value].name or f"{letter}{unit}"
            names = {w: f"w[{i}]" for i, (w, _) in enumerate(firing.terms)}
            if firing.bias is not None:
                names[firing.bias] = "b"
            for value, name in names.items():
                weight = self.of[value]
                if call.module.departed:  # its arithmetic is all that tells what its leaves are for
                    weight.kind, weight.owner = "weight", call.module
                    weight.name = weight.name or name
                if unit and weight.owner is call.module and not (value.label or weight.symbol):
                    weight.symbol = re.sub(r"^[^\[.]+", rf"\g<0>{unit}", weight.name)
        return f"Neurons are numbered: {x}1 is neuron 1's total input, and {y}1 its output."

    def _split(self, dot: Node) -> None:
        bias, terms = dot.inputs[0], len(dot.inputs) // 2
        parts = []
        for i in range(1, terms + 1):
            by_w, by_x = dot.slopes[i], dot.slopes[i + terms]  # each is the other's number
            assert by_w is not None and by_x is not None
            pair = (dot.inputs[i], dot.inputs[i + terms])
            parts.append(Node(None, "op", "×", by_w * by_x, dot.call, pair, (by_w, by_x)))
            parts[-1].rule = ops.multiply
        if bias.kind != "constant" or bias.value != 0:
            parts.append(bias)
        if len(parts) == 1:
            dot.op, dot.inputs, dot.slopes = "×", parts[0].inputs, parts[0].slopes
            dot.rule = ops.multiply
        else:
            for product in parts[:terms]:
                self._add(product)
            dot.op, dot.inputs, dot.slopes = "+", parts, [1.0] * len(parts)
            dot.rule = lists.summation

    def _add_gradients(self) -> None:
        links = {node.index: node.links() for node in self.nodes}
        seeds = {root.index: float(times) for root, times in Counter(self.roots).items()}
        grads = sweeps.propagate(links, seeds, -1)
        for node in self.nodes:
            node.grad = grads.get(node.index)

    def _mark_other_passes(self, tolerance: float) -> None:
        held: dict[Node, float] = defaultdict(float)
        for value, node in self.of.items():
            if graph.is_variable(value):
                held[node] += value.grad
        for node, grad in held.items():
            if grad and _differ(grad, node.grad or 0.0, tolerance):
                node.other_passes = f".grad holds {number(grad)}"

    def _mark_fault(self, outputs: list[Value]) -> tuple[Node | None, str]:
        """The node where a nan or inf began, and a sentence about it."""
        is_finite = all(isfinite(node.value) and isfinite(node.grad or 0.0) for node in self.nodes)
        if is_finite or not (fault := next(filter(None, map(diagnose, outputs)), None)):
            return None, ""
        start = self.of[fault.node]
        start.faulty = True
        if start.name and not start.inputs:
            case = "" if start.case is None else f" of case {start.case + 1}"
            return start, f"Not finite: {start.path}{case} is {start.value}"
        return start, f"Not finite: {readable(fault, 300)}"


def _differ(a: float, b: float, tolerance: float = 0.0) -> bool:
    return not (a == b or (a != a and b != b) or isclose(a, b, rel_tol=tolerance))
