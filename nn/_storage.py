"""Save and load weights as JSON. docs/file-format.md describes the file."""

from __future__ import annotations

import math
import os
from typing import Any

from ._module import Module

FORMAT = "micrograd.nn"
VERSION = 1
_NONFINITE = ("nan", "inf", "-inf")  # JSON has no such numbers, so these are saved as text

Path = str | os.PathLike[str]


def save(model: Module, path: Path) -> None:
    """Write the model's weights to `path`, bit for bit. On failure, an earlier file stays whole."""
    import json

    _check_call("save", model, path)
    weights = {k: x if math.isfinite(x) else str(x) for k, x in model.state_dict().items()}
    if not weights:
        raise ValueError(
            f"{type(model).__name__} has no weights to save. Keep each as a leaf, Value(number), "
            "in an attribute, list, tuple or dict, and update it by setting its .data."
        )
    text = json.dumps({"format": FORMAT, "version": VERSION, "weights": weights}, indent=1)
    target = os.path.realpath(path)  # through a link, not over it
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"Cannot save: {os.fspath(path)} is a folder or a device. Name a file.")
    draft = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "x", encoding="utf-8") as file:
            if os.path.isfile(target):
                os.chmod(draft, os.stat(target).st_mode)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(
            error.errno, f"Cannot save: {error.strerror or error}", os.fspath(path)
        ) from error
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def load(model: Module, path: Path) -> None:
    """Set the model's weights from a file that `save` wrote. On failure, the model is unchanged."""
    import json

    _check_call("load", model, path)
    with open(path, "rb") as file:
        content = file.read()
    try:
        try:
            document = json.loads(content, object_pairs_hook=_without_repeats)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ValueError(
                f"It is not valid JSON ({error}), so it is truncated, damaged, or not from nn.save."
            ) from None
        model.load_state_dict(_weights(document))
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)}. {error}") from None


def _weights(document: Any) -> dict[str, float]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'It is not from nn.save: it lacks "format": "{FORMAT}".')
    version, weights = document.get("version"), document.get("weights")
    if type(version) in (int, float) and version > VERSION:  # type: ignore[operator]
        raise ValueError(
            f"It has format version {version}, which is newer than this release's {VERSION}. "
            "Upgrade micrograd."
        )
    if version != VERSION or not isinstance(weights, dict):
        raise ValueError(f'It is damaged: it needs "version": {VERSION} and a table of "weights".')
    for name, x in weights.items():
        if type(x) not in (int, float) and x not in _NONFINITE:
            raise ValueError(f"The weight {name!r:.80} is not a number: {x!r:.40}.")
    return {name: float(x) if x in _NONFINITE else x for name, x in weights.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, item in pairs:
        if key in table:
            raise ValueError(f"It has two entries for {key!r:.80}. Keep one.")
        table[key] = item
    return table


def _check_call(name: str, model: object, path: object) -> None:
    if not isinstance(model, Module) or not isinstance(path, (str, os.PathLike)):
        raise TypeError(f'Write nn.{name}(model, "weights.json"): a Module first, then a path')
