"""Networks that are written with `*`, `+` and `sum`, and so must be recognised."""

import math
import re

import pytest

import nn
from micrograd import Value, dot, draw, explain, tanh, total

STYLES = {
    "from the bias": lambda products, b: sum(products, b).tanh(),
    "bias last": lambda products, b: (sum(products) + b).tanh(),
    "no bias": lambda products, b: sum(products).tanh(),
}


@pytest.fixture(params=["ours", "own"])
def kind(request, own):
    return Value if request.param == "ours" else own


def frames(picture):
    return re.findall(r"^\t\tlabel=<<font [^>]*>([^<]*)", picture.source, re.MULTILINE)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("cases", [1, 4])
def test_the_lectures_network_is_neurons_in_layers(lecture, kind, boxes, style, cases):
    _, loss = lecture(kind, cases=cases, fire=STYLES[style])
    picture = draw(loss)
    titles = [box[0] for box in boxes(picture)]
    assert [t for t in titles if t.startswith("neurons")] == [
        f"neurons[{j}]" for j in (0, 1, 2, 3, 0, 1, 2, 3, 0)
    ]
    assert [t for t in titles if t.startswith("input")] == ["input[0]", "input[1]", "input[2]"]
    assert frames(picture) == ["layers[0]", "layers[1]", "layers[2]"] and len(titles) < 20


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize("cases", [1, 4])
def test_each_weight_gets_the_name_that_it_has_in_the_program(lecture, kind, wraps, cases):
    layers, loss = lecture(kind, widths=(2, 2, 1), cases=cases, wrap=kind if wraps else float)
    for i, layer in enumerate(layers):
        for j, (w, b) in enumerate(layer):
            for name, weight in [("b", b), *((f"w[{k}]", v) for k, v in enumerate(w))]:
                line = f"= {weight.data:.4g}   (layers[{i}].neurons[{j}].{name})"
                assert line in str(explain(loss, weight))


def test_both_engines_and_an_mlp_give_the_same_neurons(lecture, own, boxes):
    layers, ours = lecture(Value)
    _, theirs = lecture(own)
    theirs.backward()
    model = nn.MLP(3, [4, 4, 1], activation=tanh, output=tanh)
    weights = [p for layer in layers for w, b in layer for p in (*w, b)]
    for copy, weight in zip(model.parameters(), weights, strict=True):
        copy.data = weight.data
    data = [([2, 3, -1], 1), ([3, -1, 0.5], -1), ([0.5, 1, 1], -1), ([1, 1, -1], 1)]
    built = sum((model(x) - y) ** 2 for x, y in data)
    shown = [[b for b in boxes(draw(root)) if "[" in b[0]] for root in (ours, theirs, built)]
    assert len(shown[0]) == 12 and shown[0] == shown[1] == shown[2]


@pytest.mark.parametrize(
    "fire",
    [
        lambda products, b: total([*products, b]).relu(),
        lambda products, b: 1 / (1 + (-sum(products, b)).exp()),
    ],
)
def test_other_ways_to_write_a_neuron(lecture, boxes, fire):
    shown = boxes(draw(lecture(Value, fire=fire)[1], depth=2))
    assert sum(box[0].startswith("neurons") for box in shown) == 9


def test_depth_counts_as_it_does_for_an_mlp(lecture, kind, boxes):
    _, loss = lecture(kind)
    for depth, title, count in [(0, "network", 1), (1, "layers[1]", 1), (3, "b", 9)]:
        assert [box[0] for box in boxes(draw(loss, depth=depth))].count(title) == count


def test_formulas_that_only_resemble_networks_are_left_alone():
    x, w, b = Value(0.5), Value(2.0), Value(0.1)
    polynomial = ((Value(1.0) * x + Value(2.0)) * x + Value(3.0)) * x + Value(4.0)
    loop = x
    for _ in range(3):
        loop = (w * loop + b).tanh()
    for root in (polynomial, loop, dot([w], [x], b).tanh(), w * x + b + (x * x).tanh()):
        assert "neurons" not in draw(root).source


def test_units_give_way_to_the_users_own_names(boxes):
    model = nn.MLP(1, [2, 1], activation=tanh, seed=1)
    assert "out1 = tanh(net1)" in draw(model([Value(1.0, label="x1")]), depth=2).source


def test_explain_uses_the_pictures_names_and_derives_all_that_it_uses(lecture, kind, boxes):
    layers, loss = lecture(kind)
    weight = layers[0][1][0][2]
    working, _, glossary = str(explain(loss, weight)).partition("\nwhere\n")
    pictured = str(boxes(draw(loss)) + boxes(draw(loss, depth=3)))
    derived, numbers = set(), set()
    for line in working.splitlines():
        left, right = map(str.strip, line.split(" = ", 1))
        if left.startswith("∂"):
            assert set(re.findall(r"∂E/∂\S+", right)) <= derived
            derived.add(left)
            for name in re.findall(r"(?:input|[xyw]\d)(?:\[\d\])?", line):
                assert name in pictured and f" {name} = " in f" {glossary}"
        else:
            *_, product, result = right.split(" = ")
            assert math.isclose(eval(product.replace("·", "*")), float(result), rel_tol=5e-3)
            if len(derived) > 1:  # each term starts from a gradient that was worked out above
                assert {
                    term.split(" · ")[0].strip("()") for term in product.split(" + ")
                } <= numbers
            numbers.add(result)
    loss.backward()
    assert len(derived) == 13 and result == f"{weight.grad:.4g}"


def test_a_large_explanation_uses_no_gradient_that_it_has_not_derived(moons):
    model, loss = moons
    text = str(explain(loss, model.parameters()[0]))
    assert set(re.findall(r"∂E/∂\S+", text)) == set(
        re.findall(r"^ *(∂E/∂\S+) =", text, re.MULTILINE)
    )
    assert "of 100" in text and "other cases" in text


def test_steps_in_time_are_not_cases():
    cell, state = nn.Layer(2, 2, activation=tanh, seed=0), [1.0, 1.0]
    for _ in range(2):
        state = cell(state)
    text = str(explain(total(state), cell.parameters()[0]))
    assert "case" not in text and "y1#2" in text


def test_explain_refuses_a_learners_graph_that_no_longer_adds_up(lecture, own):
    layers, loss = lecture(own)
    weight = layers[0][0][1]
    weight.data += 0.1
    assert "neurons[3]" in draw(loss).source
    with pytest.raises(ValueError, match="Compute the result again"):
        explain(loss, weight)
