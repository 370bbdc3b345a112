"""Guesses at the inverse of ∇²fit + σ(I − J), where J is the derivative of the proximal map."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.fits.protocols import Quadratic, offered
from stiefel_spca.models.metric import proximal_steps
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.retraction import are_uneven
from stiefel_spca.numerics.weighted_tangent import Map


class Preconditioners:
    """They factorise a quadratic fit, and know any other by its curvature in each column."""

    def __init__(self, model: Model, at: Evaluation) -> None:
        self.field, (_, fit, penalty) = model.field, proximal_steps(model, at, model.exact)
        # The bend stands for the negative curvature that UᴴU = I adds, and σ must outweigh.
        multipliers = np.maximum(-model.field.dots(at.point, at.gradient), 0)
        self.fit, self.bend = fit, np.maximum(penalty + multipliers / 4, 1e-5 * fit)
        self._quadratic, self._solvers = None, dict[float, Map]()
        assert model.exact is not None
        if not are_uneven(fit + self.bend) or model.exact.shares_step(self.bend):
            self.fit, self.bend = (np.full(model.k, c.mean()) for c in (self.fit, self.bend))
            self._quadratic = offered(model.fit, Quadratic)

    def early(self, sigma: Array, sparse: Array) -> Map:
        """For a small σ, which a quadratic fit can take as if most of it held in every entry."""
        if self._quadratic is None:
            return self.diagonal(sigma, self.field.moduli(sparse) > 0).__mul__
        return self._solver(0.7 * sigma[0])

    def late(self, sigma: Array, factors: Array) -> Map:
        """For any σ and the diagonal `factors` of J: one solve for all, and one on the support."""
        if self._quadratic is None:
            return self.diagonal(sigma, factors).__mul__
        shift, fit, bend = sigma[0], self.fit[0], self.bend[0]
        whole = self._solver(shift / 2) if shift < fit else lambda side: side / (shift + fit / 2)
        if shift < max(fit / 50, 20 * bend):
            return whole
        kept, within = self.field.spread(factors), self._solver(2 * bend)
        return lambda side: whole(side) + kept * within(kept * side)

    def diagonal(self, sigma: Array, factors: Array) -> Array:
        """One number for each entry."""
        return self.field.spread(1 / (self.fit + self.bend + sigma * np.maximum(1 - factors, 0)))

    def _solver(self, shift: float) -> Map:
        """(∇²fit + shift·I)⁻¹ with the least eigenvalue taken off, or that of a shift nearby."""
        assert self._quadratic is not None
        for known, solve in self._solvers.items():
            if known / 2 < shift < 2 * known:
                return solve
        solve = self._quadratic.shifted_solver(shift - self._quadratic.spectrum()[0])
        self._solvers[shift] = solve
        return solve
