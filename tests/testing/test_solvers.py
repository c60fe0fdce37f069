"""A wrong slope from a solver's steps or a shortcut gets advice, and the advice mends it."""

import pytest

from micrograd import expm1, implicit, plain
from micrograd.testing import GradientError, check_gradients


def bisection(a):
    low, high = 0.0, a
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (low, middle) if middle**3 + middle > a else (middle, high)
    return low


def newton(a):
    x = 2.0  # the root, when a is 10
    while abs(x**3 + x - a) > 1e-12:
        x -= (x**3 + x - a) / (3 * x * x + 1)
    return x


def shortcut(x):
    if x == 0:
        return 1.0
    return expm1(x) / x


@pytest.mark.parametrize(
    ("f", "point", "line", "slope"),
    [
        (bisection, 10.0, "middle > a", "0.07692307"),
        (newton, 10.0, "while abs", "0.07692307"),
        (shortcut, 0.0, "if x == 0", "0.5"),
    ],
)
def test_the_message_gives_the_line_the_fixes_and_the_page(f, point, line, slope):
    with pytest.raises(GradientError) as caught:
        check_gradients(f, point)
    _, _, measured, where, _, solver, special, page = str(caught.value).splitlines()
    assert slope in measured and line in where
    assert "micrograd.implicit(residual, solution)" in solver and "1 + x / 2" in special
    assert page == 'See "Solvers and shortcuts" in docs/numerics.md.'


def test_a_solver_on_plain_numbers_is_sent_to_implicit_too():
    with pytest.raises(GradientError, match=r"no gradient behind it.*micrograd\.implicit"):
        check_gradients(lambda a: newton(plain(a)), 7.0)


@pytest.mark.parametrize("solve", [bisection, newton])
def test_the_advice_for_a_solver_works(solve):
    check_gradients(lambda a: implicit(lambda x: x**3 + x - a, solve(a)), 10.0)


def test_the_advice_for_a_shortcut_works():
    check_gradients(lambda x: 1 + x / 2 if x == 0 else expm1(x) / x, 0.0)
