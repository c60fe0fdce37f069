"""Each op's value as LLVM instructions. There are no derivatives here: those are nodes already."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from math import nan

from ...core.op import Trait, names_with
from . import elementary, special
from .elementary import c_library, copysign, nearest
from .elementary import muladd as muladd
from .ir import Reg


def _divmod(x: Reg, m: Reg) -> tuple[Reg, Reg]:
    """x // m and x % m, step for step as Python finds them. C's remainder has the sign of x."""
    f, rest = x.f, c_library("fmod")(x, m)
    has_wrong_sign = rest.differs(0.0) & (rest < 0.0).differs(m < 0.0)
    nearly_whole = (x - rest) / m - _flag(has_wrong_sign)
    below = f.intrinsic("floor", nearly_whole)
    quotient = below + _flag(nearly_whole - below > 0.5)
    return (
        nearly_whole.equals(0.0).pick(copysign(quotient, x / m), quotient),
        copysign(has_wrong_sign.pick(rest + m, rest), m),
    )


def any_of(*xs: Reg) -> Reg:
    return _flag(functools.reduce(operator.or_, [x.differs(0.0) for x in xs]))


def _flag(condition: Reg) -> Reg:
    return condition.pick(1.0, 0.0)


def _maximum(a: Reg, b: Reg) -> Reg:
    return b.is_nan().pick(b, a.at_least(b))  # a `nan` in `a` stays too


def _dot(step: Callable[[Reg, Reg, Reg], Reg], total: Reg, *factors: Reg) -> Reg:
    for a, b in zip(factors, factors[len(factors) // 2 :], strict=False):
        total = step(a, b, total)
    return total


def _chain(*inputs: Reg) -> Reg:
    n = len(inputs) // 3
    terms = [inputs[i].differs(0.0).pick(inputs[n + i] * inputs[2 * n + i], 0.0) for i in range(n)]
    return functools.reduce(Reg.__add__, terms)


def _take(index: Reg, found: Reg, *others: Reg) -> Reg:
    for i, item in enumerate(others, 1):
        found = index.equals(i).pick(item, found)
    return found


CODE: dict[str, Callable[..., Reg]] = {
    **elementary.CODE,
    **special.CODE,
    "add": Reg.__add__,
    "subtract": Reg.__sub__,
    "multiply": Reg.__mul__,
    "divide": Reg.__truediv__,
    "negative": Reg.__neg__,
    "abs": abs,
    "identity": lambda x: x,
    "relu": lambda x: (x <= 0.0).pick(0.0, x),
    "maximum": _maximum,
    "minimum": lambda a, b: b.is_nan().pick(b, a.at_most(b)),
    "peak": lambda *xs: functools.reduce(_maximum, xs),
    "where": lambda c, a, b: c.differs(0.0).pick(a, b),
    "step": lambda x: (x > 0.0).pick(1.0, (x <= 0.0).pick(0.0, nan)),
    "sign": lambda x: (x > 0.0).pick(1.0, (x < 0.0).pick(-1.0, x)),
    "share": lambda a, b: (a > b).pick(1.0, (a < b).pick(0.0, a.equals(b).pick(0.5, nan))),
    "less": lambda a, b: _flag(a < b),
    "less_equal": lambda a, b: _flag(a <= b),
    "equal": lambda a, b: _flag(a.equals(b)),
    "not_equal": lambda a, b: _flag(a.differs(b)),
    "all_of": lambda a, b: _flag(a.differs(0.0) & b.differs(0.0)),
    "floor": lambda x: x.f.intrinsic("floor", x),
    "nearest": nearest,
    "floor_divide": lambda x, m: _divmod(x, m)[0],
    "modulo": lambda x, m: _divmod(x, m)[1],
    "dot": functools.partial(_dot, lambda a, b, total: total + a * b),
    "chain": _chain,
    "take": _take,
}
FUSED: dict[str, Callable[..., Reg]] = {
    "a*b+c": muladd,
    "a*b-c": lambda a, b, c: muladd(a, b, -c),
    "c-a*b": lambda a, b, c: muladd(-a, b, c),
    "a*step(b)": lambda a, b: a * CODE["step"](b),
    "fused dot": functools.partial(_dot, muladd),
}

_CHEAP = names_with(Trait.CHEAP) | {"a*b+c", "a*step(b)", "source", "component", "direction_of"}


def cost(code: Iterable[tuple[str, Sequence[int]]]) -> int:
    """Roughly how many instructions these ops, with these inputs, take."""
    return sum([max(1, len(inputs) - 1) if op in _CHEAP else 20 for op, inputs in code])
