"""`fit` and `predict` do the same on the compiled path as on the eager one."""

import _thread
import functools
import math
import random
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import micrograd as m
from micrograd import TraceError, Value, nn
from micrograd.compiler.plan.schedule import Product
from micrograd.compiler.runtime import crew, descent

SGD = functools.partial(nn.SGD, lr=0.05, momentum=0.9, weight_decay=1e-3)
PLAIN = functools.partial(nn.SGD, lr=0.05)
ADAM = functools.partial(nn.Adam, lr=0.01, weight_decay=0.1)
WITH_MARGIN = functools.partial(nn.squared_error, margin=0.4)


def data(count, width, classes=2):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, width)), rng.integers(classes, size=count)


def train(model, X, Y, optimizer=SGD, loss=nn.squared_error, epochs=2, **options):
    optimizer = optimizer(model.parameters()) if callable(optimizer) else optimizer
    return nn.fit(model, X, Y, loss=loss, optimizer=optimizer, epochs=epochs, seed=0, **options)


def on_both_paths(run):
    eager, compiled = run(False), run(True)
    assert_allclose(compiled, eager, rtol=1e-11, atol=1e-13)


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize("batch", [None, 1, 5, 32, 140])
@pytest.mark.parametrize(
    ("widths", "options", "loss", "optimizer"),
    [
        ([2, 1], {"activation": m.sigmoid, "output": m.sigmoid}, WITH_MARGIN, SGD),
        ([16, 16, 1], {"activation": m.relu}, nn.binary_cross_entropy, PLAIN),
        ([33, 7, 3], {"activation": m.tanh, "skip": True}, nn.cross_entropy, ADAM),
    ],
)
@pytest.mark.long
def test_same_history_weights_and_predictions(widths, options, loss, optimizer, batch):
    X, Y = data(150, 7)

    def run(compiled):
        model = nn.MLP(7, widths, seed=1, **options)
        reduction = "sum" if batch == 5 else "mean"
        history = train(
            model, X, Y, optimizer, loss, batch_size=batch, reduction=reduction, compiled=compiled
        )
        assert history.compiled is compiled
        predictions = np.ravel(nn.predict(model, X, compiled=compiled))
        return [*history.loss, *model.state_dict().values(), *predictions]

    on_both_paths(run)


@pytest.mark.usefixtures("cpu")
def test_thin_layers_whose_widths_fill_no_tile():
    X, Y = data(101, 3)

    def run(compiled):
        model = nn.MLP(3, [19, 5, 11, 1], seed=2)
        return [*train(model, X, Y, compiled=compiled).loss, *model.state_dict().values()]

    on_both_paths(run)


@pytest.mark.parametrize("batch", [1, 9])
def test_embeddings_and_frozen_weights(batch):
    X = np.random.default_rng(0).integers(30, size=(40, 3))

    def run(compiled):
        model = nn.Sequential(
            nn.Embedding(30, 5, seed=0), nn.MLP(15, [9, 30], activation=m.tanh, seed=0)
        )
        train(
            model,
            X,
            X[:, 1],
            ADAM(model.parameters()[:-40]),
            nn.cross_entropy,
            batch_size=batch,
            compiled=compiled,
        )
        return list(model.state_dict().values())

    on_both_paths(run)


@pytest.mark.parametrize("make", [SGD, PLAIN, ADAM])
def test_the_optimisers_state_carries_across_calls_and_paths(make):
    X, Y = data(20, 3)

    def run(compiled):
        model = nn.MLP(3, [4, 1], seed=1)
        optimizer = make(model.parameters())
        for path in (compiled, False, compiled, compiled):
            train(model, X, Y, optimizer, batch_size=8, compiled=path)
            optimizer.momentum = 0.5
        return [optimizer.steps, *model.state_dict().values()]

    on_both_paths(run)


