"""When each `data` was set during a trace, and which nodes that has left out of date."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from .. import ops
from ..core import graph, lists
from ..core.clock import now
from ..engine import Value
from .errors import refuse

CHOICES = (ops.select, lists.lookup)


class Write(NamedTuple):
    time: float
    target: Value
    number: Any


class Writes:
    def __init__(self) -> None:
        self.in_order: list[Write] = []
        self.by_birth: dict[float, list[Write]] = {}  # of their target

    def clear(self) -> None:
        self.in_order.clear()
        self.by_birth.clear()

    def add(self, target: Value, number: Any) -> None:
        self.in_order.append(write := Write(now(), target, number))
        self.by_birth.setdefault(target._born, []).append(write)

    def is_stale(self, node: Value, time: float = math.inf) -> bool:
        """Whether an input of the node has been set since the node was made, and before `time`."""
        writes = [write for v in graph.inputs(node) for write in self.by_birth.get(v._born, ())]
        return any(node._born < write.time < time for write in writes)

    def refuse_stale_picks(
        self, nodes: Sequence[Value], results: Sequence[Any], outdated: Container[float]
    ) -> None:
        """Eagerly, `table[i]` is the very Value that it picks. Here it is a copy."""
        if not self.in_order:
            return
        uses = [(v, math.inf) for v in results if isinstance(v, Value)]
        later = itertools.takewhile(lambda u: u._born > self.in_order[0].time, reversed(nodes))
        uses += [(v, u._born) for u in later for v in graph.inputs(u)]
        for v, time in uses:
            if v._born in outdated or (v._operation in CHOICES and self._picks_stale(v, time)):
                refuse(
                    "a Value that an index, branch or loop picked is used after its .data is set",
                    "Pick it again after the update, or take its .data before.",
                )

    def _picks_stale(self, choice: Value, time: float) -> bool:
        behind = graph.walk([choice], stop=lambda u: u._operation not in CHOICES)
        return any(u._operation in CHOICES and self.is_stale(u, time) for u in behind)
