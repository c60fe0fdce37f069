"""`explain`: the chain rule for one gradient, a line per node from the result back to `wrt`.

A line sums over the node's readers and refers to their lines, as backpropagation does. So the
length follows the number of nodes, never the number of paths.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from ..core.scope import outside
from ..engine import Value
from ..nonfinite import check_root
from . import formula as f
from .formula import Formula
from .outputs import Outputs
from .snapshot import CHANGED, Node, Snapshot
from .symbolic import ONE, SHOWN_TERMS, Names, is_activation
from .text import constant, counted, readable

MAX_LINES = 12
MAX_HOPS = 4  # this many unnamed steps may share a line


class Hop(NamedTuple):
    """From a node to one of its readers, which may read it more than once."""

    reader: Node
    positions: list[int]

    @property
    def slope(self) -> float:
        return sum(self.reader.slopes[i] or 0.0 for i in self.positions)


Term = list[Hop]  # the hops from a node to the next node that has a line


class Explanation:
    """`str()` of it is plain text, and notebooks show it as LaTeX."""

    def __init__(self, text: str, latex: str) -> None:
        self.text, self.latex = text, latex

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


@outside
def explain(root: Value, wrt: Value) -> Explanation:
    """How the chain rule gives d(root)/d(wrt), in symbols and then in numbers."""
    if not isinstance(wrt, Value):
        raise TypeError(
            f"wrt must be one Value, not {type(wrt).__name__}. Pass the input or weight itself, as "
            "in explain(loss, x) or explain(loss, model.parameters()[0])."
        )
    check_root(root)
    snapshot = Snapshot(Outputs(root), split_dots=False)
    if wrt not in snapshot.of:
        raise ValueError(
            "root was not computed from wrt, so its gradient is 0. Pass the result first and then "
            "a Value that went into it, as in explain(loss, weight)."
        )
    return _Writer(snapshot, snapshot.of[wrt]).write()


def _terms(snapshot: Snapshot, wrt: Node) -> dict[Node, list[Term]]:
    """The nodes that get a line, from the root back, each with the terms of its gradient."""
    readers: dict[Node, dict[Node, list[int]]] = {wrt: {}}
    for node in snapshot.nodes:
        for i, source in enumerate(node.inputs):
            if source in readers and node.flow(i) is not None:
                readers[source].setdefault(node, []).append(i)
                readers.setdefault(node, {})
    lines: dict[Node, list[Term]] = {}
    onward: dict[Node, Term] = {}
    for node in sorted(readers, key=lambda node: -node.index):
        terms = []
        for reader, positions in readers[node].items():
            # A + hands its gradient on unchanged, so a long sum need not be spelled out.
            silent = reader.op == "+" and reader in onward and len(positions) == 1
            terms.append(([] if silent else [Hop(reader, positions)]) + onward.get(reader, []))
        unit = is_activation(node) or node.call or any(map(is_activation, readers[node]))
        if len(terms) != 1 or len(terms[0]) >= MAX_HOPS or unit or node.name or node is wrt:
            lines[node] = terms
        else:
            onward[node] = terms[0]
    return lines


def _size(term: Term) -> float:
    return prod((hop.slope for hop in term), start=term[-1].reader.grad or 0.0)


class _Writer:
    def __init__(self, snapshot: Snapshot, wrt: Node) -> None:
        self.snapshot, self.root, self.wrt = snapshot, snapshot.roots[0], wrt
        self.terms = _terms(snapshot, wrt)
        self.names = Names(snapshot.nodes, self.terms.__contains__)
        self.rows: list[tuple[Formula, Formula | None]] = []  # an equation's two sides, or words

    def write(self) -> Explanation:
        self.names.name(self.root, "E")
        shown = [node for node in self.terms if node is not self.root]
        if self.wrt is self.root:
            self.rows.append((self._gradient(self.wrt), ONE))
        elif not self.terms[self.wrt]:
            self.rows.append((self._gradient(self.wrt), f.numeral(0)))
            self._say("Every path is cut: by a closed gate, or by an op that has no slope.")
            shown = []
        elif len(shown) > MAX_LINES:
            self._say(f"{len(shown):,} nodes lie on the way. This follows the largest terms.")
            shown = self._largest_path()
        skipped = max(0, len(shown) - MAX_LINES)
        shown[MAX_LINES // 2 : MAX_LINES // 2 + skipped] = []
        for node in reversed(shown):
            self._name(node)
        for i, node in enumerate(shown):
            if skipped and i == MAX_LINES // 2:
                self._say(f"… {counted(skipped, 'more line')} like these …")
            self._line(node)
        self._glossary()
        return _typeset(self.rows)

    def _say(self, text: str) -> None:
        self.rows.append((f.words(text), None))

    def _largest_path(self) -> list[Node]:
        path = [self.wrt]
        while path[-1] is not self.root:
            path.append(max(self.terms[path[-1]], key=lambda term: abs(_size(term)))[-1].reader)
        return path[-2::-1]

    def _name(self, node: Node) -> Formula:
        """As in the paper, x is a unit's total input and y its output."""
        feeds_unit = any(is_activation(term[0].reader) for term in self.terms[node])
        return self.names.name(node, "y" if is_activation(node) else "x" if feeds_unit else "v")

    def _gradient(self, node: Node) -> Formula:
        return f.derivative(self.names.name(self.root), self._name(node))

    def _line(self, node: Node) -> None:
        terms, rest = self.terms[node], []
        if len(terms) > SHOWN_TERMS:
            terms = sorted(terms, key=lambda term: -abs(_size(term)))
            terms, rest = terms[: SHOWN_TERMS - 1], terms[SHOWN_TERMS - 1 :]
        symbols, numbers = map(list, zip(*map(self._term, terms), strict=True))
        if rest:
            symbols.append(f.words(f"({len(rest):,} smaller terms)"))
            numbers.append(f.numeral(sum(map(_size, rest))))
        sides = [f.add(symbols), f.add(numbers), f.numeral(node.grad or 0.0)]
        first, *later = {side.text: side for side in sides}.values()
        self.rows.append((self._gradient(node), first))
        if later:
            self.rows.append((f.words(""), f.joined(later, " = ", " = ")))

    def _term(self, term: Term) -> tuple[Formula, Formula]:
        """The reader's gradient times the slopes on the way, in symbols and in numbers."""
        end, scale = term[-1].reader, 1.0
        factors = [] if end is self.root else [(self._gradient(end), end.grad or 0.0)]
        for hop in reversed(term):
            if (many := len(hop.positions)) > SHOWN_TERMS:
                factors.append((f.words(f"(sum of {many:,} slopes)"), hop.slope))
                continue
            slopes = [self.names.slope(hop.reader, i) for i in hop.positions]
            coefficient, formula = sum(c for c, _ in slopes), slopes[0][1]
            if any(other != formula for _, other in slopes):
                parts = [f.multiply([f.numeral(c), s]) if c != 1 else s for c, s in slopes]
                coefficient, formula = 1.0, f.add(parts)
            scale *= coefficient  # so the ½ of a squared error meets the 2 of the square
            if coefficient and formula != ONE:
                factors.append((formula, hop.slope / coefficient))
        if scale != 1:
            factors.insert(end is not self.root, (f.numeral(scale, constant), scale))
        return f.multiply([s for s, _ in factors]), f.multiply([f.numeral(x) for _, x in factors])

    def _glossary(self) -> None:
        """Say what each symbol stands for, without bringing in new ones."""
        self.names.closed = True
        self._say("where")
        for node in sorted(self.names.given, key=lambda node: node.index):
            meaning = [f.numeral(node.value)]
            if node.inputs:
                meaning.insert(0, self.names.definition(node))
            remarks = [node.path if node.owner else node.call.module.path if node.call else ""]
            remarks += [node.changed and f"at forward time: {node.changed}", node.other_passes]
            parts = [f.joined(meaning, " = ", " = ")]
            if any(remarks):
                parts.append(f.words(f"({'; '.join(filter(None, remarks))})"))
            self.rows.append((self.names.given[node], f.joined(parts, "   ", r" \quad ")))
        if any(node.changed for node in self.snapshot.nodes):
            self._say(CHANGED)
        if self.snapshot.fault:
            self._say(f"Not finite: {readable(self.snapshot.fault, 300)}")


def _typeset(rows: list[tuple[Formula, Formula | None]]) -> Explanation:
    width = max(len(left.text) for left, right in rows if right)
    text = [f"{a.text:>{width}} = {b.text}" if b else a.text for a, b in rows]
    latex = [f"{a.latex} &= {b.latex}" if b else f"& {a.latex}" for a, b in rows]
    lines = " \\\\\n".join(latex)
    return Explanation("\n".join(text), f"\\begin{{aligned}}\n{lines}\n\\end{{aligned}}")
