"""Samples in an array of another library than NumPy, which stay on its device."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.blocks import Block, DenseBlock
from stiefel_spca.data.table import LocalTable, Terms, real_columns
from stiefel_spca.devices import (
    beside,
    in_double,
    namespace,
    ones_beside,
    taken,
    to_host,
    without_gradients,
)

_PROBE_ORDER = 64  # of a product that is large enough to be given to a GPU's tensor cores
_PROBE_ERROR = 1e-5  # single precision errs by 1e-7, and TensorFloat-32 by 3e-4


class DeviceBlock(Block):
    """Rows on a device, in single or double precision. All that it returns stays there.

    It avoids arrays whose shape depends on the data, since the host must wait for each of those.
    """

    def __init__(self, rows: Any, span: slice, norms: dict[int, Any]) -> None:
        self.rows, self.span = rows, span
        self.xp = namespace(rows)
        self._norms = norms  # the table's cache of squared norms, keyed by a block's first row

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceBlock, (self.rows, self.span, self._norms)  # a module cannot be pickled

    def placed(self, values: Any) -> Any:
        return beside(values, self.rows)

    def own(self, values: Array | None) -> Array:
        if values is None:
            return ones_beside(self.height, self.rows)
        return self.placed(taken(values, self.span))

    @property
    def squared_norms(self) -> Array:  # type: ignore[override]
        if self.span.start not in self._norms:
            self._norms[self.span.start] = self._squared_lengths(self.dense())
        return self._norms[self.span.start]

    def times(self, matrix: Array) -> Array:
        return in_double(self.rows @ self._like_rows(matrix))

    def transposed_times(self, matrix: Array) -> Array:
        return in_double((self._like_rows(matrix).T @ self.rows).T)

    def dense(self, rows: Array | slice = slice(None)) -> Array:
        return in_double(taken(self.rows, rows))

    def strips(self, columns: Array | None = None) -> Iterator[tuple[slice, Array]]:
        rows = self.rows if columns is None else taken(self.rows, columns, axis=1)
        yield slice(0, self.height), in_double(rows)

    def picked(self, chosen: Array, columns: Array | None = None) -> Array:
        rows = self.dense(self.among(chosen))
        return rows if columns is None else taken(rows, columns, axis=1)

    def gram(self, columns: Array | None, weights: Array) -> Array:
        ((_, rows),) = self.strips(columns)
        return (weights[:, None] * rows).T @ rows

    def signed_gram(self, weights: Array) -> Array:
        (changed,) = self.xp.nonzero(weights)
        rows = self.dense(changed)
        return (taken(weights, changed)[:, None] * rows).T @ rows

    def column_squares(self, weights: Array) -> Array:
        return weights @ self.dense() ** 2

    def squared_residuals(
        self, estimates: Array, is_cancelled: Array, scores: Array, basis: Array
    ) -> Array:
        # Recomputing all the rows is quicker than waiting for the device to list the cancelled.
        residuals = self.rows - self._like_rows(scores) @ self._like_rows(basis).T
        return self.xp.where(is_cancelled, self._squared_lengths(residuals), estimates)

    def first_non_finite(self) -> tuple[int, int, float] | None:
        if self.xp.all(self.xp.isfinite(self.rows)):
            return None
        return DenseBlock(to_host(self.rows), self.span).first_non_finite()

    def _like_rows(self, matrix: Array) -> Any:
        return self.xp.astype(self.placed(matrix), self.rows.dtype, copy=False)

    def _squared_lengths(self, rows: Any) -> Array:
        return in_double(self.xp.linalg.vector_norm(rows, axis=1)) ** 2  # without a temporary


class DeviceTable(LocalTable):
    """The rows of an (n, p) or (n, p, 4) array of any dtype, which is only read.

    Blocks are converted and centred as they are needed. With `keep` they are then held, if they
    take no more room than the array itself, and for as long as the device has that room.
    """

    speed = tuning.DEVICE_SPEED
    center: Any = None
    scales: Any = None

    def __init__(self, array: Any, field: Field, *, first_row: int = 0) -> None:
        bits = _bits(array)
        is_single = 0 < bits <= 32
        super().__init__(array.shape[0], array.shape[1], field, np.float32 if is_single else float)
        self.array = without_gradients(array)
        self.home = beside(np.zeros(0), self.array)
        if is_single and not self._multiplies_in_single():
            self.dtype, self.precision = np.dtype(float), 2.0**-52
        fewest, most = tuning.DEVICE_BLOCK_NUMBERS
        numbers = min(max(self.stored_numbers // tuning.DEVICE_BLOCKS, fewest), most)
        self.block_count = min(max(self.stored_numbers // numbers, 1), self.n)
        self._first_row = first_row
        self._keep = False
        self._held: dict[int, DeviceBlock] = {}
        self._norms: dict[int, Any] = {}

    def _multiplies_in_single(self) -> bool:
        """Whether products keep single precision. TensorFloat-32 and autocast lose it."""
        matrix = np.random.default_rng(0).standard_normal((_PROBE_ORDER, _PROBE_ORDER), np.float32)
        exact = matrix.astype(float) @ matrix
        there = self.placed(matrix)
        error = to_host(there @ there) - exact
        return bool(np.abs(error).max() < _PROBE_ERROR * np.abs(exact).max())

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        if keep:
            self._held.clear()  # only the shifted table is to hold a copy
        center = None if center is None else self.placed(center)
        return self._with(center=center, _keep=keep, _held={}, _norms={})

    def rescaled(self, scales: Array) -> Self:
        return self.shifted(None)._with(scales=self.placed(scales))

    def resident(self, center: Array | None) -> Self:
        return self.shifted(center)  # the worker keeps the chunk itself, and no copy beside it

    def __sizeof__(self) -> int:
        return self.stored_numbers * self.dtype.itemsize  # for Dask's scheduler

    def rows_at(self, chosen: Array, variables: Array | None = None) -> Array:
        rows = self._converted(taken(self.array, chosen))
        if variables is not None:
            rows = taken(rows, real_columns(variables, self.field.beta), axis=1)
        return np.array(to_host(rows), dtype=float)

    def _blocks_of(self, rows: Array) -> list[Block]:
        return [DenseBlock(self.rows_at(rows), slice(0, len(rows)))]

    def block(self, index: int) -> DeviceBlock:
        if index in self._held:
            return self._held[index]
        top = self.n * index // self.block_count
        bottom = self.n * (index + 1) // self.block_count
        rows = self._converted(self.array[top:bottom, ...])
        span = slice(self._first_row + top, self._first_row + bottom)
        block = DeviceBlock(rows, span, self._norms)
        if self._keep and 8 * self.dtype.itemsize <= _bits(self.array):
            self._held[index] = block
        return block

    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms:
        try:
            return super()._sweep(kernel)
        except (MemoryError, RuntimeError) as error:
            is_out_of_memory = isinstance(error, MemoryError) or "memory" in str(error).lower()
            if not (self._keep and is_out_of_memory):
                raise
        self._keep = False
        self._held.clear()
        return super()._sweep(kernel)

    def _converted(self, samples: Any) -> Any:
        """Real rows in the table's precision. They are centred in double, and rounded once."""
        xp = self.xp
        if self.field.beta == 2:
            is_complex = xp.isdtype(samples.dtype, "complex floating")
            real = xp.real(samples) if is_complex else samples
            imaginary = xp.imag(samples) if is_complex else xp.zeros_like(samples)
            samples = xp.stack([real, imaginary], axis=-1)
        dtype = xp.float32 if self.dtype == np.float32 else xp.float64
        rows = xp.reshape(xp.astype(samples, dtype, copy=False), (samples.shape[0], self.width))
        if self.scales is not None:
            rows = rows / self.scales
        if self.center is not None:
            rows = rows - self.center
        return xp.astype(rows, dtype, copy=False)


def _bits(array: Any) -> int:
    """The size of one real floating-point number of the array; 0 for integers and truth values."""
    xp = namespace(array)
    is_floating = xp.isdtype(array.dtype, ("real floating", "complex floating"))
    return xp.finfo(array.dtype).bits if is_floating else 0
