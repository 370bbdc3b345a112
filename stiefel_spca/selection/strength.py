"""How strong a penalty must be to leave almost nothing: the unit of relative weights."""

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import L1
from stiefel_spca.models.penalties.terms import ProxTerm, WeightedPenalty
from stiefel_spca.models.starts import start_of, varimax

MILD = 0.2  # up to this relative weight, the weakest component sets the unit


def unit_term(model: Model, penalty: WeightedPenalty) -> ProxTerm:
    """The penalty with a weight of 1, and without any limit on the signs."""
    unit = L1(1) if getattr(penalty, "nonnegative", False) else penalty._with_weight(1.0)
    term = unit._in_order(model.transform.feature_names)._term(model.field, model.p, model.k)
    assert isinstance(term, ProxTerm)
    return term


def sparsest_weights(model: Model, penalty: WeightedPenalty, point: Array) -> Array:
    """For each component, the weight at which the penalty outweighs the fit's largest gradient.

    For ℓ1 this is the largest modulus in that column of the gradient, like the lasso's λ_max. It
    is 0 for a component that has no variance.
    """
    field, term, at = model.field, unit_term(model, penalty), model.fit.evaluate(point)
    majoriser, weights = at.majoriser, np.zeros(model.k)
    if model.fit.majorises:  # what a far stronger component adds to a column only turns the basis
        overlaps = dagger(point) @ majoriser
        majoriser = majoriser - point @ (overlaps - np.diag(overlaps.diagonal()))
    for j in range(model.k):
        own = field.spread(np.arange(model.k) == j)
        slopes = 2 * field.multiplicity * term.sizes(majoriser * own)
        sizes = term.sizes(point * own)
        alone = np.zeros((model.p, model.k, field.beta))
        alone[slopes.max(axis=1).argmax(), j, 0] = sizes.max()
        weights[j] = slopes.max() * sizes.max() / term.value(field.from_parts(alone))
    if not model.fit.majorises:
        return np.maximum(weights, max(norm(majoriser), model.fit.least_scale) / point.size**0.5)
    return weights * (weights > 1e9 * model.fit.precision**2 * weights.max())


def weight_range(model: Model, penalty: WeightedPenalty, dense: Array) -> tuple[float, float]:
    """The least and the greatest of the components' `sparsest_weights` at a `dense` point.

    The basis in which the subspace looks sparsest counts too, as a penalty would turn to it.
    """
    own = sparsest_weights(model, penalty, _principal_axes(model, dense))
    turned = sparsest_weights(model, penalty, varimax(model.field, dense))
    most = max(own.max(), turned.max()) or 1.0
    return float(own.min(initial=most, where=own > 0)), float(most)


def relative_weight(model: Model, penalty: WeightedPenalty, dense: Array, alpha: float) -> float:
    """`alpha` times a unit that moves from the weakest component's to, at 1, the strongest's.

    One weight serves all, as a lightly weighted component would take a stronger one's direction.
    """
    least, most = weight_range(model, penalty, dense)
    return alpha * least * (most / least) ** float(np.clip((alpha - MILD) / (1 - MILD), 0, 1))


def lone_axes(model: Model, dense: Array, alpha: float) -> int:
    """How many principal axes have just one entry above `alpha` times their largest."""
    moduli = model.field.moduli(_principal_axes(model, dense))
    return int(np.sum(np.count_nonzero(moduli > alpha * moduli.max(axis=0), axis=0) == 1))


def _principal_axes(model: Model, dense: Array) -> Array:
    if model.fit.table is None:
        return dense
    return dense @ model.field.principal(model.fit.score_covariance(model.fit.evaluate(dense)))[1]


def sparsest_regression_weights(model: Model) -> Array:
    """For each component of the regression model, an ℓ1 weight that only just leaves it alive.

    The coefficients b_j vanish from λ₁ⱼ = 2 max |S a_j| on.
    """
    table = model.fit.table
    assert table is not None
    return 0.9 * 2 * model.field.moduli(table.product(start_of(model, "pca"))).max(axis=0)
