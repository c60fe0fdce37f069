"""Choose what one picture shows: boxes, and the links between them."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from .folding import Box, add_leaves, fold, homes, join_sums, stack
from .nodes import Node


class Size(NamedTuple):
    boxes: int
    links: int
    columns: int
    detours: int  # columns that links pass through without stopping: what makes Graphviz slow


COMFORTABLE = Size(60, 100, 25, 200)  # a network is folded until it is this small
LEGIBLE = Size(100, 200, 50, 800)  # past this, only the part near the root is shown
ROOMY = Size(300, 400, 50, 800)  # the same for a box opened on a page, which can be panned
LIMIT = Size(1000, 1500, 1000, 2500)  # past this, even an explicit depth is refused
FEW_REPEATS = 12  # up to this many boxes, the cases of a batch are drawn side by side
FEW_ABREAST = 12  # this many small boxes, side by side, fill a screen
FEW_WEAVING = 4  # two inputs into two open neurons, as for XOR, can still be followed
NEAR_BOXES, NEAR_STEPS, NEAR_INPUTS = 24, 7, 6  # what "near the root" means


@dataclass(eq=False, slots=True)
class Link:
    source: Box
    target: Box
    edges: list[tuple[Node, int]]  # a node of the target, and which of its inputs is meant


@dataclass(eq=False)
class Scene:
    boxes: list[Box]  # inputs first
    depth: int

    @cached_property
    def place(self) -> dict[Box, int]:
        return {box: i for i, box in enumerate(self.boxes)}

    @cached_property
    def links(self) -> list[Link]:
        """An op has one per input, so x * x has two. Among folded calls there is room for one."""
        home, has_calls = homes(self.boxes), any(box.call for box in self.boxes)
        links: dict[tuple[Box, Box, int], Link] = {}
        for node, box in home.items():
            for position, v in enumerate(() if box.role == "leaves" else node.inputs):
                source = home.get(v, box)
                if source is not box:
                    apart = box.role == "node" and len(source.results) == box.copies
                    apart = apart and not (has_calls or node.is_wide)
                    key = (source, box, position if apart else 0)
                    if key not in links:
                        links[key] = Link(source, box, [])
                    links[key].edges.append((node, position))
        # A sum's terms come in the order in which they were added.
        return sorted(
            links.values(),
            key=lambda link: (
                self.place[link.target],
                link.target.role == "sum" and min(n.index for n, _ in link.edges),
            ),
        )

    @cached_property
    def columns(self) -> dict[Box, int]:
        """How many links lie between each box and the result, on the longest way."""
        column = dict.fromkeys(self.boxes, 0)
        for link in sorted(self.links, key=lambda link: -self.place[link.target]):
            column[link.source] = max(column[link.source], column[link.target] + 1)
        return column

    def is_tangled(self) -> bool:
        """Whether many links must weave round open neurons, to bring each the same inputs."""
        entered = defaultdict(set)
        for link in self.links:
            if link.target.role == "node" and (call := link.target.nodes[0].call):
                entered[link.source].add(call)
        return sum(len(calls) for calls in entered.values() if len(calls) > 1) > FEW_WEAVING

    def _measures(self) -> Iterator[int]:
        """The fields of a `Size`, cheapest first."""
        yield len(self.boxes)
        yield len(self.links)
        column = self.columns
        yield max(column.values()) + 1
        yield sum(column[link.source] - column[link.target] - 1 for link in self.links)

    def excess(self, size: Size) -> str:
        """The first way in which the scene is larger than `size`, in words, or nothing."""
        for what, measure, most in zip(size._fields, self._measures(), size, strict=True):
            if measure > most:
                return f"{measure:,} {what}, and the limit is {most:,}"
        return ""

    def fits(self, size: Size) -> bool:
        return not self.excess(size)


def at_depth(nodes: Sequence[Node], depth: int) -> Scene:
    """All the nodes, with calls folded at `depth`, and repeats too if a network needs that."""
    boxes = fold(nodes, depth)
    calls = {node.call for node in nodes if node.call}
    repeated = len({call.module for call in calls}) < len(calls)
    if calls and len(boxes) > (FEW_REPEATS if repeated else COMFORTABLE.boxes):
        boxes = stack(join_sums(boxes))
    return Scene(add_leaves(boxes, depth, [node for node in nodes if node.is_root]), depth)


def inside(nodes: Sequence[Node], depth: int) -> Scene:
    """The work of one or more calls at `depth`, each laid over the others, to fit on a screen."""
    for per_call, by_weight in [(depth, True), (None, True), (None, False)]:
        boxes = stack(join_sums(fold(nodes, depth + 1)), per_call=per_call, by_weight=by_weight)
        scene = Scene(add_leaves(boxes, depth + 1, tight=True), depth + 1)
        abreast: dict[int, float] = defaultdict(float)
        for box, column in scene.columns.items():
            has_long_lines = len(box.results) > 1 or (box.role == "leaves" and box.nodes[0].inputs)
            abreast[column] += 0 if box.call else 1.5 if has_long_lines else 1
        if max(abreast.values()) <= FEW_ABREAST and scene.fits(LEGIBLE):
            break
    return legible(scene, ROOMY)


def comfortable(nodes: Sequence[Node], levels: int) -> Iterator[Scene]:
    """The scenes worth showing, each deeper than the last. There is always one."""
    scene = at_depth(nodes, min(1, levels))
    if levels and not scene.fits(COMFORTABLE):
        scene = at_depth(nodes, 0)
    yield legible(scene)
    if scene.depth:
        deeper = (at_depth(nodes, depth) for depth in range(2, levels + 1))
        yield from takewhile(lambda scene: scene.fits(COMFORTABLE), deeper)


def legible(scene: Scene, size: Size = LEGIBLE) -> Scene:
    """The scene, or if it is too large, the boxes nearest its end and one box for the rest."""
    if scene.fits(size):
        return scene
    home = homes(scene.boxes)

    def sources(box: Box) -> list[Box]:
        read = () if box.role == "leaves" else box.nodes
        return [s for node in read for v in node.inputs if (s := home.get(v, box)) is not box]

    # A box waits until all its readers are shown, so that no link leads back into the rest.
    waiting = Counter(source for box in scene.boxes for source in sources(box))
    ready = deque((box, 0) for box in reversed(scene.boxes) if box not in waiting)
    near: set[Box] = set()
    while ready and len(near) < NEAR_BOXES:
        box, steps = ready.popleft()
        near.add(box)
        feeders = sources(box)
        waiting.subtract(feeders)
        free = [s for s in dict.fromkeys(feeders) if s.role == "leaves" or not waiting[s]]
        if steps < NEAR_STEPS:
            ready += [(source, steps + 1) for source in free[:NEAR_INPUTS]]
    # Where it all starts is worth seeing too, if there are few such places.
    starts = [b for b in scene.boxes if b.role == "leaves" and b.nodes[0].kind != "constant"]
    if len(starts) <= NEAR_INPUTS:
        near.update(starts)

    shown = [box for box in scene.boxes if box in near]
    hidden = [node for box in scene.boxes if box not in near for node in box.nodes]
    if hidden:
        shown.insert(sum(box.role == "leaves" for box in shown), Box("rest", hidden, []))
    return Scene(shown, scene.depth)
