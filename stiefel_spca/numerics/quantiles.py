"""Quantiles under weights. A weight of 2 counts as a repeated value."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.devices import beside, in_double, namespace, to_host


def quantile(values: Array, share: float, weights: Array | None = None) -> Any:
    """Along the first axis, the value below which `share` of the weight lies. NaN has no weight.

    If a whole interval between two values qualifies, its midpoint is taken, as for the median.
    `weights` has one entry for each row, or is shaped like `values`. A vector may lie on a device.
    """
    return quantile_of_sorted(*sorted_columns(values, weights), share)


def sorted_columns(values: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Each column in order with NaN last, and the weights of its cells unless all are equal."""
    xp = namespace(values)
    if weights is None or xp.min(weights) == xp.max(weights):
        return xp.sort(values, axis=0), None
    keys = xp.where(xp.isnan(values), np.inf, values)  # NaN would disable NumPy's fast sort
    order = xp.argsort(keys, axis=0)
    own = weights[order] if weights.ndim == 1 else xp.take_along_axis(weights, order, axis=0)
    return xp.take_along_axis(values, order, axis=0), own


def quantile_of_sorted(ordered: Array, weights: Array | None, share: float) -> Any:
    """`quantile`, from what `sorted_columns` returns."""
    xp = namespace(ordered)
    is_present = ~xp.isnan(ordered)
    # The place is found for a slightly lower and a slightly higher share. The two differ only if
    # the share falls exactly between two values.
    if weights is None:
        counts = to_host(xp.count_nonzero(is_present, axis=0))
        places = [np.minimum((share * counts + e).astype(int), counts - 1) for e in (-1e-9, 1e-9)]
    else:
        below = xp.cumulative_sum(weights * in_double(is_present), axis=0)
        ends = (min(max(share + e, 1e-12), 1 - 1e-12) * below[-1, ...] for e in (-1e-10, 1e-10))
        places = [xp.count_nonzero(below < end, axis=0) for end in ends]
    columns = np.indices(ordered.shape[1:], sparse=True)
    low, high = (ordered[beside(place, ordered), *columns] for place in places)
    return to_host((low + high) / 2)
