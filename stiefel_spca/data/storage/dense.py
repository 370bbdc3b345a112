"""Samples in an array, in memory or mapped from a file."""

import math
from typing import Any, Self

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.blocks import Block, DenseBlock
from stiefel_spca.data.table import LocalTable, Table, real_columns


class DenseTable(LocalTable):
    """The rows of an (n, p) or (n, p, 4) array of any dtype and strides, which is only read.

    Blocks are converted and centred as they are needed. With `keep`, and unless the array is
    `streamed`, they are then held: that is the one centred copy, or mere views if nothing changed.
    """

    scales: Array | None = None

    def __init__(
        self,
        array: Array,
        field: Field,
        *,
        streamed: bool = False,
        center: Array | None = None,
        keep: bool = False,
        first_row: int = 0,
    ) -> None:
        super().__init__(len(array), array.shape[1], field, array.dtype)
        # A small array is converted once, and not in every pass.
        is_small = array.size < tuning.SINGLE_NUMBERS[0] and not streamed
        self.array = np.ascontiguousarray(array, self._stored_dtype) if is_small else array
        self.streamed = streamed
        self.center = center
        self._keep = keep and not streamed
        self._first_row = first_row
        fitting = tuning.BLOCK_BYTES // (self.width * self.dtype.itemsize)
        height = min(max(fitting, tuning.FEWEST_ROWS), tuning.MOST_ROWS)
        self.block_count = math.ceil(self.n / height)
        self._held: dict[int, DenseBlock] = {}
        self._norms: dict[int, Array] | None = {} if keep else None

    @property
    def _stored_dtype(self) -> np.dtype:
        return np.dtype(self.dtype.char.upper()) if self.field.beta == 2 else self.dtype

    def rows_at(self, chosen: Array, variables: Array | None = None) -> Array:
        rows = self._rows(chosen).astype(float, copy=False)
        return rows if variables is None else rows[:, real_columns(variables, self.field.beta)]

    def _blocks_of(self, rows: Array) -> list[Block]:
        # A sweep would convert and centre all the blocks that are not held.
        return [DenseBlock(self._rows(rows), slice(0, len(rows)))]

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        keeps = keep and not self.streamed
        return self._with(center=center, _keep=keeps, _held={}, _norms={} if keep else None)

    def in_single(self) -> Table:
        least, most = tuning.SINGLE_NUMBERS
        if not (self._keep and self.dtype == float and least <= self.stored_numbers <= most):
            return self
        single = self.cached("single", self._rounded, any_weights=True)
        return self if single is None else single._with(_weights=self._weights, count=self.count)

    def _rounded(self) -> Self | None:
        """The blocks in single precision, unless they would overflow or lose a column."""
        if not 1e-20 < self.squared_norms().max() < 1e20 or self.is_graded():
            return None
        held = []
        room = np.empty((self.n, self.width), np.float32)
        for block in map(self.block, range(self.block_count)):
            rows = room[block.span.start - self._first_row : block.span.stop - self._first_row]
            rows[:] = block.rows
            held.append(DenseBlock(rows, block.span, block.squared_norms))
        return self._with(_held=dict(enumerate(held)), precision=2.0**-23)

    def rescaled(self, scales: Array) -> Self:
        return self.shifted(None)._with(scales=scales)

    def resident(self, center: Array | None) -> Self:
        rows = self.shifted(center)._rows(slice(None))
        shape = (self.n, *self.array.shape[1:])
        array = rows.view(self._stored_dtype).reshape(shape)
        # Its blocks are mere views, and holding them would double it when it is spilled or moved.
        return type(self)(array, self.field, streamed=True, keep=True, first_row=self._first_row)

    def __sizeof__(self) -> int:
        return self.array.nbytes  # Dask's scheduler moves the lighter of a task's inputs

    def __getstate__(self) -> dict[str, Any]:
        """The centred blocks and their room would each be pickled as another copy of the array."""
        if not (self._keep and self.precision == np.finfo(self.dtype).eps):
            return vars(self)  # the blocks of a table in single precision cannot be read again
        known = {key: each for key, each in self._of_rows.items() if key not in ("room", "single")}
        return vars(self) | {"_held": {}, "_of_rows": known}

    def block(self, index: int) -> DenseBlock:
        if index in self._held:
            return self._held[index]
        top, bottom = (self.n * edge // self.block_count for edge in (index, index + 1))
        out = self._room()[top:bottom] if self._keep and self._moves else None
        block = DenseBlock(
            self._rows(slice(top, bottom), out),
            slice(self._first_row + top, self._first_row + bottom),
            None if self._norms is None else self._norms.get(index),
        )
        if self._norms is not None:
            self._norms[index] = block.squared_norms
        if self._keep:
            self._held[index] = block
        return block

    def _rows(self, chosen: Array | slice, out: Array | None = None) -> Array:
        rows = np.ascontiguousarray(self.array[chosen], dtype=self._stored_dtype)
        rows = rows.view(self.dtype).reshape(len(rows), self.width)
        if not self._moves:
            return rows
        # Single-precision rows are centred in double precision and rounded once.
        out = np.empty_like(rows) if out is None else out
        rows = rows if self.scales is None else rows / self.scales
        return np.subtract(
            rows, 0 if self.center is None else self.center, out=out, casting="same_kind"
        )

    @property
    def _moves(self) -> bool:
        return self.center is not None or self.scales is not None

    def _room(self) -> Array:
        """Memory for the held blocks. One large allocation is far faster than many small ones."""
        return self.cached(
            "room", lambda: np.empty((self.n, self.width), self.dtype), any_weights=True
        )


def in_memory(rows: Array, field: Field) -> DenseTable:
    """The table of some real (n, width) rows."""
    parts = rows.reshape(len(rows), -1, field.beta)
    return DenseTable(field.parts_to_loadings(parts), field, keep=True)
