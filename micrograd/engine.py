"""A Value is a number that remembers how it was made. `backward` runs the chain rule over that."""

from __future__ import annotations

from collections.abc import Iterable
from math import exp

from . import ops  # a table of operations, each with its formula and its slopes
from .core.clock import birth, now  # now() counts the nodes made. birth(v) is v._born.
from .core.node import checked_attribute
from .core.operators import NumberLike
from .core.reals import real  # a float from any real number, or a clear error
from .core.scope import tracing

ADD, MULTIPLY, SIGMOID = ops.add, ops.multiply, ops.sigmoid
blank = object.__new__  # blank(Value) skips __init__, which costs more than the arithmetic does


def logistic(x: float) -> float:
    small = exp(-abs(x))  # 1 / (1 + exp(-x)) is the same, but overflows far below 0
    return 1 / (1 + small) if x >= 0 else small / (1 + small)


class Value(NumberLike):  # which adds -, /, **, <, .tanh() and so on, from the table of ops
    """A number, its gradient, and the operation that made it."""

    _number: float
    _gradient: float
    _operation: ops.Op | None  # None for a leaf: an input, a weight or a constant
    _born: float  # now() counts up, so a node is always born after its inputs
    # + and * record a pair of inputs, and the numbers that those held: a weight may change later.
    _left: Value
    _right: Value
    _left_number: float
    _right_number: float
    # Any other operation records the same in tuples, which fit any count but are slower.
    _inputs: tuple[Value, ...]
    _point: tuple[float, ...]  # where its slopes are taken: the inputs' numbers, then the result
    __slots__ = tuple(__annotations__)  # room for just the fields above: a dict would be larger

    data = checked_attribute("_number")  # v.data reads v._number, and takes only real numbers
    grad = checked_attribute("_gradient")

    def __init__(
        self, data: float, _children: Iterable[Value] = (), _op: str = "", label: str = ""
    ) -> None:
        self._number = data if type(data) is float else real(data, "The data of a Value")
        self._gradient, self._operation, self._born = 0.0, None, now()
        if label:
            self.label = label  # rare, so it goes in a dict that is made on demand
        if _children or _op:  # a node built by hand, as in Karpathy's lecture: see core/karpathy.py
            self._set_children(_children, _op)

    def __add__(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            return self._with_plain(ADD, other)  # makes a leaf of the 3 in x + 3
        out = blank(Value)
        out._operation, out._left, out._right = ADD, self, other
        out._left_number = x = self._number
        out._right_number = y = other._number
        out._number, out._gradient, out._born = x + y, 0.0, now()
        return out

    def __mul__(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            return self._with_plain(MULTIPLY, other)
        out = blank(Value)
        out._operation, out._left, out._right = MULTIPLY, self, other
        out._left_number = x = self._number
        out._right_number = y = other._number
        out._number, out._gradient, out._born = x * y, 0.0, now()
        return out

    def sigmoid(self) -> Value:
        out = Value(logistic(self._number))
        out._operation, out._inputs, out._point = SIGMOID, (self,), (self._number, out._number)
        return out

    def backward(self) -> None:
        """Add d(self)/d(leaf) to the `grad` of every leaf. Inner nodes start again from 0."""
        if self._operation is None:
            self.grad += 1.0  # a leaf's grad only ever adds up, as below
            return
        if compiler := tracing():  # skip this at first: it is only for micrograd.compile
            compiler.backward(self)
            return
        self.grad = 1.0

        # Find each inner node once, and set its gradient to a marker that adds up like any 0.0.
        # So `untouched` means "found" in this loop, and "no += has reached it yet" in the next.
        untouched = float(0)  # each call of float makes a new object, where 0.0 would be shared
        nodes = [self]
        for node in nodes:  # the list grows as we go. Only + and * are pairs.
            for v in (node._left, node._right) if node._operation.is_pair else node._inputs:
                if v._operation is not None and v._gradient is not untouched:
                    v._gradient = untouched
                    nodes.append(v)

        # The chain rule: each node adds (its gradient) x (the local slope) to each of its inputs.
        nodes.sort(key=birth, reverse=True)  # youngest first, so each sum is complete
        for node in nodes:
            grad, op = node._gradient, node._operation
            if grad is untouched:  # nothing arrived, so pass nothing on: 0 * inf would be nan
                continue
            if op is ADD:
                node._left._gradient += grad
                node._right._gradient += grad
            elif op is MULTIPLY:
                node._left._gradient += grad * node._right_number
                node._right._gradient += grad * node._left_number
            elif op is SIGMOID:
                x, y = node._point  # the slope is y(1 - y). logistic(-x) is 1 - y, even near y = 1.
                node._inputs[0]._gradient += grad * (y * logistic(-x))
            elif op.closure:  # a hand-written _backward, which adds to the inputs by itself
                op.closure()
            else:  # ops.py has a slope for each input
                for v, slope in zip(node._inputs, op.slopes(*node._point)):
                    if slope is not None:  # None passes nothing back, as for a ReLU below 0
                        v._gradient += grad * slope
