"""`backward()` under a trace: each gradient is a graph, which is added to a leaf's `grad`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from .. import ops
from ..core import graph
from ..derivatives import sweeps
from ..engine import Value
from .errors import refuse
from .flow.plan import Restart
from .slopes import Region
from .steps import SOURCE, has_memory, nodes_of
from .updates import refuse_in_a_loop
from .writes import CHOICES

if TYPE_CHECKING:
    from .effects import Effects


class Pass(NamedTuple):
    root: Value
    nodes: list[Value]
    is_plain: bool  # under no branch, and through no loop


def run(effects: Effects, root: Value) -> None:
    loops, flow, ready = effects.loops, effects.flow, effects.ready
    if effects.is_in_a_loop():
        refuse_in_a_loop()
    if loops.updates:  # rolled up, they would hide the weights of this pass in memory
        loops.plan.unrolled |= loops.updates
        raise Restart
    loops.passes += 1
    has_loops = has_memory(steps := flow.recorder.blocks[0])
    nodes, older = graph.made_since(ready, [root, *(nodes_of(steps) if has_loops else ())])
    leaves = [v for v in graph.distinct([*older, *nodes]) if effects.is_leaf(v)]
    for node in nodes if effects.writes.in_order else ():
        if _has_slopes(node) and effects.writes.is_stale(node):
            refuse(
                "backward() passes through a Value whose .data was set after it was used",
                "Call backward() first, or work the loss out again.",
            )
    if has_loops:
        leaves = _only_the_older(effects, leaves)
        slopes = Region(flow.recorder, 0, ready).jacobian(leaves, [root])[0] if leaves else []
    else:
        slopes = _gradients(root, nodes, leaves)
    effects.passes.append(Pass(root, nodes, flow.mask is True and not has_loops))
    for leaf, slope in zip(leaves, slopes, strict=True):
        if isinstance(slope, Value) or slope:
            _accumulate(effects, leaf, slope)


def _accumulate(effects: Effects, leaf: Value, slope: Any) -> None:
    if leaf._operation and leaf._born < effects.ready:
        refuse(
            "backward() goes on into a graph that was built outside the function",
            "Build it inside. A weight is a leaf: Value(x * 0.1), not Value(x) * 0.1.",
        )
    before = effects.leaf_grad(leaf)
    is_zero = type(before) is float and not before
    effects.put_if(effects.flow.mask, leaf, "grad", slope if is_zero else before + slope)


def _only_the_older(effects: Effects, leaves: list[Value]) -> list[Value]:
    """No gradient is taken through a loop to a leaf that the function makes."""
    if newer := {v._born for v in leaves if v._born > effects.ready}:
        effects.arguments |= newer
        effects.numbers |= effects.arguments
    return [v for v in leaves if v._born < effects.ready]


def inner_grad(effects: Effects, node: Value) -> Any:
    """It is that of the latest pass to come by, and is worked out only if it is read."""
    if node._operation in (*CHOICES, SOURCE) or node._born in effects.arguments:
        refuse_inner("reads the .grad")
    for root, nodes, is_plain in reversed(effects.passes):
        curved = (v for v in nodes if effects.writes.in_order and v._operation is not ops.add)
        if not is_plain or any(map(effects.writes.is_stale, curved)):
            refuse_inner("reads, after an update, a branch or a loop, the .grad")
        if any(v is node for v in nodes):
            return _gradients(root, nodes, [node])[0]
    return 0.0


def _has_slopes(node: Value) -> bool:
    return node._operation is not None and not node._operation.is_flat


def _gradients(root: Value, nodes: list[Value], variables: list[Value]) -> list[Any]:
    live = graph.moved_by(variables, filter(_has_slopes, nodes))
    return sweeps.pull_values(live, [(root, 1.0)], variables)


def refuse_inner(what: str) -> NoReturn:
    refuse(
        f"this {what} of a Value that is an argument, or was computed or picked from others",
        "Do that to the weights themselves, as in: for p in parameters. For the slope at an "
        "argument, use micrograd.grad.",
    )
