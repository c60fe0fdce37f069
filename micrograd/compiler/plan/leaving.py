"""Work that only the code after a loop needs is done there, once, and not on every turn.

In `while True: ... if done: return cos(x)`, each row of a `map` leaves on a turn of its own, so the
cosine would be taken on most turns. The loop keeps `x` instead.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ...tracing.flat import Graph
from ...tracing.steps import Array, Step, each_step, reachable
from ..codegen.maths import cost


def after_loops(graph: Graph, steps: list[Step]) -> list[Step]:
    moved: list[Step] = []
    for step in steps:
        is_loop = step.kind == "loop"
        moved += _split(graph, step, after_loops(graph, step.body)) if is_loop else [step]
    return moved


def _split(graph: Graph, loop: Step, body: list[Step]) -> list[Step]:
    """The loop, and the steps that finish its work."""
    uses = Counter(step.array for step in each_step([replace(loop, body=body)]))
    unread = [s for s in body if s.kind == "store" and s.array.size == 1 == uses[s.array]]
    after: list[Step] = []
    for mask in dict.fromkeys(step.operands[2] for step in unread):
        stores = [step for step in unread if step.operands[2] == mask]
        rest = [step for step in body if step not in stores]
        own, kept = _work_of(graph, stores, mask, replace(loop, body=rest))
        if cost((graph.ops[n], graph.args[n]) for n in own) < 10 + 3 * len(kept):
            continue
        zero, one, was_set = graph.number(0.0), graph.number(1.0), Array(1)
        body, copies = [*rest, Step("store", was_set, [zero, one, mask])], {}
        after.append(Step("load", was_set, [zero], [flag := graph.add("source")]))
        is_due = graph.add("component", (flag, zero))  # one flag, even if the mask has directions
        for node in kept:
            body.append(Step("store", cell := Array(1), [zero, node, mask]))
            copies[node] = graph.add("source")
            after.append(Step("load", cell, [zero], [copies[node]]))
        for node in own:
            args = tuple(copies.get(a, a) for a in graph.args[node])
            copies[node] = graph.add(graph.ops[node], args)
        for step in stores:
            number = copies.get(step.operands[1], step.operands[1])
            after.append(Step("store", step.array, [zero, number, is_due]))
        after.append(Step("fill", was_set))  # for the next time that the loop runs
    return [replace(loop, body=body), *after]


def _work_of(
    graph: Graph, stores: list[Step], mask: int, rest: Step
) -> tuple[list[int], list[int]]:
    """The nodes that change by turn and only the stores need, and those that they start from."""
    steps, numbers = list(each_step([rest])), [step.operands[1] for step in stores]
    needed = reachable([mask, *[n for s in steps for n in s.operands]], graph.args.__getitem__)
    behind = sorted(reachable(numbers, graph.args.__getitem__))
    changing = {node for step in steps for node in step.results} - graph.numbers.keys()
    for node in behind:
        if not changing.isdisjoint(graph.args[node]):
            changing.add(node)
    own = [n for n in behind if n in changing and n not in needed and graph.args[n]]
    starts = {a for node in own for a in graph.args[node]}.union(numbers)
    return own, sorted(starts.intersection(changing).difference(own))
