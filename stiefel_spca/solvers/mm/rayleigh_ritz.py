"""The quadratic majoriser, minimised over a small subspace as in LOBPCG (Knyazev, 2001)."""

from collections.abc import Iterator

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.protocols import Reweighted
from stiefel_spca.numerics.lanczos import orthonormal_extension

_MOST_STEPS = 150  # scores are only ever recombined, so their rounding errors add up
_QUICK_STEPS = 3  # a run that needs more has eigenvalues close behind the k-th


def rayleigh_ritz(fit: Reweighted, at: FitValue) -> Iterator[tuple[FitValue, float]]:
    """Maximise tr(VᴴM(U)V) over V in span[U, gradient, previous step]; with each relative gradient.

    That span holds the plain step, so the cost falls at least as far. The scores of its basis are
    kept, which leaves two products with the data per step: X·gradient and Xᴴ·(weighted scores).
    In a slow run the span also keeps the k runners-up, which widens the gap that sets the pace.
    """
    table, field = fit.table, fit.table.field
    k, shares = at.point.shape[1] // field.multiplicity, table.weights / table.n

    def scores_of(matrix: Array) -> Array:
        project = table.projector(matrix)
        return table.gather(lambda block: project(block).scores)

    def gradient_of(at: FitValue) -> tuple[Array, Array]:
        gradient = at.majoriser - at.point @ (dagger(at.point) @ at.majoriser)
        return gradient, field.lengths(gradient) / (
            np.abs(field.dots(at.point, at.majoriser)) + 1e-300
        )

    basis, scores, gradient = at.point, scores_of(at.point), gradient_of(at)[0]
    for step in range(_MOST_STEPS):
        fresh = orthonormal_extension(field, basis, gradient)
        if fresh.shape[1] == 0:
            return
        basis, scores = field.join([basis, fresh]), np.hstack([scores, scores_of(fresh)])
        size = basis.shape[1] // field.multiplicity
        weighted = np.sqrt(shares * fit.sample_weights(at))[:, None] * scores
        gram = field.fold(weighted.T @ weighted) / field.multiplicity
        # The entries that vanish at the solution come from R, which has them to more digits.
        own, known = field.indices(np.arange(k), size), dagger(basis) @ at.majoriser
        gram[:, own], gram[own] = known, dagger(known)
        kept = field.principal(gram, k if step < _QUICK_STEPS else min(2 * k, size))[1]
        move = field.columns(kept, np.arange(k)) * field.spread(np.arange(size)[:, None] >= k)
        turn = field.join([kept, orthonormal_extension(field, kept, move)])
        basis, scores = field.structured(basis @ turn), scores @ field.embed(turn)
        point = np.ascontiguousarray(field.columns(basis, np.arange(k)))
        at = fit.from_scores(point, scores[:, : k * field.beta])
        gradient, errors = gradient_of(at)
        yield at, float(np.sqrt(np.mean(errors**2)))
        # Components that have settled add nothing to the span.
        gradient = field.columns(gradient, np.flatnonzero(errors >= 0.02 * errors.max()))
