"""The compiled path of `predict`: trace one row of each shape, and map that over the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from micrograd.compiler.program import Program
from micrograd.compiler.runtime.slots import Slots
from micrograd.core import scope
from micrograd.derivatives import trees

from .blueprint import Blueprint
from .cache import cached, size_of
from .job import naming_row
from .purity import outline, trace_model
from .tables import Table, by_shape


def predict(model: Any, blueprint: Blueprint, inputs: Table) -> Any:
    """The outputs, in an array if they fit one."""
    groups = by_shape(inputs)
    results = [_predict_alike(model, blueprint, inputs, rows) for rows in groups]
    if len(groups) == 1:
        return results[0]
    outputs: list[Any] = [None] * inputs.count
    for rows, found in zip(groups, results, strict=True):
        for row, output in zip(rows, found if type(found) is list else found.tolist(), strict=True):
            outputs[row] = output
    return outputs


def _predict_alike(model: Any, blueprint: Blueprint, inputs: Table, rows: Sequence[int]) -> Any:
    x, is_ours = inputs.row(rows[0]), blueprint.is_ours

    def output(x: Any, *_: Any) -> Any:
        return scope.prepared(model)(x)

    def build() -> tuple[Program, Any, Slots, int]:
        f, weights = (output, blueprint.values) if is_ours else (model, [])
        traced = trace_model(model, f, [x], weights=weights)
        sizes = trees.size(traced.form), len(traced.outside), trees.size(traced.result_form)
        *forms, result_form = [(trees.ARRAY, (size,)) for size in sizes]
        flat = traced._replace(form=(tuple, tuple(forms)), result_form=result_form, outside=[])
        return (
            Program(flat),
            traced.result_form,
            Slots([([] if is_ours else traced.outside, "data")]),
            size_of(flat.graph),
        )

    with naming_row(rows[0]):
        key: tuple[Any, ...]
        if is_ours:
            key = "output", blueprint.text, trees.flatten(x, "")[1] if inputs.kinds else inputs.form
        else:
            key = "their output", *outline(model, output, [x])
        program, form, slots, _ = cached(key, build, lambda made: made[-1])
    if is_ours:  # the program serves any model of this build, so it holds no weights
        slots = blueprint.slots = blueprint.slots or Slots([(blueprint.values, "data")])
    try:
        found = program.map(inputs.matrix(rows), slots.read(), shared=1)
    except Exception as error:
        if (place := getattr(error, "row", None)) is not None:
            with naming_row(rows[place]):
                model(inputs.row(rows[place]))  # raises it as the eager path does
        raise
    if form is None or form[0] == trees.ARRAY or form == (list, (None,) * found.shape[1]):
        return found.reshape(len(found), *trees.shape_of(form) or ())
    return [trees.unflatten(form, row) for row in found.tolist()]
