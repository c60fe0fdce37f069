"""`fit` and `predict` on the eager path."""

import itertools
import math
import random
import sys
from contextvars import copy_context

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nn
from micrograd import Value, sigmoid, tanh

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
Y = [0, 1, 1, 0]


def network(outputs=1, **options):
    return nn.MLP(2, [6, outputs], activation=tanh, seed=0, **options)


def fit(model, X=X, Y=Y, lr=0.1, **options):
    defaults = {
        "loss": nn.squared_error,
        "optimizer": nn.SGD(model.parameters(), lr, 0.5),
        "epochs": 3,
    }
    return nn.fit(model, X, Y, compiled=False, **{**defaults, **options})


def predict(model, X=X):
    return nn.predict(model, X, compiled=False)


class Watched(nn.Module):
    """A linear neuron that calls `watch` with each case."""

    def __init__(self, watch):
        self.unit, self.watch = nn.Neuron(2, False, seed=0), watch

    def __call__(self, x):
        self.watch(x)
        return self.unit(x)


class Plain:
    """An optimiser of the user's own."""

    def __init__(self, params, lr):
        self.weights, self.lr = params, lr

    def step(self):
        for p in self.weights:
            p.data -= self.lr * p.grad


@pytest.mark.parametrize(
    ("loss", "outputs", "targets", "decide"),
    [
        (nn.squared_error, 1, Y, lambda y: y > 0.5),
        (nn.hinge, 1, [2 * y - 1 for y in Y], lambda y: y > 0),
        (nn.binary_cross_entropy, 1, Y, lambda y: y > 0),
        (nn.cross_entropy, 2, Y, np.argmax),
    ],
)
def test_every_loss_learns_xor(loss, outputs, targets, decide):
    model = network(outputs)
    history = fit(
        model, X, targets, loss=loss, optimizer=nn.Adam(model.parameters(), 0.05), epochs=150
    )
    assert (len(history.loss), history.compiled) == (150, False)
    assert history.loss[-1] < history.loss[0] / 20
    assert list(map(decide, predict(model))) == Y


def test_predict_gives_plain_floats():
    assert [type(y) for y in predict(network())] == [float] * 4
    assert [list(map(type, row)) for row in predict(network(2))] == [[float, float]] * 4


@pytest.mark.parametrize(
    "kind",
    [
        tuple, iter, np.array, pd.DataFrame, lambda rows: np.array(rows, dtype=bool),
        lambda rows: np.array(rows, dtype=np.float32), lambda rows: np.array(rows, dtype=object),
        lambda rows: np.ma.array(rows), lambda rows: [np.array(row) for row in rows],
        lambda rows: pd.DataFrame(rows, index=[9, 3, 5, 1]).astype({0: bool}),
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: sparse.csr_matrix(np.reshape(rows, (4, -1))),
        lambda rows: np.frompyfunc(Value, 1, 1)(rows).tolist(),
    ],
)  # fmt: skip
def test_every_kind_of_table_gives_the_same_run(kind):
    assert fit(network(), kind(X), kind(Y)).loss == fit(network()).loss
    assert predict(network(), kind(X)) == predict(network())


def test_a_mean_is_over_the_batch_even_if_the_last_is_short():
    model = nn.Neuron(1, False, init=nn.uniform(0))
    optimizer = nn.SGD([model.b], lr=1)
    history = fit(
        model, [0, 0, 0], [1, 3, 8], optimizer=optimizer, batch_size=2, shuffle=False, epochs=1
    )
    assert (model.b.data, history.loss) == (8, [(1 + 9 + 36) / 2 / 3])


def test_shuffling_visits_every_case_in_a_new_order_and_follows_the_seed():
    def epochs(**options):
        seen = []
        fit(
            Watched(seen.append), [[i, 0] for i in range(9)], [0] * 9, lr=0, batch_size=2, **options
        )
        return [tuple(x[0] for x in seen[start : start + 9]) for start in (0, 9, 18)]

    assert epochs(seed=1) == epochs(seed=1) != epochs(seed=2)
    assert [sorted(order) for order in set(epochs(seed=1))] == [list(range(9))] * 3
    assert epochs(shuffle=False) == [tuple(range(9))] * 3
    random.seed(4)
    first = epochs()
    random.seed(4)
    assert epochs() == first != epochs()


def test_two_calls_equal_one_and_old_gradients_do_not_count():
    model = network()
    optimizer = nn.Adam(model.parameters())
    model([1, 1]).backward()
    parts = fit(model, optimizer=optimizer).loss + fit(model, optimizer=optimizer).loss
    whole = network()
    assert parts == fit(whole, optimizer=nn.Adam(whole.parameters()), epochs=6).loss


