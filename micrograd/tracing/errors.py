"""What a trace refuses, and what a program raises when it runs."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from ..core.reals import Node
from ..core.source import SourceLine, user_line

MOST_NODES = 2_000_000
"""Eight inputs of a long sum count as a node too. More would take minutes and gigabytes."""

MOST_UNROLLED = MOST_NODES / 4
"""A loop over a network or a matrix is unrolled up to this size, so that its products are found."""

_PLACEHOLDER = re.compile(r"<not known until the program runs: #(\d+)>")


class TraceError(TypeError):
    """The function does something that a compiled program could not repeat for other inputs."""

    @classmethod
    def at(cls, line: SourceLine | None, what: str, fix: str) -> TraceError:
        return cls(f"Cannot compile: {what}." + (f"\n  {line}\n" if line else " ") + fix)


class TooLarge(TraceError):
    """Another way of tracing the function may do."""


def refuse(what: str, fix: str, line: SourceLine | None = None) -> NoReturn:
    raise TraceError.at(line or user_line(), what, fix)


def check_size(nodes: float, line: SourceLine | None = None) -> None:
    if nodes > MOST_NODES:
        raise TooLarge.at(
            line or user_line(),
            f"the graph has more than {MOST_NODES:,} nodes",
            "Compile one case or one stretch of the loop, and repeat that. For fit and predict, "
            "pass compiled=False.",
        )


class Failure(NamedTuple):
    """An error for a program to raise. Its message may show numbers that only the run knows."""

    error: Exception
    line: str
    shown: dict[int, str]  # the format of each, by the number in its placeholder

    @staticmethod
    def placeholder(number: int) -> str:
        return f"<not known until the program runs: #{number}>"

    @classmethod
    def of(cls, error: Exception, line: object, known: Sequence[tuple[Any, str]]) -> Failure:
        error.args = tuple(format(x) if isinstance(x, Node) else x for x in error.args)
        text = " ".join(x for x in error.args if isinstance(x, str))
        return cls(
            error, str(line or ""), {int(i): known[int(i)][1] for i in _PLACEHOLDER.findall(text)}
        )

    def filled(self, numbers: Sequence[float], row: int | None = None) -> Exception:
        texts = {
            i: format(x, spec) for (i, spec), x in zip(self.shown.items(), numbers, strict=False)
        }
        error = BaseException.__new__(type(self.error))
        vars(error).update(copy.copy(vars(self.error)), row=row)
        error.args = tuple(
            _PLACEHOLDER.sub(lambda m: texts[int(m[1])], x) if isinstance(x, str) else x
            for x in self.error.args
        )
        if row is not None:
            error.args = (f"Row {row}: {error}".removesuffix(": "),)
        if self.line and not isinstance(error, TraceError):
            vars(error)["__notes__"] = [f"Raised by the compiled program, at {self.line}"]
        return error
