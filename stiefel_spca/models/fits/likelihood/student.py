"""The Student likelihood, which has heavy tails, and its limit as ν → 0 (Tyler, 1987)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part, norm
from stiefel_spca.data import Block, Projection, Table
from stiefel_spca.data.table import Terms
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.likelihood.base import Estimate, LikelihoodFit
from stiefel_spca.models.fits.likelihood.existence import refuse_collapse
from stiefel_spca.models.fits.likelihood.variances import Spectrum, gain_changes, gains
from stiefel_spca.numerics.anderson import Mixer

_MOST_ROUNDS = 100
_CONDITION = 1e-7  # the least ratio of eigenvalues at which the scatter keeps enough digits
_LONGEST_STEP = 3.0  # in the logarithm of a variance


@dataclass(frozen=True)
class Tails:
    """h(q) = (p + μ) log(1 + q/μ) for q = xᴴC⁻¹x, with μ = ν/β; at μ = 0, p log q."""

    p: int | Array  # the cells of a row
    mu: float

    def value(self, q: Array) -> Array:
        return (self.p + self.mu) * (np.log1p(q / self.mu) if self.mu else np.log(self._shifted(q)))

    def slope(self, q: Array) -> Array:
        return (self.p + self.mu) / self._shifted(q)

    def curvature(self, q: Array) -> Array:
        return -self.slope(q) / self._shifted(q)

    def _shifted(self, q: Array) -> Array:
        """μ + q. A row at the centre has no direction, and no weight in Tyler's fit."""
        return self.mu + q if self.mu else np.where(q > 0, q, 1.0)

    def log_hessian(self, shares: Array, weights: Array) -> Array:
        """The Hessian of Σ w_i h(q_i) in the log-variances, from the terms of each q_i."""
        q = shares.sum(axis=1)
        slopes, curvatures = weights * self.slope(q), weights * self.curvature(q)
        return np.diag(slopes @ shares) + (shares.T * curvatures) @ shares


class StudentFit(LikelihoodFit):
    """f(U) = log det C + (p + ν/β) mean log(1 + βq_i/ν).

    One pass gathers the scores, which are all that the variances depend on; a second gives R.
    """

    def __init__(self, table: Table, spectrum: Spectrum, dof: float, by_scatter: bool) -> None:
        super().__init__(table, spectrum)
        self.tails = Tails(table.p, dof / table.field.beta)
        self.weights = np.array(table.weights)
        self.axes, self.guess = self._fixed_point() if by_scatter else (None, None)
        self.default_start = "spherical" if self.axes is None else "likeliest"

    def _fixed_point(self) -> tuple[Array | None, Array | None]:
        """The axes and the variances of the weighted scatter, reweighted until they stand.

        That is EM with the weights scaled to a mean of 1 (Kent, Tyler and Vardi, 1994), and with
        Anderson mixing. Where the scatter is small, a step costs less than one evaluation.
        """
        field, spectrum, tails, k = self.field, self.spectrum, self.tails, self.k
        identity: Array = np.eye(self.p * field.multiplicity, dtype=field.dtype)
        scatter, mixer = identity * (spectrum.typical / self.p), Mixer(5, identity)

        def kernel(root: Array, block: Block) -> Terms:
            slopes = tails.slope(np.vecdot(white := block.times(root), white))
            return (block, slopes[:, None] * block.dense()), slopes

        for _ in range(_MOST_ROUNDS):
            values, vectors = field.eigh(scatter)
            if not values[-1] > _CONDITION * values[0]:
                break
            variances = spectrum.fitted(np.append(values[:k], values[k:].sum()))
            root = vectors / field.spread(np.sqrt(variances[np.minimum(np.arange(self.p), k)]))
            gram, mean = self.table.mean(partial(kernel, field.embed(root)))
            image = field.fold(gram) / (1 if spectrum.given else mean)
            if spectrum.is_scale_free:
                image *= scatter.trace().real / image.trace().real
            move = dagger(root) @ (image - scatter) @ root
            if norm(move) < 1e-9 * norm(dagger(root) @ image @ root):
                return field.columns(vectors, np.arange(k)), variances
            scatter = mixer.mix(image, move)
            scatter = (
                scatter
                if np.linalg.eigvalsh(dagger(root) @ (2 * scatter - image) @ root)[0] > 0
                else image
            )
        return None, None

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
        cost, weights = self._cost(energies, variances), tails.slope(energies @ (1 / variances))
        return Estimate(point, cost, variances, means, self.field.fold(product), weights)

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
        return super().parameters(at) | {"sample_weights": at.state.sample_weights}

    def described(self, at: FitValue) -> Table:
        return self.table.weighted(at.state.sample_weights)

    def cross_covariance(self, at: FitValue) -> Array:
        return at.state.product / np.average(at.state.sample_weights, weights=self.weights)

    def score_covariance(self, at: FitValue) -> Array:
        return hermitian_part(dagger(at.point) @ self.cross_covariance(at))

    def usable_start(self, point: Array, *, given: bool) -> Array:
        is_likeliest = self.axes is not None and np.array_equal(point, self.axes)
        return point if is_likeliest else super().usable_start(point, given=given)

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
        flat = np.full(self.k + 1, self.spectrum.typical / self.p)
        weights = self.tails.slope(energies @ (1 / (flat if self.guess is None else self.guess)))
        for _ in range(_MOST_ROUNDS):
            both = weights * self.weights
            if turning:
                turn = field.principal(field.fold((scores.T * both) @ scores))[1]
                energies = energies_of(scores @ field.embed(turn))
            variances = self._newton_step(energies, self.spectrum.fitted(both @ energies / n))
            previous, weights = weights, self.tails.slope(energies @ (1 / variances))
            if self.spectrum.is_scale_free:
                refuse_collapse(self.table, self.k, weights, energies.sum(axis=1), distances)
            if np.abs(weights / previous - 1).max() < 1e-8:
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
