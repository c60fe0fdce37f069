"""Find the line of the user's code that led here, for messages."""

from __future__ import annotations

import sys
from typing import NamedTuple

_LIBRARIES = ("micrograd", "numpy", "scipy", "pandas")


class SourceLine(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        import linecache

        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}, line {self.number}" + (f": {text}" if text else "")


def first_line(f: object) -> SourceLine | None:
    """Where a function, a method or a callable object is defined, if that is in the user's code."""
    f = f if hasattr(f, "__code__") else type(f).__call__
    f = getattr(f, "__wrapped__", f)
    code, home = getattr(f, "__code__", None), str(getattr(f, "__module__", ""))
    if code is None or home.partition(".")[0] in _LIBRARIES:
        return None
    return SourceLine(code.co_filename, code.co_firstlineno)


def user_line() -> SourceLine | None:
    """The innermost call that is not in this library, NumPy, SciPy or pandas."""
    frame = sys._getframe()
    while frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)
