"""Find where a `nan` or `inf` began."""

from __future__ import annotations

from math import isfinite
from typing import NamedTuple

from . import graph
from .compat import _nothing
from .engine import Value
from .op import is_real
from .source import SourceLine


class Fault(NamedTuple):
    """The place where finite numbers first gave one that is not. It prints as a sentence."""

    node: Value
    backward: bool  # whether the slope is at fault, rather than the value
    number: float

    def __repr__(self) -> str:
        node = self.node
        if node._rule is None:
            name = f"the leaf {node.label!r:.60}" if node.label else "an input or weight"
            return f"{name} is {self.number}"
        numbers = graph.arguments(node)
        shown = ", ".join(f"{x:.6g}" for x in numbers[:6]) + (", ..." if len(numbers) > 6 else "")
        call = f"{node._rule.name.removeprefix('fixed_'):.60}({shown})"
        if node.label:
            call = f"{node.label!r:.60} = {call}"
        line: SourceLine | None = vars(node).get("_source_line")
        place = f" at {line}" if line else ""
        if self.backward:
            return f"in the backward pass, the gradient through {call} is {self.number}{place}"
        return f"in the forward pass, {call} gave {self.number}{place}"


def find_nonfinite(root: Value) -> Value | None:
    """The node where a `nan` or `inf` value or slope began, or None if `root` has neither.

    A `nan` behind a closed gate harms nothing, so it does not count. No `grad` is read or changed.
    """
    fault = diagnose(root)
    return fault.node if fault else None


def diagnose(root: Value) -> Fault | None:
    """What `find_nonfinite` finds, with the pass and the number."""
    check_root(root)
    if not isfinite(graph.result(root)):
        return _origin(root, graph.result(root))
    nodes = graph.walk([root])
    # A bad number matters only on the way to a leaf of the user's: x**2 has no slope in its 2.
    useful = {v for v in nodes if v._rule is None and not graph.is_constant(v)}
    links = {}
    for node in nodes:
        edges = graph.edges(node) if has_slopes(node) else ()
        links[node] = [(v, slope) for v, slope in edges if v in useful]
        if links[node]:
            useful.add(node)

    grads = {root: 1.0}
    for node in reversed(nodes):
        if node not in grads:
            continue
        # A later op can hide a bad value, as in 1 / exp(1000). That comes before any bad slope.
        for v, x in _bad_inputs(node):
            if v in useful:
                return _origin(v, x)
        for v, slope in links[node]:
            grads[v] = grads.get(v, 0.0) + grads[node] * slope
            if not isfinite(grads[v]):
                return Fault(node, True, grads[v])
    return None


def check_root(root: object) -> None:
    """Refuse anything that has no graph behind it, and say how to get one."""
    if isinstance(root, Value):
        return
    if is_real(root):
        fix = "A plain number has no graph: leave off .data, or start from a Value, as in Value(2)."
    elif root is None:
        fix = "Is a return statement missing? backward() returns None too: pass the loss itself."
    elif callable(root):
        fix = "For a model or a function, call it first, and pass the result."
    else:
        fix = "For many outputs, pick one or add them up with micrograd.total."
    raise TypeError(f"Expected one Value, such as a loss, not {type(root).__name__}. {fix}")


def has_slopes(node: Value) -> bool:
    """False for a node made by hand with no `_backward`, where `backward` passes nothing on."""
    return node._rule is None or node._rule.closure is not _nothing


def _bad_inputs(node: Value) -> list[tuple[Value, float]]:
    """The inputs, behind open gates, that were not finite when the node was made."""
    numbers = graph.arguments(node)
    if node._rule is None or all(map(isfinite, numbers)):
        return []
    gates = node._rule.gates(*numbers) if node._rule.gates else [True] * len(numbers)
    listened = zip(graph.inputs(node), numbers, gates, strict=True)
    return [(v, x) for v, x, is_open in listened if is_open and not isfinite(x)]


def _origin(node: Value, number: float) -> Fault:
    """Follow a bad number back to the node that made it from good ones."""
    while bad := _bad_inputs(node):
        node, number = min(bad, key=lambda pair: (pair[1] == pair[1], pair[0]._born))  # nan first
    return Fault(node, False, number)
