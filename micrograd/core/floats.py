"""Formulas on plain floats that `math` lacks, or where it raises and IEEE arithmetic does not."""

import math
from math import inf, nan


def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))  # never overflows
    return (1.0 if x >= 0 else small) / (1.0 + small)


def sigmoid_slope(x: float) -> float:
    small = math.exp(-abs(x))
    return (1.0 / (1.0 + small)) * (small / (1.0 + small))


def tanh_slope(x: float) -> float:
    return 4.0 * sigmoid_slope(2.0 * x)


def softplus(x: float) -> float:
    return relu(x) + math.log1p(math.exp(-abs(x)))


def relu(x: float) -> float:
    return 0.0 if x <= 0 else x


def maximum(a: float, b: float) -> float:
    return a if a >= b or a != a else b


def minimum(a: float, b: float) -> float:
    return a if a <= b or a != a else b


def select(condition: float, a: float, b: float) -> float:
    return a if condition else b


def peak(*xs: float) -> float:
    return nan if any(map(math.isnan, xs)) else max(xs, default=-inf)


def total(*xs: float) -> float:
    # Not the builtin sum, whose rounding depends on the version of Python.
    result = 0.0
    for x in xs:
        result += x
    return result


def dot(result: float, *factors: float) -> float:
    half = len(factors) // 2
    for i in range(half):
        result += factors[i] * factors[half + i]
    return result


def position(index: float, count: float) -> float:
    """`index`, checked to be a place in a list of `count` items."""
    if not (0 <= index < count and index % 1 == 0):
        raise IndexError(f"index {index:g} is not a whole number from 0 to {count - 1:.0f}")
    return index


def over_zero(x: float, zero: float) -> float:
    return x * math.copysign(inf, zero)


def power_limit(x: float, y: float) -> float:
    """x**y where `math.pow` raises: no real result, a pole, or overflow."""
    if x < 0 and y % 1:
        return nan
    return math.copysign(inf, x) if y % 2 == 1 else inf
