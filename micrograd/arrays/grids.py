"""Spacing, interpolating and differencing. NumPy's own code for these asks for floats."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..ops import divide
from .items import each, has_objects, is_nan, pick, seen
from .selections import take


def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = float,
    axis: int = 0,
) -> Any:
    shares, step = np.linspace(0, 1, num, endpoint, retstep=True)
    span = np.subtract(stop, start)
    points = np.multiply.outer(shares, span) + start
    if endpoint and num > 1:
        points[-1:] = stop
    if np.issubdtype(dtype or float, np.integer):
        points = np.floor(points)
    points = np.moveaxis(points, 0, axis).astype(dtype or float)
    return (points, step * span) if retstep else points


def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint)
    points = start * np.exp(np.multiply.outer(shares, np.log(np.divide(stop, start))))
    points[-1:] = stop + 0 * start if endpoint else points[-1:]  # exact, unless start is nan
    points[:1] = start
    return points


def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """At a knot, the slope is that of the piece to its right."""
    x, xp, fp = map(np.asanyarray, (x, xp, fp))
    np.interp(0.0, np.zeros(xp.shape), np.zeros(fp.shape))  # NumPy's errors for a misfit
    if period is not None:
        x, xp, period = x % abs(period), xp % abs(period), abs(period)
        order = np.argsort(xp)
        xp = np.concatenate(
            [take(xp, order[-1:]) - period, take(xp, order), take(xp, order[:1]) + period]
        )
        fp = take(fp, np.concatenate([order[-1:], order, order[:1]]))
    pieces = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 1)
    starts = [take(knots, pieces) for knots in (xp, fp)]
    ends = [take(np.concatenate([knots[1:], knots[-1:]]), pieces) for knots in (xp, fp)]
    inside = each(_on_a_piece, x, *starts, *ends) if len(xp) > 1 else fp[0]
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    return np.where(x > xp[-1], fp[-1] if right is None else right, inside)


def _on_a_piece(x: Any, x0: Any, f0: Any, x1: Any, f1: Any) -> Any:
    slope = divide(f1 - f0, x1 - x0)
    line = slope * (x - x0) + f0
    if (is_spoilt := is_nan(line)) is False:
        return line
    is_level = (seen(x) == seen(x0)) | ((seen(f0) == seen(f1)) & (is_nan(x) == 0))
    return pick(is_spoilt, pick(is_level, f0, slope * (x - x1) + f1), line)


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis: the slope of the parabola through each point and its neighbours."""
    steps = np.diff(spacing) if np.ndim(spacing) else spacing * np.ones(f.shape[-1] - 1)
    chords, spans = np.diff(f) / steps, steps[1:] + steps[:-1]
    bends = np.diff(chords) / spans
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[0], last + bends[..., -1:] * steps[-1]
    if np.ndim(spacing) and (has_objects(steps) or np.ptp(steps)):
        inner = chords[..., :-1] + bends * steps[:-1]
    else:  # the point itself drops out, even if it is nan
        inner = (f[..., 2:] - f[..., :-2]) / spans
    return np.concatenate([first, inner, last], axis=-1)


def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = np.asanyarray(f)
    stand_ins = [np.arange(len(h)) if np.ndim(h) else 1.0 for h in spacings]
    np.gradient(np.zeros(f.shape), *stand_ins, axis=axis, edge_order=edge_order)  # for its errors
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    found = [
        np.moveaxis(_slopes(np.moveaxis(f, i, -1), h, edge_order), -1, i)
        for i, h in zip(axes, spacings, strict=True)
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _unwrap(p: Any, axis: int = -1, period: Any = 2 * np.pi) -> Any:
    jumps = np.diff(p, axis=axis, prepend=np.take(p, [0], axis)) / period
    return p - period * np.cumsum(np.sign(jumps) * np.ceil(abs(jumps) - 0.5), axis)


def _polyfit(x: Any, y: Any, deg: int) -> Any:
    powers = np.power.outer(x, np.arange(deg, -1, -1))
    scale = np.sqrt(np.sum(powers * powers, axis=0))
    return (np.linalg.lstsq(powers / scale, y)[0].T / scale).T


FUNCTIONS = {
    **{np.linspace: _linspace, np.geomspace: _geomspace, np.interp: _interp},
    **{np.gradient: _gradient, np.unwrap: _unwrap, np.polyfit: _polyfit},
}
