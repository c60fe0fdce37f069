"""Run `backward` and hand-written `_backward` closures, and leave no trace of it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from ..core import graph
from ..engine import Value


@contextmanager
def preserved(nodes: Iterable[Value]) -> Iterator[None]:
    """Put back every `data` and `grad` afterwards."""
    saved = [(v, v.data, v.grad) for v in nodes]
    try:
        yield
    finally:
        for v, data, grad in saved:
            v.data, v.grad = data, grad


def gradient(output: Value, variables: Sequence[Value]) -> list[float]:
    """What the real `backward()` gives."""
    with preserved([*variables, *graph.walk([output])]):
        for v in variables:
            v.grad = 0.0
        output.backward()
        return [v.grad for v in variables]


def misconduct(node: Value) -> str | None:
    """How the closure breaks the form `input.grad += slope * out.grad`, if it does."""
    push = partial(graph.operation(node).push, node)  # type: ignore[union-attr]
    once, twice = push(grad=1.0, before=0.0), push(grad=2.0, before=0.0)
    if not all(map(math.isfinite, once + twice)):
        return None
    for single, double in zip(once, twice, strict=True):
        if not math.isclose(double, 2 * single, rel_tol=1e-6, abs_tol=1e-300):
            return (
                f"passes back {single:.12g} when out.grad is 1, and {double:.12g} when it is 2. "
                "Multiply the slope by out.grad."
            )
    before = 3 * max(1.0, *map(abs, once))
    for single, after in zip(once, push(grad=1.0, before=before), strict=True):
        if not math.isclose(after, before + single, rel_tol=1e-6):
            return (
                f"turns an input's grad of {before:.12g} into {after:.12g}, not "
                f"{before + single:.12g}. Add to the grad with +=, since other nodes add to it too."
            )
    return None
