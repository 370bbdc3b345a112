"""Minimising the quadratic majoriser −tr(VᴴM(U)V), M(U) = mean w_i x_i x_iᴴ, exactly."""

from collections.abc import Callable, Iterator

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.data import Table
from stiefel_spca.data.axes import EXACT, RESOLVED, by_gram, is_wide
from stiefel_spca.data.scatter import ReweightedScatter
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.models.model import Evaluation
from stiefel_spca.numerics.lanczos import top_eigenvectors


def reweighted_steps(
    fit: Reweighted, point: Array, axes: Callable[[Table, float, Array], Array]
) -> Iterator[Array]:
    """U ← `axes`(the reweighted table, how accurate they have to be, U)."""
    previous, accuracy = None, 1.0
    while accuracy > fit.table.precision:
        weights = fit.weights_at(point)
        change = 1.0 if previous is None else norm(weights - previous) / (norm(weights) or 1.0)
        # There is no use in solving a step much more exactly than the weights are known.
        accuracy = max(min(accuracy / 2, change / 10, 1e-2), accuracy / 1e3)
        point, previous = axes(fit.table.weighted(weights), accuracy, point), weights
        yield point


def gram_steps(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """The same steps through one Gram matrix, for as long as the weights settle quickly."""
    fit, k, previous = required(evaluate.model.fit, Reweighted), evaluate.model.k, np.inf
    weights, scatter = fit.sample_weights(evaluate(point).fit), ReweightedScatter(fit.table)
    while weights.any():
        if is_wide(fit.table, k):
            at = evaluate(by_gram(fit.table.weighted(weights), k, EXACT).vectors)
        else:
            values, point = top_eigenvectors(evaluate.field, scatter(weights), k)
            if not values[-1] > RESOLVED * values[0]:
                return
            at = evaluate.complete(fit.from_scores(point, None, scatter))
        yield at
        before, weights = weights, fit.sample_weights(at.fit)
        if (
            not 100 * fit.table.precision
            < (change := norm(weights - before) / norm(before))
            < previous / 2
        ):
            return
        previous = change
