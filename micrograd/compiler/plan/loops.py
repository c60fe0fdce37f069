"""Get a program with loops ready to be written out: simplify it, and drop what no result needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...core.op import TABLE
from ...tracing.capture import Traced
from ...tracing.flat import CONDITIONS, Graph, halves
from ...tracing.steps import WRITES, Array, Step, each_step, reachable
from .leaving import after_loops


def lowered(traced: Traced, exact: bool) -> tuple[Graph, list[Step], bool]:
    """A graph of small ops, its steps, and whether the flags of its gradients were dropped.

    Without flags every gradient counts as having arrived. One that has not is 0, so that is right
    unless its slope is `inf` or `nan`. Then a `nan` comes out, and the exact program runs instead.
    """
    old, steps = traced.graph, list(each_step(traced.steps))
    flags = {n for s in steps if s.array and s.array.is_flag for n in s.results}
    flags |= {n for n in old.order if old.ops[n] == "is_moved"}
    if exact or _could_mislead(old, traced.steps, flags):
        flags = set()
    new = _Lowering()
    new.add("unused")  # so that no node is 0, and false
    place = {node: new.input() for node in old.inputs}
    for node, (op, args) in enumerate(zip(old.ops, old.args, strict=True)):
        if op == "unused":
            continue
        if node in flags or node in old.numbers:
            place[node] = new.number(old.numbers.get(node, 1.0))
        elif flags and op == "divide":
            place[node] = new.quick_quotient(place[args[0]], place[args[1]])
        elif node not in place:
            place[node] = new.lower(op, [place[a] for a in args])
    new.outputs = [place[node] for node in old.outputs]
    kept = _needed(new, [step.mapped(place.__getitem__) for step in traced.steps])
    return new, after_loops(new, kept), bool(flags)


class _Lowering(Graph):
    def lower(self, op: str, args: list[int]) -> int:
        known = list(map(self.numbers.get, args))
        if op == "source":
            return self.add(op)
        if op == "is_moved":
            return self.node("not_equal", args[0], self.number(0.0))
        if op in ("direction_of", "component"):
            return args[0] if op == "component" and known[0] is not None else self._new(op, *args)
        if op == "dot":
            return self._sum(args[0], zip(*halves(tuple(args)), strict=True))
        if op == "total":
            return self._sum(self.number(0.0), [(a, self.number(1.0)) for a in args])
        if op == "chain":
            return self._chain([args[i :: len(args) // 3] for i in range(len(args) // 3)])
        if op in ("any_of", "all_of") and any(x is not None for x in known):
            if any(x is not None and bool(x) == (op == "any_of") for x in known):
                return self.number(float(op == "any_of"))
            args = [a for a, x in zip(args, known, strict=True) if x is None]
            if len(args) < 2:
                return (
                    self.node("not_equal", *args, self.number(0.0))
                    if args
                    else self.number(op == "all_of")
                )
        if op == "where" and args[1] == args[2]:
            return args[1]
        if op == "where" and known[1:] == [1, 0] and self.ops[args[0]] in CONDITIONS:
            return args[0]
        return self.node(op, *args)

    def quick_quotient(self, a: int, b: int) -> int:
        """The two slopes of a quotient, 1 / b and -out / b, share one division."""
        inverse = self._nodes["divide"].get((self.number(1.0), b))
        out = self.args[a][0] if self.ops[a] == "negative" else a
        is_slope = out != a and self.ops[out] == "divide" and self.args[out][1] == b
        return (
            self.node("multiply", a, inverse) if inverse and is_slope else self.node("divide", a, b)
        )

    def _new(self, op: str, *args: int) -> int:
        if args not in self._nodes[op]:
            self._nodes[op][args] = self.add(op, args)
        return self._nodes[op][args]

    def _sum(self, total: int, terms: Iterable[Sequence[int]]) -> int:
        for a, b in terms:
            factors = {self.numbers.get(a), self.numbers.get(b)}
            if repr(self.numbers.get(total)) == "-0.0":
                total = self.node("multiply", a, b)
            elif 1 in factors or None not in factors:
                total = self.node("add", total, self.node("multiply", a, b))
            else:
                total = self._new("a*b+c", a, b, total)
        return total

    def _chain(self, terms: list[list[int]]) -> int:
        by_flag: dict[Any, list[tuple[int, int]]] = defaultdict(list)
        for flag, a, b in terms:
            if self.numbers.get(flag) != 0:
                by_flag[None if flag in self.numbers else flag].append((a, b))
        nothing, zero, one = self.number(-0.0), self.number(0.0), self.number(1.0)
        total = self._sum(nothing, by_flag.pop(None, []))
        gated = [
            self.node("where", flag, self._sum(nothing, own), zero) for flag, own in by_flag.items()
        ]
        return self._sum(total, [(term, one) for term in gated])


def spread(
    graph: Graph,
    steps: Iterable[Step],
    seeds: Iterable[int | Array],
    passes: Callable[[int], bool] = lambda node: True,
) -> set[int | Array]:
    """The nodes and the arrays that the seeds flow into."""
    onward: dict[int | Array, list[int | Array]] = defaultdict(list)
    for node in filter(passes, graph.order):
        for a in graph.args[node]:
            onward[a].append(node)
    for step in each_step(steps):
        if step.kind in WRITES:
            for a in step.operands:
                onward[a].append(step.array)
        elif step.kind in ("load", "read"):
            for source in (step.array, *step.operands):
                onward[source] += step.results
    return reachable(seeds, lambda thing: onward.get(thing, ()))


def _could_mislead(graph: Graph, steps: list[Step], flags: set[int]) -> bool:
    """Whether a false `nan` could reach a comparison, which would hide it."""
    if not flags:
        return False
    ops, args = graph.ops, graph.args
    flagged = spread(graph, (), flags, lambda node: ops[node] != "chain")
    sums = [n for n in graph.order if ops[n] == "chain" and not flagged.isdisjoint(args[n])]
    doubtful = spread(graph, steps, sums)
    return any(ops[n] in TABLE and TABLE[ops[n]].is_flat and n in doubtful for n in graph.order)


def _needed(graph: Graph, steps: list[Step]) -> list[Step]:
    """The steps that an output or a check depends on."""
    needs: dict[object, list[object]] = defaultdict(list)
    waiting: list[object] = list(graph.outputs)

    def visit(block: list[Step], loop: Step | None) -> None:
        for step in block:
            needs[step] += [loop, *step.operands]
            if step.kind in WRITES:
                if step.kind not in ("store", "add") or graph.numbers.get(step.operands[2]) != 0:
                    needs[step.array].append(step)
            elif step.kind == "check":
                waiting.extend([step] if graph.numbers.get(step.operands[0]) != 0 else [])
            else:
                needs[step].append(step.array)
                for node in step.results:
                    needs[node] += [] if node in graph.numbers else [step]
            visit(step.body, step)

    visit(steps, None)
    live = reachable(
        waiting, lambda x: (*needs.get(x, ()), *(graph.args[x] if type(x) is int else ()))
    )
    graph.order = [node for node in graph.order if node in live]

    def kept(block: list[Step]) -> list[Step]:
        return [replace(step, body=kept(step.body)) for step in block if step in live]

    return kept(steps)
