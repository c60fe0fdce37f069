"""Write down steps, and know what can be known of an index before the program runs."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any

from .. import ops
from ..core import graph, special
from ..core.clock import now
from ..core.node import apply, constant
from ..engine import Value
from .conditions import Condition
from .steps import SOURCE, Array, Step

Bounds = tuple[float, float]
ANY_WHOLE = (-inf, inf)


class Recorder:
    """`blocks` are the program's own steps, then the body of each loop that is open."""

    def __init__(self) -> None:
        self.blocks: list[list[Step]] = [[]]
        self.opened: list[float] = [-inf]  # when each block was
        self.depths: dict[Any, int] = {}  # of nodes by birth, and of fixed arrays
        self.loads: dict[float, Step] = {}  # from fixed arrays, by the birth of the result
        self.contents: dict[Array, Sequence[Any]] = {}  # of those that hold Values
        self.changed: Container[float] = ()  # the Values whose `data` has been set
        self._homes: dict[Array, tuple[int, list[Step]]] = {}
        self._bounds: dict[float, Bounds | None] = {}

    def add(self, step: Step, depth: int = -1) -> Step:
        step.operands = [x if isinstance(x, Value) else constant(x) for x in step.operands]
        if self.changed:  # only a node knows its time, and so which number of theirs it takes
            step.operands = [
                ops.identity(x) if x._born in self.changed else x for x in step.operands
            ]
        self.blocks[depth].append(step)
        return step

    @contextmanager
    def inside(self, body: list[Step]) -> Iterator[None]:
        """Steps go to `body` meanwhile. Its loop is added afterwards, behind what was hoisted."""
        self.blocks.append(body)
        self.opened.append(now())
        try:
            yield
        finally:
            del self.blocks[-1], self.opened[-1]

    def source(self, like: Any = None, depth: int = -1) -> Value:
        """A number that a step gives. `like` is bool, the bounds of a whole number, or None."""
        node = apply(SOURCE, (), Condition if like is bool else None)
        self.depths[node._born] = depth % len(self.blocks)
        self._bounds[node._born] = (0, 1) if like is bool else like
        return node

    def load(self, array: Array, index: Any = 0.0, like: Any = None) -> Value:
        """From a fixed array, a load moves out of the loops that do not change its index."""
        depth = max(self.depths.get(array, 0), self._depth(index)) if array.is_fixed else -1
        depth = min(depth, len(self.blocks) - 1)
        node = self.source(like, depth)
        step = self.add(Step("load", array, [index], [node]), depth)
        if array in self.contents:
            self.loads[node._born] = step
        return node

    def store(self, array: Array, number: Any, index: Any = 0.0, mask: Any = True) -> None:
        self.add(Step("store", array, [index, number, mask]))

    def increase(self, array: Array, number: Any, index: Any = 0.0, mask: Any = True) -> None:
        self.add(Step("add", array, [index, number, mask]))

    def fill(self, array: Array, items: Sequence[Any]) -> None:
        if any(isinstance(x, Value) for x in items):
            self.add(Step("fill", array, items))
        else:
            self.add(Step("fill", array, source=Array(len(items), True, numbers=items)))

    def clear(self, array: Array) -> Step:
        return self.add(Step("fill", array))

    def read(self, array: Array, like: Any = None) -> list[Value]:
        nodes = [self.source(like) for _ in range(array.size)]
        self.add(Step("read", array, results=nodes))
        return nodes

    def fixed(self, items: Sequence[Any]) -> Array:
        """An array of the items, filled outside each loop that began after they were made."""
        youngest = max((x._born for x in items if isinstance(x, Value)), default=None)
        if youngest is None:
            return Array(len(items), is_fixed=True, numbers=items)
        array = Array(len(items), is_fixed=True)
        self.depths[array] = depth = sum(youngest > began for began in self.opened[1:])
        self._homes[array], self.contents[array] = (depth, self.blocks[depth]), items
        self.add(Step("fill", array, items), depth)
        return array

    def has(self, array: Array) -> bool:
        """Whether a fixed array can be read from here."""
        depth, block = self._homes.get(array, (0, self.blocks[0]))
        return depth < len(self.blocks) and self.blocks[depth] is block

    def declare(self, node: Any, bounds: Bounds | None) -> None:
        if isinstance(node, Value):
            self._bounds[node._born] = bounds

    def _depth(self, x: Any) -> int:
        if not isinstance(x, Value):
            return 0
        for v in graph.walk([x], stop=lambda v: v._born in self.depths):
            if v._born not in self.depths:
                self.depths[v._born] = max(
                    (self.depths[u._born] for u in graph.inputs(v)), default=0
                )
        return self.depths[x._born]

    def bounds(self, x: Any) -> Bounds | None:
        """The least and the most that `x` can be, if it is sure to be a whole number."""
        if not isinstance(x, Value) or graph.is_constant(x):
            number = x._number if isinstance(x, Value) else x
            return (float(number), float(number)) if number % 1 == 0 else None
        if isinstance(x, Condition):
            return 0, 1

        def is_settled(v: Value) -> bool:
            return v._born in self._bounds or isinstance(v, Condition) or v._operation not in _WHOLE

        for v in graph.walk([x], stop=is_settled):
            if v._born not in self._bounds and not graph.is_constant(v):
                self._bounds[v._born] = self._infer(v)
        return self._bounds[x._born]

    def _infer(self, node: Value) -> Bounds | None:
        op = node._operation
        if op is special.floor_divide:
            a, b = map(self.bounds, graph.inputs(node))
            if a and b and b[0] > 0 and b[1] < inf and max(map(abs, a)) < inf:
                return min(a[0] // b[0], a[0] // b[1]), max(a[1] // b[0], a[1] // b[1])
        if op not in _WHOLE or isinstance(node, Condition):
            return ANY_WHOLE if op in _ROUNDING else (0, 1) if isinstance(node, Condition) else None
        inputs = [self.bounds(v) for v in graph.inputs(node)[op is ops.select :]]
        if not (known := [b for b in inputs if b]) or len(known) < len(inputs):
            return None
        if op is ops.select:
            return min(known[0][0], known[1][0]), max(known[0][1], known[1][1])
        if op is special.modulo:
            return (0, known[1][1] - 1) if known[1][0] > 0 else ANY_WHOLE
        corners = [op(*map(float, point)) for point in itertools.product(*known)]
        if op is ops.absolute:
            corners.append(0.0)
        return ANY_WHOLE if any(x != x for x in corners) else (min(corners), max(corners))


_ROUNDING = (special.floor, special.nearest, special.floor_divide)
_WHOLE = {ops.add, ops.subtract, ops.multiply, ops.negative, ops.identity, ops.absolute}
_WHOLE |= {ops.select, ops.maximum, ops.minimum, special.modulo}
