"""Fig. 1: two hidden units learn to tell whether six bits read the same in both directions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from micrograd import Value, nn, total
from micrograd.testing import Undecided, check_gradients

from .experiment import Training, sigmoid_network, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPER_WEIGHTS = [(14.2, -3.6, 7.2, -7.2, 3.6, -14.2), (-14.2, 3.6, -7.1, 7.1, -3.6, 14.2)]
PAPER_COST = 0.3464  # of the weights printed in Fig. 1


class Symmetry(Training):
    title = "Mirror symmetry (Fig. 1): a 6-2-1 network finds the 8 palindromes among 64 vectors"
    picked_seed = 1
    inputs = tuple(itertools.product([0, 1], repeat=6))
    targets = tuple([int(bits == bits[::-1])] for bits in inputs)
    sweep_limit = 5000

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.model = sigmoid_network(6, [2, 1], seed)
        self.optimizer = nn.SGD(self.model.parameters(), lr=0.1, momentum=0.9)

    def after_sweep(self, costs: Sequence[float]) -> bool:
        # At the first 64/64 some outputs are barely past 0.5, so go as far as the paper's run did.
        return costs[-1] < PAPER_COST and self.solved()

    def cost(self) -> Value:
        """Equation 3, as one graph."""
        errors: Iterator[Value] = map(self.loss, map(self.model, self.inputs), self.targets)
        return total(errors)

    def hidden_weights(self) -> list[list[float]]:
        return [[w.data for w in unit.w] for unit in self.model.layers[0].neurons]

    def report(self) -> Iterator[str]:
        ours = self.hidden_weights()
        yield from table(
            ("", "this run", "the paper"),
            ("cases right", self.score(), "64/64"),
            ("cost", f"{self.costs[-1]:.4f}", PAPER_COST),
            ("sweeps", f"{len(self.costs):,}", "1,425"),
            ("hidden unit 1", _listed(ours[0]), _listed(PAPER_WEIGHTS[0])),
            ("hidden unit 2", _listed(ours[1]), _listed(PAPER_WEIGHTS[1])),
            ("sorted sizes", _ratio(ours[0]), _ratio(PAPER_WEIGHTS[0])),
        )
        yield ""
        if self.solved():
            yield "Mirrored weights are equal and opposite, so only a palindrome sums to zero."
        else:
            yield 'Only 64/64 counts: always answering "not symmetric" scores 56.'
        weights = self.model.parameters()
        try:
            check_gradients(self.cost, wrt=weights)
            yield f"All {len(weights)} gradients agree with finite differences."
        except Undecided:
            yield "Finite differences cannot judge the gradients at these weights."

    def plot(self, figure: Figure) -> None:
        figure.set_size_inches(11, 4.8)
        left, right = figure.subplots(1, 2, width_ratios=[2, 3])
        self.plot_cost(left)
        nn.plot.network(self.model, right, inputs=[f"x{i}" for i in range(1, 7)])
        right.set_title("Weights on the lines, biases in the units", size=10)

    def graph(self) -> Value:
        """The error on one palindrome."""
        bits = [Value(bit, label=f"x{i}") for i, bit in enumerate([1, 0, 1, 1, 0, 1], 1)]
        error: Value = self.loss(self.model(bits), 1)
        error.label = "E"
        return error


def _listed(weights: Sequence[float]) -> str:
    return " ".join(f"{w:+5.1f}" for w in weights)


def _ratio(weights: Sequence[float]) -> str:
    sizes = sorted(map(abs, weights[:3]))
    return " : ".join(f"{size / sizes[0]:.1f}" for size in sizes)
