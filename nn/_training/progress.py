"""The progress bar of `fit`."""

from __future__ import annotations

import sys
import time
from typing import Any

LONG_RUN = 10.0  # seconds; a run that will take longer is worth a word of advice


class Progress:
    """Shows epochs done and the latest loss. `wanted=None` means on a terminal or in a notebook."""

    def __init__(self, epochs: int, losses: list[float], wanted: bool | None, advice: str) -> None:
        self.epochs, self.losses, self.advice = epochs, losses, advice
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
        if self.bar is None or (now := time.monotonic()) - self.shown < 0.1:
            return
        self.shown, elapsed = now, now - self.began
        if self.advice and elapsed > 0.5 and elapsed * self.epochs > LONG_RUN * done:
            self.bar.write(f"This run is not compiled: {self.advice}.", file=sys.stderr)
            self.advice = ""
        self._draw(done)

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self._draw(len(self.losses))
            self.bar.close()

    def _draw(self, done: float) -> None:
        self.bar.n = done
        self.bar.set_postfix_str(f"loss {self.losses[-1]:.4g}" if self.losses else "")
