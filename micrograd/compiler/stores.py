"""Read the numbers that a program finds in Values and optimisers, and write the new ones back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.graph import in_full
from ..tracing.effects import Store
from .arguments import Array
from .runtime.slots import Slots


class Stores:
    def __init__(self, stores: Sequence[Store]) -> None:
        self.size = sum(store.size for store in stores)
        fields = [(store.holders, store.kind) for store in stores if store.kind != "state"]
        self._slots = Slots(fields)
        self._states = [store for store in stores if store.kind == "state"]  # which come last

    def read(self) -> Array:
        numbers = self._slots.read()
        if self._states:
            return np.concatenate([numbers, *[store.holders._state() for store in self._states]])
        return numbers

    def write(self, numbers: Array) -> None:
        in_full(self._write, numbers)

    def _write(self, numbers: Array) -> None:
        self._slots.write(numbers)
        start = self._slots.size
        for _, owner, size in self._states:
            owner._set_state(numbers[start : (start := start + size)].tolist())
