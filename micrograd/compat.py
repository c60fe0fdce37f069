"""`_prev`, `_op` and `_backward`, which programs written for Karpathy's micrograd rely on."""

from __future__ import annotations

import _thread
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from . import graph
from .op import Op

if TYPE_CHECKING:
    from .engine import Value

_probing = _thread.RLock()


class Handwritten(Op):
    """The op of a node made by `Value(data, children, op)`. All it has is a `_backward` closure."""

    closure: Callable[[], object]

    def __init__(self, name: str, closure: Callable[[], object]) -> None:
        super().__init__(name, self._no_formula, self._no_formula, arity=None)
        self.closure = closure

    def _no_formula(self, *_: object) -> NoReturn:
        self.refuse("differentiated twice or compiled")

    def __reduce__(self) -> NoReturn:
        self.refuse("copied or pickled")

    def refuse(self, what: str) -> NoReturn:
        raise TypeError(
            f"The node {self.name!r} has only a hand-written _backward closure, so it cannot be "
            f"{what}. Declare the op with micrograd.primitive(forward, partials) instead."
        )

    def probe(self, node: Value) -> list[float | None]:
        """Find the node's slopes by running its closure on a gradient of 1. Leaves no trace."""
        if self.closure is _nothing:
            raise TypeError(
                f"The node {self.name!r} was given children but no _backward, so its slopes are "
                "unknown. Set one, or declare the op with micrograd.primitive(forward, partials)."
            )
        touched = [node, *node._a]
        with _probing:
            saved = [(v._data, v._grad) for v in touched]
            try:
                for v, number in zip(touched, [node._y, *node._x], strict=True):
                    v._data, v._grad = number, float(v is node)
                self.closure()
                return [v._grad for v in node._a]
            finally:
                for v, state in zip(touched, saved, strict=True):
                    v._data, v._grad = state


def _nothing() -> None:
    pass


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


class Compatible:
    """The side of `Value` that lets users read, and build, nodes by hand."""

    __slots__ = ()
    _rule: Op | None
    _born: float

    def __init_subclass__(cls) -> None:
        # A subclass may set data, grad and _prev in its own __init__ and never call ours.
        if Compatible not in cls.__bases__ and cls.__new__ is object.__new__:
            base = next(c for c in cls.__mro__ if Compatible in c.__bases__)

            def new(kind: type, *_: object, **__: object) -> Any:
                node: Any = object.__new__(kind)
                base.__init__(node, 0.0)  # type: ignore[misc]
                return node

            cls.__new__ = staticmethod(new)  # type: ignore[assignment,method-assign]

    @property
    def _prev(self: Any) -> set[Value]:
        inputs = Inputs(graph.inputs(self))
        inputs.node = self
        return inputs

    @_prev.setter
    def _prev(self: Any, children: Iterable[Value]) -> None:
        self._rewire(children, self._op)

    @property
    def _op(self: Any) -> str:
        return str(vars(self).get("_symbol", self._rule.symbol if self._rule else ""))

    @_op.setter
    def _op(self: Any, symbol: str) -> None:
        self._symbol = symbol

    @property
    def _backward(self: Any) -> Callable[[], object]:
        """A function that pushes this node's gradient one step, to its inputs."""
        if self._rule is None or self._rule.closure is not None:
            return self._rule.closure if self._rule else getattr(self, "_pending", _nothing)
        edges = graph.edges(self)

        def push() -> None:
            for v, slope in edges:
                v._grad += self._grad * slope

        return push

    @_backward.setter
    def _backward(self: Any, closure: Callable[[], object]) -> None:
        if self._rule is not None:  # a leaf has nowhere to push to, unless it gets children later
            self._rewire(graph.inputs(self), self._op)
            self._rule.closure = closure
        else:
            self._pending = closure

    def _rewire(self: Any, children: Iterable[Value], name: str) -> None:
        if not isinstance(children, Iterable):
            raise TypeError("The children of a Value are a tuple: write (x,), with the comma")
        unique: Sequence[Any] = list({id(v): v for v in children}.values())
        for v in unique:
            if not isinstance(v, Compatible):
                raise TypeError(
                    f"The children of a Value must be Values, not {type(v).__name__} {v!r:.40}. "
                    "To name a Value, write Value(2.0, label='x')."
                )
        if not unique:
            self._rule = self._a = self._b = None
            self._symbol = name
            return
        self._rule = Handwritten(str(name), self._backward)
        self._a, self._b = unique, None
        self._x, self._y = [v._data for v in unique], self._data
        if any(v._born > self._born for v in unique):
            self._born = graph.now()
