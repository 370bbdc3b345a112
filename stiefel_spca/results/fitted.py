"""The subspace of some loadings, with the moments and the limits of the rows that they fit."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.data.axes import leading_axes
from stiefel_spca.preparation import Transform
from stiefel_spca.preparation.mixed import MixedTransform
from stiefel_spca.results.images import ImageSubspace
from stiefel_spca.results.mixed_subspace import MixedSubspace
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.robust.limits import limits_of


def fitted_subspace(
    transform: Transform,
    loadings: Array,
    table: Table,
    cross: Array,
    covariance: Array,
    rows: Table | None,
    robust_weights: Array | None = None,
) -> Subspace:
    """For loadings V in matrix form, with SV and VᴴSV of a `table`; the limits come from `rows`.

    A robust fit gives its weight for each of those rows.
    """
    variances = table.variances()
    limits = constant = None
    given = table.field.to_loadings(loadings).copy()
    moments = covariance, float(variances.sum()), cross, variances
    if isinstance(transform, MixedTransform):
        numbers = None
        if rows is not None and transform.numbers is not None:
            numbers = _principal(transform.numbers, rows, given.shape[1])
        return MixedSubspace(transform, given, *moments, numbers=numbers)
    if rows is not None and np.isfinite(covariance).all():
        limits = limits_of(rows, loadings, covariance, bool(transform.center.any()), robust_weights)
        # A change in a constant column raises an alarm, except in sparse data, where an empty
        # column is only a feature that has not occurred yet.
        if transform.kinds is not None and transform.kinds.constant.any() and not rows.is_sparse:
            constant = transform.kinds.constant & (variances == 0)  # unless the centre is elsewhere
    kind = ImageSubspace if transform.is_of_images else Subspace
    return kind(transform, given, *moments, constant, limits)


def _principal(transform: Transform, rows: Table, k: int) -> Subspace:
    """The subspace of the first k principal axes of some real rows, or of all that vary."""
    k = min(k, int(np.count_nonzero(rows.variances())))
    axes = leading_axes(rows, k, 1e-8).vectors
    cross = rows.product(axes)
    return fitted_subspace(transform, axes, rows, cross, axes.T @ cross, rows)
