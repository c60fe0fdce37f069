"""Check gradients against finite differences. Start reading at check.py."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .check import check_gradients
from .errors import GradientError, Undecided

# `strategies` is left out, so that `import *` works without Hypothesis.
__all__ = ["GradientError", "Undecided", "check_gradients"]

if TYPE_CHECKING:
    from . import strategies as strategies
else:

    def __getattr__(name: str) -> Any:
        if name != "strategies":
            raise AttributeError(f"module 'micrograd.testing' has no attribute {name!r}")
        return import_module(".strategies", __name__)
