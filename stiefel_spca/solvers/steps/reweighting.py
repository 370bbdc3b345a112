"""Minimising the quadratic majoriser −tr(VᴴM(U)V), M(U) = mean w_i x_i x_iᴴ, exactly."""

from collections.abc import Callable, Iterator

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data import Table
from stiefel_spca.data.axes import EXACT, RESOLVED, by_gram, is_wide
from stiefel_spca.data.scatter import ReweightedScatter
from stiefel_spca.devices import length, namespace
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.models.model import Evaluation
from stiefel_spca.numerics.anderson import Mixer
from stiefel_spca.numerics.lanczos import top_eigenvectors

_MEMORY = 5  # the steps that Anderson mixing combines
_PATIENCE = 3  # steps in which the change in the weights must halve; else L-BFGS is quicker


def discounted_share(weights: Array) -> float:
    """The share of the rows that have less than the full weight."""
    xp = namespace(weights)
    return int(xp.count_nonzero(weights < xp.max(weights))) / weights.shape[0]


def reweighted_steps(
    fit: Reweighted, point: Array, axes: Callable[[Table, float, Array], Array]
) -> Iterator[Array]:
    """U ← `axes`(the reweighted table, how accurate they have to be, U)."""
    previous = None
    accuracy = 1.0
    while accuracy > fit.table.precision:
        weights = fit.weights_at(point)
        change = 1.0 if previous is None else length(weights - previous) / (length(weights) or 1.0)
        # There is no use in solving a step much more exactly than the weights are known.
        accuracy = max(min(accuracy / 2, change / 10, 1e-2), accuracy / 1e3)
        point = axes(fit.table.weighted(weights), accuracy, point)
        previous = weights
        yield point


def gram_steps(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """The same steps through one Gram matrix, with Anderson mixing, while the weights settle."""
    field, k = evaluate.field, evaluate.model.k
    fit = required(evaluate.model.fit, Reweighted)
    scatter = ReweightedScatter(fit.table)
    mixer = Mixer(_MEMORY, point)
    best = at = evaluate(point)
    weights = fit.sample_weights(at.fit)
    changes = [np.inf] * _PATIENCE
    while fit.table.xp.any(weights > 0):
        if is_wide(fit.table, k):
            axes, values, _ = by_gram(fit.table.weighted(weights), k, EXACT)
        else:
            values, axes = top_eigenvectors(field, scatter(weights), k)
            if not values[-1] > RESOLVED * values[0]:
                return
        point = axes
        if changes[-1] < np.inf and values[-1] > RESOLVED * values[0]:
            aligned = axes @ field.polar(dagger(axes) @ at.point)
            point = field.polar(mixer.mix(aligned, aligned - at.point, at.cost))
        times = None if is_wide(fit.table, k) else scatter
        at = evaluate.complete(fit.from_scores(point, None, times))
        if at.cost <= best.cost + evaluate.model.rounding(best):
            best = at
            yield best
        earlier = weights
        weights = fit.sample_weights(at.fit)
        changes.append(length(weights - earlier) / length(earlier))
        if not 100 * fit.table.precision < changes[-1] < changes[-1 - _PATIENCE] / 2:
            return
