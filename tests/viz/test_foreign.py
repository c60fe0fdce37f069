"""Pictures of a learner's own engine."""

from types import SimpleNamespace

import numpy as np
import pytest

from micrograd import Value, draw, explain, explore


def test_it_shows_the_numbers_that_the_nodes_hold(own, boxes):
    x, w = own(2.0, label="x"), own(-3.0, label="w")
    y = (x * w) ** 2
    y.label = "y"
    assert [box[-1] for box in boxes(draw(y)) if box[1:]] == ["grad 0"] * 4
    y.backward()
    x.grad = 99.0  # a slip of the learner's must show
    assert boxes(draw(y)) == [
        ["w", "value -3", "grad -24"],
        ["x", "value 2", "grad 99"],
        ["2"],
        ["w × x", "value -6", "grad -12"],
        ["y = (…) ** 2", "value 36", "grad 1"],
    ]
    assert "slope" not in draw(y).source and "grad" not in draw(y, grads=False).source
    assert (x.grad, w.grad) == (99.0, -24.0)


def test_a_wrong_value_and_an_unknown_op_are_shown_as_they_are(own, boxes):
    a, b = own(2, label="a"), own(5, label="b")
    wrong = own(11, (a, b), "*", (0, 0))
    shown = boxes(draw(own(7, (wrong,), "mystery", (0,))))
    assert [box[:2] for box in shown[2:]] == [["a × b", "value 11"], ["mystery", "value 7"]]


def test_what_a_set_forgets_is_found_from_the_numbers(own, boxes):
    a, b = own(2.0, label="a"), own(5.0, label="b")
    outputs = [own(3.0, (a, b), "-", (0, 0)), own(0.4, (a, b), "/", (0, 0)), a * a]
    assert [box[0] for box in boxes(draw(outputs))[2:]] == ["b − a", "a / b", "a × a"]


def test_the_picture_is_the_same_on_every_run(own):
    graphs = [sum(own(i) * own(-i) for i in range(5)) for _ in range(10)]
    assert len({draw(root).source for root in graphs}) == 1


def test_a_long_chain_needs_no_recursion(own):
    x = own(0.5)
    for _ in range(5000):
        x = x.tanh()
    assert "left out" in draw(x).source


def test_a_label_is_optional_and_an_input_may_be_a_number(boxes):
    x = SimpleNamespace(data=3, grad=None, _prev=(), _op=None)
    y = SimpleNamespace(data=6, grad=1, _prev=(2, x), _op="*")
    assert boxes(draw(y)) == [["2"], ["leaf", "value 3", "grad 0"], ["×", "value 6", "grad 1"]]


def test_bad_graphs(own):
    loop = own(1.0) + 1
    loop._prev.add(loop * 2)
    with pytest.raises(ValueError, match="computed from itself"):
        draw(loop)
    with pytest.raises(TypeError, match="has no grad or _op"):
        draw(SimpleNamespace(data=1.0, _prev=()))
    with pytest.raises(TypeError, match="with the comma"):
        draw(SimpleNamespace(data=1.0, grad=0.0, _prev=own(1.0), _op="exp"))
    with pytest.raises(TypeError, match="The data of a Own"):
        draw(own("1"))
    with pytest.raises(TypeError, match="two engines"):
        draw([own(1.0), Value(1.0)])


def with_closure(own, a, symbol, k, value, slope):
    """A node that keeps its second operand, k, only in its closure."""
    out = own(value, (a,), symbol, (slope,))

    def _backward():
        a.grad += slope / k * k * out.grad

    out._backward = _backward
    return out


@pytest.mark.parametrize(
    ("x", "symbol", "value", "slope"),
    [
        (2.0, "**", 4.0, 4.0),
        (3.0, "**", 9.0, 6.0),
        (2.0, "**", 4.0, 4 * np.log(2)),
        (2.0, "*", 4.0, 2.0),
    ],
)
def test_an_operand_outside_prev_is_not_guessed(own, x, symbol, value, slope):
    a = own(x)
    b = with_closure(own, a, symbol, 2, value, slope)
    b.grad = 5.0
    assert str(explain(b, a)).split("\nwhere")[0].endswith(f"= {slope:.4g}")
    assert (a.grad, b.grad) == (0.0, 5.0)


def test_what_cannot_be_told_is_refused(own):
    a, b = own(2.0), own(4.0)
    with pytest.raises(ValueError, match="Put an exponent in _op"):
        explain(own(4.0, (a,), "**", (4,)), a)
    with pytest.raises(ValueError, match="several ways"):
        explain(own(16.0, (a, b), "**", (0, 0)), a)


def test_a_set_is_drawn_as_a_tuple_is(own, lecture):
    source = draw(lecture(own)[1], depth=3).source
    assert source.count("= tanh(") == 9 and " × w[" not in source


def test_float32_inputs_and_a_changed_weight(own, lecture):
    layers, loss = lecture(own, wrap=np.float32)
    loss.backward()
    weight = layers[0][0][0][0]
    text = str(explain(loss, weight))
    assert text.split("\nwhere")[0].endswith(f"= {weight.grad:.4g}") and ".grad holds" not in text
    assert "a number with no label, which enters at" in text and "neuron 1's total input" in text
    weight.data += 0.01
    with pytest.raises(ValueError, match=r"^A weight or input has changed.*Compute the result"):
        explore(loss)


def test_the_start_of_a_sum_is_a_constant(own, boxes):
    assert ["0"] in boxes(draw(sum(own(x) ** 2 for x in (3.0, 4.0))))


def test_a_heading_is_printed_once(own, lecture):
    for kind in own, Value:
        layers, loss = lecture(kind)
        assert str(explain(loss, layers[0][0][0][0])).count("/∂y9 =") == 1
