"""Programs made up by Hypothesis: compiled equals eager, or a TraceError has the line."""

import itertools
import runpy
from collections import Counter
from textwrap import indent

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

import micrograd
from micrograd import TraceError

PRELUDE = """\
from micrograd import math

class Box:
    def __init__(self, level):
        self.level, self.past = level, [0.1, 0.2]

    def push(self, amount):
        if amount < 0.013:
            return self.level
        self.past[0], self.level = self.level, 0.5 * (self.level + amount)
        return amount

def clip(u, most):
    if u > most + 0.017:
        return most
    return u if u > -0.53 else 0.5 * u

def f(x):
    a, b, c, n = x[0], x[1], 0.3, 0
    short, other = [x[0], 0.2, x[-1]], [0.4, x[1], -0.3]
    long = [0.05 * k * x[k % len(x)] for k in range(20)]
    table, box = {"p": x[1], "q": 0.7}, Box(x[-1])

    def shift(u):
        nonlocal c
        if u > c + 0.019:
            c = 0.5 * (c + u)
        return c

"""
ENDING = """
    rest = box.level + box.past[0] + table["p"] + 2 * table["q"] + 0.001 * n
    return a + 2 * b + 3 * c + rest + sum(k * u for k, u in enumerate(short + other + long))
"""
PLACES = ["a", "b", "c", "a", "b", "short[0]", "other[2]", "long[3]", "box.level", 'table["p"]']


class Writer:
    """Numbers stay between -1 and 1, and comparisons are offset so that rounding decides none."""

    def __init__(self, draw):
        self.draw, self.counters, self.names = draw, [], map("i{}".format, itertools.count())
        self.turns = 1

    def pick(self, *options):
        return self.draw(st.sampled_from(options))

    def fill(self, depth, *templates):
        parts = {"E": self.number, "T": self.truth, "P": self.place, "I": self.index}
        return "".join(parts[c](depth - 1) if c in parts else c for c in self.pick(*templates))

    def index(self, depth):
        return self.pick("n", "int(4.1 * a + 0.03)", "(1 if b > 0.11 else 2)", *self.counters * 2)

    def place(self, depth):
        return self.fill(depth, *PLACES, "short[I % 3]", "long[I % 20]", "long[I]")

    def number(self, depth):
        if depth <= 0:
            return self.fill(0, "P", "P", "P", "x[0]", "x[-1]", "x[I % len(x)]", "0.6", "-0.35")
        return self.fill(
            depth,
            *("P", "(E * E)", "(0.5 * (E - E))", "(0.5 * (E + 0.9))", "math.cos(E)"),
            *("(E if T else E)", "max(E, 0.9 * E + 0.07)", "clip(E, E)", "shift(E)", "box.push(E)"),
            *("(sum(u * E for u in short) / 3)", "min(u + 0.01 * k for k, u in enumerate(other))"),
            "(math.sqrt(b) if b > 0.021 else E)",
        )

    def truth(self, depth):
        if depth <= 0:
            counted = [f"{name} % 3 == 1" for name in self.counters]
            return self.fill(
                0, "E < E + 0.137", "E > 0.071", "-0.41 < E <= 0.43", "n > 1", *counted
            )
        both = ("(T and T)", "(T or T)", "(not T)", "any(u > E + 0.23 for u in short)")
        return self.fill(depth, "T", "E < 0.29", *both)

    def block(self, depth):
        lines = [self.statement(depth) for _ in range(self.pick(1, 2, 3))]
        return indent("\n".join(lines), "    ")

    def statement(self, depth):
        kind = self.pick("set", "set", "other", *["if", "jump", "loop", "loop"] * (depth > 0))
        if kind == "set":
            return self.fill(self.pick(1, 2, 3), "P = E")
        if kind == "other":
            return self.fill(
                2,
                *("n += 1", "P *= E", "a, b = b, a", "short, other = other, short", "box.push(E)"),
                *("short = [E, short[0], E]", "other = list(short)", "other = short"),
                *(
                    "box = Box(E)",
                    "box.past = [E, box.past[0]]",
                    'table = {"p": E, "q": table["p"]}',
                ),
                *(
                    "short[1] = E",
                    "other[1] = E",
                    "box.past[0] = E",
                    "long = [0.5 * (u + E) for u in long]",
                    "assert a < 0.83",
                ),
            )
        if kind == "jump":
            jumps = ["return E", *["break", "continue"] * 2 * bool(self.counters)]
            return self.fill(2, *[f"if T:\n    {jump}" for jump in jumps])
        head = self.loop(depth) if kind == "loop" else None
        head = head or f"if {self.truth(1)}:\n{self.block(depth - 1)}"
        return head + (f"\nelse:\n{self.block(depth - 1)}" if self.pick(0, 0, 1) else "")

    def loop(self, depth):
        name, outer = next(self.names), self.turns
        turns = self.pick(2, 5, 18, *[130] * (outer < 10))
        if outer * turns > 700:
            return None
        head = self.fill(
            1,
            f"for {name} in range({turns}):",
            f"for {name} in range(I % {turns}):",
            f"for {name}, b in enumerate(other):",
            f"{name} = 0\nwhile {name} < {turns} and T:\n    {name} += 1",
        )
        self.turns, self.counters = outer * turns, [*self.counters, name]
        body = self.block(depth - 1)
        self.turns, self.counters = outer, self.counters[:-1]
        return f"{head}\n{body}"


@st.composite
def programs(draw):
    return PRELUDE + Writer(draw).block(3) + ENDING


def outcome(f, *args):
    try:
        return np.hstack(f(*args))
    except (IndexError, AssertionError) as error:
        return type(error)


def check(file, size):
    f = runpy.run_path(str(file))["f"]
    eager = micrograd.value_and_grad(f)
    points = np.random.default_rng(size).uniform(-1, 1, (5, size))
    expected = [outcome(eager, x) for x in points.tolist()]
    try:
        program = micrograd.compile(eager, points[0].tolist())
    except TraceError as error:
        assert f"{file.name}, line" in str(error)
        return "refused"
    for x, wanted in zip(points.tolist(), expected, strict=True):
        found = outcome(program, x)
        assert found is wanted or found == pytest.approx(wanted, rel=1e-7, abs=1e-9)
    fine = [i for i, wanted in enumerate(expected) if not isinstance(wanted, type)]
    if fine:
        rows = np.column_stack(program.map(points[fine]))
        assert rows == pytest.approx(np.array([expected[i] for i in fine]), rel=1e-7, abs=1e-9)
    return "compiled"


@pytest.mark.long
def test_compiled_equals_eager_or_the_line_is_named(tmp_path):
    outcomes, files = Counter(), (tmp_path / f"program{i}.py" for i in itertools.count())

    @settings(suppress_health_check=list(HealthCheck), phases=[Phase.generate])  # shrinking is slow
    @given(programs(), st.sampled_from([3, 11]))  # gradients run forwards for few, else backwards
    def run(source, size):
        note(source.removeprefix(PRELUDE))
        (file := next(files)).write_text(source)
        outcomes[check(file, size)] += 1

    run()
    assert outcomes["compiled"] > 4 * outcomes["refused"]
