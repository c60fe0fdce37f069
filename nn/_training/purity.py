"""Is a model a pure function of its inputs and weights? Only then does one trace fit all cases."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from operator import is_
from typing import Any

from micrograd import Value
from micrograd.core import graph, scope
from micrograd.core.clock import now
from micrograd.core.source import is_users
from micrograd.derivatives import trees
from micrograd.tracing.capture import trace
from micrograd.tracing.errors import refuse
from micrograd.tracing.purity import fingerprint

from .._holdings import ATOMS, is_code, parts
from .._module import Module


class Attributes:
    """What a model, and each module, container and class in it, holds just now."""

    def __init__(self, model: Any) -> None:
        self.found: list[tuple[str, Any, list[Any], list[Any]]] = []
        waiting, seen = [("model", model)], {id(model)}
        for path, holder in waiting:
            keys, items = _contents(holder)
            self.found.append((path, holder, keys, items))
            if type(holder) is list and ATOMS.issuperset(map(type, items)):
                continue
            inner = [
                (f"{path}.{k}", x) for k, x in zip(keys, items, strict=True) if type(x) not in ATOMS
            ]
            if isinstance(holder, Module) and is_users(type(holder).__module__):
                inner.append((type(holder).__name__, type(holder)))
            for name, thing in inner:
                if id(thing) not in seen:
                    seen.add(id(thing))
                    waiting.append((name, thing))

    def first_change(self) -> str | None:
        for path, holder, keys, items in self.found:
            new_keys, new_items = _contents(holder)
            if keys != new_keys or not all(map(is_, items, new_items)):
                old = dict(zip(keys, items, strict=True))
                new = dict(zip(new_keys, new_items, strict=True))
                for key in old | new:
                    a, b = old.get(key, old), new.get(key, new)
                    if not (a is b or (type(a) is type(b) in (int, float, str) and a == b)):
                        return f"{path}.{key}"
        return None


def _contents(holder: Any) -> tuple[list[Any], list[Any]]:
    if type(holder) is list:
        return list(range(len(holder))), holder.copy()
    if is_code(holder):  # what it names is not the model's own
        return [], []
    is_class = isinstance(holder, type) and issubclass(holder, Module)
    held = dict(vars(holder).items() if is_class else parts(holder))
    return list(held), list(held.values())


def trace_model(model: Any, f: Any, examples: list[Any], **options: Any) -> Any:
    """Trace `f`, which calls the model. Refuse a model that changes."""
    before = Attributes(model)
    traced = trace(f, examples, **options)
    if changed := before.first_change():
        refuse(
            f"the model changes its own attribute {changed} when it is called",
            "One trace would be repeated for every case. Keep that in a local variable or, for fit "
            "and predict, pass compiled=False.",
        )
    return traced


def checked_call(f: Callable[..., Any], args: Sequence[Any], is_ours: bool) -> Any:
    """Inside a trace, call a function of ours. Any user's code in it must prove pure."""
    return f(*args) if is_ours else scope.current().call(partial(f), *args)


def outline(
    model: Any, f: Callable[..., Any], examples: Sequence[Any], weights: Sequence[Value] = ()
) -> tuple[int, list[Any]]:
    """How often `f(*examples, draw)` draws, and all that it does. A whole trace costs far more."""
    found: Any = None

    def run(u: Value, *args: Any) -> float:
        nonlocal found
        inputs = [u, *trees.flatten(args, "The case")[0], *weights]
        began, drawn = now(), itertools.count()
        result = f(*args, (u for _ in drawn).__next__)
        steps = scope.current().recorder.blocks[0]  # type: ignore[attr-defined]
        forms = [trees.flatten(x, "The result of the model")[1] for x in (args, result)]
        found = next(drawn), [forms, len(weights), *fingerprint(result, began, steps, inputs)]
        return 0.0

    trace_model(model, run, [1.0, *examples])
    return found  # type: ignore[no-any-return]


def check_leaves(outside: list[Value]) -> None:
    """Refuse a Value that a model computed ahead of its call: no gradient could pass through it."""
    if any(map(graph.operation, outside)):
        refuse(
            "the model uses a Value that was computed before the call",
            "Keep only leaves in attributes, and compute the rest inside __call__.",
        )
