"""The special functions on every path. test_ops.py holds the eager ones to mpmath more widely."""

import contextlib
import functools
import math
import pickle
import random
import re
from math import inf, nan, pi

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import micrograd
from micrograd import Value, compile, grad, log_ndtr, ndtr, sinc
from micrograd.compiler.runtime import native
from micrograd.testing import Undecided, check_gradients


def log_of_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


# mpmath's formula, and the ranges to draw from.
FUNCTIONS = {
    "erf": (mp.erf, [(-6, 6), (-1e-9, 1e-9)]),
    "erfc": (mp.erfc, [(-6, 26), (-2, 2), (-1e-9, 1e-9)]),
    "ndtr": (mp.ncdf, [(-37, 37), (-3, 3)]),
    "log_ndtr": (log_of_ndtr, [(-1e6, -30), (-40, 37), (-4, 2)]),
    "gamma": (mp.gamma, [(-170, 171), (-6, 6), (-1e-9, 1e-9), (1.44, 1.48)]),
    "lgamma": (lambda x: mp.log(abs(mp.gamma(x))), [(-30, 30), (0.97, 1.03), (1.97, 2.03)]),
    "digamma": (mp.digamma, [(-30, 30), (-1e-9, 1e-9), (1.43, 1.49), (1.46163, 1.46164)]),
    "asinh": (mp.asinh, [(-3, 3), (-1e-9, 1e-9), (-1e101, 1e101)]),
    "acosh": (mp.acosh, [(1, 1 + 1e-9), (1, 9), (1, 1e101)]),
    "atanh": (mp.atanh, [(-1, 1), (-1e-9, 1e-9), (1 - 1e-9, 1)]),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [(-9, 9), (-1e-99, 1e-99), (0, 1e99)]),
    "log2": (lambda x: mp.log(x, 2), [(0, 9), (1 - 1e-9, 1 + 1e-9), (0, 1e99)]),
    "log10": (mp.log10, [(0, 9), (1 - 1e-9, 1 + 1e-9), (0, 1e-99)]),
    "sinc": (mp.sincpi, [(-3, 3), (-1e-9, 1e-9), (2 - 1e-9, 2 + 1e-9), (-1e9, 1e9)]),
}


@pytest.fixture(params=["host", "baseline"])
def cpu(request, monkeypatch):
    monkeypatch.setenv("MICROGRAD_CPU", request.param)


def derivatives(name, highest):
    fs = [getattr(micrograd, name)]
    for _ in range(highest):
        fs.append(grad(fs[-1]))
    return lambda x: [f(x) for f in fs]


def on_every_path(f, numbers):
    program = compile(f, 1.5)
    return {
        "eager": [f(x) for x in numbers],
        "call": [program(x) for x in numbers],
        "map": program.map(numbers),
    }


@functools.cache
def samples(name):
    """Shuffled, so that numbers which take a rare branch share vectors with ones that do not."""
    (formula, ranges), rng = FUNCTIONS[name], random.Random(0)
    numbers = [rng.uniform(*ends) for ends in ranges for _ in range(12)]
    rng.shuffle(numbers)

    def exact(x):
        step = mp.ldexp(min(abs(x), 1), -100)
        return [float(mp.diff(formula, x, n, h=step)) for n in range(4)]

    with mp.workdps(60 if "gamma" in name else 450):
        return numbers, [exact(x) for x in numbers]


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.long
def test_value_and_three_derivatives_on_every_path(name):
    numbers, wanted = samples(name)
    for path, got in on_every_path(derivatives(name, 3), numbers).items():
        assert_allclose(got, wanted, rtol=1e-12, atol=1e-321, err_msg=path)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.long
def test_vectors_call_no_function_lane_by_lane(name, monkeypatch):
    def called_on_a_lane(f):
        texts, build = [], native._build
        monkeypatch.setattr(native, "_build", lambda *args: texts.append(args[0]) or build(*args))
        compile(f, 1.5).map([0.5] * 64)
        return re.findall(r"(%\w+) = extractelement.*\n.* call double @\w+\(.*\1\b", "".join(texts))

    assert called_on_a_lane(lambda x: micrograd.tan(x))
    assert not called_on_a_lane(derivatives(name, 3))


