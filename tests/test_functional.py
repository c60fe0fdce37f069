import math
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize

import nn
from micrograd import Value, grad, hessian, hvp, jacobian, jvp, plain, tanh, value_and_grad
from micrograd.core import clock

Point = namedtuple("Point", "x y")


def rosenbrock(x, steepness=100.0):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def polar(p):
    return [p[0] * np.cos(p[1]), p[0] * np.sin(p[1])]


# Forms


def test_a_gradient_has_the_form_of_the_argument():
    def f(p):
        return p["k"] * p["point"].x + p["pair"][1][0] ** 2 + np.sum(p["matrix"] ** 2)

    matrix = np.array([[1, 2], [3, 4]])
    value, slopes = value_and_grad(f)(
        {"k": 2, "point": Point(3, 4), "pair": (5, [6]), "matrix": matrix}
    )
    array = slopes.pop("matrix")
    assert (
        repr((value, slopes))
        == "(72.0, {'k': 3.0, 'point': Point(x=2.0, y=0.0), 'pair': (0.0, [12.0])})"
    )
    assert (array.dtype, array.tolist()) == (float, [[2, 4], [6, 8]])


def test_argnums_and_other_arguments():
    def f(x, y, name, *, k=1):
        return k * len(name) * x * y**2

    assert grad(f, 1)(2.0, 3.0, "ab", k=5) == grad(f, -2)(2.0, 3.0, "ab", k=5) == 120
    assert grad(f, (1, 0))(2.0, 3.0, "a") == (12, 9)
    assert hessian(f, (0, 1))(2.0, 3.0, "a", k=2) == [[0, 12], [12, 8]]
    assert jacobian(f, (0, 1))(2.0, 3.0, name="a") == [9, 12]
    assert (jvp(f, 2.0, 1.0, 3.0, "a", k=2), hvp(f, 2.0, 1.0, 3.0, name="a")) == (18, 0)


def test_the_callers_arguments_are_not_changed():
    def f(x):
        x *= 2
        return x[0] * x[1]

    x = np.array([1.0, 2.0])
    assert (grad(f)(x).tolist(), x.tolist()) == ([8, 4], [1, 2])


@pytest.mark.parametrize("kind", [list, np.array, lambda xs: [Value(x) for x in xs]])
@pytest.mark.parametrize("rows", [1, 3, 7])
def test_a_jacobian_has_a_row_per_output(kind, rows):
    A, x, v = np.arange(rows * 3.0).reshape(rows, 3) / 20, [0.1, -0.2, 0.3], [1.0, 2.0, -4.0]
    expected = np.exp(A @ x)[:, None] * A

    def f(x):
        return list(np.exp(A @ x))

    got = plain(jacobian(f)(kind(x)))
    assert type(got) is (np.ndarray if kind is np.array else list)
    assert np.array(got) == pytest.approx(expected, rel=1e-14)
    assert plain(jvp(f, kind(x), v)) == pytest.approx(expected @ v, rel=1e-13)


def test_outputs_that_are_inputs_constants_or_repeats():
    def f(p):
        product = p[0] * p[1]
        return [p[1], 7.0, product, product, Value(1.0)]

    assert jacobian(f)([2, 3]) == [[0, 1], [0, 0], [3, 2], [3, 2], [0, 0]]
    assert [row[:2] for row in jacobian(f)([2, 3, 0, 0, 0])] == jacobian(f)([2, 3])


def test_hessian_and_hvp():
    x, v = np.array([0.3, -1.2, 2.0, 0.7]), np.array([1.0, 0.5, -2.0, 3.0])
    assert hessian(rosenbrock)(x) == pytest.approx(optimize.rosen_hess(x), rel=1e-14)
    assert jacobian(grad(rosenbrock))(x) == pytest.approx(optimize.rosen_hess(x), rel=1e-14)
    assert hvp(rosenbrock, x, v) == pytest.approx(optimize.rosen_hess_prod(x, v), rel=1e-14)


def test_a_vector_is_matched_to_a_dict_by_its_keys():
    assert hvp(lambda p: p["a"] ** 2 * p["b"], {"a": 1, "b": 2}, {"b": 0, "a": 1}) == {
        "a": 4,
        "b": 2,
    }


def test_a_result_that_ignores_an_argument_has_slope_zero():
    assert grad(lambda x: 5)(1.0) == grad(grad(lambda x: 2 * x))(1.0) == jvp(lambda x: 5, 1, 1) == 0
    assert grad(lambda x, y: x, (0, 1))(1.0, [2.0]) == (1, [0])
    assert hessian(lambda p: 3.0)([1, 2]) == [[0, 0], [0, 0]]
    assert hvp(sum, [1, 2], [3, 4]) == [0, 0]


# Python's own control flow


