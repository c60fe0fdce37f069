"""Where each node lives, and the cheapest way to read an array of nodes from there.

Nodes live in named blocks. A block has a row per case if it depends on the input, or else none.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .groups import NodeArray

Blocks = dict[str, Tensor]
INPUT = "x"


class Block(NamedTuple):
    name: str
    nodes: NodeArray
    per_case: bool


class Read(torch.nn.Module):
    """One operand: some blocks end to end, and then all of that, a slice of it or a gather."""

    index: Tensor | None

    def __init__(self, sources: list[Block], index: NodeArray) -> None:
        super().__init__()
        self.sources = [(block.name, block.per_case) for block in sources]
        self.per_case = any(block.per_case for block in sources)
        self.shape, flat = index.shape, index.ravel()
        self.start, self.size = int(flat[0]), flat.size
        in_a_row = np.array_equal(flat, self.start + np.arange(self.size))
        self.register_buffer("index", None if in_a_row else torch.tensor(flat))
        whole = in_a_row and len(sources) == 1 and sources[0].nodes.shape == self.shape
        self.whole = sources[0].name if whole else None

    def of(self, blocks: Blocks) -> Tensor:
        if self.whole:
            return blocks[self.whole]
        parts = [blocks[name] if rows else blocks[name].flatten() for name, rows in self.sources]
        if self.per_case and len(parts) > 1:
            cases = blocks[INPUT].shape[0]
            parts = [part if part.ndim == 2 else part.expand(cases, -1) for part in parts]
        flat = torch.cat(parts, -1) if len(parts) > 1 else parts[0]
        if self.index is not None:
            flat = flat.index_select(-1, self.index)
        elif self.size < flat.shape[-1]:
            flat = flat.narrow(-1, self.start, self.size)
        return torch.unflatten(flat, -1, self.shape) if len(self.shape) > 1 else flat


class Storage:
    """Gives nodes their places. The leaves in `numbers` are constants, unless placed as weights."""

    def __init__(self, size: int, numbers: Mapping[int, float]) -> None:
        self.numbers = np.zeros(size)
        self.numbers[list(numbers)] = list(numbers.values())
        self.weights: list[Block] = []
        self.constants: list[Block] = []
        self._blocks: list[Block] = []
        self._home = np.full(size, -1)  # of each node: its block, and its place in the block
        self._offset = np.zeros(size, dtype=np.int64)

    def place(self, name: str, nodes: NodeArray, per_case: bool) -> Block:
        self._home[nodes], self._offset[nodes.ravel()] = len(self._blocks), np.arange(nodes.size)
        self._blocks.append(Block(name, nodes, per_case))
        return self._blocks[-1]

    def place_weights(self, weights: list[int], operands: list[NodeArray]) -> None:
        """Store the weights as the largest operands want them, so that reading them is free."""
        waiting = np.zeros(len(self._home), dtype=bool)
        waiting[weights] = True
        for operand in sorted(operands, key=np.size, reverse=True):
            fresh = np.array(list(dict.fromkeys(operand[waiting[operand]].tolist())))
            if fresh.size:
                waiting[fresh] = False
                nodes = operand if fresh.size == operand.size else fresh
                self.weights.append(self.place(f"weights_{len(self.weights)}", nodes, False))

    def read(self, operand: NodeArray) -> Read:
        homes, index = self._home[operand], self._offset[operand]
        sources, start = [], 0
        for home in dict.fromkeys(homes.ravel().tolist()):
            here = homes == home
            if home >= 0:
                block = self._blocks[home]
            else:  # each operand gets its own copy of its constants, in the order that it wants
                nodes = operand if here.all() else operand[here]
                block = Block(f"constants_{len(self.constants)}", nodes, False)
                self.constants.append(block)
                index[here] = np.arange(nodes.size)
            sources.append(block)
            index[here] += start
            start += block.nodes.size
        return Read(sources, index)

    def tensor(self, block: Block) -> Tensor:
        """The numbers in a block of leaves."""
        return torch.tensor(np.ascontiguousarray(self.numbers[block.nodes]))
