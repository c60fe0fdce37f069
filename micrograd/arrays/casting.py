"""`astype`, and `zeros_like` and its kin. Where NumPy would make floats, Values must still fit."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..ops import is_boolean
from .elementwise import trunc
from .items import each, is_mask, numbers, pick, seen, traced_item, truth
from .refusals import unsupported


def _whole(x: Any, kind: str) -> Any:
    """What does not fit becomes what NumPy makes of it, which depends on the processor."""
    if is_boolean(x):
        return x * 1.0
    with np.errstate(invalid="ignore"):
        unknown, high, low = np.array([np.nan, np.inf, -np.inf]).astype(kind).tolist()
    x, limit = seen(x), -float(np.iinfo(kind).min)
    beyond = pick(x > 0, high, pick(x < 0, low, unknown))
    return pick(abs(x) < limit, trunc(x) + 0.0, beyond)


_FORMULAS: dict[str, Any] = {
    "bool": truth,
    "float64": lambda x: x * 1.0 if is_boolean(x) or type(x) is int else x,
    **{kind: functools.partial(_whole, kind=kind) for kind in ("int32", "int64")},
}


def astype(x: Any, dtype: Any) -> Any:
    kind, x = np.dtype(dtype), np.asarray(x)
    if kind.hasobject or not x.dtype.hasobject:
        return x.astype(kind)
    if kind.kind in "biu" and traced_item(x) is None:
        return numbers(x).astype(kind)
    if kind.name not in _FORMULAS:
        raise unsupported(f"astype({kind})", otherwise="A Value is a float64: use astype(float).")
    return np.asarray(each(_FORMULAS[kind.name], x), dtype=object)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None, **_: Any) -> Any:
    if dtype is None:
        dtype = bool if np.size(a) and is_mask(a) else float
    filler = astype(np.asarray(fill_value, dtype=object), dtype)
    if dtype is bool and (item := traced_item(a)) is not None and is_boolean(item):
        filler = np.asarray((item & False) | filler.item())  # so that there is room for a node
    return np.full(np.shape(a) if shape is None else shape, filler)


FUNCTIONS: dict[Any, Any] = {
    np.full_like: _full_like,
    np.empty_like: lambda a, *args, **options: _full_like(a, 0.0, *args[:1], **options),
    np.zeros_like: functools.partial(_full_like, fill_value=0.0),
    np.ones_like: functools.partial(_full_like, fill_value=1.0),
}
