"""What makes a Value feel like a number: operators, methods and comparisons. Each names an op."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

from . import ops
from .op import Op, is_real, real
from .source import user_line

if TYPE_CHECKING:
    from .engine import Value

# True inside `grad` and its kin, whose functions are written for numbers: `while new != old`.
comparing_numbers = ContextVar("comparing_numbers", default=False)


def _unary(op: Op) -> Callable[[Any], Value]:
    def method(self: Value) -> Value:
        return self._then(op)

    method.__name__, method.__qualname__ = op.name, f"Arithmetic.{op.name}"
    method.__doc__ = f"{op.name}(self), as a new Value."
    return method


def _binary(op: Op, reflected: bool = False) -> Callable[[Any, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        if not isinstance(other, Arithmetic) and not is_real(other):
            return NotImplemented  # type: ignore[no-any-return]
        return self._apply(op, (other, self) if reflected else (self, other))

    return method


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[[Any, Value | float], bool]:
    def method(self: Value, other: Any) -> Any:
        if isinstance(other, Arithmetic):
            return test(self._data, other._data)
        return test(self._data, real(other, "")) if is_real(other) else NotImplemented

    return method


def _refused(what: str, fix: str) -> Callable[..., NoReturn]:
    def method(self: Value, *_: object) -> NoReturn:
        raise TypeError(f"{what} would drop the gradient of a Value. {fix}")

    return method


class Arithmetic:
    """The number-like side of `Value`."""

    __slots__ = ()
    _data: float
    _born: float
    _call: Any

    __neg__, __abs__ = _unary(ops.negative), _unary(ops.absolute)
    __sub__, __rsub__ = _binary(ops.subtract), _binary(ops.subtract, reflected=True)
    __truediv__, __rtruediv__ = _binary(ops.divide), _binary(ops.divide, reflected=True)
    __rpow__ = _binary(ops.power, reflected=True)

    def __pow__(self: Value, other: Value | float) -> Value:  # type: ignore[misc]
        if isinstance(other, Arithmetic):
            return self._apply(ops.power, (self, other))
        return self._apply(ops.fixed_power, (self, other)) if is_real(other) else NotImplemented

    def __pos__(self: Any) -> Value:
        return self  # type: ignore[no-any-return]

    exp, expm1 = _unary(ops.exp), _unary(ops.expm1)
    log, log1p, sqrt = _unary(ops.log), _unary(ops.log1p), _unary(ops.sqrt)
    sin, cos, tan = _unary(ops.sin), _unary(ops.cos), _unary(ops.tan)
    asin, acos, atan = _unary(ops.asin), _unary(ops.acos), _unary(ops.atan)
    sinh, cosh, tanh = _unary(ops.sinh), _unary(ops.cosh), _unary(ops.tanh)
    erf, sigmoid = _unary(ops.erf), _unary(ops.sigmoid)
    softplus, relu = _unary(ops.softplus), _unary(ops.relu)

    # On an array of objects, `np.arctan` calls each item's `arctan`, and so on.
    arcsin, arccos, arctan = asin, acos, atan
    arctan2, hypot = _binary(ops.atan2), _binary(ops.hypot)
    fabs, conjugate, real, imag = __abs__, __pos__, property(__pos__), 0.0

    def log2(self) -> Value:
        return self.log() / math.log(2)

    def log10(self) -> Value:
        return self.log() / math.log(10)

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    _same_number = _comparison(operator.eq)

    def __eq__(self, other: Any) -> bool:
        # Two Values are equal only if they are one node, because people keep nodes in lists.
        if isinstance(other, Arithmetic) and not comparing_numbers.get():
            return self is other
        return self._same_number(other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return self._data != 0

    def __format__(self, spec: str) -> str:
        return format(self._data, spec) if spec else str(self)

    __float__ = _refused(
        "Making a float",
        "For the number, write v.data, or micrograd.plain(result) for many. For maths, write "
        "micrograd.exp(v) instead of math.exp(v). To keep Values in an array, use dtype=object.",
    )
    __int__ = __round__ = __trunc__ = __floor__ = __ceil__ = _refused(
        "Rounding", "Round its number instead, as in round(v.data, 2) or int(v.data)."
    )
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = _refused(
        "Dividing with // or %", "Write v.data // m, or v - m * (v.data // m) for v % m."
    )

    def __xor__(self, other: object) -> Any:
        raise TypeError("In Python, ^ is not a power. Write x ** 2.")

    def _note_source_line(self) -> None:
        """Remember which line of the user's left an op's domain, for `find_nonfinite`."""
        vars(self)["_source_line"] = user_line()
