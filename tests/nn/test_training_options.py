"""Validation, patience, schedules, dropout and rows of different lengths, on both paths."""

import functools
import math
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from micrograd.nn._training import progress, traces
from numpy.testing import assert_allclose

import micrograd as m
from micrograd import TraceError, Value, nn
from micrograd.compiler.runtime import descent

both_paths = pytest.mark.parametrize("compiled", [False, True])
RNG = np.random.default_rng(0)
X, XV = RNG.normal(size=(30, 3)), RNG.normal(size=(21, 3))
Y, YV = X[:, 0] + RNG.normal(size=30), XV[:, 0] + RNG.normal(size=21)
WORDS = [RNG.integers(5, size=RNG.integers(2, 6)).tolist() for _ in range(40)]


def network(p=0.0):
    hidden = nn.Layer(3, 12, activation=m.tanh, seed=0)
    return nn.Sequential(nn.Dropout(p / 2), hidden, nn.Dropout(p), nn.Neuron(12, False, seed=0))


def fit(model, X=X, Y=Y, lr=0.05, **options):
    defaults = {"loss": nn.squared_error, "epochs": 4, "seed": 0}
    return nn.fit(
        model, X, Y, **defaults | {"optimizer": nn.Adam(model.parameters(), lr)} | options
    )


def agree(run):
    eager, compiled = run(False), run(True)
    assert_allclose(compiled, eager, rtol=1e-9, atol=1e-12)


def everything(model, history):
    return [*history.loss, *history.validation_loss, *model.state_dict().values()]


class Speller(nn.Module):
    """Gives the logits of the next letter after each one, for a word of any length."""

    def __init__(self):
        self.letters, self.drop = nn.Embedding(5, 4, seed=0), nn.Dropout(0.2)
        self.cell, self.head = nn.Layer(8, 4, activation=m.tanh, seed=0), nn.MLP(4, [5], seed=0)

    def __call__(self, word):
        state, logits = [0.0] * 4, []
        for letter in word:
            state = self.cell(self.letters(letter) + state)
            logits.append(self.head(self.drop(state)))
        return logits


def spelling_loss(logits, letters):
    return m.total(map(nn.cross_entropy, logits, letters)) / len(letters)


def spelling(words):
    return [word[:-1] for word in words], [word[1:] for word in words]


@pytest.mark.parametrize("batch", [None, 1, 7])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_all_the_options_together_agree(batch, reduction):
    def run(compiled):
        model = network(0.3)
        options = {"batch_size": batch, "reduction": reduction, "compiled": compiled}
        history = fit(
            model, lr=lambda s: 0.05 / (1 + s / 9), validation=(XV, YV), patience=2, **options
        )
        assert history.compiled is compiled
        return everything(model, history)

    agree(run)


def test_draws_agree_when_a_batch_is_dealt_to_shards():
    rows = RNG.normal(size=(1500, 3))

    def run(compiled):
        model = network(0.3)
        return everything(model, fit(model, rows, rows[:, 0], epochs=2, compiled=compiled))

    agree(run)


@both_paths
@pytest.mark.parametrize(("reduction", "reduce"), [("mean", np.mean), ("sum", np.sum)])
def test_the_validation_loss_is_taken_after_each_epoch_with_nothing_dropped(
    compiled, reduction, reduce
):
    model, wanted = network(0.5), []

    def measure(history):
        wanted.append(reduce((np.array(nn.predict(model, XV)) - YV) ** 2 / 2))

    options = {"batch_size": 8, "reduction": reduction, "compiled": compiled}
    with nn.training():
        history = fit(model, validation=(XV, YV), callback=measure, **options)
    assert_allclose(history.validation_loss, wanted, rtol=1e-12)
    assert fit(network(0.5), validation=(XV, YV), **options) == history
    assert fit(network(0.5), **options).loss == history.loss


@both_paths
@pytest.mark.parametrize(("patience", "epochs"), [(1, 99), (7, 99), (99, 30)])
def test_patience_stops_and_gives_back_the_best_weights(compiled, patience, epochs):
    model, options = network(), {"validation": (XV, YV), "batch_size": 8, "compiled": compiled}
    curve = fit(model, epochs=epochs, patience=patience, **options).validation_loss
    best = int(np.argmin(curve)) + 1
    assert best < len(curve) == min(best + patience, epochs)
    fit(twin := network(), epochs=best, **options)
    assert model.state_dict() == twin.state_dict()


