"""How each number of a program with loops is laid out in lanes and in memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from ....tracing.flat import Graph
from ....tracing.steps import Step


class Place(NamedTuple):
    address: int
    varies: bool  # from lane to lane
    is_packed: bool  # a number per direction


class Shapes:
    """What the writer needs to know of a program. plan/places.py works it out."""

    graph: Graph
    steps: list[Step]
    lanes: int
    directions: int
    packed: set[Any]
    varying: set[Any]
    at: dict[Any, Place]  # of the arrays and the nodes that are in memory
    copies: dict[Step, Place]  # that reads make
    upcoming: dict[Any, int]  # for an array in a row of `map`, where to find the next rows' address
    report: int  # where a check that fails leaves its operands

    @property
    def pack(self) -> int:
        return (
            self.directions if self.lanes > 1 else max(2, 1 << (self.directions - 1).bit_length())
        )

    def place(self, address: int, thing: Any) -> Place:
        return Place(address, thing in self.varying, thing in self.packed)

    def span(self, place: Place) -> int:
        return (self.pack if place.is_packed else 1) * (self.lanes if place.varies else 1)
