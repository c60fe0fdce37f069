"""`np.linalg` on Values, against NumPy on numbers: eagerly, compiled, and as blocks."""

import pickle

import numpy as np
import pytest
from numpy.linalg import LinAlgError

import micrograd
from micrograd import Value, grad, hessian, jacobian, jvp, value_and_grad

la = np.linalg
POINT, OTHER = np.array([0.3, -1.2, 2.5]), np.array([-2.0, 0.4, 0.1])


def matrix(x, rows, columns=None):
    parts = np.random.default_rng(rows).normal(size=(4, rows, columns or rows))
    return parts[0] + x[0] * parts[1] + np.sin(x[1]) * parts[2] + x[2] * x[0] * parts[3]


def positive(x, n):
    a = matrix(x, n)
    return a @ a.T + n * np.eye(n)


def stack(x, n):
    return np.stack([positive(x, n), positive(-x, n)])


CASES = {
    "solve": lambda x, n: la.solve(matrix(x, n), matrix(x, n)[0]),
    "solve for columns": lambda x, n: la.solve(matrix(x, n), matrix(x, n, 2)),
    "solve a plain matrix": lambda x, n: la.solve(matrix(POINT, n), matrix(x, n)[0]),
    "solve a stack": lambda x, n: la.solve(stack(x, n), np.ones(n)),
    "solve a triangle": lambda x, n: la.solve(la.cholesky(positive(x, n)), np.ones(n)),
    "solve its transpose": lambda x, n: la.solve(la.cholesky(positive(x, n)).T, np.ones(n)),
    "inv": lambda x, n: la.inv(matrix(x, n)),
    "det": lambda x, n: la.det(matrix(x, n) / n**0.5),
    "slogdet": lambda x, n: np.stack(la.slogdet(matrix(x, n))),
    "logabsdet of a stack": lambda x, n: la.slogdet(stack(x, n)).logabsdet,
    "cholesky": lambda x, n: la.cholesky(positive(x, n)),
    "cholesky reads one half": lambda x, n: la.cholesky(matrix(x, n) + 30 * np.eye(n)),
    "upper cholesky": lambda x, n: la.cholesky(matrix(x, n) + 30 * np.eye(n), upper=True),
    "product": lambda x, n: la.matmul(matrix(x, n), matrix(x, n, n + 1)),
    "dot": lambda x, n: np.dot(matrix(x, n)[0], np.dot(matrix(x, n), np.ones((n, n)))),
    "power": lambda x, n: la.matrix_power(positive(x, n) / n, -2),
}
SMALL = {
    "qr": lambda x, n: np.hstack(la.qr(matrix(x, n))),
    "tall qr": lambda x, n: np.vstack(la.qr(matrix(x, n + 2, n))),
    "wide qr": lambda x, n: np.hstack(la.qr(matrix(x, n, n + 2))),
    "complete qr": lambda x, n: np.hstack(la.qr(matrix(x, n + 2, n), "complete")),
    "qr of a triangle": lambda x, n: la.qr(np.triu(matrix(x, n)), "r"),
    "lstsq": lambda x, n: np.hstack(la.lstsq(matrix(x, n + 2, n), matrix(x, n + 2)[0])[:2]),
    "wide lstsq": lambda x, n: la.lstsq(matrix(x, n, n + 2), matrix(x, n, 2))[0],
    "plain lstsq": lambda x, n: la.lstsq(np.ones((n + 1, 2)), matrix(x, n + 1)[0])[0],
    "pinv": lambda x, n: la.pinv(matrix(x, n + 2, n)),
    "multi_dot": lambda x, n: la.multi_dot([matrix(x, n), matrix(x, n, 2), matrix(x, 2)]),
    "norms of vectors": lambda x, n: np.stack(
        [la.norm(matrix(x, n), p, axis=0) for p in (None, 0, 1, 2, 3, -1, np.inf, -np.inf)]
    ),
    "norms of matrices": lambda x, n: np.stack(
        [la.norm(matrix(x, n, 3), p) for p in (None, "fro", 1, -1, np.inf, -np.inf)]
    ),
    "norm that keeps its axes": lambda x, n: la.norm(stack(x, n), 1, (2, 0), keepdims=True),
}


