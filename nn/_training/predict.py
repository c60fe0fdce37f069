"""`predict`, and the checks of a model's inputs that `fit` shares."""

from __future__ import annotations

from contextlib import suppress
from contextvars import copy_context
from typing import Any

from micrograd import plain
from micrograd.core import floats, scope

from .. import _columns
from .._dropout import Dropout, draws, never
from .._layers import MLP, Embedding, Layer, Neuron, Sequential
from .._module import Module
from . import choice
from .blueprint import blueprint_of
from .job import naming_row
from .tables import Table


def predict(model: Any, X: Any, *, compiled: bool | None = None) -> list[Any]:
    """The model's output for each row of X: a float, or a list of floats."""
    found = outputs(model, X, choice.checked(compiled))
    return found if isinstance(found, list) else found.tolist()


def outputs(model: Any, X: Any, compiled: bool | None = None) -> Any:
    """The same, but left in an array if native code gave one."""
    if not callable(model):
        raise TypeError(f"predict takes a model and then the rows, not {type(model).__name__}")
    fitted, blueprint = fitted_columns(model), blueprint_of(model)
    inputs = Table([X] if _columns.is_one_case(fitted, X) else X, "X", fitted, blueprint.is_ours)
    check_inputs(model, inputs)
    (context := copy_context()).run(draws.set, never)
    is_possible = all(inputs.sizes) and not scope.active.get()
    if is_possible and (
        choice.for_predict(model, blueprint, inputs) if compiled is None else compiled
    ):
        with suppress(*choice.excused(compiled, blueprint)):
            return context.run(choice.native("compiled_predict").predict, model, blueprint, inputs)
    found = []
    for row in range(inputs.count):
        with naming_row(row):
            output = plain(context.run(model, inputs.row(row)))
        found.append(output.tolist() if hasattr(output, "tolist") else output)
    return found


def fitted_columns(model: Any) -> Any:
    """The model's own, or those of the model that a Sequential starts with."""
    while isinstance(model, Sequential) and model.layers and not model._fitted_columns:
        model = model.layers[0]
    return model._fitted_columns if isinstance(model, Module) else None


def check_inputs(model: Any, table: Table) -> None:
    first = model
    while type(first) in (Sequential, MLP, Layer):
        inner = first.neurons if type(first) is Layer else first.layers
        first = next((part for part in inner if type(part) is not Dropout), None)
    if type(first) is Embedding:
        table.check_each(lambda index: floats.position(index, len(first.vectors)))
    elif type(first) is Neuron:
        table.check_one_shape()
        if table.sizes[0] != len(first.w):
            raise ValueError(
                f"{table.name} row 0 has {table.sizes[0]} column(s), but the model takes "
                f"{len(first.w)} input(s). X has one row per case, so a single case is written "
                "[[x1, x2, ...]]."
            )
