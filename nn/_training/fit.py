"""`fit` and `predict`: check what was asked, and run it on the eager or the compiled path."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import micrograd
from micrograd import compiler, plain
from micrograd.core import floats, graph
from micrograd.core.reals import is_a
from micrograd.derivatives import trees

from .._holdings import COLUMNS, contents
from .._initial import Seed, generator
from .._layers import MLP, Embedding, Layer, Neuron, Sequential, count
from .._module import Module, assign
from .._optimizers import SGD, Adam, Optimizer
from .eager import BadRow, EagerTrainer, Job, naming_row
from .progress import Progress
from .purity import is_ours
from .tables import Table, check_pairing


@dataclass
class History:
    """What happened in one call of `fit`."""

    loss: list[float] = field(default_factory=list)
    """Per epoch: the mean or sum over all cases, each taken before its batch's update."""
    compiled: bool = False
    """Whether training ran as native code."""

    def __repr__(self) -> str:
        last = f", last loss {self.loss[-1]:.6g}" if self.loss else ""
        return f"<History of {len(self.loss)} epochs{last}, compiled={self.compiled}>"


def fit(
    model: Any,
    X: Any,
    Y: Any,
    *,
    loss: Callable[[Any, Any], Any],
    optimizer: Any,
    epochs: int,
    batch_size: int | None = None,
    reduction: str = "mean",
    shuffle: bool = True,
    seed: Seed = None,
    callback: Callable[[History], object] | None = None,
    progress: bool | None = None,
    compiled: bool | None = None,
) -> History:
    """Train `model` on the cases in X and Y, which are lists, arrays or data frames.

    - `batch_size=None` accumulates the gradient over all cases; 1 updates after each.
    - `reduction` is "mean" or "sum", over the cases of a batch.
    - `callback(history)` runs after each epoch. It may set `optimizer.lr`, or return True to stop.
    - `progress=None` shows a bar on a terminal or in a notebook only.
    - `compiled=None` runs native code if everything is built from this library's parts and the job
      is large enough. `compiled=True` promises that your own model and loss are pure functions.
    """
    epochs = count(epochs, "epochs", least=0)
    _check_parts(model, loss, optimizer, callback)
    if reduction not in ("mean", "sum"):
        raise ValueError(f'reduction is "mean" or "sum", not {reduction!r:.40}')
    as_lists, fitted = is_ours(model, loss), _fitted_columns(model)
    inputs, targets = Table(X, "X", fitted, as_lists), Table(Y, "Y", fitted, as_lists)
    most = math.inf if batch_size is None else count(batch_size, "batch_size")
    _check_tables(model, inputs, targets)
    rng = generator(seed)
    key = rng.getrandbits(62) if shuffle and most < inputs.count else None
    job = Job(model, loss, optimizer, inputs, targets, most, reduction == "mean", key)

    trainer, advice = _trainer(job, epochs, compiled)
    history = History(compiled=not isinstance(trainer, EagerTrainer))
    undo = _checkpoint(model, optimizer)
    try:
        with Progress(epochs, history.loss, progress, advice) as bar:
            while len(history.loss) < epochs:
                until = len(history.loss) + 1 if callback else epochs
                with closing(trainer.run(history.loss, until)) as run:
                    for done in run:
                        bar.show(done)
                if callback:
                    trainer.expect_changes()
                    stop = callback(history)
                    if (stop is True or is_a(stop, "numpy", "bool_")) and stop:
                        break
                    if has_new_data := inputs.refresh() | targets.refresh():
                        _check_tables(model, inputs, targets)
                        job.targets_checked = False
                    if until < epochs and not trainer.keeps_up(has_new_data):
                        trainer, _ = _trainer(job, epochs - until, compiled)
    except BadRow:
        if not history.loss:  # only running a case could show that it was bad
            undo()
        raise
    finally:
        if history.loss:
            _remember_columns(model, inputs, targets)
    return history


def predict(model: Any, X: Any, *, compiled: bool | None = None) -> list[Any]:
    """The model's output for each row of X: a float, or a list of floats."""
    if not callable(model):
        raise TypeError(f"predict takes a model and then the rows, not {type(model).__name__}")
    inputs = Table(X, "X", _fitted_columns(model), is_ours(model))
    _check_inputs(model, inputs)
    wanted = _choose(model, inputs, 1 / 3, 0)[0] if _checked(compiled) is None else compiled
    if wanted and trees.size(inputs.form):
        with _unless_insisting(compiled):
            return _native().predict(model, inputs)  # type: ignore[no-any-return]
    outputs = []
    for row in range(inputs.count):
        with naming_row(row):
            output = plain(model(inputs.row(row)))
        outputs.append(output.tolist() if hasattr(output, "tolist") else output)
    return outputs


def _trainer(job: Job, epochs: int, compiled: bool | None) -> tuple[Any, str]:
    """What will run the job, and advice for the user if that is slow."""
    wanted, advice = compiled, ""
    if _checked(compiled) is None:
        steps = epochs * job.X.count / job.batch_size
        wanted, advice = _choose(job.model, job.X, epochs, steps, job.loss, job.optimizer)
    if wanted:
        if type(job.optimizer) not in (SGD, Adam) or not is_ours(job.optimizer):
            raise TypeError("compiled=True needs nn.SGD or nn.Adam. For your own, leave it out.")
        with _unless_insisting(compiled):
            return _native().NativeTrainer(job), advice
    return EagerTrainer(job), advice


