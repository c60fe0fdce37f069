"""How far an op's inputs may move before a finite difference stops describing the same point.

A step that crosses a kink, nears a pole or spans a period gives a confident wrong answer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from math import inf

from ..core.op import Op, Trait, names_with
from ..core.special import Derivative

Room = Callable[..., Sequence[float]]  # from an op's inputs, the distance that each may move


def _bend(x: float) -> tuple[float]:
    """For ops that bend over a distance of about 1, until underflow makes them straight."""
    return (max(0.5, (abs(x) - 750) / 2),)


def _power(x: float, y: float) -> tuple[float, float]:
    is_polynomial = y in range(9)
    for_base = inf if is_polynomial else abs(x) / 4 / max(1.0, abs(y))
    if x <= 0:  # a negative base has whole powers only, and 0**y jumps at y = 0
        return for_base, 0.0 if x else abs(y) / 4
    return for_base, inf if x == 1 else 0.5 / abs(math.log(x))


def _angle(y: float, x: float) -> tuple[float, float]:
    radius = math.hypot(x, y)
    return (abs(y) if x < 0 else radius) / 4, radius / 4  # it jumps across the negative x axis


def _to_whole(x: float) -> float:
    return min(x % 1, -x % 1) if math.isfinite(x) else 0.0


def _quotient(x: float, m: float) -> tuple[float, float]:
    room = abs(m) * _to_whole(x / m) / 8 if m else 0.0
    return room, room * abs(m) / max(abs(x), abs(m), 1e-300)


def _bell(x: float) -> tuple[float]:
    """For ops with a tail like exp(-x * x), which is ever steeper until it underflows."""
    return (0.5 / max(1.0, abs(x)) if abs(x) < 40 else abs(x) / 32,)


def _each(names: str, room: Room) -> dict[str, Room]:
    return dict.fromkeys(names.split(), room)


_ROOM: dict[str, Room] = {
    **_each("exp expm1 sinh cosh tanh sigmoid softplus tanh_slope sigmoid_slope", _bend),
    **_each("log log2 log10 sqrt cbrt relu abs step sign", lambda x: (abs(x) / 4,)),
    **_each("asin acos atanh", lambda x: ((1 - abs(x)) / 4,)),
    **_each("sin cos", lambda x: (0.5,)),
    **_each("power fixed_power", _power),
    **_each("hypot direction", lambda x, y: (math.hypot(x, y) / 4,) * 2),
    **_each("gamma lgamma digamma", lambda x: (min(x / 4, 1.0) if x > 0 else _to_whole(x) / 4,)),
    "acosh": lambda x: ((x - 1) / 4,),
    "floor": lambda x: (_to_whole(x) / 4,),
    "nearest": lambda x: (_to_whole(x + 0.5) / 4,),
    **_each("modulo floor_divide", _quotient),
    **_each("atan asinh", lambda x: (math.hypot(1, x) / 4,)),
    "atan2": _angle,
    "divide": lambda x, y: (inf, abs(y) / 4),
    **_each("erf erfc ndtr", _bell),
    **_each("log_ndtr log_ndtr_slope", lambda x: _bell(x) if x > 0 else (max(0.5, -x / 4),)),
    "sinc": lambda x: (0.5 / math.pi,),  # sin's, at its pace
    "log1p": lambda x: (abs(1 + x) / 4,),
    "tan": lambda x: (abs(math.cos(x)) / 4 if math.isfinite(x) else 0.0,),
}
# These have a kink or a jump where their two inputs meet.
_TIES = {"maximum", "minimum", "share", "less", "less_equal", "equal", "not_equal"}
# Polynomials, and ops whose only hazard is a gate, which the caller watches.
_UNLIMITED = names_with(Trait.POLYNOMIAL) | {
    "one_minus_square", "where", "take", "chain", "any_of", "all_of", "detach", "peak", "fsum",
}  # fmt: skip
_KNOWN = {*_ROOM, *_TIES, *_UNLIMITED, "logsumexp"}


def is_opaque(op: Op) -> bool:
    """Whether we know nothing of the op's shape and rounding, as with every op of a user's."""
    return type(op) is not Op or op.name not in _KNOWN


def strain(op: Op, inputs: Sequence[float], moves: Sequence[float]) -> float:
    """The share of the allowed distance that `moves` use up. Over 1 is too far."""
    rooms: Sequence[float]
    op = op.of if isinstance(op, Derivative) else op  # it has the same poles and period
    if is_opaque(op):
        rooms = [max(abs(x), 1.0) / 4 for x in inputs]
    elif op.name in _UNLIMITED:
        return 0.0
    elif op.name in _TIES:
        rooms, moves = [abs(inputs[0] - inputs[1]) / 4], [moves[0] - moves[1]]
    elif op.name == "logsumexp":  # it bends only as its inputs move against the largest
        top, lead = max(zip(inputs, moves, strict=True))
        rooms, moves = [_bend(x - top)[0] for x in inputs], [move - lead for move in moves]
    else:
        rooms = _ROOM[op.name](*inputs)
    pairs = zip(map(abs, moves), rooms, strict=True)
    shares = [move / room if room else inf for move, room in pairs if 0 < move < inf and room >= 0]
    return max(shares, default=0.0)
