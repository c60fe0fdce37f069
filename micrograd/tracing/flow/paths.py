"""Run both sides of a branch, and join the paths that `return`, `break` and `continue` have parted.

The `mask` says for which inputs the running path is the real one. A jump notes the state and the
mask at its target, and ends its path. At the target, `where` joins all that arrived.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CellType
from typing import Any, NamedTuple, NoReturn

from ...core import graph
from ...core.source import SourceLine, last_line, user_line
from ...engine import Value
from ..conditions import both, either, negated, select
from ..errors import Failure, TraceError, refuse
from ..recorder import Recorder
from ..steps import Step
from .heap import Heap, Snapshot, content
from .merging import Joiner
from .unknowns import Maybe, Unknown


class Signal(BaseException):
    """Steers a trace. The user's `except` clauses let it pass."""


class PathEnded(Signal):
    pass


class Jump(NamedTuple):
    mask: Any
    state: Snapshot | None  # None if no other path can come between
    value: Any


@dataclass(eq=False)
class Target:
    """Where paths meet: the end of a function, a loop, a turn, or one side of a branch."""

    kind: str
    is_conditional: bool = False  # whether what runs inside may not run at all
    on_leaving: Callable[[str, Any], None] | None = None  # a traced loop's turn catches every jump
    jumps: list[Jump] = field(default_factory=list)

    @property
    def is_split(self) -> bool:
        return self.is_conditional or bool(self.jumps)


class Frame(NamedTuple):
    cells: list[CellType]  # the variables that a function assigns
    lasting: list[CellType]  # those that other functions can see


# Errors that plain numbers would raise too, so they are the program's own.
_OWN_ERRORS = (LookupError, ArithmeticError, NameError, AssertionError)


