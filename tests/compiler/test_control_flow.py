"""Ordinary Python compiles as it stands: branches, loops, early exits, lists and objects."""

import array
import functools
import importlib
import linecache
import pickle
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nn
from benchmarks import programs
from micrograd import TraceError, Value, compile, grad, hessian, math, value_and_grad
from micrograd.compiler.runtime import looping

PROGRAMS = runpy.run_path(str(Path(__file__).with_name("ordinary.py")))["PROGRAMS"]


def agree(f, points):
    program, wanted = compile(f, points[0]), [np.hstack(f(point)) for point in points]
    assert_allclose([np.hstack(program(point)) for point in points], wanted, 1e-9, 1e-11)
    assert_allclose(np.column_stack(program.map(points)), wanted, 1e-9, 1e-11)


@pytest.mark.parametrize("size", [2, 10], ids=["forwards", "backwards"])
@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
@pytest.mark.long
def test_an_ordinary_program_has_its_eager_value_and_gradient(f, size):
    agree(value_and_grad(f), np.random.default_rng(size).uniform(-1.5, 1.5, (3, size)).tolist())


def square_root(x):
    guess = x
    while abs(guess * guess - x) > 1e-13:
        guess = (guess + x / guess) / 2
    return guess


def mixing(p):
    total = 0.0
    for k in range(200):
        if (x := p[k % len(p)]) < 0:
            continue
        total = 0.9 * total + math.sin(total + x * p[0]) * square_root(1 + x)
    return total


def leaves_with_work_to_do(p):
    x = p[0]
    while True:
        x = x * 0.5 + 0.05 * p[1]
        if x < 0.25:
            return math.cos(x) * math.exp(p[1])


def keeps_the_last(p):
    """The inner loop may take no turns, or set nothing, after a run in which it did."""
    total, last = 0.0, p[1]
    for k in range(300):
        x = p[0] + math.sin(k)
        while x > 1:
            x -= 0.7
            if x > 0.8:
                last = math.exp(x * p[1]) + math.sin(k * x)
        total += last
        last *= 0.5
    return total


@pytest.mark.parametrize("size", [2, 10], ids=["forwards", "backwards"])
@pytest.mark.parametrize("f", [leaves_with_work_to_do, keeps_the_last])
def test_work_that_is_left_until_a_loop_ends_is_done_for_the_right_turn(f, size):
    agree(value_and_grad(f), np.random.default_rng(size).uniform(-1, 1, (40, size)) + 0.5)


def test_short_and_long_calls_of_one_loop_may_come_in_any_order():
    def count_down(x, step):
        if step <= 0:
            raise ValueError("no step")
        turns = 0
        while x > 0:
            x, turns = x - step, turns + 1
        return turns, x

    program = compile(count_down, 1.0, 1.0)
    for x in 3.5, 7, 1e6 + 0.5, 2.5, 1e5:
        assert program(x, 1.0) == count_down(x, 1.0)
        with pytest.raises(ValueError, match="no step"):
            program(x, 0.0)


def test_a_slope_of_zero_is_a_number_like_any_other():
    def f(p):
        return grad(lambda q: square_root(q[0]) + q[2])(p)[1] * p[1]

    assert np.isnan(compile(f, [2.0, 1.0, 1.0]).map([[2.0, math.inf, 1.0]])).all()


def test_each_row_of_a_map_reads_its_own_series():
    def f(xs, ys):
        level = 0.0
        for x, y in zip(xs, ys, strict=True):
            level = 0.9 * level + x * y
            if level > 3:
                break
        return level

    xs, ys = np.random.default_rng(0).normal(size=(2, 100, 70))
    assert_allclose(compile(f, xs[0], ys[0]).map(xs, ys), list(map(f, xs, ys)), 1e-12)


SMALLER = {"predators": {"ticks": 2000}, "american_put": {"levels": 40}}


