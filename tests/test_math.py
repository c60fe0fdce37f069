"""`micrograd.math`, and a Value's roundings and remainders: one answer on every path.

test_ops.py holds each op to mpmath. Here the standard `math` says what a value must be, and mpmath
checks the slopes of the functions that are made of several ops.
"""

import copy
import functools
import itertools
import math as standard
import operator
import pickle
import random
from decimal import Decimal
from fractions import Fraction
from math import inf, nan

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from micrograd import TraceError, Value, compile, grad, hessian, math, plain, value_and_grad
from micrograd.core import special
from micrograd.derivatives.trees import flatten

NAMES = [name for name in dir(standard) if not name.startswith("_")]
SIZES = [0.0, 5e-324, 1e-200, 1e-9, 0.3, 0.49999999999999994, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 8.0,
         27.0, 170.5, 720.0, 1000.0, 1e15, 2.0**52 + 1, 1e200, 1.7e308, inf]  # fmt: skip
FEWER = [0.0, 1e-200, 0.1, 1.0, 2.0, 3.0, 7.0, 1e17, 1.7e308, inf]


def signed(sizes):
    return [*sizes, *[-x for x in sizes], nan]


POINTS = {
    1: [(x,) for x in signed(SIZES)],
    2: list(itertools.product(signed(FEWER), repeat=2)),
    3: list(itertools.product([0.0, -1e-200, 3.0, -4.0, 12.0, 1e200, inf, nan], repeat=3)),
}

# Formulas in x, y and z, with the names of a `math`. These must keep every bit.
EXACT = [
    "copysign(x, y)", "copysign(x, -2)", "copysign(3, x)", "degrees(x)", "radians(x)", "fabs(x)",
    "fmod(x, y)", "fmod(x, 2)", "remainder(x, y)", "remainder(x, 2)", "modf(x)", "sqrt(x)",
    "isfinite(x)", "isinf(x)", "isnan(x)", "isclose(x, y)", "isclose(x, y, rel_tol=0.5)",
    "isclose(x, y, abs_tol=1)", "isclose(1, 2, abs_tol=fabs(x) + 0.0)", "prod([x, 2, y])",
    "ldexp(x, 3)", "ldexp(x, -1075)", "ldexp(x, 2090)", "ldexp(x, -10**30)", "fsum([x, y, z])",
    "x % y", "x % 2", "7 % x", "divmod(x, y)[1]", "frexp(x)", "ulp(x)", "nextafter(x, y)",
    "nextafter(x, 0)", "nextafter(x, inf)", "nextafter(1, x)",
]  # fmt: skip
WHOLE = [
    "floor(x)", "ceil(x)", "trunc(x)", "round(x)", "x // y", "x // 0.1", "7 // x",
    "divmod(x, y)[0]", "ldexp(3, floor(x))",
]  # fmt: skip
ROUNDED = [
    "acos(x)", "acosh(x)", "asin(x)", "asinh(x)", "atan(x)", "atan2(x, y)", "atanh(x)", "cbrt(x)",
    "cos(x)", "cosh(x)", "dist([x, 1], (y, 2))", "dist([x, y, z], [0, 0, 0])", "erf(x)", "erfc(x)",
    "exp(x)", "exp2(x)", "expm1(x)", "fma(x, 0.7, y)", "gamma(x)", "hypot(x)", "hypot(x, y)",
    "hypot(x, y, z)", "lgamma(x)", "log(x)", "log(x, y)", "log(8, x)", "log10(x)", "log1p(x)",
    "log2(x)", "pow(x, y)", "pow(x, 3)", "pow(2, x)", "sin(x)", "sinh(x)",
    "sumprod([x, 2], [0.7, y])", "tan(x)", "tanh(x)",
]  # fmt: skip
REFUSED = ["comb(x, 2)", "factorial(x)", "gcd(x, 2)", "isqrt(x)", "lcm(x, 2)", "perm(x)"]


def head(formula):
    return formula.partition("(")[0]


def in_this_python(formulas):
    return [f for f in formulas if head(f) in NAMES or head(f) not in math._ON_VALUES]


def function(formula, module):
    """The formula as a function of a list, and the length of that list."""
    variables = [v for v in "xyz" if v in __builtins__["compile"](formula, "", "eval").co_names]
    f = eval(f"lambda {', '.join(variables)}: {formula}", {n: getattr(module, n) for n in NAMES})
    return lambda p: flatten(f(*p), "result")[0], len(variables)


def outcome(f, *args, **options):
    try:
        return f(*args, **options)
    except Exception as error:
        return error


