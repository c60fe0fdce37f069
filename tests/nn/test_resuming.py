"""A run that is stopped, saved and loaded gives the same bits as one that is not."""

import json
import math
import os
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import nn
from micrograd import Value, exp, tanh, where

FIXTURE = Path(__file__).with_name("weights-v2-optimizer.json").read_text()
X = np.random.default_rng(0).normal(size=(50, 3))
OPTIMIZERS = {
    "adam": lambda weights: nn.Adam(weights, lambda step: 0.02 * math.cos(step / 99)),
    "sgd": lambda weights: nn.SGD(weights, 0.05, momentum=0.9),
}


def build(kind, seed=0):
    hidden = nn.Layer(3, 8, activation=tanh, seed=seed)
    model = nn.Sequential(hidden, nn.Dropout(0.2), nn.Neuron(8, False, seed=seed))
    return model, OPTIMIZERS[kind](model.parameters())


def fit(model, optimizer, epochs, **options):
    options = {"loss": nn.squared_error, "batch_size": 8, **options}
    return nn.fit(model, X, X[:, 0], optimizer=optimizer, epochs=epochs, **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("adam", {"seed": 1}),
        ("adam", {"compiled": False}),
        ("sgd", {"compiled": True}),
        ("sgd", {"seed": 1, "batch_size": None}),
    ],
)
def test_in_a_new_process(kind, options, tmp_path):
    for epochs, name in ((7, "whole.json"), (1, "part.json")):
        random.seed(0)
        fit(*(pair := build(kind)), epochs, **options)
        nn.save(pair[0], tmp_path / name, optimizer=pair[1])
    code = f"""
import runpy, nn
test = runpy.run_path({__file__!r})
model, optimizer = test["build"]({kind!r}, seed=5)
nn.load(model, "part.json", optimizer=optimizer)
test["fit"](model, optimizer, 6, **{options})
nn.save(model, "part.json", optimizer=optimizer)
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "part.json").read_text() == (tmp_path / "whole.json").read_text()


@pytest.mark.parametrize("compiled", [False, True])
def test_after_an_interruption_in_the_middle_of_an_epoch(compiled, tmp_path):
    def interrupted(step):
        return 1 / 0 if step == 17 else schedule(step)

    whole, (model, optimizer), resumed = build("adam"), build("adam"), build("adam", seed=5)
    wanted = fit(*whole, 5, seed=1, compiled=compiled).loss
    schedule, optimizer.lr = optimizer.lr, interrupted
    with pytest.raises(ZeroDivisionError):
        fit(model, optimizer, 5, seed=1, compiled=compiled)
    nn.save(model, tmp_path / "run.json", optimizer)
    nn.load(resumed[0], tmp_path / "run.json", resumed[1])
    assert fit(*resumed, 3, seed=1, compiled=compiled).loss[1:] == wanted[3:]
    assert resumed[0].state_dict() == whole[0].state_dict()


@pytest.mark.parametrize("compiled", [False, True])
def test_from_a_callback_that_changes_the_rate(compiled, tmp_path):
    def run(model, optimizer, epochs):
        def callback(history):
            optimizer.lr /= 2
            if optimizer.steps == 14:
                nn.save(model, tmp_path / "run.json", optimizer)

        return fit(model, optimizer, epochs, callback=callback, compiled=compiled).loss

    wanted, (model, optimizer) = run(*build("sgd"), 5), build("sgd", seed=5)
    nn.load(model, tmp_path / "run.json", optimizer)
    assert run(model, optimizer, 3) == wanted[2:]


def test_when_a_nan_behind_a_gate_has_changed_the_native_code(tmp_path):
    class Guarded(nn.Module):
        def __init__(self):
            self.first, self.rest = nn.Layer(3, 8, seed=0), nn.MLP(8, [12, 12, 1], seed=0)

        def __call__(self, x):
            inputs = [exp(where(x[0] < 1.5, 0.1, 1e6) * v) for v in self.first(x)]
            return where(x[0] < 1.5, self.rest(inputs), 0.0)

    def run(*parts):
        for i, epochs in enumerate(parts):
            optimizer = nn.Adam((model := Guarded()).parameters())
            if i:
                nn.load(model, tmp_path / "run.json", optimizer)
            fit(model, optimizer, epochs, seed=0, compiled=True)
            nn.save(model, tmp_path / "run.json", optimizer)
        return json.loads((tmp_path / "run.json").read_text())

    whole = run(6)
    assert whole["optimizer"]["place"]["exact"] and run(2, 2, 2) == whole


def test_steps_by_hand_or_on_other_batches_cost_the_next_epoch_no_rows():
    model, optimizer = build("sgd")
    fit(model, optimizer, 1, batch_size=20)
    optimizer.step()
    for _ in range(2):
        fit(model, optimizer, 1)
        optimizer.step()
    assert optimizer.steps == 3 + 1 + 2 * (7 + 1)


NOISY = X[:, 0] + np.random.default_rng(1).normal(size=50)


def patient(model, optimizer, epochs, compiled, rows=slice(20, 50), **options):
    options = {"loss": nn.squared_error, "batch_size": 8, "seed": 1, "patience": 6, **options}
    options |= {"optimizer": optimizer, "epochs": epochs, "compiled": compiled}
    history = nn.fit(model, X[:20], NOISY[:20], validation=(X[rows], NOISY[rows]), **options)
    return history.validation_loss


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("saved_by", ["the caller", "a callback", "an interruption"])
def test_patience_carries_on_wherever_the_run_is_cut(saved_by, compiled, tmp_path):
    path, whole = tmp_path / "run.json", build("adam")
    wanted = patient(*whole, 99, compiled)
    assert 7 < len(wanted) < 99
    for cut in range(1, len(wanted) + 1):
        (model, optimizer), resumed = build("adam"), build("adam", seed=5)

        def callback(history, cut=cut, model=model, optimizer=optimizer):
            if saved_by == "a callback":
                nn.save(model, path, optimizer)
            elif len(history.loss) == cut:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            is_plain = saved_by == "the caller"
            patient(model, optimizer, cut, compiled, callback=None if is_plain else callback)
        if saved_by != "a callback":
            nn.save(model, path, optimizer)
        nn.load(resumed[0], path, resumed[1])
        assert patient(*resumed, 99 - cut, compiled) == wanted[cut:]
        assert resumed[0].state_dict() == whole[0].state_dict()


@pytest.mark.parametrize("change", ["cases", "reduction", "loss", "weights", "the run is over"])
def test_patience_starts_a_new_count_for_another_run(change):
    model, optimizer = build("adam")
    length = len(patient(*build("adam"), 99, False))
    patient(model, optimizer, 99 if change == "the run is over" else length - 1, False)
    if change == "weights":
        model.load_state_dict(build("adam", seed=5)[0].state_dict())
    options = {
        "cases": {"rows": slice(19, 49)},
        "reduction": {"reduction": "sum"},
        "loss": {"loss": lambda y, d: 9 + nn.squared_error(y, d)},
    }.get(change, {})
    before, optimizer.lr = model.state_dict(), 0.0
    assert len(patient(model, optimizer, 99, False, **options)) == 1 + 6
    assert model.state_dict() == before


def small():
    model = nn.MLP(2, [1, 1], seed=0)
    return model, nn.Adam(model.parameters())


def test_the_fixture_loads_whole_and_is_saved_as_it_was(tmp_path):
    (path := tmp_path / "run.json").write_text(json.dumps(json.loads(FIXTURE, parse_int=float)))
    model, _ = small()
    nn.load(model, path)
    optimizer = nn.Adam(reversed(model.parameters()))
    nn.load(model, path, optimizer)
    assert (optimizer.steps, optimizer.lr, optimizer.betas) == (7, 0.01, (0.8, 0.99))
    assert optimizer.memory == [[0.5, -0.4, 0.3, -0.2, 0.1], [0.25, 0.16, 0.09, 0.04, 0.01]]
    nn.load(model, path, optimizer := nn.Adam(model.parameters()))
    nn.save(model, path, optimizer)
    assert path.read_text() == FIXTURE


def changed(**entries):
    document = json.loads(FIXTURE)
    document["optimizer"].update(entries)
    return json.dumps(document)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (Path(__file__).with_name("weights-v1.json").read_text(), "holds no optimiser"),
        (Path(__file__).with_name("weights-v2.json").read_text(), "holds no optimiser"),
        (changed(kind="SGD"), "state of SGD, but this optimiser is Adam"),
        (FIXTURE.replace('"lr": 0.01', '"lr": "schedule"'), "had a function for lr"),
        (FIXTURE.replace('"lr": 0.01', '"lr": -1'), "lr must be 0 or more"),
        (FIXTURE.replace('"lr": 0.01', '"lr": null'), "damaged"),
        (FIXTURE.replace("0.16", '"x"'), "not a number"),
        (changed(memory={"mean": {}, "mean_square": {}}), "trained other weights"),
        (changed(memory={}), "damaged: it lacks 'mean'"),
        (changed(memory=[]), "damaged"),
        (changed(steps=1.5), "damaged"),
        (changed(place={"epoch": 1}), "damaged"),
        (changed(best={"weights": {}}), "damaged: it lacks 'checksum'"),
        (FIXTURE.replace('"step": 1', '"step": 3'), "past the end of an epoch"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_file_that_does_not_fit_the_optimiser_changes_nothing(content, cause, tmp_path):
    (path := tmp_path / "run.json").write_text(content)
    model, optimizer = small()
    before = model.state_dict(), dict(vars(optimizer))
    with pytest.raises(ValueError, match=rf"run\.json.*{cause}"):
        nn.load(model, path, optimizer=optimizer)
    assert (model.state_dict(), vars(optimizer)) == before


def test_an_optimiser_that_could_not_be_saved_whole_is_refused(tmp_path):
    model, _ = small()
    with pytest.raises(ValueError, match="does not hold"):
        nn.save(model, tmp_path / "run.json", nn.Adam([*model.parameters(), Value(1.0)]))
    with pytest.raises(TypeError, match="pickle"):
        nn.save(model, tmp_path / "run.json", type("Mine", (nn.Adam,), {})(model.parameters()))
    assert not list(tmp_path.iterdir())
