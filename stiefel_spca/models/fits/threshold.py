"""Robust fits that take a scale from the data: a threshold, or a floor on the distances."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names
from stiefel_spca.data import Table
from stiefel_spca.data.informative import informative
from stiefel_spca.devices import joined
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.distance import GeometricFit, RobustFit
from stiefel_spca.models.losses import Loss, ThresholdLoss
from stiefel_spca.models.losses.validation import check_loss, is_steep_at_zero
from stiefel_spca.models.model import terms_of
from stiefel_spca.models.penalties.count import Cardinality
from stiefel_spca.models.penalties.terms import ProxTerm, SmoothTerm, Term
from stiefel_spca.models.starts import varimax
from stiefel_spca.numerics.quantiles import quantile
from stiefel_spca.numerics.thresholding import soft_threshold, top
from stiefel_spca.robust.scales import cutoff

_PENALISED_STEPS = 6  # towards sparse loadings, at which the threshold is estimated again
_FEW_PER_COMPONENT = 8  # with fewer samples, Cauchy-like losses fit k of them and ignore the rest
# Floors on d², relative to its median, for a loss whose slope is infinite at zero.
_WIDE_GUARD = 1e-6
_NARROW_GUARD = 1e-20


class TrimmedFit(GeometricFit):
    """The truncated loss on screened rows. None exceeds the threshold, so it is least squares."""

    def __init__(self, table: Table, k: int, estimates: dict[str, Any]) -> None:
        super().__init__(table, k)
        self.estimates = estimates

    def parameters(self, at: FitValue) -> dict[str, Any]:
        return copy.deepcopy(self.estimates)


class ThresholdFit(RobustFit):
    """f(U) = mean ρ(d_i²), with a threshold that covers the inliers' distances at `start`.

    `groups` are those of a screening, if there was one.
    """

    loss: ThresholdLoss

    def __init__(
        self,
        table: Table,
        k: int,
        loss: ThresholdLoss,
        start: Array,
        names: Names,
        groups: Array | None,
    ) -> None:
        threshold = _threshold(table, k, loss, start)
        super().__init__(table, k, replace(loss, squared_threshold=threshold))
        self.start = start
        self.names = names
        self.groups = groups
        self.dense = self.loss  # with the threshold that suits no penalty

    def with_penalty(self, penalty: Any) -> Fit:
        """This fit with its threshold T raised to suit the penalty.

        A penalty moves the subspace away from every sample, and if all distances exceeded T the
        cost would be flat. So T is estimated again along a few steps towards sparse loadings.
        """
        fit = self._with_loss(self.dense)
        least = self.dense._threshold
        if penalty is not None and self.loss._redescends:
            point = varimax(self.field, self.start)
            terms = terms_of(penalty, self, self.names)
            for _ in range(_PENALISED_STEPS):
                point = _penalised_step(fit, terms, point)
                threshold = max(_threshold(self.table, self.k, self.loss, point), least)
                fit = self._with_loss(replace(self.loss, squared_threshold=threshold))
        return fit

    def parameters(self, at: FitValue) -> dict[str, Any]:
        estimates = super().parameters(at)
        if self.groups is None:
            return estimates
        weights = estimates["sample_weights"] * (self.groups == 0)
        return estimates | {"sample_weights": weights, "groups": self.groups.copy()}

    def _with_loss(self, loss: ThresholdLoss) -> "ThresholdFit":
        other = copy.copy(self)
        RobustFit.__init__(other, self.table, self.k, loss)
        return other


class SharpFit(RobustFit):
    """A loss with an infinite slope at zero, and a floor on d² so low that recovery is exact.

    A sample in the subspace then outweighs all others, and steps away from it are so short that
    they look like convergence. So the `wide` fit, which has a higher floor, is used under any
    penalty, and for one step from a start that passes through samples.
    """

    def __init__(self, wide: RobustFit, guard: float) -> None:
        super().__init__(wide.table, wide.k, wide.loss, guard)
        self.wide = wide
        self.narrow = self.weighting

    def with_penalty(self, penalty: Any) -> Fit:
        other = copy.copy(self)
        other.weighting = self.narrow if penalty is None else self.wide.weighting
        return other

    def usable_start(self, point: Array, *, given: bool) -> Array:
        if given and self.evaluate(point).cost < self.wide.evaluate(point).cost:
            return self.field.polar(self.wide.evaluate(point).majoriser)
        return point


def guarded_fit(table: Table, k: int, loss: Loss, start: Array) -> RobustFit:
    """The fit for a loss without a threshold, checked on the distances at `start`."""
    distances = table.squared_distances(start)
    weights, _, floor = informative(table)
    typical = max(float(quantile(distances, 0.5, weights)), floor)
    extremes = [float(table.xp.min(distances)), typical, float(table.xp.max(distances))]
    check_loss(loss, np.array(extremes).clip(max(floor, 1e-12 * typical), None))
    if not is_steep_at_zero(loss):
        return RobustFit(table, k, loss)
    wide = RobustFit(table, k, loss, max(_WIDE_GUARD * typical, floor))
    return wide if wide.needs_good_start else SharpFit(wide, max(_NARROW_GUARD * typical, floor))


def _threshold(table: Table, k: int, loss: ThresholdLoss, point: Array) -> float:
    """The `cutoff` of the squared distances at a point, raised to cover over k distinct rows.

    Any k rows can be fitted exactly, so a threshold that covered no more would say nothing.
    """
    squared = table.squared_distances(point)
    weights, _, floor = informative(table)
    xp = table.xp
    ordered = xp.sort(squared[weights > 0])
    is_new = xp.diff(ordered) > 1e-9 * ordered[1:]
    distinct = joined([ordered[:1], ordered[1:][is_new]])
    beyond_fitted = float(distinct[min(k, distinct.shape[0] - 1)])
    is_noisy = quantile(squared, 0.5, weights) > 1e-18 * float(ordered[-1])
    bound = max(cutoff(squared, weights), 1.03 * beyond_fitted if is_noisy else 0.0)
    if loss._rewards_nearness:
        samples = table.count * float(xp.mean(weights))
        bound = bound * max(_FEW_PER_COMPONENT * k / samples, 1)
    return max(float(bound), floor)


def _penalised_step(fit: RobustFit, terms: list[Term], point: Array) -> Array:
    """A step of the fit and the priors, then the penalties' proximal maps, made orthonormal."""
    field = fit.field
    majoriser = fit.evaluate(point).majoriser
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
    # A column that was shrunk to zero keeps its largest entry, as it would under a large weight.
    return field.polar(shrunk + 1e-6 * field.spread(top(field.moduli(point), 1)) * point)


def _shrunk(term: ProxTerm, point: Array, steps: Any) -> Array:
    if not isinstance(term, SmoothTerm):
        return term.prox(point, steps)
    # Under a large weight a smooth penalty's own map scales every entry alike, and selects none.
    levels = steps * term.sizes(term.subgradient(point))
    spread = term.field.spread
    return soft_threshold(point, spread(levels), spread(term.sizes(point)))
