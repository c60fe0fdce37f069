"""These run real Graphviz: the system's `dot` if there is one, and pygraphviz's."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from xml.etree import ElementTree

import graphviz
import pytest

import nn
from micrograd import Value, draw, explore, sigmoid, tanh
from micrograd.viz import layout


@pytest.fixture(params=["system", "bundled"])
def each_graphviz(request, monkeypatch):
    if request.param == "bundled":
        monkeypatch.setenv("PATH", "")
        if subprocess.run([sys.executable, "-c", "import pygraphviz"]).returncode:
            pytest.skip("pygraphviz does not load here")
    elif not shutil.which("dot"):
        pytest.skip("there is no dot on the PATH")


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_files(each_graphviz, network, tmp_path, suffix, start):
    path = tmp_path / f"a graph.{suffix}"
    assert draw(network[1], depth=2).render(outfile=path, cleanup=True) == str(path)
    assert path.read_bytes().startswith(start)
    assert os.listdir(tmp_path) == [path.name]


def test_the_other_ways_of_a_digraph(each_graphviz, tmp_path):
    picture = draw(Value(1.0) + 2, rankdir="TB")
    assert "<svg" in picture._repr_mimebundle_()["image/svg+xml"]
    assert picture.copy().pipe("png").startswith(b"\x89PNG")
    assert picture.render(tmp_path / "g", format="svg") == str(tmp_path / "g.svg")
    with pytest.raises(graphviz.FileExistsError):
        picture.render(outfile=tmp_path / "g.svg", raise_if_result_exists=True)


def test_save_goes_by_the_suffix(each_graphviz, tmp_path):
    picture = draw(Value(1.0) + 2)
    for name, start in [("new/g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("g.gv", b"digraph")]:
        assert picture.save(tmp_path / name) == str(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert picture.render(tmp_path / "h.png", format="png") == str(tmp_path / "h.png.png")


@pytest.mark.parametrize("rankdir", ["LR", "RL", "TB", "BT"])
@pytest.mark.parametrize(("skip", "depth"), [(False, 2), (True, 2), (False, 3)])
def test_inputs_neurons_and_weights_keep_their_order(each_graphviz, rankdir, skip, depth):
    output = nn.MLP(4, [3, 1], activation=tanh, skip=skip, seed=1)([1, 2, 3, 4])
    plain = draw(output, depth=depth, rankdir=rankdir).pipe("plain").decode()
    found = re.findall(r"node \w+ (\S+) (\S+) .*<b>(input|neurons|w)\[(\d)\]<", plain)
    rows = defaultdict(list)  # one for each kind of box in each rank
    for x, y, name, index in found:
        along, across = (y, float(x)) if rankdir in ("TB", "BT") else (x, -float(y))
        rows[name, along].append((across, int(index)))
    orders = [[index for _, index in sorted(row)] for row in rows.values()]
    weights = [[0, 1, 2, 3] * 3, [0, 1, 2]]
    assert sorted(orders) == sorted([[0, 1, 2, 3], *(weights if depth == 3 else [[0, 1, 2], [0]])])


def test_labels_stay_text(each_graphviz, odd_labels):
    root, shown = odd_labels
    odd_op = Value(1.0, [root], "<b>&\\N\n")
    svg = ElementTree.fromstring(draw(odd_op).pipe("svg"))
    texts = {element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")}
    assert {*shown.values(), "<b>&\\N\\n"} <= texts


def test_many_layouts_in_one_run(each_graphviz):
    svgs = layout.to_svgs([draw(Value(1.0, label=label)).source for label in ("one", "</svg>")])
    assert [">one<" in svg for svg in svgs] == [True, False]


def test_with_no_graphviz_there_is_one_short_message(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(layout, "find_spec", lambda name: None)
    picture, page = draw(Value(1.0) + 2), explore(Value(1.0) + 2)
    assert picture.source.startswith("digraph")
    (message,) = picture._repr_mimebundle_().values()
    assert "pip install" in message and "\n" not in message
    assert "pip install" in page._repr_html_()
    for attempt in (lambda: picture.pipe("svg"), lambda: page.save(tmp_path / "page.html")):
        with pytest.raises(graphviz.ExecutableNotFound, match="pip install"):
            attempt()
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("fake", "error", "message"),
    [
        ("raise ImportError('libX11.so.6')", graphviz.ExecutableNotFound, "libX11"),
        ("import os; os._exit(9)", RuntimeError, "exit status 9"),
    ],
)
def test_a_broken_pygraphviz_is_an_error_and_no_crash(monkeypatch, tmp_path, fake, error, message):
    (tmp_path / "pygraphviz.py").write_text(fake)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(layout, "find_spec", lambda name: True)
    with pytest.raises(error, match=message):
        draw(Value(1.0)).pipe("svg")


def test_seeing_a_graph_needs_neither_numpy_nor_nn():
    script = (
        "import sys, micrograd as m; x = m.Value(1); m.draw(x * x); m.explore(x * x)\n"
        "m.explain(x * x, x); print({'numpy', 'nn', 'micrograd.nn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_square_after_a_layer_is_laid_out(each_graphviz):
    """Two links join one pair of boxes here. Older Graphviz cannot route every form of that."""
    for seed, x in itertools.product(range(100, 106), (0, 1)):
        model = nn.MLP(1, [2], activation=sigmoid, output=sigmoid, seed=seed)
        loss = nn.squared_error(model([Value(x, label="x0")]), [1, 1])
        loss.label = "E"
        picture = draw(loss, depth=2)
        assert picture.pipe("svg").count(b'class="edge"') == picture.source.count(" id=l")
