"""Derivatives as functions: `grad`, `jacobian`, `hessian` and their kin. They nest to any order.

Each records the function once, then sweeps the graph. None of them touches anyone's `.grad`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from ..core import scope
from ..core.lists import dot
from ..engine import Value
from . import sweeps, trees
from .recording import Recording

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns `f`'s result and its gradient, in the form of the argument."""
    several = _check(f, argnums)

    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run = Recording(f, args, kwargs, _positions(argnums, args))
        slopes = _gradient(run, "grad", run.nested)
        return run.finish(run.outputs)[0], run.in_argument_form(run.finish(slopes), several)

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the gradient of `f`, in the form of the argument.

    >>> grad(lambda x: x**3)(2.0), grad(grad(lambda x: x**3))(2.0)
    (12.0, 12.0)

    With a tuple of `argnums`, it returns a tuple of gradients.
    """
    value_and_gradient = value_and_grad(f, argnums)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        return value_and_gradient(*args, **kwargs)[1]

    return gradient


def jacobian(f: Function, argnums: Argnums = 0, *, sparse: bool = False) -> Function:
    """A function that returns all first derivatives: a row per output, a column per input.

    With `sparse`, they come as SciPy's `csr_array`, at a cost that grows with its nonzeros.
    """
    _check(f, argnums)

    def matrix(*args: Any, **kwargs: Any) -> Any:
        if sparse:
            scope.current().unroll(inf)  # a loop would hide which outputs a variable moves
        run = Recording(f, args, kwargs, _positions(argnums, args))
        return _sparse(run) if sparse else _matrix(run, jacobian_rows(run, run.nested), run.form)

    return matrix


def hessian(f: Function, argnums: Argnums = 0, *, sparse: bool = False) -> Function:
    """A function that returns all second derivatives of `f`, which has one output."""
    _check(f, argnums)

    def matrix(*args: Any, **kwargs: Any) -> Any:
        if sparse:
            scope.current().unroll(inf)
        run = Recording(f, args, kwargs, _positions(argnums, args), order=2)
        nested = run.nested
        run.extend(_gradient(run, "hessian", as_values=True))
        run.nested = nested
        return _sparse(run) if sparse else _matrix(run, jacobian_rows(run, nested), _flat_form(run))

    return matrix


def jvp(f: Function, x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The Jacobian of `f` at `x`, times `v`: how the result moves as `x` moves along `v`."""
    _check(f, 0)
    run = Recording(f, (x, *args), kwargs, [0])
    direction = _direction(run, v, "jvp")
    seeds = list(zip(run.variables, direction, strict=True))
    if region := run.region():
        moves = region.push(run.variables, direction, run.outputs)
    elif run.nested:
        moves = sweeps.push_values(run.live(), seeds, run.outputs, None)
    else:
        speeds = sweeps.push(run.live(), seeds)
        moves = [speeds.get(y._born, 0.0) if isinstance(y, Value) else 0.0 for y in run.outputs]
    return trees.unflatten(run.form, run.finish(moves))


