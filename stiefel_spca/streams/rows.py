"""The rows that a stream holds: real (n, pβ) arrays, or CSR matrices if they came sparse."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from stiefel_spca.algebra import Field
from stiefel_spca.data import Table
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.data.storage.sparse import SparseTable

Rows = Any

_PIECE_NUMBERS = 2**22  # of a dense batch are converted at a time, which is 32 MiB
_LARGEST = 1e60  # beyond it, the powers of a number overflow


def pieces_of(table: Table) -> Iterator[Rows]:
    """Copies of the rows of an uncentred table, in pieces of bounded size."""
    if isinstance(table, SparseTable):
        for index in range(table.block_count):
            yield table.block(index).rows.astype(float)
        return
    step = 1 + _PIECE_NUMBERS // table.width
    for top in range(0, table.n, step):
        yield table.rows_at(np.arange(top, min(top + step, table.n)))


def is_in_range(table: Table) -> bool:
    """Whether no row of a table has a cell that `check_finite` would refuse."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(table.xp.all(table.squared_norms() < _LARGEST**2))


def check_finite(rows: Rows, field: Field) -> None:
    """Refuse NaN, inf and numbers whose powers overflow, and name the column of the first."""
    cells = rows.data if sparse.issparse(rows) else rows.ravel()
    if cells.min(initial=0) > -_LARGEST and cells.max(initial=0) < _LARGEST:
        return
    place = np.argmin(np.abs(cells) < _LARGEST)
    column = rows.indices[place] if sparse.issparse(rows) else place % rows.shape[1]
    raise ValueError(
        f"rows holds {cells[place]:g} in column {column // field.beta}; a stream takes finite "
        f"numbers below {_LARGEST:g}, so fill that cell, as by result.impute, or drop its row"
    )


def stacked(pieces: Sequence[Rows]) -> Rows:
    """The pieces one below the other. They are sparse if any of them is."""
    if any(map(sparse.issparse, pieces)):
        return sparse.vstack(list(map(sparse.csr_array, pieces)), format="csr")
    filled = [piece for piece in pieces if len(piece)]
    return filled[0] if len(filled) == 1 else np.concatenate(pieces)


def numbers_per_row(rows: Rows) -> int:
    """How many numbers are stored for a row, on average."""
    return max(rows.size // rows.shape[0], 1)


def as_samples(rows: Rows, field: Field) -> Any:
    """The rows in their field, as a user would pass them."""
    if sparse.issparse(rows):
        return rows if field.beta == 1 else rows[:, ::2] + 1j * rows[:, 1::2]
    return field.parts_to_loadings(rows.reshape(len(rows), -1, field.beta))


def as_table(rows: Rows, field: Field) -> Table:
    """The rows as an uncentred table."""
    return read_rows(as_samples(rows, field), field)[0]
