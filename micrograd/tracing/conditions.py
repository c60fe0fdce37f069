"""Truth that is not known until the program runs, and the logic on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import ops
from ..core import graph, switches
from ..core.node import apply
from ..core.op import Op
from ..core.reals import is_a
from ..core.scope import current
from ..derivatives.sweeps import both as both
from ..engine import Value
from .errors import refuse


def _logical(op: Op) -> Callable[[Value, Any], Any]:
    def method(self: Value, other: Any) -> Any:
        is_one = ops.is_boolean(other) and not getattr(other, "ndim", 0)
        return apply(op, (self, other), Condition) if is_one else NotImplemented

    return method


class Condition(Value):
    """A comparison whose outcome is not known until the program runs. It is worth 0 or 1."""

    __slots__ = ()
    _is_condition = True

    __and__ = __rand__ = _logical(switches.all_of)
    __or__ = __ror__ = _logical(switches.any_of)
    __xor__ = __rxor__ = _logical(switches.not_equal)

    def __add__(self, other: Any) -> Value:
        both_numpys = _is_numpys_boolean(self) and _is_numpys_boolean(other)
        return self | other if both_numpys else super().__add__(other)

    def __invert__(self) -> Any:
        if not _is_numpys_boolean(self):
            refuse("~ does not negate a Python boolean", "Write `not` instead.")
        return negated(self)


def _is_numpys_boolean(x: Any) -> bool:
    if not isinstance(x, Condition):
        return is_a(x, "numpy", "bool_")
    inside = current()
    behind = graph.walk([x], stop=lambda v: not isinstance(v, Condition))
    return any(not isinstance(v, Condition) and inside.is_numpys(v) for v in behind)


# A truth is True, False or a Condition.


def negated(a: Any) -> Any:
    return apply(switches.equal, (a, 0.0), Condition) if isinstance(a, Value) else not a


def either(a: Any, b: Any) -> Any:
    return b if a is False or b is True else a if b is False or a is True else a | b


def select(truth: Any, a: Any, b: Any) -> Any:
    """`where`, but a choice between two truths is a truth."""
    if not isinstance(truth, Value):
        return a if truth else b
    if a is True and b is False:
        return truth
    kind = Condition if ops.is_boolean(a) and ops.is_boolean(b) else None
    return apply(ops.select, (truth, a, b), kind)
