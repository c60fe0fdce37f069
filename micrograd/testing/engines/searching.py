"""Make up programs to try, and shrink one that fails."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from random import Random

from .forms import Form
from .program import Node, Program, Step, single

# Easy to work with by hand, simplest first. 0 and 1 would hide a missing factor.
NUMBERS = (2.0, 3.0, 4.0, 0.5, 1.5, 0.25, -2.0, -3.0, -4.0, -0.5, -1.5, -0.25)


def alone(form: Form, rng: Random) -> list[Program]:
    """The form as the only step, all over its domain."""
    points = [(x, rng.choice(NUMBERS)) for x in (*NUMBERS, 0.0, 9.0, -9.0)]
    return [p for p in (single(form, *point) for point in points) if p.is_tame]


def in_company(form: Form, other: Form, rng: Random) -> Iterator[Program]:
    """The form before and after another, and sharing an input with it."""

    def step(of: Form, *operands: int) -> Step:
        return Step(of, operands[: of.arity])

    leaves = (2.0, 2.0, 2.0)  # lines 0 to 2, so the first step is line 3
    shapes = [
        [step(form, 0, 0)],
        *[[step(form, 0, 1), step(other, 3, last)] for last in range(4)],
        *[[step(other, 0, 1), step(form, *pair)] for pair in [(3, 2), (2, 3)]],
    ]
    for program in dict.fromkeys(Program.of([*leaves, *shape]) for shape in shapes):
        yield from itertools.islice(elsewhere(program, rng, NUMBERS[:6]), 1)  # relu is open there
        yield from itertools.islice(elsewhere(program, rng), 2)


def elsewhere(
    program: Program, rng: Random, numbers: Sequence[float] = NUMBERS
) -> Iterator[Program]:
    """The same steps at other points."""
    for _ in range(30):
        moved = Program(tuple(rng.choice(numbers) for _ in program.point), program.steps)
        if moved.is_tame:
            yield moved


def at_random(forms: Sequence[Form], most_steps: int, rng: Random) -> Program:
    """A program in which nodes are often used twice. Each form must be tame somewhere."""
    pairs = [form for form in forms if form.arity == 2] or forms
    while True:
        values = rng.choices(NUMBERS, k=rng.randint(1, 3))
        nodes: list[Node] = [*values]
        unused = list(range(len(nodes)))
        for _ in range(rng.randint(2, most_steps)):
            form = rng.choice(rng.choice([pairs, forms]))  # only a pair can join two routes
            picks = [rng.choice(rng.choice([unused, range(len(nodes))])) for _ in range(form.arity)]
            piece = single(form, *[values[i] for i in picks])
            if piece.is_tame:
                unused = [*(i for i in unused if i not in picks), len(nodes)]
                nodes.append(Step(form, tuple(picks)))
                values.append(piece.values[-1])
        program = max((Program.of(nodes[: i + 1]) for i in unused), key=lambda p: len(p.steps))
        if program.steps and program.is_tame:
            return program


def shrunk(program: Program, forms: Sequence[Form], fails: Callable[[Program], bool]) -> Program:
    """A program that fails, and has no simpler neighbour that does. Earlier forms are simpler."""

    def size(p: Program) -> tuple[int, ...]:
        reuses = sum(len(s.operands) for s in p.steps) - len(p.values)
        numbers = sum(NUMBERS.index(x) if x in NUMBERS else len(NUMBERS) for x in p.point)
        twins = len(p.point) - len(set(p.point))  # equal numbers are hard to tell apart
        return len(p.steps), reuses, sum(forms.index(s.form) for s in p.steps), twins, numbers

    while True:
        nearby = dict.fromkeys(map(Program.of, _neighbours(program, forms)))
        smaller = sorted((p for p in nearby if p.steps and size(p) < size(program)), key=size)
        found = next((p for p in smaller if p.is_tame and fails(p)), None)
        if found is None:
            return program
        program = found


def _neighbours(program: Program, forms: Sequence[Form]) -> Iterator[list[Node]]:
    nodes: list[Node] = [*program.point, *program.steps]

    def replacing(line: int, node: Node) -> list[Node]:
        return [*nodes[:line], node, *nodes[line + 1 :]]

    for i, value in enumerate(program.values):
        yield nodes[: i + 1]
        yield from (replacing(i, x) for x in (value, *NUMBERS))
    for i, (form, operands) in program.numbered.items():
        for other in forms:
            yield replacing(i, Step(other, (operands * 2)[: other.arity]))
        for k, j in itertools.product(range(form.arity), range(i)):
            yield replacing(i, Step(form, (*operands[:k], j, *operands[k + 1 :])))
        for k, j in enumerate(operands):  # a new leaf, as line 0, in place of a shared node
            step = Step(form, (*operands[:k], -1, *operands[k + 1 :]))
            yield [program.values[j], *map(_shifted, replacing(i, step))]


def _shifted(node: Node) -> Node:
    return Step(node.form, tuple(j + 1 for j in node.operands)) if isinstance(node, Step) else node
