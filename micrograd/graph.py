"""Read a recorded graph. Everything but `backward` walks nodes through these few functions."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engine import Value

# A node is born after its inputs, so the order of birth is always a valid order of evaluation.
now = itertools.count().__next__
birth = operator.attrgetter("_born")
ALWAYS = -inf  # the birth of a constant, such as the 3 in 3 * x


def is_constant(node: Value) -> bool:
    """Whether the node stands for a plain number in a formula."""
    return node._born == ALWAYS


def inputs(node: Value) -> Sequence[Value]:
    """The node's inputs, in the op's order, repeats included."""
    if node._rule is None:
        return ()
    if node._rule.arity == 1:
        return (node._a,)
    return node._a if node._b is None else (node._a, node._b)


def arguments(node: Value) -> Sequence[float]:
    """The numbers that the node's inputs held when it was made."""
    if node._rule is None:
        return ()
    if node._rule.arity == 1:
        return (node._x,)
    return node._x if node._b is None else (node._x, node._y)


def result(node: Value) -> float:
    """The number that the node's op gave, even if `data` was set since. A leaf's `data`."""
    if node._rule is None:
        return node._data
    inline = node._b is not None and node._rule.arity == 2
    return node._rule.forward(node._x, node._y) if inline else node._y  # type: ignore[no-any-return]


def slopes(node: Value) -> Sequence[float | None]:
    """d(node)/d(input) for each input, or None where nothing passes back."""
    if node._rule is None:
        return ()
    if node._rule.closure is not None:
        return node._rule.probe(node)  # type: ignore[attr-defined,no-any-return]
    return node._slopes()


def edges(node: Value) -> list[tuple[Value, float]]:
    """The inputs that a gradient passes back to, each with its slope."""
    return [(v, s) for v, s in zip(inputs(node), slopes(node)) if s is not None]  # noqa: B905


def walk(roots: Iterable[Value], stop: Callable[[Value], bool] | None = None) -> list[Value]:
    """The roots and all they were made from, inputs first. It does not look behind `stop` nodes."""
    nodes = list(dict.fromkeys(roots))
    seen = set(nodes)
    for node in nodes:
        if node._rule is not None and not (stop and stop(node)):
            for v in node._a if node._b is None else (node._a, node._b):
                if v not in seen:
                    seen.add(v)
                    nodes.append(v)
    nodes.sort(key=birth)
    return nodes