@pytest.mark.parametrize("name", programs.PROGRAMS)
@pytest.mark.long
def test_a_program_of_the_benchmarks_at_other_points_than_its_example(name, cpu, monkeypatch):
    monkeypatch.setattr(programs, "TOLERANCE", 1e-6)
    f = functools.partial(programs.PROGRAMS[name], **SMALLER.get(name, {}))
    args = programs.arguments(name)
    rows = [programs.one_call(name, args, row) for row in range(4)]
    rows = [[x[:140] if np.ndim(x) else x for x in row] for row in rows]
    rows = [[np.multiply(first, 1 - 0.03 * k), *rest] for k, (first, *rest) in enumerate(rows)]
    slopes = value_and_grad(f)
    program, wanted = compile(slopes, *rows[0]), [slopes(*row) for row in rows[1:]]
    columns = program.map(*map(np.array, zip(*rows[1:], strict=True)))
    for row, mapped, eager in zip(rows[1:], zip(*columns, strict=True), wanted, strict=True):
        for found in (program(*row), mapped):
            assert_allclose(np.append(*found), np.append(*eager), 1e-8, 1e-11)


@pytest.mark.parametrize("size", [1, 3, 10])
@pytest.mark.long
def test_hessians_through_loops(size, cpu):
    points = np.random.default_rng(size).uniform(-0.5, 1, (2, size)).tolist()
    program, wanted = compile(hessian(mixing), points[0]), list(map(hessian(mixing), points))
    assert_allclose(list(map(program, points)), wanted, 1e-8, 1e-10)
    assert_allclose(program.map(points), wanted, 1e-8, 1e-10)


def test_a_third_derivative_through_a_while():
    assert compile(grad(grad(grad(square_root))), 2.0)(4.0) == pytest.approx(3 / 8 / 4**2.5)


@pytest.mark.parametrize("size", [2, 10])
def test_a_side_that_is_not_taken_spoils_no_gradient(size):
    def f(p):
        total = 0.0
        for k in range(300):
            x = p[k % 2] - 1
            total += math.sqrt(x) + math.log(x) if x > 0 else x
        return total

    agree(value_and_grad(f), [[1.0, 0.0, *[1.0] * size][:size], [2.0] * size])


def test_the_length_of_a_loop_costs_nothing_to_compile():
    def nodes(length):
        def f(rate, series):
            level = 0.0
            for y in series:
                level += rate * (y - level)
            return level

        return len(compile(grad(f), 0.1, np.zeros(length))._code.graph.ops)

    assert nodes(1000) == nodes(1_000_000) < 100


def test_a_program_is_an_ordinary_function_to_grad_compile_and_pickle():
    root = compile(square_root, 2.0)
    assert grad(lambda x: x * root(x))(4.0) == pytest.approx(3)
    assert compile(grad(lambda x: x * root(x)), 2.0)(4.0) == pytest.approx(3)
    assert pickle.loads(pickle.dumps(root))(9.0) == pytest.approx(3)


# Errors


@pytest.mark.parametrize("turns", [2, 200])
@pytest.mark.parametrize("bad", [30.0, -31.0, 1e300])
def test_an_index_is_checked_only_on_a_path_that_is_taken(turns, bad):
    def f(i, is_taken):
        items, total = [float(k) for k in range(30)], 0.0
        for k in range(turns):
            if is_taken > 0:
                items[int(i)] += k
                total += items[int(i)]
        return total

    program = compile(f, 1.0, 1.0)
    assert [program(-2.0, 1.0), program(bad, 0.0)] == [f(-2.0, 1.0), 0.0]
    with pytest.raises(IndexError, match="from -30 to 29"):
        program(bad, 1.0)
    with pytest.raises(IndexError, match="Row 41"):
        program.map([bad] * 50, np.arange(50) == 41)


@pytest.mark.parametrize("finish", [abs, square_root])
def test_raise_and_assert_happen_at_the_call_that_reaches_them(finish):
    def f(x):
        if x < 0:
            raise ValueError(f"{x:.1f} is negative")
        assert x < 100
        return finish(x)

    program = compile(f, -1.0)
    assert program(4.0) == pytest.approx(f(4.0))
    with pytest.raises(ValueError, match=r"^-2\.5 is negative"):
        program(-2.5)
    with pytest.raises(AssertionError):
        program(200.0)
    with pytest.raises(ValueError, match=r"^Row 2: -7\.0 is negative"):
        program.map([1.0, 2.0, -7.0, 3.0])


