import copy
import pickle
import re

import graphviz
import pytest

import nn
from micrograd import Value, dot, draw, explore, grad, tanh, total, where
from micrograd.core import graph
from micrograd.viz import style


def links(picture):
    return re.findall(r"^\tb\d+ -> .*", picture.source, re.MULTILINE)


def titles(boxes):
    return [box[0] for box in boxes]


def test_a_node_shows_name_op_value_and_gradient(boxes):
    x = Value(2.0, label="x")
    y = 3 * x
    y.label = "y"
    picture = draw(y)
    assert isinstance(picture, graphviz.Digraph)
    assert boxes(picture) == [
        ["3"],
        ["x", "value 2", "grad 3"],
        ["y = 3 × x", "value 6", "grad 1"],
    ]


def test_x_times_x_has_two_edges_with_their_slopes():
    x = Value(3.0)
    assert ["slope 3<" in link for link in links(draw(x * x))] == [True, True]


def test_a_leaf_is_not_called_an_input_and_a_label_is_not_said_twice(boxes):
    product = Value(2.0, label="x1") * Value(-3.0, label="w1")
    product.label = "x1*w1"
    assert [box[:-2] for box in boxes(draw(product))] == [["x1"], ["w1"], ["x1*w1"]]


def test_values_alone(boxes):
    picture = draw(Value(2.0, label="x").exp(), grads=False)
    assert boxes(picture) == [["x", "value 2"], ["exp(x)", "value 7.389"]]
    assert "grad" not in picture.source and "slope" not in picture.source


def test_held_gradients_are_shown_as_they_stand(boxes):
    x = Value(3.0)
    y = dot([x], [x], 1.0)
    for expected in (["grad 0", "grad 0"], ["grad 6", "grad 1"], ["grad 12", "grad 1"]):
        assert [box[-1] for box in boxes(draw(y, grads="held")) if box[1:]] == expected
        y.backward()


def test_a_list_of_outputs_has_the_gradients_of_their_sum(boxes):
    x = Value(3.0, label="x")
    square = x * x
    picture = draw([square, (square.log(), Value(5.0))])
    assert [box[-1] for box in boxes(picture)] == ["grad 1", "grad 6.667", "grad 1.111", "grad 1"]
    assert "sum of the 3 outputs" in picture.source


def test_a_lone_leaf_is_a_picture(boxes):
    assert boxes(draw(Value(2.0))) == [["leaf", "value 2", "grad 1"]]


def test_the_same_graph_gives_the_same_source_before_and_after_backward(network):
    model, loss = network
    before = draw(loss).source
    assert all(v.grad == 0 for v in graph.walk([loss]))
    loss.backward()
    state = [(v.data, v.grad) for v in graph.walk([loss])]
    assert draw(loss).source == before
    assert state == [(v.data, v.grad) for v in graph.walk([loss])]
    twin = copy.deepcopy(model)
    assert draw(total(twin([1, 2]))).source == draw(total(model([1, 2]))).source


def test_weights_show_the_gradients_of_backward(network, boxes):
    model, loss = network
    shown = sorted(box[-1] for box in boxes(draw(loss, depth=3)) if "weight" in str(box))
    loss.backward()
    assert shown == sorted(f"grad {p.grad:.4g}" for p in model.parameters())


def test_accumulated_passes_are_told_apart(boxes):
    x = Value(2.0, label="x")
    y = x * x
    y.backward()
    y.backward()
    assert boxes(draw(y))[0][-2:] == ["grad 4", ".grad holds 8"]


def test_changed_data_is_marked_even_inside_a_folded_box(network, boxes):
    model, loss = network
    weight = model.layers[0].neurons[0].w[0]
    old, weight.data = weight.data, 7.0
    marked = [box for box in boxes(draw(loss, depth=3)) if "data is now 7" in box]
    assert [box[2] for box in marked] == [f"value {old:.4g}"]
    assert [b[0] for b in boxes(draw(loss, depth=1)) if "data changed in 1 node" in b] == [
        "layers[0]"
    ]


def test_a_leaf_read_with_two_numbers_is_marked(boxes):
    x = Value(1.0)
    first = x.exp()
    x.data = 2.0
    assert "also read as 2" in boxes(draw(first + x.exp()))[0]


