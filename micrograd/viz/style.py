"""What a box or a link says, and in which colour."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import isfinite
from typing import NamedTuple

from .folding import Box
from .scene import Link
from .text import constant, counted, number, span

# Blue and orange stay apart under every common kind of colour blindness.
POSITIVE, NEGATIVE, MIXED = "#e07b00", "#2b7bc4", "#7d8794"
INK, FAINT, RULE, ALARM = "#1c2430", "#566070", "#b4bcc8", "#b0005a"


class Detail(NamedTuple):
    """What a picture shows besides values."""

    grads: bool = True
    slopes: bool = True


def hue(grads: Sequence[float]) -> str:
    rising, falling = any(g > 0 for g in grads), any(g < 0 for g in grads)
    return MIXED if rising == falling else POSITIVE if rising else NEGATIVE


def largest(grads: Sequence[float]) -> float:
    return max((abs(g) for g in grads if isfinite(g)), default=0.0)


def strength(grads: Sequence[float], scale: float) -> float:
    """From 0 to 1. The cube root keeps small gradients visible."""
    return float(min(1.0, largest(grads) / scale) ** (1 / 3)) if scale else 0.0


def tint(colour: str, amount: float) -> str:
    """`colour`, thinned with white."""
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(255 - amount * (255 - c)) for c in channels).hex()


def is_constant(box: Box) -> bool:
    return box.role == "leaves" and box.nodes[0].kind == "constant"


def gradients(box: Box) -> list[float]:
    return [] if is_constant(box) else [node.grad or 0.0 for node in box.results]


def flows(link: Link) -> list[float]:
    return [] if is_constant(link.source) else [node.flow(i) or 0.0 for node, i in link.edges]


def link_text(link: Link) -> str:
    """The local derivative, where one number says it."""
    if link.target.role != "node" or link.source.role == "rest" or is_constant(link.source):
        return ""
    if link.edges[0][0].opaque:
        return "slope ?"
    slope, *others = (node.slopes[i] for node, i in link.edges)
    if any(other != slope for other in others):
        return ""
    return "closed" if slope is None else f"slope {number(slope, 3)}"


def box_text(box: Box) -> dict[str, str]:
    """The lines of a box, top to bottom, by their purpose."""
    if box.text:  # a box may hold a million nodes
        return box.text
    title, about = _heading(box)
    lines = {"title": title, "about": about}
    if box.results and not is_constant(box):
        lines["value"] = f"value {span([node.value for node in box.results])}"
        lines["grad"] = f"grad {span(gradients(box))}"
    if len(box.nodes) == 1:
        lines.update(changed=box.nodes[0].changed, other_passes=box.nodes[0].other_passes)
    elif changed := sum(bool(node.changed) for node in box.nodes):
        lines["changed"] = f"data changed in {counted(changed, 'node')}"
    if any(node.faulty for node in box.nodes):
        lines["fault"] = "nan or inf began here"
    box.text = {purpose: line for purpose, line in lines.items() if line}
    return box.text


def _heading(box: Box) -> tuple[str, str]:
    node = box.nodes[0]
    repeats = f"{box.copies:,} times" if box.copies > 1 else ""
    if box.role == "rest":
        kinds = Counter(n.op or n.kind for n in box.nodes if n.source is not None)
        about = "   ".join(f"{kind}: {n:,}" for kind, n in kinds.most_common(3))
        return f"{counted(kinds.total(), 'node')} left out", about
    if box.role == "call":
        module = box.calls[0].module
        last_op = "" if box.results[0].op in ("dot", "+") else box.results[0].op
        outputs, weights = len(box.results) // box.copies, len(module.weights)
        facts = [
            counted(outputs, "output") if outputs > 1 else last_op,
            repeats or (counted(weights, "weight") if weights else ""),
        ]
        return module.name, " · ".join(filter(None, facts))
    if box.role == "sum":
        additions = counted(sum(bool(n.inputs) for n in box.nodes) // box.copies, "addition")
        name = f"{node.name} = sum" if node.name else "sum"
        return name, " · ".join(filter(None, [additions, repeats]))
    if box.role == "node":
        return node.title if all(n.title == node.title for n in box.nodes) else node.op, repeats
    if is_constant(box):
        values = [n.value for n in box.nodes]
        return constant(values[0]) if len(set(values)) == 1 else span(values), ""
    kind = "input" if node.inputs else node.kind  # an op outside this view
    if len(box.nodes) > 1 and node.name and len({n.path for n in box.nodes}) == 1:
        return node.name, counted(len(box.nodes), "case")
    if len(box.nodes) > 1:
        return counted(len(box.nodes), kind), f"of {box.owner.name}" if box.owner else ""
    if node.inputs and node.call:
        return node.title, f"from {node.call.module.path}"
    return node.title, "weight" if node.owner else ""
