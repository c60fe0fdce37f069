"""Poles, kinks, domains and overflow: the points where autograd engines tend to go wrong."""

import itertools
from math import copysign, inf, isnan, nan, pi

import pytest

import micrograd
from micrograd import Value, grad, jacobian, jvp, maximum, minimum, take, value_and_grad, where
from micrograd.core import graph
from micrograd.core.op import TABLE

# An expression, the point (x, or x and y), the value there, and the gradient.
CASES = [
    ("x**0", [0.0], 1.0, [0.0]),
    ("x**0.0 + x**1.0 + x**2.0", [0.0], 1.0, [1.0]),
    ("x**0.5", [0.0], 0.0, [inf]),
    ("x**y", [0.0, 2.0], 0.0, [0.0, 0.0]),
    ("x**y", [0.0, 0.0], 1.0, [0.0, 0.0]),
    ("x**y", [-3.0, 3.0], -27.0, [27.0, nan]),
    ("x**3", [-3.0], -27.0, [27.0]),
    ("x**0.5", [-9.0], nan, [nan]),
    ("3**x", [2.0], 9.0, [9.887510598012987]),
    ("x**2", [1e-200], 0.0, [2e-200]),
    ("x / y", [1e-200, 1e-200], 1.0, [1e200, -1e200]),
    ("x / y", [0.0, 1e-200], 0.0, [1e200, 0.0]),
    ("x / y", [49.0, 49.0], 1.0, [0.02040816326530612, -0.02040816326530612]),
    ("1 / x", [0.0], inf, [-inf]),
    ("x.sqrt()", [0.0], 0.0, [inf]),
    ("x.sqrt()", [-4.0], nan, [nan]),
    ("x.log()", [0.0], -inf, [inf]),
    ("x.log()", [-4.0], nan, [nan]),
    ("x.log1p()", [1e-20], 1e-20, [1.0]),
    ("x.expm1()", [1e-20], 1e-20, [1.0]),
    ("x.exp()", [720.0], inf, [inf]),
    ("x.tanh()", [-25.0], -1.0, [7.714999391855671e-22]),
    ("x.tanh()", [800.0], 1.0, [0.0]),
    ("x.sigmoid()", [45.0], 1.0, [2.8625185805493937e-20]),
    ("x.sigmoid()", [-800.0], 0.0, [0.0]),
    ("x.softplus()", [0.0], 0.6931471805599453, [0.5]),
    ("x.softplus()", [800.0], 800.0, [1.0]),
    ("x.softplus() - x*y", [0.0, 1.0], 0.6931471805599453, [-0.5, 0.0]),
    ("abs(x)", [0.0], 0.0, [0.0]),
    ("x.relu()", [0.0], 0.0, [0.0]),
    ("x.relu()", [nan], nan, [nan]),
    ("x.cos()", [1e-10], 1.0, [-1e-10]),
    ("(x + y) * (x + y) + (x + y)", [2.0, -5.0], 6.0, [-5.0, -5.0]),
    ("x.relu().sqrt()", [-2.0], 0.0, [0.0]),
    # The same kinds of point, for the other ops.
    ("x / y", [1.0, -0.0], -inf, [-inf, -inf]),
    ("x / y", [0.0, 0.0], nan, [inf, nan]),
    ("x**-0.5", [0.0], inf, [-inf]),
    ("x**-0.5", [2.0**-683], 2**341.5, [-(2**1023.5)]),
    ("x**-1", [0.0], inf, [-inf]),
    ("x**-2", [-1e-200], inf, [inf]),
    ("x**3", [-1e200], -inf, [inf]),
    ("x**1e-20", [1e-320], 1.0, [1e-20 / 1e-320]),
    ("x**2.0**60", [-1.0], 1.0, [-(2.0**60)]),
    ("x**y", [-8.0, 1 / 3], nan, [nan, nan]),
    ("0**x", [2.0], 0.0, [0.0]),
    ("(-2)**x", [0.5], nan, [nan]),
    ("x.sqrt()", [-0.0], 0.0, [inf]),
    ("x.sqrt()**2", [0.0], 0.0, [nan]),
    ("x.log()", [-0.0], -inf, [inf]),
    ("x.log()", [inf], inf, [0.0]),
    ("x.log1p()", [-1.0], -inf, [inf]),
    ("x.log1p()", [-2.0], nan, [nan]),
    ("x.expm1()", [720.0], inf, [inf]),
    ("x.expm1()", [-45.0], -1.0, [2.8625185805493937e-20]),
    ("x.asin()", [1.0], pi / 2, [inf]),
    ("x.asin()", [1.5], nan, [nan]),
    ("x.acos()", [-1.0], pi, [-inf]),
    ("x.acos()", [-1e200], nan, [nan]),
    ("x.atan()", [inf], pi / 2, [0.0]),
    ("x.sin()", [inf], nan, [nan]),
    ("x.cos()", [-inf], nan, [nan]),
    ("x.tan()", [inf], nan, [nan]),
    ("x.sinh()", [-720.0], -inf, [inf]),
    ("x.cosh()", [-720.0], inf, [-inf]),
    ("x.tanh()", [-inf], -1.0, [0.0]),
    ("x.erf()", [inf], 1.0, [0.0]),
    ("x.sigmoid()", [inf], 1.0, [0.0]),
    ("x.softplus()", [-inf], 0.0, [0.0]),
    ("hypot(x, y)", [0.0, 0.0], 0.0, [0.0, 0.0]),
    ("hypot(x, y)", [3e-200, 4e-200], 5e-200, [0.6, 0.8]),
    ("hypot(x, y)", [1.2e308, 1.6e308], inf, [0.6, 0.8]),
    ("atan2(x, y)", [1e200, 1e200], pi / 4, [5e-201, -5e-201]),
    ("atan2(x, y)", [1.5e308, 1.5e308], pi / 4, [0.5 / 1.5e308, -0.5 / 1.5e308]),
    ("atan2(x, y)", [1e-10, 5e-324], pi / 2, [5e-324 * 1e20, -1e10]),
    ("atan2(x, y)", [0.0, 0.0], 0.0, [nan, nan]),
    ("maximum(x, y)", [1.0, 1.0], 1.0, [0.5, 0.5]),
    ("minimum(x, y)", [1.0, 1.0], 1.0, [0.5, 0.5]),
    ("maximum(x, x)", [1.0], 1.0, [1.0]),
    ("logsumexp([x, y])", [1000.0, 1000.0], 1000.6931471805599, [0.5, 0.5]),
    ("logsumexp([x, y])", [-inf, 2.0], 2.0, [0.0, 1.0]),
    ("logsumexp([x, y])", [0.0, -45.0], 2.8625185805493937e-20, [1.0, 2.8625185805493937e-20]),
]


