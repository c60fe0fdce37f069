"""Threads that share native kernels by their rows, so results do not depend on their number."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from .ir import Function, Module, Pointer, Reg
from .native import Native

WORTH_SHARING = 20_000  # cycles; handing work over takes about a thousand
MOST_THREADS = 8

# A crew is an array with a cache line for the leader (the number of threads, and whether to stop)
# and one for each helper: its state, then the kernel, memory, table and share that it is to run.
_LINE = 16
_IDLE, _POSTED, _TAKEN = range(3)


def threads() -> int:
    """How many threads to use: the cores we may run on, or OMP_NUM_THREADS if that is lower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, MOST_THREADS, int(limit) if limit.isdigit() else MOST_THREADS))


def call(kernel: Reg, memory: Pointer, table: Pointer, start: Reg, stop: Reg) -> None:
    kernel.f.do(f"call void {kernel.name}({memory}, {table}, {start}, {stop})")


def _peek(cell: Pointer) -> Reg:
    return cell.f.fresh(f"load atomic i64, {cell} acquire, align 8", "i64")


def _poke(cell: Pointer, state: int) -> None:
    cell.f.do(f"store atomic i64 {state}, {cell} release, align 8")


def _do_if_posted(f: Function, box: Pointer) -> None:
    """Whoever gets to a posted job first does it, so a helper that is asleep holds nobody up."""
    with f.when(_peek(box).equals(_POSTED)):
        swap = f.fresh(f"cmpxchg {box}, i64 {_POSTED}, i64 {_TAKEN} acq_rel acquire", "{i64, i1}")
        with f.when(f.fresh(f"extractvalue {swap}, 1", "i1")):
            kernel = box[1].cast("inttoptr", "ptr")
            call(kernel, box[2].pointer("double"), box[3].pointer("i32"), box[4], box[5])
            _poke(box, _IDLE)


@contextmanager
def _waiting(f: Function, condition: Callable[[], Reg]) -> Iterator[None]:
    """Spin, but let other threads run now and then, in case there are more threads than cores."""
    spins = f.variable(0)
    with f.repeat(condition):
        yield
        spins[0] = spins[0] + 1
        with f.when((spins[0] & 4095).equals(0)):
            f.call("SwitchToThread" if sys.platform == "win32" else "sched_yield", "i32")


def share(f: Function, crew: Pointer, kernel: Reg, memory: Pointer, table: Pointer) -> None:
    """Run a kernel in as many parts as the crew has threads."""
    count = crew[0]
    with f.loop(1, count) as i:
        box = crew + i * _LINE
        for slot, pointer in enumerate((kernel, memory.reg, table.reg), 1):
            box[slot] = pointer.cast("ptrtoint", "i64")
        box[4], box[5] = i * 64 // count, (i + 1) * 64 // count
        _poke(box, _POSTED)
    call(kernel, memory, table, f.constant(0), f.constant(64) // count)
    with f.loop(1, count) as i:
        box = crew + i * _LINE
        with _waiting(f, lambda: _peek(box).differs(_IDLE)):
            _do_if_posted(f, box)


def emit_helper(module: Module) -> None:
    f = module.function("help", "void", "i64*", "i64", public=True)
    crew, number = f.arguments
    with _waiting(f, lambda: _peek(crew + 1).equals(0)):
        _do_if_posted(f, crew + number * _LINE)


@contextmanager
def crew_of(count: int, code: Native) -> Iterator[NDArray[np.int64]]:
    """Keep `count - 1` helper threads ready inside the block. Gives the crew."""
    crew = np.zeros(count * _LINE, dtype=np.int64)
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
