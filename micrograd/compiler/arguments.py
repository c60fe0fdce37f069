"""Check a program's arguments and turn them into float64 arrays; turn its results back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.reals import are_misaligned, is_a
from ..derivatives import records, trees
from ..tracing.effects import Nothing

Array = NDArray[np.float64]


def matching(argument: Any, form: trees.Form, number: int | str) -> Any:
    """The numbers in an argument, which must have the example's shape."""
    if form and form[0] == trees.ARRAY and type(argument) in (np.ndarray, list):
        with suppress(ValueError):  # ragged: the slow way says where
            array = np.asarray(argument)
            if array.dtype.kind in "biuf" and array.shape == form[1]:
                return array.ravel()
    what = number if isinstance(number, str) else f"Argument {number}"
    leaves, given = trees.numbers(argument, what)
    if not trees.same_shape(given, form):
        raise ValueError(
            f"{what} is {trees.describe(given)}, but the program was compiled for "
            f"{trees.describe(form)}. Pass that form, compile it again for the new one, or use "
            "map for many rows."
        )
    return trees.reorder(leaves, given, form)


def builder(form: trees.Form) -> Callable[[Array], Any]:
    """A function that arranges a flat array of results in that form."""

    def part(form: trees.Form, start: int) -> Callable[[Array], Any]:
        stop = start + trees.size(form)
        if form is None:
            return lambda flat: flat.item(start)
        if form[0] == trees.ARRAY:
            return lambda flat: flat[start:stop].reshape(form[1])
        is_record = isinstance(form[0], records.Record)
        if not is_record and (form[0] is not tuple or len(form[1]) > 8):
            return lambda flat: trees.unflatten(form, flat[start:stop].tolist())
        starts = np.cumsum([start, *map(trees.size, form[1])]).tolist()
        parts = list(map(part, form[1], starts))
        if is_record:
            return lambda flat: form[0](*[build(flat) for build in parts])
        return lambda flat: tuple([build(flat) for build in parts])

    return (lambda flat: None) if form == (Nothing, ()) else part(form, 0)


def check_labels(given: list[Any]) -> None:
    """`map` pairs rows by position, where pandas would pair them by label."""
    if are_misaligned(*given):
        raise ValueError(
            "The arguments of map have the same labels in different orders. Pass "
            "b.loc[a.index] to pair rows by label, or b.to_numpy() to pair them by position."
        )


