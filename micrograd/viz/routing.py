"""Hints that get a tidier layout out of Graphviz. They change nothing that a picture says."""

from __future__ import annotations

from collections import Counter, defaultdict

from . import style
from .folding import FEW_LEAVES, Box
from .modules import Call
from .scene import Link, Scene

Attributes = dict[str, str]

# Where a link leaves and arrives.
SIDES = {"LR": ("e", "w"), "RL": ("w", "e"), "TB": ("s", "n"), "BT": ("n", "s")}


def lineups(scene: Scene, framed: dict[Box, Call]) -> list[list[Box]]:
    """Boxes that must keep their order side by side: a network's inputs, neurons and weights."""
    members = {box for box in scene.boxes if box.call or box in framed}
    members |= {link.source for link in scene.links if link.target in members}
    rows = defaultdict(list)
    for box in scene.boxes:
        kind = box.nodes[0].kind if box.role == "leaves" else box.role
        if box in members and kind != "constant":
            rows[framed.get(box), scene.columns[box], kind].append(box)
    return [row for row in rows.values() if len(row) > 1]


def routing(
    scene: Scene, framed: dict[Box, Call], rankdir: str
) -> tuple[Attributes, dict[Link, Attributes]]:
    """Attributes for the whole graph, and for each link."""
    straight = _is_layered(scene)
    whole = {"ranksep": "0.3"}
    if framed:
        whole["remincross"] = "false"  # or Graphviz reorders the frames
    if straight:
        whole.update(splines="line", ranksep="0.4")
    elif not framed:
        whole["ordering"] = "in"  # a above b in a − b
    fan_in = Counter(link.target for link in scene.links)
    routes: dict[Link, Attributes] = {}
    for link in scene.links:
        source, target = link.source, link.target
        # Heavier links are kept straighter, so the main line does not zigzag between leaves.
        route = routes[link] = {"weight": "1" if source.role == "leaves" or target.call else "8"}
        enters = target in framed and framed[target] is not framed.get(source)
        if straight and style.is_constant(source) and target not in framed:
            route["minlen"] = "0"  # beside its op, or its link would cut across the last layer
        elif straight and target.call:
            route["tailport"], route["headport"] = SIDES[rankdir]
            route["minlen"] = "2"
        elif enters or fan_in[target] > FEW_LEAVES:
            route["minlen"] = "2"  # room to fan in, or to start before the frame does
    return whole, routes


def _is_layered(scene: Scene) -> bool:
    """Whether links cross from layer to layer and skip none. Those are clearest when straight."""
    feeds = defaultdict(list)
    for link in scene.links:
        feeds[link.source].append(link.target.call.parent if link.target.call else None)
    fans_out = any(len(layers) > 1 and layers[0] for layers in feeds.values())
    return fans_out and all(len(set(layers)) == 1 for layers in feeds.values())
