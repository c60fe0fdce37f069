"""Every op, once: its formula beside its partial derivatives.

`backward`, higher derivatives, the compiler and the pictures all read this table. A rule gets the
op's inputs and then its result, `out`. Where the textbook form loses digits (`1 - out * out` is 0
long before the slope of tanh is), the slope is an op of its own, further down.
"""

# Rules may name ops that come later in the table.
# mypy: disable-error-code="has-type"
from __future__ import annotations

import math
import operator
from collections.abc import Callable
from math import inf, nan
from typing import Any

from . import floats
from .op import TABLE, Op, Rule


def _op(name: str, forward: Callable[..., Any], partials: Rule, **options: Any) -> Op:
    TABLE[name] = Op(name, forward, partials, **options)
    return TABLE[name]


# fmt: off
add      = _op("add",      operator.add,     lambda x, y, out: (1.0, 1.0),        arity=2, symbol="+")
subtract = _op("subtract", operator.sub,     lambda x, y, out: (1.0, -1.0),       arity=2, symbol="-")
multiply = _op("multiply", operator.mul,     lambda x, y, out: (y, x),            arity=2, symbol="*")
divide   = _op("divide",   operator.truediv, lambda x, y, out: (1 / y, -out / y), arity=2, symbol="/", rescue=floats.over_zero)
negative = _op("negative", operator.neg,     lambda x, out: (-1.0,),              symbol="neg")
identity = _op("identity", operator.pos,     lambda x, out: (1.0,))
absolute = _op("abs",      abs,              lambda x, out: (sign(x),))

exp      = _op("exp",      math.exp,         lambda x, out: (out,),                      rescue=lambda x: inf)
expm1    = _op("expm1",    math.expm1,       lambda x, out: (exp(x),),                   rescue=lambda x: inf)
log      = _op("log",      math.log,         lambda x, out: (_over(x),),                 rescue=lambda x: -inf if x == 0 else nan)
log1p    = _op("log1p",    math.log1p,       lambda x, out: (_over(1 + x),),             rescue=lambda x: -inf if x == -1 else nan)
sqrt     = _op("sqrt",     math.sqrt,        lambda x, out: (0.5 / (out + 0.0),))        # -0.0 + 0.0 is 0.0
sin      = _op("sin",      math.sin,         lambda x, out: (cos(x),))
cos      = _op("cos",      math.cos,         lambda x, out: (-sin(x),))
tan      = _op("tan",      math.tan,         lambda x, out: (1 + out * out,))
asin     = _op("asin",     math.asin,        lambda x, out: (1 / sqrt(one_minus_square(x)),))
acos     = _op("acos",     math.acos,        lambda x, out: (-1 / sqrt(one_minus_square(x)),))
atan     = _op("atan",     math.atan,        lambda x, out: (_square(1 / hypot(1.0, x)),))
sinh     = _op("sinh",     math.sinh,        lambda x, out: (cosh(x),),                  rescue=lambda x: x * inf)
cosh     = _op("cosh",     math.cosh,        lambda x, out: (sinh(x),),                  rescue=lambda x: inf)
tanh     = _op("tanh",     math.tanh,        lambda x, out: (tanh_slope(x),))
erf      = _op("erf",      math.erf,         lambda x, out: (2 / math.sqrt(math.pi) * _bell(x),))
sigmoid  = _op("sigmoid",  floats.sigmoid,   lambda x, out: (sigmoid_slope(x),))
softplus = _op("softplus", floats.softplus,  lambda x, out: (sigmoid(x),))

hypot    = _op("hypot",    math.hypot,       lambda x, y, out: (direction(x, y), direction(y, x)), arity=2)
atan2    = _op("atan2",    math.atan2,       lambda y, x, out: (_turn(x, y), -_turn(y, x)), arity=2)

# Gated ops. A closed gate has slope 0. A nan opens every gate, so that it stays visible.
relu     = _op("relu",     floats.relu,      lambda x, out: (step(x),),                  symbol="ReLU",
               gates=lambda x: ((x <= 0) == 0,))
maximum  = _op("maximum",  floats.maximum,   lambda a, b, out: (share(a, b), share(b, a)), arity=2,
               gates=lambda a, b: (share(a, b) != 0, share(b, a) != 0))
minimum  = _op("minimum",  floats.minimum,   lambda a, b, out: (share(b, a), share(a, b)), arity=2,
               gates=lambda a, b: (share(b, a) != 0, share(a, b) != 0))
