"""The forward formula of each op, on tensors. Ops made of other ops, as users' are, need none."""

from __future__ import annotations

from collections.abc import Callable
from math import nan

import torch
from torch import Tensor

Kernel = Callable[..., Tensor]


def _gamma(x: Tensor) -> Tensor:
    """PyTorch has only its logarithm. Below 0 the sign flips at each whole number, a pole."""
    size = torch.lgamma(x).exp().where((x >= 0) | (x != x.floor()), nan)
    return torch.where(x < 0, size.where(x.floor() % 2 == 0, -size), size.copysign(x))


def _take(index: Tensor, items: Tensor) -> Tensor:
    if items.ndim == 2:  # one table for all cases, which a gather's backward would copy for each
        return items[torch.arange(len(items), device=items.device), index.long()]
    return items.gather(-1, index.long().expand(items.shape[:-1])[..., None])[..., 0]


def _chain(*inputs: Tensor) -> Tensor:
    count = len(inputs) // 3
    terms = (inputs[i::count] for i in range(count))
    first, *rest = [torch.where(live != 0, a * b, 0.0) for live, a, b in terms]
    return sum(rest, first)


def _sigmoid_slope(x: Tensor) -> Tensor:
    return torch.sigmoid(x) * torch.sigmoid(-x)


def _share(a: Tensor, b: Tensor) -> Tensor:
    ordered = (a <= b) | (a > b)
    return torch.where(a == b, 0.5, (a > b).to(a.dtype)).where(ordered, nan)


def _comparison(compare: Kernel) -> Kernel:
    return lambda a, b: compare(a, b).to(a.dtype)


_SAME_NAME = (
    "add", "subtract", "multiply", "divide", "negative", "abs", "exp", "expm1", "log", "log1p",
    "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "erf", "sigmoid",
    "hypot", "atan2", "relu", "maximum", "minimum", "asinh", "acosh", "atanh", "erfc", "lgamma",
    "digamma", "log2", "log10", "floor",
)  # fmt: skip

KERNELS: dict[str, Kernel] = {
    **{name: getattr(torch, name) for name in _SAME_NAME},
    "identity": lambda x: x,
    "detach": torch.detach,
    "power": torch.pow,
    "fixed_power": torch.pow,
    "softplus": lambda x: x.relu() + (-x.abs()).exp().log1p(),  # PyTorch's own cuts off at 20
    "sigmoid_slope": _sigmoid_slope,
    "tanh_slope": lambda x: 4 * _sigmoid_slope(2 * x),
    "step": lambda x: torch.where(x > 0, 1.0, x.relu()),
    "sign": lambda x: torch.where(x.abs() > 0, x.sign(), x),
    "share": _share,
    "less": _comparison(torch.lt),
    "less_equal": _comparison(torch.le),
    "equal": _comparison(torch.eq),
    "not_equal": _comparison(torch.ne),
    "all_of": _comparison(torch.logical_and),
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
    "peak": lambda xs: xs.amax(-1),
    "nearest": torch.round,
    "modulo": lambda x, m: torch.remainder(x, m).copysign(m),
    "floor_divide": lambda x, m: torch.floor_divide(x, m).where(m != 0, nan),
    "cbrt": lambda x: (x.abs() ** (1 / 3)).copysign(x),
    "gamma": _gamma,
    "take": _take,
    "chain": _chain,
    # The three shapes of a group of dots: see groups.py.
    "layer": lambda bias, matrix, x: torch.nn.functional.linear(x, matrix, bias),
    "product": lambda bias, left, right: bias + (right @ left.mT).flatten(-2),
    "dot": lambda bias, left, right: bias + (left * right).sum(-1),
}  # fmt: skip

# The ops that are left to PyTorch's autograd, which is faster and agrees with the table, kinks
# included. Elsewhere it does not (log of a negative, hypot at 0), so the table's rules are run.
AUTOGRAD_AGREES = frozenset((
    "dot", "add", "subtract", "multiply", "divide", "negative", "identity", "exp", "sin", "cos",
    "tanh", "sigmoid", "relu", "maximum", "minimum", "where", "take",
))  # fmt: skip
