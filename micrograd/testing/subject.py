"""The function under check, seen as a map from a flat list of numbers to an `Evaluation`."""

from __future__ import annotations

import inspect
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from ..core import graph, notes, scope
from ..core.clock import now
from ..core.lists import dot
from ..derivatives import sweeps, trees
from ..engine import Value
from .branches import Branches
from .closures import preserved
from .evaluation import Evaluation

_MOST_PARTIALS = 8  # with more variables, a higher order follows one random mix of them
_RESULT = "The result of the function"  # as errors call it


@dataclass(frozen=True)
class Subject:
    function: Callable[[Sequence[Value]], Any]  # of the variables
    point: list[float]
    names: list[str]
    weights: Sequence[Value] = ()  # if any, these are the variables, and they move in place
    order: int = 1

    def record(self, point: Sequence[float]) -> tuple[Evaluation, list[str]]:
        """The run at `point`, and a name for each output."""
        with preserved(self.weights):
            variables = self.weights or [Value(x) for x in point]
            for v, x in zip(self.weights, point, strict=False):
                v.data = x
            watch = Branches(variables, of_weights=bool(self.weights))
            results, form = trees.flatten(watch.run(self.function, variables), _RESULT)
            outputs = [y if isinstance(y, Value) else Value(y) for y in results]
            names = _paths("f", form)
            for _ in range(self.order - 1):
                outputs, names = self._differentiate(variables, outputs, names)
            return Evaluation(variables, outputs, watch.taken), names

    def to_order(self, order: int) -> Subject:
        """The subject whose gradients are this one's derivatives of that order."""
        return replace(self, order=order)

    def place(self, variable: int = 0) -> str:
        """The point, for messages. Of a long one, only that variable."""
        shown = range(len(self.point)) if len(self.point) <= 8 else [variable]
        rest = len(self.point) - len(shown)
        text = ", ".join(f"{self.names[i]}={self.point[i]!r}" for i in shown)
        return f"{text} (and {rest} other variables)" if rest else text

    def _differentiate(
        self, variables: Sequence[Value], outputs: list[Value], names: list[str]
    ) -> tuple[list[Value], list[str]]:
        nodes = graph.moved_by(variables, graph.walk(outputs))
        cache: sweeps.SlopeCache = {}
        rows = [sweeps.pull_values(nodes, [(y, 1.0)], variables, cache) for y in outputs]
        by = self.names
        if len(variables) > _MOST_PARTIALS:
            mix = random_rates(len(variables))
            rows, by = [[dot(row, mix)] for row in rows], ["a random direction"]
        return (
            [y if isinstance(y, Value) else Value(y) for row in rows for y in row],
            [slope_name(y, x) for y in names for x in by],
        )


def of_arguments(f: Callable[..., Any], args: Sequence[Any]) -> Subject:
    """`f` as a function of every number in `args`."""
    labels = _parameter_names(f, len(args))
    flat = [trees.flatten(arg, f"Argument {x}") for x, arg in zip(labels, args, strict=True)]
    leaves = [x for numbers, _ in flat for x in numbers]
    if not leaves:
        raise TypeError(
            "There is nothing to differentiate. Give the point, as in check_gradients(f, 0.5), "
            "or the weights, as in check_gradients(f, wrt=model.parameters())."
        )
    _check_arity(f, len(args))
    form = (tuple, [form for _, form in flat])
    passed = {id(x) for x in leaves if isinstance(x, Value)}

    def function(variables: Sequence[Value]) -> Any:
        arguments = trees.as_arguments(form, variables, scope.current())
        trees.note_numpy_scalars(tuple(args), arguments, scope.current())
        try:
            result = f(*arguments)
        except TypeError as error:
            if "integer" not in str(error):  # as range(n) and xs[i] say of a Value
                raise
            raise TypeError(
                f"{error}. Every number in the arguments becomes a Value, so keep counts and "
                "indices out of them: check_gradients(lambda x: f(x, 3), 0.5)."
            ) from error
        if passed and not passed.isdisjoint(map(id, _behind(result))):
            raise ValueError(
                "The function reaches a Value that was passed to it through its closure, where "
                "the check cannot move it. Write check_gradients(lambda: ..., wrt=values)."
            )
        return result

    point = [x.data if isinstance(x, Value) else x for x in leaves]
    names = [name for x, (_, part) in zip(labels, flat, strict=True) for name in _paths(x, part)]
    return Subject(function, point, names)


