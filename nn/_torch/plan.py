"""A flat graph as a PyTorch module, from a row of inputs to a row of outputs for each case."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from micrograd import Value
from micrograd.compiler.plan.simplify import simplify
from micrograd.core.op import TABLE, Op
from micrograd.tracing.capture import Traced, trace
from micrograd.tracing.steps import nodes_of

from .gates import Gates
from .groups import Group, find_groups
from .kernels import AUTOGRAD_AGREES, KERNELS
from .steps import MaskedSums, RuleStep, Step, anywhere
from .storage import INPUT, Storage


class Plan(torch.nn.Module):
    """Computes a traced graph. With `weights`, it must be differentiable.

    Of the Values that the graph closes over, those in `weights` become parameters, provided that a
    gradient can reach them: DistributedDataParallel waits for the gradient of every parameter.
    """

    def __init__(self, traced: Traced, weights: Sequence[Value] | None = None) -> None:
        super().__init__()
        graph, outside, outputs = traced.graph, traced.outside, traced.graph.outputs
        graph.outputs = outputs + nodes_of(traced.steps)
        graph, _ = simplify(graph, exact=True)
        width = len(graph.inputs) - len(outside)
        inputs, leaves = graph.inputs[:width], dict(zip(graph.inputs[width:], outside, strict=True))
        groups = list(find_groups(graph, inputs))
        gates = Gates(graph, [] if weights is None else outputs)
        self.has_shadows = any(gates.may_leak(group.nodes) for group in groups)

        storage = Storage(len(graph.ops), graph.numbers | {n: v.data for n, v in leaves.items()})
        storage.place(INPUT, np.array(inputs, dtype=np.int64), per_case=True)
        number = {weight: i for i, weight in enumerate(weights or ())}
        trained = [n for n, v in leaves.items() if v in number and n in gates.possible]
        wanted = [
            a for group in groups if gates.pass_gradients(group.nodes) for a in group.operands
        ]
        storage.place_weights(trained, [*wanted, np.array(outputs)])
        self.steps = torch.nn.ModuleList(self._step(group, gates, storage) for group in groups)
        self.output = storage.read(np.array(outputs))
        self.checks = torch.nn.ModuleList(storage.read(np.array(s.operands)) for s in traced.steps)
        self.failures = [step.error for step in traced.steps]

        for block in storage.weights:
            self.register_parameter(block.name, torch.nn.Parameter(storage.tensor(block)))
        for block in storage.constants:
            self.register_buffer(block.name, storage.tensor(block))
        self.leaves = [block.name for block in storage.weights + storage.constants]
        # For each parameter, which of `weights` it holds.
        self.holds = {
            block.name: [number[leaves[n]] for n in block.nodes.ravel().tolist()]
            for block in storage.weights
        }

    def _step(self, group: Group, gates: Gates, storage: Storage) -> Step:
        (kernel, nodes, operands), graph = group, gates.graph
        name, op = f"step_{nodes[0]}", graph.ops[nodes[0]]
        live = gates.pass_gradients(nodes)
        masked = live and self.has_shadows and gates.involve(nodes)
        by_rule = kernel not in KERNELS or (live and op not in AUTOGRAD_AGREES)
        certain = [n in gates.certain for n in nodes]
        step: Step
        if by_rule or (masked and op != "dot"):
            args = np.array([graph.args[n] for n in nodes])
            reads = [storage.read(args)]
            step = RuleStep(*_rules(graph.op(nodes[0]), args.shape[1]), name, op, reads, certain)
        else:
            reads = [storage.read(operand) for operand in operands]
            if masked:
                step = MaskedSums(name, kernel, reads, certain)
            else:
                step = Step(name, kernel, reads, detached=not live)
        storage.place(name, np.array(nodes), any(read.per_case for read in reads))
        return step

    def forward(self, x: Tensor) -> Tensor:
        blocks = {name: getattr(self, name) for name in self.leaves}
        blocks[INPUT] = x
        shadows = {k: torch.empty_like(v) for k, v in blocks.items()} if self.has_shadows else None
        for step in self.steps:
            step.run(blocks, shadows)  # type: ignore[operator]
        for check, failure in zip(self.checks, self.failures, strict=True):
            rows = torch.atleast_2d(check.of(blocks))  # type: ignore[operator,no-untyped-call]
            if anywhere(rows[:, 0] != 0):
                raise failure.filled(rows[row := int(rows[:, 0].argmax()), 1:].tolist(), row)
        output = self.output
        return output.of(blocks) if output.per_case else output.of(blocks).repeat(x.shape[0], 1)


def _rules(op: Op, count: int) -> tuple[Plan, Plan]:
    """An op's formula, and its slopes and gates, as plans of their own."""

    def formula(*inputs: Value) -> list[Any]:
        return [op(*inputs) if TABLE.get(op.name) is op else op.forward(*inputs)]

    def rule(*point: Value) -> list[Any]:
        slopes = op.partials(*point)
        gates = op.gates(*point[:-1]) if op.gates else [slope is not None for slope in slopes]
        return [x if isinstance(x, Value) else float(x or 0) for x in (*slopes, *gates)]

    return Plan(trace(formula, [0.0] * count)), Plan(trace(rule, [0.0] * (count + 1)))
