"""Find the line of the user's code that led here, for messages."""

from __future__ import annotations

import sys
from typing import NamedTuple

_LIBRARIES = ("micrograd", "numpy", "scipy", "pandas")
_NOT_THE_USERS = {*_LIBRARIES, "torch", "sklearn", *sys.stdlib_module_names} - {"__main__"}


class SourceLine(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        import linecache

        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}, line {self.number}" + (f": {text}" if text else "")


def is_users(module: object) -> bool:
    """Whether the module of that name is neither Python's, ours, nor a large library's."""
    return str(module).partition(".")[0] not in _NOT_THE_USERS


def last_line(error: BaseException) -> SourceLine | None:
    """The innermost line of the user's in an error's traceback."""
    line, step = None, error.__traceback__
    while step:
        if is_users(step.tb_frame.f_globals.get("__name__")):
            line = SourceLine(step.tb_frame.f_code.co_filename, step.tb_lineno)
        step = step.tb_next
    return line or user_line()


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
