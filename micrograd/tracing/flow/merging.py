"""Join what two paths did to variables and objects, number by number."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from ...core.reals import is_real
from ...core.source import SourceLine
from ...derivatives import trees
from ...engine import Value
from ..errors import refuse
from .heap import (
    Heap,
    can_change,
    content,
    is_ndarray,
    is_number,
    is_plain_class,
    is_same,
    overwrite,
)
from .unknowns import UNBOUND, Maybe, Unknown


def _as_maybe(x: Any) -> tuple[Any, Any, Any]:
    if isinstance(x, Maybe):
        return x.bound, x.given, x.value
    return (x is not UNBOUND, False, UNBOUND) if x is None or x is UNBOUND else (True, True, x)


class Joiner:
    """Walks two values side by side, and builds one with `leaf(a, b)` wherever numbers differ."""

    def __init__(
        self, heap: Heap, settle: Callable[[Maybe], Any], leaf: Callable[..., Any]
    ) -> None:
        self.heap, self.settle, self.leaf = heap, settle, leaf
        self.depth = 0
        self.earlier: dict[int, tuple[Any, Any]] = {}  # what objects held on the first path

    def contents(self, holder: Any, a: Any, b: Any, line: SourceLine | None) -> Any:
        """Join what one object holds on two paths."""
        if isinstance(a, list) and len(a) == len(b):
            return self.items(a, b)
        if isinstance(a, dict) and list(a) == list(b):
            return dict(zip(a, self.items([*a.values()], [*b.values()]), strict=True))
        if not is_same(a, b):
            _refuse_to_join(holder, line)
        return a

    def items(self, a: list[Any], b: list[Any]) -> list[Any]:
        return list(map(self.values, a, b))

    def values(self, a: Any, b: Any) -> Any:
        if a is b:
            return a
        if any(x is None or x is UNBOUND or isinstance(x, Maybe) for x in (a, b)):
            *flags_a, a = _as_maybe(a)
            *flags_b, b = _as_maybe(b)
            bound, given = self.items(flags_a, flags_b)
            value = self.alone(a, b) if a is UNBOUND or b is UNBOUND else self.values(a, b)
            return Maybe(bound, given, value, self.settle)
        if is_number(a) and is_number(b):
            is_equal = type(a) is type(b) and not isinstance(a, Value) and repr(a) == repr(b)
            return a if is_equal else self.leaf(a, b)
        if type(a) is type(b) is str and a == b:
            return a
        return self._containers(a, b)

    def alone(self, a: Any, b: Any) -> Any:
        """The value that only one of the paths has."""
        return a if b is UNBOUND else b

    def _containers(self, a: Any, b: Any) -> Any:
        ours, theirs = self._parts_on_the_first_path(a), self.parts(b)
        is_alike = type(a) is type(b) or (is_ndarray(a) and is_ndarray(b))
        if not (is_alike and ours and theirs and ours[0] == theirs[0] and self.depth < 10):
            return self.unknown(a, b)
        self.depth += 1
        try:
            return self.rebuilt(a, self.items(ours[1], theirs[1]), b)
        finally:
            self.depth -= 1

    def _parts_on_the_first_path(self, x: Any) -> tuple[Any, list[Any]] | None:
        holder = x
        while is_ndarray(holder) and is_ndarray(holder.base):
            holder = holder.base
        if id(holder) not in self.earlier:
            return self.parts(x)
        now = content(holder)
        try:
            overwrite(holder, self.earlier[id(holder)][1])
            return self.parts(x)
        finally:
            overwrite(holder, now)

    def unknown(self, a: Any, b: Any) -> Unknown:
        if Unknown in (type(a), type(b)):
            return next(x for x in (a, b) if type(x) is Unknown)
        return Unknown(
            f"this uses what is {_described(a)} on one path and {_described(b)} on another, and "
            "which path is taken depends on the inputs",
            "Give both paths numbers, or lists or objects of one shape.",
        )

    @staticmethod
    def parts(x: Any) -> tuple[Any, list[Any]] | None:
        """The shape and the items of something that can be built again."""
        if type(x) in (list, tuple) or trees.is_named_tuple(x):
            return len(x), list(x)
        if is_ndarray(x):
            return x.shape, x.ravel().tolist()
        is_plain = can_change(x) and is_plain_class(type(x))
        if type(x) is dict or (is_plain and not isinstance(x, (type, ModuleType))):
            held = content(x)
            return list(held), list(held.values())
        return None

    def rebuilt(self, like: Any, items: list[Any], other: Any) -> Any:
        if isinstance(like, tuple):
            return trees.like(like, items)
        new: Any = items
        if is_ndarray(like):
            numbers = [float(x) if is_real(x) else x for x in items]
            new = trees.unflatten((trees.ARRAY, like.shape), numbers)
            self.heap.fresh(new.base)
        elif type(like) is not list:
            new = {} if type(like) is dict else object.__new__(type(like))
            overwrite(new, dict(zip(content(like), items, strict=True)))
        self.made(self.heap.fresh(new), like, other)
        return new

    def made(self, new: Any, a: Any, b: Any) -> None:
        self.heap.alias(new, a)
        self.heap.alias(new, b)


def _described(x: Any) -> str:
    if is_number(x):
        return "a number"
    is_container = isinstance(x, (list, tuple, dict))
    return f"a {type(x).__name__} of {len(x)}" if is_container else f"{x!r:.40}"


def _refuse_to_join(holder: Any, line: SourceLine | None) -> NoReturn:
    if is_ndarray(holder):
        refuse("an array of floats is changed on some paths only", "Give it dtype=object.", line)
    what = "length" if isinstance(holder, (list, deque, set)) else "set of keys or attributes"
    refuse(
        f"the {what} of a {type(holder).__name__} depends on the inputs",
        "Give it all its items beforehand, and keep a count of those in use.",
        line,
    )
