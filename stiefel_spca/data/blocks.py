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
from stiefel_spca.devices import in_double, row_dots, to_host

_ONES = np.ones(tuning.MOST_ROWS)
_ONES.flags.writeable = False


class Block(ABC):
    """Consecutive centred samples X_b, of shape (rows, width). Results are in double precision.

    They are arrays of the library `xp`, in which a kernel is to be written. Operands may also be
    NumPy's.
    """

    span: slice  # which samples these are
    squared_norms: Array  # ‖x_i‖², of shape (rows,)
    xp: Any = np

    @property
    def height(self) -> int:
        return self.span.stop - self.span.start

    def placed(self, values: Any) -> Any:
        """An array, moved to where the rows are."""
        return values

    def own(self, values: Array | None) -> Array:
        """This block's part of an array with a row for each sample; ones, for None."""
        return self._ones if values is None else values[self.span]

    @property
    def _ones(self) -> Array:
        """Not to be modified. To make them anew in each pass would slow a small fit by 2%."""
        return _ONES[: self.height] if self.height <= len(_ONES) else np.ones(self.height)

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
        return DenseBlock(to_host(self.dense(rows)), span)

    def among(self, chosen: Array) -> Array:
        """The positions in this block of the samples whose sorted numbers are `chosen`."""
        first, last = np.searchsorted(chosen, [self.span.start, self.span.stop])
        return chosen[first:last] - self.span.start

    def picked(self, chosen: Array, columns: Array | None = None) -> Array:
        """The rows `among` the chosen samples, written out in full or for some columns."""
        own = np.zeros(self.height, bool)
        own[self.among(chosen)] = True
        if columns is None:
            return self.dense(own.nonzero()[0])
        return np.concatenate([rows[own[span]] for span, rows in self.strips(columns)])

    def gram(self, columns: Array | None, weights: Array) -> Array:
        """Σ w_i x_i x_iᵀ, over all the columns or some."""
        roots = None if (weights == 1).all() else np.sqrt(weights)[:, None]
        total = None
        for span, rows in self.strips(columns):
            rows = rows if roots is None else roots[span] * rows
            total = rows.T @ rows if total is None else np.add(total, rows.T @ rows, out=total)
        return np.asarray(total)

    def signed_gram(self, weights: Array) -> Array | float:
        """Σ w_i x_i x_iᵀ, for weights of either sign that are mostly zero."""
        total = 0.0
        for sign in (1, -1):
            (rows,) = (sign * weights > 0).nonzero()
            if rows.size:
                scaled = self.dense(rows) * np.sqrt(sign * weights[rows])[:, None]
                total = total + sign * (scaled.T @ scaled)  # BLAS takes half the time for this form
        return total

    def column_sums(self, weights: Array) -> Array:
        """Σ w_i x_i, accumulated in double precision."""
        return weights @ self.dense()

    def column_squares(self, weights: Array) -> Array:
        """Σ w_i x_i², entry by entry, for weights of shape (rows,)."""
        rows = self.dense()
        if (weights == 1).all():
            return np.einsum("ij,ij->j", rows, rows)
        return weights @ (rows * rows)

    @staticmethod
    def few_at_a_time(chosen: Array, width: int) -> Iterator[Array]:
        """The numbers of the chosen rows, in runs so short that sparse rows may be written out."""
        rows = chosen.nonzero()[0]
        step = 1 + 2**18 // width  # 2 MiB of dense rows
        return (rows[first : first + step] for first in range(0, len(rows), step))

    def squared_residuals(
        self, estimates: Array, is_cancelled: Array, scores: Array, basis: Array
    ) -> Array:
        """The `estimates` of ‖x_i − Es_i‖², with the true ones where those lost their digits."""
        if not np.count_nonzero(is_cancelled):
            return estimates
        for rows in self.few_at_a_time(is_cancelled, len(basis)):
            residuals = self.dense(rows) - np.dot(scores[rows], basis.T)
            estimates[rows] = np.vecdot(residuals, residuals)
        return estimates

    def squared_distances_from(self, point: Array, dtype: Any) -> Array:
        """‖x_i − c‖² for a real row c. A row that equals c, rounded to `dtype`, has zero."""
        lengths = self.squared_norms + float(point @ point)
        estimates = lengths - 2 * self.times(point[:, None])[:, 0]
        is_cancelled = estimates <= float(np.finfo(dtype).eps) ** 0.25 * lengths
        rounded = point.astype(dtype, copy=False)[:, None]
        return self.squared_residuals(estimates, is_cancelled, self.own(None)[:, None], rounded)

    def cell_sums(
        self, function: Callable[[Array, Any], list[Array]], beta: int, weights: Array
    ) -> Array:
        """Σ_i w_i f(x_il, l) for each variable l, with the arrays f of `function` side by side.

        `function` is given cells of shape (..., β), and the index of their variables.
        """
        xp = self.xp
        cells = xp.reshape(self.dense(), (self.height, -1, beta))
        terms = function(cells, slice(None))
        return xp.concat([xp.tensordot(weights, in_double(each), axes=1) for each in terms], axis=1)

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
        self.rows = rows
        self.span = span
        self.known_norms = squared_norms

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
        small = tuning.SMALL_PRODUCT.get(blas_kernel(), 0) if columns > 1 else 0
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

    # Each row's share of a complete row's degrees of freedom, which missing cells lower.
    shares: Array | float = 1.0

    def __init__(
        self, block: Block, basis: Array, beta: int, precision: float, scores: Array
    ) -> None:
        self.block = block
        self.basis = basis
        self.beta = beta
        self.precision = precision
        self.scores = scores

    @cached_property
    def energies(self) -> Array:
        """e_ij = |u_jᴴx_i|², of shape (rows, k)."""
        return part_sums(self.scores**2, self.beta)

    @cached_property
    def squared_distances(self) -> Array:
        """d_i² = ‖x_i‖² − Σ_j e_ij, never negative."""
        norms = self.block.squared_norms
        squared = norms - row_dots(self.scores, self.scores)
        # The subtraction cancels for samples almost in the subspace: those get a true residual.
        is_cancelled = squared < self.precision**0.4 * norms
        return self.block.squared_residuals(squared, is_cancelled, self.scores, self.basis)


def part_sums(terms: Array, beta: int) -> Array:
    """The (rows, m) sums over the β parts of each number, from real (rows, mβ) terms."""
    if beta == 1:
        return terms
    return sum((terms[:, part::beta] for part in range(1, beta)), terms[:, ::beta])
