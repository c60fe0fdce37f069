"""Write LLVM IR with Python's operators: `a * b + 1.0` on registers emits the instructions."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

VECTOR = 8  # doubles to a vector. LLVM splits it into as many registers as the processor needs.

# Without a frame pointer the stack is not aligned, so a vector on it straddles two cache lines.
_ATTRIBUTES = 'nounwind "frame-pointer"="all"'

_INTEGER = {"fadd": "add", "fsub": "sub", "fmul": "mul", "fdiv": "udiv"}
_INTEGER |= {f"fcmp o{test}": f"icmp s{test}" for test in ("lt", "le", "gt", "ge")}
_INTEGER |= {"fcmp oeq": "icmp eq", "fcmp une": "icmp ne"}


def _binary(instruction: str, reflected: bool = False) -> Callable[[Reg, Any], Reg]:
    def method(self: Reg, other: Any) -> Reg:
        a, b = self.f.match(*((other, self) if reflected else (self, other)))
        text = instruction if a.kind == "double" else _INTEGER.get(instruction, instruction)
        return self.f.pure(f"{text} {a}, {b.name}", "i1" if "cmp" in text else a.kind, a.width)

    return method


class Reg:
    """A register or constant: one `kind` of number (double, i64, i1, ptr), or `width` of them."""

    def __init__(self, f: Function, name: str, kind: str, width: int = 1) -> None:
        self.f, self.name, self.kind, self.width = f, name, kind, width
        self.type = kind if width == 1 else f"<{width} x {kind}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__, __radd__ = _binary("fadd"), _binary("fadd", True)
    __sub__, __rsub__ = _binary("fsub"), _binary("fsub", True)
    __mul__, __rmul__ = _binary("fmul"), _binary("fmul", True)
    __truediv__, __rtruediv__ = _binary("fdiv"), _binary("fdiv", True)
    __floordiv__, __and__, __or__ = _binary("udiv"), _binary("and"), _binary("or")
    __lshift__, __rshift__ = _binary("shl"), _binary("ashr")
    __lt__, __le__ = _binary("fcmp olt"), _binary("fcmp ole")
    __gt__, __ge__ = _binary("fcmp ogt"), _binary("fcmp oge")
    equals, differs = _binary("fcmp oeq"), _binary("fcmp une")

    def __neg__(self) -> Reg:
        return self.f.pure(f"fneg {self}", self.kind, self.width)

    def __abs__(self) -> Reg:
        return self.f.intrinsic("fabs", self)

    def is_nan(self) -> Reg:
        return self.differs(self)

    def pick(self, a: Any, b: Any) -> Reg:
        """`a` where this condition holds, else `b`."""
        if not isinstance(a, Reg) and not isinstance(b, Reg):
            a = self.f.constant(a)
        a, b = self.f.match(a, b, width=self.width)
        return self.f.pure(f"select {self}, {a}, {b}", a.kind, a.width)

    def at_most(self, limit: Reg | float) -> Reg:
        return (self > limit).pick(limit, self)

    def at_least(self, limit: Reg | float) -> Reg:
        return (self < limit).pick(limit, self)

    def cast(self, how: str, kind: str) -> Reg:
        return self.f.pure(
            f"{how} {self} to {Reg(self.f, '', kind, self.width).type}", kind, self.width
        )

    def splat(self, width: int) -> Reg:
        if width == self.width:
            return self
        if not self.name.startswith("%"):
            return Reg(self.f, f"splat ({self})", self.kind, width)
        one = self.f.pure(f"insertelement <2 x {self.kind}> poison, {self}, i32 0", self.kind, 2)
        return one.shuffle(one, [0] * width)

    def shuffle(self, other: Reg, lanes: Sequence[int]) -> Reg:
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {i}' for i in lanes)}>"
        return self.f.pure(f"shufflevector {self}, {other}, {mask}", self.kind, len(lanes))

    def lane(self, i: int) -> Reg:
        return self.f.pure(f"extractelement {self}, i32 {i}", self.kind)

    def any(self) -> Reg:
        if self.width == 1:
            return self
        return self.f.pure(f"bitcast {self} to i{self.width}", f"i{self.width}").differs(0)

    def sum(self) -> Reg:
        """The lanes added up, by halves."""
        total = self
        while total.width > 2:
            half = total.width // 2
            total = total.shuffle(total, range(half)) + total.shuffle(total, range(half, 2 * half))
        return total if total.width == 1 else total.lane(0) + total.lane(1)

    def pointer(self, kind: str) -> Pointer:
        return Pointer(self.cast("inttoptr", "ptr") if self.kind == "i64" else self, kind)


class Pointer:
    """An array in memory. 32-bit ints come out as 64-bit ones."""

    def __init__(self, reg: Reg, kind: str, width: int = 1) -> None:
        self.reg, self.f, self.kind, self.width = reg, reg.f, kind, width

    def __str__(self) -> str:
        return str(self.reg)

    def __add__(self, offset: Reg | int) -> Pointer:
        if isinstance(offset, int) and not offset:
            return self
        text = f"getelementptr {self.kind}, {self.reg}, {self.f.constant(offset)}"
        return Pointer(self.f.pure(text, "ptr"), self.kind)

    def __getitem__(self, index: Reg | int) -> Reg:
        return self.load(index, self.width)

    def __setitem__(self, index: Reg | int, value: Any) -> None:
        value = self.f.constant(value, self.kind).splat(max(self.width, getattr(value, "width", 1)))
        self.f.do(f"store {value}, {self + index}, align {self._alignment()}")

    def load(self, index: Reg | int, width: int) -> Reg:
        kind = Reg(self.f, "", self.kind, width).type
        reg = self.f.fresh(
            f"load {kind}, {self + index}, align {self._alignment()}", self.kind, width
        )
        return reg.cast("sext", "i64") if self.kind == "i32" else reg

    def prefetch(self) -> None:
        flags = [self.f.constant(x, "i32") for x in (0, 2, 1)]  # to read, to the second cache, data
        self.f.call("llvm.prefetch.p0", "void", self.reg, *flags)

    def each(self, offsets: Reg) -> Reg:
        """A vector of addresses."""
        return self.f.pure(
            f"getelementptr {self.kind}, {self.reg}, {offsets}", "ptr", offsets.width
        )

    def load_first(self, count: int) -> Reg:
        """A vector of the first `count` items, touching no memory past them."""
        if count == 1:
            return self[0].splat(VECTOR)
        size = 1 << (count.bit_length() - 1)  # two loads of this size, overlapping, cover them all
        lanes = [i if i < size else i + 2 * size - count for i in range(count)]
        low, high = self.load(0, size), self.load(count - size, size)
        return low.shuffle(high, lanes + lanes[-1:] * (VECTOR - count))

    def _alignment(self) -> int:
        return {"i1": 1, "i8": 1, "i32": 4}.get(self.kind, 8)


class Module:
    """The text of an LLVM module."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.functions: dict[str, Function] = {}

    def function(self, name: str, returns: str, *parameters: str, public: bool = False) -> Function:
        """A parameter is a kind, such as "i64", or a kind and a star for a `Pointer`."""
        self.functions[name] = Function(self, name, returns, parameters, public)
        return self.functions[name]

    def __str__(self) -> str:
        outside = [text for name, text in self.declarations.items() if name not in self.functions]
        return "\n".join([*outside, *map(str, self.functions.values())])


