"""`astype`, and `zeros_like` and its kin. Where NumPy would make floats, Values must still fit."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..core.scope import traces
from ..ops import is_boolean
from .integers import Integers, whole
from .items import each, is_mask, numbers, traced_item, truth
from .refusals import unsupported

_TWO_KINDS = "A Value is a float64: use astype(float), or for whole numbers astype(int)."

_FORMULAS: dict[str, Any] = {
    "bool": truth,
    "float64": lambda x: x * 1.0 if is_boolean(x) or type(x) is int else x,
    **{kind: functools.partial(whole, kind=kind) for kind in ("int32", "int64")},
}


def astype(x: Any, dtype: Any) -> Any:
    kind, x = np.dtype(dtype), np.asarray(x)
    if kind.hasobject or not x.dtype.hasobject:
        return x.astype(kind)
    if kind.kind in "biu" and traced_item(x) is None:
        return numbers(x).astype(kind)
    if kind.name not in _FORMULAS:
        raise unsupported(f"astype({kind})", otherwise=_TWO_KINDS)
    return np.asarray(each(_FORMULAS[kind.name], x), dtype=object)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None, **_: Any) -> Any:
    if dtype is None:
        dtype = int if isinstance(a, Integers) else bool if np.size(a) and is_mask(a) else float
    filler = astype(np.asarray(fill_value, dtype=object), dtype)
    if dtype is bool and (item := traced_item(a)) is not None and is_boolean(item):
        filler = np.asarray((item & False) | filler.item())  # so that there is room for a node
    elif traces and np.dtype(dtype).kind == "i":
        filler = filler.astype(object)
    return np.full(np.shape(a) if shape is None else shape, filler)


FUNCTIONS: dict[Any, Any] = {
    np.full_like: _full_like,
    np.empty_like: lambda a, *args, **options: _full_like(a, 0.0, *args[:1], **options),
    np.zeros_like: functools.partial(_full_like, fill_value=0.0),
    np.ones_like: functools.partial(_full_like, fill_value=1.0),
}
