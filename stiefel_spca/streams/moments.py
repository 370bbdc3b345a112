"""Weighted moments of rows, which merge (Chan, Golub and LeVeque, 1983) and can be forgotten."""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data import Table
from stiefel_spca.data.axes import EXACT, leading_axes
from stiefel_spca.data.covariance import with_gram
from stiefel_spca.data.storage.dense import in_memory

WIDEST_EXACT = 1024  # real numbers in a row, up to which the whole scatter takes at most 8 MiB


class Moments(NamedTuple):
    """Those of real rows x_i with the weights w_i, about their own mean."""

    weight: float  # Σw
    squared_weight: float  # Σw²
    mean: Array
    squares: Array  # Σ w (x − mean)², for each real column
    scatter: Array  # Σ w (x − mean)(x − mean)ᵀ or, for wide rows, a few rows with nearly that sum

    @classmethod
    def empty(cls, width: int) -> "Moments":
        scatter = np.zeros((width * (width <= WIDEST_EXACT), width))
        return cls(0.0, 0.0, np.zeros(width), np.zeros(width), scatter)

    @property
    def is_exact(self) -> bool:
        return len(self.mean) <= WIDEST_EXACT

    def faded(self, factor: float) -> "Moments":
        """With every weight multiplied by a factor."""
        if factor == 1:
            return self
        scatter = self.scatter * (factor if self.is_exact else factor**0.5)
        weights = factor * self.weight, factor**2 * self.squared_weight
        return Moments(*weights, self.mean, factor * self.squares, scatter)

    def added(self, rows: Array, weights: Array) -> "Moments":
        """With these rows too."""
        if not (own := float(weights.sum())) > 0:
            return self
        # Measured from one of the rows, a constant column has exactly no variance.
        offsets = rows - (origin := rows[weights.argmax()])
        offsets -= (shift := weights @ offsets / own)
        offsets *= np.sqrt(weights)[:, None]
        total, step = self.weight + own, origin + shift - self.mean
        offsets = np.vstack([offsets, step * (self.weight * own / total) ** 0.5])
        scatter = (
            self.scatter + offsets.T @ offsets
            if self.is_exact
            else np.vstack([self.scatter, offsets])
        )
        squares = self.squares + np.einsum("ij,ij->j", offsets, offsets)
        mean = self.mean + step * (own / total)
        return Moments(total, self.squared_weight + weights @ weights, mean, squares, scatter)

    def sketched(self, field: Field, scales: Array, size: int) -> "Moments":
        """With only so many leading axes of a scaled scatter that is held as rows (Brand, 2002)."""
        if self.is_exact or len(self.scatter) <= size:
            return self
        size = min(size, len(self.mean) // field.beta)
        axes, values, _ = leading_axes(in_memory(self.scatter / scales, field), size, EXACT)
        rows = field.to_parts(axes).swapaxes(0, 1).reshape(size, -1)
        lengths = np.sqrt(np.abs(values[:size]) * len(self.scatter))
        return self._replace(scatter=lengths[:, None] * rows * scales * (self.squares > 0))

    def table(self, field: Field, center: Array, scales: Array) -> Table:
        """Made-up rows with the covariance of (x − centre)/scales, worth as many as the true."""
        offset, count = (self.mean - center) / scales, self.weight**2 / self.squared_weight
        if self.is_exact:
            gram = self.scatter / self.weight / np.outer(scales, scales) + np.outer(offset, offset)
            return with_gram(gram, field, count)
        rows = np.vstack([self.scatter / self.weight**0.5 / scales, offset])
        return in_memory(rows * len(rows) ** 0.5, field).weighted(np.ones(len(rows)), count)
