"""A dataclass as an argument or a result: which fields hold numbers, and how to rebuild it."""

from __future__ import annotations

from enum import Enum
from typing import Any, NamedTuple

_COUNTS = (int, "int", int | None, "int | None")


def is_record(x: object) -> bool:
    return hasattr(type(x), "__dataclass_fields__")


class Record(NamedTuple):
    """Stands for a dataclass in a form. As a named tuple's class does, it builds one from items."""

    kind: Any
    names: tuple[str, ...]  # of the fields that hold numbers
    settings: tuple[tuple[str, Any], ...]  # the others, which stay as they are

    def __call__(self, *items: Any) -> Any:
        # Not by its __init__, which may check or change them: a gradient is no valid input.
        record = object.__new__(self.kind)
        for name, item in (*zip(self.names, items, strict=True), *self.settings):
            object.__setattr__(record, name, item)
        return record.plainest() if isinstance(record, Provisional) else record


class Provisional:
    """A dataclass of ours that stands for another object, so long as it holds Values."""

    def plainest(self) -> Any:
        raise NotImplementedError


def parts(record: Any) -> tuple[Record, list[Any]]:
    """A setting is text, a flag, None, a function, or a whole number that is declared as `int`."""
    from dataclasses import fields

    items, settings = {}, []
    for field in fields(record):
        item = getattr(record, field.name, None)
        is_count = type(item) is int and field.type in _COUNTS
        is_setting = item is None or callable(item) or isinstance(item, (str, bool, Enum))
        if is_setting or is_count or field.metadata.get("static"):
            settings.append((field.name, item))
        else:
            items[field.name] = item
    return Record(type(record), tuple(items), tuple(settings)), list(items.values())


def refuse_derived(record: Any) -> None:
    """As an argument, what was worked out from its fields would not follow them."""
    from dataclasses import fields
    from functools import cached_property

    kind, given = type(record), {field.name for field in fields(record) if field.init}
    for name in (*parts(record)[0].names, *getattr(record, "__dict__", ())):
        if name not in given and not isinstance(getattr(kind, name, None), cached_property):
            raise TypeError(
                f"{kind.__name__}.{name} is not given to {kind.__name__}(...), so no gradient "
                "could pass from it to the fields that it was made from. Make it a @property."
            )