def test_a_callback_sees_and_changes_the_run():
    X, Y = data(20, 3)

    def run(compiled):
        model, seen = nn.MLP(3, [4, 1], seed=1), []
        optimizer, weight = SGD(model.parameters()), model.parameters()[-1]

        def callback(history):
            seen.append(weight.data)
            weight.data, optimizer.lr = weight.data / 2, optimizer.lr / 2
            return len(history.loss) == 3

        history = train(model, X, Y, optimizer, epochs=9, callback=callback, compiled=compiled)
        return seen + history.loss

    on_both_paths(run)


@pytest.mark.parametrize("batch", [None, 1030])
def test_a_batch_that_is_dealt_to_shards(batch):
    X, Y = data(1200, 3)

    def run(compiled):
        model = nn.MLP(3, [24, 1], activation=m.tanh, seed=1)
        history = train(model, X, Y, batch_size=batch, compiled=compiled)
        return [*history.loss, *model.state_dict().values()]

    on_both_paths(run)


@pytest.mark.parametrize("batch", [64, 900])
def test_seeded_runs_repeat_bit_for_bit_on_any_number_of_threads(monkeypatch, batch):
    X, Y = data(1000, 100, 10)
    runs = []
    for threads in (1, 2, 3):
        monkeypatch.setattr(crew.Trials, "next", lambda _, threads=threads: (threads, False))
        model = nn.MLP(100, [70, 10], activation=m.relu, seed=0)
        history = train(
            model, X, Y, ADAM, nn.cross_entropy, batch_size=batch, epochs=20, compiled=True
        )
        runs.append((history.loss, model.state_dict()))
    assert runs[0] == runs[1] == runs[2]


def test_long_rows_that_threads_load_together(monkeypatch):
    X, Y = data(64 + 11, 330)  # the second batch ends within a vector, and leaves others empty
    monkeypatch.setattr(crew.Trials, "next", lambda _: (3, False))

    def run(compiled):
        hidden, last = nn.Layer(330, 40, seed=0), nn.Layer(40, 1, activation=None, seed=1)
        model = nn.Sequential(nn.Dropout(0.1), hidden, last)
        history = train(model, X / 20, Y, PLAIN, epochs=1, batch_size=64, compiled=compiled)
        return [*history.loss, *model.state_dict().values()]

    on_both_paths(run)


class ByHand(nn.Module):
    def __init__(self):
        self.inner = nn.MLP(12, [12, 12, 1], seed=0, activation=m.relu)

    def __call__(self, x):
        for layer in self.inner.layers:
            x = [sum(w * v for w, v in zip(n.w, x, strict=True)) + n.b for n in layer.neurons]
            x = [v.relu() for v in x] if len(x) > 1 else x[0]
        return x


def test_hand_written_neurons_become_the_same_matrix_products(monkeypatch):
    X, Y = data(20, 12)
    shapes, made = [], Product.__init__

    def noting(self, nodes, lefts, rights):
        shapes[-1].append((len(lefts), len(rights), len(lefts[0])))
        made(self, nodes, lefts, rights)

    monkeypatch.setattr(Product, "__init__", noting)
    for model in (ByHand(), ByHand().inner):
        shapes.append([])
        train(model, X, Y, compiled=True)
    assert sorted(shapes[0]) == sorted(shapes[1])
    assert len(shapes[0]) >= 5  # two forwards, one backwards, and two for the weights' gradients


@pytest.mark.filterwarnings("ignore:This run is not compiled")
def test_the_default_compiles_our_parts_only_and_only_when_it_pays(monkeypatch):
    X, Y = data(100, 12)
    assert train(ByHand().inner, X, Y, PLAIN, epochs=500).compiled
    assert not train(ByHand().inner, X[:4], Y[:4], epochs=1).compiled

    def stop(history):
        return True

    theirs = {"epochs": 500, "callback": stop}
    assert not train(ByHand(), X, Y, **theirs).compiled
    assert not train(nn.MLP(12, [9, 1], activation=lambda x: print() or x), X, Y, **theirs).compiled
    monkeypatch.setattr(Value, "relu", lambda x: m.maximum(x, 0.1 * x))
    assert not train(nn.MLP(12, [9, 1]), X, Y, **theirs).compiled


def counting(self, y):
    self.calls += 1
    return y


