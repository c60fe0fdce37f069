"""Rebuild the tree of module calls (model, layer, neuron) from the notes on their outputs.

Where there are no notes, the tree is that of the network that neurons.py finds, if it finds one.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from ..core import graph, notes
from ..engine import Value
from . import neurons
from .text import readable


class Module:
    """What pictures need of a module, however often it was called."""

    def __init__(
        self, kind: str, parent: Module | None, weights: dict[Value, str], name: str = ""
    ) -> None:
        self.kind, self.name, self.weights = kind, name or kind, weights
        self.lineage: tuple[Module, ...] = (*parent.lineage, self) if parent else (self,)
        self.departed = False
        self.unit = 0  # the neurons of a network are numbered from 1, as in the paper

    @classmethod
    def of(cls, module: Any, parent: Module | None) -> Module:
        # A copied graph has lost its modules, and so the names of its weights.
        departed = not hasattr(module, "named_parameters")
        named = [] if departed else module.named_parameters()
        made = cls(readable(notes.describe(module).kind), parent, {w: name for name, w in named})
        made.departed = departed
        if parent and named:
            # If we call a weight w.0 and the parent calls it neurons.3.w.0, we are neurons.3.
            inner, weight = named[0]
            if (outer := parent.weights.get(weight, "")).endswith(f".{inner}"):
                made.name = as_python(outer[: -len(inner) - 1])
        return made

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
    """`made_in[node]` is the innermost call that made a node. `nodes` come inputs first.

    `firings` has the arithmetic of each call that is a neuron's.
    """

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
        found = neurons.firings(nodes)
        if not self.made_in and (layers := neurons.layers(nodes, found)):
            self._add_network(layers, nodes)
        within = Counter(self.made_in.get(firing.total) for firing in found)
        self.firings = {
            call: firing
            for firing in found
            if (call := self.made_in.get(firing.total)) and within[call] == len(call.outputs) == 1
        }
        units = dict.fromkeys(call.module for call in sorted(self.firings, key=attrgetter("began")))
        for number, module in enumerate(units if len(units) > 1 else (), 1):
            module.unit = number

    def _add_network(
        self, layers: list[list[list[neurons.Firing]]], nodes: Sequence[Value]
    ) -> None:
        """Make up the modules and calls that an `MLP` would have had."""
        clock = itertools.count()
        model = self._add_module("network", None, {}, "")
        cases = [Call(model, None, next(clock)) for _ in layers[0][0]]
        for i, members in enumerate(layers):
            layer = self._add_module("Layer", model, {}, f"layers[{i}]")
            layer_calls = [Call(layer, case, next(clock)) for case in cases]
            for j, firings in enumerate(members):
                weights = {w: f"w.{k}" for k, (w, _) in enumerate(firings[0].terms)}
                if (bias := firings[0].bias) is not None and bias is firings[-1].bias:
                    weights[bias] = "b"
                neuron = self._add_module("Neuron", layer, weights, f"neurons[{j}]")
                for firing, around in zip(firings, layer_calls, strict=True):
                    call = Call(neuron, around, next(clock))
                    self.made_in.update(dict.fromkeys(firing.made, call))
                    for v in firing.addends():  # such as the 0 that `sum` starts from
                        if v not in weights:
                            self.made_in[v] = call
                    for returning in call.lineage[0 if members is layers[-1] else 1 :]:
                        returning.outputs.append(firing.made[-1])
        # What lies between two neurons, such as an activation that is spelled out, is the model's.
        after = set(graph.moved_by(self.made_in, nodes))
        for node in reversed(nodes):
            for v in graph.inputs(node) if node in self.made_in else ():
                if v in after:
                    self.made_in.setdefault(v, self.made_in[node].lineage[0])

    def _add_module(
        self, kind: str, parent: Module | None, weights: dict[Value, str], name: str
    ) -> Module:
        module = self.modules[len(self.modules)] = Module(kind, parent, weights, name)
        for outer in module.lineage[:-1]:
            outer.weights.update(weights)
        return module

    def _enter(self, module: object, began: float, parent: Call | None) -> Call:
        identity = notes.describe(module).identity
        if (identity, began) not in self._calls:
            parent = _running_at(began, parent)
            if identity not in self.modules:
                self.modules[identity] = Module.of(module, parent.module if parent else None)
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
