"""Rows set against the limits of a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, whole_number
from stiefel_spca.stored import Stored


@dataclass(frozen=True, eq=False, repr=False)
class OutlierCheck(Stored):
    """What `Result.outliers` returns: two distances for each row, and their limits.

    Attributes
    ----------
    flagged : bool array of shape (n,)
        Whether a row passes either limit, is `screened_out`, or has `changed`.
    score_distances : array of shape (n,)
        √(sᴴC⁻¹s), the Mahalanobis distance of the scores s under their fitted covariance C.
    orthogonal_distances : array of shape (n,)
        The distance from the subspace, as from `Result.distances`.
    score_limit, orthogonal_limit : float
    rate : float
        The share of new rows like the fitted ones that the two limits together are meant to flag.
    labels : tuple or None
        The index of X, if it is a frame with labelled rows.
    changed : bool array of shape (n,)
        Whether a row differs in a column that was constant in the fitted rows, or has a level
        that none of them had.
    screened_out : bool array of shape (n,)
        Whether the screening of `robust_pca` leaves out such a row, at any rate.

    References
    ----------
    Hubert, M., Rousseeuw, P. J. and Vanden Branden, K. (2005). ROBPCA: a new approach to robust
    principal component analysis. Technometrics 47, 64-79.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, outliers=0.03, seed=0)
    >>> check = spca.solve(spca.robust_pca(X, 2)).outliers(X, rate=0.001)
    >>> check
    OutlierCheck(3 of 100 rows flagged at a rate of 0.001)
    >>> sorted(check.worst[:3].tolist())
    [97, 98, 99]
    """

    score_distances: Array
    orthogonal_distances: Array
    score_limit: float
    orthogonal_limit: float
    rate: float
    labels: Names = None
    changed: Array | bool = False
    screened_out: Array | bool = False

    @property
    def flagged(self) -> Array:
        """Whether each row passes either limit, is screened out, or has changed."""
        within, away = self.score_distances, self.orthogonal_distances
        is_far = (within > self.score_limit) | (away > self.orthogonal_limit)
        return is_far | self.changed | self.screened_out

    @property
    def worst(self) -> Array:
        """The numbers of the flagged rows, from the largest ratio of a distance to its limit."""
        order = np.argsort(-np.fmax(*self._ratios.T), kind="stable")
        return order[self.flagged[order]]

    @property
    def _ratios(self) -> Array:
        """The two distances of each row over their limits, (n, 2)."""
        away = self.orthogonal_distances / (self.orthogonal_limit or 1)
        return np.column_stack([self.score_distances / self.score_limit, away])

    def plot(self, ax: Any = None, *, labels: Any = None, top: int = 6) -> Any:
        """Draw the outlier map, with the `top` worst rows named, and return the axes.

        The names are the `labels`, one for each row; else the index of X, or the rows' numbers.
        """
        from stiefel_spca.plots.outlier_map import plot_outliers

        n = len(self.flagged)
        names = self.labels if labels is None else list(labels)
        if names is not None and len(names) != n:
            raise ValueError(f"labels has {len(names)} entries; give one to each of the {n} rows")
        worst = self.worst[: whole_number(top, "top", least=0)].tolist()
        named = {row: str(row if names is None else names[row]) for row in worst}
        distances = np.column_stack([self.score_distances, self.orthogonal_distances])
        limits = self.score_limit, self.orthogonal_limit
        return plot_outliers(distances, limits, self.flagged, named, ax)

    def __repr__(self) -> str:
        counts = f"{self.flagged.sum()} of {len(self.flagged)} rows"
        return f"OutlierCheck({counts} flagged at a rate of {self.rate:g})"
