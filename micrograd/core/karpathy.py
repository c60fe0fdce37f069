"""`_prev`, `_op` and `_backward`, which programs written for Karpathy's micrograd rely on."""

from __future__ import annotations

import _thread
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from . import graph
from .clock import now
from .op import Op, Trait
from .reals import Node
from .scope import outside

if TYPE_CHECKING:
    from ..engine import Value

_blank = object.__new__
_probing = _thread.RLock()


class Handwritten(Op):
    """The op of a node made by `Value(data, children, op)`. Each such node has one of its own."""

    closure: Callable[[], object]
    arity, gates, is_pair, traits = None, None, False, Trait.NONE

    @property
    def symbol(self) -> str:  # type: ignore[override]
        return self.name

    def forward(self, *_: object) -> NoReturn:
        self.refuse("differentiated twice or compiled")

    partials = forward

    def __reduce__(self) -> NoReturn:
        self.refuse("copied or pickled")

    def refuse(self, what: str) -> NoReturn:
        raise TypeError(
            f"The node {self.name!r} has only a hand-written _backward closure, so it cannot be "
            f"{what}. Declare the op with micrograd.primitive(forward, partials) instead."
        )

    def probe(self, node: Value) -> list[float]:
        """The node's slopes: what its closure makes of a gradient of 1."""
        if self.closure is _nothing:
            raise TypeError(
                f"The node {self.name!r} was given children but no _backward, so its slopes are "
                "unknown. Set one, or declare the op with micrograd.primitive(forward, partials)."
            )
        return self.push(node, 1.0, 0.0)

    def push(self, node: Value, grad: float, before: float) -> list[float]:
        """The inputs' grads, which start at `before`, once `grad` is passed back. It is undone."""
        touched = [node, *node._inputs]
        with _probing:
            saved = [(v._number, v._gradient) for v in touched]
            try:
                for v, number in zip(touched, [node._point[-1], *node._point[:-1]], strict=True):
                    v._number, v._gradient = number, grad if v is node else before
                self.closure()
                return [v._gradient for v in node._inputs]
            finally:
                for v, state in zip(touched, saved, strict=True):
                    v._number, v._gradient = state


def _nothing() -> None:
    pass


def _not_a_function() -> None:
    raise TypeError(
        "A node's _backward is not a function. Write `out._backward = _backward`, with no () "
        "after it: backward() calls it later."
    )


def has_slopes(node: Value) -> bool:
    """False for a node made by hand with no `_backward`, where `backward` passes nothing on."""
    return node._operation is None or node._operation.closure is not _nothing


def known_slopes(node: Value) -> Sequence[float | None]:
    return graph.slopes(node) if has_slopes(node) else [None] * len(graph.inputs(node))


def _writing_back(change: Callable[..., object]) -> Any:
    def method(self: Inputs, *args: Any) -> None:
        change(self, *args)
        self.node._prev = sorted(self, key=graph.birth)

    return method


class Inputs(set["Value"]):
    """A node's `_prev`. It is made on demand, so a change to it must be written back."""

    node: Value
    add = _writing_back(set.add)
    update = _writing_back(set.update)
    clear = _writing_back(set.clear)

    def __repr__(self) -> str:
        return repr(set(self))


class Handmade:
    """The side of `Value` that lets users read, and build, nodes by hand."""

    __slots__ = ()
    _operation: Op | None
    _born: float
    _point: tuple[float, ...]
    _pending = staticmethod(_nothing)

    @property
    @outside
    def _prev(self: Any) -> set[Value]:
        inputs = Inputs(graph.inputs(self))
        inputs.node = self
        return inputs

    @_prev.setter
    def _prev(self: Any, children: Iterable[Value]) -> None:
        self._set_children(children, self._op)

    @property
    def _op(self: Any) -> str:
        return str(vars(self).get("_symbol", self._operation.symbol if self._operation else ""))

    @_op.setter
    def _op(self: Any, symbol: str) -> None:
        self._symbol = symbol

    @property
    def _backward(self: Any) -> Any:
        """A function that pushes this node's gradient one step, to its inputs."""
        if self._operation is None or self._operation.closure is not None:
            return self._operation.closure if self._operation else self._pending
        edges = graph.edges(self)

        def push() -> None:
            for v, slope in edges:
                v._gradient += self._gradient * slope

        return push

    @_backward.setter
    def _backward(self: Any, closure: Callable[[], object]) -> None:
        if not callable(closure):
            closure = _not_a_function  # no error yet: people set None to free a graph that is done
        if self._operation is None:  # a leaf has nowhere to push to, unless it gets children later
            self._pending = closure
            return
        if self._operation.closure is None:
            self._set_children(graph.inputs(self), self._op)
        self._operation.closure = closure

    def _set_children(self: Any, children: Any, name: str) -> None:
        point: tuple[float, ...]
        try:  # quickly for one or two, as there nearly always are
            a, b = children[0], children[-1]
            is_usual = type(children) is tuple and len(children) == 1 + (a is not b)
            point, youngest = (
                (a._number, b._number, self._number),
                a._born if a._born > b._born else b._born,
            )
        except (TypeError, LookupError, AttributeError):
            is_usual = False
        if is_usual:
            point = point[1:] if a is b else point
        elif children := _checked(children):
            point = (*map(graph.number, children), self._number)
            youngest = max(map(graph.birth, children))
        else:
            self._operation, self._symbol = None, name
            return
        op = _blank(Handwritten)  # an op's own __init__ does far more than it needs
        op.name, op.closure = str(name), self._backward if self._operation else self._pending
        self._operation, self._inputs, self._point = op, children, point
        if youngest > self._born:
            self._born = now()


def _checked(children: Any) -> tuple[Value, ...]:
    if not isinstance(children, Iterable):
        raise TypeError("The children of a Value are a tuple: write (x,), with the comma")
    unique = tuple(graph.distinct(children))
    for v in unique:
        if not isinstance(v, Node):
            raise TypeError(
                f"The children of a Value must be Values, not {type(v).__name__} {v!r:.40}. "
                "To name a Value, write Value(2.0, label='x')."
            )
    return unique