def _unless_insisting(compiled: bool | None) -> AbstractContextManager[None]:
    """Compiling by default is only a matter of speed, so what cannot be traced runs eagerly."""
    return nullcontext() if compiled else suppress(micrograd.TraceError)


def _checked(compiled: Any) -> Any:
    if compiled not in (None, True, False):
        raise TypeError(f"compiled is True, False or None, not {compiled!r:.40}")
    return compiled


def _native() -> Any:
    return compiler.load(f"{__package__}.compiled")


def _choose(model: Any, X: Table, passes: float, steps: float, *others: Any) -> tuple[bool, str]:
    """Whether to compile by default, and if not, what would make a long run fast."""
    if not is_ours(model, *others):
        return False, "if your model and loss are pure functions, compiled=True is far faster"
    if not compiler.is_installed():
        return False, 'pip install ".[fast]" makes this far faster'
    # Rough seconds for each path. Most of the fixed cost is loading LLVM.
    weights = len(model.parameters()) if hasattr(model, "parameters") else 0
    # An eager look-up touches one row of an Embedding, but a traced one touches them all.
    looked_up = _embedded(model)
    traced = weights + looked_up * trees.size(X.form)
    eager = passes * X.count * (15e-6 + (weights - looked_up) * 0.3e-6) + steps * weights * 0.2e-6
    building = (0.05 if "llvmlite.binding" in sys.modules else 0.2) + traced * 15e-6
    if eager < building or traced >= 1e6:
        return False, ""
    try:
        _native()
    except ImportError as error:  # it is installed, so the user expects speed
        warnings.warn(f"Running in plain Python, which is far slower. {error}", stacklevel=4)
        return False, ""
    return True, ""


def _embedded(model: Any) -> int:
    """How many of the model's weights are in Embeddings."""
    if type(model) is Sequential:
        return sum(map(_embedded, model.layers))
    return len(model.parameters()) if type(model) is Embedding else 0


def _fitted_columns(model: Any) -> Any:
    """The model's own, or those of the model that a Sequential starts with."""
    while isinstance(model, Sequential) and model.layers and not model._fitted_columns:
        model = model.layers[0]
    return model._fitted_columns if isinstance(model, Module) else None


def _remember_columns(model: Any, *tables: Table) -> None:
    found = {table.name: list(map(str, table.columns)) for table in tables if table.columns}
    if found and isinstance(model, Module):
        vars(model)[COLUMNS] = {**(model._fitted_columns or {}), **found}


def _check_tables(model: Any, X: Table, Y: Table) -> None:
    _check_inputs(model, X)
    check_pairing(X, Y)


def _check_inputs(model: Any, table: Table) -> None:
    first = model
    while type(first) in (Sequential, MLP, Layer):
        first = next(iter(first.neurons if type(first) is Layer else first.layers), None)
    if type(first) is Embedding:
        table.check_each(lambda index: floats.position(index, len(first.vectors)))
    elif type(first) is Neuron and (width := trees.size(table.form)) != len(first.w):
        raise ValueError(
            f"X row 0 has {width} column(s), but the model takes {len(first.w)} input(s). "
            "X has one row per case, so a single case is written [[x1, x2, ...]]."
        )


def _check_parts(model: Any, loss: Any, optimizer: Any, callback: Any) -> None:
    if isinstance(model, type) or not (callable(model) and hasattr(model, "parameters")):
        raise TypeError(f"The model must be a Module, such as nn.MLP(2, [8, 1]), not {model!r:.60}")
    if not callable(loss):
        raise TypeError(f"loss is a function, such as nn.squared_error, not {loss!r:.40}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is a function of the history, not {callback!r:.40}")
    if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
        raise TypeError(
            f"optimizer must be like nn.SGD(model.parameters(), lr=0.1), not {optimizer!r:.60}"
        )
    if hasattr(optimizer, "params") and set(optimizer.params).isdisjoint(model.parameters()):
        raise ValueError(
            "The optimiser holds none of this model's weights, so nothing would be learned. "
            "Make it after the model, from model.parameters()."
        )
    if isinstance(model, Module) and not is_ours(model):
        _check_for_strays(model, getattr(optimizer, "params", ()))


def _check_for_strays(model: Module, trained: Any) -> None:
    """A layer that only the code of `__call__` names may be forgotten, or meant to stay fixed."""
    known = {id(thing) for _, thing in contents(model)} | set(map(id, trained))
    for path, thing in contents(model, with_methods=True):
        is_stray = isinstance(thing, Module) and id(thing) not in known
        if is_stray and (weights := thing.parameters()) and known.isdisjoint(map(id, weights)):
            raise ValueError(
                f"The model calls {path.rpartition('.')[2]!r}, a {type(thing).__name__} that it "
                "does not hold, so that would not be trained. Keep it in an attribute. To leave "
                "it fixed, also leave it out of parameters() or of the optimiser."
            )


def _checkpoint(model: Any, optimizer: Any) -> Callable[[], None]:
    """A function that puts the weights and the optimiser back as they are now."""
    if isinstance(optimizer, Optimizer):
        columns, steps = (
            [list(map(graph.number, optimizer.params)), *optimizer.memory],
            optimizer.steps,
        )
        return lambda: optimizer._commit(columns, steps)
    weights = list(model.parameters())
    numbers = list(map(graph.number, weights))
    return lambda: assign(weights, numbers)
