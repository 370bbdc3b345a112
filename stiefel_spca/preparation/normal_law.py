"""The missing cells of a mixed table, as their conditional means under a normal law.

The factor model that fills a table of numbers does not suit indicators: those of one variable sum
to 1, so it would spend a factor on each level. Here the covariance is formed whole, with a ridge.
"""

from typing import NamedTuple

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array

_ROUNDS = 3  # of filling and estimating; more change the fills by less than their own error
_LEAST_RIDGE = 0.01  # it keeps the covariance invertible, however many the rows
_BATCH = 2**20  # numbers in the systems that are solved together


class NormalLaw(NamedTuple):
    """The law of (x − centre) / scale."""

    center: Array  # (p,)
    scale: Array  # (p,)
    precision: Array  # (p, p): P, the inverse of the covariance
    bounds: Array  # (2, p): the least and the greatest that each column has held

    def filled(self, rows: Array) -> Array:
        """Rows in which the cells M that are NaN have become −P_MM⁻¹ P_MO x_O, within bounds."""
        missing = np.isnan(rows)
        counts = missing.sum(axis=1)
        rows = rows.copy()
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for some in np.array_split(alike, 1 + len(alike) * count**2 // _BATCH):
                holes = np.nonzero(missing[some])[1].reshape(len(some), count)
                standard = np.nan_to_num((rows[some] - self.center) / self.scale)
                sides = np.take_along_axis(standard @ self.precision, holes, axis=1)
                systems = self.precision[holes[:, :, None], holes[:, None, :]]
                means = -np.linalg.solve(systems, sides[..., None])[..., 0]
                means = self.center[holes] + self.scale[holes] * means
                rows[some[:, None], holes] = means.clip(*self.bounds[:, holes])
        return rows


def fitted_law(rows: Array, weights: Array, count: float, center: Array, scale: Array) -> NormalLaw:
    """The law of weighted rows with NaN in them, which are worth `count` samples.

    The ridge p/count is what a regression needs if the p columns explain half of its variance.
    """
    p = rows.shape[1]
    if p > tuning.LARGEST_FORMED:
        raise ValueError(
            f"the levels of X make {p:,} columns, and missing cells are filled in at most "
            f"{tuning.LARGEST_FORMED:,}; merge rare levels, or drop some columns"
        )
    rows = rows[weights > 0]
    roots = np.sqrt(weights[weights > 0] / weights.sum())[:, None]
    filled = np.where(np.isnan(rows), center, rows)
    bounds = np.array([filled.min(axis=0), filled.max(axis=0)])
    ridge = (_LEAST_RIDGE + p / count) * np.eye(p)
    for remaining in reversed(range(_ROUNDS if np.isnan(rows).any() else 1)):
        standard = roots * (filled - center) / scale
        law = NormalLaw(center, scale, np.linalg.inv(standard.T @ standard + ridge), bounds)
        if remaining:
            filled = law.filled(rows)
    return law
