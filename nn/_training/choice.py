"""Which path `fit` and `predict` take by default.

The two round differently, so the choice never depends on what else the process has done.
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

_QUICK = 0.5  # seconds. Code that is built in less is worth having for the calls to come.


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
    eager, building = _seconds(job.model, blueprint, X, len(by_shape(X, job.cases.Y)))
    eager += job.steps_per_epoch * len(blueprint.values) * 0.2e-6
    return _pays(eager * max(epochs, 100 * (building < _QUICK)), building), ""


def for_predict(model: Any, blueprint: Blueprint, X: Table) -> bool:
    if not (blueprint.is_pure and compiler.is_installed()):
        return False
    eager, building = _seconds(model, blueprint, X, len(X.sizes))
    return _pays(eager / 3 * (30 if building < _QUICK else 1), building)


def _seconds(model: Any, blueprint: Blueprint, X: Table, shapes: int) -> tuple[float, float]:
    """Roughly, for the gradients of all rows in plain Python, and for building the code."""
    # An eager look-up touches one row of an Embedding, but a traced one touches them all.
    weights, looked_up = len(blueprint.values), _embedded(model)
    traced = weights + looked_up * max(X.sizes)
    building = shapes * (0.05 + traced * 15e-6) if traced < 1e6 else float("inf")
    return X.count * (15e-6 + (weights - looked_up) * 0.3e-6), building


def _pays(eager: float, building: float) -> bool:
    if eager < building:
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
