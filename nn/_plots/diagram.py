"""A network as units and weighted connections, as in the paper's Fig. 1.

The wiring is read from the graph of one call, so skip connections and users' models need no help.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from micrograd import Value
from micrograd.core import graph, lists

from .._holdings import parts
from .._losses import items
from .._module import check_model
from .axes import INK, NEGATIVE, POSITIVE, axes, matplotlib, names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Point = tuple[float, float]
MAX_WEIGHTS = 10_000
FEW_CONNECTIONS = 30  # up to this many carry their numbers


class Connection(NamedTuple):
    source: Value
    unit: Value  # its weighted sum
    weight: float


def network(
    model: Any,
    ax: Axes | None = None,
    *,
    inputs: int | Iterable[object] | None = None,
    outputs: Iterable[object] | None = None,
) -> Axes:
    """Units from left to right. A connection is solid orange if positive and dashed blue if not.

    A small network shows each weight on its connection and each bias in its unit. `inputs` is their
    names or their number, by default that of the first neuron. `outputs` is names.
    """
    check_model(model)
    if (size := len(model.parameters())) > MAX_WEIGHTS:
        raise ValueError(
            f"network shows up to {MAX_WEIGHTS:,} weights, and this model has {size:,}. "
            "Use nn.plot.hinton on one layer, or micrograd.draw for the layers."
        )
    labels = list(inputs) if isinstance(inputs, Iterable) else [""] * (inputs or _width(model))
    xs = [Value(0.0) for _ in labels]
    results = items(model(xs))
    connections = _wiring(results, xs)
    ends = [source for result in results for source in _sources(result, set(xs))]
    captions = [(xs, names(labels, len(xs), "inputs"), -1)]
    if outputs is None and len(ends) == 1:
        outputs = ["output"]
    if outputs is not None:
        captions.append((ends, names(outputs, len(ends), "outputs"), 1))

    ax = axes(ax)
    brief = all(len(name) <= 3 for name in captions[0][1])  # these fit inside their units
    places = _places(xs, connections, brief)
    tallest = max(sum(p[0] == x for p in places.values()) for x in {p[0] for p in places.values()})
    numbered = len(connections) <= FEW_CONNECTIONS and tallest <= 8
    diameter = min(34.0, 0.85 * ax.bbox.height * 72 / ax.figure.dpi / tallest)  # in points
    _draw_connections(ax, connections, places, numbered)
    fills = ["#e8ebef" if graph.operation(unit) is None else "white" for unit in places]
    across, up = zip(*places.values(), strict=True)
    ax.scatter(across, up, diameter**2, fills, edgecolors=INK, linewidths=1, zorder=3)
    for unit, place in places.items():
        if numbered and graph.operation(unit) is not None:
            ax.text(*place, _short(graph.arguments(unit)[0]), ha="center", va="center", size=8)
    for units, texts, side in captions:
        for unit, text in zip(units, texts, strict=True):
            offset, align = (side * (diameter / 2 + 4), 0), "right" if side < 0 else "left"
            if side < 0 and brief and numbered:
                offset, align = (0, 0), "center"
            ax.annotate(
                text, places[unit], offset, textcoords="offset points", ha=align, va="center"
            )
    ax.set(xlim=(-0.25, max(across) + 0.25), ylim=(-0.5, 0.5))
    ax.set_axis_off()
    return ax


def _width(model: Any) -> int:
    """How many inputs the model's first neuron takes."""
    pending, seen = [model], set()
    while pending:
        thing = pending.pop()
        if isinstance(getattr(thing, "w", None), list):
            return len(thing.w)
        if hasattr(thing, "vectors"):  # an Embedding takes any number of indices
            break
        if id(thing) not in seen:
            seen.add(id(thing))
            pending += reversed([item for _, item in parts(thing)])
    raise ValueError("Say how many inputs this model takes: network(model, inputs=3)")


def _is_unit(node: Value) -> bool:
    return graph.operation(node) is lists.weighted_sum


def _sources(node: Value, xs: set[Value]) -> list[Value]:
    """The units or inputs that a number comes from, looking through activations."""
    return [v for v in graph.walk([node], stop=_is_unit) if _is_unit(v) or v in xs]


