"""A quick way into a small program: native code that reads and makes Python's objects itself.

Going through Python and ctypes takes microseconds, far longer than thirty ops do. This is a real
built-in function instead. It takes numbers, lists, tuples and float64 arrays in the example's own
form, and passes anything else on to the ordinary path, which converts it or says what is wrong.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from ...derivatives import trees
from .ir import Function, Module, Pointer, Reg

Forms = tuple[trees.Form, trees.Form]  # of the arguments and of the result

_API = {list: "PyList", tuple: "PyTuple"}
_METH_VARARGS = 1
_NAME = ctypes.create_string_buffer(b"program")
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))

# Places, in words, in any Python object and in NumPy's PyArrayObject. C extensions rely on them.
_TYPE = object.__basicsize__ // 8 - 1
_DATA, _RANK, _SHAPE, _DTYPE, _FLAGS = (_TYPE + i for i in (1, 2, 3, 6, 7))
_CONTIGUOUS_AND_ALIGNED = 0x101


def has_one_lock() -> bool:
    """False for a free-threaded Python."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def suits(*forms: trees.Form) -> bool:
    """Whether arguments and results of these forms can take the quick way."""

    def is_plain(form: trees.Form) -> bool:
        if form is None or form[0] == trees.ARRAY:
            return True
        return form[0] in _API and all(map(is_plain, form[1]))

    # Calls share one memory, which is safe only because each holds the interpreter's lock.
    return has_one_lock() and all(map(is_plain, forms)) and sum(map(trees.size, forms)) <= 100


class Entry:
    """Writes `entry(self, args)`, where `self` is (the ordinary path, memory, tape), by address."""

    def __init__(self, module: Module) -> None:
        self.f = module.function("entry", "ptr", "ptr", "ptr", public=True)
        self.memory, self.ints = self._context(1, "double"), self._context(2, "i32")

    def emit(
        self,
        forms: Forms,
        addresses: tuple[Sequence[int], Sequence[int]],
        run: Callable[[Pointer, Pointer], Reg],
        doubt_nan: bool,
    ) -> None:
        """`run(memory, tape)` writes the work, and gives 0 unless that has to be done again."""
        f, (context, args) = self.f, self.f.arguments
        self._read(args, forms[0], iter(addresses[0]))
        self._give_up(run(self.memory, self.ints).differs(0))
        # Read all results now: making objects can run other Python code, which may call this again.
        results = [self.memory[address] for address in addresses[1]]
        for result in results if doubt_nan else ():
            self._give_up(result.is_nan())
        f.give(self._write(forms[1], iter(results)))
        f.do("br label %ordinary\nordinary:")
        self._python("PyErr_Clear", "void")
        ordinary = self._python("PyTuple_GetItem", "ptr", context, 0)
        f.give(self._python("PyObject_CallObject", "ptr", ordinary, args))

    def _read(self, thing: Reg, form: trees.Form, places: Iterator[int]) -> None:
        words = thing.pointer("i64")
        kind = words[_TYPE]
        if form is None:
            is_int = kind.equals(id(int))
            self._give_up((is_int | kind.equals(id(float)) | kind.equals(id(np.float64))).equals(0))
            self.memory[next(places)] = number = self._python("PyFloat_AsDouble", "double", thing)
            self._give_up(is_int & number.equals(-1.0))  # how it reports an int that is too large
        elif form[0] == trees.ARRAY:
            self._give_up(kind.differs(id(np.ndarray)))
            rank, flags = (thing.pointer("i32")[2 * word] for word in (_RANK, _FLAGS))
            self._give_up(
                words[_DTYPE].differs(id(np.dtype(np.float64)))
                | rank.differs(len(form[1]))
                | (flags & _CONTIGUOUS_AND_ALIGNED).differs(_CONTIGUOUS_AND_ALIGNED)
            )
            for axis, length in enumerate(form[1]):
                self._give_up(words[_SHAPE].pointer("i64")[axis].differs(length))
            data = words[_DATA].pointer("double")
            for i in range(trees.size(form)):
                self.memory[next(places)] = data[i]
        else:
            api = _API[form[0]]
            self._give_up(kind.differs(id(form[0])))
            self._give_up(self._python(f"{api}_Size", "i64", thing).differs(len(form[1])))
            for i, part in enumerate(form[1]):
                self._read(self._python(f"{api}_GetItem", "ptr", thing, i), part, places)

    def _write(self, form: trees.Form, numbers: Iterator[Reg]) -> Reg:
        if form is None:
            return self._made("PyFloat_FromDouble", next(numbers))
        if form[0] == trees.ARRAY:
            maker = self.f.constant(id(_array_maker(form[1]))).pointer("i64")
            array = self._made("PyObject_CallNoArgs", maker)
            data = array.pointer("i64")[_DATA].pointer("double")
            for i in range(trees.size(form)):
                data[i] = next(numbers)
            return array
        api = _API[form[0]]
        thing = self._made(f"{api}_New", len(form[1]))
        for i, part in enumerate(form[1]):
            self._python(f"{api}_SetItem", "i32", thing, i, self._write(part, numbers))
        return thing

    def _made(self, name: str, argument: Any) -> Reg:
        thing = self._python(name, "ptr", argument)
        with self.f.when(thing.cast("ptrtoint", "i64").equals(0)):  # out of memory
            self.f.give(thing)
        return thing

    def _give_up(self, condition: Reg) -> None:
        with self.f.when(condition, then_go_to="ordinary"):
            pass

    def _context(self, i: int, kind: str) -> Pointer:
        item = self._python("PyTuple_GetItem", "ptr", self.f.arguments[0], i)
        return self._python("PyLong_AsVoidPtr", "ptr", item).pointer(kind)

    def _python(self, name: str, returns: str, *arguments: Any) -> Reg:
        return call_python(self.f, name, returns, *arguments)


def call_python(f: Function, name: str, returns: str, *arguments: Any) -> Reg:
    """Call a function of the interpreter's C interface."""
    llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return f.call(name, returns, *arguments)


@functools.cache  # for good, since native code holds its address
def _array_maker(shape: tuple[int, ...]) -> Callable[[], Any]:
    return np.empty(shape).copy


def builtin(address: int, ordinary: Callable[..., Any], memory: Any, ints: Any) -> Any:
    """The built-in function whose code is at `address`. `ordinary` must keep that code alive."""
    definition = struct.pack("PPiP", ctypes.addressof(_NAME), address, _METH_VARARGS, 0)
    context = (ordinary, memory.ctypes.data, ints.ctypes.data, memory, ints, definition)
    return _new_builtin(definition, context, None)
