"""Dataclasses as arguments and results."""

import pickle
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import micrograd
from micrograd import Value, grad, hessian, plain


@dataclass(frozen=True, slots=True)
class Spring:
    stiffness: float
    length: float = 1.0
    coils: int = 2
    name: str = "steel"

    def __post_init__(self):
        assert self.stiffness > 0

    def energy(self):
        return -sum(self.stiffness * self.length**2 for _ in range(self.coils))


@dataclass
class Frame:
    spring: Spring
    loads: np.ndarray


def slopes(record):
    return record.stiffness, record.length, record.coils, record.name


def test_the_gradient_has_the_form_of_the_argument():
    program = micrograd.compile(grad(Spring.energy), Spring(1.0))
    for path in grad(Spring.energy), program, pickle.loads(pickle.dumps(program)):
        assert slopes(path(Spring(3, 2.0))) == (-8, -24, 2, "steel")
    assert hessian(Spring.energy)(Spring(3.0, 2.0)) == [[0, -8], [-8, -12]]
    assert plain(Spring(Value(3.0))) == Spring(3.0)


def test_they_nest_and_may_be_changed_and_returned():
    def loaded(frame):
        if frame.loads[0] > 0:
            frame.loads = frame.loads * frame.spring.length
        return frame

    program = micrograd.compile(loaded, Frame(Spring(1.0), np.zeros(2)))
    result = program(Frame(Spring(3.0, 2.0), np.array([1.0, 2.0])))
    assert (result.spring, result.loads.tolist()) == (Spring(3.0, 2.0), [2, 4])


def test_map_takes_rows_a_frame_or_columns_and_gives_columns():
    program = micrograd.compile(grad(Spring.energy), Spring(1.0))
    table = pd.DataFrame({"length": [2.0, 1.0], "stiffness": [3.0, 1.0]})
    for rows in [Spring(3.0, 2.0), Spring(1.0)], table:
        assert program.map(rows).length.tolist() == [-24, -4]
    assert program.map(program.map(table)).stiffness.tolist() == [-2 * 24**2, -2 * 4**2]


def test_a_program_refuses_other_settings():
    program = micrograd.compile(Spring.energy, Spring(1.0))
    for other in Spring(1.0, coils=3), (1.0, 1.0):
        with pytest.raises(ValueError, match=r"compiled for Spring\(.*coils=2"):
            program(other)


def test_a_field_that_was_worked_out_is_refused():
    @dataclass
    class Disc:
        radius: float
        area: float = field(init=False)

        def __post_init__(self):
            self.area = 3 * self.radius**2

    with pytest.raises(TypeError, match=r"Disc\.area.*@property"):
        grad(lambda disc: disc.area)(Disc(2.0))
    assert micrograd.compile(Disc, 1.0)(2.0).area == 12
