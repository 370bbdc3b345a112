"""The quadratic majoriser, minimised over a small subspace as in LOBPCG (Knyazev, 2001)."""

from collections.abc import Iterator

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.models.model import Evaluation
from stiefel_spca.numerics.lanczos import orthonormal_extension

_MOST_STEPS = 150  # scores are only ever recombined, so their rounding errors add up
_QUICK_STEPS = 6  # a run that needs more has eigenvalues close behind the k-th
_CLOSE = 0.9  # from this ratio of the next Ritz value to the k-th, forming M pays
_NEARLY, _NEAR = 1e-4, 0.1  # relative gradients: M has settled, and there is still far to go


def rayleigh_ritz(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """Maximise tr(VᴴM(U)V) over V in span[U, gradient, previous step].

    That span holds the plain step, so the cost falls at least as far. The scores of its basis are
    kept, which leaves two products with the data per step: X·gradient and Xᴴ·(weighted scores).
    In a slow run the span also keeps the k runners-up, which widens the gap that sets the pace.
    If the next eigenvalue is very close, the gradient is preconditioned, and the weights are
    renewed within the span.
    """
    fit = required(evaluate.model.fit, Reweighted)
    field, table, k = evaluate.field, fit.table, evaluate.model.k

    def scores_of(matrix: Array, *, rough: bool = False) -> Array:
        project = table.projector(matrix)
        return table.gather(lambda block: project(block.rough if rough else block).scores)

    basis, scores = point, scores_of(point)
    for step in range(_MOST_STEPS):
        at = evaluate(point)
        gradient = at.gradient - point @ (dagger(point) @ at.gradient)
        if (
            field.lengths(gradient) <= 1000 * table.precision * abs(field.dots(point, at.gradient))
        ).all():
            return
        fresh = orthonormal_extension(field, basis, _unit(field, gradient))
        if fresh.shape[1] == 0:
            return
        basis = field.join([basis, fresh])
        scores = np.hstack([scores, scores_of(fresh)])
        size = basis.shape[1] // field.multiplicity
        count = k if step < _QUICK_STEPS else min(2 * k, size)
        _, vectors = _ritz_pairs(fit, at.fit, basis, scores)
        kept = field.columns(vectors, np.arange(count))
        move = field.columns(kept, np.arange(k)) * field.spread(np.arange(size)[:, None] >= k)
        turn = field.join([kept, orthonormal_extension(field, kept, _unit(field, move))])
        basis, scores = field.structured(basis @ turn), scores @ field.embed(turn)
        point = np.ascontiguousarray(field.columns(basis, np.arange(k)))
        yield evaluate.complete(fit.from_scores(point, scores[:, : k * field.beta]))


def _ritz_pairs(fit: Reweighted, at: FitValue, basis: Array, scores: Array) -> tuple[Array, Array]:
    """M's eigenvalues and vectors within `basis`, which begins with the point, in its terms."""
    table, field, slopes = fit.table, fit.table.field, fit.sample_weights(at)
    shares = np.full(table.n, 1 / (table.n * field.multiplicity))
    shares = shares if table.weights is None else shares * table.weights
    weighted = np.sqrt(shares * slopes)[:, None] * scores
    gram = field.fold(weighted.T @ weighted)
    return field.principal(gram)


def _unit(field: Field, matrix: Array) -> Array:
    lengths = field.lengths(matrix)
    return matrix / field.spread(np.where(lengths > 0, lengths, 1.0))
