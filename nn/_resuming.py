"""An optimiser's state, as a table for the weights file, and back."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

from micrograd import Value
from micrograd.core.reals import real

from ._optimizers import SGD, Adam, Best, Place


def check_optimizer(optimizer: Any) -> None:
    if type(optimizer) not in (SGD, Adam):
        raise TypeError(
            f"optimizer must be an nn.SGD or an nn.Adam, not {optimizer!r:.60}. To keep one of "
            "your own, pickle (model, optimizer)."
        )


def state_of(optimizer: Any, weights: dict[str, Value]) -> dict[str, Any]:
    """All that its next step depends on, but for a schedule, which is code."""
    optimizer._check()
    place = optimizer._place  # its key goes as text, since many tools would round so long a number
    state = {
        "kind": type(optimizer).__name__,
        "settings": {name: _plain(getattr(optimizer, name)) for name in optimizer.SETTINGS},
        "steps": optimizer.steps,
        "place": place and place._replace(key=place.key and hex(place.key))._asdict(),
        "memory": {
            kind: dict(zip(_names(optimizer, weights), map(written, numbers), strict=True))
            for kind, numbers in zip(optimizer.MEMORIES, optimizer.memory, strict=True)
        },
    }
    if best := optimizer._best:
        state["best"] = _best_as_table(best, weights)
    return state


def restored(optimizer: Any, weights: dict[str, Value], state: Any) -> dict[str, Any]:
    """The attributes that give the optimiser that state. Nothing is changed yet."""
    try:
        if state["kind"] != (kind := type(optimizer).__name__):
            raise ValueError(
                f"It holds the state of {state['kind']!s:.40}, but this optimiser is {kind}. Pass "
                "one of that kind, or load without, to start a new one."
            )
        new = {name: state["settings"][name] for name in optimizer.SETTINGS}
        new = {name: tuple(x) if type(x) is list else x for name, x in new.items()}
        if callable(optimizer.lr):
            del new["lr"]
        elif new["lr"] == "schedule":
            raise ValueError(
                "Its optimiser had a function for lr, which a file cannot hold. Give this one the "
                "same function. To change lr, set it after loading."
            )
        names, tables = _names(optimizer, weights), [state["memory"][k] for k in optimizer.MEMORIES]
        if odd := [name for table in tables for name in table.keys() ^ set(names)]:
            raise ValueError(
                f"Its optimiser trained other weights than this one does: only one has "
                f"{min(odd)!r:.80}. Make the optimiser from the same weights."
            )
        new["memory"] = [[read(name, table[name]) for name in names] for table in tables]
        new["steps"], new["_place"] = _whole(state["steps"]), _place(state["place"])
        new["_best"] = _best(state["best"], weights) if "best" in state else None
        vars(trial := copy.copy(optimizer)).update(new)
        trial._check()
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f'Its "optimizer" is damaged: {cause}.') from None
    return new


def written(number: float) -> float | str:
    """JSON has no `nan` or `inf`, so these are saved as text."""
    return number if math.isfinite(number) else str(number)


def read(name: str, entry: Any) -> float:
    if type(entry) is float:
        return entry
    if type(entry) is not int and entry not in ("nan", "inf", "-inf"):
        raise ValueError(f"The weight {name!r:.80} is not a number: {entry!r:.40}.")
    return float(entry) if type(entry) is str else real(entry, name)


def _plain(setting: Any) -> Any:
    if isinstance(setting, (tuple, list)):
        return list(map(float, setting))
    return "schedule" if callable(setting) else float(setting)


def _names(optimizer: Any, weights: dict[str, Value]) -> list[str]:
    names = dict(zip(map(id, weights.values()), weights, strict=True))
    if not all(map(names.__contains__, map(id, optimizer.params))):
        raise ValueError(
            "The optimiser trains a weight that the model does not hold, and so the file cannot. "
            "Make it from this model's parameters(), and keep any other weight in an attribute."
        )
    return list(map(names.__getitem__, map(id, optimizer.params)))


def _place(table: Any) -> Place | None:
    if table is None:
        return None
    epoch, step, rows, size = (_whole(table[name]) for name in Place._fields[1:5])
    key = table["key"] and _whole(int(table["key"], 16))
    place = Place(key, epoch, step, rows, size, table["exact"] is True)
    if place.step * place.batch_size >= place.rows:
        raise TypeError('its "place" is past the end of an epoch')
    return place


def _best_as_table(best: Best, weights: dict[str, Value]) -> dict[str, Any]:
    places = {id(weight): i for i, weight in enumerate(best.weights)}

    def named(numbers: Sequence[float]) -> dict[str, Any]:
        return {k: written(numbers[places[id(w)]]) for k, w in weights.items() if id(w) in places}

    table = {"checksum": best.checksum, "loss": best.loss, "waited": best.waited}
    return table | {"weights": named(best.numbers), "latest": best.latest and named(best.latest)}


def _best(table: Any, weights: dict[str, Value]) -> Best:
    names = list(table["weights"])
    return Best(
        _whole(table["checksum"]),
        real(table["loss"], "its best loss"),
        _whole(table["waited"]),
        [weights[name] for name in names],
        [read(name, table["weights"][name]) for name in names],
        None if table["latest"] is None else [read(name, table["latest"][name]) for name in names],
    )


def _whole(number: Any) -> int:
    if type(number) not in (int, float) or not 0 <= number < 2**62 or number % 1:
        raise TypeError(f"{number!r:.40} is no whole number from 0 to 2**62")
    return int(number)
