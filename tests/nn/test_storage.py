import json
import math
import os
import pickle
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import nn
from micrograd import Value

VERSION_1 = Path(__file__).with_name("weights-v1.json").read_text()
VERSION_2 = Path(__file__).with_name("weights-v2.json").read_text()
SAVED = [0.5, -0.25, 0.1, 2.0, -1e-05]


def network():
    return nn.MLP(2, [1, 1], seed=0)


def numbers(model):
    return list(model.state_dict().values())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.json"


@given(st.lists(st.floats(), min_size=5, max_size=5))
@example([-0.0, 5e-324, math.inf, -math.inf, math.nan])
def test_weights_come_back_bit_for_bit_from_strict_json(tmp_path_factory, weights):
    path, model, other = tmp_path_factory.getbasetemp() / "bits.json", network(), network()
    model.load_state_dict(dict(zip(model.state_dict(), weights, strict=True)))
    nn.save(model, path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    nn.load(other, str(path))
    assert [x.hex() for x in numbers(other)] == [x.hex() for x in weights]


@pytest.mark.parametrize(
    "content",
    [
        VERSION_1.encode(),
        VERSION_2.encode(),
        VERSION_1.replace("\n", "\r\n").encode("utf-8-sig"),
        VERSION_1.encode("utf-16"),
        json.dumps(json.loads(VERSION_1), indent="\t", sort_keys=True).encode(),
        VERSION_1.replace("2.0", "2").encode(),
    ],
    ids=[
        "as saved",
        "version 2",
        "BOM and CRLF",
        "UTF-16",
        "tabs and sorted keys",
        "whole numbers",
    ],
)
def test_a_file_loads_however_an_editor_saved_it(path, content):
    model = network()
    path.write_bytes(content)
    nn.load(model, path)
    assert numbers(model) == SAVED
    nn.save(model, path)
    assert path.read_text() == VERSION_2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (VERSION_1[:-20], "truncated"),
        ("", "truncated"),
        ("[" * 100_000, "not valid JSON"),
        ("[1, 2]", "not from nn.save"),
        ('{"weights": {}}', "not from nn.save"),
        (VERSION_1.replace('"version": 1', '"version": 3'), "version 3, which is newer"),
        (VERSION_1.replace('"version": 1', '"version": 2'), "damaged"),
        (VERSION_2.replace('"relu"', '"tanh"'), "layers.0.neurons.0 is 'tanh'.*'relu'"),
        (VERSION_1.replace('"version": 1,', ""), "damaged"),
        (VERSION_1.replace("1.neurons.0.b", "2.neurons.0.b"), "another shape"),
        (VERSION_1.replace("w.1", "w.0"), "two entries"),
        (VERSION_1.replace("-1e-05", "null"), "'layers.1.neurons.0.b' is not a number"),
        (VERSION_1.replace("-1e-05", "true"), "not a number"),
        (VERSION_1.replace("-1e-05", '"0,5"'), "not a number"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_bad_file_names_its_cause_and_leaves_the_model(path, content, cause):
    model = network()
    path.write_text(content)
    with pytest.raises(ValueError, match=rf"weights\.json.*{cause}"):
        nn.load(model, path)
    assert numbers(model) == numbers(network())


def test_as_many_weights_in_another_shape_are_refused(path):
    nn.save(nn.Layer(2, 2), path)
    with pytest.raises(ValueError, match="another shape"):
        nn.load(nn.Layer(1, 3), path)


def test_loading_never_runs_code(path, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path.write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(ValueError, match=r"not from nn\.save"):
        nn.load(network(), path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_earlier_file_whole(path, monkeypatch, step, failure):
    def fail(*_):
        raise failure

    path.write_text(VERSION_1)
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(failure)):
        nn.save(network(), path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], VERSION_1)


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_saving_keeps_links_and_modes_and_replaces_only_files(path, tmp_path):
    link, pipe = tmp_path / "latest.json", tmp_path / "pipe"
    path.touch(0o600)
    link.symlink_to(path)
    os.mkfifo(pipe)
    nn.save(network(), link)
    with pytest.raises(OSError, match="Name a file"):
        nn.save(network(), pipe)
    assert (link.is_symlink(), pipe.is_fifo(), path.stat().st_mode & 0o777) == (True, True, 0o600)
    assert json.loads(path.read_text())["weights"] == network().state_dict()


def test_mistakes_in_saving_get_the_fix(path, tmp_path):
    with pytest.raises(FileNotFoundError, match="no such folder"):
        nn.save(network(), tmp_path / "no such folder" / "weights.json")
    with pytest.raises(TypeError, match="a Module first"):
        nn.save(path, network())
    with pytest.raises(ValueError, match="no weights to save"):
        nn.save(nn.Module(), path)
    assert not list(tmp_path.iterdir())


def test_the_file_has_one_entry_to_a_line_whatever_the_names(path):
    model = nn.Sequential(network(), nn.Dropout(0.5))
    model.extra = {'a, "b":\n{c}': Value(math.inf)}
    nn.save(model, path, optimizer=nn.Adam(model.parameters()))
    assert path.read_text() == json.dumps(json.loads(path.read_text()), indent=1) + "\n"


@pytest.mark.parametrize("call", [nn.save, nn.load])
def test_the_weights_are_listed_once(call, path):
    class Counted(nn.MLP):
        def parameters(self):
            calls.append(self)
            return super().parameters()

    calls = []
    optimizer = nn.Adam((model := Counted(2, [1, 1])).parameters())
    nn.save(model, path, optimizer)
    calls.clear()
    call(model, path, optimizer)
    assert len(calls) == 1
