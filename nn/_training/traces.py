"""Trace a model for one shape of case, unless one that does exactly the same was traced before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from micrograd import Value
from micrograd.compiler.runtime.batches import Case
from micrograd.core import graph
from micrograd.core.clock import now
from micrograd.derivatives import sweeps, trees
from micrograd.tracing.capture import trace
from micrograd.tracing.flat import Graph

from .cache import cached, size_of
from .job import Job
from .purity import check_leaves, checked_call, outline, trace_model


@dataclass(eq=False)
class TracedCase:
    case: Case
    fixed: list[Any]  # the Values that are not trained or, in a blueprint of ours, their positions
    outputs: Any  # for `Job.check_targets`

    def fixed_values(self, job: Job) -> list[Value]:
        return [x if isinstance(x, Value) else job.blueprint.values[x] for x in self.fixed]


def key_of_case(job: Job, x: Any, y: Any) -> tuple[Any, ...]:
    """Equal for two jobs and cases if one trace stands for both."""
    blueprint, weights = job.blueprint, job.optimizer.params
    if not blueprint.is_ours:
        return "their case", *outline(job.model, job.case_loss, [x, y], weights)
    return "case", blueprint.text, trees.flatten([x, y], "")[1], blueprint.positions(weights)


def trace_case(job: Job, x: Any, y: Any, key: tuple[Any, ...]) -> TracedCase:
    """The graph of one case's loss and gradients."""
    found = cached(key, lambda: _trace_case(job, x, y, key), lambda made: size_of(made.case.graph))
    if job.outputs is None:
        job.check_targets(found.outputs)
    return found


def _trace_case(job: Job, x: Any, y: Any, key: tuple[Any, ...]) -> TracedCase:
    weights, is_ours = job.optimizer.params, job.blueprint.is_ours
    if is_ours:
        job.outputs = None  # so that it is this case's number that is kept
        drops = "Dropout" in job.blueprint.text
        drawn = outline(job.model, job.case_loss, [x, y])[0] if drops else 0
    else:
        drawn = key[1]

    def case(present: Value, factor: Value, *args: Any) -> list[Any]:
        began = now()
        loss = checked_call(job.loss_given, args, is_ours)
        nodes = graph.moved_by(weights, graph.made_since(began, [loss])[0])
        return [loss * present, *sweeps.pull_values(nodes, [(loss, factor)], weights)]

    examples = [1.0, 1.0, x, y, [1.0] * drawn]
    traced = trace_model(job.model, case, examples, weights=weights)
    flat = traced.with_alarm() if traced.steps else traced.graph
    check_leaves(fixed := traced.outside[len(weights) :])
    if traced.steps:  # a check that fails makes the loss nan, and the eager path then raises it
        flat.outputs[0] = flat.node("add", flat.outputs[0], flat.outputs.pop())
    widths = tuple(map(trees.size, traced.form[1][2:4]))
    return TracedCase(
        Case(flat, widths, drawn, len(weights)),
        job.blueprint.positions(fixed) if is_ours else fixed,
        job.outputs,
    )


def trace_rule(optimizer: Any, in_use: Sequence[bool]) -> Graph:
    """The graph of its rule, with a plain 0 for each setting that is not in use."""

    def step(controls: list[Value], own: list[Value]) -> Any:
        settings = [x if used else 0.0 for x, used in zip(controls[1:], in_use, strict=True)]
        return optimizer._rule(controls[0], *settings)(*own)

    return trace(step, [[0.5] * (1 + len(in_use)), [1.0] * (2 + len(optimizer.memory))]).graph
