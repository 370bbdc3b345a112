"""The Student likelihood, which has heavy tails, and its limit as ν → 0 (Tyler, 1987)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part, norm
from stiefel_spca.data import Block, Projection, Table
from stiefel_spca.data.blocks import part_sums
from stiefel_spca.data.table import Terms
from stiefel_spca.devices import beside, namespace, row_dots, side_by_side, to_host
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.likelihood.existence import refuse_collapse
from stiefel_spca.models.fits.likelihood.profiled import Estimate, LikelihoodFit
from stiefel_spca.models.fits.likelihood.variances import Spectrum, gain_changes, gains
from stiefel_spca.numerics.anderson import Mixer

_MOST_ROUNDS = 100
_CONDITION = 1e-7  # the least ratio of eigenvalues at which the scatter keeps enough digits
_LONGEST_STEP = 3.0  # in the logarithm of a variance


@dataclass(frozen=True)
class Tails:
    """h(q) = (p + μ) log(1 + q/μ) for q = xᴴC⁻¹x, with μ = ν/β; at μ = 0, p log q."""

    p: int | Array  # the number of observed cells in a row
    mu: float

    def value(self, q: Array) -> Array:
        xp = namespace(q)
        return (self.p + self.mu) * (xp.log1p(q / self.mu) if self.mu else xp.log(self._shifted(q)))

    def slope(self, q: Array) -> Array:
        return (self.p + self.mu) / self._shifted(q)

    def curvature(self, q: Array) -> Array:
        return -self.slope(q) / self._shifted(q)

    def _shifted(self, q: Array) -> Array:
        """μ + q. A row at the centre has no direction, and no weight in Tyler's fit."""
        return self.mu + q if self.mu else namespace(q).where(q > 0, q, 1.0)

    def log_hessian(self, shares: Array, weights: Array) -> Array:
        """The Hessian of Σ w_i h(q_i) in the log-variances, from the terms of each q_i."""
        q = _row_sums(shares)
        slopes, curvatures = weights * self.slope(q), weights * self.curvature(q)
        identity = beside(np.eye(shares.shape[1]), shares)
        return identity * (slopes @ shares) + (shares.T * curvatures) @ shares


