"""The compiled path of `fit` and `predict`: trace one case, then let native code run them all."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from micrograd import Value
from micrograd.compiler.arguments import Array
from micrograd.compiler.program import Program
from micrograd.compiler.runtime.descent import Descent
from micrograd.compiler.runtime.mapping import Mapper
from micrograd.core import graph, scope
from micrograd.core.clock import now
from micrograd.derivatives import sweeps, trees
from micrograd.tracing.capture import trace
from micrograd.tracing.flat import Graph
from micrograd.tracing.purity import fingerprint

from .eager import FEW_ROWS, ROW_BITS, EagerTrainer, Job, naming_row
from .purity import Attributes, check_leaves, is_ours, trace_model
from .tables import Table

_PAUSE = 0.1  # seconds in native code between looks at the progress bar and Ctrl-C
_MOST_ROWS = 1 << 18  # of shuffled order, made ahead of time


class NativeTrainer:
    """Does what `EagerTrainer` does, many steps to a native call."""

    def __init__(self, job: Job) -> None:
        self.job, self.optimizer = job, job.optimizer
        self.tables = [job.X.matrix(), job.Y.matrix()]
        self.case, self.fixed = _trace_case(job)
        self.codes: dict[tuple[bool, bool], Descent] = {}
        self.exact = False
        self.weights, self.eager = list(self.optimizer.params), EagerTrainer(job)
        self.as_traced: tuple[Attributes, list[Any] | None] | None = None
        self.stride = 1  # steps to a call

    def expect_changes(self) -> None:
        if self.as_traced is None:
            job = self.job
            is_plain = is_ours(job.model, job.loss)  # then no code of the user's can be involved
            self.as_traced = Attributes([job.model, job.loss]), None if is_plain else _outline(job)

    def keeps_up(self, has_new_data: bool) -> bool:
        """Whether the trace still stands for the job, after whatever a callback did."""
        assert self.as_traced
        job, (attributes, outline) = self.job, self.as_traced
        for table, source in zip(self.tables, (job.X, job.Y), strict=True) if has_new_data else ():
            if table.shape != (matrix := source.matrix()).shape:
                return False
            table[:] = matrix
        if self.weights != self.optimizer.params or attributes.first_change():
            return False
        return is_ours() if outline is None else outline == _outline(job)

    def _code(self) -> Descent:
        key = self.exact, bool(getattr(self.optimizer, "momentum", 0))  # the rule's one branch
        if key not in self.codes:
            job, rule = self.job, _trace_rule(self.optimizer)
            self.codes[key] = Descent(
                self.case, rule, self.tables, job.batch_size, job.mean, self.exact
            )
        return self.codes[key]

    def run(self, losses: list[float], until: int) -> Iterator[float]:
        """Add to `losses` until there are `until` epochs. Now and then, yield the epochs done."""
        job, optimizer = self.job, self.optimizer
        per_epoch = -(-job.X.count // job.batch_size)
        settings, fixed = optimizer._settings(), list(map(graph.number, self.fixed))
        # The weights and memories, and the number of steps, after the last whole step.
        whole = (
            np.array([list(map(graph.number, optimizer.params)), *optimizer.memory]),
            optimizer.steps,
        )
        try:
            while len(losses) < until:
                first = len(losses)
                epochs = min(until - first, max(1, _MOST_ROWS // job.X.count))
                order, totals, done = self._order(first, epochs), np.zeros(epochs), 0
                while done < epochs * per_epoch:
                    wanted = min(self.stride, epochs * per_epoch - done)
                    whole, taken = self._advance(
                        whole, (fixed, settings), order, totals, done, wanted
                    )
                    done += taken
                    losses += job.epoch_loss(
                        totals[len(losses) - first : done // per_epoch]
                    ).tolist()
                    if taken < wanted and self._code().gates_dropped:
                        self.exact = True
                    elif taken < wanted:
                        self._commit(whole)
                        epoch, start = len(losses), done % per_epoch * job.batch_size
                        batch = self._order(epoch, 1).ravel()[start : start + job.batch_size]
                        self.eager.diverged(self._suspects(batch), epoch)
                    yield first + done / per_epoch
        finally:
            self._commit(whole)

    def _advance(
        self,
        whole: tuple[Array, int],
        constants: tuple[Sequence[float], Sequence[float]],
        order: Any,
        totals: Array,
        done: int,
        wanted: int,
    ) -> tuple[tuple[Array, int], int]:
        """Take up to `wanted` steps. Gives the state after the last whole one, and their number."""
        code, (state, steps), (fixed, settings) = self._code(), whole, constants
        code.write(state, fixed, steps, settings)
        began = time.perf_counter()
        taken = code.run(order, totals, done, wanted)
        pace = (time.perf_counter() - began) / max(taken, 1)
        self.stride = max(1, min(int(_PAUSE / pace), 1000 * self.stride))
        if taken < wanted:  # the failed step spoilt the weights, so go again and stop before it
            code.write(state, fixed, steps, settings)
            code.run(order, totals.copy(), done, taken)
        return (code.read(), steps + taken), taken

    def _commit(self, whole: tuple[Array, int]) -> None:
        self.optimizer._commit(whole[0].tolist(), whole[1])
        self.eager.clear()

    def _suspects(self, batch: Any) -> list[int]:
        """The rows of a failed step, but of a large one only those whose loss is not finite."""
        if len(batch) > FEW_ROWS:
            losses = self.case.copy()
            losses.outputs = losses.outputs[:1]
            cuts = np.cumsum([2, *[table.shape[1] for table in self.tables]])
            mapper = Mapper(
                losses, [losses.inputs[a:b] for a, b in pairwise(cuts)], [1], exact=False
            )
            shared = [1.0, 1.0, *list(map(graph.number, self.weights + self.fixed))]
            (found,), _ = mapper([table[batch] for table in self.tables], [shared])
            bad = ~np.isfinite(found[:, 0])
            batch = batch[bad] if bad.any() else batch
        return batch.tolist()  # type: ignore[no-any-return]

    def _order(self, first: int, epochs: int) -> Any:
        job = self.job
        rows = np.arange(job.X.count, dtype=np.uint64)
        if job.shuffle_key is None:
            return rows if job.batch_size == job.X.count else np.tile(rows, epochs)
        keys = job.sort_key(np.arange(first, first + epochs, dtype=np.uint64)[:, None], rows)
        keys.sort()
        return keys & ROW_BITS


def _case_loss(job: Job, x: Any, y: Any) -> Any:
    with naming_row(0):
        if is_ours(job.model, job.loss):
            return job.case_loss(x, y)
        return scope.current().call(job.case_loss, x, y)


def _outline(job: Job) -> list[Any]:
    """What the model and the loss do to a case now. It costs far less than the gradient's trace."""
    outline: list[Any] = []

    def case(x: Any, y: Any) -> float:
        inputs, began = trees.flatten([x, y], "The case")[0], now()
        inside: Any = scope.current()
        outline[:] = fingerprint(job.case_loss(x, y), began, inside.recorder.blocks[0], inputs)
        return 0.0

    trace(case, [job.X.first, job.Y.first])
    return outline


