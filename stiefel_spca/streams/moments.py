"""Weighted moments of rows, which merge (Chan, Golub and LeVeque, 1983) and can be forgotten."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data import Table
from stiefel_spca.data.columns import Columns
from stiefel_spca.data.covariance import with_gram
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.storage.reading import raw_mean
from stiefel_spca.streams.rows import Rows, numbers_per_row

WIDEST_EXACT = 1024  # real numbers in a row, up to which the whole scatter takes at most 8 MiB
_LONGEST_RUN = 256  # rows; the cost of merging them into a sketch grows with their cube


class Sketch(NamedTuple):
    """How the scatter of wide rows is cut down: to its leading axes, in the units of the fit."""

    size: int  # the number of real axes
    scales: Callable[["Moments"], Array]  # the real row by which the columns are divided


class Moments(NamedTuple):
    """The moments of real rows x_i with the weights w_i, about their own mean."""

    weight: float  # Σw
    squared_weight: float  # Σw²
    mean: Array
    squares: Array  # Σ w (x − mean)², for each real column
    scatter: Array  # Σ w (x − mean)(x − mean)ᵀ or, for wide rows, a few rows with nearly that sum

    @classmethod
    def empty(cls, width: int) -> "Moments":
        scatter = np.zeros((width if width <= WIDEST_EXACT else 0, width))
        return cls(0.0, 0.0, np.zeros(width), np.zeros(width), scatter)

    @property
    def is_exact(self) -> bool:
        return len(self.mean) <= WIDEST_EXACT

    @property
    def worth(self) -> float:
        """The effective number of rows, (Σw)²/Σw²."""
        return self.weight**2 / self.squared_weight

    def variances(self, field: Field, center: Array) -> Array:
        """The (p,) means of |x − centre|²."""
        squares = self.squares / self.weight + (self.mean - center) ** 2
        return squares.reshape(-1, field.beta).sum(axis=1)

    def deviations(self, field: Field) -> Array:
        """The (p,) standard deviations, with the usual substitute for a constant column's."""
        deviations = np.sqrt(self.variances(field, self.mean))
        return Columns(self.mean.reshape(-1, field.beta), *4 * [deviations]).divisors

    def faded(self, factor: float) -> "Moments":
        """With every weight multiplied by a factor."""
        if factor == 1:
            return self
        return self._replace(
            weight=factor * self.weight,
            squared_weight=factor**2 * self.squared_weight,
            squares=factor * self.squares,
            scatter=self.scatter * (factor if self.is_exact else factor**0.5),
        )

    def added(self, rows: Rows, weights: Array, sketch: Sketch) -> "Moments":
        """With these rows too."""
        if not weights.any():
            return self
        if self.is_exact:
            run = WIDEST_EXACT if sparse.issparse(rows) else len(weights)
        else:
            # Written out in the columns that it uses, a run takes no more room than the sketch.
            room = 2 * sketch.size * len(self.mean)
            fitting = min(int((room / numbers_per_row(rows)) ** 0.5), _LONGEST_RUN)
            run = max(2 * sketch.size, fitting)
        moments = self
        for top in range(0, len(weights), run):
            moments = moments._merged(rows[top : top + run], weights[top : top + run], sketch)
        return moments

    def with_table(self, table: Table, weights: Array) -> "Moments":
        """Exact moments with the rows of an uncentred table too, which are read where they lie."""
        table = table.in_double().weighted(weights)
        origin = table.rows_at(np.array([weights.argmax()]))[0]
        mean = origin + raw_mean(table.shifted(origin))
        own = table.shifted(mean).real_gram() * weights.sum()
        merged, between = self._pooled(weights, mean, own.diagonal(), slice(None))
        return merged._replace(scatter=self.scatter + own + np.outer(between, between))

    def _pooled(
        self, weights: Array, mean: Array, squares: Array, columns: Any
    ) -> tuple["Moments", Array]:
        """These moments, except the scatter, merged with rows of this mean and these squares.

        The second result is the row b for which the merged scatter is the sum of the two plus bbᵀ.
        """
        own_weight = float(weights.sum())
        total = self.weight + own_weight
        step = -self.mean
        step[columns] += mean
        between = step * (self.weight * own_weight / total) ** 0.5
        all_squares = self.squares + between**2
        all_squares[columns] += squares
        merged = self._replace(
            weight=total,
            squared_weight=self.squared_weight + weights @ weights,
            mean=self.mean + step * (own_weight / total),
            squares=all_squares,
        )
        return merged, between

    def _merged(self, rows: Rows, weights: Array, sketch: Sketch) -> "Moments":
        own_weight = float(weights.sum())
        if own_weight == 0:
            return self
        columns, cells = _used_columns(rows)
        # Measured from one of the rows, a constant column has exactly no variance.
        origin = cells[weights.argmax()]
        with_spare_row = np.empty((len(cells) + 1, cells.shape[1]))
        offsets = np.subtract(cells, origin, out=with_spare_row[:-1])
        shift = weights @ offsets / own_weight
        offsets -= shift
        if (weights != 1).any():
            offsets *= np.sqrt(weights)[:, None]

        squares = np.einsum("ij,ij->j", offsets, offsets)
        merged, between = self._pooled(weights, origin + shift, squares, columns)
        if self.is_exact and sparse.issparse(rows):
            scatter = np.outer(between, between)
            scatter += self.scatter
            scatter[np.ix_(columns, columns)] += offsets.T @ offsets
        elif self.is_exact:
            with_spare_row[-1] = between  # so that one product gives both terms
            scatter = with_spare_row.T @ with_spare_row
            scatter += self.scatter
        else:
            earlier = np.vstack([self.scatter, between])
            scatter = _sketched(earlier, offsets, columns, sketch.scales(merged), sketch.size)
        return merged._replace(scatter=scatter)

    def table(self, field: Field, center: Array, scales: Array) -> Table:
        """Synthetic rows with the covariance of (x − centre)/scales, and the true rows' count."""
        offset = (self.mean - center) / scales
        if self.is_exact:
            gram = self.scatter / self.weight / np.outer(scales, scales) + np.outer(offset, offset)
            return with_gram(gram, field, self.worth)
        rows = np.vstack([self.scatter / (self.weight**0.5 * scales), offset])
        rows *= len(rows) ** 0.5
        return in_memory(rows, field).weighted(np.ones(len(rows)), self.worth)


def _used_columns(rows: Rows) -> tuple[Any, Array]:
    """The columns in which any of the rows has an entry, and the rows written out in those."""
    if not sparse.issparse(rows):
        return slice(None), rows
    columns = np.unique(rows.indices)
    return columns, rows[:, columns].toarray()


def _sketched(earlier: Array, new: Array, columns: Any, scales: Array, size: int) -> Array:
    """A few rows with nearly the scatter of two sets, of which the new has only some columns.

    Up to twice `size` rows stay as they are. More are replaced by the combinations of them that lie
    along their `size` leading axes (Brand, 2002).
    """
    if len(earlier) + len(new) <= 2 * size:
        rows = np.zeros((len(earlier) + len(new), len(scales)))
        rows[: len(earlier)] = earlier
        rows[len(earlier) :, columns] = new
        return rows
    first, second = earlier / scales, new / scales[columns]
    cross = first[:, columns] @ second.T
    inner_products = np.block([[first @ first.T, cross], [cross.T, second @ second.T]])
    combinations = np.linalg.eigh(inner_products)[1][:, -size:].T.copy()
    rows = combinations[:, : len(earlier)] @ earlier
    rows[:, columns] += combinations[:, len(earlier) :] @ new
    return rows
