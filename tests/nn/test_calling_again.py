"""Code is kept between calls of `fit` and `predict`, but never for a model that has changed."""

import functools
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from micrograd.nn._training import choice
from micrograd.nn._training.blueprint import Blueprint, blueprint_of
from micrograd.nn._training.tables import Table
from numpy.testing import assert_allclose

import micrograd as m
from micrograd import Value, nn
from micrograd.compiler.plan.layout import Layout

X = np.random.default_rng(0).normal(size=(20, 3))


class Mine(nn.Module):
    scale = 1.0

    def __init__(self, inner):
        self.inner, self.layers = inner, inner.layers

    def __call__(self, x):
        return self.scale * self.inner(x)


def ours(seed=0):
    return nn.MLP(3, [4, 1], activation=m.tanh, seed=seed)


def train(model, compiled, rows=X, **options):
    optimizer = nn.SGD(model.parameters()[1:], 0.05)
    options = {"loss": nn.squared_error, "epochs": 2, "batch_size": 8, "seed": 0, **options}
    return nn.fit(model, rows, rows[:, 0], optimizer=optimizer, compiled=compiled, **options).loss


each_kind = pytest.mark.parametrize("build", [ours, lambda seed=0: Mine(ours(seed))])


@each_kind
def test_a_second_call_compiles_nothing(build, monkeypatch):
    train(model := build(), True)
    nn.predict(model, X, compiled=True)
    monkeypatch.setattr(Layout, "__init__", pytest.fail)
    train(model, True, X[:17])
    nn.predict(model, X[:5], compiled=True)
    if build is ours:
        assert_allclose(train(ours(1), True), train(ours(1), False))


def first(model):
    return model.layers[0].neurons[0]


CHANGES = {
    "number": lambda model, _: setattr(first(model).w[0], "data", 5.0),
    "weight": lambda model, _: first(model).w.__setitem__(0, Value(5.0)),
    "constant": lambda model, _: first(model).w.__setitem__(1, 5.0),
    "array": lambda model, _: setattr(first(model), "w", np.array([Value(2.0), 1.0, Value(3.0)])),
    "tie": lambda model, _: first(model).w.__setitem__(1, first(model).w[2]),
    "order": lambda model, _: first(model).w.reverse(),
    "activation": lambda model, _: setattr(first(model), "activation", m.relu),
    "linear": lambda model, _: setattr(first(model), "nonlin", False),
    "layer": lambda model, _: model.layers.insert(1, nn.Layer(4, 4, seed=0)),
    "attributes": lambda model, _: setattr(first(model), "__dict__", vars(nn.Neuron(3, seed=0))),
    "class": lambda model, _: setattr(
        first(model), "__class__", type("Mute", (nn.Neuron,), {"__call__": lambda s, x: s.b})
    ),
    "method": lambda _, patch: patch.setattr(nn.Neuron, "__call__", lambda s, x: s.b + x[0]),
    "setting": lambda _, patch: patch.setattr(Mine, "scale", 2.0),
}


@each_kind
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.long
def test_any_change_between_calls_is_seen(build, change):
    def run(compiled):
        train(model := build(), compiled)
        nn.predict(model, X, compiled=compiled)
        with pytest.MonkeyPatch.context() as patch:
            change(model, patch)
            return nn.predict(model, X, compiled=compiled) + train(model, compiled)

    assert_allclose(run(True), run(False), rtol=1e-10)


def test_so_is_a_weight_that_a_callback_freezes_into_its_number():
    def run(compiled):
        w = first(model := ours()).w
        return train(model, compiled, epochs=3, callback=lambda _: w.__setitem__(1, m.plain(w[1])))

    assert_allclose(run(True), run(False), rtol=1e-10)


def test_so_is_another_loss_or_option_and_the_targets_are_checked_again():
    margins = [functools.partial(nn.squared_error, margin=x) for x in (0.1, 0.5)]
    for options in ({"reduction": "sum"}, {"batch_size": 7}, *[{"loss": f} for f in margins]):
        assert_allclose(train(ours(), True, **options), train(ours(), False, **options))
    train(nn.MLP(3, [2]), True, np.ones((9, 3)), loss=nn.cross_entropy)
    with pytest.raises(ValueError, match="Y row 0, column 0: index 2"):
        train(nn.MLP(3, [2]), True, 2 * np.ones((9, 3)), loss=nn.cross_entropy)


def test_threads_share_code_but_not_numbers():
    def run(seed):
        return train(model := ours(seed), True, epochs=3000), nn.predict(model, X, compiled=True)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(6))) == list(map(run, range(6)))


@each_kind
def test_a_model_is_not_kept_alive(build):
    train(model := build(), True)
    nn.predict(model, X, compiled=True)
    references = [weakref.ref(model), weakref.ref(first(model))]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_callback_may_bring_in_new_weights(compiled):
    def run(calls, epochs):
        optimizer = nn.SGD((model := ours()).parameters(), 0.05)

        def replace_the_head(_):
            if optimizer.steps == 1:
                model.layers[1] = nn.Layer(4, 1, nonlin=False, seed=1)
                optimizer.params[:] = model.parameters()

        options = {"optimizer": optimizer, "callback": replace_the_head, "compiled": compiled}
        for _ in range(calls):
            nn.fit(model, X, X[:, 0], loss=nn.squared_error, epochs=epochs, **options)
        return nn.predict(model, X)

    assert_allclose(run(1, 4), run(4, 1), rtol=1e-10)


def test_a_number_in_a_primitive_inside_another_is_seen():
    gain = [1.0]
    inner = m.primitive(lambda x: gain[0] * m.exp(x), lambda x, out: (inner(x),))
    outer = m.primitive(lambda x: inner(x) - 1, lambda x, out: (inner(x),))
    nn.predict(model := nn.MLP(3, [4, 1], activation=outer, seed=0), X, compiled=True)
    gain[0] = 2.0
    assert_allclose(nn.predict(model, X, compiled=True), nn.predict(model, X, compiled=False))


def test_a_tuple_of_rows_is_read_again_only_when_a_callback_has_changed_it():
    table = Table(rows := ([1, 2], [3, 4]), "X")
    assert not table.refresh()
    rows[1][0] = 5
    assert table.refresh() and table.row(1) == [5, 4]


@pytest.mark.parametrize("width", [40, 1000, 1300, 4000])
def test_no_width_keeps_a_fair_job_from_compiling(width):
    model, rows = nn.MLP(20, [width, 5], seed=0), np.ones((100, 20))
    assert choice.for_predict(model, Blueprint(model), Table(rows, "X"))
    assert not choice.for_predict(model, Blueprint(model), Table(rows[:1], "X"))


def paths_of(model, rows, calls):
    return [choice.for_predict(model, blueprint_of(model), Table(rows, "X")) for _ in range(calls)]


def test_small_predictions_add_up_for_one_model_until_it_changes():
    paths = paths_of(model := ours(), X, 50)
    assert paths == sorted(paths) and paths[-1] and not paths[0]
    assert paths_of(ours(), X, 50) == paths
    assert nn.predict(model, X) == nn.predict(model, X, compiled=True)
    first(model).activation = m.relu
    assert nn.predict(model, X) == nn.predict(model, X, compiled=False)
    assert paths_of(model, X, 49) == paths[1:]


def test_they_never_add_up_to_code_that_is_slower():
    table = nn.Sequential(nn.Embedding(2000, 8), nn.Layer(80, 1))
    assert not any(paths_of(table, np.ones((2000, 10), int), 50))
