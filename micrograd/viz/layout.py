"""Run Graphviz: the system's `dot` if there is one, or else the one in the pygraphviz wheel."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import graphviz

from ..core.extras import can_install

FORMATS = ("svg", "png", "pdf")
ITSELF = "Graphviz itself (https://graphviz.org/download/)"
BY_PIP = 'in the micrograd folder, run pip install ".[all]", or '
INSTALL = f"Pictures need Graphviz: {BY_PIP if can_install('pygraphviz') else ''}install {ITSELF}."


class GraphvizMissing(graphviz.ExecutableNotFound):  # type: ignore[misc]
    """Neither Graphviz can be run."""

    def __init__(self, message: str = INSTALL) -> None:
        RuntimeError.__init__(self, message)


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that also works with no `dot` on the PATH."""

    def __repr__(self) -> str:
        return "<Picture: save(path) writes it as .svg, .png or .pdf>"

    def save(self, filename: Any = None, directory: Any = None, **options: Any) -> Any:
        """Write the picture to a .svg, .png or .pdf file, or its DOT source to any other."""
        path = Path(directory or self.directory, filename or "")
        format = path.suffix[1:].lower()
        if options or format not in FORMATS:  # `render` passes options, and wants DOT
            return super().save(filename, directory=directory, **options)
        return str(write(path, self.pipe(format)))

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> Any:
        try:
            return super()._repr_mimebundle_(*args, **options)
        except GraphvizMissing as error:
            return {"text/plain": f"{error} The DOT text is in .source."}

    # `pipe`, `render` and `view` settle formats and file names, and then call one of these three.

    def _pipe_lines(self, engine: str, format: str, lines: Iterable[str], **options: Any) -> Any:
        if shutil.which("dot"):
            return super()._pipe_lines(engine, format, lines, **options)
        return _bundled(engine, format, ["".join(lines)], options)

    def _pipe_lines_string(self, *args: Any, encoding: str, **options: Any) -> Any:
        return self._pipe_lines(*args, input_encoding=encoding, **options).decode(encoding)

    def _render(self, engine: str, format: str, filepath: str, **options: Any) -> Any:
        if shutil.which("dot"):
            return super()._render(engine, format, filepath, **options)
        outfile = Path(options["outfile"] or f"{filepath}.{format}")
        if options["raise_if_result_exists"] and outfile.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(outfile)!r}")
        return str(write(outfile, _bundled(engine, format, [self.source], options)))


def write(path: Path, content: bytes) -> Path:
    """Write a file, and like Graphviz's `render`, make its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def to_svgs(sources: Sequence[str]) -> list[str]:
    """An <svg> element for each DOT source, from one run of Graphviz."""
    if shutil.which("dot"):
        drawn = graphviz.pipe("dot", "svg", "".join(sources).encode(), quiet=True)
    else:
        drawn = _bundled("dot", "svg", sources, {})
    return [f"{svg[svg.index('<svg') :]}</svg>" for svg in drawn.decode().split("</svg>")[:-1]]


def _bundled(engine: str, format: str, sources: Sequence[str], options: dict[str, Any]) -> bytes:
    if not find_spec("pygraphviz"):
        raise GraphvizMissing
    format = ":".join(filter(None, [format, options.get("renderer"), options.get("formatter")]))
    script = Path(__file__).with_name("bundled.py")
    job = json.dumps([engine, format, sources]).encode()
    run = subprocess.run([sys.executable, script], input=job, capture_output=True)
    if run.returncode:  # stderr alone is no failure: Fontconfig writes warnings there
        said = run.stderr.decode(errors="replace").strip().splitlines()
        reason = said[-1] if said else f"exit status {run.returncode}"
        if reason.startswith(("ImportError", "ModuleNotFoundError")):
            raise GraphvizMissing(
                f"Pictures need Graphviz, and pygraphviz does not load here ({reason}). "
                f"Install {ITSELF}."
            )
        raise RuntimeError(f"The Graphviz in pygraphviz could not draw this as {format}: {reason}")
    return run.stdout
