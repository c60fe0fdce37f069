"""`draw`: a graph as a still picture."""

from __future__ import annotations

from typing import Any

from ..core import graph
from ..core.scope import outside
from . import dot, style
from .layout import Picture
from .outputs import Outputs
from .scene import LIMIT, Scene, at_depth, comfortable
from .snapshot import CHANGED, Grads, Snapshot


@outside
def draw(
    root: Any, *, depth: int | None = None, rankdir: str = "LR", grads: Grads = True
) -> Picture:
    """The graph behind `root`, as a `graphviz.Digraph` that shows itself in notebooks.

    `root` is a Value, a node of your own engine (with `_prev` and `_op`), or a list of outputs.
    `depth=1` shows a model's layers, 2 its neurons and 3 their arithmetic; `None` picks the deepest
    that is legible. The gradients are those of `root` alone, whether or not `backward` was called.
    `grads="held"` shows each `.grad` as it stands, as is always so for your own engine, and
    `grads=False` shows values alone.
    To save the picture: `draw(root).save("graph.svg")`, or .png or .pdf.
    """
    if rankdir not in ("LR", "RL", "TB", "BT"):
        raise ValueError(f'rankdir is "LR", "RL", "TB" or "BT", not {rankdir!r:.40}')
    if depth is not None and (isinstance(depth, bool) or not hasattr(depth, "__index__")):
        raise TypeError(f"depth is a whole number or None, not {depth!r:.40}")
    if depth is not None and depth < 0:
        raise ValueError(f"depth must be 0 or more, not {depth}")
    if not (isinstance(grads, bool) or (isinstance(grads, str) and grads == "held")):
        raise ValueError(f'grads is True, False or "held", not {grads!r:.40}')
    outputs = Outputs(root)
    if depth is not None and (ops := _unfoldable_ops(outputs)) > LIMIT.boxes:
        raise _refusal(depth, 0, f"over {ops:,} boxes, and the limit is {LIMIT.boxes:,}")
    snapshot = Snapshot(outputs, grads="held" if grads and outputs.are_foreign else grads)
    if depth is None:
        shallowest, *deeper = comfortable(snapshot.nodes, snapshot.levels)
        scene = next((s for s in reversed(deeper) if not s.is_tangled()), shallowest)
    else:
        scene = at_depth(snapshot.nodes, depth)
        if excess := scene.excess(LIMIT):
            raise _refusal(depth, snapshot.levels, excess)
    detail = style.Detail(grads=bool(grads), slopes=snapshot.has_slopes)
    picture = dot.picture(scene, rankdir, detail)
    dot.add_caption(picture, [*notes(scene, snapshot), *filter(None, [snapshot.alarm])], detail)
    return picture


def _unfoldable_ops(outputs: Outputs) -> int:
    """With no modules each op needs a box, and counting them is far quicker than a snapshot."""
    nodes = [] if outputs.tree.made_in else outputs.nodes
    return sum(graph.operation(node) is not None for node in nodes)


def _refusal(depth: int, levels: int, excess: str) -> ValueError:
    folds = min(depth, levels)
    shallower = f"depth={folds - 1} or " if folds else ""
    return ValueError(
        f"depth={depth} would draw {excess}. Ask for {shallower}depth=None, which picks what is "
        "legible, or use explore."
    )


def notes(scene: Scene, snapshot: Snapshot) -> list[str]:
    """What a reader must know in order not to be misled."""
    nodes = [node for box in scene.boxes for node in box.nodes]
    said = []
    if snapshot.has_slopes and any(map(style.link_text, scene.links)):
        said.append("Values follow the arrows. A grad goes back along one, times its slope.")
    if any(node.name and node.in_unit for node in nodes):
        said.append(snapshot.key_to_units)
    if snapshot.grads == "held":
        said.append("Each grad is the one that the node holds now.")
    elif snapshot.grads and len(snapshot.roots) > 1:
        said.append(f"Gradients are those of the sum of the {len(snapshot.roots):,} outputs.")
    if any(box.role == "rest" for box in scene.boxes):
        whole = " Gradients count the whole graph." if snapshot.grads is True else ""
        said.append(f"Only the part near the result is shown.{whole}")
    if any(box.copies > 1 for box in scene.boxes):
        said.append("Repeated work shares a box, which shows the range of its numbers.")
    gradients = map(style.gradients, scene.boxes)
    if any(style.hue(grads) == style.MIXED and style.largest(grads) for grads in gradients):
        said.append("A grey box has gradients of both signs.")
    if any(node.changed for node in nodes):
        said.append(CHANGED)
    if any(node.other_passes for node in nodes):
        said.append("Some .grad holds other passes. The gradients shown are this graph's alone.")
    if snapshot.has_slopes and any(node.opaque for node in nodes):
        said.append(
            "A node has no _backward, so its slopes are unknown and it passes nothing back."
        )
    return said