def test_if_while_and_recursion():
    def heron(a):
        old, new = a + 1, a
        while new != old:
            old, new = new, (new + a / new) / 2
        return new

    def power(x, n):
        return 1 if n == 0 else x * power(x, n - 1)

    assert (grad(heron)(4.0), grad(grad(heron))(4.0)) == pytest.approx((1 / 4, -1 / 32))
    assert grad(power)(2.0, 5) == 80
    assert [grad(lambda x: x * x if x > 0 else -x)(x) for x in (3, -3)] == [6, -1]


def test_equality_is_identity_again_after_an_error():
    with pytest.raises(KeyError):
        grad(lambda x: {}[x])(1.0)
    assert Value(1) != Value(1)


# Nesting


def test_an_inner_derivative_is_not_confused_with_an_outer_one():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: grad(lambda y: x * y)(1.0))(2.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert grad(lambda x: jvp(lambda y: y * y, 3.0, x))(5.0) == 6
    assert grad(lambda x: hvp(lambda y: y**4, x, x))(2.0) == 144
    assert grad(lambda x: hessian(lambda y: y**4)(x))(2.0) == 48
    assert grad(lambda x: value_and_grad(lambda y: x * y * y)(3.0)[0])(2.0) == 9


def test_any_order():
    f = np.sin
    for _ in range(8):
        f = grad(f)
    assert f(0.7) == math.sin(0.7)


def test_jacobians_nest():
    def determinant(p):
        (a, b), (c, d) = jacobian(polar)(p)
        return a * d - b * c  # which is the radius

    assert grad(determinant)([2.0, 0.7]) == pytest.approx([1, 0], abs=1e-15)


def test_one_value_passed_twice_has_two_partials():
    v = Value(3.0)
    assert plain(grad(lambda x, y: x * y * y, (0, 1))(v, v)) == (9, 18)
    assert plain(grad(lambda x, y: x * y * y)(v, v)) == 9
    assert plain(grad(lambda x, y: y * y)(v, v)) == 0


def test_results_are_values_only_if_they_depend_on_one_of_the_callers():
    w = Value(3.0)
    assert type(grad(lambda x: x * Value(3.0))(2.0)) is float
    for slope in (grad(lambda x: w * x * x)(1.0), grad(lambda x: x * x)(w)):
        assert (type(slope), slope.data, w.grad) == (Value, 6, 0)
        slope.backward()
        assert w.grad == 2
        w.grad = 0


def test_a_nested_gradient_is_that_of_the_forward_pass():
    w = Value(3.0)

    def f(x):
        y = (w * x) ** 2
        w.data = 100
        return y

    slope = grad(f)(1.0)
    slope.backward()
    assert (slope.data, w.grad) == (18, 12)


def test_a_gradient_inside_a_loss_reaches_the_weights():
    model = nn.MLP(1, [3, 1], activation=tanh, init=nn.uniform(1), seed=0)

    def loss():  # of the equation u'' + u' + u = 0
        return sum((grad(grad(model))(t) + grad(model)(t) + model(t)) ** 2 for t in (0.2, 0.9))

    loss().backward()
    for p in model.parameters():
        start, sides = p.data, []
        for p.data in (start + 1e-6, start - 1e-6):
            sides.append(loss().data)
        p.data = start
        assert p.grad == pytest.approx((sides[0] - sides[1]) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("transform", [grad, value_and_grad, jacobian, hessian])
def test_a_value_reached_only_through_the_closure_is_an_error(transform):
    model = nn.MLP(1, [2, 1], seed=0)
    with pytest.raises(ValueError, match=r"closure.*backward\(\)"):
        transform(lambda ps: model([1.0]) ** 2)(model.parameters())


def test_threads_share_a_model():
    model = nn.MLP(2, [6, 1], activation=tanh, seed=0)
    points = [[i / 50, 1 - i / 30] for i in range(100)]

    def derivatives(x):
        return plain([grad(model)(x), hessian(model)(x)])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(derivatives, points))
    finally:
        sys.setswitchinterval(interval)
    assert together == list(map(derivatives, points))
    assert not any(p.grad for p in model.parameters())


# SciPy, with no wrapper


@pytest.mark.parametrize("method", ["trust-exact", "Newton-CG"])
def test_minimize(method):
    A = np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, -1.5]])

    def f(x, pull):
        return np.sum(np.exp(A @ x)) - pull @ x

    best = np.array([0.4, -0.3])
    result = optimize.minimize(
        value_and_grad(f),
        [0, 0],
        (np.exp(A @ best) @ A,),
        method,
        jac=True,
        hess=hessian(f),
        tol=1e-10,
    )
    assert result.x == pytest.approx(best, abs=1e-7)


