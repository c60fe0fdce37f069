"""The loss curve, the decision boundary and the Hinton diagram."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from micrograd import Value, sigmoid
from micrograd.core import graph
from micrograd.core.extras import require

from .._layers import as_count
from .._training.predict import fitted_columns, predict
from .._training.tables import Cases, Table
from .axes import INK, NEGATIVE, POSITIVE, axes, literal, matplotlib, names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLASS_COLOURS = [NEGATIVE, POSITIVE, "#009e73", "#cc79a7", "#5d3a9b", "#b8a800", "#7d8794"]
MARKERS = "os^DvPX*<>"
MAX_RESOLUTION, MAX_SQUARES = 1000, 200_000


def loss(history: Any, ax: Axes | None = None, *, label: object = None) -> Axes:
    """The loss per epoch, from `fit`'s history or a list. Over a wide range, on a log scale.

    A validation loss is dashed, with a dot at its lowest.
    """
    losses = getattr(history, "loss", history)
    if isinstance(losses, str) or not isinstance(losses, Iterable):
        raise TypeError(f"Expected the history from fit, or a list of losses, not {history!r:.40}")
    losses = [_one_loss(x) for x in losses]
    ax = axes(ax)
    (line,) = ax.plot(range(1, len(losses) + 1), losses, marker="o" if len(losses) == 1 else "")
    titles = [] if label is None else [literal(label)]
    if held_out := list(getattr(history, "validation_loss", ())):
        (dashed,) = ax.plot(range(1, len(held_out) + 1), held_out, "--", color=line.get_color())
        dashed.set(marker="o", markevery=[held_out.index(min(held_out))])
        dashed.set_label(" " + ", ".join([*titles, "validation"]))
        titles = titles or ["training"]
    drawn: Any = [curve.get_ydata() for curve in ax.lines]
    finite = [y for ys in drawn for y in ys if math.isfinite(y)]
    ax.set_yscale("log" if finite and 0 < 30 * min(finite) < max(finite) else "linear")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.xaxis.set_major_locator(
        matplotlib("ticker").MaxNLocator("auto", integer=True, steps=[1, 2, 5])
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    if titles:
        line.set_label(f" {titles[0]}")  # a legend skips labels that start with _
        ax.legend(frameon=False)
    return ax


def _one_loss(x: Any) -> float:
    try:
        return x.data if isinstance(x, Value) else float(x)
    except (TypeError, ValueError):
        raise TypeError(
            f"Each loss must be one number, not {x!r:.40}. For several curves, call "
            'loss(losses, ax, label="…") for each.'
        ) from None


def decision_boundary(
    model: Any,
    X: Any,
    Y: Any,
    ax: Axes | None = None,
    *,
    threshold: float | None = None,
    resolution: int = 100,
) -> Axes:
    """The cases of a two-input problem, over the class that the model gives each point.

    With several outputs the largest wins. One output is compared with `threshold`: by default 0.5
    after a sigmoid, and 0 otherwise.
    """
    np = require("numpy", "all", "Plotting")
    if not callable(model):
        raise TypeError("The model comes first: decision_boundary(model, X, Y)")
    if as_count(resolution, "resolution", least=2) > MAX_RESOLUTION:
        raise ValueError(f"resolution is at most {MAX_RESOLUTION} points a side, not {resolution}")
    fitted = fitted_columns(model)
    cases = Cases(Table(X, "X", fitted), Table(Y, "Y", fitted))
    cases.check_pairing()
    points, targets = cases.X.matrix(), cases.Y.matrix()
    if points.shape[1] != 2:
        raise ValueError(f"A decision boundary needs X with 2 columns, not {points.shape[1]}")
    targets = targets[:, 0] if targets.shape[1] == 1 else targets.argmax(axis=1)
    classes = np.unique(targets)
    ranks = _ranks(classes.tolist(), np.size(predict(model, points[:1])))

    margin = 0.15 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    xs, ys = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, resolution).T
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    scores = np.reshape(predict(model, grid), (resolution, resolution, -1))
    if scores.shape[2] == 1:
        cut = _threshold(model, cases.X.first) if threshold is None else threshold
        scores = np.concatenate([np.full_like(scores, cut), scores], axis=2)

    ax = axes(ax)
    for k in range(scores.shape[2]):
        lead = scores[..., k] - np.delete(scores, k, axis=2).max(axis=2)
        if (lead > 0).any():
            ax.contourf(xs, ys, lead, [0, np.inf], colors=[_colour(k)], alpha=0.18)
            if (lead < 0).any():
                ax.contour(xs, ys, lead, [0], colors=INK, linewidths=1)
    for k, target in zip(ranks, classes, strict=True):
        x, y = points[targets == target].T
        marker = MARKERS[k % len(MARKERS)]
        ax.scatter(x, y, color=_colour(k), marker=marker, ec="white", label=f"{target:g}", zorder=3)
    across, up = [literal(name) for name in cases.X.columns] or ["input 0", "input 1"]
    ax.set(xlabel=across, ylabel=up, xlim=(xs[0], xs[-1]), ylim=(ys[0], ys[-1]))
    ax.legend(title="target")
    return ax


def _ranks(classes: list[float], outputs: int) -> list[int]:
    """For each target in Y, the number of the region in which the model gives it."""
    if outputs == 1:
        if len(classes) > 2:
            raise ValueError(f"One output tells two classes apart, but Y has {len(classes)} values")
        return [0, 1] if len(classes) == 2 else [int(classes[0] > 0)]
    if not set(classes) <= set(range(outputs)):
        raise ValueError(f"With {outputs} outputs, Y must be class indices from 0 to {outputs - 1}")
    return [int(c) for c in classes]


def _colour(k: int) -> str:
    return CLASS_COLOURS[k % len(CLASS_COLOURS)]


def _threshold(model: Any, x: Any) -> float:
    output = model(x)
    output = output[0] if isinstance(output, Iterable) else output  # type: ignore[index]
    return 0.5 if isinstance(output, Value) and graph.operation(output) is sigmoid else 0.0


def hinton(
    weights: Any,
    ax: Axes | None = None,
    *,
    rows: Iterable[object] | None = None,
    columns: Iterable[object] | None = None,
) -> Axes:
    """Weights as squares, white if positive and black if negative, with area for size (Fig. 4).

    `weights` is a Layer (a row per neuron), a Neuron, an Embedding, or rows of numbers or Values.
    """
    np = require("numpy", "all", "Plotting")
    if hasattr(weights, "layers"):
        raise TypeError("hinton shows one layer at a time: pass model.layers[0], say")
    if hasattr(weights, "neurons") or hasattr(weights, "w"):
        weights = [neuron.w for neuron in getattr(weights, "neurons", [weights])]
    if hasattr(weights, "parameters") and not hasattr(weights, "vectors"):
        raise TypeError("hinton cannot find the rows of this model: pass its weights as lists")
    matrix = Table(getattr(weights, "vectors", weights), "weights").matrix()
    if matrix.size > MAX_SQUARES:
        raise ValueError(f"hinton shows up to {MAX_SQUARES:,} weights: pass some of the rows")
    height, width = matrix.shape
    row_names = None if rows is None else names(rows, height, "rows")
    column_names = None if columns is None else names(columns, width, "columns")

    ax = axes(ax)
    largest = abs(matrix).max(initial=0.0) or 1.0
    centres = np.stack(np.meshgrid(range(width), range(height)), axis=-1).reshape(-1, 1, 2)
    radii = 0.46 * np.sqrt(abs(matrix) / largest).reshape(-1, 1, 1)
    squares = centres + radii * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    colours = np.where(matrix.reshape(-1, 1) > 0, (1.0, 1.0, 1.0), 0.0)
    ax.add_collection(matplotlib("collections").PolyCollection(squares, fc=colours, lw=0))
    ax.set(xlim=(-0.6, width - 0.4), ylim=(height - 0.4, -0.6), aspect="equal", facecolor="#8d949e")
    for axis, labels in ((ax.xaxis, column_names), (ax.yaxis, row_names)):
        if labels is None:
            axis.set_major_locator(matplotlib("ticker").MaxNLocator(integer=True, min_n_ticks=1))
        else:
            axis.set_ticks(range(len(labels)), labels, rotation=90 if axis is ax.xaxis else 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
