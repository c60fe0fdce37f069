"""The scope of a trace: what happens when Python looks at a number that can change.

A graph records arithmetic, but not what Python did on the side. So comparisons become nodes, and
flow/ rewrites the code that branches on them. Any other look at such a number is an error.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from math import inf
from types import FunctionType
from typing import Any

from .. import ops
from ..core import clock, graph, lists, special, switches
from ..core.node import apply
from ..core.op import Op
from ..core.reals import KEEP_VALUES
from ..core.scope import Scope, active, traces
from ..derivatives.recording import order_wanted
from ..engine import Value
from . import backward, leftovers, purity
from .conditions import Condition, negated
from .effects import HELD, Effects, Nothing
from .errors import MOST_UNROLLED, check_size, refuse
from .flow import hooks
from .flow.plan import Plan
from .flow.unknowns import settled
from .slopes import Region
from .steps import SOURCE, Step, has_memory

_MOST_WHOLE = 2**52
_EQUALITIES = (switches.equal, switches.not_equal)
_UNKNOWN = (SOURCE, HELD, switches.direction_of)
_REFUSALS = {
    "number": (
        "this makes a plain number of a Value, which would freeze its present number",
        f"{KEEP_VALUES} A size must be a plain number: pass it through a closure.",
    ),
    "length": (
        "the length of this array depends on the inputs",
        "Keep every item: write np.where(mask, a, b), or give a sum or a mean where=mask.",
    ),
    "hash": (
        "this looks a number up in a set or a dict, which would freeze the answer",
        "Compare it instead, as in x in (1, 2), or index a list with it.",
    ),
    "truth": (
        "code that cannot be rewritten branches here on a number that can change",
        "That is a library's code, a function whose source is missing or has changed, or one "
        "that has yield, global, eval, locals(), or a jump inside with or finally. Move the branch "
        "to a function of its own, in a file or a notebook, or write it with "
        "micrograd.where(x > 0, a, b), maximum and minimum. For NumPy, build an array of Values "
        "with np.stack or np.block, not np.array. For a method of pandas, take .to_numpy() and use "
        "np.where, np.maximum or np.clip.",
    ),
}


class Trace(Scope):
    """The state of one trace. Its inputs, and Values older than it, can change between calls."""

    def __init__(self, examples: Sequence[float], plan: Plan) -> None:
        super().__init__()
        self.inputs = [Value(x) for x in examples]
        began, ready = self.began, clock.now()
        self.ready, self.size, self._in_a_call = ready, 0, False

        def is_unknown(v: Value) -> bool:
            return v._operation in _UNKNOWN or v._born in changed

        self._changing = graph.Descendants(
            ready, lambda v: clock.ALWAYS < v._born < ready or is_unknown(v)
        )
        self._from_inputs = graph.Descendants(
            began, lambda v: began < v._born < ready or is_unknown(v)
        )
        self.calls = hooks.start(self._changing.__contains__, plan, began)
        self.flow, self.recorder = self.calls.flow, self.calls.flow.recorder
        self.plan, self.effects = plan, Effects(self.calls.loops, self.inputs, ready)
        changed = self.effects.writes.by_birth

    def run(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            traces.append(self)
            return super().run(f, *args, **kwargs)
        finally:
            traces.remove(self)

    def dissolve(self) -> None:
        """Let go of every node now, though these objects refer to each other in circles."""
        flow, loops, effects = self.flow, self.calls.loops, self.effects
        parts = flow.recorder, flow.heap, flow, loops.tables, loops.indexer, loops.streams
        for part in (*parts, effects.updates, effects, self):
            vars(part).clear()

    refuse = staticmethod(refuse)

    def escapes(self) -> list[leftovers.Escape]:
        def is_traced(v: Value) -> bool:
            return v._born > self.began and self.flow.varies(v)

        found = leftovers.escapes(self.flow.heap.snapshots[0], is_traced)
        return found + [leftovers.Escape(weakref.ref(v)) for v in self.effects.made_and_set()]

    def prepared(self, f: Any) -> Any:
        return self.calls.prepared(f)

    def call(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The outermost function of the user's must do the same every time."""
        is_ours = type(f) is FunctionType and str(f.__module__).startswith("micrograd.")
        if self._in_a_call or is_ours:
            return settled(self.prepared(f)(*args, **kwargs))
        size, steps, start = self.size, self.recorder.blocks[0], len(self.recorder.blocks[0])

        def afresh(*args: Any) -> tuple[Any, Any]:
            self.size, steps[start:] = size, []
            self.calls.indexer.start_again()
            self.effects.start_again()
            result = settled(self.prepared(f)(*args, **kwargs))
            involved = self.effects.involved()  # two runs must agree on these too
            result = Nothing() if result is None and involved else result
            return result, steps[start:] + [Step("effects", None, involved)] * bool(involved)

        try:
            self._in_a_call = True
            return purity.run_twice(afresh, args, f, self.calls)
        finally:
            self._in_a_call = False

    def mark(self) -> tuple[int]:
        """In a tuple, so that it is true even at 0."""
        return (len(self.recorder.blocks[-1]),)

    def region(self, mark: tuple[int], since: float) -> Region | None:
        if not has_memory(self.recorder.blocks[-1][mark[0] :]):
            return None
        return Region(self.recorder, mark[0], since)

    def varies(self, node: Value) -> bool:
        """To a thread that is not tracing, only what comes from the inputs does."""
        return node in (self._changing if active.get() is self else self._from_inputs)

    def compare(self, test: Op, a: Value, b: Value) -> Any:
        are_weights = test in _EQUALITIES and all(map(self.effects.is_weight, (a, b)))
        if are_weights and self.plan.is_program and order_wanted() == 1:
            return (a is b) == (test is switches.equal)  # as it is outside `grad`
        if self.varies(a) or self.varies(b):
            return apply(test, (a, b), Condition)
        return super().compare(test, a, b)

    def check(self, is_bad: Any, error: Exception) -> None:
        if isinstance(is_bad := self.flow.truth(is_bad), Value):
            self.flow.check(is_bad, error)
        elif is_bad:
            raise self.calls.hooks.raising(error)

    def block(self, f: Any, rule: Any, arrays: Any, keep: Any = None, problem: str = "") -> Any:
        plan = self.plan
        if plan.is_program and not plan.needed:
            self.unroll(MOST_UNROLLED)
        if not plan.is_program or plan.rolls or plan.most_unrolled == inf:
            return None
        from . import blocks

        return blocks.call(f, rule, arrays, keep, problem)

    def unroll(self, most: float) -> None:
        self.plan.unroll(most)

    def hash(self, node: Value) -> int:
        if graph.birth(node) > self.began and self.varies(node):
            self.read(node, "hash")
        return super().hash(node)

    def copy(self, node: Value, is_deep: bool) -> Any:
        """That of a weight follows the weight's number, but like any copy has its own gradient."""
        is_a_graph = is_deep and self.plan.is_program and order_wanted() == 1
        return node.detach() if self.effects.is_weight(node) or is_a_graph else node * 1.0

    def read(self, node: Value, what: str) -> Any:
        if what in ("truth", "number") and active.get() is self:
            self.calls.rewrite_the_running_function()
        if what in _REFUSALS:
            refuse(*_REFUSALS[what])
        return (self.effects if what == "data" else self.acting("reads .grad")).get(node, what)

    def write(self, node: Value, what: str, number: Any) -> None:
        effects = self.acting(f"sets .{what}")
        if what == "data" and order_wanted() > 1:
            refuse("this sets .data inside grad", "Do that after grad has returned.")
        effects.set(node, what, number)

    def backward(self, root: Value) -> None:
        backward.run(self.acting("calls backward()"), root)

    def acting(self, what: str) -> Effects:
        if not self.plan.is_program or active.get() is not self:
            refuse(
                f"this {what}, in a thread of its own, a model, a loss or a rule",
                "Only a function that is given to micrograd.compile may. Use micrograd.grad, or "
                "for fit and predict pass compiled=False.",
            )
        self.unroll(MOST_UNROLLED)  # as only then are weights gathered into matrices
        return self.effects

    def placeholder(self, node: Value, spec: str) -> str:
        return self.flow.placeholder(node, spec)

    def take(self, items: list[Any], index: Value) -> Any:
        node = lists.lookup(self.calls.indexer.index(index, len(items), from_the_end=False), *items)
        if isinstance(node, Value):  # eagerly it is a node of its own, where items[index] is not
            self.effects.numbers.add(node._born)
        return node

    def whole(self, op: Op, x: Value) -> Any:
        """`floor` or `round`, with Python's errors. An int has no -0."""
        if not self.recorder.bounds(x):
            self.flow.check(x != x, ValueError("cannot convert float NaN to integer"))
            self.flow.check(abs(x) == inf, OverflowError("cannot convert infinity to integer"))
        return op(x) + 0.0

    def divide(self, op: Op, a: Any, b: Any) -> Any:
        """`%` and `//`. Python's whole numbers have no limit, but floats are exact only so far."""
        bounds, divisor = self.recorder.bounds(a), self.recorder.bounds(b)
        if not (bounds and divisor):
            return apply(op, (a, b))
        if divisor[0] <= 0 <= divisor[1]:
            self.flow.check(b == 0, ZeroDivisionError("integer division or modulo by zero"))
        if max(map(abs, bounds)) >= _MOST_WHOLE:
            behind = [a, *graph.inputs(a)] if isinstance(a, Value) else []
            is_product = any(graph.operation(v) is ops.multiply for v in behind)
            if self.plan.open_sites and is_product:
                refuse("a whole number may pass 2**52", "Keep it smaller.")  # so it is unrolled
            problem = OverflowError("a whole number has passed 2**52, too large to divide exactly")
            self.flow.check(negated(abs(a) < _MOST_WHOLE), problem)
        result = quotient = special.floor(a / b)
        if op is special.modulo:
            result = a - b * quotient
        self.recorder.declare(result, self.recorder.bounds(apply(op, (a, b))))
        return result

    def made(self, node: Value) -> None:
        if len(node._inputs) > 7:
            self.size += len(node._inputs) >> 3
            self.calls.loops.wide_sums += node._operation is lists.weighted_sum


def _count_births() -> None:
    if isinstance(trace := active.get(), Trace):
        trace.size += clock.STRIDE
        check_size(trace.size)


clock.listeners.append(_count_births)
