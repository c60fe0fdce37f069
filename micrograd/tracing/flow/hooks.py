"""What rewritten code calls. Where nothing depends on the inputs, each does what Python would."""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ... import ops
from ...core import scope
from ...core.clock import now
from ...core.reals import is_real
from ...engine import Value
from ..conditions import either as _either
from ..conditions import negated
from ..errors import TraceError, refuse
from .calls import Calls
from .heap import can_change, content, is_ndarray, is_number, is_transparent
from .indexing import Indexer
from .loops import Loops
from .paths import Flow, Frame, Signal, Target, nothing
from .plan import Plan, Site
from .tables import Tables
from .unknowns import Maybe, Unknown, read

SIGNALS = (Signal, TraceError)
_idle = threading.local()

Block = Callable[[], Any]


def start(varies: Callable[[Value], bool], plan: Plan, began: float) -> Calls:
    """All that the hooks need for one trace."""
    indexer = Indexer(Tables(Flow(varies), began), plan.rolls)
    return Calls(Loops(indexer, plan), sys.modules[__name__])


def _calls() -> Calls:
    """A rewritten closure may outlive its trace, or run in another thread. Then nothing varies."""
    calls = getattr(scope.active.get(), "calls", None) or getattr(_idle, "calls", None)
    if calls is None:
        calls = _idle.calls = start(lambda _: False, Plan(can_roll=False, rewrites=False), 0)
    return calls


def function(body: FunctionType, *kinds: tuple[str, ...]) -> Any:
    """`kinds` names the function's own variables, those that it shares, and those from outside."""
    flow = _calls().flow
    cells = dict(zip(body.__code__.co_freevars, body.__closure__ or (), strict=True))
    own, shared, outer = ([cells[name] for name in names if name in cells] for names in kinds)
    for cell in own:
        flow.heap.fresh(cell)
    for cell in outer:
        flow.heap.save(cell)
    flow.frames.append(Frame(own + outer, shared + outer))
    try:
        return flow.until(Target("return"), body)
    finally:
        flow.frames.pop()


def branch(test: Any, then: Block, otherwise: Block | None) -> Any:
    return _calls().flow.branch(test, then, otherwise or nothing)


def while_loop(site: Any, test: Block, body: Block, otherwise: Block | None) -> None:
    _calls().loops.run(Site(*site), None, test, lambda _: body(), otherwise)


def for_loop(site: Any, items: Any, body: Callable[[Any], Any], otherwise: Block | None) -> None:
    _calls().loops.run(Site(*site), read(items), None, body, otherwise)


def each(site: Any, items: Any, give: Callable[[Any], Any]) -> Any:
    return _calls().stand_ins.each(Site(*site), read(items), give)


def leave(kind: str, value: Any = None) -> None:
    flow = _calls().flow
    flow.check_what_a_try_leaves(value)
    flow.leave(kind, value)


def raising(error: Any) -> Any:
    flow = _calls().flow
    flow.raised = error() if isinstance(error, type) else error
    return flow.raised


def trying(caught: Block, body: Block) -> None:
    flow = _calls().flow
    flow.handlers.append((caught, now()))
    try:
        body()
        flow.check_what_a_try_leaves()
    finally:
        flow.handlers.pop()


def bound(x: Any) -> Any:
    return _calls().flow.bound(x) if isinstance(x, Unknown) else x


def known(subject: Any) -> Any:
    parts = subject if isinstance(subject, (tuple, list)) else [subject]
    if any(isinstance(x, Unknown) or _calls().flow.is_unknown(x) for x in parts):
        refuse("this matches on a number that can change", "Write it with if and elif.")
    return subject


def assign(variable: FunctionType, value: Any) -> Any:
    (cell,) = variable.__closure__ or ()
    cell.cell_contents = value
    return value


def both(first: Any, second: Block) -> Any:
    flow = _calls().flow
    is_truth = isinstance(first, Value) and first._is_condition
    return flow.branch(first, second, lambda: False if is_truth else first)


def either(first: Any, second: Block) -> Any:
    is_truth = isinstance(first, Value) and first._is_condition
    chosen = first.value if isinstance(first, Maybe) else first
    return _calls().flow.branch(first, lambda: True if is_truth else chosen, second)


