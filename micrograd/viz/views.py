"""The pictures of one page: the overviews, and the inside of each folded box.

A page cannot run Graphviz, so all that can be opened is laid out beforehand, nearest first.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .folding import Box
from .modules import Call
from .scene import ROOMY, Scene, at_depth, comfortable, legible
from .snapshot import Snapshot

# What one page may hold. Each bound keeps one cost down: layout, file size, and our own work.
MAX_BOXES, MAX_VIEWS, MAX_NODES = 2500, 100, 50_000


@dataclass(eq=False)
class View:
    scene: Scene
    title: str
    parent: View | None = None
    note: str = ""
    opens: dict[Box, View] = field(default_factory=dict)


def views(snapshot: Snapshot) -> list[View]:
    """Overviews first, from the shallowest."""
    scenes = list(comfortable(snapshot.nodes, snapshot.levels))
    found = [View(scene, f"depth {scene.depth}" if scenes[1:] else "graph") for scene in scenes]
    opened: dict[Call | Box, View] = {}
    boxes, work = 0, 0
    for view in found:
        for box in view.scene.boxes:
            if box.role not in ("call", "rest") or not any(node.inputs for node in box.nodes):
                continue
            key = _most_telling(box) if box.calls else box
            if key not in opened:
                size = len(box.nodes) if key is box else 0  # calls nest, so they add up to little
                if boxes > MAX_BOXES or len(found) >= MAX_VIEWS or work + size > MAX_NODES:
                    continue
                found.append(opened.setdefault(key, _open(view, box, key)))
                boxes, work = boxes + len(found[-1].scene.boxes), work + size
            view.opens[box] = opened[key]
    return found


def _most_telling(box: Box) -> Call:
    """Of the calls that share a box, the one where a nan began or with the largest gradient."""
    depth = len(box.calls[0].lineage) - 1
    faulty = (node for node in box.nodes if node.faulty and node.inputs)
    node = next(faulty, None) or max(box.results, key=lambda node: abs(node.grad or 0.0))
    assert node.call
    return node.call.lineage[depth]


def _open(parent: View, box: Box, key: Call | Box) -> View:
    nodes = sorted((node for node in box.nodes if node.inputs), key=lambda node: node.index)
    if isinstance(key, Box):
        return View(legible(at_depth(nodes, parent.scene.depth)), "earlier", parent)
    nodes = [node for node in nodes if node.call and key in node.call.lineage]
    scene = legible(at_depth(nodes, len(key.lineage)), ROOMY)
    view = View(scene, key.module.name, parent)
    if box.copies > 1:
        view.note = (
            f"This is call {box.calls.index(key) + 1:,} of {box.copies:,}: the one where a nan or "
            "inf began, or else with the largest gradient. Weights' gradients count all the calls."
        )
    return view
