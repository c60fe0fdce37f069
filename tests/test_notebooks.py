"""The notebooks run, their exercises can be solved, and what is committed is fit to read.

An exercise is three cells in a row: code to complete, tagged `exercise`; code that judges it in a
`with marking():` block; and Markdown that folds a solution away in <details>. The solution is a
Python block that takes the place of the first cell.

To store fresh outputs: python tests/test_notebooks.py [notebooks/1-backprop.ipynb ...]
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def run(notebook):
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "PYTHONPATH": str(ROOT), "IPYTHONDIR": folder}  # no start-up files
        env.pop("MPLBACKEND", None)
        options = {"timeout": 600, "record_timing": False, "coalesce_streams": True}
        NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute(
            env=env
        )
    return notebook


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def kinds_shown(notebook):
    """For each cell, the kinds of output that it has, such as stdout and image/png."""
    return [
        {kind for output in cell.outputs for kind in output.get("data") or [output.name]}
        - {"stderr"}  # matplotlib may say that it is building its font cache
        for cell in code_cells(notebook)
    ]


def exercises(notebook):
    return [
        i for i, cell in enumerate(notebook.cells) if "exercise" in cell.metadata.get("tags", ())
    ]


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


def test_all_seven_are_here():
    assert [path.name[0] for path in NOTEBOOKS] == list("1234567")
    assert {path.name[0] for path in NOTEBOOKS if exercises(read(path))} >= set("12357")


@each_notebook
@pytest.mark.long
def test_it_runs_and_shows_what_the_committed_one_does(path):
    assert kinds_shown(run(read(path))) == kinds_shown(read(path))


@pytest.mark.parametrize("path", [p for p in NOTEBOOKS if exercises(read(p))], ids=lambda p: p.stem)
@pytest.mark.long
def test_each_exercise_fails_its_marking_until_it_is_solved(path):
    notebook = read(path)
    cells, marks = notebook.cells, []
    for i in reversed(exercises(notebook)):
        (solution,) = re.findall(r"(?s)<details>.*?```python\n(.*?)```", cells[i + 2].source)
        marks.append((cells[i + 1], again := new_code_cell(cells[i + 1].source)))
        cells[i + 2 : i + 3] = [new_code_cell(solution), again]
    del cells[exercises(notebook)[-1] + 4 :]
    run(notebook)
    for unsolved, solved in marks:
        assert "Not yet." in printed(unsolved), unsolved.source
        assert printed(solved).endswith("Right.\n"), printed(solved)


@each_notebook
def test_it_is_committed_small_clean_and_run_from_top_to_bottom(path):
    cells = code_cells(read(path))
    assert path.stat().st_size < 300_000
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error" and output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"\r|(?<![\w.)])/\w+/|[A-Z]:\\", text), "a progress bar or a path"


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        nbformat.write(run(read(path)), path)
