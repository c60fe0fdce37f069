"""Where weights start."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable
from typing import Any

from micrograd import relu, sigmoid, softplus
from micrograd.core.reals import real

Init = Callable[[random.Random, int], float]
"""`init(rng, fan_in)` draws one weight or bias."""

Seed = int | random.Random | None


def uniform(limit: float) -> Init:
    """Draw every weight and bias from -limit to limit, as the paper does with 0.3."""
    limit = real(limit, "The limit of uniform")
    if not 0 <= limit < math.inf:
        raise ValueError(f"The limit of uniform must be finite and not negative, not {limit}")
    return functools.partial(_uniform, limit)  # unlike a lambda, this pickles


def _uniform(limit: float, rng: random.Random, fan_in: int) -> float:
    return rng.uniform(-limit, limit)


def scaled_limit(activation: object, fan_in: int) -> float:
    """The range of weights that keeps a signal about the same size from layer to layer."""
    # A rectifier drops half of the signal, and a sigmoid is much flatter than the identity.
    variance = 2 if activation in (relu, softplus) else 4 if activation is sigmoid else 1
    return math.sqrt(3 * variance / max(fan_in, 1))


def generator(seed: object) -> Any:
    """A generator for the seed. With none, the global one, so that `random.seed` has its effect."""
    if seed is None or seed is random:
        return random
    if isinstance(seed, random.Random):
        return seed
    if not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be a whole number or None, not {seed!r:.40}")
    return random.Random(seed.__index__())
