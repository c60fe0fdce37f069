"""What stands in for those of Python's functions that branch or count: `max`, `range` and so on."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from ... import math as our_math
from ... import ops
from ...core import graph, lists, special, switches
from ...core.clock import now
from ...core.reals import is_a
from ...core.source import user_line
from ...derivatives import trees
from ...engine import Value
from ..conditions import either, negated, select
from ..errors import TraceError, check_size, refuse
from .heap import is_number
from .loops import Loops
from .paths import nothing
from .plan import Site
from .streams import Stream, Turns, stepped
from .unknowns import Unknown, read

Each = Callable[[Callable[[Any], Any]], Any]
"""Gives items to a function, until that returns true."""

_TAKE_A_LIST = (list, tuple, lists.total, math.fsum, our_math.fsum)


class StandIns:
    """`callee` prepares a function of the user's, and `call_as_it_is` calls one of Python's."""

    def __init__(
        self,
        loops: Loops,
        hooks: Any,
        callee: Callable[[Any], Any],
        call_as_it_is: Callable[..., Any],
    ) -> None:
        self.loops, self.flow, self.indexer, self.hooks = loops, loops.flow, loops.indexer, hooks
        self.heap, self.callee, self.call_as_it_is = self.flow.heap, callee, call_as_it_is
        self.table: dict[Any, Callable[..., Any]] = {
            len: self._len,
            range: self._range,
            int: lambda *a, **k: math.trunc(a[0]) if self._is_one_unknown(a) else int(*a, **k),
            bool: lambda x=False: self.flow.truth(x),
            float: self._float,
            isinstance: self._isinstance,
            type: self._type,
            sorted: self._sorted,
            setattr: lambda thing, *rest: setattr(self.heap.touch(thing), *rest),
            Value: self._value,
            **{f: functools.partial(self._extreme, f) for f in (max, min)},
            **{f: functools.partial(self._over_items, f) for f in (sum, any, all, list, tuple)},
            **{f: getattr(our_math, name, f) for name, f in vars(math).items() if callable(f)},
        }

    def _len(self, x: Any) -> int:
        if any(id(x) in outer.saved for outer in self.heap.snapshots[:1]):
            self.flow.measured.add(id(x))
        return self.flow.length(x)

    def _is_one_unknown(self, args: tuple[Any, ...]) -> bool:
        return len(args) == 1 and self.flow.is_unknown(args[0])

    def _float(self, x: Any = 0.0) -> Any:
        """A count or a `.data` has no gradient to lose."""
        is_plain = self.flow.is_unknown(x) and (
            self.flow.recorder.bounds(x) or graph.operation(x) is switches.detached
        )
        return x * 1.0 if is_plain else float(x)

    def _value(self, data: Any, *rest: Any, **options: Any) -> Any:
        if not self.flow.is_unknown(data):
            return Value(data, *rest, **options)
        if rest or options.keys() - {"label"}:
            refuse("this node has a hand-written _backward", "Declare it with micrograd.primitive.")
        return data.detach()

    def _type(self, *args: Any, **options: Any) -> Any:
        args = tuple(map(read, args))
        if len(args) == 1:
            self._refuse_if_its_type_varies(args[0])
        return type(*args, **options)

    def _isinstance(self, x: Any, kinds: Any) -> bool:
        if isinstance(x := read(x), kinds):
            return True
        if isinstance(0.0, kinds) or isinstance(0, kinds):
            self._refuse_if_its_type_varies(x)
        return False

    def _refuse_if_its_type_varies(self, x: Any) -> None:
        if self.flow.has_split and self.flow.is_unknown(x):
            refuse("this asks for the type of a number that is not known yet", "Use numbers.Real.")

    def sort(self, items: list[Any], /, **options: Any) -> None:
        self.heap.touch(items)[:] = self._sorted(items, **options)

    def _sorted(self, items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
        """Each item is compared with all before it, so the order of the work is always the same."""
        flow, items = self.flow, list(map(read, self.loops.streams.each(items)))
        pairs = [(read(self.callee(key)(x)) if key else x, x) for x in items]
        if not any(flow.is_unknown(measure) for measure, _ in pairs):
            pairs.sort(key=lambda pair: pair[0], reverse=reverse)
            return self.heap.fresh([x for _, x in pairs])
        check_size(4 * len(pairs) ** 2)
        has_nan = functools.reduce(either, [flow.truth(x != x) for x, _ in pairs])
        flow.check(has_nan, TraceError.at(user_line(), "this sorts a nan", "Leave it out."))
        for end in range(1, len(pairs)):
            for i in range(end, 0, -1):
                a, b = pairs[i - 1 : i + 1]
                is_wrong = a[0] < b[0] if reverse else b[0] < a[0]
                pairs[i - 1 : i + 1] = flow.branch(is_wrong, lambda: (b, a), lambda: (a, b))  # noqa: B023
        return self.heap.fresh([x for _, x in pairs])

    def _range(self, *args: Any) -> Any:
        args = tuple(map(read, args))
        if not any(map(self.flow.is_unknown, args)):
            return range(*args)
        start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        recorder = self.flow.recorder
        for x in filter(lambda x: not recorder.bounds(x), args):
            problem = TypeError(f"range needs whole numbers, not {x}")
            self.flow.check(negated((special.floor(x) == x) & (abs(x) < math.inf)), problem)
        start, stop, step = (
            x if recorder.bounds(x) else special.floor(x) for x in (start, stop, step)
        )
        self.flow.check(step == 0, ValueError("range() arg 3 must not be zero"))
        if type(step) is int and abs(step) == 1:
            span = stepped(-start, 1, stop) if step > 0 else start - stop
        else:
            span = -special.floor((start - stop) / step)
        is_counted = (recorder.bounds(span) or (-1, 0))[0] >= 0
        count = span if is_counted else select(span > 0, span, 0)
        recorder.declare(count, (0, max(0, (recorder.bounds(span) or (0, math.inf))[1])))
        ends = [x for end in (start, stop) for x in recorder.bounds(end) or (-math.inf, math.inf)]

        def refused() -> Any:
            refuse("the length of this range depends on the inputs", "Use it in a for loop only.")

        def bounded(turn: Any) -> Any:
            """It lies between the ends, which its own arithmetic would not show."""
            number, is_up = stepped(start, step, turn) + 0, type(step) is int and step > 0
            is_down = type(step) is int and step < 0
            low = ends[0] if is_up else ends[2] + 1 if is_down else min(ends)
            high = ends[3] - 1 if is_up else ends[1] if is_down else max(ends)
            recorder.declare(number, (low, high))
            return number

        return Stream(Turns(count, bounded), refused)

    def iterable(self, f: Any, /, *args: Any, **options: Any) -> Any:
        """`zip`, `enumerate`, `reversed` or a frame's `itertuples`, at the head of a loop."""
        if is_a(getattr(f, "__self__", None), "pandas", "DataFrame"):
            return self._rows(list(f(*args, **options)))
        if not any(f is g for g in (zip, enumerate, reversed)):
            return self.callee(f)(*args, **options)
        sources, rest = (args, ()) if f is zip else (args[:1], args[1:])
        parts = [turns for items in sources if (turns := self.loops.streams.turns(items))]

        def unrolled() -> Any:
            streams = map(self.loops.streams.each, sources)
            if f is reversed:
                return reversed(list(next(streams)) if parts else args[0])
            return f(*streams, *rest, **options)

        if not parts or len(parts) < len(sources):
            return Stream(None, unrolled)
        count, first = parts[0]
        if f is reversed:
            turns = Turns(count, lambda turn: first(self._counting_down(count, turn)))
            return Stream(turns, unrolled)
        if f is enumerate:
            start = (*rest, options.get("start", 0))[0]
            turns = Turns(count, lambda turn: (stepped(start, 1, turn), first(turn)))
            return Stream(turns, unrolled)
        for other, _ in parts[1:]:
            if options.get("strict") and self.flow.truth(other != count) is not False:
                return Stream(None, unrolled)
            count = select(self.flow.truth(other < count), other, count)
        return Stream(Turns(count, lambda turn: tuple(item(turn) for _, item in parts)), unrolled)

    def _rows(self, rows: list[Any]) -> Stream:
        text = Unknown("a long loop reads a column that holds no numbers", "Convert it first.")
        columns = list(zip(*rows, strict=True))
        are_numbers = [all(map(is_number, column)) for column in columns]

        def row(turn: Any) -> Any:
            pairs = zip(columns, are_numbers, strict=True)
            items = [self.indexer.get(column, turn) if ok else text for column, ok in pairs]
            return trees.like(rows[0], items)

        return Stream(Turns(len(rows), row), lambda: rows)

    def _counting_down(self, count: Any, turn: Any) -> Any:
        index = count - 1 - turn
        self.flow.recorder.declare(index, self.flow.recorder.bounds(turn))
        return index

    def each(self, site: Site, items: Any, give: Callable[[Any], Any]) -> Any:
        """Give the items to a function. Says whether that asked to stop."""
        stopped = self.heap.fresh([False])

        def stop() -> None:
            self.heap.touch(stopped)[0] = True
            self.flow.leave("break")

        self.loops.run(site, items, None, lambda x: self.flow.branch(give(x), stop, nothing), None)
        return stopped[0]

    def _each_of(self, items: Any) -> Each:
        caller = sys._getframe(2)
        site = Site(caller.f_code.co_filename, caller.f_lineno, -1, False)
        return functools.partial(self.each, site, items)

    def _over_items(self, f: Any, /, *args: Any, **options: Any) -> Any:
        items = args[0] if args else None
        is_ours = isinstance(items, Stream) or id(items) in self.indexer.views
        is_long = f is sum and type(items) is list and len(items) > 32 and self.flow.has_split
        if is_ours or is_long or (f in (any, all) and len(args) == 1):
            return self.reduce(f, self._each_of(items), None, *args[1:], **options)
        return self.call_as_it_is(f, *args, **options)

    def _extreme(self, f: Any, /, *args: Any, **options: Any) -> Any:
        return self.reduce(f, self._each_of(args[0] if len(args) == 1 else args), None, **options)

    def reduce(self, f: Any, each: Each, as_it_was: Any, /, *args: Any, **options: Any) -> Any:
        """`f` of a generator expression."""
        flow, state = self.flow, self.heap.fresh([None])

        def fold(start: Any, step: Callable[[Any, Any], Any]) -> Any:
            def give(x: Any) -> None:
                self.heap.touch(state)[0] = step(state[0], x)

            state[0] = start
            each(give)
            return state[0]

        if f is sum:
            began = now()
            if as_it_was and self.loops.try_to_hurry():
                return _as_one_node(sum(as_it_was(), *args, **options), began)
            total = fold((*args, options.get("start", 0))[0], lambda total, x: total + x)
            return _as_one_node(total, began) if self.loops.wants_sums else total
        if f is math.prod:
            return fold(options.get("start", 1), lambda product, x: product * x)
        if f is any or f is all:
            stopped = each(flow.truth if f is any else lambda x: negated(flow.truth(x)))
            return stopped if f is any else negated(stopped)
        if (f is max or f is min) and not args:
            return self._best(f, fold, **options)
        if as_it_was and not any(f is g for g in _TAKE_A_LIST):
            return self.callee(f)(as_it_was(), *args, **options)
        items = self.collect(each)
        if f is list:
            return items
        return (f if f is tuple else self.callee(f))(items, *args, **options)

    def collect(self, each: Each) -> list[Any]:
        items: list[Any] = self.heap.fresh([])
        each(lambda x: self.heap.touch(items).append(x))
        return items

    def _best(self, f: Any, fold: Any, key: Any = None, **default: Any) -> Any:
        """As in Python, the first of equals wins, and so gets the whole slope."""
        flow, measure = self.flow, self.callee(key) if key else lambda x: x
        beats = "Gt" if f is max else "Lt"

        def step(best: Any, x: Any) -> Any:
            new = measure(x), x

            def compare() -> Any:
                old = _present(best)
                is_better = self.hooks.compare(new[0], (beats,), lambda: old[0])
                if key is None and is_number(x) and is_number(old[1]):
                    return (select(flow.truth(is_better), x, old[1]),) * 2
                return flow.branch(is_better, lambda: new, lambda: old)

            return flow.branch(self.hooks.is_none(best), lambda: new, compare)

        best = fold(None, step)

        def empty() -> Any:
            if "default" not in default:
                raise self.hooks.raising(ValueError(f"{f.__name__}() of an empty sequence"))
            return default["default"]

        return flow.branch(self.hooks.is_none(best), empty, lambda: _present(best)[1])


def _present(x: Any) -> Any:
    """`x`, on the paths where it is not None."""
    return x.value if isinstance(x, Unknown) else x


def _as_one_node(total: Any, began: float) -> Any:
    """A sum of products as a `dot`, which is far less work for all that reads the graph later."""
    start, lefts, rights = total, [], []
    while type(start) is Value and start._operation is ops.add and start._born > began:
        term = start._right
        if term._operation is not ops.multiply or term._born < began:
            return total
        lefts.append(term._left)
        rights.append(term._right)
        start = start._left
    return lists.weighted_sum(start, *lefts[::-1], *rights[::-1]) if len(lefts) > 2 else total
