"""Exclusive or, from the authors' PDP chapter: one hidden unit is enough if inputs may skip it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from micrograd import nn

from .experiment import Training, sigmoid_network, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Xor(Training):
    title = "XOR: one hidden unit, and connections that skip it"
    inputs = ((0, 0), (0, 1), (1, 0), (1, 1))
    targets = tuple([a ^ b] for a, b in inputs)
    sweep_limit = 1000
    batch_size = 1
    tolerance = 0.1

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.model = sigmoid_network(2, [1, 1], seed, skip=True)
        self.optimizer = nn.SGD(self.model.parameters(), lr=0.5, momentum=0.9)

    def report(self) -> Iterator[str]:
        cases = zip(self.inputs, nn.predict(self.model, self.inputs), self.targets, strict=True)
        yield from table(
            ("inputs", "output", "target"), *[(x, f"{y:.3f}", d) for x, y, (d,) in cases]
        )
        yield from table(
            ("", "this run", "the authors' PDP chapter"),
            ("cases right", self.score(), "4/4"),
            ("sweeps", f"{len(self.costs):,}", "558"),
        )

    def plot(self, figure: Figure) -> None:
        figure.set_size_inches(10, 4)
        left, right = figure.subplots(1, 2)
        self.plot_cost(left)
        nn.plot.network(self.model, right, inputs=["a", "b"], outputs=["a xor b"])
        right.set_title("Weights on the lines, biases in the units", size=10)
