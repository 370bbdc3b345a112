"""Fits that are a mean over samples of a function of the distance from the subspace."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part
from stiefel_spca.data import Block, Projection, Table
from stiefel_spca.data.subsample import copy_labels
from stiefel_spca.data.table import Terms
from stiefel_spca.devices import beside, in_double, namespace, row_dots, sums_by_label, to_host
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.distance_hessian import change_with_missing, horizontal_hessian
from stiefel_spca.models.fits.protocols import DenseHessian, Reweighted
from stiefel_spca.models.losses import Loss, Squared, ThresholdLoss


class Weighting(Protocol):
    """Each sample's share of the cost and its derivatives in d². It holds no data."""

    def terms(self, projection: Projection) -> tuple[Array, Array]:
        """The costs and the weights (first derivatives), each of shape (rows,)."""

    def curvature(self, projection: Projection) -> Array:
        """The second derivatives."""


@dataclass(frozen=True)
class LossWeighting:
    """ρ(d²), with d² held at `floor` or above so that a slope may be infinite at zero."""

    loss: Loss
    floor: float = 0.0

    def terms(self, projection: Projection) -> tuple[Array, Array]:
        t = projection.squared_distances
        loss = self.loss
        if not self.floor:
            return self._at(loss.value, t), self._at(loss.slope, t)
        # Below the floor ρ follows its tangent, so it stays concave and the majoriser holds.
        held = namespace(t).maximum(t, float(self.floor))
        weights = self._at(loss.slope, held)
        return self._at(loss.value, held) + weights * (t - held), weights

    def curvature(self, projection: Projection) -> Array:
        t = projection.squared_distances
        floor = float(self.floor)
        xp = namespace(t)
        return xp.where(t < floor, 0.0, self._at(self.loss.curvature, xp.maximum(t, floor)))

    def _at(self, function: Callable[[Array], Array], t: Array) -> Array:
        """One of the loss's functions. A user's own may need NumPy, and is called on the host."""
        if type(self.loss).__module__ == Loss.__module__:
            return function(t)
        values = function(to_host(t))
        return values if isinstance(t, np.ndarray) else in_double(beside(values, t))


class Weighed(NamedTuple):
    """The weights w_i = φ_i′(d_i²) and their mean. They are the same for every basis of a span."""

    mean: float
    weights: Array | None  # the w_i themselves, where they cost nothing to keep


class DistanceFit(Fit):
    """f(U) = mean φ_i(d_i²) with φ_i concave, so that R = M(U) U for M = mean φ_i′ x_i x_iᴴ.

    A row that has the share c of a complete row's degrees of freedom costs c φ(d²/c). Its x_i is
    the row with its missing cells filled in at U.
    """

    table: Table
    keeps_weights = False  # whether most rows have the same weight at every point

    def __init__(self, table: Table, k: int, weighting: Weighting) -> None:
        super().__init__(table.field, table.p, k, table)
        self.weighting = weighting
        if table.has_missing:  # the imputed rows change with the point, but these assume fixed rows
            self.unsupported = (Reweighted, DenseHessian)

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        return self.from_scores(point, None)

    def from_scores(
        self, point: Array, scores: Array | None, times: Callable[[Array], Array] | None = None
    ) -> FitValue:
        table, weighting = self.table, self.weighting
        project = table.refitter(point) if scores is None else table.projector(point, scores)
        keep = table.is_local or scores is not None or times is not None

        def kernel(block: Block) -> Terms:
            projection = project(block)
            costs, slopes = weighting.terms(projection)
            kept = [slopes if keep else slopes[:0]]
            if times is not None:  # no product with the data is needed, so `costs` holds its place
                return costs * projection.shares, slopes, costs, kept
            product = projection.block, slopes[:, None] * projection.scores
            return costs * projection.shares, slopes, product, kept

        cost, mean, product, slopes = table.mean(kernel)
        state = Weighed(float(mean), slopes if keep else None)
        product = self.field.fold(product) if times is None else times(slopes) @ point
        return FitValue(point, float(cost), product / self.field.multiplicity, state)

    def hessian(self, at: FitValue, vector: Array) -> Array:
        if self.table.has_missing:
            change = change_with_missing(self.table, self.weighting, at, vector)
            return -2 * self._mean_matrix(change)
        project = self.table.projector(at.point)
        weighting = self.weighting
        direction = self.field.embed(vector)

        def kernel(block: Block) -> Terms:
            projection = project(block)
            moves = block.times(direction)
            distance_moves = -2 * row_dots(projection.scores, moves)
            weight_moves = weighting.curvature(projection) * distance_moves
            weights = weighting.terms(projection)[1]
            change = weights[:, None] * moves + weight_moves[:, None] * projection.scores
            return ((block, change),)

        return -2 * self._mean_matrix(self.table.mean(kernel)[0])

    def horizontal_hessian(self, at: FitValue, complement: Array) -> Array:
        return horizontal_hessian(self.table, self.weighting, at, complement)

    def sample_weights(self, at: FitValue) -> Array:
        if at.state is not None and at.state.weights is not None:
            return at.state.weights
        return self.weights_at(at.point)

    def weights_at(self, point: Array, scores: Array | None = None) -> Array:
        table, weighting = self.table, self.weighting
        project = table.refitter(point) if scores is None else table.projector(point, scores)
        return table.collect(lambda b: weighting.terms(project(b))[1], reads=scores is None)

    def on_parts(self) -> Callable[[Table], Fit]:
        return partial(DistanceFit, k=self.k, weighting=self.weighting)

    def _mean_matrix(self, real_mean: Array) -> Array:
        """A real mean of x sᵀ over the samples, in matrix form and its metric."""
        return self.field.fold(real_mean / self.field.multiplicity)


