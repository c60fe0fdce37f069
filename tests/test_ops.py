"""Every op in the table against mpmath, from the value to the third derivative."""

import functools
import itertools
import math
import operator
import sys

import mpmath as mp
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from micrograd import Value, grad, ops
from micrograd.core import graph
from micrograd.core.op import TABLE
from micrograd.derivatives import sweeps


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def ndtr(x):
    return mp.ncdf(max(-1e9, min(x, 1e9)))


def mills_ratio(t):
    """ndtr(-t) over the density. Far out, where mpmath overflows, a short series is exact."""
    if t < 1e7:
        return ndtr(-t) / mp.npdf(t)
    return mp.fsum((-1) ** k * mp.fac2(2 * k - 1) / t ** (2 * k + 1) for k in range(9))


def log_ndtr(x):
    if x > 0:
        return mp.log1p(-ndtr(-x))
    return mp.log(mills_ratio(-x) / mp.sqrt(2 * mp.pi)) - x * x / 2


# The textbook formula of each op. mpmath has digits and range to spare, so these need no care.
FORMULAS = {
    **{name: getattr(mp, name) for name in [
        "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh",
        "cosh", "tanh", "erf", "hypot", "atan2", "log10", "asinh", "acosh", "atanh", "gamma",
        "digamma",
    ]},
    "erfc": lambda x: mp.erfc(max(-1e9, min(x, 1e9))),  # further out, mpmath overflows
    "ndtr": ndtr,
    "log_ndtr": log_ndtr,
    "log_ndtr_slope": lambda x: 1 / mills_ratio(-x) if x < 0 else mp.npdf(min(x, 1e9)) / ndtr(x),
    "sinc": mp.sincpi,
    "fsum": lambda *xs: mp.fsum(xs),
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "lgamma": lambda x: mp.loggamma(x).real,
    "modulo": lambda x, m: x - m * mp.floor(x / m),
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x / y,
    "power": mp.power,
    "fixed_power": mp.power,
    "negative": lambda x: -x,
    "identity": lambda x: x,
    "abs": abs,
    "sigmoid": sigmoid,
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "relu": lambda x: max(x, 0),
    "maximum": max,
    "minimum": min,
    "tanh_slope": lambda x: mp.sech(x) ** 2,
    "sigmoid_slope": lambda x: sigmoid(x) * sigmoid(-x),
    "one_minus_square": lambda x: 1 - x * x,
    "direction": lambda x, y: x / mp.hypot(x, y),
    "total": lambda *xs: mp.fsum(xs),
    "logsumexp": lambda *xs: mp.log(mp.fsum(map(mp.exp, xs))),
    "dot": lambda bias, w, x: bias + w * x,
    "where": lambda condition, a, b: a if condition else b,
    "take": lambda index, *xs: xs[int(index)],
    "chain": lambda live, gradient, slope: gradient * slope if live else 0,
}  # fmt: skip

# Inputs that have no slope, by op: their position, and the numbers to try there.
SETTINGS = {
    "where": (0, [0.0, 1.0]),
    "take": (0, [0.0, 1.0]),
    "chain": (0, [0.0, 1.0]),
    "fixed_power": (1, [-1500.0, -3.0, -0.5, 0.0, 1e-5, 0.3, 0.5, 1.0, 2.0, 3.0, 7.5, 1500.0]),
}

GAMMAS = ("gamma", "lgamma", "digamma")

SIZES = [5e-324, 1e-300, 1e-160, 1e-20, 1e-8, 0.01, 0.3, 1 - 1e-9, 1.0, 1 + 1e-9, 2.5, 6.0, 19.0,
         26.0, 45.0, 350.0, 709.0, 740.0, 1e8, 1e20, 1e100, 1e160, 1e300, 1.7e308]  # fmt: skip
WIDE = [0.0, *SIZES, *[-x for x in SIZES]]
FEW = [0.0, 1e-60, 1e-9, 0.3, 1.7, 4.0, 1e9, 1e60, -1e-60, -0.7, -3.0, -1e60]


def test_every_op_has_a_formula_here_or_no_slope():
    for name in TABLE.keys() - FORMULAS.keys():
        count = TABLE[name].arity or 2
        assert list(TABLE[name].partials(*[0.5] * count, 0.5)) == [None] * count, name