select   = _op("where",    lambda c, a, b: a if c else b, lambda c, a, b, out: (None, c, 1 - c), arity=3,
               gates=lambda c, a, b: (False, c != 0, c == 0))

# Slopes that are ops of their own, so that they and their own slopes keep every digit.
tanh_slope       = _op("tanh_slope",       floats.tanh_slope,           lambda x, out: (-2 * out * tanh(x),))
sigmoid_slope    = _op("sigmoid_slope",    floats.sigmoid_slope,        lambda x, out: (-out * tanh(0.5 * x),))
one_minus_square = _op("one_minus_square", lambda x: (1 - x) * (1 + x), lambda x, out: (-2 * x,))
# fmt: on


def _flat(name: str, forward: Callable[..., Any], arity: int | None = 1) -> Op:
    """An op that is constant between its jumps, so no gradient passes through it."""
    return _op(name, forward, lambda *inputs: (None,) * (len(inputs) - 1), arity=arity)


step = _flat("step", lambda x: 1.0 if x > 0 else 0.0 if x <= 0 else nan)
sign = _flat("sign", lambda x: 1.0 if x > 0 else -1.0 if x < 0 else x)
share = _flat("share", lambda a, b: 1.0 if a > b else 0.0 if a < b else 0.5 if a == b else nan, 2)
peak = _flat("peak", floats.peak, None)
frozen = _flat("detach", operator.pos)
position = _flat("position", floats.position, 2)

