"""`implicit`: the derivatives of a root, whatever found it."""

import numpy as np
import pytest
from scipy import optimize

import micrograd
from micrograd import TraceError, Value, grad, hessian, hvp, implicit, jacobian, math, plain


def bisection(a):
    low, high = 0.0, 10.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        if middle**3 + middle > a:
            high = middle
        else:
            low = middle
    return middle


def newton(a):
    x = 2.0
    while abs(x**3 + x - a) > 1e-13:
        x -= (x**3 + x - a) / (3 * x**2 + 1)
    return x


def brent(a):
    return optimize.brentq(lambda x: x**3 + x - plain(a), 0, 10, xtol=1e-14)


def root_by(solver):
    return lambda a: implicit(lambda x: x**3 + x - a, solver(a))


@pytest.mark.parametrize("solver", [bisection, newton, brent])
def test_the_slope_does_not_depend_on_the_solver(solver):
    root = root_by(solver)
    assert root(10.0) == solver(10.0)
    assert micrograd.value_and_grad(root)(10.0) == (solver(10.0), pytest.approx(1 / 13, 1e-12))
    assert grad(grad(root))(10.0) == pytest.approx(-12 / 13**3, 1e-11)
    assert hessian(root)(10.0) == pytest.approx(-12 / 13**3, 1e-11)
    assert hvp(root, 10.0, 2.0) == pytest.approx(-24 / 13**3, 1e-11)
    assert grad(grad(grad(root)))(10.0) == pytest.approx((3 * 144 - 6 * 13) / 13**5, 1e-10)
    a = Value(10.0)
    (root(a) + grad(root)(a)).backward()
    assert a.grad == pytest.approx(1 / 13 - 12 / 13**3, 1e-11)


@pytest.mark.parametrize("solver", [bisection, newton])
def test_it_compiles(solver):
    root = root_by(solver)
    program = micrograd.compile(grad(root), 3.0)
    assert program(10.0) == pytest.approx(1 / 13, 1e-12)
    assert program.map([10.0, 2.0, 30.0]) == pytest.approx([1 / 13, 1 / 4, 1 / 28], 1e-12)
    assert micrograd.compile(hessian(root), 3.0)(10.0) == pytest.approx(-12 / 13**3, 1e-11)


def test_a_loops_last_midpoint_can_be_given_to_any_function():
    for f in (lambda a: micrograd.exp(bisection(a)), lambda a: np.exp(bisection(a))):
        assert micrograd.compile(f, 3.0)(10.0) == pytest.approx(math.exp(2))


def test_scipys_solver_cannot_be_compiled():
    with pytest.raises(TraceError, match="brentq"):
        micrograd.compile(grad(root_by(brent)), 3.0)


def crossing(p):
    """Where a circle meets a line, whose closed form is in `exactly`."""

    def residual(v):
        return [v[0] ** 2 + v[1] ** 2 - p[0] ** 2, v[1] - p[1] * v[0]]

    x, y = 1.0, 1.0
    for _ in range(20):
        f, g = residual([x, y])
        scale = 2 * x + 2 * y * p[1]
        x, y = x - (f - 2 * y * g) / scale, y - (p[1] * f + 2 * x * g) / scale
    return implicit(residual, (x, y))


def exactly(p):
    x = p[0] / math.sqrt(1 + p[1] ** 2)
    return x, p[1] * x


@pytest.mark.parametrize("derive", [jacobian, lambda f: hessian(lambda p: math.prod(f(p)))])
def test_a_system(derive):
    p = np.array([2.0, 0.7])
    for path in derive(crossing), micrograd.compile(derive(crossing), p / 2):
        np.testing.assert_allclose(path(p), derive(exactly)(p), 1e-11)


def test_a_large_system_in_numpy():
    stiff = 2 * np.eye(30) - np.eye(30, k=1) - np.eye(30, k=-1)

    def total(load):
        x = np.ones(30)
        for _ in range(12):
            x = x - np.linalg.solve(stiff + np.diag(3 * x**2), stiff @ x + x**3 - plain(load))
        return implicit(lambda x: stiff @ x + x**3 - load, x).sum()

    wanted = (total(1.0 + 1e-5) - total(1.0 - 1e-5)) / 2e-5
    assert grad(total)(1.0) == pytest.approx(wanted, 1e-8)
    assert micrograd.compile(grad(total), 2.0)(1.0) == pytest.approx(wanted, 1e-8)


def test_it_nests_in_a_residual_and_takes_a_gradient_for_one():
    def fourth_root(a):
        def square_root(b):
            return implicit(lambda x: x * x - b, plain(b) ** 0.5)

        return implicit(grad(lambda y: y**3 / 3 - y * square_root(a)), plain(a) ** 0.25)

    for path in hessian(fourth_root), micrograd.compile(hessian(fourth_root), 2.0):
        assert path(16.0) == pytest.approx(-3 / 16 * 16**-1.75, 1e-12)


def test_a_residual_may_hold_a_long_loop():
    def rate_for(target):
        def residual(rate):
            x = 1.0
            for _ in range(500):
                x += x * rate / 500
            return x - target

        return implicit(residual, 500 * (plain(target) ** (1 / 500) - 1))

    for path in grad(rate_for), micrograd.compile(grad(rate_for), 3.0):
        assert path(2.0) == pytest.approx(2 ** (1 / 500 - 1), 1e-11)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda a: implicit(lambda x: x**3 + x - 10 - a, 2.1), "about 0.096 from a root"),
        (lambda a: implicit(lambda x: x - a, math.nan), "not 0 at this solution"),
        (lambda a: implicit(lambda x: x * x - a, 0.0), "singular"),
        (lambda a: implicit(lambda x: x**3 - a, 1e-9), "singular"),
        (lambda a: implicit(lambda x: x * x - 1e-18 - a, 5e-9), "nearly singular"),
        (lambda a: implicit(lambda x: 1e-10 / x - 1 - a, 1.008e-10), "slope changes"),
        (
            lambda a: implicit(lambda v: np.array([0.1, 0.7]) * (v[0] / 3 + v[1] - a), [0, 0])[0],
            "singular",
        ),
        (lambda a: implicit(lambda v: v[0] + v[1] - a, [0, 0])[0], "1 number.* for 2 unknown"),
    ],
)
def test_what_is_no_simple_root_is_an_error_that_names_the_line(f, words):
    for path in f, grad(f), lambda a: micrograd.compile(grad(f), 1.0)(a):
        with pytest.raises(ValueError, match=f"(?s){words}.*test_implicit.py"):
            path(0.0)
