"""check_gradients_over and the strategies."""

import math
import pickle
import re

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import micrograd as mg
from micrograd import Value, primitive
from micrograd.core import graph
from micrograd.testing import (
    GradientError,
    Undecided,
    check_gradients,
    check_gradients_over,
    strategies,
)
from micrograd.testing.programs import KINKED, SMOOTH

wrong_above_2 = primitive(lambda x: x * x, lambda x, out: (2 * mg.minimum(x, 2.0),), name="square")


def product(x, y):
    return wrong_above_2(x) + y


def test_right_gradients_pass_although_some_points_are_kinks():
    check_gradients_over(lambda x, y: mg.log(x) * mg.relu(y), (0.1, 10), (-5, 5), order=2)


@pytest.mark.parametrize(
    ("forward", "slope"),
    [
        (lambda x: x * (1 + math.erf(x)), lambda x: 1 + math.erf(x) + x * mg.grad(mg.erf)(x)),
        (lambda x: math.log(1 + math.exp(x)), mg.sigmoid),
        (lambda x: 1 - math.cos(x), math.sin),
        (math.tanh, lambda x: 1 - math.tanh(x) ** 2),
    ],
)
def test_textbook_formulas_that_lose_digits_raise_no_false_alarm(forward, slope):
    op = primitive(forward, lambda x, out: (slope(x),))
    check_gradients_over(op, strategies.numbers(-10, 10) | st.floats(-6.5, -5))


def test_a_failure_shrinks_to_a_line_that_repeats_it():
    with pytest.raises(GradientError, match="rule of square") as failure:
        check_gradients_over(product, (0.1, 10), (-5, 5))
    line = str(failure.value).splitlines()[-1].removeprefix("To repeat it: ")
    assert line == "check_gradients(product, 3.0, 0.0)"
    with pytest.raises(GradientError):
        eval(line, {"check_gradients": check_gradients, "product": product})


def test_ranges_nest_and_may_be_strategies():
    arrays = strategies.points(2).map(np.array)
    with pytest.raises(GradientError, match=r"\{'w': \[3.0, 1.0\]\}, np.array\(\[0.0, 0.0\]\)"):
        check_gradients_over(lambda p, x: product(*p["w"]) + x[0], {"w": [(1, 5)] * 2}, arrays)


def test_a_search_that_decides_almost_nothing_does_not_pass():
    with pytest.raises(Undecided, match=r"(?s)100 of 100 points.*function is nan"):
        check_gradients_over(mg.log, (-5, -1))


def test_the_seed_fixes_the_points():
    def points(seed):
        seen = []
        check_gradients_over(lambda x: seen.append(x.data) or x, (0, 1), examples=9, seed=seed)
        return seen

    assert points(1) == points(1) != points(2)


@pytest.mark.parametrize(
    ("ranges", "error", "message"),
    [
        ((), TypeError, "Give a range"),
        ((0.5,), TypeError, "Range 0 is 0.5"),
        (([(0, 1), (1, 2, 3)],), TypeError, r"Range 0\[1\]"),
        (((2, 1),), ValueError, "holds no number"),
        (((0, math.nan),), ValueError, "holds no number"),
    ],
)
def test_bad_ranges(ranges, error, message):
    with pytest.raises(error, match=message):
        check_gradients_over(mg.sin, *ranges)


@given(strategies.values(-1, 2), strategies.magnitudes(1e-3, 1e3))
def test_numbers_stay_in_range(v, x):
    assert -1 <= v.data <= 2
    assert 1e-3 <= abs(x) <= 1e3


def test_expressions_use_every_function():
    source = " ".join(SMOOTH + KINKED)
    homes = {"micrograd.core.op", "micrograd.ops", "micrograd.core.lists"}
    functions = {name for name, f in vars(mg).items() if getattr(f, "__module__", "") in homes}
    assert {"exp", "where", "take"} <= functions <= set(re.findall(r"\w+", source))


@given(strategies.expressions(), st.data())
def test_an_expression_is_its_printed_source(f, data):
    point = data.draw(strategies.points(f.arity))
    namespace = dict(vars(mg))
    exec(str(f), namespace)
    pasted = namespace["f"](*map(Value, point)).data
    assert repr(pasted) == repr(f(*point)) == repr(pickle.loads(pickle.dumps(f))(*point))


def test_expressions_share_nodes_and_shrink():
    def shares_an_inner_node(f):
        nodes = graph.walk([f(*[Value(1.0) for _ in range(f.arity)])])
        used = [v for node in nodes for v in graph.inputs(node) if graph.inputs(v)]
        return len(used) > len(set(used))

    enough = settings(max_examples=1000)
    shared = find(strategies.expressions(), shares_an_inner_node, settings=enough)
    assert len(str(shared).splitlines()) == 4
    simplest = find(strategies.expressions(), lambda f: "erf(" in str(f), settings=enough)
    assert str(simplest) == "def f(x0):\n    v0 = erf(x0)\n    return v0"


def test_a_network_is_layers_of_weighted_sums():
    network = strategies.Network((2, 1, 2), ("relu", "tanh"))
    assert network([1, 2, 3, 0.1, 0, 0, 1], [1, -1]) == [math.tanh(0.2), math.tanh(1)]
    with pytest.raises(ValueError, match="takes 7 weights"):
        network([1], [1, -1])
