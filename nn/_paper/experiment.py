"""What the experiments share: how one is run, scored and set beside the paper."""

from __future__ import annotations

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from micrograd import Value, compiler, nn, sigmoid

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


Rows = Sequence[Sequence[float]]
Watch = Callable[[int, float], None]
"""`watch(sweep, cost)` is told of each sweep."""


@cache
def why_not_compiled() -> str | None:
    try:
        compiler.load()
    except ImportError as error:
        return str(error)
    return None


class Experiment(ABC):
    """One experiment, from one seed."""

    title: str
    picked_seed: int | None = None  # set where seed 0 fails
    advice = "That should not happen: please report it."  # for a run that fails

    @abstractmethod
    def __init__(self, seed: int) -> None: ...

    @abstractmethod
    def solved(self) -> bool: ...

    @abstractmethod
    def outcome(self) -> str:
        """The result in a line."""

    @abstractmethod
    def report(self) -> Iterator[str]:
        """The result beside the paper's."""

    @abstractmethod
    def plot(self, figure: Figure) -> None: ...

    def graph(self) -> Value | None:
        """The root of a graph that is worth drawing, if there is one."""
        return None

    @classmethod
    def summary(cls, runs: Sequence[Any]) -> Iterator[str]:
        """The result over many seeds."""
        yield f"Success in {sum(run.solved() for run in runs)} of {len(runs)} runs."


class Training(Experiment):
    """An experiment in which a network learns. A sweep is one pass over all the cases."""

    advice = "This seed failed, as some do. Try another --seed, or more --sweeps."
    model: Any
    optimizer: nn.SGD
    inputs: Rows
    targets: Rows
    sweep_limit: int
    batch_size: int | None = None  # None accumulates over the sweep; 1 updates after each case
    loss: Callable[[Any, Any], Any] = staticmethod(nn.squared_error)
    tolerance = 0.5  # a case is right if every output is closer than this to its target

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.costs: list[float] = []  # equation 3, for each sweep

    def train(self, sweep_limit: int | None = None, watch: Watch | None = None) -> None:
        def callback(history: nn.History) -> bool:
            if watch:
                watch(len(history.loss), history.loss[-1])
            return self.after_sweep(history.loss)

        self.costs = nn.fit(
            self.model,
            self.inputs,
            self.targets,
            loss=self.loss,
            reduction="sum",
            optimizer=self.optimizer,
            epochs=sweep_limit or self.sweep_limit,
            batch_size=self.batch_size,
            seed=self.seed,
            callback=callback,
            progress=False,
            compiled=why_not_compiled() is None,
        ).loss

    def after_sweep(self, costs: Sequence[float]) -> bool:
        """Whether to stop, given the cost of each sweep so far."""
        return self.solved()

    def count_right(self, inputs: Rows, targets: Rows) -> int:
        outputs = [y if isinstance(y, list) else [y] for y in nn.predict(self.model, inputs)]
        return sum(
            all(abs(y - d) < self.tolerance for y, d in zip(output, target, strict=True))
            for output, target in zip(outputs, targets, strict=True)
        )

    def solved(self) -> bool:
        return self.count_right(self.inputs, self.targets) == len(self.inputs)

    def score(self) -> str:
        return f"{self.count_right(self.inputs, self.targets)}/{len(self.inputs)}"

    def outcome(self) -> str:
        verdict = "Solved" if self.solved() else "Not solved"
        return f"{verdict}: {self.score()} right at sweep {len(self.costs):,}"

    @classmethod
    def summary(cls, runs: Sequence[Training]) -> Iterator[str]:
        yield from super().summary(runs)
        if sweeps := [len(run.costs) for run in runs if run.solved()]:
            yield f"Their sweeps: median {statistics.median(sweeps):,.0f}, most {max(sweeps):,}."

    def plot_cost(self, ax: Axes) -> None:
        nn.plot.loss(self.costs, ax).set(xlabel="sweep", ylabel="cost E", yscale="linear")
        ax.set_ylim(bottom=0)


def sigmoid_network(nin: int, widths: list[int], seed: int, skip: bool = False) -> nn.MLP:
    """Sigmoid units throughout (equations 1 and 2), with weights that start small and random."""
    init = nn.uniform(0.3)
    return nn.MLP(nin, widths, activation=sigmoid, output=sigmoid, skip=skip, init=init, seed=seed)


def table(*rows: Sequence[object]) -> Iterator[str]:
    """The rows as aligned lines of text, after an empty one."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        cells = [str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)]
        yield "  " + "   ".join(cells).rstrip()
