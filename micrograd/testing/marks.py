"""Mark an exercise in a notebook, and let the cells after it run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

remarks: ContextVar[list[str]] = ContextVar("remarks")  # what checks have noted inside the block


@contextmanager
def marking() -> Iterator[None]:
    """Print "Right." if the block ends well, and "Not yet." with the reason if it raises.

    Any notes of a `check_engine` that passed come after that.

    >>> with marking():
    ...     assert 2 + 2 == 5, "Count again."
    Not yet. Count again.
    """
    notes: list[str] = []
    token = remarks.set(notes)
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        print(f"Not yet. {kind}{error}")
    else:
        print("Right.")
    finally:
        remarks.reset(token)
    for note in dict.fromkeys(notes):
        print(note)
