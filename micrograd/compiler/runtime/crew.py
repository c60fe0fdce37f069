"""The threads that share native work, and how many of them pay."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ..codegen.sharing import LINE
from .native import Native

MOST_THREADS = 8


def threads() -> int:
    """How many threads to use: the cores we may run on, or OMP_NUM_THREADS if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, MOST_THREADS, int(limit) if limit.isdigit() else MOST_THREADS))


@contextmanager
def crew_of(count: int, code: Native) -> Iterator[NDArray[np.int64]]:
    """Keep `count - 1` helper threads ready inside the block. Gives the crew."""
    crew = np.zeros(count * LINE, dtype=np.int64)
    crew[0] = count
    # The threads hold the array, so that it outlives them even if Ctrl-C cuts the joining short.
    helpers = [
        threading.Thread(
            target=lambda i=i: code.function("help", 2)(crew.ctypes.data, i), daemon=True
        )
        for i in range(1, count)
    ]
    try:
        for helper in helpers:
            helper.start()
        yield crew
    finally:
        crew[1] = 1
        for helper in helpers:
            if helper.is_alive():
                helper.join()


class Trials:
    """Finds out whether threads pay by timing both ways, now and then.

    Passing numbers between cores costs far more on some machines than on others, and other programs
    come and go, so no rule of thumb holds.
    """

    def __init__(self) -> None:
        self.paces: dict[int, float] = {}
        self.due = 0.0

    def next(self) -> tuple[int, bool]:
        """How many threads to use now, and whether this is a trial, which should be short."""
        if time.monotonic() > self.due:
            self.paces, self.due = {}, time.monotonic() + 0.5
        for count in {threads(), 1} - self.paces.keys():
            return count, threads() > 1
        return min(self.paces, key=self.paces.__getitem__), False

    def record(self, count: int, pace: float) -> None:
        self.paces[count] = pace
