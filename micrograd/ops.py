"""The everyday ops, each once: its formula beside its partial derivatives.

`backward`, higher derivatives, the compiler and the pictures all read this table. A rule gets the
op's inputs and then its result, `out`. core/corners.py has the powers, and core/lists.py the sums.
"""

# Rules may name ops that come later in the table.
# mypy: disable-error-code="has-type"
import math
import operator
from math import inf, nan
from typing import Any

from .core import floats
from .core.op import Op as Op
from .core.op import Trait, define, define_flat
from .core.reals import Node, is_a

CHEAP, TAME, PARTIAL = Trait.CHEAP, Trait.TAME, Trait.PARTIAL
POLYNOMIAL, KINK = Trait.POLYNOMIAL | CHEAP | TAME, Trait.SHOWS_NAN | CHEAP | TAME

# fmt: off
#                 name        formula           slopes                                              traits
add      = define("add",      operator.add,     lambda x, y, out: (1.0, 1.0),                       POLYNOMIAL, arity=2, symbol="+")
subtract = define("subtract", operator.sub,     lambda x, y, out: (1.0, -1.0),                      POLYNOMIAL, arity=2, symbol="-")
multiply = define("multiply", operator.mul,     lambda x, y, out: (y, x),                           POLYNOMIAL, arity=2, symbol="*")
divide   = define("divide",   operator.truediv, lambda x, y, out: (1 / y, -out / y),                PARTIAL | CHEAP, arity=2, symbol="/", rescue=floats.over_zero)
negative = define("negative", operator.neg,     lambda x, out: (-1.0,),                             POLYNOMIAL, symbol="neg")
identity = define("identity", operator.pos,     lambda x, out: (1.0,),                              POLYNOMIAL)
absolute = define("abs",      abs,              lambda x, out: (sign(x),),                          CHEAP)

sigmoid  = define("sigmoid",  floats.sigmoid,   lambda x, out: (sigmoid_slope(x),),                 TAME)  # out * (1 - out)
tanh     = define("tanh",     math.tanh,        lambda x, out: (tanh_slope(x),),                    TAME)  # 1 - out * out
softplus = define("softplus", floats.softplus,  lambda x, out: (sigmoid(x),))
exp      = define("exp",      math.exp,         lambda x, out: (out,),                              rescue=lambda x: inf)
expm1    = define("expm1",    math.expm1,       lambda x, out: (exp(x),),                           rescue=lambda x: inf)
log      = define("log",      math.log,         lambda x, out: (_one_over(x),),                     PARTIAL, rescue=lambda x: -inf if x == 0 else nan)
log1p    = define("log1p",    math.log1p,       lambda x, out: (_one_over(1 + x),),                 PARTIAL, rescue=lambda x: -inf if x == -1 else nan)
sqrt     = define("sqrt",     math.sqrt,        lambda x, out: (0.5 / (out + 0.0),),                PARTIAL | CHEAP)  # -0.0 + 0.0 is 0.0
sin      = define("sin",      math.sin,         lambda x, out: (cos(x),),                           TAME)
cos      = define("cos",      math.cos,         lambda x, out: (-sin(x),),                          TAME)
tan      = define("tan",      math.tan,         lambda x, out: (1 + out * out,))
asin     = define("asin",     math.asin,        lambda x, out: (1 / sqrt(one_minus_square(x)),),    PARTIAL)
acos     = define("acos",     math.acos,        lambda x, out: (-1 / sqrt(one_minus_square(x)),),   PARTIAL)
sinh     = define("sinh",     math.sinh,        lambda x, out: (cosh(x),),                          rescue=lambda x: x * inf)
cosh     = define("cosh",     math.cosh,        lambda x, out: (sinh(x),),                          rescue=lambda x: inf)
erf      = define("erf",      math.erf,         lambda x, out: (2 / math.sqrt(math.pi) * bell(x),))

# Ops with gates. An input behind a closed gate gets nothing back.
relu     = define("relu",     floats.relu,      lambda x, out: (step(x),),                          KINK, symbol="ReLU",
                  gates=lambda x: ((x <= 0) == 0,))
maximum  = define("maximum",  floats.maximum,   lambda a, b, out: (share(a, b), share(b, a)),       KINK, arity=2,
                  gates=lambda a, b: (share(a, b) != 0, share(b, a) != 0))
minimum  = define("minimum",  floats.minimum,   lambda a, b, out: (share(b, a), share(a, b)),       KINK, arity=2,
                  gates=lambda a, b: (share(b, a) != 0, share(a, b) != 0))
select   = define("where",    floats.select,    lambda c, a, b, out: (None, c, 1 - c),              CHEAP | TAME, arity=3,
                  gates=lambda c, a, b: (False, c != 0, c == 0))

# The textbook forms of these slopes round to 0 long before they are 0, so they are ops of their own.
sigmoid_slope    = define("sigmoid_slope",    floats.sigmoid_slope,        lambda x, out: (-out * tanh(0.5 * x),))
tanh_slope       = define("tanh_slope",       floats.tanh_slope,           lambda x, out: (-2 * out * tanh(x),))
one_minus_square = define("one_minus_square", lambda x: (1 - x) * (1 + x), lambda x, out: (-2 * x,), Trait.COMPOSITE)

# The slopes of the kinks, which have none of their own.
step  = define_flat("step",  lambda x: 1.0 if x > 0 else 0.0 if x <= 0 else nan)
sign  = define_flat("sign",  lambda x: 1.0 if x > 0 else -1.0 if x < 0 else x)
share = define_flat("share", lambda a, b: 1.0 if a > b else 0.0 if a < b else 0.5 if a == b else nan, 2)
# fmt: on


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` if `condition` holds, else `b`. The other one gets no gradient, not even a `nan`."""
    if condition is True or condition is False:
        if type(a) is float and type(b) is float:
            return a if condition else b
        return select(float(condition), a, b)
    if not is_boolean(condition):
        raise TypeError(
            f"where takes a boolean such as x > 0, not {type(condition).__name__} "
            f"{condition!r:.40}. For a flag, write flag != 0. Combine conditions with & and |. "
            "To negate one, swap the branches: ~(x > 0) is an integer in Python."
        )
    return select(condition, a, b)


def is_boolean(x: Any) -> bool:
    """Whether `x` is a truth value, an array of them, or a comparison that is being traced."""
    if isinstance(x, Node):
        return x._is_condition
    has_dtype = is_a(x, "numpy", "generic", "ndarray") or is_a(x, "pandas", "Series")
    return x.dtype.kind == "b" if has_dtype else isinstance(x, bool)


def bell(x: Any) -> Any:
    """exp(-x * x). Far out it is flat, and a closed gate keeps `0 * inf` out of its own slopes."""
    return where(abs(x) > 30, 0.0, exp(-x * x))


def _one_over(x: Any) -> Any:
    """The slope of log: 1/x, but nan (to every order) where there is no log."""
    return where(x < 0, nan, 1.0) / (x + 0.0)
