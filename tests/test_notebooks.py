"""The notebooks run, their own assertions hold, and what is committed is fit to read."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def kinds_shown(notebook):
    """For each cell, the kinds of output that it has, such as stdout and image/png."""
    return [
        {kind for output in cell.outputs for kind in output.get("data") or [output.name]}
        - {"stderr"}  # matplotlib may say that it is building its font cache
        for cell in code_cells(notebook)
    ]


def test_all_six_are_here():
    assert [path.name[0] for path in NOTEBOOKS] == list("123456")


@each_notebook
def test_it_runs_and_shows_what_the_committed_one_does(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))  # no one's start-up files
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    committed = kinds_shown(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert kinds_shown(notebook) == committed


@each_notebook
def test_it_is_committed_small_clean_and_run_from_top_to_bottom(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert path.stat().st_size < 300_000
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error" and output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"\r|(?<![\w.)])/\w+/|[A-Z]:\\", text), "a progress bar or a path"
