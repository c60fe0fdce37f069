"""`fit`: check what was asked, and run it on the eager or the compiled path."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing, nullcontext
from types import FunctionType
from typing import Any

from micrograd.core import graph
from micrograd.core.reals import is_a

from .._holdings import COLUMNS, search
from .._initial import Seed
from .._layers import as_count
from .._module import Module, assign, check_model
from .._optimizers import Optimizer
from . import choice
from .blueprint import Blueprint, is_our_optimizer
from .eager import EagerTrainer
from .job import BadRow, History, Job
from .predict import check_inputs, fitted_columns
from .progress import Progress, warn_if_far_worse
from .tables import Cases, Table


def fit(
    model: Any,
    X: Any,
    Y: Any,
    *,
    loss: Callable[[Any, Any], Any],
    optimizer: Any,
    epochs: int,
    batch_size: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    reduction: str = "mean",
    shuffle: bool = True,
    seed: Seed = None,
    callback: Callable[[History], object] | None = None,
    progress: bool | None = None,
    compiled: bool | None = None,
) -> History:
    """Train `model` on the cases in X and Y, which are lists, arrays or data frames.

    - `batch_size=None` accumulates the gradient over all cases; 1 updates after each.
    - `validation=(X, Y)` is more cases, whose loss is measured after each epoch.
    - `patience=N` stops after N epochs with no new low in that. The model gets its best weights.
    - `reduction` is "mean" or "sum", over the cases of a batch.
    - `seed` fixes the shuffling and the dropping. Both carry on where the optimiser left off.
    - `callback(history)` runs after each epoch. It may set `optimizer.lr`, or return True to stop.
    - `progress=None` shows a bar on a terminal or in a notebook only.
    - `compiled=None` runs native code if everything is built from this library's parts and the job
      is large enough. `compiled=True` promises that your own model and loss are pure functions.
    """
    epochs = as_count(epochs, "epochs", least=0)
    blueprint = Blueprint((model, loss))
    _check_parts(model, loss, optimizer, callback, blueprint)
    if isinstance(model, Module) and not blueprint.is_ours:
        _check_for_strays(model, getattr(optimizer, "params", ()))
    if reduction not in ("mean", "sum"):
        raise ValueError(f'reduction is "mean" or "sum", not {reduction!r:.40}')
    if patience is not None and validation is None:
        raise ValueError("patience watches the validation loss, so pass validation=(X, Y) too")
    job = Job(
        model,
        loss,
        optimizer,
        blueprint,
        *_read(model, X, Y, validation, as_lists=blueprint.is_ours),
        patience=None if patience is None else as_count(patience, "patience"),
        largest_batch=math.inf if batch_size is None else as_count(batch_size, "batch_size"),
        mean=reduction == "mean",
        shuffle=shuffle,
        seed=seed,
    )
    _check_tables(job)
    trainer, advice = _trainer(job, epochs, choice.checked(compiled))
    history, start = job.history, _Start(model, optimizer)
    if not job.stopping:
        job.keeper._best = None
    try:
        with Progress(epochs, history, progress, advice) as bar, job.stopping or nullcontext():
            while job.epochs_left(epochs):
                with closing(trainer.run(len(history.loss) + 1 if callback else epochs)) as run:
                    for done in run:
                        bar.show(done)
                if callback:
                    _remember_columns(job)  # it may predict, or save
                    stop = callback(history)
                    if stop is True or (is_a(stop, "numpy", "bool_") and stop):
                        break
                    has_new_data = _refresh(job)
                    if job.epochs_left(epochs) and not trainer.keeps_up(has_new_data):
                        trainer, _ = _trainer(job, epochs - len(history.loss), compiled)
    except BadRow:
        if not history.loss:  # only running a case could show that it was bad
            start.restore()
        raise
    finally:
        if history.loss:
            _remember_columns(job)
    undone = job.stopping.restore_the_best(len(history.loss) < epochs) if job.stopping else 0
    warn_if_far_worse(job, undone, start.weights, start.numbers)
    return history


def _trainer(job: Job, epochs: int, compiled: bool | None) -> tuple[Any, str]:
    """What will run the job, and advice for the user if that is slow."""
    wanted, advice = compiled, ""
    is_ours = is_our_optimizer(job.optimizer)
    if compiled is None and not is_ours:
        advice = "with nn.SGD or nn.Adam for an optimiser, it could be far faster"
    elif compiled is None:
        epochs += job.place().epoch  # a run that is resumed takes the path of the whole run
        wanted, advice = choice.for_fit(job, epochs)
    elif compiled and not is_ours:
        raise TypeError("compiled=True needs nn.SGD or nn.Adam. For your own, leave it out.")
    trainer: Any = EagerTrainer(job)
    try:
        trainer = choice.native().NativeTrainer(job) if wanted else trainer
    except choice.excused(compiled, job.blueprint) as error:
        advice = str(error).removeprefix("Cannot compile: ").rstrip(".")
    job.history.compiled = not isinstance(trainer, EagerTrainer)
    return trainer, advice


def _read(model: Any, X: Any, Y: Any, more: Any, as_lists: bool) -> tuple[Cases, Cases | None]:
    fitted = fitted_columns(model)
    cases = Cases(Table(X, "X", fitted, as_lists, selects=False), Table(Y, "Y", fitted, as_lists))
    if more is None:
        return cases, None
    if not isinstance(more, (tuple, list)) or len(more) != 2:
        raise TypeError(
            f"validation is a pair (X, Y) of cases that are not trained on, not {more!r:.40}. "
            "scikit-learn's train_test_split sets some aside."
        )
    fitted = {**(fitted or {}), **_columns_of(cases)}
    X, Y = (Table(more[i], f"validation {name}", fitted, as_lists) for i, name in enumerate("XY"))
    return cases, Cases(X, Y)


def _refresh(job: Job) -> bool:
    """Read the tables again, and say whether a callback has changed one."""
    changes = [table.refresh() for cases in job.all_cases for table in (cases.X, cases.Y)]
    if any(changes):
        _check_tables(job)
        job.outputs = None
    return any(changes)


def _columns_of(cases: Cases) -> dict[str, list[str]]:
    return {t.name: list(map(str, t.columns)) for t in (cases.X, cases.Y) if t.columns}


def _remember_columns(job: Job) -> None:
    if (found := _columns_of(job.cases)) and isinstance(job.model, Module):
        vars(job.model)[COLUMNS] = {**(job.model._fitted_columns or {}), **found}


def _check_tables(job: Job) -> None:
    for cases in job.all_cases:
        check_inputs(job.model, cases.X)
        cases.check_pairing()


def _check_parts(
    model: Any, loss: Any, optimizer: Any, callback: Any, blueprint: Blueprint
) -> None:
    check_model(model)
    if not callable(loss):
        raise TypeError(f"loss is a function, such as nn.squared_error, not {loss!r:.40}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is a function of the history, not {callback!r:.40}")
    if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
        raise TypeError(
            f"optimizer must be like nn.SGD(model.parameters(), lr=0.1), not {optimizer!r:.60}"
        )
    if (trained := getattr(optimizer, "params", None)) is None:
        return
    is_listed = blueprint.is_ours and type(loss) is FunctionType  # any other loss may hold Values
    weights = blueprint.values if is_listed else model.parameters()
    if {*map(id, trained)}.isdisjoint(map(id, weights)):
        raise ValueError(
            "The optimiser holds none of this model's weights, so nothing would be learned. "
            "Make it after the model, from model.parameters()."
        )


def _check_for_strays(model: Module, trained: Any) -> None:
    """A layer that only the code of `__call__` names may be forgotten, or meant to stay fixed."""
    held, only_named = search(model)
    known = {*map(id, held.values()), *map(id, trained)}
    for path, thing in only_named.items():
        is_stray = isinstance(thing, Module) and id(thing) not in known
        if is_stray and (weights := thing.parameters()) and known.isdisjoint(map(id, weights)):
            raise ValueError(
                f"The model calls {path.rpartition('.')[2]!r}, a {type(thing).__name__} that it "
                "does not hold, so that would not be trained. Keep it in an attribute. To leave "
                "it fixed, also leave it out of parameters() or of the optimiser."
            )


class _Start:
    """The weights and the optimiser as they were before training."""

    def __init__(self, model: Any, optimizer: Any) -> None:
        self.optimizer, self.state = optimizer, {}
        if isinstance(optimizer, Optimizer):
            names = "memory", "steps", "_place", "_best"
            self.state = {name: getattr(optimizer, name) for name in names}
        self.weights = list(optimizer.params if self.state else model.parameters())
        self.numbers = list(map(graph.number, self.weights))

    def restore(self) -> None:
        update = (lambda: vars(self.optimizer).update(self.state)) if self.state else None
        assign(self.weights, self.numbers, update)
