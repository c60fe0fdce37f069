"""The functions that take lists: `dot`, `total`, `logsumexp` and `take`. Each makes one node."""

# mypy: disable-error-code="overload-overlap"
from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from math import inf
from typing import TYPE_CHECKING, Any, overload

from ..ops import CHEAP, POLYNOMIAL, TAME, exp, log1p, sigmoid, where
from . import floats
from .op import Trait, define, define_flat
from .reals import Node, is_real
from .scope import trace_of, traces

if TYPE_CHECKING:
    from ..engine import Value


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
    return weighted_sum(bias, *ws, *xs)


@overload
def total(xs: Iterable[float]) -> float: ...
@overload
def total(xs: Iterable[Value | float]) -> Value: ...
def total(xs: Any) -> Any:
    """The sum of `xs`."""
    return summation(*flat_list(xs, "total"))


@overload
def logsumexp(xs: Iterable[float]) -> float: ...
@overload
def logsumexp(xs: Iterable[Value | float]) -> Value: ...
def logsumexp(xs: Any) -> Any:
    """log(exp(xs[0]) + exp(xs[1]) + ...), without overflow."""
    return log_sum_exp(*flat_list(xs, "logsumexp"))


@overload
def take(xs: Iterable[float], index: float) -> float: ...
@overload
def take(xs: Iterable[Value | float], index: Value | float) -> Value: ...
def take(xs: Any, index: Any) -> Any:
    """xs[index], in a form that also works when `index` is an input of a compiled program."""
    xs = flat_list(xs, "take")
    if not (isinstance(index, Node) or is_real(index)):
        raise TypeError(f"The index of take must be a whole number, not {index!r:.40}")
    if isinstance(index, Node) and traces and (trace := trace_of(index)):
        return trace.take(xs, index)
    floats.position(index.data if isinstance(index, Node) else index, len(xs))  # type: ignore[attr-defined]
    return lookup(index, *xs)


def flat_list(xs: Any, name: str) -> list[Any]:
    """`xs` as a list. Looping over a table, a dict or a set would quietly give the wrong items."""
    if type(xs) is list:
        return xs
    if not isinstance(xs, Iterable) or isinstance(xs, (str, Mapping, Set)):
        raise TypeError(f"{name} takes a list of numbers or Values, not {xs!r:.60}")
    if getattr(xs, "ndim", 1) != 1:
        raise ValueError(f"{name} takes a flat list, not a table. Call it on one row at a time.")
    return list(xs)


def _dot_rule(*inputs: Any) -> tuple[Any, ...]:
    half = len(inputs) // 2
    return (1.0,) + inputs[half:-1] + inputs[1:half]  # noqa: RUF005 (faster than unpacking)


def _logsumexp(*xs: Any) -> Any:
    top = peak(*xs)
    # The largest term is exactly 1. Leaving it to log1p keeps the digits of the small ones.
    small = summation(*[where(x < top, exp(x - top), 0.0) for x in xs])
    ties = summation(-1.0, *[where(x < top, 0.0, 1.0) for x in xs])
    return where(abs(top) == inf, top, top + log1p(small + ties))


def _logsumexp_rule(*inputs: Any) -> list[Any]:
    top = peak(*inputs[:-1])
    if len(inputs) == 3:  # the same for two, as in np.logaddexp, with far fewer nodes and no gate
        gap = (inputs[0] - top) - (inputs[1] - top)
        return [sigmoid(gap), sigmoid(-gap)]
    terms = [exp(x - top) for x in inputs[:-1]]
    whole = summation(*terms)
    shares = [term / whole for term in terms]
    # A share near 1 is written as 1 - the rest, or its own slope would cancel to 0.
    leads = [p > 0.75 for p in shares]
    lead = 1 - summation(*[where(c, 0.0, p) for c, p in zip(leads, shares, strict=True)])
    return [where(c, lead, p) for c, p in zip(leads, shares, strict=True)]


def take_gates(index: Any, *xs: Any) -> list[Any]:
    return [False, *[index == i for i in range(len(xs))]]


def _take_rule(*point: Any) -> list[Any]:
    return [None, *[where(is_open, 1.0, 0.0) for is_open in take_gates(*point[:-1])[1:]]]


# Inputs: the bias, the weights, then as many xs.
weighted_sum = define("dot", floats.dot, _dot_rule, POLYNOMIAL, arity=None)
summation = define(
    "total", floats.total, lambda *xs: (1.0,) * (len(xs) - 1), POLYNOMIAL, arity=None
)
log_sum_exp = define("logsumexp", _logsumexp, _logsumexp_rule, Trait.COMPOSITE, arity=None)
peak = define_flat("peak", floats.peak, None)
# Inputs: a position, then the items.
lookup = define(
    "take", lambda i, *xs: xs[int(i)], _take_rule, CHEAP | TAME, arity=None, gates=take_gates
)
