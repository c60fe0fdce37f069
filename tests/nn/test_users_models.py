"""Models and tables as users bring them: no weight is lost, and no column is mistaken."""

import dataclasses
import functools
import json
import pickle
import random
import types
from collections import deque, namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.random import randn
from numpy.testing import assert_allclose

import nn
from micrograd import Value, relu, tanh

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["filled", "columns"])
TARGET = FRAME["filled"] - 2 * FRAME["columns"]
SETTINGS = types.ModuleType("settings")
both_paths = pytest.mark.parametrize("compiled", [False, True])


def fit(model, X=FRAME, Y=TARGET, **options):
    defaults = {"loss": nn.squared_error, "optimizer": nn.SGD(model.parameters(), 0.1), "epochs": 3}
    return nn.fit(model, X, Y, **defaults | options)


class Model(nn.Module):
    def __init__(self, f, **attributes):
        vars(self).update(attributes, f=f)

    def __call__(self, x):
        return self.f(self, x)


@both_paths
def test_a_callback_on_data_that_is_read_only(compiled):
    array = FRAME.to_numpy().copy()
    array.flags.writeable = False
    runs = [
        fit(nn.Neuron(2, False, seed=0), X, compiled=compiled, callback=callback).loss
        for X, callback in ((FRAME, lambda h: None), (array, lambda h: h.loss[-1]), (array, None))
    ]
    assert runs[0] == runs[1] == runs[2]
    assert len(runs[0]) == 3


@pytest.mark.parametrize("answer", [True, np.True_])
def test_a_true_boolean_stops_training(answer):
    assert len(fit(nn.Neuron(2), callback=lambda h: answer).loss) == 1


def test_a_model_may_hold_or_name_pandas_and_generators():
    def call(self, x):
        return self.unit(x - self.means) + (randn() if self.is_noisy else FRAME.shape[1])

    model = Model(call, unit=nn.Neuron(2, False), means=FRAME.mean(), is_noisy=False)
    assert fit(model, compiled=True).compiled
    wanted = [model(row).data for _, row in FRAME.iterrows()]
    assert_allclose(nn.predict(model, FRAME, compiled=True), wanted)


Point = namedtuple("Point", "a b")


@both_paths
@pytest.mark.parametrize(
    ("X", "f"),
    [
        (np.array([[1.0, 2.0]]), lambda x: np.mean(2 * x)),
        ([np.array([1.0, 2.0])], lambda x: np.mean(2 * x)),
        (np.array([[1, 2]], dtype=object), lambda x: (x + x).sum() / 2),
        ([[1.0, 2.0]], lambda x: np.sum(2 * x) / 2),
        ([(1.0, 2.0)], lambda x: sum(x + (0.0,))),  # noqa: RUF005
        ([Point(1.0, 2.0)], lambda x: x.a + x.b),
        (pd.DataFrame({"a": [1], "b": [2.0]}), lambda x: x["a"] + x[1] + x.var() - 0.5),
        (np.array([3.0]), lambda x: np.where(~(x > 0), 0.0, x)[()]),
    ],
)
@pytest.mark.long
def test_a_row_reaches_the_model_in_the_form_that_was_given(X, f, compiled):
    model = Model(lambda self, x: self.w * f(x), w=Value(1.0))
    assert nn.predict(model, X, compiled=compiled) == [3.0]
    assert fit(model, X, [0.0], epochs=1, compiled=compiled).loss == [4.5]


@both_paths
def test_columns_are_known_by_name(compiled, tmp_path):
    model, loaded = nn.MLP(2, [3, 1], seed=0), nn.MLP(2, [3, 1])
    fit(model, compiled=compiled)
    nn.save(model, tmp_path / "model.json")
    nn.load(loaded, tmp_path / "model.json")
    wanted, turned = nn.predict(model, FRAME.to_numpy()), FRAME[FRAME.columns[::-1]]
    for twin in (model, loaded, nn.Sequential(model), pickle.loads(pickle.dumps(model))):
        assert_allclose(nn.predict(twin, turned, compiled=compiled), wanted)
        assert twin(turned.iloc[0]).data == wanted[0]
    assert fit(model, turned, compiled=compiled).loss == fit(loaded, compiled=compiled).loss
    with pytest.raises(ValueError, match=r"fitted on the columns.*to_numpy"):
        nn.predict(model, FRAME.rename(columns={"filled": "other"}))


