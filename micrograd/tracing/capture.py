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
from . import attempts, leftovers
from .effects import HELD, Store
from .errors import refuse
from .flat import Graph
from .flow.plan import Plan
from .guards import Trace
from .steps import SOURCE, Step, constants_of, nodes_of

_OF_TRACES = (SOURCE, switches.direction_of, switches.is_moved, switches.component, switches.item)


class Traced(NamedTuple):
    graph: Graph
    outside: list[Value]  # Values that the function closed over: the inputs after its arguments
    steps: list[Step]
    form: trees.Form  # of the arguments
    result_form: trees.Form
    places: list[int]  # of the graph's first inputs among the arguments' numbers
    reads: Sequence[Store] = ()  # the inputs after those of `outside`
    writes: Sequence[Store] = ()  # the outputs after those of the result
    can_roll: bool = False

    @property
    def kept(self) -> list[Store]:
        """Where the inputs after the arguments come from."""
        return [Store("data", self.outside, len(self.outside)), *self.reads]

    @property
    def kept_size(self) -> int:
        return sum(store.size for store in self.kept)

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
    is_program: bool = False,
) -> Traced:
    """The graph of `f(*examples)`, which holds for any other numbers in the same forms.

    `weights` come first among the outside Values, used or not. Some ops are rewritten in ways that
    keep their value but not their slope, unless the graph is to stay `differentiable`. Unless it
    `can_roll` loops up, its only steps are checks. Unless it `is_program`, it only computes.
    """
    attempt, result = attempts.run(
        f, examples, Plan(can_roll, is_program, math.inf if differentiable else 0)
    )
    state = attempt.trace
    results, result_form = trees.flatten(result, "The result of the function")
    copier = _Copier(differentiable)
    steps = copier.copy(state, weights, results)
    forms, stores = (attempt.form, result_form), (copier.reads, copier.writes)
    traced = Traced(copier.graph, copier.outside, steps, *forms, attempt.places, *stores, can_roll)
    escapes = state.escapes()
    state.dissolve()
    del attempt, state, result, results
    references = [(weakref.ref(v), v._number) for v in traced.outside]
    traced.outside.clear()
    leftovers.refuse_escapes(escapes)
    _make_constants_of_the_unheld(traced, references)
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
        self.reads: list[Store] = []
        self.writes: list[Store] = []
        self.graph.add("unused")
        self.formula = functools.cache(lambda op, n: trace_rule(lambda *xs: [op.forward(*xs)], n))

    def copy(self, state: Trace, weights: Sequence[Value], results: Sequence[Any]) -> list[Step]:
        flat, make, steps = self.graph, self.graph.node, state.recorder.blocks[0]
        effects = state.effects
        self.writes, written = effects.stores_to_write()
        writes = effects.writes.in_order
        roots = [*results, *written, *[write.number for write in writes], *nodes_of(steps)]
        nodes, older = values.made_since(state.ready, [v for v in roots if isinstance(v, Value)])
        effects.writes.refuse_stale_picks(nodes, results, effects.updates.outdated)
        leaves = [v for v in nodes if v._operation is None]
        given = values.distinct(
            [*state.inputs, *weights, *sorted(older, key=values.birth), *leaves]
        )
        self.outside = given[len(state.inputs) :]
        by_id = {id(v): flat.input() for v in given}
        self.reads, held = effects.stores_to_read(nodes)
        place = {v._born: flat.input() for v in held}

        def at(v: Value) -> int:  # node 0 is unused, so no place is false
            return place.get(v._born) or by_id.get(id(v)) or flat.number(v._number)

        def at_any(x: Any) -> int:
            return at(x) if isinstance(x, Value) else flat.number(x)

        waiting, at_first = writes[::-1], dict[float, int]()

        def catch_up(time: float) -> float:
            """From its write on, a Value stands for the new number. Says when the next one is."""
            while waiting and waiting[-1].time < time:
                _, target, number = waiting.pop()
                at_first.setdefault(target._born, place.get(target._born, 0))
                place[target._born] = at_any(number)
            return waiting[-1].time if waiting else math.inf

        special = {ops.identity, switches.detached}
        special |= {corners.power, corners.fixed_power} if self.differentiable else set()
        plain = {op for op in TABLE.values() if Trait.COMPOSITE not in op.traits} - special
        next_write = catch_up(-math.inf)
        for v in nodes:
            if v._born > next_write:
                next_write = catch_up(v._born)
            if (op := v._operation) is None or op is HELD:
                continue
            if op.is_pair:
                place[v._born] = make(op.name, at(v._left), at(v._right))
            elif op in plain:
                place[v._born] = make(op.name, *map(at, v._inputs))
            else:
                place[v._born] = self._apply(op, *map(at, v._inputs))
        catch_up(math.inf)
        flat.outputs = list(map(at_any, [*results, *written]))
        place.update(at_first)  # a step after a write reads it through a node: see Recorder.add
        return [step.mapped(at) for step in steps]

    def _apply(self, op: Op, *args: int) -> int:
        flat = self.graph
        if op is ops.identity or (op is switches.detached and not self.differentiable):
            return args[0]
        if op.closure is not None:
            op.forward()  # raises, naming the node
        if op.is_block:
            flat.custom[op.name] = op
        if op in _OF_TRACES or op.is_block:
            return flat.add(op.name, args)
        if self.differentiable:
            if op is corners.fixed_power and flat.numbers.get(args[1]) == 2:
                return flat.node("multiply", args[0], args[0])
            return flat.add(flat.name_of(op), args)
        if Trait.COMPOSITE in op.traits:
            return self.formula(op, len(args)).evaluate(args, self._apply, flat.number)[0]  # type: ignore[no-any-return]
        return flat.node(op.name, *args)


def _make_constants_of_the_unheld(traced: Traced, outside: list[tuple[Any, float]]) -> None:
    """Nobody can change a `Value(0)` that the function made and dropped."""
    graph, first = traced.graph, len(traced.places)
    rest, graph.inputs = graph.inputs[first:], graph.inputs[:first]
    for node, (reference, number) in zip(rest, outside, strict=False):
        if (v := reference()) is None:
            graph.ops[node], graph.numbers[node] = "number", number
        else:
            graph.inputs.append(node)
            traced.outside.append(v)
    graph.inputs += rest[len(outside) :]
