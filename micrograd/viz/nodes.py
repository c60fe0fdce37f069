"""A node as pictures know it, and what it is called there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .. import ops
from ..engine import Value
from .modules import Call, Module, as_python
from .text import applied, constant

SMALL_DOT = 6  # a dot of up to this many terms is shown as its products and their sum
SYMBOLS = {"*": "×", "-": "−"}


@dataclass(eq=False, slots=True)
class Node:
    source: Value | None  # None for a product inside a dot
    kind: str  # "op", "input", "weight" or "constant"
    op: str
    value: float
    call: Call | None
    inputs: Sequence[Node] = ()
    slopes: Sequence[float | None] = ()  # None where nothing passes back
    grad: float | None = None  # None if no gradient arrives
    rule: ops.Op | None = None  # what computes it from `inputs`
    index: int = 0  # in the order of the forward pass
    name: str = ""
    owner: Module | None = None  # of a weight
    symbol: str = ""  # of a weight, among all the network's: w5[0] is w[0] of unit 5
    case: int | None = None  # if it belongs to one case of a batch
    shared: bool = False  # whether its gradient is a sum over the cases
    changed: str = ""  # how its data differs from `value`
    other_passes: str = ""  # how its stored grad differs from `grad`
    opaque: bool = False  # made by hand with no _backward, so its slopes are unknown
    is_read_as_two: bool = False  # its data was set between two uses
    is_root: bool = False
    faulty: bool = False  # where a nan or inf began

    def links(self) -> list[tuple[int, int, float]]:
        return [(k, self.inputs[k].index, s) for k, s in enumerate(self.slopes) if s is not None]

    def flow(self, position: int) -> float | None:
        """What passes back to an input: incoming gradient × local derivative, or nothing."""
        slope = self.slopes[position]
        return None if self.grad is None or slope is None else self.grad * slope

    @property
    def in_unit(self) -> bool:
        """Whether it was made by a neuron that has a number."""
        return bool(self.call and self.call.module.unit)

    @property
    def is_wide(self) -> bool:
        return len(self.inputs) > 2 * SMALL_DOT + 1

    @property
    def title(self) -> str:
        return title([self])

    @property
    def path(self) -> str:
        """The title, after the place in the model. For a weight, that is how Python reaches it."""
        if self.owner:
            assert self.source is not None
            own = as_python(self.owner.weights.get(self.source, self.name))
            return f"{self.owner.path}.{own}" + ("" if own == self.name else f" › {self.name}")
        return f"{self.call.module.path} › {self.title}" if self.call else self.title


def title(nodes: Sequence[Node]) -> str:
    """The name and the op of like nodes, with the op's inputs too where they have short names."""
    op, inputs, name = nodes[0].op, nodes[0].inputs, _common([node.name for node in nodes])
    if not op:
        return name or ("leaf" if nodes[0].kind == "input" else nodes[0].kind)
    names = ["…"]
    if len(inputs) <= 2:
        names = [
            _common([constant(v.value) if v.kind == "constant" else v.name for v in column])
            for column in zip(*(node.inputs for node in nodes), strict=True)
        ]
        names = [short if 0 < len(short) <= 8 else "…" for short in names]
    formula = "sum" if op == "+" and len(inputs) > 2 else applied(op, names) if names else op
    if name:  # a label such as x1*w1 is the formula already
        is_formula = name.startswith(f"{op}(") or any(SYMBOLS.get(c, c) == op for c in name)
        return name if is_formula else f"{name} = {formula}"
    if op == "×" and names == ["…", "…"] and inputs[0] is inputs[1]:
        return "square"
    return (
        formula if "…" not in names or (op in ("**", "−", "/", "%") and set(names) != {"…"}) else op
    )


def _common(names: Sequence[str]) -> str:
    return names[0] if len(set(names)) == 1 else ""
