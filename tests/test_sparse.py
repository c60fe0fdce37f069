"""`jacobian` and `hessian` with `sparse=True`."""

import pickle

import numpy as np
import pytest
from scipy import optimize, sparse

import micrograd
from micrograd import Value, grad, hessian, jacobian, relu, sin, sqrt, where
from micrograd.core.clock import now

POINT = np.random.default_rng(0).normal(size=12)


def chain(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def arrow(x):
    return [sum(sin(v) for v in x), *[x[0] * v for v in x], 3.0, x[2], x[2]]


def steered(x):
    position = speed = 0.0
    for push in x:
        position, speed = position + 0.1 * speed, speed + 0.1 * (push - sin(position))
    return [position, *[v * v for v in x]]


def gated(x):
    return [sqrt(relu(v)) + where(v > 0, sqrt(v), x[0]) * relu(x[1]) for v in x]


def branching(x):
    return [x[i - 1] * x[i] if x[i] > 0 else x[i - 2] for i in range(len(x))]


def looping(x):
    y = x[0]
    while y < 10:
        y = y + x[1] ** 2 + 1
    return [y, x[3] * x[4]]


@pytest.mark.parametrize("f", [chain, arrow, steered, gated, branching, looping])
def test_it_is_the_dense_matrix_eagerly_and_compiled(f):
    def loss(x):
        return sum(y * y for y in np.ravel(f(x)))

    for derive, g in (jacobian, f), (hessian, loss):
        wanted = np.atleast_2d(derive(g)(POINT))
        for path in derive(g, sparse=True), micrograd.compile(derive(g, sparse=True), -POINT):
            found = path(POINT)
            assert type(found) is sparse.csr_array
            found.check_format()
            np.testing.assert_allclose(found.toarray(), wanted, 1e-12, 1e-13)


def test_only_what_can_be_nonzero_is_stored():
    for path in hessian(chain, sparse=True), micrograd.compile(hessian(chain, sparse=True), POINT):
        assert path(POINT).nnz == 3 * 12 - 2


@pytest.mark.parametrize("derivative", [(jacobian, arrow), (jacobian, steered), (hessian, chain)])
def test_the_work_grows_with_the_nonzeros(derivative):
    def nodes_made(n):
        def inside(scale):
            began = now()
            derivative[0](derivative[1], sparse=True)([scale * 0.1] * n)
            return (now() - began) * scale

        return grad(inside)(1.0)

    assert nodes_made(1000) < 12 * nodes_made(100)


def test_the_zeros_of_a_plain_matrix_are_not_stored():
    f = jacobian(lambda x: (np.eye(12) + np.eye(12, k=1)) @ x**2 + 0 * x[0], sparse=True)
    assert f(0 * POINT).nnz == micrograd.compile(f, POINT)(POINT).nnz == 23


def test_it_goes_straight_into_least_squares():
    def residuals(x):
        return np.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x])

    program = micrograd.compile(jacobian(residuals, sparse=True), np.zeros(200))
    fit = optimize.least_squares(residuals, np.zeros(200), program, loss="soft_l1")
    np.testing.assert_allclose(fit.x, 1, 1e-6)


def test_each_result_has_its_own_arrays_and_programs_pickle():
    program = micrograd.compile(jacobian(gated, sparse=True), POINT)
    wanted = program(POINT).toarray()
    program(POINT).eliminate_zeros()
    for twin in program, pickle.loads(pickle.dumps(program)):
        assert (twin(POINT).toarray() == wanted).all()


def test_several_arguments_and_weights():
    weight = Value(3.0)
    f = jacobian(lambda a, b: [weight * a, b["y"] * a], (0, 1), sparse=True)
    program = micrograd.compile(f, 1.0, {"x": 0.0, "y": 0.0})
    weight.data = 4.0
    for path in f, program:
        assert path(2.0, {"x": 1.0, "y": 5.0}).toarray().tolist() == [[4, 0, 0], [5, 0, 2]]


def test_inside_grad_it_keeps_its_gradient_or_says_what_to_write():
    inner = hessian(chain, sparse=True)
    wanted = grad(lambda x: hessian(chain)(x).sum())(POINT)
    np.testing.assert_allclose(grad(lambda x: inner(x).toarray().sum())(POINT), wanted)
    for use in (lambda x: inner(x).sum(), lambda x: (inner(x) @ x)[0]):
        with pytest.raises(TypeError, match="toarray"):
            grad(use)(POINT)
    with pytest.raises(TypeError, match="each row"):
        micrograd.compile(inner, POINT).map([POINT])