def under_grad(f, point):
    found = []
    grad(lambda p: found.append(plain(f(p))) or p[0])(list(point))
    return found[0]


def on_every_path(f, points):
    program = compile(f, [2.0] * len(points[0]))
    return {
        "eager": [plain(f([Value(x) for x in p])) for p in points],
        "grad": [under_grad(f, p) for p in points],
        "call": [program(list(p)) for p in points],
        "map": program.map(points),
    }


def assert_same_bits(got, wanted, points, path):
    for point, a, b in zip(points, got, wanted, strict=True):
        assert [repr(float(x)) for x in a] == [repr(float(x)) for x in b], (path, point)


def assert_close(got, wanted, rtol=1e-12, path=""):
    got, wanted = np.array(got, float), np.array(wanted, float)
    assert_allclose(got, wanted, rtol=rtol, atol=1e-321, err_msg=path)  # subnormals are coarser


@pytest.fixture(params=["host", "baseline"])
def cpu(request, monkeypatch):
    monkeypatch.setenv("MICROGRAD_CPU", request.param)


# On plain numbers


def test_it_has_the_standard_names():
    names = {}
    exec("from micrograd.math import *", names)
    assert sorted(names.keys() - {"__builtins__"}) == NAMES
    for name in NAMES:
        ours, theirs = names[name], getattr(standard, name)
        assert ours.__doc__ == theirs.__doc__ if callable(theirs) else ours is theirs
    assert pickle.loads(pickle.dumps(math.sin)) is math.sin


def test_every_function_has_a_formula_here():
    functions = {name for name in NAMES if callable(getattr(standard, name))}
    assert functions <= set(map(head, EXACT + WHOLE + ROUNDED + REFUSED))


@pytest.mark.parametrize("name", [name for name in NAMES if callable(getattr(standard, name))])
def test_plain_arguments_give_the_standard_result_or_exception(name):
    things = [0, -0.0, 3, -2.5, 800.0, inf, nan, True, Fraction(1, 3), Decimal(2), np.float32(0.1),
              1j, None, "2", [], [1, 2.5], (10**400, 3)]  # fmt: skip
    calls = [(), (10**400,), (1, 2.0, 3), *zip(things), *itertools.product(things, repeat=2)]
    for args, options in [*[(args, {}) for args in calls], ((1, 2), {"abs_tol": 1})]:
        got, wanted = (outcome(getattr(m, name), *args, **options) for m in (math, standard))
        assert (type(got), repr(got)) == (type(wanted), repr(wanted)), args


# On Values


@pytest.mark.parametrize("formula", in_this_python(EXACT + WHOLE + ROUNDED))
@pytest.mark.long
def test_one_value_on_every_path(formula):
    (ours, count), (theirs, _) = function(formula, math), function(formula, standard)
    answers = [(p, outcome(theirs, p)) for p in POINTS[count]]
    points, wanted = zip(*[(p, y) for p, y in answers if type(y) is list], strict=True)
    assert len(points) > 6
    for path, got in on_every_path(ours, points).items():
        if formula in EXACT:
            assert_same_bits(got, wanted, points, path)
        else:
            assert_close(got, wanted, 0 if formula in WHOLE else 1e-12, path)


BEYOND = {
    "log2(x)": {-0.0: -inf, -1.0: nan},
    "log10(x)": {0.0: -inf, -inf: nan},
    "acosh(x)": {0.5: nan, -2.0: nan},
    "atanh(x)": {1.0: inf, -1.0: -inf, 2.0: nan},
    "sin(x)": {inf: nan, -inf: nan},
    "cos(x)": {inf: nan},
    "gamma(x)": {0.0: inf, -5e-324: -inf, 172.0: inf, -1.0: nan, -1e200: nan, -inf: nan},
    "gamma(-x)": {0.0: -inf},
    "lgamma(x)": {0.0: inf, -3.0: inf, -1e200: inf, 1.7e308: inf},
    "x % 0": {1.0: nan, 0.0: nan},
    "x // 0": {1.0: nan},
    "fmod(x, 2)": {inf: nan},
    "remainder(1, x)": {0.0: nan},
    "fsum([x, -x, 1])": {inf: nan},
    "fsum([x, x])": {1.7e308: inf},
    "ldexp(x, 5000)": {-1.0: -inf},
}


