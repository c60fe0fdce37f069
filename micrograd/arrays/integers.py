"""Arrays of integers while tracing. They hold Values like any other, so a class marks them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.reals import Node
from ..core.scope import current, trace_of
from ..core.source import user_line
from ..core.special import floor
from ..ops import is_boolean
from .elementwise import trunc
from .items import each, has_objects, is_mask, pick, seen
from .masks import Picked

# These make integers of floats. Others do so only of integers or masks, or if given a dtype.
_POSITIONS = {np.argsort, np.argpartition, np.searchsorted, np.digitize}
_POSITIONS |= {np.argmax, np.argmin, np.nanargmax, np.nanargmin}


@functools.cache
def _misfits(kind: str) -> tuple[Any, ...]:
    """The size that no longer fits, and what NumPy makes of nan, inf and -inf on this processor."""
    with np.errstate(invalid="ignore"):
        casts = np.array([np.nan, np.inf, -np.inf]).astype(kind).tolist()
    return -float(np.iinfo(kind).min), *casts


def whole(x: Any, kind: str) -> Any:
    if is_boolean(x):
        return x * 1.0
    x, (limit, unknown, high, low) = seen(x), _misfits(kind)
    beyond = pick(x > 0, high, pick(x < 0, low, unknown))
    return pick(abs(x) < limit, trunc(x) + 0.0, beyond)


class Integers:
    """What is written into such an array loses its fraction."""

    @classmethod
    def as_items(cls, given: Any) -> Any:
        if isinstance(given, Picked):
            return Picked(cls.as_items(given.items), given.mask)
        return each(_as_item, given)

    def __setitem__(self, key: Any, given: Any) -> None:
        super().__setitem__(key, self.as_items(given))  # type: ignore[misc]

    def fill(self, given: Any) -> None:
        self[...] = given


def _may_have_a_fraction(x: Any) -> bool:
    if isinstance(x, Node) and (trace := trace_of(x)):
        return not trace.recorder.bounds(x)
    return isinstance(x, (Node, float, np.floating))


def _as_item(x: Any) -> Any:
    return whole(x, "int64") if _may_have_a_fraction(x) else x


def checked(array: Any) -> Any:
    """An array that NumPy's own code has written to, and might have rounded if it held integers."""
    if isinstance(array, Integers):
        doubts = [seen(x) for x in np.asarray(array).flat if _may_have_a_fraction(x)]
        problem = ValueError(
            f"An array of integers is given a fraction.\n  {user_line()}\n"
            "Make it astype(float) first, or round what it is given."
        )
        for x in doubts:
            current().check(floor(x) != x, problem)
    return array


def gives_integers(call: Callable[..., Any], args: Any, options: dict[str, Any]) -> bool:
    """Whether the call would, on plain numbers. NumPy is asked, with arrays of ones."""
    if not (call in _POSITIONS or options.get("dtype") or any(map(_may_count, args))):
        return False
    try:
        with np.errstate(all="ignore"):
            result = call(*map(_ones, args), **{key: _ones(x) for key, x in options.items()})
    except (TypeError, ValueError, IndexError):  # ones do not suit it
        return False
    return isinstance(result, np.ndarray) and result.dtype.kind == "i"


def _may_count(x: Any) -> bool:
    if isinstance(x, (list, tuple)):
        return any(map(_may_count, x))
    return isinstance(x, Integers) or (has_objects(x) and is_mask(x))


def _ones(x: Any) -> Any:
    if isinstance(x, (list, tuple)):
        return list(map(_ones, x)) if isinstance(x, list) else tuple(map(_ones, x))
    if not (has_objects(x) or isinstance(x, Node)):
        return x
    kind = int if isinstance(x, Integers) else bool if is_mask(x) else float
    return np.ones(x.shape, kind)
