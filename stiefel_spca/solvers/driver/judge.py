"""Whether an iterate has converged. Every solver is judged alike, with its clock stopped."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.duality import mapped_stationarity
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import proximal_steps
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.stationarity import ProximalResidual
from stiefel_spca.numerics.support import orthonormal_by_pivots, orthonormal_on_support

Measure = Callable[[Model, Evaluation], float]

_MARGIN = 1.3  # times tol: an iterate with a lower estimate is measured
_ROUNDINGS = 4  # the most rounds of setting entries to zero and measuring again
_SETTLED = 1e-10  # under a sum of norms, a loading below this share of a typical one is a zero
_TRACE = 1e-15  # a proximal step leaves an entry this small only through rounding
# In an unfinished run, entries below one of these sizes become zeros: the first size at which the
# cost does not rise. The papers count entries below 1e-5 as zeros.
_NEGLIGIBLE = 1e-5, 1e-7, 1e-9
_NO_RISE = 1e-9  # relative to the cost, and far below the gap of a run that has not converged


class Judge:
    """Measures iterates against `tol`. Without a `measure`, the method states its own."""

    deadline = np.inf  # after which a measure is given up

    def __init__(self, model: Model, measure: Measure | None, tol: float) -> None:
        self.model = model
        self._measure = measure
        self.tol = tol
        self.by_claims = measure is None
        # In single precision, a measure below this could be due to rounding alone.
        self._resolution = 4 * model.fit.precision if model.fit.precision > 1e-10 else 0.0
        self.enough = max(tol, self._resolution)
        self._residual: ProximalResidual | None = None  # of the last point that was measured
        self._measured = -np.inf  # the iteration of that point
        self._alarms = 0  # how often an estimate has called for a measure
        self._next = 0.0  # the iteration of the next estimate

    def allow(self, seconds: float) -> None:
        """Set how long the next measure may take."""
        self.deadline = time.perf_counter() + seconds

    def is_due(self, previous: Evaluation, at: Evaluation, iteration: int) -> bool:
        """Whether to measure this iterate now; the last one of a run always is.

        Under an exact penalty the measure costs more than most solvers' steps. So it waits until
        the cost has nearly stopped changing. From then on a cheap estimate says when it is due, and
        as that may be too high, it is also taken whenever the run has grown by a fifth.
        """
        if self.model.fit.majorises and not self.model.terms:
            # A lower bound on the measure, which spares most of the measurements.
            scale = 20 * self.model.k**0.5 * norm(at.majoriser)
            return norm(at.riemannian_gradient) <= self.enough * scale
        if (self.model.exact or self.model.mapped) is None or at.dual is not None:
            return True
        scale = norm(at.gradient) + self.model.fit.least_scale + abs(at.cost - at.fit.cost)
        # Entries on their way to zero change the cost in proportion to a proximal measure.
        gain = 3 * self.enough if self.model.exact else (100 * self.enough) ** 2
        if abs(at.cost - previous.cost) > (gain + 16 * self.model.fit.precision) * scale:
            return False
        waited = iteration - self._measured
        if waited <= (iteration // 16 if self._residual is None else 2 + iteration // 5):
            if self._residual is None or iteration < self._next:
                return False
            far = self._residual.estimate(at) / (self.enough or 1e-300)
            if far > _MARGIN:
                self._next = iteration + min(iteration / 16, far / 10)
                return False
            self._next = iteration + 1 + min(self._alarms // 4, iteration // 64)
            self._alarms += 1
        self._measured = iteration
        return True

    def measure(
        self, at: Evaluation, evaluate: Evaluator, *, final: bool
    ) -> tuple[float | None, Evaluation]:
        """The stationarity, or None if time ran out, and the evaluation that was measured.

        That is `at` itself, unless a stationary point had to be rounded to exact zeros, or
        evaluated again without a warm start.
        """
        if self._measure is None:
            return np.inf, at
        if self.model.mapped is not None:
            measure, rounded = self._under_a_map(at, None if final else self.enough)
            # A search that was cut short gives an upper bound, which can only confirm convergence.
            is_cut_short = measure > self.enough and time.perf_counter() > self.deadline
            return (None, at) if is_cut_short else (measure, rounded)
        if self.model.exact is not None:
            try:
                self._residual, at = self._with_exact_zeros(at)
            except TimeoutError:
                return None, at
            return self._residual.measure, at
        measure = self._measure(self.model, at)
        if measure <= self.enough and not self.model.fit.differentiable and evaluate.warm_starts:
            # The inner problem may have other solutions. The one found afresh is the one reported.
            fresh = self.model.evaluate(at.point)
            if abs(fresh.cost - at.cost) > 1e-9 * abs(at.cost):
                evaluate.warm_starts = False
                return self._measure(self.model, fresh), evaluate.recall(fresh)
        return measure, at

    def degeneracy(self, at: Evaluation) -> str | None:
        """The reason why a stationary point is not a valid solution, or None if it is one."""
        flaw = self.model.fit.degeneracy(at.fit, penalised=bool(self.model.terms))
        if flaw is None and self.tol < self._resolution:
            return "single precision cannot confirm it; use tol ≥ 1e-6, or float64 data"
        return flaw

    def without_traces(self, at: Evaluation) -> Evaluation:
        """An unfinished run's iterate, with exact zeros where the solver left negligible entries.

        It takes no step towards a minimum, which would be the judge's work and not the solver's.
        """
        term = self.model.exact
        if not self.model.makes_zeros or self.model.count:
            return at
        sizes = self.model.field.moduli(at.point) if term is None else term.sizes(at.point)
        highest = at.cost + _NO_RISE * (abs(at.smooth_cost) + abs(at.cost - at.smooth_cost))
        for level in _NEGLIGIBLE:
            kept = sizes > level
            if np.array_equal(kept, sizes > 0):
                break
            cleaned = self._on_support(at, kept) if term is None else self._by_pivots(at, kept)
            if cleaned is not None and cleaned.cost <= highest:
                return cleaned
        return at

    def _under_a_map(self, at: Evaluation, tol: float | None) -> tuple[float, Evaluation]:
        """The measure under a penalty on AU, and the evaluation at which it was taken.

        If the penalty includes a norm of U itself, a stationary point is rounded to exact zeros.
        """
        penalty = self.model.mapped
        assert penalty is not None
        measure = mapped_stationarity(self.model, at, tol, self.deadline)
        if not (penalty.sparsifies and measure <= self.enough):
            return measure, at
        # Most vanishing entries are of the order of the measure squared, but one whose multiplier
        # is near its bound is of the order of the measure itself.
        for share in (measure, measure**2):
            vanishing = penalty.vanishing(at.image, max(share, _SETTLED))
            if not self.model.field.moduli(at.point)[vanishing].any():
                return measure, at
            cleaned = self._on_support(at, ~vanishing)
            found = mapped_stationarity(self.model, cleaned, tol, self.deadline)
            if found <= self.enough:
                break
        return found, cleaned

    def _on_support(self, at: Evaluation, kept: Array) -> Evaluation:
        point = self.model.feasible(at.point * self.model.field.spread(kept))
        return replace(self.model.evaluate(point, at.fit.state), dual=at.dual)

    def _with_exact_zeros(self, at: Evaluation) -> tuple[ProximalResidual, Evaluation]:
        """The residual and its point. A stationary point first gets its proximal step's zeros."""
        model, term = self.model, self.model.exact
        assert term is not None
        found = ProximalResidual(model, at, self.deadline)
        if not found.measure <= self.enough:
            return found, at
        for _ in range(_ROUNDINGS):
            kept = term.sizes(found.target) > _TRACE
            used = term.sizes(at.point) > 0
            if not (used & ~kept).any():
                break
            rounded, is_last = self._rounded(at, used & kept)
            if rounded is None or (found.measure > self.enough and rounded.cost > at.cost):
                break
            at = rounded
            found = ProximalResidual(model, at, self.deadline)
            if is_last or time.perf_counter() > self.deadline:
                break
        return found, at

    def _rounded(self, at: Evaluation, kept: Array) -> tuple[Evaluation | None, bool]:
        """The point nearby with these non-zeros, and whether it needed a few tiny ones more."""
        model = self.model
        plain = None
        point = orthonormal_on_support(model.field, at.point, kept)
        if point is not None:
            plain = model.evaluate(point, at.fit.state)
            # Where variances differ much, the bound on rounding would also excuse a harmful move.
            slack = min(model.rounding(at), 1e6 * model.fit.precision * abs(at.cost))
            if plain.cost <= at.cost + slack:
                return plain, False
        pivoted = self._by_pivots(at, kept)
        if pivoted is not None and (plain is None or pivoted.cost < plain.cost):
            return pivoted, True
        return plain, False

    def _by_pivots(self, at: Evaluation, kept: Array) -> Evaluation | None:
        steps = proximal_steps(self.model, at, self.model.exact).lengths
        point = orthonormal_by_pivots(self.model.field, at.point, kept, steps)
        return None if point is None else self.model.evaluate(point, at.fit.state)
