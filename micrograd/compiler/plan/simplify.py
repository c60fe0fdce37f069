"""Reshape a graph so that its loops show. Each pass edits the graph in place."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...core.op import Trait, names_with
from ...tracing.flat import CONDITIONS, Graph, Nodes, halves

SMALL = 400  # a graph with no more edges than this is best as one straight run of code

# Ops that can make a nan or an inf from ordinary numbers: the ones that people guard with `where`.
_RISKY = names_with(Trait.PARTIAL)

Terms = list[tuple[int, int]]


def simplify(source: Graph, exact: bool) -> tuple[Graph, bool]:
    """A simplified copy, and whether any gates were dropped."""
    graph = source.copy()
    uses, gates_dropped = graph.prune(), False
    if "chain" in graph.ops:
        gates_dropped, uses = drop_gates(graph, exact or is_small(graph)), graph.prune()
    if gather_sums(graph, uses):
        uses = graph.prune()
    split_sums(graph, uses)
    if gates_dropped and "step" in graph.ops:
        reuse_relus(graph)
    return graph, gates_dropped


def is_small(graph: Graph) -> bool:
    return len(graph.order) <= SMALL and sum(len(graph.args[n]) for n in graph.order) <= SMALL


def drop_gates(graph: Graph, exact: bool) -> bool:
    """Turn gated sums of gradients into plain ones, which can become matrix products.

    Behind a closed gate one factor of each term is 0, so the plain sum is right unless the other is
    `inf` or `nan`. Then a `nan` comes out, and the caller runs the exact graph instead. Gates stay
    where that `nan` is likely, or could be swallowed by a comparison. Returns whether any went.
    """
    ops, args = graph.ops, graph.args
    risky: set[int] = set()
    compared: set[int] = set()
    for node in graph.order:
        op = ops[node]
        if op in _RISKY or (
            op != "where" and len(args[node]) < 4 and not risky.isdisjoint(args[node])
        ):
            risky.add(node)
    for node in reversed(graph.order):
        if node in compared or ops[node] in CONDITIONS or ops[node] in ("floor", "nearest"):
            compared.update(args[node])

    dropped, zero, one = False, graph.number(-0.0), graph.number(1.0)
    order, graph.order = graph.order, []
    for node in order:
        if ops[node] == "chain":
            count = len(args[node]) // 3
            factors = args[node][count:]
            if not (
                exact or node in compared or (count <= 3 and not risky.isdisjoint(factors[count:]))
            ):
                dropped = True
                ops[node], args[node] = (
                    ("multiply", factors) if count == 1 else ("dot", (zero, *factors))
                )
            elif count > 3:
                terms = [graph.add("chain", args[node][i::count]) for i in range(count)]
                ops[node], args[node] = "dot", (zero, *terms, *[one] * count)
        graph.order.append(node)
    return dropped


def gather_sums(graph: Graph, uses: list[int]) -> bool:
    """Turn `b + w0 * x0 + w1 * x1 + ...` into one `dot`: a hand-written neuron is then ours.

    Returns whether any were found.
    """
    ops, args, one = graph.ops, graph.args, graph.number(1.0)
    absorbed: set[int] = set()
    for node in reversed(graph.order):
        op = ops[node]
        if op == "total":
            spine, bias, addends = [node], graph.number(0.0), list(args[node])
        elif op == "add" and node not in absorbed:
            spine, addends = [node], []
            while True:
                bias, addend = args[spine[-1]]
                addends.append(addend)
                if ops[bias] != "add" or uses[bias] > 1:
                    break
                spine.append(bias)
            if ops[bias] == "multiply" and len(addends) > 1:
                bias, addends = graph.number(-0.0), [*addends, bias]  # -0.0 + x is x, always
            if len(addends) < 2 or ops[addends[0]] != ops[addends[1]] == "multiply":
                continue  # in sum(products) + b, the b stays out of the matrix product
            addends.reverse()
        else:
            if op in ("any_of", "peak"):
                ops[node] = "peak" if len(args[node]) > 1 else "identity"
            continue
        terms = [args[a] if ops[a] == "multiply" and uses[a] < 4 else (a, one) for a in addends]
        ops[node], args[node] = "dot", _dot_args(bias, terms)  # type: ignore[arg-type]
        absorbed.update(spine)
    return bool(absorbed)


def split_sums(graph: Graph, uses: list[int]) -> None:
    """Part the terms of a sum that belong to a matrix product from the few that are its own.

    In `x + layer(x)`, the gradient of each x is a row of a matrix product plus one more term.
    """
    ops, args = graph.ops, graph.args
    long = [n for n in graph.order if ops[n] == "dot" and len(args[n]) > 10]
    sharing = Counter(vector for n in long for vector in halves(args[n]))
    odd = {n for n in long if max(map(sharing.__getitem__, halves(args[n]))) < 4}
    if not odd:
        return
    order, graph.order = graph.order, []
    for node in order:
        if node in odd:
            matrix: Terms = []
            own: Terms = []
            for a, b in zip(*halves(args[node]), strict=True):
                weighted = (uses[a] >= 4 and ops[b] == "input") or (
                    uses[b] >= 4 and ops[a] == "input"
                )
                (matrix if weighted else own).append((a, b))
            if 0 < len(own) <= len(matrix):
                args[node] = _dot_args(graph.add("dot", _dot_args(args[node][0], matrix)), own)
        graph.order.append(node)


def reuse_relus(graph: Graph) -> None:
    """A ReLU's slope can be told from its result, so no other number need be kept for it."""
    ops, args = graph.ops, graph.args
    relus: dict[Nodes, int] = {}
    for node in graph.order:
        if ops[node] == "relu":
            relus[args[node]] = node
        elif ops[node] == "multiply":
            gradient, slope = args[node]
            if ops[slope] == "step" and args[slope] in relus:
                ops[node], args[node] = "a*step(b)", (gradient, relus[args[slope]])
    graph.prune()


