"""`check_gradients`: run `backward`, and compare every slope with finite differences."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from typing import Any

from . import blame, closures
from .comparison import Comparison, compare
from .errors import GradientError, Undecided
from .evaluation import Direction
from .line import Line
from .rules import Rules
from .subject import Subject, of_arguments, of_weights, random_rates, slope_name

# Variables are checked one by one while their number times the graph's edges stays under this.
# Beyond it they move in groups, each along a random direction.
_BUDGET = 100_000
_FEWEST_GROUPS = 4


def check_gradients(f: Callable[..., Any], *args: Any, order: int = 1, wrt: Any = None) -> None:
    """Check the derivatives of `f(*args)`, up to `order`, against finite differences.

    >>> check_gradients(lambda x, y: (x * y).tanh(), 0.5, -2.0, order=2)

    The arguments and the result are numbers, or lists, tuples, dicts and arrays of them. With
    `wrt`, such as `model.parameters()`, the check is of those Values instead of the arguments.

    It raises `GradientError` for a wrong gradient, and `Undecided` where finite differences cannot
    tell. Every `data` and `grad` is left as it was found.
    """
    __tracebackhide__ = True  # pytest shows the caller's line
    if not callable(f):
        raise TypeError(
            f"check_gradients takes a function, not {type(f).__name__}, because it computes the "
            "result again. Write check_gradients(f, x) or check_gradients(lambda: ..., wrt=...)."
        )
    if not hasattr(order, "__index__") or order < 1:
        raise ValueError(f"order must be a whole number from 1 up, not {order!r}")
    subject = of_arguments(f, args) if wrt is None else of_weights(f, args, wrt)
    for n in range(1, order + 1):
        if problem := _Check(subject.to_order(n)).problem():
            raise problem


class _Check:
    """The check of one order of derivative."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        run, self.output_names = subject.record(subject.point)
        self.run = run
        if not run.outputs:
            raise ValueError("The function returned no numbers, so there is nothing to check.")
        again, _ = subject.record(subject.point)
        if repr(run.results) != repr(again.results):  # as text, since nan != nan
            raise ValueError(
                "The function gave two different results at the same point. Finite differences "
                "need a repeatable one: seed any randomness inside it, and keep no state."
            )
        variables = run.nodes[: len(subject.point)]
        self.gradients = [closures.gradient(run.nodes[y], variables) for y in run.outputs]
        self.rules = Rules(run)
        self.doubt: Comparison | None = None

    def problem(self) -> GradientError | Undecided | None:
        """A wrong slope if there is one, or else an undecided one."""
        with closures.preserved(self.run.nodes):
            for direction in self._directions():
                if failure := self._search(direction):
                    cause = blame.fault(failure, self.rules)
                    return GradientError(self._describe("Wrong gradient", failure, cause))
            # A closure can be right in this graph by luck, as `=` is for a node that is used once.
            if latent := blame.closure_fault(self.run):
                return GradientError(f"Wrong gradient rule at {self.subject.place()}\n{latent}")
        used = set(self.run.outputs).union(*self.run.inputs.values())
        if self.subject.weights and self.subject.order == 1 and used.isdisjoint(self.run.variables):
            raise ValueError(
                "The function uses none of the Values in wrt, so there is nothing to check. "
                "Are they the weights of another model, or of a copy?"
            )
        if self.doubt:
            return Undecided(self._describe("Cannot judge", self.doubt, blame.obstacle(self.doubt)))
        return None

    def _directions(self) -> Iterator[Direction]:
        point = self.subject.point
        edges = sum(map(len, self.run.inputs.values()))
        groups = min(len(point), max(_FEWEST_GROUPS, _BUDGET // (edges + len(point))))
        typical = statistics.median(map(abs, point)) or 1.0
        rates = random_rates(len(point))
        for n in range(groups):
            members = range(n * len(point) // groups, (n + 1) * len(point) // groups)
            yield {i: rates[i] * max(abs(point[i]), typical) for i in members}

    def _search(self, direction: Direction, guess: bool = True) -> Comparison | None:
        """A wrong slope among these variables. A group that does not pass is split in halves."""
        if len(direction) == 1:
            direction = dict.fromkeys(direction, 1.0)
        line = Line(self.subject, self.run, direction)
        results = [compare(line, y, grads, self.rules) for y, grads in enumerate(self.gradients)]
        failure = next((r for r in results if r.verdict == "wrong"), None)
        doubt = next((r for r in results if r.verdict == "undecided"), None)
        if len(direction) == 1:
            self.doubt = self.doubt or doubt
            return failure
        if failure and guess:
            variable = blame.likeliest_variable(failure, self.rules)
            if variable is not None and (confirmed := self._search({variable: 1.0})):
                return confirmed
        if failure or (doubt and not self.doubt):
            items, half = list(direction.items()), len(direction) // 2
            guess = guess and not failure  # a guess that missed would miss again
            first, second = dict(items[:half]), dict(items[half:])
            return self._search(first, guess) or self._search(second, guess)
        return None

    def _describe(self, headline: str, result: Comparison, cause: str) -> str:
        (variable,) = result.line.direction
        name = slope_name(self.output_names[result.output], self.subject.names[variable])
        found = result.measurement.estimate
        return (
            f"{headline} {name} at {self.subject.place(variable)}\n"
            f"  backward():         {result.claim.slope:.12g}\n"
            f"  finite differences: {found if found.error < float('inf') else 'no estimate'}\n"
            f"{cause}"
        )
