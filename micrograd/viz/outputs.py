"""What a picture may be asked for: a Value, a node of a learner's own engine, or a list of them."""

from __future__ import annotations

from typing import Any

from ..core import graph
from ..core.reals import is_a
from ..engine import Value
from ..nonfinite import check_root
from .foreign import Twins, is_foreign
from .modules import CallTree


class Outputs:
    """`values` are the outputs, as our own Values, and `nodes` their graph, inputs first."""

    def __init__(self, root: Any) -> None:
        given = _flatten(root)
        if not given:
            raise ValueError("The list of outputs is empty. Pass a Value, or a list of Values.")
        self.are_foreign = all(map(is_foreign, given))
        if not self.are_foreign:
            if any(map(is_foreign, given)):
                raise TypeError(
                    "The outputs come from two engines. Draw each engine's by themselves."
                )
            for output in given:
                check_root(output)
        self.twins = Twins(given if self.are_foreign else ())
        self.values: list[Value] = list(map(self.ours, given))
        self.nodes = graph.walk(self.values)
        self.tree = CallTree(self.nodes)

    def ours(self, node: Any) -> Any:
        """The Value that stands for a node of the graph."""
        return self.twins.of.get(id(node), node)


def _flatten(root: Any) -> list[Any]:
    if is_a(root, "numpy", "ndarray"):
        return list(root.flat)
    if isinstance(root, (list, tuple)):
        return [output for item in root for output in _flatten(item)]
    return [root]
