"""The compiled path of `fit` and `predict`: trace one case, then let native code run them all."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from micrograd import Value, graph, sweeps, trees
from micrograd.compiler import columns
from micrograd.compiler.columns import Array
from micrograd.compiler.descent import Descent
from micrograd.compiler.flat import Graph
from micrograd.compiler.mapping import Mapper
from micrograd.compiler.program import BadIndex, Program, trace
from micrograd.compiler.trace import capture
from micrograd.tracing import Input, tracing

from ._data import Table
from ._purity import check_leaves, watching
from ._snapshots import Snapshot
from ._training import FEW_ROWS, ROW_BITS, EagerTrainer, Job, naming_row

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
        self.snapshot: Snapshot | None = None
        self.stride = 1  # steps to a call

    def keeps_up_with(self, callback: Callable[[], object]) -> tuple[object, bool]:
        """Run a callback. Gives its result, and whether the trace still stands for the model."""
        job = self.job
        self.snapshot = self.snapshot or Snapshot(model=job.model, loss=job.loss)
        result = callback()
        for table, source in zip(self.tables, (job.X, job.Y), strict=True):
            if source.may_have_changed():  # the callback may have added noise, say
                table[:] = source.matrix()
        return result, self.weights == self.optimizer.params and not any(self.snapshot.changes())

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
        settings, fixed = optimizer._settings(), [v._data for v in self.fixed]
        # The weights and memories, and the number of steps, after the last whole step.
        whole = np.array([[p._data for p in optimizer.params], *optimizer.memory]), optimizer.steps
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
                    if taken < wanted and self._code().hopeful:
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
            shared = [1.0, 1.0, *[v._data for v in self.weights + self.fixed]]
            (found,), _ = mapper([table[batch] for table in self.tables], shared)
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


def _trace_case(job: Job) -> tuple[Graph, list[Value]]:
    """The graph of one case's loss and gradients, and the Values in it that are not trained."""
    weights = job.optimizer.params
    present, factor = Value(1.0), Value(1.0)
    x, y = ([Input(v) for v in trees.flatten(t.first, t.name)[0]] for t in (job.X, job.Y))
    with watching(model=job.model, loss=job.loss), tracing() as traced:
        with naming_row(0):
            loss = job.case_loss(trees.unflatten(job.X.form, x), trees.unflatten(job.Y.form, y))
        moving, nodes = set(weights), []
        for node in graph.walk([loss], stop=lambda v: v._born < traced.began):
            if node._born > traced.began and not moving.isdisjoint(graph.inputs(node)):
                moving.add(node)
                nodes.append(node)
        results = [loss * present, *sweeps.pull_values(nodes, [(loss, factor)], weights)]
    flat, fixed, checked = capture(traced, [present, factor, *x, *y, *weights], results)
    check_leaves(fixed)
    if checked:  # a bad index makes the loss nan, which stops the run; the eager path then names it
        alarm = flat.outputs.pop()
        flat.outputs[0] = flat.node("add", flat.outputs[0], alarm)
    return flat, fixed


def _trace_rule(optimizer: Any) -> Graph:
    controls = [Value(x) for x in (1.0, *optimizer._settings())]
    own = [Value(1.0) for _ in range(2 + len(optimizer.memory))]
    with tracing() as traced:
        results = optimizer._rule(*controls)(*own)
    return capture(traced, controls + own, results).graph


def predict(model: Any, inputs: Table) -> list[Any]:
    with watching(model=model), naming_row(0):
        captured, _, form = trace(
            lambda row: model(trees.unflatten(inputs.form, row)),
            [trees.flatten(inputs.first, "X")[0]],
        )
    row_form, result_form = ((list, (None,) * trees.size(f)) for f in (inputs.form, form))
    try:
        rows = Program(captured, (tuple, (row_form,)), result_form).map(inputs.matrix())
    except BadIndex as error:
        row, problem = error.args
        with naming_row(row):
            raise IndexError(problem) from None
    if form is None or form[0] == trees.ARRAY or form == result_form:
        return rows.reshape(len(rows), *columns.shape_of(form) or ()).tolist()  # type: ignore[no-any-return]
    return [trees.unflatten(form, row) for row in rows.tolist()]
