import math

import numpy as np
import pytest

from micrograd import Value, dot, exp, grad, hypot, logsumexp, take, total, where


def test_dot_is_one_node_that_adds_from_the_bias_rightwards():
    ws, xs, bias = [Value(1e16), Value(-1e16), Value(3)], [1, 1, Value(0.5)], Value(1)
    y = dot(ws, xs, bias)
    y.backward()
    assert y.data == ((1 + 1e16) - 1e16) + 1.5
    assert {*ws, xs[2], bias} < y._prev
    assert [v.grad for v in (*ws, xs[2], bias)] == [1, 1, 0.5, 3, 1]


def test_an_input_may_repeat():
    assert grad(lambda x: dot([x, x], [x, 2], x) + total([x, x]))(3.0) == 11


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array])
def test_numbers_alone_give_a_float(kind):
    results = [
        dot(kind([1, 2]), kind([3, 4])),
        total(kind([1, 2])),
        logsumexp(kind([0, 0])),
        take(kind([5, 6]), 1),
    ]
    assert [(type(x), x) for x in results] == [(float, x) for x in (11, 3, math.log(2), 6)]


def test_empty_lists():
    assert (dot([], [], 2), total([]), logsumexp([])) == (2, 0, -math.inf)


def test_bad_lists_are_refused():
    with pytest.raises(ValueError, match="2 and 3"):
        dot([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="flat list"):
        dot(np.ones((2, 2)), [1, 2])
    for thing in (Value(1), {0: 5.0}, {1.0, 2.0}):
        with pytest.raises(TypeError, match="takes a list"):
            total(thing)
    with pytest.raises(TypeError, match="input of total must be a real number"):
        total([Value(1), "2"])
    with pytest.raises(TypeError, match="item by item"):
        exp([1.0, 2.0])
    with pytest.raises(TypeError, match="hypot takes 2"):
        hypot(1.0)


@pytest.mark.parametrize("index", [1, 1.0, np.int64(1), Value(1)])
def test_take_passes_the_gradient_to_one_item(index):
    xs = [Value(5), Value(6), Value(7)]
    y = take(xs, index)
    y.backward()
    assert (y.data, [x.grad for x in xs]) == (6, [0, 1, 0])


@pytest.mark.parametrize("index", [-1, 3, 0.5, math.nan, math.inf])
@pytest.mark.parametrize("kind", [float, Value])
def test_take_refuses_a_bad_index(index, kind):
    with pytest.raises(IndexError, match="whole number from 0 to 2"):
        take([kind(5), kind(6), kind(7)], kind(index))


def test_where_takes_booleans_and_their_combinations():
    x = Value(2.0)
    assert where((x > 0) & (x < 1), x, -x).data == -2
    assert where((x > 0) | (x < 1), x, -x).data == 2
    assert where(np.False_, 1, 2) == where(True, 2, 1) == 2


@pytest.mark.parametrize("condition", [1, -2, 0.0, Value(1), None, [True], np.array([1])])
def test_where_takes_nothing_else(condition):
    with pytest.raises(TypeError, match="takes a boolean"):
        where(condition, 1.0, 2.0)
