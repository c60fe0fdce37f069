"""Copy the `data` or `grad` of many Values to an array and back, in a few nanoseconds each.

Through Python that takes ten times as long, which is more than a training step's arithmetic does.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import graph
from ...engine import Value
from ..arguments import Array
from ..codegen.entry import call_python, has_one_lock
from ..codegen.ir import Function, Module, Pointer
from . import native

_GETTERS = {"data": graph.number, "grad": graph.gradient}
_MANY = 100  # for fewer, building the code would not pay


class Slots:
    """`fields` are lists of Values, each with "data" or "grad"."""

    def __init__(self, fields: Sequence[tuple[Sequence[Value], str]]) -> None:
        self.fields = fields  # which keeps them alive
        self.size = sum(len(values) for values, _ in fields)
        self.is_native = self.size >= _MANY and has_one_lock()
        if self.is_native:
            self._read, self._write = _code()
            places = [id(v) + _offset(name) for values, name in fields for v in values]
            self._places = np.array(places, dtype=np.int64)
            self._address = self._places.ctypes.data

    def read(self) -> Array:
        if not self.is_native:
            return np.array(
                [x for values, name in self.fields for x in map(_GETTERS[name], values)]
            )
        numbers = np.empty(self.size)
        self._read(self._address, self.size, native.address_of(numbers))
        return numbers

    def write(self, numbers: Array) -> None:
        if self.is_native:
            self._write(self._address, self.size, native.address_of(numbers))
            return
        remaining = iter(numbers.tolist())
        for values, name in self.fields:
            for v, x in zip(values, remaining, strict=False):
                setattr(v, name, x)


@functools.cache
def _offset(name: str) -> int:
    """Where in a Value the address of that float lies."""
    probe = Value(1.0)
    setattr(probe, name, number := float("2"))
    words = (ctypes.c_size_t * (Value.__basicsize__ // 8)).from_address(id(probe))
    return 8 * list(words).index(id(number))


def _read(f: Function, slot: Pointer, number: Pointer) -> None:
    number[0] = call_python(f, "PyFloat_AsDouble", "double", slot[0])


def _write(f: Function, slot: Pointer, number: Pointer) -> None:
    held = call_python(f, "PyFloat_AsDouble", "double", old := slot[0])
    with f.when(held.cast("bitcast", "i64").differs(number[0].cast("bitcast", "i64"))):
        new = call_python(f, "PyFloat_FromDouble", "ptr", number[0])
        with f.when(new.cast("ptrtoint", "i64").differs(0)):  # or else ctypes raises MemoryError
            slot[0] = new
            call_python(f, "Py_DecRef", "void", old)


@functools.cache
def _code() -> list[Any]:
    module = Module()
    for copy in (_read, _write):
        f = module.function(f"slots{copy.__name__}", "i64", "i64*", "i64", "double*", public=True)
        places, count, numbers = f.arguments
        with f.loop(0, count) as i:
            copy(f, places[i].pointer("ptr"), numbers + i)
        f.give(count)
    code = native.build(module)
    return [code.function(name, 3, holds_the_lock=True) for name in ("slots_read", "slots_write")]
