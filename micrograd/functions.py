"""The functions that take lists: `dot`, `total`, `logsumexp` and `take`. Each makes one node."""

# mypy: disable-error-code="overload-overlap"
from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any, overload

from . import ops
from .engine import Value
from .op import is_real


@overload
def dot(ws: Iterable[float], xs: Iterable[float], bias: float = 0.0) -> float: ...
@overload
def dot(
    ws: Iterable[Value | float], xs: Iterable[Value | float], bias: Value | float = 0.0
) -> Value: ...
def dot(ws: Any, xs: Any, bias: Any = 0.0) -> Any:
    """bias + ws[0] * xs[0] + ws[1] * xs[1] + ..., added from left to right."""
    ws, xs = flat_list(ws, "dot"), flat_list(xs, "dot")
    if len(ws) != len(xs):
        raise ValueError(f"dot needs two lists of one length, but got {len(ws)} and {len(xs)}")
    return ops.weighted_sum(bias, *ws, *xs)


@overload
def total(xs: Iterable[float]) -> float: ...
@overload
def total(xs: Iterable[Value | float]) -> Value: ...
def total(xs: Any) -> Any:
    """The sum of `xs`."""
    return ops.summation(*flat_list(xs, "total"))


@overload
def logsumexp(xs: Iterable[float]) -> float: ...
@overload
def logsumexp(xs: Iterable[Value | float]) -> Value: ...
def logsumexp(xs: Any) -> Any:
    """log(exp(xs[0]) + exp(xs[1]) + ...), without overflow."""
    return ops.log_sum_exp(*flat_list(xs, "logsumexp"))


@overload
def take(xs: Iterable[float], index: float) -> float: ...
@overload
def take(xs: Iterable[Value | float], index: Value | float) -> Value: ...
def take(xs: Any, index: Any) -> Any:
    """xs[index], in a form that also works when `index` is an input of a compiled program."""
    xs = flat_list(xs, "take")
    if not (isinstance(index, Value) or is_real(index)):
        raise TypeError(f"The index of take must be a whole number, not {index!r:.40}")
    return ops.lookup(ops.position(index, len(xs)), *xs)


def flat_list(xs: Any, name: str) -> list[Any]:
    """`xs` as a list. Looping over a table, a dict or a set would quietly give the wrong items."""
    if type(xs) is list:
        return xs
    if not isinstance(xs, Iterable) or isinstance(xs, (str, Mapping, Set)):
        raise TypeError(f"{name} takes a list of numbers or Values, not {xs!r:.60}")
    if getattr(xs, "ndim", 1) != 1:
        raise ValueError(f"{name} takes a flat list, not a table. Call it on one row at a time.")
    return list(xs)
