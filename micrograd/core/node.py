"""How any op becomes a node. engine.py spells out +, * and sigmoid; the others come here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, cast

from .clock import ALWAYS, now
from .reals import is_a, real
from .scope import active, trace_of, traces, tracing
from .source import user_line

_blank = object.__new__
spelled_out: dict[str, Callable[[Value, Value], Value]] = {}

if TYPE_CHECKING:
    from ..engine import Value
    from .op import Op


def adopt(kind: Any) -> None:
    """Learn of the class Value. engine.py imports this file, so this one cannot import it."""
    globals()["Value"] = kind
    spelled_out.update(add=kind.__add__, multiply=kind.__mul__)


def checked_attribute(field: str) -> float:
    """A property for `data` or `grad`. It holds floats only, and a trace sees each use of it."""
    is_data = field == "_number"
    name = "data" if is_data else "grad"

    def get(node: Value) -> Any:
        if traces and (trace := (not is_data and tracing()) or trace_of(node)):
            return trace.read(node, name)
        return node._number if is_data else node._gradient

    def set(node: Value, x: Any) -> None:
        if traces and (trace := tracing()):
            trace.write(node, name, x)
        elif is_data:
            node._number = x if type(x) is float else real(x, name)
        else:
            node._gradient = x if type(x) is float else real(x, name)

    return cast(float, property(get, set))


def constant(number: Any, op: Op | None = None) -> Value:
    """The leaf that stands for a plain number in a formula."""
    leaf = _blank(Value)
    if type(number) is int and -1000 < number < 1000:  # the usual ones, quickly
        number = float(number)
    elif type(number) is not float or number != number:
        if (inside := active.get()) and is_a(number, "numpy", "generic"):
            inside.note_numpy([leaf])
        number = real(number, f"An input of {op.name}" if op else "A constant")
        if inside and number != number:
            inside.note_gaps()
    leaf._number, leaf._gradient = number, 0.0
    leaf._operation, leaf._born = None, ALWAYS
    return leaf


def apply(op: Op, arguments: Iterable[Any], kind: type[Value] | None = None) -> Value:
    """The node for `op` on Values and plain numbers."""
    inputs, point = [], []
    for v in arguments:
        if type(v) is not Value and not isinstance(v, Value):
            v = constant(v, op)
        inputs.append(v)
        point.append(v._number)
    if op.is_pair:
        return spelled_out[op.name](*inputs)
    out = _blank(kind or Value)
    try:
        out._number = op.forward(*point)
    except (ArithmeticError, ValueError):
        _rescue(out, op, point)
    point.append(out._number)
    out._operation, out._inputs, out._point = op, tuple(inputs), tuple(point)
    out._gradient, out._born = 0.0, now()
    if traces and (trace := active.get()) in traces:
        trace.made(out)  # type: ignore[union-attr]
    return out


def apply_to_one(op: Op, v: Value) -> Value:
    """A quicker `apply`, for an op with one input."""
    out, x = _blank(Value), v._number
    try:
        out._number = op.forward(x)
    except (ArithmeticError, ValueError):
        _rescue(out, op, [x])
    out._operation, out._inputs, out._point = op, (v,), (x, out._number)
    out._gradient, out._born = 0.0, now()
    return out


def apply_to_two(op: Op, a: Value, b: Value) -> Value:
    """A quicker `apply`, for an op with two inputs that is no pair."""
    out, x, y = _blank(Value), a._number, b._number
    try:
        out._number = op.forward(x, y)
    except (ArithmeticError, ValueError):
        _rescue(out, op, [x, y])
    out._operation, out._inputs, out._point = op, (a, b), (x, y, out._number)
    out._gradient, out._born = 0.0, now()
    return out


def _rescue(out: Value, op: Op, numbers: list[float]) -> None:
    """Python raised where IEEE arithmetic gives inf or nan. `find_nonfinite` wants the line."""
    out._number = op.rescue(*numbers)
    vars(out)["_source_line"] = user_line()
