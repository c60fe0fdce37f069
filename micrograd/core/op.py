"""What an op is: a formula, its partial derivatives, and its traits. ops.py has the table."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, overload

from .node import apply, apply_to_one, constant
from .reals import Node, bridge, is_array, is_real, real

if TYPE_CHECKING:
    from ..engine import Value

Rule = Callable[..., Sequence[Any]]

_OPERATORS = ("+", "-", "*", "/", "**", "%", "neg")

TABLE: dict[str, Op] = {}
"""Every built-in op, by name."""


class Trait(Flag):
    """What other code needs to know of an op."""

    NONE = 0
    CHEAP = auto()  # it takes about one instruction per input
    TAME = auto()  # its slopes are finite wherever its inputs are
    POLYNOMIAL = auto()  # it has no kink, pole or edge
    PARTIAL = auto()  # it can make a nan or an inf from ordinary numbers
    SHOWS_NAN = auto()  # a nan opens all its gates
    COMPARISON = auto()  # it is worth 0 or 1
    COMPOSITE = auto()  # its formula is written with other ops, and so can be traced


class Op:
    """One scalar operation. Call it on numbers to get a float, or on Values to get a node.

    - `forward(*inputs)` is the result, from floats.
    - `partials(*inputs, out)` has one slope per input, or None for an input that has no slope
      (an index, say). It is written with operators and other ops, so the same rule runs on
      floats for `backward`, on Values for higher derivatives, and under the compiler.
    - `gates(*inputs)` says which inputs the result listens to right now. A closed gate passes
      nothing back, which differs from passing 0: `0 * inf` would be `nan`.
    - `rescue(*inputs)` is the IEEE result at the points where Python raises instead.
    """

    is_operator = is_flat = is_block = False
    closure: Callable[[], object] | None = None  # a hand-written `_backward`, if any

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        partials: Rule,
        traits: Trait = Trait.NONE,
        *,
        arity: int | None = 1,
        gates: Rule | None = None,
        rescue: Callable[..., float] = lambda *_: math.nan,
        symbol: str | None = None,
    ) -> None:
        self.name = self.__name__ = name
        self.symbol = name if symbol is None else symbol
        self.forward, self.partials, self.gates, self.rescue = forward, partials, gates, rescue
        self.traits, self.arity = traits, arity  # an arity of None is any number of inputs
        self.is_operator = symbol in _OPERATORS or name in ("abs", "identity")
        self.is_pair = False  # whether its nodes have a left and a right: see engine.py
        self.slopes = self._on_floats()

    def _on_floats(self) -> Callable[..., Sequence[float | None]]:
        """`partials` as `backward` wants it: it never raises, and has None behind a closed gate."""
        partials, gates = self.partials, self.gates

        def ungated(*point: float) -> Sequence[float | None]:
            try:
                return partials(*point)
            except ZeroDivisionError:  # floats raise where Values give inf or nan
                return [getattr(s, "_number", s) for s in partials(*map(constant, point))]

        if gates is None:
            return partials if Trait.TAME in self.traits else ungated
        if self.arity == 1:
            return lambda x, out: partials(x, out) if gates(x)[0] else (None,)
        return lambda *point: [
            slope if is_open else None
            for slope, is_open in zip(ungated(*point), gates(*point[:-1]), strict=True)
        ]

    @overload
    def __call__(self, *inputs: float) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *inputs: Value | float) -> Value: ...
    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) != self.arity and self.arity is not None:
            raise TypeError(f"{self.name} takes {self.arity} input(s), but got {len(inputs)}")
        for x in inputs:
            if type(x) is not float:
                if not isinstance(x, Node):
                    return self._convert(inputs)
                if self.arity == 1:
                    return apply_to_one(self, x)  # type: ignore[arg-type]
                try:
                    return apply(self, inputs)
                except TypeError:
                    if not any(map(is_array, inputs)):
                        raise
                return self._convert(inputs)
        try:
            return self.forward(*inputs)
        except (ArithmeticError, ValueError):
            return self.rescue(*inputs)

    def _convert(self, inputs: Sequence[Any]) -> Any:
        if any(map(is_array, inputs)):
            numpy = sys.modules["numpy"]
            with numpy.errstate(all="ignore"):
                results = numpy.frompyfunc(self, len(inputs), 1)(*inputs)
            return results.astype(float) if all(map(is_real, numpy.ravel(results))) else results
        if any(isinstance(x, Node) for x in inputs):
            return apply(self, inputs)
        return self(*[real(x, f"An input of {self.name}") for x in inputs])

    def as_operator(self, a: Any, b: Any) -> Any:
        """`a + b` and so on, where at least one is a Value."""
        if (isinstance(a, Node) or is_real(a)) and (isinstance(b, Node) or is_real(b)):
            return apply(self, (a, b))
        return with_array(self.name, a, b)

    def fingerprint(self, count: int) -> object:
        """Equal for ops that do the same to `count` inputs."""
        return self.name

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> Any:
        return named, (self.name,)

    def __deepcopy__(self, memo: object) -> Op:
        return self


def with_array(name: str, a: Any, b: Any) -> Any:
    """NumPy's function of that name, if `a` or `b` is any kind of array."""
    if not any(hasattr(type(x), "__array__") and "numpy" in sys.modules for x in (a, b)):
        return NotImplemented
    return bridge().operate(name, a, b)


def define(name: str, *rules: Any, **options: Any) -> Op:
    """Add an op to the table."""
    op = TABLE[name] = Op(name, *rules, **options)
    op.is_pair = name in ("add", "multiply")
    return op


def define_flat(
    name: str, forward: Callable[..., Any], arity: int | None = 1, traits: Trait = Trait.CHEAP
) -> Op:
    """Add an op that is constant between its jumps, so that no gradient passes through it."""
    op = define(name, forward, lambda *point: (None,) * (len(point) - 1), traits, arity=arity)
    op.is_flat = True
    return op


def named(name: str) -> Op:
    return TABLE[name]


def names_with(trait: Trait) -> frozenset[str]:
    return frozenset(name for name, op in TABLE.items() if trait in op.traits)
