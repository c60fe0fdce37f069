"""NumPy and SciPy code as it is written: on plain numbers, under `grad`, and compiled."""

import builtins
import linecache
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import micrograd as m
from micrograd import compile, jacobian

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

nan, inf = np.nan, np.inf
SMOOTH = np.array([[0.33, 1.27, 2.56, -0.82, 1.74, -1.43], [2.23, -0.37, 0.64, 1.88, -2.17, 0.91]])
AWKWARD = np.array(
    [
        [1.0, 1.0, 0.0, 2.0, 1.0, 2.0],
        [0.5, nan, 2.5, -1.5, nan, 0.7],
        [nan, 0.3, -0.0, 1.2, 3.1, 0.4],
        [0.4, inf, 1.5, -inf, 0.2, inf],
    ]
)
NAMES = {"np": np, "S": scipy.special, "P": np.polynomial, "scipy": scipy, "micrograd": m}
NAMES |= {"T": np.array([0.5, 1, 1.5, 2, 2.5, 3]), "G": np.array([1, 2, nan, 1, 3, nan])}


def function_of(idiom):
    """With a source that `compile` can find, as it finds a notebook's."""
    steps, _, result = idiom.rpartition(" => ")
    source = (
        "def f(x):\n"
        "    M, p, (a, b, c) = x.reshape(2, 3), 0.5 + 0.45 * np.tanh(x), x[:3]\n"
        f"    {steps or 'pass'}\n"
        f"    return {result}\n"
    )
    file, names = f"<idiom {idiom}>", {**NAMES, "__name__": "idioms"}
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    exec(builtins.compile(source, file, "exec"), names)
    return names["f"]


def groups():
    text = Path(__file__).with_name("numpy_idioms.txt").read_text(encoding="utf-8")
    parts = re.split(r"^\[(.+)\]$", text, flags=re.MULTILINE)[1:]
    return {
        name: re.split(r" ; |\n", body.strip())
        for name, body in zip(*[iter(parts)] * 2, strict=True)
    }


def flat(result):
    if isinstance(result, (list, tuple)):
        return [x for part in result for x in flat(part)]
    return np.asarray(result).ravel().tolist()


def shapes(result):
    return list(map(shapes, result)) if isinstance(result, (list, tuple)) else np.shape(result)


def eagerly(f, x):
    """The result under `jacobian`, and the slopes of its items."""
    results = []

    def noted(x):
        results.append(f(x))
        return np.array([0.0, *flat(results[-1])])

    slopes = jacobian(noted)(x)[1:]
    return results[0], slopes


def check(idioms):
    functions = list(map(function_of, idioms))

    def everything(x):
        pairs = [eagerly(f, x) for f in functions]
        return [(np.array(flat(result)), slopes) for result, slopes in pairs]

    program = compile(everything, SMOOTH[0][::-1] + 0.01)
    points = np.concatenate([SMOOTH, AWKWARD])
    mapped = program.map(points)
    for row, x in enumerate(points):
        for idiom, f, called, many in zip(idioms, functions, program(x), mapped, strict=True):
            (result, slopes), where = eagerly(f, x), f"{idiom} at {x}"
            assert shapes(result) == shapes(f(x)), where
            wanted = np.array(flat(f(x)), float)
            for values in (m.plain(flat(result)), called[0], many[0][row]):
                assert_allclose(values, wanted, rtol=1e-11, atol=1e-14, err_msg=where)
            real = np.isfinite(wanted)
            for compiled in (called[1], many[1][row]):
                assert_allclose(compiled[real], slopes[real], rtol=1e-9, atol=1e-13, err_msg=where)
            if row < len(SMOOTH):
                ends = np.array([[flat(f(x + h)), flat(f(x - h))] for h in 1e-6 * np.eye(6)], float)
                differences = (ends[:, 0] - ends[:, 1]).T / 2e-6
                assert_allclose(slopes[real], differences[real], 1e-6, 1e-6, err_msg=where)


@pytest.mark.parametrize("group", groups())
def test_idioms_mean_the_same_on_every_path(group):
    check(groups()[group])