def test_a_callback_sees_the_weights_and_may_change_lr_and_stop():
    model, states = network(), []
    optimizer = nn.SGD(model.parameters(), 0.1)

    def callback(history):
        states.append(model.state_dict())
        optimizer.lr = 0 if len(history.loss) >= 2 else 0.1
        return len(history.loss) == 3

    assert len(fit(model, optimizer=optimizer, epochs=99, callback=callback).loss) == 3
    assert states[0] != states[1] == states[2] == model.state_dict()


def test_a_users_optimiser_and_a_model_that_changes_its_row():
    ours, theirs = network(), network()
    assert (
        fit(theirs, optimizer=Plain(theirs.parameters(), 0.1)).loss
        == fit(ours, optimizer=nn.SGD(ours.parameters(), 0.1)).loss
    )
    rows = [[1.0, 2.0]]
    fit(Watched(list.reverse), rows, [0])
    assert rows == [[1, 2]]


def test_your_own_model_is_not_compiled_unasked():
    model, calls = Watched(lambda x: calls.append(x)), []
    history = nn.fit(
        model, X, Y, loss=nn.squared_error, optimizer=nn.SGD(model.parameters(), 0.1), epochs=5
    )
    assert (history.compiled, len(calls)) == (False, 20)


def test_the_bar_shows_on_a_terminal_or_when_asked(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    for terminal, progress, shown in [
        (False, None, False),
        (False, True, True),
        (True, None, True),
        (True, False, False),
    ]:
        monkeypatch.setattr(sys.stderr, "isatty", lambda terminal=terminal: terminal)
        last = fit(network(), progress=progress).loss[-1]
        out, err = capsys.readouterr()
        assert (out, "epoch 3/3" in err, f"loss {last:.4g}" in err) == ("", shown, shown)


def with_cell(x):
    return [*X[:2], [1, x], X[3]]


BAD_INPUTS = [
    ([*X[:3], [1]], "X row 3 is a list of 1 number, but row 0 is a list of 2"),
    (with_cell([1, 2]), "X row 2 is"),
    (with_cell("1"), "X row 2, column 1 is text"),
    (with_cell(None), "X row 2, column 1 is missing"),
    (with_cell(math.inf), "X row 2, column 1 is infinite"),
    (with_cell(1j), "X row 2, column 1 must be a real number"),
    (np.array(with_cell(math.nan)), "X row 2, column 1 is missing"),
    (np.ma.masked_equal(with_cell(-999), -999), "X row 2, column 1 is missing"),
    (list(np.ma.masked_equal(with_cell(-999), -999)), "X row 2, column 1 is missing"),
    (pd.DataFrame(with_cell("n/a"), columns=["a", "b"]), r"X row 2, column 1 \('b'\) is text"),
    (pd.DataFrame(with_cell(None), dtype="Int64"), "X row 2, column 1 is missing"),
    (pd.DataFrame({"a": Y, "day": pd.date_range("2020", periods=4)}), r"row 0, column 1 \('day'\)"),
    (np.ones((4, 3)), r"X row 0 has 3 column\(s\), but the model takes 2"),
    ([1, 2, 3, 4], r"a single case is written \[\["),
    ([], "X is empty"),
    (np.ones((0, 2)), "X is empty"),
    ("data.csv", "must be a list, array or data frame"),
]


@pytest.mark.parametrize(("rows", "message"), BAD_INPUTS)
@pytest.mark.parametrize(
    "use", [predict, lambda model, rows: fit(model, rows, batch_size=1, shuffle=False)]
)
def test_bad_inputs_are_refused_before_any_weight_changes(use, rows, message):
    model = network()
    with pytest.raises((TypeError, ValueError), match=message):
        use(model, rows)
    assert model.state_dict() == network().state_dict()


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (1, {"Y": Y[:3]}, "X has 4 rows but Y has 3"),
        (1, {"Y": [0, 1, 1, math.nan]}, "Y row 3, column 0 is missing"),
        (1, {"Y": pd.Series(list("abba"))}, "Y row 0, column 0 is text"),
        (1, {"Y": X}, r"1 output\(s\), but the target has 2"),
        (1, {"Y": [1, -1, 1, 0], "loss": nn.hinge}, "Y row 3, column 0: hinge"),
        (1, {"Y": [0, 1, 1, 2], "loss": nn.binary_cross_entropy}, "Y row 3, column 0"),
        (2, {"Y": [0, 1, 1, 2], "loss": nn.cross_entropy}, "^Y row 3, column 0: index 2 .* 0 to 1"),
        (2, {"Y": [0, 1, 1, -1], "loss": nn.cross_entropy}, "Y row 3, column 0"),
        (2, {"Y": [0, 1, 1, 0.5], "loss": nn.cross_entropy}, "Y row 3, column 0"),
        (2, {"Y": [0, 1, 1, 2], "loss": lambda y, d: nn.cross_entropy(y, d)}, "row 3: index 2"),
        (2, {"loss": lambda y, d: y}, r"micrograd\.total"),
        (1, {"loss": lambda y, d: y.data - d}, r"not on its \.data"),
        (1, {"loss": "mse"}, r"nn\.squared_error"),
        (1, {"optimizer": nn.SGD}, r"nn\.SGD\(model\.parameters\(\)"),
        (1, {"optimizer": nn.SGD(network().parameters(), 0.1)}, "none of this model's weights"),
        (1, {"epochs": 1e3}, "whole number"),
        (1, {"batch_size": 0}, "1 or more"),
        (1, {"reduction": "max"}, '"mean" or "sum"'),
    ],
)
def test_bad_targets_and_options_leave_the_weights_alone(outputs, options, message):
    model = network(outputs)
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, **{"batch_size": 1, "shuffle": False, **options})
    assert model.state_dict() == network(outputs).state_dict()


