"""A table that has been read, with an account of all that was left out, and its refusals."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stiefel_spca.algebra import Array
from stiefel_spca.files import require

MAX_CELLS = 50_000_000

Codes = Sequence[tuple[float, str]]  # numbers that mean missing, each with a column where it does


class Aside(NamedTuple):
    """A column that is no variable."""

    reason: str  # such as "identifiers", "dates" or "text"
    cells: list[str]
    numbers: Array | None  # if it holds no words
    order: list[str]  # of its categories, if the file gives one


@dataclass(frozen=True, eq=False)
class Sheet:
    """The variables of a file, and what else it held."""

    values: Array  # (n, p), with NaN for missing cells; a .npy file's array as it is
    variables: list[str]  # what they are called, in every message and in every file
    has_names: bool  # whether the file gave those names, or they are places, such as "column 3"
    lines: Array  # where each row stands in the file, from 1
    aside: dict[str, Aside] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was decided in reading it
    codes: Codes = ()

    @property
    def X(self) -> Any:
        """The values as the factories take them: a frame if the columns have names."""
        if self.names is None:
            return self.values
        return require("pandas").DataFrame(self.values, columns=self.names, copy=False)

    @property
    def names(self) -> list[str] | None:
        """Those of the variables; None if the file names no columns."""
        return self.variables if self.has_names else None

    def reworded(self, message: str) -> str:
        """A message of the library, which counts from 0, with this table's variables and lines."""
        column = r"column (\d+)( \(.*?\))? of X"
        message = re.sub(column, lambda found: repr(self.variables[int(found[1])]), message)
        row = r"(?<=from )row (\d+)"
        return re.sub(row, lambda found: f"line {self.lines[int(found[1])]}", message)

    def account(self) -> list[str]:
        """A line for each kind of column that was set aside, and for each other decision."""
        kinds: dict[str, list[str]] = {}
        for name, column in self.aside.items():
            kinds.setdefault(column.reason, []).append(name)
        lines = [f"set aside as {kind}: {in_words('', names, 8)}" for kind, names in kinds.items()]
        return self.notes + lines


def in_words(noun: str, items: Sequence[object], most: int = 5) -> str:
    """Such as "lines 3, 4 and 7"."""
    shown = [*map(str, items[:most]), *([f"{len(items) - most:,} more"] * (len(items) > most))]
    listed = " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
    return f"{noun}{'s' * (len(items) > 1)} {listed}" if noun else listed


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
