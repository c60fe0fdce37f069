"""A page inside a real JupyterLab, on a server that the test starts for itself."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    os.environ.get("MICROGRAD_FULL_TESTS") != "1", reason="starting JupyterLab is slow"
)

CELL = """from micrograd import Value, draw, explore
w, x = Value(3.0, label="w"), Value(2.0, label="x")
display(draw(w * x))
explore((w * x - 1) ** 2)"""


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook that holds CELL."""
    pytest.importorskip("jupyterlab")
    import nbformat.v4 as nb

    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nb.new_notebook(cells=[nb.new_code_cell(CELL)], metadata=kernel)
    (tmp_path / "test.ipynb").write_text(nb.writes(notebook))
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = os.environ | dict.fromkeys(folders, str(tmp_path / "home"))
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    with subprocess.Popen([*command, *offline], cwd=tmp_path, env=env) as server:
        try:
            # It writes this file once it has written its address.
            while not list(tmp_path.glob("home/jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            started = json.loads(next(tmp_path.glob("home/jpserver-*.json")).read_text())
            yield f"{started['url']}doc/tree/test.ipynb?token={started['token']}"
        finally:
            server.terminate()


def test_a_page_works_in_jupyterlab(browser, lab):
    with browser.new_page(viewport={"width": 1280, "height": 1300}) as page:
        page.goto(lab)
        page.get_by_text("| Idle").wait_for()  # a cell that is run any sooner is ignored
        page.click(".jp-Cell .cm-content")
        page.keyboard.press("Control+Enter")
        frame = page.frame_locator(".jp-OutputArea iframe")
        frame.locator("#b0").click()
        frame.locator("#work [type=number]").fill("2")
        assert frame.locator("#real").text_content() == "-16"
        frame.locator("#descend").click()
        assert frame.locator("#cost").text_content().startswith("result: 9 → ")
        page.keyboard.press("b")  # to the notebook, this would mean a new cell
        assert frame.locator("#progress").text_content().startswith("backward 1 of")
        assert page.locator(".jp-Cell").count() == page.locator(".jp-RenderedSVG").count() == 1
