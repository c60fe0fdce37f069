"""A quick way into a small program: native code that reads and makes Python's floats itself.

Going through NumPy and ctypes takes microseconds, far longer than thirty ops do. This is a real
built-in function instead. It takes floats, in lists and tuples of exactly the example's form, and
passes anything else on to the ordinary path, which converts it or says what is wrong.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm

from .. import trees
from .ir import Function, Module, Pointer, Reg

_API = {list: "PyList", tuple: "PyTuple"}
_METH_VARARGS = 1
_NAME = ctypes.create_string_buffer(b"program")
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def suits(*forms: trees.Form) -> bool:
    """Whether arguments and results of these forms can take the quick way."""

    def is_plain(form: trees.Form) -> bool:
        return form is None or (form[0] in _API and all(map(is_plain, form[1])))

    # Calls share one memory, which is safe only because each holds the interpreter's lock.
    locked = getattr(sys, "_is_gil_enabled", lambda: True)()
    return locked and all(map(is_plain, forms)) and sum(map(trees.size, forms)) <= 100


def emit(
    module: Module,
    forms: tuple[trees.Form, trees.Form],
    addresses: tuple[Sequence[int], Sequence[int]],
    end: int,
    doubt_nan: bool,
) -> None:
    """Write `entry(self, args)`, where `self` is (the ordinary path, memory address, tape address)."""
    f = module.function("entry", "ptr", "ptr", "ptr", public=True)
    context, args = f.arguments

    def give_up(condition: Reg) -> None:
        with f.when(condition):
            f.do("br label %ordinary")
            f.do(f"unreached{next(labels)}:")

    def read(thing: Reg, form: trees.Form, places: Iterator[int]) -> None:
        kind = thing.pointer("i64")[object.__basicsize__ // 8 - 1]
        give_up(kind.differs(id(float if form is None else form[0])))
        if form is None:
            memory[next(places)] = _python(f, "PyFloat_AsDouble", "double", thing)
            return
        give_up(_python(f, f"{_API[form[0]]}_Size", "i64", thing).differs(len(form[1])))
        for i, part in enumerate(form[1]):
            read(_python(f, f"{_API[form[0]]}_GetItem", "ptr", thing, i), part, places)

    def write(form: trees.Form, numbers: Iterator[Reg]) -> Reg:
        if form is None:
            thing = _python(f, "PyFloat_FromDouble", "ptr", next(numbers))
        else:
            thing = _python(f, f"{_API[form[0]]}_New", "ptr", len(form[1]))
        with f.when(thing.cast("ptrtoint", "i64").equals(0)):  # out of memory
            f.give(thing)
        for i, part in enumerate(form[1] if form else ()):
            _python(f, f"{_API[form[0]]}_SetItem", "i32", thing, i, write(part, numbers))
        return thing

    def address_in_context(i: int, kind: str) -> Pointer:
        item = _python(f, "PyTuple_GetItem", "ptr", context, i)
        return _python(f, "PyLong_AsVoidPtr", "ptr", item).pointer(kind)

    labels = iter(range(10**9))
    memory, ints = address_in_context(1, "double"), address_in_context(2, "i32")
    read(args, forms[0], iter(addresses[0]))
    f.call("play", "void", memory, ints, 0, end, ints)
    # Read all results now: making objects can run other Python code, which may call this again.
    results = [memory[address] for address in addresses[1]]
    for result in results if doubt_nan else ():
        give_up(result.is_nan())
    f.give(write(forms[1], iter(results)))
    f.do("br label %ordinary\nordinary:")
    ordinary = _python(f, "PyTuple_GetItem", "ptr", context, 0)
    f.give(_python(f, "PyObject_CallObject", "ptr", ordinary, args))


def builtin(address: int, ordinary: Callable[..., Any], memory: Any, ints: Any) -> Any:
    """The built-in function whose code is at `address`. `ordinary` must keep that code alive."""
    definition = struct.pack("PPiP", ctypes.addressof(_NAME), address, _METH_VARARGS, 0)
    context = (ordinary, memory.ctypes.data, ints.ctypes.data, memory, ints, definition)
    return _new_builtin(definition, context, None)


def _python(f: Function, name: str, returns: str, *arguments: Any) -> Reg:
    llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return f.call(name, returns, *arguments)
