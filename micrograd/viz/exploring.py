"""`explore`: a graph as one HTML file, to step through, change and train.

views.py chooses the pictures, table.py packs the numbers, and the folder page/ has the rest.
"""

from __future__ import annotations

import html
import json
import os
import re
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..core.scope import outside
from . import dot, style
from .drawing import notes
from .folding import Box
from .layout import FORMATS, GraphvizMissing, to_svgs, write
from .outputs import Outputs
from .snapshot import Snapshot
from .table import Table
from .text import counted, readable
from .views import View, views

ASSETS = files(__package__) / "page"
SCRIPTS = "forward graph text camera passes picture panel descent search main"
# Parts of Graphviz's SVG that a page can do without. It escapes < and " in labels, so none match.
NEEDLESS = r'<!--.*?-->|<title>.*?</title>| font-family="[^"]*"'


class Page:
    """An interactive page. It shows itself in notebooks, and needs no network and no server."""

    def __init__(self, snapshot: Snapshot) -> None:
        table = Table(snapshot, re.findall(r"^  (\w+): ", _asset("forward.js"), re.MULTILINE))
        found = views(snapshot, one_case=table.is_sample)
        table.gather([view.scene for view in found])
        self._sources: dict[str, int] = {}
        self._views = [self._describe(view, found, table, snapshot) for view in found]
        self._graph = table.for_page()

    def _describe(
        self, view: View, found: list[View], table: Table, snapshot: Snapshot
    ) -> dict[str, Any]:
        scene = view.scene
        sources = (dot.picture(scene, way, style.Detail(blank=True)).source for way in ("LR", "TB"))
        return {
            "title": view.title,
            "parent": found.index(view.parent) if view.parent else None,
            "cases": view.cases,
            "notes": notes(scene, snapshot),
            "layouts": [self._sources.setdefault(s, len(self._sources)) for s in sources],
            "boxes": [
                _describe_box(box, table)
                | {"opens": found.index(view.opens[box]) if box in view.opens else None}
                for box in scene.boxes
            ],
            "links": [
                {
                    "source": scene.place[link.source],
                    "target": scene.place[link.target],
                    "edges": table.edges_of(link),
                    "count": len(link.edges),
                    "repeats": style.repeats(link),
                }
                for link in scene.links
            ],
        }

    @cached_property
    def html(self) -> str:
        """The whole page."""
        svgs = [re.sub(NEEDLESS, "", svg) for svg in to_svgs(list(self._sources))]
        data = {"graph": self._graph, "views": self._views, "layouts": svgs}
        parts = {
            # With no < in it, no label can end the script element that holds the data.
            "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            "style": _asset("page.css"),
            "script": "\n".join(_asset(f"{name}.js") for name in SCRIPTS.split()),
        }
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
                'title="Computation graph" style="width:100%;height:660px;border:0"></iframe>'
            )
        except GraphvizMissing as error:
            return f"<p>{html.escape(str(error))}</p>"

    def __repr__(self) -> str:
        return f"<Page of {counted(len(self._views), 'view')}: save(path) writes it as HTML>"


@outside
def explore(root: Any) -> Page:
    """A page on which to step through both passes behind `root`, change its inputs, and train it.

    `root` is a Value, a node of your own engine, or a list of outputs.
    """
    return Page(Snapshot(Outputs(root)))


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _describe_box(box: Box, table: Table) -> dict[str, Any]:
    node, lines = box.nodes[0], style.box_text(box)
    name = box.call.module.path if box.call else lines["title"]
    label = readable(node.source.label, 300) if node.source is not None else ""
    return {
        "role": "constant" if style.is_constant(box) else box.role,
        "name": name,
        "label": label if len(box.nodes) == 1 and label != node.name else "",  # in full
        "lines": lines,
        "nodes": table.nodes_of(box),
        "count": len(box.results),
    }
