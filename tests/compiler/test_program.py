"""What users see of `compile`: forms, errors, weights, threads, pickling and memory."""

import copy
import gc
import inspect
import math
import pickle
import subprocess
import sys
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import micrograd as m
from micrograd import TraceError, Value, compile, grad, nn, take, value_and_grad, where
from micrograd.compiler.runtime import crew, native
from micrograd.tracing import errors

Pair = namedtuple("Pair", "a b")


def test_results_come_in_the_forms_that_the_function_gives():
    def f(x, d, a):
        return {"pair": Pair(x * d["k"], 2.0), "list": [x, d["v"][1]], "array": a @ a}

    program = compile(f, 1.0, {"k": 1.0, "v": (1.0, 1.0)}, np.eye(2))
    result = program(3, {"v": [5, Fraction(1, 2)], "k": np.float32(2)}, [[1, 2], [3, 4]])
    assert result["pair"] == Pair(6.0, 2.0)
    assert result["list"] == [3.0, 0.5]
    assert_array_equal(result["array"], [[7, 10], [15, 22]])

    rows = program.map([3, 4], {"k": [2, 3], "v": [[5, 6], [7, 8]]}, np.eye(2), shared=2)
    assert_array_equal(rows["pair"], [[6, 12], [2, 2]])
    assert_array_equal(rows["list"], [[3, 6], [4, 8]])
    assert rows["array"].shape == (2, 2, 2)
    by_dicts = program.map([3], [{"k": 2, "v": [5, 6]}], [np.eye(2)])
    assert_array_equal(by_dicts["list"], [[3, 6]])


def test_the_quick_entry_hands_over_whatever_it_does_not_know():
    program = compile(lambda p, y: (p[0] * y, [p[1]]), [1.0, 2.0], 3.0)
    assert type(program.__call__) is type(len)
    for args in ([[2.0, 5.0], 4.0], [(2, 5), 4], [np.array([2.0, 5.0]), np.float64(4)]):
        assert program(*args) == (8.0, [5.0])
    with pytest.raises(ValueError, match=r"list of 3 numbers.*list of 2 numbers"):
        program([1.0, 2.0, 3.0], 4.0)
    with pytest.raises(TypeError, match=r"2 argument.*got 1"):
        program([1.0, 2.0])
    assert program([Value(2.0), 5.0], 4.0)[0].data == 8.0
    with pytest.raises(TypeError, match=r"Argument 0\[1\] is str"):
        program([1.0, "2"], 4.0)


def test_the_quick_entry_reads_only_arrays_that_are_laid_out_as_it_expects():
    program = compile(lambda a, k: a * k, np.ones((2, 3)), 1.0)
    assert type(program.__call__) is type(len)
    table = np.arange(24.0).reshape(4, 6)
    plain = table[:2, :3].copy()
    for a in (
        plain,
        table[::2, ::-2],
        np.asfortranarray(plain),
        plain.astype(">f8"),
        plain.astype("f4"),
    ):
        for k in (2.0, -1, 3, True):
            assert_array_equal(program(a, k), a * k)
    assert program(plain + 1, 10**400).min() == math.inf
    for wrong in (plain.T.copy(), plain.ravel(), plain[None]):
        with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
            program(wrong, 1.0)


def test_results_are_not_overwritten_by_later_calls():
    program = compile(lambda a: a * 2, np.ones(3))
    first, _ = program(np.ones(3)), program(np.zeros(3))
    assert_array_equal(first, [2, 2, 2])


def test_a_weight_is_read_at_every_call_and_a_number_is_not():
    w, settings = Value(2.0), {"k": 10.0}
    program = compile(lambda x: where(w > 0, w * w, -1.0) * x + settings["k"], 1.0)
    w.data, settings["k"] = 3.0, 0.0
    assert program(1.0) == 19.0
    w.data = -3.0
    assert program.map([1.0, 2.0]).tolist() == [9.0, 8.0]
    assert compile(lambda: w * 2)() == -6.0


def test_where_closes_the_gate_on_a_nan_branch():
    assert compile(grad(lambda x: where(x > 0, m.sqrt(x), 3 * x)), 1.0)(-2.0) == 3.0


