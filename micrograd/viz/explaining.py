"""`explain`: the chain rule for one gradient, a line per node from the result back to `wrt`.

A line sums over the node's readers and refers to their lines, as backpropagation does. So the
length follows the number of nodes, never the number of paths.
"""

from __future__ import annotations

from collections import defaultdict
from math import prod
from typing import Any, NamedTuple

from ..core.scope import outside
from ..engine import Value
from . import formula as f
from .foreign import is_foreign
from .formula import Formula
from .nodes import Node
from .outputs import Outputs
from .snapshot import CHANGED, Snapshot
from .symbolic import ONE, SHOWN_TERMS, UNNAMED, Names, is_activation
from .text import constant, counted

MAX_LINES = 16  # for one case
MAX_CASES = 4  # up to this many are all worked out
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
def explain(root: Any, wrt: Any) -> Explanation:
    """How the chain rule gives d(root)/d(wrt), in symbols and then in numbers."""
    if not (isinstance(wrt, Value) or is_foreign(wrt)):
        raise TypeError(
            f"wrt must be one Value, not {type(wrt).__name__}. Pass the input or weight itself, as "
            "in explain(loss, x) or explain(loss, model.parameters()[0])."
        )
    outputs = Outputs(root)
    if len(outputs.values) > 1:
        raise TypeError(
            f"explain takes one result, not {len(outputs.values):,}. Pick one, or add them up."
        )
    snapshot, wrt = Snapshot(outputs, split_dots=False), outputs.ours(wrt)
    if is_foreign(wrt) or wrt not in snapshot.of:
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
        is_output = node.call and any(v is node.source for v in node.call.outputs)
        unit = is_activation(node) or is_output or any(map(is_activation, readers[node]))
        if len(terms) != 1 or len(terms[0]) >= MAX_HOPS or unit or node.name or node is wrt:
            lines[node] = terms
        else:
            onward[node] = terms[0]
    return lines


def _size(term: Term) -> float:
    return prod((hop.slope for hop in term), start=term[-1].reader.grad or 0.0)


def _case(term: Term) -> int | None:
    return next((hop.reader.case for hop in term if hop.reader.case is not None), None)


