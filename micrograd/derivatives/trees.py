"""Take the numbers out of lists, tuples, dicts, dataclasses and arrays, and put others in."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import prod
from typing import Any

from ..core.reals import advice, is_a, is_array, is_real, real
from ..core.scope import Scope
from ..engine import Value
from .records import Record, is_record, parts, refuse_derived

# A form is None for one number, or (kind, detail): (list, forms), (tuple, forms), a named tuple's
# (class, forms), a dataclass's (Record, forms), (dict, ((key, form), ...)) or (ARRAY, shape).
# Equal forms mean equal shapes.
Form = Any
ARRAY = "array"
_LEAVES, _PLAIN = frozenset((float, Value)), frozenset((float, int))


class Labelled(tuple[int, ...]):
    """The shape of a pandas series or frame, with the labels of its `axes`."""

    axes: list[Any]


class HoldsValues(TypeError):
    pass


def flatten(tree: Any, what: str) -> tuple[list[Any], Form]:
    """The floats and Values in `tree`, and its form. `what` names the tree in errors."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, what)


def numbers(tree: Any, what: str) -> tuple[list[float], Form]:
    """The same, where only plain numbers will do."""
    leaves, form = flatten(tree, what)
    if any(isinstance(x, Value) for x in leaves):
        raise HoldsValues(f"{what} holds a Value, but only plain numbers will do. Pass v.data.")
    return leaves, form


def copied(tree: Any, leaf: Callable[[Value], Any] | None = None) -> Any:
    """New containers with the same things in them, or with `leaf` applied to each Value."""
    if type(tree) in (list, tuple) or is_named_tuple(tree):
        is_flat = _PLAIN.issuperset(map(type, tree))
        return like(tree, list(tree) if is_flat else [copied(x, leaf) for x in tree])
    if type(tree) is dict:
        return {key: copied(x, leaf) for key, x in tree.items()}
    if is_record(tree) and not callable(tree):
        record, items = parts(tree)
        twin = record(*[copied(x, leaf) for x in items])
        for name in getattr(tree, "__dict__", {}).keys() - getattr(twin, "__dict__", {}).keys():
            vars(twin)[name] = vars(tree)[name]
        return twin
    if leaf and (isinstance(tree, Value) or (is_array(tree) and as_array(tree).dtype == object)):
        leaves, form = flatten(tree, "An argument")
        return as_arguments(form, [leaf(x) if isinstance(x, Value) else x for x in leaves])
    return tree.copy() if is_array(tree) else tree


def is_named_tuple(x: object) -> bool:
    return isinstance(x, tuple) and hasattr(type(x), "_fields")


def like(container: Any, items: list[Any]) -> Any:
    """The items in a tuple or a named tuple if `container` is one, or else in their list."""
    if is_named_tuple(container):
        return type(container)(*items)
    return tuple(items) if isinstance(container, tuple) else items


def _collect(tree: Any, leaves: list[Any], what: str) -> Form:
    if not isinstance(tree, (list, tuple)) and (isinstance(tree, Value) or is_real(tree)):
        leaves.append(tree if isinstance(tree, Value) else real(tree, what))
        return None
    if isinstance(tree, (list, tuple)):
        kind = type(tree) if is_named_tuple(tree) else list if isinstance(tree, list) else tuple
        if _LEAVES.issuperset(map(type, tree)):
            leaves += tree
            return kind, (None,) * len(tree)
        return kind, tuple(_collect(x, leaves, f"{what}[{i}]") for i, x in enumerate(tree))
    if isinstance(tree, dict):
        return dict, tuple((k, _collect(x, leaves, f"{what}[{k!r}]")) for k, x in tree.items())
    if is_record(tree):
        if what.startswith(("Argument", "Example")):
            refuse_derived(tree)
        record, items = parts(tree)
        named = zip(record.names, items, strict=True)
        return record, tuple(_collect(x, leaves, f"{what}.{name}") for name, x in named)
    if hasattr(type(tree), "__array__") and not isinstance(tree, (str, bytes, complex)):
        array = as_array(tree)
        if array.dtype.kind in "biuf":
            leaves += array.astype(float).ravel().tolist()
        elif array.dtype.kind == "O" and not array.ndim:
            return _collect(array.item(), leaves, what)
        else:
            for i, x in enumerate(array.ravel().tolist()):
                if isinstance(x, str) and is_a(tree, "pandas", "Series", "DataFrame"):
                    name = tree.axes[-1][i % array.shape[-1]]
                    raise TypeError(
                        f"{what}[{name!r}] must be a real number, not the text {x!r:.40}. Drop "
                        f"{name!r}, or convert it with pd.to_numeric."
                    )
                leaves.append(x if isinstance(x, Value) else real(x, f"{what}[{i}]"))
        if not is_a(tree, "pandas", "Series", "DataFrame"):
            return ARRAY, array.shape
        shape = Labelled(array.shape)
        shape.axes = tree.axes
        return ARRAY, shape
    fix = "Make it a list." if isinstance(tree, Iterable) and not isinstance(tree, str) else ""
    raise TypeError(
        f"{what} is {type(tree).__name__} {tree!r:.40}, but must be a real number, or a list, "
        f"tuple, dict, dataclass or array of them. {fix or advice(tree)}"
    )


