"""Replay a backward pass with a slip in it, to see whether that gives the engine's numbers."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from .forms import Form
from .program import Program
from .trial import Trial

Link = tuple[int, int]  # a line, and which of its operands it passes a share to
Edges = Collection[tuple[Form, int]]  # which operands of which forms


def fitting_order(trials: Sequence[Trial], repeats: int) -> Sequence[int] | None:
    """An order of steps, with that many repeats, that fits the first trial, if each has one."""
    steps = list(reversed(trials[0].program.numbered))

    def fitting(trial: Trial) -> Sequence[int] | None:
        agains = itertools.combinations_with_replacement(steps, repeats)
        orders = (o for again in agains for o in itertools.permutations([*steps, *again]))
        return next((o for o in orders if fits(trial, links_of(trial.program, o))), None)

    return fitting(trials[0]) if all(map(fitting, trials)) else None


def links_of(program: Program, order: Iterable[int], way: int = 1) -> list[Link]:
    """What those steps do, from the left operand to the right, or the other way."""
    return [(i, k) for i in order for k in range(program.numbered[i].form.arity)[::way]]


def every_route(program: Program, line: int, way: int) -> Iterator[Link]:
    """What a backward pass does that calls itself on each child at once."""
    for i, k in links_of(program, [line], way):
        yield i, k
        if (child := program.numbered[i].operands[k]) in program.numbered:
            yield from every_route(program, child, way)


def fits(
    trial: Trial, links: Iterable[Link], unscaled: Edges = (), overwriting: Edges = ()
) -> bool:
    """Whether a backward pass with these slips gives the leaves what the engine gave them."""
    program = trial.program
    grads = [0.0] * (len(program.values) - 1) + [1.0]
    for i, k in links:
        form, j = program.numbered[i].form, program.numbered[i].operands[k]
        share = program.pieces[i].gradient[k] * (1.0 if (form, k) in unscaled else grads[i])
        # Where `=` is at fault, shrinking has made the shared node a leaf.
        is_lost = (form, k) in overwriting and j not in program.numbered
        grads[j] = share if is_lost else grads[j] + share
    return trial.first_wrong(trial.grads, grads) is None
