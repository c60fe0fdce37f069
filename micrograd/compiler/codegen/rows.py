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
    array: Pointer, width: int, pitch: Reg, count: Reg, lanes: Pointer, addresses: Pointer
) -> Reg:
    """Copy `count` numbers from `lanes + addresses[j]` to column j. Says whether any is nan.

    Each column lies in one piece, `pitch` after the last, and has room for whole vectors.
    """
    f = array.f
    found = f.variable(f.constant(0, "i1").splat(VECTOR))
    with f.loop(0, width) as j:
        source, target = lanes + addresses[j], array + j * pitch
        with f.loop(0, count, VECTOR) as i:
            target[i] = vector = source.load(i, VECTOR)
            found[0] = found[0] | vector.is_nan()
    return found[0].any()


def prefetch(start: Pointer, count: int) -> None:
    """Have the next rows on their way from memory while these are worked on."""
    if 512 <= count <= 4096:  # the processor sees to shorter rows, and longer ones would not stay
        with start.f.loop(0, count, VECTOR) as i:
            (start + i).prefetch()


def _by_squares(f: Function, width: int, square: Callable[[Reg | int, int], None]) -> None:
    whole = width - width % VECTOR
    if whole:
        with f.loop(0, whole, VECTOR) as column:
            square(column, VECTOR)
    if width > whole:
        square(whole, width - whole)