# Comparisons are plain bools, except while compiling: there they are these nodes, worth 0 or 1.
less = _flat("less", lambda a, b: float(a < b), 2)
less_equal = _flat("less_equal", lambda a, b: float(a <= b), 2)
equal = _flat("equal", lambda a, b: float(a == b), 2)
not_equal = _flat("not_equal", lambda a, b: float(a != b), 2)
any_of = _flat("any_of", lambda *conditions: float(any(conditions)), None)


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` if `condition` holds, else `b`. The other one gets no gradient, not even a `nan`."""
    if condition is True or condition is False:
        if type(a) is float and type(b) is float:
            return a if condition else b
        return select(float(condition), a, b)
    kind = getattr(getattr(condition, "dtype", None), "kind", None)
    if kind != "b" and not hasattr(condition, "_is_condition"):
        raise TypeError(
            f"where takes a boolean such as x > 0, not {type(condition).__name__} "
            f"{condition!r:.40}. For a flag, write flag != 0. Combine conditions with & and |. "
            "To negate one, swap the branches: ~(x > 0) is an integer in Python."
        )
    return select(condition, a, b)


def _square(x: Any) -> Any:
    return x * x


def _bell(x: Any) -> Any:
    """exp(-x * x). Far out it is flat, and a closed gate keeps `0 * inf` out of its own slopes."""
    return where(abs(x) > 30, 0.0, exp(-x * x))


def _over(x: Any) -> Any:
    """The slope of log: 1/x, but nan (to every order) where there is no log."""
    return where(x < 0, nan, 1.0) / (x + 0.0)


def _power_rule(x: Any, y: Any) -> Any:
    """y * x**(y - 1), with care for the corners where floats get that wrong."""
    if type(y) is float and abs(y) < 2**53 and not 0 < y < 0.5:  # the usual exponents, quickly
        if -1 < y < 0:
            return y * fixed_power(x, y) / (x + 0.0)
        return y * fixed_power(x, y - 1) if y else 0.0
    # x**0 is flat even at 0, where x**-1 is infinite.
    usual = y * power(x, where(abs(x) > 1e-300, y - 1, where(y == 0, 0.0, y - 1)))
    # For a tiny x, x**(y - 1) can overflow although the slope does not. Its root cannot.
    root = power(x, (y - 1) / 2)
    slope = where((x > 0) & (x < 1e-150) & (abs(y) < 1), y * root * root, usual)
    # A huge y is even, and y - 1 rounds back to it, which would lose the sign of x.
    return where((x < 0) & (abs(y) >= 2**53), -y * power(-x, y - 1), slope)


power = _op(
    "power",
    math.pow,
    # 0**y is flat in y, so log(0) must not appear.
    lambda x, y, out: (_power_rule(x, y), out * log(where((x == 0) & (y >= 0), 1.0, x))),
    arity=2,
    symbol="**",
    rescue=floats.power_limit,
)
# With a plain number for an exponent, the log of a negative base never comes up.
fixed_power = _op(
    "fixed_power",
    math.pow,
    lambda x, y, out: (_power_rule(x, y), None),
    arity=2,
    symbol="**",
    rescue=floats.power_limit,
)


def _direction(x: Any, y: Any) -> Any:
    """x / hypot(x, y), scaled first so that nothing overflows. It is 0 at the origin."""
    size = maximum(abs(x), abs(y))
    x, y = (where(abs(v) == size, sign(v), divide(v, size)) for v in (x, y))
    return where(size == 0, 0.0, divide(x, hypot(x, y)))


def _direction_rule(x: Any, y: Any, out: Any) -> tuple[Any, Any]:
    across = direction(y, x)
    # Square first, so that dividing by a tiny length cannot overflow, unless that would underflow.
    first, last = (where(abs(across) > 1e-100, *pair) for pair in ((across, 1.0), (1.0, across)))
    return _per_length(across * first, x, y) * last, _per_length(-out * across, x, y)


def _per_length(top: Any, x: Any, y: Any) -> Any:
    """top / hypot(x, y), even where hypot overflows."""
    scale = where(hypot(x, y) == inf, 0.5, 1.0)
    return top * scale / hypot(x * scale, y * scale)


def _turn(x: Any, y: Any) -> Any:
    """A slope of atan2: x / (x*x + y*y). The direction of a subnormal x would lose its digits."""
    length = hypot(x, y)
    faint = (x != 0) & (abs(x) < 1e-300) & (length > 1e-150)
    return where(faint, divide(x, length * length), _per_length(direction(x, y), x, y))


direction = _op("direction", _direction, _direction_rule, arity=2)


# Ops with any number of inputs. functions.py gives them their public forms.


def _dot_rule(*inputs: Any) -> tuple[Any, ...]:
    half = len(inputs) // 2
    return (1.0,) + inputs[half:-1] + inputs[1:half]  # noqa: RUF005 (faster than unpacking)


def _logsumexp(*xs: Any) -> Any:
    top = peak(*xs)
    # The largest term is exactly 1. Leaving it to log1p keeps the digits of the small ones.
    small = summation(*[where(x < top, exp(x - top), 0.0) for x in xs])
    ties = summation(-1.0, *[where(x < top, 0.0, 1.0) for x in xs])
    return where(abs(top) == inf, top, top + log1p(small + ties))


def _logsumexp_rule(*inputs: Any) -> list[Any]:
    top = peak(*inputs[:-1])
    terms = [exp(x - top) for x in inputs[:-1]]
    whole = summation(*terms)
    shares = [term / whole for term in terms]
    # A share near 1 is written as 1 - the rest, or its own slope would cancel to 0.
    leads = [p > 0.75 for p in shares]
    lead = 1 - summation(*[where(c, 0.0, p) for c, p in zip(leads, shares, strict=True)])
    return [where(c, lead, p) for c, p in zip(leads, shares, strict=True)]


def take_gates(index: Any, *xs: Any) -> list[Any]:
    return [False, *[index == i for i in range(len(xs))]]


def _chain(*inputs: float) -> float:
    n = len(inputs) // 3
    result = 0.0
    for live, a, b in zip(inputs[:n], inputs[n : 2 * n], inputs[2 * n :], strict=True):
        if live:
            result += a * b
    return result


def _chain_rule(*inputs: Any) -> list[Any]:
    n = len(inputs) // 3
    return [*[None] * n, *inputs[2 * n : -1], *inputs[n : 2 * n]]


def _chain_gates(*inputs: Any) -> list[Any]:
    n = len(inputs) // 3
    return [False] * n + [live != 0 for live in inputs[:n]] * 2


# Inputs: the bias, the weights, then as many xs.
weighted_sum = _op("dot", floats.dot, _dot_rule, arity=None)
summation = _op("total", floats.total, lambda *inputs: (1.0,) * (len(inputs) - 1), arity=None)
log_sum_exp = _op("logsumexp", _logsumexp, _logsumexp_rule, arity=None)
# Inputs: a position, then the items. An open gate has slope 1 and a closed one 0.
lookup = _op(
    "take",
    lambda index, *xs: xs[int(index)],
    lambda *inputs: [None, *[where(c, 1.0, 0.0) for c in take_gates(*inputs[:-1])[1:]]],
    arity=None,
    gates=take_gates,
)
# The chain rule for compiled code, where gates open and close at run time: a sum of products that
# skips the terms behind closed gates. Inputs: a flag per term, the gradients, then the slopes.
chain = _op("chain", _chain, _chain_rule, arity=None, gates=_chain_gates)
