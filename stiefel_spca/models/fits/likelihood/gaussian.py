"""The Gaussian likelihood of probabilistic PCA (Tipping and Bishop, 1999)."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Block
from stiefel_spca.data.table import Terms
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.likelihood.profiled import Estimate, LikelihoodFit
from stiefel_spca.models.fits.likelihood.variances import gain_changes, gains


class GaussianFit(LikelihoodFit):
    """f(U) = log det C + tr(C⁻¹S)."""

    def estimate(self, point: Array, *, turning: bool = False) -> Estimate:
        field = self.field
        project = self.table.projector(point)

        def kernel(block: Block) -> Terms:
            projection = project(block)
            scores = projection.scores
            return (block, scores), (scores, scores), projection.squared_distances

        product, covariance, residual = self.table.mean(kernel)
        product, covariance = field.fold(product), field.fold(covariance)
        along = covariance.diagonal().real[: self.k]
        if turning:
            along, turn = field.principal(covariance)
            point, product = field.structured(point @ turn), product @ turn
        energies = np.append(np.maximum(along, 0), residual)
        variances = self.spectrum.fitted(energies)
        cost = self.spectrum.counts @ np.log(variances) + np.sum(energies / variances)
        return Estimate(point, float(cost), variances, energies, product)

    def hessian(self, at: FitValue, vector: Array) -> Array:
        field = self.field
        best = at.state
        moves = 2 * field.alignments(best.product, vector).sum(axis=0)
        # Each free group's variance is its mean energy, so their logarithms move together.
        groups = self.spectrum.freedoms(best.variances)
        log_changes = groups @ (np.append(moves, -moves.sum()) @ groups / (best.energies @ groups))
        change = self.table.product(vector) * field.spread(gains(best.variances))
        change += best.product * field.spread(gain_changes(best.variances, log_changes))
        return -2 / field.multiplicity * change
