"""The traces and the native code that `fit` and `predict` made most recently."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from micrograd.compiler.runtime import native
from micrograd.tracing.flat import Graph

_T = TypeVar("_T")
_MOST_ENTRIES, _MOST_NODES = 128, 3_000_000

_entries: list[tuple[Any, Any, int]] = []  # key, what was made for it, size. Latest first.


def cached(key: tuple[Any, ...], make: Callable[[], _T], size: Callable[[_T], int]) -> _T:
    """`make()`, or what it gave for an equal key. So the key must hold all that it depends on."""
    key = (*key, native.target())
    entry = next((entry for entry in _entries.copy() if entry[0] == key), None)
    if entry is None:
        entry = key, (made := make()), size(made)
    entries = [entry, *[other for other in _entries.copy() if other is not entry]][:_MOST_ENTRIES]
    sizes = itertools.accumulate(size for _, _, size in entries)
    _entries[:] = entries[: max(2, sum(total <= _MOST_NODES for total in sizes))]
    return entry[1]


def size_of(flat: Graph) -> int:
    return len(flat.ops) + sum(map(len, flat.args)) // 8
