"""Compile scalar code to native SIMD. Users write scalars; the compiler finds the loops.

program.py is `compile` and `Program`, arguments.py checks what they are given, and stores.py reads
and writes the Values that they close over. A flat graph from tracing/ goes through three folders,
each of which lists its files:

plan/       find the loops and matrix products, and give each node an address
codegen/    write the LLVM code of each kind of step
runtime/    hand that to LLVM, put the numbers in, and take them out
"""

import os
import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..core.extras import can_install, require

__all__ = ["Program", "compile"]

OLDEST_LLVMLITE = (0, 45)  # before that, LLVM cannot parse our IR

lock = threading.RLock()
"""Held while the compiler is imported, and while LLVM works."""

_held_for_a_fork: list[Any] = []


def _hold() -> None:
    """A child that is forked while another thread holds one of these would wait for ever."""
    lock.acquire()
    ffi = sys.modules.get("llvmlite.binding.ffi")  # every call of llvmlite takes its own lock
    _held_for_a_fork[:] = [ffi.lib._lock] if hasattr(ffi, "lib") else []  # type: ignore[union-attr]
    for other in _held_for_a_fork:
        other.__enter__()


def _release() -> None:
    for other in _held_for_a_fork:
        other.__exit__(None, None, None)
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_release)


def is_installed() -> bool:
    return all(map(find_spec, ("numpy", "llvmlite")))


def load(module: str = "micrograd.compiler.program") -> Any:
    """Import a module that needs the compiler, or raise an ImportError that says what to do."""
    with lock:
        version = require("llvmlite", "fast", "Compiling").__version__
        require("numpy", "fast", "Compiling")
        upgrade = 'In the micrograd folder, run pip install ".[fast]"'
        repair = "Run pip install --force-reinstall --only-binary :all: llvmlite"
        if not can_install("llvmlite"):
            upgrade = repair = "Get a newer one from where that one came"
        if tuple(int(n) for n in version.split(".")[:2] if n.isdigit()) < OLDEST_LLVMLITE:
            raise ImportError(
                f"Compiling needs llvmlite 0.45 or later, and this is {version}. {upgrade} (with "
                "numba installed, upgrade that too)"
            )
        try:
            import_module("llvmlite.binding")
        except (ImportError, OSError, RuntimeError) as error:
            raise ImportError(
                f"Compiling needs llvmlite, which does not load here ({error!s:.200}). {repair}"
            ) from error
        return import_module(module)


if TYPE_CHECKING:
    from .program import Program, compile
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(load(), name)
