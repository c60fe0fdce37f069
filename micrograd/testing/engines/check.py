"""`check_engine`: try a learner's class on many short programs, from the simplest up."""

from __future__ import annotations

import inspect
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from random import Random
from textwrap import fill

from ..errors import GradientError
from ..marks import remarks
from . import searching, slips
from .forms import Form, offered, takes_no_argument
from .program import Program, Step, single
from .trial import NoNode, Trial
from .watching import Endless, Watch

_RANDOM_PROGRAMS = 100  # of one op, to try the walk, and then as many of all ops
_FIRST_POINTS = (0.5, 2.0), (2.0, 0.5)  # every op is defined at one of them
_REPEATS = 30  # an engine that keeps its children in sets may walk another way on each run


@dataclass(frozen=True, repr=False)
class Report:
    """What a check that passed has covered."""

    engine: str
    programs: int
    checked: list[str]  # such as "a * b" and "a.tanh()"
    unchecked: list[str]
    notes: list[str]

    def __repr__(self) -> str:
        lines = [f"{self.engine} passed {self.programs} programs."]
        for title, forms in ("Checked:", self.checked), ("Not checked:", self.unchecked):
            unbroken = ", ".join(form.replace(" ", "\0") for form in forms)
            lines += [f"{title} {unbroken}"] if forms else []
        return "\n".join(fill(x, slips.WIDTH) for x in lines + self.notes).replace("\0", " ")


def check_engine(engine: type, *, methods: Iterable[str] = (), seed: int | None = 0) -> Report:
    """Check your own Value class: any with `engine(number)`, `.data`, `.grad` and `.backward()`.

    >>> from micrograd import Value
    >>> "2 - a" in check_engine(Value).checked
    True

    It finds the operators and the well-known methods that the class has, and compares programs
    made of them with finite differences. `methods` names others that take no argument. A failure
    raises `GradientError`, with the kind of slip and a few lines that show it.
    """
    __tracebackhide__ = True  # pytest shows the caller's line
    methods = [methods] if isinstance(methods, str) else list(methods)
    # A print that was left in for debugging would run thousands of times.
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _check_interface(engine, methods)
        search = _Search(engine, offered(engine, methods), Random(seed))
        failure = search.failure()
        if failure is None:
            report = search.report()
            remarks.get([]).extend(fill(note, slips.WIDTH) for note in report.notes)
            return report
        message = slips.describe(failure, search.forms, search.varies)
    raise GradientError(message) from None


def _check_interface(engine: type, methods: list[str]) -> None:
    if not isinstance(engine, type):
        raise TypeError(
            f"check_engine takes a class, not an object of type {type(engine).__name__}. "
            "Write check_engine(Value), with no brackets after Value."
        )
    name = engine.__name__
    try:
        with Watch():
            leaf = engine(2.0)
    except (Exception, Endless) as error:
        raise TypeError(f"{name}(2.0) must make a node, but raised {error!r}.") from error
    if missing := [x for x in ("data", "grad", "backward") if not hasattr(leaf, x)]:
        raise TypeError(
            f"{name}(2.0) has no {' and no '.join(missing)}. A node needs .data, .grad and "
            ".backward()."
        )
    for method in methods:
        if not takes_no_argument(engine, method):
            raise ValueError(f"methods names {method!r}, but {name}(2.0).{method}() is no call.")


