"""The measure that `tol` bounds: how far a point is from meeting its optimality conditions.

It is the root mean square over the components of ‖g_j‖ / ‖R_j‖, where g is the Riemannian gradient,
the proximal step over its length under an exact penalty, or the gradient along the support under a
count. Each component is thus judged on its own scale.
"""

import time
from functools import cached_property

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger, hermitian_part, norm
from stiefel_spca.data.scatter import Scatter
from stiefel_spca.models.duality import mapped_stationarity
from stiefel_spca.models.fits.adjusted import AdjustedVarianceFit, innovations
from stiefel_spca.models.metric import (
    Steps,
    column_curvatures,
    proximal_steps,
    resolvable,
)
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.penalties.count import Disjoint
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.retraction import as_one
from stiefel_spca.numerics.support import Support, coupling, lagrangian_gradient, solve_multiplier
from stiefel_spca.numerics.tangent_prox import proximal_step
from stiefel_spca.numerics.weighted_tangent import Map, multiplier_solver

_MIXED = 1e-12  # a curvature below this share of its columns' is mostly their rounding
# The search for supports works on blocks of the covariance. Where variables cancel to this share of
# their variance, the rounding of such a block is as large as the default tolerance.
_DEPENDENT = 1e-9


def stationarity(model: Model, at: Evaluation) -> float:
    """The measure of the cost or, under a count per component, of adjusted variance if less."""
    measure = cost_stationarity(model, at)
    if model.maximises_adjusted_variance:
        adjusted = adjusted_model(model, at)
        return min(measure, cost_stationarity(adjusted, adjusted.evaluate(at.point)))
    return measure


def cost_stationarity(model: Model, at: Evaluation) -> float:
    """The measure of the cost."""
    if model.mapped is not None:
        return mapped_stationarity(model, at)
    if model.exact is not None:
        return ProximalResidual(model, at).measure
    if model.symmetry == Symmetry.ROTATION:
        return _of_span(model, at)
    scales = column_scales(model, at)
    if not scales.all():
        return 0.0
    if model.count is None:
        gradient = lagrangian_gradient(model.field, at.point, at.gradient, 1 / scales)
        return _relative(model, gradient, scales)
    if isinstance(model.count, Disjoint):
        return _relative(model, model.count.descent(at.point, at.gradient), scales)
    support = Support(model.field, model.count.support(at.point))
    gradient = support.lagrangian_gradient(
        at.point[support.rows], at.gradient[support.rows], 1 / scales
    )
    return _relative(model, gradient, scales)


class ProximalResidual:
    """The `measure` under an exact penalty, and the `target` of the step that it measures.

    An unfinished step says nothing of the measure, so it raises TimeoutError if it needs more work
    once `time.perf_counter` has passed the `deadline`.
    """

    def __init__(self, model: Model, at: Evaluation, deadline: float = np.inf) -> None:
        def check_time() -> None:
            if time.perf_counter() > deadline:
                raise TimeoutError

        assert model.exact is not None
        self.model = model
        self.term = model.exact
        steps = proximal_steps(model, at, self.term)
        self.steps = steps
        guess = None
        if at.dual is not None:
            guess = hermitian_part(dagger(at.point) @ (at.gradient + at.dual))
        self.target, self._multiplier = proximal_step(
            self.term, at.point, at.gradient, steps.lengths, guess, check_time=check_time
        )
        self._point = at.point
        move = self.target - at.point
        if self.term.couples_columns and not np.ptp(steps.lengths):
            # All columns took the stiffest one's step, but each is judged on its own scale.
            own = column_scales(model, at)
            if model.symmetry == Symmetry.ROTATION:
                own, turn = model.fit.span_curvature(at.fit)
                move = move @ turn
            if own.any():
                steps = steps._replace(fit=resolvable(own, model.fit.precision))
        self.measure = relative_move(model, move, steps)

    def estimate(self, at: Evaluation) -> float:
        """An estimate of the measure at a nearby point, at the cost of two proximal maps.

        Each call updates the multiplier by one Newton step, with the system of the first point.
        """
        field = self.model.field
        point = at.point
        step = as_one(self.steps.lengths)
        spread = field.spread(step)
        free = point - at.gradient * spread
        move = self.term.prox(free + point @ (self._multiplier * spread), step) - point
        if self._solve is None or not norm(move) < 1:
            return np.inf
        self._multiplier = self._multiplier - self._solve(dagger(point) @ move)
        move = self.term.prox(free + point @ (self._multiplier * spread), step) - point
        return relative_move(self.model, move, self.steps)

    @cached_property
    def _solve(self) -> Map | None:
        field = self.model.field
        point = self._point
        kept = field.moduli(self.target) > 0
        factors = (kept + 1e-3) * self.steps.lengths  # the small term keeps the system regular
        weights = field.spread(factors)
        if self.model.k <= tuning.FEW_COLUMNS:
            return multiplier_solver(point, weights)

        def response(change: Array) -> Array:
            return dagger(point) @ (weights * (point @ change))

        diagonal = coupling(field, field.squared_moduli(point), factors)
        return lambda side: solve_multiplier(response, side, diagonal, 1e-12 * diagonal, 0.01)


