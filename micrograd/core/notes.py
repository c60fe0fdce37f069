"""Which module call made which nodes, so that pictures can fold a network into its layers.

A call leaves a note on its outputs only. Its nodes are those behind the outputs that were born
after the call began.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from .reals import Node, is_a

if TYPE_CHECKING:
    from ..engine import Value


class Note(NamedTuple):
    module: Any  # the module itself, or a `Departed`
    began: float  # unique to the call


class Departed(NamedTuple):
    """Stands for a module in a copied graph, which does not drag its modules along."""

    kind: str
    identity: int


def note(output: Any, module: object, began: float) -> None:
    """Record that `output`, a Value or a container of Values, came out of a call of `module`."""
    if isinstance(output, Node):
        node: Any = output
        if node._born > began:
            node._notes = (module, began, *getattr(node, "_notes", ()))
    elif isinstance(output, dict):
        note(list(output.values()), module, began)
    elif isinstance(output, (list, tuple)):
        for item in output:
            note(item, module, began)
    elif is_a(output, "numpy", "ndarray") and output.dtype == object:
        note(output.tolist(), module, began)


def returned(node: Value) -> list[Note]:
    """The calls that returned this node, outermost first."""
    notes = getattr(node, "_notes", ())  # one flat tuple, to spare the garbage collector
    return list(map(Note, notes[::2], notes[1::2]))


def describe(module: object) -> Departed:
    """A module's class name and identity."""
    return module if isinstance(module, Departed) else Departed(type(module).__name__, id(module))
