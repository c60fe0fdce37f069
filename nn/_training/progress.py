"""What `fit` tells the user on the way: a bar, and advice."""

from __future__ import annotations

import sys
import time
import warnings
from typing import Any

from micrograd import Value
from micrograd.core import graph
from micrograd.core.source import is_users

from .._module import assign
from .eager import FEW_ROWS, EagerTrainer
from .job import History, Job

LONG_RUN = 5.0  # seconds; a run that will take longer is worth a word of advice
_FAR_WORSE = 10


def warn(message: str) -> None:
    """Warn at the user's line. Python then shows it once for that line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and not is_users(frame.f_globals.get("__name__")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class Progress:
    """Shows epochs done and the latest loss. `wanted=None` means on a terminal or in a notebook."""

    def __init__(self, epochs: int, history: History, wanted: bool | None, advice: str) -> None:
        self.epochs, self.history, self.advice = epochs, history, advice
        self.began = self.shown = time.monotonic()
        self.bar: Any = None
        if wanted is None:
            wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if wanted:
            from tqdm import tqdm

            layout = (
                "{percentage:3.0f}%|{bar}| epoch {n:.0f}/{total} [{elapsed}<{remaining}{postfix}]"
            )
            self.bar = tqdm(total=epochs, bar_format=layout)

    def __enter__(self) -> Progress:
        return self

    def show(self, done: float) -> None:
        if (now := time.monotonic()) - self.shown < 0.1:
            return
        self.shown, elapsed = now, now - self.began
        if self.advice and elapsed > LONG_RUN / 10 and elapsed * self.epochs > LONG_RUN * done:
            if self.bar is not None:
                self.bar.clear()
            warn(f"This run is not compiled: {self.advice}. compiled=False silences this.")
            self.advice = ""
        if self.bar is not None:
            self._draw(done)

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self._draw(len(self.history.loss))
            self.bar.close()

    def _draw(self, done: float) -> None:
        curves = {"loss": self.history.loss, "validation": self.history.validation_loss}
        self.bar.n = done
        self.bar.set_postfix_str(", ".join(f"{k} {ys[-1]:.4g}" for k, ys in curves.items() if ys))


def warn_if_far_worse(
    job: Job, undone: int, weights: list[Value], first_numbers: list[float]
) -> None:
    """Say so if the loss of a case ends many times above what the first weights gave, and above 1.

    A far higher peak on the way counts too: the loss may come down again, but with its ReLUs dead.
    The last `undone` epochs are those that early stopping took back.
    """
    if job.first_loss is None or not (losses := job.history.loss):
        return
    began, count = job.first_loss, 1 if job.mean else job.cases.count
    ended, peak = losses[-1 - undone :][0] / count, max(losses) / count
    if (worst := max(ended, peak / 1000)) <= max(1, _FAR_WORSE * abs(began)):
        return
    if job.batch_size < min(job.cases.count, FEW_ROWS):  # the first few may have been easy ones
        numbers, trainer, total = list(map(graph.number, weights)), EagerTrainer(job), 0.0
        try:
            assign(weights, first_numbers)
            for seen, row in enumerate(range(0, job.cases.count, 1 + job.cases.count // 200), 1):
                total += trainer.loss(job.cases, row).data
                if worst <= _FAR_WORSE * abs(began := total / seen):
                    return
        finally:
            assign(weights, numbers)
    warn(
        f"Training made the model far worse: the loss per case began at about {began:.3g}, "
        f"peaked at {peak:.3g} and ended at {ended:.3g}. Scale the inputs and targets to about 1, "
        "as scikit-learn's StandardScaler does, or try a smaller lr."
    )
