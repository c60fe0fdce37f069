"""A model remembers the columns that it was fitted on, so that their order cannot mislead it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from micrograd.core.reals import is_a


def names(data: Any) -> list[str] | None:
    """The labels of a frame's columns or of one row of it, as text."""
    if is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame"):
        return list(map(str, data.columns))
    return list(map(str, data.index)) if is_a(data, "pandas", "Series") else None


def in_fitted_order(
    fitted: Mapping[str, list[str]] | None, table: str, data: Any, selects: bool = True
) -> Any:
    """A frame or a row, with the columns that the model knows for a table, in their order.

    The table's name ends in X or Y. If it `selects`, an X may have other columns too.
    """
    given, wanted = names(data), fitted and fitted.get(table[-1])
    if not given or not wanted or given == wanted:
        return data
    may_have_more = selects and table[-1] == "X" and not _are_positions(wanted)
    if _holds(given, wanted) and (may_have_more or len(given) == len(wanted)):
        order = list(map({name: i for i, name in enumerate(given)}.get, wanted))
        is_polars = is_a(data, "polars", "DataFrame")
        return data[:, order] if is_polars else data.take(order, axis=data.ndim - 1)
    if table[-1] == "Y" or _are_positions(given) or _are_positions(wanted):
        return data
    raise ValueError(
        f"The model was fitted on the columns {wanted!r:.200}, but {table} has {given!r:.200}. "
        f"Select or rename the columns or, to pair them by position, pass {table[-1]}.to_numpy()."
    )


def is_one_case(fitted: Mapping[str, list[str]] | None, data: Any) -> bool:
    """Whether this is a series whose labels show it to be a row of X, and not a column."""
    wanted = fitted and fitted.get("X")
    if not (wanted and is_a(data, "pandas", "Series")) or _are_positions(wanted):
        return False
    return _holds(names(data) or [], wanted)


def _holds(given: list[str], wanted: list[str]) -> bool:
    counts = Counter(given)
    return len(set(wanted)) == len(wanted) and all(counts[name] == 1 for name in wanted)


def _are_positions(labels: list[str]) -> bool:
    return labels == list(map(str, range(len(labels))))
