"""Find neurons by their arithmetic: a sum of weight × input, a bias, and perhaps an activation.

A network written as plain classes leaves no notes on its graph, so this is all there is to go by.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..core import graph
from ..engine import Value

ACTIVATIONS = ("sigmoid", "tanh", "relu", "softplus")


@dataclass(eq=False, slots=True)
class Firing:
    """One neuron's work on one case."""

    terms: list[tuple[Value, Value]]  # weight, input
    made: list[Value]  # the products and sums, the total input, then any activation
    bias: Value | None = None
    activated: bool = False

    @property
    def total(self) -> Value:
        return self.made[-2 if self.activated else -1]

    def addends(self) -> list[Value]:
        """The leaves that are added to the products."""
        sums = (value for value in self.made if _symbol(value) in ("+", "total"))
        return [v for value in sums for v in graph.inputs(value) if graph.is_variable(v)]


def firings(values: Sequence[Value]) -> list[Firing]:
    """All that looks like a neuron's work among `values`, which come inputs first."""
    uses = Counter(v for value in values for v in graph.inputs(value))
    activation_of = {
        graph.inputs(value)[0]: value
        for value in values
        if _symbol(value) in ACTIVATIONS and len(graph.inputs(value)) == 1
    }
    sums: dict[Value, Firing] = {}
    for value in values:
        symbol, inputs = _symbol(value), graph.inputs(value)
        if symbol in ("+", "total"):
            _add_up(value, sums, uses, value in activation_of)
        elif symbol == "dot" or (symbol == "*" and len(inputs) == 2):
            half, first = divmod(len(inputs), 2)  # a dot begins with its bias
            terms = list(zip(inputs[first : first + half], inputs[first + half :], strict=True))
            if terms and all(a is not b and any(map(graph.is_variable, (a, b))) for a, b in terms):
                bias = inputs[0] if first and graph.is_variable(inputs[0]) else None
                sums[value] = Firing(terms, [value], bias)
    for total, firing in sums.items():
        if total in activation_of and uses[total] == 1:
            firing.made.append(activation_of[total])
            firing.activated = True
    found = [firing for firing in sums.values() if firing.activated or firing.bias is not None]
    _put_weights_first(found, uses)
    return found


def _symbol(value: Value) -> str:
    op = graph.operation(value)
    return op.symbol.lower() if op else ""


def _add_up(value: Value, sums: dict[Value, Firing], uses: Counter[Value], activated: bool) -> None:
    """If `value` adds products, or sums of them, and at most one bias, it takes their place."""
    parts = []
    biases: list[Value] = []
    for v in graph.inputs(value):
        if v in sums and uses[v] == 1:
            parts.append(v)
            biases += [] if (bias := sums[v].bias) is None else [bias]
        elif graph.is_variable(v):
            biases.append(v)
        elif not graph.is_constant(v) or v.data:
            return
    if len(biases) == 2:
        # In a learner's engine, the 0 that `sum` starts from is a leaf like any other.
        zero, bias = biases
        if zero.data == 0 and uses[zero] == 1 and (activated or uses[bias] > 1):
            biases = [bias]
    if parts and len(biases) <= 1:
        whole = sums[value] = sums.pop(parts[0])
        for part in map(sums.pop, parts[1:]):
            whole.terms += part.terms
            whole.made += part.made
        whole.made.append(value)
        whole.bias = biases[0] if biases else None


def _put_weights_first(found: list[Firing], uses: Counter[Value]) -> None:
    """Of two leaves in a product, the input is the one that other neurons read too."""
    copies: dict[tuple[int, float], set[Value]] = defaultdict(set)
    neurons: dict[Value, set[Value | None]] = defaultdict(set)
    for firing in found:
        for i, term in enumerate(firing.terms):
            for leaf in term if all(map(graph.is_variable, term)) else ():
                copies[i, leaf.data].add(leaf)  # each neuron may wrap a plain number for itself
                neurons[leaf].add(firing.bias)

    def likeness_to_an_input(i: int, v: Value) -> tuple[object, ...]:
        is_named_w = str(v.label).lower().startswith("w")
        return not is_named_w, len(copies[i, v.data]) > 1, len(neurons[v]), -uses[v]

    for firing in found:
        for i, (a, b) in enumerate(firing.terms):
            if graph.is_variable(b) and (
                not graph.is_variable(a) or likeness_to_an_input(i, b) < likeness_to_an_input(i, a)
            ):
                firing.terms[i] = b, a


def layers(values: Sequence[Value], found: list[Firing]) -> list[list[list[Firing]]]:
    """`layers[i][j][k]` is neuron j of layer i on case k. It is empty if there is no network."""
    by_weights: dict[frozenset[Value], list[Firing]] = defaultdict(list)
    for firing in found:
        by_weights[frozenset(w for w, _ in firing.terms)].append(firing)
    cases = max(map(len, by_weights.values()), default=0)
    neurons = {weights: each for weights, each in by_weights.items() if len(each) == cases}
    kept = [firing for each in neurons.values() for firing in each]
    shares_weights = len(frozenset().union(*neurons)) < sum(map(len, neurons))
    if len(kept) < 2 or shares_weights:
        return []
    for first, *others in neurons.values():  # a set may have turned a sum round in some cases
        place = {w: i for i, (w, _) in enumerate(first.terms)}
        for firing in others:
            firing.terms.sort(key=lambda term: place[term[0]])
    totals = {firing.total for firing in kept}
    depth: dict[Value, int] = {}
    for value in values:
        depth[value] = max((depth[v] for v in graph.inputs(value)), default=0) + (value in totals)
    by_depth = defaultdict(list)
    for each in neurons.values():
        if len({depth[firing.total] for firing in each}) > 1:  # a loop, where layers mean nothing
            return []
        by_depth[depth[each[0].total]].append(each)
    # With no known activation, it takes a wide layer and another one to look like a network.
    if not (any(firing.activated for firing in kept) or len(neurons) > len(by_depth) > 1):
        return []
    return [by_depth[d] for d in sorted(by_depth)]
