"""`np.linalg` and the matrix product, on arrays of Values. factors.py has the formulas.

A compiled program hands a large matrix to NumPy itself, as a block (see tracing/blocks.py). So each
function that can be one has a rule here, which takes the gradient of its result back to its inputs.
Eager code leaves one to NumPy too, where it needs only first derivatives: see `_tangent`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
from numpy.linalg import LinAlgError

from .. import ops
from ..core import lists, scope
from ..core.node import constant
from ..core.reals import Node, bridge
from ..core.source import user_line
from . import factors
from .factors import LARGE
from .items import holds_values, numbers
from .refusals import Unsupported

_SINGULAR, _NOT_POSITIVE = "Singular matrix", "Matrix is not positive definite"
_WORTH_KEEPING = range(256, 100_001)  # items of a matrix, whose nodes take 150 bytes each


def _array(rows: Any, shape: tuple[int, ...] | None = None) -> Any:
    array = np.array(rows, dtype=object)
    array = array if shape is None else array.reshape(shape)
    return bridge().wrapped(array) if holds_values(array) else array.astype(float)


def _floats(a: Any) -> Any:
    return numbers(np.asarray(a)).astype(float)


def _stacked(signature: str, f: Callable[..., Any], *arrays: Any) -> Any:
    """`f` on each matrix of a stack."""
    kinds = [object] * signature.partition("->")[2].count("(")
    inside = scope.current()  # in which a Value equals a Value of the same number
    results = inside.run(np.vectorize(f, kinds, signature=signature), *arrays)
    if len(kinds) == 1:
        return _array(results)[()]
    return [_array(result)[()] for result in results]


def _square(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"The matrix must be square, but has the shape {a.shape}")
    return a


def _raising(message: str) -> factors.Check:
    return lambda is_bad: scope.current().check(is_bad, LinAlgError(message))


def _block(f: Any, rule: Any, *arrays: Any, **options: Any) -> Any:
    is_large = min(arrays[0].shape) >= LARGE
    return scope.current().block(f, rule, arrays, **options) if is_large else None


def _tangent(f: Callable[..., tuple[Any, Any]], a: Any, *others: Any) -> Any:
    """A result with the right first derivatives and no others, or None if that will not do.

    `f` gives its number, and a linear formula that moves as it does, in n**2 steps and not n**3.
    The plain 0s of a matrix say what moves what, which only elimination keeps track of.
    """
    is_dense = len(a) >= LARGE and not any(map(factors.is_zero, a.flat))
    if is_dense and scope.current().is_first_order(x for array in (a, *others) for x in array.flat):
        with suppress(LinAlgError), np.errstate(all="ignore"):
            result, linear = f(a, *others)
            if np.isfinite(now := _floats(linear)).all():
                return result - (now - linear)
    return None


def matmul(a: Any, b: Any, **options: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if options or not (a.ndim and b.ndim and a.size and b.size):
        return bridge().wrapped(np.matmul(a, b, **options))
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not fit")
    if a.ndim <= 2 and b.ndim <= 2:
        return _product(a, b)
    left, right = "(m,k)" if a.ndim > 1 else "(k)", "(k,n)" if b.ndim > 1 else "(k)"
    result = ",".join("m" * (a.ndim > 1) + "n" * (b.ndim > 1))
    return _stacked(f"{left},{right}->({result})", _product, a, b)


def _product(a: Any, b: Any) -> Any:
    if a.ndim == b.ndim == 1:
        return lists.weighted_sum(0.0, *a.tolist(), *b.tolist())
    is_wide = a.ndim == b.ndim == 2 and b.shape[1] >= LARGE
    if is_wide and (found := _block(np.matmul, _product_rule, a, b)) is not None:
        return found
    rows, columns = _rows_of_values(a), _rows_of_values(b.T)
    sums = [[lists.dot(row, column) for column in columns] for row in rows]
    return _array(sums, a.shape[:-1] + b.shape[1:])[()]


def _rows_of_values(a: Any) -> factors.Rows:
    a = np.atleast_2d(a)
    is_data = a.dtype == float and a.size in _WORTH_KEEPING and not np.isnan(a).any()
    if is_data and scope.active.get():  # elsewhere, each graph's constants have their own `grad`
        return _constants(a.tobytes(), a.shape)
    return [[x if isinstance(x, Node) else constant(x) for x in row] for row in a.tolist()]


@functools.lru_cache(maxsize=2)
def _constants(data: bytes, shape: tuple[int, int]) -> factors.Rows:
    """A loss multiplies by the same data at every call, and its nodes are slow to make."""
    return [list(map(constant, row)) for row in np.frombuffer(data).reshape(shape).tolist()]


def _product_rule(grad: Any, out: Any, a: Any, b: Any) -> list[Any]:
    return [grad @ b.T, a.T @ grad]


def dot(a: Any, b: Any, out: Any = None) -> Any:
    if out is None and np.ndim(a) and np.ndim(b) in (1, 2):
        return matmul(a, b)
    return np.dot(np.asarray(a), np.asarray(b), out)


def solve(a: Any, b: Any) -> Any:
    a, b = _square(a), np.asarray(b)
    if not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"solve: the shapes {a.shape} and {b.shape} do not fit")
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    return _stacked("(n,n),(n,k)->(n,k)", _solve, a, b)


def _solve(a: Any, b: Any) -> Any:
    if len(a) >= LARGE and not holds_values(a):
        return matmul(np.linalg.inv(a.astype(float)), b)
    rows = a.tolist()
    is_quick = b.shape[1] < 4 and any(map(factors.is_upper, (rows, a.T.tolist())))
    found = None if is_quick else _block(np.linalg.solve, _solve_rule, a, b, problem=_SINGULAR)
    if found is None and (found := _tangent(_solve_tangent, a, b)) is None:
        return _array(factors.solve(rows, b.tolist(), _raising(_SINGULAR)), b.shape)
    return found


def _solve_tangent(a: Any, b: Any) -> tuple[Any, Any]:
    """From a x = b follows dx = inv(a) (db - da x)."""
    x = np.linalg.solve(_floats(a), _floats(b))
    return x, _product(_plain_inverse(a), b - _product(a, x.astype(object)))


def _plain_inverse(a: Any) -> Any:
    return np.linalg.inv(_floats(a)).astype(object)  # so that `_constants` does not keep it


def _solve_rule(grad: Any, out: Any, a: Any, b: Any) -> list[Any]:
    to_b = _solve_or_nan(a.T, grad)
    return [-to_b @ out.T, to_b]


def _solve_or_nan(a: Any, b: Any) -> Any:
    """For rules, which must not raise: they run for the side of a branch that is not taken too."""
    return _block(np.linalg.solve, _solve_rule, a, b)


def inv(a: Any) -> Any:
    return solve(a, np.eye(_square(a).shape[-1]))


def det(a: Any) -> Any:
    def one(a: Any) -> Any:
        if len(a) < LARGE:
            return factors.determinant(a.tolist())
        sign, log = _slogdet(a)
        return sign * ops.exp(log)

    return _stacked("(n,n)->()", one, _square(a))


def slogdet(a: Any) -> Any:
    named = type(np.linalg.slogdet([[1.0]]))
    return named(*_stacked("(n,n)->(),()", _slogdet, _square(a)))


def _slogdet(a: Any) -> Any:
    if (found := _block(np.linalg.slogdet, _slogdet_rule, a)) is not None:
        return tuple(found)
    if (log := _tangent(_slogdet_tangent, a)) is not None:
        return float(np.linalg.slogdet(_floats(a)).sign), log
    rows, sign = factors.eliminate(a.tolist())
    pivots = [row[i] for i, row in enumerate(rows)]
    logs = [ops.log(abs(x)) for x in pivots]
    return math.prod(map(ops.sign, pivots), start=sign) + 0.0, lists.total(logs)


def _slogdet_tangent(a: Any) -> tuple[Any, Any]:
    return np.linalg.slogdet(_floats(a)).logabsdet, _product(_plain_inverse(a).T.ravel(), a.ravel())


def _slogdet_rule(grad: Any, out: Any, a: Any) -> list[Any]:
    return [grad[1] * _solve_or_nan(a.T, np.eye(len(a)))]


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    def one(a: Any) -> Any:
        keep = np.tri(len(a), dtype=bool)
        found = _block(
            np.linalg.cholesky, _cholesky_rule, np.tril(a), keep=keep, problem=_NOT_POSITIVE
        )
        if found is None:
            return _array(factors.cholesky(a.tolist(), _raising(_NOT_POSITIVE)), a.shape)
        return found

    if upper:
        return cholesky(_square(a).swapaxes(-1, -2)).swapaxes(-1, -2)
    return _stacked("(n,n)->(n,n)", one, _square(a))


def _cholesky_rule(grad: Any, out: Any, a: Any) -> list[Any]:
    return [_block(_back_through_cholesky, None, out, grad, keep=np.tri(len(a), dtype=bool))]


def _back_through_cholesky(lower: Any, grad: Any) -> Any:
    """Murray (2016), "Differentiation of the Cholesky decomposition", equation 9."""
    inverse, half = _inverse_of_triangle(lower), _half_triangle(len(lower))
    both = inverse.T @ (lower.T @ grad * half) @ inverse
    return (both + both.T) * half


@functools.lru_cache(maxsize=4)
def _half_triangle(n: int) -> Any:
    return np.tri(n) - np.eye(n) / 2


def _inverse_of_triangle(lower: Any) -> Any:
    """By halves, since `np.linalg.inv` makes no use of the zeros."""
    if len(lower) < 2 * LARGE or lower.dtype == object:
        return np.linalg.inv(lower)
    k, inverse = len(lower) // 2, np.zeros_like(lower)
    top = inverse[:k, :k] = _inverse_of_triangle(lower[:k, :k])
    bottom = inverse[k:, k:] = _inverse_of_triangle(lower[k:, k:])
    inverse[k:, :k] = bottom @ lower[k:, :k] @ -top
    return inverse


def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        _refuse(f"qr with mode={mode!r}", 'Use mode="reduced".')
    a = np.asarray(a)
    m, n = a.shape[-2:]
    k = m if mode == "complete" else min(m, n)

    def one(a: Any) -> Any:
        beside = np.eye(m, 0 if mode == "r" else m)
        done = np.array(factors.reflect(np.hstack([a, beside]).tolist(), n), dtype=object)
        return done[:k, n:].T, done[:k, :n]

    q, r = _stacked("(m,n)->(l,k),(k,n)", one, a)
    return r if mode == "r" else type(np.linalg.qr([[1.0]]))(q, r)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq: the shapes {a.shape} and {b.shape} do not fit")
    (m, n), columns = a.shape, b.reshape(len(b), -1)
    cutoff = np.finfo(float).eps * (max(m, n) if rcond is None else 1)
    cutoff = rcond if rcond is not None and rcond >= 0 else cutoff
    if holds_values(a):
        rank, singular = min(m, n), _SingularValues()
        x = scope.current().run(_least_squares, a, columns, cutoff)
    else:
        *_, rank, singular = np.linalg.lstsq(a := a.astype(float), np.zeros(m), rcond)
        x = matmul(np.linalg.pinv(a, cutoff), columns)
    misses = (matmul(a, x) - columns).T.tolist() if rank == n < m else []
    return x.reshape(n, *b.shape[1:]), _array([lists.dot(r, r) for r in misses]), rank, singular


def _least_squares(a: Any, b: Any, cutoff: float) -> Any:
    m, n = a.shape
    k, tall = min(m, n), np.hstack([a, b] if m >= n else [a.T, np.eye(n)])
    done = np.array(factors.reflect(tall.tolist(), k), dtype=object)
    triangle, beside = done[:k, :k], done[:k, k:]
    sizes = [abs(x) for x in triangle.diagonal()]
    problem = "On Values, lstsq and pinv need a matrix of full rank. Drop what repeats in it."
    _raising(problem)(-lists.peak(*[-x for x in sizes]) <= cutoff * lists.peak(*sizes))
    return solve(triangle, beside) if m >= n else matmul(beside.T, solve(triangle.T, b))


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    def one(a: Any) -> Any:
        return _least_squares(a, np.eye(len(a)), rcond or rtol or 1e-15)

    return _stacked("(m,n)->(n,m)", one, np.asarray(a))


class _SingularValues:
    """The last result of `lstsq`, which most callers drop."""

    def __array__(self, *_: object, **__: object) -> NoReturn:
        _refuse("the singular values of lstsq", "Use its other results, or np.linalg.qr.")

    __getitem__ = __iter__ = __array__


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = np.asarray(x)
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
    shape = np.linalg.norm(np.ones(x.shape), ord, axis, keepdims).shape  # which checks all four
    if len(axes) == 2 and ord not in (None, "fro", "f", 1, -1, math.inf, -math.inf):
        _refuse(f"the matrix norm {ord!r}", 'Use the norm "fro", 1 or np.inf.')
    last = np.moveaxis(x, axes, range(-len(axes), 0))
    if ord is None or ord in (2, "fro", "f"):
        flat = last.reshape(*last.shape[: x.ndim - len(axes)], -1)
        return np.reshape(_stacked("(n)->()", _length, flat), shape)[()]
    sizes = abs(bridge().wrapped(last))
    if len(axes) == 2:
        sizes, ord = sizes.sum(-2 if abs(ord) == 1 else -1), ord * math.inf
    if abs(ord) == math.inf:
        result = sizes.max(-1) if ord > 0 else sizes.min(-1)
    else:
        result = ((sizes != 0) * 1.0).sum(-1) if ord == 0 else (sizes**ord).sum(-1) ** (1 / ord)
    return np.reshape(result, shape)[()]


def _length(x: Any) -> Any:
    """At 0 the slope is 0, as that of `hypot` is."""
    square = lists.dot(items := x.tolist(), items)
    return ops.where(square == 0, 0.0, ops.sqrt(square))


def _refuse(what: str, fix: str) -> NoReturn:
    raise Unsupported.at(user_line(), f"Values do not support {what}", fix)


FUNCTIONS: dict[Any, Callable[..., Any]] = {np.matmul: matmul, np.dot: dot}
FUNCTIONS |= {
    getattr(np.linalg, f.__name__): f
    for f in (cholesky, det, inv, lstsq, matmul, norm, pinv, qr, slogdet, solve)
}