def test_least_squares_gives_the_fit_and_the_jacobian_behind_its_errors():
    def residuals(b, t, *, y):
        return b[0] * np.exp(-b[1] * t) - y

    t = np.linspace(0, 4, 30)
    y = 2.5 * np.exp(-1.3 * t)
    fit = optimize.least_squares(
        residuals, [1, 1], jacobian(residuals), args=(t,), kwargs={"y": y}, gtol=1e-14
    )
    assert fit.x == pytest.approx([2.5, 1.3], rel=1e-10)
    assert fit.jac == pytest.approx(np.column_stack([y / 2.5, -t * y]), rel=1e-9)


def test_minimize_in_one_variable():
    result = optimize.minimize(value_and_grad(lambda x: (x - 3) ** 2), 0.0, jac=True)
    assert result.x == pytest.approx([3])


def test_root():
    def f(p):
        return np.subtract(polar(p), [3, 4])

    assert optimize.root(f, [4, 1], jac=jacobian(f)).x == pytest.approx([5, math.atan2(4, 3)])


# Cost, counted in lines of Python run and in nodes made


def lines_run(job):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    outside = sys.gettrace()
    sys.settrace(trace)
    try:
        job()
    finally:
        sys.settrace(outside)
    return count


def tall(p, n):
    return [p[0] * (p[1] * t + p[2]).sin() + p[3] * t + p[4] for t in range(n)]


def wide(xs):
    return [sum((x * k).sin() for x in xs) for k in range(5)]


def running(x, n):
    return [x := x.sin() for _ in range(n)]


@pytest.mark.parametrize(
    "job",
    [
        lambda n: jacobian(tall)([1.0] * 5, n),
        lambda n: jacobian(tall)([Value(1.0)] * 5, n),
        lambda n: jacobian(wide)([1.0] * n),
        lambda n: jacobian(wide)([Value(1.0)] * n),
        lambda n: jacobian(running)(1.0, n),
        lambda n: grad(rosenbrock)(np.ones(n)),
        lambda n: hvp(rosenbrock, np.ones(n), np.ones(n)),
    ],
)
def test_ten_times_the_size_is_ten_times_the_work(job):
    assert lines_run(lambda: job(300)) < 11 * lines_run(lambda: job(30))


def test_a_gradient_or_hvp_is_a_small_multiple_of_one_evaluation():
    x = np.linspace(0, 1, 100)
    once = lines_run(lambda: rosenbrock(np.array([Value(v) for v in x])))
    assert lines_run(lambda: grad(rosenbrock)(x)) < 3 * once
    assert lines_run(lambda: hvp(rosenbrock, x, x)) < 12 * once


def test_the_history_of_a_closed_over_value_is_not_swept():
    def cost(depth):
        w = running(Value(1.0), depth)[-1]
        return lines_run(lambda: grad(lambda x: w * x)(1.0))

    assert cost(1000) == cost(1)


def test_plain_first_derivatives_build_no_second_graph():
    def births(job):
        began = clock.now()
        job()
        return clock.now() - began

    x = [0.5] * 50
    for transform, f in [
        (grad, lambda xs: sum(wide(xs))),
        (jacobian, wide),
        (jacobian, lambda p: tall(p, 99)),
    ]:
        once = births(lambda f=f: f([Value(v) for v in x]))
        assert births(lambda f=f, transform=transform: transform(f)(x)) <= once + 2


# Bad input


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: grad(polar)([1, 2]), TypeError, "list of 2 numbers. Use jacobian"),
        (lambda: hessian(np.exp)(np.ones(2)), TypeError, r"shape \(2,\). Use jacobian"),
        (lambda: grad(lambda x: [x])(1), TypeError, "list of 1 number. Use jacobian"),
        (lambda: grad(abs, 1)(1.0), ValueError, "argument 1, but the call has 1"),
        (lambda: grad(lambda x: x)(x=1.0), ValueError, "by position"),
        (lambda: grad(max, (0, -2))(1, 2), ValueError, "twice"),
        (lambda: grad(abs, 1.5), TypeError, "whole number"),
        (lambda: grad(Value(1.0)), TypeError, r"grad\(f\)\(x\)"),
        (lambda: grad(sum)([1, "2"]), TypeError, r"Argument 0\[1\].*float\(\)"),
        (lambda: grad(sum)(np.array(["1"])), TypeError, r"Argument 0\[0\].*float\(\)"),
        (lambda: grad(abs)(1j), TypeError, "real and imaginary"),
        (lambda: grad(sum)(np.array([1j])), TypeError, "real and imaginary"),
        (lambda: grad(sum)(np.ma.array([1, 2], mask=[0, 1])), TypeError, r"0\[1\].*missing"),
        (lambda: grad(sum)(range(3)), TypeError, "Make it a list"),
        (lambda: grad(lambda x: None)(1.0), TypeError, "return statement"),
        (lambda: grad(math.exp)(1.0), TypeError, r"micrograd\.exp"),
        (lambda: jvp(sum, [1, 2], [1]), ValueError, "list of 2 numbers, but got a list of 1"),
    ],
)
def test_bad_input_gets_the_fix(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
