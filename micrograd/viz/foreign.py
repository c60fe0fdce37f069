"""Read the graph of a learner's own engine: any class with `data`, `grad`, `_prev` and `_op`.

Each node gets a twin that is one of our Values and holds the same numbers, so a picture shows what
their engine did, right or wrong.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..core.node import constant
from ..core.reals import is_real, real
from ..engine import Value
from .readings import Reading, captured, read, rounding_of

FIELDS = ("data", "grad", "_prev", "_op")


def is_foreign(thing: object) -> bool:
    return not isinstance(thing, Value) and hasattr(thing, "_prev")


class Twins:
    """`of` has a Value for each node behind the roots, by the node's id."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self.of: dict[int, Value] = {}
        self.doubt = ""  # why some node's slopes are unknown
        self.rounding = 0.0  # of the coarsest numbers, if they are not float64
        entered: dict[int, list[Any]] = {}
        waiting = list(reversed(roots))
        while waiting:
            node = waiting[-1]
            if id(node) in self.of:
                waiting.pop()
            elif id(node) not in entered:
                entered[id(node)] = _inputs(node)
                waiting += [v for v in reversed(entered[id(node)]) if not is_real(v)]
            elif all(is_real(v) or id(v) in self.of for v in entered[id(node)]):
                self.of[id(node)] = self._twin(node, entered[id(node)])
            else:
                raise ValueError(
                    f"A node with _op {node._op!r:.40} was computed from itself, going by _prev. "
                    "Each operation must return a new node, with its inputs as _prev."
                )
        uses = Counter(id(v) for inputs in entered.values() for v in inputs)
        self.starts_of_sums = {
            self.of[id(v)]
            for key, inputs in entered.items()
            if self.of[key]._op == "+" and len(inputs) == 2
            for v, term in (inputs, inputs[::-1])
            if uses[id(v)] == 1 and _is_bare_zero(v) and getattr(term, "_op", "") not in ("", "+")
        }

    def _twin(self, node: Any, theirs: list[Any]) -> Value:
        kind, symbol = type(node).__name__, str(node._op or "")
        data = real(node.data, f"The data of a {kind}")
        self.rounding = max(self.rounding, rounding_of(node.data))
        inputs = [constant(v) if is_real(v) else self.of[id(v)] for v in theirs]
        reading = read(node, theirs) if inputs or symbol else ""
        if isinstance(reading, Reading):
            twin = reading.on(inputs)
        else:
            twin, self.doubt = Value(data, inputs, symbol), self.doubt or reading
        twin.grad = 0.0 if node.grad is None else real(node.grad, f"The grad of a {kind}")
        twin.label = getattr(node, "label", "") or ""
        return twin


def _is_bare_zero(node: Any) -> bool:
    """`sum` starts from the int 0, which a learner's engine wraps in a leaf like any other."""
    is_zero = not is_real(node) and type(node.data) is int and node.data == 0
    return is_zero and not (node._prev or getattr(node, "label", ""))


def _inputs(node: Any) -> list[Any]:
    if missing := [field for field in FIELDS if not hasattr(node, field)]:
        raise TypeError(
            f"A {type(node).__name__} in this graph has no {' or '.join(missing)}. Each node needs "
            "data, grad, its inputs as _prev, and the name of its operation as _op."
        )
    if not hasattr(node._prev, "__iter__"):
        raise TypeError(
            f"_prev is a set or tuple of nodes, not {type(node._prev).__name__}. For one input "
            "write (self,), with the comma, and for none, ()."
        )
    if not isinstance(node._prev, (set, frozenset)):
        return list(node._prev)
    first = captured(node).get("self")  # the lecture's closures remember what the set forgot
    return sorted(node._prev, key=lambda v: (v is not first, _place(v)))


def _place(node: Any) -> tuple[object, ...]:
    """An order for a set that is the same on every run. A running sum comes before its new term."""
    op, label, data = (str(getattr(node, field, "") or "") for field in ("_op", "label", "data"))
    return op != "+", not op, label, op, data