def differences(f, x, h=1e-4):
    def slope(d):
        return (8 * (f(x + d) - f(x - d)) - (f(x + 2 * d) - f(x - 2 * d))) / (12 * h)

    return np.stack([slope(d) for d in h * np.eye(len(x))], axis=-1)


def assert_close(ours, theirs, tolerance):
    np.testing.assert_allclose(ours, theirs, 0, tolerance * max(1e-3, np.abs(theirs).max()))


def summed(case, n):
    shape = np.shape(case(POINT, n))
    weights = np.random.default_rng(0).normal(size=shape)

    def f(x):
        result = case(x, n)
        assert np.shape(result) == shape
        return np.sum(result * weights)

    return f


@pytest.mark.parametrize("n", [1, 3, 5])
@pytest.mark.parametrize("name", CASES | SMALL)
@pytest.mark.long
def test_a_small_matrix_is_right_on_every_path(name, n):
    f = summed((CASES | SMALL)[name], n)
    program = micrograd.compile(value_and_grad(f), OTHER)
    mapped = program.map(np.stack([POINT, OTHER]))
    for value, slopes in value_and_grad(f)(POINT), program(POINT), [x[0] for x in mapped]:
        assert_close(value, f(POINT), 1e-10)
        assert_close(slopes, differences(f, POINT), 1e-6)
    assert_close(hessian(f)(POINT), differences(grad(f), POINT), 1e-6)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.long
def test_a_large_matrix_is_right_compiled(name):
    f = summed(CASES[name], 17)
    value, slopes = micrograd.compile(value_and_grad(f), OTHER)(POINT)
    assert_close(value, f(POINT), 1e-10)
    assert_close(slopes, grad(f)(POINT), 1e-9)
    assert_close(slopes, differences(f, POINT, 1e-5), 1e-5)


TIMES = np.linspace(0, 10, 40)


def likelihood(p, times=TIMES):
    gaps = (times[:, None] - times) ** 2
    k = np.exp(p[0]) * np.exp(-0.5 * gaps / p[1] ** 2) + p[2] * np.eye(len(times))
    lower = la.cholesky(k)
    a = la.solve(lower.T, la.solve(lower, np.sin(times)))
    return -0.5 * np.sin(times) @ a - np.log(np.diag(lower)).sum()


@pytest.mark.long
def test_a_large_matrix_is_one_node_in_the_program():
    program = micrograd.compile(grad(likelihood), POINT)
    assert len(program._code.traced.graph.custom) == 2
    rows = np.stack([POINT, POINT / 2])
    wanted = [grad(likelihood)(row) for row in rows]
    assert_close(program.map(rows), wanted, 1e-10)
    assert_close(pickle.loads(pickle.dumps(program))(POINT), wanted[0], 1e-10)
    assert_close(micrograd.compile(lambda p: 2 * program(p), POINT)(POINT), 2 * wanted[0], 1e-10)


@pytest.mark.parametrize("name", ["solve", "slogdet", "cholesky", "product"])
@pytest.mark.long
def test_blocks_go_forwards_and_to_second_order(name):
    def f(x):
        return np.ravel(CASES[name](x, 16))[:20]

    for derivative in jacobian(f), hessian(summed(CASES[name], 16)), lambda x: jvp(f, x, OTHER):
        assert_close(micrograd.compile(derivative, OTHER)(POINT), derivative(POINT), 1e-9)


@pytest.mark.parametrize("n", [2, 20])
@pytest.mark.parametrize("f", [la.inv, la.cholesky, lambda a: la.solve(a, np.ones(len(a)))])
@pytest.mark.long
def test_a_singular_matrix_raises_as_in_numpy(f, n):
    def g(x):
        return f(np.ones((n, n)) + x * np.eye(n)).sum()

    program = micrograd.compile(grad(g), 0.0)
    for path in g, grad(g), program, lambda x: program.map([1.0, x]):
        with pytest.raises(LinAlgError, match=r"Singular|not positive definite"):
            path(0.0)
    assert program(1.0) == pytest.approx(grad(g)(1.0))

    def guarded(x):
        return g(x) if x > 0 else 3 * x

    assert micrograd.compile(grad(guarded), 1.0)(0.0) == grad(guarded)(0.0) == 3


