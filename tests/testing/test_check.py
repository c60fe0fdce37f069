"""check_gradients: its verdicts, its messages, and what it accepts."""

import math
import subprocess
import sys
from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np
import pytest

import micrograd as mg
from benchmarks import checker_accuracy
from micrograd import Value, primitive
from micrograd.testing import GradientError, Undecided, check_gradients

skew = checker_accuracy.skew  # the identity, with a slope that is 0.01% too large


def opaque(forward, slope):
    """An op that the checker cannot look into, since it takes floats only."""
    return primitive(lambda x: forward(float(x)), lambda x, out: (slope(float(x)),), name="opaque")


def newton_sqrt(a):
    old, new = 0.0, a
    for _ in range(50):
        if new == old:
            break
        old, new = new, (new + a / new) / 2
    return new


def oscillator(k):
    x, v = 1.0, 0.0
    for _ in range(500):
        v = v - 0.1 * k * x
        x = x + 0.1 * v
    return x


HARD = {
    "near a kink": (mg.relu, 1e-7),
    "very near a kink": (abs, -1e-200),
    "near a pole": (mg.log, 1e-7),
    "near an edge": (mg.asin, 1 - 1e-9),
    "large offset": (lambda x: x + 1e12, 1.0),
    "offset that swallows the function": (lambda x: mg.sin(x) + 1e20, 1.0),
    "large input": (lambda x: x * x, 1e12),
    "wave at a large input": (mg.sin, 1e12),
    "fast wave": (lambda x: mg.sin(1e6 * x), 1.0),
    "fast ripple": (lambda x: x + 1e-9 * mg.sin(1e9 * x), 1.0),
    "small slope": (lambda x: 1e-7 * x, 1.0),
    "tiny slope": (mg.exp, -600.0),
    "near a Python branch": (lambda x: 2 * x if x > 0 else 3 * x, 1e-9),
    "near a where": (lambda x: mg.where(x > 1, x * x, -x), 1 + 1e-9),
    "nan behind a gate": (lambda x: mg.where(x > 0, mg.log(x), 2 * x), -1.0),
    "masked logit": (lambda x: mg.logsumexp([x, 1.0, x - math.inf]), 0.5),
    "loop to convergence": (newton_sqrt, 2.0),
    "long chain": (oscillator, 1.5),
    "inner derivative": (mg.grad(lambda x: mg.sin(x * x)), 0.7),
    "opaque op": (opaque(math.lgamma, lambda x: -np.euler_gamma), 1.0),
    "opaque fast wave": (opaque(lambda x: math.sin(1e6 * x), lambda x: 1e6 * math.cos(1e6 * x)), 1),
    "opaque near a pole": (opaque(math.log, lambda x: 1 / x), 1e-7),
    "opaque near a kink": (opaque(abs, lambda x: math.copysign(1, x)), 1e-7),
    "primitive with an offset": (primitive(lambda x: x + 1e12, lambda x, out: (1.0,)), 1.0),
}


@pytest.mark.parametrize(("f", "x"), HARD.values(), ids=HARD)
@pytest.mark.long
def test_hard_gradients_pass_when_right_and_fail_when_slightly_wrong(f, x):
    check_gradients(f, x)
    with pytest.raises(GradientError, match=r"The rule of skew\("):
        check_gradients(lambda x: f(skew(x)), x)


@pytest.mark.parametrize("size", [1e-7, 1e-30, 1e30])
def test_a_flipped_sign_is_caught_at_any_scale(size):
    with pytest.raises(GradientError):
        check_gradients(opaque(lambda x: size * x, lambda x: -size), 1.0)


@pytest.mark.parametrize(
    "f",
    [mg.cos, lambda x: x**3, lambda x: mg.sin(x + 1) ** 2 + mg.cos(x + 1) ** 2, lambda x: 3.0],
)
def test_a_slope_of_zero_passes_but_not_one_that_is_slightly_off(f):
    check_gradients(f, 0.0)
    forgetful = opaque(lambda x: 1e-7 * x, lambda x: 0.0)
    with pytest.raises(GradientError):
        check_gradients(lambda x: f(x) + forgetful(x), 0.0)


@pytest.mark.parametrize(
    ("f", "x", "reason"),
    [
        (mg.relu, 0.0, r"relu\(0.0\) is at a kink"),
        (lambda x: mg.maximum(x, 2 - x), 1.0, r"maximum\(1.0, 1.0\) is at a kink"),
        (lambda x: mg.where(x > 0, x, 0.0), 0.0, "do not settle"),
        (lambda x: x if x > 0 else -x, 0.0, "do not settle"),
        (lambda x: max(x, 2 - x), 1.0, "do not settle"),
        (opaque(abs, lambda x: 0.0), 0.0, "do not settle"),
        (opaque(np.sign, lambda x: 0.0), 0.0, "do not settle"),
        (opaque(lambda x: math.log(1 + math.exp(x)), mg.sigmoid), -50.0, "rounding"),
        (mg.sqrt, 0.0, r"slope of sqrt\(0.0\) is not finite"),
        (mg.log, -1.0, "function is nan"),
        (mg.tanh, 30.0, "Rounding hides"),
    ],
)
def test_undecided_says_why(f, x, reason):
    with pytest.raises(Undecided, match=reason):
        check_gradients(f, x)


