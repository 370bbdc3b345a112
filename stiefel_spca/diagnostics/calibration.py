"""The limits for outliers, from a fit and a bounded number of the rows that it saw."""

from dataclasses import replace

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data import Block, Layout, Table
from stiefel_spca.data.excerpt import draw, excerpt
from stiefel_spca.data.layout import span_of
from stiefel_spca.diagnostics.limits import OutlierLimits
from stiefel_spca.models.factories.threshold import inlier_bound
from stiefel_spca.models.screening.leverage import left_out
from stiefel_spca.numerics.quantiles import quantile

_BEYOND_DOUBT = 1e-4  # the rate from which a row of a robust fit has no say in the limits
_READMISSIONS = 2


def limits_of(
    samples: Table,
    layout: Layout,
    loadings: Array,
    covariance: Array,
    robust_weights: Array | None = None,
    known_scores: Array | None = None,
) -> OutlierLimits | None:
    """The limits for loadings whose scores have this covariance; None if there were no rows.

    A robust fit gives its weight for each of the `samples`.
    """
    rows = samples.excerpt if samples.is_made_up else samples
    if rows is None or layout.center.ndim != 1 + (samples.field.beta == 4):
        return None
    field = samples.field
    chosen, weights, scores, distances = _coordinates(rows, loadings, known_scores)
    weights = weights / weights.sum()
    say = np.ones(len(chosen)) if robust_weights is None else robust_weights[chosen]
    say = say / (weights @ say) if say.any() else np.ones(len(chosen))

    lengths = np.vecdot(scores, scores) + distances
    rounding = max(1e3 * samples.precision, 8 * samples.given_precision)
    floor = rounding**2 * float(quantile(lengths, 0.9, weights * say) or lengths.max() or 1)
    # Along an axis without variance, any score beyond rounding is outlying.
    variances, axes = field.principal(covariance)
    rank, variances = int(np.count_nonzero(variances > floor)), np.maximum(variances, floor)
    whitening = field.embed(axes / field.spread(np.sqrt(variances)))

    distances = left_out(
        distances,
        (scores @ whitening) ** 2,
        np.repeat(variances, field.beta),
        say / samples.count,
        centred=bool(layout.center.any()),
        density=np.count_nonzero(field.moduli(loadings)) / (samples.p * len(variances)),
    )
    count = samples.count / float(weights @ say**2)
    bare = OutlierLimits(whitening, field.beta, rank, count, 0.0, 1.0, floor)
    if robust_weights is None:
        return _with_moments(bare, distances, weights)
    return _trimmed(bare, scores, distances, weights, say > 0)


def _coordinates(
    samples: Table, loadings: Array, known_scores: Array | None
) -> tuple[Array, Array, Array, Array]:
    """The numbers, weights, real scores and d² of a bounded number of rows."""
    (chosen, weights), field = draw(samples), samples.field
    rows: Array | slice = chosen
    can_pick = not (samples.is_sparse or samples.has_holes)
    if known_scores is None and can_pick and len(chosen) < samples.n / 2:
        samples, rows = excerpt(samples)[1], slice(None)
    basis = span_of(field, loadings)
    project = (
        samples.refitter(basis) if samples.has_holes else samples.projector(basis, known_scores)
    )

    def kernel(block: Block) -> Array:
        projection = project(block)
        return np.column_stack([projection.scores, projection.squared_distances])

    table = samples.gather(kernel)[rows]
    return chosen, weights, table[:, :-1] @ field.embed(dagger(basis) @ loadings), table[:, -1]


def _with_moments(limits: OutlierLimits, squared: Array, weights: Array) -> OutlierLimits:
    """The limits with the g·χ²_ν that has the mean and the variance of these d²."""
    weights = weights / weights.sum()
    mean = float(weights @ squared)
    if mean <= limits.floor / 16:
        return replace(limits, scale=0.0)
    spread = max(float(weights @ (squared / mean - 1) ** 2), 1e-12)
    spread *= limits.count / max(limits.count - 1, 1)
    return replace(limits, scale=mean * spread / 2, dof=2 / spread)


def _trimmed(
    limits: OutlierLimits, scores: Array, squared: Array, weights: Array, kept: Array
) -> OutlierLimits:
    """The limits from the rows that are not outliers beyond doubt.

    A robust fit also discounts some clean rows, and limits that left those out would be too tight.
    """
    within, rank = limits.squared_score_distances(scores), limits.rank

    def from_rows(clean: Array) -> OutlierLimits:
        shares = weights * clean / (weights @ clean)
        whitening = limits.whitening / ((shares @ within / max(rank, 1)) ** 0.5 or 1)
        return _with_moments(replace(limits, whitening=whitening), squared, shares)

    clean = kept & (squared <= inlier_bound(squared, weights * kept, rank))
    found = from_rows(clean)
    for _ in range(_READMISSIONS):
        score_limit, orthogonal_limit = found.squared(_BEYOND_DOUBT)
        near = found.squared_score_distances(scores) <= score_limit
        if np.array_equal(near := near & (squared <= orthogonal_limit), clean):
            break
        clean, found = near, from_rows(near)
    return found