@pytest.mark.parametrize("formula", BEYOND)
@pytest.mark.long
def test_where_the_standard_one_raises_a_value_is_inf_or_nan(formula):
    points, wanted = list(zip(BEYOND[formula])), list(zip(BEYOND[formula].values()))
    assert all(isinstance(outcome(function(formula, math)[0], p), Exception) for p in points)
    for path, got in on_every_path(function(formula, math)[0], points).items():
        assert_same_bits(got, wanted, points, path)


@pytest.mark.parametrize("formula", REFUSED)
def test_functions_of_ints_are_refused(formula):
    f, _ = function(formula, math)
    with pytest.raises(TypeError, match="would drop the gradient"):
        f([Value(4.0)])
    with pytest.raises(TraceError, match="plain number"):
        compile(f, [4.0])


def test_mistakes_are_still_errors():
    v = Value(2.0)
    with pytest.raises(ValueError, match="non-negative"):
        math.isclose(v, 2, rel_tol=-1)
    with pytest.raises(ValueError, match="shorter"):
        math.dist([v, 1], [0])
    with pytest.raises(TypeError, match="integer"):
        math.ldexp(v, 0.5)
    with pytest.raises(TypeError, match="real number"):
        math.atan2(v, "1")
    with pytest.raises(TypeError, match="once for each step"):
        math.nextafter(v, 0, steps=2)


BY_POWERS_OF_TWO = [2.0**n * x for n in range(-1074, 1024, 9) for x in (1 - 2**-53, 1, 1 + 2**-52)]


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(
    ("formula", "numbers"),
    [
        ("log10(x)", [10.0**n for n in range(-307, 309)]),
        ("log2(x)", [2.0**n for n in range(-1074, 1024, 7)]),
        ("hypot(3 * x, 4 * x, 12 * x)", [1.0, 7.0, 2.0**-1000, 2.0**1000]),
        ("gamma(x)", [float(n) for n in range(1, 24)]),
        ("erfc(x)", [0.0]),
        ("frexp(x)[0]", BY_POWERS_OF_TWO),
        ("ulp(x)", BY_POWERS_OF_TWO),
        ("nextafter(x, 0)", BY_POWERS_OF_TWO),
        ("fsum(x for _ in range(10))", [0.1, 0.7]),
        ("fsum([1e100, x, -1e100, x])", [1.0, 1e-30]),
    ],
)
@pytest.mark.long
def test_round_answers_stay_round(formula, numbers):
    """So that floor(log10(x)) counts digits, for instance."""
    ours, theirs = (eval(f"lambda x: {formula}", dict(vars(m))) for m in (math, standard))
    points, wanted = list(zip(numbers)), [[theirs(x)] for x in numbers]
    for path, got in on_every_path(lambda p: [ours(*p)], points).items():
        assert_same_bits(got, wanted, points, path)


def test_fsum_of_values_is_exact():
    rng = random.Random(0)
    lists = [[1e100, 1.0, -1e100, 1e-100, 1e50, -1.0, -1e50], [1e16, 1.0, 1e-16], [-0.0]]
    for _ in range(50):
        xs = [rng.gauss(0, 1) * 10.0 ** rng.randint(-99, 99) for _ in range(20)]
        lists.append(rng.sample([*xs, *[-x for x in xs if abs(x) > 1]], 20) + xs)
    for xs in lists:
        assert repr(math.fsum(map(Value, xs)).data) == repr(standard.fsum(xs))
        assert value_and_grad(math.fsum)(xs) == (standard.fsum(xs), [1.0] * len(xs))


def test_fma_rounds_once():
    rng = random.Random(0)
    pairs = [(rng.uniform(-9, 9), 10 ** rng.uniform(-99, 99)) for _ in range(100)]
    points = [(x, y, z) for x, y in pairs for z in (-x * y, y)]
    wanted = [[float(Fraction(x) * Fraction(y) + Fraction(z))] for x, y, z in points]
    for path, got in on_every_path(lambda p: [math._ON_VALUES["fma"](*p)], points).items():
        assert_same_bits(got, wanted, points, path)


def test_tests_of_numpys_numbers_add_up_as_pythons_booleans_do():
    def f(p):
        return p[0] * (
            (math.isnan(p[1]) + math.isnan(p[2])) + (math.isinf(p[3]) + math.isinf(p[4]))
        )

    point = np.array([1.0, nan, nan, inf, inf])
    assert f(point) == grad(f)(point)[0] == compile(f, point)(point) == 4


def test_int_cuts_towards_zero_on_every_path():
    points = [(x,) for (x,) in POINTS[1] if abs(x) < inf]
    for path, got in on_every_path(lambda p: [int(p[0])], points).items():
        assert_close(got, [[int(x)] for (x,) in points], 0, path)


