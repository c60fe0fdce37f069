"""Compiled programs give what the eager engine gives."""

import itertools
import linecache
import math
import random
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import micrograd as m
from micrograd import Value, compile, grad, hessian, jacobian, nn, value_and_grad, where
from micrograd.compiler.codegen import maths
from micrograd.compiler.plan import layout
from micrograd.compiler.plan.layout import Layout
from micrograd.compiler.plan.schedule import Schedule
from micrograd.compiler.plan.simplify import simplify
from micrograd.core import lists
from micrograd.core.op import TABLE, Trait, names_with
from micrograd.derivatives.trees import flatten
from micrograd.testing import strategies

pytestmark = pytest.mark.usefixtures("cpu")

SIZES = [
    5e-324,
    1e-310,
    1e-200,
    1e-20,
    1e-10,
    1e-5,
    0.3,
    0.5,
    1 - 1e-9,
    1.0,
    1.5,
    math.pi,
    2.0,
    3.0,
]
SIZES += [25.0, 45.0, 360.0, 709.5, 720.0, 745.0, 800.0, 999999.5, 1e10, 1e200, 1.7e308, inf, 0.0]
HARD = [*SIZES, *[-x for x in SIZES], nan]
FEWER = [0.0, -0.0, 1e-200, 0.5, 1.0, -1.0, 2.0, -3.0, 3.0, 49.0, 1e200, inf, -inf, nan]


def flat(result):
    return np.array(flatten(result, "result")[0])


def same(got, wanted, atol=1e-321):
    """To a relative 1e-12. Subnormal numbers have fewer digits than that, hence `atol`."""
    assert_allclose(got, wanted, rtol=1e-12, atol=atol)


