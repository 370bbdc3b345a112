"""The Gaussian and Student likelihoods of the cells that are present."""

from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.data import Table
from stiefel_spca.data.table import Terms
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.likelihood.conditional import Conditional, Observed
from stiefel_spca.models.fits.likelihood.existence import refuse_collapse
from stiefel_spca.models.fits.likelihood.profiled import Estimate, LikelihoodFit
from stiefel_spca.models.fits.likelihood.student import Tails
from stiefel_spca.models.fits.likelihood.variances import Spectrum
from stiefel_spca.numerics.anderson import Mixer
from stiefel_spca.numerics.row_regression import Regression

_MOST_ROUNDS = 300  # of EM for the variances
_MEMORY = 10  # the steps that Anderson mixing combines
_SETTLED = 1e-10  # EM stops once the log-variances change by less


class IncompleteFit(LikelihoodFit):
    """f(U) = mean of log det C_oo + h(x_oᴴC_oo⁻¹x_o), over the cells o that each row has.

    h is the identity or, with `dof`, that of `Tails` for the row's number of cells. One pass
    gathers a k×k matrix for each row, from which EM (Dempster, Laird and Rubin, 1977) finds the
    variances. A second pass gives the R of the expected complete data, which is still a majoriser.
    """

    has_hessian = False

    def __init__(self, table: Table, spectrum: Spectrum, dof: float | None = None) -> None:
        super().__init__(table, spectrum)
        self.mu = None if dof is None else dof / table.field.beta
        self.default_start = "pca" if dof is None else "spherical"

    def estimate(self, point: Array, *, turning: bool = False) -> Estimate:
        field, mu = self.field, self.mu
        regression = Regression(field.embed(point), field.beta, np.inf)
        observe: Any = partial(Observed.of, regression=regression)
        (parts,) = self.table.reduce(lambda block: ([observe(block)],))
        rows = Observed(*map(np.concatenate, zip(*parts, strict=True)))
        turn, variances, energies, cost = self._best_covariance(rows, turning)
        point = field.structured(point @ turn) if turning else point
        regression = Regression(field.embed(point), field.beta, np.inf)
        losses = np.diag(np.repeat(variances[-1] / variances[:-1], field.beta))

        def kernel(block: Any) -> Terms:
            given = Conditional(Observed.of(block, regression), losses, variances[-1], field.beta)
            slopes = _terms(given, mu)[1]
            return partial(given.product, block, regression.basis, slopes=slopes), [slopes]

        product, slopes = self.table.mean(kernel)
        return Estimate(point, cost, variances, energies, field.fold(product), slopes)

    def parameters(self, at: FitValue) -> dict[str, Any]:
        weights = {} if self.mu is None else {"sample_weights": at.state.sample_weights}
        return super().parameters(at) | weights

    def described(self, at: FitValue) -> Table:
        return self.table.weighted(at.state.sample_weights)

    def _best_covariance(self, rows: Observed, turning: bool) -> tuple[Array, Array, Array, float]:
        """The rotation to the best basis (if `turning`), the variances, the energies and the cost.

        Anderson mixing accelerates EM. It acts on log(UᴴCU) and log σ², so that every combination
        of steps is a valid covariance.
        """
        field, n, spectrum = self.field, self.table.n, self.spectrum
        weights = self.table.weights / n

        def axes(matrix: Array, decompose: Any) -> tuple[Array, Array]:
            if turning:
                return decompose(matrix)
            return matrix.diagonal().real[: self.k], np.eye(len(matrix), dtype=matrix.dtype)

        def maximised(scatter: Array, residual: Any) -> tuple[Array, Array, Array]:
            along, turn = axes(field.fold(scatter), field.principal)
            energies = np.append(np.maximum(along, 0), residual)
            return turn, spectrum.fitted(energies), energies

        def logarithms(turn: Array, variances: Array) -> Array:
            matrix = (turn * field.spread(np.log(variances[:-1]))) @ dagger(turn)
            return np.append(matrix, np.log(variances[-1]))

        lengths = np.vecdot(rows.scores, rows.scores) + rows.squares
        first = weights * (1 if self.mu is None else 2 / (1 + lengths / spectrum.typical))
        residual = first @ rows.squares * self.p / (weights @ rows.present)
        turn, variances, _ = maximised((rows.scores.T * first) @ rows.scores, residual)
        mixer = Mixer(_MEMORY, logarithms(turn, variances))
        for _ in range(_MOST_ROUNDS):
            ratios = variances[-1] / variances[:-1]
            losses = field.embed((turn * field.spread(ratios)) @ dagger(turn))
            given = Conditional(rows, losses, variances[-1], field.beta)
            tails, slopes = _terms(given, self.mu)
            if spectrum.is_scale_free:
                # A row with k cells or fewer is fitted exactly by any components.
                distances = np.where(rows.present > self.k, rows.squares, np.inf)
                refuse_collapse(self.table, self.k, slopes, lengths, distances)
            cost = float(weights @ (given.log_determinants(-np.log(ratios).sum()) + tails))
            scatter, residual = given.moments(weights, slopes, self.p)
            # If the scale is free, the slopes have a mean of 1 at the optimum. Dividing by their
            # mean keeps that fixed point and converges far faster (Kent, Tyler and Vardi, 1994).
            mean = weights @ slopes if spectrum.noise_is_free(variances) else 1.0
            better = maximised(scatter / mean, residual / mean)
            image = logarithms(*better[:2])
            move = image - logarithms(turn, variances)
            if norm(move) < _SETTLED:
                break
            mixed = mixer.mix(image, move)
            logs, turn = axes(mixed[:-1].reshape(turn.shape), field.eigh)
            variances = spectrum.feasible(np.exp(np.append(logs, mixed[-1].real).clip(-400, 400)))
        return *better, cost


def _terms(given: Conditional, mu: float | None) -> tuple[Array, Array]:
    """h(q) and h′(q) of each row."""
    if mu is None:
        return given.q, np.ones(len(given.q))
    tails = Tails(given.rows.present, mu)
    return tails.value(given.q), tails.slope(given.q)
