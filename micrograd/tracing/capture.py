"""The one way in: run a function under a trace, and copy what it built into a flat graph."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import ops
from ..core import corners, switches
from ..core import graph as values
from ..core.op import TABLE, Op, Trait
from ..derivatives import trees
from ..engine import Value
from . import attempts
from .errors import refuse
from .flat import Graph
from .guards import Trace
from .steps import SOURCE, Step, constants_of, nodes_of

_OF_LOOPS = (SOURCE, switches.direction_of, switches.is_moved, switches.component)


class Traced(NamedTuple):
    graph: Graph
    outside: list[Value]  # Values that the function closed over: the inputs after its arguments
    steps: list[Step]
    form: trees.Form  # of the arguments
    result_form: trees.Form
    places: list[int]  # of the graph's first inputs among the arguments' numbers

    def with_alarm(self) -> Graph:
        """If the steps are all checks: the graph, and one more output that is nan if one fails."""
        graph = self.graph.copy()
        is_bad = graph.node("any_of", *[step.operands[0] for step in self.steps])
        graph.outputs.append(graph.node("where", is_bad, graph.number(math.nan), graph.number(0.0)))
        return graph

    def failure(self, inputs: Sequence[float], row: int | None = None) -> Exception:
        """The error behind that alarm, found slowly."""
        graph = self.graph.copy()
        graph.outputs = nodes_of(self.steps)
        numbers = dict(zip(graph.outputs, graph.evaluate(inputs), strict=True))
        # Compiled arithmetic may round another way, and so fail where this does not.
        step = next((step for step in self.steps if numbers[step.operands[0]]), self.steps[0])
        return step.error.filled([numbers[node] for node in step.operands[1:]], row)  # type: ignore[no-any-return]

    def outline(self) -> Any:
        """Equal for two traces of one program."""
        return self.graph.ops, self.graph.args, repr(self.graph.numbers), constants_of(self.steps)


def trace(
    f: Callable[..., Any],
    examples: Sequence[Any],
    *,
    weights: Sequence[Value] = (),
    differentiable: bool = False,
    can_roll: bool = False,
) -> Traced:
    """The graph of `f(*examples)`, which holds for any other numbers in the same forms.

    `weights` come first among the outside Values, used or not. Some ops are rewritten in ways that
    keep their value but not their slope, unless the graph is to stay `differentiable`. Unless it
    `can_roll` loops up, its only steps are checks.
    """
    attempt, result = attempts.run(f, examples, can_roll)
    state = attempt.trace
    results, result_form = trees.flatten(result, "The result of the function")
    copier = _Copier(differentiable)
    steps = copier.copy(state, weights, results)
    traced = Traced(copier.graph, copier.outside, steps, attempt.form, result_form, attempt.places)
    escapes = attempts.escaped(attempt.outer, state)
    state.dissolve()
    del attempt, state, result, results
    attempts.refuse_escapes(escapes)
    _make_constants_of_the_unheld(traced.graph, traced.outside)
    return traced._replace(graph=traced.graph.copy())


def trace_rule(rule: Callable[..., Sequence[Any]], count: int) -> Graph:
    """The graph of one of an op's rules, on `count` numbers. A result of None has the node -1."""
    given: list[bool] = []

    def numbers_only(*inputs: Value) -> list[Any]:
        results = rule(*inputs)
        given[:] = [x is not None for x in results]
        return [x for x in results if x is not None]

    graph, outside, steps, *_ = trace(numbers_only, [0.0] * count, differentiable=True)
    if outside:
        refuse("a rule uses a Value that is not one of its inputs", "Pass it in.")
    if steps:
        refuse("a rule raises an error for some inputs", "Check them before the op is called.")
    graph.prune()
    outputs = iter(graph.outputs)
    graph.outputs = [next(outputs) if is_given else -1 for is_given in given]
    return graph


class _Copier:
    """Copies nodes into a flat graph, and spells out the ops that are made of other ops."""

    def __init__(self, differentiable: bool) -> None:
        self.graph, self.differentiable = Graph(), differentiable
        self.outside: list[Value] = []
        self.graph.add("unused")
        self.formula = functools.cache(lambda op, n: trace_rule(lambda *xs: [op.forward(*xs)], n))

    def copy(self, state: Trace, weights: Sequence[Value], results: Sequence[Any]) -> list[Step]:
        flat, make, steps = self.graph, self.graph.node, state.recorder.blocks[0]
        roots = [*[v for v in results if isinstance(v, Value)], *nodes_of(steps)]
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

        special = {ops.identity, switches.detached}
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
        return [step.mapped(at) for step in steps]

    def _apply(self, op: Op, *args: int) -> int:
        flat = self.graph
        if op is ops.identity or (op is switches.detached and not self.differentiable):
            return args[0]
        if op.closure is not None:
            op.forward()  # raises, naming the node
        if op in _OF_LOOPS:
            return flat.add(op.name, args)
        if self.differentiable:
            if op is corners.fixed_power and flat.numbers.get(args[1]) == 2:
                return flat.node("multiply", args[0], args[0])
            return flat.add(flat.name_of(op), args)
        if Trait.COMPOSITE in op.traits:
            return self.formula(op, len(args)).evaluate(args, self._apply, flat.number)[0]  # type: ignore[no-any-return]
        return flat.node(op.name, *args)


def _make_constants_of_the_unheld(graph: Graph, outside: list[Value]) -> None:
    """Nobody can change a `Value(0)` that the function made and dropped."""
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
