"""The 8-3-8 encoder, from the authors' PDP chapter: hidden units must invent a code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from micrograd import nn

from .experiment import Training, sigmoid_network, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Encoder(Training):
    title = "The 8-3-8 encoder: eight patterns pass through three hidden units"
    inputs = targets = tuple([int(i == on) for i in range(8)] for on in range(8))
    sweep_limit = 1000
    batch_size = 1
    tolerance = 0.1

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.model = sigmoid_network(8, [3, 8], seed)
        self.optimizer = nn.SGD(self.model.parameters(), lr=0.5, momentum=0.9)

    def codes(self) -> dict[str, list[float]]:
        """For each pattern, the states of the hidden units."""
        states = nn.predict(self.model.layers[0], self.inputs)
        return {"".join(map(str, x)): code for x, code in zip(self.inputs, states, strict=True)}

    def report(self) -> Iterator[str]:
        rows = [(x, " ".join(f"{y:.2f}" for y in code)) for x, code in self.codes().items()]
        yield from table(("pattern", "hidden code"), *rows)
        yield from table(
            ("", "this run", "the authors' PDP chapter"), ("cases right", self.score(), "8/8")
        )

    def plot(self, figure: Figure) -> None:
        figure.set_size_inches(9, 4.2)
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        self.plot_cost(left)
        codes = self.codes()
        right.imshow(list(codes.values()), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for row, code in enumerate(codes.values()):
            for column, y in enumerate(code):
                colour = "white" if y > 0.6 else "black"
                right.text(column, row, f"{y:.2f}", ha="center", va="center", color=colour)
        right.set_xticks(range(3), ["unit 1", "unit 2", "unit 3"])
        right.set_yticks(range(8), list(codes), family="monospace")
        right.set_title("The hidden code of each pattern", size=10)
