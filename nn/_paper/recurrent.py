"""Fig. 5: a recurrent net, run for three iterations, is a layered net whose layers are tied.

Autograd needs no rule for this. A weight that is used three times collects three gradients.
"""

from __future__ import annotations

import copy
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING

from micrograd import nn, sigmoid

from .experiment import Experiment, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UNITS, ITERATIONS = 3, 3
NAMES = [name for j in (1, 2, 3) for name in (f"w{j}1", f"w{j}2", f"w{j}3", f"b{j}")]


class Recurrent(Experiment):
    title = "A recurrent net (Fig. 5): a tied weight's gradient is the sum over its untied copies"

    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        layer = nn.Layer(UNITS, UNITS, activation=sigmoid, init=nn.uniform(3), seed=rng)
        copies = [copy.deepcopy(layer) for _ in range(ITERATIONS)]
        start, target = ([rng.random() for _ in range(UNITS)] for _ in range(2))

        for net in nn.Sequential([layer] * ITERATIONS), nn.Sequential(copies):
            nn.squared_error(net(start), target).backward()

        self.tied = [w.grad for w in layer.parameters()]
        self.untied = [[w.grad for w in each.parameters()] for each in copies]
        self.sums = [sum(grads) for grads in zip(*self.untied, strict=True)]
        self.gap = max(abs(a - b) for a, b in zip(self.tied, self.sums, strict=True))

    def solved(self) -> bool:
        return self.gap < 1e-12

    def outcome(self) -> str:
        verdict = "agree" if self.solved() else "disagree"
        return f"Tied and summed gradients {verdict}: the largest gap is {self.gap:.1g}"

    def report(self) -> Iterator[str]:
        rows = zip(NAMES, *self.untied, self.sums, self.tied, strict=True)
        yield from table(
            ("dE/dw", *[f"copy {n + 1}" for n in range(ITERATIONS)], "their sum", "tied"),
            *[(name, *[f"{grad:+.6f}" for grad in grads]) for name, *grads in rows],
        )
        yield ""
        yield "The paper averages over the copies: the same direction, and a third of the step."

    def plot(self, figure: Figure) -> None:
        figure.set_size_inches(9, 4.2)
        ax = figure.subplots()
        shades = "#b5d4ee", "#6aa9dc", "#2b7bc4"
        for n, grads in enumerate(self.untied):
            places = [x + 0.22 * (n - 1) for x in range(len(NAMES))]
            ax.bar(places, grads, 0.22, color=shades[n], label=f"untied copy {n + 1}")
        ax.plot(NAMES, self.sums, "o", c="black", mfc="none", ms=11, label="their sum")
        ax.plot(NAMES, self.tied, "x", c="black", label="tied weight")
        ax.axhline(0, c="black", lw=0.6)
        ax.set(xlabel="weight (wji runs from unit i to unit j)", ylabel="∂E/∂w")
        ax.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right center", frameon=False)
