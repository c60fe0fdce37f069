"""One training run: which cases make each step, and how a step is taken in plain Python."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, NoReturn

from micrograd import Value, ops
from micrograd.core import floats, graph
from micrograd.core.reals import is_real
from micrograd.core.scope import is_training, prepared
from micrograd.nonfinite import diagnose

from .. import _losses
from .._optimizers import Optimizer
from .tables import Refusal, Table


class DivergenceError(ArithmeticError):
    """Training produced a `nan` or `inf`. The model keeps its last finite weights."""


@dataclass
class Job:
    """Everything that `fit` was asked to do, checked."""

    model: Any
    loss: Callable[[Any, Any], Any]
    optimizer: Any
    X: Table
    Y: Table
    largest_batch: float
    mean: bool
    shuffle_key: int | None
    targets_checked: bool = False

    @property
    def batch_size(self) -> int:
        return int(min(self.largest_batch, self.X.count))

    def case_loss(self, x: Any, y: Any) -> Any:
        output = prepared(self.model)(x)
        if not self.targets_checked:  # only now is the number of classes known
            self._check_targets(output)
            self.targets_checked = True
        loss = prepared(self.loss)(output, y)
        if is_real(loss) and self.has_slope_somewhere:
            return Value(loss)  # as from `0.0 if right else ...`
        if not isinstance(loss, Value):
            raise TypeError(
                f"The loss of one case must be one Value, but it is {loss!r:.60}. "
                + ("It must depend on the model's output, not on its .data." if is_real(loss) else
                   "Add its terms up with micrograd.total.")
            )  # fmt: skip
        return loss

    @cached_property
    def has_slope_somewhere(self) -> bool:
        rows = ((self.X.row(i), self.Y.row(i)) for i in range(self.X.count))
        return any(isinstance(self.loss(self.model(x), y), Value) for x, y in rows)

    def _check_targets(self, output: Any) -> None:
        loss = getattr(self.loss, "func", self.loss)
        takes_logits = loss in (_losses.cross_entropy, _losses.binary_cross_entropy)
        if takes_logits and (squash := _squashed_by(_losses.items(output))):
            raise Refusal(
                f"{loss.__name__} takes logits, but the model ends in a {squash}, which the loss "
                f"would squash again. Leave the output linear, and apply {squash} to predictions."
            )
        if loss is _losses.hinge:
            self.Y.check_each(_losses.check_sign)
        elif loss is _losses.binary_cross_entropy:
            self.Y.check_each(_losses.check_share)
        elif loss is _losses.cross_entropy and (classes := len(_losses.items(output))) > 1:
            self.Y.check_each(lambda index: floats.position(index, classes))

    def order(self, epoch: int) -> Sequence[int]:
        """The order of the cases in an epoch."""
        if self.shuffle_key is None:
            return range(self.X.count)
        keys = [self.sort_key(epoch, row) for row in range(self.X.count)]
        return [key & ROW_BITS for key in sorted(keys)]

    def sort_key(self, epoch: Any, row: Any) -> Any:
        """Random high bits (SplitMix64) above the row's number: sorting these shuffles the rows.

        It works on ints and on arrays of uint64 alike, so both paths shuffle in the same way.
        """
        word = 2**64 - 1
        z = ((self.shuffle_key + epoch * self.X.count + row) * 0x9E3779B97F4A7C15) & word
        z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & word
        z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & word
        return (z & (word - ROW_BITS)) | row

    def epoch_loss(self, total: Any) -> Any:
        return total / self.X.count if self.mean else total


ROW_BITS = 2**32 - 1
FEW_ROWS = 100  # a failed step with no more rows than this is searched in full for the cause


def _squashed_by(outputs: list[Any]) -> str | None:
    """The function that has already made probabilities of these outputs, if any."""
    rules = {graph.operation(y) if isinstance(y, Value) else None for y in outputs}
    if rules == {ops.divide} and all(
        graph.operation(graph.inputs(y)[0]) is ops.exp for y in outputs
    ):
        return "softmax"
    return "sigmoid" if rules == {ops.sigmoid} else None


@contextmanager
def naming_row(row: int) -> Iterator[None]:
    """Say which case a model or a loss refused."""
    try:
        yield
    except (ValueError, IndexError) as error:
        if type(error) not in (ValueError, IndexError):
            raise
        raise BadRow(f"X row {row}: {error}") from error


class BadRow(ValueError, IndexError):
    """A case that the model or the loss refused."""


class EagerTrainer:
    """Builds each case's graph, calls `backward`, and lets the optimiser step."""

    def __init__(self, job: Job) -> None:
        self.job, self.context = job, copy_context()
        self.context.run(is_training.set, True)
        self.weights = list({*job.model.parameters(), *getattr(job.optimizer, "params", ())})

    def run(self, losses: list[float], until: int) -> Iterator[float]:
        """Add to `losses` until there are `until` epochs. Now and then, yield the epochs done."""
        job = self.job
        try:
            for epoch in range(len(losses), until):
                order, total = job.order(epoch), 0.0
                for start in range(0, len(order), job.batch_size):
                    batch = order[start : start + job.batch_size]
                    self.clear()
                    for done, loss in enumerate(self.accumulate(batch, epoch), start):
                        total += loss
                        yield epoch + done / len(order)
                    self._update(batch, epoch)
                losses.append(job.epoch_loss(total))
        finally:
            self.clear()

    def expect_changes(self) -> None:
        """A callback is about to run."""

    def keeps_up(self, has_new_data: bool) -> bool:
        """Whether this trainer still stands for the job. Nothing here goes stale."""
        return True

    def accumulate(self, batch: Sequence[int], epoch: int) -> Iterator[float]:
        """Add each case's gradient to the weights', one graph at a time, and yield its loss."""
        for row in batch:
            loss = self._loss(row)
            if not math.isfinite(loss.data):
                self.diverged(batch if len(batch) <= FEW_ROWS else [row], epoch)
            (loss * (1 / len(batch)) if self.job.mean else loss).backward()
            yield loss.data

    def _loss(self, row: int) -> Any:
        with naming_row(row):
            return self.context.run(self.job.case_loss, self.job.X.row(row), self.job.Y.row(row))

    def clear(self) -> None:
        graph.clear_gradients(self.weights)

    def _update(self, batch: Sequence[int], epoch: int) -> None:
        optimizer = self.job.optimizer
        if isinstance(optimizer, Optimizer) and getattr(optimizer.step, "__func__", 0) is _STEP:
            columns = optimizer._propose()
            if not all(all(map(math.isfinite, column)) for column in columns):
                self.diverged(batch, epoch)
            optimizer._commit(columns, optimizer.steps + 1)
            return
        before = list(map(graph.number, self.weights))
        whole = False
        try:
            optimizer.step()
            whole = all(math.isfinite(w.data) for w in self.weights)
        finally:
            if not whole:
                graph.set_numbers(self.weights, before)
        if not whole:
            self.diverged(batch, epoch)

    def diverged(self, batch: Sequence[int], epoch: int) -> NoReturn:
        """Raise the error for a step that failed, with the op where it began."""
        cause, patience = "a gradient or the update overflowed", time.monotonic() + 2
        for row in takewhile(lambda _: time.monotonic() < patience, batch):
            if fault := diagnose(self._loss(row)):
                cause = f"on row {row}, {fault}"
                break
        raise DivergenceError(
            f"Training diverged in epoch {epoch + 1}: {cause}. The model keeps its last finite "
            "weights. Try a smaller lr, or scale the inputs and targets to about 1."
        )


_STEP = Optimizer.step
