"""Dropout, and the blocks of code in which it acts."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from micrograd import Value, where
from micrograd.core import scope
from micrograd.core.reals import real
from micrograd.derivatives import trees

from ._module import Module

Draw = Callable[[], Any]


def never() -> float:
    """A real draw is below 1. This one turns dropout off, even in code that is compiled with it."""
    return 1.0


draws: ContextVar[Draw | None] = ContextVar("draws", default=None)
"""Where Dropout gets its random numbers just now. In a plain call, nowhere."""

_open_blocks = Value(0.0)  # a Value, since a compiled program reads those at every call
_counting = threading.Lock()

_BY_HAND = "Train with nn.fit, which compiles Dropout, or leave this step uncompiled."


class Dropout(Module):
    """While training, make each input 0 with probability `p`, and scale the rest by 1 / (1 - p)."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = _probability(p)

    def __call__(self, x: Any) -> Any:
        p, draw = _probability(self.p), draws.get()
        if not p or draw is never:
            return x
        if trace := scope.tracing():
            _check_traced(trace, draw)
        if draw is None:
            return x

        def factor(u: Any) -> Any:
            return where(u < p, 0.0, where(u < 1, 1 / (1 - p), 1.0))

        inputs, form = trees.flatten(x, "The input of Dropout")
        return trees.as_arguments(form, [v * factor(draw()) for v in inputs])

    def __repr__(self) -> str:
        return f"Dropout({self.p})"


@contextmanager
def training() -> Iterator[None]:
    """Make every Dropout act inside the block, for a loop of your own. `random.seed` repeats it."""
    token = draws.set(random.random)
    with _counting:
        _open_blocks.data += 1
    try:
        yield
    finally:
        with _counting:
            _open_blocks.data -= 1
        draws.reset(token)


def _probability(p: Any) -> float:
    if not 0 <= (checked := real(p, "The p of Dropout")) < 1:
        raise ValueError(f"The p of Dropout is the share to drop: 0 or more and below 1, not {p}")
    return checked


def _check_traced(trace: Any, draw: Draw | None) -> None:
    """A program must not repeat one mask, nor keep all inputs where its function would drop."""
    from micrograd.tracing.errors import TraceError, refuse

    if draw is None:
        problem = "This program cannot run inside nn.training(), where its Dropout would act."
        trace.flow.check(_open_blocks > 0, TraceError(f"{problem} {_BY_HAND}"))
    elif draw == random.random:
        refuse("Dropout acts here, and one mask would be repeated for every call", _BY_HAND)
    elif trace.flow.is_conditional:
        refuse(
            "Dropout is called on some paths only, so the draws after it would not be the same",
            "Call it before the branch or after it, or pass compiled=False.",
        )
