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


def test_thousands_of_weights_take_few_calls_and_one_wrong_weight_is_found():
    model, loss = model_and_loss(30, [40, 30, 3], mg.relu)
    weights, calls = model.parameters(), []
    check_gradients(lambda: calls.append(1) or loss(), wrt=weights)
    assert len(calls) < len(weights) / 5

    def penalised():
        return loss() + 0.01 * skew(weights[1234])

    with pytest.raises(GradientError, match=r"(?s)df/d\(wrt\[1234\]\).*rule of skew"):
        check_gradients(penalised, wrt=weights)
    weights[2000].data = 0.0
    with pytest.raises(Undecided, match=r"wrt\[2000\]"):
        check_gradients(lambda: loss() + abs(weights[2000]), wrt=weights)


def test_weights_are_named_by_label_or_key_and_arguments_pass_through():
    a, b = Value(1.0, label="slope"), Value(2.0)
    with pytest.raises(GradientError, match="df/dslope"):
        check_gradients(lambda n: skew(a) * len(n), "abc", wrt=(v for v in [a, a]))
    with pytest.raises(GradientError, match=r"wrt\['bias'\]"):
        check_gradients(lambda: a * skew(b), wrt={"a": a, "bias": b})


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
