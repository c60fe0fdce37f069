"""Pickle and deep-copy graphs of any depth, in linear time, keeping shared nodes shared.

Both `pickle` and `copy` recurse, so left alone they would overflow the stack on a long chain. The
cure is to hand them a node's ancestors oldest first: each then refers only to finished nodes.
"""

from __future__ import annotations

import _thread
import copyreg
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from . import calls, graph, ops
from .arithmetic import comparing_numbers

if TYPE_CHECKING:
    from .engine import Value

# A copy keeps its order of birth but moves into the past, before any node this process will make.
_AGES = 2**50

differentiating_since: ContextVar[float] = ContextVar("differentiating_since")
_here = _thread._local()
_blank = copyreg.__newobj__  # type: ignore[attr-defined]  # `pickle` has an opcode for this call


class Copyable:
    """The side of `Value` that `pickle` and `copy` talk to."""

    __slots__ = ()

    def __reduce_ex__(self: Any, protocol: object) -> Any:
        if self._rule is None:
            return _blank, (type(self),), _state(self)
        listed, earlier = _Listed.current(), None
        if self not in listed.nodes:
            earlier = _ancestors(self, listed.nodes.__contains__)
            listed.nodes.update(earlier)
        return _blank, (type(self),), (listed, earlier, *_state(self))

    def __setstate__(self: Any, state: tuple[Any, ...]) -> None:
        self._data, self._grad, born, self._rule, a, b, x, y, returned, attributes = state[-10:]
        self._born = born - _AGES
        if self._rule is not None:
            self._a, self._b, self._x, self._y = a, b, x, y
        for module, began in reversed(returned):
            self._call = (module, began - _AGES, *getattr(self, "_call", ()))
        if attributes:
            vars(self).update(attributes)

    def __copy__(self: Any) -> Any:
        if _is_a_number(self):
            return ops.identity(self)
        twin = _blank(type(self))
        twin.__setstate__(_state(self))
        twin._born = self._born if graph.is_constant(self) else graph.now()
        return twin

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        from copy import deepcopy

        if _is_a_number(self):
            return ops.identity(self)
        nodes = [self] if self._rule is None else _ancestors(self, lambda v: id(v) in memo)
        memo.setdefault(id(memo), []).append(nodes)  # `copy` keeps its originals alive like this
        for node in nodes:
            memo[id(node)] = _blank(type(node))
        for node in nodes:
            data, grad, born, rule, a, b, x, y, returned, attributes = _state(node)
            if rule is not None:
                a, b = ([memo[id(v)] for v in a], b) if b is None else (memo[id(a)], memo[id(b)])
            attributes = attributes and deepcopy(attributes, memo)
            memo[id(node)].__setstate__((data, grad, born, rule, a, b, x, y, returned, attributes))
        return memo[id(self)]


def _is_a_number(node: Value) -> bool:
    """Inside `grad`, all but the caller's leaves stand for numbers, whose copies keep the slope."""
    is_callers = node._rule is None and node._born < differentiating_since.get(graph.ALWAYS)
    return comparing_numbers.get() and not is_callers


def _ancestors(node: Value, done: Callable[[Value], bool]) -> list[Value]:
    """The node and what it was made from, oldest first, except those that are `done`."""
    return [v for v in graph.walk([node], stop=done) if not done(v)]


def _state(node: Value) -> tuple[Any, ...]:
    rule: Any = node._rule
    if rule is not None and rule.closure is not None:
        rule.refuse("copied or pickled")
    record = (None,) * 4 if rule is None else (node._a, node._b, node._x, node._y)
    returned: Any = ()
    if hasattr(node, "_call"):
        returned = [(calls.describe(module), began) for module, began in calls.returned(node)]
    return node._data, node._grad, node._born, rule, *record, returned, vars(node) or None


class _Listed:
    """The nodes that the running pickler was already handed, so that none is listed twice.

    `pickle` does not show its memo, but it does keep this object alive there, and asks for its
    state once. So this object lives as long as its pickler, and a second request means that another
    pickler has begun. A wrong guess costs time only: `pickle` itself keeps the sharing right.
    """

    def __init__(self) -> None:
        self.nodes: set[Value] = set()
        self.claimed = False
        _here.listed = weakref.ref(self)

    @staticmethod
    def current() -> _Listed:
        return (hasattr(_here, "listed") and _here.listed()) or _Listed()

    def __reduce__(self) -> Any:
        successors = [_Listed()] if self.claimed else []
        self.claimed = True
        return len, (successors,)
