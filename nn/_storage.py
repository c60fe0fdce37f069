"""Save and load weights and optimisers as JSON. docs/file-format.md describes the file."""

from __future__ import annotations

import os
import stat
from collections import Counter
from contextvars import copy_context
from itertools import chain
from typing import Any

from micrograd import Value
from micrograd.core import graph
from micrograd.core.op import TABLE, Op

from . import _resuming
from ._holdings import COLUMNS, containers_only, search
from ._layers import Neuron, Sequential
from ._module import Module, assign, by_name, by_path, check_names, is_inherited, is_left_by_a_call

FORMAT = "micrograd.nn"
VERSION = 2

Path = str | os.PathLike[str]


def save(model: Module, path: Path, optimizer: Any = None) -> None:
    """Write the model's weights to `path`, bit for bit. On failure, an earlier file stays whole.

    With the `optimizer`, training can later resume as if it had never stopped.
    """
    import json

    _check_call("save", model, path, optimizer)
    layers, held, frozen = _survey(model)
    is_usual = is_inherited(model, "state_dict")
    state = {} if is_usual else model.state_dict()
    weights = {name: _resuming.written(x) for name, x in state.items()}
    weights |= {
        name: _resuming.written(w.data) for name, w in (held if is_usual else frozen).items()
    }
    if not weights:
        raise ValueError(
            f"{type(model).__name__} has no weights to save. Keep each as a leaf, Value(number), "
            "in an attribute, list, tuple or dict, and update it by setting its .data."
        )
    document = {"format": FORMAT, "version": VERSION, "layers": layers}
    document |= {"columns": model._fitted_columns or {}, "weights": weights}
    if optimizer is not None:
        document["optimizer"] = _resuming.state_of(optimizer, held)
    text = json.dumps(document, indent=1)
    target = os.path.realpath(path)  # through a link, not over it
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"Cannot save: {os.fspath(path)} is a folder or a device. Name a file.")
    # Renaming over a file does not ask the file, and root is never refused.
    if os.path.isfile(target) and not (
        os.access(target, os.W_OK) and os.stat(target).st_mode & stat.S_IWUSR
    ):
        raise PermissionError(
            f"Cannot save: {os.fspath(path)} is read-only. Name another file, or make it writable."
        )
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


def load(model: Module, path: Path, optimizer: Any = None) -> None:
    """Set the model's weights, and the optimiser's state, from a file. On failure, set nothing."""
    import json

    _check_call("load", model, path, optimizer)
    with open(path, "rb") as file:
        content = file.read()
    try:
        try:
            document = json.loads(content, object_pairs_hook=_without_repeats)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ValueError(
                f"It is not valid JSON ({error}), so it is truncated, damaged, or not from nn.save."
            ) from None
        weights = _weights(document)
        if optimizer is not None and (document["version"] == 1 or not document.get("optimizer")):
            raise ValueError(
                "It holds no optimiser. Save with optimizer=..., or load without, to start a new "
                "one."
            )
        if document["version"] == 1:
            context = copy_context()
            context.run(containers_only.set, True)
            context.run(model.load_state_dict, weights)
        else:
            _load_version_2(model, weights, document, optimizer)
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)}. {error}") from None


def _load_version_2(
    model: Module, weights: dict[str, float], document: Any, optimizer: Any
) -> None:
    layers, columns = document.get("layers"), document.get("columns")
    is_whole = isinstance(layers, dict) and isinstance(columns, dict)
    if not (is_whole and all(type(names) is list for names in columns.values())):
        raise ValueError('It is damaged: it needs a table of "layers" and one of "columns".')
    our_layers, held, frozen = _survey(model)
    is_usual = is_inherited(model, "load_state_dict")
    check_names(list(held) if is_usual else [*model.state_dict(), *frozen], list(weights))
    for path, ours in our_layers.items():
        if layers.get(path, ours) != ours:
            raise ValueError(
                f"It is for a model in which {path or 'the whole'} is {layers[path]!r:.200}, but "
                f"here that is {ours!r:.200}. Build the model as it was saved or, to take the "
                'numbers all the same, pass the file\'s "weights" to load_state_dict.'
            )
    state = optimizer and _resuming.restored(optimizer, held, document["optimizer"])

    def set_the_rest() -> None:
        vars(model)[COLUMNS] = {key: list(map(str, names)) for key, names in columns.items()}
        if state:
            vars(optimizer).update(state)

    if not is_usual:
        model.load_state_dict({name: x for name, x in weights.items() if name not in frozen})
        held = frozen
    assign(list(held.values()), list(map(weights.__getitem__, held)), set_the_rest)


def _survey(model: Module) -> tuple[dict[str, Any], dict[str, Value], dict[str, Value]]:
    """What our own layers are made of, besides weights: activations, and a Sequential's steps.

    Then all the weights that the model uses, and those of them that `parameters()` leaves out.
    """
    weights, (held, only_named) = list(model.parameters()), search(model)
    named = by_path(weights, held) if is_inherited(model, "named_parameters") else by_name(model)
    listed, modules = set(map(id, weights)), {}
    layers: dict[str, Any] = {}
    frozen = {}
    for path, thing in chain([("", model)], held.items(), only_named.items()):
        if id(thing) in listed:
            continue
        if isinstance(thing, Module):
            modules[path] = thing
        elif graph.is_variable(thing):
            owner = path
            while owner not in modules:
                owner = owner.rpartition(".")[0]
            if not is_left_by_a_call(thing, modules[owner]):
                frozen[path] = thing
        if isinstance(thing, Neuron):
            is_linear = not getattr(thing, "nonlin", True)
            layers[path] = "linear" if is_linear else _name(thing.activation or TABLE["relu"])
        elif isinstance(thing, Sequential):
            layers[path] = ["module" if isinstance(x, Module) else _name(x) for x in thing.layers]
    return layers, named | frozen, frozen


def _name(function: Any) -> str:
    name = str(getattr(function, "__name__", type(function).__name__))
    return name if isinstance(function, Op) and TABLE.get(name) is function else f"function {name}"


def _weights(document: Any) -> dict[str, float]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'It is not from nn.save: it lacks "format": "{FORMAT}".')
    version, weights = document.get("version"), document.get("weights")
    if type(version) in (int, float) and version > VERSION:  # type: ignore[operator]
        raise ValueError(
            f"It has format version {version}, which is newer than this release's {VERSION}. "
            "Upgrade micrograd."
        )
    if version not in (1, 2) or not isinstance(weights, dict):
        raise ValueError('It is damaged: it needs a "version" and a table of "weights".')
    return dict(zip(weights, map(_resuming.read, weights, weights.values()), strict=True))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"It has two entries for {key!r:.80}. Keep one.")
    return table


def _check_call(name: str, model: object, path: object, optimizer: object) -> None:
    if not isinstance(model, Module) or not isinstance(path, (str, os.PathLike)):
        raise TypeError(f'Write nn.{name}(model, "weights.json"): a Module first, then a path')
    if optimizer is not None:
        _resuming.check_optimizer(optimizer)
