"""What counts as a real number, and what to tell a user who passed something else."""

from __future__ import annotations

import math
import numbers
import sys
from importlib import import_module
from typing import Any


class Node:
    """The base of Value. To other libraries it is a real number. To this one it is no plain one."""

    __slots__ = ()
    _is_condition = _is_numpys = False  # see tracing/guards.py and scope.py


numbers.Real.register(Node)


def is_a(x: object, module: str, *classes: str) -> bool:
    """`isinstance`, for a library that we do not import. If nobody has, nothing is of its types."""
    library = sys.modules.get(module)
    return bool(library) and isinstance(x, tuple([getattr(library, name, ()) for name in classes]))


def is_array(x: Any) -> bool:
    """Whether `x` is a NumPy array with an axis, or a pandas series or frame."""
    return is_a(x, "pandas", "Series", "DataFrame") or (is_a(x, "numpy", "ndarray") and x.ndim > 0)


class ForTheClassOnly:
    """An `__array_ufunc__` that is None on instances.

    NumPy asks the class. A masked array asks the instance, and only None makes it stand back.
    """

    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, instance: object, owner: type) -> Any:
        return self.method if instance is None else None


def bridge(*things: Any) -> Any:
    """The module that handles these among Values. It loads on first use, as it needs NumPy."""
    is_labelled = any(is_a(x, "pandas", "Series", "DataFrame") for x in things)
    return import_module(f"..arrays.{'frames' if is_labelled else 'protocols'}", __package__)


def is_real(x: Any) -> bool:
    """Whether `x` is a real number: int, bool, float, Fraction, Decimal or a NumPy scalar."""
    if isinstance(x, (float, int)):
        return True
    if is_a(x, "numpy", "generic", "ndarray"):
        return x.ndim == 0 and x.dtype.kind in "biuf" and not is_a(x, "numpy.ma", "MaskedArray")
    if isinstance(x, numbers.Real):
        return not isinstance(x, Node)
    return is_a(x, "decimal", "Decimal") or (is_a(x, "jax", "Array") and x.ndim == 0)


def real(x: Any, what: str) -> float:
    """`x` as a float64, or a TypeError that names `what`."""
    if type(x) is not int and not is_real(x):
        raise TypeError(
            f"{what} must be a real number, not {type(x).__name__} {x!r:.60}. {advice(x)}"
        )
    try:
        return float(x)
    except OverflowError:
        return math.inf if x > 0 else -math.inf


def advice(x: object) -> str:
    """What to do about `x`, which is not a real number."""
    if isinstance(x, Node):
        return "It is a Value already: use it as it is, or take its .data."
    if isinstance(x, (str, bytes)):
        return "Convert text with float() first."
    if isinstance(x, numbers.Complex):
        return "Pass the real and imaginary parts as two numbers."
    if x is None:
        return "Is a return statement or a value missing?"
    if hasattr(x, "__len__"):
        return "A Value holds one number: work item by item, as in [Value(x) for x in xs]."
    return "Pass an int or a float."
