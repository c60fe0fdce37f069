"""A function gives the same value on plain numbers, under `grad` and compiled, or an error."""

import functools
import itertools
import math
import numbers
import random
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import micrograd as m
from micrograd import TraceError, Value, compile, grad, nn, value_and_grad
from micrograd.testing import GradientError, check_gradients

GAPS = np.array([1.0, np.nan, 3.0])
MASKED, SERIES = np.ma.masked_invalid(GAPS), pd.Series(GAPS, index=list("abc"))
FRAME = pd.DataFrame({"a": GAPS, "b": [1.0, 2.0, 4.0]})
POINT, OTHER = np.array([0.3, -1.2, 2.5]), np.array([-0.7, 0.4, 1.5])

ON_EVERY_PATH = {
    "masked": lambda x: np.sum((MASKED - x[0]) ** 2),
    "masked on the right": lambda x: ((x[0] - MASKED) / x[1]).mean(),
    "masked and an array": lambda x: np.exp(MASKED * x).sum(),
    "masked through a ufunc": lambda x: np.subtract(MASKED, x[0]).sum(),
    "not": lambda x: np.where(~(x[0] > 0), x**2, 3 * x).sum(),
    "not, after arithmetic": lambda x: np.where(~(2 * x[0] + 2 > x.sum()), x[1], x[2])[()],
    "not, on an array": lambda x: np.where(~(x > 0), x**2, 3 * x).sum(),
    "NumPy's booleans join": lambda x: ((x[0] < 9) + (x[1] < 9)) * x[2],
    "isscalar": lambda x: 2 * x[0] if np.isscalar(x[0]) else 3 * x[0],
    "a real number": lambda x: 2 * x[0] if isinstance(x[0], numbers.Real) else 3 * x[0],
    "series": lambda x: ((SERIES - x[0]) ** 2).sum(),
    "series, mean": lambda x: np.exp(x[0] * SERIES).mean(),
    "series, std": lambda x: (SERIES * x[0] + SERIES.fillna(0)).std(),
    "series, second": lambda x: (SERIES - x[0] * SERIES.fillna(1)).abs().sum(),
    "series and an array": lambda x: (SERIES - x).sum(),
    "series, count": lambda x: (SERIES - x[0]).count() * x[1],
    "series, fillna": lambda x: (SERIES * x[0]).fillna(2.0).sum(),
    "series, to_numpy": lambda x: np.nanmedian(np.maximum((SERIES * x).to_numpy(), 0.5)),
    "frame, to_numpy": lambda x: np.maximum((FRAME.fillna(0) * x[0]).to_numpy(), 0.5).sum(),
    "series, special": lambda x: np.logaddexp(0, np.floor(SERIES * x[0]) + x[1]).sum(),
    "nullable series": lambda x: (SERIES.astype("Float64") * x[0]).sum(),
    "frame": lambda x: ((FRAME - x[0]) ** 2).sum().sum(),
    "nan_to_num": lambda x: (np.nan_to_num(GAPS - x[0]) ** 2).sum(),
    "nan_to_num, one": lambda x: np.nan_to_num(x[0] * np.nan, nan=2.0) * x[1],
    "isfinite": lambda x: np.where(np.isfinite(x * GAPS), x, 0).sum(),
    "maximum keeps a nan": lambda x: np.where(np.isnan(np.maximum(x * GAPS, 0)), x, 2 * x).sum(),
    "max keeps a nan": lambda x: np.where(np.isnan((x * GAPS).max()), x[0], x[1])[()],
    "clip": lambda x: np.exp(np.clip(x, 0.0, 2.0)).sum(),
    "fmin": lambda x: np.fmin(x, GAPS).sum(),
}


def differences(f, x):
    return [(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))]


@pytest.mark.parametrize("f", ON_EVERY_PATH.values(), ids=ON_EVERY_PATH)
@pytest.mark.long
def test_numpy_and_pandas_code_means_the_same(f):
    both = value_and_grad(f)
    program = compile(both, OTHER)
    mapped = [column[0] for column in program.map([POINT])]
    for value, slopes in (both(POINT), program(POINT), mapped):
        assert value == pytest.approx(f(POINT), rel=1e-13)
        assert_allclose(slopes, differences(f, POINT), atol=1e-7, rtol=1e-7)


