"""Each slope in the table of ops passes as it is, and fails by name when made 0.01% wrong."""

import itertools

import pytest

from micrograd.core.op import TABLE, Op
from micrograd.testing import GradientError, check_gradients, reach

NUMBERS = (0.3, 0.7, 0.4)  # inside nearly every op's domain
SWITCHES = (0.0, 1.0)  # for the inputs that have no slope: conditions and indices


def sloped_inputs(op):
    found = op.partials(*NUMBERS[: op.arity or 3], 0.5)
    return [i for i, slope in enumerate(found) if slope is not None]


def open_point(op, position):
    """A point where that input's gate is open."""
    sloped = sloped_inputs(op)
    inside = [1 + x for x in NUMBERS] if op.name == "acosh" else NUMBERS
    for numbers in itertools.permutations(inside, op.arity or 3):
        choices = [[x] if i in sloped else SWITCHES for i, x in enumerate(numbers)]
        for point in itertools.product(*choices):
            is_open = not op.gates or op.gates(*point)[position]
            if is_open and op.partials(*point, op(*point))[position]:
                return point
    pytest.fail(f"Input {position} of {op.name} has a slope of 0 at every point tried")


def scaled(op, position, factor):
    """A copy of the op with one slope scaled. Unlike + and * themselves, it is never inlined."""

    def partials(*args):
        return [s * factor if i == position else s for i, s in enumerate(op.partials(*args))]

    return Op(op.name, op.forward, partials, arity=op.arity, gates=op.gates, rescue=op.rescue)


def of_one_input(op, point, position):
    return lambda x: op(*point[:position], x, *point[position + 1 :])


CASES = [(name, i) for name, op in TABLE.items() for i in sloped_inputs(op)]


@pytest.mark.parametrize(("name", "position"), CASES)
def test_a_slightly_wrong_rule_is_caught_and_named(name, position):
    point = open_point(TABLE[name], position)

    def check(factor, order=1):
        f = of_one_input(scaled(TABLE[name], position, factor), point, position)
        check_gradients(f, point[position], order=order)

    check(1.0, order=3)
    for factor in 1.0001, 0.9999:
        with pytest.raises(GradientError, match=rf"rule of {name}\(.* for input {position} "):
            check(factor)


def test_the_checker_knows_the_shape_of_every_op():
    assert [name for name, op in TABLE.items() if reach.is_opaque(op)] == [], "See reach.py"
