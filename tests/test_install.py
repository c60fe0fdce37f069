"""What importing the packages does, each time in a new process."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import micrograd
import nn

HOME = str(Path(micrograd.__file__).parent.parent)


@pytest.fixture
def run(tmp_path):
    def run(code, name="script.py"):
        (tmp_path / name).write_text(code)
        environment = {**os.environ, "PYTHONPATH": HOME}
        command = [sys.executable, name]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return run


@pytest.mark.parametrize(
    ("package", "ours"), [("micrograd", ["micrograd"]), ("nn", ["micrograd", "nn"])]
)
def test_an_import_loads_only_the_standard_library(run, package, ours):
    code = f"""
import sys
before = set(sys.modules)
import {package}
loaded = {{name.split(".")[0] for name in sys.modules.keys() - before}}
print(sorted(loaded - sys.stdlib_module_names))
"""
    assert run(code) == str(ours)


@pytest.mark.parametrize(
    "first", ["import nn", "from micrograd import nn", "from micrograd.nn import MLP"]
)
def test_three_ways_to_import_give_the_same_classes(run, first):
    code = f"""
{first}
import nn as top
from micrograd import nn as inner
from micrograd.nn import MLP
print(top.MLP is MLP, all(getattr(top, name) is getattr(inner, name) for name in inner.__all__))
"""
    assert run(code) == "True True"


def test_a_users_own_script_may_be_called_nn(run, tmp_path):
    model = nn.MLP(2, [2, 1], activation=micrograd.tanh)
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    code = """
import pickle
with open("model.pickle", "rb") as file:
    model = pickle.load(file)
from micrograd import nn
from micrograd.nn import MLP
print(type(model) is MLP is nn.MLP, model([1, 2]).data)
"""
    assert run(code, "nn.py") == f"True {model([1, 2]).data}"


def test_a_star_import_does_not_hide_the_builtin_compile(run):
    assert run("from micrograd import *\nprint(compile.__module__, exp(0))") == "builtins 1.0"


def test_the_main_job_needs_no_numpy(run):
    code = """
import sys
sys.modules["numpy"] = sys.modules["llvmlite"] = None
import nn
model = nn.Neuron(1, nonlin=False)
options = dict(loss=nn.squared_error, optimizer=nn.SGD(model.parameters(), 0.5), epochs=500)
nn.fit(model, [0, 1], [1, 3], **options)
print(round(nn.predict(model, [2])[0], 6))
try:
    nn.fit(model, [0, 1], [1, 3], compiled=True, **options)
except ImportError as error:
    print(error)
"""
    prediction, message = run(code).splitlines()
    assert prediction == "5.0"
    assert 'pip install ".[fast]"' in message
