"""Let users declare an op the way the built-in ones are declared."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from .arithmetic import comparing_numbers
from .engine import Value, constant
from .op import Op, Rule, is_real, real

if TYPE_CHECKING:
    from .tracing import Formula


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
        super().__init__(name, self._forward, self._partials, arity=None, rescue=self._rescue)
        self._formula, self._rule = forward, partials
        self._counts: set[int] = set()  # how many inputs it has been called with

    def _forward(self, *inputs: Any) -> Any:
        self._counts.add(len(inputs))
        (result,) = self._run(self._as_rule, inputs, 1)
        if result is None:
            raise TypeError(f"The forward rule of {self.name!r} returned None. Is return missing?")
        return result

    def _as_rule(self, *inputs: Any) -> Sequence[Any]:
        return (self._formula(*inputs),)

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
            return [getattr(r, "_data", r) for r in self._on_values(rule, inputs, count)]
        except (TypeError, ArithmeticError, ValueError):
            return [math.nan] * count

    def _on_values(self, rule: Rule, inputs: Sequence[Any], count: int) -> Sequence[Any]:
        context = copy_context()
        context.run(comparing_numbers.set, True)  # a rule is written for numbers: `x == out`
        try:
            results = context.run(
                rule, *[x if isinstance(x, Value) else constant(x) for x in inputs]
            )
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

    def __reduce__(self) -> Any:
        # Lambdas do not pickle, but what they compute does.
        from inspect import signature

        from .tracing import Formula

        counts = set(self._counts)
        if not counts:
            counts.add(max(1, len(signature(self._rule).parameters) - 1))
        formulas = {n: Formula(lambda *xs: [self._forward(*xs)], n) for n in counts}
        rules = {n + 1: Formula(self._partials, n + 1) for n in counts}
        return _blank, (), (self.name, formulas, rules)

    def __setstate__(self, state: tuple[str, dict[int, Formula], dict[int, Formula]]) -> None:
        name, formulas, rules = state
        Primitive.__init__(self, name, _Replay(name, formulas), _Replay(name, rules))
        self._counts = set(formulas)


class _Replay:
    """A rule that came out of a pickle."""

    def __init__(self, name: str, formulas: dict[int, Formula]) -> None:
        self.name, self.formulas = name, formulas

    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) not in self.formulas:
            raise TypeError(f"The op {self.name!r} was pickled for another number of inputs")
        results = self.formulas[len(inputs)].run(inputs)
        return results[0] if len(results) == 1 else results


def _blank() -> Primitive:
    return object.__new__(Primitive)