def by_rows(argument: Any, form: trees.Form, what: str) -> list[Array]:
    """An argument of `map` as arrays with a row per call: one, or one for each item of a dict."""
    is_usual = type(argument) is np.ndarray and argument.dtype == np.float64 and argument.size
    is_usual = is_usual and argument.ndim and argument.flags.c_contiguous and argument.flags.aligned
    if is_usual and (
        argument.ndim == 1 if form is None else form == (trees.ARRAY, argument.shape[1:])
    ):
        return [argument.reshape(len(argument), -1)]
    shape = trees.shape_of(form)
    if (names := trees.names(form)) and is_a(argument, "pandas", "DataFrame"):
        if set(names) != set(argument.columns):
            raise _other_names(what, argument.columns, form)
        argument = argument[names]
    if form and isinstance(form[0], records.Record):
        if is_a(argument, "pandas", "DataFrame"):
            argument = form[0](*[argument[name] for name in form[0].names])
        if records.is_record(argument):
            record, columns = records.parts(argument)
            if record != form[0]:
                raise ValueError(f"{what} of map differs in its fields from {trees.describe(form)}")
            pairs = enumerate(zip(columns, form[1], strict=True))
            return [
                a for i, (x, part) in pairs for a in by_rows(x, part, f"{what}.{record.names[i]}")
            ]
    elif _is_tuple_of_columns(argument, form):
        if names and list(getattr(argument, "_fields", names)) != names:
            raise _other_names(what, argument._fields, form)
        pairs = enumerate(zip(argument, form[1], strict=True))
        return [a for i, (column, part) in pairs for a in by_rows(column, part, f"{what}[{i}]")]
    if (
        form
        and form[0] is dict
        and (isinstance(argument, Mapping) or is_a(argument, "pandas", "DataFrame"))
    ):
        if set(argument.keys()) != dict(form[1]).keys():
            raise _other_names(what, argument, form)
        return [
            a for key, part in form[1] for a in by_rows(argument[key], part, f"{what}[{key!r}]")
        ]
    if (
        isinstance(argument, (str, dict, set))
        or not hasattr(argument, "__len__")
        or getattr(argument, "ndim", 1) == 0
    ):
        raise TypeError(
            f"{what} of map must have a row per call, but is {argument!r:.40}. If it is the same "
            "for all calls, name it in shared=..."
        )
    try:
        has_names = _has_names(form) and isinstance(argument, (list, tuple))  # check each row's
        array = np.asarray(argument) if shape is not None and not has_names else None
    except ValueError:  # ragged: going row by row, below, names the row
        array = None
    if isinstance(argument, np.ma.MaskedArray) and np.ma.is_masked(argument):
        raise ValueError(f"{what} has masked items. Fill them in or leave their rows out.")
    if array is not None and array.dtype.kind in "biuf" and len(array):
        if array.shape[1:] != shape:
            raise ValueError(
                f"{what} has shape {array.shape}, but the program was compiled for "
                f"{trees.describe(form)}, so map needs shape {(len(array), *shape)}. "  # type: ignore[misc]
                "If it is the same for all calls, name it in shared=..."
            )
        flat = np.require(array, np.float64, ["C", "A"]).reshape(len(array), -1)
    else:
        listed = argument if array is None or isinstance(argument, list) else array
        rows = [matching(row, form, f"{what}, row {i}") for i, row in enumerate(listed)]
        flat = np.array(rows, dtype=np.float64).reshape(len(rows), trees.size(form))
    cuts = np.cumsum(_dict_widths(form))[:-1]
    return (
        [np.ascontiguousarray(part) for part in np.split(flat, cuts, axis=1)]
        if len(cuts)
        else [flat]
    )


def _has_names(form: trees.Form) -> bool:
    is_sequence = form is not None and form[0] in (list, tuple)
    return any(map(_has_names, set(form[1]))) if is_sequence else bool(trees.names(form))


def _other_names(what: str, names: Any, form: trees.Form) -> ValueError:
    return ValueError(
        f"{what} has the keys {list(names)}, but the program was compiled for "
        f"{trees.describe(form)}"
    )


def _is_tuple_of_columns(argument: Any, form: trees.Form) -> bool:
    """Whether it is a named tuple, or a tuple of arrays, such as `map` itself returns."""
    if not (form and isinstance(argument, tuple) and form[0] not in (list, dict, trees.ARRAY)):
        return False
    is_columns = trees.is_named_tuple(argument) or all(isinstance(x, np.ndarray) for x in argument)
    return is_columns and len(argument) == len(form[1]) > 0


def _dict_widths(form: trees.Form) -> list[int]:
    if form and form[0] is dict:
        return [width for _, part in form[1] for width in _dict_widths(part)]
    return [trees.size(form)]


def _parts(form: trees.Form) -> list[trees.Form] | None:
    """In the results of `map`, lists and arrays gain an axis. Tuples and dicts keep their parts."""
    if form is None or (form[0] in (list, trees.ARRAY) and trees.shape_of(form) is not None):
        return None
    return [part for _, part in form[1]] if form[0] is dict else list(form[1])


def widths(form: trees.Form) -> list[int]:
    """How many columns each array in the results of `map` has."""
    parts = _parts(form)
    return [trees.size(form)] if parts is None else [w for part in parts for w in widths(part)]


def from_rows(form: trees.Form, arrays: Iterator[Array]) -> Any:
    """The results of `map`, in their form."""
    parts = _parts(form)
    if parts is None:
        array = next(arrays)
        return array.reshape(len(array), *trees.shape_of(form))  # type: ignore[misc]
    shallow = [(key, None) for key, _ in form[1]] if form[0] is dict else [None] * len(parts)
    return trees.unflatten((form[0], shallow), [from_rows(part, arrays) for part in parts])