def negate(x: Any) -> Any:
    return negated(_calls().flow.truth(x))


def is_none(x: Any) -> Any:
    return negated(x.given) if isinstance(x, Maybe) else read(x) is None


def _is(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return is_none(a if b is None else b)
    flow, (a, b) = _calls().flow, (read(a), read(b))
    if a is not b and any(map(flow.is_unknown, (a, b))) and ops.is_boolean(a) and ops.is_boolean(b):
        return a == b
    is_joined = flow.has_split and all(map(is_number, (a, b))) and any(map(flow.is_unknown, (a, b)))
    is_joined = is_joined and any(not isinstance(x, Value) or x._operation for x in (a, b))
    if a is not b and (is_joined or flow.heap.are_aliases(a, b)):
        refuse("which object this is depends on the inputs", "Compare an index or a number.")
    return a is b


def _contains(x: Any, items: Any) -> Any:
    flow, (x, items) = _calls().flow, (read(x), read(items))
    has_unknowns = isinstance(items, (list, tuple)) and any(map(flow.is_unknown, items))
    is_searchable = isinstance(items, (list, tuple, range, set, frozenset)) and is_number(x)
    if not (is_searchable and (has_unknowns or flow.is_unknown(x))):
        return x in items
    found = False
    for item in _calls().streams.each(items):
        found = _either(found, item is x or flow.truth(x == read(item)))
    return found


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge},
    **{"Eq": operator.eq, "NotEq": operator.ne, "Is": _is, "In": _contains},
    "IsNot": lambda a, b: negated(_is(a, b)),
    "NotIn": lambda x, items: negated(_contains(x, items)),
}


def compare(left: Any, names: tuple[str, ...], *rest: Block) -> Any:
    right = rest[0]()
    outcome = _COMPARISONS[names[0]](left, right)
    return both(outcome, lambda: compare(right, names[1:], *rest[1:])) if names[1:] else outcome


def fresh(x: Any) -> Any:
    return _calls().heap.fresh(x)


def touch(x: Any) -> Any:
    return _calls().heap.touch(read(x))


def touch_attribute(x: Any, name: str) -> Any:
    if type(x := read(x)) is FunctionType:
        touch(vars(x))
    if not isinstance(x, Value):
        return touch(x)
    calls = _calls()
    if name not in ("data", "grad") and x._born < calls.indexer.tables.began:
        calls.heap.touch(vars(x))  # as in weight.momentum = ...
    return x


def touch_within(x: Any, name: str) -> Any:
    """`x.name += ...` may change whichever list or array that is."""
    x = touch_attribute(x, name)
    heap, held = _calls().heap, content(x) if can_change(x) else {}
    for item in held.values() if isinstance(held, dict) else ():
        if isinstance(item, list) or is_ndarray(item):
            heap.save(item)
    return x


class at:
    """`xs[i]` becomes `at(xs)[i]`."""

    __slots__ = ("container",)
    in_passing = False

    def __init__(self, container: Any) -> None:
        self.container = read(container)

    def __getitem__(self, key: Any) -> Any:
        calls, key = _calls(), read(key)
        item = calls.indexer.get(self.container, key, self.in_passing)
        return calls.heap.fresh(item) if type(key) is slice and type(item) is list else item

    def __setitem__(self, key: Any, item: Any) -> None:
        _calls().indexer.set(self.container, read(key), item)

    def __delitem__(self, key: Any) -> None:
        del touch(self.container)[key]


class at_in_passing(at):
    in_passing = True


class at_in_place(at):
    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        if is_real(item) and not is_transparent(self.container):  # as in series["count"] += 1
            _calls().streams.advance(self.container)
        return touch(item)


def callee(f: Any) -> Any:
    return _calls().callee(f)


def iterable(f: Any, /, *args: Any, **options: Any) -> Any:
    return _calls().stand_ins.iterable(f, *map(read, args), **options)


def reduce(f: Any, /, *args: Any, **options: Any) -> Any:
    return _calls().stand_ins.reduce(f, *args, **options)


def collect(each: Any) -> Any:
    return _calls().stand_ins.collect(each)
