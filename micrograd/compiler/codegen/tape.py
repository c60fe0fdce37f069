"""A tape of kernel calls, and the native loop that plays it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from . import sharing
from .ir import Module, Reg
from .kernels import Frame, Kernel


class Tape:
    """Each entry is a kernel's number, whether to share it, its length, and the kernel's table."""

    def __init__(self) -> None:
        self.kernels: dict[Kernel, int] = {}
        self.ints: list[int] = []
        self.shared = False
        self.work = 0  # roughly, in cycles

    def add(self, kernel: Kernel, table: Sequence[int], work: int, divisible: bool = False) -> None:
        """Add a call that takes about `work` cycles. A `divisible` kernel can do a part of it."""
        number = self.kernels.setdefault(kernel, len(self.kernels))
        worth = divisible and work > sharing.WORTH_SHARING
        self.ints += (number, worth, len(table) + 3)
        self.ints += table
        self.shared |= worth
        self.work += work

    def note(self, table: Sequence[int]) -> int:
        """Keep a table after the last call, for other code to read. Returns where it is."""
        self.ints += table
        return len(self.ints) - len(table)

    def array(self) -> NDArray[np.int32]:
        return np.array([*self.ints, 0], dtype=np.int32)

    def emit(self, module: Module, built: Mapping[Kernel, int] | None = None) -> None:
        """Write `play(memory, ints, start, stop, crew)`, and each kernel that is not `built`."""
        names = []
        for kernel, number in self.kernels.items():
            if built and kernel in built:
                names.append(f"ptr inttoptr (i64 {built[kernel]} to ptr)")
                continue
            names.append(f"ptr @kernel{number}")
            kinds = "double*", "i32*", "i64", "i64"
            kernel.emit(Frame(module.function(f"kernel{number}", "void", *kinds, public=True)))
        module.declarations["kernels"] = (
            f"@kernels = constant [{len(names)} x ptr] [{', '.join(names)}]"
        )

        f = module.function("play", "void", "double*", "i32*", "i64", "i64", "i64*")
        memory, ints, start, stop, helpers = f.arguments
        cursor = f.variable(start)
        with f.repeat(lambda: cursor[0] < stop):
            entry = ints + cursor[0]
            kernel_address = Reg(f, "@kernels", "ptr").pointer("ptr")[entry[0]]
            cursor[0] = cursor[0] + entry[2]
            alone = entry[1].equals(0) if self.shared else f.constant(1, "i1")
            with f.when(alone):
                sharing.call(kernel_address, memory, entry + 3, f.constant(0), f.constant(64))
            if self.shared:
                with f.when(alone.equals(0)):
                    sharing.share(f, helpers, kernel_address, memory, entry + 3)
