"""The pictures of one page: the overviews, and the inside of each folded box.

A page cannot run Graphviz, so all that can be opened is laid out beforehand, nearest first.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .folding import Box
from .modules import Call
from .nodes import Node
from .scene import Scene, at_depth, comfortable, inside, legible
from .snapshot import Snapshot

# What one page may hold. Each bound keeps one cost down: layout, file size, and our own work.
MAX_BOXES, MAX_VIEWS, MAX_NODES = 2500, 100, 50_000


@dataclass(eq=False)
class View:
    scene: Scene
    title: str
    parent: View | None = None
    cases: list[int] = field(default_factory=list)  # that it can show, one at a time
    opens: dict[Box, View] = field(default_factory=dict)


def views(snapshot: Snapshot, one_case: bool) -> list[View]:
    """Overviews first, from the shallowest. With `one_case`, all boxes open at the same one."""
    found = [
        View(scene, _title(scene), cases=[] if one_case else _cases(scene))
        for scene in comfortable(snapshot.nodes, snapshot.levels)
    ]
    case = (snapshot.faulty and snapshot.faulty.case) or 0
    opened: dict[frozenset[Call] | Box, View] = {}
    boxes, work = 0, 0
    for view in found:
        for box in view.scene.boxes:
            if box.role not in ("call", "rest"):
                continue
            nodes = sorted((node for node in box.nodes if node.inputs), key=lambda n: n.index)
            key: frozenset[Call] | Box = box
            if box.call:
                nodes = [n for n in nodes if not one_case or n.case in (None, case)] or nodes
                depth = len(box.call.lineage) - 1
                key = frozenset(node.call.lineage[depth] for node in nodes if node.call)
            if key not in opened:
                size = 0 if box.call else len(nodes)  # calls nest, so they add up to little
                is_full = boxes > MAX_BOXES or len(found) >= MAX_VIEWS or work + size > MAX_NODES
                if is_full or not nodes:
                    continue
                found.append(opened.setdefault(key, _open(view, box, nodes)))
                boxes, work = boxes + len(found[-1].scene.boxes), work + size
            view.opens[box] = opened[key]
    return found


def _title(scene: Scene) -> str:
    """An overview goes by what is folded in it: layers, or neurons."""
    kinds = {box.call.module.kind for box in scene.boxes if box.call}
    if len(kinds) > 1:
        return f"depth {scene.depth}"
    if not kinds:
        return "arithmetic" if scene.depth else "graph"
    return f"{kinds.pop().lower()}s" if scene.depth else "model"


def _cases(scene: Scene) -> list[int]:
    """Those that lie over one another in the scene's boxes, or else the only one that it shows."""
    cases = {node.case for box in scene.boxes if box.role != "leaves" for node in box.results}
    is_stacked = any(len({node.case for node in box.results}) > 1 for box in scene.boxes)
    return sorted(k for k in cases if k is not None) if is_stacked or len(cases) == 1 else []


def _open(parent: View, box: Box, nodes: list[Node]) -> View:
    if not box.call:
        return View(legible(at_depth(nodes, parent.scene.depth)), "earlier", parent)
    scene = inside(nodes, len(box.call.lineage) - 1)
    return View(scene, box.call.module.name, parent, _cases(scene))