def points(name):
    if name in SETTINGS:
        place, settings = SETTINGS[name]
        rest = [(x,) for x in WIDE] if place else itertools.product(FEW[::3], repeat=2)
        return [(*p[:place], s, *p[place:]) for p in rest for s in settings]
    if name == "acosh":
        return [(x,) for x in (1 + 2**-52, 1.001, *SIZES)]
    if name in GAMMAS:  # by the roots and the poles, and where one formula hands over to another
        places = (1, 2, 8, -1, -6, 1.4616321449683622)
        near = [n + gap for n in places for gap in (-0.021, -0.019, 0, 1e-11, 0.019, 0.021)]
        return [(x,) for x in (*WIDE, *near, 171.5, -0.5, -100.5, -169.3, -1e9 - 0.5)]
    if "ndtr" in name:
        joins = [-x + gap for x in (2, 30) for gap in (-1e-9, 0, 1e-9)]
        subnormal = [-38.4, 38.4] if name != "log_ndtr_slope" else []  # its third is a fourth
        return [(x,) for x in (*WIDE, *joins, *subnormal, -9.0, -37.4, 37.4)]
    if name == "sinc":
        joins = [n / 8 + gap for n in range(4, 9) for gap in (-1e-9, 0)]
        return [(x,) for x in (*WIDE, *joins, 3 - 1e-13, 1e9 + 0.3, 1e15 + 0.5, 2.0**52 + 1)]
    if name == "dot":
        return list(itertools.product(FEW[::3], repeat=3))
    if name == "logsumexp":
        pairs = itertools.product([-800.0, -45.0, 0.0, 1e-9, 0.3, 2.0, 30.0, 801.0], repeat=2)
        return [*pairs, *itertools.combinations([0.3, -45.0, 30.0, 2.0, -800.0], 3)]
    if name == "power":
        return list(itertools.product(FEW, [0.0, 1e-60, 1e-9, 0.3, 1.0, 1.7, 2.0, -1e-9, -0.7]))
    return [(x,) for x in WIDE] if TABLE[name].arity == 1 else list(itertools.product(FEW, FEW))


def is_smooth(name, point):
    """Kinks, poles and the edges of domains follow conventions: see test_edge_values.py."""
    x, y = point[0], point[-1]
    if name in ("power", "fixed_power"):
        return x > 0 or (x < 0 and name == "fixed_power" and y % 1 == 0)
    return {
        "log": x > 0, "sqrt": x > 0, "log1p": x > -1, "asin": abs(x) < 1, "acos": abs(x) < 1,
        "abs": x != 0, "relu": x != 0, "maximum": x != y, "minimum": x != y, "divide": y != 0,
        "hypot": x or y, "direction": x or y, "atan2": x or y > 0,
        "log2": x > 0, "log10": x > 0, "acosh": x > 1, "atanh": abs(x) < 1, "cbrt": x != 0,
        "modulo": y and x % y, **dict.fromkeys(GAMMAS, x > 0 or x % 1),
    }.get(name, True)  # fmt: skip


def exact_derivatives(name, point):
    """A function from the inputs to differentiate by, such as (0, 0, 1), to that derivative.

    It takes finite differences, with enough bits to resolve the smallest float after four.
    """
    smallest = min((mp.mag(x) for x in point if x), default=0)
    sizes = [mp.mag(x) if x else 4 * min(smallest, 0) - 1200 for x in point]
    fineness = 120 + (max(0, sizes[-1]) if "power" in name else 0)  # a high power bends sharply
    fineness += abs(sizes[0] - sizes[-1]) if name == "modulo" else 0  # so that no step spans a jump
    fineness += 2 * max(0, sizes[0]) if name == "sinc" else 0  # its bend at a root is tiny
    steps = [mp.ldexp(1, min(size, 0) - fineness) for size in sizes]
    bits = 1200 + 4 * (fineness - min(0, *sizes)) + 2 * max(0, *sizes)
    if name in GAMMAS:  # they are slow with so many, and their poles at 0 cancel nothing
        bits = 600 + 4 * max(0, *sizes)

    @functools.cache
    def difference(wrt, moves):
        if not wrt:
            return FORMULAS[name](*[x + steps[i] * moves.count(i) for i, x in enumerate(point)])
        ahead = tuple(sorted((*moves, wrt[0])))
        return (difference(wrt[1:], ahead) - difference(wrt[1:], moves)) / steps[wrt[0]]

    def derivative(wrt):
        with mp.workprec(bits):
            return difference(tuple(sorted(wrt)), ())

    return derivative