def test_colour_follows_sign_and_size():
    a, b, c = Value(1.0), Value(1.0), Value(1.0)
    fills = re.findall(r'fillcolor="#(\w+)"', draw(total([a, 0.01 * b, -c])).source)
    faint, negative, strong = (bytes.fromhex(fills[i]) for i in (1, 2, 3))
    assert strong[0] > strong[2] and faint[0] > faint[2] and negative[0] < negative[2]
    assert sum(faint) > sum(strong)
    assert style.hue([1.0, -1.0]) == style.MIXED


def test_inputs_weights_and_constants_have_their_own_shapes():
    source = draw(nn.Neuron(1)([2]) + 5).source
    shape = {
        title: re.search(rf">{re.escape(title)}<.* shape=(\w+)", source)[1]
        for title in ("input[0]", "w[0]", "5")
    }
    assert len(set(shape.values())) == 3


def test_a_small_dot_is_products_and_a_sum_and_a_large_one_is_not(boxes):
    a, b = Value(2.0, label="a"), Value(3.0, label="b")
    shown = boxes(draw(dot([a, b], [b, 5], 1.0)))
    assert [box[:2] for box in shown[-3:]] == [
        ["a × b", "value 6"], ["b × 5", "value 15"], ["+", "value 22"],
    ]  # fmt: skip
    assert titles(boxes(draw(dot([a] * 7, [b] * 7))))[-1] == "dot"


def test_a_closed_gate_stays_in_the_picture(boxes):
    x = Value(-1.0, label="x")
    picture = draw(where(x > 0, x.log(), x))
    assert "log(x)" in titles(boxes(picture))
    assert sum("closed" in link and "dashed" in link for link in links(picture)) == 1
    assert "began here" not in picture.source


def test_the_source_of_a_nan_is_marked(boxes):
    picture = draw(Value(-1.0, label="x").sqrt().exp() + 1)
    assert [box[0] for box in boxes(picture) if "nan or inf began here" in box] == ["sqrt(x)"]
    assert "sqrt(-1) gave nan" in picture.source


def test_handwritten_nodes(boxes):
    x = Value(3.0, label="x")
    out = Value(6.0, (x,), "double")
    assert "slope ?" in draw(out).source and "no _backward" in draw(out).source

    def backward():
        x.grad += 2 * out.grad

    out._backward = backward
    assert boxes(draw(out))[0][-1] == "grad 2"
    assert x.grad == out.grad == 0


def test_a_graph_made_by_grad(boxes):
    x = Value(0.5, label="x")
    slope = grad(tanh)(x)
    shown = boxes(draw(slope))
    slope.backward()
    assert ["x", "value 0.5", f"grad {x.grad:.4g}"] in shown


@pytest.mark.parametrize("copied", [False, True])
def test_depth_opens_model_layers_neurons_and_arithmetic(network, boxes, copied):
    _, loss = network
    layers, neurons = ["layers[0]", "layers[1]"], ["neurons[0]", "neurons[1]"] * 2
    units = [f"y{i} = sigmoid(x{i})" for i in (1, 2, 3, 4)]
    if copied:  # a copy has lost its modules, and so their names
        loss, layers, neurons = pickle.loads(pickle.dumps(loss)), ["Layer"] * 2, ["Neuron"] * 4
    for depth, expected in enumerate([["MLP"], layers, neurons, units]):
        shown = titles(boxes(draw(loss, depth=depth)))
        assert [title for title in shown if title in expected] == expected
        assert shown.count("input[0]") == 1
        assert shown.count("b") == (4 if depth == 3 else 0)


def test_the_default_depth_is_the_deepest_that_is_legible():
    for widths, depth in [([2, 1], 3), ([4, 4, 1], 2), ([16, 16, 1], 1)]:
        output = nn.MLP(2, widths, seed=0)([1.0, 2.0])
        assert draw(output).source == draw(output, depth=depth).source


@pytest.mark.parametrize(("inputs", "widths"), [(6, [2, 1]), (3, [2, 1]), (2, [3, 1])])
def test_neurons_stay_shut_where_their_inputs_would_tangle(inputs, widths):
    loss = nn.squared_error(nn.MLP(inputs, widths, activation=tanh)([1.0] * inputs), 1)
    assert draw(loss).source == draw(loss, depth=2).source


