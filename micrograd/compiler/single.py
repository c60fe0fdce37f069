"""Run a graph on one set of inputs. Here the vectors run along alike nodes, not along cases."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .. import trees
from . import entry, native
from .columns import Array
from .flat import Graph
from .ir import Module
from .layout import Layout
from .schedule import Schedule
from .simplify import simplify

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
        graph, self.hopeful = simplify(source, exact)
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
            entry.Entry(module).emit(forms, addresses, end, self.hopeful or checked)
        self.native = native.build(module)
        self.run, self.tape_address = self.native.function("run", 2), self.ints.ctypes.data

    def __call__(self, inputs: ArrayLike) -> Array:
        try:
            memory, address = self.memories.pop()
        except IndexError:
            memory = self.layout.allocate()[0]
            address = memory.ctypes.data
        memory[: self.count] = inputs  # with no lanes and no twins, the inputs come first
        self.run(address, self.tape_address)
        results = memory[self.outputs]
        self.memories.append((memory, address))
        return results
