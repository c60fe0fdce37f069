"""Compile scalar code to native SIMD. Users write scalars; the compiler finds the loops.

program.py is `compile` and `Program`, and arguments.py checks what they are given. A flat graph
from tracing/ then goes through three folders, each of which lists its files:

plan/       find the loops and matrix products, and give each node an address
codegen/    write the LLVM code of each kind of step
runtime/    hand that to LLVM, put the numbers in, and take them out
"""

from typing import TYPE_CHECKING, Any

from ..core.extras import require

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
