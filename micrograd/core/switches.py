"""Ops for choices that a compiled program makes at run time, where Python's `if` cannot."""

import operator
from collections.abc import Callable
from typing import Any

from .op import Op, Trait, define, define_flat


def _comparison(name: str, test: Callable[..., Any], arity: int | None = 2) -> Op:
    return define_flat(name, lambda *xs: float(test(*xs)), arity, Trait.CHEAP | Trait.COMPARISON)


# Comparisons are plain bools, except while tracing: there they are these nodes, worth 0 or 1.
less, less_equal = _comparison("less", operator.lt), _comparison("less_equal", operator.le)
equal, not_equal = _comparison("equal", operator.eq), _comparison("not_equal", operator.ne)
any_of = _comparison("any_of", lambda *conditions: any(conditions), None)
all_of = _comparison("all_of", lambda a, b: a != 0 and b != 0)
detached = define_flat("detach", operator.pos)

# Through a loop, the derivatives in a few directions travel together, as one vector. These make the
# i-th of n unit vectors, say where one is not 0, and take a part of one. Only a trace has them.
direction_of = Op("direction_of", lambda i, n: 1.0, lambda i, n, out: (None, None), arity=2)
is_moved = Op("is_moved", lambda x: 1.0, lambda x, out: (None,))
component = Op("component", lambda x, i: x, lambda x, i, out: (1.0, None), arity=2)
direction_of.is_flat = is_moved.is_flat = True

# One of the results of a block (see tracing/blocks.py), to which it hands its place for a slope.
item = Op("item", lambda block, i: block[int(i)], lambda block, i, out: (i, None), arity=2)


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


# The chain rule for compiled code, where gates open and close at run time: a sum of products that
# skips the terms behind closed gates. Inputs: a flag per term, the gradients, then the slopes.
chain = define("chain", _chain, _chain_rule, Trait.CHEAP, arity=None, gates=_chain_gates)
