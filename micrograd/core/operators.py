"""What makes a Value feel like a number: operators, methods and comparisons. Each names an op."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

from .. import ops
from . import corners, node, special, switches
from .clock import ALWAYS, now
from .copying import Copyable
from .karpathy import Handmade
from .node import adopt, apply, apply_to_one, apply_to_two, constant, spelled_out
from .op import Op, with_array
from .reals import KEEP_VALUES, NUMPY_SCALARS, Node, bridge, for_the_class_only, is_real
from .scope import Scope, active, trace_of, traces, wants_gradients

if TYPE_CHECKING:
    from ..engine import Value


_blank = object.__new__


def _unary(op: Op) -> Callable[[Any], Value]:
    def method(self: Value) -> Value:
        return apply_to_one(op, self)

    method.__name__, method.__doc__ = op.name, f"{op.name}(self), as a new Value."
    return method


def mark_as_numpys(v: Any, inside: Scope) -> None:
    """A quicker `inside.note_numpy([v])`."""
    v._is_numpys = True
    if inside._from_numpy is None:
        inside.note_numpy(())


def _numpys_constant(scalar: Any) -> Value:
    leaf = constant(float(scalar))
    if inside := active.get():
        mark_as_numpys(leaf, inside)
    return leaf


def _with_plain(self: Any, op: Op, other: Any) -> Value:
    """`self + other` or `self * other`, where `other` is no Value."""
    kind = type(other)
    if (kind is not float and kind not in NUMPY_SCALARS) or (y := float(other)) != y:
        if is_real(other):
            return spelled_out[op.name](self, constant(other))
        return with_array(op.name, self, other)  # type: ignore[no-any-return]
    # The same, spelled out for the usual numbers. Two more calls would take half as long again.
    leaf, out = _blank(node.Value), _blank(node.Value)  # type: ignore[attr-defined]
    leaf._number, leaf._gradient = y, 0.0
    leaf._operation, leaf._born = None, ALWAYS
    out._operation, out._left, out._right = op, self, leaf
    out._left_number = x = self._number
    out._right_number = y
    out._number, out._gradient, out._born = op.forward(x, y), 0.0, now()
    if kind is not float and (inside := active.get()):
        mark_as_numpys(leaf, inside)
    return out


def _binary(op: Op) -> Callable[[Any, Value | float], Value]:
    def method(self: Value, other: Any) -> Any:
        if isinstance(other, Node):
            return apply_to_two(op, self, other)  # type: ignore[arg-type]
        if type(other) is float or type(other) is int:
            return apply_to_two(op, self, constant(other))
        if type(other) in NUMPY_SCALARS:
            return apply_to_two(op, self, _numpys_constant(other))
        return op.as_operator(self, other)

    return method


def _reflected(op: Op) -> Callable[[Any, float], Value]:
    def method(self: Value, other: Any) -> Any:
        if type(other) is float or type(other) is int:
            if op.is_pair:
                return spelled_out[op.name](constant(other), self)
            return apply_to_two(op, constant(other), self)
        return op.as_operator(other, self)

    return method


def _dividing(op: Op, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Value, other: Any) -> Any:
        pair = (other, self) if reflected else (self, other)
        if not (isinstance(other, Node) or is_real(other)):
            return with_array(op.name, *pair)
        if traces and (trace := trace_of(*[x for x in pair if isinstance(x, Node)])):
            return trace.divide(op, *pair)
        return apply(op, pair)._number if op.is_flat else apply(op, pair)

    return method


def _comparison(op: Op, test: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    swapped, by_identity = test in (operator.gt, operator.ge), test in (operator.eq, operator.ne)

    def method(self: Value, other: Any) -> Any:
        if not isinstance(other, Node):
            is_usual = type(other) is float or type(other) in NUMPY_SCALARS
            if is_usual and not (traces or active.get()):
                return test(self._number, float(other))
            if not (is_usual or is_real(other)):
                return (
                    with_array(op.name, other, self)
                    if swapped
                    else with_array(op.name, self, other)
                )
            other = _numpys_constant(other) if type(other) in NUMPY_SCALARS else constant(other)
        elif by_identity and not active.get() and not (traces and trace_of(self, other)):
            return test(id(self), id(other))  # because people keep nodes in lists
        if scope := (traces and trace_of(self, other)) or active.get():
            return scope.compare(op, other, self) if swapped else scope.compare(op, self, other)
        return test(self._number, other._number)

    return method


def _refused(what: str, fix: str, outside_grad: str = "") -> Callable[..., NoReturn]:
    def method(self: Value, *_: object) -> NoReturn:
        if (inside := active.get()) and "scipy" in sys.modules:
            inside.refusal = inside.refusal or _arrays().refusal_of_a_solver()
        if traces and (trace := trace_of(self)):
            trace.read(self, "number")
        rest = "" if wants_gradients() else outside_grad
        raise TypeError(f"{what} would drop the gradient of a Value. {fix}{rest}")

    return method


@cache
def _arrays() -> Any:
    return bridge()


def _of_an_array(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(_arrays().as_array(self), name)(*args, **options)


def _ufunc(name: str) -> Callable[..., Any]:
    return lambda *inputs: getattr(_arrays().np, name)(*inputs)


def _new_leaf(kind: type, *_: object, **__: object) -> Any:
    leaf: Any = object.__new__(kind)
    leaf._number, leaf._gradient, leaf._operation, leaf._born = 0.0, 0.0, None, now()
    return leaf


class NumberLike(Node, Handmade, Copyable):
    """All of a Value that engine.py does not show."""

    __slots__ = ("__dict__", "__weakref__", "_notes")  # users may add attributes; see notes.py
    _number: float
    _gradient: float
    _with_plain = _with_plain
    label = ""

    def __init_subclass__(cls) -> None:
        if NumberLike in cls.__bases__:
            adopt(cls)
        elif cls.__new__ is object.__new__ and not cls._is_condition:
            # A subclass may set data, grad and _prev in its own __init__ and never call ours.
            cls.__new__ = staticmethod(_new_leaf)  # type: ignore[assignment,method-assign]

    __neg__, __abs__ = _unary(ops.negative), _unary(ops.absolute)
    __radd__, __rmul__ = _reflected(ops.add), _reflected(ops.multiply)
    __sub__, __rsub__ = _binary(ops.subtract), _reflected(ops.subtract)
    __truediv__, __rtruediv__ = _binary(ops.divide), _reflected(ops.divide)
    __rpow__ = _reflected(corners.power)

    def __pow__(self: Any, other: Value | float) -> Value:
        if type(other) is int or type(other) is float:
            return apply_to_two(corners.fixed_power, self, constant(other))
        if type(other) in NUMPY_SCALARS:
            return apply_to_two(corners.fixed_power, self, _numpys_constant(other))
        op = corners.power if isinstance(other, Node) else corners.fixed_power
        return op.as_operator(self, other)  # type: ignore[no-any-return]

    def __pos__(self: Any) -> Value:
        return self  # type: ignore[no-any-return]

    exp, expm1 = _unary(ops.exp), _unary(ops.expm1)
    log, log1p, sqrt = _unary(ops.log), _unary(ops.log1p), _unary(ops.sqrt)
    sin, cos, tan = _unary(ops.sin), _unary(ops.cos), _unary(ops.tan)
    asin, acos, atan = _unary(ops.asin), _unary(ops.acos), _unary(corners.atan)
    sinh, cosh, tanh = _unary(ops.sinh), _unary(ops.cosh), _unary(ops.tanh)
    erf, softplus, relu = _unary(ops.erf), _unary(ops.softplus), _unary(ops.relu)
    log2, log10, cbrt = _unary(special.log2), _unary(special.log10), _unary(special.cbrt)
    asinh, acosh, atanh = _unary(special.asinh), _unary(special.acosh), _unary(special.atanh)
    erfc, ndtr, log_ndtr = _unary(special.erfc), _unary(special.ndtr), _unary(special.log_ndtr)
    gamma, lgamma, digamma = _unary(special.gamma), _unary(special.lgamma), _unary(special.digamma)
    sinc = _unary(special.sinc)

    # Arrays of every kind leave their arithmetic with a Value to arrays/.
    __array_priority__, __pandas_priority__ = 1000, 5000

    @for_the_class_only
    def __array_ufunc__(self, *args: Any, **options: Any) -> Any:
        return _arrays().ufunc_on_values(self, *args, **options)

    def __array_function__(self, *args: Any) -> Any:
        return _arrays().function_on_values(self, *args)

    # On an array of objects, `np.arctan` calls each item's `arctan`, and so on.
    arcsin, arccos, arctan = asin, acos, atan
    arcsinh, arccosh, arctanh = asinh, acosh, atanh
    arctan2, hypot = _binary(corners.atan2), _binary(corners.hypot)
    fabs, conjugate, real, imag = __abs__, __pos__, property(__pos__), 0.0
    deg2rad = radians = _ufunc("radians")
    rad2deg = degrees = _ufunc("degrees")
    exp2, rint, fmod = _ufunc("exp2"), _ufunc("rint"), _ufunc("fmod")

    # What NumPy's own scalars have, as in `(x @ x).sum().item()`.
    shape, ndim, size, T = (), 0, 1, property(__pos__)
    item = tolist = copy = conj = squeeze = __pos__
    sum, prod, mean, var, std = map(_of_an_array, ("sum", "prod", "mean", "var", "std"))
    max, min, clip, round = map(_of_an_array, ("max", "min", "clip", "round"))
    ravel, flatten, reshape = map(_of_an_array, ("ravel", "flatten", "reshape"))
    any, all = _of_an_array("any"), _of_an_array("all")

    def astype(self, dtype: Any) -> Any:
        return _arrays().as_array(self).astype(dtype)[()]

    def detach(self: Any) -> Value:
        """The same number, with no gradient behind it."""
        if traces and trace_of(self):
            return apply_to_one(switches.detached, self)
        leaf = constant(self._number)
        leaf._born = now()
        return leaf

    __lt__, __gt__ = (_comparison(switches.less, test) for test in (operator.lt, operator.gt))
    __le__, __ge__ = (_comparison(switches.less_equal, test) for test in (operator.le, operator.ge))
    __eq__ = _comparison(switches.equal, operator.eq)
    __ne__ = _comparison(switches.not_equal, operator.ne)

    def __hash__(self) -> int:
        scope = (traces and trace_of(self)) or active.get()
        return scope.hash(self) if scope else id(self) >> 4

    def __bool__(self) -> bool:
        if traces and (trace := trace_of(self)):
            trace.read(self, "truth")
        return bool(self != 0)

    def __repr__(self) -> str:
        if traces and trace_of(self):
            return format(self)
        return f"Value(data={self._number}, grad={self._gradient})"

    def __format__(self, spec: str) -> str:
        if traces and (trace := trace_of(self)):  # digits could be read back, and frozen
            return trace.placeholder(self, spec)  # type: ignore[no-any-return]
        return format(self._number, spec) if spec else str(self)

    __float__ = _refused(
        "Making a float",
        KEEP_VALUES,
        " To print or plot a result, or hand it to SciPy, take v.data, or micrograd.plain(result).",
    )
    __index__ = _refused("Use as an integer", "Write int(v), or micrograd.take(items, v).")

    # Whole numbers have slope 0, so they are plain. In a trace they are nodes, to index or count.

    def __floor__(self: Any) -> Any:
        trace = trace_of(self) if traces else None
        return trace.whole(special.floor, self) if trace else math.floor(self._number)

    def __ceil__(self: Any) -> Any:
        return 0 - math.floor(-self)

    def __trunc__(self: Any) -> Any:
        if traces and trace_of(self):
            return ops.where(self < 0, math.ceil(self), math.floor(self))
        return int(self._number)

    def __int__(self: Any) -> int:
        if traces and (trace := trace_of(self)):  # Python insists on a plain int here
            trace.read(self, "number")
        return int(self._number)

    def __round__(self: Any, digits: int | None = None) -> Any:
        if not (traces and trace_of(self)):
            return round(self._number, digits)
        if digits is not None:  # Python rounds the exact decimal, which floats cannot repeat
            trace_of(self).read(self, "number")
        return trace_of(self).whole(special.nearest, self)

    __mod__, __rmod__ = _dividing(special.modulo), _dividing(special.modulo, reflected=True)
    __floordiv__ = _dividing(special.floor_divide)
    __rfloordiv__ = _dividing(special.floor_divide, reflected=True)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __xor__(self, other: object) -> Any:
        raise TypeError("In Python, ^ is not a power. Write x ** 2.")
