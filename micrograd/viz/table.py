"""The numbers behind a page, as columns: one set for nodes, and one for the edges between them.

A live page gets the leaves and a recipe for each op, and works out the rest. A still page gets
the results instead, and for a very large graph, only a sample of them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

from ..core.op import TABLE, Op
from .folding import Box
from .nodes import Node
from .recipes import Recipe, for_json, ops_in, recipe
from .scene import Link, Scene
from .snapshot import Snapshot

MAX_EDGES = 200_000
SAMPLE = 20  # nodes of a box, or edges of a link, besides those that set its range
WEIGHT_LIKE = r"(?i)([wbθ]|weights?|bias|theta)(?![a-z])"

Edge = tuple[Node, int]
T = TypeVar("T")


class Table:
    def __init__(self, snapshot: Snapshot, evaluable: Collection[str]) -> None:
        """`evaluable` names the ops whose formulas the page has."""
        self._snapshot = snapshot
        self._recipes: dict[tuple[Op | None, int], Recipe] = {}
        edges = sum(len(node.inputs) for node in snapshot.nodes)
        self.is_sample = edges > MAX_EDGES
        if self.is_sample:
            self.why_still = f"the graph has {edges:,} edges, and the limit is {MAX_EDGES:,}"
        else:
            self.why_still = self._find_recipes(evaluable)

    def _find_recipes(self, evaluable: Collection[str]) -> str:
        """Nothing if all went well, or else the reason why the page cannot work things out."""
        for node in self._snapshot.nodes:
            if node.is_read_as_two:
                return f"the data of “{node.title}” was changed while the graph was being built"
            op, arity = key = node.rule, len(node.inputs)
            if op and key not in self._recipes:
                found = recipe(op, arity) if TABLE.get(op.name) is op else None
                if not found or not ops_in(found) <= set(evaluable):
                    return f"the page cannot evaluate the op “{node.op}”"
                self._recipes[key] = found
        return ""

    def gather(self, scenes: Sequence[Scene]) -> None:
        """Number the nodes and edges that the page needs for these scenes."""
        self._in_box = {box: self._shown(box) for scene in scenes for box in scene.boxes}
        self._in_link = {link: self._carried(link) for scene in scenes for link in scene.links}
        self._named = {node for nodes in self._in_box.values() for node in nodes}
        self._named |= {node.inputs[i] for edges in self._in_link.values() for node, i in edges}
        nodes = self._snapshot.nodes
        if self.is_sample:
            kept = {edge for edges in self._in_link.values() for edge in edges}
            kept |= {(n, i) for n in self._named if not n.is_wide for i in range(len(n.inputs))}
            edges = sorted(kept, key=lambda edge: (edge[0].index, edge[1]))
            ends = {end for node, i in edges for end in (node, node.inputs[i])}
            nodes = [n for n in nodes if n in ends or n in self._named or n.is_root or n.faulty]
        else:
            edges = [(node, i) for node in nodes for i in range(len(node.inputs))]
        self._nodes = {node: i for i, node in enumerate(nodes)}
        self._edges = {edge: i for i, edge in enumerate(edges)}

    def _shown(self, box: Box) -> list[Node]:
        return self._sample(box.results, lambda node: node.value, lambda node: node.grad)

    def _carried(self, link: Link) -> list[Edge]:
        return self._sample(link.edges, lambda e: e[0].flow(e[1]), lambda e: e[0].slopes[e[1]])

    def _sample(self, items: list[T], *measures: Callable[[T], float | None]) -> list[T]:
        """The first few, and by each measure the least, the greatest, and a nan if there is one."""
        if not self.is_sample or len(items) <= SAMPLE:
            return items
        kept = set(range(SAMPLE))
        for measure in measures:
            xs = [measure(item) or 0.0 for item in items]
            nans = (i for i, x in enumerate(xs) if x != x)
            kept |= {xs.index(min(xs)), xs.index(max(xs)), next(nans, 0)}
        return [items[i] for i in sorted(kept)]

    def nodes_of(self, box: Box) -> list[int]:
        return _gaps(self._nodes[node] for node in self._in_box[box])

    def edges_of(self, link: Link) -> list[int]:
        return _gaps(sorted(self._edges[edge] for edge in self._in_link[link]))

    def for_page(self) -> dict[str, Any]:
        snapshot, ids = self._snapshot, self._nodes
        names: dict[str, int] = {"": 0}
        columns = {
            "name": [names.setdefault(n.path, len(names)) if n in self._named else 0 for n in ids],
            "names": list(names),
            "case": _gaps(-1 if node.case is None else node.case for node in ids),
            "cases": snapshot.cases,
            "reader": _gaps(ids[node] for node, _ in self._edges),
            "input": _gaps(ids[node.inputs[i]] for node, i in self._edges),
            "roots": [ids[root] for root in snapshot.roots],
            "cost": "sum of outputs" if snapshot.roots[1:] else snapshot.roots[0].name or "result",
            "faulty": snapshot.faulty and ids[snapshot.faulty],
            "alarm": snapshot.alarm,
            "whyStill": self.why_still,
        }
        kinds: dict[tuple[str, Op | None, int], int] = {}
        kind_of = ((n.op, None if self.why_still else n.rule, len(n.inputs)) for n in ids)
        columns["kind"] = [kinds.setdefault(kind, len(kinds)) for kind in kind_of]
        columns["kinds"] = [
            {"op": op, "arity": arity, "recipe": self._recipes.get((rule, arity))}
            for op, rule, arity in kinds
        ]
        if self.why_still:
            return columns | {
                "value": [for_json(node.value) for node in ids],
                "grad": [for_json(node.grad) for node in ids],
                "slope": [for_json(node.slopes[i]) for node, i in self._edges],
                "opaque": [ids[node] for node in ids if node.opaque],
            }
        return columns | {
            "value": [0 if node.inputs else for_json(node.value) for node in ids],
            "leaves": _gaps(ids[node] for node in ids if node.kind in ("input", "weight")),
            "weights": _gaps(ids[node] for node in _to_train(snapshot.nodes)),
        }


def _to_train(nodes: Sequence[Node]) -> list[Node]:
    """A model's weights. With no model, the leaves that are named like weights, or else all."""
    leaves = [node for node in nodes if node.kind == "input"]
    named = [node for node in leaves if re.match(WEIGHT_LIKE, node.name)]
    return [node for node in nodes if node.kind == "weight"] or named or leaves


def _gaps(numbers: Iterable[int]) -> list[int]:
    """Each number less the one before, which takes far fewer digits."""
    return [b - a for a, b in pairwise([0, *numbers])]
