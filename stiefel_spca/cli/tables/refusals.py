"""The refusals of a file that is too large, or not of its kind."""

from collections.abc import Iterator
from contextlib import contextmanager

MAX_CELLS = 50_000_000  # 400 MB as doubles, and several times that as text


def refuse_past(size: int, limit: int | None = None, unit: str = "cells") -> None:
    """Refuse a table that would not fit in memory."""
    limit = limit or MAX_CELLS
    if size > limit:
        raise ValueError(
            f"it holds over {limit:,} {unit}, which is the limit; pass a part of it, or call the "
            "library on a memory map or a Dask array"
        )


@contextmanager
def opening(kind: str) -> Iterator[None]:
    """Put into words whatever a format's library raises on a file that is not of its kind."""
    try:
        yield
    except (MemoryError, PermissionError, ImportError):
        raise
    except Exception as error:
        raise ValueError(f"it is not {kind}, or is damaged ({error}); save it again") from error