def test_the_slope_at_a_masked_array():
    assert grad(lambda mean: np.sum((MASKED - mean) ** 2))(0.0) == -8


def test_comparisons_are_of_the_kind_that_plain_numbers_give():
    def kinds(a, b):
        seen.append([type(x > 0) for x in (a, b[0], a * b[1], np.exp(a), m.exp(b[0]), -a)])
        return a

    seen = []
    for point in ((1.0, np.ones(2)), (np.float64(1), [1.0, np.float64(1)]), (1.0, [1.0, 1.0])):
        kinds(*point), grad(kinds, (0, 1))(*point)
        assert seen.pop() == seen.pop()


@pytest.mark.parametrize(
    "f",
    [
        lambda s: s.var() + s[0],
        lambda s: s.mean() * s.std(ddof=0),
        lambda s: np.sum(np.exp(s) * pd.Series([1.0, 2.0, 3.0])),
        lambda s: s.iloc[0] - s.loc[1],
    ],
)
def test_a_series_stays_a_series(f):
    point = pd.Series(POINT, index=[2, 0, 1])
    wanted = differences(lambda x: f(pd.Series(x, index=point.index)), POINT)
    both = value_and_grad(f)
    for value, slopes in (both(point), compile(both, point * 2)(point)):
        assert value == pytest.approx(f(point), rel=1e-13)
        assert_allclose(slopes, wanted, atol=1e-7)
    check_gradients(f, point)


def test_a_compiled_series_skips_a_gap_that_the_example_lacked():
    assert compile(lambda s: s.mean() + s.var(), SERIES.fillna(0))(SERIES) == 4.0


FULL, HOLED = pd.Series([2.0, 3.0, 5.0]), pd.Series([2.0, np.nan, 5.0])


@pytest.mark.parametrize("f", [lambda s: s.sum(min_count=3), lambda s: s.var(ddof=2)])
def test_a_series_with_too_few_numbers_gives_nan(f):
    program = compile(f, FULL)
    assert program(FULL) == pytest.approx(f(FULL))
    assert np.isnan([f(HOLED), value_and_grad(f)(HOLED)[0], program(HOLED)]).all()


def simulated(a):
    return pd.Series([a * t for t in (1.0, 2.0, 3.0)])


def or_refused(f, *args):
    try:
        return f(*args)
    except (TypeError, ValueError) as error:
        assert "test_same_value.py, line" in str(error)


@pytest.mark.parametrize(
    ("f", "always_compiles"),
    [
        (lambda a, y: ((a - y.fillna(0)) ** 2).sum(), True),
        (lambda a, y: a * y.count(), True),
        (lambda a, y: sum((a - v) ** 2 for v in y if pd.notna(v)), True),
        (lambda a, y: 0.0 if pd.isnull(y[1]) else a * y[1], True),
        (lambda a, y: ((simulated(a) - y) ** 2).mean(), True),
        (lambda a, y: ((simulated(a) - HOLED) ** 2).mean(), True),
        (lambda a, y: a * (simulated(a) - HOLED).count(), True),
        (lambda a, y: (simulated(a) - HOLED).dropna().sum(), True),
        (lambda a, y: sum(max(0.0, e) + 1 for e in simulated(a) - HOLED if not pd.isna(e)), True),
        (lambda a, y: ((a - y.dropna()) ** 2).mean(), False),
        (lambda a, y: (a * y.ffill()).sum(), False),
        (lambda a, y: a * y.notna().sum(), False),
        (lambda a, y: simulated(a).add(y, fill_value=0).sum(), False),
        (lambda a, y: pd.DataFrame({"s": a * y, "y": y}).sum(numeric_only=True).sum(), False),
        (lambda a, y: simulated(a).rolling(2).mean().sum(), False),
    ],
)
@pytest.mark.long
def test_pandas_gives_the_plain_value_or_an_error_wherever_the_gaps_are(f, always_compiles):
    for example, data in itertools.product([FULL, HOLED], repeat=2):
        wanted = pytest.approx(f(3.0, data))
        assert (or_refused(value_and_grad(f), 3.0, data) or [wanted])[0] == wanted
        found = or_refused(lambda: compile(value_and_grad(f), 1.0, example)(3.0, data))  # noqa: B023
        assert found[0] == wanted if found else not always_compiles


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.nan_to_num(np.array([x, x * np.nan])).sum(),
        lambda x: pd.DataFrame([x, x * np.nan]).values.argmax() * x,
        lambda x: np.argmax(np.array([x, x * np.nan])) * x,
    ],
)
def test_a_nan_that_no_protocol_shows_us_is_refused_with_the_line(f):
    with pytest.raises(ValueError, match=r"(?s)on plain numbers but .*test_same_value.py, line"):
        grad(f)(2.0)
    with pytest.raises(TraceError, match=r"test_same_value.py, line"):
        compile(f, 2.0)


