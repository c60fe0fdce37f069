"""Native code that moves cases between rows of an array and the lanes of nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .ir import VECTOR, Function, Pointer, Reg, transpose


def each_vector(
    f: Function, lanes: int, row_of: Callable[[Reg], Reg], move: Callable[[Reg, list[Reg]], None]
) -> None:
    """Call `move(lane, rows)` for each vector of lanes, with the row that belongs in each lane."""
    width = min(lanes, VECTOR)
    with f.loop(0, lanes, width) as lane:
        move(lane, [row_of(lane + i) for i in range(width)])


def load(
    array: Pointer, width: int, rows: Sequence[Reg], lanes: Pointer, addresses: Pointer
) -> None:
    """Copy column j of `rows` to `lanes + addresses[j]`."""
    starts = [array + row * width for row in rows]

    def square(column: Reg | int, count: int) -> None:
        if len(rows) == 1 or count < 3:
            items = [[(start + column)[j] for start in starts] for j in range(count)]
            columns = [xs[0] if len(xs) == 1 else array.f.vector(xs) for xs in items]
        else:
            columns = transpose([(start + column).load_first(count) for start in starts])
        for j in range(count):
            lanes[(addresses + column)[j]] = columns[j]

    _by_squares(array.f, width, square)


def store(
    array: Pointer, width: int, rows: Sequence[Reg], lanes: Pointer, addresses: Pointer
) -> Reg:
    """The reverse of `load`. Returns whether any of the numbers is nan."""
    f, starts = array.f, [array + row * width for row in rows]
    found = f.variable(f.constant(0, "i1").splat(VECTOR))

    def square(column: Reg | int, count: int) -> None:
        columns = [lanes.load((addresses + column)[j], VECTOR) for j in range(count)]
        for vector in columns:
            found[0] = found[0] | vector.is_nan()
        for start, vector in zip(
            starts, transpose(columns + columns[-1:] * (VECTOR - count)), strict=True
        ):
            (start + column).store_first(count, vector)

    _by_squares(f, width, square)
    return found[0].any()


def prefetch(start: Pointer, count: int) -> None:
    """Have the next rows on their way from memory while these are worked on."""
    if 512 <= count <= 4096:  # the processor sees to shorter rows, and longer ones would not stay
        f = start.f
        with f.loop(0, count, VECTOR) as i:
            flags = [f.constant(x, "i32") for x in (0, 2, 1)]  # to read, to the second cache, data
            f.call("llvm.prefetch.p0", "void", (start + i).reg, *flags)


def _by_squares(f: Function, width: int, square: Callable[[Reg | int, int], None]) -> None:
    whole = width - width % VECTOR
    if whole:
        with f.loop(0, whole, VECTOR) as column:
            square(column, VECTOR)
    if width > whole:
        square(whole, width - whole)