WEIGHT = Value(1.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: float(x),
        lambda x: [1.0] * int(x),
        lambda x: where(~(x > 0), x, 0.0),
        lambda x: np.maximum(np.array([x]), 0),
        lambda x: {1: 5.0}.get(x, 0.0),
    ],
)
def test_whatever_would_freeze_a_number_is_refused(f):
    with pytest.raises(TraceError):
        compile(f, 1.0)
    assert (WEIGHT > 0) is True
    assert WEIGHT.data == 1.0


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.data * x,
        lambda x: x * WEIGHT.data,
        lambda x: x if WEIGHT * 2 > 0 else -x,
        lambda x: x if x == WEIGHT else -x,
        lambda x: max(x, 0.0),
        lambda x: x or 1.0,
        lambda x: x * (0 < x < 1),
        lambda x: x * int(x),
        lambda x: x * [1.0, 2.0, 5.0][round(x)],
        lambda x: x * m.plain(x * 2),
        lambda x: x * Value(x.data),
        lambda x: x % 2,
        lambda x: x * (x in [1, 2]),
    ],
)
@pytest.mark.long
def test_no_number_is_frozen(f, monkeypatch):
    program = compile(value_and_grad(f), 1.0)
    for x, weight in [(1.0, 1.0), (0.0, 3.0), (0.5, -2.0), (-2.25, -2.25), (2.0, 0.5)]:
        monkeypatch.setattr(WEIGHT, "data", weight)
        assert program(x) == value_and_grad(f)(x)


def test_a_program_passes_gradients_on_inside_grad():
    assert grad(lambda x: compile(lambda y: x * y, 1.0)(2.0) + x)(5.0) == 3.0


def test_map_takes_back_the_forms_that_it_gives():
    for example in (Pair(1.0, 2.0), (1.0, 2.0), {"a": 1.0, "b": 2.0}):
        program = compile(lambda p: p, example)
        columns = program.map([example, example])
        assert repr(program.map(columns)) == repr(columns)
    assert program.map(pd.DataFrame({"b": [1, 2], "a": [3, 4]}))["a"].tolist() == [3, 4]
    assert len(inspect.signature(program).parameters) == 1


def test_branching_on_what_cannot_change_is_fine():
    def f(x):
        t = Value(0.0)
        while t < 3:
            x, t = x * 2, t + 1
        return x

    assert compile(f, 1.0)(5.0) == 40.0


def test_a_value_made_in_the_function_is_a_constant_unless_it_is_kept():
    kept = []

    def f(x):
        kept.append(Value(2.0))
        return Value(1.0) + kept[0] * x

    program = compile(f, 1.0)
    kept[0].data = 3.0
    assert program(2.0) == 7.0
    assert program._code.traced.outside == kept[:1]


def test_other_threads_stay_eager_during_a_trace():
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lambda: (WEIGHT > 0, WEIGHT.data)).result() == (True, 1.0)
        return x

    assert compile(f, 1.0)(2.0) == 2.0


def test_ops_that_cannot_be_compiled_are_named():
    gamma = m.primitive(math.gamma, lambda x, out: (out,), name="gamma")
    with pytest.raises(TypeError, match="gamma"):
        compile(gamma, 1.0)
    with pytest.raises(TypeError, match="mine"):
        compile(lambda x: Value(1.0, (x,), "mine"), 1.0)


@pytest.mark.parametrize("index", [-1.0, 3.0, 0.5, math.nan, math.inf, 1e300])
@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.long
def test_a_bad_index_is_an_error_on_every_path(index, count):
    def f(xs, i):
        return m.total([take([x * k for x in xs], i) for k in range(count)])

    for function in (f, grad(f), lambda xs, i: (take(xs, i), 1.0)[1]):
        program = compile(function, [1.0, 2.0, 3.0], 0)
        with pytest.raises(IndexError, match="from 0 to 2"):
            program([1.0, 2.0, 3.0], index)
        with pytest.raises(IndexError, match="Row 9"):
            program.map([1.0, 2.0, 3.0], [1] * 9 + [index], shared=0)


@pytest.mark.parametrize("width", [1, 2, 3, 5, 7, 8, 9, 17])
def test_map_takes_any_array_of_numbers(width):
    program = compile(lambda row: row[::-1] * 2, np.ones(width))
    table = np.arange(200.0 * width).reshape(100, -1)
    frozen = table[:, :width].copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + frozen.tobytes(), offset=1).reshape(-1, width)
    views = [table[::-3, ::2], frozen, unaligned, np.asfortranarray(frozen), frozen[:0], frozen[:1]]
    for rows in (*views, *[frozen.astype(kind) for kind in ("f4", "i2", ">f8", bool, object)]):
        assert_array_equal(program.map(rows), rows[:, ::-1].astype(float) * 2)
    assert program.map([]).shape == (0, width)


