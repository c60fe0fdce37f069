"""Figs 2 to 4: a network learns who is whose relative, and comes to describe the people."""

from __future__ import annotations

import random
import statistics
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from micrograd import nn, sigmoid

from .experiment import Training, table
from .kinship import ENGLISH, GENERATIONS, ITALIAN, PEOPLE, RELATIONS, questions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HELD_OUT = 4
WARM_UP = 20  # sweeps at half the step size, with little momentum
CORRELATION = 0.8  # between a unit's weights and a trait, to say that the unit codes the trait
TRAITS = {"nationality": [0] * len(ENGLISH) + [1] * len(ITALIAN), "generation": GENERATIONS * 2}


class FamilyNetwork(nn.Module):
    """Fig. 3: the person and the relation each pass through six units of their own."""

    def __init__(self, init_range: float, rng: random.Random) -> None:
        units: dict[str, Any] = {"activation": sigmoid, "init": nn.uniform(init_range), "seed": rng}
        self.person = nn.Layer(len(PEOPLE), 6, **units)
        self.relation = nn.Layer(len(RELATIONS), 6, **units)
        self.answer = nn.MLP(12, [12, 6, len(PEOPLE)], output=sigmoid, **units)

    def __call__(self, x: Sequence[Any]) -> Any:
        return self.answer([*self.person(x[: len(PEOPLE)]), *self.relation(x[len(PEOPLE) :])])


class Family(Training):
    title = "Family trees (Figs 2-4): learn 100 questions of kinship, and answer 4 unseen ones"
    sweep_limit = 3000
    init_range, lr, weight_decay = 1.0, 0.07, 0.0002
    loss = staticmethod(partial(nn.squared_error, margin=0.2))
    remark = "The settings are ours. The paper's own do not learn for us: run family-literal."

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = random.Random(seed)
        self.model = FamilyNetwork(self.init_range, rng)
        self.optimizer = nn.SGD(
            self.model.parameters(), self.lr / 2, momentum=0.5, weight_decay=self.weight_decay
        )
        cases = list(questions().items())
        rng.shuffle(cases)
        inputs = [_marks(PEOPLE, {who}) + _marks(RELATIONS, {what}) for (who, what), _ in cases]
        targets = [_marks(PEOPLE, answers) for _, answers in cases]
        self.inputs, self.targets = inputs[HELD_OUT:], targets[HELD_OUT:]
        self.unseen = inputs[:HELD_OUT], targets[:HELD_OUT]

    def after_sweep(self, costs: Sequence[float]) -> bool:
        if len(costs) == WARM_UP:
            self.optimizer.lr, self.optimizer.momentum = self.lr, 0.9
        return False  # after the last error is gone, decay goes on simplifying the weights

    def unseen_right(self) -> int:
        return self.count_right(*self.unseen)

    def person_weights(self) -> list[list[float]]:
        return [[w.data for w in unit.w] for unit in self.model.person.neurons]

    def coding_unit(self, trait: str) -> int | None:
        """The number of the person unit whose weights follow the trait, if one does."""
        fits = [abs(statistics.correlation(w, TRAITS[trait])) for w in self.person_weights()]
        return fits.index(max(fits)) + 1 if max(fits) > CORRELATION else None

    def outcome(self) -> str:
        return f"{super().outcome()}, and {self.unseen_right()}/{HELD_OUT} unseen"

    def report(self) -> Iterator[str]:
        units = {trait: self.coding_unit(trait) for trait in TRAITS}
        yield from table(
            ("", "this run", "the paper"),
            ("trained questions right", self.score(), "learned"),
            ("unseen questions right", f"{self.unseen_right()}/{HELD_OUT}", "4/4"),
            ("sweeps", f"{len(self.costs):,}", "1,500"),
            *[(f"{t} is coded", f"by unit {n}" if n else "no", "yes") for t, n in units.items()],
        )
        yield ""
        yield self.remark

    @classmethod
    def summary(cls, runs: Sequence[Any]) -> Iterator[str]:
        yield next(super().summary(runs))  # every run takes the same number of sweeps
        mean = statistics.mean(run.unseen_right() for run in runs)
        yield f"Unseen questions right: {mean:.2f} of {HELD_OUT} on average. The paper reports 4."
        for trait in TRAITS:
            coded = sum(run.coding_unit(trait) is not None for run in runs)
            yield f"A person unit codes {trait} in {coded} of {len(runs)} runs."

    def plot(self, figure: Figure) -> None:
        figure.set_size_inches(10, 5.6)
        figure.supxlabel("White is positive, black negative; area is size within a unit.", size=10)
        axes = figure.subplots(3, 2, sharex=True, sharey=True).flat
        names = [f"{english}, {italian}" for english, italian in zip(ENGLISH, ITALIAN, strict=True)]
        for unit, (ax, weights) in enumerate(zip(axes, self.person_weights(), strict=True), 1):
            trees = [weights[: len(ENGLISH)], weights[len(ENGLISH) :]]
            nn.plot.hinton(trees, ax, rows=["English", "Italian"], columns=names)
            coded = [trait for trait in TRAITS if self.coding_unit(trait) == unit]
            ax.set_title(": ".join([f"person unit {unit}", *coded]), size=10)


class LiteralFamily(Family):
    """The paper's recipe to the letter, with Fig. 1's range of first weights."""

    title = "Family trees with the paper's own settings, which do not learn for us"
    sweep_limit = 1500
    init_range, lr, weight_decay = 0.3, 0.01, 0.002
    advice = "This fails for every seed that we tried. For settings that learn, run family."
    remark = "The paper gives no range for the first weights. These started within 0.3 of zero."


def _marks(names: Sequence[str], chosen: Collection[str]) -> list[int]:
    """A unit for each name, on for the chosen ones."""
    return [int(name in chosen) for name in names]
