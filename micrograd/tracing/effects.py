"""Reading and setting `.data` and `.grad`, as things that a program does at each call.

A trace changes no Value. It notes what each would hold, as a node. The program reads the old
numbers before it runs, and writes the new ones only when it has succeeded.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import is_not
from typing import Any, NamedTuple

from ..core import graph, lists, switches
from ..core.clock import now
from ..core.node import apply, apply_to_one
from ..core.op import Op
from ..core.reals import real
from ..engine import Value
from . import backward
from .conditions import both, select
from .flow.loops import Loops
from .flow.plan import Site
from .flow.unknowns import read
from .steps import Array, Step
from .updates import Updates, refuse_in_a_loop
from .writes import Writes

HELD = Op("held", lambda: 0.0, lambda out: (), arity=0)
"""The op of a number that a program finds when it is called, such as the `grad` of a weight."""

_EACH = Site("", 0, 0, has_jumps=False)  # stands for the loops of `Effects.each`


class Nothing(NamedTuple):
    """The result of a step that returns None."""


class Store(NamedTuple):
    """Where numbers are kept between calls: the "data" or "grad" of Values, or a "state"."""

    kind: str
    holders: Any  # the Values, or the owner of the state
    size: int


class State(NamedTuple):
    """Numbers that are no Values, such as an optimiser's. `owner` reads them, and writes them."""

    owner: Any
    first: list[Value]
    present: list[Any]


