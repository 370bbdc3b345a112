"""The unit of relative weights: the weight at which a penalty leaves almost no non-zeros."""

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import L1
from stiefel_spca.models.penalties.terms import ProxTerm, WeightedPenalty
from stiefel_spca.models.penalties.variables import term_of
from stiefel_spca.models.starts import start_of, varimax

MILD = 0.2  # up to this relative weight, the weakest component sets the unit


def unit_term(model: Model, penalty: WeightedPenalty) -> ProxTerm:
    """The penalty with a weight of 1, and without any limit on the signs."""
    unit = L1(1) if getattr(penalty, "nonnegative", False) else penalty._with_weight(1.0)
    term = term_of(unit, model.transform.feature_names, model.field, model.p, model.k)
    assert isinstance(term, ProxTerm)
    return term


def sparsest_weights(model: Model, penalty: WeightedPenalty, point: Array) -> Array:
    """For each component, the weight at which the penalty outweighs the fit's largest gradient.

    For ℓ1 this is the largest modulus in that column of the gradient, like the lasso's λ_max. It
    is 0 for a component that has no variance.
    """
    field = model.field
    term = unit_term(model, penalty)
    majoriser = model.fit.evaluate(point).majoriser
    weights = np.zeros(model.k)
    if model.fit.majorises:
        # Remove each column's parts along the other components. They only rotate the basis, and
        # a far stronger component would make them dominate.
        overlaps = dagger(point) @ majoriser
        majoriser = majoriser - point @ (overlaps - np.diag(overlaps.diagonal()))
    for j in range(model.k):
        own = field.spread(np.arange(model.k) == j)
        slopes = 2 * field.multiplicity * term.sizes(majoriser * own)
        sizes = term.sizes(point * own)
        # The penalty's slope is measured on a matrix with one non-zero, at the largest gradient.
        alone = np.zeros((model.p, model.k, field.beta))
        alone[slopes.max(axis=1).argmax(), j, 0] = sizes.max()
        weights[j] = slopes.max() * sizes.max() / term.value(field.from_parts(alone))
    if not model.fit.majorises:
        return np.maximum(weights, max(norm(majoriser), model.fit.least_scale) / point.size**0.5)
    rounding = 1e9 * model.fit.precision**2 * weights.max()
    return weights * (weights > rounding)


def weight_range(model: Model, penalty: WeightedPenalty, dense: Array) -> tuple[float, float]:
    """The least and the greatest of the components' `sparsest_weights` at a `dense` point.

    The greatest also covers the varimax basis, since a penalty rotates towards a sparse basis.
    """
    own = sparsest_weights(model, penalty, _principal_axes(model, dense))
    turned = sparsest_weights(model, penalty, varimax(model.field, dense))
    most = max(own.max(), turned.max()) or 1.0
    return float(own.min(initial=most, where=own > 0)), float(most)


def relative_weight(model: Model, penalty: WeightedPenalty, dense: Array, alpha: float) -> float:
    """The weight for a relative weight `alpha`: `alpha` times a unit.

    The unit is the weakest component's sparsest weight up to `MILD`, and then rises geometrically
    to the strongest component's at 1. All the components share one weight, because one with a
    lighter penalty would take over the direction of a stronger one.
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
    """For each component of the regression model, the largest useful ℓ1 weight.

    The coefficients b_j are all zero for λ₁ⱼ ≥ 2 max |S a_j|, so this is 90% of that bound.
    """
    table = model.fit.table
    assert table is not None
    return 0.9 * 2 * model.field.moduli(table.product(start_of(model, "pca"))).max(axis=0)