@pytest.mark.parametrize(
    ("habit", "words"),
    [
        (lambda self, y: y * next(z for z in (y, -y) if z >= 0), "branches"),
        (lambda self, y: y * len([y] * int(abs(y))), "plain number"),
        (counting, "attribute model.calls"),
        (lambda self, y: self.log.append(y) or y, "attribute model.log"),
        (lambda self, y: y * (random.random() < 0.5), "from random"),
        (lambda self, y: y * np.random.rand(), "from numpy.random"),
        (lambda self, y: y * (self.rng.random() < 2), "from random"),
        (lambda self, y: y * (self.generator.random() < 2), "from numpy.random"),
        (lambda self, y: y * self.doubled, "computed before"),
    ],
)
def test_an_impure_model_is_refused_with_the_reason(habit, words):
    class Impure(nn.Module):
        def __init__(self):
            self.w, self.calls, self.log = Value(1.0), 0, []
            self.rng, self.generator = random.Random(0), np.random.default_rng(0)
            self.doubled = self.w * 2

        def __call__(self, x):
            return habit(self, self.w * x)

    model = Impure()
    with pytest.raises(TraceError, match=words):
        train(model, [1.0, 2.0], [1.0, 2.0], compiled=True)
    assert model.w.data == 1.0
    assert len(train(model, [1.0, 2.0], [1.0, 2.0]).loss) == 2


@pytest.mark.parametrize("batch", [None, 1, 4])
def test_divergence_stops_at_the_same_step_with_finite_weights(batch):
    X, Y = data(10, 2)

    def run(compiled):
        model = nn.MLP(2, [1], seed=0)
        optimizer = nn.SGD(model.parameters(), lr=1e3)
        with pytest.raises(nn.DivergenceError, match=r"epoch \d+") as caught:
            train(model, X, Y, optimizer, epochs=999, batch_size=batch, compiled=compiled)
        assert all(map(math.isfinite, model.state_dict().values()))
        return [
            int(str(caught.value).split()[4][:-1]),
            optimizer.steps,
            *model.state_dict().values(),
        ]

    on_both_paths(run)


def test_a_bad_index_inside_a_users_model_names_its_row_and_changes_nothing():
    class Lookup(nn.Module):
        def __init__(self):
            self.table = nn.Embedding(3, 1, seed=0)

        def __call__(self, x):
            return self.table(x[0])

    model, X = Lookup(), [[0], [1], [2], [3], [0]]
    before = model.state_dict()
    with pytest.raises(IndexError, match=r"X row 3.*index 3"):
        train(model, X, [0.0] * 5, batch_size=1, shuffle=False, compiled=True)
    with pytest.raises(IndexError, match=r"X row 3.*index 3"):
        nn.predict(model, X, compiled=True)
    assert model.state_dict() == before


@pytest.mark.long
def test_ctrl_c_leaves_the_weights_of_a_whole_step():
    X, Y = data(64, 3)
    model, twin = (nn.MLP(3, [8, 1], activation=m.tanh, seed=0) for _ in range(2))
    optimizer = ADAM(model.parameters())
    train(model, X, Y, optimizer, epochs=1, compiled=True)
    timer = threading.Timer(1.0, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        train(model, X, Y, optimizer, epochs=10**9, compiled=True)
    assert optimizer.steps > 1
    train(twin, X, Y, ADAM, epochs=optimizer.steps, compiled=True)
    assert twin.state_dict() == model.state_dict()


DICE = np.random.default_rng(0)


def test_random_numbers_from_a_global_or_a_closure_are_refused():
    local = random.Random(0)

    def dropout(y):
        return y * (DICE.random() > 0.5)

    class Dropping(nn.Module):
        def __init__(self):
            self.w = Value(1.0)

        def __call__(self, x):
            return next(dropout(self.w * x) for _ in range(1))

    with pytest.raises(TraceError, match=r"random numbers from numpy\.random"):
        train(Dropping(), [1.0], [1.0], compiled=True)
    with pytest.raises(TraceError, match=r"random numbers from random"):
        train(nn.Neuron(1), [1.0], [1.0], loss=lambda y, d: y * local.random(), compiled=True)


@pytest.mark.parametrize(("ours", "bad"), [(nn.hinge, 0), (nn.binary_cross_entropy, -1)])
def test_a_bad_target_is_refused_even_inside_a_users_loss(ours, bad):
    model = nn.MLP(1, [1], seed=0)
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"row 2.*takes targets"):
        train(
            model, [1, 2, 3], [1, 1, bad], loss=lambda y, d: ours(y, d), batch_size=1, compiled=True
        )
    assert model.state_dict() == before


