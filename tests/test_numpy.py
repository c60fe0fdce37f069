"""NumPy and SciPy code as it is written: on plain numbers, under `grad`, and compiled."""

import builtins
import functools
import linecache
import math
import re
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import micrograd as m
from micrograd import TraceError, Value, compile, grad, jacobian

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
forget_types = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
NAMES |= {"math": math, "forget_types": forget_types}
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


def differences(f, x):
    ends = np.array([[flat(f(x + h)), flat(f(x - h))] for h in 1e-6 * np.eye(6)], float)
    return (ends[:, 0] - ends[:, 1]).T / 2e-6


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
                assert_allclose(slopes[real], differences(f, x)[real], 1e-6, 1e-6, err_msg=where)


@pytest.mark.parametrize("group", groups())
@pytest.mark.long
def test_idioms_mean_the_same_on_every_path(group):
    check(groups()[group])


# What cannot work, what the error says, and the same as the error says to write it.
STIFF = "A = np.outer(x, x) + np.diag(T); "
ADVICE = [
    ("float(a)", "Making a float|plain number.*micrograd.exp", "a"),
    ("np.mean(x, dtype=int)", "Leave out the dtype", "np.mean(x.astype(int)).astype(int)"),
    ("np.asarray(x, float)", r"x\.astype\(float\)", "x.astype(float)"),
    ("np.array([a, 1.0], dtype=float)", r"np\.stack", "np.stack([a, 1.0])"),
    (
        "y = np.zeros(3); y[0] = a => y",
        r"np\.zeros_like\(x, shape=n\)",
        "y = np.zeros_like(a, shape=3); y[0] = a => y",
    ),
    ("y = np.zeros(6); y += x => y", r"a = a \+ x", "y = np.zeros(6); y = y + x => y"),
    ("np.exp(np.array([a, 1.0]))", r"numpy\.exp .*np\.stack", "np.exp(np.stack([a, 1.0]))"),
    ("np.hypot(1, np.array([a]))", r"numpy\.hypot .*np\.stack", "np.hypot(1, np.stack([a]))"),
    ("np.isnan(np.asarray(x))", r"numpy\.isnan .*np\.asanyarray", "np.isnan(np.asanyarray(x))"),
    ("np.gradient(np.array(x))", r"numpy\.gradient .*x\.copy", "np.gradient(x.copy())"),
    ("S.gammaln(np.array([a]))", r"special\.gammaln .*np\.stack", "S.gammaln(np.stack([a]))"),
    (
        "np.interp(1.2, T[:3], [a, b, c])",
        r"numpy\.interp .*np\.stack",
        "np.interp(1.2, T[:3], np.stack([a, b, c]))",
    ),
    (
        "np.linalg.solve(np.array([[a, b], [c, 1]]), T[:2])",
        r"numpy\.linalg\.solve .*np\.block",
        "np.linalg.solve(np.block([[a, b], [c, 1]]), T[:2])",
    ),
    (
        STIFF + " => scipy.linalg.cholesky(A, lower=True)",
        r"scipy\.linalg\.cholesky .*np\.linalg",
        STIFF + " => np.linalg.cholesky(A)",
    ),
    (
        STIFF + "L = np.tril(A) => scipy.linalg.solve_triangular(L, x, lower=True)",
        r"scipy\.linalg\.solve_triangular .*np\.linalg\.solve\(L, b\)",
        STIFF + "L = np.tril(A) => np.linalg.solve(L, x)",
    ),
    (
        STIFF + "L = np.tril(A) => scipy.linalg.cho_solve((L, True), x)",
        r"scipy\.linalg\.cho_solve .*np\.linalg\.solve\(L\.T",
        STIFF + "L = np.tril(A) => np.linalg.solve(L.T, np.linalg.solve(L, x))",
    ),
    *[
        (
            f"{STIFF} => {largest}",
            rf"numpy\.linalg\.{name} .*power iteration",
            f"{STIFF}v = T\n    for _ in range(40): v = A @ v / np.linalg.norm(A @ v) => v @ A @ v",
        )
        for name, largest in [
            ("eigvalsh", "np.linalg.eigvalsh(A)[-1]"),
            ("svd", "np.linalg.svd(A)[1][0]"),
        ]
    ],
    ("S.logsumexp(M)", r"special\.logsumexp .*logaddexp", "np.logaddexp.reduce(M, axis=None)"),
    ("S.log_softmax(x)", r"special\.log_softmax .*logaddexp", "x - np.logaddexp.reduce(x)"),
    (
        "scipy.stats.norm.logpdf(T, a, b)",
        r"scipy\.stats\.logpdf .*-z\*\*2 / 2",
        "z = (T - a) / b => -z**2 / 2 - np.log(b * np.sqrt(2 * np.pi))",
    ),
    ("scipy.stats.norm.cdf(x)", r"scipy\.stats\.cdf .*ndtr", "S.ndtr(x)"),
    ("abs(a + 1j * b)", r"complex.*np\.hypot", "np.hypot(a, b)"),
    (
        "abs(np.exp(1j * x) + 1)",
        "complex.*real and imaginary",
        "np.hypot(np.cos(x) + 1, np.sin(x))",
    ),
    (
        "scipy.integrate.quad(lambda t: a * t, 0, 3)[0]",
        r"scipy\.integrate\.quad .*np\.trapezoid",
        "t = np.linspace(0, 3) => np.trapezoid(a * t, t)",
    ),
    (
        "scipy.interpolate.make_interp_spline(T, x, k=1)(1.2)",
        r"scipy\.interpolate\.make_interp_spline .*np\.interp",
        "np.interp(1.2, T, x)",
    ),
    (
        "(np.ma.masked_invalid(G) * x).max()",
        r"numpy\.ma\.max .*filled",
        "np.nanmax((np.ma.masked_invalid(G) * x).filled(np.nan))",
    ),
    ("x.astype(np.float32).astype(int)", r"astype\(float32\).*astype\(float\)", "x.astype(int)"),
    ("np.unwrap(x, discont=9)", r"numpy\.unwrap with 'discont'", "x"),
]