class Flow:
    """The paths of one trace."""

    def __init__(self, varies: Callable[[Value], bool]) -> None:
        self.varies, self.recorder, self.heap = varies, Recorder(), Heap()
        self.mask: Any = True
        self.targets: list[Target] = []
        self.frames = [Frame([], [])]
        self.handlers: list[tuple[Any, float]] = []  # what each open `try` catches, and since when
        self.raised: Any = None  # by the latest `raise`
        self.shown: list[tuple[Value, str]] = []  # numbers that were formatted as text
        self.in_messages: set[int] = set()  # those of them that only an error shows
        self.measured: set[int] = set()  # older objects that it changes, and asks the length of
        self.has_split = False

    @property
    def is_conditional(self) -> bool:
        return any(target.is_split for target in self.targets)

    def is_unknown(self, x: Any) -> bool:
        return isinstance(x, Value) and self.varies(x)

    def truth(self, x: Any) -> Any:
        if x is True or x is False:
            return x
        if isinstance(x, Maybe):
            return both(x.given, x.given is not False and self.truth(x.value))
        if self.is_unknown(x):
            return x if x._is_condition else x != 0
        if type(x) is list and x and isinstance(x[-1], Unknown):
            self.length(x)
        return bool(x)

    def length(self, x: Any) -> int:
        if type(x) is list and x and x[-1] is GROWING:
            GROWING.use()
        return len(x)

    def branch(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        truth = self.truth(test)
        if not isinstance(truth, Value):
            return then() if truth else otherwise()
        self.has_split = True
        heap, cells, mask, waiting = self.heap, self.frames[-1].cells, self.mask, self._waiting()
        before, first = heap.snapshot(cells), None
        try:
            self.mask = both(mask, truth)
            try:
                value = self.until(Target("side", is_conditional=True), then)
                first = Jump(self.mask, heap.snapshot(cells), value)
            except PathEnded:
                pass
            heap.restore(before)
            self.mask = both(mask, negated(truth))
            sides = Target("side", is_conditional=True, jumps=[first] if first else [])
            value = self.until(sides, otherwise, truth)
        finally:
            heap.forget(before)
        self.mask = mask if waiting == self._waiting() else self.mask
        return value

    def _waiting(self) -> int:
        return sum(len(target.jumps) for target in self.targets)

    def until(self, target: Target, body: Callable[[], Any], which: Any = None) -> Any:
        """Run `body`, and join the paths that reach `target`. Gives the value that they bring."""
        mask, waiting, is_alive, value = self.mask, self._waiting(), False, None
        self.targets.append(target)
        try:
            try:
                value, is_alive = body(), True
            except PathEnded:
                pass
            except Exception as error:
                if not target.is_split or isinstance(error, TraceError):
                    raise
                self._raise_at_run_time(error)
            finally:
                self.targets.pop()
            for jump in reversed(target.jumps):
                if is_alive:
                    value = self._join(jump, jump.mask if which is None else which, value)
                    self.mask = either(jump.mask, self.mask)
                else:
                    if jump.state:
                        self.heap.restore(jump.state)
                    self.mask, value, is_alive = jump.mask, jump.value, True
        finally:
            for jump in target.jumps:
                if jump.state:
                    self.heap.forget(jump.state)
        if not is_alive:
            raise PathEnded
        if which is None and waiting == self._waiting():
            self.mask = mask
        return value

    def _join(self, jump: Jump, truth: Any, value: Any) -> Any:
        assert jump.state
        self.heap.forget(jump.state)
        joiner = Joiner(self.heap, self.settle, lambda a, b: select(truth, a, b))
        joiner.earlier = jump.state.saved
        changes = [
            (holder, joiner.contents(holder, old, content(holder), jump.state.lines.get(key)))
            for key, (holder, old) in jump.state.saved.items()
        ]
        value = joiner.values(jump.value, value)
        for holder, new in changes:
            self.heap.put(holder, new)
        return value

    def leave(self, kind: str, value: Any = None) -> NoReturn:
        """Jump to the innermost target of that kind."""
        is_alone = True
        for target in reversed(self.targets):
            is_alone = is_alone and not target.is_split
            if target.kind == kind or target.on_leaving:
                break
        if target.on_leaving:
            value = target.on_leaving(kind, value)
        frame = self.frames[-1]
        cells = frame.lasting if target.kind == "return" else frame.cells
        target.jumps.append(Jump(self.mask, None if is_alone else self.heap.snapshot(cells), value))
        raise PathEnded

    def _raise_at_run_time(self, error: Exception) -> None:
        line = last_line(error)
        is_domain_error = type(error) is ValueError and "domain" in str(error)
        if not (error is self.raised or isinstance(error, _OWN_ERRORS) or is_domain_error):
            what = "the depth of a recursion" if isinstance(error, RecursionError) else "a path"
            problem = f"{type(error).__name__}: {error!s:.300}"
            raise TraceError.at(
                line,
                f"{what} that depends on the inputs fails with {problem}",
                "Every path is traced, taken or not. Write a recursion as a loop.",
            ) from error
        self.check(True, error.with_traceback(None), line, is_meant=error is self.raised)

    def check(
        self, is_bad: Any, error: Exception, line: SourceLine | None = None, is_meant: bool = True
    ) -> None:
        """Have the program raise `error` wherever this path is taken and `is_bad` holds."""
        failure = Failure.of(error, line or user_line(), self.shown)
        self.in_messages.update(failure.shown if is_meant else ())
        if (is_bad := both(self.mask, is_bad)) is False:
            return
        if any(_catches(kinds(), error) for kinds, _ in self.handlers):
            refuse(
                f"an except clause would catch a {type(error).__name__} that depends on the inputs",
                "Test for that case with if.",
                line,
            )
        numbers = [self.shown[i][0] for i in failure.shown]
        self.recorder.add(Step("check", None, [is_bad, *numbers], error=failure))

    def check_what_a_try_leaves(self, result: Any = None) -> None:
        """Where floats raise an error that `except` would catch, Values give nan or inf."""
        errors = ValueError(), ZeroDivisionError(), OverflowError()
        starts = [t for kinds, t in self.handlers if any(_catches(kinds(), e) for e in errors)]
        if not starts:
            return
        things = [result, *[content(cell)[0] for cell in self.frames[-1].cells]]
        things += [x for thing in things if isinstance(thing, (list, tuple)) for x in thing]
        new = [x for x in things if self.is_unknown(x) and graph.birth(x) > starts[0]]
        what = "this try gives nan or inf, where floats may raise an error for its except to catch"
        error = TraceError.at(user_line(), what, "Test for that case with if.")
        are_bad = [negated(abs(x) < math.inf) for x in new]
        self.check(functools.reduce(either, are_bad, False), error)

    def placeholder(self, node: Value, spec: str) -> str:
        """Text for a number that is not known yet. An error's message has it filled in later."""
        is_whole = self.recorder.bounds(node) is not None and not spec
        self.shown.append((node, ".0f" if is_whole or spec == "d" else spec))
        return Failure.placeholder(len(self.shown) - 1)

    def bound(self, x: Any) -> Any:
        """`x`, on the paths where it has been assigned."""
        if not isinstance(x, Unknown):
            return x
        if not isinstance(x, Maybe):
            return x.use()
        self.check(negated(x.bound), UnboundLocalError("this variable has no value on this path"))
        if x.given is x.bound:
            return self.bound(x.value)
        return Maybe(True, x.given, x.value, self.settle)

    def settle(self, x: Maybe) -> Any:
        """`x` is needed as a number or a container, so it must not be None."""
        if isinstance(x := self.bound(x), Maybe):
            error = TraceError.at(user_line(), "this is None for these inputs", _NO_NONE)
            self.check(negated(x.given), error)
            return math.nan if x.given is False else self.bound(x.value)
        return x


def nothing() -> None:
    """The side of a branch that has no code."""


def _catches(kinds: Any, error: Exception) -> bool:
    return isinstance(error, kinds) and not isinstance(error, TraceError)


_NO_NONE = "A program has numbers only. Test it with `is None` first, or use nan for no number."
GROWING = Unknown(
    "this reads a list while a long loop appends to it",
    "Keep what the next turn needs in a variable, or make the list whole beforehand.",
)
