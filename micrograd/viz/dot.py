"""Write a scene in Graphviz's DOT language. Ids are generated, so users' text is only in labels."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from . import style
from .folding import Box
from .layout import Picture
from .modules import Call
from .routing import lineups, routing
from .scene import Link, Scene
from .text import for_graphviz

FONT = "Helvetica,Arial,Liberation Sans,sans-serif"
LINES = {  # size and colour
    "title": (14, style.INK),
    "about": (10, style.FAINT),
    "value": (11, style.INK),
    "grad": (11, style.INK),
    "share": (10, style.FAINT),
    "changed": (10, style.ALARM),
    "other_passes": (10, style.FAINT),
    "fault": (10, style.ALARM),
}
SHAPES = {
    "op": {"shape": "box", "style": "filled,rounded"},
    "input": {"shape": "box", "style": "filled", "penwidth": "1.8", "color": style.INK},
    "weight": {"shape": "note", "style": "filled", "color": style.INK},
    "constant": {"shape": "plaintext", "width": "0.3", "height": "0.25", "margin": "0.04"},
    "folded": {"shape": "box3d", "style": "filled", "margin": "0.17,0.1"},
    "rest": {"shape": "box", "style": "filled,rounded,dashed", "margin": "0.14,0.1"},
}


def picture(scene: Scene, rankdir: str, detail: style.Detail) -> Picture:
    """Box number i has the id `b{i}`, and link number i has `l{i}`."""
    dot = Picture(
        graph_attr={"rankdir": rankdir, "nodesep": "0.2", "pad": "0.15"},
        node_attr={"color": style.FAINT, "margin": "0.08,0.04", "width": "0.9"},
        edge_attr={"arrowsize": "0.6"},
    )
    for attributes in (dot.graph_attr, dot.node_attr, dot.edge_attr):
        attributes["fontname"] = FONT
    ids = {box: f"b{i}" for i, box in enumerate(scene.boxes)}
    scale = style.largest([g for box in scene.boxes for g in style.gradients(box)])
    for box in scene.boxes:
        look = _shape(box) | ({"fillcolor": "white"} if detail.blank else _colours(box, scale))
        dot.node(ids[box], _label(box, detail), id=ids[box], **look)
    framed = _frames(scene)
    rows = defaultdict(list)
    for row in lineups(scene, framed):
        rows[framed.get(row[0])].append([ids[box] for box in row])
    for i, call in enumerate(dict.fromkeys(framed.values())):
        with dot.subgraph(name=f"cluster{i}") as frame:
            title = _font(call.module.path, 11, style.FAINT)
            frame.attr(label=f"<{title}>", labelloc="t", labeljust="l", style="filled,rounded")
            frame.attr(color="#dde2e9", fillcolor="#f6f8fa")
            for box in framed:
                if framed[box] is call:
                    frame.node(ids[box])
            # Graphviz turns a picture on its side for LR and RL, but forgets to inside a frame.
            _line_up(frame, [row[:: -1 if rankdir in ("LR", "RL") else 1] for row in rows[call]])
    _line_up(dot, rows[None])
    attributes, routes = routing(scene, framed, rankdir)
    dot.graph_attr.update(attributes)
    for i, link in enumerate(scene.links):
        look = _link_look(link, scale, detail) | routes[link]
        dot.edge(ids[link.source], ids[link.target], id=f"l{i}", **look)
    return dot


def add_caption(dot: Picture, notes: Sequence[str], detail: style.Detail) -> None:
    """The key to the colours, and any notes, under the picture."""
    lines = [_font(line, 10, style.FAINT) for note in notes for line in textwrap.wrap(note, 100)]
    if detail.grads:
        cells = "".join(
            f'<td bgcolor="{style.tint(colour, 0.5)}">{_font(f" {meaning} ", 10, style.INK)}</td>'
            for colour, meaning in [(style.NEGATIVE, "grad < 0"), (style.POSITIVE, "grad > 0")]
        )
        size = 'fixedsize="true" width="130" height="26" align="center"'
        lines.append(f'<table border="0" cellspacing="3" {size}><tr>{cells}</tr></table>')
    if lines:
        dot.attr(label=_table(lines), labelloc="b")


def _line_up(dot: Picture, rows: Sequence[Sequence[str]]) -> None:
    """Graphviz keeps the ends of an edge within one rank in order, even if it is invisible."""
    for row in rows:
        with dot.subgraph(graph_attr={"rank": "same"}) as rank:
            rank.edge_attr.update(style="invis", minlen="0")
            rank.edges(pairwise(row))


def _table(lines: Sequence[str], padding: int = 1) -> str:
    rows = "".join(f"<tr><td>{line}</td></tr>" for line in lines)
    return f'<<table border="0" cellspacing="0" cellpadding="{padding}">{rows}</table>>'


def _font(text: str, size: int, colour: str, bold: bool = False) -> str:
    safe = f"<b>{for_graphviz(text)}</b>" if bold else for_graphviz(text)
    return f'<font point-size="{size}" color="{colour}">{safe}</font>'


def _label(box: Box, detail: style.Detail) -> str:
    lines = {
        use: line
        for use, line in style.box_text(box).items()
        if detail.grads or use not in ("grad", "share")
    }
    if detail.blank:  # all neurons of a layer then have the same source, and need one layout
        room = "-0.000 … -0.000" if len(box.results) > 1 else "-0.00000"
        numbers = {"value": f"value {room}", "grad": f"grad {room}"}
        lines = {use: numbers.get(use, re.sub("[0-9]", "0", line)) for use, line in lines.items()}
    if style.is_constant(box):
        lines_html = [_font(line, 12, style.FAINT) for line in lines.values()]
    else:
        lines_html = [_font(line, *LINES[use], bold=use == "title") for use, line in lines.items()]
    return _table(lines_html)


def _shape(box: Box) -> dict[str, str]:
    folded = box.role == "call" or len(box.nodes) > 1
    kind = "folded" if folded and box.role != "leaves" else box.nodes[0].kind
    if kind == "op" and box.role == "leaves":  # it was computed outside this view
        kind = "input"
    return SHAPES["rest" if box.role == "rest" else kind]


def _colours(box: Box, scale: float) -> dict[str, str]:
    grads = style.gradients(box)
    look = {"fillcolor": style.tint(style.hue(grads), 0.55 * style.strength(grads, scale))}
    if any(node.faulty for node in box.nodes):
        look.update(color=style.ALARM, penwidth="3")
    return look


def _link_look(link: Link, scale: float, detail: style.Detail) -> dict[str, str]:
    if detail.blank:
        room = _font(f"slope -0.000{style.repeats(link)}", 10, style.INK)
        return {"label": _table([room], padding=2)} if style.may_have_text(link) else {}
    if not detail.slopes:
        return {"color": style.FAINT}
    flows = style.flows(link)
    strength = style.strength(flows, scale)
    look = {
        "color": style.tint(style.hue(flows), 0.55 + 0.45 * strength) if any(flows) else style.RULE,
        "penwidth": f"{1 + 1.4 * strength:.1f}",
    }
    if text := style.link_text(link):
        look["label"] = _table([_font(text, 10, style.INK)], padding=2)
    if not style.is_constant(link.source) and all(n.slopes[i] is None for n, i in link.edges):
        look["style"] = "dashed"
    return look


def _frames(scene: Scene) -> dict[Box, Call]:
    """The open call around each box: a neuron's layer, or the neuron of some arithmetic."""
    around: dict[Box, Call | None] = {}
    for box in scene.boxes:
        if box.call:
            around[box] = box.call.parent
        elif box.role in ("node", "sum"):
            around[box] = box.nodes[0].call
    readers = defaultdict(set)
    for link in scene.links:
        readers[link.source].add(around.get(link.target))
    for box in scene.boxes:
        if box.role == "leaves" and box.nodes[0].kind in ("weight", "constant"):
            around[box] = readers[box].pop() if len(readers[box]) == 1 else None
    framed = {box: call for box, call in around.items() if call}
    return framed if len(set(framed.values())) > 1 else {}  # one frame would tell nothing apart
