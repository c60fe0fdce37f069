"""A block is a function of NumPy's on whole arrays, which a compiled program calls as it is.

It is one node, whose inputs are all the numbers of those arrays. An `item` node picks each result.
That saves the n**3 steps of a large matrix, which would take long to trace and to differentiate.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..arrays.items import objects
from ..arrays.protocols import ValueArray
from ..core import graph, scope, switches
from ..core.clock import now
from ..core.node import apply, constant
from ..core.op import Op
from ..derivatives import sweeps
from ..engine import Value
from .conditions import Condition, select


class Block(Op):
    """`rule(gradient, result, *arrays)` has a gradient for each array.

    Without one, the function is differentiated by running it on Values. Results that are not among
    those to `keep` are 0. One more result follows them all: whether NumPy raised an error.
    """

    is_block = True

    def __init__(self, function: Any, rule: Any, shapes: list[tuple[int, ...]], keep: Any) -> None:
        super().__init__(f"{function.__name__}{shapes}", self._forward, lambda *_: (), arity=None)
        self.function, self.rule, self.shapes, self.keep = function, rule, shapes, keep
        ends = np.cumsum([0, *map(math.prod, shapes)]).tolist()
        self.parts = list(zip(map(slice, ends, ends[1:]), shapes, strict=True))

    def __reduce__(self) -> Any:
        return Block, (self.function, None, self.shapes, self.keep)

    def run(self, numbers: Any) -> tuple[Any, bool]:
        try:
            with np.errstate(all="ignore"):
                return np.ravel(self.function(*self._split(numbers))), False
        except np.linalg.LinAlgError:
            return np.full(self.keep.size, math.nan), True

    def write(self, memory: Any, inputs: Any, picks: Any, start: int) -> None:
        """Run on the numbers at `inputs`. The results that it `picks`, in order, go to `start`."""
        results, has_failed = self.run(memory.take(inputs))
        results.take(picks, out=memory[start : start + len(picks)], mode="clip")
        if picks[-1] == len(results):
            memory[start + len(picks) - 1] = has_failed

    def _forward(self, *numbers: float) -> Any:
        results, has_failed = self.run(np.array(numbers))
        return [*results.tolist(), float(has_failed)]

    def _split(self, numbers: Any) -> list[Any]:
        return [numbers[part].reshape(shape) for part, shape in self.parts]

    def results(self, node: Value) -> Any:
        results = np.full(self.keep.size, 0.0, dtype=object)
        for i in np.flatnonzero(self.keep).tolist():
            results[i] = apply(switches.item, (node, float(i)))
        return results.reshape(self.keep.shape).view(ValueArray)

    def pull(self, node: Value, flags: Any, given: Any, places: Any) -> list[tuple[Any, Any]]:
        """Whether a gradient reaches each input, and which. Each item hands over its place."""
        grads = np.full(self.keep.size + 1, 0.0, dtype=object)
        for grad, i in zip(given, places, strict=True):
            grads[int(i)] = grads[int(i)] + grad if isinstance(grads[int(i)], Value) else grad
        return _gated(flags, self._back(node, grads[:-1]))

    def push(self, node: Value, moves: Sequence[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """Whether each result moves, and how fast. That is the gradient of going back."""
        began, grads = now(), [Value(0.0) for _ in range(self.keep.size)]
        back = self._back(node, np.where(self.keep.ravel(), _objects(grads), 0.0))
        seeds = [
            (x, speed) for x, (flag, speed) in zip(back, moves, strict=True) if flag is not False
        ]
        found = _gated([flag for flag, _ in moves], _pull_since(began, seeds, grads))
        return [*found, (False, 0.0)]

    def _back(self, node: Value, grads: Any) -> list[Any]:
        given = [graph.number(v) if graph.is_constant(v) else v for v in graph.inputs(node)]
        if self.rule is None:
            began = now()
            copies = list(map(ops.identity, given))
            results = self.function(*self._split(_objects(copies))).ravel().tolist()
            return _pull_since(began, list(zip(results, grads.tolist(), strict=True)), copies)
        grad = grads.reshape(self.keep.shape).view(ValueArray)
        back = self.rule(grad, self.results(node), *self._split(_objects(given)))
        return [x for array in back for x in array.ravel().tolist()]


def call(f: Callable[..., Any], rule: Any, arrays: Sequence[Any], keep: Any, problem: str) -> Any:
    """The results of a new block. Where NumPy raises, so does it, if it has a `problem` to name."""
    if keep is None:
        trial = f(*[np.eye(*array.shape) for array in arrays])
        keep = np.ones(np.shape(trial), dtype=bool)
    op = Block(f, rule, [array.shape for array in arrays], keep)
    zero = constant(0.0)
    items = [x for array in arrays for x in array.ravel().tolist()]
    node = apply(op, [zero if type(x) in (float, int) and x == 0 else x for x in items])
    if problem:
        has_failed = apply(switches.item, (node, float(keep.size))) != 0
        scope.current().check(has_failed, np.linalg.LinAlgError(problem))
    return op.results(node)


def _objects(items: list[Any]) -> Any:
    return objects(items, (len(items),)).view(ValueArray)


def _pull_since(began: float, seeds: list[tuple[Any, Any]], variables: list[Any]) -> list[Any]:
    leaves = [v for v in variables if isinstance(v, Value)]
    nodes, _ = graph.made_since(began, [y for y, _ in seeds if isinstance(y, Value)])
    found = iter(sweeps.pull_values(graph.moved_by(leaves, nodes), seeds, leaves))
    return [next(found) if isinstance(v, Value) else 0.0 for v in variables]


def _gated(flags: Sequence[Any], numbers: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Behind closed gates a block may have failed, and its nan must not get out."""
    distinct = [flag for flag in {id(x): x for x in flags}.values() if flag is not False]
    is_open = any(flag is True for flag in distinct) or apply(switches.any_of, distinct, Condition)
    return [(is_open, select(is_open, x, 0.0)) for x in numbers]
