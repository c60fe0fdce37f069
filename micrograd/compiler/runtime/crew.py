"""The threads that share native work, and how many of them pay."""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from ..codegen.ir import Module
from ..codegen.sharing import LINE, emit_helper
from . import native

T = TypeVar("T")

MOST_THREADS = 64
_FEW = 8  # threads. More pay for large jobs only.


def threads() -> int:
    """How many threads to use: the cores we may run on, or OMP_NUM_THREADS if that is lower."""
    cores, limit = _cores(os.getpid(), int(time.monotonic())), os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, MOST_THREADS, int(limit) if limit.isdigit() else MOST_THREADS))


@functools.lru_cache(maxsize=1)
def _cores(process: int, second: int) -> int:
    """Asked once a second, since the system takes as long to answer as a small `map` to run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Crew:
    """Threads that spin for a moment after each job, in case another follows, and then sleep."""

    def __init__(self) -> None:
        self.lines = np.zeros((MOST_THREADS + 1) * LINE, dtype=np.int64)
        self.address, self.is_free = self.lines.ctypes.data, threading.Lock()
        self.bells: list[threading.Lock] = []

    def call_up(self, count: int) -> None:
        while len(self.bells) < count - 1:
            bell = threading.Lock()
            args = bell, _helper(), len(self.bells) + 1
            threading.Thread(target=self._serve, args=args, name="micrograd", daemon=True).start()
            self.bells.append(bell)
        for bell in self.bells[: count - 1]:
            if bell.locked():
                bell.release()

    def _serve(self, bell: threading.Lock, help: Callable[..., int], number: int) -> None:
        while bell.acquire():
            help(self.address, number)


_crews: dict[int, _Crew] = {}  # by process, because a fork has none of the threads
_ALONE = np.ones(LINE, dtype=np.int64)
ALONE = _ALONE.ctypes.data


@functools.cache
def _helper() -> Callable[..., int]:
    emit_helper(module := Module())
    return native.build(module).function("help", 2)


def run(count: int, job: Callable[[int], T], has_pauses: bool = False) -> T:
    """`job(address of a crew)`, with up to `count` threads. One that is busy is not waited for."""
    if count == 1:
        return job(ALONE)
    crew = _crews.get(os.getpid()) or _crews.setdefault(os.getpid(), _Crew())
    if crew.is_free.locked():
        return job(ALONE)
    with crew.is_free:
        try:
            crew.lines[0], crew.lines[1] = count, has_pauses
            with suppress(RuntimeError):  # the interpreter is exiting, and starts no more threads
                crew.call_up(count)
            return job(crew.address)
        finally:
            crew.lines[1] = False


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
        for count in {threads(), min(threads(), _FEW), 1} - self.paces.keys():
            return count, threads() > 1
        return min(self.paces, key=self.paces.__getitem__), False

    def record(self, count: int, pace: float) -> None:
        self.paces[count] = pace
