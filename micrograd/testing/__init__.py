"""Check gradients against finite differences. Start reading at check.py."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .check import check_gradients
from .engines.check import check_engine
from .errors import GradientError, Undecided
from .marks import marking
from .search import check_gradients_over

# `strategies` loads on first use and is left out here, so that the rest needs no Hypothesis.
__all__ = [
    "GradientError",
    "Undecided",
    "check_engine",
    "check_gradients",
    "check_gradients_over",
    "marking",
]

if TYPE_CHECKING:
    from . import strategies as strategies
else:

    def __getattr__(name: str) -> Any:
        if name != "strategies":
            raise AttributeError(f"module 'micrograd.testing' has no attribute {name!r}")
        return import_module(".strategies", __name__)
