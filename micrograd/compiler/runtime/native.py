"""Hand the IR to LLVM, and call what comes back."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from .. import lock
from ..codegen.ir import Module


class Target(NamedTuple):
    cpu: str
    features: str

    @property
    def registers(self) -> int:
        """How many of our vectors fit in the processor's registers."""
        return 32 if "+avx512f" in self.features else 8


def target() -> Target:
    """This processor or, with MICROGRAD_CPU=baseline, the plainest of its family."""
    return Target("", "") if os.environ.get("MICROGRAD_CPU") == "baseline" else _host()


@functools.cache
def _host() -> Target:
    try:
        return Target(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list the features on every system
        return Target(llvm.get_host_cpu_name(), "")


@functools.cache  # llvmlite never frees a pass manager, so there is only the one
def _passes() -> Any:
    """The IR is in its final shape, so a few passes to tidy it are all that it needs."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    return passes


def _use_pythons_c_library(module: Any) -> None:
    """Windows has several, and LLVM would take `exp` from whichever it met first."""
    library = ctypes.cdll.ucrtbase
    for function in module.functions:
        name = function.name.removeprefix("llvm.").partition(".")[0]  # llvm.floor.f64 calls floor
        if function.is_declaration and hasattr(library, name):
            llvm.add_symbol(name, ctypes.cast(getattr(library, name), ctypes.c_void_p).value)


class Native:
    """Machine code. It is freed with this object, so keep the object while the code may run."""

    def __init__(self, text: str, cpu: Target) -> None:
        with lock:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            machine = llvm.Target.from_default_triple().create_target_machine(
                cpu=cpu.cpu, features=cpu.features, opt=2, jit=True
            )
            self._context = llvm.create_context()
            module = llvm.parse_assembly(text, self._context)
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            with (
                llvm.create_pipeline_tuning_options(speed_level=1) as options,
                llvm.create_pass_builder(machine, options) as builder,
            ):
                _passes().run(module, builder)
            if sys.platform == "win32":
                _use_pythons_c_library(module)
            self._engine = llvm.create_mcjit_compiler(module, machine)
            self._engine.finalize_object()

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if hasattr(self, "_engine") and not exiting():
            self._engine.close()  # before the context that it lives in

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def function(self, name: str, count: int, holds_the_lock: bool = False) -> Callable[..., int]:
        """A function of `count` ints or addresses, which lets other threads run meanwhile.

        One that `holds_the_lock` of the interpreter sees to that itself, and may raise.
        """
        function: Any = _signature(count, holds_the_lock)(self.address(name))
        function.owner = self
        return function  # type: ignore[no-any-return]


@functools.cache
def _signature(count: int, holds_the_lock: bool) -> Any:
    kind = ctypes.PYFUNCTYPE if holds_the_lock else ctypes.CFUNCTYPE
    return kind(ctypes.c_int64, *[ctypes.c_int64] * count)


def address_of(array: Any) -> int:
    """Of an array that lies in one piece."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # three times as quick
    except (TypeError, ValueError):  # it is read-only, or empty
        return int(array.ctypes.data)


def build(module: Module) -> Native:
    return _build(str(module), target())


# Sweeps over seeds or learning rates ask for the same code again and again.
_build = functools.lru_cache(maxsize=16)(Native)
