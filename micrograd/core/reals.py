"""What counts as a real number, and what to tell a user who passed something else."""

from __future__ import annotations

import math
import numbers
import sys
from importlib import import_module
from typing import Any

KEEP_VALUES = (
    "Keep it a Value: leave out float(v) and dtype=float. For maths, write micrograd.exp(v), "
    "np.exp(v) or `from micrograd import math`. For an array, write np.stack([a, b]) or "
    "x.astype(float), or fill in np.zeros_like(x, shape=n), where x is a Value or holds some. "
    "For pandas' mean and its kin, write np.mean(np.stack(column)), and for its astype(int), "
    "np.stack(column).astype(int)."
)

NUMPY_SCALARS: set[type] = set()
"""The types of NumPy's real numbers that have been met. It is quicker than asking again."""


class Node:
    """The base of Value. To other libraries it is a real number. To this one it is no plain one."""

    __slots__ = ()
    _is_condition = _is_numpys = False  # see tracing/guards.py and scope.py


numbers.Real.register(Node)


def is_a(x: object, module: str, *classes: str) -> bool:
    """`isinstance`, for a library that we do not import. If nobody has, nothing is of its types."""
    if library := sys.modules.get(module):
        for name in classes:
            if isinstance(x, getattr(library, name, ())):
                return True
    return False


def is_array(x: Any) -> bool:
    """Whether `x` is a NumPy array with an axis, or a pandas series or frame."""
    return is_a(x, "pandas", "Series", "DataFrame") or (is_a(x, "numpy", "ndarray") and x.ndim > 0)


def are_misaligned(*tables: Any) -> bool:
    """Whether a pandas table among these has the first one's row labels in another order."""
    indexes = [x.index for x in tables if is_a(x, "pandas", "Series", "DataFrame")]
    return any(not x.equals(indexes[0]) and set(x) == set(indexes[0]) for x in indexes[1:])


def for_the_class_only(method: Any) -> Any:
    """An `__array_ufunc__` that is None on instances.

    NumPy asks the class, and calls the property that it finds there. A masked array asks the
    instance, and only None makes it stand back.
    """
    return type("ForTheClassOnly", (property,), {"__call__": staticmethod(method)})(lambda _: None)


def bridge(*things: Any) -> Any:
    """The module that handles these among Values. It loads on first use, as it needs NumPy."""
    is_labelled = any(is_a(x, "pandas", "Series", "DataFrame") for x in things)
    return import_module(f"..arrays.{'frames' if is_labelled else 'protocols'}", __package__)


def is_real(x: Any) -> bool:
    """Whether `x` is a real number: int, bool, float, Fraction, Decimal or a NumPy scalar."""
    if type(x) is float or type(x) is int or type(x) in NUMPY_SCALARS:
        return True
    if is_a(x, "numpy", "floating", "integer") and x.dtype.kind != "m":
        NUMPY_SCALARS.add(type(x))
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
        return "It is a Value already: use it as it is. One made of its .data has no gradient."
    if isinstance(x, (str, bytes)):
        return "Convert text with float() first."
    if isinstance(x, numbers.Complex):
        return "Pass the real and imaginary parts as two numbers."
    if x is None:
        return "Is a return statement or a value missing?"
    if hasattr(x, "__len__"):
        return "A Value holds one number: work item by item, as in [Value(x) for x in xs]."
    return "Pass an int or a float."
