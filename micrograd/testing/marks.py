"""Mark an exercise in a notebook, and let the cells after it run."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def marking() -> Iterator[None]:
    """Print "Right." if the block ends well, and "Not yet." with the reason if it raises.

    >>> with marking():
    ...     assert 2 + 2 == 5, "Count again."
    Not yet. Count again.
    """
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        print(f"Not yet. {kind}{error}")
    else:
        print("Right.")
