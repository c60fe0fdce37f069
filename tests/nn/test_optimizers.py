import math
import pickle

import pytest

import micrograd
import nn
from micrograd import Value


def path(optimizer, gradients):
    (weight,), visited = optimizer.params, []
    for gradient in gradients:
        optimizer.zero_grad()
        (weight * gradient).backward()
        optimizer.step()
        visited.append(weight.data)
    return visited


def test_sgd_remembers_the_change_so_a_new_lr_does_not_rescale_it():
    optimizer = nn.SGD([Value(0)], lr=1, momentum=0.5)
    assert path(optimizer, [8, 2]) == [-8, -14]
    optimizer.lr = 0.25
    assert path(optimizer, [4]) == [-18]


def test_weight_decay_is_the_fraction_lost_after_an_update():
    assert path(nn.SGD([Value(10)], lr=2, momentum=0.5, weight_decay=0.25), [1, 0]) == [6, 3.75]


def test_adam_follows_its_published_rule():
    gradients, w, m, v, expected = [3.0, -1.0, 0.0, 0.5], 1.0, 0.0, 0.0, []
    for t, g in enumerate(gradients, 1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        w -= 1e-3 * (m / (1 - 0.9**t) / (math.sqrt(v / (1 - 0.999**t)) + 1e-8) + 0.1 * w)
        expected.append(w)
    assert path(nn.Adam([Value(1)], weight_decay=0.1), gradients) == pytest.approx(
        expected, rel=1e-14
    )


def test_a_weight_listed_twice_moves_once():
    assert path(nn.SGD([Value(0)] * 2, lr=1), [1]) == [-1]


def test_a_pickled_optimiser_carries_on():
    optimizer = nn.Adam([Value(1)])
    path(optimizer, [3, 1])
    assert path(pickle.loads(pickle.dumps(optimizer)), [2, -1]) == path(optimizer, [2, -1])


@pytest.mark.parametrize(
    ("attempt", "fix"),
    [
        (lambda: nn.SGD(nn.Neuron(1), 0.1), r"model\.parameters\(\)"),
        (lambda: nn.SGD(nn.Neuron(1).parameters, 0.1), r"model\.parameters\(\)"),
        (lambda: nn.SGD([], 0.1), "no weights"),
        (lambda: nn.SGD([Value(1) * 0.1], 0.1), "must be a leaf"),
        (lambda: nn.SGD([Value(1)], -0.1), "lr must be 0 or more"),
        (lambda: nn.SGD([Value(1)], 0.1, momentum=1), "below 1"),
        (lambda: nn.Adam([Value(1)], math.nan), "finite"),
        (lambda: nn.Adam([Value(1)], betas=0.9), "pair"),
        (lambda: nn.Adam([Value(1)], eps=0), "above 0"),
    ],
)
def test_mistakes_get_the_fix(attempt, fix):
    with pytest.raises((TypeError, ValueError), match=fix):
        attempt()


def stepping(make):
    model = nn.MLP(2, [4, 1], activation=micrograd.tanh, seed=0)
    optimizer = make(model.parameters())

    def step(x, y):
        optimizer.zero_grad()
        nn.squared_error(model(x), y).backward()
        if y > 0:
            optimizer.step()

    return model, optimizer, step


@pytest.mark.parametrize(
    "make", [lambda ws: nn.SGD(ws, 0.1), lambda ws: nn.Adam(ws, lambda steps: 0.1 / (1 + steps))]
)
def test_a_compiled_step_follows_the_optimiser_as_it_stands_at_each_call(make):
    def run(compiled):
        model, optimizer, step = stepping(make)
        step = micrograd.compile(step, [0.0, 0.0], 1.0) if compiled else step
        for i in range(12):
            step([1.0, i / 9], math.sin(i))
            if i == 5:
                optimizer.step()
                optimizer.momentum, optimizer.weight_decay = 0.5, 0.01
        return [optimizer.steps, *optimizer.memory[-1], *model.state_dict().values()]

    assert run(True) == pytest.approx(run(False), rel=1e-11)


@pytest.mark.parametrize(
    "also",
    [
        lambda optimizer, y: optimizer.step(),
        lambda optimizer, y: setattr(optimizer, "lr", y),
        lambda optimizer, y: setattr(optimizer, "lr", optimizer.lr / 2),
    ],
)
def test_a_compiled_step_never_freezes_a_rate(also):
    def run(prepare):
        model, optimizer, step = stepping(lambda weights: nn.SGD(weights, 0.1))
        both = prepare(lambda x, y: (also(optimizer, y), step(x, y))[1])
        for y in (0.3, 0.1, 0.2):
            both([1.0, -1.0], y)
        return [*model.state_dict().values(), optimizer.lr, optimizer.steps]

    wanted = pytest.approx(run(lambda f: f), rel=1e-11)
    assert run(lambda f: micrograd.compile(f, [0.0, 0.0], 1.0)) == wanted


@pytest.mark.parametrize("also", [nn.SGD.step, lambda optimizer: setattr(optimizer, "lr", 0.1)])
def test_beside_a_schedule_a_compiled_step_takes_one_step_and_sets_no_rate(also):
    _, optimizer, step = stepping(lambda weights: nn.SGD(weights, lambda steps: 0.1))
    with pytest.raises(micrograd.TraceError, match="schedule"):
        micrograd.compile(lambda x, y: (also(optimizer), step(x, y))[1], [0.0, 0.0], 1.0)
