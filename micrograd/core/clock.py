"""Nodes are numbered as they are born. That is always a valid order in which to evaluate them."""

import itertools
import operator
from collections.abc import Callable
from math import inf
from typing import Any

ALWAYS = -inf  # the birth of a constant, such as the 3 in 3 * x
STRIDE = 4096

birth: Callable[[Any], float] = operator.attrgetter("_born")

listeners: list[Callable[[], None]] = []
"""These are called at every STRIDE-th birth. One may raise, to stop a graph that grows for ever."""


class _Chime:
    def __bool__(self) -> bool:
        for listener in listeners:
            listener()
        return True


# All in C but for the chime, so that the other births pay nothing for it.
_beats = itertools.cycle([True] * (STRIDE - 1) + [_Chime()])
now = itertools.compress(itertools.count(), _beats).__next__
