"""An op's value, slopes and gates as a short list of forward ops, for a page to work through.

The op's own rules are run on stand-in Values, and the nodes that they make are written down. So
the page has no derivatives of its own, and cannot disagree with `backward`.
"""

from __future__ import annotations

from math import isfinite
from typing import Any, NoReturn

from ..core import graph, switches
from ..core.node import apply
from ..core.op import Op, Trait
from ..core.scope import Scope
from ..engine import Value

Recipe = dict[str, Any]


class _Undecided(Value):
    """A comparison inside a rule. It stays a node, because the page's numbers will change."""

    __slots__ = ()
    _is_condition = True

    def __and__(self, other: Any) -> Value:
        return apply(switches.all_of, (self, other), _Undecided)

    def __or__(self, other: Any) -> Value:
        return apply(switches.any_of, (self, other), _Undecided)

    def __bool__(self) -> NoReturn:
        raise TypeError("A rule must choose with `where`, not with `if`.")


class _Recording(Scope):
    """Numbers go in slots: first the op's inputs, and then the result of each step."""

    def __init__(self, arity: int) -> None:
        super().__init__()
        self.inputs = [Value(0.0) for _ in range(arity)]
        self.steps: list[Any] = []  # a number, or an op's name and the slots that it reads
        self._slots: dict[object, int] = {graph.birth(v): i for i, v in enumerate(self.inputs)}

    def compare(self, test: Any, a: Any, b: Any) -> Value:
        return apply(test, (a, b), _Undecided)

    def record(self, op: Op) -> Recipe:
        out = op(*self.inputs)
        return {
            "value": self._slot(out),
            "slopes": [s if s is None else self._slot(s) for s in op.partials(*self.inputs, out)],
            "gates": op.gates and [self._slot(gate) for gate in op.gates(*self.inputs)],
            "steps": self.steps,
        }

    def _slot(self, x: Any) -> int:
        op = graph.operation(x) if isinstance(x, Value) else None
        if isinstance(x, Value) and not graph.is_constant(x):
            key: object = graph.birth(x)
        else:
            x = graph.number(x) if isinstance(x, Value) else float(x)
            key = repr(x)
        if key not in self._slots:
            if op and Trait.COMPOSITE in op.traits:
                self._slots[key] = self._slot(op.forward(*graph.inputs(x)))
            else:
                step = [op.name, list(map(self._slot, graph.inputs(x)))] if op else for_json(x)
                self._slots[key] = len(self.inputs) + len(self.steps)
                self.steps.append(step)
        return self._slots[key]


def recipe(op: Op, arity: int) -> Recipe:
    recording = _Recording(arity)
    return recording.run(recording.record, op)  # type: ignore[no-any-return]


def ops_in(recipe: Recipe) -> set[str]:
    return {step[0] for step in recipe["steps"] if isinstance(step, list)}


def for_json(x: float | None) -> float | str | None:
    """JSON has no nan or inf, so those go as text that JavaScript's `Number` reads."""
    return x if x is None or isfinite(x) else repr(x).replace("inf", "Infinity")