def _trace_case(job: Job) -> tuple[Graph, list[Value]]:
    """The graph of one case's loss and gradients, and the Values in it that are not trained."""
    weights = job.optimizer.params

    def case(present: Value, factor: Value, x: Any, y: Any) -> list[Any]:
        began = now()
        loss = _case_loss(job, x, y)
        nodes = graph.moved_by(weights, graph.made_since(began, [loss])[0])
        return [loss * present, *sweeps.pull_values(nodes, [(loss, factor)], weights)]

    examples = [1.0, 1.0, job.X.first, job.Y.first]
    traced = trace_model(job.model, case, examples, weights=weights)
    flat, fixed = (
        traced.with_alarm() if traced.steps else traced.graph,
        traced.outside[len(weights) :],
    )
    check_leaves(fixed)
    if traced.steps:  # a check that fails makes the loss nan, and the eager path then raises it
        flat.outputs[0] = flat.node("add", flat.outputs[0], flat.outputs.pop())
    return flat, fixed


def _trace_rule(optimizer: Any) -> Graph:
    def step(controls: list[Value], own: list[Value]) -> Any:
        return optimizer._rule(*controls)(*own)

    return trace(step, [[1.0, *optimizer._settings()], [1.0] * (2 + len(optimizer.memory))]).graph


def predict(model: Any, inputs: Table) -> list[Any]:
    with naming_row(0):
        traced = trace_model(
            model, (lambda x: model(x)) if is_ours(model) else model, [inputs.first]
        )
    form = traced.result_form
    row_form, result_form = ((list, (None,) * trees.size(f)) for f in (inputs.form, form))
    program = Program(traced._replace(form=(tuple, (row_form,)), result_form=result_form))
    try:
        rows = program.map(inputs.matrix())
    except Exception as error:
        if (row := getattr(error, "row", None)) is not None:
            with naming_row(row):
                model(inputs.row(row))  # raises it as the eager path does
        raise
    if form is None or form[0] == trees.ARRAY or form == result_form:
        return rows.reshape(len(rows), *trees.shape_of(form) or ()).tolist()  # type: ignore[no-any-return]
    return [trees.unflatten(form, row) for row in rows.tolist()]
