"""Native code that deals a kernel's rows to threads, so results do not depend on their number."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .ir import Function, Module, Pointer, Reg

WORTH_SHARING = 20_000  # cycles; handing work over takes about a thousand

# A crew is an array with a cache line for the leader (how many threads, and whether to stay awake)
# and one for each helper: its state, then the kernel, memory, table and share that it is to run.
LINE = 16
_PATIENCE = 300_000  # looks for work before a helper goes to sleep: about 0.3 ms
_IDLE, _POSTED, _TAKEN = range(3)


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
        box = crew + i * LINE
        for slot, pointer in enumerate((kernel, memory.reg, table.reg), 1):
            box[slot] = pointer.cast("ptrtoint", "i64")
        box[4], box[5] = i * 64 // count, (i + 1) * 64 // count
        _poke(box, _POSTED)
    call(kernel, memory, table, f.constant(0), f.constant(64) // count)
    with f.loop(1, count) as i:
        box = crew + i * LINE
        with _waiting(f, lambda: _peek(box).differs(_IDLE)):
            _do_if_posted(f, box)


def emit_helper(module: Module) -> None:
    f = module.function("help", "void", "i64*", "i64", public=True)
    crew, number = f.arguments
    box, patience = crew + number * LINE, f.variable(_PATIENCE)
    with _waiting(f, lambda: patience[0] > 0):
        is_wanted = _peek(box).differs(_IDLE) | (
            _peek(crew + 1).differs(0) & (number < _peek(crew))
        )
        patience[0] = is_wanted.pick(_PATIENCE, patience[0] - 1)
        _do_if_posted(f, box)