@pytest.mark.parametrize("change", ["weight", "activation", "data", "penalty"])
def test_whatever_a_callback_changes_is_seen(change):
    def run(compiled):
        X, Y = data(20, 3)
        X, model, penalty = X.astype("f4"), nn.MLP(3, [4, 1], seed=1), 0.1
        neuron = model.layers[0].neurons[0]

        def loss(y, d):
            return (y - d) ** 2 + penalty * y * y

        def callback(history):
            nonlocal penalty
            if change == "weight":
                neuron.w[0] = Value(0.0)
            elif change == "activation":
                neuron.activation = m.tanh
            elif change == "data":
                X[:] *= 0.5
            else:
                penalty *= 2

        return train(model, X, Y, loss=loss, epochs=3, callback=callback, compiled=compiled).loss

    on_both_paths(run)


def test_predict_gives_the_same_containers_on_both_paths():
    for model in (lambda x: (x,), lambda x: [(x, 2 * x)], lambda x: {"y": x}, lambda x: []):
        assert nn.predict(model, [1.0], compiled=True) == nn.predict(model, [1.0], compiled=False)


def test_counters_in_slots_and_classes_are_refused():
    class Slotted(nn.Neuron):
        __slots__ = ("calls",)

        def __call__(self, x):
            self.calls = getattr(self, "calls", 0) + 1
            return super().__call__(x)

    class Shared(nn.Neuron):
        calls = 0

        def __call__(self, x):
            Shared.calls += 1
            return super().__call__(x)

    for kind in (Slotted, Shared):
        with pytest.raises(TraceError, match=r"attribute \w+\.calls"):
            train(kind(1), [1.0], [1.0], compiled=True)


@pytest.mark.filterwarnings("ignore:This run is not compiled")
def test_by_default_what_cannot_be_traced_or_would_not_pay_runs_eagerly():
    X, Y = data(3000, 3)
    model = nn.MLP(3, [8, 1], seed=0)
    first, second = model.layers[0].neurons[:2]
    second.w[0] = -first.w[0]
    assert not train(model, X, Y, PLAIN, epochs=99, callback=lambda history: True).compiled
    assert nn.predict(model, X)[:2] == nn.predict(model, X[:2], compiled=False)
    table = nn.Sequential(nn.Embedding(2000, 8), nn.Layer(80, 1))
    assert not train(table, np.ones((2000, 10), int), np.ones(2000), PLAIN, epochs=1).compiled


@pytest.mark.parametrize("model", [ByHand(), ByHand().inner])
def test_a_callback_that_changes_nothing_causes_no_second_compile(model, monkeypatch):
    built, build = [], descent.Descent.__init__
    monkeypatch.setattr(descent.Descent, "__init__", lambda *args: built.append(build(*args)))
    train(model, *data(5, 12), epochs=5, callback=lambda h: None, compiled=True)
    assert len(built) == 1


def test_divergence_in_a_large_batch_names_the_row():
    X, Y = data(50_000, 3)
    X[-1] = 1e200
    with pytest.raises(nn.DivergenceError, match="epoch 1: on row 49999"):
        train(nn.MLP(3, [8, 1], seed=0), X, Y, compiled=True)


def test_a_long_step_runs_on_a_thread_and_gives_the_same(monkeypatch):
    def run(long):
        monkeypatch.setattr(descent, "_LONG_STEP", 0 if long else 1e99)
        return train(nn.MLP(3, [8, 1], seed=0), *data(500, 3), epochs=9, compiled=True).loss

    assert run(True) == run(False)