class LossFit(DistanceFit):
    """f(U) = mean ρ(d_i²). Its variances are those of M, so they take no pass of their own."""

    def residual(self, at: FitValue) -> float:
        return abs(at.cost)

    def described(self, at: FitValue) -> Table:
        return self.table.weighted(self.sample_weights(at))

    def score_covariance(self, at: FitValue) -> Array:
        if not self._knows_variances(at):
            return super().score_covariance(at)
        overlaps = hermitian_part(dagger(at.point) @ at.majoriser)
        return overlaps * (self.field.multiplicity / at.state.mean)

    def cross_covariance(self, at: FitValue) -> Array:
        if not self._knows_variances(at):
            return super().cross_covariance(at)
        return at.majoriser * (self.field.multiplicity / at.state.mean)

    def _knows_variances(self, at: FitValue) -> bool:
        """Whether R gives the variances. With missing cells, the imputed table gives them."""
        return at.state is not None and bool(at.state.mean) and not self.table.has_missing


class GeometricFit(LossFit):
    """f(U) = mean d_i²."""

    keeps_weights = True

    def __init__(self, table: Table, k: int) -> None:
        super().__init__(table, k, LossWeighting(Squared()))

    def hessian(self, at: FitValue, vector: Array) -> Array:
        if self.table.has_missing:
            return super().hessian(at, vector)
        return -2 / self.field.multiplicity * self.table.product(vector)

    def described(self, at: FitValue) -> Table:
        return self.table


class RobustFit(LossFit):
    """f(U) = mean ρ(d_i²), for a ρ that discounts far samples."""

    default_start = "spherical"

    def __init__(self, table: Table, k: int, loss: Loss, floor: float = 0.0) -> None:
        super().__init__(table, k, LossWeighting(loss, floor))
        self.loss = loss
        self.keeps_weights = not getattr(loss, "_rewards_nearness", True)
        self.needs_good_start = getattr(loss, "_redescends", True)
        self.has_hessian = type(loss).curvature is not Loss.curvature

    def parameters(self, at: FitValue) -> dict[str, Any]:
        estimates: dict[str, Any] = {"sample_weights": np.array(to_host(self.sample_weights(at)))}
        if isinstance(self.loss, ThresholdLoss):
            estimates["squared_threshold"] = self.loss.squared_threshold
        return estimates

    def degeneracy(self, at: FitValue, *, penalised: bool) -> str | None:
        if not self.needs_good_start:
            return None
        squares = self.table.squared_norms()
        within = self.sample_weights(at) > 0
        present = (self.table.weights > 0) & (squares > 0)
        labels = copy_labels(self.table)
        weighted, distinct = (
            int(self.table.xp.count_nonzero(sums_by_label(labels, in_double(rows))))
            for rows in (present & within, present)
        )
        if weighted >= min(self.k, distinct):
            return None
        return (
            f"only {weighted} distinct samples lie within the threshold, fewer than k={self.k}, so "
            "the cost is flat here; use the default start or a larger squared_threshold"
        )