# The value and the slope.
EDGES = {
    "erf": {inf: (1.0, 0.0), -inf: (-1.0, 0.0)},
    "erfc": {inf: (0.0, 0.0), -inf: (2.0, 0.0), 28.0: (0.0, 0.0)},
    "ndtr": {inf: (1.0, 0.0), -inf: (0.0, 0.0), -40.0: (0.0, 0.0)},
    "log_ndtr": {inf: (-0.0, 0.0), -inf: (-inf, inf), -1e200: (-inf, 1e200)},
    "gamma": {0.0: (inf, -inf), -2.0: (nan, nan), -inf: (nan, nan),
              172.0: (inf, inf), inf: (inf, inf), -300.5: (-0.0, 0.0), -301.5: (0.0, 0.0)},
    "lgamma": {0.0: (inf, -inf), -2.0: (inf, nan), inf: (inf, inf), -inf: (inf, nan)},
    "digamma": {0.0: (-inf, inf), -2.0: (nan, nan), inf: (inf, 0.0), -inf: (nan, nan)},
    "asinh": {-0.0: (-0.0, 1.0), inf: (inf, 0.0), -inf: (-inf, 0.0)},
    "acosh": {1.0: (0.0, inf), 0.5: (nan, nan), -1e200: (nan, nan), inf: (inf, 0.0)},
    "atanh": {-0.0: (-0.0, 1.0), -1.0: (-inf, inf), 2.0: (nan, nan), inf: (nan, nan)},
    "cbrt": {-0.0: (-0.0, inf), -inf: (-inf, 0.0)},
    "log2": {0.0: (-inf, inf), -1.0: (nan, nan), inf: (inf, 0.0)},
    "log10": {0.0: (-inf, inf), -1.0: (nan, nan), inf: (inf, 0.0)},
    "sinc": {0.0: (1.0, 0.0), 1.0: (0.0, -1.0), -2.0: (0.0, -0.5), inf: (nan, nan)},
}  # fmt: skip


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.long
def test_edges_on_every_path(name):
    edges = [*EDGES[name].items(), (nan, (nan, nan))]
    edges += [(-0.0, (-inf, -inf))] if name == "gamma" else []  # as a key, it is the same as 0.0
    numbers, wanted = zip(*edges, strict=True)
    for path, got in on_every_path(derivatives(name, 1), numbers).items():
        assert_allclose(got, wanted, rtol=1e-15, err_msg=path)
        assert [repr(float(y)) for y, _ in got] == [repr(y) for y, _ in wanted], path


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_is_a_method_takes_arrays_and_is_the_function_of_that_name_elsewhere(name):
    f, xs = getattr(micrograd, name), np.array([0.3, 0.8]) + (name == "acosh")
    theirs = getattr(np, name, None) or getattr(scipy.special, name.replace("lgamma", "gammaln"))
    assert_allclose(f(xs), theirs(xs), rtol=1e-14)
    assert [getattr(Value(x), name)().data for x in xs] == list(f(xs))
    assert name in micrograd.__all__


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_checker_passes_each_to_third_order(name):
    passed = []
    for x in samples(name)[0][:16]:
        with contextlib.suppress(Undecided):  # where it is so flat that rounding hides the slope
            passed.append(check_gradients(getattr(micrograd, name), x, order=3))
    assert len(passed) >= 6


def test_a_call_far_out_of_the_money_is_worth_a_little():
    def call(spot, strike=150, years=0.25, rate=0.01, sigma=0.1, ndtr=ndtr, math=micrograd):
        spread = sigma * math.sqrt(years)
        d = (math.log(spot / strike) + rate * years) / spread + spread / 2
        return spot * ndtr(d) - strike * math.exp(-rate * years) * ndtr(d - spread)

    with mp.workdps(50):
        wanted = float(call(mp.mpf(100), ndtr=mp.ncdf, math=mp))
    assert 0 < wanted < 1e-15
    for path, got in on_every_path(lambda spot: call(spot), [100.0]).items():
        assert_allclose(got, [wanted], rtol=1e-11, err_msg=path)  # its two terms cancel 160-fold


def test_the_tail_of_log_ndtr():
    assert grad(log_ndtr)(-9.0) == pytest.approx(9.108523105, abs=1e-9)
    assert derivatives("log_ndtr", 3)(-inf) == [-inf, inf, -1, 0]


def test_sinc_at_zero_and_to_a_high_order():
    wanted = [0 if n % 2 else (-1) ** (n // 2) * pi**n / (n + 1) for n in range(7)]
    assert_allclose(derivatives("sinc", 6)(0.0), wanted, rtol=1e-15)
    slope = pickle.loads(pickle.dumps(grad(sinc)(Value(0.3))))
    assert slope.data == grad(sinc)(0.3)
    for x in (0.01, 0.7, 1.2, 1.3, 1.7, 40.1):
        with mp.workdps(60):
            wanted = [float(mp.diff(mp.sincpi, x, n)) for n in range(9)]
        assert_allclose(derivatives("sinc", 8)(x), wanted, rtol=1e-12)


@pytest.mark.usefixtures("cpu")
def test_whole_cube_roots_stay_whole_in_vectors():
    roots = np.arange(-3000.0, 3000.0)
    assert list(compile(lambda x: micrograd.cbrt(x), 1.0).map(roots**3)) == list(roots)


@pytest.mark.usefixtures("cpu")
def test_gamma_in_vectors_out_to_overflow_and_underflow():
    numbers = [171.4, 171.62, -99.5, -100.5, -170.9, -171.5, -176.5, -180 + 1e-13, 1e-308]
    got = compile(lambda x: micrograd.gamma(x), 1.0).map(numbers)
    assert_allclose(got, [math.gamma(x) for x in numbers], rtol=1e-13, atol=1e-323)
