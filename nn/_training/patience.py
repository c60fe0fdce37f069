"""Early stopping. The optimiser keeps the best epoch, so that one run can span calls of `fit`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from micrograd.core import graph

from .._module import assign
from .._optimizers import Best


class Patience:
    """Counts the epochs since the lowest validation loss, and leaves the count with `keeper`.

    Two losses can be compared only if the cases, and how they are scored, have one `checksum`.
    """

    def __init__(self, epochs: int, keeper: Any, checksum: int) -> None:
        self.epochs, self.keeper, self.checksum = epochs, keeper, checksum
        self.best: Best | None = None

    def _keep(self, best: Best | None) -> None:
        self.best = self.keeper._best = best

    def __enter__(self) -> None:
        """Go on from the latest weights of an unfinished run, unless the user has set others."""
        best = self.keeper._best
        self._keep(None)
        if best and best.checksum == self.checksum:
            numbers = list(map(graph.number, best.weights))
            if best.latest is None or numbers in (best.numbers, best.latest):
                self._keep(best._replace(latest=None))
                assign(best.weights, best.latest or numbers)

    def __exit__(self, *_: object) -> None:
        if best := self.best:
            latest = list(map(graph.number, best.weights))
            self._keep(best._replace(numbers=list(map(float, best.numbers)), latest=latest))

    def epochs_left(self, done: int) -> int:
        """How many are sure to run. The first of a run only sets the mark to beat."""
        return self.epochs - (self.best.waited if self.best else done - 1)

    def record(self, losses: list[float], weights_after: Callable[[int], tuple[Any, Any]]) -> None:
        best, lowest = self.best, min(losses, default=math.inf)
        if lowest < (best.loss if best else math.inf):
            i = losses.index(lowest)
            self._keep(Best(self.checksum, lowest, len(losses) - 1 - i, *weights_after(i)))
        elif best:
            self._keep(best._replace(waited=best.waited + len(losses)))

    def restore_the_best(self, has_spare_epochs: bool) -> int:
        """Returns how many epochs back that is."""
        if not (best := self.best):
            return 0
        assign(best.weights, best.numbers)
        if has_spare_epochs and best.waited >= self.epochs:  # the run is over
            self._keep(None)
        return best.waited
