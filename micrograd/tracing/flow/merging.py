"""What two paths did to variables and objects: remember it, put it back, and join it."""

from __future__ import annotations

import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NoReturn, TypeVar

from ...core.reals import is_a, is_real
from ...core.source import SourceLine, user_line
from ...derivatives import trees
from ...engine import Value
from ..errors import refuse

T = TypeVar("T")
UNBOUND: Any = type("Unbound", (), {"__repr__": lambda _: "nothing"})()
"""What a variable holds before it is assigned."""

_USES = "add sub mul truediv floordiv mod pow matmul and or".split()  # noqa: SIM905
_USES += [f"r{name}" for name in _USES]
_USES += "neg pos abs lt le gt ge eq ne bool float int index iter len getitem call format".split()  # noqa: SIM905


class Unknown:
    """Stands where the paths left things that no one value can be. Using it is an error."""

    def __init__(self, what: str, fix: str) -> None:
        self._why = what, fix

    def use(self, *_: object) -> Any:
        refuse(*self._why)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.use(), name)

    __hash__ = object.__hash__


def _through_use(name: str) -> Callable[..., Any]:
    def method(self: Unknown, *args: Any) -> Any:
        thing = self.use()
        return getattr(thing, name)(*args) if hasattr(thing, name) else NotImplemented

    return method


for _name in _USES:
    setattr(Unknown, f"__{_name}__", _through_use(f"__{_name}__"))


class Maybe(Unknown):
    """`value` on some paths. On the others it is None if it is `bound`, or else unassigned."""

    def __init__(self, bound: Any, given: Any, value: Any, settle: Callable[[Maybe], Any]) -> None:
        self.bound, self.given, self.value, self._settle = bound, given, value, settle

    def use(self, *_: object) -> Any:
        return self._settle(self)


def read(x: Any) -> Any:
    return x.use() if isinstance(x, Unknown) else x


def settled(result: Any) -> Any:
    """A function's result, with a number wherever some path would leave None."""
    if isinstance(result, Unknown):
        return settled(result.use())
    if type(result) is dict:
        return {key: settled(x) for key, x in result.items()}
    if isinstance(result, (list, tuple)) and not {float, Value}.issuperset(map(type, result)):
        return trees.like(result, list(map(settled, result)))
    return result


def _as_maybe(x: Any) -> tuple[Any, Any, Any]:
    if isinstance(x, Maybe):
        return x.bound, x.given, x.value
    return (x is not UNBOUND, False, UNBOUND) if x is None or x is UNBOUND else (True, True, x)


def is_number(x: Any) -> bool:
    return isinstance(x, Value) or is_real(x)


def is_ndarray(x: Any) -> bool:
    return is_a(x, "numpy", "ndarray")


_CHANGEABLE = (list, dict, set, deque, CellType)
_NEVER_CHANGED = (Value, Unknown, FunctionType, tuple, str, int, float, type(None))


def is_plain_class(kind: Any) -> bool:
    return kind.__new__ is object.__new__


def can_change(x: Any) -> bool:
    if isinstance(x, _CHANGEABLE):
        return True
    if isinstance(x, _NEVER_CHANGED):
        return False
    return is_ndarray(x) or hasattr(x, "__dict__") or bool(_slots(type(x)))


def _slots(kind: type) -> list[str]:
    members = [
        item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items()
    ]
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def content(holder: Any) -> Any:
    """A copy of what a variable or an object holds: a list, a dict, or else bytes or a set."""
    if isinstance(holder, CellType):
        with suppress(ValueError):
            return [holder.cell_contents]
        return [UNBOUND]
    if isinstance(holder, (list, deque)):
        return list(holder)
    if isinstance(holder, (dict, set)):
        return dict(holder) if isinstance(holder, dict) else frozenset(holder)
    if is_ndarray(holder):
        return holder.ravel().tolist() if holder.dtype == object else holder.tobytes()
    slots = {name: getattr(holder, name) for name in _slots(type(holder)) if hasattr(holder, name)}
    return {**getattr(holder, "__dict__", {}), **slots}


def _put(holder: Any, new: Any) -> None:
    if isinstance(holder, CellType):
        holder.cell_contents = new[0]
        if new[0] is UNBOUND:
            del holder.cell_contents
    elif isinstance(holder, (list, deque, dict, set)):
        holder.clear()
        (holder.extend if isinstance(holder, (list, deque)) else holder.update)(new)
    elif is_ndarray(holder):
        import numpy

        flat = numpy.frombuffer(new, holder.dtype) if type(new) is bytes else _objects(new)
        holder[...] = flat.reshape(holder.shape)
    else:
        old, base = content(holder), type if isinstance(holder, type) else object
        for name in old.keys() - new.keys():
            base.__delattr__(holder, name)
        for name, item in new.items():
            if old.get(name, UNBOUND) is not item:
                base.__setattr__(holder, name, item)


def _objects(items: list[Any]) -> Any:
    import numpy

    return numpy.fromiter(items, dtype=object, count=len(items))


def is_same(a: Any, b: Any) -> bool:
    """Whether two contents hold the very same things."""
    if not isinstance(a, (list, dict)):
        return bool(a == b)
    if isinstance(a, dict):
        return list(a) == list(b) and all(map(operator.is_, a.values(), b.values()))
    return len(a) == len(b) and all(map(operator.is_, a, b))


class Snapshot:
    """The program's state at some time. An object is copied only when it is about to change."""

    def __init__(self, time: int) -> None:
        self.time = time
        self.saved: dict[int, tuple[Any, Any]] = {}
        self.lines: dict[int, SourceLine | None] = {}


