"""What an op is: a formula and its partial derivatives. The ops themselves are in ops.py."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    from .engine import Value

Rule = Callable[..., Sequence[Any]]

_PLAIN = (float, int)

TABLE: dict[str, Op] = {}
"""Every built-in op, by name."""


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

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        partials: Rule,
        *,
        arity: int | None = 1,
        gates: Rule | None = None,
        rescue: Callable[..., float] | None = None,
        symbol: str | None = None,
    ) -> None:
        self.name = self.__name__ = name
        self.symbol = name if symbol is None else symbol
        self.arity = arity  # None: any number of inputs
        self.forward = forward
        self.partials = partials
        self.gates = gates
        self.rescue = rescue or (lambda *_: math.nan)
        self.closure: Callable[[], object] | None = None  # a hand-written `_backward`, if any

    @overload
    def __call__(self, *inputs: float) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *inputs: Value | float) -> Value: ...
    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) != self.arity and self.arity is not None:
            raise TypeError(f"{self.name} takes {self.arity} input(s), but got {len(inputs)}")
        for x in inputs:
            if type(x) is not float:
                if not hasattr(x, "_then"):
                    return self._convert(inputs)
                if self.arity == 1:
                    return x._then(self)
                try:
                    return x._apply(self, inputs)
                except TypeError:
                    if not any(map(_is_array, inputs)):
                        raise
                return self._convert(inputs)
        try:
            return self.forward(*inputs)
        except (ArithmeticError, ValueError):
            return self.rescue(*inputs)

    def _convert(self, inputs: Sequence[Any]) -> Any:
        if (numpy := sys.modules.get("numpy")) and any(map(_is_array, inputs)):
            with numpy.errstate(all="ignore"):
                results = numpy.frompyfunc(self, len(inputs), 1)(*inputs)
            return results.astype(float) if all(map(is_real, numpy.ravel(results))) else results
        for x in inputs:
            if hasattr(x, "_then"):
                return x._apply(self, inputs)
        return self(*[real(x, f"An input of {self.name}") for x in inputs])

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> Any:
        return named, (self.name,)

    def __deepcopy__(self, memo: object) -> Op:
        return self


def named(name: str) -> Op:
    """The built-in op of that name."""
    return TABLE[name]


def _is_array(x: object) -> bool:
    return hasattr(x, "__array_ufunc__") and getattr(x, "ndim", 0) > 0


def is_real(x: object) -> bool:
    """Whether `x` is a real number: int, bool, float, Fraction, Decimal or a NumPy scalar."""
    if isinstance(x, _PLAIN):
        return True
    if hasattr(x, "dtype"):
        return getattr(x, "ndim", 1) == 0 and getattr(x.dtype, "kind", "O") in "biuf"
    return isinstance(x, numbers.Real) or type(x).__name__ == "Decimal"


def real(x: Any, what: str) -> float:
    """`x` as a float64, or a TypeError that names `what`."""
    if type(x) is not int and not is_real(x):
        raise TypeError(
            f"{what} must be a real number, not {type(x).__name__} {x!r:.60}. {advice(x)}"
        )
    try:
        return float(x)
    except OverflowError:
        return math.inf if x > 0 else -math.inf


def advice(x: object) -> str:
    """What to do about `x`, which is not a real number."""
    if hasattr(x, "_then"):
        return "It is a Value already: use it as it is, or take its .data."
    if isinstance(x, (str, bytes)):
        return "Convert text with float() first."
    if isinstance(x, numbers.Complex):
        return "Pass the real and imaginary parts as two numbers."
    if x is None:
        return "Is a return statement or a value missing?"
    if hasattr(x, "__len__"):
        return "A Value holds one number: work item by item, as in [Value(x) for x in xs]."
    return "Pass an int or a float."