def _wiring(results: list[Value], xs: list[Value]) -> list[Connection]:
    connections, known = [], set(xs)
    for unit in filter(_is_unit, graph.walk(results)):
        terms = len(graph.inputs(unit)) // 2
        weights, fed = graph.arguments(unit)[1 : terms + 1], graph.inputs(unit)[terms + 1 :]
        for weight, x in zip(weights, fed, strict=True):
            connections += [Connection(source, unit, weight) for source in _sources(x, known)]
    if not connections:
        raise ValueError("network finds no units: it needs a model made of Neurons or of dot calls")
    return connections


def _places(xs: list[Value], connections: list[Connection], brief: bool) -> dict[Value, Point]:
    """Each unit goes one column to the right of all that feed it."""
    column = dict.fromkeys(xs, 0)
    for source, unit, _ in connections:
        column[unit] = max(column.get(unit, 0), column.setdefault(source, 0) + 1)
    skipped = {x for s, unit, _ in connections for x in range(column[s] + 1, column[unit])}
    members = defaultdict(list)
    for unit, x in column.items():
        members[x].append(unit)
    shape = [len(members[x]) for x in sorted(members)]
    if brief and not skipped and shape[1:] == [2, 1] and 3 <= shape[0] <= 7:
        # Fig. 1's own layout, with the inputs between the two hidden units: nothing crosses.
        middle = [(1.0, 0.5 - (i + 0.5) / (shape[0] + 1)) for i in range(shape[0] + 1)]
        sides = [(x, (middle[1][1] + middle[-1][1]) / 2) for x in (0.0, 2.0)]
        return dict(zip([*members[2], *members[0], *members[1]], middle + sides, strict=True))
    # A lone unit steps aside if connections pass through its column.
    return {
        unit: (x, 0.4 if len(units) == 1 and x in skipped else 0.5 - (i + 0.5) / len(units))
        for x, units in members.items()
        for i, unit in enumerate(units)
    }


def _draw_connections(
    ax: Axes, connections: list[Connection], places: dict[Value, Point], numbered: bool
) -> None:
    largest = max(abs(c.weight) for c in connections) or 1.0
    sizes = [min(1.0, abs(c.weight) / largest) for c in connections]
    colours = [POSITIVE if c.weight > 0 else NEGATIVE for c in connections]
    lines = matplotlib("collections").LineCollection(
        [(places[c.source], places[c.unit]) for c in connections],
        colors=colours,
        linewidths=[0.6 + 2.6 * s if numbered else 0.2 + 1.6 * s for s in sizes],
        linestyles=["-" if c.weight > 0 else (0, (3, 1.2)) for c in connections],
        alpha=[1.0 if numbered else 0.15 + 0.75 * s for s in sizes],
    )
    ax.add_collection(lines)
    if numbered:
        spots = _clear_spots([(places[c.source], places[c.unit]) for c in connections])
        for spot, connection, colour in zip(spots, connections, colours, strict=True):
            box = {"boxstyle": "round,pad=0.18", "fc": "white", "ec": colour, "lw": 0.7}
            ax.text(*spot, _short(connection.weight), ha="center", va="center", size=9, bbox=box)


def _clear_spots(lines: list[tuple[Point, Point]]) -> list[Point]:
    """A point on each line for its number, as clear as can be of other lines and numbers."""
    spots: list[Point] = []

    def height(line: tuple[Point, Point], x: float) -> float:
        (x0, y0), (x1, y1) = line
        return y0 + (y1 - y0) * (x - x0) / (x1 - x0) if (x - x0) * (x - x1) < 0 else math.inf

    def room(line: tuple[Point, Point], x: float) -> float:
        y = height(line, x)
        gaps = [abs(height(other, x) - y) for other in lines if other is not line]
        gaps += [abs(b - y) - 0.02 for a, b in spots if abs(a - x) < 0.22]
        return min([0.04, *gaps])

    for line in lines:
        (x0, _), (x1, _) = line
        shares = sorted(range(16, 80, 2), key=lambda share: abs(share - 45))
        x = max((x0 + (x1 - x0) * share / 100 for share in shares), key=partial(room, line))
        spots.append((x, height(line, x)))
    return spots


def _short(number: float) -> str:
    return (f"{number:.1f}" if 1 <= abs(number) < 1000 else f"{number:.2g}").replace("-", "−")