def grows(x):
    items = []
    while x > 1:
        items.append(x := x / 2)
    return len(items)


def changes_type(x):
    return len("high" if x > 0 else [x])


def writes_under_another_name(x):
    first, second = [1.0], [2.0]
    chosen = first if x > 0 else second
    chosen[0] = x
    return first[0]


def recurses(x):
    return x if x < 1 else recurses(x / 2)


def catches(x):
    try:
        return [1.0, 2.0][int(x)]
    except IndexError:
        return 0.0


def masks(x):
    xs = np.array([1.0, -1.0]) * x
    return xs[xs > 0][0]


def writes_to_a_series(x):
    series = pd.Series([x, x])
    if x > 0:
        series[0] = 0.0
    return series[0]


def reverses_a_buffer(x):
    numbers = array.array("d", [1, 2])
    if x > 0:
        numbers.reverse()
    return numbers[0]


def stores(x, log=[]):  # noqa: B006
    log[:] = [x]
    return x


@pytest.mark.parametrize(
    "f",
    [
        grows,
        changes_type,
        writes_under_another_name,
        recurses,
        catches,
        masks,
        writes_to_a_series,
        reverses_a_buffer,
        stores,
    ],
)
def test_what_cannot_be_repeated_is_refused_with_the_line(f):
    with pytest.raises(TraceError, match=r"test_control_flow.py, line \d+"):
        compile(f, 3.0)


@pytest.mark.parametrize("factor", [3**30, 6364136223846793005])
def test_whole_numbers_too_large_for_a_float_are_an_error(factor):
    def f(x):
        return (int(x) * factor + 1) % 2**64 % 10

    program = compile(f, 0.0)
    assert program(0.0) == 1
    with pytest.raises(OverflowError, match=r"2\*\*52"):
        program(1000.0)


@pytest.mark.parametrize("x", [math.nan, math.inf, 0.3, -0.3, 2.5])
@pytest.mark.parametrize("whole", [int, round, math.floor, math.ceil])
def test_whole_numbers_raise_what_python_raises(whole, x):
    def f(x):
        return math.atan2(whole(x), -1) + 7 % whole(x + 0.5)

    def outcome(g):
        try:
            return round(g(x), 12)
        except (ArithmeticError, ValueError) as error:
            return type(error)

    assert outcome(compile(f, 1.0)) == outcome(f)


@pytest.mark.parametrize("risky", [math.log, lambda x: 1 / (x + 1)])
def test_an_error_that_only_floats_would_raise_is_not_lost_on_an_except(risky):
    def f(x):
        try:
            return risky(x)
        except (ValueError, ZeroDivisionError):
            return 0.0

    program = compile(f, 2.0)
    assert program(1.0) == f(1.0)
    for attempt in (program, grad(f)):
        with pytest.raises((TraceError, ValueError), match=r"(?s)except.*control_flow.py, line"):
            attempt(-1.0)


def test_map_does_not_drop_a_gradient():
    program = compile(square_root, 2.0)
    with pytest.raises(TraceError, match="Call the program for each row"):
        grad(lambda x: program.map([x]).sum())(9.0)


def test_the_memory_of_a_loop_has_a_limit(monkeypatch):
    def f(p):
        x = p[0]
        while x < p[1]:
            x = math.sin(x) * p[2]
        return x

    monkeypatch.setattr(looping, "MOST_STACK", 1 << 20)
    program = compile(grad(f), [1.0] * 10)
    with pytest.raises(MemoryError, match="Does the loop end"):
        program([0.5, 2.0, *[1.0] * 8])
    assert program([3.0, 2.0, *[1.0] * 8])[0] == 1


def test_map_of_a_bulky_program_goes_row_by_row_and_still_names_the_row(monkeypatch):
    def f(pair, scale):
        assert pair[1] > 0
        return square_root(pair[0]) * scale, pair[1]

    monkeypatch.setattr(looping, "BULKY", 0)
    program = compile(f, (1.0, 1.0), 1.0)
    assert_allclose(program.map([(4, 1), (9, 5)], 2.0, shared=1), [[4, 6], [1, 5]])
    with pytest.raises(AssertionError, match="Row 1"):
        program.map([(4, 1), (9, -5)], 2.0, shared=1)


