"""`compile`, and the `Program` that it returns."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..core import graph, scope
from ..derivatives import trees
from ..derivatives.transforms import plain
from ..tracing.capture import Traced, trace
from ..tracing.errors import TooLarge, TraceError, refuse
from ..tracing.steps import has_memory
from . import arguments
from .codegen import entry
from .runtime.looping import LoopingMap
from .runtime.mapping import Mapper, RowByRow
from .runtime.single import Single
from .runtime.staged import with_loops
from .stores import Stores


def compile(f: Callable[..., Any], *examples: Any) -> Program:
    """Trace `f` on the examples, and turn what it does into native code.

    >>> from micrograd import value_and_grad
    >>> program = compile(value_and_grad(lambda x: x**3), 1.0)
    >>> program(2.0)
    (8.0, 12.0)

    Values that `f` closes over, such as weights, are read at every call. Plain numbers are fixed.
    What `f` does to their `data` and `grad`, as by `backward()`, happens at every call too.
    """
    if not callable(f):
        raise TypeError(f"compile takes a function and then example arguments, not {f!r:.60}")
    traced = trace(f, examples, can_roll=True, is_program=True)
    try:
        return _ready(traced, f)
    except TooLarge:  # too much lies beside its loops, but a flat graph may be far larger
        with suppress(TraceError):
            return _ready(trace(f, examples, is_program=True), f)
        raise


class Program:
    """A compiled function. Call it like the original, or `map` it over many rows."""

    # As a slot, __call__ is each program's own native function, with no Python frame on the way.
    __slots__ = ("__call__", "__weakref__", "_code")
    __call__: Callable[..., Any]

    def __init__(self, traced: Traced, function: Callable[..., Any] | None = None) -> None:
        self.__call__ = self._code = _Code(traced, function)

    def map(self, *args: Any, shared: int | Sequence[int] = ()) -> Any:
        """Call the program once for each row of the arguments. Results are arrays, a row per call.

        The arguments numbered in `shared` are given once, and are the same for every row.
        """
        return self._code.map(args, shared)

    def __reduce__(self) -> Any:
        # Machine code is not portable, so the other side compiles the graph again.
        return _ready, (self._code.traced,)

    @property
    def __signature__(self) -> inspect.Signature:
        kind, count = inspect.Parameter.POSITIONAL_ONLY, len(self._code.form[1])
        return inspect.Signature([inspect.Parameter(f"x{i}", kind) for i in range(count)])

    def __repr__(self) -> str:
        takes = ", ".join(map(trees.describe, self._code.form[1]))
        return f"<Program ({takes}) -> {trees.describe(self._code.traced.result_form)}>"


def _ready(traced: Traced, function: Callable[..., Any] | None = None) -> Program:
    program = Program(traced, function)
    single = program._code.single(exact=False)
    if single.has_entry:
        address, memory = single.native.address("entry"), single.new_memory()
        program.__call__ = entry.builtin(address, program._code, memory, single.ints)
    return program


class _Code:
    """A program's graph and the native code made from it, each kind when it is first needed."""

    def __init__(self, traced: Traced, function: Callable[..., Any] | None) -> None:
        self.traced, self.function = traced, function
        self.form, self.kept, self.changed = traced.form, Stores(traced.kept), Stores(traced.writes)
        self.is_pure = not (self.kept.size or self.changed.size)
        self.first_change = trees.size(traced.result_form)  # among the outputs
        self.has_loops = has_memory(traced.steps)
        self.checked = bool(traced.steps) and not self.has_loops  # then its last output is an alarm
        self.graph = traced.with_alarm() if self.checked else traced.graph
        self.build = arguments.builder(traced.result_form)
        self._singles: dict[bool, Any] = {}
        self._mappers: dict[Any, Any] = {}

    def single(self, exact: bool) -> Any:
        if exact not in self._singles:
            forms = (self.form, self.traced.result_form) if self.is_pure and not exact else None
            if self.has_loops:
                code: Any = with_loops(self.traced, exact, forms)
            else:
                code = Single(self.graph, exact, forms, self.checked)
            self._singles.setdefault(exact, code)
        return self._singles[exact]

    def __call__(self, *args: Any) -> Any:
        self._check_count(args)
        if not self.is_pure and scope.wants_gradients():
            return self._recorded(args)
        try:
            parts = list(map(arguments.matching, args, self.form[1], range(len(args))))
        except trees.HoldsValues:
            return self._recorded(args)
        results = self._run(parts if self.is_pure else [*parts, self.kept.read()])
        result = self.build(results)
        if self.changed.size:
            self.changed.write(results[self.first_change :])
        return result

    def _run(self, parts: list[Any], row: int | None = None) -> arguments.Array:
        single = self.single(exact=False)
        results: arguments.Array = single(parts, row)
        if single.gates_dropped and np.isnan(results).any():
            results = self.single(exact=True)(parts, row)
        if self.checked and results[-1]:
            raise self.traced.failure(np.concatenate([[], *parts]).tolist(), row)
        return results

    def _recorded(self, args: Sequence[Any]) -> Any:
        """Inside `grad`, `compile` or `fit`, the function itself runs, so that it is recorded."""
        f, numbers = self.function, trees.copied(tuple(args), graph.number)
        parts = list(map(arguments.matching, numbers, self.form[1], range(len(args))))
        if f is None:
            refuse("a program that was pickled has no function to record", "Call the function.")
        inside, kept = scope.active.get(), self.kept.read()
        result = inside.call(f, *args) if inside else scope.Scope().run(f, *args)
        if inside in scope.traces:
            examples = trees.as_arguments(self.form, [1.0] * trees.size(self.form))
            again = trace(f, examples, can_roll=self.traced.can_roll, is_program=True)
            is_same = again.outline() == self.traced.outline()
        else:
            leaves = [] if result is None else plain(trees.flatten(result, "")[0])
            wanted = self._run([*parts, kept])[: len(leaves)]
            room = 1e-9 * np.abs(wanted[np.isfinite(wanted)]).max(initial=1.0)
            is_same = np.allclose(leaves, wanted, rtol=1e-6, atol=room, equal_nan=True)
        if not is_same:
            refuse(
                "this records a program whose function has changed since it was compiled",
                "Compile it again, or call the function itself.",
            )
        return result

    def map(self, args: Sequence[Any], shared: Any) -> Any:
        self._check_count(args)
        if self.changed.size:
            refuse("map cannot run a function that sets .data or .grad", "Call it for each row.")
        with suppress(trees.HoldsValues):
            if self.is_pure or not scope.wants_gradients():
                return self._map(args, _positions(shared, len(args)))
        refuse(
            "map gives plain numbers, which would hide that its results depend on Values",
            "Call the program for each row. If you need no gradient, pass micrograd.plain(x).",
        )

    def _map(self, args: Sequence[Any], shared: set[int]) -> Any:
        if len(args) - len(shared) > 1:
            arguments.check_labels([x for i, x in enumerate(args) if i not in shared])
        parts: list[tuple[Any, bool]] = []  # the numbers, and whether they have a row per call
        for i, form in enumerate(self.form[1]):
            if i in shared:
                parts.append((arguments.matching(args[i], form, i), False))
            else:
                parts += [(x, True) for x in arguments.by_rows(args[i], form, f"Argument {i}")]
        if self.kept.size:
            parts.append((self.kept.read(), False))
        arrays = [x for x, is_row in parts if is_row]
        same = [x for x, is_row in parts if not is_row]
        if not any(array.shape[1] for array in arrays):
            raise ValueError(
                "map needs an argument with a row per call, but all are shared or empty"
            )
        if len(counts := set(map(len, arrays))) > 1:
            raise ValueError(
                f"The arguments of map have {' and '.join(map(str, sorted(counts)))} rows. Give "
                "each a row per call, or name those that are the same for all calls in shared=..."
            )

        shape = tuple([(x.shape[1] if is_row else len(x), is_row) for x, is_row in parts])
        mapper = self._mapper(shape, exact=False)
        results, has_nan = mapper(arrays, same)
        if has_nan and mapper.gates_dropped:
            again = functools.reduce(np.logical_or, [np.isnan(r).any(axis=1) for r in results])
            better, _ = self._mapper(shape, exact=True)([array[again] for array in arrays], same)
            for result, rows in zip(results, better, strict=True):
                result[again] = rows
        if has_nan and self.checked and results[-1].any():
            row = int(np.isnan(results[-1]).argmax())
            numbers = np.concatenate([x[row] if is_row else x for x, is_row in parts])
            raise self.traced.failure(numbers.tolist(), row)
        return arguments.from_rows(self.traced.result_form, iter(results))

    def _mapper(self, shape: tuple[tuple[int, bool], ...], exact: bool) -> Any:
        if (shape, exact) not in self._mappers:
            outputs = arguments.widths(self.traced.result_form) + [1] * self.checked
            widths, by_row = zip(*shape, strict=True)
            if self.graph.custom or (self.has_loops and self.single(exact=False).is_bulky):
                code: Any = RowByRow(self._run, by_row, outputs)
            elif self.has_loops:
                code = LoopingMap(self.traced, exact, widths, by_row, outputs)
            else:
                ends = np.cumsum(widths).tolist()
                nodes = [
                    self.graph.inputs[end - n : end]
                    for end, (n, is_row) in zip(ends, shape, strict=True)
                    if is_row
                ]
                code = Mapper(self.graph, nodes, outputs, exact)
            self._mappers[shape, exact] = code
        return self._mappers[shape, exact]

    def _check_count(self, args: Sequence[Any]) -> None:
        if len(args) != len(self.form[1]):
            raise TypeError(
                f"The program was compiled for {len(self.form[1])} argument(s), but got {len(args)}"
            )


def _positions(shared: Any, count: int) -> set[int]:
    listed = [shared] if type(shared) is int or not np.iterable(shared) else list(shared)
    for i in listed:
        if not (hasattr(i, "__index__") and -count <= i < count):
            raise ValueError(f"shared={shared!r} must number arguments, from 0 to {count - 1}")
    return {int(i) % count for i in listed}
