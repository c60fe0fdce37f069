"""What the attempts at one trace have found out, so that the next can do better."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import NamedTuple

from ...core.source import SourceLine
from .paths import Signal


class Site(NamedTuple):
    file: str
    line: int
    column: int
    has_jumps: bool

    @property
    def place(self) -> SourceLine:
        return SourceLine(self.file, self.line)


class Restart(Signal):
    """The plan has changed."""


@dataclass
class Plan:
    can_roll: bool
    is_program: bool = False  # of `compile`, and so may have blocks and effects
    order: float = 0  # how often the finished graph can be differentiated
    rewrites: bool = True  # the user's functions
    hurries: bool = True  # see Loops.try_to_hurry
    needed: set[Site] = field(default_factory=set)  # their number of turns depends on the inputs
    long: dict[Site, tuple[float, float]] = field(default_factory=dict)  # turns, and nodes in all
    unrolled: set[Site] = field(default_factory=set)
    whole_arguments: set[int] = field(default_factory=set)  # arrays that need a Value per item
    open_sites: list[Site] = field(default_factory=list)  # long loops that are being traced
    branching: set[CodeType] = field(default_factory=set)  # code that was run as it stands
    swapped: dict[FunctionType, CodeType] = field(default_factory=dict)  # its rewritten code
    most_unrolled: float = 0  # a loop of up to this many nodes is not rolled up for speed alone

    def unroll(self, most: float) -> None:
        if most <= self.most_unrolled:
            return
        self.most_unrolled = most
        short = {site for site, (_, nodes) in self.long.items() if nodes <= most}
        if short - self.unrolled:
            self.unrolled |= short
            raise Restart

    @property
    def rolls(self) -> bool:
        return bool(self.needed or self.long.keys() - self.unrolled)
