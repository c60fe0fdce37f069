import math

import pytest

import nn
from micrograd import Value, find_nonfinite, logsumexp, maximum, where
from micrograd.nonfinite import diagnose


def test_a_healthy_graph_has_none():
    x = Value(-2.0)
    assert find_nonfinite((x**2).log() + x.relu()) is None
    assert x.grad == 0


def test_a_domain_error_names_the_op_its_inputs_and_the_line():
    bad = (Value(1.0) - 3).log()  # this line
    root = (bad + 1).relu().tanh()
    assert find_nonfinite(root) is bad
    said = str(diagnose(root))
    assert said.startswith(f"in the forward pass, log(-2) gave nan at {__file__}, line ")
    assert said.endswith("# this line")


def test_a_nan_is_traced_to_the_inf_that_caused_it():
    huge = Value(1000.0).exp()
    assert find_nonfinite(huge - huge) is huge


def test_an_overflow_that_a_later_op_hides():
    huge = Value(1000.0).exp()
    assert diagnose(1 / huge) == (huge, False, math.inf)


def test_a_bad_slope_with_good_values():
    root_of_zero = Value(0.0).sqrt()
    root_of_zero.label = "r"
    assert find_nonfinite(root_of_zero**2 + 1) is root_of_zero
    said = "in the backward pass, the gradient through 'r' = sqrt(0) is inf"
    assert str(diagnose(root_of_zero + 1)) == said


def test_a_bad_leaf_counts_as_it_was_at_forward_time():
    w = Value(math.nan, label="w" * 20_000)
    root = w * 2
    w.data = 1.0
    assert find_nonfinite(root) is w
    assert len(str(diagnose(root))) < 100


def test_what_cannot_reach_the_result_or_a_gradient_does_not_count():
    x = Value(-1.0)
    for root in (where(x > 0, x.log(), x), maximum(x, -math.inf), logsumexp([x, -math.inf])):
        assert find_nonfinite(root) is None


def test_a_node_with_no_backward():
    assert find_nonfinite(Value(1.0, [Value(2.0)], "mine") + 1) is None


def test_depth_is_no_obstacle():
    root = first = Value(0.0).sqrt()
    for _ in range(20_000):
        root = root + 1
    assert find_nonfinite(root) is first


def test_fit_says_where_it_diverged():
    model = nn.Neuron(1, activation=lambda v: v.log(), init=lambda rng, fan_in: 1.0)
    options = {"loss": nn.squared_error, "optimizer": nn.SGD(model.parameters(), lr=0.1)}
    with pytest.raises(nn.DivergenceError, match=r"row 1, in the forward pass, log\(-4\) gave nan"):
        nn.fit(model, [[1], [-5]], [0, 0], epochs=1, **options)


def test_it_takes_a_value():
    with pytest.raises(TypeError, match="not float"):
        find_nonfinite(math.nan)


def test_a_notebook_shows_the_sentence_without_print():
    assert repr(diagnose(Value(-1.0).log())).startswith("in the forward pass, log(-1) gave nan")
