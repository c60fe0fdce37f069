"""The forms that an engine may offer, such as `a * b` and `2 - a`, and what each means."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import micrograd

from ..programs import ONE_INPUT, operand_count
from .watching import Endless, Watch, number

# Products come first: their slopes all differ, so one slip cannot pass for another.
_OPERATORS = {
    "__mul__": ["{0} * {1}", "{0} * 3"],
    "__add__": ["{0} + {1}", "{0} + 3"],
    "__pow__": ["{0} ** 2", "{0} ** 3", "{0} ** -1", "{0} ** 0.5", "{0} ** {1}"],
    "__neg__": ["-{0}"],
    "__sub__": ["{0} - {1}", "{0} - 3"],
    "__truediv__": ["{0} / {1}", "{0} / 3"],
    "__abs__": ["abs({0})"],
    "__rmul__": ["2 * {0}"],
    "__radd__": ["2 + {0}"],
    "__rsub__": ["2 - {0}"],
    "__rtruediv__": ["2 / {0}"],
    "__rpow__": ["2 ** {0}"],
}
_STANDARD = f"{ONE_INPUT} relu".split()
# People define these in several ways, so the engine's own value is taken as right.
_VARIED = "abs ln square reciprocal sinc ReLU leaky_relu elu selu gelu silu swish mish softsign"


@dataclass(frozen=True, eq=False)
class Form:
    method: str
    template: str
    on_floats: Callable[..., Any]
    # A right engine may refuse a plain number as an operand, and any kind of exponent.
    is_optional: bool = False

    @cached_property
    def arity(self) -> int:
        return operand_count(self.template)

    def value(self, *numbers: float) -> float:
        """The right result, or nan outside the domain."""
        try:
            return float(self.on_floats(*numbers))
        except (Exception, Endless):  # a complex power, or anything from the engine's own method
            return math.nan

    def __str__(self) -> str:
        return self.template.format("a", "b")


def offered(engine: type, methods: Iterable[str]) -> list[Form]:
    """The forms that the class has a method for. `methods` names further ones of one input."""
    forms = [
        Form(name, t, as_function(t), is_optional=i > 0 or name == "__pow__")
        for name, templates in _OPERATORS.items()
        if callable(getattr(engine, name, None))
        for i, t in enumerate(templates)
    ]
    varied = _VARIED.split()
    for name in dict.fromkeys([*_STANDARD, *varied, *methods]):
        if takes_no_argument(engine, name):
            is_agreed = name in _STANDARD and name not in varied
            on_floats = getattr(micrograd, name) if is_agreed else partial(_own_value, engine, name)
            forms.append(Form(name, f"{{0}}.{name}()", on_floats))
    return forms


def as_function(template: str) -> Any:
    return eval(f"lambda a, b=None: {template.format('a', 'b')}")


def takes_no_argument(engine: type, name: str) -> bool:
    """Whether `node.name()` is a call that Python would allow."""
    try:
        inspect.signature(getattr(engine, name, "not callable")).bind("self")  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def _own_value(engine: type, name: str, x: float) -> float:
    with Watch():
        return number(getattr(engine(x), name)().data)
