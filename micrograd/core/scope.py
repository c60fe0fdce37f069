"""What a Value stands for just now.

Outside any scope it is a node: `==` goes by identity. Inside `grad` and its kin, the function was
written for numbers, so its Values act as numbers. While tracing, each stands for any number, so
Python must not decide anything from it. tracing/ says what happens then.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar, copy_context
from operator import attrgetter
from typing import Any, TypeVar, cast

from . import graph
from .clock import now
from .reals import Node

_F = TypeVar("_F", bound=Callable[..., Any])

active: ContextVar[Scope | None] = ContextVar("scope", default=None)

is_training = ContextVar("is_training", default=False)

traces = graph.traces


class Scope:
    """Values act as numbers. Subclasses see, and can change, whatever Python asks of one."""

    _from_numpy: graph.Descendants | None = None
    refusal: Exception | None = None  # made inside C code that may drop it, and go on

    def __init__(self) -> None:
        self.began = now()

    def run(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if active.get() is self:
            return f(*args, **kwargs)
        context = copy_context()  # a copy needs no undoing, which Ctrl-C could skip
        context.run(active.set, self)
        try:
            return context.run(f, *args, **kwargs)
        finally:
            if self.refusal:
                raise self.refusal

    def call(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function of the user's from inside this scope."""
        return f(*args, **kwargs)

    def prepared(self, f: Any) -> Any:
        """What to call for a function of the user's. A trace rewrites its branches and loops."""
        return f

    def mark(self) -> Any:
        """For `region`."""

    def region(self, mark: Any, since: float) -> Any:
        """What can differentiate the loops that were traced since `mark`, if there are any."""

    def compare(self, test: Any, a: Any, b: Any) -> Any:
        """The outcome of `test`, a comparison op, on two nodes."""
        outcome = test.forward(a._number, b._number) == 1
        return sys.modules["numpy"].bool_(outcome) if self.is_numpys(a, b) else outcome

    def check(self, is_bad: Any, error: Exception) -> None:
        """Raise `error` if `is_bad` holds. A trace leaves that to each run of the program."""
        if is_bad:
            raise error

    def block(self, f: Any, rule: Any, arrays: Any, keep: Any = None, problem: str = "") -> Any:
        """NumPy's `f` as one node, or None if it must be spelled out. See tracing/blocks.py."""

    def is_first_order(self, things: Iterable[Any]) -> bool:
        """Whether only first derivatives can be asked of what is made of these."""
        return False

    def unroll(self, most: float) -> None:
        """What follows is better with no loop as a node, up to that many nodes for each loop."""

    def note_variables(self, variables: Any) -> None:
        """These are being differentiated."""

    def note_gaps(self) -> None:
        """A `nan` or pandas takes part, so Values may be treated otherwise than floats would."""

    def note_numpy(self, things: Iterable[Any]) -> None:
        """On plain numbers these would be NumPy's floats, and so would arithmetic on them."""
        for thing in things:
            if isinstance(thing, Node):
                thing._is_numpys = True  # type: ignore[misc]
        if self._from_numpy is None:
            is_source = attrgetter("_is_numpys")
            self._from_numpy = graph.Descendants(self.began, is_source, attrgetter("is_operator"))

    def is_numpys(self, *nodes: Any) -> bool:
        """It matters for comparisons: `~` negates NumPy's booleans, and `+` joins them."""
        return self._from_numpy is not None and any(map(self._from_numpy.__contains__, nodes))

    def hash(self, node: Any) -> int:
        return object.__hash__(node)

    def copy(self, node: Any, is_deep: bool) -> Any:
        """The copy of a number keeps its slope. None for a weight, which stays an object."""
        return node * 1.0 if node._operation is not None or node._born > self.began else None


def current() -> Scope:
    """The active scope, or else a new one."""
    return active.get() or Scope()


def outside(f: _F) -> _F:
    """Decorates code that keeps nodes in sets and dicts, and may be called inside `grad`."""

    @functools.wraps(f)
    def run(*args: Any, **kwargs: Any) -> Any:
        context = copy_context()
        context.run(active.set, None)
        return context.run(f, *args, **kwargs)

    return cast(_F, run)


def wants_gradients() -> bool:
    """Whether a call must be recorded, even if it could give plain numbers."""
    return bool(active.get() or is_training.get())


def prepared(f: Any) -> Any:
    """`Scope.prepared`, for code of ours that calls a function of the user's."""
    return inside.prepared(f) if traces and (inside := active.get()) else f


def tracing() -> Any:
    """The trace that this thread is in, if any."""
    return inside if traces and (inside := active.get()) in traces else None


def trace_of(*nodes: Any) -> Any:
    """The trace for which one of the nodes can change from call to call, if there is one."""
    for trace in reversed(traces):
        if any(map(trace.varies, nodes)):
            return trace
    return None
