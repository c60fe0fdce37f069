"""Hold a function that runs on Values to what it would do on plain numbers."""

from __future__ import annotations

import math
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from ..arrays.refusals import Unsupported, explained
from ..core import graph, switches
from ..core.clock import ALWAYS
from ..core.op import Op
from ..core.scope import Scope
from ..core.source import SourceLine, first_line, last_line, user_line
from ..engine import Value
from . import trees

_USE_ARRAYS = (
    "Work on arrays, and take the gaps out by the data's own mask before they meet a Value: "
    "ok = ~np.isnan(data), and then np.array(model)[ok] - np.array(data)[ok]"
)
_INDEX = (
    "An index that depends on the inputs needs a function whose source is in a file or a notebook. "
    "To change a row or a column that it picks, assign to it, as in M[i] = 2 * M[i]."
)


class Differentiating(Scope):
    """The scope of `grad` and its kin. The outermost of them takes `order` derivatives."""

    def __init__(self, order: float = math.inf) -> None:
        super().__init__()
        self.order = order
        self.gaps_at: SourceLine | None = None  # where a nan or pandas first took part
        self.is_watching = type(self) is not Differentiating  # so arrays show it each comparison
        self._hashed: set[float] = set()
        self._variables: set[float] = set()
        self._ready = math.inf  # the birth of the outermost function's last variable
        self._numbers: graph.Descendants | None = None
        self._from_others: graph.Descendants | None = None

    def note_variables(self, variables: Sequence[Value]) -> None:
        self._variables.update(map(graph.birth, variables))
        self._ready = min(self._ready, variables[-1]._born if variables else self.began)

    def is_numpys(self, *nodes: Any) -> bool:
        if self._from_numpy is not None:  # the same, with no search behind a leaf or a source
            for v in nodes:
                if v._is_numpys or (v._operation is not None and v in self._from_numpy):
                    return True
        return False

    def is_first_order(self, things: Iterable[Any]) -> bool:
        """Not behind an inner `grad`'s variable, nor a weight that a later `backward` may reach."""
        began, ready, variables = self.began, self._ready, self._variables

        def is_other(v: Value) -> bool:
            if v._born <= ready:
                return ALWAYS < v._born < began
            return v._operation is None or v._born in variables

        others = self._from_others = self._from_others or graph.Descendants(began, is_other)
        return self.order == 1 and not any(x in others for x in things if isinstance(x, Value))

    def note_gaps(self) -> None:
        self.gaps_at = self.gaps_at or user_line()

    def hash(self, node: Value) -> int:
        variables = self._variables
        self._numbers = self._numbers or graph.Descendants(
            self.began, lambda v: v._born in variables
        )
        if node not in self._numbers:
            return super().hash(node)
        self._hashed.add(node._born)
        return hash(node._number)

    def compare(self, test: Op, a: Value, b: Value) -> Any:
        outcome = super().compare(test, a, b)
        if a._number != a._number or b._number != b._number:
            self.note_gaps()
        elif test is switches.equal and outcome and self._hashed and a is not b:
            return self._found_as_a_key(a, b) if {a._born, b._born} & self._hashed else outcome
        return outcome

    def _found_as_a_key(self, a: Value, b: Value) -> bool:
        """A table's entry has slope 0, and a cache's has not. Nothing tells the two apart."""
        if any(v._born < self.began and not graph.is_constant(v) for v in (a, b)):
            return False  # left in a cache by an earlier call
        raise TypeError(
            f"A number that is being differentiated was found in a set, a dict or a cache, at "
            f"{user_line()}\nWhat is stored there has another gradient, or none. For a set or a "
            "table, look up x.data, or write x in (2.0, 3.0). For a cache, call the function "
            "behind it."
        )


def has_nonfinite(leaves: Sequence[Any]) -> bool:
    return not all(map(math.isfinite, _numbers(leaves)))


def _numbers(leaves: Sequence[Any]) -> list[float]:
    return [x if type(x) is float else x._number for x in leaves]


def difference_on_numbers(
    f: Callable[..., Any], args: Any, kwargs: dict[str, Any], leaves: Sequence[Any]
) -> str | None:
    """How the result on plain numbers differs from `leaves`, and the fix, if it does.

    NumPy and pandas skip and sort `nan` only among floats, and no protocol covers all their ways.
    So where a `nan` took part, this is the last word.
    """

    def on_numbers() -> list[float]:
        numpy = sys.modules.get("numpy")
        with numpy.errstate(all="ignore") if numpy else nullcontext():
            result = f(*trees.copied(args, graph.number), **kwargs)
        return _numbers(trees.flatten(result, "")[0])

    def same(a: float, b: float) -> bool:
        return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-9) or (a != a and b != b)

    ours = _numbers(leaves)
    try:
        plain = on_numbers()
        pairs = [(a, b) for a, b in zip(plain, ours, strict=True) if not same(a, b)]
        if not pairs or not all(map(same, plain, on_numbers())):  # it may draw random numbers
            return None
    except Exception:  # floats have no methods such as tanh, and raise where Values give nan
        return None
    return (
        f"the function gives {pairs[0][0]:.6g} on plain numbers but {pairs[0][1]:.6g} on Values, "
        "because NumPy or pandas treats a nan or a column otherwise among floats, or because an "
        f"except clause catches what only floats raise (test for that with if). {_USE_ARRAYS}"
    )


def explain(error: Exception, kind: type[Exception] = Unsupported) -> None:
    """Raise an error with the line and the fix, if a library failed for want of floats."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    homes = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames]
    is_pandas = [home for home in homes if home != "micrograd"][-1:] == ["pandas"]
    if str(error).startswith("Cannot compile"):
        if kind is Unsupported:  # the trace around this call must see its own error first
            return
    elif isinstance(error, kind):
        return
    elif is_pandas and any(word in str(error) for word in ("Value(", "numeric", "object")):
        raise kind(
            f"pandas needs floats here, but holds Values ({error!s:.100}).\n  {last_line(error)}\n"
            f"Take np.stack(column), and go on with NumPy. If it has gaps: {_USE_ARRAYS}."
        ) from error
    if better := explained(error):
        raise kind(str(better)) from error
    if kind is not Unsupported and re.match("only integers, |arrays used as indices", str(error)):
        raise kind(
            f"Cannot compile this index ({error}).\n  {last_line(error)}\n{_INDEX}"
        ) from error


def check_nan(
    inside: Differentiating,
    f: Callable[..., Any],
    args: Any,
    kwargs: dict[str, Any],
    leaves: Sequence[Any],
) -> None:
    line = inside.gaps_at
    if (line or has_nonfinite(leaves)) and (
        problem := difference_on_numbers(f, args, kwargs, leaves)
    ):
        raise ValueError(f"Cannot differentiate: {problem}.\n  {line or first_line(f) or ''}")
