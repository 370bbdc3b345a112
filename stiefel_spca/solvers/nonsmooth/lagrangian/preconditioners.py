"""Guesses at the inverse of ∇²fit + σ(I − J), where J is the derivative of the proximal map."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.fits.protocols import Quadratic, offered
from stiefel_spca.models.metric import proximal_steps
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.retraction import are_uneven
from stiefel_spca.numerics.weighted_tangent import Map


class Preconditioners:
    """A quadratic fit is factorised. Any other is approximated by its curvature in each column."""

    def __init__(self, model: Model, at: Evaluation) -> None:
        self.field = model.field
        _, fit, penalty = proximal_steps(model, at, model.exact)
        self.fit = fit
        # The bend estimates the negative curvature that UᴴU = I adds, which σ must outweigh.
        multipliers = np.maximum(-model.field.dots(at.point, at.gradient), 0)
        self.bend = np.maximum(penalty + multipliers / 4, 1e-5 * fit)
        self._quadratic: Quadratic | None = None
        self._solvers: dict[float, Map] = {}  # by shift
        assert model.exact is not None
        if not are_uneven(fit + self.bend) or model.exact.shares_step(self.bend):
            self.fit = np.full(model.k, self.fit.mean())
            self.bend = np.full(model.k, self.bend.mean())
            self._quadratic = offered(model.fit, Quadratic)

    def early(self, sigma: Array, sparse: Array) -> Map:
        """The preconditioner for a small σ. With a quadratic fit, 0.7σI stands for σ(I − J)."""
        if self._quadratic is None:
            return self.diagonal(sigma, self.field.moduli(sparse) > 0).__mul__
        return self._solver(0.7 * sigma[0])

    def late(self, sigma: Array, factors: Array) -> Map:
        """The preconditioner for any σ, given the diagonal `factors` of J.

        With a quadratic fit and a large σ, it adds a solve on the support to one on all entries.
        """
        if self._quadratic is None:
            return self.diagonal(sigma, factors).__mul__
        shift, fit, bend = sigma[0], self.fit[0], self.bend[0]
        whole = self._solver(shift / 2) if shift < fit else lambda side: side / (shift + fit / 2)
        if shift < max(fit / 50, 20 * bend):
            return whole
        kept = self.field.spread(factors)
        within = self._solver(2 * bend)
        return lambda side: whole(side) + kept * within(kept * side)

    def diagonal(self, sigma: Array, factors: Array) -> Array:
        """The diagonal preconditioner, as one factor for each entry."""
        return self.field.spread(1 / (self.fit + self.bend + sigma * np.maximum(1 - factors, 0)))

    def _solver(self, shift: float) -> Map:
        """(∇²fit − λ_min·I + shift·I)⁻¹. One for a shift within a factor of 2 is reused."""
        assert self._quadratic is not None
        for known, solve in self._solvers.items():
            if known / 2 < shift < 2 * known:
                return solve
        solve = self._quadratic.shifted_solver(shift - self._quadratic.spectrum()[0])
        self._solvers[shift] = solve
        return solve
