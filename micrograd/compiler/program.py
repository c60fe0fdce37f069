"""`compile`, and the `Program` that it returns."""

from __future__ import annotations

import functools
import inspect
import struct
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..core import graph, scope
from ..derivatives import trees
from ..tracing.capture import Traced, trace
from ..tracing.errors import refuse
from ..tracing.flat import Nodes
from . import arguments
from .codegen import entry
from .runtime.mapping import Mapper
from .runtime.single import Single


def compile(f: Callable[..., Any], *examples: Any) -> Program:
    """Trace `f` once on the examples, and turn what it did into native code.

    >>> from micrograd import value_and_grad
    >>> program = compile(value_and_grad(lambda x: x**3), 1.0)
    >>> program(2.0)
    (8.0, 12.0)

    Values that `f` closes over, such as weights, are read at every call. Plain numbers are fixed.
    """
    if not callable(f):
        raise TypeError(f"compile takes a function and then example arguments, not {f!r:.60}")
    return _ready(trace(f, examples))


class Program:
    """A compiled function. Call it like the original, or `map` it over many rows."""

    # As a slot, __call__ is each program's own native function, with no Python frame on the way.
    __slots__ = ("__call__", "__weakref__", "_code")
    __call__: Callable[..., Any]

    def __init__(self, traced: Traced) -> None:
        self.__call__ = self._code = _Code(traced)

    def _prepare(self) -> Program:
        single = self._code.single(exact=False)
        if single.has_entry:
            address, memory = single.native.address("entry"), single.layout.allocate()[0]
            self.__call__ = entry.builtin(address, self._code, memory, single.ints)
        return self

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
        return f"<Program ({takes}) -> {trees.describe(self._code.result_form)}>"


def _ready(traced: Traced) -> Program:
    return Program(traced)._prepare()


class BadIndex(IndexError):
    """`take` got a bad index in one row of `map`. Its `args` are the row and the problem."""

    def __str__(self) -> str:
        return "Row {}: {}".format(*self.args)


class _Code:
    """A program's graph and the native code made from it, each kind when it is first needed."""

    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.graph, self.outside, self.checked, self.form, self.result_form = traced
        self.build = arguments.builder(self.result_form)
        self._singles: dict[bool, Single] = {}
        self._mappers: dict[tuple[tuple[Nodes, ...], bool], Mapper] = {}

    def single(self, exact: bool) -> Single:
        if exact not in self._singles:
            forms = None if exact or self.outside else (self.form, self.result_form)
            self._singles.setdefault(exact, Single(self.graph, exact, forms, self.checked))
        return self._singles[exact]

    def __call__(self, *args: Any) -> Any:
        self._check_count(args)
        parts = list(map(arguments.matching, args, self.form[1], range(len(args))))
        if self.outside:
            parts.append(self._outside_now())
        inputs = parts[0] if len(parts) == 1 else np.concatenate(parts or [[]], dtype=float)
        single = self.single(exact=False)
        results = single(inputs)
        if single.gates_dropped and np.isnan(results).any():
            results = self.single(exact=True)(inputs)
        if self.checked and results[-1]:
            self.graph.evaluate(inputs)  # raises, naming the index
        return self.build(results)

    def _outside_now(self) -> arguments.Array:
        inside = scope.active.get()
        if inside and (
            inside in scope.traces or max(map(graph.birth, self.outside)) > inside.began
        ):
            refuse(
                "this calls a program, which hides that its result depends on Values",
                "Inside compile or grad, call the original function instead.",
            )
        # Several times quicker than letting NumPy look at each float.
        return np.frombuffer(struct.pack(f"{len(self.outside)}d", *map(graph.number, self.outside)))

    def map(self, args: Sequence[Any], shared: Any) -> Any:
        self._check_count(args)
        forms = self.form[1]
        listed = list(shared) if np.iterable(shared) else [shared]
        if not all(hasattr(i, "__index__") and -len(args) <= i < len(args) for i in listed):
            raise ValueError(f"shared={shared!r} must number arguments, from 0 to {len(args) - 1}")
        fixed = frozenset(int(i) % len(args) for i in listed)

        arrays, nodes, start = [], [], 0
        same: list[float] = []
        for i, (arg, form) in enumerate(zip(args, forms, strict=True)):
            if i in fixed:
                same += map(float, arguments.matching(arg, form, i))
                start += trees.size(form)
                continue
            for array in arguments.by_rows(arg, form, f"Argument {i}"):
                arrays.append(array)
                nodes.append(self.graph.inputs[start : start + array.shape[1]])
                start += array.shape[1]
        if not any(nodes):
            raise ValueError(
                "map needs an argument with a row per call, but all are shared or empty"
            )
        if len(counts := {len(array) for array in arrays}) > 1:
            raise ValueError(
                f"The arguments of map have {' and '.join(map(str, sorted(counts)))} rows. Give "
                "each a row per call, or name those that are the same for all calls in shared=..."
            )
        same += self._outside_now().tolist() if self.outside else []

        mapper = functools.partial(self._mapper, tuple(map(tuple, nodes)))
        results, has_nan = mapper(False)(arrays, same)
        if has_nan and mapper(False).gates_dropped:
            again = functools.reduce(np.logical_or, [np.isnan(r).any(axis=1) for r in results])
            better, _ = mapper(True)([array[again] for array in arrays], same)
            for result, rows in zip(results, better, strict=True):
                result[again] = rows
        if has_nan and self.checked and results[-1].any():
            row = int(np.isnan(results[-1]).argmax())
            self._refuse_index(row, nodes, arrays, same)
        return arguments.from_rows(self.result_form, iter(results))

    def _refuse_index(
        self, row: int, nodes: list[list[int]], arrays: list[arguments.Array], same: list[float]
    ) -> None:
        own = dict(zip(chain(*nodes), chain(*[array[row] for array in arrays]), strict=True))
        rest = iter(same)
        try:
            self.graph.evaluate([own[n] if n in own else next(rest) for n in self.graph.inputs])
        except IndexError as error:
            raise BadIndex(row, str(error)) from None

    def _mapper(self, nodes: tuple[Nodes, ...], exact: bool) -> Mapper:
        if (nodes, exact) not in self._mappers:
            widths = arguments.widths(self.result_form) + [1] * self.checked
            self._mappers[nodes, exact] = Mapper(self.graph, nodes, widths, exact)
        return self._mappers[nodes, exact]

    def _check_count(self, args: Sequence[Any]) -> None:
        if len(args) != len(self.form[1]):
            raise TypeError(
                f"The program was compiled for {len(self.form[1])} argument(s), but got {len(args)}"
            )
