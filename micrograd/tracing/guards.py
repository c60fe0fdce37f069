"""What happens when Python looks at a number that can change from call to call.

A graph records arithmetic, but not what Python did on the side: `if x > 0` leaves no node. While
tracing, comparisons therefore become nodes, and any other look at such a number is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from .. import ops
from ..core import clock, graph, lists, switches
from ..core.node import apply
from ..core.op import Op
from ..core.reals import is_a
from ..core.scope import Scope, active, current, traces
from ..engine import Value
from . import purity
from .errors import refuse

MOST_NODES = 2_000_000
"""Eight inputs of a long sum count as a node too. More would take minutes and gigabytes."""

_FROZEN = "which would freeze its present number"
_KEEP_IT = (
    "Keep it a Value: use micrograd's functions (exp, not math.exp), take(xs, i) to index, and "
    ".detach() to stop a gradient. Pass counts and sizes through a closure, not as arguments."
)
_USE_GRAD = "Differentiate with micrograd.grad or value_and_grad, and compile that."
_REFUSALS = {
    "read data": (f"this reads .data of an input or weight, {_FROZEN}", _KEEP_IT),
    "read number": (f"this makes a plain number of a Value, {_FROZEN}", _KEEP_IT),
    "read grad": ("this reads .grad, or calls backward()", _USE_GRAD),
    "write grad": ("this sets .grad, or calls backward()", _USE_GRAD),
    "write data": ("this sets .data", "Make a new Value instead, and return what you need."),
    "read hash": (
        "this looks a number up in a set or a dict, which would freeze the answer",
        "Compare it instead, as in (x == 1) | (x == 2), or pick with take(items, x).",
    ),
    "read truth": (
        "Python branches here on a number that can change",
        "Branch with micrograd.where(x > 0, a, b), combine conditions with & and |, and use "
        "micrograd.maximum and minimum instead of max and min. Compare arrays item by item, as in "
        "[where(v > 0, a, b) for v in xs]. Loops need a fixed number of turns.",
    ),
}


def check_size(nodes: float) -> None:
    if nodes > MOST_NODES:
        refuse(
            f"the graph has more than {MOST_NODES:,} nodes",
            "Compile one case or one stretch of the loop, and repeat that. For fit and predict, "
            "pass compiled=False.",
        )


def _logical(op: Op) -> Callable[[Value, Any], Any]:
    def method(self: Value, other: Any) -> Any:
        is_one = ops.is_boolean(other) and not getattr(other, "ndim", 0)
        return apply(op, (self, other), Condition) if is_one else NotImplemented

    return method


def _is_numpys_boolean(x: Any) -> bool:
    if not isinstance(x, Condition):
        return is_a(x, "numpy", "bool_")
    inside = current()
    return any(_is_numpys_boolean(v) or inside.is_numpys(v) for v in graph.inputs(x))


class Condition(Value):
    """A comparison whose outcome is not known until the program runs. It is worth 0 or 1."""

    __slots__ = ()
    _is_condition = True

    __and__ = __rand__ = _logical(switches.all_of)
    __or__ = __ror__ = _logical(switches.any_of)
    __xor__ = __rxor__ = _logical(switches.not_equal)

    def __add__(self, other: Any) -> Value:
        both_numpys = _is_numpys_boolean(self) and _is_numpys_boolean(other)
        return self | other if both_numpys else super().__add__(other)

    def __invert__(self) -> Any:
        if _is_numpys_boolean(self):
            return apply(switches.equal, (self, 0.0), Condition)
        refuse("~ does not negate a Python boolean", "Swap the branches of where instead.")


class Trace(Scope):
    """The state of one trace. Its inputs, and Values older than it, can change between calls."""

    def __init__(self, examples: Sequence[float]) -> None:
        super().__init__()
        self.inputs = [Value(x) for x in examples]
        began, ready = self.began, clock.now()
        self.ready, self.size = ready, 0
        self.positions: list[Value] = []  # indices to check, even if what they pick is not used
        self._in_a_call = False
        self._changing = graph.Descendants(ready, lambda v: clock.ALWAYS < graph.birth(v) < ready)
        ids = set(map(id, self.inputs))
        self._from_inputs = graph.Descendants(began, lambda v: id(v) in ids)

    def run(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            traces.append(self)
            return super().run(f, *args, **kwargs)
        finally:
            traces.remove(self)

    def call(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The outermost function of the user's must do the same every time."""
        if self._in_a_call or (type(f) is FunctionType and f.__module__.startswith("micrograd.")):
            return f(*args, **kwargs)
        size, checks = self.size, len(self.positions)

        def afresh(*args: Any) -> Any:
            self.size, self.positions[checks:] = size, []
            return f(*args, **kwargs)

        try:
            self._in_a_call = True
            return purity.run_twice(afresh, args, f)
        finally:
            self._in_a_call = False

    def varies(self, node: Value) -> bool:
        """To a thread that is not tracing, only what comes from the inputs does."""
        return node in (self._changing if active.get() is self else self._from_inputs)

    def compare(self, test: Op, a: Value, b: Value) -> Any:
        if self.varies(a) or self.varies(b):
            return apply(test, (a, b), Condition)
        return super().compare(test, a, b)

    def hash(self, node: Value) -> int:
        if graph.birth(node) > self.began and self.varies(node):
            self.read(node, "hash")
        return super().hash(node)

    def is_number(self, node: Value) -> bool:
        return True  # so that the copy of a weight follows the weight

    def read(self, node: Value, what: str) -> Any:
        refuse(*_REFUSALS[f"read {what}"])

    def write(self, node: Value, what: str, number: Any) -> None:
        refuse(*_REFUSALS[f"write {what}"])

    def made(self, node: Value) -> None:
        self.size += len(node._inputs) >> 3
        if node._operation is lists.position:
            self.positions.append(node)


def _count_births() -> None:
    if isinstance(trace := active.get(), Trace):
        trace.size += clock.STRIDE
        check_size(trace.size)


clock.listeners.append(_count_births)
