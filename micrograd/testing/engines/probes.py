"""Small experiments on an engine that has failed, which tell slips with like numbers apart."""

from __future__ import annotations

import inspect
from contextlib import suppress
from traceback import walk_tb
from typing import Any

from .forms import as_function
from .program import Program
from .trial import Trial
from .watching import Endless, Watch, gradient


def owner_of_closure(engine: type, error: BaseException) -> str | None:
    """The op inside which the closure that raised is written."""
    owners = {
        id(code): name
        for name, method in inspect.getmembers(engine, inspect.isfunction)
        if name == method.__name__ and name != "backward"
        if name.endswith("__") or not name.startswith("_")
        for code in method.__code__.co_consts
    }
    codes = (id(frame.f_code) for frame, _ in walk_tb(error.__traceback__))
    return next((owners[code] for code in codes if code in owners), None)


def sets_closure_of_input(engine: type, step: Program) -> bool:
    """Whether the step gives an input another `_backward`."""
    with suppress(Exception, Endless), Watch():
        leaves = [engine(x) for x in step.point]
        before = [leaf._backward for leaf in leaves]
        _take(step, leaves)
        return before != [leaf._backward for leaf in leaves]
    return False


def grad_that_is_read(trial: Trial, leaf: int) -> int | None:
    """The input of a single step whose grad, if set beforehand, changes what `leaf` is given."""
    step, plain, head_start = trial.program, trial.grads[leaf], 7.0
    for i in range(len(step.point)):
        with suppress(Exception, Endless), Watch():
            leaves = [trial.engine(x) for x in step.point]
            result = _take(step, leaves)
            leaves[i].grad = head_start
            result.backward()
            got = [gradient(leaves[leaf])]
            harmless = plain, plain + head_start * (i == leaf)  # it may be cleared, or added to
            if all(trial.first_wrong(got, [x]) is not None for x in harmless):
                return i
    return None


def _take(step: Program, leaves: list[Any]) -> Any:
    form, operands = step.steps[0]
    return as_function(form.template)(*[leaves[i] for i in operands])