def test_an_embeddings_index_is_checked_by_row_and_column():
    model = nn.Sequential(nn.Embedding(2, 3), nn.Neuron(6))
    assert len(predict(model)) == 4
    with pytest.raises(ValueError, match="X row 2, column 1: index 2"):
        fit(model, with_cell(2))


@pytest.mark.parametrize(
    ("model", "loss", "squash"),
    [
        (network(output=sigmoid), nn.binary_cross_entropy, "sigmoid"),
        (network(2, output=sigmoid), nn.cross_entropy, "sigmoid"),
        (nn.Sequential(network(), sigmoid), nn.binary_cross_entropy, "sigmoid"),
        (nn.Sequential(network(2), nn.softmax), nn.cross_entropy, "softmax"),
    ],
)
def test_a_loss_on_logits_refuses_probabilities(model, loss, squash):
    with pytest.raises(ValueError, match=f"^{loss.__name__} takes logits.* ends in a {squash}"):
        fit(model, loss=loss)


@pytest.mark.parametrize("kind", [nn.SGD, Plain])
@pytest.mark.parametrize("lr", [50, 1e308])
def test_divergence_names_the_epoch_and_keeps_the_last_finite_weights(kind, lr):
    model = nn.Neuron(2, False, seed=0)
    states = [model.state_dict()]
    with pytest.raises(nn.DivergenceError, match="smaller lr") as error:
        fit(
            model,
            X,
            [9] * 4,
            optimizer=kind(model.parameters(), lr),
            epochs=999,
            callback=lambda _: states.append(model.state_dict()),
        )
    assert f"epoch {len(states)}:" in str(error.value)
    assert model.state_dict() == states[-1]
    assert all(map(math.isfinite, states[-1].values()))


def test_divergence_names_the_op_where_it_began():
    with pytest.raises(nn.DivergenceError, match=r"epoch 1: on row 0.*gradient through sqrt\(0\)"):
        fit(network(), loss=lambda y, d: y.sqrt())


@pytest.mark.parametrize(
    "kind", [lambda weights: nn.SGD(weights, 0.1, 0.5), lambda weights: Plain(weights, 0.1)]
)
def test_ctrl_c_at_any_line_leaves_the_weights_of_a_whole_step(kind):
    def run(epochs, interrupt_at=None):
        model, lines = nn.Neuron(2, False, seed=0), itertools.count()
        optimizer = kind(model.parameters())

        def trace(frame, event, _):
            if event == "line" and next(lines) == interrupt_at:
                raise KeyboardInterrupt
            # Python ignores an exception that is raised while it discards a generator.
            is_ours = frame.f_globals.get("__name__", "").startswith(("micrograd", __name__))
            return trace if is_ours and frame.f_code.co_name != "<genexpr>" else None

        outside = sys.gettrace()
        sys.settrace(trace)
        try:
            nn.fit(
                model,
                [[1, 2]],
                [3],
                loss=nn.squared_error,
                optimizer=optimizer,
                epochs=epochs,
                compiled=False,
            )
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(outside)
        return tuple(model.state_dict().values()), next(lines)

    whole_steps, lines = zip(*map(run, range(3)), strict=True)
    context = dict(copy_context())
    assert {run(2, line)[0] for line in range(lines[2])} == set(whole_steps)
    assert dict(copy_context()) == context  # or later calls would be misled


def test_the_largest_unsigned_numbers_keep_their_sign():
    assert nn.predict(lambda x: x[0], np.array([[2**63], [1]], np.uint64)) == [2.0**63, 1.0]
