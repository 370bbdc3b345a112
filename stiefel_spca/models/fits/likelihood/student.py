"""The Student likelihood: probabilistic PCA with heavy tails."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Block, Projection, Table
from stiefel_spca.data.table import Terms
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.likelihood.base import Estimate, LikelihoodFit
from stiefel_spca.models.fits.likelihood.variances import Spectrum, gain_changes, gains

_MOST_ROUNDS = 100
_LONGEST_STEP = 3.0  # in the logarithm of a variance


@dataclass(frozen=True)
class Tails:
    """h(q) = (p + μ) log(1 + q/μ) for q = xᴴC⁻¹x, with μ = ν/β. It holds no data."""

    p: int | Array  # the cells of a row
    mu: float

    def value(self, q: Array) -> Array:
        return (self.p + self.mu) * np.log1p(q / self.mu)

    def slope(self, q: Array) -> Array:
        return (self.p + self.mu) / (self.mu + q)

    def curvature(self, q: Array) -> Array:
        return -self.slope(q) / (self.mu + q)

    def log_hessian(self, shares: Array, weights: Array) -> Array:
        """The Hessian of Σ w_i h(q_i) in the log-variances, from the terms of each q_i."""
        q = shares.sum(axis=1)
        slopes, curvatures = weights * self.slope(q), weights * self.curvature(q)
        return np.diag(slopes @ shares) + (shares.T * curvatures) @ shares


class StudentFit(LikelihoodFit):
    """f(U) = log det C + (p + ν/β) mean log(1 + βq_i/ν).

    One pass gathers the scores, which are all that the variances depend on; a second gives R.
    """

    default_start = "spherical"

    def __init__(self, table: Table, spectrum: Spectrum, dof: float) -> None:
        super().__init__(table, spectrum)
        self.tails = Tails(table.p, dof / table.field.beta)
        self.weights = np.array(table.weights)

    def estimate(self, point: Array, *, turning: bool = False) -> Estimate:
        project = self.table.projector(point)

        def gathered(block: Block) -> Array:
            projection = project(block)
            return np.column_stack([projection.scores, projection.squared_distances])

        rows = self.table.gather(gathered)
        turn, energies, variances = self._best_covariance(rows[:, :-1], rows[:, -1], turning)
        point = point if turn is None else self.field.structured(point @ turn)
        project, tails = self.table.projector(point), self.tails

        def kernel(block: Block) -> Terms:
            projection = project(block)
            rows = _energies(projection)
            weights = tails.slope(rows @ (1 / variances))[:, None]
            return (block, weights * projection.scores), weights * rows

        product, means = self.table.mean(kernel)
        cost = self._cost(energies, variances)
        return Estimate(point, cost, variances, means, self.field.fold(product))

    def hessian(self, at: FitValue, vector: Array) -> Array:
        variances, tails, beta = at.state.variances, self.tails, self.field.beta
        project, direction = self.table.projector(at.point), self.field.embed(vector)

        def moved(block: Block) -> tuple[Array, Array, Array, Array]:
            """The scores and the terms of q, each with its derivative at fixed variances."""
            projection, moves = project(block), block.times(direction)
            along = 2 * (projection.scores * moves).reshape(len(moves), -1, beta).sum(axis=2)
            share_moves = np.column_stack([along, -along.sum(axis=1)]) / variances
            return projection.scores, moves, _energies(projection) / variances, share_moves

        def coupling(block: Block) -> Terms:
            _, _, shares, share_moves = moved(block)
            q, q_moves = shares.sum(axis=1), share_moves.sum(axis=1)
            force = tails.slope(q)[:, None] * share_moves
            force += (tails.curvature(q) * q_moves)[:, None] * shares
            return partial(tails.log_hessian, shares), force

        # The variances stay optimal as U moves, which fixes their derivative.
        log_changes = self._solve_free(variances, *self.table.mean(coupling))
        factors = np.repeat(gains(variances), beta)
        factor_moves = np.repeat(gain_changes(variances, log_changes), beta)

        def kernel(block: Block) -> Terms:
            scores, moves, shares, share_moves = moved(block)
            q, q_moves = shares.sum(axis=1), share_moves.sum(axis=1) - shares @ log_changes
            change = tails.slope(q)[:, None] * (moves * factors + scores * factor_moves)
            change += (tails.curvature(q) * q_moves)[:, None] * scores * factors
            return ((block, change),)

        change = self.field.fold(self.table.mean(kernel)[0])
        return -2 / self.field.multiplicity * change

    def parameters(self, at: FitValue) -> dict[str, Any]:
        return super().parameters(at) | {"sample_weights": self._sample_weights(at)}

    def described(self, at: FitValue) -> Table:
        return self.table.weighted(self._sample_weights(at))

    def _sample_weights(self, at: FitValue) -> Array:
        project, tails, variances = self.table.projector(at.point), self.tails, at.state.variances
        q = self.table.gather(lambda block: _energies(project(block)) @ (1 / variances))
        return tails.slope(q)

    def _best_covariance(
        self, scores: Array, distances: Array, turning: bool
    ) -> tuple[Array | None, Array, Array]:
        """The rotation to the best basis (if `turning`), the energies in it, and the variances.

        Each round takes the fixed-point step, which finds the pooled components, then a Newton
        step: alone, the first converges at the rate p/(p + ν).
        """
        field, n = self.field, len(scores)

        def energies_of(scores: Array) -> Array:
            parts = scores.reshape(n, self.k, field.beta)
            return np.column_stack([np.einsum("ijb,ijb->ij", parts, parts), distances])

        turn, energies = None, energies_of(scores)
        weights = 2 / (1 + energies.sum(axis=1) / self.spectrum.typical)
        for _ in range(_MOST_ROUNDS):
            both = weights * self.weights
            if turning:
                turn = field.principal(field.fold((scores.T * both) @ scores))[1]
                energies = energies_of(scores @ field.embed(turn))
            variances = self._newton_step(energies, self.spectrum.fitted(both @ energies / n))
            previous, weights = weights, self.tails.slope(energies @ (1 / variances))
            if np.abs(weights / previous - 1).max() < 1e-11:
                break
        return turn, energies, variances

    def _newton_step(self, energies: Array, variances: Array) -> Array:
        """Better variances with the same ones pooled; the cost is convex in their logarithms."""
        shares, counts = energies / variances, self.spectrum.counts
        descent = (
            self.weights * self.tails.slope(shares.sum(axis=1)) @ shares - len(shares) * counts
        )
        step = self._solve_free(variances, self.tails.log_hessian(shares, self.weights), descent)
        longest = np.abs(step).max()
        if longest < 1e-4:  # the costs differ by little more than their rounding
            return self.spectrum.feasible(variances * np.exp(step))
        step *= min(1, _LONGEST_STEP / longest)
        cost = self._cost(energies, variances)
        for halvings in range(10):
            trial = self.spectrum.feasible(variances * np.exp(step / 2**halvings))
            if self._cost(energies, trial) < cost:
                return trial
        return variances

    def _solve_free(self, variances: Array, hessian: Array, force: Array) -> Array:
        """The change in the log-variances that answers `force`, within the active constraints."""
        groups = self.spectrum.freedoms(variances)
        ridge = 1e-14 * hessian.max() * np.eye(groups.shape[1])
        return groups @ np.linalg.solve(groups.T @ hessian @ groups + ridge, force @ groups)

    def _cost(self, energies: Array, variances: Array) -> float:
        tail = self.weights @ self.tails.value(energies @ (1 / variances)) / self.table.n
        return float(self.spectrum.counts @ np.log(variances) + tail)


def _energies(projection: Projection) -> Array:
    return np.column_stack([projection.energies, projection.squared_distances])