def test_a_labelled_op_reads_as_a_formula(boxes):
    x = Value(1.0, label="x")
    for y, title in [
        (0.5 * x.exp(), "0.5 × (…)"),
        (x.exp() - x, "(…) − x"),
        (x.exp().tanh(), "tanh(…)"),
        (dot([x, x], [x, x], 1.0), "sum"),
        (total([x] * 9), "total(…)"),
    ]:
        y.label = "E"
        assert titles(boxes(draw(y)))[-1] == f"E = {title}"


def test_the_repr_is_the_same_on_every_run():
    first, second = draw(Value(1.0)), draw(Value(1.0))
    assert repr(first) == repr(second)


def test_a_huge_plain_graph_is_refused_without_being_copied(chain, monkeypatch):
    monkeypatch.setattr("micrograd.viz.drawing.Snapshot", None)
    with pytest.raises(ValueError, match=r"over 99,999 boxes, and the limit is 1,000. Ask for"):
        draw(chain[1], depth=3)


def test_a_users_own_modules_fold(boxes):
    class Gain(nn.Module):
        def __init__(self):
            self.k = Value(2.0)

        def __call__(self, x):
            return (self.k * x).tanh()

    class Loud(Gain):
        def __call__(self, x):
            return super().__call__(x) * 2

    class Pair(nn.Module):
        def __init__(self):
            self.first, self.second = Gain(), Loud()

        def forward(self, x):
            return self.second(self.first(x))

    output = Pair()(Value(0.1, label="x"))
    assert titles(boxes(draw(output, depth=1))) == ["x", "first", "second"]
    assert titles(boxes(draw(output, depth=2))).count("tanh") == 2


def test_a_hundred_cases_fold_into_one_small_picture(moons, boxes):
    _, loss = moons
    shown = boxes(draw(loss))
    assert len(shown) < 25
    assert ["layers[1]", "y17 … y32, 100 cases"] in [box[:2] for box in shown]
    assert {"input[0]", "input[1]", "272 weights"} <= set(titles(shown))
    assert shown[-1][1] == f"value {loss.data:.4g}"


@pytest.mark.long
def test_a_long_chain_shows_its_ends_and_counts_the_rest(chain, boxes):
    start, end = chain
    shown = boxes(draw(end))
    assert len(shown) < 15
    assert shown[1][0] == f"{100_000 - (len(shown) - 1):,} nodes left out"
    assert shown[0][-1] == f"grad {grad_of(start, end):.4g}"


def grad_of(leaf, root):
    root.backward()
    gradient, leaf.grad = leaf.grad, 0.0
    return gradient


def test_wide_and_recurrent_graphs_are_cut_too(boxes):
    cell, state = nn.Layer(2, 2, activation=tanh, seed=0), [1.0, 1.0]
    for _ in range(200):
        state = cell(state)
    for root in (total(state), total([Value(i).sin() for i in range(500)])):
        shown = titles(boxes(draw(root)))
        assert len(shown) < 30 and sum("left out" in title for title in shown) == 1


def test_requests_past_the_limits_are_refused():
    with pytest.raises(ValueError, match=r"links, and the limit is 1,500. Ask for depth=1 or"):
        draw(nn.MLP(2, [40, 40, 1])([1.0, 2.0]), depth=2)
    k = x = Value(0.1)
    for _ in range(100):
        x = x - k * x
    with pytest.raises(ValueError, match=r"detours, and the limit is 2,500. Ask for depth=None"):
        draw(x, depth=3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: draw([]), ValueError, "empty"),
        (lambda: draw([Value(1), 2.0]), TypeError, "plain number"),
        (lambda: draw(Value(1), grads="yes"), ValueError, '"held"'),
        (lambda: draw(1.5, depth=1), TypeError, r"leave off \.data"),
        (lambda: draw(Value(1).backward()), TypeError, "pass the loss itself"),
        (lambda: explore(Value(1)).save("page.png"), ValueError, "A page is HTML"),
        (lambda: explore(nn.Neuron(1)), TypeError, "call it first"),
        (lambda: draw(Value(1), depth=1.5), TypeError, "whole number"),
        (lambda: draw(Value(1), depth=-1), ValueError, "0 or more"),
        (lambda: draw(Value(1), rankdir="up"), ValueError, '"LR"'),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