def refusals(idiom):
    f = function_of(idiom)
    for attempt in (jacobian(f), lambda x: compile(f, x), lambda x: compile(jacobian(f), x)):
        with pytest.raises(TypeError) as caught:
            attempt(SMOOTH[0])
        yield caught.value


@pytest.mark.parametrize(("idiom", "message", "mended"), ADVICE, ids=[row[0] for row in ADVICE])
@pytest.mark.long
def test_an_error_names_the_function_the_line_and_a_fix_that_works(idiom, message, mended):
    errors = list(refusals(idiom))
    assert [isinstance(error, TraceError) for error in errors] == [False, True, True]
    for text in map(str, errors):
        assert re.search(message, text, re.DOTALL)
        assert re.search(r">, line [34]: ", text)
        assert not re.search(r"\.data|plain\(|detach", text)
    f, x = function_of(idiom), SMOOTH[0]
    both = functools.partial(eagerly, function_of(mended))
    for values, slopes in (both(x), compile(both, SMOOTH[1] + 3)(x)):
        assert_allclose(flat(m.plain(values)), flat(f(x)), rtol=1e-9)
        assert_allclose(slopes, differences(f, x), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", ["int32", "int64"])
def test_a_number_that_fits_no_integer_is_cast_as_numpy_casts_it(kind):
    program = compile(lambda x: x.astype(kind), np.ones(8))
    x = np.array([nan, inf, -inf, 1e30, -1e30, 3e9, -2.7, -0.5])
    assert program(x).tolist() == x.astype(kind).astype(float).tolist()


INTEGERS = [
    *["x.astype(int)", "np.zeros_like(x.astype(int))", "np.full_like(x.astype(int), 2.5)"],
    *["np.zeros_like(x, dtype=int)", "np.clip(x.astype(int) + 1, 0, 2)", "x.argsort()"],
    *["np.digitize(x, T)", "np.where(x > 0, 1, 0)", "np.cumsum(x > 0)", "x.astype(int)[::-1]"],
    *["np.concatenate([x[:3].astype(int), [1, 2, 3]])", "7 // x.astype(int)", "7 % x.astype(int)"],
    *["x.astype(int)[np.argsort(x)]", "x.astype(int) ** 2", "np.sort(x.astype(int))"],
]
FLOATS = [
    *["x.astype(int) * 1.0", "x.astype(int) / 1", "x.astype(int).astype(float)", "np.floor(x)"],
    *["np.where(x > 0, 1.0, 0.0)", "np.concatenate([x[:3].astype(int), x[3:]])"],
    *["np.gradient(x.astype(int))", "x.astype(int) * a"],
]
WRITES = [
    "y[0] = c; y[1:3] = 1.7; y[4] += 0.5",
    "y[np.argmax(x)] = c; y[x < 0] = 3 * x[x < 0]",
    "y.reshape(2, 3)[np.argmax(x[:2])][1] = c",
    "y.fill(c) if a > 1 else None; y[5] = b",
]


@pytest.mark.parametrize("array", INTEGERS + FLOATS)
def test_a_compiled_array_drops_a_fraction_where_numpys_does(array):
    functions = [function_of(f"y = {array}; {write} => y * x") for write in ["pass", *WRITES]]
    program = compile(lambda x: [f(x) for f in functions], SMOOTH[0])
    for x in SMOOTH:
        assert_allclose(program(x), [f(x) for f in functions], rtol=1e-14)


@pytest.mark.parametrize(
    "write",
    ["y += x", "np.put(y, 0, c)", "np.add.at(y, [0, 0], c)", "y = np.pad(y, 1, 'mean')"],
)
def test_no_fraction_gets_into_a_compiled_array_of_integers(write):
    f = function_of(f"y = x.astype(int); {write} => y")
    with pytest.raises(ValueError, match=r"(?s)integers.*line 3.*astype\(float\)"):
        compile(f, SMOOTH[0])(SMOOTH[1])


def test_a_long_loop_that_adds_to_an_array_of_integers():
    def f(x, weights):
        bins = np.zeros_like(x.astype(int), shape=12)
        for weight in weights:
            bins[round(abs(weight * x[0])) % 12] += weight
            if weight > 4:
                bins[0] += x[1]
        return bins * 1.0

    weights = np.random.default_rng(0).uniform(-2, 5, 3000)
    program = compile(f, SMOOTH[0], weights)
    assert program(SMOOTH[1], weights).tolist() == f(SMOOTH[1], weights).tolist()


@pytest.mark.parametrize(
    ("idiom", "message", "mended"),
    [
        ("x.astype(int) & 1", r"n % 2", "x.astype(int) % 2"),
        ("abs(x).astype(np.uint8)", r"astype\(int\)", "abs(x[x > 0]).astype(int).sum()"),
    ],
)
def test_what_compiled_integers_cannot_do(idiom, message, mended):
    with pytest.raises(TraceError, match=f"(?s)line 4.*{message}"):
        compile(function_of(idiom), SMOOTH[0])
    f = function_of(mended)
    assert_allclose(compile(f, SMOOTH[0])(SMOOTH[1]), f(SMOOTH[1]))


def test_the_advice_for_a_function_that_we_lack():
    for error in refusals("S.j0(a)"):
        assert re.search(
            r"scipy\.special\.j0 .*line 4.*micrograd\.primitive", str(error), re.DOTALL
        )
    j0 = m.primitive(scipy.special.j0, lambda x, out: (-scipy.special.j1(x),))
    assert grad(j0)(1.0) == -scipy.special.j1(1.0)


@pytest.mark.parametrize("solver", ["brentq", "brenth", "bisect", "ridder"])
@pytest.mark.parametrize("first", ["0", "forget_types()"])
def test_a_solver_that_drops_our_error_is_still_refused(solver, first):
    """They call back with the error pending, and CPython loses it if its type cache misses."""
    idiom = f"scipy.optimize.{solver}(lambda t: ({first} or 0) + t**3 + t - 10 * a / 0.33, 0, 5)"
    for error in refusals(idiom):
        assert re.search(rf"(?s)optimize\.{solver} .*line 4.*micrograd\.implicit", str(error))


def test_a_dropped_error_cannot_become_an_answer():
    def root(a):
        try:
            return scipy.optimize.brentq(lambda t: forget_types() or t - a, 0, 5)
        except ValueError:  # "f(a) and f(b) must have different signs", as both were read as -1
            return 0.0

    with pytest.raises(TypeError, match=r"brentq does not work"):
        grad(root)(2.0)


def test_the_advice_for_a_solver():
    def f(x, a):
        return x**3 + x - a

    def root(a):
        return m.implicit(lambda x: f(x, a), scipy.optimize.brentq(f, 0, 5, args=(m.plain(a),)))

    assert grad(root)(10.0) == pytest.approx(1 / 13)


@pytest.mark.parametrize(
    ("idiom", "message"),
    [
        ("x[x > 0]", "length"),
        ("np.sort(x[x > 0])", "length"),
        ("len(x[x > 0])", "length"),
        ("M[M[:, 0] > 0].sum()", "length"),
        ("np.where(x > 0)[0]", "length"),
        ("np.unique(x).sum()", "length"),
        ("np.unique(x * G)", "length"),
        ("np.bincount((x > 0).astype(int))", "length"),
        ("np.bincount((x > 0).astype(int), weights=x)", "length"),
        ("y = T.copy(); y[x > 0] = 0 => y", r"np\.where"),
        pytest.param(
            "S.softmax(x)",
            r"special\.softmax .*logaddexp",
            marks=pytest.mark.skipif(
                np.lib.NumpyVersion(scipy.__version__) < "1.16.0", reason="it refuses eagerly too"
            ),
        ),
        ("np.polymul(x, T)", r"numpy\.polymul .*convolve"),
        ("np.maximum(np.array([a, b]), 0)", r"np\.stack"),
        ("np.sort(np.array([a, b]))", r"numpy\.sort .*np\.stack"),
        ("np.diff(x > 0)", r"astype\(int\)"),
        ("y = M.copy(); row = y[x[:2].argmax()]; row += 1 => y", r"M\[i\] = 2"),
        ("y = M.copy(); y[:, x[:2].argmax()] *= 2 => y", r"M\[i\] = 2"),
        ("y = M.copy(); column = y[:, x[:2].argmax()]; y[0] = 0 => column + 1", "one by one"),
        ("np.piecewise(x, [x > 0], [np.exp, 1.0])", r"np\.select"),
        ("np.take(T, np.argmax(x))", r"numpy\.take .*table\[i\]"),
    ],
)
def test_what_only_a_program_cannot_do(idiom, message):
    f = function_of(idiom)
    for x in (SMOOTH[0], AWKWARD[0]):
        assert_allclose(flat(m.plain(eagerly(f, x)[0])), flat(f(x)))
    with pytest.raises(TraceError, match=f"(?s)(?=.*{message}).*, line"):
        compile(f, SMOOTH[0])


@pytest.mark.parametrize(
    "idiom",
    [
        "np.nanargmax(x / (x > 2) * 0)",
        "x[x > 2].max()",
        "x[np.floor(x - 9).astype(int) + 7 * (a > 2)]",
        "np.average(T, weights=x * (x > 2))",
        "np.quantile(x, 2.5 - a)",
        "(x[x > 0] * x[x > 1]).sum()",
    ],
)
def test_numpys_own_errors_come_at_the_call_that_earns_them(idiom):
    f, bad = function_of(idiom), np.array([0.5, 1.5, 1.5, -1, 1.5, -1])
    good = np.array([2.2, 3, 4, 5, 6, 7])
    with pytest.raises((ValueError, IndexError, ZeroDivisionError)) as wanted:
        f(bad)
    program = compile(f, good)
    assert_allclose(program(good), f(good))
    for attempt in (jacobian(f), program):
        with pytest.raises(wanted.type):
            attempt(bad)


def masked_in_a_loop(x):
    y = x.copy()
    while y.max() > 1:
        if y.sum() > 3:
            y[y > 1] /= 2
        else:
            y[np.argmax(y)] -= 0.7
        rest = y[y > 0]
        if y[0] > 1:
            rest += 1
        y -= 0.01 * rest.mean()
    return np.sort(y) @ np.arange(6)


def long_series(x):
    state = x[:3]
    for _ in range(300):
        state = np.sort(np.clip(state, -1, 2)) * 0.99 + np.interp(state[0], [0, 1], x[3:5]) / 100
    return np.median(state)


@pytest.mark.parametrize("f", [masked_in_a_loop, long_series])
def test_selections_inside_branches_and_loops(f):
    program = compile(m.value_and_grad(f), SMOOTH[0] + 0.01)
    for x in SMOOTH:
        for value, slopes in (m.value_and_grad(f)(x), program(x)):
            assert value == pytest.approx(f(x), rel=1e-12)
            assert_allclose(slopes, differences(f, x)[0], atol=1e-6)


@pytest.mark.parametrize("count", [*range(1, 10), 17, 31, 40])
@pytest.mark.long
def test_a_compiled_sort_is_stable_at_any_length(count):
    rows = np.random.default_rng(count).choice([nan, -inf, 0, 1, 2, 3, inf], (200, count))
    items, order, places = compile(
        lambda x: (np.sort(x), np.argsort(x, stable=True), np.searchsorted(np.sort(x), [1, nan])),
        rows[0],
    ).map(rows)
    assert_allclose(items, np.sort(rows))
    assert_allclose(order, np.argsort(rows, kind="stable"))
    assert_allclose(places, [np.searchsorted(row, [1, nan]) for row in np.sort(rows)])


def test_a_linspace_of_whole_numbers_rounds_down():
    def f(start):
        return np.linspace(start, 2.0, 3, dtype=int)

    assert flat(m.plain(f(Value(-4.5)))) == flat(compile(f, 1.0)(-4.5)) == [-5, -2, 2]


def test_a_long_sum_is_one_node_and_a_long_sort_is_none():
    x = np.stack([Value(v) for v in np.random.default_rng(0).normal(size=10_000)])
    assert [len(y._prev) for y in (x.sum(), np.logaddexp.reduce(x))] == [10_000] * 2
    assert {id(v) for v in np.sort(x)} == {id(v) for v in x}
    assert np.median(x).data == np.median(m.plain(x))


@pytest.mark.filterwarnings("error")
def test_a_gap_in_the_data_is_as_quiet_as_among_floats():
    assert grad(lambda x: np.nansum((x - NAMES["G"]) * NAMES["G"]))(SMOOTH[0])[1] == 2


S, mp = scipy.special, mpmath
TAILS = [
    (lambda x: np.logaddexp(0, x), lambda x: mp.log1p(mp.exp(x)), [-700, -40, 0, 40]),
    (lambda x: np.logaddexp2(0, x), lambda x: mp.log1p(2**x) / mp.log(2), [-700, 0.5, 40]),
    (S.log_expit, lambda x: -mp.log1p(mp.exp(-x)), [-40, 0.1, 40, 700]),
    (S.logit, lambda x: mp.log(x / (1 - x)), [1e-30, 0.3, 0.5 + 1e-9, 1 - 1e-12]),
    (S.exprel, lambda x: mp.hyp1f1(1, 2, x), [-50, -1.01, 0, 1e-9, 0.99, 1.01, 300]),
    (S.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-9, 0, 1, 3, 30, 1e6]),
    (S.cosm1, lambda x: mp.cos(x) - 1, [1e-9, 2]),
    (S.rgamma, mp.rgamma, [-3, -0.5, 0, 0.7, 20]),
    (lambda x: S.betaln(x, 2.5), lambda x: mp.log(mp.beta(x, 2.5)), [1e-9, 3, 29, 31, 1e9]),
    (lambda x: S.boxcox(3, x), lambda x: mp.log(3) * mp.hyp1f1(1, 2, x * mp.log(3)), [0, 1e-9, 2]),
    (lambda x: S.xlogy(x, 0.3), lambda x: x * mp.log(0.3), [0, 2]),
    (lambda x: S.xlog1py(2, x), lambda x: 2 * mp.log1p(x), [1e-30, 2]),
    (lambda x: S.rel_entr(x, 2), lambda x: x * mp.log(x / 2), [1e-9, 2, 2 + 1e-9, 50]),
    (np.exp2, lambda x: 2**x, [-900, 0, 900]),
]


@pytest.mark.parametrize(("f", "exact", "points"), TAILS)
@pytest.mark.long
def test_formulas_keep_their_digits_to_the_third_derivative(f, exact, points):
    def orders(x):
        return [g(x) for g in (f, grad(f), grad(grad(f)), grad(grad(grad(f))))]

    program = compile(orders, 0.4)
    for x in map(float, points):
        with mp.workdps(120):
            wanted = [float(mp.diff(exact, mp.mpf(x), n, h=mp.mpf(10) ** -70)) for n in range(4)]
        for found in (m.plain(orders(Value(x))), program(x)):
            assert_allclose(found, wanted, rtol=1e-12, atol=1e-60 * abs(wanted[0]), err_msg=str(x))
