"""One trace stands for every call only if the function does the same each time. So try twice."""

from __future__ import annotations

import functools
import gc
import random
import sys
from collections.abc import Callable, Sequence
from itertools import compress, count
from types import FunctionType
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from ..core import graph
from ..core.clock import now
from ..core.node import apply
from ..core.reals import is_real
from ..core.source import first_line
from ..derivatives import trees
from ..derivatives.as_numbers import difference_on_numbers, has_nonfinite
from . import leftovers
from .effects import HELD
from .errors import refuse
from .flow.calls import Calls
from .flow.heap import content, is_same
from .flow.paths import Flow
from .steps import Step, constants_of, has_memory, nodes_of

_FIX = (
    "One run would be repeated for every call. Make such numbers outside, and pass them in as "
    "arguments, or as columns of X. Make any lasting state, as Values, before you compile. For "
    "fit and predict, compiled=False works too."
)


_passed: WeakKeyDictionary[Any, set[Any]] = WeakKeyDictionary()
"""Training steps that did the same twice, with what they called whose code we could not see.

A step is compiled again for each length of input. One run is then enough, if it is seen to change
no object and to draw no number, and calls nothing new.
"""

Run = Callable[..., tuple[Any, list[Step]]]


def run_twice(f: Run, args: Sequence[Any], source: Any, calls: Calls) -> Any:
    """The result of `f(*args)`, provided that it draws no random number and does the same again."""
    since, outer, is_program = now(), calls.heap.snapshots[0], calls.loops.plan.is_program
    known = _passed.get(source) if is_program and type(source) is FunctionType else None
    find_a_draw = _watch_generators() if known is not None else lambda: None
    result, steps = f(*trees.copied(args))
    is_familiar = known is not None and calls.unseen <= known and not find_a_draw()
    if is_familiar and all(is_same(old, content(x)) for x, old in outer.saved.values()):
        return result
    first, find_a_draw = fingerprint(result, since, steps), _watch_generators()
    unspoilt, held = trees.copied(args), leftovers.contents(outer)
    advanced, calls.streams.advanced = calls.streams.advanced, {}
    result, steps = f(*args)
    changes = list(leftovers.changed_numbers(outer, held, calls.flow.measured))
    again = advanced.keys() & calls.streams.advanced
    changes += [leftovers.Change(advanced[key][0], None, advanced[key][1]) for key in again]
    if library := find_a_draw():
        _refuse(
            f"it draws random numbers from {library} (a draw by another thread counts too)", source
        )
    if fingerprint(result, since, steps) != first:
        if changes:
            leftovers.refuse_change(changes[0])
        _refuse("two runs differ, as with random numbers, a counter or the time", source)
    leaves = [] if has_memory(steps) else trees.flatten(result, "")[0]  # or they are not known
    if problem := has_nonfinite(leaves) and difference_on_numbers(source, unspoilt, {}, leaves):
        refuse(problem, "", first_line(source))
    if is_program and (counters := list(filter(_is_a_counter, changes))):
        _refuse_if_it_matters(counters, lambda: f(*trees.copied(unspoilt)), calls.flow)
        return f(*unspoilt)[0]
    if calls.loops.passes and type(source) is FunctionType:
        _passed[source] = calls.unseen - {"next"}
    return result


def _refuse(what: str, source: Any) -> NoReturn:
    refuse(f"the function is not pure: {what}", _FIX, first_line(source))


def _is_a_counter(change: leftovers.Change) -> bool:
    return change.key is None or is_real(content(change.holder)[change.key])


def _refuse_if_it_matters(counters: list[leftovers.Change], run: Run, flow: Flow) -> None:
    """A count may matter only later, as in `if count % 8 == 0`. So run with the count unknown."""
    heap, since, unknowns = flow.heap, now(), {}
    held = leftovers.contents(heap.snapshots[0])
    for counter in counters:
        if counter.key is None:
            leftovers.refuse_change(counter)
        new = content(counter.holder)
        is_whole, new[counter.key] = isinstance(new[counter.key], int), (node := apply(HELD, ()))
        flow.recorder.declare(node, (0, 2**40) if is_whole else None)
        heap.put(counter.holder, new)
        unknowns[node._born] = counter
    try:
        result, steps = run()
    except Exception:
        leftovers.refuse_change(counters[0])
    leaves = [*trees.flatten(result, "")[0], *nodes_of(steps)]
    for node in graph.made_since(since, [v for v in leaves if type(v) is not float])[0]:
        if node._born in unknowns:
            leftovers.refuse_change(unknowns[node._born])
    for key, old in held.items():
        heap.put(heap.snapshots[0].saved[key][0], old)


def fingerprint(
    result: Any, since: float, steps: Sequence[Step], inputs: Sequence[Any] = ()
) -> list[Any]:
    """Equal for two results if they were computed in the same way from the same older Values.

    `inputs` are older Values that are known by their position, and so may be new each time.
    """
    leaves = trees.flatten(result, "The result of the function")[0]
    leaves += nodes_of(steps)
    nodes, older = graph.made_since(since, [v for v in leaves if type(v) is not float])
    place: dict[float, Any] = dict(zip(map(graph.birth, nodes), count(1)))
    names = {id(v): ("input", i) for i, v in enumerate(inputs)}
    place.update((v._born, names.get(id(v), (id(v),))) for v in older)
    describe = functools.cache(lambda op, arity: op.fingerprint(arity))

    def name(v: Any) -> Any:
        return repr(v) if type(v) is float else place.get(v._born) or v._number.hex()

    found = list(map(name, leaves))
    found += constants_of(steps)
    for v in nodes:
        if (op := v._operation) is None:
            found.append(v._number.hex())
        elif op.is_pair:
            found += (op, name(v._left), name(v._right))
        else:
            found += (describe(op, len(v._inputs)), *map(name, v._inputs))
    return found


def _watch_generators() -> Callable[[], str | None]:
    """A function that names the library whose generator has been drawn from since, if any."""
    states = [(g, _state(g)) for g in _generators()]
    drawn = (type(g).__module__ for g, state in states if state != _state(g))
    return lambda: next((".".join(x.split(".")[:2]).removesuffix("._C") for x in drawn), None)


def _generators() -> list[Any]:
    """Every live generator. A draw that is only compared, as in dropout, may leave no sign."""
    kinds = [random.Random]
    if numpy_random := sys.modules.get("numpy.random"):
        kinds.append(numpy_random.BitGenerator)
    for kind in kinds:
        kinds += [k for k in kind.__subclasses__() if k is not random.SystemRandom]
    objects = gc.get_objects()
    found = list(compress(objects, map(set(kinds).__contains__, map(type, objects))))
    return found + ([sys.modules["torch"].default_generator] if "torch" in sys.modules else [])


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return random.Random.getstate(generator)
    if type(generator).__module__.startswith("torch"):
        return generator.get_state().numpy().tobytes()
    return [
        [x.tobytes() if hasattr(x, "tobytes") else x for x in part.values()]
        if isinstance(part, dict)
        else repr(part)
        for part in generator.state.values()
    ]
