"""Which path `fit` and `predict` take by default.

The two round differently, so the choice rests on estimates, never on a clock or on what code other
models have left behind. A seeded program then repeats bit for bit.
"""

from __future__ import annotations

import functools
from typing import Any

import micrograd
from micrograd import compiler
from micrograd.core.extras import can_install

from .._layers import Embedding, Sequential
from .blueprint import Blueprint
from .job import Job
from .progress import warn
from .tables import Table, by_shape

_STAKE = 1.0  # the most seconds of building that are risked on calls that may never come


def checked(compiled: Any) -> Any:
    if compiled not in (None, True, False):
        raise TypeError(f"compiled is True, False or None, not {compiled!r:.40}")
    return compiled


@functools.cache
def native(file: str = "compiled") -> Any:
    return compiler.load(f"{__package__}.{file}")


def excused(compiled: bool | None, blueprint: Blueprint) -> tuple[type[Exception], ...]:
    """Compiling by default is only a matter of speed, so after these errors a job runs eagerly."""
    return () if compiled else (micrograd.TraceError if blueprint.is_ours else Exception,)


def for_fit(job: Job, epochs: int) -> tuple[bool, str]:
    """Whether to compile, and if not, what would make a long run fast."""
    X, blueprint = job.cases.X, job.blueprint
    if not compiler.is_installed():
        advice = 'pip install ".[fast]" makes that possible, and far faster'
        return False, advice if can_install("llvmlite") else ""
    if not blueprint.is_pure:
        return False, "if your model and loss are pure functions, compiled=True is far faster"
    saved, building = _seconds(job.model, blueprint, X, len(by_shape(X, job.cases.Y)))
    # With gradients, a row takes twice as long, and building three times. Then come the updates.
    saved = 2 * saved + job.steps_per_epoch * len(blueprint.values) * 1e-6
    return _pays(saved * epochs, saved * max(epochs, 100), 3 * building), ""


def for_predict(model: Any, blueprint: Blueprint, X: Table) -> bool:
    """Whether to compile. Calls on one model add up, so that many small ones get there too."""
    if not (blueprint.is_pure and compiler.is_installed()):
        return False
    saved, building = _seconds(model, blueprint, X, len(X.sizes))
    if saved > 0 and not X.kinds:
        saved = blueprint.savings[X.sizes[0]] = saved + blueprint.savings.get(X.sizes[0], 0.0)
    return _pays(saved, 5 * saved, building)


def _seconds(model: Any, blueprint: Blueprint, X: Table, shapes: int) -> tuple[float, float]:
    """Roughly, what native code saves on the outputs of all rows, and what it takes to build."""
    # An eager look-up touches one row of an Embedding, but a traced one touches them all.
    weights, looked_up = len(blueprint.values), _embedded(model)
    traced = weights + looked_up * max(X.sizes)
    eager = X.count * (20e-6 + (weights - looked_up) * 0.3e-6)
    compiled = weights * 10e-9 + X.count * traced * 1e-9
    building = 0.02 + shapes * (0.03 + traced * 7e-6) if traced < 1e6 else float("inf")
    return eager - compiled, building


def _pays(sure: float, likely: float, building: float) -> bool:
    """Whether to build code, given the seconds that it would surely save, and likely save."""
    if min(likely, sure + _STAKE) < building:
        return False
    try:
        native()
    except ImportError as error:  # it is installed, so the user expects speed
        warn(f"Running in plain Python, which is far slower. {error}")
        return False
    return True


def _embedded(model: Any) -> int:
    """How many of the model's weights are in Embeddings."""
    if type(model) is Sequential:
        return sum(map(_embedded, model.layers))
    return sum(map(len, model.vectors)) if type(model) is Embedding else 0