def same(got, expected):
    return got == pytest.approx(expected, rel=1e-12, abs=0, nan_ok=True)


def slopes_every_way(f, point):
    """The gradient by each of the sweeps: on floats and on Values, backwards and forwards."""
    leaves = [Value(x) for x in point]
    f(leaves).backward()
    yield [v.grad for v in leaves]
    for at in (list(point), leaves):
        yield micrograd.plain(grad(f)(at))
        yield micrograd.plain(jacobian(f)(at))
        yield micrograd.plain(jacobian(lambda xs: [f(xs)] * 3)(at)[0])


@pytest.mark.parametrize(("expression", "point", "value", "gradient"), CASES)
def test_hard_points(expression, point, value, gradient):
    def f(xs):
        return eval(expression, vars(micrograd), dict(zip("xy", xs, strict=False)))

    assert same(value_and_grad(f)(point)[0], value)
    for slopes in slopes_every_way(f, point):
        assert same(slopes, gradient)


SPECIAL = [0.0, -0.0, 1.0, -1.0, -2.5, 5e-324, 1e308, -1e308, inf, -inf, nan]
PUBLIC = [op for name, op in TABLE.items() if name in micrograd.__all__ and op.arity in (1, 2)]
ARITHMETIC = [TABLE[name] for name in ("add", "subtract", "multiply", "divide", "power", "abs")]


