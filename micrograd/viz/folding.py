"""Put nodes into boxes: one box for a module's call, for repeated work, or for many leaves."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from .modules import Call, Module
from .nodes import Node

FEW_LEAVES = 8  # more than this many, feeding the same folded boxes, share one box


@dataclass(eq=False, slots=True)
class Box:
    role: str  # "node", "sum", "call", "leaves" (also what comes from outside a view) or "rest"
    nodes: list[Node]
    results: list[Node]  # those whose numbers the box shows
    call: Call | None = None  # that is folded in it. Of many, the first.
    owner: Module | None = None  # of a box of weights
    copies: int = 1  # how often the same work was done
    text: dict[str, str] | None = None  # kept by style.box_text


Homes = dict[Node, Box]


def fold(nodes: Sequence[Node], depth: int) -> list[Box]:
    """A box for each call at `depth`, and for each op outside those. Inputs come first."""
    boxes = []
    of_call: dict[Call, Box] = {}
    for node in nodes:
        if not node.inputs:
            continue
        if node.call and depth < len(node.call.lineage):
            call = node.call.lineage[depth]
            if call not in of_call:
                boxes.append(of_call.setdefault(call, Box("call", [], [], call)))
            of_call[call].nodes.append(node)
        else:
            boxes.append(Box("node", [node], [node]))
    for call, box in of_call.items():
        outputs = set(call.outputs)
        box.results = [node for node in box.nodes if node.source in outputs] or box.nodes[-1:]
        box.results.sort(key=lambda node: node.call.began if node.call else 0)
    return sorted(boxes, key=lambda box: box.nodes[-1].index)


def homes(boxes: Sequence[Box]) -> Homes:
    return {node: box for box in boxes for node in box.nodes}


def join_sums(boxes: list[Box]) -> list[Box]:
    """`sum(terms)` is a long chain of +. Make it one box."""
    uses = Counter(source for box in boxes for node in box.nodes for source in node.inputs)
    sums: Homes = {}
    joined = set()
    for box in reversed(boxes):
        node = box.nodes[0]
        if box.role != "node" or node.op != "+":
            continue
        whole = sums.get(node, box)
        if whole is not box:
            whole.role = "sum"
            whole.nodes.append(node)
            joined.add(box)
        for term in node.inputs:
            if uses[term] == 1 and not term.name and term.call is node.call:
                sums[term] = whole
    return [box for box in boxes if box not in joined]


def stack(boxes: list[Box], *, per_call: int | None = None, by_weight: bool = True) -> list[Box]:
    """Merge boxes that do the same to the same kind of input, as each case of a batch does.

    With `per_call`, a box takes only one from each call at that depth. Without `by_weight`, the
    products of one neuron merge too.
    """
    seen = Counter[Hashable]()
    stacks: dict[Hashable, Box] = {}
    stacked: Homes = {}
    for box in boxes:
        node = box.nodes[0]
        work: Hashable
        if box.role == "node":
            # Inside a module each weight has its own job. Outside, as in a penalty, all are alike.
            apart = by_weight and node.call
            fed = (stacked.get(v) or (v if apart and v.owner else v.kind) for v in node.inputs)
            work = (node.op, node.call and node.call.module, *fed)
        else:
            feeders = frozenset(stacked[v] for n in box.nodes for v in n.inputs if v in stacked)
            work = (box.call.module if box.call else "sum", feeders)
        if per_call is not None and node.call:
            seen[place := (work, node.call.lineage[per_call])] += 1
            work = (work, seen[place])
        first = stacks.setdefault(work, box)
        stacked.update(dict.fromkeys(box.nodes, first))
        if first is not box:
            first.nodes += box.nodes
            first.results += box.results
            first.copies += 1
    return list(stacks.values())


def add_leaves(
    boxes: list[Box], depth: int, given: Sequence[Node] = (), *, tight: bool = False
) -> list[Box]:
    """Find a place for all that the boxes read but do not hold, and for the `given` outputs.

    If it is `tight`, the many inputs of one op share boxes, as those of a folded call do.
    """
    home = homes(boxes)
    readers: dict[Node, dict[tuple[Box, int], None]] = defaultdict(dict)
    for node, box in home.items():
        by_position = box.role == "node" and not (tight and node.is_wide)
        for position, source in enumerate(node.inputs):
            if source not in home:
                readers[source][box, position if by_position else 0] = None

    leaves = [_leaves([v]) for v in given if v not in home and v not in readers]
    bundles: dict[Hashable, list[Node]] = defaultdict(list)
    for leaf, places in readers.items():
        reader = next(iter(places))[0]
        owner = leaf.owner.lineage[depth] if leaf.owner and leaf.owner.lineage[depth:] else None
        if len(places) == 1 and _is_inside(leaf, owner, reader):
            reader.nodes.append(leaf)
        elif owner:
            bundles[owner].append(leaf)
        elif len(reader.nodes) > 1 or reader.call or (tight and reader.nodes[0].is_wide):
            bundles[leaf.kind, frozenset(places)].append(leaf)
        else:
            leaves.append(_leaves([leaf]))

    for key, bundle in bundles.items():
        if isinstance(key, Module):
            leaves.append(_leaves(bundle, owner=key))
        elif tight and not any(box.call for box, _ in readers[bundle[0]]):
            leaves.append(_leaves(bundle))
        else:
            repeated = any(box.copies > 1 for box, _ in readers[bundle[0]])
            leaves += map(_leaves, _parts(bundle, repeated))
    return leaves + boxes


def _leaves(nodes: list[Node], owner: Module | None = None) -> Box:
    return Box("leaves", nodes, nodes, owner=owner)


def _parts(bundle: list[Node], repeated: bool) -> list[list[Node]]:
    """A few leaves get a box each. In a batch, the first of every case share one, and so on."""
    columns: dict[int, list[Node]] = defaultdict(list)
    seen = Counter[int | None]()
    for leaf in bundle:
        case = leaf.case if repeated else None
        columns[seen[case]].append(leaf)
        seen[case] += 1
    is_batch = None not in seen
    few = len(columns) <= (FEW_LEAVES if is_batch or not repeated else 1)
    return list(columns.values()) if few else [bundle]


def _is_inside(leaf: Node, owner: Module | None, box: Box) -> bool:
    """Whether a leaf is a box's own business: the 0 that a sum starts from, or for a module, its
    weight, a constant, or a leaf that it made."""
    if not box.call:
        return box.role == "sum" and leaf.kind == "constant" and not leaf.value
    if leaf.kind == "input":
        return leaf.call is not None and any(c.module is box.call.module for c in leaf.call.lineage)
    return leaf.kind == "constant" or owner is box.call.module
