"""A bounded sample of all the rows so far, from which the limits for outliers are found."""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.streams.rows import Rows, stacked

# The multiples of this number, modulo 1, spread more evenly than random draws do. So any run of
# rows has its fair share of the sample, whatever the batches were.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Sample(NamedTuple):
    """Rows drawn in proportion to their weights, oldest first.

    Row i has a fixed draw u_i between 0 and 1, and is held while its weight w_i is at least u_i τ.
    The threshold τ is the weight of all rows over the size of the sample. It only rises against
    any w_i, so a row that has been dropped is never wanted again.
    """

    rows: Rows
    weights: Array
    draws: Array
    threshold: float = 0.0
    offered_weight: float = 0.0  # of all rows so far, held or not
    offered_rows: int = 0

    @classmethod
    def empty(cls, width: int) -> "Sample":
        return cls(np.zeros((0, width)), np.zeros(0), np.zeros(0))

    @property
    def represented(self) -> Array:
        """The weight that each row stands for (Horvitz and Thompson, 1952)."""
        return np.maximum(self.weights, self.threshold)

    def faded(self, factor: float) -> "Sample":
        """With every weight multiplied by a factor."""
        return self._replace(
            weights=factor * self.weights,
            threshold=factor * self.threshold,
            offered_weight=factor * self.offered_weight,
        )

    def added(self, rows: Rows | Table, weights: Array, size: int) -> "Sample":
        """A sample of at most about `size` rows, of these and of all that came before."""
        if not len(weights):
            return self
        offered_weight = self.offered_weight + float(weights.sum())
        offered_rows = self.offered_rows + len(weights)
        threshold = max(offered_weight / size, self.threshold)
        draws = np.arange(self.offered_rows + 1, offered_rows + 1) * _GOLDEN_RATIO % 1
        old = self.weights > self.draws * threshold
        new = weights > draws * threshold
        drawn = rows.rows_at(np.flatnonzero(new)) if isinstance(rows, Table) else rows[new]
        return Sample(
            stacked([self.rows[old], drawn]),
            np.append(self.weights[old], weights[new]),
            np.append(self.draws[old], draws[new]),
            threshold,
            offered_weight,
            offered_rows,
        )
