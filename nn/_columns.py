"""A model remembers the columns that it was fitted on, so that their order cannot mislead it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from micrograd.core.reals import is_a


def names(data: Any) -> list[str] | None:
    """The labels of a frame's columns or of one row of it, as text."""
    if is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame"):
        return list(map(str, data.columns))
    return list(map(str, data.index)) if is_a(data, "pandas", "Series") else None


def in_fitted_order(fitted: Mapping[str, list[str]] | None, which: str, data: Any) -> Any:
    """A frame or a row, with its columns in the order that the model knows for X or Y."""
    given, wanted = names(data), fitted and fitted.get(which)
    if not given or not wanted or given == wanted:
        return data
    if sorted(given) == sorted(wanted) and len(set(given)) == len(given):
        order = [given.index(name) for name in wanted]
        return (
            data[:, order]
            if is_a(data, "polars", "DataFrame")
            else data.take(order, axis=data.ndim - 1)
        )
    if which == "Y" or _are_positions(given) or _are_positions(wanted):
        return data
    raise ValueError(
        f"The model was fitted on the columns {wanted!r:.200}, but {which} has {given!r:.200}. "
        f"Select or rename the columns or, to pair them by position, pass {which}.to_numpy()."
    )


def _are_positions(labels: list[str]) -> bool:
    return labels == list(map(str, range(len(labels))))
