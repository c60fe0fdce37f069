import copy
import math
import pickle

import pytest
from scipy.special import digamma

from micrograd import Value, exp, grad, hessian, log, primitive, sigmoid, where
from micrograd.nonfinite import diagnose

cube = primitive(lambda x: x**3, lambda x, out: (3 * x * x,), name="cube")
gamma = primitive(math.gamma, lambda x, out: (out * digamma(float(x)),))


def logaddexp():
    return primitive(
        lambda x, y: log(exp(x) + exp(y)), lambda x, y, out: (exp(x - out), 1 - exp(x - out))
    )


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def test_a_primitive_is_one_node_and_serves_plain_numbers():
    x = Value(2.0)
    y = cube(x)
    y.backward()
    assert (y.data, y._op, y._prev, x.grad) == (8, "cube", {x}, 12)
    assert (type(cube(2)), cube(2)) == (float, 8)


@pytest.mark.parametrize("duplicate", [lambda op: op, pickled, copy.deepcopy])
def test_it_differentiates_to_any_order(duplicate):
    f, derivatives = duplicate(cube), []
    for _ in range(5):
        derivatives.append(f(2.0))
        f = grad(f)
    assert derivatives == [8, 12, 12, 6, 0]

    op, bend = duplicate(logaddexp()), grad(sigmoid)(1.0)
    rows = hessian(lambda p: op(*p))([1.5, 0.5])
    assert [*rows[0], *rows[1]] == pytest.approx([bend, -bend, -bend, bend], rel=1e-14)


def test_a_graph_that_holds_one_pickles():
    x = Value(2.0)
    leaf, root = pickled((x, cube(x) * x))
    root.backward()
    assert leaf.grad == 32


def test_a_rule_compares_numbers_at_every_order():
    larger_squared = primitive(
        lambda x, y: where(x > y, x * x, y * y),
        lambda x, y, out: (where(x * x == out, 2 * x, 0.0), where(y * y == out, 2 * y, 0.0)),
    )
    assert hessian(lambda p: larger_squared(*p))([3.0, 1.0]) == [[2, 0], [0, 0]]


def test_rules_follow_ieee_as_the_built_in_ones_do():
    root = primitive(lambda x: x**0.5, lambda x, out: (0.5 / out,))
    assert math.isnan(root(-1.0)) and math.isnan(grad(root)(-1.0)) and math.isnan(gamma(0.0))
    assert grad(root)(0.0) == cube(1e200) == math.inf


def test_leaving_the_domain_notes_the_source_line():
    my_log = primitive(math.log, lambda x, out: (1 / x,))
    assert "test_primitives.py, line" in str(diagnose(my_log(Value(-1.0))))


def test_rules_that_call_other_code_serve_for_first_derivatives_only():
    assert grad(gamma)(1.0) == pytest.approx(-0.5772156649015329, rel=1e-14)
    for attempt in (lambda: grad(grad(gamma))(1.0), lambda: pickle.dumps(gamma(Value(1.0)))):
        with pytest.raises(TypeError, match="'gamma' serves for first derivatives only"):
            attempt()


def test_none_is_an_input_with_no_slope():
    scaled = primitive(lambda x, k: x * k, lambda x, k, out: (k, None))
    assert grad(lambda p: scaled(*p))([2.0, 3.0]) == [3, 0]


def test_mistakes_in_rules_are_named():
    weight = Value(2.0)
    with pytest.raises(TypeError, match="two functions"):
        primitive(math.exp, 1.0)
    with pytest.raises(TypeError, match="one slope for each of its 2"):
        primitive(lambda x, y: x * y, lambda x, y, out: (y,))(weight, weight).backward()
    with pytest.raises(TypeError, match="Is return missing"):
        primitive(lambda x: None, lambda x, out: (1,))(weight)
    with pytest.raises(TypeError, match="pass any Value in as an input"):
        primitive(lambda x: x * weight, lambda x, out: (weight,))(1.0)
