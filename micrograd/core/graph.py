"""How to read a graph. Outside the core, only the hottest walks look at a node's fields."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .clock import ALWAYS
from .clock import birth as birth

if TYPE_CHECKING:
    from ..engine import Value
    from .op import Op

traces: list[Any] = []
"""The traces that are under way, in any thread. It is empty nearly always, and quick to check."""

operation: Callable[[Value], Op | None] = attrgetter("_operation")
number: Callable[[Value], float] = attrgetter("_number")  # `data`, with no trace looking on
gradient: Callable[[Value], float] = attrgetter("_gradient")


def is_constant(node: Value) -> bool:
    """Whether the node stands for a plain number in a formula."""
    return node._born == ALWAYS


def is_variable(node: Value) -> bool:
    """Whether the node is a leaf that a user made: an input or a weight."""
    return node._operation is None and node._born != ALWAYS


def inputs(node: Value) -> Sequence[Value]:
    """The node's inputs, in the op's order, repeats included."""
    if (op := node._operation) is None:
        return ()
    return (node._left, node._right) if op.is_pair else node._inputs


def point(node: Value) -> Sequence[float]:
    """The numbers that the inputs held and then the result, even if `data` was set since."""
    if (op := node._operation) is None:
        return (node._number,)
    if not op.is_pair:
        return node._point
    return node._left_number, node._right_number, op.forward(node._left_number, node._right_number)


def arguments(node: Value) -> Sequence[float]:
    return point(node)[:-1]


def result(node: Value) -> float:
    return point(node)[-1]


def slopes(node: Value) -> Sequence[float | None]:
    """d(node)/d(input) for each input, or None where nothing passes back."""
    if (op := node._operation) is None:
        return ()
    return op.probe(node) if op.closure else op.slopes(*point(node))  # type: ignore[attr-defined]


def edges(node: Value) -> list[tuple[Value, float]]:
    """The inputs that a gradient passes back to, each with its slope."""
    return [(v, s) for v, s in zip(inputs(node), slopes(node), strict=True) if s is not None]


def walk(roots: Iterable[Value], stop: Callable[[Value], bool] | None = None) -> list[Value]:
    """The roots and all they were made from, inputs first. It does not look behind `stop` nodes."""
    nodes = distinct(roots)
    seen = set(map(id, nodes))
    for node in nodes:
        if (op := node._operation) is not None and not (stop and stop(node)):
            for v in (node._left, node._right) if op.is_pair else node._inputs:
                if (key := id(v)) not in seen:
                    seen.add(key)
                    nodes.append(v)
    nodes.sort(key=birth)
    return nodes


def made_since(since: float, roots: Iterable[Value]) -> tuple[list[Value], list[Value]]:
    """The nodes behind the roots that were born after `since`, inputs first, and the older ones
    that those read, with repeats but no constants."""
    nodes: list[Value] = []
    older, seen, waiting = [], set(), list(roots)
    for v in waiting:
        if (born := v._born) < since:
            if born != ALWAYS:
                older.append(v)
        elif born not in seen:
            seen.add(born)
            nodes.append(v)
            if (op := v._operation) is not None:
                waiting += (v._left, v._right) if op.is_pair else v._inputs
    nodes.sort(key=birth)
    return nodes, older


def distinct(nodes: Iterable[Value]) -> list[Value]:
    """Each node once. A set would not do: inside `grad`, nodes hash and compare as numbers."""
    return list({id(v): v for v in nodes}.values())


def moved_by(variables: Iterable[Value], nodes: Iterable[Value]) -> list[Value]:
    """Those of `nodes`, which come inputs first, that are computed from one of the variables."""
    moving, found = set(map(birth, variables)), []
    for node in nodes:
        op = node._operation
        for v in () if op is None else (node._left, node._right) if op.is_pair else node._inputs:
            if v._born in moving:
                moving.add(node._born)
                found.append(node)
                break
    return found


def set_numbers(leaves: Iterable[Value], numbers: Iterable[float]) -> None:
    """Set `data` to floats that need no checking."""
    for leaf, x in zip(leaves, numbers, strict=True):
        if traces:
            leaf.data = x
        else:
            leaf._number = x


def in_full(write: Callable[..., None], *args: Any) -> None:
    """Call `write`, and if Ctrl-C cuts it short call it again, so that it is not left half done."""
    try:
        write(*args)
    except KeyboardInterrupt:
        write(*args)
        raise


def clear_gradients(leaves: Iterable[Value]) -> None:
    for leaf in leaves:
        if traces:
            leaf.grad = 0.0
        else:
            leaf._gradient = 0.0


class Descendants:
    """`node in descendants`: whether it is a source, or was computed from one after `since`.

    Only ops that `passes` accepts hand that on. Answers are kept, so each node is looked at once.
    """

    def __init__(
        self,
        since: float,
        is_source: Callable[[Value], bool],
        passes: Callable[[Op], bool] = lambda op: True,
    ) -> None:
        self.since, self.is_source, self.passes = since, is_source, passes
        self._known: dict[float, bool] = {}  # by birth, which is unique among new nodes

    def __contains__(self, node: Value) -> bool:
        known, path = self._known, [(self.since, iter([node]))]
        while path:  # depth first, so that the usual answer, yes, comes after a few steps
            for v in path[-1][1]:
                if known.get(v._born) or self.is_source(v):
                    known.update((born, True) for born, _ in path[1:])
                    return True
                is_new = v._born > self.since and v._born not in known
                if is_new and v._operation is not None and self.passes(v._operation):
                    path.append((v._born, iter(inputs(v))))
                    break
            else:
                known[path.pop()[0]] = False
        return False
