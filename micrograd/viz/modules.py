"""Rebuild the tree of module calls (model, layer, neuron) from the notes on their outputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..core import graph, notes
from ..engine import Value
from .text import readable


class Module:
    """What pictures need of a module, however often it was called."""

    def __init__(self, module: Any, parent: Module | None) -> None:
        self.kind = readable(notes.describe(module).kind)
        self.lineage: tuple[Module, ...] = (*parent.lineage, self) if parent else (self,)
        # A copied graph has lost its modules, and so the names of its weights.
        self.departed = not hasattr(module, "named_parameters")
        named = [] if self.departed else module.named_parameters()
        self.weights: dict[Value, str] = {weight: name for name, weight in named}
        self.name = self.kind
        if parent and named:
            # If we call a weight w.0 and the parent calls it neurons.3.w.0, we are neurons.3.
            inner, weight = named[0]
            if (outer := parent.weights.get(weight, "")).endswith(f".{inner}"):
                self.name = as_python(outer[: -len(inner) - 1])

    @property
    def path(self) -> str:
        return ".".join(module.name for module in self.lineage[1:]) or self.name


class Call:
    """One call of a module. `lineage` runs from the outermost call around it down to itself."""

    def __init__(self, module: Module, parent: Call | None, began: float) -> None:
        self.module, self.parent, self.began = module, parent, began
        self.lineage: tuple[Call, ...] = (*parent.lineage, self) if parent else (self,)
        self.outputs: list[Value] = []


class CallTree:
    """`made_in[node]` is the innermost call that made a node. `nodes` come inputs first."""

    def __init__(self, nodes: Sequence[Value]) -> None:
        self.made_in: dict[Value, Call] = {}
        self.modules: dict[int, Module] = {}
        self._calls: dict[tuple[int, float], Call] = {}
        for node in reversed(nodes):
            call = self.made_in.get(node)
            for module, began in notes.returned(node):
                call = self.made_in[node] = self._enter(module, began, call)
                call.outputs.append(node)
            if call:
                self._claim_inputs(node, call)

    def _enter(self, module: object, began: float, parent: Call | None) -> Call:
        identity = notes.describe(module).identity
        if (identity, began) not in self._calls:
            parent = _running_at(began, parent)
            if identity not in self.modules:
                self.modules[identity] = Module(module, parent.module if parent else None)
            if parent and parent.module is self.modules[identity]:  # super().__call__(x)
                return parent
            self._calls[identity, began] = Call(self.modules[identity], parent, began)
        return self._calls[identity, began]

    def _claim_inputs(self, node: Value, call: Call) -> None:
        began = call.lineage[0].began
        for v in graph.inputs(node):
            if graph.birth(v) > began and (around := _running_at(graph.birth(v), call)):
                known = self.made_in.get(v)
                if known is None or known.began < around.began:
                    self.made_in[v] = around

    def owners(self) -> dict[Value, Module]:
        """For each weight, the innermost module that lists it."""
        inward = sorted(self.modules.values(), key=lambda module: len(module.lineage))
        return {weight: module for module in inward for weight in module.weights}


def _running_at(time: float, call: Call | None) -> Call | None:
    while call and call.began > time:
        call = call.parent
    return call


def as_python(name: str) -> str:
    """layers.0.b as layers[0].b"""
    return re.sub(r"\.(\d+)\b", r"[\1]", readable(name))
