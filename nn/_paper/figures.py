"""Write an experiment's pictures, as far as the installed packages allow."""

from __future__ import annotations

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from graphviz import ExecutableNotFound

from micrograd import Value, draw
from micrograd.core.extras import require

from .experiment import Experiment


def write_figures(run: Experiment, folder: Path, stem: str) -> Iterator[str]:
    """Write the files, and yield a line for each, and one line for all that could not be drawn."""
    pictures = {f"{stem}.png": partial(_plot, run)}
    if (root := run.graph()) is not None:
        pictures[f"{stem}-graph.svg"] = partial(_graph, root)
    missing: dict[str, Exception] = {}
    for name, render in pictures.items():
        try:
            content = render()  # all of it first, so that a failure leaves an older file whole
        except (ImportError, ExecutableNotFound) as error:
            missing[name] = error
            continue
        path = folder.resolve() / name
        verb = "Replaced" if path.exists() else "Wrote"
        path.write_bytes(content)
        yield f"{verb} {path}"
    if missing:
        yield f"Could not draw {' or '.join(missing)}. {next(iter(missing.values()))}"


def _plot(run: Experiment) -> bytes:
    # A bare Figure needs no display, which pyplot would look for.
    figure = require("matplotlib.figure", "all", "Plotting").Figure(layout="constrained")
    figure.suptitle(run.title)
    run.plot(figure)
    figure.savefig(file := io.BytesIO(), format="png", dpi=120)
    return file.getvalue()


def _graph(root: Value) -> bytes:
    return bytes(draw(root, depth=2).pipe(format="svg"))  # a box for each unit
