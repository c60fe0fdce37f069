"""What a box or a link says, and in which colour."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import isfinite
from typing import NamedTuple

from .folding import Box
from .nodes import title
from .scene import Link
from .text import constant, counted, number, span

# Blue and orange stay apart under every common kind of colour blindness.
POSITIVE, NEGATIVE, MIXED = "#e07b00", "#2b7bc4", "#a3abb6"
INK, FAINT, RULE, ALARM = "#1c2430", "#566070", "#b4bcc8", "#b0005a"


class Detail(NamedTuple):
    """What a picture shows besides values."""

    grads: bool = True
    slopes: bool = True
    blank: bool = False  # with room for any numbers, and none written: a page fills them in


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


def may_have_text(link: Link) -> bool:
    """Whether one slope can stand for the link, at least for one case of a batch."""
    if link.target.role not in ("node", "sum") or link.source.role == "rest":
        return False
    cases = len({node.case for node in link.source.results})
    return not is_constant(link.source) and len(link.source.results) in (cases, link.target.copies)


def link_text(link: Link) -> str:
    """The local derivative, where one number says it."""
    if not may_have_text(link):
        return ""
    if link.edges[0][0].opaque:
        return "slope ?"
    slope, *others = (node.slopes[i] for node, i in link.edges)
    if any(other != slope for other in others):
        return ""
    return "closed" if slope is None else f"slope {number(slope, 3)}{repeats(link)}"


def repeats(link: Link) -> str:
    """One link may stand for both edges of x * x."""
    times = len(link.edges) // len({(node, node.inputs[i]) for node, i in link.edges})
    return {1: "", 2: ", twice"}.get(times, f", {times:,} times")


def box_text(box: Box) -> dict[str, str]:
    """The lines of a box, top to bottom, by their purpose."""
    if box.text:  # a box may hold a million nodes
        return box.text
    lines = dict(zip(("title", "about"), _heading(box), strict=True))
    if box.results and not is_constant(box):
        lines["value"] = f"value {span([node.value for node in box.results])}"
        lines["grad"] = f"grad {span(gradients(box))}"
        lines["share"] = "summed over cases" if any(node.shared for node in box.results) else ""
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
    cases = len({n.case for n in box.results} - {None})
    often = counted(box.copies, "case" if cases == box.copies else "time") if box.copies > 1 else ""
    if box.role == "rest":
        kinds = Counter(n.op or n.kind for n in box.nodes if n.source is not None)
        about = "   ".join(f"{kind}: {n:,}" for kind, n in kinds.most_common(3))
        return f"{counted(kinds.total(), 'node')} left out", about
    if box.call:
        module = box.call.module
        outputs, weights = box.results[: len(box.results) // box.copies], len(module.weights)
        first, last = outputs[0], outputs[-1]
        if len(outputs) > 1:
            are_units = all(n.name and n.in_unit for n in outputs)
            gives = f"{first.name} … {last.name}" if are_units else counted(len(outputs), "output")
        elif first.op in ("dot", "+"):
            gives = first.name
        else:
            gives = first.title if first.name else first.op
        size = often or (counted(weights, "weight") if weights else "")
        return module.name, ", ".join(filter(None, [gives, size]))
    if box.role == "sum":
        additions = counted(sum(bool(n.inputs) for n in box.nodes) // box.copies, "addition")
        return f"{node.name} = sum" if node.name else "sum", often or additions
    if box.role == "node":
        return title(box.nodes), often
    if is_constant(box):
        values = [n.value for n in box.nodes]
        return constant(values[0]) if len(set(values)) == 1 else span(values), ""
    many = len(box.nodes)
    name = node.name if node.inputs and node.name else node.title
    origin = f"from {node.call.module.path}" if node.inputs and node.call else ""
    if many == 1:
        return name, f"weight {node.symbol}".strip() if node.owner else origin
    if many == cases and len({n.path for n in box.nodes}) == 1:
        return name, origin or counted(many, "case")
    is_input = node.inputs or node.name.startswith("input[")  # an op here is outside this view
    noun = "weights" if node.owner else "inputs" if is_input else "leaves"
    if box.owner or cases < 2 or many % cases or many == cases:
        return f"{many:,} {noun}", f"of {box.owner.name}" if box.owner else ""
    return f"{many // cases:,} {noun}", counted(cases, "case")
