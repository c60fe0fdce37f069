"""Small formulas, written as plain text and as LaTeX side by side."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .text import number

SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly a formula binds

# Inside \text, LaTeX and MathJax disagree about escapes. In maths mode they agree.
_SPECIAL = {"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "<": "{<}", ">": "{>}"}
_SPECIAL |= {"|": "{|}", **{c: f"\\{c}" for c in "{}_$%&#"}}


class Formula(NamedTuple):
    text: str
    latex: str
    binding: int = ATOM

    def within(self, binding: int) -> Formula:
        """In brackets, if it binds less tightly than that."""
        if self.binding >= binding:
            return self
        return Formula(f"({self.text})", rf"\left({self.latex}\right)")


def words(text: str) -> Formula:
    """Any text, which stays text."""
    runs = re.split(f"([{re.escape(''.join(_SPECIAL))}])", text)
    return Formula(text, "".join(_SPECIAL.get(run, rf"\text{{{run}}}") for run in runs if run))


def symbol(name: str) -> Formula:
    """A name. One letter is set as maths, with any digits after it as a subscript."""
    if match := re.fullmatch(r"([A-Za-z])([0-9]*)(\[[0-9]+\])?", name):
        return Formula(name, f"{match[1]}_{{{match[2]}}}{match[3] or ''}" if match[2] else name)
    odd = re.search(r"[\s+*/·−-]", name)  # it could be taken for a formula
    return words(name)._replace(binding=SUM if odd else ATOM).within(ATOM)


def numeral(x: float, spell: Callable[[float], str] = number) -> Formula:
    text = spell(x)
    latex = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text)
    latex = latex.replace("inf", r"\infty").replace("nan", r"\text{nan}")
    return Formula(text, latex, SUM if x < 0 else PRODUCT if "e" in text else ATOM)


def joined(parts: Sequence[Formula], text: str, latex: str, binding: int = SUM) -> Formula:
    if len(parts) == 1:
        return parts[0]
    return Formula(text.join(p.text for p in parts), latex.join(p.latex for p in parts), binding)


def add(terms: Sequence[Formula]) -> Formula:
    later = [term.within(PRODUCT) if term.text.startswith("-") else term for term in terms[1:]]
    return joined([terms[0], *later], " + ", " + ")


def subtract(a: Formula, b: Formula) -> Formula:
    return joined([a, b.within(PRODUCT)], " − ", " - ")


def multiply(factors: Sequence[Formula]) -> Formula:
    if len(factors) < 2:
        return factors[0] if factors else numeral(1)
    return joined([factor.within(PRODUCT) for factor in factors], " · ", r" \cdot ", PRODUCT)


def negate(a: Formula) -> Formula:
    a = a.within(PRODUCT)
    return Formula(f"-{a.text}", f"-{a.latex}", SUM)


def divide(a: Formula, b: Formula) -> Formula:
    text = f"{a.within(PRODUCT).text}/{b.within(POWER).text}"
    return Formula(text, rf"\frac{{{a.latex}}}{{{b.latex}}}", PRODUCT)


def modulo(a: Formula, b: Formula) -> Formula:
    return joined([a.within(POWER), b.within(POWER)], " % ", r" \bmod ")


def power(a: Formula, b: Formula) -> Formula:
    a = a.within(ATOM)
    text = f"{a.text}²" if b.text == "2" else f"{a.text}^{b.within(ATOM).text}"
    return Formula(text, f"{{{a.latex}}}^{{{b.latex}}}", POWER)


def call(name: str, arguments: Sequence[Formula]) -> Formula:
    inner = listed(arguments)
    return Formula(f"{name}({inner.text})", rf"{words(name).latex}\left({inner.latex}\right)")


def listed(items: Sequence[Formula]) -> Formula:
    """In braces, a minus after a comma is set as a sign and not as a subtraction."""
    return joined([item._replace(latex=f"{{{item.latex}}}") for item in items], ", ", r",\ ")


def over_cases(term: Formula) -> Formula:
    term = term.within(PRODUCT)
    return Formula(f"Σ over cases of {term.text}", rf"\sum_{{\text{{cases}}}} {term.latex}", SUM)


def derivative(top: Formula, bottom: Formula) -> Formula:
    latex = rf"\frac{{\partial {top.latex}}}{{\partial {bottom.latex}}}"
    return Formula(f"∂{top.text}/∂{bottom.text}", latex, PRODUCT)
