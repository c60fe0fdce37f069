"""Every example in the README, the manual and the source runs."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [*sorted(ROOT.glob("micrograd/**/*.py")), *sorted(ROOT.glob("nn/**/*.py"))]
OPTIONAL = ("torch", "dask", "joblib")


def program(page):
    """The page's Python blocks as one script. A line keeps its number, for tracebacks."""
    lines, indent = [], None
    for line in page.read_text(encoding="utf-8").splitlines():
        is_fence = line.lstrip().startswith("```")
        lines.append("" if is_fence or indent is None else line[indent:])
        if is_fence:
            indent = line.index("`") if line.strip() == "```python" else None
    return "\n".join(lines)


@pytest.mark.parametrize("page", [p for p in PAGES if program(p).strip()], ids=lambda p: p.name)
def test_the_examples_of_a_page_run_from_top_to_bottom(page, tmp_path):
    code = program(page)
    imported = re.findall(r"^\s*(?:import|from) (\w+)", code, re.MULTILINE)
    missing = [name for name in OPTIONAL if name in imported and not find_spec(name)]
    if missing and os.environ.get("MICROGRAD_FULL_TESTS") != "1":
        pytest.skip(f"{page.name} needs {' and '.join(missing)}")
    script = tmp_path / f"{page.name}.py"
    script.write_text(code, encoding="utf-8")
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    # In a process of its own, since a page may patch a class or seed a generator.
    run = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    "source",
    [
        path
        for path in SOURCES
        if re.search(r"^\s*>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
    ],
    ids=lambda path: path.relative_to(ROOT).as_posix(),
)
def test_the_examples_in_docstrings(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(source.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    module = importlib.import_module(name if name.startswith("micrograd") else f"micrograd.{name}")
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