def check_everywhere(f, points):
    """Call by call, in lanes, and as a vector of alike nodes."""
    wanted = np.array([flat(f(list(p))) for p in points])
    program = compile(lambda p: list(flatten(f(p), "result")[0]), [0.5] * len(points[0]))
    same([program(list(p)) for p in points], wanted)
    same(program.map(points), wanted)
    some = [list(p) for p in points[:: 1 + len(points) // 120]]
    wide = compile(
        lambda ps: [flatten(f(p), "result")[0] for p in ps * 4], [[0.5] * len(some[0])] * len(some)
    )
    same(wide(some)[: len(some)], wanted[:: 1 + len(points) // 120])


def test_every_op_of_the_table_has_code_or_is_rewritten():
    rewritten = names_with(Trait.COMPOSITE) | {"detach", "total", "any_of"}
    assert set(TABLE) == set(maths.CODE) | rewritten


@pytest.mark.parametrize(
    "name", [n for n, op in TABLE.items() if op.arity in (1, 2) and n != "position"]
)
@pytest.mark.long
def test_each_op_and_its_slopes_at_the_hard_points(name):
    op = TABLE[name]
    rng = random.Random(0)
    if op.arity == 1:
        points = [[x] for x in HARD + [rng.uniform(-30, 30) for _ in range(200)]]
    else:
        points = list(itertools.product(FEWER, repeat=2))
    check_everywhere(value_and_grad(lambda p: op(*p)), points)


@pytest.mark.parametrize("exponent", [0, 0.0, 1.0, 2, 3, 7, -1, -2, 0.5, -0.5, 1.5, -2.5, 0.3, 40])
@pytest.mark.long
def test_constant_powers(exponent):
    check_everywhere(value_and_grad(lambda p: p[0] ** exponent), [[x] for x in HARD])


@pytest.mark.parametrize(
    "f",
    [
        lambda p: m.relu(p[0]).sqrt() + p[1],
        lambda p: where(p[0] > 0, m.sqrt(p[0]), 3 * p[0]) * p[1],
        lambda p: where((p[0] > 0) & (p[1] > 0) | (p[0] == -3), m.log(p[0] * p[1]), p[1]),
        lambda p: m.maximum(m.sqrt(m.relu(p[0])), p[1]),
        lambda p: m.take([m.log(p[0]), p[1] / p[0], p[1]], where(p[0] > 0, 0, 2)),
        lambda p: m.sqrt(p[0]) ** 2 + p[1],
        lambda p: p[0].softplus() - p[0] * p[1].detach(),
        lambda p: (p[0] > 0) * p[1] + m.total(p) - m.dot(p, p, 1.0),
        lambda p: m.logsumexp([p[0], p[1], 0.0]),
        lambda p: 3 ** p[0] / p[1],
    ],
)
@pytest.mark.long
def test_gates_and_list_ops(f):
    check_everywhere(value_and_grad(f), list(itertools.product(FEWER, repeat=2)))


@pytest.mark.parametrize(
    "op", [m.softplus, m.tanh, m.sigmoid, m.log, m.asin, m.atan, m.erf, m.relu]
)
@pytest.mark.long
def test_third_derivatives(op):
    third = grad(grad(grad(op)))
    check_everywhere(lambda p: third(p[0]), [[x] for x in (1e-10, 0.3, -0.9, 25.0, -45.0)])


def test_users_primitives_keep_their_own_slopes():
    cube = m.primitive(lambda x: x**3, lambda x, out: (3 * x * x,), name="cube")
    straight_through = m.primitive(lambda x: where(x > 0, 1.0, 0.0), lambda x, out: (1.0,))
    f = hessian(lambda p: cube(cube(p[0]) + straight_through(p[1])) * p[1])
    check_everywhere(f, [[0.5, 2.0], [-1.5, -1.0]])


def check_as_conditioning_allows(f, point, results):
    """Equal to 1e-12, beyond what moving the point by a few roundings does to the eager result."""
    wanted, rng = flat(f(point)), random.Random(0)
    nearby = [flat(f([x * (1 + rng.uniform(-4e-16, 4e-16)) for x in point])) for _ in range(8)]
    with np.errstate(invalid="ignore"):
        wobble = np.max(np.abs(nearby - wanted), axis=0)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        for got in results:
            equal = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
            assert (equal | (abs(got - wanted) <= 1e-12 * scale + 10 * wobble)).all(), (got, wanted)


@given(strategies.expressions(), st.data())
@pytest.mark.long
def test_random_expressions(expression, data):
    point = data.draw(strategies.points(expression.arity))
    f = value_and_grad(lambda p: expression(*p))
    program = compile(f, [0.5] * expression.arity)
    values, slopes = program.map([point] * 3)
    check_as_conditioning_allows(
        f, point, [flat(program(point)), np.array([values[2], *slopes[2]])]
    )


@settings(max_examples=25)
@given(strategies.networks(max_width=13), st.integers(1, 70), st.integers(0, 99))
@pytest.mark.long
def test_random_networks(network, rows, seed):
    rng = np.random.default_rng(seed)
    weights, xs = rng.normal(size=network.weight_count), rng.normal(size=(rows, network.widths[0]))
    f = value_and_grad(lambda w, x: m.total(network(w, x)))
    program = compile(f, weights, xs[0])
    values, slopes = program.map(weights, xs, shared=0)
    for row in {0, rows - 1}:
        wanted = flat(f(weights, xs[row]))
        same(flat(program(weights, xs[row])), wanted, atol=1e-13)
        same([values[row], *slopes[row]], wanted, atol=1e-13)


class Medley(nn.Module):
    """Random layers of many kinds, as users write them, to reach every kind of step."""

    KINDS = "dense by_hand residual gated softmax norm roll guarded pick tied positive attend scan"

    def __init__(self, kinds, width, seed):
        rng = random.Random(seed)
        self.kinds = kinds
        self.w = [
            [[Value(rng.gauss(0, width**-0.5)) for _ in range(width)] for _ in range(width + 1)]
            for _ in kinds
        ]

    def __call__(self, row):
        index, *x = row
        for kind, (bias, *w) in zip(self.kinds, self.w, strict=True):
            x = getattr(self, kind)(x, w, bias, index)
        return [2 * v for v in x]

    def dense(self, x, w, bias, index):
        return [m.relu(m.dot(r, x, b)) + 0.1 for r, b in zip(w, bias, strict=True)]

    def by_hand(self, x, w, bias, index):
        return [
            m.tanh(b + sum(v * a for a, v in zip(r, x, strict=True)))
            for r, b in zip(w, bias, strict=True)
        ]

    def residual(self, x, w, bias, index):
        return [m.dot(r, x, v) for r, v in zip(w, x, strict=True)]

    def gated(self, x, w, bias, index):
        return [
            m.sigmoid(m.dot([*x, 1.0], [*r, b])) * v for r, v, b in zip(w, x, bias, strict=True)
        ]

    def softmax(self, x, w, bias, index):
        return nn.softmax([v * b for v, b in zip(x, bias, strict=True)])

    def norm(self, x, w, bias, index):
        mean = sum(x) / len(x)
        return [(v - mean) / (m.dot(x, x) + 0.1) ** 0.5 for v in x]

    def roll(self, x, w, bias, index):
        return [m.maximum(x[i - 1] * bias[0], m.sin(x[3 * i % len(x)])) for i in range(len(x))]

    def guarded(self, x, w, bias, index):
        roots = [m.sqrt(v * v + 0.1 - 2 * where(index > 0, 0.0, v * v + 1)) for v in x]
        return [where(index > 0, m.dot(r, roots), v) for r, v in zip(w, x, strict=True)]

    def pick(self, x, w, bias, index):
        return [m.take(r, index) + v * m.take(x, index) for r, v in zip(w, x, strict=True)]

    def tied(self, x, w, bias, index):
        hidden = [m.tanh(m.dot(r, x)) for r in w]
        return [m.dot(column, hidden) for column in zip(*w, strict=True)]

    def positive(self, x, w, bias, index):
        return [m.tanh(m.dot([a * a for a in r], x)) for r in w]

    def attend(self, x, w, bias, index):
        return [m.dot(nn.softmax(x[: i + 1]), w[0][: i + 1]) for i in range(len(x))]

    def scan(self, x, w, bias, index):
        return list(itertools.accumulate(x, lambda h, v: m.cos(h * bias[0] + v)))


medleys = st.builds(
    lambda kinds, width, seed: (kinds, width, seed),
    st.lists(st.sampled_from(Medley.KINDS.split()), min_size=1, max_size=3),
    st.sampled_from([2, 5, 7, 8, 9, 16, 19, 33]),
    st.integers(0, 99),
)


def cases(width, count):
    rng = np.random.default_rng(count)
    return np.column_stack([rng.integers(2, size=count), rng.normal(size=(count, width))])


@settings(max_examples=30)
@given(medleys)
@pytest.mark.long
def test_medleys_called_and_mapped(medley):
    model, X = Medley(*medley), cases(medley[1], 11)
    f = value_and_grad(lambda x: m.logsumexp(model(x)))
    program, wanted = compile(f, X[0]), [flat(m.plain(f(x))) for x in X]
    same([flat(program(x)) for x in X], wanted, atol=1e-13)
    same(np.column_stack(program.map(X)), wanted, atol=1e-13)


@settings(max_examples=40)
@given(medleys, st.sampled_from([1, 3, 8, 13, None]))
@pytest.mark.long
def test_medleys_trained(medley, batch):
    X = cases(medley[1], 21)
    runs = []
    for compiled in (False, True):
        model = Medley(["dense", *medley[0]], *medley[1:])
        optimizer = nn.SGD(model.parameters(), lr=0.01, momentum=0.5)
        options = {"epochs": 2, "batch_size": batch, "seed": 0, "compiled": compiled}
        history = nn.fit(model, X, X[:, 0], loss=nn.cross_entropy, optimizer=optimizer, **options)
        runs.append([*history.loss, *model.state_dict().values()])
    same(runs[1], runs[0], atol=1e-13)


def lotka(p, steps=1500):
    x, y, misfit = 10.0, 5.0, 0.0
    for i in range(steps):
        x, y = x + 0.001 * x * (p[0] - p[1] * y), y + 0.001 * y * (p[2] * x - p[3])
        if i % 7 == 0:
            misfit += (m.maximum(x, 1.0) - math.sin(i)) ** 2
    return misfit


@pytest.mark.long
def test_a_long_chain_is_compiled_as_a_few_pieces():
    point, kernels = [1.1, 0.4, 0.1, 0.4], []
    for steps in (1000, 4000):
        f = value_and_grad(lambda p, steps=steps: lotka(p, steps))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(linecache, "getlines", lambda *_: [])  # with no source, it is unrolled
            program = compile(f, point)
        same(flat(program(point)), flat(f(point)))
        same(np.column_stack(program.map([point] * 9))[8], flat(f(point)))
        schedule = Schedule(simplify(program._code.graph, exact=False)[0], ())
        kernels.append(len(Layout(schedule, 1, 32).tape.kernels))
    assert kernels[1] <= kernels[0] + 4


def test_a_graph_with_no_pattern_runs_from_the_tape(monkeypatch):
    monkeypatch.setattr(layout, "CODE_BUDGET", 300)
    rng = random.Random(0)
    ops = [
        lambda a, b: 0.5 * (a + b),
        lambda a, b: m.tanh(a - b),
        lambda a, b: m.sin(a * b),
        m.maximum,
    ]
    plan = [(rng.choice(ops), rng.randint(1, 3), rng.randint(1, 3)) for _ in range(600)]

    def tangle(p):
        nodes = list(p)
        for op, i, j in plan:
            nodes.append(op(nodes[-i], nodes[-j] + p[i - 1]))
        return m.total(nodes)

    f, point = value_and_grad(tangle), [0.3, -0.2, 0.1]
    program = compile(f, point)
    check_as_conditioning_allows(
        f, point, [flat(program(point)), np.column_stack(program.map([point]))[0]]
    )


def test_a_jacobian_and_a_second_derivative_through_a_network():
    model = nn.MLP(3, [9, 9, 2], activation=m.softplus, seed=0)
    x = [0.1, -0.4, 0.7]
    for f in (jacobian(model), hessian(lambda x: m.relu(model(x)[0] + 9) ** 2)):
        same(compile(f, x)(x), m.plain(f(x)), atol=1e-15)


def test_short_sums_of_many_lengths_keep_their_bits():
    def f(x):
        y = [abs(v) for v in x]
        counts = {2: 9, 3: 4, 5: 7, 16: 8, 17: 8}  # by length: some are spelled out, and some not
        return [m.dot(y[i : i + n], y[2 * i + 1 :][:n]) for n in counts for i in range(counts[n])]

    x = np.random.default_rng(0).normal(size=40).tolist()
    assert compile(f, [1.0] * 40)(x) == f(x)


def test_a_nan_anywhere_in_a_long_maximum_comes_out():
    def f(x):
        return [lists.peak(*x[i : i + 100]) for i in range(5)]

    rows = np.random.default_rng(0).normal(size=(105, 104))
    np.fill_diagonal(rows, nan)
    program, wanted = compile(f, rows[-1].tolist()), [f(row) for row in rows.tolist()]
    np.testing.assert_array_equal([program(row) for row in rows.tolist()], wanted)
    np.testing.assert_array_equal(program.map(rows), wanted)
