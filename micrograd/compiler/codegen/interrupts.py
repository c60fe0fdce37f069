"""A loop may never end, so now and then it lets other threads run and listens for Ctrl-C."""

from __future__ import annotations

from .entry import call_python
from .ir import Function, Module, Pointer, Reg

# The controls of one run: the stacks' length, the address of a flag that asks it to stop, Python's
# thread state while its lock is let go, the work left until the next look, and the row reached.
CAPACITY, STOP, THREAD, LEFT, ROW = range(5)

# What a run returns. FAILED + i says that check number i did.
DONE, STACK_FULL, INTERRUPTED, FAILED = range(4)

FIRST_LOOK, BETWEEN_LOOKS = 200_000, 200_000_000  # roughly, in instructions


class Budget:
    """Counts the work of one function, in a register."""

    def __init__(self, f: Function, controls: Pointer) -> None:
        self.f, self.controls, self.left = f, controls, f.variable(controls[LEFT])

    def spend(self, work: Reg | int) -> None:
        f = self.f
        self.left[0] = self.left[0] - work
        with f.when(self.left[0] < 0, is_rare=True):
            with f.when(f.call("look_up", "i64", self.controls).differs(0)):
                f.give(INTERRUPTED)
            self.left[0] = BETWEEN_LOOKS

    def save(self) -> None:
        self.controls[LEFT] = self.left[0]


def brief_run(memory: Pointer, tables: Pointer, has_overrun: Pointer) -> Reg:
    """Run a program that has no stacks without letting go of the lock. Gives its status.

    One that proves too long for that is not tried this way again.
    """
    f = memory.f
    status = f.variable(INTERRUPTED)
    with f.when(has_overrun[0].equals(0.0)):
        controls = Pointer(f.variable(f.constant(0).splat(8)).reg, "i64")
        controls[LEFT] = FIRST_LOOK
        status[0] = f.call("body", "i64", memory, tables, memory, controls)
        has_overrun[0] = status[0].equals(INTERRUPTED).pick(1.0, 0.0)
    return status[0]


def let_go(f: Function, controls: Pointer) -> None:
    controls[THREAD] = call_python(f, "PyEval_SaveThread", "i64")


def take_back(f: Function, controls: Pointer) -> None:
    with f.when(controls[THREAD].differs(0)):
        call_python(f, "PyEval_RestoreThread", "void", controls[THREAD])
        controls[THREAD] = 0


def emit_look_up(module: Module) -> None:
    f = module.function("look_up", "i64", "i64*")
    (controls,) = f.arguments
    with f.when(controls[STOP].equals(0)):
        f.give(1)  # a `brief_run` is over
    take_back(f, controls)
    with f.when(call_python(f, "PyErr_CheckSignals", "i32").differs(0)):
        f.give(1)  # ctypes raises what the handler did
    let_go(f, controls)
    f.give(controls[STOP].pointer("i64")[0])
