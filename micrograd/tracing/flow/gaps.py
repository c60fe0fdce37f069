"""Calls into pandas, which knows a gap only as a float. Under a trace any number may become one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import frames
from ...arrays.protocols import wrapped
from ...core import switches
from ...core.node import apply
from ...core.source import user_line
from ...engine import Value
from ..conditions import Condition, negated
from ..errors import TraceError, refuse
from .paths import Flow

# These do to a nan what they do to any number.
_INDIFFERENT = """abs add apply assign concat copy diff div dot get head items iterrows itertuples
keys map mul pipe pow reindex rename reset_index set_index shift squeeze sub tail to_dict to_frame
to_list to_numpy tolist transpose"""
_ABOUT_GAPS = ("fill_value", "na_action", "na_value")
_ASK_FOR_TYPES = ("select_dtypes", "describe")
_FIX = (
    "Take the numbers out with .to_numpy(), and go on with np.isnan, np.where, np.maximum and "
    "their kin, or with a loop."
)


def call(flow: Flow, f: Callable[..., Any], run: Any, /, *args: Any, **options: Any) -> Any:
    """`run(f, ...)`, with a check for the gaps that pandas would miss."""
    owner, name = getattr(f, "__self__", None), f.__name__
    numbers = [x for thing in (owner, *args) for x in _items(thing) if flow.is_unknown(x)]
    if not numbers:
        return run(f, *args, **options)
    if name in ("isna", "notna") and args and isinstance(args[0], Value):
        is_gap = flow.truth(args[0] != args[0])
        return is_gap if name == "isna" else negated(is_gap)
    if name in _ASK_FOR_TYPES or options.get("numeric_only"):
        refuse("pandas takes a column of Values for no numbers", "Name the columns that you want.")
    if options.get("inplace") and flow.is_conditional:
        refuse("pandas changes an object in place on some paths only", "Assign the result.")
    if isinstance(owner, (pd.Series, pd.DataFrame)) and not options.get("inplace"):
        f = getattr(owner := frames.with_gaps(owner), name)
        numbers = [x for thing in (owner, *args) for x in _items(thing) if flow.is_unknown(x)]
    is_ours = isinstance(owner, frames.ValueSeries) and name in vars(frames.ValueSeries)
    is_indifferent = name in _INDIFFERENT.split() and options.keys().isdisjoint(_ABOUT_GAPS)
    if numbers and not (is_ours or is_indifferent):
        error = TraceError.at(user_line(), f"{name}() of pandas would miss a nan here", _FIX)
        flow.check(apply(switches.any_of, [x != x for x in numbers], Condition), error)
    result = run(f, *args, **options)
    return wrapped(result) if name == "to_numpy" else result


def _items(thing: Any) -> list[Any]:
    thing = getattr(thing, "obj", thing)  # behind a groupby or a window
    if isinstance(thing, (pd.Series, pd.DataFrame, np.ndarray)):
        array = np.asarray(thing)
        return array.ravel().tolist() if array.dtype == object else []
    return list(thing) if isinstance(thing, (list, tuple)) else [thing]