def hvp(f: Function, x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The Hessian of `f` at `x`, times `v`, without building the Hessian."""
    _check(f, 0)
    run = Recording(f, (x, *args), kwargs, [0], order=2)
    direction = _direction(run, v, "hvp")
    nested = run.nested
    slopes = _gradient(run, "hvp", as_values=True)
    if region := run.region():
        moves = region.push(run.variables, direction, slopes)
        return run.in_argument_form(run.finish(moves), several=False)
    run.extend([dot(slopes, direction)])
    return run.in_argument_form(run.finish(_gradient(run, "hvp", nested), nested), several=False)


def plain(result: Any) -> Any:
    """`result` with each Value replaced by its number."""
    leaves, form = trees.flatten(result, "The argument of plain")
    return trees.unflatten(form, [x.data if isinstance(x, Value) else x for x in leaves])


def _gradient(run: Recording, name: str, as_values: bool) -> list[Any]:
    # SciPy lets an objective return its one number in an array.
    if run.form is not None and (run.form[0] != trees.ARRAY or len(run.outputs) != 1):
        raise TypeError(
            f"{name} needs a function that returns one number, but it returned "
            f"{trees.describe(run.form)}. Use jacobian for several outputs, or sum them."
        )
    (root,) = run.outputs
    if not isinstance(root, Value):
        return [0.0] * len(run.variables)
    if as_values and (region := run.region()):
        return region.jacobian(run.variables, run.outputs)[0]  # type: ignore[no-any-return]
    if as_values:
        return sweeps.pull_values(run.live(), [(root, 1.0)], run.variables)
    grads = sweeps.pull(run.nodes, root)
    return [grads.get(v._born, 0.0) for v in run.variables]


def jacobian_rows(run: Recording, as_values: bool) -> list[list[Any]]:
    """The Jacobian, by one sweep per input or one per output, whichever is fewer."""
    variables, outputs = run.variables, run.outputs
    if as_values and (region := run.region()):
        return region.jacobian(variables, outputs)  # type: ignore[no-any-return]
    by_columns = 0 < len(variables) < len(outputs)
    lines: list[list[Any]]
    if as_values:
        nodes, cache = run.live(), sweeps.SlopeCache()
        if by_columns:
            lines = [sweeps.push_values(nodes, [(x, 1.0)], outputs, cache) for x in variables]
        else:
            lines = [sweeps.pull_values(nodes, [(y, 1.0)], variables, cache) for y in outputs]
    else:
        way = 1 if by_columns else -1
        place, links = sweeps.linearise([*variables, *run.live()], way)
        starts, ends = (variables, outputs) if by_columns else (outputs, variables)
        wanted = [place.get(id(v), -1) for v in ends]
        lines = []
        for v in starts:
            sums = sweeps.propagate(links, {place.get(id(v), -2): 1.0}, way)
            lines.append([sums.get(end, 0.0) for end in wanted])
    return [list(row) for row in zip(*lines, strict=True)] if by_columns else lines


def _sparse(run: Recording) -> Any:
    from . import sparse  # which needs more than `import micrograd` should load

    # Outside `grad` and `compile` it holds plain numbers, even if they depend on weights.
    as_values = run.nested and scope.active.get() is not None
    if run.region():
        dense = jacobian_rows(run, as_values)
        rows = [{j: x for j, x in enumerate(row) if isinstance(x, Value) or x} for row in dense]
    else:
        rows = sparse.rows(run.variables, run.live(), run.outputs, as_values)
    numbers = run.finish([x for row in rows for x in row.values()], as_values)
    return sparse.matrix(rows, len(run.variables), numbers)


def _flat_form(run: Recording) -> trees.Form:
    """The form of the variables, laid end to end."""
    if len(run.forms) == 1:
        return run.forms[0]
    is_array = any(form and form[0] == trees.ARRAY for form in run.forms)
    count = len(run.variables)
    return (trees.ARRAY, (count,)) if is_array else (list, (None,) * count)


def _matrix(run: Recording, rows: list[list[Any]], row_form: trees.Form) -> Any:
    """Shape a matrix. A lone number, as the argument or the result, has no axis."""
    axes = [(row_form, len(rows)), (_flat_form(run), len(run.variables))]
    shape = [count for form, count in axes if form is not None]
    form: trees.Form = None
    if any(form and form[0] == trees.ARRAY for form, _ in axes):
        form = (trees.ARRAY, tuple(shape))
    else:
        for count in reversed(shape):
            form = (list, (form,) * count)
    return trees.unflatten(form, run.finish([x for row in rows for x in row]))


def _direction(run: Recording, v: Any, name: str) -> list[Any]:
    leaves, form = trees.flatten(v, f"The vector of {name}")
    if not trees.same_shape(form, run.forms[0]):
        raise ValueError(
            f"{name} needs a vector shaped like x, {trees.describe(run.forms[0])}, "
            f"but got {trees.describe(form)}"
        )
    run.nested = run.nested or any(isinstance(x, Value) for x in leaves)
    return trees.reorder(leaves, form, run.forms[0])


def _check(f: object, argnums: Argnums) -> bool:
    """Refuse what is not a function and its argument numbers. Say whether there are several."""
    if not callable(f):
        raise TypeError(
            f"Expected a function to differentiate, not {type(f).__name__}. Write grad(f)(x) "
            "rather than grad(f(x)). For a Value that is already computed, call .backward()."
        )
    several = isinstance(argnums, (tuple, list, range))
    if not all(hasattr(i, "__index__") for i in (argnums if several else [argnums])):  # type: ignore[union-attr]
        raise TypeError(f"argnums must be a whole number or a tuple of them, not {argnums!r}")
    return several


def _positions(argnums: Any, args: Sequence[Any]) -> list[int]:
    if type(argnums) is int and 0 <= argnums < len(args):
        return [argnums]
    wanted = argnums if isinstance(argnums, (tuple, list, range)) else [argnums]
    for i in wanted:
        if not -len(args) <= i < len(args):
            raise ValueError(
                f"argnums={argnums!r} asks for argument {i}, but the call has {len(args)} "
                "positional argument(s). Count from 0, and pass that argument by position."
            )
    positions = [i % len(args) for i in wanted]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums!r} names an argument twice. List each once.")
    return positions
