"""check_gradients(..., wrt=weights)."""

import random

import pytest

import micrograd as mg
import nn
from benchmarks.checker_accuracy import skew
from micrograd import Value
from micrograd.testing import GradientError, Undecided, check_gradients


def model_and_loss(nin, nouts, activation=mg.tanh):
    model = nn.MLP(nin, nouts, activation=activation, seed=0)
    x = [random.Random(i).uniform(-1, 1) for i in range(nin)]
    return model, lambda: nn.cross_entropy(model(x), 1)


def state(model):
    return [(p.data, p.grad) for p in model.parameters()]


@pytest.mark.parametrize("activation", [mg.tanh, mg.relu])
def test_a_model_passes_and_is_left_as_found(activation):
    model, loss = model_and_loss(3, [4, 2], activation)
    loss().backward()
    before = state(model)
    check_gradients(loss, wrt=model.parameters(), order=2)
    assert state(model) == before


def test_a_failure_or_a_crash_leaves_the_model_as_found():
    model, loss = model_and_loss(3, [4, 2], lambda x: skew(x).tanh())
    loss().backward()
    before = state(model)
    with pytest.raises(GradientError, match="rule of skew"):
        check_gradients(loss, wrt=model.parameters())

    def crash_once_moved():
        if state(model)[0][0] != before[0][0]:
            raise KeyboardInterrupt
        return loss()

    with pytest.raises(KeyboardInterrupt):
        check_gradients(crash_once_moved, wrt=model.parameters())
    assert state(model) == before


@pytest.mark.long
def test_thousands_of_weights_take_few_calls_and_one_wrong_weight_is_found():
    model, loss = model_and_loss(30, [40, 30, 3], mg.relu)
    weights, calls = model.parameters(), []
    check_gradients(lambda: calls.append(1) or loss(), wrt=weights)
    assert len(calls) < len(weights) / 5

    def penalised():
        calls.append(1)
        return loss() + 0.01 * skew(weights[1234])

    to_pass = len(calls)
    calls.clear()
    with pytest.raises(GradientError, match=r"(?s)layers.0.neurons.39.w.25\).*rule of skew"):
        check_gradients(penalised, wrt=weights)
    assert len(calls) < to_pass + 50  # one call per halving, and one comparison to confirm
    weights[2000].data = 0.0
    with pytest.raises(Undecided, match=r"layers.1.neurons.18.w.22="):
        check_gradients(lambda: loss() + abs(weights[2000]), wrt=weights)


def test_weights_are_named_by_label_or_key_and_arguments_pass_through():
    a, b = Value(1.0, label="slope"), Value(2.0)
    with pytest.raises(GradientError, match="df/dslope"):
        check_gradients(lambda n: skew(a) * len(n), "abc", wrt=(v for v in [a, a]))
    with pytest.raises(GradientError, match=r"wrt\['bias'\]"):
        check_gradients(lambda: a * skew(b), wrt={"a": a, "bias": b})


def test_weights_are_named_by_the_outermost_model_where_that_is_clear():
    first, twin, neuron = nn.MLP(1, [1]), nn.MLP(1, [1]), nn.Neuron(1, nonlin=False)
    for second, name in [(lambda x: x[0], "layers.0"), (neuron, "MLP.layers.0"), (twin, "wrt")]:
        weights = first.parameters() + getattr(second, "parameters", list)()
        with pytest.raises(GradientError, match=rf"df/d\({name}"):
            check_gradients(lambda f=second: skew(f([first([1.0])])), wrt=weights)


def test_a_wrong_guess_at_the_weight_does_not_hide_the_fault(monkeypatch):
    monkeypatch.setattr("micrograd.testing.blame.likeliest_variable", lambda *_: 0)
    xs = [Value(1.0 + i / 1000) for i in range(1000)]
    with pytest.raises(GradientError, match=r"wrt\[700\]"):
        check_gradients(lambda: mg.total(xs) + skew(xs[700]), wrt=xs)


def test_beginners_mistakes_are_told_the_fix():
    model, loss = model_and_loss(2, [2])
    for f, args, wrt, message in [
        (loss, (), model.parameters, r"Write wrt=model\.parameters\(\)"),
        (loss, (), model.named_parameters(), r"Write wrt=model\.parameters\(\)"),
        (lambda a, b: a * b, (1.0, 2.0), 0, "leave wrt out"),
        (lambda a, b: a * b, ([1.0, 2.0],), None, "one point or range for each"),
        (lambda ws: ws[0], (), model.parameters(), "cannot take 0 argument"),
        (lambda x, n: [x for _ in range(n)], (1.0, 3), None, "keep counts and indices out"),
    ]:
        with pytest.raises(TypeError, match=message):
            check_gradients(f, *args, wrt=wrt)
    with pytest.raises(GradientError, match=r"square\(3.0\) has no _backward"):
        check_gradients(lambda x: Value(x.data**2, (x,), "square"), 3.0)


def test_checks_that_would_be_empty_are_refused():
    model, loss = model_and_loss(2, [2])
    weights, built = model.parameters(), loss()
    for f, args, wrt, error, message in [
        (loss, (), model, TypeError, r"model\.parameters\(\)"),
        (loss, (), [], ValueError, "wrt is empty"),
        (loss, (), [1.0], TypeError, r"wrt\[0\] is a plain number"),
        (loss, (), [built], TypeError, "the result of an op"),
        (loss, (), [Value(1.0)], ValueError, "uses none of the Values"),
        (lambda: built, (), weights, ValueError, "before the call"),
        (lambda ws: loss(), (weights,), None, ValueError, "through its closure"),
    ]:
        with pytest.raises(error, match=message):
            check_gradients(f, *args, wrt=wrt)


def test_a_rule_that_reads_a_weight_is_asked_while_the_weight_is_moved():
    w, seen = Value(0.5), []

    def slope(x, out):
        seen.append(x == w.data)
        return (2 * x,)

    square = mg.primitive(lambda x: x * x, slope)
    check_gradients(lambda: square(w), wrt=[w])
    assert len(seen) > 8 and all(seen)
