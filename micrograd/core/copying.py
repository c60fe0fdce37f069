"""Pickle and deep-copy graphs of any depth, in linear time, keeping shared nodes shared.

Both `pickle` and `copy` recurse, so left alone they would overflow the stack on a long chain. The
cure is to hand them a node's ancestors oldest first: each then refers only to finished nodes.
"""

from __future__ import annotations

import _thread
import copyreg
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import graph, notes
from .clock import ALWAYS, now
from .scope import active

if TYPE_CHECKING:
    from ..engine import Value

# A copy keeps its order of birth but moves into the past, before any node this process will make.
# A leaf goes further back, to a birth of its own, since sweeps tell weights apart by that.
_AGES, _DAWN = 2**50, -(2**100)

_here = _thread._local()
_blank = copyreg.__newobj__  # type: ignore[attr-defined]  # `pickle` has an opcode for this call


class Copyable:
    """The side of `Value` that `pickle` and `copy` talk to."""

    __slots__ = ()

    def __reduce_ex__(self: Any, protocol: object) -> Any:
        if self._operation is None:
            return _blank, (type(self),), _state(self)
        listed, earlier = _Listed.current(), None
        if id(self) not in listed.nodes:
            earlier = _ancestors(self, lambda v: id(v) in listed.nodes)
            listed.nodes.update({id(v): v for v in earlier})
        return _blank, (type(self),), (listed, earlier, *_state(self))

    def __setstate__(self: Any, state: tuple[Any, ...]) -> None:
        self._number, self._gradient, born, op, inputs, point, returned, attributes = state[-8:]
        self._born, self._operation = born - _AGES, op
        if op is None:
            self._born = born if born == ALWAYS else _DAWN + now()
        elif op.is_pair:
            (self._left, self._right), (self._left_number, self._right_number, _) = inputs, point
        else:
            self._inputs, self._point = inputs, point
        for module, began in reversed(returned):
            self._notes = (module, began - _AGES, *getattr(self, "_notes", ()))
        if attributes:
            vars(self).update(attributes)

    def __copy__(self: Any) -> Any:
        if (inside := active.get()) and (twin := inside.copy(self, is_deep=False)) is not None:
            return twin
        twin = _blank(type(self))
        twin.__setstate__(_state(self))
        twin._born = self._born if graph.is_constant(self) else now()
        return twin

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        from copy import deepcopy

        if (inside := active.get()) and (twin := inside.copy(self, is_deep=True)) is not None:
            return twin
        nodes = [self] if self._operation is None else _ancestors(self, lambda v: id(v) in memo)
        memo.setdefault(id(memo), []).append(nodes)  # `copy` keeps its originals alive like this
        for node in nodes:
            memo[id(node)] = _blank(type(node))
        for node in nodes:
            *fields, inputs, point, returned, attributes = _state(node)
            inputs = tuple([memo[id(v)] for v in inputs])
            attributes = attributes and deepcopy(attributes, memo)
            memo[id(node)].__setstate__((*fields, inputs, point, returned, attributes))
        return memo[id(self)]


def _ancestors(node: Value, done: Callable[[Value], bool]) -> list[Value]:
    """The node and what it was made from, oldest first, except those that are `done`."""
    return [v for v in graph.walk([node], stop=done) if not done(v)]


def _state(node: Value) -> tuple[Any, ...]:
    op: Any = node._operation
    if op is not None and op.closure is not None:
        op.refuse("copied or pickled")
    returned: Any = ()
    if hasattr(node, "_notes"):
        returned = [(notes.describe(module), began) for module, began in notes.returned(node)]
    record = ((), ()) if op is None else (graph.inputs(node), graph.point(node))
    return node._number, node._gradient, node._born, op, *record, returned, vars(node) or None


class _Listed:
    """The nodes that the running pickler was already handed, so that none is listed twice.

    `pickle` does not show its memo, but it does keep this object alive there, and asks for its
    state once. So this object lives as long as its pickler, and a second request means that another
    pickler has begun. A wrong guess costs time only: `pickle` itself keeps the sharing right.
    """

    def __init__(self) -> None:
        self.nodes: dict[int, Value] = {}
        self.claimed = False
        _here.listed = weakref.ref(self)

    @staticmethod
    def current() -> _Listed:
        return (hasattr(_here, "listed") and _here.listed()) or _Listed()

    def __reduce__(self) -> Any:
        successors = [_Listed()] if self.claimed else []
        self.claimed = True
        return len, (successors,)
