"""Find the line of the user's code that led here, for messages."""

from __future__ import annotations

import sys
from typing import NamedTuple


class SourceLine(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        import linecache

        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}, line {self.number}" + (f": {text}" if text else "")


def user_line() -> SourceLine | None:
    """The innermost call that is neither in this library nor in NumPy."""
    frame = sys._getframe()
    while frame.f_globals.get("__name__", "").partition(".")[0] in ("micrograd", "numpy"):
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)
