"""Run a function under a trace, again and again if need be, until the plan for its loops holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..core.reals import is_a
from ..core.source import first_line
from ..derivatives import trees
from ..derivatives.as_numbers import explain
from ..derivatives.recording import under_way
from .errors import MOST_NODES, MOST_UNROLLED, TooLarge, TraceError, check_size, refuse
from .flow.loops import MANY_TURNS
from .flow.paths import PathEnded
from .flow.plan import Plan, Restart
from .flow.unknowns import Unknown
from .guards import Trace
from .steps import each_step


class Attempt:
    """One run. A long array stays in memory, with no Value for each item, until that is needed."""

    def __init__(self, examples: Sequence[Any], plan: Plan) -> None:
        self.plan = plan
        self.in_memory = [
            i
            for i, x in enumerate(examples)
            if plan.can_roll and plan.rewrites and i not in plan.whole_arguments and _is_long(x)
        ]
        check_size(
            sum(getattr(x, "size", 0) for i, x in enumerate(examples) if i not in self.in_memory)
        )
        flat = [
            ([], (trees.ARRAY, x.shape))
            if i in self.in_memory
            else trees.numbers(x, f"Example {i}")
            for i, x in enumerate(examples)
        ]
        self.form = (tuple, tuple(form for _, form in flat))
        self.trace = trace = Trace([x for numbers, _ in flat for x in numbers], plan)
        self.arguments: list[Any] = []
        self.places: list[int] = []  # of each of the trace's inputs, among all the numbers
        inputs, start = iter(trace.inputs), 0
        for i, form in enumerate(self.form[1]):
            if i in self.in_memory:
                self.arguments.append(_stand_in(form[1], _Unread(plan, i)))
                trace.calls.indexer.tables.adopt(self.arguments[-1], start)
            else:
                self.arguments.append(trace.run(trees.as_arguments, form, inputs, trace))
                trees.note_numpy_scalars(examples[i], self.arguments[-1], trace)
                self.places += range(start, start + trees.size(form))
            start += trees.size(form)
        self.outer = trace.flow.heap.snapshot()  # of objects that are older than the run

    def run(self, f: Callable[..., Any]) -> Any:
        trace = self.trace

        def call() -> Any:
            try:
                return trace.call(f, *self.arguments)
            except PathEnded:
                refuse(
                    "every path through the function raises an error", "Mend one.", first_line(f)
                )

        originals = {function: function.__code__ for function in self.plan.swapped}
        under_way.append(entry := (trace, self.plan.order))
        try:
            for function in originals:
                function.__code__ = self.plan.swapped[function]
            result = trace.run(call)
        finally:
            under_way.remove(entry)
            for function, code in originals.items():
                function.__code__ = code
        steps = each_step(trace.recorder.blocks[0])
        if self.in_memory and not any(step.kind == "loop" for step in steps):
            self.plan.whole_arguments.update(self.in_memory)  # a flat graph is the quicker
            raise Restart
        return result


def run(f: Callable[..., Any], examples: Sequence[Any], plan: Plan) -> tuple[Attempt, Any]:
    """The attempt that succeeded, and its result."""
    first_error = None
    if plan.is_program and "backward" in getattr(getattr(f, "__code__", None), "co_names", ()):
        plan.most_unrolled = MOST_UNROLLED  # as it would turn out to be, after an attempt or more
    while True:
        attempt, plan.open_sites = Attempt(examples, plan), []
        try:
            return attempt, attempt.run(f)
        except (Restart, Exception) as error:
            attempt.trace.flow.heap.restore(attempt.outer)
            if isinstance(error, Exception):
                if first_error and isinstance(error, TooLarge):
                    raise first_error from None  # why the loop could not be rolled up
                if plan.open_sites and isinstance(error, TraceError) and not attempt.in_memory:
                    first_error = first_error or error
                if not _plan_less(attempt, error):
                    explain(error, TraceError)
                    raise


def _plan_less(attempt: Attempt, error: Exception) -> bool:
    """Give up one thing that was tried for speed alone. False if there is none left."""
    plan = attempt.plan
    rolled = plan.open_sites[-1:] or list(plan.long.keys() - plan.unrolled)
    is_refusal = isinstance(error, TraceError)
    if attempt.trace.calls.loops.has_hurried and not plan.open_sites:
        plan.hurries = False
        return True
    if attempt.in_memory and not (rolled and is_refusal):
        plan.whole_arguments.update(attempt.in_memory)
        return True
    if rolled:
        plan.unrolled.update(rolled)
        return not is_refusal or all(plan.long.get(s, (0, 0))[1] < MOST_NODES for s in rolled)
    if plan.rewrites and not (attempt.trace.flow.has_split or is_refusal):
        plan.rewrites = False  # the code as it stands may do better, or fail more plainly
        return True
    return False


def _is_long(x: Any) -> bool:
    is_plain = is_a(x, "numpy", "ndarray") and type(x).__name__ == "ndarray"
    has_numbers = is_plain and x.dtype.kind in "biuf" and x.size > 0
    return has_numbers and x.ndim > 0 and len(x) >= MANY_TURNS


class _Unread(Unknown):
    def __init__(self, plan: Plan, argument: int) -> None:
        self._plan, self._argument = plan, argument

    def use(self, *_: object) -> Any:
        self._plan.whole_arguments.add(self._argument)
        raise Restart

    __repr__ = use


def _stand_in(shape: tuple[int, ...], item: _Unread) -> Any:
    import numpy

    from ..arrays.protocols import ValueArray

    class InMemory(ValueArray):
        def copy(self, *_: Any) -> Any:
            return self

        def __setitem__(self, *_: Any) -> None:
            item.use()

    one = numpy.empty(1, dtype=object)
    one.fill(item)
    return numpy.broadcast_to(one, (math.prod(shape),)).reshape(shape).view(InMemory)
