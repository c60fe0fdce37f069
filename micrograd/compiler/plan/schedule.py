"""Find the loops. Group nodes that do the same thing into steps, and order the steps.

Nodes are alike if they apply the same op to alike inputs. Many alike nodes make a loop (`Map`).
Sums that share their vectors make a matrix product (`Product`). The rest run in a line (`Run`).
Nothing here knows about networks: a layer is found because its neurons share their inputs.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ...tracing.flat import Graph, Nodes, halves
from . import chains
from .simplify import is_small

WIDE = 6  # fewer alike nodes than this are not worth a loop
SUMS = ("dot", "across", "result")  # a bias and two vectors
REDUCTIONS = (*SUMS, "peak", "take")
_STAGE = 1 << 32


@dataclass
class Run:
    """Unlike nodes, computed one after another."""

    nodes: list[int]


@dataclass
class Map:
    """A loop. `rows[i][j]` is the i-th node that its j-th turn computes."""

    rows: list[list[int]]
    turn: dict[int, int] = field(default_factory=dict)  # of each node computed or read


@dataclass
class Reductions:
    """Long sums, maxima, look-ups or blocks of one kind, that share nothing."""

    nodes: list[int]


@dataclass
class Product:
    """A matrix product: `nodes[i][j]` is the sum of products of `lefts[i]` and `rights[j]`."""

    nodes: list[list[int]]
    lefts: list[Nodes]
    rights: list[Nodes]

    def turn_over(self) -> None:
        self.nodes = [list(column) for column in zip(*self.nodes, strict=True)]
        self.lefts, self.rights = self.rights, self.lefts


Step = Run | Map | Reductions | Product


class Schedule:
    """The steps that compute `graph`. What depends on `per_case` inputs has a lane per case."""

    def __init__(self, graph: Graph, per_case: Sequence[int], wide: int = WIDE) -> None:
        self.graph = graph
        self.varies = graph.spread_from(per_case)
        self.wide = len(graph.ops) if wide > 1 and is_small(graph) else wide
        self.steps: list[Step] = []
        self.looped: set[int] = set()  # reductions too long to spell out
        self.layers: set[int] = set()  # sums that are part of a product with a matrix of inputs
        depth = [0] * len(graph.ops)
        at, args = depth.__getitem__, graph.args
        for node in graph.order:
            depth[node] = 1 + max(map(at, args[node]))
        self._choose_loops(depth, spell_out=wide > 1)
        if per_case:
            self._match_lanes()
        if wide > 1 and not self.looped and 1000 < len(graph.order) < WIDE * max(depth):
            self.steps += map(Run, chains.cut(graph, graph.order))  # a chain has nothing to group
        else:
            self._order_groups(*self._group())

    def _choose_loops(self, depth: list[int], spell_out: bool) -> None:
        graph, ops, args = self.graph, self.graph.ops, self.graph.args
        reductions = [n for n in graph.order if ops[n] in REDUCTIONS]
        self.looped = {n for n in reductions if ops[n] in ("across", "result") or not spell_out}
        if graph.custom:
            self.looped.update(n for n in graph.order if ops[n] == "item" or ops[n] in graph.custom)
        if not reductions or self.wide > WIDE:
            return
        at, by_depth = depth.__getitem__, defaultdict(list)
        for node in reductions:
            if ops[node] in ("dot", "peak", "take"):
                by_depth[depth[node]].append(node)

        # Spelled out, the rows of a triangle would each need code of their own.
        is_ragged = len({len(args[n]) for n in reductions}) > 32
        few, many = (16, 16) if is_ragged else (64, 128)
        trailing = []
        for nodes in by_depth.values():
            if sum(len(args[n]) for n in nodes) < few and spell_out:
                continue
            vectors = {n: halves(args[n]) for n in nodes if ops[n] == "dot"}
            sharing = Counter(vector for pair in vectors.values() for vector in pair)
            loose = []
            for node in nodes:
                pair: Sequence[Nodes] = vectors.get(node, ())
                dense = [v for v in pair if sharing[v] >= 4 and sharing[v] * len(v) >= 32]
                if any(args[a] or ops[a] == "input" for v in dense for a in v) and len(pair[0]) > 1:
                    self.looped.add(node)
                    if any(not any(map(at, v)) and ops[v[-1]] == "input" for v in pair):
                        self.layers.add(node)
                elif spell_out and not is_ragged and pair and _is_spread(pair[0], at):
                    trailing.append(node)
                else:
                    loose.append(node)
            if sum(len(args[n]) for n in loose) > many:
                lengths = Counter(len(args[n]) for n in loose)
                usual = {k for k, count in lengths.items() if k <= 9 and 2 * count >= len(loose)}
                self.looped.update(n for n in loose if len(args[n]) not in usual)
        if trailing:
            chains.add_up_on_the_way(graph, trailing, self.varies)

    def _match_lanes(self) -> None:
        """A loop reads a vector as all lanes or all single numbers, so widen the odd ones out."""
        graph, args, varies = self.graph, self.graph.args, self.varies
        copies: dict[int, int] = {}
        order, graph.order = graph.order, []

        def in_lanes(node: int) -> int:
            if not varies[node] and node not in copies:
                copies[node] = graph.add("identity", (node,))
                varies.append(True)
            return copies.get(node, node)

        def matched(vector: Nodes) -> Nodes:
            mixed = 0 < sum(map(varies.__getitem__, vector)) < len(vector)
            return tuple(map(in_lanes, vector)) if mixed else vector

        for node in order:
            if node in self.looped and len(args[node]) > 3:
                first = args[node][0]
                if graph.ops[node] in SUMS:
                    left, right = map(matched, halves(args[node]))
                    args[node] = (first, *left, *right)
                elif graph.ops[node] == "take":
                    args[node] = (first, *matched(args[node][1:]))
                else:
                    args[node] = matched(args[node])
            elif node in self.looped and graph.ops[node] not in SUMS:
                self.looped.remove(node)
            graph.order.append(node)

    def _group(self) -> tuple[list[list[int]], list[int], list[int]]:
        """Groups of alike nodes, each node's group, and each group's level."""
        ops, args, varies, looped = self.graph.ops, self.graph.args, self.varies, self.looped
        gradients = set(self.graph.outputs[1:])  # a sum over cases has its loss first
        # Groups 0 to 2 are the leaves: numbers, shared inputs and inputs per case.
        group = [0 if op == "number" else 1 + lanes for op, lanes in zip(ops, varies, strict=True)]
        members: list[list[int]] = [[], [], []]
        levels = [0, 0, 0]
        known: dict[object, int] = {}
        group_of, level_of = group.__getitem__, levels.__getitem__
        for node in self.graph.order:
            inputs = args[node]
            if node in looped:
                level = max(map(level_of, map(group_of, inputs)))
                if ops[node] != "dot" and ops[node] in SUMS and node in gradients:
                    level = _STAGE * _STAGE
                else:
                    # Everything waits for the next layer, so that copies of a layer stay in step.
                    level = (level // _STAGE + 1) * _STAGE if node in self.layers else level + 1
                key: tuple[object, ...] = (level, ops[node], varies[inputs[0]])
                key += (varies[inputs[len(inputs) // 2]], varies[inputs[-1]])
            else:
                key = (ops[node], varies[node], *map(group_of, inputs))
            number = known.get(key)
            if number is None:
                number = known[key] = len(members)
                members.append([node])
                levels.append(level if node in looped else max(map(level_of, key[2:])))  # type: ignore[arg-type]
            else:
                members[number].append(node)
            group[node] = number
        return members, group, levels

    def _order_groups(self, members: list[list[int]], group: list[int], levels: list[int]) -> None:
        # Within a level: reductions (turn 0), then loops (odd turns) and runs (even) by turns.
        args, turns = self.graph.args, [0] * len(members)
        slots = defaultdict(list)
        for number in range(3, len(members)):
            first, level, turn = members[number][0], levels[number], 0
            if first not in self.looped:
                wide = len(members[number]) >= self.wide
                turn = 1
                for a in args[first]:
                    if turns[group[a]] > turn and levels[group[a]] == level:
                        turn = turns[group[a]]
                turns[number] = turn = turn + (turn % 2 != wide)
            slots[level, turn].append(number)

        rank = [0] * len(args)
        for i, node in enumerate(self.graph.order):
            rank[node] = i
        self._ready = [-1] * len(members)  # the step after which each group is known
        self._readers: dict[int, int] = {}  # the latest loop that reads each group
        for (_, turn), numbers in sorted(slots.items()):
            if turn % 2:
                for number in numbers:
                    self._add_to_a_loop(members[number], number, group)
                continue
            if turn:
                nodes = sorted((n for g in numbers for n in members[g]), key=rank.__getitem__)
                self.steps += map(Run, chains.cut(self.graph, nodes))
            else:
                self.steps += (step for g in numbers for step in self._products(members[g]))
            for number in numbers:
                self._ready[number] = len(self.steps) - 1

    def _add_to_a_loop(self, nodes: list[int], number: int, group: list[int]) -> None:
        """Join a loop that makes or reads the same inputs, so that they stay in registers."""
        args = self.graph.args
        sources = [group[a] for a in args[nodes[0]]]
        earliest = max(self._ready[g] for g in sources)
        for index in (earliest, *[self._readers.get(g, -1) for g in sources]):
            step = self.steps[index] if index >= max(earliest, 0) else None
            if isinstance(step, Map) and len(step.rows) < 40 and self.wide > 1:
                inside = [i for i, g in enumerate(sources) if self._ready[g] == index]
                if row := self._aligned(nodes, step, inside):
                    break
        else:
            index, step, row = len(self.steps), Map([]), nodes
            self.steps.append(step)
        step.rows.append(row)
        step.turn.update(zip(row, range(len(row)), strict=True))
        self._ready[number] = index
        for i, source in enumerate(sources):
            column = {args[n][i]: turn for turn, n in enumerate(row)}
            if len(column) == len(row) and self._ready[source] != index:
                step.turn.update(column)
                self._readers[source] = index

    def _aligned(self, nodes: list[int], loop: Map, inside: list[int]) -> list[int] | None:
        """`nodes` in the loop's order, if each needs from the loop only what its own turn makes."""
        args, turn, first = self.graph.args, loop.turn, loop.rows[0]
        if len(nodes) != len(first) or self.varies[nodes[0]] != self.varies[first[0]]:
            return None
        every_turn = list(range(len(nodes)))
        for i in inside[:1] or range(len(args[nodes[0]])):
            row = sorted(nodes, key=lambda n: turn.get(args[n][i], -1))
            if all([turn.get(args[n][j]) for n in row] == every_turn for j in inside or [i]):
                return row
        return None

    def _products(self, nodes: list[int]) -> Iterator[Step]:
        """Split a group of reductions into matrix products and the rest."""
        ops, args, varies = self.graph.ops, self.graph.args, self.varies
        op, inputs = ops[nodes[0]], args[nodes[0]]
        lanes = varies[inputs[1]], varies[inputs[-1]]
        if op == "across":
            possible = lanes[0] == lanes[1] or (lanes[0] and all(len(args[n]) == 3 for n in nodes))
        else:
            possible = op == "dot" and not all(lanes) and (any(lanes) or not varies[inputs[0]])
        if not possible:
            yield Reductions(nodes)
            return
        rest, swap = [], op == "dot" and lanes[0]
        numbering: dict[Nodes, int] = {}
        partners: dict[Nodes, dict[int, int]] = defaultdict(dict)
        for node in nodes:
            left, right = halves(args[node])[:: -1 if swap else 1]
            column = numbering.setdefault(right, len(numbering))
            if partners[left].setdefault(column, node) != node:  # they differ in their bias alone
                rest.append(node)
        blocks = defaultdict(list)
        for left, row in partners.items():
            blocks[tuple(sorted(row))].append(left)
        rights = list(numbering)
        for columns, lefts in blocks.items():
            matrix = [[partners[left][c] for c in columns] for left in lefts]
            side = len(lefts) if varies[matrix[0][0]] else max(len(lefts), len(columns))
            size = len(lefts) * len(columns) * len(lefts[0])
            least = 48 if not any(lanes) else 4 if op == "across" and size == side else 24
            if side >= 4 and size >= least:
                yield Product(matrix, lefts, [rights[c] for c in columns])
            else:
                rest += (node for row_nodes in matrix for node in row_nodes)
        if rest:
            yield Reductions(rest)


def _is_spread(terms: Nodes, depth: Callable[[int], int]) -> bool:
    """Whether the terms of a sum appear one by one, along a chain."""
    return len({*map(depth, terms)}) > max(8, len(terms) // 8)
