"""What a variable holds when the paths that lead here have left it no one value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...derivatives import records, trees
from ...engine import Value
from ..errors import refuse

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
    if records.is_record(result):
        record, items = records.parts(result)
        has_unknowns = any(isinstance(x, Unknown) for x in items)
        return record(*map(settled, items)) if has_unknowns else result
    if type(result) is dict:
        return {key: settled(x) for key, x in result.items()}
    if isinstance(result, (list, tuple)) and not {float, Value}.issuperset(map(type, result)):
        return trees.like(result, list(map(settled, result)))
    return result