class _Writer:
    def __init__(self, snapshot: Snapshot, wrt: Node) -> None:
        self.snapshot, self.root, self.wrt = snapshot, snapshot.roots[0], wrt
        self.terms = _terms(snapshot, wrt)
        self.names = Names(snapshot.nodes, self.terms.__contains__)
        self.cases: list[int] = []  # those that are worked out
        self.derived: set[Node] = set()
        self.rows: list[tuple[Formula, Formula | None]] = []  # an equation's two sides, or words

    def write(self) -> Explanation:
        self.names.name(self.root, "E")
        if self.wrt is self.root:
            self.rows.append((self._gradient(self.wrt), ONE))
        elif not self.terms[self.wrt]:
            self.rows.append((self._gradient(self.wrt), f.numeral(0)))
            self._say("Every path is cut: by a closed gate, or by an op that has no slope.")
        else:
            self._derive(self._worth_showing())
        self._glossary()
        return _typeset(self.rows)

    def _worth_showing(self) -> list[Node]:
        """The nodes that get a line. Each comes after all those that its line uses."""
        steps = {self.root: 0}
        for node, terms in self.terms.items():
            steps[node] = max((steps[term[-1].reader] + 1 for term in terms), default=0)
        shown = sorted(self.terms, key=lambda node: (steps[node], node.index))[1:]
        cases = sorted({node.case for node in shown if node.case is not None})
        path = self._largest_path()
        largest = next((node.case for node in path if node.case is not None), None)
        if sum(node.case in (None, largest) for node in shown) > MAX_LINES:
            self._say(f"{len(shown):,} nodes lie on the way. This follows the largest terms.")
            shown = path
        elif len(cases) > MAX_CASES:
            shown = [node for node in shown if node.case in (None, largest)]
        self.cases = sorted({node.case for node in shown if node.case is not None})
        count = self.snapshot.cases
        if len(cases) == 1:
            self._say(f"Of {count:,} cases, only case {cases[0] + 1} passes anything back.")
        elif len(self.cases) == 1:
            self._say(f"The numbers are those of case {self.cases[0] + 1} of {count:,}.")
        return shown

    def _derive(self, shown: list[Node]) -> None:
        self.derived = {self.root, *shown}
        skipped = max(0, len(shown) - MAX_LINES) if len(self.cases) < 2 else 0
        shown[MAX_LINES // 2 : MAX_LINES // 2 + skipped] = []
        for node in sorted(shown, key=lambda node: node.index):
            self._name(node)  # so that new names count up in the order of the forward pass
        namesakes = defaultdict(list)  # one from each case
        for node in shown:
            namesakes[self._name(node)].append(node)
        for i, nodes in enumerate(sorted(namesakes.values(), key=lambda ns: shown.index(ns[-1]))):
            if skipped and i == MAX_LINES // 2:
                self._say(f"… {counted(skipped, 'more line')} like these …")
            self._lines(sorted(nodes, key=lambda node: node.case or 0))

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

    def _lines(self, nodes: list[Node]) -> None:
        """One gradient in symbols, and then in the numbers of each case."""
        written = {}
        for node in nodes:
            # A slope with no short formula is written as a derivative, which may be the left side.
            sides = [side for side in self._sides(node) if side != self._gradient(node)]
            written[node] = [*sides, f.numeral(node.grad or 0.0)]
        is_alike = len({sides[0] for sides in written.values()}) == 1
        for node, sides in written.items():
            first, *later = {side.text: side for side in sides}.values()
            case = f"case {node.case + 1}" if node.case is not None and self.cases[1:] else ""
            if node is nodes[0]:
                heading = first if is_alike else f.words("in each case:")
                self.rows.append((self._gradient(node), heading))
            if later or case:
                shown = later if is_alike and later else [first, *later]
                self.rows.append((f.words(case), f.joined(shown, " = ", " = ")))

    def _sides(self, node: Node) -> tuple[Formula, Formula]:
        """The sum that gives a gradient. A term is spelled out only if its parts were derived."""
        terms = [term for term in self.terms[node] if term[-1].reader in self.derived]
        rest = [term for term in self.terms[node] if term[-1].reader not in self.derived]
        over_cases = node.case is None and len(self.cases) > 1
        if len(terms) > (room := SHOWN_TERMS + over_cases * len(self.cases)):
            terms.sort(key=lambda term: -abs(_size(term)))
            terms, rest = terms[: room - 1], rest + terms[room - 1 :]
        written = [self._term(term) for term in terms]
        symbols, numbers = [s for s, _ in written], [n for _, n in written]
        if over_cases:
            each = [s for s, term in zip(symbols, terms, strict=True) if _case(term) is not None]
            once = [s for s, term in zip(symbols, terms, strict=True) if _case(term) is None]
            symbols = [*once, *map(f.over_cases, dict.fromkeys(each))]
        if rest:
            are_cases = len({*map(_case, rest)} - {None, *self.cases}) == len(rest)
            noun = "other case" if are_cases else "other term"
            symbols.append(f.words(f"({counted(len(rest), noun)})"))
            numbers.append(f.numeral(sum(map(_size, rest))))
        return f.add(symbols), f.add(numbers)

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
            factors.insert(0 if end is self.root else 1, (f.numeral(scale, constant), scale))
        return f.multiply([s for s, _ in factors]), f.multiply([f.numeral(x) for _, x in factors])

    def _glossary(self) -> None:
        """Say what each symbol stands for, without bringing in new ones."""
        self.names.closed = True
        self._say("where")
        namesakes = defaultdict(list)
        for node in sorted(self.names.given, key=lambda node: node.index):
            namesakes[self.names.given[node]].append(node)
        for symbol, nodes in namesakes.items():
            node = nodes[0]
            meaning = [f.numeral(node.value)]
            if node.case is not None and len(self.cases) > 1:
                values = {n.case: f.numeral(n.value) for n in nodes}
                meaning = [f.listed([values.get(k, UNNAMED) for k in self.cases])]
            if node.inputs and len(ways := set(map(self._definition, nodes))) == 1:
                meaning.insert(0, ways.pop())
            remarks = [node.path if node.owner else node.call.module.path if node.call else ""]
            if not (node.inputs or node.name or node is self.wrt):
                remarks.append(self._use_of(node))
            remarks += [node.changed and f"at forward time: {node.changed}", node.other_passes]
            parts = [f.joined(meaning, " = ", " = ")]
            if any(remarks):
                parts.append(f.words(f"({'; '.join(filter(None, remarks))})"))
            self.rows.append((symbol, f.joined(parts, "   ", r" \quad ")))
        if any(node.in_unit for node in self.names.given):
            self._say(self.snapshot.key_to_units)
        if any(node.changed for node in self.snapshot.nodes):
            self._say(CHANGED)
        if self.snapshot.alarm:
            self._say(self.snapshot.alarm)

    def _use_of(self, leaf: Node) -> str:
        """What there is to say of a leaf with no name, such as a target that an engine wrapped."""
        reader = next(node for node in self.snapshot.nodes if leaf in node.inputs)
        use = self.names.definition(reader).text
        return f"a number with no label, which enters at {use}"

    def _definition(self, node: Node) -> Formula:
        """How it is computed, or if that has parts with no name, what it is."""
        if node.source in self.snapshot.totals:
            return f.words("total input")
        definition = self.names.definition(node)
        is_vague = UNNAMED.text in definition.text
        return f.words("the result") if is_vague and node is self.root else definition


def _typeset(rows: list[tuple[Formula, Formula | None]]) -> Explanation:
    width = max(len(left.text) for left, right in rows if right)
    text = [f"{a.text:>{width}} = {b.text}" if b else a.text for a, b in rows]
    latex = [f"{a.latex} &= {b.latex}" if b else f"& {a.latex}" for a, b in rows]
    lines = " \\\\\n".join(latex)
    return Explanation("\n".join(text), f"\\begin{{aligned}}\n{lines}\n\\end{{aligned}}")
