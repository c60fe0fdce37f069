"""What a model holds: the things inside its attributes, and the path to each."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

from micrograd import Value
from micrograd.core.op import Op
from micrograd.core.reals import is_a
from micrograd.core.source import is_users

ATOMS = frozenset((Value, Op, float, int, bool, str, type(None)))
_OUR_NOTES = CALLS, COLUMNS = "_first_and_last_call", "_fitted_columns"  # attributes that we add

containers_only = ContextVar("containers_only", default=False)
"""Version 1 of the weights file looked only in Modules, lists, tuples, dicts and arrays."""


class Holder:
    """The base of Module."""


def parts(thing: Any) -> Iterable[tuple[Any, Any]]:
    """What a thing holds, as (key, item) pairs. Other libraries' objects hold nothing."""
    if isinstance(thing, (list, tuple)):
        return enumerate(thing)
    if isinstance(thing, Holder):
        return _attributes(thing)
    if isinstance(thing, dict):
        return thing.items()
    if is_a(thing, "numpy", "ndarray") or is_a(thing, "pandas", "Series"):
        is_objects = thing.dtype == object
        return enumerate(thing.tolist() if thing.ndim else [thing.item()]) if is_objects else ()
    if containers_only.get() or isinstance(thing, (type, Value, Op)):
        return ()
    if isinstance(thing, deque):
        return enumerate(thing)
    if isinstance(thing, (set, frozenset)):
        if any(isinstance(item, (Value, Holder)) for item in thing):
            raise TypeError("A set gives its weights no names and no order. Keep them in a list.")
        return ()
    if isinstance(thing, functools.partial):
        return [("func", thing.func), ("args", thing.args), *thing.keywords.items()]
    if isinstance(thing, MethodType):
        return [("__self__", thing.__self__)]
    if isinstance(thing, FunctionType):
        return _named_by(getattr(thing, "__wrapped__", thing))
    is_open = is_users(type(thing).__module__) or isinstance(thing, SimpleNamespace)
    return _attributes(thing) if is_open else ()


def is_code(thing: Any) -> bool:
    return isinstance(thing, (FunctionType, MethodType, functools.partial))


def contents(model: Any) -> dict[str, Any]:
    """Each Value and Module in the model, once, under its first path."""
    return next(search(model))


def search(model: Any) -> Iterator[dict[str, Any]]:
    """Yield the `contents`, and then the further ones that only a Module's methods name."""
    seen: dict[int, Any] = {id(model): model}
    found: dict[str, Any] = {}
    modules = [("", model)]

    def visit(path: str, held: Iterable[tuple[Any, Any]]) -> None:
        for key, item in held:
            if (type(item) in ATOMS and type(item) is not Value) or id(item) in seen:
                continue
            seen[id(item)] = item
            # Quoting odd keys keeps two paths from spelling one name, as {1: a, "1": b} would.
            is_plain = type(key) is int or (type(key) is str and key.isidentifier())
            name = f"{path}{key}" if is_plain else f"{path}{key!r}"
            if isinstance(item, (Value, Holder)):
                found[name] = item
            if isinstance(item, Holder):
                modules.append((f"{name}.", item))
            if not (isinstance(item, Value) or add_in_bulk(name, item)):
                visit(f"{name}.", parts(item))

    def add_in_bulk(path: str, items: Any) -> bool:
        """Nearly all weights are in lists of Values that are new, which need no visit each."""
        if type(items) is not list or set(map(type, items)) != {Value}:
            return False
        new = dict(zip(map(id, items), items, strict=True))
        if is_new := len(new) == len(items) and seen.keys().isdisjoint(new):
            seen.update(new)
            found.update(zip([f"{path}.{i}" for i in range(len(items))], items, strict=True))
        return is_new

    visit("", parts(model))
    yield found
    found = {}
    for path, module in modules:
        methods = ("__call__", "forward")
        visit(path, [(name, getattr(type(module), name, None)) for name in methods])
    yield found


def _attributes(thing: Any) -> list[tuple[str, Any]]:
    found = [pair for pair in getattr(thing, "__dict__", {}).items() if pair[0] not in _OUR_NOTES]
    kind: type = type(thing)
    slots = () if containers_only.get() else _slots(kind)
    return found + [(name, getattr(thing, name, None)) for name in slots] if slots else found


@functools.lru_cache(maxsize=256)
def _slots(kind: type) -> list[str]:
    members = [
        item for base in kind.__mro__ if is_users(base.__module__) for item in vars(base).items()
    ]
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def _named_by(function: Any) -> list[tuple[str, Any]]:
    """The variables that a function of the user's reads from outside, and its defaults."""
    if not (isinstance(function, FunctionType) and is_users(function.__module__)):
        return []
    code, scope = function.__code__, function.__globals__
    named = {name: scope[name] for name in globals_read(code) if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            named[name] = cell.cell_contents
    named.update(function.__kwdefaults__ or {}, __defaults__=function.__defaults__)
    return list(named.items())


@functools.lru_cache(maxsize=256)
def globals_read(code: CodeType) -> list[str]:
    import dis

    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [c for c in code.co_consts if isinstance(c, CodeType)]
    return names + [name for c in inner for name in globals_read(c)]
