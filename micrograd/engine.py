"""A Value is a number that remembers how it was made. `backward` runs the chain rule over that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from . import ops
from .arithmetic import Arithmetic
from .compat import Compatible
from .copying import Copyable
from .graph import ALWAYS, birth, now
from .op import Op, is_real, real

_new = object.__new__
_ADD, _MULTIPLY = ops.add, ops.multiply


class Value(Arithmetic, Compatible, Copyable):
    """A float64, its gradient, and the op and inputs that produced it.

    >>> x = Value(2.0)
    >>> (3 * x * x).backward()
    >>> x.grad
    12.0
    """

    __slots__ = ("__dict__", "__weakref__", "_a", "_b", "_born", "_call", "_data", "_grad", "_rule", "_x", "_y")  # fmt: skip  # noqa: E501

    # `_rule` is the op, or None for a leaf. A node keeps its inputs and also the numbers they held
    # at the time, so changing `data` later cannot change a gradient. Small nodes keep them in
    # slots, because every extra tuple is work for the garbage collector:
    #
    #                  _a           _b        _x              _y
    #   + and *        left         right     left's number   right's number
    #   one input      input        input     its number      the result
    #   any other      all inputs   None      their numbers   the result
    _rule: Op | None
    _a: Any
    _b: Any
    _x: Any
    _y: Any
    _data: float
    _grad: float
    _born: float  # a node is born after its inputs
    _call: Any  # set on the outputs of a module: see calls.py
    label = ""

    def __init__(
        self, data: float, _children: Iterable[Value] = (), _op: str = "", label: str = ""
    ) -> None:
        self._data = data if type(data) is float else real(data, "The data of a Value")
        self._grad = 0.0
        self._rule = None
        self._born = now()
        if label:
            self.label = label
        if _children or _op:
            self._rewire(_children, _op)

    @property
    def data(self) -> float:
        """The number."""
        return self._data

    @data.setter
    def data(self, number: float) -> None:
        self._data = number if type(number) is float else real(number, "data")

    @property
    def grad(self) -> float:
        """The derivative, with respect to this node, of the Value that `backward` was called on."""
        return self._grad

    @grad.setter
    def grad(self, number: float) -> None:
        self._grad = number if type(number) is float else real(number, "grad")

    def __repr__(self) -> str:
        return f"Value(data={self._data}, grad={self._grad})"

    def detach(self) -> Value:
        """The same number, with no gradient behind it."""
        return Value(self._data)

    # The forward pass: compute a number, and write down how.

    @staticmethod
    def _apply(op: Op, inputs: Iterable[Any]) -> Value:
        nodes, numbers = [], []
        for v in inputs:
            if type(v) is not Value and not isinstance(v, Value):
                v = constant(v, op)
            nodes.append(v)
            numbers.append(v._data)
        if op is _ADD or op is _MULTIPLY:
            return _plus(*nodes) if op is _ADD else _times(*nodes)
        out = _new(Value)
        out._rule, out._a, out._b = op, tuple(nodes), None
        out._x = x = tuple(numbers)
        try:
            out._data = out._y = op.forward(*x)
        except (ArithmeticError, ValueError):
            out._data = out._y = op.rescue(*x)
            out._note_source_line()
        out._grad, out._born = 0.0, now()
        return out

    # Most of any graph is `+`, `*` and ops with one input, so they get faster forms of `_apply`.

    def _then(self, op: Op) -> Value:
        out = _new(Value)
        out._rule, out._a, out._b = op, self, self
        out._x = x = self._data
        try:
            out._data = out._y = op.forward(x)
        except (ArithmeticError, ValueError):
            out._data = out._y = op.rescue(x)
            out._note_source_line()
        out._grad, out._born = 0.0, now()
        return out

    def __add__(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            if not is_real(other):
                return NotImplemented
            other = constant(other)
        out = _new(Value)
        out._rule, out._a, out._b = _ADD, self, other
        out._x = x = self._data
        out._y = y = other._data
        out._data, out._grad, out._born = x + y, 0.0, now()
        return out

    def __mul__(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            if not is_real(other):
                return NotImplemented
            other = constant(other)
        out = _new(Value)
        out._rule, out._a, out._b = _MULTIPLY, self, other
        out._x = x = self._data
        out._y = y = other._data
        out._data, out._grad, out._born = x * y, 0.0, now()
        return out

    def __radd__(self, other: float) -> Value:
        return _plus(constant(other), self) if is_real(other) else NotImplemented

    def __rmul__(self, other: float) -> Value:
        return _times(constant(other), self) if is_real(other) else NotImplemented

    # The backward pass: each node hands its inputs (its own gradient) x (the local slope).

    def backward(self) -> None:
        """Add d(self)/d(leaf) to the `grad` of every leaf. Inner nodes get this pass's gradient."""
        if self._rule is None:
            self._grad += 1.0
            return

        # Find the inner nodes, and clear them with a zero that is new to this pass. A node that
        # still holds that very object when its turn comes lies behind closed gates.
        unreached = float(0)  # not the literal 0.0, which is one shared object
        nodes = [self]
        for node in nodes:
            for v in node._a if node._b is None else (node._a, node._b):
                if v._rule is not None and v._grad is not unreached:
                    v._grad = unreached
                    nodes.append(v)

        # Youngest first, so that a node's gradient is complete before it is passed on.
        nodes.sort(key=birth, reverse=True)
        self._grad = 1.0
        for node in nodes:
            grad = node._grad
            if grad is unreached:
                continue
            op: Any = node._rule
            if op is _ADD:
                node._a._grad += grad
                node._b._grad += grad
            elif op is _MULTIPLY:
                node._a._grad += grad * node._y
                node._b._grad += grad * node._x
            elif op.arity == 1:
                if (slope := node._slopes()[0]) is not None:
                    node._a._grad += grad * slope
            elif op.closure is None:
                for v, slope in zip(node._a, node._slopes()):  # noqa: B905 (strict is slower)
                    if slope is not None:
                        v._grad += grad * slope
            else:
                op.closure()

    def _slopes(self) -> Sequence[Any]:
        """d(self)/d(input) for each input of an inner node, or None where nothing passes back."""
        op: Any = self._rule
        if self._b is None:
            point = self._x + (self._y,)  # noqa: RUF005 (unpacking is slower)
        elif op.arity == 2:
            point = (self._x, self._y, self._data)
        elif op.gates and not op.gates(self._x)[0]:
            return (None,)
        else:
            point = (self._x, self._y)
        try:
            slopes: Sequence[Any] = op.partials(*point)
        except ZeroDivisionError:  # floats raise where Values give inf or nan
            slopes = [getattr(s, "_data", s) for s in op.partials(*map(constant, point))]
        if op.gates is None or op.arity == 1:
            return slopes
        return [s if is_open else None for s, is_open in zip(slopes, op.gates(*self._x))]  # noqa: B905


def constant(number: float, op: Op | None = None) -> Value:
    """The leaf that stands for a plain number in a formula."""
    leaf = _new(Value)
    if type(number) is not float:
        number = real(number, "A constant" if op is None else f"An input of {op.name}")
    leaf._data, leaf._grad = number, 0.0
    leaf._rule, leaf._born = None, ALWAYS
    return leaf


_plus, _times = Value.__add__, Value.__mul__
