"""Run one program on the engine, and see what goes wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .program import NAMES, Program
from .watching import Endless, Watch, gradient, number

_OUTSIDE_THE_DOMAIN = (ArithmeticError, AssertionError, ValueError)


class NoNode(Exception):
    """An op gave something else than a node."""


class Trial:
    """The lines that run here are the very ones that a message gives to paste."""

    def __init__(self, engine: type, program: Program, forward_only: bool = False) -> None:
        self.engine, self.program = engine, program
        self.nodes: list[Any] = []
        self.values: list[float] = []  # of the lines that ran, as each stood when it was made
        self.grads: list[float] = []  # of the leaves: a right engine may clear the others
        self.error: BaseException | None = None
        self.calls = 0  # that the steps took. An op made of other ops takes more than they do.
        *forward, backward = program.lines("Engine")
        self.is_second_round = False
        self._names = names = {"Engine": engine, "__name__": __name__}
        try:
            with Watch() as watch:
                for name, line in zip(NAMES, forward, strict=False):
                    before = watch.calls
                    try:
                        exec(line, names)
                    finally:
                        self.calls = watch.calls - before
                    self._keep(names[name])
                if forward_only:
                    return
                exec(backward, names)
                self.grads = [gradient(leaf) for leaf in self.nodes[: len(program.point)]]
        except (Exception, Endless) as error:
            self.error = error

    def run_again(self) -> None:
        self.is_second_round = True
        try:
            with Watch():
                exec("\n".join(self.program.second_round("Engine")), self._names)
                self.grads = [gradient(leaf) for leaf in self.nodes[: len(self.grads)]]
        except (Exception, Endless) as error:
            self.error = error

    def _keep(self, node: Any) -> None:
        if not hasattr(node, "grad"):
            raise NoNode("None" if node is None else f"a plain {type(node).__name__}")
        self.values.append(number(node.data))
        self.nodes.append(node)

    def first_wrong(self, held: Sequence[float], right: Sequence[float]) -> int | None:
        """The first place where the engine's numbers are not these. In float32, they are rough."""
        is_rough = any(getattr(v.data, "itemsize", 8) < 8 for v in self.nodes)
        tolerance = 1e-2 if is_rough else 1e-5
        pairs = enumerate(zip(held, right, strict=False))
        return next((i for i, (x, y) in pairs if not abs(x - y) <= tolerance * (1 + abs(y))), None)

    @property
    def wrong_value(self) -> int | None:
        return self.first_wrong(self.values, self.program.values)

    @property
    def wrong_grad(self) -> int | None:
        return self.first_wrong(self.grads, self.program.gradient)

    @property
    def node_as_grad(self) -> int | None:
        """A leaf whose grad became a node by a slip. Where that is meant, it starts from a node."""
        leaves = enumerate(self.nodes[: len(self.grads)])
        leaf = next((i for i, node in leaves if hasattr(node.grad, "grad")), None)
        if leaf is None or any(hasattr(v.grad, "grad") for v in (self.nodes[-1], self.engine(2.0))):
            return None
        return leaf

    @property
    def gave_up(self) -> bool:
        """Whether it ended as arithmetic does on overflow, or outside a domain."""
        is_finite = all(map(math.isfinite, self.values + self.grads))
        return isinstance(self.error, _OUTSIDE_THE_DOMAIN) or not is_finite

    @property
    def failed(self) -> bool:
        """Giving up is no failure if a step gives up alone too. Otherwise the graph caused it."""
        alone = (Trial(self.engine, piece) for piece in self.program.pieces.values())
        if self.gave_up and any(trial.gave_up for trial in alone):
            return False
        faults = self.error, self.wrong_value, self.wrong_grad, self.node_as_grad
        return any(fault is not None for fault in faults)
