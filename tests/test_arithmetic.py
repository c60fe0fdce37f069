"""A Value as a number: in Python, in NumPy and in pandas."""

import math
import operator

import numpy as np
import pandas as pd
import pytest

import micrograd
from micrograd import Value, grad, plain

SLOPES_AT_3_2 = {
    operator.add: (1, 1),
    operator.sub: (1, -1),
    operator.mul: (2, 3),
    operator.truediv: (0.5, -0.75),
    operator.pow: (6, 9 * math.log(3)),
}


@pytest.mark.parametrize("kind", [Value, int, float, np.float64, np.float32, np.int64])
@pytest.mark.parametrize("op", SLOPES_AT_3_2)
def test_operators_take_a_value_or_a_number_on_either_side(op, kind):
    left, right = Value(3), Value(2)
    for y in (op(left, kind(2)), op(kind(3), right)):
        assert (type(y), y.data) == (Value, op(3, 2))
        y.backward()
    assert (left.grad, right.grad) == pytest.approx(SLOPES_AT_3_2[op], rel=1e-15)


@pytest.mark.parametrize("op", SLOPES_AT_3_2)
def test_operators_take_an_array_on_either_side(op):
    array = np.array([2.0, 4.0])
    assert plain(op(Value(3), array)).tolist() == op(3, array).tolist()
    assert plain(op(array, Value(3))).tolist() == op(array, 3).tolist()


@pytest.mark.parametrize("op", [*SLOPES_AT_3_2, operator.lt])
@pytest.mark.parametrize("other", ["2", None, 1j])
def test_operators_refuse_what_is_not_real(op, other):
    for pair in ((Value(3), other), (other, Value(3))):
        with pytest.raises(TypeError):
            op(*pair)


def test_unary_operators():
    assert [grad(op)(-2.0) for op in (operator.neg, operator.pos, abs)] == [-1, 1, -1]


def test_subtraction_and_division_are_one_node():
    a, b = Value(1), Value(2)
    assert [(y._op, y._prev) for y in (a - b, a / b)] == [("-", {a, b}), ("/", {a, b})]


def test_comparisons_go_by_data():
    a, b = Value(1), Value(2)
    assert [a < b, a <= 1, a > 0.5, b >= a, a == 1, a != 2, np.float64(3) > b] == [True] * 7
    assert [a > b, a < 1, a == 2, a != 1, a == "1", Value(math.nan) <= 0] == [False] * 6
    assert max(a, b) is b
    assert (bool(a), bool(Value(0))) == (True, False)


def test_equality_of_two_values_goes_by_identity():
    a, b = Value(1), Value(1)
    assert (a == a, a == b, a != b, len({a, b}), [a, b].index(b)) == (True, False, True, 2, 1)


def test_a_format_shows_the_number_and_no_format_shows_the_value():
    v = Value(2 / 3)
    assert (f"{v:.2f}", f"{v:6.1%}", f"{v}") == ("0.67", " 66.7%", repr(v))


@pytest.mark.parametrize(
    "attempt",
    [float, math.exp, math.isnan, np.float64, lambda v: np.array([v], dtype=float)],
)
def test_nothing_drops_the_gradient_in_silence(attempt):
    with pytest.raises(TypeError, match=r"drop the gradient.*v\.data"):
        attempt(Value(1.5))


@pytest.mark.parametrize(
    "name",
    ["exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
     "cosh", "tanh", "erf", "sigmoid", "softplus", "relu"],
)  # fmt: skip
def test_a_function_is_also_a_method_and_serves_plain_numbers(name):
    function = getattr(micrograd, name)
    assert type(function(1)) is float
    assert function(0.5) == function(Value(0.5)).data == getattr(Value(0.5), name)().data


A = np.array([[1.0, -2.0, 0.5], [0.3, 0.7, -1.1]])


@pytest.mark.parametrize(
    "f",
    [
        np.sum, np.mean, np.std, np.var, np.prod, np.max, np.linalg.norm,
        np.exp, np.expm1, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.square, np.abs, np.sin,
        np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.cumsum,
        np.diff, np.sort,
        lambda x: A @ x, lambda x: x @ A.T, lambda x: np.dot(x, x), lambda x: np.outer(x, x),
        lambda x: x**2, lambda x: x**0.5, lambda x: 2**x, lambda x: np.hypot(x, 2.0),
        lambda x: np.arctan2(x, x[::-1]), lambda x: np.where(x > 0.4, x, 0.0),
        lambda x: np.maximum(x, 0.4), lambda x: np.clip(x, 0.3, 0.6), lambda x: np.polyval(x, A),
        lambda x: np.einsum("ij,j", A, x), lambda x: np.exp(x[0]) * A,
    ],
)  # fmt: skip
def test_numpy_on_arrays_of_values(f):
    x, h = np.array([0.2, 0.7, 0.5]), 1e-6
    assert plain(f(np.array([Value(v) for v in x]))) == pytest.approx(f(x), rel=1e-14)
    differences = [np.ravel(f(x + h * e) - f(x - h * e)) / (2 * h) for e in np.eye(3)]
    assert np.atleast_2d(micrograd.jacobian(f)(x)) == pytest.approx(
        np.transpose(differences), abs=1e-8
    )


@pytest.mark.parametrize("kind", [np.array, pd.Series])
def test_functions_work_item_by_item_on_arrays_and_series(kind):
    xs, v = kind([-1.0, 3.0]), Value(2.0)
    assert micrograd.relu(xs).dtype == float
    assert list(micrograd.relu(xs)) == [0, 3]
    assert list(plain(micrograd.maximum(v, xs))) == list(plain(micrograd.maximum(xs, v))) == [2, 3]
    assert list(plain(micrograd.where(xs > 0, v, xs))) == [-1, 2]
    assert list(plain(micrograd.where(True, v, xs))) == [2, 2]
    assert list(plain(micrograd.exp(kind([0.0, v * 0])))) == [1, 1]


@pytest.mark.filterwarnings("error")
def test_leaving_the_domain_in_an_array_is_as_quiet_as_for_one_number():
    assert np.isnan(micrograd.log(np.array([-1.0, 1.0]))).tolist() == [True, False]


def test_a_formula_on_the_columns_of_a_data_frame():
    frame = pd.DataFrame({"t": [1.0, 2.0], "y": [3.0, 5.0]})
    assert grad(lambda k: ((k * frame.t - frame.y) ** 2).sum())(1.0) == -16


def test_a_caret_is_no_power():
    with pytest.raises(TypeError, match=r"x \*\* 2"):
        Value(3.0) ^ 2
