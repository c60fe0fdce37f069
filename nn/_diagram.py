"""A network as units and weighted connections, as in the paper's Fig. 1.

The wiring is read from the graph of one call, so skip connections and users' models need no help.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from micrograd import Value, graph, ops

from ._axes import INK, NEGATIVE, POSITIVE, axes, matplotlib, names
from ._losses import items
from ._module import parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    if not (callable(model) and hasattr(model, "parameters")):
        raise TypeError(f"The model must be a Module, such as nn.MLP(2, [8, 1]), not {model!r:.60}")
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
    if outputs is not None:
        captions.append((ends, names(outputs, len(ends), "outputs"), 1))

    ax = axes(ax)
    places = _places(xs, connections)
    tallest = max(sum(p[0] == x for p in places.values()) for x in {p[0] for p in places.values()})
    numbered = len(connections) <= FEW_CONNECTIONS and tallest <= 8
    diameter = min(30.0, 0.7 * ax.bbox.height * 72 / ax.figure.dpi / tallest)  # in points
    _draw_connections(ax, connections, places, numbered)
    fills = ["#e8ebef" if unit._rule is None else "white" for unit in places]
    across, up = zip(*places.values(), strict=True)
    ax.scatter(across, up, diameter**2, fills, edgecolors=INK, linewidths=1, zorder=3)
    for unit, place in places.items():
        if numbered and unit._rule is not None:
            ax.text(*place, _short(graph.arguments(unit)[0]), ha="center", va="center", size=9)
    for units, texts, side in captions:
        for unit, text in zip(units, texts, strict=True):
            offset, align = (side * (diameter / 2 + 4), 0), "right" if side < 0 else "left"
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
    return node._rule is ops.weighted_sum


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


def _places(xs: list[Value], connections: list[Connection]) -> dict[Value, tuple[float, float]]:
    """Each unit goes one column to the right of all that feed it."""
    column = dict.fromkeys(xs, 0)
    for source, unit, _ in connections:
        column[unit] = max(column.get(unit, 0), column.setdefault(source, 0) + 1)
    skipped = {x for s, unit, _ in connections for x in range(column[s] + 1, column[unit])}
    members = defaultdict(list)
    for unit, x in column.items():
        members[x].append(unit)
    # A lone unit steps aside if connections pass through its column.
    return {
        unit: (x, 0.4 if len(units) == 1 and x in skipped else 0.5 - (i + 0.5) / len(units))
        for x, units in members.items()
        for i, unit in enumerate(units)
    }


def _draw_connections(
    ax: Axes, connections: list[Connection], places: dict[Value, Any], numbered: bool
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
    written: list[tuple[float, float]] = []
    for (source, unit, weight), colour in zip(
        connections if numbered else [], colours, strict=False
    ):
        written.append(_clear_spot(places[source], places[unit], written))
        box = {"boxstyle": "round,pad=0.18", "fc": "white", "ec": colour, "lw": 0.7}
        ax.text(*written[-1], _short(weight), ha="center", va="center", size=9, bbox=box)


def _clear_spot(start: Any, end: Any, taken: list[tuple[float, float]]) -> tuple[float, float]:
    """The first point along a connection where its number covers no other."""
    shares = (0.45, 0.3, 0.6, 0.2, 0.7, 0.8)
    spots = [
        (start[0] + t * (end[0] - start[0]), start[1] + t * (end[1] - start[1])) for t in shares
    ]
    clear = (s for s in spots if all(abs(s[0] - x) > 0.2 or abs(s[1] - y) > 0.06 for x, y in taken))
    return next(clear, spots[0])


def _short(number: float) -> str:
    return (f"{number:.1f}" if 1 <= abs(number) < 1000 else f"{number:.2g}").replace("-", "−")
