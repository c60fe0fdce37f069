import math
import pickle

import pytest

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
