"""Run a function so that its graph is the whole story, and holds for other inputs too.

A graph records arithmetic, but not what Python did on the side: `if x > 0` leaves no node. While
tracing, comparisons therefore become nodes, and any other look at a number that can change is an
error. The ordinary `Value` pays nothing for this, as the guards are only on it during a trace.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from . import engine, graph, ops
from .arithmetic import comparing_numbers
from .engine import Value
from .op import Op, is_real
from .source import user_line

MOST_NODES = 2_000_000
"""Eight inputs of a long sum count as a node too. More would take minutes and gigabytes."""


class TraceError(TypeError):
    """The function does something that a compiled program could not repeat for other inputs."""


def refuse(what: str, fix: str) -> NoReturn:
    line = user_line()
    raise TraceError(f"Cannot compile: {what}." + (f"\n  {line}\n" if line else " ") + fix)


def check_size(nodes: float) -> None:
    if nodes > MOST_NODES:
        refuse(
            f"the graph has more than {MOST_NODES:,} nodes",
            "Compile one case or one stretch of the loop, and repeat that. For fit and predict, "
            "pass compiled=False.",
        )


_BRANCH_FIX = (
    "Branch with micrograd.where(x > 0, a, b), combine conditions with & and |, and use "
    "micrograd.maximum and minimum instead of max and min. Compare arrays item by item, as in "
    "[where(v > 0, a, b) for v in xs]. Loops need a fixed number of turns."
)
_NUMBER_FIX = (
    "Keep it a Value: use micrograd's functions (exp, not math.exp), take(xs, i) to index, and "
    ".detach() to stop a gradient. Pass counts and sizes through a closure, not as arguments."
)


class Condition(Value):
    """A comparison whose outcome is not known until the program runs. It is worth 0 or 1."""

    __slots__ = ()
    _is_condition = True

    def __and__(self, other: Any) -> Any:
        return _condition(ops.multiply, self, other) if _is_boolean(other) else NotImplemented

    def __or__(self, other: Any) -> Any:
        return _condition(ops.any_of, self, other) if _is_boolean(other) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return _condition(ops.not_equal, self, other) if _is_boolean(other) else NotImplemented

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> NoReturn:
        refuse("~ does not negate a Python boolean", "Swap the branches of where instead.")


class Input(Value):
    """An argument of a traced function. It stands for any number, so it cannot be a key."""

    __slots__ = ()

    def __hash__(self) -> int:
        if _active.get() and not sys._getframe(1).f_globals["__name__"].startswith("micrograd."):
            refuse(
                "this looks an input up in a set or a dict, which would freeze the answer",
                "Compare it instead, as in (x == 1) | (x == 2), or pick with take(items, x).",
            )
        return object.__hash__(self)


def _is_boolean(x: Any) -> bool:
    return isinstance(x, (bool, Condition)) or getattr(x, "dtype", None) == "bool"


def _condition(op: Op, *inputs: Any) -> Value:
    node = Value._apply(op, inputs)
    node.__class__ = Condition
    return node


class Trace:
    """The state of one trace. Values older than it can change between calls; the rest follow."""

    def __init__(self) -> None:
        self.began = graph.now()
        self.size = 0
        self.positions: list[Value] = []  # indices to check, even if what they pick is not used
        self._fixed: set[Value] = set()
        self._varying: set[Value] = set()

    def varies(self, node: Value) -> bool:
        """Whether the node depends on an argument, or on a Value from outside the function."""
        waiting, seen = [node], {node}
        while waiting:  # depth first, so that the usual answer, yes, comes after a few steps
            v = waiting.pop()
            if graph.ALWAYS < v._born < self.began or v in self._varying:
                self._varying.add(node)
                return True
            fresh = [u for u in graph.inputs(v) if u not in seen and u not in self._fixed]
            seen.update(fresh)
            waiting += fresh
        self._fixed |= seen
        return False


_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


def _guard(original: Any, what: str, fix: str) -> Callable[..., Any]:
    def guarded(self: Value, *args: Any) -> Any:
        if (trace := _active.get()) and trace.varies(self):
            refuse(what, fix)
        return original(self, *args)

    return guarded


def _comparison(original: Any, op: Op, swap: bool = False) -> Callable[..., Any]:
    def compare(self: Value, other: Any) -> Any:
        trace = _active.get()
        if trace and (isinstance(other, Value) or is_real(other)):
            pair = (other, self) if swap else (self, other)
            if any(isinstance(v, Value) and trace.varies(v) for v in pair):
                return _condition(op, *pair)
        return original(self, other)

    return compare


def _not_an_index(self: Value) -> NoReturn:
    raise TypeError("'Value' object cannot be interpreted as an integer")


def _counted_now() -> int:
    if trace := _active.get():
        trace.size += 1
        if trace.size > MOST_NODES:
            check_size(trace.size)
    return graph.now()


def _guards() -> dict[str, Any]:
    data, grad, detach, apply = vars(Value)["data"], vars(Value)["grad"], Value.detach, Value._apply

    def counted_apply(op: Op, inputs: Any) -> Value:
        node = apply(op, inputs)
        if trace := _active.get():
            trace.size += len(graph.inputs(node)) // 8
            if op is ops.position:
                trace.positions.append(node)
        return node

    def set_data(self: Value, number: float) -> None:
        if _active.get():
            refuse("this sets .data", "Make a new Value instead, and return what you need.")
        data.fset(self, number)

    frozen = "which would freeze its present number"
    as_number = f"this makes a plain number of a Value, {frozen}"
    use_grad = "Differentiate with micrograd.grad or value_and_grad, and compile that."
    return {
        "_apply": staticmethod(counted_apply),
        "data": property(
            _guard(data.fget, f"this reads .data of an input or weight, {frozen}", _NUMBER_FIX),
            set_data,
        ),
        "grad": property(_guard(grad.fget, "this reads .grad", use_grad), grad.fset),
        "backward": _guard(Value.backward, "this calls backward()", use_grad),
        "detach": lambda self: ops.frozen(self) if _active.get() else detach(self),
        "__bool__": _guard(
            Value.__bool__, "Python branches here on a number that can change", _BRANCH_FIX
        ),
        "__index__": _guard(_not_an_index, as_number, _NUMBER_FIX),
        **{
            name: _guard(getattr(Value, name), as_number, _NUMBER_FIX)
            for name in ("__float__", "__int__", "__round__", "__floor__", "__ceil__", "__trunc__")
        },
        **{
            name: _guard(
                getattr(Value, name), "a program has no // or %", "Do that before the call."
            )
            for name in ("__mod__", "__rmod__", "__floordiv__", "__rfloordiv__")
        },
        "__lt__": _comparison(Value.__lt__, ops.less),
        "__le__": _comparison(Value.__le__, ops.less_equal),
        "__gt__": _comparison(Value.__gt__, ops.less, swap=True),
        "__ge__": _comparison(Value.__ge__, ops.less_equal, swap=True),
        "__eq__": _comparison(Value.__eq__, ops.equal),
        "__ne__": _comparison(Value.__ne__, ops.not_equal),
    }


class _Guards:
    """Keeps the guards on `Value` while any thread is tracing. Other threads pass through them."""

    lock = threading.Lock()
    users = 0
    replaced: dict[str, Any] = {}  # noqa: RUF012

    def __enter__(self) -> None:
        with self.lock:
            if not _Guards.users:
                guards = _guards()
                _Guards.replaced = {name: vars(Value).get(name) for name in guards}
                for name, guard in guards.items():
                    setattr(Value, name, guard)
                vars(engine)["now"] = _counted_now
            _Guards.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            _Guards.users -= 1
            if not _Guards.users:
                vars(engine)["now"] = graph.now
                for name, original in _Guards.replaced.items():
                    setattr(Value, name, original) if original else delattr(Value, name)


@contextmanager
def tracing() -> Iterator[Trace]:
    """Trace the block. Make the Values that stand for its arguments before entering."""
    trace = Trace()
    with _Guards():
        outer, numbers = _active.set(trace), comparing_numbers.set(True)
        try:
            yield trace
        finally:
            comparing_numbers.reset(numbers)
            _active.reset(outer)


def is_tracing() -> bool:
    return _active.get() is not None


class Formula:
    """A function of numbers, traced into a list of ops. Unlike a lambda, it pickles."""

    def __init__(self, f: Callable[..., Sequence[Any]], count: int) -> None:
        variables = [Value(0.0) for _ in range(count)]
        with tracing() as trace:
            results = list(f(*variables))
        roots = [v for v in results if isinstance(v, Value)]
        place = {v: i for i, v in enumerate(variables)}
        self.steps: list[tuple[Op | None, Any]] = []  # an op and its inputs' places, or a number
        for node in graph.walk(roots, stop=lambda v: v._born < trace.began):
            if node not in place:
                if graph.ALWAYS < node._born < trace.began:
                    refuse("a rule uses a Value that is not one of its inputs", "Pass it in.")
                place[node] = count + len(self.steps)
                operands = [place[v] for v in graph.inputs(node)]
                self.steps.append((node._rule, operands if node._rule else node._data))
        # A place (an int), a number (a float), or None.
        self.results = [
            place[v] if isinstance(v, Value) else None if v is None else float(v) for v in results
        ]

    def run(
        self,
        inputs: Sequence[Any],
        apply: Callable[..., Any] = lambda op, *inputs: op(*inputs),
        number: Callable[[float], Any] = float,
    ) -> list[Any]:
        """Replay the formula on `inputs`: numbers, Values, or what `apply` and `number` make."""
        known = list(inputs)
        for op, operands in self.steps:
            known.append(apply(op, *[known[i] for i in operands]) if op else number(operands))
        return [
            known[r] if type(r) is int else None if r is None else number(r) for r in self.results
        ]
