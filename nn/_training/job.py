"""One call of `fit`: which cases make each step, what they draw, and what has happened so far."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from micrograd import Value, ops
from micrograd.core import floats, graph
from micrograd.core.reals import is_real
from micrograd.core.scope import prepared

from .. import _losses
from .._dropout import Draw, draws, never
from .._initial import Seed, generator
from .._optimizers import Optimizer, Place
from .blueprint import Blueprint
from .patience import Patience
from .tables import Cases, Refusal

ROW_BITS, _WORD = 2**32 - 1, 2**64 - 1


@dataclass
class History:
    """What happened in one call of `fit`."""

    loss: list[float] = field(default_factory=list)
    """Per epoch: the mean or sum over all cases, each taken before its batch's update."""
    compiled: bool = False
    """Whether training ran as native code."""
    validation_loss: list[float] = field(default_factory=list)
    """Per epoch: the same over the validation cases, taken after it. Empty if there are none."""

    def __repr__(self) -> str:
        last = f", last loss {self.loss[-1]:.6g}" if self.loss else ""
        last += f", validation loss {self.validation_loss[-1]:.6g}" if self.validation_loss else ""
        return f"<History of {len(self.loss)} epochs{last}, compiled={self.compiled}>"


@dataclass
class Job:
    """Everything that `fit` was asked to do, checked, and how far it has got."""

    model: Any
    loss: Callable[[Any, Any], Any]
    optimizer: Any
    blueprint: Blueprint  # of the model and the loss
    cases: Cases
    validation: Cases | None
    patience: int | None
    largest_batch: float
    mean: bool
    shuffle: bool
    seed: Seed

    def __post_init__(self) -> None:
        self.history = History()
        self.all_cases = [self.cases, self.validation] if self.validation else [self.cases]
        self.outputs: int | None = None  # how many the model gives. Then the targets are checked.
        self.first_loss: float | None = None  # per case, of the first step
        # What keeps the state of the run. With a user's optimiser, that lasts for this call only.
        is_ours = isinstance(self.optimizer, Optimizer)
        self.keeper: Any = self.optimizer if is_ours else SimpleNamespace(_place=None, _best=None)
        self.stopping: Patience | None = None
        if self.patience and self.validation:
            scoring = f"{self.blueprint.text} {getattr(self.loss, '__name__', '')} {self.mean}"
            self.stopping = Patience(self.patience, self.keeper, self.validation.checksum(scoring))
        self._rng, last = generator(self.seed), self.keeper._place
        self._key: int | None = last.key if last and self.seed is None else None

    # Where we are

    @property
    def batch_size(self) -> int:
        return int(min(self.largest_batch, self.cases.count))

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.cases.count // self.batch_size)

    def place(self) -> Place:
        """Where the optimiser left off. Half an epoch is taken up only with the same batches."""
        here = Place(self._key, 0, 0, self.cases.count, self.batch_size)
        last: Place | None = self.keeper._place
        if last is None:
            return here
        if (last.rows, last.batch_size) == (here.rows, here.batch_size):
            return last._replace(key=self._key)
        return here._replace(epoch=last.epoch + bool(last.step))

    def after(self, place: Place, steps: int) -> Place:
        epochs, step = divmod(place.step + steps, self.steps_per_epoch)
        return place._replace(key=self._key, epoch=place.epoch + epochs, step=step)

    def epochs_left(self, until: int) -> int:
        """How many are sure to run before the history has `until`, or patience runs out."""
        done = len(self.history.loss)
        return max(
            0, min(until - done, self.stopping.epochs_left(done) if self.stopping else until)
        )

    def reduced(self, total: Any, count: int) -> Any:
        return total / count if self.mean else total

    def record(
        self,
        losses: list[float],
        validation_losses: list[float],
        weights_after: Callable[[int], tuple[Any, Any]],
    ) -> None:
        """Add epochs to the history. With patience, keep the Values and numbers of the best."""
        if self.stopping:
            self.stopping.record(validation_losses, weights_after)
        self.history.validation_loss += validation_losses
        self.history.loss += losses

    # Chance. It all follows from the key and the epoch, so that a run can be taken up anywhere.

    @property
    def shuffles(self) -> bool:
        return self.shuffle and self.steps_per_epoch > 1

    def seed_of(self, epoch: Any) -> Any:
        """The seed of an epoch's first row. The other rows count on from it."""
        if self._key is None:
            self._key = self._rng.getrandbits(62)
        return self._key + epoch * self.cases.count

    def order(self, epoch: int) -> Sequence[int]:
        """The order of the cases in an epoch."""
        if not self.shuffles:
            return range(self.cases.count)
        keys = [self.sort_key(epoch, row) for row in range(self.cases.count)]
        return [key & ROW_BITS for key in sorted(keys)]

    def sort_key(self, epoch: Any, row: Any) -> Any:
        """Random high bits above the row's number: sorting these shuffles the rows."""
        return (_scrambled(self.seed_of(epoch) + row) & (_WORD - ROW_BITS)) | row

    def draws_of(self, epoch: int, row: int) -> Draw:
        """What Dropout draws, one number after another, for one case in one epoch."""

        def draw(i: int) -> Any:
            return (_scrambled(_scrambled(self.seed_of(epoch) + row) + i) >> 11) * 2.0**-53

        return map(draw, itertools.count()).__next__

    # One case

    def case_loss(self, x: Any, y: Any, draw: Draw) -> Any:
        """It sets `draws` for good, so run it in a context of its own."""
        draws.set(draw)
        output = prepared(self.model)(x)
        if self.outputs is None:
            self._check_output(output)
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

    def loss_given(self, x: Any, y: Any, drawn: list[Any]) -> Any:
        return self.case_loss(x, y, iter(drawn).__next__)

    @cached_property
    def has_slope_somewhere(self) -> bool:
        (context := copy_context()).run(draws.set, never)
        rows = map(self.cases.row, range(self.cases.count))
        return any(isinstance(self.loss(context.run(self.model, x), y), Value) for x, y in rows)

    def _check_output(self, output: Any) -> None:
        loss = getattr(self.loss, "func", self.loss)
        takes_logits = loss in (_losses.cross_entropy, _losses.binary_cross_entropy)
        logits = _losses.items(output) if takes_logits else []
        if squash := _squashed_by(logits):
            raise Refusal(
                f"{loss.__name__} takes logits, but the model ends in a {squash}, which the loss "
                f"would squash again. Leave the output linear, and apply {squash} to predictions."
            )
        self.check_targets(len(logits))

    def check_targets(self, outputs: int) -> None:
        loss = getattr(self.loss, "func", self.loss)
        # Rows of other lengths might have other numbers of classes.
        has_classes = outputs > 1 and len({x for c in self.all_cases for x in c.X.sizes}) == 1
        for cases in self.all_cases:
            if loss is _losses.hinge:
                cases.Y.check_each(_losses.check_sign)
            elif loss is _losses.binary_cross_entropy:
                cases.Y.check_each(_losses.check_share)
            elif loss is _losses.cross_entropy and has_classes:
                cases.Y.check_each(lambda index: floats.position(index, outputs))
        self.outputs = outputs


def _scrambled(z: Any) -> Any:
    """SplitMix64. It works on ints and on arrays of uint64 alike, so both paths shuffle alike."""
    z = (z * 0x9E3779B97F4A7C15) & _WORD
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & _WORD
    return ((z ^ (z >> 27)) * 0x94D049BB133111EB) & _WORD


def _squashed_by(outputs: list[Any]) -> str | None:
    """The function that has already made probabilities of these outputs, if any."""
    rules = {graph.operation(y) if isinstance(y, Value) else None for y in outputs}
    if rules == {ops.divide} and all(
        graph.operation(graph.inputs(y)[0]) is ops.exp for y in outputs
    ):
        return "softmax"
    return "sigmoid" if rules == {ops.sigmoid} else None


@contextmanager
def naming_row(row: int, table: str = "X") -> Iterator[None]:
    """Say which case a model or a loss refused."""
    try:
        yield
    except (ValueError, IndexError) as error:
        if type(error) not in (ValueError, IndexError):
            raise
        raise BadRow(f"{table} row {row}: {error}") from error


class BadRow(ValueError, IndexError):
    """A case that the model or the loss refused."""