@both_paths
@pytest.mark.parametrize(
    ("validation", "message"),
    [
        (0.2, r"a pair \(X, Y\)"),
        (([[1, 2, 3], [1, math.nan, 3]], [0, 1]), "validation X row 1, column 1 is missing"),
        (([[1, 2]], [0]), "validation X row 0 has 2 column"),
        (([[1, 2, 3]], [0, 1]), "validation X has 1 rows but validation Y has 2"),
        (([[1, 2, 3]] * 2, [0, 2]), "validation Y row 1, column 0: index 2"),
        (([[1, 2, 3]] * 2, [[0, 1], [0, 1]]), "validation X row 0: The target of cross_entropy"),
        (([], []), "validation X is empty"),
        (None, "patience watches the validation loss"),
    ],
)
def test_bad_validation_data_changes_nothing(validation, message, compiled):
    model = nn.MLP(3, [2], seed=0)
    before, optimizer = model.state_dict(), nn.Adam(model.parameters())
    options = {"loss": nn.cross_entropy, "optimizer": optimizer, "compiled": compiled}
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, X, Y > 0, validation=validation, patience=3, **options)
    assert (model.state_dict(), optimizer.steps) == (before, 0)


@both_paths
def test_a_validation_row_that_only_a_run_shows_to_be_bad(compiled):
    before = (model := Speller()).state_dict()
    options = {"loss": spelling_loss, "compiled": compiled}
    with pytest.raises(IndexError, match=r"validation X row 1.*index 7"):
        fit(model, *spelling(WORDS[:3]), validation=spelling([[0, 1], [7, 1]]), **options)
    assert model.state_dict() == before
    far = np.vstack([XV] * 9 + [[1e200] * 3])
    with pytest.raises(nn.DivergenceError, match="epoch 1: on validation X row 189"):
        fit(nn.MLP(3, [1]), validation=(far, [0] * 190), compiled=compiled)


def test_validation_columns_go_by_name():
    frame, other = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, XV))
    turned = other[list("cab")].assign(note="text")
    assert fit(network(), frame, validation=(turned, YV)) == fit(network(), validation=(XV, YV))


def test_validation_and_a_schedule_need_no_new_trace_and_stay_native(monkeypatch):
    fit(network(0.1), compiled=True)
    calls, steps = [], descent.Run.steps
    monkeypatch.setattr(traces, "trace_model", pytest.fail)
    monkeypatch.setattr(descent.Run, "steps", lambda *args: calls.append(0) or steps(*args))
    history = fit(network(0.1), lr=lambda s: 0.01, validation=(XV, YV), epochs=2000, compiled=True)
    assert len(history.validation_loss) == 2000 and len(calls) < 50


@both_paths
def test_a_schedule_gets_the_number_of_steps_taken_so_far(compiled):
    model = nn.Neuron(1, False, init=nn.uniform(0))
    optimizer = nn.SGD([model.b], lr=lambda steps: 10.0**steps)
    options = {"loss": lambda y, d: y, "optimizer": optimizer, "compiled": compiled}
    for _ in range(2):
        fit(model, [0, 0], [0, 0], epochs=2, batch_size=1, **options)
    model.b.grad = 1.0
    optimizer.step()
    assert model.b.data == -111_111_111


@both_paths
@pytest.mark.parametrize("bad", [lambda: -1, lambda: math.nan, lambda: "0.1", lambda: 1 / 0])
def test_a_bad_rate_is_an_error_when_it_is_due(bad, compiled):
    optimizer = nn.SGD((model := network()).parameters(), lambda s: bad() if s == 9 else 0.01)
    with pytest.raises((ValueError, TypeError, ZeroDivisionError), match=r"lr\(9\)|by zero"):
        fit(model, optimizer=optimizer, epochs=20, compiled=compiled)
    assert optimizer.steps == 9


def test_dropout_acts_in_a_training_block_only():
    drop, inputs = nn.Dropout(0.25), [Value(3.0) for _ in range(4000)]
    assert drop(inputs) is inputs
    random.seed(0)
    with nn.training():
        outputs = drop(inputs)
        assert nn.predict(drop, [[3.0] * 50]) == [[3.0] * 50]
    assert drop(inputs) is inputs
    m.total(outputs).backward()
    assert {(y.data, x.grad) for x, y in zip(inputs, outputs, strict=True)} == {(0, 0), (4, 4 / 3)}
    assert 900 < sum(y.data == 0 for y in outputs) < 1100
    for p in (1, -0.1, math.nan, "0.5"):
        with pytest.raises((TypeError, ValueError), match="p of Dropout"):
            nn.Dropout(p)


def test_fit_drops_anew_for_each_unit_row_and_epoch():
    masks = []
    model = nn.Sequential(nn.Dropout(0.3), lambda x: masks.append(x) or x, nn.Neuron(20))
    fit(model, np.ones((20, 20)), np.ones(20), epochs=20)
    dropped = np.reshape(masks, (20, 20, 20)) == 0
    assert abs(dropped.mean() - 0.3) < 0.02
    for axis in range(3):
        assert abs((dropped & np.roll(dropped, 1, axis)).mean() - 0.09) < 0.02


