"""What must hold for the engine on any graph, tried on random ones."""

import pickle
from itertools import product

import mpmath
from hypothesis import HealthCheck, assume, given, reject, settings
from hypothesis import strategies as st
from mpmath import mp

import micrograd as mg
from micrograd import Value
from micrograd.core import corners, graph
from micrograd.testing import Undecided, check_gradients, strategies

EPSILON = 2.0**-52
# Up to half of all random points lie outside some op's domain.
picky = settings(suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much])


@st.composite
def cases(draw, count=1, arity=None, numbers=None, **options):
    """Functions of one list, followed by a point."""
    arity = arity or draw(st.integers(1, 3))
    fs = [OfList(draw(strategies.expressions(arity, **options))) for _ in range(count)]
    return *fs, [draw(strategies.numbers() if numbers is None else numbers) for _ in range(arity)]


class OfList:
    def __init__(self, expression):
        self.expression = expression

    def __call__(self, xs):
        return self.expression(*xs)

    def __repr__(self):
        return repr(self.expression)


def nodes(f, point):
    return graph.walk([f([Value(x) for x in point])])


def size(f, point):
    """The sum of |product of slopes| over all paths, which is what a gradient rounds against.

    It rejects a graph so extreme that the order of a product decides whether it overflows.
    """
    leaves = [Value(x) for x in point]
    outputs = f(leaves)
    outputs = [
        y for y in (outputs if isinstance(outputs, list) else [outputs]) if isinstance(y, Value)
    ]
    sums = dict.fromkeys(leaves, 1.0)
    for node in graph.walk(outputs):
        if edges := [(v, slope) for v, slope in graph.edges(node) if v in sums]:
            numbers = [node.data, *[slope for _, slope in edges]]
            assume(all(x == 0 or 1e-30 < abs(x) < 1e30 for x in numbers))
            sums[node] = sum(sums[v] * abs(slope) for v, slope in edges)
    return sum(sums.get(y, 0.0) for y in outputs)


def assert_close(actual, expected, size):
    """The same products, summed in another order."""
    for a, b in zip(actual, expected, strict=True):
        assert abs(a - b) <= 32 * EPSILON * size


def decide(*args, **options):
    try:
        check_gradients(*args, **options)
    except Undecided:
        reject()


@picky
@given(cases(max_ops=6))
def test_two_orders_agree_with_finite_differences(case):
    decide(*case, order=2)


@picky
@given(cases(max_ops=6, numbers=strategies.magnitudes()))
def test_finite_differences_agree_at_any_magnitude(case):
    decide(*case)


@picky
@given(strategies.networks(max_width=3), st.data())
def test_networks_agree_with_finite_differences(network, data):
    weights = data.draw(strategies.points(network.weight_count, -1, 1))
    decide(network, weights, data.draw(strategies.points(network.widths[0])))


MPMATH = vars(mpmath) | {
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)),
    "sinc": mp.sincpi,
    "lgamma": lambda x: mp.loggamma(x).real,
    "total": mp.fsum,
    "dot": lambda ws, xs, bias: bias + mp.fdot(ws, xs),
    "logsumexp": lambda xs: mp.log(mp.fsum(map(mp.exp, xs))),
}


def exact_gradient(expression, point, nudged_line=None):
    """By mpmath's differences. One line's result may be made too large by a rounding error."""
    lines = expression.source.splitlines()
    if nudged_line:
        name = lines[nudged_line].split()[0]
        lines[nudged_line] += f"; {name} += {name} * {EPSILON}"
    f = strategies.Expression(expression.arity, "\n".join(lines)).using(MPMATH)
    with mp.workdps(120):
        xs = list(map(mp.mpf, point))
        return [mp.diff(f, xs, [int(i == j) for j in range(len(xs))]) for i in range(len(xs))]


@picky
@given(cases(max_ops=5, smooth=True, numbers=strategies.magnitudes(0.01, 3)))
def test_gradients_agree_with_mpmath_as_far_as_conditioning_allows(case):
    f, point = case
    scale = size(f, point)
    # At an exact 0, a graph may sit on the tip of hypot or the jump of atan2.
    assume(all(v.data for v in nodes(f, point)))
    exact = exact_gradient(f.expression, point)
    lines = range(1, len(f.expression.source.splitlines()) - 1)
    nudged = [exact_gradient(f.expression, point, line) for line in lines]
    for i, slope in enumerate(mg.grad(f)(point)):
        conditioning = sum(abs(other[i] - exact[i]) for other in nudged)
        assert abs(slope - exact[i]) <= 8 * (conditioning + EPSILON * scale) + 1e-100


@given(cases())
def test_backward_and_grad_give_the_same_bits(case):
    f, point = case
    leaves = [Value(x) for x in point]
    f(leaves).backward()
    assert repr([v.grad + 0.0 for v in leaves]) == repr([g + 0.0 for g in mg.grad(f)(point)])


@picky
@given(cases(2, max_ops=4), strategies.magnitudes(0.1, 10), strategies.magnitudes(0.1, 10))
def test_linearity(case, a, b):
    f, g, point = case

    def mix(xs):
        return a * f(xs) + b * g(xs)

    parts = zip(mg.grad(f)(point), mg.grad(g)(point), strict=True)
    assert_close(mg.grad(mix)(point), [a * df + b * dg for df, dg in parts], size(mix, point))


@picky
@given(cases(2, max_ops=3), strategies.expressions(2, max_ops=3))
def test_the_chain_rule_under_composition(case, outer):
    f, g, point = case

    def composed(xs):
        return outer(f(xs), g(xs))

    inner = [f(point), g(point)]
    # Each part must be finite alone, since a closed gate hides it in the whole.
    size(lambda xs: [f(xs), g(xs)], point)
    size(OfList(outer), inner)
    by_f, by_g = mg.grad(OfList(outer))(inner)
    parts = zip(mg.grad(f)(point), mg.grad(g)(point), strict=True)
    expected = [by_f * df + by_g * dg for df, dg in parts]
    assert_close(mg.grad(composed)(point), expected, size(composed, point))


@picky
@given(cases(arity=3, max_ops=5))
def test_the_hessian_is_symmetric(case):
    f, point = case
    size(f, point)
    # At x = 0, x**y has finite slopes by convention, but no second derivative.
    assume(
        not any(
            graph.operation(v) is corners.power and not graph.arguments(v)[0]
            for v in nodes(f, point)
        )
    )
    scale, rows = size(mg.grad(f), point), mg.hessian(f)(point)
    pairs = list(product(range(3), repeat=2))
    assert_close([rows[i][j] for i, j in pairs], [rows[j][i] for i, j in pairs], scale)


@picky
@given(cases(2, max_ops=4), st.lists(strategies.magnitudes(0.1, 1), min_size=3, max_size=3))
def test_jvp_is_the_jacobian_times_the_vector(case, v):
    f, g, point = case
    v = v[: len(point)]

    def both(xs):
        return [f(xs), g(xs)]

    expected = [mg.dot(row, v) for row in mg.jacobian(both)(point)]
    assert_close(mg.jvp(both, point, v), expected, size(both, point))


@given(cases())
def test_a_pickled_graph_gives_the_same_bits(case):
    f, point = case
    leaves = [Value(x) for x in point]
    original = (f(leaves), leaves)
    copy = pickle.loads(pickle.dumps(original))
    seen = []
    for root, inputs in original, copy:
        root.backward()
        seen.append(repr([root.data, *[v.grad for v in inputs]]))
    assert seen[0] == seen[1]
