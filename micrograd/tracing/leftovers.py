"""What a function leaves behind in older objects, which its program would not do again."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from ..core import graph
from ..core.reals import is_real
from ..core.source import SourceLine
from ..engine import Value
from .errors import refuse
from .flow.heap import Snapshot, content, is_ndarray, overwrite


class Change(NamedTuple):
    holder: Any
    key: Any  # None if no one item holds the number, as for a length or an iterator
    line: SourceLine | None


def contents(outer: Snapshot) -> dict[int, Any]:
    """What the older objects that the function has touched hold now."""
    return {key: content(holder) for key, (holder, _) in outer.saved.items()}


def changed_numbers(
    outer: Snapshot, before: dict[int, Any], measured: set[int]
) -> Iterator[Change]:
    """Each place that held a number or a Value, and now holds another. Flags do not count.

    The length of a container is such a place, if it was `measured`.
    """
    for key, old in before.items():
        holder, line = outer.saved[key][0], outer.lines.get(key)
        new = content(holder)
        is_floats = isinstance(old, bytes)  # an array of them
        if (is_floats and old != new) or (key in measured and len(old) != len(new)):
            yield Change(holder, None, line)
        elif isinstance(old, (list, dict)):
            places = old.keys() & new if isinstance(old, dict) else range(min(len(old), len(new)))
            for place in places:
                a, b = old[place], new[place]
                if a is not b and all(map(_is_number, (a, b))) and _differ(a, b):
                    yield Change(holder, place, line)


def _is_number(x: Any) -> bool:
    return isinstance(x, Value) or (is_real(x) and not isinstance(x, bool))


def _differ(a: Any, b: Any) -> bool:
    return isinstance(a, Value) or isinstance(b, Value) or repr(a) != repr(b)


def refuse_change(change: Change) -> NoReturn:
    refuse(
        "this changes a number from call to call, such as a counter or a momentum, and a program "
        "would keep the first",
        "Pass it as an argument. Or keep it in a Value from outside the function, and set that "
        "one's .data, as in count.data += 1 or speed[i].data = 0.9 * speed[i].data + p.grad. "
        "For fit and predict, compiled=False works too.",
        change.line,
    )


class Escape(NamedTuple):
    """A Value of the trace in an older object, and how to put that object back as it was."""

    value: weakref.ref[Value]
    line: SourceLine | None = None
    holder: Any = None  # its id or a weak reference, since it may be the trace's own after all
    old: Any = None


def escapes(outer: Snapshot, is_traced: Callable[[Value], bool]) -> list[Escape]:
    found = []
    for key, (holder, old) in outer.saved.items():
        if (value := next(filter(is_traced, _values(content(holder))), None)) is not None:
            old = None if any(map(is_traced, _values(old))) else old
            name = weakref.ref(holder) if is_ndarray(holder) else key
            found.append(Escape(weakref.ref(value), outer.lines.get(key), name, old))
    return found


def _values(held: Any) -> list[Value]:
    items = [*held.values()] if isinstance(held, dict) else [*held] if type(held) is list else []
    items += [x for item in items if isinstance(item, (list, tuple)) for x in item]
    items += [x for item in items if is_ndarray(item) and item.dtype == object for x in item.flat]
    return [x for x in items if isinstance(x, Value) and not graph.is_constant(x)]


def refuse_escapes(found: list[Escape]) -> None:
    """Call it once the trace has been dropped. What is still alive then is held from outside."""
    if any(escape.value() is not None for escape in found):
        gc.collect()
    if not (alive := [(e, value) for e in found if (value := e.value()) is not None]):
        return
    objects = {id(x): x for x in gc.get_objects()}
    for (_, _, name, old), value in alive:
        holder = name() if callable(name) else objects.get(name)
        can_restore = old is not None and holder is not None
        if can_restore and any(x is value for x in _values(content(holder))):
            overwrite(holder, old)
    refuse(
        "this keeps a number in a list or an object that outlives the call, which a program would "
        "not do again",
        "Return it instead. Or make a Value for it outside the function, and set that one's .data.",
        alive[0][0].line,
    )
