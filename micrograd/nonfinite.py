"""Find where a `nan` or `inf` began."""

from __future__ import annotations

from math import isfinite, isnan
from typing import NamedTuple

from .core import graph
from .core.karpathy import known_slopes
from .core.reals import is_real
from .core.source import SourceLine
from .derivatives import sweeps
from .engine import Value


class Fault(NamedTuple):
    """The place where finite numbers first gave one that is not. It prints as a sentence."""

    node: Value
    backward: bool  # whether the slope is at fault, rather than the value
    number: float

    def __repr__(self) -> str:
        node = self.node
        if (op := graph.operation(node)) is None:
            name = f"the leaf {node.label!r:.60}" if node.label else "an input or weight"
            return f"{name} is {self.number}"
        numbers = graph.arguments(node)
        shown = ", ".join(f"{x:.6g}" for x in numbers[:6]) + (", ..." if len(numbers) > 6 else "")
        call = f"{op.name.removeprefix('fixed_'):.60}({shown})"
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
    leaves = list(filter(graph.is_variable, nodes))
    useful, links = sweeps.linearise([*leaves, *graph.moved_by(leaves, nodes)], -1, known_slopes)
    grads = sweeps.propagate(links, {useful.get(id(root), -1): 1.0}, -1)
    last_reader: dict[int, Value] = {}
    for node in reversed(nodes):
        if id(node) not in useful or (grad := grads.get(useful[id(node)])) is None:
            continue
        if not isfinite(grad):  # its terms were finite, so their sum overflowed
            return Fault(last_reader[id(node)], True, grad)
        # A later op can hide a bad value, as in 1 / exp(1000). That comes before any bad slope.
        for v, x in _bad_inputs(node):
            if id(v) in useful:
                return _origin(v, x)
        for v, slope in zip(graph.inputs(node), known_slopes(node), strict=True):
            if slope is not None and id(v) in useful:
                last_reader[id(v)] = node
                if not isfinite(grad * slope):
                    return Fault(node, True, grad * slope)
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


def _bad_inputs(node: Value) -> list[tuple[Value, float]]:
    """The inputs, behind open gates, that were not finite when the node was made."""
    numbers = graph.arguments(node)
    if (op := graph.operation(node)) is None or all(map(isfinite, numbers)):
        return []
    gates = op.gates(*numbers) if op.gates else [True] * len(numbers)
    listened = zip(graph.inputs(node), numbers, gates, strict=True)
    return [(v, x) for v, x, is_open in listened if is_open and not isfinite(x)]


def _origin(node: Value, number: float) -> Fault:
    """Follow a bad number back to the node that made it from good ones. A nan comes first."""
    while bad := _bad_inputs(node):
        node, number = min(bad, key=lambda pair: (not isnan(pair[1]), graph.birth(pair[0])))
    return Fault(node, False, number)
