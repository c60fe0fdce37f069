"""Pickle and deep-copy graphs of any depth, in linear time, keeping shared nodes shared.

Both `pickle` and `copy` recurse, so left alone they would overflow the stack on a long chain. The
cure is to hand them a node's ancestors oldest first: each then refers only to finished nodes.
"""

from __future__ import annotations

import _thread
import weakref
from typing import TYPE_CHECKING, Any

from . import calls, graph

if TYPE_CHECKING:
    from .engine import Value

# A copy keeps its order of birth but moves into the past, before any node this process will make.
_AGES = 2**50

_here = _thread._local()


class Copyable:
    """The side of `Value` that `pickle` and `copy` talk to."""

    __slots__ = ()

    def __reduce_ex__(self: Any, protocol: object) -> Any:
        if self._rule is None:
            return _blank, (type(self),), (None, (), _state(self))
        listed = _Listed.current()
        earlier = []
        if id(self) not in listed.ids:
            nodes = graph.walk([self], stop=lambda v: id(v) in listed.ids)
            earlier = [v for v in nodes if v._rule and v is not self and id(v) not in listed.ids]
            listed.ids.update(map(id, nodes))
        return _blank, (type(self),), (listed, earlier, _state(self))

    def __setstate__(self: Any, state: tuple[Any, Any, Any]) -> None:
        self._data, self._grad, born, self._rule, record, returned, attributes = state[2]
        self._born = born - _AGES
        if record:
            self._a, self._b, self._x, self._y = record
        for module, began in reversed(returned):
            self._call = (module, began - _AGES, *getattr(self, "_call", ()))
        if attributes:
            vars(self).update(attributes)

    def __copy__(self: Any) -> Any:
        twin = _blank(type(self))
        twin.__setstate__((None, (), _state(self)))
        twin._born = self._born if graph.is_constant(self) else graph.now()
        return twin

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        from copy import deepcopy

        nodes = [v for v in graph.walk([self], lambda v: id(v) in memo) if id(v) not in memo]
        memo.setdefault(id(memo), []).append(nodes)  # `copy` keeps its originals alive like this
        memo.update((id(v), _blank(type(v))) for v in nodes)
        for node in nodes:
            data, grad, born, rule, record, returned, attributes = _state(node)
            if rule and rule.closure:
                rule.refuse("copied or pickled")
            if record:
                a, b, x, y = record
                a, b = ([memo[id(v)] for v in a], b) if b is None else (memo[id(a)], memo[id(b)])
                record = (a, b, x, y)
            attributes = attributes and deepcopy(attributes, memo)
            state = (data, grad, born, rule, record, returned, attributes)
            memo[id(node)].__setstate__((None, (), state))
        return memo[id(self)]


def _blank(kind: type[Value]) -> Value:
    return object.__new__(kind)


def _state(node: Value) -> tuple[Any, ...]:
    record = node._rule and (node._a, node._b, node._x, node._y)
    returned = tuple((calls.describe(module), began) for module, began in calls.returned(node))
    return node._data, node._grad, node._born, node._rule, record, returned, vars(node) or None


class _Listed:
    """The nodes that the running pickler was already handed, so that none is listed twice.

    `pickle` does not show its memo, but it does keep this object alive there, and asks for its
    state once. So this object lives as long as its pickler, and a second request means that another
    pickler has begun. A wrong guess costs time only: `pickle` itself keeps the sharing right.
    """

    def __init__(self) -> None:
        self.ids: set[int] = set()
        self.claimed = False
        _here.listed = weakref.ref(self)

    @staticmethod
    def current() -> _Listed:
        return (hasattr(_here, "listed") and _here.listed()) or _Listed()

    def __reduce__(self) -> Any:
        successors = [_Listed()] if self.claimed else []
        self.claimed = True
        return len, (successors,)