def test_indexes_that_contradict_the_order_of_the_rows_are_refused():
    with pytest.raises(ValueError, match=r"different orders.*Y\.loc\[X\.index\]"):
        fit(nn.Neuron(2), FRAME, TARGET[::-1])
    assert fit(nn.Neuron(2), FRAME, TARGET.set_axis(range(100, 112))).loss


@pytest.mark.parametrize("change", ["module", "keyword", "global array", "rule"])
def test_a_callback_may_change_whatever_the_loss_reads(change):
    from micrograd import primitive

    def run(compiled):
        SETTINGS.beta, SETTINGS.slope, scales = 1.0, 1.0, np.ones(1)
        through = primitive(lambda x: x, lambda x, out: (SETTINGS.slope,))

        def loss(y, d, *, offset=0.0):
            return SETTINGS.beta * scales[0] * (through(y) - d - offset) ** 2

        def callback(history):
            if change == "keyword":
                loss.__kwdefaults__["offset"] += 1
            elif change == "global array":
                scales[0] /= 2
            else:
                vars(SETTINGS)["beta" if change == "module" else "slope"] /= 2

        return fit(
            nn.Neuron(2, False, seed=0), loss=loss, callback=callback, compiled=compiled
        ).loss

    assert_allclose(run(True), run(False), rtol=1e-12)


@both_paths
@pytest.mark.parametrize("kinds", [(np.array, list), (list, np.array), (list, list)])
def test_a_callback_may_shuffle_both_tables_in_place(kinds, compiled):
    X, Y = kinds[0](FRAME.to_numpy().tolist()), kinds[1](TARGET.tolist())

    def shuffle(history):
        order = random.Random(len(history.loss)).sample(range(12), 12)
        X[:], Y[:] = [list(X[i]) for i in order], [Y[i] for i in order]

    shuffled = fit(nn.Neuron(2, False, seed=0), X, Y, callback=shuffle, compiled=compiled).loss
    assert_allclose(shuffled, fit(nn.Neuron(2, False, seed=0)).loss, rtol=1e-12)


@both_paths
def test_a_callback_may_add_rows_and_they_are_checked(compiled):
    X, Y = [[1.0, 0.0]], [1.0]
    grow = lambda history: (X.append([0.0, 1.0]), Y.append([1.0, None][len(X) > 2]))  # noqa: E731
    with pytest.raises(ValueError, match="Y row 2, column 0 is missing"):
        fit(nn.Neuron(2), X, Y, callback=grow, compiled=compiled)


@dataclasses.dataclass(slots=True)
class Block:
    layer: object

    def run(self, x):
        return self.layer(x)


def apply(layer, x):
    return layer(x)