@pytest.mark.parametrize("op", PUBLIC + ARITHMETIC, ids=repr)
def test_no_point_raises_and_every_sweep_agrees(op):
    for point in itertools.product(SPECIAL, repeat=op.arity):
        value = op(*point)
        assert type(value) is float
        assert same(op(*map(Value, point)).data, value)
        first, *others = slopes_every_way(lambda xs: op(*xs), point)
        assert all(same(slopes, first) for slopes in others), point
        assert all(
            type(x) is float for row in micrograd.hessian(lambda xs: op(*xs))(point) for x in row
        )


@pytest.mark.parametrize("op", PUBLIC, ids=repr)
def test_no_value_means_no_slope(op):
    points = list(itertools.product(SPECIAL, repeat=op.arity))
    assert all(isnan(op(*p)) for p in points if any(map(isnan, p)) and inf not in map(abs, p))
    for point in points:
        if isnan(op(*point)):
            assert all(map(isnan, grad(lambda xs: op(*xs))(point))), point


GATES = {
    "relu": lambda v: (v - 5).relu(),
    "maximum": lambda v: maximum(v - 5, 0.0),
    "minimum": lambda v: minimum(0.0, v + 5),
    "where": lambda v: where(v > 5, v, 0.0),
    "take": lambda v: take([v, 0.0], 1),
}


@pytest.mark.parametrize("gate", GATES.values(), ids=GATES)
def test_a_closed_gate_stops_an_infinite_slope_on_either_side(gate):
    def f(x):
        return gate(x.sqrt()).sqrt() + 3 * x

    assert all(slopes == [3.0] for slopes in slopes_every_way(lambda xs: f(xs[0]), [0.0]))
    assert jvp(f, 0.0, 2.0) == 6
    assert grad(grad(f))(0.0) == 0


@pytest.mark.parametrize("gate", GATES.values(), ids=GATES)
def test_a_gated_input_stays_in_the_graph(gate):
    x = Value(0.0)
    assert x in graph.walk([gate(x)])


def test_a_branch_that_is_nan_does_not_leak():
    def sinc(x):
        return where(x == 0, 1 - x * x / 6, x.sin() / x)

    assert (sinc(Value(0.0)).data, grad(sinc)(0.0), grad(grad(sinc))(0.0)) == (1, 0, -1 / 3)


def test_division_is_exact_and_keeps_the_sign_of_zero():
    assert (Value(49) / 49).data == (49 / Value(49)).data == 1
    assert copysign(1, (-Value(0.0)).data) == -1


@pytest.mark.parametrize(
    ("f", "x", "second", "third"),
    [
        (micrograd.softplus, 45.0, 2.8625185805493937e-20, -2.8625185805493937e-20),
        (lambda x: x**0, 0.0, 0, 0),
        (lambda x: x**1.0, 0.0, 0, 0),
        (lambda x: x**2, 0.0, 2, 0),
        (lambda x: x**3, 0.0, 0, 6),
        (lambda x: x**1.5, 0.0, inf, -inf),
        (lambda x: x ** Value(2.0), 0.0, 2, 0),
        (abs, 0.0, 0, 0),
        (micrograd.relu, 0.0, 0, 0),
        (micrograd.log, -1.0, nan, nan),
        (micrograd.erf, inf, 0, 0),
    ],
)
def test_higher_derivatives_at_hard_points(f, x, second, third):
    assert same([grad(grad(f))(x), grad(grad(grad(f)))(x)], [second, third])
