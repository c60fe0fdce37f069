"""The steps of `fit` in plain Python."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextvars import copy_context
from functools import cached_property
from itertools import takewhile
from typing import Any, NoReturn

from micrograd import Value
from micrograd.core import graph
from micrograd.core.scope import is_training
from micrograd.nonfinite import diagnose

from .._dropout import never
from .._optimizers import Optimizer, Place
from .job import Job, naming_row
from .tables import Cases

FEW_ROWS = 100  # a failed step with no more rows than this is searched in full for the cause
_OUR_STEP = Optimizer.step


class DivergenceError(ArithmeticError):
    """Training produced a `nan` or `inf`. The model keeps its last finite weights."""


class EagerTrainer:
    """Builds each case's graph, calls `backward`, and lets the optimiser step."""

    def __init__(self, job: Job) -> None:
        self.job, self.context = job, copy_context()
        self.context.run(is_training.set, True)

    @cached_property
    def weights(self) -> list[Value]:
        job = self.job
        return graph.distinct([*job.model.parameters(), *getattr(job.optimizer, "params", ())])

    def run(self, until: int) -> Iterator[float]:
        """Add to the history until it has `until` epochs. Now and then, yield the epochs done."""
        job = self.job
        try:
            while job.epochs_left(until):
                place, total = job.place(), 0.0
                order, skipped = job.order(place.epoch), place.step * place.batch_size
                for start in range(skipped, len(order), place.batch_size):
                    batch = order[start : start + place.batch_size]
                    self.clear()
                    for done, loss in enumerate(self._accumulate(batch, place.epoch), start):
                        total += loss
                        yield len(job.history.loss) + done / len(order)
                    if job.first_loss is None:
                        job.first_loss = total / len(batch)
                    self._update(batch, place)
                    place = job.keeper._place
                job.record(
                    [job.reduced(total, len(order) - skipped)],
                    [self.validation_loss(job.validation)] if job.validation else [],
                    lambda _: (self.weights, list(map(graph.number, self.weights))),
                )
        finally:
            self.clear()

    def keeps_up(self, has_new_data: bool) -> bool:
        """Whether this trainer still stands for the job, after whatever a callback did."""
        vars(self).pop("weights", None)  # there may be new ones, whose gradients need clearing too
        return True

    def _accumulate(self, batch: Sequence[int], epoch: int) -> Iterator[float]:
        """Add each case's gradient to the weights', one graph at a time, and yield its loss."""
        for row in batch:
            loss = self.loss(self.job.cases, row, epoch)
            if not math.isfinite(loss.data):
                self.diverged(batch if len(batch) <= FEW_ROWS else [row], epoch)
            (loss * (1 / len(batch)) if self.job.mean else loss).backward()
            yield loss.data

    def loss(self, cases: Cases, row: int, epoch: int | None = None) -> Any:
        """The loss of a case in an epoch or, with None, when nothing is dropped."""
        draw = never if epoch is None else self.job.draws_of(epoch, row)
        with naming_row(row, cases.X.name):
            return self.context.run(self.job.case_loss, *cases.row(row), draw)

    def validation_loss(self, cases: Cases, suspects: Iterable[int] = ()) -> Any:
        """Look at the `suspects` first, to find a failure sooner."""

        def checked(row: int) -> Any:
            if not math.isfinite((loss := self.loss(cases, row)).data):
                self._fail(f"on {cases.X.name} row {row}, {diagnose(loss)}")
            return loss.data

        for row in suspects:
            checked(row)
        return self.job.reduced(sum(map(checked, range(cases.count))), cases.count)

    def clear(self) -> None:
        graph.clear_gradients(self.weights)

    def _update(self, batch: Sequence[int], place: Place) -> None:
        job, optimizer = self.job, self.job.optimizer
        if isinstance(optimizer, Optimizer) and getattr(optimizer.step, "__func__", 0) is _OUR_STEP:
            columns = optimizer._propose()
            if not all(all(map(math.isfinite, column)) for column in columns):
                self.diverged(batch, place.epoch)
            optimizer._commit(columns, steps=optimizer.steps + 1, _place=job.after(place, 1))
            return
        before = list(map(graph.number, self.weights))
        is_finite = False
        try:
            optimizer.step()
            is_finite = all(math.isfinite(w.data) for w in self.weights)
        finally:
            if not is_finite:
                graph.set_numbers(self.weights, before)
        if not is_finite:
            self.diverged(batch, place.epoch)
        job.keeper._place = job.after(place, 1)

    def diverged(self, batch: Sequence[int], epoch: int) -> NoReturn:
        """Raise the error for a step that failed, with the op where it began."""
        deadline = time.monotonic() + 2
        for row in takewhile(lambda _: time.monotonic() < deadline, batch):
            if fault := diagnose(self.loss(self.job.cases, row, epoch)):
                self._fail(f"on row {row}, {fault}")
        self._fail("a gradient or the update overflowed")

    def _fail(self, cause: str) -> NoReturn:
        raise DivergenceError(
            f"Training diverged in epoch {len(self.job.history.loss) + 1}: {cause}. The model "
            "keeps its last finite weights. Try a smaller lr, or scale the inputs and targets to "
            "about 1."
        )
