"""Run a graph on one set of inputs. Here the vectors run along alike nodes, not along cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from ...tracing.flat import Graph
from ..arguments import Array
from ..codegen import entry
from ..codegen.ir import Module, Pointer, Reg
from ..plan.layout import Layout
from ..plan.schedule import Schedule
from ..plan.simplify import simplify
from . import native

_QUICK = 100_000  # cycles. A longer call lets go of the interpreter's lock while it runs.
_MANY = 30  # kernels


@dataclass
class _Built:
    owner: native.Native
    address: int


_kernels: WeakValueDictionary[Any, _Built] = WeakValueDictionary()
"""Those of the large programs that are alive. Programs for inputs of other lengths share many."""


class Single:
    """Native code for `graph`, and a quick entry if the `forms` of arguments and result allow."""

    def __init__(
        self,
        source: Graph,
        exact: bool,
        forms: entry.Forms | None = None,
        checked: bool = False,
    ) -> None:
        graph, self.gates_dropped = simplify(source, exact)
        layout = Layout(Schedule(graph, ()), 1, native.target().registers)
        self.outputs = layout.addresses(graph.outputs)
        self._allocate, self.blocks = layout.allocator(), layout.blocks
        self.ints = layout.tape.array()
        self.memories: list[tuple[Array, int]] = []  # one for each call under way

        module, end = Module(), len(layout.tape.ints)
        layout.tape.shared = False
        cpu, kernels = native.target(), layout.tape.kernels
        shared = kernels if len(kernels) > _MANY else {}
        self.kernels = {k: found for k in shared if (found := _kernels.get((k, cpu)))}
        layout.tape.emit(module, {k: found.address for k, found in self.kernels.items()})
        f = module.function("run", "void", "double*", "i32*", "i64", "i64", public=True)
        f.call("play", "void", *f.arguments, f.arguments[1])
        is_quick = layout.tape.work < _QUICK and not layout.blocks
        self.has_entry, self.end = bool(forms and entry.suits(*forms) and is_quick), end
        if forms and self.has_entry:
            addresses = layout.addresses(graph.inputs).tolist(), self.outputs.tolist()

            def play(memory: Pointer, ints: Pointer) -> Reg:
                return memory.f.call("play", "void", memory, ints, 0, end, ints)

            entry.Entry(module).emit(forms, addresses, play, self.gates_dropped or checked)
        self.native = native.build(module)
        for kernel in shared.keys() - self.kernels.keys():
            address = self.native.address(f"kernel{kernels[kernel]}")
            self.kernels[kernel] = _kernels[kernel, cpu] = _Built(self.native, address)
        self.run, self.tape_address = self.native.function("run", 4), self.ints.ctypes.data

    def new_memory(self) -> Array:
        return self._allocate(1)[0]  # type: ignore[no-any-return]

    def __call__(self, parts: Sequence[Any], row: int | None = None) -> Array:
        try:
            memory, address = self.memories.pop()
        except IndexError:
            memory = self.new_memory()
            address = memory.ctypes.data
        start = place = 0
        for part in parts:  # with no lanes and no weights, the inputs come first
            memory[start : (start := start + len(part))] = part
        for block in self.blocks:
            self.run(address, self.tape_address, place, place := block.place)
            block.op.write(memory, block.inputs, block.picks, block.start)
        self.run(address, self.tape_address, place, self.end)
        results = memory.take(self.outputs)
        self.memories.append((memory, address))
        return results