def test_no_program_freezes_a_mask():
    model = network(0.5)
    program = m.compile(model, X[0])
    assert program(X[1]) == pytest.approx(model(X[1]).data)
    m.compile(nn.training()(lambda x: 2 * x), 1.0)(1.0)  # a block with nothing to drop is harmless
    with nn.training():
        with pytest.raises(TraceError, match="one mask would be repeated"):
            m.compile(model, X[0])
        with pytest.raises(TraceError, match="cannot run inside"):
            program(X[1])
    drop = nn.Dropout(0.5)
    branching = nn.Sequential(nn.Neuron(3, False), lambda y: drop(y) if y > 0 else y)
    with pytest.raises(TraceError, match="some paths only"):
        fit(branching, compiled=True)


@pytest.mark.parametrize("batch", [None, 1, 16])
@pytest.mark.long
def test_rows_of_different_lengths_agree(batch):
    def run(compiled):
        model, held_out = Speller(), spelling([*WORDS[:9], [1, 2, 3, 4, 0, 1, 2]])
        options = {"batch_size": batch, "validation": held_out, "compiled": compiled}
        history = fit(model, *spelling(WORDS), loss=spelling_loss, epochs=2, **options)
        logits = nn.predict(model, WORDS, compiled=compiled)
        assert list(map(len, logits)) == list(map(len, WORDS))
        return [*everything(model, history), *np.concatenate(logits).ravel()]

    agree(run)


@both_paths
@pytest.mark.parametrize("kind", [list, pd.Series, lambda rows: list(map(np.array, rows))])
def test_rows_of_different_lengths_in_any_table_even_empty_ones(kind, compiled):
    model, rows = nn.Sequential(m.total, nn.Neuron(1, False, seed=0)), [[1.0, 2.0], [], [4.0]]
    wanted = fit(nn.Neuron(1, False, seed=0), [3, 0, 4], [1, 2, 3]).loss
    assert_allclose(fit(model, kind(rows), [1, 2, 3], compiled=compiled).loss, wanted)


@both_paths
def test_a_row_of_a_length_that_the_model_cannot_take_is_named(compiled):
    model = nn.Sequential(nn.Embedding(3, 2), nn.Neuron(4))
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"X row 2: .* takes 4"):
        fit(model, [[0, 1], [1, 2], [1]], [0] * 3, batch_size=1, shuffle=False, compiled=compiled)
    with pytest.raises(ValueError, match="X row 1, column 2: index 3"):
        fit(model, [[0], [1, 2, 3]], [0, 0], compiled=compiled)
    assert model.state_dict() == before


def test_a_formula_is_compiled_unasked_and_nothing_else_is():
    scale, seen = 2.0, []

    def counting(y, d):
        nonlocal scale
        scale += 1
        return y * scale

    formulas = [
        lambda y, d: nn.squared_error(y, d, margin=0.1),
        lambda y, d: scale * abs(y - d) if d > 0 else (y - d).tanh() ** 2,
        functools.partial(lambda y, d, k: sum(e**k for e in [y - d]), k=2),
    ]
    others = [lambda y, d: seen.append(d) or y * y, lambda y, d: y * random.random(), counting]
    for loss in formulas:
        assert fit(network(), loss=loss).compiled
        agree(lambda compiled, loss=loss: fit(network(), loss=loss, compiled=compiled).loss)
    assert not any(fit(network(), loss=loss).compiled for loss in others)
    assert len(seen) == 4 * len(X)
    assert not fit(network(), X, range(30), loss=lambda y, d: (y - (d << 1)) ** 2).compiled


def test_a_long_eager_run_says_once_how_to_be_fast(monkeypatch):
    monkeypatch.setattr(progress, "LONG_RUN", 0.01)
    options = {"loss": spelling_loss, "epochs": 60, "progress": False}
    with pytest.warns(UserWarning, match="compiled=True is far faster") as said:
        fit(Speller(), *spelling(WORDS), **options)
    assert [warning.filename for warning in said] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit(Speller(), *spelling(WORDS), compiled=False, **options)


@both_paths
@pytest.mark.parametrize("batch", [None, 1])
def test_a_run_that_ends_far_worse_says_so(compiled, batch):
    def run(X, Y, lr):
        model = nn.Neuron(3, False, init=nn.uniform(0))
        optimizer = nn.SGD(model.parameters(), lr)
        fit(model, X, Y, optimizer=optimizer, batch_size=batch, shuffle=False, compiled=compiled)
        return model

    with pytest.warns(UserWarning, match="far worse.*Scale the inputs"):
        assert max(map(abs, run(X * 30, Y, 0.003).state_dict().values())) > 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run(X, [0, *100 * Y[1:]], 1e-4)  # an easy first case is no sign of it
