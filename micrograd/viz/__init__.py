"""See a graph."""

from .drawing import draw

__all__ = ["draw"]
