"""Random functions to test with: expressions and networks. strategies.py draws them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import Formatter
from typing import Any

import micrograd

from ..core.node import constant
from ..engine import Value

# One line of an expression, simplest first, since that is how failures shrink. Field 0 is always a
# node, so that no line is left to Python's own float arithmetic.
ONE_INPUT = (
    "exp log sqrt sin cos tanh sigmoid softplus expm1 log1p tan asin acos atan sinh cosh erf "
    "log2 log10 cbrt asinh acosh atanh erfc ndtr log_ndtr sinc lgamma gamma digamma"
)
SMOOTH = (
    "{0} + {1}", "{0} * {1}", "{0} - {1}", "{1} - {0}", "{0} / {1}", "{1} / {0}", "-{0}",
    "{0} ** 2", "{0} ** 3", "{0} ** -1.5", "{0} ** {1}", "({1}) ** {0}",
    *[name + "({0})" for name in ONE_INPUT.split()],
    "hypot({0}, {1})", "atan2({0}, {1})", "total([{0}, {1}, {2}])", "logsumexp([{0}, {1}, {2}])",
    "dot([{0}, {1}], [{2}, {3}], {4})",
)  # fmt: skip
KINKED = (
    "relu({0})", "abs({0})", "maximum({0}, {1})", "minimum({0}, {1})",
    "where({1} < {2}, {0}, {3})", "take([{0}, {1}], where({0} > {2}, 0, 1))",
)  # fmt: skip

# A template and its operands. A float is a constant. An int counts back through the names so far.
Step = tuple[str, Sequence[int | float]]


def operand_count(template: str) -> int:
    return len({field for _, field, _, _ in Formatter().parse(template) if field})


@dataclass(frozen=True, repr=False)
class Expression:
    """A function of `arity` numbers or Values. It prints as its Python source, and compiles."""

    arity: int
    source: str

    @classmethod
    def from_steps(cls, arity: int, steps: Iterable[Step]) -> Expression:
        """Any steps make an expression, so a shrinker is free to drop some."""
        names = [f"x{i}" for i in range(arity)]
        lines = [f"def f({', '.join(names)}):"]
        unused: list[str] = []  # these are summed at the end, so that every line counts
        for i, (template, picks) in enumerate(steps):
            operands = [
                repr(p) if type(p) is float else names[-1 - int(p) % len(names)] for p in picks
            ]
            lines.append(f"    v{i} = {template.format(*operands)}")
            names.append(f"v{i}")
            unused = [name for name in unused if name not in operands] + [f"v{i}"]
        return cls(arity, "\n".join([*lines, f"    return {' + '.join(unused) or 'x0'}"]))

    def __call__(self, *args: Any) -> Any:
        # Numbers go in as Values too, because floats raise where ops give inf or nan.
        result = _on_values(self)(*[x if isinstance(x, Value) else constant(x) for x in args])
        return result if any(isinstance(x, Value) for x in args) else result.data

    def using(self, functions: Mapping[str, Any]) -> Callable[..., Any]:
        """The same formula on another library's `exp`, `where` and so on."""
        namespace = dict(functions)
        exec(self.source, namespace)
        return namespace["f"]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return self.source

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.source)  # Hypothesis would print the fields


@lru_cache(maxsize=64)
def _on_values(expression: Expression) -> Callable[..., Any]:
    return expression.using(vars(micrograd))


@dataclass(frozen=True)
class Network:
    """A layered network as a pure function: `network(weights, x)` is a list of outputs."""

    widths: tuple[int, ...]  # of the input, and then of each layer
    activations: tuple[str, ...]  # for each layer, the name of a micrograd function

    @property
    def weight_count(self) -> int:
        return sum((nin + 1) * nout for nin, nout in itertools.pairwise(self.widths))

    def __call__(self, weights: Sequence[Any], x: Sequence[Any]) -> list[Any]:
        if (len(weights), len(x)) != (self.weight_count, self.widths[0]):
            raise ValueError(
                f"{self} takes {self.weight_count} weights and {self.widths[0]} input(s), "
                f"but got {len(weights)} and {len(x)}"
            )
        unused = iter(weights)
        for width, name in zip(self.widths[1:], self.activations, strict=True):
            sums = [micrograd.dot([next(unused) for _ in x], x, next(unused)) for _ in range(width)]
            x = [getattr(micrograd, name)(s) for s in sums]
        return list(x)