class Heap:
    """Hears of each object that the function makes or changes."""

    def __init__(self) -> None:
        self.clock = itertools.count()
        self.snapshots: list[Snapshot] = []
        self.made_at: dict[int, int] = {}  # an id that is used again can only be a newer object's
        self.aliases: dict[int, dict[int, Any]] = {}  # what each joined object may really be
        self.on_change: Callable[[Any], None] = lambda holder: None
        self.writes_to_aliases = 0

    content = staticmethod(content)

    def fresh(self, x: T) -> T:
        self.made_at[id(x)] = next(self.clock)
        return x

    def is_newer(self, x: Any, than: Snapshot) -> bool:
        return self.made_at.get(id(x), -1) > than.time

    def snapshot(self, cells: Iterable[CellType] = ()) -> Snapshot:
        """Variables change unannounced, so the `cells` of the running function are copied now."""
        self.snapshots.append(new := Snapshot(next(self.clock)))
        new.saved = {id(cell): (cell, content(cell)) for cell in cells}
        return new

    def forget(self, snapshot: Snapshot) -> None:
        self.snapshots = [other for other in self.snapshots if other is not snapshot]

    def save(self, holder: Any) -> None:
        """Call this before `holder` may change."""
        self.on_change(holder)
        while is_ndarray(holder) and is_ndarray(holder.base):
            self.on_change(holder := holder.base)
        copy = None
        for snapshot in self.snapshots:
            if id(holder) not in snapshot.saved and not self.is_newer(holder, snapshot):
                copy = copy or (holder, content(holder))
                snapshot.saved[id(holder)], snapshot.lines[id(holder)] = copy, user_line()

    def touch(self, holder: Any) -> Any:
        """The user's code is about to change `holder`. What may be the same object goes stale."""
        if can_change(holder):
            self.save(holder)
            base = holder.base if is_ndarray(holder) and id(holder) not in self.aliases else holder
            for other in self.aliases.get(id(base), {}).values():
                self.writes_to_aliases += 1
                if other is not base:
                    self.spoil(other, _STALE)
        return holder

    def put(self, holder: Any, new: Any) -> None:
        if not is_same(content(holder), new):
            self.save(holder)
            _put(holder, new)

    def spoil(self, holder: Any, unknown: Unknown) -> None:
        old = content(holder)
        if not isinstance(old, (list, dict)):
            unknown.use()
        self.put(
            holder, [unknown] * len(old) if isinstance(old, list) else dict.fromkeys(old, unknown)
        )

    def restore(self, snapshot: Snapshot) -> None:
        for holder, old in list(snapshot.saved.values()):
            self.put(holder, old)

    def alias(self, a: Any, b: Any) -> None:
        """Note that `a` stands for `b` on some paths, and so for whatever `b` may stand for."""
        for other in [b, *self.aliases.get(id(b), {}).values()]:
            self.may_be(a, other)

    def may_be(self, a: Any, b: Any) -> None:
        self.aliases.setdefault(id(a), {id(a): a})[id(b)] = b
        self.aliases.setdefault(id(b), {id(b): b})[id(a)] = a

    def are_aliases(self, a: Any, b: Any) -> bool:
        return a is b or id(b) in self.aliases.get(id(a), ())


_STALE = Unknown(
    "this uses a list or an object that, on some paths, was changed under another name",
    "Copy it where the second name is given, as in best = list(candidate).",
)


class Joiner:
    """Walks two values side by side, and builds one with `leaf(a, b)` wherever numbers differ."""

    def __init__(
        self, heap: Heap, settle: Callable[[Maybe], Any], leaf: Callable[..., Any]
    ) -> None:
        self.heap, self.settle, self.leaf = heap, settle, leaf
        self.depth = 0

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
            is_equal = (
                type(a) is type(b) is not Value and not isinstance(a, Value) and repr(a) == repr(b)
            )
            return a if is_equal else self.leaf(a, b)
        if type(a) is type(b) is str and a == b:
            return a
        return self._containers(a, b)

    def alone(self, a: Any, b: Any) -> Any:
        """The value that only one of the paths has."""
        return a if b is UNBOUND else b

    def _containers(self, a: Any, b: Any) -> Any:
        ours, theirs = self.parts(a), self.parts(b)
        is_alike = type(a) is type(b) or (is_ndarray(a) and is_ndarray(b))
        if not (is_alike and ours and theirs and ours[0] == theirs[0] and self.depth < 10):
            return self.unknown(a, b)
        self.depth += 1
        try:
            return self.rebuilt(a, self.items(ours[1], theirs[1]), b)
        finally:
            self.depth -= 1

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
            new = trees.unflatten(
                (trees.ARRAY, like.shape), [float(x) if is_real(x) else x for x in items]
            )
            self.heap.fresh(new.base)
        elif type(like) is not list:
            new = {} if type(like) is dict else object.__new__(type(like))
            _put(new, dict(zip(content(like), items, strict=True)))
        self.made(self.heap.fresh(new), like, other)
        return new

    def made(self, new: Any, a: Any, b: Any) -> None:
        self.heap.alias(new, a)
        self.heap.alias(new, b)


def _described(x: Any) -> str:
    if is_number(x):
        return "a number"
    return (
        f"a {type(x).__name__} of {len(x)}" if isinstance(x, (list, tuple, dict)) else f"{x!r:.40}"
    )


def _refuse_to_join(holder: Any, line: SourceLine | None) -> NoReturn:
    if is_ndarray(holder):
        refuse("an array of floats is changed on some paths only", "Give it dtype=object.", line)
    what = "length" if isinstance(holder, (list, deque, set)) else "set of keys or attributes"
    refuse(
        f"the {what} of a {type(holder).__name__} depends on the inputs",
        "Give it all its items beforehand, and keep a count of those in use.",
        line,
    )
