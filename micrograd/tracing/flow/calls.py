"""Which functions are rewritten, and what is noted of those that are called as they stand."""

from __future__ import annotations

import copy
import functools
import gc
import itertools
import opcode
import random
import sys
import traceback
from collections.abc import Iterator, MutableSequence
from types import FunctionType, MethodType
from typing import Any

from ... import ops
from ...core.reals import is_a
from ...core.source import first_line, is_users
from ...engine import Value
from ..errors import refuse
from .heap import can_change, content, is_ndarray, is_plain_class, is_transparent
from .loops import Loops
from .plan import Restart
from .source import rewritten
from .stand_ins import StandIns
from .unknowns import Maybe, Unknown, read

_STORE_GLOBAL = opcode.opmap["STORE_GLOBAL"]
_TAKE_A_FUNCTION = (map, filter, functools.reduce, itertools.accumulate, itertools.starmap)
_READ_ONLY = (list, tuple, dict, sorted, zip, enumerate, reversed, abs, print, repr, str, type, id)
_READING_METHODS = frozenset("copy get items keys values index count sum mean dot max min".split())  # noqa: SIM905


def _is_random(x: Any) -> bool:
    return isinstance(x, random.Random) or is_a(x, "numpy.random", "Generator", "RandomState")


class Calls:
    def __init__(self, loops: Loops, hooks: Any) -> None:
        self.loops, self.flow, self.indexer, self.hooks = loops, loops.flow, loops.indexer, hooks
        self.heap, self.streams = self.flow.heap, loops.streams
        self.unseen: set[Any] = set()  # what has been called as it is, by its code or its name
        self._seeded: dict[int, Any] = {}
        self.stand_ins = StandIns(loops, hooks, self.callee, self._call_as_it_is)

    def prepared(self, f: Any) -> Any:
        """`f` with its control flow rewritten, if it is the user's and has a source."""
        if type(f) is MethodType:
            new = self.prepared(f.__func__)
            return f if new is f.__func__ else MethodType(new, f.__self__)
        if type(f) is functools.partial:
            return functools.partial(self.callee(f.func), *f.args, **f.keywords)
        if type(f) is FunctionType:
            is_theirs = self.loops.plan.rewrites and is_users(f.__globals__.get("__name__"))
            if is_theirs and (new := rewritten(f, self.hooks)):
                return new
            if is_theirs and _STORE_GLOBAL in f.__code__.co_code[::2]:
                self.heap.save(f.__globals__, first_line(f))
            return f
        method = getattr(type(f), "__call__", None)  # noqa: B004
        is_rewritten = type(method) is FunctionType and (new := self.prepared(method)) is not method
        return MethodType(new, f) if is_rewritten else f

    def rewrite_the_running_function(self) -> None:
        """Python itself calls properties, operators and callbacks, so they were not prepared.

        One has looked at a number. The trace starts again, with its code swapped meanwhile.
        """
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        frame = next((x for x in frames if is_users(x.f_globals.get("__name__"))), None)
        plan = self.loops.plan
        if frame is None or frame.f_code in plan.branching:
            return
        plan.branching.add(frame.f_code)
        for f in gc.get_referrers(frame.f_code):
            new = self.prepared(f) if type(f) is FunctionType else f
            if new is not f and new.__code__.co_freevars == f.__code__.co_freevars:
                plan.swapped[f] = new.__code__
                raise Restart

    def callee(self, f: Any) -> Any:
        f = read(f)
        if type(owner := getattr(f, "__self__", None)) is list and f.__name__ == "sort":
            return functools.partial(self.stand_ins.sort, owner)
        if isinstance(f, ops.Op) or getattr(f, "__module__", None) == "micrograd.math":
            return lambda *xs, **named: f(*map(read, xs), **named)
        if isinstance(f, (type, type(len))) and (stand_in := self.stand_ins.table.get(f)):
            return stand_in
        if isinstance(f, type) and type(f).__call__ is type.__call__ and is_plain_class(f):
            return functools.partial(self._construct, f)
        if isinstance(f, (FunctionType, MethodType)) and f"{f.__module__}.".startswith("pandas."):
            from . import gaps

            return functools.partial(gaps.call, self.flow, f, self._call_as_it_is)
        code = getattr(new := self.prepared(f), "__code__", None)
        if type(f) is functools.partial or (code and self.hooks in code.co_consts):
            return new
        return functools.partial(self._call_as_it_is, f)

    def _construct(self, kind: type, /, *args: Any, **kwargs: Any) -> Any:
        thing: Any = self.heap.fresh(object.__new__(kind))
        self.prepared(thing.__init__)(*args, **kwargs)
        return thing

    def _call_as_it_is(self, f: Any, /, *args: Any, **kwargs: Any) -> Any:
        """We cannot see inside it, so whatever it can reach may change."""
        owner, name = getattr(f, "__self__", None), getattr(f, "__name__", "")
        self.unseen.add(getattr(f, "__code__", None) or getattr(f, "__qualname__", type(f)))
        home = str(getattr(f, "__module__", "") or "")
        if self.flow.has_split:  # a function's result may be a number on some paths only
            args = tuple([read(x) if isinstance(x, Maybe) else x for x in args])
        given = [*args, *kwargs.values()]
        if self.indexer.views:
            args = tuple(map(self._as_numbers, args))
        for thing in (owner, *given):
            if _is_random(thing):
                self._note_a_draw(thing, name == "seed" and any(x is not None for x in given))
        if not isinstance(owner, type(sys)) and name not in _READING_METHODS:
            is_opaque = isinstance(owner, MutableSequence) and not is_transparent(owner)
            if is_opaque and self.flow.is_conditional:
                refuse(f"a {type(owner).__name__} may change on some paths only", "Use a list.")
            self.heap.touch(owner)
        if f is next or isinstance(owner, Iterator):
            self.streams.consume(owner if isinstance(owner, Iterator) else args[0])
        for thing in args:
            if isinstance(thing, Iterator):
                self.streams.advance(thing)
        only_reads = any(f is g for g in _READ_ONLY) or home.startswith("micrograd.")
        if self.flow.is_conditional and not only_reads:
            self._save_what_it_reaches(f, given)
        if any(f is g for g in _TAKE_A_FUNCTION):
            args = tuple(self.callee(x) if callable(x) else x for x in args)
        result, probe = f(*args, **kwargs), object()
        if sys.getrefcount(result) <= sys.getrefcount(probe) and not isinstance(result, Value):
            self._note_fresh(result, f is copy.deepcopy)
            if _is_random(result) and any(x is not None for x in given):
                self._seeded[id(result)] = result
        return result

    def _as_numbers(self, x: Any) -> Any:
        """A list that lives in memory, or a row that was not read yet, read now."""
        is_unread = id(x) in self.indexer.views and len(x) <= 1000 and not is_ndarray(x)
        is_unread = is_unread and any(isinstance(item, Unknown) for item in x)
        return list(self.streams.each(x)) if is_unread else x

    def _note_fresh(self, x: Any, is_deep: bool) -> None:
        is_view = is_ndarray(x) and x.base is not None and sys.getrefcount(x.base) > 2
        if not is_view and (can_change(x) or isinstance(x, Iterator)):
            self.heap.fresh(x.base if is_ndarray(x) and x.base is not None else x)
            held = content(x) if is_deep and not isinstance(x, Iterator) else ()
            for item in held.values() if isinstance(held, dict) else held:
                self._note_fresh(item, id(item) not in self.heap.made_at)

    def _note_a_draw(self, generator: Any, is_seeding: bool) -> None:
        if is_seeding:
            self._seeded[id(generator)] = generator
        elif id(generator) not in self._seeded or self.flow.is_conditional:
            library = "random" if isinstance(generator, random.Random) else "numpy.random"
            refuse(
                f"this draws random numbers from {library}, and one draw would be repeated",
                "Draw them outside, and pass them in as arguments, or as columns of X. For fit and "
                "predict, compiled=False works too.",
            )

    def _save_what_it_reaches(self, f: Any, given: list[Any]) -> None:
        function = getattr(f, "__func__", f)
        if type(function) is FunctionType and is_users(function.__globals__.get("__name__")):
            cells, scope = function.__closure__ or (), function.__globals__
            named = [scope.get(name) for name in function.__code__.co_names]
            given = [*given, scope, *cells, *named, *[content(cell)[0] for cell in cells]]
        for thing in given:
            if can_change(thing) and not isinstance(thing, (type, type(sys))):
                self.heap.save(thing)
