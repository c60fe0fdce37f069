"""Matrices as lists of rows: elimination, Cholesky and QR, on numbers and Values alike.

Only the standard library is needed. A plain 0 in a matrix costs nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import ops
from ..core.lists import dot
from ..core.reals import Node

LARGE = 16  # rows. A smaller matrix is slow to compile, but then outruns NumPy in `map` and loops.

Rows = list[list[Any]]
Check = Callable[[Any], None]
"""Is told whether the matrix has turned out to be unfit."""


def is_zero(x: Any) -> bool:
    return not isinstance(x, Node) and x == 0


def is_upper(a: Rows) -> bool:
    return all(all(map(is_zero, row[:i])) for i, row in enumerate(a))


def transposed(a: Rows) -> Rows:
    return [list(column) for column in zip(*a, strict=True)]


def _plus(start: Any, xs: Sequence[Any], ys: Sequence[Any]) -> Any:
    """`start`, and the products of as many pairs as there are."""
    pairs = [(x, y) for x, y in zip(xs, ys, strict=False) if not (is_zero(x) or is_zero(y))]
    return dot(*zip(*pairs, strict=True), start) if pairs else start  # type: ignore[call-overload]


def _over(x: Any, y: Any) -> Any:
    return x if is_zero(x) else ops.divide(x, y)


def eliminate(rows: Rows) -> tuple[Rows, Any]:
    """Gauss's elimination, with the largest pivot. Columns past the square come along.

    Gives rows whose upper triangle is the result, and -1 if an odd number were swapped, or else 1.
    """
    a, sign = [list(row) for row in rows], 1.0
    for k in range(len(a)):
        above = [row[k] for row in a[:k]]
        for row in a[k:]:  # left of the diagonal lies the multiple of each row that was added
            row[k] = _plus(row[k], row, above)
        for i in range(k + 1, len(a)):
            is_larger = not is_zero(a[i][k]) and abs(a[i][k]) > abs(a[k][k])
            if isinstance(is_larger, Node):
                pairs = list(zip(a[k], a[i], strict=True))
                a[k] = [ops.where(is_larger, y, x) for x, y in pairs]
                a[i] = [ops.where(is_larger, x, y) for x, y in pairs]
                sign = ops.where(is_larger, -sign, sign)
            elif is_larger:
                a[k], a[i], sign = a[i], a[k], -sign
        for j in range(k + 1, len(a[k])):
            a[k][j] = _plus(a[k][j], a[k], [row[j] for row in a[:k]])
        pivot, column = a[k][k], [row[k] for row in a[k:]]
        divisor = ops.where(pivot == 0, -1.0, -pivot)
        for row in a[k + 1 :]:
            row[k] = _over(row[k], divisor)
        if len(column) > 1:  # past a column of 0s the slopes are unknown, as that of this root is
            a[k][k] = ops.where(pivot == 0, ops.sqrt(_plus(0.0, column, column)), pivot)
    return a, sign


def solve(a: Rows, b: Rows, check: Check) -> Rows:
    """x, such that a x = b. Each of b and x has a column for each system."""
    n = len(a)
    if not is_upper(a) and is_upper(transposed(a)):
        return solve([row[::-1] for row in a[::-1]], b[::-1], check)[::-1]
    rows = [[*left, *right] for left, right in zip(a, b, strict=True)]
    rows = rows if is_upper(a) else eliminate(rows)[0]
    negated: Rows = [[] for _ in rows[0][n:]] if n else []  # each column of -x, from its end
    x = []
    for i in reversed(range(n)):
        row = rows[i]
        check(row[i] == 0)
        known = row[i + 1 : n][::-1]
        x.append([_over(_plus(y, known, c), row[i]) for y, c in zip(row[n:], negated, strict=True)])
        for column, item in zip(negated, x[-1], strict=True):
            column.append(-item)
    return x[::-1]


def identity(n: int) -> Rows:
    return [[float(i == j) for j in range(n)] for i in range(n)]


def determinant(a: Rows) -> Any:
    if len(a) > 3:
        rows, sign = eliminate(a)
        return math.prod([row[i] for i, row in enumerate(rows)], start=sign)
    # With no division, every derivative is right at a singular matrix too.
    minors = [determinant([row[:j] + row[j + 1 :] for row in a[1:]]) for j in range(len(a))]
    return dot(a[0], [-m if j % 2 else m for j, m in enumerate(minors)]) if a else 1.0


def cholesky(a: Rows, check: Check) -> Rows:
    """The lower triangle whose product with its transpose is `a`. It reads that of `a` alone."""
    lower: Rows = []
    negated: Rows = []
    for i, given in enumerate(a):
        row: list[Any] = []
        for j in range(i):
            row.append(_over(_plus(given[j], row, negated[j]), lower[j][j]))
        negated.append([-x for x in row])
        square = _plus(given[i], row, negated[i])
        check(square <= 0)
        lower.append([*row, ops.sqrt(square), *[0.0] * (len(a) - i - 1)])
    return lower


def reflect(rows: Rows, count: int) -> Rows:
    """Householder's reflections, which make a triangle of the first `count` columns.

    The other columns come along. The signs are LAPACK's, and so NumPy's.
    """
    columns = transposed(rows)
    for k in range(min(count, len(rows) - 1)):
        first, *rest = columns[k][k:]
        tail = _plus(0.0, rest, rest)
        top = ops.where(first < 0, 1.0, -1.0) * ops.sqrt(first * first + tail)
        mirror = [first - top, *rest]
        scale = ops.where(top == 0, 0.0, ops.divide(1.0, top * mirror[0]))
        sign = ops.where((tail == 0) & (top != 0), -1.0, 1.0)  # LAPACK leaves such a column alone
        columns[k][k:] = [sign * top, *[0.0] * len(rest)]
        for column in columns[k + 1 :]:
            share = scale * _plus(0.0, mirror, column[k:])
            column[k:] = [_plus(x, [share], [m]) for x, m in zip(column[k:], mirror, strict=True)]
            column[k] = sign * column[k]
    return transposed(columns)
