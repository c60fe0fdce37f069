"""The generic chain rule gives the numbers that the 1986 paper derives by hand."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nn
from micrograd import sigmoid, total


@st.composite
def problems(draw):
    """A layered sigmoid network, and a few cases for it."""
    nin, *widths = draw(st.lists(st.integers(1, 4), min_size=2, max_size=5))
    model = nn.MLP(
        nin, widths, activation=sigmoid, output=sigmoid, skip=draw(st.booleans()),
        init=nn.uniform(draw(st.floats(0.1, 2))), seed=draw(st.integers(0, 2**32)),
    )  # fmt: skip
    rng, cases = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 4))
    return model, rng.uniform(-1, 1, (cases, nin)), rng.uniform(0, 1, (cases, widths[-1]))


def matrices(model, field="data"):
    """Per layer, a row per unit j: its w_ji, and last its bias."""
    return [
        np.array([[getattr(p, field) for p in (*unit.w, unit.b)] for unit in layer.neurons])
        for layer in model.layers
    ]


def by_hand(weights, skip, inputs, d):
    """E and each dE/dw, for one case."""
    y, below = list(inputs), []  # the state of every unit, and the units that feed each layer
    for w in weights:
        below.append(np.arange(0 if skip else len(y) - (w.shape[1] - 1), len(y)))
        x = w @ [*np.take(y, below[-1]), 1]  # (1)
        y += list(1 / (1 + np.exp(-x)))  # (2)
    y, end = np.array(y), len(y)
    error = np.sum((y[-len(d) :] - d) ** 2) / 2  # (3)
    dE_dy, dE_dw = np.zeros(end), []
    dE_dy[-len(d) :] = y[-len(d) :] - d  # (4)
    for w, i in zip(weights[::-1], below[::-1], strict=True):
        j, end = np.arange(end - len(w), end), end - len(w)
        dE_dx = dE_dy[j] * y[j] * (1 - y[j])  # (5)
        dE_dw.insert(0, np.outer(dE_dx, [*y[i], 1]))  # (6)
        dE_dy[i] += dE_dx @ w[:, :-1]  # (7)
    return error, dE_dw


def summed_by_hand(weights, skip, X, D):
    errors, slopes = zip(
        *[by_hand(weights, skip, x, d) for x, d in zip(X, D, strict=True)], strict=True
    )
    return sum(errors), [sum(layer) for layer in zip(*slopes, strict=True)]


def assert_close(got, expected):
    for a, b in zip(got, expected, strict=True):
        assert np.abs(a - b).max() <= 1e-12 * np.abs(b).max()


@given(problems())
def test_autograd_equals_equations_4_to_7(problem):
    model, X, D = problem
    error = total([nn.squared_error(model(x), d) for x, d in zip(X, D, strict=True)])
    error.backward()
    expected, slopes = summed_by_hand(matrices(model), model.skip, X, D)
    assert error.data == pytest.approx(expected, rel=1e-12)
    assert_close(matrices(model, "grad"), slopes)


@pytest.mark.parametrize("alpha", [0, 0.9], ids=["equation 8", "equation 9"])
@pytest.mark.parametrize("batch_size", [None, 1], ids=["accumulated", "after each case"])
@given(problems(), st.floats(0.01, 0.5))
def test_fit_makes_the_updates_of_the_paper(alpha, batch_size, problem, epsilon):
    model, X, D = problem
    weights, size, errors = matrices(model), batch_size or len(X), [0] * 3
    changes = [0 * w for w in weights]
    for sweep, c in itertools.product(range(3), range(0, len(X), size)):
        error, slopes = summed_by_hand(weights, model.skip, X[c : c + size], D[c : c + size])
        errors[sweep] += error
        changes = [-epsilon * s + alpha * last for s, last in zip(slopes, changes, strict=True)]
        weights = [w + change for w, change in zip(weights, changes, strict=True)]
    history = nn.fit(
        model, X, D, loss=nn.squared_error, optimizer=nn.SGD(model.parameters(), epsilon, alpha),
        epochs=3, batch_size=batch_size, reduction="sum", shuffle=False, compiled=False,
    )  # fmt: skip
    assert history.loss == pytest.approx(errors, rel=1e-12)
    assert_close(matrices(model), weights)


def test_the_weights_of_figure_1_detect_symmetry():
    model = nn.MLP(6, [2, 1], activation=sigmoid, output=sigmoid)
    printed = [
        *(14.2, -3.6, 7.2, -7.2, 3.6, -14.2, -1.1),
        *(-14.2, 3.6, -7.1, 7.1, -3.6, 14.2, -1.1),
        *(-8.8, -8.8, 6.4),
    ]
    model.load_state_dict(dict(zip(model.state_dict(), printed, strict=True)))
    X = list(itertools.product([0, 1], repeat=6))
    outputs, symmetric = nn.predict(model, X, compiled=False), [x == x[::-1] for x in X]
    assert [y > 0.5 for y in outputs] == symmetric
    assert round(nn.squared_error(outputs, symmetric), 4) == 0.3464