def test_only_a_wrong_gradient_is_an_assertion_error():
    assert issubclass(GradientError, AssertionError)
    assert not issubclass(Undecided, AssertionError)


def test_a_kink_in_one_argument_does_not_hide_a_fault_in_another():
    with pytest.raises(GradientError, match="df/dy"):
        check_gradients(lambda x, y: mg.relu(x) + skew(y), 0.0, 1.0)


def test_the_message_has_the_argument_the_point_both_numbers_and_the_op():
    cube = primitive(lambda x: x**3, lambda x, out: (2 * x * x,), name="cube")
    with pytest.raises(GradientError) as failure:
        check_gradients(lambda a, b: a + cube(b - 1), 0.5, 3.0)
    lines = [" ".join(line.split()) for line in str(failure.value).splitlines()]
    assert lines[:2] == ["Wrong gradient df/db at a=0.5, b=3.0", "backward(): 8"]
    assert lines[2].startswith("finite differences: 12 ± ")
    assert lines[3].startswith("The rule of cube(2.0) is at fault: its slope for input 0 is 8,")


def test_trees_go_in_and_out_and_name_the_failure():
    def f(p, m, op=mg.tanh):
        return {"sum": np.sum(m @ np.array(p["w"])), "rest": [p["b"], op(m[1, 0]), 2.0]}

    args = {"w": [0.5, -1], "b": 2}, np.array([[0.1, 0.2], [0.3, 0.4]])
    check_gradients(f, *args, order=2)
    with pytest.raises(GradientError, match=r"d\(f\['rest'\]\[1\]\)/d\(m\[1, 0\]\)"):
        check_gradients(lambda p, m: f(p, m, skew), *args)


@pytest.mark.parametrize("count", [1, 30])
def test_higher_orders_find_what_the_first_cannot(count):
    square = primitive(lambda x: x * x, lambda x, out: (2 * skew(x),))
    point = [0.5 + i for i in range(count)]
    check_gradients(lambda xs: mg.total([mg.sin(x) * xs[0] for x in xs]), point, order=3)
    check_gradients(lambda xs: mg.total(map(square, xs)), point)
    with pytest.raises(GradientError, match=r"(?s)d\(df/d.*rule of skew"):
        check_gradients(lambda xs: mg.total(map(square, xs)), point, order=2)


@pytest.mark.parametrize("cut", [lambda x: x.data, Value.detach, lambda x: Value(x.data)])
def test_a_number_that_left_the_graph_is_blamed(cut):
    for f in cut, lambda x: x * cut(x):
        with pytest.raises(GradientError, match="no gradient behind it"):
            check_gradients(f, 2.0)


@pytest.mark.parametrize("slope", [math.nan, math.inf, None])
def test_a_rule_that_gives_no_number_is_wrong(slope):
    with pytest.raises(GradientError, match="rule of opaque"):
        check_gradients(opaque(math.sin, lambda x: slope), 1.0)


def test_a_broken_backward_is_blamed(monkeypatch):
    backward = Value.backward
    monkeypatch.setattr(Value, "backward", lambda self: backward(self * 2))
    with pytest.raises(GradientError, match="does not combine"):
        check_gradients(mg.sin, 1.0)


@pytest.mark.parametrize(
    ("args", "options", "error", "message"),
    [
        ((Value(1.0), 1.0), {}, TypeError, "takes a function"),
        ((mg.sin,), {}, TypeError, "nothing to differentiate"),
        ((mg.sin, "1"), {}, TypeError, "Argument x is str"),
        ((mg.sin, 1.0), {"order": 0}, ValueError, "order must be"),
        ((lambda x: None, 1.0), {}, TypeError, "return statement"),
        ((lambda x: [], 1.0), {}, ValueError, "no numbers"),
        ((lambda x, n=[1, 2]: x * n.pop(), 1.0), {}, ValueError, "two different results"),
    ],
)
def test_bad_input(args, options, error, message):
    with pytest.raises(error, match=message):
        check_gradients(*args, **options)


def test_the_base_install_is_enough():
    script = """
import sys
sys.modules["numpy"] = sys.modules["hypothesis"] = None
from micrograd.testing import *
check_gradients(lambda x: x * x, 1.0, order=2)
check_gradients_over(abs, (1, 2))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "check_gradients_over needs hypothesis" in run.stderr.splitlines()[-1]


@pytest.mark.parametrize(("numbers", "most_undecided"), [("±3", 0.05), ("1e-6 to 1e6", 0.1)])
@pytest.mark.long
def test_accuracy_on_random_expressions(numbers, most_undecided):
    counts = checker_accuracy.trial(checker_accuracy.RANGES[numbers], count=500, seed=0)
    assert counts["all"]["wrong"] == 0
    assert counts["smooth"]["undecided"] < most_undecided * counts["smooth"].total()
    for kind in "wrong rule", "wrong closure":
        assert counts[kind]["right"] == 0
        assert counts[kind]["wrong"] > 0.9 * counts[kind].total()


def test_fields_are_named_as_python_spells_them():
    for kind in make_dataclass("Pair", ["a", "b"]), namedtuple("Pair", "a b"):
        with pytest.raises(GradientError, match=r"p\.b"):
            check_gradients(lambda p: p.a * p.b.data, kind(2.0, 3.0))
