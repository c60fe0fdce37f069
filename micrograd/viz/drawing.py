"""`draw`: a graph as a still picture."""

from __future__ import annotations

from ..engine import Value
from . import dot
from .layout import Picture
from .scene import LIMIT, Scene, at_depth, comfortable
from .snapshot import Snapshot
from .text import readable


def draw(root: Value, *, depth: int | None = None, rankdir: str = "LR") -> Picture:
    """The graph behind `root`, as a `graphviz.Digraph` that shows itself in notebooks.

    `depth=1` shows a model's layers, 2 its neurons and 3 their arithmetic; `None` picks the deepest
    that is legible. The gradients are those of `root` alone, whether or not `backward` was called.
    To save the picture: `draw(root).render(outfile="graph.svg", cleanup=True)`, or .png or .pdf.
    """
    if rankdir not in ("LR", "RL", "TB", "BT"):
        raise ValueError(f'rankdir is "LR", "RL", "TB" or "BT", not {rankdir!r:.40}')
    if depth is not None and (isinstance(depth, bool) or not hasattr(depth, "__index__")):
        raise TypeError(f"depth is a whole number or None, not {depth!r:.40}")
    if depth is not None and depth < 0:
        raise ValueError(f"depth must be 0 or more, not {depth}")
    snapshot = Snapshot(root)
    if depth is None:
        *_, scene = comfortable(snapshot.nodes, snapshot.levels)
    elif not (scene := at_depth(snapshot.nodes, depth)).fits(LIMIT):
        raise ValueError(_too_large(scene, min(depth, snapshot.levels)))
    picture = dot.picture(scene, rankdir)
    dot.add_caption(picture, notes(scene, snapshot))
    return picture


def notes(scene: Scene, snapshot: Snapshot) -> list[str]:
    """What a reader must know in order not to be misled."""
    nodes = [node for box in scene.boxes for node in box.nodes]
    said = []
    if any(box.role == "rest" for box in scene.boxes):
        said.append("Only the part near the result is shown. Gradients count the whole graph.")
    if any(box.copies > 1 for box in scene.boxes):
        said.append("Repeated work shares a box, which shows the range of its numbers.")
    if any(node.changed for node in nodes):
        said.append("Some data changed after it was used. Numbers are those of the forward pass.")
    if any(node.other_passes for node in nodes):
        said.append("Some .grad holds other passes. The gradients shown are this graph's alone.")
    if any(node.opaque for node in nodes):
        said.append(
            "A node has no _backward, so its slopes are unknown and it passes nothing back."
        )
    if snapshot.fault:
        said.append(f"Not finite: {readable(snapshot.fault, 300)}")
    return said


def _too_large(scene: Scene, depth: int) -> str:
    boxes = len(scene.boxes)
    size = f"{boxes:,} boxes" if boxes > LIMIT[0] else f"{len(scene.links):,} links"
    shallower = f"depth={depth - 1}, or " if depth else ""
    return (
        f"depth={scene.depth} would draw {size}, and the limit is {LIMIT[0]:,} boxes and "
        f"{LIMIT[1]:,} links. Ask for {shallower}depth=None to get what is legible, or use explore."
    )