def as_array(data: Any) -> Any:
    """`data` as a plain NumPy array. A masked item becomes None, not the number under the mask."""
    numpy = sys.modules["numpy"]
    if is_a(data, "numpy.ma", "MaskedArray") and data.mask.any():
        return numpy.array(data.tolist(), dtype=object)
    return numpy.asarray(data)


def unflatten(form: Form, leaves: Iterable[Any]) -> Any:
    """The tree of that form, holding `leaves`."""
    return _build(form, iter(leaves), lambda array, shape: array)


def as_arguments(form: Form, leaves: Iterable[Any], inside: Scope | None = None) -> Any:
    """The same for a user's function, which must get its series and frames back as such."""

    def finish(array: Any, shape: tuple[int, ...]) -> Any:
        if inside:
            inside.note_numpy(array.flat)
        if not isinstance(shape, Labelled):
            return array
        from ..arrays.frames import labelled

        return labelled(array, shape.axes)

    return _build(form, iter(leaves), finish)


def note_numpy_scalars(given: Any, stand_in: Any, inside: Scope) -> None:
    """Tell the scope which of the Values in `stand_in` stand for NumPy's own scalars."""
    if is_record(given):
        given, stand_in = (
            [getattr(x, name) for name in parts(given)[0].names] for x in (given, stand_in)
        )
    elif isinstance(given, dict):
        given, stand_in = list(given.values()), list(stand_in.values())
    if not isinstance(given, (list, tuple)):
        if is_a(given, "numpy", "generic", "ndarray"):
            inside.note_numpy([stand_in])
    elif not _LEAVES.issuperset(map(type, given)):
        for pair in zip(given, stand_in, strict=True):
            note_numpy_scalars(*pair, inside)


def _build(form: Form, leaves: Iterator[Any], finish: Callable[..., Any]) -> Any:
    if form is None:
        return next(leaves)
    kind, detail = form
    if kind == ARRAY:
        import numpy

        items = list(islice(leaves, prod(detail)))
        if all(type(x) is float for x in items):
            return finish(numpy.array(items, dtype=float).reshape(detail), detail)
        from ..arrays.protocols import ValueArray

        # np.exp looks for a method on each item, so in an array of objects all must be Values.
        items = [Value(x) if type(x) is float else x for x in items]
        array = numpy.fromiter(items, dtype=object, count=len(items)).reshape(detail)
        return finish(array.view(ValueArray), detail)
    if kind is dict:
        return {key: _build(part, leaves, finish) for key, part in detail}
    items = [next(leaves) if part is None else _build(part, leaves, finish) for part in detail]
    return items if kind is list else tuple(items) if kind is tuple else kind(*items)


def size(form: Form) -> int:
    """How many numbers a tree of that form holds."""
    if form is None:
        return 1
    kind, detail = form
    if kind == ARRAY:
        return int(prod(detail))
    return sum(size(part[1] if kind is dict else part) for part in detail)


def shape_of(form: Form) -> tuple[int, ...] | None:
    """The shape of the array that could stand for the form, if one could."""
    if form is None or form[0] == ARRAY:
        return form[1] if form else ()
    is_listed = form[0] is not dict and not isinstance(form[0], Record)
    shapes = set(map(shape_of, set(form[1]))) if is_listed else {None}
    if len(shapes) > 1 or None in shapes:
        return None
    return (len(form[1]), *(shapes.pop() or () if shapes else ()))


def describe(form: Form) -> str:
    """A form in words, for messages."""
    if form is None:
        return "a number"
    kind, detail = form
    if isinstance(kind, Record):
        shown = [*zip(kind.names, map(describe, detail), strict=True), *kind.settings]
        return f"{kind.kind.__name__}({', '.join(f'{name}={x!s:.40}' for name, x in shown)})"
    if labels := names(form):
        return f"{'a series' if kind == ARRAY else kind.__name__} with the names {labels!r:.200}"
    if kind == ARRAY:
        return f"an array of shape {tuple(detail)}"
    if kind is dict:
        return "{" + ", ".join(f"{key!r}: {describe(part)}" for key, part in detail[:8]) + "}"
    if not any(detail):
        return f"a {kind.__name__} of {len(detail)} number{'s' * (len(detail) != 1)}"
    if len(set(detail)) == 1:
        return f"a {kind.__name__} of {len(detail)} x ({describe(detail[0])})"
    return f"a {kind.__name__} of ({', '.join(map(describe, detail[:8]))})"


def names(form: Form) -> list[Any] | None:
    """The fields of a named tuple or dataclass, the labels of a series, or a frame's columns."""
    if form is None or form[0] in (list, tuple, dict):
        return None
    if form[0] != ARRAY:
        return list(form[0].names if isinstance(form[0], Record) else form[0]._fields)
    return form[1].axes[-1].tolist() if isinstance(form[1], Labelled) else None


def same_shape(a: Form, b: Form) -> bool:
    """Whether two forms hold their numbers in the same places. A list can stand for an array.

    With other names, or the same in another order, nothing says if names or places are meant.
    """
    if (ours := names(a)) and (theirs := names(b)) and ours != theirs:
        return False
    if any(form and isinstance(form[0], Record) for form in (a, b)):
        if not (a and b and a[0] == b[0]):
            return False
    elif a == b and (a is None or a[0] == ARRAY or not any(a[1])):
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
    given, wanted_parts = _parts(form), _parts(wanted)
    pieces = {key: list(islice(remaining, size(part))) for key, part in given.items()}
    return [x for key, part in wanted_parts.items() for x in reorder(pieces[key], given[key], part)]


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
