"""Which way each comparison went. A branch leaves no node, but can hide a slope."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core import graph, switches
from ..core.op import Op
from ..core.source import SourceLine, user_line
from ..derivatives.as_numbers import Differentiating
from ..engine import Value

Taken = Sequence[tuple[SourceLine | None, bool]]


class Branches(Differentiating):
    """The scope of a function under check. With `of_weights`, its Values stay nodes."""

    def __init__(self, variables: Sequence[Value], of_weights: bool) -> None:
        super().__init__()
        self.of_weights = of_weights
        self.taken: list[tuple[SourceLine | None, bool]] = []
        self.note_variables(() if of_weights else variables)

    def compare(self, test: Op, a: Value, b: Value) -> Any:
        is_equality = test in (switches.equal, switches.not_equal)
        if self.of_weights and is_equality and not any(map(graph.is_constant, (a, b))):
            return (a is b) == (test is switches.equal)
        outcome = super().compare(test, a, b)
        self.taken.append((user_line(), bool(outcome)))
        return outcome


def first_difference(ours: Taken, theirs: Taken) -> SourceLine | None:
    """The line of the first comparison that went another way."""
    return next((a[0] for a, b in zip(ours, theirs, strict=False) if a != b), None)
