"""Let users declare an op the way the built-in ones are declared."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..core import scope
from ..core.node import constant
from ..core.op import Op, Rule, Trait
from ..core.reals import is_real, real
from ..engine import Value
from .capture import trace_rule
from .flat import Graph


def primitive(forward: Callable[..., Any], partials: Rule, name: str | None = None) -> Op:
    """A new op, from `forward(*inputs)` and `partials(*inputs, out)`, which has a slope per input.

    >>> cube = primitive(lambda x: x**3, lambda x, out: (3 * x * x,), name="cube")
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0

    Rules written with operators and micrograd's functions nest, compile and pickle. Rules that call
    other code, such as `math.gamma`, serve for first derivatives.
    """
    if not (callable(forward) and callable(partials)):
        raise TypeError("primitive takes two functions: forward(*inputs), partials(*inputs, out)")
    own_name = getattr(forward, "__name__", "<lambda>").replace("<lambda>", "primitive")
    return Primitive(own_name if name is None else str(name), forward, partials)


class Primitive(Op):
    """A user's op. It holds the user's rules to the conventions of the built-in ones."""

    def __init__(self, name: str, forward: Callable[..., Any], partials: Rule) -> None:
        super().__init__(
            name, self._forward, self._partials, Trait.COMPOSITE, arity=None, rescue=self._rescue
        )
        self._formula, self._rule = forward, partials
        self._counts: set[int] = set()  # how many inputs it has been called with

    def _forward(self, *inputs: Any) -> Any:
        self._counts.add(len(inputs))
        (result,) = self._run(self._as_rule, inputs, 1)
        if result is None:
            raise TypeError(f"The forward rule of {self.name!r} returned None. Is return missing?")
        return result

    def _as_rule(self, *inputs: Any) -> Sequence[Any]:
        return (scope.prepared(self._formula)(*inputs),)

    def _rescue(self, *inputs: float) -> float:
        return self._ieee(self._as_rule, inputs, 1)[0]

    def _partials(self, *inputs: Any) -> Sequence[Any]:
        try:
            return self._run(self._rule, inputs, len(inputs) - 1)
        except (ArithmeticError, ValueError):
            if any(isinstance(x, Value) for x in inputs):
                raise
            return self._ieee(self._rule, inputs, len(inputs) - 1)

    def _run(self, rule: Rule, inputs: Sequence[Any], count: int) -> Sequence[Any]:
        if any(isinstance(x, Value) for x in inputs):
            return self._on_values(rule, inputs, count)
        results = self._counted(rule(*inputs), count)
        if any(isinstance(r, complex) for r in results):
            raise ValueError("math domain error")
        what = f"A result of the rules of {self.name!r} (pass any Value in as an input)"
        return [None if r is None else real(r, what) for r in results]

    def _ieee(self, rule: Rule, inputs: Sequence[float], count: int) -> Sequence[float]:
        """Run a rule on Values, which give inf or nan where floats raised or turned complex."""
        try:
            return [getattr(r, "_number", r) for r in self._on_values(rule, inputs, count)]
        except (TypeError, ArithmeticError, ValueError):
            return [math.nan] * count

    def _on_values(self, rule: Rule, inputs: Sequence[Any], count: int) -> Sequence[Any]:
        values = [x if isinstance(x, Value) else constant(x) for x in inputs]
        try:
            # In a scope, since a rule is written for numbers, as in x == out.
            results = scope.current().run(scope.prepared(rule), *values)
        except (TypeError, AttributeError) as error:
            kind = type(error) if isinstance(error, TypeError) else TypeError
            raise kind(
                f"The op {self.name!r} serves for first derivatives only: its rules call code that "
                "does not take Values. To nest, compile or pickle it, write them with operators "
                f"and micrograd's functions. The rule failed with:\n{error}"
            ) from error
        return [float(r) if is_real(r) else r for r in self._counted(results, count)]

    def _counted(self, results: Any, count: int) -> Sequence[Any]:
        results = list(results) if hasattr(results, "__iter__") else [results]
        if len(results) != count:
            raise TypeError(
                f"The partials of {self.name!r} must be one slope for each of its {count} "
                f"input(s), as a tuple, but there are {len(results)}"
            )
        return results  # type: ignore[no-any-return]

    def _graphs(self, count: int) -> tuple[Graph, Graph]:
        forward = trace_rule(lambda *xs: [self._forward(*xs)], count)
        return forward, trace_rule(self._partials, count + 1)

    def fingerprint(self, count: int) -> object:
        with suppress(TypeError):  # rules that cannot be traced are refused where they are needed
            return repr(self._outline(count, orders=2))
        return self.name

    def _outline(self, count: int, orders: int) -> list[Any]:
        """Its rules, and those of the primitives in them. Slopes may name others without end."""
        found: list[Any] = []
        for order, g in enumerate(self._graphs(count)[: orders + 1]):
            found += g.args, g.numbers, g.outputs, [op.partition(" #")[0] for op in g.ops]
            for name, size in dict.fromkeys(zip(g.ops, map(len, g.args), strict=True)):
                if isinstance(inner := g.custom.get(name), Primitive):
                    found.append(inner._outline(size, orders - order))
        return found

    def __reduce__(self) -> Any:
        # Lambdas do not pickle, but what they compute does.
        from inspect import signature

        counts = set(self._counts) or {max(1, len(signature(self._rule).parameters) - 1)}
        return _blank, (), (self.name, {count: self._graphs(count) for count in counts})

    def __setstate__(self, state: tuple[str, dict[int, tuple[Graph, Graph]]]) -> None:
        name, graphs = state

        def replay(which: int, *inputs: Any) -> Any:
            if len(inputs) - which not in graphs:
                raise TypeError(f"The op {name!r} was pickled for another number of inputs")
            return graphs[len(inputs) - which][which].evaluate(inputs)

        Primitive.__init__(self, name, lambda *xs: replay(0, *xs)[0], lambda *xs: replay(1, *xs))
        self._counts = set(graphs)


def _blank() -> Primitive:
    return object.__new__(Primitive)
