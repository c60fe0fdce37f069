"""A scalar autograd engine. Start reading at engine.py."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.corners import atan, atan2, hypot
from .core.lists import dot, logsumexp, take, total
from .core.special import (
    acosh,
    asinh,
    atanh,
    cbrt,
    digamma,
    erfc,
    gamma,
    lgamma,
    log2,
    log10,
    log_ndtr,
    ndtr,
    sinc,
)
from .derivatives.transforms import grad, hessian, hvp, jacobian, jvp, plain, value_and_grad
from .engine import Value
from .ops import (
    acos,
    asin,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    relu,
    sigmoid,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)

__version__ = "0.3.0"

# `compile` is left out, so that `from micrograd import *` does not hide the builtin.
__all__ = [
    "TraceError", "Value", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt",
    "cos", "cosh", "digamma", "dot", "draw", "erf", "erfc", "exp", "explain", "explore", "expm1",
    "find_nonfinite", "gamma", "grad", "hessian", "hvp", "hypot", "implicit", "jacobian", "jvp",
    "lgamma", "log", "log1p", "log2", "log10", "log_ndtr", "logsumexp", "maximum", "minimum",
    "ndtr", "plain", "primitive", "relu", "sigmoid", "sin", "sinc", "sinh", "softplus", "sqrt",
    "take", "tan", "tanh", "total", "value_and_grad", "where",
]  # fmt: skip

# These load on first use, so that `import micrograd` needs only the standard library.
_HOMES = {
    "Program": ".compiler",
    "compile": ".compiler",
    "TraceError": ".tracing.errors",
    "implicit": ".derivatives.implicit",
    "primitive": ".tracing.primitives",
    "draw": ".viz",
    "explain": ".viz",
    "explore": ".viz",
    "find_nonfinite": ".nonfinite",
}

if TYPE_CHECKING:
    from .compiler import Program as Program
    from .compiler import compile as compile
    from .derivatives.implicit import implicit
    from .nonfinite import find_nonfinite
    from .tracing.errors import TraceError
    from .tracing.primitives import primitive
    from .viz import draw, explain, explore
else:

    def __getattr__(name: str) -> Any:
        if name in ("math", "nn", "testing"):
            return import_module(f".{name}", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'micrograd' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
