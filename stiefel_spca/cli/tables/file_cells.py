"""The cells of a file: first in rows of any length, and then as the grid of one table."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.refusals import refuse_past

HEAD = 100  # the layout of a table is judged from this many rows
COMMENT = r"^(#(\D|$)|[!%^]|@[A-Za-z]+( |$))"  # as NumPy, GEO, MATLAB and ARFF begin one
STORED_TEXT = "stored as text"  # the role of a column, whatever its cells look like
UNSAVED = "a formula with no saved value"


class Cells(NamedTuple):
    """The rows of a file. Cell j of row i lies at starts[i] + j * strides[i]."""

    text: Any  # an Arrow array, without spaces around a cell
    typed: Array | None  # beside it, a workbook's true numbers, with NaN for other cells
    starts: Array
    strides: Array
    lengths: Array
    filled: Array  # how many cells of each row are not empty
    lines: Array  # where each row begins in the file, from 1
    quoted: tuple[int, ...] = ()  # the columns that a text file marks as text

    def row(self, i: int) -> list[str]:
        """One row as text."""
        places = self.starts[i] + self.strides[i] * np.arange(self.lengths[i])
        return self.text.take(places).tolist()

    def after_gap(self, rows: Array) -> Array:
        """Which rows of several cells follow an empty row, or a title."""
        return (self.filled[rows - 1] <= 1) & (self.filled[rows] > 1)

    def block(self, rows: Array, width: int) -> tuple[list[Any], Array | None]:
        """The text columns and the typed numbers of these rows, cut or padded to one width."""
        refuse_past(len(rows) * width)
        across = np.arange(width)[:, None]
        beyond = across >= self.lengths[rows]
        places = self.starts[rows] + self.strides[rows] * across
        places[beyond] = 0
        text = self.text.take(pa.array(places.ravel(), mask=beyond.ravel())).fill_null("")
        typed = None if self.typed is None else np.where(beyond, np.nan, self.typed[places]).T
        return in_columns(text, width), typed


class Grid(NamedTuple):
    """The cells of a table, whose text is not yet read as numbers."""

    names: list[str] | None
    columns: list[Any]  # Arrow arrays of text
    typed: Array | None  # (n, p), as in Cells
    lines: Array
    notes: list[str]
    roles: dict[int, str]  # what the file itself says of columns that are no variables
    unit: str = "line"  # what `lines` counts
    orders: tuple[list[str], ...] = ()  # each column's categories, if the file lists any
    ranked: tuple[int, ...] = ()  # the columns whose categories the file marks as ordered

    def cells_of(self, j: int) -> list[str]:
        """A column as text."""
        cells = self.columns[j].tolist()
        if self.typed is None:
            return cells
        numbers = ("" if np.isnan(x) else repr(x) for x in self.typed[:, j].tolist())
        return [cell or number for cell, number in zip(cells, numbers, strict=True)]


def in_columns(text: Any, width: int) -> list[Any]:
    """Cut an Arrow array into columns of equal length."""
    n = len(text) // width
    return [text.slice(j * n, n) for j in range(width)]
