"""What variables and objects hold: copy it before it changes, and put it back."""

from __future__ import annotations

import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import CellType, FunctionType, MemberDescriptorType
from typing import Any, TypeVar

from ...core.reals import is_a, is_real
from ...core.source import SourceLine, is_users, user_line
from ...engine import Value
from .unknowns import UNBOUND, Unknown

T = TypeVar("T")


def is_integers(x: Any) -> bool:
    return is_a(x, "micrograd.arrays.integers", "Integers")


def is_number(x: Any) -> bool:
    return isinstance(x, Value) or is_real(x)


def is_ndarray(x: Any) -> bool:
    return is_a(x, "numpy", "ndarray")


_CHANGEABLE = (list, dict, set, deque, CellType)
_WRITING = {f"__{name}__" for name in ("setitem", "setattr", "iadd", "isub", "imul", "itruediv")}
_NEVER_CHANGED = (Value, Unknown, FunctionType, tuple, str, int, float, type(None))


def is_plain_class(kind: Any) -> bool:
    return kind.__new__ is object.__new__


def can_change(x: Any) -> bool:
    if isinstance(x, _CHANGEABLE):
        return True
    if isinstance(x, _NEVER_CHANGED):
        return False
    return is_ndarray(x) or hasattr(x, "__dict__") or bool(_slots(type(x)))


def is_transparent(x: Any) -> bool:
    """Whether all that it holds is in sight. A library's objects may keep numbers out of it."""
    return isinstance(x, _CHANGEABLE) or is_ndarray(x) or is_users(type(x).__module__)


def _changes_itself(kind: type) -> bool:
    """Whether Python may call a method that writes, with no call in the source to show it."""
    bases = [base for base in kind.__mro__ if is_users(base.__module__)]
    members = [item for base in bases for item in vars(base).items()]
    return any(name in _WRITING or getattr(member, "fset", None) for name, member in members)


def _slots(kind: type) -> list[str]:
    bases = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    members = [item for base in bases for item in vars(base).items()]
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


def overwrite(holder: Any, new: Any) -> None:
    if isinstance(holder, CellType):
        holder.cell_contents = new[0]
        if new[0] is UNBOUND:
            del holder.cell_contents
    elif isinstance(holder, (list, deque, dict, set)):
        if isinstance(holder, dict) and list(holder) == list(new):
            holder.update(new)  # which may be a module's globals, that other threads are reading
            return
        holder.clear()
        (holder.extend if isinstance(holder, (list, deque)) else holder.update)(new)
    elif is_ndarray(holder):
        import numpy

        read: Any = numpy.frombuffer if type(new) is bytes else numpy.fromiter
        flat = read(new, holder.dtype, holder.size)
        bare = holder.__array__() if is_integers(holder) else holder  # or it would round the items
        bare[...] = flat.reshape(holder.shape)
    else:
        old, base = content(holder), type if isinstance(holder, type) else object
        for name in old.keys() - new.keys():
            base.__delattr__(holder, name)
        for name, item in new.items():
            if old.get(name, UNBOUND) is not item:
                base.__setattr__(holder, name, item)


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

    def save(self, holder: Any, line: SourceLine | None = None) -> None:
        """Call this before `holder` may change."""
        self.on_change(holder)
        while is_ndarray(holder) and is_ndarray(holder.base):
            self.on_change(holder := holder.base)
        copy = None
        for snapshot in self.snapshots:
            if id(holder) not in snapshot.saved and not self.is_newer(holder, snapshot):
                copy = copy or (holder, content(holder))
                snapshot.saved[id(holder)], snapshot.lines[id(holder)] = copy, line or user_line()

    def touch(self, holder: Any) -> Any:
        """The user's code is about to change `holder`. What may be the same object goes stale."""
        if can_change(holder):
            self.save(holder)
            if self.snapshots[1:] and _changes_itself(type(holder)):
                self._save_within(holder, depth=2)
            base = holder.base if is_ndarray(holder) and id(holder) not in self.aliases else holder
            for other in self.aliases.get(id(base), {}).values():
                self.writes_to_aliases += 1
                if other is not base:
                    self.spoil(other, _STALE)
        return holder

    def _save_within(self, holder: Any, depth: int) -> None:
        held = content(holder)
        for item in filter(can_change, held.values() if isinstance(held, dict) else held):
            self.save(item)
            if depth > 1:
                self._save_within(item, depth - 1)

    def put(self, holder: Any, new: Any) -> None:
        if not is_same(content(holder), new):
            self.save(holder)
            overwrite(holder, new)

    def spoil(self, holder: Any, unknown: Unknown) -> None:
        old = content(holder)
        if not isinstance(old, (list, dict)):
            unknown.use()
        new = [unknown] * len(old) if isinstance(old, list) else dict.fromkeys(old, unknown)
        self.put(holder, new)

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
