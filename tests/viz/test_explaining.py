import math
import re

import pytest

import micrograd
from micrograd import Value, explain, primitive
from micrograd.core import graph


def equations(explanation):
    """The lines above "where", as {left side: [right sides]}."""
    text = re.sub(r"\n +=", " =", str(explanation).partition("\nwhere\n")[0])
    sides = [line.strip().split(" = ") for line in text.splitlines() if " = " in line]
    return {left: right for left, *right in sides}


def evaluate(formula, **names):
    python = formula.replace("·", "*").replace("−", "-").replace("²", "**2").replace("^", "**")
    return eval(python, {**vars(math), "sigmoid": micrograd.sigmoid}, names)


def test_a_sigmoid_network_reads_as_equations_4_to_7(network):
    model, loss = network
    weight = model.layers[0].neurons[0].w[1]
    lines = equations(explain(loss, weight))
    assert lines["∂E/∂y3"][0] == "y3 − d1"
    assert lines["∂E/∂x3"][0] == "∂E/∂y3 · y3 · (1 − y3)"
    assert lines["∂E/∂w1[1]"][0] == "∂E/∂x1 · input[1]"
    assert lines["∂E/∂y1"][0] == "∂E/∂x3 · w3[0] + ∂E/∂x4 · w4[0]"
    assert weight.grad == 0
    loss.backward()
    assert lines["∂E/∂w1[1]"][-1] == f"{weight.grad:.4g}"


def test_so_does_a_unit_built_by_hand():
    w, y_i, d = Value(0.5, label="w"), Value(2.0, label="u"), Value(1.0, label="d")
    lines = equations(explain(0.5 * ((w * y_i + 1).sigmoid() - d) ** 2, w))
    assert [right[0] for right in lines.values()] == [
        "y1 − d", "∂E/∂y1 · y1 · (1 − y1)", "∂E/∂x1 · u",
    ]  # fmt: skip


UNARY = "exp expm1 log log1p sqrt sin cos tan asin acos atan sinh cosh tanh erf sigmoid softplus"
FORMULAS = {name: getattr(micrograd, name) for name in UNARY.split()} | {
    "square": lambda x: x * x,
    "power": lambda x: x**-1.5,
    "exponent": lambda x: 2**x,
    "reciprocal": lambda x: -2 / x,
    "difference": lambda x: 1 - 3 * x,
    "primitive": primitive(lambda x: x**3, lambda x, out: (3 * x * x,)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_the_symbols_and_the_numbers_both_give_the_gradient(name):
    x = Value(0.3, label="x")
    root = FORMULAS[name](x)
    root.backward()
    for side in equations(explain(root, x))["∂E/∂x"]:
        assert evaluate(side, x=x.data, E=root.data) == pytest.approx(x.grad, rel=1e-3)


def test_a_rule_for_floats_only_is_named_as_a_derivative():
    x = Value(0.5, label="x")
    cosine = primitive(math.cos, lambda x, out: (-math.sin(x),))
    assert equations(explain(2 * cosine(x), x))["∂E/∂x"][0] == "2 · ∂v1/∂x"


def test_a_gradient_is_not_explained_by_itself():
    x = Value(0.0, label="x")
    assert equations(explain(micrograd.logsumexp([x, 0.0, 0.0, 0.0]), x)) == {"∂E/∂x": ["0.25"]}


def test_a_remainder_is_written_as_in_python(boxes):
    x = Value(7.0, label="x")
    assert boxes(micrograd.draw(x % 3))[-1][0] == "x % 3"
    explanation = explain((x + 1) % 3, x)
    assert "E = (x + 1) % 3 = 2" in explanation.text and r"\bmod 3" in explanation.latex


def test_it_stays_short_where_paths_multiply(moons):
    x = y = Value(1.0, label="x")
    for _ in range(200):
        y = y.sin() + y.cos()  # 2**200 paths
    model, loss = moons
    for root, wrt in [(y, x), (loss, model.parameters()[0])]:
        explanation = explain(root, wrt)
        assert len(str(explanation).splitlines()) < 70
        root.backward()
        for *_, numbers, result in (s for s in equations(explanation).values() if len(s) == 3):
            assert evaluate(numbers) == pytest.approx(float(result), rel=0.01)
        assert result == f"{wrt.grad:.4g}"
        for node in graph.walk([root]):
            node.grad = 0.0


def test_gradients_of_one_and_of_nothing():
    x = Value(-1.0, label="x")
    assert equations(explain(x, x)) == {"∂x/∂x": ["1"]}
    assert equations(explain(x.relu(), x)) == {"∂E/∂x": ["0"]}
    assert "closed gate" in str(explain(x.relu(), x))


def test_changed_data_is_marked():
    x = Value(3.0, label="x")
    y = x * x
    x.data = 5.0
    assert equations(explain(y, x))["∂E/∂x"][-1] == "6"
    assert "x = 3   (at forward time: data is now 5)" in str(explain(y, x))


def test_two_values_with_one_label_stay_two():
    a, b = Value(2.0, label="x"), Value(3.0, label="x")
    assert equations(explain(a * b, a))["∂E/∂x"] == ["x#2", "3"]


def test_labels_stay_text(odd_labels):
    root, shown = odd_labels
    for leaf, text in shown.items():
        explanation = explain(root, leaf)
        assert text in str(explanation)
        latex = explanation._repr_latex_()[2:-2]
        commands = set(re.findall(r"\\([A-Za-z]+)", latex.replace("\\\\\n", "")))
        ours = "begin end frac partial text left right backslash wedge sim"
        assert commands <= set(ours.split())
        bare = re.sub(r"\\.", "", latex)
        assert bare.count("{") == bare.count("}") and not set("$%#^~") & set(bare)
        assert bare.count("&") == latex.count("\n") - 1  # one for each row


def test_bad_arguments():
    x = Value(1.0)
    with pytest.raises(ValueError, match="result first"):
        explain(x, x + 1)
    with pytest.raises(TypeError, match="wrt must be one Value"):
        explain(x + 1, [x])


def test_softplus_is_an_activation():
    w = Value(0.5, label="w")
    assert "y1 = softplus(x1)" in str(explain((w * 3 + 1).softplus() * 2, w))


def test_a_negated_weight_is_written_out():
    w, t = Value(2.0, label="w"), Value(3.0, label="t")
    text = str(explain((1 / (1 + micrograd.exp(-w * (10 - t))) - 1) ** 2, w))
    assert "(-w) · (10 − t)" in text
    assert "…" not in text
