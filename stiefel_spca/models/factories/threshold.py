"""The scales that a robust fit takes from the data: its threshold, and its guard at zero."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names
from stiefel_spca.data import Table
from stiefel_spca.data.copies import Lengths
from stiefel_spca.models.fits.calibrated import CalibratedFit, Calibration
from stiefel_spca.models.fits.distance import RobustFit
from stiefel_spca.models.losses import Loss, ThresholdLoss
from stiefel_spca.models.losses.checks import check_loss, is_steep_at_zero
from stiefel_spca.models.model import terms_of
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.penalties.count import Cardinality
from stiefel_spca.models.penalties.terms import ProxTerm, SmoothTerm, Term
from stiefel_spca.models.screening import Screen
from stiefel_spca.models.starts import varimax
from stiefel_spca.numerics.quantiles import median_and_mad, quantile
from stiefel_spca.numerics.thresholding import soft_threshold, top

_PENALISED_STEPS = 6
_FEW_PER_COMPONENT = 8
_GUARD = 1e-6  # of the median d²


def guarded_fit(table: Table, lengths: Lengths, k: int, loss: Loss, start: Array) -> RobustFit:
    """The fit for a loss without a threshold, checked on the distances at `start`."""
    distances, floor = table.squared_distances(start), lengths.noise_floor
    typical = max(float(quantile(distances, 0.5, lengths.votes)), floor)
    check_loss(loss, np.append(distances, typical).clip(max(floor, 1e-12 * typical), None))
    guard = max(_GUARD * typical, floor)
    return RobustFit(table, k, loss, guard if is_steep_at_zero(loss) else 0.0)


def calibrated_fit(
    table: Table,
    lengths: Lengths,
    k: int,
    loss: ThresholdLoss,
    start: Array,
    screen: Screen | None = None,
) -> CalibratedFit:
    """The fit whose threshold takes in the inliers at `start`, and all that a screen has kept."""
    votes = lengths.votes
    # With few samples per component, a loss that rewards nearness would lock onto k of them.
    count = table.count * (1 if votes is None else votes.mean())
    widening = max(_FEW_PER_COMPONENT * k / count, 1) if loss._rewards_nearness else 1
    bound = screen.bound if screen else inlier_bound(table.squared_distances(start), votes, k)
    threshold = max(widening * bound, lengths.noise_floor)
    everyone, kept = (screen.everyone, screen.kept) if screen else (table, None)
    found = Calibration(everyone, kept, votes, start, widening, threshold)
    return CalibratedFit(table, k, loss, threshold, found)


def under_penalty(fit: CalibratedFit, penalty: Summand | None, names: Names) -> CalibratedFit:
    """The fit with a threshold that leaves the inliers their say under this penalty.

    A penalty draws the subspace away from every sample. Were they all to pass T, the cost would be
    flat; so T follows a few steps towards loadings of the requested sparsity. After a
    screening, a loss that only sorts rows has no more to do, and T takes in all that were kept.
    """
    _, kept, votes, start, widening, least = fit.calibration
    if penalty is not None and kept is not None and not fit.loss._rewards_nearness:
        squares = fit.table.gather(lambda block: block.squared_norms)
        heard = kept if fit.table.weights is None else fit.table.weights > 0
        return fit.with_threshold(max(1.01 * float(squares[heard].max()), least))
    fit = fit.with_threshold(least)
    if penalty is not None and fit.loss._redescends:
        point, terms = varimax(fit.field, start), terms_of(penalty, fit, names)
        for _ in range(_PENALISED_STEPS):
            point = _penalised_step(fit, terms, point)
            bound = inlier_bound(fit.table.squared_distances(point), votes, fit.k)
            fit = fit.with_threshold(max(widening * bound, least))
    return fit


def inlier_bound(squared_distances: Array, votes: Array | None, k: int) -> float:
    """(median + 3 · 1.4826 · MAD)³ of the cube roots of d², which are nearly normal.

    It is raised if need be to take in more than k distinct rows, as fewer would be fitted exactly.
    """
    unit = float(squared_distances.max()) or 1.0  # cube roots do not scale exactly
    roots = np.cbrt(squared_distances / unit)
    middle, spread = median_and_mad(roots, votes)
    ordered = np.sort(roots if votes is None else roots[votes > 0])
    distinct = ordered[np.append(True, np.diff(ordered) > 1e-9 * ordered[1:])]
    least = distinct[min(k, len(distinct) - 1)] if middle > 1e-6 * ordered[-1] else 0.0
    return unit * float(max(middle + 3 * spread, 1.01 * middle, 1.01 * least)) ** 3


def _penalised_step(fit: RobustFit, terms: list[Term], point: Array) -> Array:
    """A step of the fit and the priors, then the penalties' proximal maps, made orthonormal."""
    field, majoriser = fit.field, fit.evaluate(point).majoriser
    for prior in (term for term in terms if isinstance(term, SmoothTerm) and not term.sparsifies):
        majoriser = majoriser - prior.evaluate(point)[1] / 2
    curvatures = 2 * field.lengths(majoriser)
    curvatures = np.maximum(curvatures, 1e-8 * curvatures.max())
    point = shrunk = field.polar(majoriser)
    for term in terms:
        if isinstance(term, Cardinality):
            shrunk = term.thinned(shrunk, 1 / curvatures)
        elif isinstance(term, ProxTerm):
            steps = 1 / (curvatures.mean() if term.couples_columns else curvatures)
            shrunk = _shrunk(term, shrunk, steps)
    # A column that is shrunk to nothing ends, under a large weight, on its largest entry.
    return field.polar(shrunk + 1e-6 * field.spread(top(field.moduli(point), 1)) * point)


def _shrunk(term: ProxTerm, point: Array, steps: Any) -> Array:
    if not isinstance(term, SmoothTerm):
        return term.prox(point, steps)
    # Under a large weight a smooth penalty's own map scales every entry alike, and selects none.
    levels, spread = steps * term.sizes(term.subgradient(point)), term.field.spread
    return soft_threshold(point, spread(levels), spread(term.sizes(point)))
