import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import nn
from micrograd import Value, sigmoid

X, Y = [[-2, 0], [-1, 1], [1, 0], [2, 1]], [0, 0, 1, 1]


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_importing_it_loads_neither_matplotlib_nor_second_copies():
    script = (
        "import sys, nn.plot, micrograd.nn; from nn.plot import loss\n"
        "loaded = [m for m in sys.modules if m.startswith(('nn._', 'matplotlib'))]\n"
        "print(nn.plot is micrograd.nn.plot, loaded)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True []"


def test_without_matplotlib_the_error_names_the_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[all\]"'):
        nn.plot.loss([1.0])


def test_with_no_axes_it_makes_a_figure():
    matplotlib.use("agg")
    ax = nn.plot.loss([Value(2.0), Value(1.0)])
    assert list(ax.lines[0].get_ydata()) == [2, 1]
    matplotlib.pyplot.close(ax.figure)


def test_loss_takes_a_log_scale_only_where_it_hides_nothing(ax):
    assert nn.plot.loss(nn.History([1.0, 0.1, 0.001]), ax, label="_a") is ax
    assert list(ax.lines[0].get_xdata()) == [1, 2, 3]
    assert ax.get_yscale() == "log"
    assert nn.plot.loss([1.0, 0.0], ax, label="b").get_yscale() == "linear"
    assert [text.get_text().strip() for text in ax.get_legend().texts] == ["_a", "b"]


@pytest.mark.parametrize(
    ("activation", "threshold", "at"), [(None, None, 0.5), (sigmoid, None, 0.5), (None, 1, 1.5)]
)
def test_the_boundary_lies_where_the_model_changes_its_mind(ax, activation, threshold, at):
    model = nn.Neuron(2, activation=activation)
    model.load_state_dict({"w.0": 1.0, "w.1": 0.0, "b": -0.5})
    assert nn.plot.decision_boundary(model, X, Y, ax, threshold=threshold, resolution=20) is ax
    line = next(c for c in ax.collections if getattr(c, "filled", True) is False)
    assert line.get_paths()[0].vertices[:, 0] == pytest.approx(at, abs=0.01)
    assert [c.get_offsets().tolist() for c in ax.collections[-2:]] == [X[:2], X[2:]]


def test_with_several_outputs_each_case_has_the_colour_of_its_region(ax):
    targets = [0, 1, 1, 2]
    nn.plot.decision_boundary(
        lambda x: [-x[0], 1.5, x[0]], X, np.eye(3)[targets], ax, resolution=20
    )
    regions = [c for c in ax.collections if getattr(c, "filled", False)]
    for region, cases in zip(regions, ax.collections[-3:], strict=True):
        assert region.get_paths()[0].contains_points(cases.get_offsets()).all()
        assert (region.get_facecolor()[0, :3] == cases.get_facecolor()[0, :3]).all()


def test_the_boundary_reads_frames_as_predict_and_fit_do(ax):
    frame, targets = pd.DataFrame(X, columns=["a", "b"]), pd.Series(Y)
    model = nn.Neuron(2, False, seed=0)
    optimizer = nn.SGD(model.parameters(), lr=0.1)
    nn.fit(model, frame, targets, loss=nn.binary_cross_entropy, optimizer=optimizer, epochs=1)
    nn.plot.decision_boundary(nn.Sequential(model, sigmoid), frame[["b", "a"]], Y, ax, resolution=5)
    assert [c.get_offsets().tolist() for c in ax.collections[-2:]] == [X[:2], X[2:]]
    with pytest.raises(ValueError, match="different orders"):
        nn.plot.decision_boundary(model, frame, targets[::-1], ax)


def test_hinton_gives_size_by_area_and_sign_by_colour(ax):
    assert nn.plot.hinton([[4.0, Value(-1.0)]], ax) is ax
    (squares,) = ax.collections
    large, small = (np.ptp(path.vertices[:, 0]) for path in squares.get_paths())
    assert large == pytest.approx(2 * small)
    assert squares.get_facecolor()[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("part", "count"), [(nn.Layer(3, 2), 6), (nn.Neuron(3), 3), (nn.Embedding(4, 2), 8)]
)
def test_hinton_takes_the_parts_of_a_model(ax, part, count):
    assert len(nn.plot.hinton(part, ax).collections[0].get_paths()) == count


@pytest.mark.parametrize("model", [nn.MLP(6, [2, 1]), nn.MLP(2, [1, 1], skip=True)])
def test_a_small_network_shows_every_weight(ax, model):
    weights = model.parameters()
    for i, weight in enumerate(weights):
        weight.data = i + 1
    assert nn.plot.network(model, ax, outputs=[""]) is ax
    assert sorted(map(float, filter(None, texts(ax)))) == [w.data for w in weights]
    assert len({text.get_position() for text in ax.texts if text.get_text()}) == len(weights)


def test_a_larger_network_shows_only_its_connections(ax):
    nn.plot.network(nn.MLP(2, [16, 16, 1]), ax)
    assert len(ax.collections[0].get_segments()) == 2 * 16 + 16 * 16 + 16
    assert list(filter(None, texts(ax))) == ["output"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_stay_text():
    labels = ["$\\nosuch{$", "w_{1}", "a\x00b", "权重", "x" * 20_000]
    figure = Figure()
    a, b, c = figure.subplots(3)
    nn.plot.loss([1, 2], a, label=labels[0])
    nn.plot.hinton(np.eye(5), b, rows=labels, columns=labels)
    nn.plot.network(nn.Layer(5, 5), c, inputs=labels, outputs=labels)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    for shown in ("$\\nosuch{$", "w_{1}", "a\\x00b", "权重", "x" * 39 + "…"):
        assert svg.getvalue().count(shown) >= 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ax: nn.plot.loss(3.0, ax), "history from fit"),
        (lambda ax: nn.plot.loss([1], [ax]), "one matplotlib Axes"),
        (lambda ax: nn.plot.decision_boundary(nn.Neuron(1), [[1]], [1], ax), "2 columns, not 1"),
        (lambda ax: nn.plot.decision_boundary(nn.Neuron(2), X, [1], ax), "4 rows but Y has 1"),
        (lambda ax: nn.plot.decision_boundary(nn.Neuron(2), X, range(4), ax), "two classes"),
        (lambda ax: nn.plot.decision_boundary(nn.Layer(2, 2), X, [-1, 1] * 2, ax), "from 0 to 1"),
        (lambda ax: nn.plot.decision_boundary(nn.Neuron(2), X, Y, ax, resolution=10**6), "1000"),
        (lambda ax: nn.plot.hinton(nn.MLP(2, [1]), ax), r"model.layers\[0\]"),
        (lambda ax: nn.plot.hinton([[1, 2]], ax, columns=["a"]), "needs 2 name"),
        (lambda ax: nn.plot.hinton(np.ones((1000, 1000)), ax), "up to 200,000"),
        (lambda ax: nn.plot.network(nn.Layer(200, 60), ax), "up to 10,000"),
        (lambda ax: nn.plot.network(nn.Embedding(2, 2), ax), "how many inputs"),
    ],
)
def test_bad_input(ax, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ax)
    assert not ax.has_data()


def test_beginners_mistakes_are_told_the_fix():
    model = nn.MLP(2, [2, 1])
    for call, message in [
        (lambda: nn.plot.loss([[1, 2], [3, 4]]), "For several curves"),
        (lambda: nn.plot.loss([1, 2], "train"), "by name"),
        (lambda: nn.plot.decision_boundary([[0, 1]], [1], model), "model comes first"),
        (lambda: nn.plot.hinton(nn.Module()), "as lists"),
        (lambda: nn.plot.network(nn.MLP), "such as nn.MLP"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
    assert "xor" in [text.get_text() for text in nn.plot.network(model, outputs="xor").texts]


def test_the_validation_loss_is_drawn_with_its_lowest_point_marked(ax):
    nn.plot.loss(nn.History([3, 2, 1], validation_loss=[4, 3, 5]), ax)
    assert [list(line.get_ydata()) for line in ax.lines] == [[3, 2, 1], [4, 3, 5]]
    assert ax.lines[1].get_markevery() == [1]
    assert [text.get_text().strip() for text in ax.legend_.texts] == ["training", "validation"]
