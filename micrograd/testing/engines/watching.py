"""Run a learner's code, which may never end, and read its numbers, which may be of any type."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ...core.source import is_users

MOST_EVENTS = 500_000  # lines and instructions. A program here takes a right engine some thousands.


class Endless(BaseException):
    """Not an `Exception`, so that the engine's own `except` lets it through."""


class NoNumber(TypeError):
    """A `data` or a `grad` is something else. The engine itself has raised nothing."""


class Watch:
    """Counts the user's calls and lines. Unlike a timer, it works in any thread, on any system."""

    calls = events = 0

    def __enter__(self) -> Watch:
        self._before = sys.gettrace()  # a debugger's, perhaps
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._before)

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        if not is_users(frame.f_globals.get("__name__")):
            return None
        self.calls += 1
        frame.f_trace_opcodes = sys.version_info < (3, 12)  # where `while True: pass` is one line
        return self._on_event

    def _on_event(self, *_: object) -> Any:
        self.events += 1
        if self.events > MOST_EVENTS:
            raise Endless
        return self._on_event


def number(x: Any) -> float:
    """A `data`, as a float."""
    if hasattr(x, "grad") or not hasattr(x, "__float__"):
        raise NoNumber(type(x).__name__)
    return float(x)


def gradient(node: Any) -> float:
    """A node's `grad`. Some engines start it as None, and some make it a node."""
    grad = node.grad
    return 0.0 if grad is None else number(grad.data if hasattr(grad, "grad") else grad)