def derivative(name, point, wrt):
    f = TABLE[name]
    for i in wrt:
        f = grad(f, i)
    return f(*point)


def agrees(got, exact, slack=0):
    """To a relative 1e-12. Floats below the smallest normal one are spaced as it is."""
    if abs(exact) > sys.float_info.max:
        return got == mp.sign(exact) * math.inf
    return abs(got - exact) <= 1e-12 * max(abs(exact), sys.float_info.min) + slack


def moving_inputs(name, point):
    return [i for i in range(len(point)) if name not in SETTINGS or i != SETTINGS[name][0]]


def cancellation(name, point, exact, wrt):
    """How far a derivative that is a cancelling sum moves when an input moves by a few ulps."""
    if len(wrt) < 2 or name not in ("atan2", "direction", "hypot", "logsumexp", "ndtr"):
        return 0
    scales = [max(abs(x), name == "logsumexp") for x in point]  # an ulp of exp(x), there
    return 1e-15 * sum(abs(exact((*wrt, i))) * scale for i, scale in enumerate(scales))


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.long
def test_value_and_three_derivatives(name):
    smooth = [point for point in points(name) if is_smooth(name, point)]
    assert len(smooth) > 15
    for point in smooth:
        exact = exact_derivatives(name, point)
        for order in range(4):
            for wrt in itertools.product(moving_inputs(name, point), repeat=order):
                got, slack = derivative(name, point, wrt), cancellation(name, point, exact, wrt)
                assert agrees(got, exact(wrt), slack), (point, wrt, got, mp.nstr(exact(wrt), 17))


ANYWHERE = st.builds(
    math.ldexp, st.floats(-1, 1, exclude_min=True, exclude_max=True), st.integers(-1074, 1024)
)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | ANYWHERE | st.floats(-750, 750)


@pytest.mark.parametrize("name", sorted(FORMULAS.keys() - {"where", "take", "chain", "dot"}))
@given(x=NUMBERS, y=NUMBERS)
@pytest.mark.long
def test_value_and_slopes_by_backward_across_the_float_range(name, x, y):
    point = (x,) if TABLE[name].arity == 1 else (x, y)
    if not is_smooth(name, point):
        point = tuple(abs(v) % 1 or 0.25 * (i + 1) for i, v in enumerate(point))
    assume(is_smooth(name, point))
    leaves = [Value(v) for v in point]
    out = TABLE[name](*leaves)
    out.backward()
    exact = exact_derivatives(name, point)
    assert out.data == TABLE[name](*point)
    cancelled = max(point) if name == "logsumexp" else 0  # it adds this to a logarithm
    assert agrees(out.data, exact(()), slack=1e-15 * abs(cancelled))
    for i in moving_inputs(name, point):
        assert agrees(leaves[i].grad, exact((i,)))


@pytest.mark.parametrize("op", [ops.add, ops.multiply])
@given(x=st.floats(), y=st.floats())
def test_the_inlined_ops_are_those_of_the_table(op, x, y):
    expected = [op.forward(x, y), *(0.0 + slope for slope in op.partials(x, y, op.forward(x, y)))]
    spelled = operator.add if op is ops.add else operator.mul
    for build in (spelled, op):
        a, b = Value(x), Value(y)
        out = build(a, b)
        assert graph.operation(out) is op
        out.backward()
        pulled = sweeps.pull([out], out)
        assert repr([out.data, a.grad, b.grad]) == repr(expected)
        assert repr([out.data, pulled[graph.birth(a)], pulled[graph.birth(b)]]) == repr(expected)
        assert repr([graph.result(out), *(0.0 + s for s in graph.slopes(out))]) == repr(expected)


@given(st.floats())
def test_the_sigmoid_of_engine_py_is_that_of_the_table(x):
    found = []
    for build in (Value.sigmoid, ops.sigmoid):
        out = build(leaf := Value(x))
        out.backward()
        found.append(repr([out.data, leaf.grad]))
    assert found == [repr([ops.sigmoid(x), grad(ops.sigmoid)(x)])] * 2