@pytest.mark.parametrize(
    ("args", "options", "error", "words"),
    [
        ([np.ones((4, 3)), np.ones(4)], {}, ValueError, r"\(4, 3\).*\(4, 2\)"),
        ([np.ones((4, 2)), np.ones(5)], {}, ValueError, "4 and 5 rows"),
        ([np.ones((4, 2)), 1.0], {}, TypeError, "shared"),
        ([[[1, 2], [3]], [1, 2]], {}, ValueError, "row 1"),
        ([[["a", "b"]], [1]], {}, TypeError, "row 0"),
        ([np.ones((1, 2), complex), [1]], {}, TypeError, "complex"),
        ([np.ones((1, 2)), np.ma.masked_all(1)], {}, ValueError, "masked"),
        ([[1, 2], 1], {"shared": (0, 1)}, ValueError, "all are shared"),
        ([[1, 2], [1]], {"shared": 2}, ValueError, "from 0 to 1"),
    ],
)
def test_map_refuses_bad_input(args, options, error, words):
    with pytest.raises(error, match=words):
        compile(lambda p, x: p[0] * x + p[1], [1.0, 2.0], 1.0).map(*args, **options)


def test_map_over_enough_rows_for_threads():
    xs = np.linspace(-5, 5, 300_001)
    assert_allclose(compile(grad(m.sin), 0.0).map(xs), np.cos(xs), rtol=1e-14)


def test_programs_pickle_with_their_weights_and_their_primitives():
    cube = m.primitive(lambda x: x**3, lambda x, out: (3 * x * x,))
    w = Value(2.0)
    program = compile(value_and_grad(lambda x: cube(w * x)), 1.0)
    for weight, twin in (pickle.loads(pickle.dumps((w, program))), copy.deepcopy((w, program))):
        weight.data = 1.0
        assert twin(2.0) == (8.0, 12.0)
    assert program(1.0) == (8.0, 24.0)


@pytest.mark.parametrize("small", [True, False])
def test_threads_share_a_program(small):
    model = (lambda x: x[0] * x[1]) if small else nn.MLP(2, [33, 33, 1], seed=0)
    program = compile(model, [0.0, 0.0])
    rows = np.random.default_rng(0).normal(size=(2000, 2)).tolist()
    wanted = [program(row) for row in rows], program.map(rows).tolist()
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(
            lambda _: ([program(r) for r in rows], program.map(rows).tolist()), range(8)
        )
    assert list(runs) == [wanted] * 8


def test_a_dropped_program_frees_its_code_without_the_collector():
    gc.collect()
    program = compile(lambda x: m.sin(x) * x, 1.0)
    code = weakref.ref(program._code.single(exact=False).native)
    native._build.cache_clear()
    call = program.__call__
    del program
    assert call(0.0) == 0.0
    del call
    assert code() is None


def test_the_quick_entry_keeps_no_references():
    program, x = compile(lambda p: (p[0], [p[0]]), [1.0]), [2.5]
    before = sys.getrefcount(x), sys.getrefcount(x[0]), sys.getallocatedblocks()
    for _ in range(10_000):
        program(x)
    after = sys.getrefcount(x), sys.getrefcount(x[0]), sys.getallocatedblocks()
    assert after[:2] == before[:2]
    assert after[2] < before[2] + 1000


def test_a_graph_past_the_limit_is_refused_while_it_grows(monkeypatch):
    def endless(x):
        for _ in iter(int, 1):
            x = x + 1

    with pytest.raises(TraceError, match="2,000,000 nodes"):
        compile(lambda a: a, np.empty(10**7))
    monkeypatch.setattr(errors, "MOST_NODES", 1000)
    with pytest.raises(TraceError, match="1,000 nodes"):
        compile(endless, 1.0)


def test_without_the_extra_the_error_names_the_install_command():
    code = "import sys; sys.modules['llvmlite'] = None; import micrograd; micrograd.compile"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[fast]"' in error


@pytest.mark.parametrize("threads", [3, 11, 64])
def test_map_gives_the_same_on_any_number_of_threads(threads, monkeypatch):
    program, xs = compile(lambda a, x: [m.sin(a * x), x], 1.0, 1.0), np.linspace(0, 9, 2_000_003)
    monkeypatch.setattr(crew, "threads", lambda: 1)
    alone = program.map(0.7, xs, shared=0)
    monkeypatch.setattr(crew, "threads", lambda: threads)
    assert (program.map(0.7, xs, shared=0) == alone).all()
    assert (alone[:, 1] == xs).all()


def test_map_refuses_the_same_labels_in_two_orders():
    pd = pytest.importorskip("pandas")
    price, units = pd.Series({"a": 100, "b": 10}), pd.Series({"b": 2, "a": 1})
    worth = compile(lambda x, y: x * y, 1.0, 1.0)
    with pytest.raises(ValueError, match="different orders"):
        worth.map(price, units)
    assert worth.map(price, units.loc[price.index]).tolist() == [100, 20]
