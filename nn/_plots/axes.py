"""What the plots share: matplotlib, the two colours, and safe labels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from micrograd.core.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Blue and orange stay apart under every common kind of colour blindness.
POSITIVE, NEGATIVE, INK = "#e07b00", "#2b7bc4", "#1c2430"


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "all", "Plotting")


def axes(ax: Axes | None) -> Axes:
    """`ax`, or the Axes of a new figure."""
    if ax is not None and not isinstance(ax, matplotlib("axes").Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes, not {type(ax).__name__}. Leave it out for a new "
            "figure, and pass the options after it by name."
        )
    chosen: Axes = matplotlib("pyplot").subplots(layout="constrained")[1] if ax is None else ax
    return chosen


def literal(label: object) -> str:
    """A user's label as short plain text. Between two $, matplotlib would see a formula."""
    from micrograd.viz.text import readable

    return readable(label).replace("$", r"\$")


def names(labels: Iterable[object], count: int, what: str) -> list[str]:
    if isinstance(labels, str) and count == 1:  # one name, rather than a name per letter
        labels = [labels]
    listed = [literal(label) for label in labels]
    if len(listed) != count:
        raise ValueError(f"{what} needs {count} name(s), one for each, but has {len(listed)}")
    return listed