HOLDERS = {
    "lambda": lambda layer: nn.Sequential(lambda x: layer(x)),
    "default": lambda layer: nn.Sequential(lambda x, layer=layer: layer(x)),
    "partial": lambda layer: nn.Sequential(functools.partial(apply, layer)),
    "method": lambda layer: nn.Sequential(Block(layer).run),
    "dataclass": lambda layer: Model(lambda self, x: self.block.run(x), block=Block(layer)),
    "namespace": lambda layer: Model(lambda s, x: s.n.a(x), n=types.SimpleNamespace(a=layer)),
    "deque": lambda layer: Model(lambda self, x: self.layers[0](x), layers=deque([layer])),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_layer_is_trained_and_saved_however_it_is_held(hold, tmp_path):
    layer = nn.Neuron(2, False, seed=0)
    model, other = hold(layer), hold(nn.Neuron(2, False, seed=1))
    assert model.parameters() == layer.parameters()
    nn.save(model, tmp_path / "model.json")
    nn.load(other, tmp_path / "model.json")
    assert other([1.0, 2.0]).data == layer([1.0, 2.0]).data


def test_a_lambda_does_not_make_weights_of_its_surroundings():
    temperature = Value(2.0)
    model = Model(None, head=nn.Neuron(1))
    model.body = nn.Sequential(nn.Neuron(1), lambda x: model.head(x) / temperature)
    assert [len(part.parameters()) for part in (model.body, model)] == [2, 4]


def test_a_layer_that_only_the_code_names_is_refused_by_fit_and_kept_by_save(tmp_path):
    def build(seed):
        outer = nn.Neuron(2, False, seed=seed)

        class Forgetful(nn.Neuron):
            def __call__(self, x):
                return super().__call__([outer(x)])

        return Forgetful(1, False, seed=seed), outer

    (model, outer), (other, _) = build(0), build(1)
    with pytest.raises(ValueError, match=r"'outer'.*Keep it in an attribute"):
        fit(model)
    fit(model, optimizer=nn.SGD(model.parameters() + outer.parameters(), 0.1))
    nn.save(model, tmp_path / "model.json")
    nn.load(other, tmp_path / "model.json")
    assert other([1.0, 2.0]).data == model([1.0, 2.0]).data


def test_a_computed_weight_is_refused_by_name(tmp_path):
    model = Model(lambda self, x: self.w[0] * x + self.b, b=Value(0.0), w=[Value(1.0) * 0.1])
    replaced = Model(lambda self, x: self.w[0] * x, w=[Value(1.0)])
    replaced(1.0).backward()
    replaced.w[0] -= 0.1 * replaced.w[0].grad
    for attempt in (model.parameters, lambda: nn.save(replaced, tmp_path / "model.json")):
        with pytest.raises(ValueError, match=r"Model\.w\.0 was computed.*Value\(x \* 0\.1\)"):
            attempt()
    with pytest.raises(TypeError, match="Keep them in a list"):
        Model(None, w={Value(1.0)}).parameters()


def test_what_a_call_leaves_behind_is_no_weight(tmp_path):
    def call(self, x):
        self.scaled = x * 2
        return self.w * self.scaled

    model = Model(call, w=Value(1.0))
    model(Value(3.0))
    assert list(model.state_dict()) == ["w"]


class Frozen(nn.Module):
    def __init__(self, seed):
        self.body, self.head = nn.Layer(2, 2, seed=seed), nn.Neuron(2, False, seed=seed)
        self.block = Block(nn.Neuron(1, seed=seed))

    def parameters(self):
        return self.head.parameters() + self.block.layer.parameters()


def test_a_frozen_layer_is_saved(tmp_path):
    model, other = Frozen(0), Frozen(1)
    nn.save(model, tmp_path / "model.json")
    nn.load(other, tmp_path / "model.json")
    assert other.body.state_dict() == model.body.state_dict()


def test_a_version_1_file_still_holds_only_what_version_1_could_find(tmp_path):
    def load(model, weights):
        path = tmp_path / "old.json"
        path.write_text(json.dumps({"format": "micrograd.nn", "version": 1, "weights": weights}))
        nn.load(model, path)

    names = ["head.w.0", "head.w.1", "head.b", "parameters.3", "parameters.4"]
    load(frozen := Frozen(0), dict(zip(names, range(5), strict=True)))
    assert [p.data for p in frozen.parameters()] == [0, 1, 2, 3, 4]
    layer = nn.Neuron(1)
    load(model := Model(lambda self, x: layer(x), b=Value(0.0), w=Value(1.0) * 2), {"b": 7})
    assert model.b.data == 7


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (nn.MLP(2, [2, 1], activation=tanh), nn.MLP(2, [2, 1])),
        (nn.MLP(2, [2, 1], output=tanh), nn.MLP(2, [2, 1])),
        (nn.Neuron(2, activation=lambda x: x), nn.Neuron(2, activation=relu)),
        (nn.Sequential(nn.Layer(2, 2), tanh), nn.Sequential(nn.Layer(2, 2), relu)),
    ],
)
def test_a_file_does_not_load_into_other_activations(saved, other, tmp_path):
    before = other.state_dict()
    nn.save(saved, tmp_path / "model.json")
    with pytest.raises(ValueError, match="Build the model as it was saved"):
        nn.load(other, tmp_path / "model.json")
    assert other.state_dict() == before


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "best.json").write_text("precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        nn.save(nn.Neuron(1), path)
    assert path.read_text() == "precious"


@both_paths
def test_predict_takes_one_row_of_a_frame_or_a_frame_with_more_columns(compiled):
    fit(model := nn.MLP(2, [3, 1], seed=0))
    wanted, wider = nn.predict(model, FRAME), FRAME.assign(name="text").iloc[:, ::-1]
    assert_allclose(nn.predict(model, wider, compiled=compiled), wanted)
    assert_allclose(nn.predict(model, wider.iloc[3], compiled=compiled), wanted[3:4])
    with pytest.raises(ValueError, match="fitted on the columns"):  # it would not learn from them
        fit(model, FRAME.assign(more=1.0))


def test_a_state_dict_carries_the_order_of_the_columns():
    fit(model := nn.MLP(2, [3, 1], seed=0))
    state = model.state_dict()
    for carried in (state, state.copy(), pickle.loads(pickle.dumps(state))):
        (other := nn.MLP(2, [3, 1])).load_state_dict(carried)
        assert nn.predict(other, FRAME.iloc[:, ::-1]) == nn.predict(model, FRAME)
