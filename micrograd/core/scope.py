"""What a Value stands for just now.

Outside any scope it is a node: `==` goes by identity. Inside `grad` and its kin, the function was
written for numbers, so its Values act as numbers. While tracing, each stands for any number, so
Python must not decide anything from it. tracing/ says what happens then.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

from .clock import now

active: ContextVar[Scope | None] = ContextVar("scope", default=None)

traces: list[Any] = []
"""The traces that are under way, in any thread. It is empty nearly always, and quick to check."""


class Scope:
    """Values act as numbers. Subclasses see, and can change, whatever Python asks of one."""

    def __init__(self) -> None:
        self.began = now()

    def run(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if active.get() is self:
            return f(*args, **kwargs)
        context = copy_context()  # a copy needs no undoing, which Ctrl-C could skip
        context.run(active.set, self)
        return context.run(f, *args, **kwargs)

    def call(self, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function of the user's from inside this scope."""
        return f(*args, **kwargs)

    def compare(self, test: Any, a: Any, b: Any) -> Any:
        """The outcome of `test`, a comparison op, on two nodes."""
        return test.forward(a._number, b._number) == 1

    def hash(self, node: Any) -> int:
        return object.__hash__(node)

    def is_number(self, node: Any) -> bool:
        """False for a leaf of the caller's, such as a weight, which stays an object."""
        return node._operation is not None or node._born > self.began


def current() -> Scope:
    """The active scope, or else a new one."""
    return active.get() or Scope()


def trace_of(*nodes: Any) -> Any:
    """The trace for which one of the nodes can change from call to call, if there is one."""
    for trace in reversed(traces):
        if any(map(trace.varies, nodes)):
            return trace
    return None