def test_roundings_of_a_value_are_plain_ints():
    v = Value(-2.5)
    wholes = [int(v), round(v), math.floor(v), math.ceil(v), math.trunc(v)]
    assert repr([*wholes, v // 2, round(Value(2.675), 2)]) == "[-2, -2, -3, -2, -2, -2.0, 2.67]"


# Slopes

SMOOTH = {
    "copysign(x, y)": lambda x, y: abs(x) * mp.sign(y),
    "degrees(x)": mp.degrees,
    "radians(x)": mp.radians,
    "dist([x, y, 1], [z, 2, x])": lambda x, y, z: mp.norm([x - z, y - 2, 1 - x]),
    "exp2(x)": lambda x: 2**x,
    "fma(x, y, z)": lambda x, y, z: x * y + z,
    "fmod(x, y)": lambda x, y: x - y * int(x / y),
    "frexp(x)[0] * x": lambda x: x * x / 2 ** (mp.floor(mp.log(abs(x), 2)) + 1),
    "nextafter(x, y) * y + ulp(x)": lambda x, y: x * y,
    "fsum([x * y, 1e30, z * z, -1e30])": lambda x, y, z: x * y + z * z,
    "hypot(x, y, z)": lambda *xs: mp.norm(xs),
    "ldexp(x, -3)": lambda x: x / 8,
    "log(x * x, y * y)": lambda x, y: mp.log(x * x, y * y),
    "log2(x * x) + log10(y * y)": lambda x, y: mp.log(x * x, 2) + mp.log10(y * y),
    "modf(x)[0] * modf(x)[1]": lambda x: (x - int(x)) * int(x),
    "pow(x * x, y)": lambda x, y: (x * x) ** y,
    "prod([x, y, z], start=x)": lambda x, y, z: x * x * y * z,
    "remainder(x, y)": lambda x, y: x - y * mp.nint(x / y),
    "sumprod([x, y], [z, x])": lambda x, y, z: x * z + y * x,
    "x % y * x + x // y": lambda x, y: (x - y * mp.floor(x / y)) * x + mp.floor(x / y),
    "round(x) * x * x": lambda x: mp.nint(x) * x * x,
    "gamma(x) + lgamma(y)": lambda x, y: mp.gamma(x) + mp.log(abs(mp.gamma(y))),
    "asinh(x) + erfc(y) + atanh(z / 9)": lambda x, y, z: mp.asinh(x) + mp.erfc(y) + mp.atanh(z / 9),
}


@pytest.mark.parametrize("formula", in_this_python(SMOOTH))
@pytest.mark.long
def test_two_derivatives_against_mpmath(formula):
    f, count = function(formula, math)
    inputs, rng = range(count), random.Random(0)
    points = [[rng.uniform(-6, 6) for _ in inputs] for _ in range(9)]
    orders = [wrt for order in range(3) for wrt in itertools.product(inputs, repeat=order)]

    def exact(point, wrt):
        with mp.workdps(60):
            return mp.chop(mp.diff(SMOOTH[formula], point, [wrt.count(i) for i in inputs]), 1e-40)

    def scalar(p):
        return f(p)[0]

    def derivatives(p):
        return flatten([value_and_grad(scalar)(p), hessian(scalar)(p)], "result")[0]

    wanted = [[exact(point, wrt) for wrt in orders] for point in points]
    program = compile(derivatives, points[0])
    assert_close([derivatives(p) for p in points], wanted)
    assert_close([program(p) for p in points], wanted)
    assert_close(program.map(points), wanted)


def test_no_false_kinks():
    for f in (math.fmod, math.remainder, operator.mod, lambda x, _: math.modf(x)[0]):
        assert grad(f)(0.0, 2.0) == grad(f)(-0.0, 2.0) == 1.0
    curvature = hessian(lambda p: math.hypot(*p))([0.0, 0.0, 2.0])
    assert curvature == [[0.5, 0, 0], [0, 0.5, 0], [0, 0, 0]]
    assert grad(lambda p: math.hypot(*p))([0.0, 0.0, 0.0]) == [0, 0, 0]


def test_digamma_at_its_poles():
    f = value_and_grad(special.digamma)
    points, wanted = [(0.0,), (-0.0,), (-3.0,), (-inf,), (inf,)], [(-inf, inf), (inf, inf)]
    wanted += [(nan, nan), (nan, nan), (inf, 0.0)]
    for path, got in on_every_path(lambda p: list(f(*p)), points).items():
        assert_same_bits(got, wanted, points, path)


@pytest.mark.parametrize("order", [1, 2, 5, 12])
def test_polygamma_of_any_order(order):
    op = special.derivative(special.digamma, special._polygamma, order)
    points = list(zip([1e-9, 0.3, 7.0, 40.0, 1e9, -0.5, -20.8]))
    assert pickle.loads(pickle.dumps(op)) is copy.deepcopy(op) is op
    with mp.workdps(40):
        wanted = [[mp.psi(order, x)] for (x,) in points]
    for path, got in on_every_path(lambda p: [op(*p)], points).items():
        assert_close(got, wanted, path=path)


def test_the_cube_root_for_python_3_10():
    assert [special._cbrt(float(n**3)) for n in range(-300, 300)] == list(range(-300, 300))
    points = POINTS[1]
    assert_close([special._cbrt(x) for (x,) in points], np.cbrt(points).ravel(), rtol=3e-16)


# The compiler's own formulas


@functools.cache
def mixed_lanes(name):
    """Shuffled, so that numbers which take a rare branch share vectors with ones that do not."""
    rng = random.Random(0)
    if name in ("sin", "cos"):
        numbers = [n * standard.pi / 2 for n in (1, 2, 3, 4, 29, 1000, 204551, 636619, 636620)]
        numbers += [1e6, 1e6 + 1e-9, 1e22, 1.7e308, *[10 ** rng.uniform(-9, 9) for _ in range(200)]]
        numbers += [-x for x in numbers]
    else:
        numbers = [n + s * 10 ** rng.uniform(-15, -1) for n in (1, 2) for s in (1, -1) * 20]
        numbers += [n + gap for n in (1, 2, 8) for gap in (-0.0201, -0.0199, 0, 0.0199, 0.0201)]
        numbers += [5e-324, 1e-305, 1e305, *[10 ** rng.uniform(-9, 9) for _ in range(200)]]
        numbers += [rng.uniform(-30, 30) for _ in range(100)]
    rng.shuffle(numbers)
    exact = (lambda x: mp.loggamma(x).real) if name == "lgamma" else getattr(mp, name)
    with mp.workdps(30):
        return numbers, [float(exact(x)) for x in numbers]


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(
    ("name", "rtol"), [("sin", 1e-15), ("cos", 1e-15), ("lgamma", 1e-12), ("digamma", 1e-12)]
)
@pytest.mark.long
def test_compiled_formulas_against_mpmath(name, rtol):
    f, (numbers, wanted) = getattr(math, name, special.digamma), mixed_lanes(name)
    program = compile(lambda x: f(x), 0.5)
    assert_close([program(x) for x in numbers], wanted, rtol)
    assert_close(program.map(numbers), wanted, rtol)
    side_by_side = compile(lambda xs: [f(x) for x in xs], numbers)
    assert_close(side_by_side(numbers), wanted, rtol)


@pytest.mark.usefixtures("cpu")
def test_compiled_divmod_and_round_keep_every_bit():
    def f(p):
        return [*divmod(*p), special.nearest(p[0] / 2)]

    rng = random.Random(0)
    points = [(rng.uniform(-1, 1) * 10 ** rng.uniform(13, 17), rng.random()) for _ in range(200)]
    points += [(float(n), m) for n in range(-9, 10) for m in (0.1, -0.1, 3.0)]
    assert_same_bits(compile(f, [1.0, 1.0]).map(points), map(f, points), points, "map")


# PyTorch


@pytest.mark.parametrize(
    "name", ["floor", "nearest", "floor_divide", "modulo", "log2", "log10", "asinh", "acosh",
             "atanh", "cbrt", "erfc", "gamma", "lgamma", "digamma", "ndtr", "log_ndtr", "sinc"],
)  # fmt: skip
@pytest.mark.long
def test_the_export_to_pytorch_at_the_corners(name):
    torch = pytest.importorskip("torch")
    from micrograd import nn

    op = getattr(special, name)

    class Model(nn.Module):
        def __call__(self, p):
            return op(*p)

    points = POINTS[op.arity]
    x = torch.tensor(points, dtype=torch.float64, requires_grad=True)
    y = nn.to_torch(Model(), [2.0] * op.arity)(x).ravel()
    wanted = [op(*p) for p in points]
    assert_close(y.tolist(), wanted)
    assert [repr(a) for a in y.tolist() if a == 0] == [repr(b) for b in wanted if b == 0]
    if not op.is_flat:
        y.sum().backward()
        assert_close(x.grad.tolist(), [grad(Model())(list(p)) for p in points])
