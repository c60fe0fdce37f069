"""Numbers and users' labels, made short and safe to show."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence

INFIX = ("+", "−", "×", "/", "%", "**")


def number(x: float, digits: int = 4) -> str:
    return f"{x + 0.0:.{digits}g}"  # adding 0.0 turns -0.0 into 0.0


def constant(x: float) -> str:
    """A number from the user's formula. 1.0000001 must not pass for 1."""
    short = number(x, 6)
    return repr(x) if short in ("1", "-1") and abs(x) != 1 else short


def span(xs: Sequence[float]) -> str:
    """One number, or the range of many."""
    if len(xs) == 1 or all(x == xs[0] for x in xs):
        return number(xs[0])
    if any(map(math.isnan, xs)):
        return "some nan"
    return " … ".join(dict.fromkeys([number(min(xs), 3), number(max(xs), 3)]))


def applied(op: str, operands: Sequence[str]) -> str:
    """An op on its operands, as it would be written: a + b, or tanh(a)."""
    if op in INFIX and len(operands) > 1:
        return f" {op} ".join(f"({x})" if x.startswith(("-", "…")) else x for x in operands)
    return f"{op}({', '.join(operands)})"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def readable(label: object, limit: int = 40) -> str:
    """`label` on one line of at most `limit` characters, with control characters spelled out."""
    text = str(label)[: limit + 1]
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def for_graphviz(text: str) -> str:
    """Readable text for an HTML-like label, where Graphviz would still expand \\N and its kin."""
    return html.escape(text).replace("\\", "\\\\")
