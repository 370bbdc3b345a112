"""Adjusted variance (Zou, Hastie and Tibshirani, 2006), as a figure and as a fit."""

from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.data.scatter import Scatter
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.symmetry import Symmetry


def innovations(field: Field, covariance: Array) -> tuple[Array, Array]:
    """Each score's residual variance given the earlier scores, from their (k, k) covariance.

    The second result is the unit triangular W whose column j gives that residual of score j. A
    score that depends linearly on earlier ones has variance 0, and a zero column in W.
    """
    k = len(covariance) // field.multiplicity
    if field.multiplicity == 1 and k:
        lower, failed = get_lapack_funcs("potrf", [covariance])(covariance, lower=True)
        roots = lower.diagonal().real
        if not failed and (roots**2 > 1e-13 * covariance.diagonal().real).all():
            inverse = get_lapack_funcs("trtri", [lower])(lower / roots, lower=True)[0]
            return roots**2, dagger(inverse)
    # Gaussian elimination also handles quaternions, and a singular covariance.
    rest = covariance.copy()
    variances = np.zeros(k)
    combinations = np.eye(len(covariance), dtype=covariance.dtype)
    for j in range(k):
        if rest[j, j].real > 1e-13 * covariance[j, j].real:
            variances[j] = rest[j, j].real
            slopes = rest[j::k] / variances[j]
            slopes[:, np.arange(len(rest)) % k <= j] = 0
            combinations -= combinations[:, j::k] @ slopes
            rest -= rest[:, j::k] @ slopes
    return variances, combinations * field.spread(variances > 0)


def expected_gains(margins: Array, squares: Array) -> Array:
    """For each variable i, how much uᴴMu can rise within the plane of u and the axis e_i.

    `margins` are uᴴMu − M_ii, and `squares` are |Mu|².
    """
    return np.maximum(np.sqrt(margins**2 / 4 + squares) - margins / 2, 0)


class AdjustedVarianceFit(Fit):
    """f(U) = −Σ_j w_jᴴUᴴSUw_j / `price`, for a U that is zero outside the scatter's variables.

    Each w_j minimises its own term, so R = SUWWᴴ / `price`.
    """

    symmetry = Symmetry.PHASE
    has_hessian = False

    def __init__(self, scatter: Scatter, k: int, price: float = 1.0) -> None:
        super().__init__(scatter.field, scatter.table.p, k, scatter.table)
        self.scatter = scatter
        self.price = price
        if scatter.matrix is not None:
            self.precision = 2.0**-52

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        block = point[self.scatter.rows]
        images = self.field.completed(self.scatter.times(block[:, : self.k])) / self.price
        variances, combinations = innovations(self.field, dagger(block) @ images)
        majoriser = images @ combinations @ dagger(combinations) / self.field.multiplicity
        return FitValue(point, -float(variances.sum()), self.scatter.widened(majoriser))