def test_sorting_a_nan_is_right_or_refused():  # which, depends on the version of NumPy
    f = value_and_grad(lambda x: np.sort(np.array([x * np.nan, x, 2 * x]))[0])
    assert or_refused(f, 2.0) in [(2.0, 1.0), None]


def test_a_nan_that_plain_numbers_give_too_is_a_result():
    assert math.isnan(grad(lambda x: np.log(x))(-1.0))
    assert math.isnan(grad(lambda x: x.log() * random.random())(-1.0))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * ((x * 1) in {2.0, 3.0}),
        lambda x: {2: 5.0}.get(x, 0.0) * x,
        lambda x: len({x, x + 0}) * x,
    ],
)
def test_a_number_that_is_found_as_a_key_is_refused_with_the_line(f):
    with pytest.raises(TypeError, match=r"(?s)in a set.*test_same_value.py, line.*x\.data"):
        grad(f)(2.0)


def test_keys_that_cannot_mislead_still_work():
    square, w = functools.cache(lambda x: x * x), Value(2.0)
    assert [grad(lambda x: square(x) + square(x))(3.0) for _ in range(2)] == [12, 12]
    assert grad(lambda x: x * (2 + (x in {5.0})))(3.0) == 2
    rates = {w: 7.0}
    assert grad(lambda x: x * rates[w])(2.0) == 7


DICE = random.Random(0)
Pair, Swapped = namedtuple("Pair", "k m"), namedtuple("Swapped", "m k")
COUNT = iter(range(10**9))


def in_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x if x > 0 else -x).result()


FREEZERS = {
    "a global draw": lambda x: x * random.gauss(0, 1),
    "a draw that is only compared": lambda x: x * (DICE.random() < 2),
    "NumPy's draw": lambda x: x * (np.random.rand() < 2),
    "a generator made inside": lambda x: x * np.random.default_rng().normal(),
    "a draw that the example hides": lambda x: 0 * x * random.SystemRandom().random(),
    "a counter": lambda x: x + next(COUNT),
    "the time": lambda x: x + time.perf_counter_ns() % 10**12,
    "a set": lambda x: x * len({1.0, x}),
    "a computed key": lambda x: x * {1.0: 2.0}.get(x * 1, 0.0),
    "a float": lambda x: x * float(x),
    "a thread": in_a_thread,
}


class Wrapped(nn.Module):
    def __init__(self, f):
        self.w, self.f = Value(1.0), f

    def __call__(self, x):
        return self.f(x[0]) * self.w


def fit_compiled(model):
    options = {"optimizer": nn.SGD([model.w], 0.1), "epochs": 1, "compiled": True}
    nn.fit(model, [[1.0]], [1.0], loss=nn.squared_error, **options)


def export(model):
    pytest.importorskip("torch")
    nn.to_torch(model, [1.0])


@pytest.mark.parametrize("f", FREEZERS.values(), ids=FREEZERS)
@pytest.mark.parametrize(
    "enter",
    [
        lambda model: compile(model, [1.0]),
        lambda model: compile(grad(model), [1.0]),
        lambda model: nn.predict(model, [[1.0]], compiled=True),
        fit_compiled,
        export,
    ],
    ids=["compile", "compile of grad", "predict", "fit", "to_torch"],
)
@pytest.mark.long
def test_every_way_into_a_trace_refuses_the_same(f, enter):
    with pytest.raises(TraceError, match=r"test_same_value.py, line"):
        enter(Wrapped(f))


def test_a_number_cannot_be_read_back_from_text_while_tracing():
    with pytest.raises(ValueError, match="not known until the program runs"):
        compile(lambda x: float(f"{x:.2f}"), 1.0)


