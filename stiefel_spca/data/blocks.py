"""A few centred rows at a time: the unit of work of the pass over the data.

Rows are real in every field: a sample of p numbers with β parts each is a row of width pβ.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.data.threads import blas_kernel


class Block(ABC):
    """Consecutive centred samples X_b, of shape (rows, width). Results are in double precision."""

    span: slice  # which samples these are
    squared_norms: Array  # ‖x_i‖², of shape (rows,)

    @property
    def height(self) -> int:
        return self.span.stop - self.span.start

    @abstractmethod
    def times(self, matrix: Array) -> Array:
        """X_b E for a real (width, m) matrix E."""

    @abstractmethod
    def transposed_times(self, matrix: Array) -> Array:
        """X_bᵀ Y for a real (rows, m) matrix Y."""

    @abstractmethod
    def dense(self, rows: Array | slice = slice(None)) -> Array:
        """Some of the rows, written out. Not to be modified."""

    @abstractmethod
    def strips(self, columns: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """All the rows, or some columns of them, written out as many at a time as memory allows."""

    def taken(self, rows: Array, span: slice) -> "Block":
        """The block of some of these rows, counted from the first, as the samples of `span`."""
        return DenseBlock(self.dense(rows), span)

    def picked(self, chosen: Array, columns: Array | None = None) -> Array:
        """Those of the `chosen` samples, by their ascending numbers, that lie in this block."""
        own = np.zeros(self.height, bool)
        first, last = np.searchsorted(chosen, [self.span.start, self.span.stop])
        own[chosen[first:last] - self.span.start] = True
        if columns is None:
            return self.dense(own.nonzero()[0])
        return np.concatenate([rows[own[span]] for span, rows in self.strips(columns)])

    def gram(self, columns: Array | None, weights: Array) -> Array:
        """Σ w_i x_i x_iᵀ, over all the columns or some."""
        roots, total = None if (weights == 1).all() else np.sqrt(weights)[:, None], None
        for span, rows in self.strips(columns):
            rows = rows if roots is None else roots[span] * rows
            total = rows.T @ rows if total is None else np.add(total, rows.T @ rows, out=total)
        return np.asarray(total)

    def column_sums(self, weights: Array) -> Array:
        """Σ w_i x_i, accumulated in double precision."""
        return weights @ self.dense()

    def column_squares(self, weights: Array) -> Array:
        """Σ w_i x_i², entry by entry, for weights of shape (rows,)."""
        rows = self.dense()
        return (
            np.einsum("ij,ij->j", rows, rows) if (weights == 1).all() else weights @ (rows * rows)
        )

    @staticmethod
    def few_at_a_time(chosen: Array, width: int) -> Iterator[Array]:
        """The numbers of the chosen rows, in runs so short that sparse rows may be written out."""
        rows, step = chosen.nonzero()[0], 1 + 2**18 // width
        return (rows[first : first + step] for first in range(0, len(rows), step))

    def cell_sums(
        self, function: Callable[[Array, Any], list[Array]], beta: int, weights: Array
    ) -> Array:
        """Σ_i w_i f(x_il, l) for each variable l, with the arrays f of `function` side by side.

        It is given cells of shape (..., β), and what picks their variables out of an array.
        """
        cells = self.dense().reshape(self.height, -1, beta)
        return np.hstack([np.tensordot(weights, each, 1) for each in function(cells, slice(None))])

    def first_non_finite(self) -> tuple[int, int, float] | None:
        """The row (among all samples), real column and value of the first NaN or inf."""
        for row in np.flatnonzero(~np.isfinite(self.squared_norms)):
            values = self.dense(np.array([row]))[0]
            for column in np.flatnonzero(~np.isfinite(values)):
                return self.span.start + int(row), int(column), float(values[column])
        return None


class DenseBlock(Block):
    """Rows held as a C-contiguous array in single or double precision."""

    def __init__(self, rows: Array, span: slice, squared_norms: Array | None = None) -> None:
        self.rows, self.span, self.known_norms = rows, span, squared_norms

    @property
    def squared_norms(self) -> Array:  # type: ignore[override]
        if self.known_norms is None:
            rows = self.dense()
            self.known_norms = np.vecdot(rows, rows)
        return self.known_norms

    def times(self, matrix: Array) -> Array:
        rows, matrix = self.rows, matrix.astype(self.rows.dtype, copy=False)
        end, strips = self._stacking(matrix.shape[1], lowest=16)
        if not end:
            return (rows @ matrix).astype(float, copy=False)
        product = np.empty((len(rows), matrix.shape[1]), rows.dtype)
        np.matmul(rows[:end].reshape(strips), matrix, out=product[:end].reshape(strips))
        np.matmul(rows[end:], matrix, out=product[end:])
        return product.astype(float, copy=False)

    def transposed_times(self, matrix: Array) -> Array:
        # (YᵀX)ᵀ lets BLAS read the rows in the order they are stored: twice as fast as XᵀY.
        rows, matrix = self.rows, matrix.astype(self.rows.dtype, copy=False)
        end, strips = self._stacking(matrix.shape[1], lowest=8 * rows.itemsize)
        if not end:
            return (matrix.T @ rows).T.astype(float, copy=False)
        products = matrix[:end].reshape(strips).mT @ rows[:end].reshape(strips)
        return (products.sum(axis=0) + matrix[end:].T @ rows[end:]).T.astype(float, copy=False)

    def _stacking(self, columns: int, lowest: int) -> tuple[int, tuple[int, int, int]]:
        """How many rows fill whole strips, and the shape that stacks those; 0 if too low to pay."""
        height, width = self.rows.shape
        small = tuning.SMALL_PRODUCT.get(blas_kernel(), 0) * (columns > 1)
        strip = min(small // (width * columns) // 8 * 8, tuning.TALLEST_STRIP)
        count = height // strip if lowest <= strip < height else 0
        return count * strip, (count, strip, -1)

    def dense(self, rows: Array | slice = slice(None)) -> Array:
        return self.rows[rows].astype(float, copy=False)

    def strips(self, columns: Array | None = None) -> Iterator[tuple[slice, Array]]:
        rows = self.rows if columns is None else self.rows.take(columns, axis=1)
        yield slice(0, self.height), rows.astype(float, copy=False)


class Projection:
    """A block as seen from a point U: its scores, energies and distances.

    `basis` is U embedded as a real matrix, and `precision` the data's machine epsilon.
    `scores` are the parts of Uᴴx_i, of shape (rows, kβ).
    """

    shares: Array | float = (
        1.0  # how much of a whole row each one is, where some have missing cells
    )

    def __init__(
        self, block: Block, basis: Array, beta: int, precision: float, scores: Array
    ) -> None:
        self.block, self.basis, self.beta, self.precision = block, basis, beta, precision
        self.scores = scores

    @cached_property
    def energies(self) -> Array:
        """e_ij = |u_jᴴx_i|², of shape (rows, k)."""
        parts = self.scores.reshape(len(self.scores), -1, self.beta)
        return np.einsum("ijb,ijb->ij", parts, parts)

    @cached_property
    def squared_distances(self) -> Array:
        """d_i² = ‖x_i‖² − Σ_j e_ij, never negative."""
        norms = self.block.squared_norms
        squared = norms - np.einsum("ij,ij->i", self.scores, self.scores)
        # The subtraction cancels for samples almost in the subspace: those get a true residual.
        for rows in self.block.few_at_a_time(
            squared < self.precision**0.4 * norms, len(self.basis)
        ):
            residuals = self.block.dense(rows) - self.scores[rows] @ self.basis.T
            squared[rows] = np.vecdot(residuals, residuals)
        return squared
