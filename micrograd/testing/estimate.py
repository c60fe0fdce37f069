"""A slope with an error bar, and the verdict that it gives on a claimed slope."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

Verdict = Literal["right", "wrong", "undecided"]

MARGIN = 4  # a claim is wrong when it lies this many error bars away...
FORGIVEN = 1e-6  # ...plus this share of the slope, for rounding inside users' rules
ENOUGH = 1e-5  # a pass needs an error bar this small, so that a slope 0.01% off never passes


class Estimate(NamedTuple):
    slope: float
    error: float
    # The size of the slopes that were summed to get this one. A slope of 0 is measured against it.
    size: float = 0.0

    def allows(self, other: Estimate, forgiven: float = FORGIVEN) -> bool:
        """Whether the two could be the same number."""
        slack = MARGIN * (self.error + other.error) + forgiven * abs(self.slope)
        return abs(self.slope - other.slope) <= slack

    def confirms(self, claim: Estimate, precision: float = ENOUGH) -> bool:
        """Whether the claim is allowed, and by a narrow error bar."""
        is_zero = abs(claim.slope) <= claim.error
        scale = max(self.size, claim.size) if is_zero else abs(claim.slope)
        error = self.error + claim.error
        return self.allows(claim) and error <= precision * scale < math.inf

    def judge(self, claim: Estimate) -> Verdict:
        if not math.isfinite(self.error + claim.error):
            return "undecided"
        if not self.allows(claim):
            return "wrong"
        exact = self.slope == self.error == claim.slope == 0
        return "right" if exact or self.confirms(claim) else "undecided"

    def __str__(self) -> str:
        return f"{self.slope:.12g} ± {self.error:.1g}"


UNKNOWN = Estimate(math.nan, math.inf)