class Effects:
    """Of one run of the function. Values are known by their births."""

    def __init__(self, loops: Loops, arguments: Sequence[Value], ready: float) -> None:
        self.loops, self.flow, self.ready = loops, loops.flow, ready
        self.arguments = set(map(graph.birth, arguments))
        self.writes = Writes()
        self.flow.recorder.changed = self.writes.by_birth
        self.start_again()

    def start_again(self) -> None:
        self.began = now()  # a Value that is older outlives the call
        self.writes.clear()
        self.first_grads: dict[float, tuple[Value, Value]] = {}
        self.grads: dict[float, tuple[Value, Any]] = {}
        self.states: dict[int, State] = {}
        self.loops.updates.clear()
        self.numbers: set[float] = set()  # the nodes that stand for a `data`, and so are no leaves
        self.passes: list[backward.Pass] = []
        self.updates = Updates(self, self.loops.tables)
        self.loops.after_rolling = self.updates.finish

    def involved(self) -> list[Any]:
        """Each Value that is set, and each number that anything is set to."""
        pairs = [*[write[1:] for write in self.writes.in_order], *self.grads.values()]
        return [x for part in (*pairs, *[s.present for s in self.states.values()]) for x in part]

    def stores_to_read(self, nodes: Sequence[Value]) -> tuple[list[Store], list[Value]]:
        """What a program needs besides its arguments and `data`, and the nodes for that."""
        needed = {v._born for v in nodes if v._operation is HELD} if self.first_grads else ()
        grads = [pair for pair in self.first_grads.values() if pair[1]._born in needed]
        return _stores({"grad": grads}, [(s.owner, s.first) for s in self.states.values()])

    def stores_to_write(self) -> tuple[list[Store], list[Any]]:
        fields: dict[str, list[Any]] = {
            "data": [ws[-1][1:] for ws in self.writes.by_birth.values()],
            "grad": list(self.grads.values()),
        }
        lasting = {k: [p for p in pairs if p[0]._born < self.began] for k, pairs in fields.items()}
        states = [s for s in self.states.values() if any(map(is_not, s.first, s.present))]
        return _stores(lasting, [(s.owner, s.present) for s in states])

    def made_and_set(self) -> list[Value]:
        """These must not outlive the trace, as each call would have made new ones."""
        targets = [*[w.target for w in self.writes.in_order], *[v for v, _ in self.grads.values()]]
        return [v for v in targets if v._born > self.began]

    def is_leaf(self, v: Value) -> bool:
        if v._operation is switches.detached:
            return v._born not in self.numbers
        return (v._operation is None or v._born < self.ready) and v._born not in self.arguments

    def is_weight(self, v: Value) -> bool:
        return graph.is_variable(v) and v._born < self.began and v._born not in self.arguments

    def is_in_a_loop(self) -> bool:
        return len(self.flow.recorder.blocks) > 1

    def get(self, node: Value, name: str) -> Any:
        """`node.data` or `node.grad`, which has no gradient behind it."""
        number = self.updates.read(node, name) if self.is_in_a_loop() else None
        if number is None and (picked := self._picked(node)):  # as they are now, after any write
            index, *weights = picked
            numbers = weights if name == "data" else map(self.leaf_grad, weights)
            number = lists.lookup(index, *numbers)
        elif number is None and name == "grad":
            number = self.leaf_grad(node) if self.is_leaf(node) else backward.inner_grad(self, node)
        return self._as_number(node if number is None else number)

    def _as_number(self, x: Any) -> Any:
        if isinstance(x, Value):
            self.numbers.add((x := apply_to_one(switches.detached, x))._born)
        return x

    def set(self, target: Value, name: str, number: Any) -> None:
        number = read(number)
        if not isinstance(number, Value):
            number = real(number, name)
        elif number._operation is None:
            number = self._as_number(number)
        self.loops.writes += 1
        if self.is_in_a_loop():
            self.updates.write(target, name, number)
        elif self.is_leaf(target):
            self.put_if(self.flow.mask, target, name, number)
        elif picked := self._picked(target):
            for i, weight in enumerate(picked[1:]):
                self.put_if(both(self.flow.mask, picked[0] == i), weight, name, number)
        else:
            backward.refuse_inner(f"sets the .{name}")

    def _picked(self, node: Value) -> Sequence[Value]:
        """The index and the weights, if the node is `weights[index]`. Eagerly it is one of them."""
        is_item = node._operation is lists.lookup and node._born not in self.numbers
        is_picked = is_item and not self.is_in_a_loop()
        return node._inputs if is_picked and all(map(self.is_weight, node._inputs[1:])) else ()

    def put_if(self, truth: Any, target: Value, name: str, number: Any) -> None:
        if truth is not True:
            number = select(truth, number, self.get(target, name))
        self.put(target, name, number)

    def put(self, target: Value, name: str, number: Any) -> None:
        if name == "grad":
            self.grads[target._born] = target, number
        else:
            self.writes.add(target, number)
            self.loops.indexer.start_again()  # its copies of lists may hold the old number

    def leaf_grad(self, leaf: Value) -> Any:
        if found := self.grads.get(leaf._born) or self.first_grads.get(leaf._born):
            return found[1]
        if leaf._born > self.began:
            return leaf._gradient
        return self.first_grads.setdefault(leaf._born, (leaf, apply(HELD, ())))[1]

    def state(self, owner: Any) -> list[Any]:
        """`owner._state()` as it stands. The program hands the last of it to `owner._set_state`."""
        if id(owner) not in self.states:
            first = [apply(HELD, ()) for _ in owner._state()]
            self.states[id(owner)] = State(owner, first, list(first))
        return self.states[id(owner)].present

    def set_state(self, owner: Any, start: int, numbers: Sequence[Any]) -> None:
        if self.is_in_a_loop():
            refuse_in_a_loop()
        present, mask = self.state(owner), self.flow.mask
        for i, number in enumerate(numbers, start):
            present[i] = select(mask, number, present[i])

    def each(self, rule: Callable[..., Sequence[Any]], *columns: Sequence[Any]) -> list[Any]:
        """`zip(*map(rule, *columns))`, with the rule traced only once if the columns are long."""
        recorder, plan, count = self.flow.recorder, self.loops.plan, len(columns[0])
        if count < 400 or not plan.can_roll or _EACH in plan.unrolled or self.is_in_a_loop():
            return list(zip(*map(rule, *columns), strict=True))
        self.loops.updates.add(_EACH)
        given = [recorder.fixed(column) for column in columns]
        with recorder.inside(body := list[Step]()):
            turn = recorder.source((0, count - 1))
            results = [(Array(count), x) for x in rule(*[recorder.load(a, turn) for a in given])]
            for array, number in results:
                recorder.store(array, number, turn)
        recorder.add(Step("loop", None, [count], [turn], body))
        return [recorder.read(array) for array, _ in results]


def _stores(fields: dict[str, list[Any]], states: list[Any]) -> tuple[list[Store], list[Any]]:
    """From pairs of a Value and a number, and pairs of an owner and its numbers."""
    stores = [Store(k, [v for v, _ in pairs], len(pairs)) for k, pairs in fields.items() if pairs]
    stores += [Store("state", owner, len(numbers)) for owner, numbers in states]
    numbers = [x for pairs in fields.values() for _, x in pairs]
    return stores, numbers + [x for _, own in states for x in own]