def sum_over_cases(graph: Graph, per_case: Sequence[int]) -> None:
    """Replace each output by its sum over the cases of a batch: an "across" node.

    Its inputs are those of a `dot`, so the sum of gradient x input over cases, for all weights of a
    layer, is found as a matrix product like any other.
    """
    ops, args = graph.ops, graph.args
    zero, one = graph.number(0.0), graph.number(1.0)
    uses, varies = graph.prune(), graph.spread_from(per_case)

    def across(node: int, depth: int) -> int:
        terms: Terms = [(node, one)]
        if uses[node] == 1 and depth < 4:
            if ops[node] == "multiply":
                terms = [args[node]]  # type: ignore[list-item]
            elif ops[node] == "dot" and graph.numbers.get(args[node][0]) == 0:
                terms = list(zip(*halves(args[node]), strict=True))
        # A factor that is the same for all cases moves out of the sum, where it is applied once.
        inside: Terms = []
        outside: Terms = []
        for a, b in terms:
            a, b = (b, a) if varies[b] and not varies[a] else (a, b)
            if varies[a] and not varies[b] and b != one:
                outside.append((across(a, depth + 1), b))
            else:
                inside.append((a, b))
        total = graph.node("across", *_dot_args(zero, inside)) if inside else zero
        return graph.node("dot", *_dot_args(total, outside)) if outside else total

    graph.outputs = [node if node == zero else across(node, 0) for node in graph.outputs]
    # Each output needs a place of its own in the block of results.
    uses = graph.prune()
    graph.outputs = [
        n if ops[n] == "across" and uses[n] == 1 else graph.add("result", (zero, n, one))
        for n in graph.outputs
    ]
    _face_one_way(graph, [n for n in graph.outputs if len(args[n]) > 3])


def _face_one_way(graph: Graph, sums: list[int]) -> None:
    """Swap factors so that those which belong to a matrix's rows are all on the left.

    A weight that is used forwards and transposed has terms of both kinds. Two factors belong to the
    same row if they meet in other sums too.
    """
    appearances: dict[int, set[int]] = defaultdict(set)
    for node in sums:
        for factor in graph.args[node][1:]:
            appearances[factor].add(node)

    @functools.cache
    def together(a: int, b: int) -> bool:
        return len(appearances[a] & appearances[b]) > 1

    for node in sums:
        terms = list(zip(*halves(graph.args[node]), strict=True))
        first = terms[0][0]
        terms = [
            (a, b) if together(a, first) or not together(b, first) else (b, a) for a, b in terms
        ]
        graph.args[node] = _dot_args(graph.args[node][0], terms)


def _dot_args(bias: int, terms: Terms) -> Nodes:
    if len(terms) == 1:
        return (bias, *terms[0])
    lefts, rights = zip(*terms, strict=True)
    return (bias, *lefts, *rights)