def of_weights(f: Callable[..., Any], args: Sequence[Any], wrt: Any) -> Subject:
    """`f(*args)` as a function of the leaves in `wrt`."""
    _check_arity(f, len(args))
    if isinstance(wrt, Iterable) and not hasattr(wrt, "__getitem__"):
        wrt = list(wrt)  # a generator, or a dict's values
    try:
        leaves, form = trees.flatten(wrt, "wrt")
    except TypeError:
        raise TypeError(
            f"wrt takes Values, or a list or dict of them, not {wrt!r:.50}. Write "
            "wrt=model.parameters()."
        ) from None
    if not leaves:
        raise ValueError("wrt is empty, so there is nothing to check. Does the model have weights?")
    names: dict[Value, str] = {}
    for v, name in zip(leaves, _paths("wrt", form), strict=True):
        if not isinstance(v, Value) or graph.inputs(v):
            what = "the result of an op" if isinstance(v, Value) else "a plain number"
            raise TypeError(
                f"{name} is {what}, but wrt takes leaf Values, as in wrt=model.parameters(). To "
                "check the function's arguments, leave wrt out."
            )
        names.setdefault(v, name)

    def function(_: Sequence[Value]) -> Any:
        began = now()
        result = f(*args)
        older = [v for v in _behind(result) if graph.birth(v) < began]
        if any(x in names for v in older for x in graph.inputs(v)):
            raise ValueError(
                "The function uses a node that was computed from wrt before the call, so it cannot "
                "follow the weights. Build it inside: lambda: loss(model(x), y), not lambda: loss."
            )
        return result

    with preserved(names):
        nodes = [] if isinstance(wrt, dict) else _behind(function(()))
    in_model = _names_in_model(nodes, names.keys())
    shown = [str(v.label or in_model.get(v, name)) for v, name in names.items()]
    return Subject(function, [v.data for v in names], shown, weights=list(names))


def _names_in_model(nodes: Sequence[Value], weights: Set[Value]) -> dict[Value, str]:
    """What the outermost modules behind the nodes call the weights."""
    modules = {id(c.module): c.module for v in reversed(nodes) for c in notes.returned(v)}
    owners: list[tuple[str, dict[Value, str]]] = []
    unnamed = set(weights)
    for module in modules.values():  # a module comes before those inside it
        if unnamed and hasattr(module, "named_parameters"):
            named = {v: name for name, v in module.named_parameters() if v in unnamed}
            owners += [(type(module).__name__, named)] if named else []
            unnamed.difference_update(named)
    if len(owners) == 1:
        return owners[0][1]
    # Models are told apart by class. With two of one class, only the place in wrt says which.
    kinds = Counter(kind for kind, _ in owners)
    return {v: f"{k}.{name}" for k, named in owners if kinds[k] == 1 for v, name in named.items()}


def slope_name(output: str, variable: str) -> str:
    """Such as df/dx, or d(df/dx)/d(ws[0])."""
    return "/".join(f"d{x}" if x.isidentifier() else f"d({x})" for x in (output, variable))


def random_rates(count: int) -> list[float]:
    """Numbers of either sign and never near 0, the same on every run."""
    rng = random.Random(count)
    return [rng.choice((-1, 1)) * rng.uniform(0.5, 1) for _ in range(count)]


def _behind(result: Any) -> list[Value]:
    leaves, _ = trees.flatten(result, _RESULT)
    return graph.walk(y for y in leaves if isinstance(y, Value))


def _check_arity(f: Callable[..., Any], count: int) -> None:
    try:
        inspect.signature(f, follow_wrapped=False).bind(*range(count))  # a wrapper may supply some
    except ValueError:  # some builtins have no signature
        pass
    except TypeError as error:
        raise TypeError(
            f"The function cannot take {count} argument(s): {error}. After the function, give one "
            "point or range for each, as in check_gradients(f, 0.5, 2.0)."
        ) from None


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if count == 1 and not names:
        return ["x"]
    return names[:count] + [f"x{i}" for i in range(len(names), count)]


def _paths(name: str, form: trees.Form) -> list[str]:
    """How Python would spell each number in a tree."""
    if form is None or form == (trees.ARRAY, ()):
        return [name]
    kind, detail = form
    if kind == trees.ARRAY:
        return [f"{name}{list(index)}" for index in itertools.product(*map(range, detail))]
    if fields := getattr(kind, "names", None) or getattr(kind, "_fields", None):
        named = zip(fields, detail, strict=True)  # a dataclass or a named tuple
        return [path for field, part in named for path in _paths(f"{name}.{field}", part)]
    parts = detail if kind is dict else enumerate(detail)
    return [path for key, part in parts for path in _paths(f"{name}[{key!r}]", part)]