class StudentFit(LikelihoodFit):
    """f(U) = log det C + (p + ν/β) mean log(1 + βq_i/ν).

    One pass gathers the scores, which are all that the variances depend on; a second gives R.
    """

    def __init__(self, table: Table, spectrum: Spectrum, dof: float, by_scatter: bool) -> None:
        super().__init__(table, spectrum)
        self.tails = Tails(table.p, dof / table.field.beta)
        self.weights = 1.0 * table.weights
        self.axes, self.guess = self._fixed_point() if by_scatter else (None, None)
        self.default_start = "spherical" if self.axes is None else "likeliest"

    def _fixed_point(self) -> tuple[Array | None, Array | None]:
        """The axes and the variances of the weighted scatter, reweighted until convergence.

        That is EM with the weights scaled to a mean of 1 (Kent, Tyler and Vardi, 1994), and with
        Anderson mixing. Where the scatter is small, a step costs less than one evaluation.
        """
        field, spectrum, tails, k = self.field, self.spectrum, self.tails, self.k
        identity: Array = np.eye(self.p * field.multiplicity, dtype=field.dtype)
        scatter = identity * (spectrum.typical / self.p)
        mixer = Mixer(5, identity)

        def kernel(root: Array, block: Block) -> Terms:
            whitened = block.times(root)
            slopes = tails.slope(row_dots(whitened, whitened))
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
            # A mixed scatter must stay safely positive definite: above half of the plain step.
            margin = np.linalg.eigvalsh(dagger(root) @ (2 * scatter - image) @ root)[0]
            if not margin > 0:
                scatter = image
        return None, None

    def estimate(self, point: Array, *, turning: bool = False) -> Estimate:
        project = self.table.projector(point)

        def gathered(block: Block) -> Array:
            projection = project(block)
            return side_by_side(projection.scores, projection.squared_distances)

        rows = self.table.collect(gathered)
        turn, energies, variances = self._best_covariance(rows[:, :-1], rows[:, -1], turning)
        point = point if turn is None else self.field.structured(point @ turn)
        project = self.table.projector(point)
        tails = self.tails

        def kernel(block: Block) -> Terms:
            projection = project(block)
            rows = _energies(projection)
            weights = tails.slope(_quadratic(rows, variances))[:, None]
            return (block, weights * projection.scores), weights * rows

        product, means = self.table.mean(kernel)
        cost = self._cost(energies, variances)
        weights = tails.slope(_quadratic(energies, variances))
        return Estimate(point, cost, variances, means, self.field.fold(product), weights)

    def hessian(self, at: FitValue, vector: Array) -> Array:
        tails = self.tails
        beta = self.field.beta
        variances = at.state.variances
        project = self.table.projector(at.point)
        direction = self.field.embed(vector)

        def moved(block: Block) -> tuple[Array, Array, Array, Array]:
            """The scores and the terms of q, each with its derivative at fixed variances."""
            projection = project(block)
            moves = block.times(direction)
            along = 2 * part_sums(projection.scores * moves, beta)
            divisors = block.placed(variances)
            share_moves = side_by_side(along, -_row_sums(along)) / divisors
            return projection.scores, moves, _energies(projection) / divisors, share_moves

        def coupling(block: Block) -> Terms:
            _, _, shares, share_moves = moved(block)
            q, q_moves = _row_sums(shares), _row_sums(share_moves)
            force = tails.slope(q)[:, None] * share_moves
            force += (tails.curvature(q) * q_moves)[:, None] * shares
            return partial(tails.log_hessian, shares), force

        # The variances stay optimal as U moves, which fixes their derivative.
        log_changes = self._solve_free(variances, *self.table.mean(coupling))
        factors = np.repeat(gains(variances), beta)
        factor_moves = np.repeat(gain_changes(variances, log_changes), beta)

        def kernel(block: Block) -> Terms:
            scores, moves, shares, share_moves = moved(block)
            q = _row_sums(shares)
            q_moves = _row_sums(share_moves) - shares @ block.placed(log_changes)
            own_factors, own_moves = block.placed(factors), block.placed(factor_moves)
            change = tails.slope(q)[:, None] * (moves * own_factors + scores * own_moves)
            change += (tails.curvature(q) * q_moves)[:, None] * scores * own_factors
            return ((block, change),)

        change = self.field.fold(self.table.mean(kernel)[0])
        return -2 / self.field.multiplicity * change

    def parameters(self, at: FitValue) -> dict[str, Any]:
        weights = np.array(to_host(at.state.sample_weights))
        return super().parameters(at) | {"sample_weights": weights}

    def described(self, at: FitValue) -> Table:
        return self.table.weighted(at.state.sample_weights)

    def cross_covariance(self, at: FitValue) -> Array:
        return at.state.product / self.table.average(at.state.sample_weights)

    def score_covariance(self, at: FitValue) -> Array:
        return hermitian_part(dagger(at.point) @ self.cross_covariance(at))

    def usable_start(self, point: Array, *, given: bool) -> Array:
        is_likeliest = self.axes is not None and np.array_equal(point, self.axes)
        return point if is_likeliest else super().usable_start(point, given=given)

    def _best_covariance(
        self, scores: Array, distances: Array, turning: bool
    ) -> tuple[Array | None, Array, Array]:
        """The rotation to the best basis (if `turning`), the energies in it, and the variances.

        Each round takes a fixed-point step, which decides which components are pooled with the
        noise, and then a Newton step. The first alone would converge at the slow rate p/(p + ν).
        """
        field, table, xp = self.field, self.table, self.table.xp

        def energies_of(scores: Array) -> Array:
            return side_by_side(part_sums(scores**2, field.beta), distances)

        turn = None
        energies = energies_of(scores)
        flat = np.full(self.k + 1, self.spectrum.typical / self.p)
        weights = self.tails.slope(_quadratic(energies, flat if self.guess is None else self.guess))
        for _ in range(_MOST_ROUNDS):
            both = weights * self.weights
            if turning:
                turn = field.principal(field.fold(to_host((scores.T * both) @ scores)))[1]
                energies = energies_of(scores @ table.placed(field.embed(turn)))
            fixed_point = self.spectrum.fitted(to_host(both @ energies) / table.n)
            variances = self._newton_step(energies, fixed_point)
            previous = weights
            weights = self.tails.slope(_quadratic(energies, variances))
            if self.spectrum.is_scale_free:
                refuse_collapse(table, self.k, weights, _row_sums(energies), distances)
            if xp.max(xp.abs(weights / previous - 1)) < 1e-8:
                break
        return turn, energies, variances

    def _newton_step(self, energies: Array, variances: Array) -> Array:
        """Better variances with the same ones pooled; the cost is convex in their logarithms."""
        shares = energies / self.table.placed(variances)
        slopes = self.weights * self.tails.slope(_row_sums(shares))
        descent = to_host(slopes @ shares) - self.table.n * self.spectrum.counts
        hessian = to_host(self.tails.log_hessian(shares, self.weights))
        step = self._solve_free(variances, hessian, descent)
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
        """Solve hessian · x = force for the log-variances, within the active constraints."""
        groups = self.spectrum.freedoms(variances)
        ridge = 1e-14 * hessian.max() * np.eye(groups.shape[1])
        return groups @ np.linalg.solve(groups.T @ hessian @ groups + ridge, force @ groups)

    def _cost(self, energies: Array, variances: Array) -> float:
        tails = self.tails.value(_quadratic(energies, variances))
        mean_tail = float(self.weights @ tails) / self.table.n
        return float(self.spectrum.counts @ np.log(variances) + mean_tail)


def _energies(projection: Projection) -> Array:
    return side_by_side(projection.energies, projection.squared_distances)


def _quadratic(energies: Array, variances: Array) -> Array:
    """q = xᴴC⁻¹x of each row."""
    return energies @ beside(1 / variances, energies)


def _row_sums(terms: Array) -> Array:
    return namespace(terms).sum(terms, axis=1)
