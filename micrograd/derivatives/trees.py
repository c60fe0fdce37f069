"""Take the numbers out of nested lists, tuples, dicts and arrays, and put others in their place."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from math import prod
from typing import Any

from ..core.reals import advice, is_a, is_array, is_real, real
from ..engine import Value

# A form is None for one number, or (kind, detail): (list, forms), (tuple, forms), a named tuple's
# (class, forms), (dict, ((key, form), ...)) or (ARRAY, shape). Equal forms mean equal shapes.
Form = Any
ARRAY = "array"
_LEAVES = frozenset((float, Value))


def flatten(tree: Any, what: str) -> tuple[list[Any], Form]:
    """The floats and Values in `tree`, and its form. `what` names the tree in errors."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, what)


def numbers(tree: Any, what: str) -> tuple[list[float], Form]:
    """The same, where only plain numbers will do."""
    leaves, form = flatten(tree, what)
    if any(isinstance(x, Value) for x in leaves):
        raise TypeError(
            f"{what} holds a Value, but a compiled program takes plain numbers and records no "
            "gradient. Pass v.data. Inside grad or compile, call the original function instead."
        )
    return leaves, form


def copied(tree: Any) -> Any:
    """New containers with the same things in them, for a function that may change its arguments."""
    if type(tree) in (list, tuple):
        return type(tree)(map(copied, tree))
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*map(copied, tree))
    if type(tree) is dict:
        return {key: copied(x) for key, x in tree.items()}
    return tree.copy() if is_array(tree) else tree


def _collect(tree: Any, leaves: list[Any], what: str) -> Form:
    if not isinstance(tree, (list, tuple)) and (isinstance(tree, Value) or is_real(tree)):
        leaves.append(tree if isinstance(tree, Value) else real(tree, what))
        return None
    if isinstance(tree, (list, tuple)):
        kind = type(tree) if hasattr(tree, "_fields") else list if isinstance(tree, list) else tuple
        if _LEAVES.issuperset(map(type, tree)):
            leaves += tree
            return kind, (None,) * len(tree)
        return kind, tuple(_collect(x, leaves, f"{what}[{i}]") for i, x in enumerate(tree))
    if isinstance(tree, dict):
        return dict, tuple((k, _collect(x, leaves, f"{what}[{k!r}]")) for k, x in tree.items())
    if hasattr(tree, "__array__") and not isinstance(tree, (str, bytes, complex)):
        array = as_array(tree)
        if array.dtype.kind in "biuf":
            leaves += array.astype(float).ravel().tolist()
        elif array.dtype.kind == "O" and not array.ndim:
            return _collect(array.item(), leaves, what)
        else:
            for i, x in enumerate(array.ravel().tolist()):
                leaves.append(x if isinstance(x, Value) else real(x, f"{what}[{i}]"))
        return ARRAY, array.shape
    fix = "Make it a list." if isinstance(tree, Iterable) and not isinstance(tree, str) else ""
    raise TypeError(
        f"{what} is {type(tree).__name__} {tree!r:.40}, but must be a real number, or a list, "
        f"tuple, dict or array of them. {fix or advice(tree)}"
    )


def as_array(data: Any) -> Any:
    """`data` as a plain NumPy array. A masked item becomes None, not the number under the mask."""
    numpy = sys.modules["numpy"]
    if is_a(data, "numpy.ma", "MaskedArray") and data.mask.any():
        return numpy.array(data.tolist(), dtype=object)
    return numpy.asarray(data)


def unflatten(form: Form, leaves: Iterable[Any]) -> Any:
    """The tree of that form, holding `leaves`."""
    return _build(form, iter(leaves))


def _build(form: Form, leaves: Iterator[Any]) -> Any:
    if form is None:
        return next(leaves)
    kind, detail = form
    if kind == ARRAY:
        import numpy

        items = list(islice(leaves, prod(detail)))
        if all(type(x) is float for x in items):
            return numpy.array(items, dtype=float).reshape(detail)
        # np.exp looks for a method on each item, so in an array of objects all must be Values.
        items = [Value(x) if type(x) is float else x for x in items]
        return numpy.fromiter(items, dtype=object, count=len(items)).reshape(detail)
    if kind is dict:
        return {key: _build(part, leaves) for key, part in detail}
    items = [next(leaves) if part is None else _build(part, leaves) for part in detail]
    return items if kind is list else tuple(items) if kind is tuple else kind(*items)


def size(form: Form) -> int:
    """How many numbers a tree of that form holds."""
    if form is None:
        return 1
    kind, detail = form
    if kind == ARRAY:
        return int(prod(detail))
    return sum(size(part[1] if kind is dict else part) for part in detail)


def describe(form: Form) -> str:
    """A form in words, for messages."""
    if form is None:
        return "a number"
    kind, detail = form
    if kind == ARRAY:
        return f"an array of shape {detail}"
    if kind is dict:
        return "{" + ", ".join(f"{key!r}: {describe(part)}" for key, part in detail[:8]) + "}"
    if not any(detail):
        return f"a {kind.__name__} of {len(detail)} number{'s' * (len(detail) != 1)}"
    if len(set(detail)) == 1:
        return f"a {kind.__name__} of {len(detail)} x ({describe(detail[0])})"
    return f"a {kind.__name__} of ({', '.join(map(describe, detail[:8]))})"


def same_shape(a: Form, b: Form) -> bool:
    """Whether two forms hold their numbers in the same places. A list can stand for an array."""
    if a == b:
        return True
    a, b = _parts(a), _parts(b)
    if a is None or b is None:
        return a is b
    return a.keys() == b.keys() and all(same_shape(a[key], b[key]) for key in a)


def reorder(leaves: list[Any], form: Form, wanted: Form) -> list[Any]:
    """The leaves in the order of `wanted`: the same shape, but its dict keys may be reordered."""
    if form == wanted or not _has_dict(form):
        return leaves
    remaining = iter(leaves)
    parts, wanted_parts = _parts(form), _parts(wanted)
    pieces = {key: list(islice(remaining, size(part))) for key, part in parts.items()}
    return [x for key, part in wanted_parts.items() for x in reorder(pieces[key], parts[key], part)]


def _parts(form: Form) -> Any:
    """The form of each item by its key or index, or None for a single number."""
    if form is None or form == (ARRAY, ()):
        return None
    kind, detail = form
    if kind == ARRAY:
        return dict.fromkeys(range(detail[0]), (ARRAY, detail[1:]))
    return dict(detail if kind is dict else enumerate(detail))


def _has_dict(form: Form) -> bool:
    return bool(form) and (form[0] is dict or (form[0] != ARRAY and any(map(_has_dict, form[1]))))