class Function:
    """A function being written. Its `arguments` are registers and pointers."""

    def __init__(
        self, module: Module, name: str, returns: str, parameters: Sequence[str], public: bool
    ) -> None:
        self.module, self.name, self.returns = module, name, returns
        self.arguments: list[Any] = []
        for i, kind in enumerate(parameters):
            if kind.endswith("*"):
                self.arguments.append(Reg(self, f"%a{i}", "ptr").pointer(kind[:-1]))
            else:
                wide = kind == "vector"
                self.arguments.append(
                    Reg(self, f"%a{i}", *(("double", VECTOR) if wide else (kind, 1)))
                )
        listed = ", ".join(map(str, self.arguments))
        linkage = "" if public else "internal "
        self._head = f"define {linkage}{returns} @{name}({listed}) {_ATTRIBUTES} {{"
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._known: dict[str, Reg] = {}  # pure instructions whose results can be used here

    def __str__(self) -> str:
        end = "ret void" if self.returns == "void" else "unreachable"
        return "\n".join([self._head, *self._variables, *self._lines, end, "}"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def fresh(self, instruction: str, kind: str, width: int = 1) -> Reg:
        reg = Reg(self, f"%r{len(self._lines)}", kind, width)
        self._lines.append(f"{reg.name} = {instruction}")
        return reg

    def pure(self, instruction: str, kind: str, width: int = 1) -> Reg:
        """Like `fresh`, but reuse an earlier result: so tanh and its slope share one exp."""
        if instruction not in self._known:
            self._known[instruction] = self.fresh(instruction, kind, width)
        return self._known[instruction]

    def constant(self, x: Any, kind: str = "") -> Reg:
        if isinstance(x, (Reg, Pointer)):
            return x.reg if isinstance(x, Pointer) else x
        kind = kind or ("double" if isinstance(x, float) else "i64")
        return Reg(
            self, f"0x{struct.pack('>d', x).hex()}" if kind == "double" else str(int(x)), kind
        )

    def match(self, *operands: Any, width: int = 1) -> list[Reg]:
        """The operands as registers of one type."""
        regs = [x for x in operands if isinstance(x, Reg)]
        width = max(width, *[x.width for x in regs])
        return [self.constant(x, regs[0].kind).splat(width) for x in operands]

    def call(self, name: str, returns: str, *arguments: Any) -> Reg:
        """Call a function of this module, of the C library or of Python."""
        regs = [self.constant(x) for x in arguments]
        types = ", ".join(x.type for x in regs)
        self.module.declarations[name] = f"declare {returns} @{name}({types})"
        text = f"call {returns} @{name}({', '.join(map(str, regs))})"
        if returns != "void":
            return self.fresh(text, returns)
        self.do(text)
        return self.constant(0)

    def formula(self, name: str, *operands: Any) -> Reg:
        """Call a pure function whose operands and result are all of one type."""
        regs = self.match(*operands)
        kind = regs[0].type
        self.module.declarations[name] = f"declare {kind} @{name}({', '.join([kind] * len(regs))})"
        text = f"call {kind} @{name}({', '.join(map(str, regs))})"
        return self.pure(text, regs[0].kind, regs[0].width)

    def intrinsic(self, name: str, *operands: Any) -> Reg:
        width = max(getattr(x, "width", 1) for x in operands)
        return self.formula(f"llvm.{name}.{f'v{width}' if width > 1 else ''}f64", *operands)

    def vector(self, items: Sequence[Any]) -> Reg:
        first = self.constant(items[0])
        vector = Reg(self, "poison", first.kind, len(items))
        for i, item in enumerate(items):
            text = f"insertelement {vector}, {self.constant(item)}, i32 {i}"
            vector = self.pure(text, first.kind, len(items))
        return vector

    def gather(self, addresses: Reg, mask: Reg | None) -> Reg:
        """The doubles at a vector of addresses, in the lanes of the mask."""
        zeros = self.constant(0.0).splat(addresses.width)
        result = self._masked("gather", zeros.type, addresses, [], mask, [zeros])
        return self.fresh(result, "double", addresses.width)

    def scatter(self, addresses: Reg, numbers: Reg, mask: Reg | None) -> None:
        self.do(self._masked("scatter", "void", addresses, [numbers], mask, []))

    def _masked(
        self,
        how: str,
        returns: str,
        addresses: Reg,
        first: list[Reg],
        mask: Reg | None,
        last: list[Reg],
    ) -> str:
        width = addresses.width
        name = f"llvm.masked.{how}.v{width}f64.v{width}p0"
        lanes = (mask or self.constant(1, "i1")).splat(width)
        regs = [*first, addresses, self.constant(8, "i32"), lanes, *last]
        self.module.declarations[name] = (
            f"declare {returns} @{name}({', '.join(x.type for x in regs)})"
        )
        return f"call {returns} @{name}({', '.join(map(str, regs))})"

    def variable(self, initial: Any) -> Pointer:
        """A cell that can change in a loop: read and write its item 0. It ends up in a register."""
        initial = self.constant(initial)
        name = f"%v{len(self._variables)}"
        self._variables.append(f"{name} = alloca {initial.type}")
        cell = Pointer(Reg(self, name, "ptr"), initial.kind, initial.width)
        cell[0] = initial
        return cell

    def give(self, result: Any) -> None:
        """Return from the function."""
        self.do("ret void" if result is None else f"ret {self.constant(result)}")
        self.do(f"after{len(self._lines)}:")

    @contextmanager
    def when(self, condition: Reg, then_go_to: str = "", is_rare: bool = False) -> Iterator[None]:
        label, known = f"b{len(self._lines)}", self._known.copy()
        odds = ', !prof !{!"branch_weights", i32 1, i32 100000}' if is_rare else ""
        self.do(f"br {condition}, label %{label}, label %{label}.end{odds}\n{label}:")
        yield
        self.do(f"br label %{then_go_to or label + '.end'}\n{label}.end:")
        self._known = known

    @contextmanager
    def repeat(self, condition: Callable[[], Reg]) -> Iterator[None]:
        """A while loop."""
        label = f"test{len(self._lines)}"
        self.do(f"br label %{label}\n{label}:")
        with self.when(condition(), then_go_to=label):
            yield

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Reg]:
        """A for loop."""
        counter = self.variable(start)
        with self.repeat(lambda: counter[0] < stop):
            i = counter[0]
            yield i
            counter[0] = i + step


def _swap_blocks(a: Reg, b: Reg, size: int) -> tuple[Reg, Reg]:
    """Trade every other block of `size` lanes in `a` for the block before it in `b`."""
    low = [i - size + VECTOR if i & size else i for i in range(VECTOR)]
    return a.shuffle(b, low), a.shuffle(b, [i + size for i in low])


def transpose(rows: Sequence[Reg]) -> list[Reg]:
    """Turn a square of vectors over, by swapping ever larger blocks."""
    rows = list(rows)
    for size in (1, 2, 4):
        for i in range(VECTOR):
            if not i & size:
                rows[i], rows[i + size] = _swap_blocks(rows[i], rows[i + size], size)
    return rows


def sums(vectors: Sequence[Reg]) -> Reg:
    """The sum of each vector of a square, as one vector: a transpose that adds as it goes."""
    for size in (1, 2, 4):
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [Reg.__add__(*_swap_blocks(a, b, size)) for a, b in pairs]
    return vectors[0]