class _Search:
    def __init__(self, engine: type, forms: list[Form], rng: Random) -> None:
        self.engine, self.rng = engine, rng
        self.first_tries = {
            form: [Trial(engine, single(form, *p), forward_only=True) for p in _FIRST_POINTS]
            for form in forms
        }
        self.refused = [form for form in forms if self._is_refused(form)]
        self.forms = [form for form in forms if form not in self.refused]
        if not self.forms:
            raise TypeError(
                f"{engine.__name__} has no operator or method to check. Start with __add__ or "
                "__mul__, with two underscores on each side."
            )
        # An op that is made of others comes after them, so that it is not blamed for their slips.
        self.forms[1:] = sorted(self.forms[1:], key=lambda form: self.first_tries[form][0].calls)
        self.tried: list[Trial] = []
        self.varies = False  # whether a program has given other gradients on another run
        self.is_exponential = False

    def failure(self) -> Trial | None:
        """A failure, as small as it gets. One that shows on every run is worth a search."""
        found = None
        for count, form in enumerate(self.forms, 1):
            tries = [Trial(self.engine, t.program) for t in self.first_tries[form]]
            if all(t.error or t.gave_up for t in tries):  # so it is no matter of a domain
                return next((t for t in tries if t.program.is_tame), tries[0])
            if count == 1 and (again := self._second_round(form)) and again.failed:
                return again
            for trial in self._trials(form):
                self.tried.append(trial)
                if trial.failed:
                    found = found or trial
                    if self._failure(trial.program, steady=True):
                        return self._shrunk(trial, self.forms[:count], steady=True)
            if found:
                self.varies = True
                return self._shrunk(found, self.forms[:count], steady=False)
        return None

    def report(self) -> Report:
        judged = [t for t in self.tried if not t.gave_up]
        checked = {step.form for t in judged for step in t.program.steps}
        known = {form.method for form in self.first_tries} | {"backward", "zero_grad"}
        own = [name for name, _ in inspect.getmembers(self.engine, inspect.isfunction)]
        unchecked = [str(form) for form in self.first_tries if form not in checked]
        unchecked += [f"a.{x}" for x in own if x not in known and not x.startswith("_")]
        notes = []
        for old, new in ("__div__", "__truediv__"), ("__rdiv__", "__rtruediv__"):
            if old in own and new not in own:
                unchecked.append(f"a.{old}")
                notes.append(f"Python 3 never calls {old}. For / to work, name it {new}.")
        if skipped := next((t for t in self.tried if t.gave_up), None):
            lines = "; ".join(skipped.program.lines(self.engine.__name__))
            outcome = repr(skipped.error) if skipped.error else "nan or inf"
            notes.append(
                f"Programs that the engine gave up on were skipped: {lines} gave {outcome}."
            )
        if any(hasattr(t.nodes[0].grad, "grad") for t in judged):
            notes.append("Grads are nodes, as for higher derivatives. Only their data was checked.")
        if self.is_exponential:
            notes.append(
                "backward() is right, but it follows every route through the graph, so its time "
                "can double with each layer. Visit each node once, in topological order."
            )
        forms = [str(form) for form in self.first_tries if form in checked]
        return Report(self.engine.__name__, len(judged), forms, unchecked, notes)

    def _is_refused(self, form: Form) -> bool:
        """Whether the engine turns the form down by design, as it may `a ** b`."""

        def is_turned_down(form: Form, kind: type[Exception]) -> bool:
            return all(
                isinstance(t.error, kind)
                and not isinstance(t.error, (NameError, RecursionError, NoNode))
                for t in self.first_tries[form]
            )

        siblings = [other for other in self.first_tries if other.method == form.method]
        # If none of a method's forms runs, the first is kept, to fail.
        may_go = form is not siblings[0] or not all(is_turned_down(f, Exception) for f in siblings)
        refusal = Exception if form.is_optional and may_go else NotImplementedError
        return is_turned_down(form, refusal)

    def _trials(self, form: Form) -> Iterator[Trial]:
        """Those to try once all forms before this one have passed."""
        first, rng, run = self.forms[0], self.rng, partial(Trial, self.engine)
        # Wrong values first: a - 2 in place of 2 - a is right at 2, where only its slope is wrong.
        yield from sorted(map(run, searching.alone(form, rng)), key=lambda t: t.wrong_value is None)
        yield from map(run, searching.in_company(form, first, rng))
        if form is first:
            self.is_exponential = self._is_too_slow_for_a_ladder()
        for last, forms in (first, [first]), (self.forms[-1], self.forms):
            if form is last and (tame := [f for f in forms if searching.alone(f, rng)]):
                for _ in range(_RANDOM_PROGRAMS):
                    yield run(searching.at_random(tame, 4 if self.is_exponential else 9, rng))

    def _second_round(self, form: Form) -> Trial | None:
        """A step that is right once, taken again on the same leaves, as in training."""
        trial = Trial(self.engine, self.first_tries[form][0].program)
        if trial.failed or not trial.program.is_tame:
            return None
        trial.run_again()
        return trial

    def _is_too_slow_for_a_ladder(self) -> bool:
        """Each rung uses the node below it twice, so there are a million routes to the leaf."""
        form = self.forms[0]
        steps = [Step(form, (i, i)[: form.arity]) for i in range(20)]
        return isinstance(Trial(self.engine, Program((1.0,), tuple(steps))).error, Endless)

    def _failure(self, program: Program, steady: bool) -> Trial | None:
        """A run that fails, if all do, or without `steady`, if a third do."""
        # A set's order goes by addresses. Kept runs, and holes left among spare nodes, vary them.
        spares = [self.engine(2.0) for _ in range(20 * _REPEATS)]
        Random(0).shuffle(spares)
        del spares[::2]
        runs: list[Trial] = []
        failures: list[Trial] = []
        for _ in range(_REPEATS):
            runs.append(run := Trial(self.engine, program))
            failures += [run] if run.failed else []
            self.varies |= not run.gave_up and run.first_wrong(run.grads, runs[0].grads) is not None
            if len(runs) - len(failures) > (0 if steady else _REPEATS * 2 / 3):
                return None
            if isinstance(run.error, Endless):  # too slow to repeat
                break
        return failures[-1]

    def _shrunk(self, trial: Trial, forms: list[Form], steady: bool) -> Trial:
        failures = {trial.program: trial}

        def fails(program: Program) -> bool:
            failure = self._failure(program, steady)
            if failure and (trial.wrong_value is None or failure.wrong_value is not None):
                failures[program] = failure
            return program in failures

        return failures[searching.shrunk(trial.program, forms, fails)]
