"""Compile scalar code to native SIMD. Users write scalars; the compiler finds the loops.

trace.py       run the function once, and copy its graph into flat lists (flat.py)
simplify.py    recover sums of products, and drop the gates that cannot matter
schedule.py    group alike nodes into steps: maps, sums, matrix products, runs (with chains.py)
layout.py      give each node an address, and make a tape of calls (with memory.py, products.py)
kernels.py     the LLVM code of each kind of step (written with ir.py and maths.py)
tape.py        the native loop that plays a tape (with crew.py, on threads where that pays)
native.py      hand the code to LLVM

Three drivers run those stages, and put the numbers in and take them out (with rows.py):

single.py      one call (with entry.py, the quick way in)
mapping.py     a call for each row
descent.py     whole epochs of gradient descent (with update.py)

program.py is `compile` and `Program`, and columns.py checks their arguments.
"""

from typing import TYPE_CHECKING, Any

from ..extras import require

__all__ = ["Program", "compile"]

NEEDS = ("numpy", "llvmlite")


def require_fast_extra() -> None:
    for module in NEEDS:
        require(module, "fast", "Compiling")


if TYPE_CHECKING:
    from .program import Program, compile
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        require_fast_extra()
        from . import program

        return getattr(program, name)
