"""A graph as flat lists, where a node is an int. It is cheap to copy, to walk and to pickle."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..core import switches
from ..core.op import TABLE, Op, Trait, names_with

Nodes = tuple[int, ...]

CONDITIONS = names_with(Trait.COMPARISON)


class Graph:
    """`ops[n]` names an op of the table, or is "input" or "number". `args[n]` are its inputs."""

    def __init__(self) -> None:
        self.ops: list[str] = []
        self.args: list[Nodes] = []
        self.numbers: dict[int, float] = {}
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self.order: list[int] = []  # every node but inputs and numbers, each after its own inputs
        self.custom: dict[str, Op] = {}  # blocks, and users' ops if it stays differentiable
        self._known: dict[object, int] = {}  # numbers
        self._nodes: dict[str, dict[Nodes, int]] = defaultdict(dict)  # by op and inputs

    def copy(self) -> Graph:
        twin = Graph()
        for name in ("ops", "args", "numbers", "inputs", "outputs", "order", "custom"):
            setattr(twin, name, getattr(self, name).copy())
        twin._known = {_key(x): node for node, x in self.numbers.items()}
        return twin

    def name_of(self, op: Op) -> str:
        if TABLE.get(op.name) is op:
            return op.name
        self.custom[name := f"{op.name} #{id(op)}"] = op
        return name

    def op(self, node: int) -> Op:
        name = self.ops[node]
        return switches.item if name == "item" else self.custom.get(name) or TABLE[name]

    def add(self, op: str, args: Nodes = ()) -> int:
        """A new node, exactly as given."""
        node = len(self.ops)
        self.ops.append(op)
        self.args.append(args)
        if args:
            self.order.append(node)
        return node

    def input(self) -> int:
        self.inputs.append(self.add("input"))
        return self.inputs[-1]

    def number(self, x: float) -> int:
        node = self._known.get(key := _key(x))
        if node is None:
            node = self._known[key] = self.add("number")
            self.numbers[node] = x
        return node

    def node(self, op: str, *args: int) -> int:
        """A node for `op(*args)`: one that exists already, or a simpler one, or else a new one."""
        known = self._nodes[op]
        node = known.get(args)
        if node is None:
            if len(args) == 1 and op in ("dot", "peak"):
                node = args[0]
            elif not args or not self.numbers.keys().isdisjoint(args):
                node = self._fold(op, args)
            node = known[args] = self.add(op, args) if node is None else node
        return node

    def _fold(self, op: str, args: Nodes) -> int | None:
        """Use what is known of constants. No rule changes a `nan`, an `inf` or a zero's sign."""
        known = list(map(self.numbers.get, args))
        if None not in known:
            return self.number(float(TABLE[op](*known)))  # type: ignore[arg-type]
        first, last = known[0], known[-1]
        if op == "multiply" or (
            op == "all_of" and not CONDITIONS.isdisjoint(self.ops[a] for a in args)
        ):
            return args[1] if first == 1 else args[0] if last == 1 else None
        if op == "divide" and last and _has_exact_reciprocal(last):
            return self.node("multiply", args[0], self.number(1 / last))
        if op == "where" and first is not None:
            return args[1] if first else args[2]
        if op == "take" and first is not None:
            return args[1 + int(first)]
        if op == "not_equal" and last == 0 and self.ops[args[0]] in CONDITIONS:
            return args[0]
        if op in ("power", "fixed_power") and last is not None:
            return self._power(args[0], last)
        return None

    def _power(self, x: int, exponent: float) -> int | None:
        if exponent % 0.5 or abs(exponent) > 16:
            return None
        if exponent in (0, 1):
            return x if exponent else self.number(1.0)
        if exponent % 1:  # pow counts -0 as 0 and -inf as inf, where sqrt does not
            far = self.node("equal", x, self.number(-math.inf))
            unsigned = self.node("add", x, self.number(0.0))
            x = self.node("where", far, self.number(math.inf), unsigned)
            return self._power(self.node("sqrt", x), 2 * exponent)
        if exponent < 0:
            return self._power(self.node("divide", self.number(1.0), x), -exponent)
        half = self.node("power", x, self.number(exponent // 2))
        square = self.node("multiply", half, half)
        return self.node("multiply", square, x) if exponent % 2 else square

    def prune(self) -> list[int]:
        """Drop from `order` what no output needs. Returns how often each node is used."""
        uses, args, live = [0] * len(self.ops), self.args, []
        for node in self.outputs:
            uses[node] += 1
        for node in reversed(self.order):
            if uses[node]:
                live.append(node)
                for a in args[node]:
                    uses[a] += 1
        self.order = live[::-1]
        return uses

    def spread_from(self, sources: Sequence[int]) -> list[bool]:
        """For each node, whether it depends on one of `sources`."""
        reached = [False] * len(self.ops)
        for node in sources:
            reached[node] = True
        if sources:
            at = reached.__getitem__
            for node in self.order:
                reached[node] = self.ops[node] != "across" and any(map(at, self.args[node]))
        return reached

    def evaluate(
        self,
        inputs: Iterable[Any],
        apply: Callable[..., Any] = lambda op, *xs: (
            op.forward(*xs) if op.is_block or op is switches.item else op(*xs)
        ),
        number: Callable[[float], Any] = float,
    ) -> list[Any]:
        """Replay the graph on numbers, on Values, or on whatever `apply` and `number` make."""
        known = {node: number(x) for node, x in self.numbers.items()}
        known.update(zip(self.inputs, inputs, strict=True))
        for node in self.order:
            known[node] = apply(self.op(node), *[known[a] for a in self.args[node]])
        return list(map(known.get, self.outputs))


def halves(args: Nodes) -> tuple[Nodes, Nodes]:
    """The two vectors of a sum of products, whose first input is its bias."""
    middle = len(args) // 2 + 1
    return args[1:middle], args[middle:]


def _has_exact_reciprocal(x: float) -> bool:
    return abs(math.frexp(x)[0]) == 0.5 and 1e-300 < abs(x) < 1e300


def _key(x: float) -> object:
    return x if x and x == x else repr(x)  # 0.0 == -0.0 and nan != nan would both mislead a dict