def test_a_loop_with_too_much_beside_it_is_unrolled_after_all(monkeypatch):
    def f(p):
        path = [x := p[0]]
        for _ in range(200):
            path.append(x := x * p[1])
        return np.mean(np.array(path) ** 2)

    monkeypatch.setattr(looping, "MOST_CODE", 100)
    agree(value_and_grad(f), [[1.0, 0.9], [2.0, 0.99]])


def test_what_is_too_large_is_refused_at_once():
    def f(x):
        history = [x, x]
        for _ in range(10**7):
            history.append(history[-1] * history[-2] + x)
        return history[-1]

    began = time.process_time()
    with pytest.raises(TraceError, match=r"line \d+"):
        compile(f, 0.1)
    assert time.process_time() - began < 2


ENDLESS = """
import signal, micrograd
signal.signal(signal.SIGINT, signal.default_int_handler)
def f(x):
    while x > 0:
        x = x * 0.5 + 1
    return x
program = micrograd.compile(f, 1.0)
program.map([-1.0])
try:
    print(flush=True)
    {call}
except KeyboardInterrupt:
    print(program(-3.0), flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("call", ["program(1.0)", "program.map([1.0] * 100_000)"])
def test_an_endless_loop_hears_ctrl_c(call, tmp_path):
    (script := tmp_path / "endless.py").write_text(ENDLESS.format(call=call))
    command = [sys.executable, "-c", f"import runpy; runpy.run_path({str(script)!r})"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=3)[0] == "-3.0\n"
        finally:
            process.kill()


# Where the source is

SOURCE = "def f(x):\n    return x * x if x > 0 else -3 * x\n"


def test_lambdas_on_one_line_are_told_apart():
    first, second = (lambda x: 1 if x > 0 else 2), (lambda x: 3 if x > 0 else 4)
    assert [compile(f, 1.0)(-1.0) for f in (first, second)] == [2, 4]


def test_a_notebook_cell():
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell()
    cell = f"import micrograd\n{SOURCE}result = micrograd.compile(f, 1.0)(-2.0)"
    try:
        shell.run_cell(cell, store_history=False).raise_error()
        assert shell.user_ns["result"] == 6
    finally:
        shell.cleanup()


def test_code_without_source_compiles_unless_it_branches():
    exec(SOURCE + "def g(x):\n    return x * x", scope := {})
    assert compile(scope["g"], 1.0)(3.0) == 9
    with pytest.raises(TraceError, match=r"(?s)line 2.*source is missing"):
        compile(scope["f"], 1.0)


def test_source_that_has_changed_is_not_believed(tmp_path, monkeypatch):
    text = SOURCE + "def g(x):\n    return 3 * x\n"
    (file := tmp_path / "edited.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited")
    del sys.modules["edited"]
    file.write_text(text.replace("3", "40"))
    linecache.checkcache()
    assert compile(module.g, 1.0)(2.0) == 6
    with pytest.raises(TraceError, match="has changed"):
        compile(module.f, 1.0)


# Networks


class Gated(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Layer(12, 12, seed=0), nn.Layer(12, 1, seed=1)
        self.leak = Value(0.1)

    def __call__(self, x):
        hidden = [h if h > 0.5 else self.leak * h for h in self.first(x)]
        if x[0] > 0.5:
            return hidden[0]
        return self.second(hidden)


def huber(prediction, target):
    if abs(miss := prediction - target) < 0.5:
        return miss**2 / 2
    return 0.5 * (abs(miss) - 0.25)


def test_a_model_and_a_loss_with_branches_train_compiled():
    X = np.random.default_rng(0).normal(size=(40, 12))

    def weights(compiled):
        model = Gated()
        optimizer = nn.SGD(model.parameters(), 0.05)
        nn.fit(model, X, X[:, 1], loss=huber, optimizer=optimizer, epochs=3, compiled=compiled)
        return [w.data for w in model.parameters()]

    assert_allclose(weights(True), weights(False), 1e-9)
