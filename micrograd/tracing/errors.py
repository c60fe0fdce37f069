"""The one error of tracing."""

from __future__ import annotations

from typing import NoReturn

from ..core.source import SourceLine, user_line


class TraceError(TypeError):
    """The function does something that a compiled program could not repeat for other inputs."""


def refuse(what: str, fix: str, line: SourceLine | None = None) -> NoReturn:
    line = line or user_line()
    raise TraceError(f"Cannot compile: {what}." + (f"\n  {line}\n" if line else " ") + fix)
