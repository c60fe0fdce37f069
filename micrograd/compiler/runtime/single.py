"""Run a graph on one set of inputs. Here the vectors run along alike nodes, not along cases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...derivatives import trees
from ...tracing.flat import Graph
from ..arguments import Array
from ..codegen import entry
from ..codegen.ir import Module
from ..plan.layout import Layout
from ..plan.schedule import Schedule
from ..plan.simplify import simplify
from . import native

_QUICK = 100_000  # cycles. A longer call lets go of the interpreter's lock while it runs.


class Single:
    """Native code for `graph`, and a quick entry if the `forms` of arguments and result allow."""

    def __init__(
        self,
        source: Graph,
        exact: bool,
        forms: tuple[trees.Form, trees.Form] | None = None,
        checked: bool = False,
    ) -> None:
        graph, self.gates_dropped = simplify(source, exact)
        self.layout = layout = Layout(Schedule(graph, ()), 1, native.target().registers)
        self.count, self.outputs = len(graph.inputs), layout.addresses(graph.outputs)
        self.ints = layout.tape.array()
        self.memories: list[tuple[Array, int]] = []  # one for each call under way

        module, end = Module(), len(layout.tape.ints)
        layout.tape.shared = False
        layout.tape.emit(module)
        f = module.function("run", "void", "double*", "i32*", public=True)
        f.call("play", "void", *f.arguments, 0, end, f.arguments[1])
        self.has_entry = bool(forms and entry.suits(*forms) and layout.tape.work < _QUICK)
        if forms and self.has_entry:
            addresses = layout.addresses(graph.inputs).tolist(), self.outputs.tolist()
            entry.Entry(module).emit(forms, addresses, end, self.gates_dropped or checked)
        self.native = native.build(module)
        self.run, self.tape_address = self.native.function("run", 2), self.ints.ctypes.data

    def __call__(self, parts: Sequence[Any]) -> Array:
        inputs = parts[0] if len(parts) == 1 else np.concatenate([[], *parts], dtype=float)
        try:
            memory, address = self.memories.pop()
        except IndexError:
            memory = self.layout.allocate()[0]
            address = memory.ctypes.data
        memory[: self.count] = inputs  # with no lanes and no weights, the inputs come first
        self.run(address, self.tape_address)
        results = memory[self.outputs]
        self.memories.append((memory, address))
        return results
