"""One flat array holds every number of a program. This is the plan of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...tracing.flat import Graph
from ..codegen.ir import VECTOR

Addresses = NDArray[np.int64]


def padded(count: int) -> int:
    return -(-count // VECTOR) * VECTOR


class Memory:
    """`at[node]` is a node's address. A node that `varies` by case takes `lanes` numbers."""

    def __init__(self, graph: Graph, varies: list[bool], lanes: int) -> None:
        self.graph, self.varies, self.lanes = graph, varies, lanes
        self.at = [-1] * len(graph.ops)
        self.size = 0

    def reserve(self, count: int) -> int:
        """The address of `count` new numbers, at the start of a cache line."""
        start, self.size = self.size, self.size + padded(count)
        return start

    def allocate(self, copies: int = 1) -> NDArray[np.float64]:
        """New memories, one to a row, with the constants in place."""
        return self.allocator()(copies)

    def allocator(self) -> Callable[[int], NDArray[np.float64]]:
        """`allocate` without this plan, which is large."""
        size = self.size + 2 * VECTOR  # a vector read may run over the end of a node
        places = self.addresses(list(self.graph.numbers))
        numbers = list(self.graph.numbers.values())

        def allocate(copies: int) -> NDArray[np.float64]:
            raw = np.zeros(copies * size + VECTOR)
            memory = raw[-raw.ctypes.data // 8 % VECTOR :][: copies * size].reshape(copies, size)
            memory[:, places] = numbers
            return memory

        return allocate

    def addresses(self, nodes: Any) -> Addresses:
        """The addresses of a list, or a list of lists, of nodes."""
        if nodes and not isinstance(nodes[0], int):
            return np.array([[*map(self.at.__getitem__, row)] for row in nodes], dtype=np.int64)
        return np.array([*map(self.at.__getitem__, nodes)], dtype=np.int64)

    def place(self, nodes: Iterable[int], over: int | None = None) -> int:
        """Lay nodes end to end, those in lanes first, `over` others or in new room. Says where."""
        start = address = self.size if over is None else over
        for node in sorted(nodes, key=self.varies.__getitem__, reverse=True):
            self.at[node] = address
            address += self.lanes if self.varies[node] else 1
        self.reserve(address - start if over is None else 0)
        return start


def by_vector(addresses: Addresses) -> tuple[str, Addresses]:
    """The cheapest way to read these a vector at a time, and the table entries for it."""
    count = len(addresses)
    vectors = np.pad(addresses, (0, padded(count) - count), mode="edge").reshape(-1, VECTOR)
    steps = (vectors - vectors[:, :1]).ravel()[:count]
    if not steps.any():
        return "single", vectors[:, :1]
    if (steps == np.arange(count) % VECTOR).all():
        return "vector", vectors[:, :1]
    return "gathered", vectors
