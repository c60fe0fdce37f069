"""Differentiate the solution of an equation, and not the steps that found it.

The solution is taken as a constant, and then given steps of Newton's method that change its
derivatives but not its value. Each step, x - residual(x) / slope, makes one more order right.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from ..arrays import factors
from ..core import scope
from ..core.extras import require
from ..core.lists import dot, peak, total
from ..core.source import user_line
from ..engine import Value
from . import recording, trees
from .transforms import jacobian_rows, jvp, plain

CLOSE, TINY = 1e-3, 1e-6
"""A solution is no root if Newton's step from it is above CLOSE times its size, plus TINY."""


def implicit(residual: Callable[[Any], Any], solution: Any) -> Any:
    """`solution`, with the derivatives that `residual(solution) == 0` implies.

    >>> from micrograd import grad
    >>> grad(lambda a: implicit(lambda x: x * x - a, plain(a) ** 0.5))(4.0)
    0.25

    The solution is a number or a sequence, from any solver, and the residual gives as many numbers.
    Gradients reach whatever the residual closes over.
    """
    if not callable(residual):
        raise TypeError(f"implicit takes a function and then its root, not {residual!r:.60}")
    start, form = trees.flatten(solution, "The solution that is given to implicit")
    start, inside = plain(start), scope.current()
    run = recording.Recording(residual, [trees.as_arguments(form, start)], {}, [0])
    if len(run.outputs) != len(start):
        raise ValueError(
            f"The residual of implicit gives {len(run.outputs)} number(s) for {len(start)} "
            f"unknown(s).\n  {user_line()}\nIt needs an equation for each unknown. For a minimum, "
            "those are its gradient: implicit(grad(f), x)."
        )
    slopes = plain(jacobian_rows(run, as_values=inside in scope.traces and run.nested))
    inverse = _inverse(slopes)
    misses = plain(run.outputs)
    _check_root(residual, form, start, [dot(row, misses) for row in inverse], inverse)
    if not run.nested:
        return trees.as_arguments(form, start)

    xs, outputs = run.variables, run.outputs
    for step in range(recording.order_wanted()):
        if step:
            arguments = trees.as_arguments(form, xs, inside)
            outputs = trees.flatten(inside.run(inside.call, residual, arguments), "The residual")[0]
        changes = [y - plain(y) for y in outputs]  # worth 0, with the derivatives of y
        xs = [x - dot(row, changes) for x, row in zip(xs, inverse, strict=True)]
    return trees.as_arguments(form, xs, inside)


def _inverse(slopes: factors.Rows) -> factors.Rows:
    def check(is_singular: Any) -> None:
        _refuse_if(is_singular, "has a singular Jacobian", _NO_SLOPE)

    if len(slopes) < factors.LARGE:
        inverse = factors.solve(slopes, factors.identity(len(slopes)), check)
    else:
        linalg = require("numpy.linalg", "fast", "A system of this size")
        flat = [x for row in slopes for x in row]
        square = trees.unflatten((trees.ARRAY, (len(slopes),) * 2), flat)
        check(linalg.slogdet(square)[0] == 0)
        inverse = linalg.inv(square).tolist()
    # Rounding hides most singular matrices. This sum is large for them, in whatever units.
    sizes = map(dot, _sizes(inverse), _sizes(factors.transposed(slopes)))
    check((total(sizes) < 1e14) == 0)
    return inverse


def _check_root(
    residual: Any, form: trees.Form, start: list[Any], step: list[Any], inverse: factors.Rows
) -> None:
    room, length = TINY * peak(1.0, *map(abs, start)), peak(0.0, *map(abs, step))
    near = [abs(d) <= CLOSE * abs(x) + room for x, d in zip(start, step, strict=True)]
    is_near = functools.reduce(operator.and_, near, True)
    what = f"is not 0 at this solution, which is about {length:.2g} from a root"
    _refuse_if(
        is_near == 0, what, "Solve to a finer tolerance, and check that the solver converged."
    )

    # Near a double root or a tiny one, the step is small, but the slope changes along it.
    better = trees.as_arguments(form, map(operator.sub, start, step))
    moves = trees.flatten(jvp(residual, better, trees.unflatten(form, step)), "The residual")[0]
    moves = plain(moves)
    drift = peak(0.0, *[abs(dot(row, moves) - d) for row, d in zip(inverse, step, strict=True)])
    _refuse_if(
        drift > 2 * CLOSE * length + 100 * math.ulp(0.0),
        "is nearly singular, or its slope changes between this solution and the root",
        "Solve to a finer tolerance: a solver's default is too coarse for a tiny root. If that "
        "does not help, two roots meet here, and have no slope.",
    )


_NO_SLOPE = (
    "Check that the solver found a root. If it did, two roots meet there, or the equations do not "
    "fix every unknown, and so there is no slope."
)


def _refuse_if(is_bad: Any, what: str, fix: str) -> None:
    if isinstance(is_bad, Value) or is_bad:
        error = ValueError(f"The residual of implicit {what}.\n  {user_line()}\n{fix}")
        scope.current().check(is_bad, error)


def _sizes(rows: factors.Rows) -> factors.Rows:
    return [list(map(abs, row)) for row in rows]
