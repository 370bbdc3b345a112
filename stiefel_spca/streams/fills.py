"""The model that fills missing cells, found from the moments alone."""

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.data.axes import EXACT, leading_axes
from stiefel_spca.robust.imputation import FactorModel, gains_of
from stiefel_spca.streams.moments import Moments

_MOST_RANK = 64  # real axes, as for the imputer of a fit
_SHIFT = 1e-6  # of the unit diagonal, added so that the correlation matrix is never singular
_RIDGES = np.geomspace(1e-8, 10, 28)  # from none, in effect, to filling with the mean


def imputer_of(moments: Moments, field: Field, k: int, bounds: Array | None) -> FactorModel:
    """Ridge regression of each column on the others (Schneider, 2001), as a factor model.

    The correlation matrix is taken to be its leading axes V with their variances l, and the mean
    variance r off them. With the ridge λ its inverse is proportional to P = I − V diag(g) Vᴴ, for
    the gains g = 1 − (r + λ)/(l + λ). The error in predicting cell j of a row x is (Px)_j/P_jj, and
    generalised cross-validation (Golub, Heath and Wahba, 1979) chooses λ.
    """
    deviations = moments.deviations(field)
    diagonal = moments.variances(field, moments.mean) / deviations**2  # 0 for a constant column
    varying = int(np.count_nonzero(diagonal))
    available = min(varying - 1, len(moments.scatter), round(moments.worth) - 1)
    rank = int(np.clip(available, 1, max(_MOST_RANK // field.beta, k)))
    axes, variances = _correlation_axes(moments, field, deviations, rank)
    rest = max(diagonal.sum() - variances[:rank].sum(), 0) / max(varying - rank, 1)
    variances = np.maximum(variances[:rank, None], rest)

    # A column for each ridge.
    losses = (rest + _RIDGES) / (variances + _RIDGES)
    squares = field.squared_moduli(axes)
    residuals = np.maximum(diagonal - squares @ variances[:, 0], 0)[:, None]
    residuals = residuals + squares @ (variances * losses**2)
    precisions = np.maximum(1 - squares.sum(axis=1, keepdims=True), 0) + squares @ losses
    spare = 1 - (rank - losses.sum(axis=0) + 1) / moments.worth
    errors = (residuals / precisions**2).sum(axis=0) / np.maximum(spare, 1e-8) ** 2
    best = errors.argmin()

    noise = deviations * (rest + _RIDGES[best]) ** 0.5
    gains = gains_of(losses[:, best], field.beta)
    return FactorModel(moments.mean, noise, field.embed(axes), gains, bounds)


def _correlation_axes(
    moments: Moments, field: Field, deviations: Array, rank: int
) -> tuple[Array, Array]:
    """The leading axes of the correlation matrix C and their variances, as exactly as fills need.

    The eigenvectors of a large C would cost more than the rest of a result. So it is replaced by
    Nyström's CQ(QᴴCQ)⁻¹QᴴC, for a basis Q of C times a random matrix (Halko, Martinsson and Tropp,
    2011). Further power steps fill real tables no better.
    """
    scales = np.repeat(deviations, field.beta)
    if not moments.is_exact:
        axes, variances, _ = leading_axes(moments.table(field, moments.mean, scales), rank, EXACT)
        return axes, variances
    C = field.fold(moments.scatter / np.outer(scales * moments.weight, scales))
    p = len(deviations)
    if p <= 2 * rank:
        variances, axes = field.eigh(C, rank)
        return axes, variances

    # The columns draw in an order of their own, so that the table's does not matter.
    order = np.argsort(np.argsort(field.lengths(C).astype(np.float32)))
    basis = field.gaussian(np.random.default_rng(0), p, rank)[field.indices(order, p)]
    basis = field.polar(C @ basis + _SHIFT * basis)
    image = C @ basis + _SHIFT * basis
    values, turn = field.principal(dagger(basis) @ image)
    factor = image @ turn / field.spread(np.sqrt(values))
    variances, turn = field.principal(dagger(factor) @ factor)
    return factor @ turn / field.spread(np.sqrt(variances)), variances - _SHIFT
