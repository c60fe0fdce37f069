import math
import pickle
import random
import statistics

import numpy as np
import pandas as pd
import pytest

import nn
from micrograd import Value, plain, relu, sigmoid, tanh
from micrograd.core import graph


def numbers(model):
    return list(model.state_dict().values())


@pytest.mark.parametrize(
    "kind", [list, tuple, iter, np.array, pd.Series, lambda xs: map(Value, xs)]
)
@pytest.mark.parametrize("skip", [False, True])
def test_every_neuron_sees_the_inputs_however_they_come(kind, skip):
    model = nn.MLP(2, [3, 2], activation=tanh, skip=skip, seed=0)
    hidden = [math.tanh(n.w[0].data * 1 + n.w[1].data * -2) for n in model.layers[0].neurons]
    seen = [1, -2, *hidden] if skip else hidden
    expected = [np.dot(plain(n.w), seen) for n in model.layers[1].neurons]
    assert plain(model(kind([1, -2]))) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("skip", [False, True])
def test_a_plain_input_is_one_node(skip):
    nodes = graph.walk([nn.MLP(2, [2, 2, 1], skip=skip)([1.0, 2])])
    assert [v.data for v in nodes if graph.is_constant(v)] in ([1, 2], [2, 1])


def test_a_hidden_layer_may_have_width_one():
    assert len(nn.MLP(3, [1, 2])([1, 2, 3])) == len(nn.MLP(3, [1, 1, 2], skip=True)([1, 2, 3])) == 2


@pytest.mark.parametrize("count", [2, 5])
def test_a_wrong_input_length_names_both_lengths(count):
    with pytest.raises(ValueError, match=rf"takes 3 input\(s\), but got {count}"):
        nn.Neuron(3)([1.0] * count)


def test_activation_is_for_hidden_layers_and_output_for_the_last():
    def kinds(**options):
        return [repr(layer.neurons[0]) for layer in nn.MLP(1, [1, 1], **options).layers]

    assert (
        kinds(activation=tanh)
        == kinds(activation=Value.tanh)
        == ["TanhNeuron(1)", "LinearNeuron(1)"]
    )
    assert kinds(output=sigmoid) == ["ReLUNeuron(1)", "SigmoidNeuron(1)"]
    assert kinds(activation=None) == ["LinearNeuron(1)"] * 2
    assert nn.Neuron(1, activation=lambda x: x * x, init=lambda rng, fan_in: 2)([1]).data == 16


@pytest.mark.parametrize("activation", [relu, tanh, sigmoid])
def test_naming_an_activation_keeps_a_deep_signal_in_scale(activation):
    rng = random.Random(0)
    model = nn.MLP(64, [64] * 6, activation=activation, seed=0)
    assert 0.2 < statistics.pstdev(plain(model([rng.gauss(0, 1) for _ in range(64)]))) < 3
    assert max(map(abs, numbers(model))) < 0.5


def test_a_seed_repeats_and_leaves_the_global_generator_alone():
    state = random.getstate()
    a, b, c = (numbers(nn.MLP(2, [2, 2], init=nn.uniform(0.3), seed=seed)) for seed in (1, 1, 2))
    assert a == b != c
    assert len(set(a)) == len(a) and all(0 < abs(w) <= 0.3 for w in a)
    assert random.getstate() == state


@pytest.mark.parametrize("step", [tanh, Value.tanh, np.tanh])
def test_sequential_chains_modules_and_functions(step):
    model = nn.Sequential(nn.Layer(2, 3, nonlin=False, seed=1), step, nn.Neuron(3, False, seed=2))
    first, _, last = model.layers
    twin = pickle.loads(pickle.dumps(model))
    assert twin([1, 2]).data == last([y.tanh() for y in first([1, 2])]).data
    assert model.parameters() == first.parameters() + last.parameters()


def test_a_model_that_keeps_its_init_pickles():
    init = pickle.loads(pickle.dumps(nn.uniform(0.3)))
    assert init(random.Random(0), 1) == random.Random(0).uniform(-0.3, 0.3)


def test_an_embedding_learns_only_the_rows_that_are_looked_up():
    table = nn.Embedding(3, 2, seed=0)
    assert table([2, np.int64(0)]) == table.vectors[2] + table.vectors[0]
    sum(table(Value(1)) + table(1.0)).backward()
    assert [p.grad for p in table.parameters()] == [0, 0, 2, 2, 0, 0]
    for index in (-1, 3, 0.5, Value(3)):
        with pytest.raises(IndexError, match="from 0 to 2"):
            table(index)


@pytest.mark.parametrize(
    ("attempt", "fix"),
    [
        (lambda: nn.MLP(2, 3), r"such as \[16, 1\]"),
        (lambda: nn.MLP(2, [0, 1]), "1 or more"),
        (lambda: nn.MLP(2.5, [1]), "whole number"),
        (lambda: nn.MLP(2, [2, 1], activation="tanh"), r"micrograd\.tanh"),
        (lambda: nn.MLP(2, [2, 3], output=nn.softmax), "cross_entropy"),
        (lambda: nn.MLP(2, [1], init=0.3), r"nn\.uniform"),
        (lambda: nn.MLP(2, [1], seed="a"), "whole number"),
        (lambda: nn.Neuron(2, tanh), "activation="),
        (lambda: nn.Neuron(2)("12"), "list of numbers"),
        (lambda: nn.Neuron(2)([[1, 2]] * 3), r"nn\.predict"),
        (lambda: nn.Neuron(2)([[1, 2]] * 2), "item by item"),
        (lambda: nn.MLP(2, [1])(pd.DataFrame([[5, 6]])), "one row at a time"),
        (lambda: nn.softmax(np.ones((2, 2))), "one row at a time"),
        (lambda: nn.Sequential(nn.Layer), "Step 0"),
        (lambda: nn.uniform(-1), "not negative"),
    ],
)
def test_mistakes_get_the_fix(attempt, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        attempt()
