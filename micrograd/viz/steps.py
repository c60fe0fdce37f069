"""The forward and backward passes over one scene, as steps for the page to play.

The page does no arithmetic: every number that it shows is written here.
"""

from __future__ import annotations

from collections import defaultdict
from math import isclose
from typing import Any

from . import style
from .folding import Box
from .scene import Link, Scene
from .snapshot import SMALL_DOT, Node
from .text import applied, counted, number, span

ROWS = 4  # of one step's table
DIGITS = 6
Step = dict[str, Any]


def steps(scene: Scene, root: Node) -> list[Step]:
    """Each step has a `phase`, a `say`, the `boxes` and `links` to light up, and new `grads`."""
    ids = {box: i for i, box in enumerate(scene.boxes)}
    entering: dict[Box, list[int]] = defaultdict(list)
    for i, link in enumerate(scene.links):
        entering[link.target].append(i)
    leaves = [box for box in scene.boxes if box.role == "leaves"]
    played = [_step("forward", "Start from the numbers that are given.", [ids[b] for b in leaves])]
    for box in scene.boxes[len(leaves) :]:
        played.append(_step("forward", _computes(box), [ids[box]], entering[box]))

    # Links are taken last box first, so that a gradient is complete before it is passed on.
    order = [i for box in reversed(scene.boxes) for i in entering[box]]
    order = [i for i in order if not style.is_constant(scene.links[i].source)]
    sums = _from_elsewhere(scene, [scene.links[i] for i in order])
    seeded = [box for box in scene.boxes if any(node in sums for node in box.results)]
    if root in sums and len(sums) == 1:
        say = f"Start at the result. Its derivative with respect to itself is {number(sums[root])}."
    else:
        say = "Start with the gradients that come from outside this view, or from within a box."
    played.append(_step("backward", say, [ids[box] for box in seeded]))
    played[-1]["grads"] = {ids[box]: _grad_line(box, sums) for box in seeded}

    last = {scene.links[i].source: i for i in order}
    for i in order:
        link = scene.links[i]
        source, target = link.source, link.target
        step = _step("backward", _passes(link), [ids[source], ids[target]], [i])
        step["rows"] = _carry(link, sums)
        if last[source] == i:  # the same sum, but added in the order that `backward` adds it
            sums.update((node, node.grad or 0.0) for node in source.results)
        step["grads"] = {ids[source]: _grad_line(source, sums)} if source.results else {}
        played.append(step)
    return played


def _step(phase: str, say: str, boxes: list[int], links: list[int] | None = None) -> Step:
    return {"phase": phase, "say": say, "boxes": boxes, "links": links or [], "grads": {}}


def _grad_line(box: Box, sums: dict[Node, float]) -> str:
    return f"grad {span([sums.get(node, 0.0) for node in box.results])}"


def _computes(box: Box) -> str:
    node = box.nodes[0]
    if box.role != "node" or box.copies > 1 or len(node.inputs) > SMALL_DOT + 1:
        lines = style.box_text(box)
        values = span([n.value for n in box.results]) if box.results else ""
        return f"{lines['title']} gives {values}" if values else f"Compute the {lines['title']}."
    formula = applied(node.op, [number(v.value, DIGITS) for v in node.inputs])
    return " = ".join(filter(None, [node.name, formula, number(node.value, DIGITS)]))


def _passes(link: Link) -> str:
    source, target = (style.box_text(box)["title"] for box in (link.source, link.target))
    many = len(link.edges)
    along = f", along {counted(many, 'edge')}" if many > 1 else ""
    return f"From “{target}” back to “{source}”{along}" + (
        f". The last {ROWS}:" if many > ROWS else ":"
    )


def _from_elsewhere(scene: Scene, links: list[Link]) -> dict[Node, float]:
    """The part of each gradient that does not come along the scene's links."""
    along: dict[Node, float] = defaultdict(float)
    for link in links:
        for node, i in link.edges:
            along[node.inputs[i]] += node.flow(i) or 0.0
    starts = {}
    for node in dict.fromkeys([*(n for box in scene.boxes for n in box.results), *along]):
        whole, part = node.grad or 0.0, along[node]
        if node.kind != "constant" and not isclose(whole, part) and part == part:
            starts[node] = whole - part
    return starts


def _carry(link: Link, sums: dict[Node, float]) -> list[list[str]]:
    """Add what each edge carries to `sums`, and show the work for the last few."""
    # Edges that carry nothing go first, which leaves the table to those that do.
    edges = sorted(link.edges, key=lambda edge: bool(edge[0].flow(edge[1])))
    rows = []
    for k, (node, i) in enumerate(edges):
        source, flow = node.inputs[i], node.flow(i)
        before = sums.get(source, 0.0)
        sums[source] = before + (flow or 0.0)
        if k >= len(edges) - ROWS:
            slope = node.slopes[i]
            local = "unknown" if node.opaque else "closed" if slope is None else slope
            incoming = "none" if node.grad is None else node.grad
            cells = [incoming, local, "nothing" if flow is None else flow, before, sums[source]]
            numbers = [x if isinstance(x, str) else number(x, DIGITS) for x in cells]
            rows.append([source.path, *numbers])
    return rows