def test_what_only_looks_impure_compiles():
    def seeded(xs):
        xs[0] *= np.random.default_rng(0).normal()
        return xs[0]

    assert compile(seeded, [1.0])([2.0]) == seeded([2.0])


def test_other_names_are_not_read_by_position():
    program = compile(lambda p: p.k / p.m, Pair(1.0, 2.0))
    swapped = Swapped(m=4.0, k=1.0)
    for attempt in (
        lambda: program(swapped),
        lambda: program.map([swapped]),
        lambda: program.map(Swapped(np.ones(2), np.ones(2))),
        lambda: program(pd.Series({"m": 4.0, "k": 1.0})),
        lambda: compile(lambda ps: ps[0].k, [Pair(1.0, 2.0)])([swapped]),
        lambda: compile(lambda s: s["a"], SERIES)(SERIES[::-1]),
        lambda: m.jvp(lambda p: p.k, Pair(1.0, 2.0), swapped),
    ):
        with pytest.raises(ValueError, match=r"'[km]', '[km]'|'c', 'b'"):
            attempt()
    assert program((1.0, 4.0)) == program.map(pd.DataFrame({"m": [4], "k": [1]}))[0] == 0.25


def kepler(mean_anomaly, tolerance=1e-12):
    angle = mean_anomaly
    while abs(residual := angle - 0.5 * m.sin(angle) - mean_anomaly) > tolerance:
        angle = angle - residual / (1 - 0.5 * m.cos(angle))
    return angle


def bisect(a):
    low, high = 0.0, 5.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if middle**3 + middle > a else (middle, high)
    return low


def shortcut(a):
    return m.expm1(a) / a if a != 0 else 1.0


@pytest.mark.parametrize(
    ("f", "point", "line"),
    [
        (kepler, 0.0, "while abs"),
        (lambda x: kepler(x, 1e-7), 0.0, "while abs"),
        (bisect, 10.0, "middle > a"),
        (shortcut, 0.0, "if a != 0"),
    ],
)
def test_the_checker_names_a_branch_that_hides_a_slope(f, point, line):
    with pytest.raises(GradientError, match=f"branch.*test_same_value.py, line.*{line}") as caught:
        check_gradients(f, point)
    assert ".data" not in str(caught.value)


def test_the_checker_passes_branches_that_hide_nothing():
    check_gradients(kepler, 1.0)
    check_gradients(shortcut, 0.5)
    check_gradients(lambda x: x if x > 0 else -x, 1e-7)
    check_gradients(lambda x: x if abs(x) > 0.01 else 0 * x, 0.0)


def test_comparing_in_a_long_run_takes_linear_time():
    def f(p):
        x = p[0]
        for _ in range(20_000):
            y = x * 0.5
            x = y + 1
            assert x * 2 > 0  # its own node is new, and is behind no later one
        return x

    began = time.process_time()
    grad(f)(np.ones(1))
    assert time.process_time() - began < 5


def drained(x, loads):
    day = 0
    while x > 0.5:
        x, day = x - loads.iloc[day % 3] * x, day + 1
    return x * loads.astype(float).iloc[day % 3]


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_series_is_read_at_a_computed_position(is_passed):
    loads = pd.Series([0.1, 0.2, 0.3], index=[2, 0, 1])
    f, more = (drained, [loads]) if is_passed else (lambda x: drained(x, loads), [])
    program = compile(value_and_grad(f), 1.0, *more)
    for x in 0.4, 1.0, 7.0:
        assert_allclose(program(x, *more), [f(x, *more), f(x, *more) / x], 1e-12)


@pytest.mark.parametrize(
    "part", [lambda s, n: s[:n], lambda s, n: s.iloc[n:], lambda s, n: s.to_frame().iloc[n]]
)
def test_computed_rows_of_a_series_are_refused_with_the_fix(part):
    loads = pd.Series([0.1, 0.2, 0.3])
    with pytest.raises(TraceError, match=r"(?s)which rows.*lambda s, n.*np\.where"):
        compile(lambda x: part(loads, int(x)).mean(), 1.0)


def test_text_in_a_row_is_refused_by_its_name():
    with pytest.raises(TypeError, match=r"Example 0\['site'\].*Drop 'site'"):
        compile(lambda row: row["size"], pd.Series({"size": 1.0, "site": "north"}))