def relative_move(model: Model, move: Array, steps: Steps) -> float:
    """The measure of a move that was made with these steps."""
    # Under a weight that dwarfs the fit, rounding in the penalty is more than all of R.
    return _relative(model, move, steps.lengths * (steps.fit + 2e-6 * steps.penalty))


def column_scales(model: Model, at: Evaluation) -> Array:
    """2‖R_j‖ for each column, with the smooth penalties counted by their gradients."""
    scales = column_curvatures(model, at)
    if any(term.sparsifies for term in model.smooth):
        scales = scales + model.field.lengths(at.gradient + 2 * at.fit.majoriser)
    return resolvable(scales, model.fit.precision)


def adjusted_model(model: Model, at: Evaluation, scatter: Scatter | None = None) -> Model:
    """The model with minus the adjusted variance as its fit, under the sample weights at a point.

    That variance is brought to the units of the fit, in which the smooth penalties are given.
    """
    if scatter is None:
        assert model.count is not None
        used = np.flatnonzero(model.count.movable(at.point).any(axis=1))
        scatter = Scatter(model.fit.described(at.fit), used)
    return model.replaced(fit=AdjustedVarianceFit(scatter, model.k, price(model, at)))


def price(model: Model, at: Evaluation) -> float:
    """The variance that one unit of the smooth penalties is worth."""
    return variance_per_cost(model, at) if model.smooth else 1.0


def variance_per_cost(model: Model, at: Evaluation) -> float:
    """How much variance of the scores lowers the fit by one unit, near a point."""
    gain = model.field.dots(at.point, at.fit.majoriser).sum() * model.field.multiplicity
    variance = model.fit.score_covariance(at.fit).diagonal().real[: model.k].sum()
    return float(variance / gain) if gain > 0 else 1.0


def adjusted_variance(model: Model, at: Evaluation) -> float:
    """What the search for supports maximises: adjusted variance, less the smooth penalties."""
    variances = innovations(model.field, model.fit.score_covariance(at.fit))[0]
    return float(variances.sum()) - price(model, at) * (at.cost - at.fit.cost)


def _of_span(model: Model, at: Evaluation, turns: int = 2) -> float:
    """The measure in the principal basis, as any other mixes weak components into strong ones."""
    field = model.field
    scales, turn = model.fit.span_curvature(at.fit)
    gradient = at.gradient - at.point @ (dagger(at.point) @ at.gradient)
    if model.count is not None:
        gradient = gradient * field.spread(model.count.support(at.point))
    mixed = 2 * np.abs(field.dots(at.point, at.fit.majoriser)) @ field.squared_moduli(turn)
    unresolved = scales < _MIXED * np.sqrt(mixed * mixed.max())
    if model.smooth:
        scales = scales + field.lengths((at.gradient + 2 * at.fit.majoriser) @ turn)
    if model.count is not None:
        scales = np.maximum(scales, _DEPENDENT * _without_cancellation(model, at, turn))
    scales = resolvable(np.maximum(scales, _MIXED * mixed), model.fit.precision)
    if not scales.all():
        return 0.0
    gradient = gradient @ turn
    # In this basis, the gradient of an unresolved component is rounding error. If the others have
    # nearly converged, the cost is evaluated again in the principal basis.
    if turns and unresolved.any():
        others = _relative(model, gradient * field.spread(~unresolved), scales)
        if others < 1e-3:
            turned = model.evaluate(field.structured(at.point @ turn), at.fit.state)
            return _of_span(model, turned, turns - 1)
    return _relative(model, gradient, scales)


def _without_cancellation(model: Model, at: Evaluation, turn: Array) -> Array:
    """The curvatures that the principal components would have if their variables were uncorrelated.

    The variance of each variable is taken to be its part in the span, the diagonal of RUᴴ.
    """
    variances = np.abs(model.field.alignments(at.point, at.fit.majoriser).sum(axis=1))
    return 2 * variances @ model.field.squared_moduli(at.point @ turn)


def _relative(model: Model, gradient: Array, scales: Array) -> float:
    return 2 * norm(model.field.lengths(gradient) / scales) / model.k**0.5
