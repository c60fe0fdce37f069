"""`explore`: a graph as one HTML file, to open, search and step through."""

from __future__ import annotations

import html
import json
import os
import re
from collections import Counter
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..core.scope import outside
from ..engine import Value
from . import dot, style
from .drawing import notes
from .folding import FEW_LEAVES, Box
from .layout import FORMATS, GraphvizMissing, to_svgs, write
from .outputs import Outputs
from .snapshot import Snapshot
from .steps import ROWS, steps
from .text import counted, readable
from .views import View, views

# Parts of Graphviz's SVG that a page can do without. It escapes < and " in labels, so none match.
NEEDLESS = r'<!--.*?-->|<title>.*?</title>| font-family="[^"]*"'


class Page:
    """An interactive page. It shows itself in notebooks, and needs no network and no server."""

    def __init__(self, snapshot: Snapshot) -> None:
        found = views(snapshot)
        ids = {view: i for i, view in enumerate(found)}
        self._sources = [
            dot.picture(view.scene, _direction(view), style.Detail()).source for view in found
        ]
        self._views = [_describe(view, ids, snapshot) for view in found]

    @cached_property
    def html(self) -> str:
        """The whole page."""
        svgs = [re.sub(NEEDLESS, "", svg) for svg in to_svgs(self._sources)]
        data = [{**view, "svg": svg} for view, svg in zip(self._views, svgs, strict=True)]
        # With no < in it, no label can end the script element that holds the data.
        parts = {"data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")}
        parts.update(style=_asset("page.css"), script=_asset("page.js"))
        return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], _asset("page.html"))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to `path`, such as "graph.html"."""
        if Path(path).suffix.lower().lstrip(".") in FORMATS:
            raise ValueError("A page is HTML: name it .html. For a picture, use draw(root).save.")
        return write(Path(path), self.html.encode())

    def _repr_html_(self) -> str:
        # A frame keeps each page's ids, styles and keys apart from the notebook's and each other's.
        try:
            return (
                f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" '
                'title="Computation graph" style="width:100%;height:620px;border:0"></iframe>'
            )
        except GraphvizMissing as error:
            return f"<p>{html.escape(str(error))}</p>"

    def __repr__(self) -> str:
        return f"<Page of {counted(len(self._views), 'view')}: save(path) writes it as HTML>"


@outside
def explore(root: Value) -> Page:
    """A page on which to open layers and neurons, and to step through both passes behind `root`."""
    return Page(Snapshot(Outputs(root)))


def _direction(view: View) -> str:
    """A screen is wide, so a layer's many neurons, or a neuron's many inputs, go side by side."""
    ends = Counter(box for link in view.scene.links for box in (link.source, link.target))
    return "TB" if view.parent and max(ends.values(), default=0) > FEW_LEAVES else "LR"


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _describe(view: View, ids: dict[View, int], snapshot: Snapshot) -> dict[str, Any]:
    return {
        "title": view.title,
        "parent": ids[view.parent] if view.parent else None,
        "notes": " ".join([view.note, *notes(view.scene, snapshot)]).strip(),
        "boxes": [
            _describe_box(box, ids[view.opens[box]] if box in view.opens else None)
            for box in view.scene.boxes
        ],
        "steps": steps(view.scene, snapshot.roots[0]),
    }


def _describe_box(box: Box, opens: int | None) -> dict[str, Any]:
    lines = style.box_text(box)
    name = box.calls[0].module.path if box.calls else lines["title"]
    if len(box.nodes) == 1 and not box.calls and not style.is_constant(box):
        name = box.nodes[0].path
    say = readable(box.nodes[0].source.label, 300) if box.nodes[0].source is not None else ""
    say = say if len(box.nodes) == 1 and say != box.nodes[0].name else ""
    if len(box.results) > ROWS:
        say = f"The first {ROWS} of {len(box.results):,}."
    if box.role in ("call", "rest") and opens is None:
        say += " The page has no room for its inside: call explore on a Value from this part."
    return {
        "name": name,
        "say": say,
        "lines": list(lines),
        "opens": opens,
        "rows": [[n.path, repr(n.value), repr(n.grad or 0.0)] for n in box.results[:ROWS]],
    }
