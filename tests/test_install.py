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


def test_where_no_extra_has_the_compiler_training_is_eager_and_pip_is_not_advised(run):
    code = """
import platform, shutil, sys, warnings
platform.machine, shutil.which = lambda: "s390x", lambda name: None
sys.modules.update(dict.fromkeys(["numpy", "llvmlite", "pygraphviz"]))
import graphviz, micrograd, nn
from micrograd.nn._training import progress
progress.LONG_RUN = 0
warnings.simplefilter("error")
model = nn.Neuron(1, nonlin=False)
options = dict(loss=nn.squared_error, optimizer=nn.SGD(model.parameters(), 0.1), epochs=20_000)
print(nn.fit(model, [0, 1], [1, 3], **options).compiled)
for job in (lambda: micrograd.compile(abs, 1.0), micrograd.draw(micrograd.Value(1)).pipe):
    try:
        job()
    except (ImportError, graphviz.ExecutableNotFound) as error:
        print(error)
"""
    compiled, compiling, drawing = run(code).splitlines()
    assert compiled == "False" and "pip" not in compiling + drawing
    assert "no extra can install it" in compiling and "install Graphviz itself" in drawing


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        ("import llvmlite; llvmlite.__version__ = '0.44.0'", "0.45 or later, and this is 0.44.0"),
        ("import sys; sys.modules['llvmlite.binding'] = None", "does not load here"),
    ],
)
def test_an_llvmlite_that_cannot_serve_means_eager_training_with_advice(run, spoil, cause):
    code = f"""
{spoil}
import warnings, micrograd, nn
model = nn.Neuron(1, nonlin=False)
options = dict(loss=nn.squared_error, optimizer=nn.SGD(model.parameters(), 0.5), epochs=10**6)
with warnings.catch_warnings(record=True) as said:
    history = nn.fit(model, [0, 1], [1, 3], callback=lambda h: True, **options)
print(history.compiled, said[0].message)
try:
    micrograd.compile(abs, 1.0)
except ImportError as error:
    print(error)
"""
    trained, refused = run(code).splitlines()
    assert trained.startswith("False") and cause in trained and cause in refused


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_is_in_llvm_or_still_importing_it(run):
    code = """
import os, signal, threading, time, warnings, micrograd
warnings.simplefilter("ignore")
def busy():
    micrograd.compile(abs, 1.0)
    from llvmlite.binding import ffi
    while True:
        with ffi.lib._lock:
            time.sleep(0.05)
        time.sleep(0.001)
threading.Thread(target=busy, daemon=True).start()
for pause in (0.03, 1.0):
    time.sleep(pause)
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(int(micrograd.compile(lambda x: x + 1, 1.0)(2.0)))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run(code).split() == ["3", "3"]
