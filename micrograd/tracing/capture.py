"""The one way in: run a function under a trace, and copy what it built into a flat graph."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import ops
from ..core import corners, lists, switches
from ..core import graph as values
from ..core.op import TABLE, Op, Trait
from ..derivatives import trees
from ..engine import Value
from .errors import refuse
from .flat import Graph
from .guards import Trace, check_size


class Traced(NamedTuple):
    graph: Graph
    outside: list[Value]  # Values that the function closed over: the inputs after its arguments
    checked: bool  # whether there is one more output at the end: nan for a bad index, or else 0
    form: trees.Form  # of the arguments
    result_form: trees.Form


def trace(
    f: Callable[..., Any],
    examples: Sequence[Any],
    *,
    weights: Sequence[Value] = (),
    differentiable: bool = False,
) -> Traced:
    """The graph of `f(*examples)`, which holds for any other numbers in the same forms.

    `weights` come first among the outside Values, used or not. Some ops are rewritten in ways that
    keep their value but not their slope, unless the graph is to stay `differentiable`.
    """
    check_size(sum(getattr(example, "size", 0) for example in examples))
    flat = [trees.numbers(example, f"Example {i}") for i, example in enumerate(examples)]
    form = (tuple, tuple(part for _, part in flat))
    state = Trace([x for numbers, _ in flat for x in numbers])
    arguments = trees.as_arguments(form, state.inputs, state)
    trees.note_numpy_scalars(tuple(examples), arguments, state)
    result = state.run(state.call, f, *arguments)
    results, result_form = trees.flatten(result, "The result of the function")
    copier = _Copier(differentiable)
    copier.copy(state, weights, results)
    del arguments, result, results, state.positions[:]
    outside = _make_constants_of_the_unheld(copier.graph, copier.outside)
    return Traced(copier.graph.copy(), outside, bool(copier.positions), form, result_form)


def trace_rule(rule: Callable[..., Sequence[Any]], count: int) -> Graph:
    """The graph of one of an op's rules, on `count` numbers. A result of None has the node -1."""
    given: list[bool] = []

    def numbers_only(*inputs: Value) -> list[Any]:
        results = rule(*inputs)
        given[:] = [x is not None for x in results]
        return [x for x in results if x is not None]

    graph, outside, *_ = trace(numbers_only, [0.0] * count, differentiable=True)
    if outside:
        refuse("a rule uses a Value that is not one of its inputs", "Pass it in.")
    del graph.outputs[sum(given) :]
    graph.prune()
    outputs = iter(graph.outputs)
    graph.outputs = [next(outputs) if is_given else -1 for is_given in given]
    return graph


class _Copier:
    """Copies nodes into a flat graph, and spells out the ops that are made of other ops."""

    def __init__(self, differentiable: bool) -> None:
        self.graph, self.differentiable = Graph(), differentiable
        self.outside: list[Value] = []
        self.positions: set[int] = set()
        self.graph.add("unused")
        self.valid = self.graph.number(1.0)  # whether every index so far is in range
        self.formula = functools.cache(lambda op, n: trace_rule(lambda *xs: [op.forward(*xs)], n))

    def copy(self, state: Trace, weights: Sequence[Value], results: Sequence[Any]) -> None:
        flat, make = self.graph, self.graph.node
        roots = [*[v for v in results if isinstance(v, Value)], *state.positions]
        nodes, older = values.made_since(state.ready, roots)
        leaves = [v for v in nodes if v._operation is None]
        given = values.distinct(
            [*state.inputs, *weights, *sorted(older, key=values.birth), *leaves]
        )
        self.outside = given[len(state.inputs) :]
        by_id = {id(v): flat.input() for v in given}
        place: dict[float, int] = {}

        def at(v: Value) -> int:  # node 0 is unused, so no place is false
            return place.get(v._born) or by_id.get(id(v)) or flat.number(v._number)

        special = {ops.identity, switches.detached, lists.position}
        special |= {corners.power, corners.fixed_power} if self.differentiable else set()
        plain = {op for op in TABLE.values() if Trait.COMPOSITE not in op.traits} - special
        for v in nodes:
            if (op := v._operation) is None:
                continue
            if op.is_pair:
                place[v._born] = make(op.name, at(v._left), at(v._right))
            elif op in plain:
                place[v._born] = make(op.name, *map(at, v._inputs))
            else:
                place[v._born] = self._apply(op, *map(at, v._inputs))

        flat.outputs = [at(v) if isinstance(v, Value) else flat.number(v) for v in results]
        if self.positions:
            flat.outputs.append(make("where", self.valid, flat.number(0.0), flat.number(math.nan)))

    def _apply(self, op: Op, *args: int) -> int:
        flat = self.graph
        if op is ops.identity or (op is switches.detached and not self.differentiable):
            return args[0]
        if op.closure is not None:
            op.forward()  # raises, naming the node
        if self.differentiable and op is not lists.position:
            if op is corners.fixed_power and flat.numbers.get(args[1]) == 2:
                return flat.node("multiply", args[0], args[0])
            return flat.add(flat.name_of(op), args)
        if Trait.COMPOSITE in op.traits:
            return self.formula(op, len(args)).evaluate(args, self._apply, flat.number)[0]  # type: ignore[no-any-return]
        node = flat.node(op.name, *args)
        if op is lists.position and node not in flat.numbers and node not in self.positions:
            self.positions.add(node)  # native code turns a bad index into 0, so then they differ
            self.valid = flat.node("multiply", self.valid, flat.node("equal", node, args[0]))
        return node


def _make_constants_of_the_unheld(graph: Graph, outside: list[Value]) -> list[Value]:
    """Nobody can change a `Value(0)` that the function made and dropped. Gives the others."""
    first = len(graph.inputs) - len(outside)
    candidates = [
        (n, v._number, weakref.ref(v)) for n, v in zip(graph.inputs[first:], outside, strict=True)
    ]
    del graph.inputs[first:], outside[:]
    for node, number, reference in candidates:
        if (v := reference()) is None:
            graph.ops[node], graph.numbers[node] = "number", number
        else:
            graph.inputs.append(node)
            outside.append(v)
    return outside