@pytest.mark.parametrize("n", [2, 3, 5, 20])
def test_the_determinant_of_a_singular_matrix_is_0_and_its_slope_is_never_wrong(n):
    def f(x):
        return la.det(np.diag([0.0] + [2.0] * (n - 1)) + x * np.eye(n)[0])

    for path in value_and_grad(f), micrograd.compile(value_and_grad(f), 1.0):
        value, slope = path(0.0)
        assert value == 0
        assert slope == 2 ** (n - 1) if n <= 3 else np.isnan(slope)


def test_a_small_solve_works_inside_a_long_loop():
    def f(x):
        state = x
        for _ in range(300):
            state = la.solve(np.eye(3) + 0.01 * np.outer(x, state), state)
        return state[0]

    assert_close(micrograd.compile(grad(f), OTHER)(POINT), grad(f)(POINT), 1e-10)


def surprise(x):
    a = positive(x, 16)
    return la.solve(a, matrix(x, 16)[0])[0] + la.slogdet(a).logabsdet


def test_eager_slopes_of_a_large_matrix_need_no_elimination(monkeypatch):
    monkeypatch.delattr("micrograd.arrays.factors.eliminate")
    value, slopes = value_and_grad(surprise)(POINT)
    assert_close(value, surprise(POINT), 1e-14)
    assert_close(slopes, differences(surprise, POINT), 1e-8)
    assert_close(jvp(surprise, POINT, OTHER), slopes @ OTHER, 1e-12)


@pytest.mark.long
def test_eager_second_derivatives_of_a_large_matrix_are_right_however_they_are_asked_for():
    def f(t):
        return surprise(POINT + t * OTHER)

    wanted = differences(lambda t: grad(f)(t[0]), np.zeros(1))[0]
    passed, closed_over = Value(0.0), Value(0.0)
    grad(f)(passed).backward()
    grad(lambda t: f(t + closed_over))(0.0).backward()
    integral = micrograd.primitive(lambda t: 0.0, lambda t, out: (f(t),))
    third = grad(hessian(integral))(0.0)
    for found in hessian(f)(0.0), grad(grad(f))(0.0), passed.grad, closed_over.grad, third:
        assert_close(found, wanted, 1e-7)


def test_the_plain_zeros_of_a_large_matrix_keep_an_infinite_slope_apart():
    def f(x):
        zeros = np.zeros((9, 9))
        a = np.block([[positive(POINT, 9) + x[0], zeros], [zeros, np.eye(9) + np.sqrt(x[1])]])
        return la.solve(a, np.ones(18))[0]

    assert grad(f)(np.array([1.0, 0.0]))[1] == 0


def test_data_that_changes_between_calls_is_read_again():
    data = matrix(POINT, 100, 3)
    slopes = grad(lambda w: np.sum(data @ w))
    for _ in range(2):
        assert_close(slopes(POINT), data.sum(0), 1e-12)
        data[7, 1] += 1


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: la.inv(matrix(x, 2, 3)), LinAlgError, "square"),
        (lambda x: la.solve(matrix(x, 2), x), ValueError, "do not fit"),
        (lambda x: la.norm(matrix(x, 2), 2), TypeError, "matrix norm 2"),
        (lambda x: la.lstsq(matrix(x, 3), x)[3][0], TypeError, "singular values"),
        (lambda x: la.lstsq(np.eye(3, 2) * (x[:2] - 0.3), x)[0][0], LinAlgError, "full rank"),
    ],
)
def test_what_does_not_work_says_so(f, error, words):
    with pytest.raises(error, match=words):
        grad(f)(POINT)
    with pytest.raises(error, match=words):
        micrograd.compile(grad(f), OTHER)(POINT)
