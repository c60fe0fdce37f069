"""Run a function once on fresh variables, and keep the part of the graph that it built."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import ops
from ..core import graph, scope
from ..core.clock import now
from ..core.reals import is_a
from ..core.source import user_line
from ..engine import Value
from . import records, trees
from .as_numbers import Differentiating, check_nan, explain

under_way: list[tuple[scope.Scope, float]] = []
"""The functions that are running in any thread, each with how often it will be differentiated."""


def order_wanted() -> int:
    """How many derivatives can be asked of a node that is made now, with a later `backward`."""
    inside = scope.active.get()
    order = 1 + sum(order for around, order in under_way[:] if inside in (around, None))
    if order == math.inf:
        raise TypeError(
            "implicit must know how often it is differentiated, so it cannot be exported or be "
            f"part of a primitive.\n  {user_line()}\nCall it outside those."
        )
    return int(order)


class Recording:
    """One evaluation of `f`, ready to be differentiated with respect to some of its arguments."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        positions: Sequence[int],
        order: int = 1,
    ) -> None:
        around = scope.active.get()
        inside = around or Differentiating(order)
        self.began = now() if around else inside.began
        self.variables: list[Value] = []
        self.forms: list[trees.Form] = []
        # Whether anything depends on a Value of the caller's, so that results must be Values too.
        self.nested = False

        inner = list(args)
        for i in positions:
            leaves, form = trees.flatten(args[i], f"Argument {i}")
            # A variable is a node of its own, so one Value passed twice has two separate partials.
            fresh = [Value(x) if type(x) is float else ops.identity(x) for x in leaves]
            inner[i] = trees.as_arguments(form, fresh, inside)
            if type(args[i]) is not float:
                trees.note_numpy_scalars(args[i], inner[i], inside)
            self.variables += fresh
            self.forms.append(form)
        self.ready = now()
        inside.note_variables(self.variables)

        self.inside, self.mark = inside, inside.mark()
        under_way.append(entry := (inside, order))
        try:
            result = inside.run(inside.call, f, *inner, **kwargs)
        except Exception as error:
            explain(error)
            raise
        finally:
            under_way.remove(entry)
        self.outputs, self.form = trees.flatten(result, "The result of the function")
        if not around and isinstance(inside, Differentiating):
            check_nan(inside, f, args, kwargs, self.outputs)
        self._claim([v for v in self.outputs if type(v) is not float])
        if self.nested and not self.region():
            others = [x for i, x in enumerate(args) if i not in positions]
            self._refuse_closures([others, kwargs])

    def _claim(self, roots: list[Value]) -> None:
        """Find the nodes that were made since the variables were."""
        self.nodes, self.older = graph.made_since(self.ready, roots)
        self.callers = [v for v in self.older if v._born < self.began]
        is_inner = any(map(graph.operation, self.variables))
        self.nested = bool(self.callers or is_inner or (self.mark and self.region()))

    def region(self) -> Any:
        """While tracing, what differentiates the function's loops, if it has any."""
        return self.inside.region(self.mark, self.ready)

    def _refuse_closures(self, other_arguments: Any) -> None:
        used = set(map(id, self.older))
        unused = [x for v in self.variables if id(v) not in used for x in graph.inputs(v)]
        if not unused or not self.callers:
            return
        for v in unused:
            if graph.operation(v) is ops.identity:  # the variable of an outer derivative
                unused += graph.inputs(v)
        passed = set(map(id, _values_in(other_arguments)))
        oldest = min(map(graph.birth, unused))
        behind = graph.walk(self.callers, stop=lambda v: id(v) in passed or v._born < oldest)
        if not (set(map(id, behind)) - passed).isdisjoint(map(id, unused)):
            raise ValueError(
                "The function ignores a Value that was passed to it, but uses that same Value "
                "through its closure, so the derivative would come out as a false 0. Use the "
                "argument inside the function. For a model's weights, call loss.backward() and "
                "read each weight's .grad."
            )

    def extend(self, outputs: list[Any]) -> None:
        """Go on to differentiate `outputs`, which were computed from this recording."""
        self.outputs = outputs
        self._claim([v for v in outputs if isinstance(v, Value)])

    def live(self) -> list[Value]:
        """The inner nodes that depend on a variable, inputs first."""
        return graph.moved_by(self.variables, self.nodes)

    def finish(self, numbers: Sequence[Any], nested: bool | None = None) -> list[Any]:
        """Results as the caller gets them: all Values, or all floats."""
        if self.nested if nested is None else nested:
            return [x if isinstance(x, Value) else Value(x) for x in numbers]
        return [x._number if isinstance(x, Value) else x for x in numbers]

    def in_argument_form(self, numbers: Sequence[Any], several: bool) -> Any:
        """One number per variable, arranged like the arguments."""
        return trees.unflatten((tuple, self.forms) if several else self.forms[0], numbers)


def _values_in(tree: Any) -> list[Value]:
    if isinstance(tree, Value):
        return [tree]
    if isinstance(tree, dict):
        tree = list(tree.values())
    elif records.is_record(tree):
        tree = records.parts(tree)[1]
    elif is_a(tree, "numpy", "ndarray") and tree.dtype == object:
        tree = tree.tolist()
    return [v for x in tree for v in _values_in(x)] if isinstance(tree, (list, tuple)) else []
