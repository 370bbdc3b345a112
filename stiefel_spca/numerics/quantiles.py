"""Quantiles under weights. A weight of 2 counts as a repeated value."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array


def quantile(values: Array, share: float, weights: Array | None = None) -> Any:
    """Along the first axis, the value below which `share` of the weight lies. NaN has no weight.

    Where that is a whole gap between two values it is the gap's middle, as for the usual median.
    `weights` has one entry for each row, or is shaped like `values`.
    """
    return quantile_of_sorted(*sorted_columns(values, weights), share)


def sorted_columns(values: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Each column in order with NaN last, and the weights of its cells unless all are equal."""
    if weights is None or weights.min() == weights.max():
        return np.sort(values, axis=0), None
    order = np.argsort(np.fmin(values, np.inf), axis=0)  # NumPy's quick way takes no NaN
    own = weights[order] if weights.ndim == 1 else np.take_along_axis(weights, order, axis=0)
    return np.take_along_axis(values, order, axis=0), own


def quantile_of_sorted(ordered: Array, weights: Array | None, share: float) -> Any:
    """`quantile`, from what `sorted_columns` returns."""
    if weights is None:
        counts = len(ordered) - np.isnan(ordered).sum(axis=0)
        places = [np.minimum((share * counts + e).astype(int), counts - 1) for e in (-1e-9, 1e-9)]
    else:
        below = np.cumsum(weights * ~np.isnan(ordered), axis=0)
        ends = (min(max(share + e, 1e-12), 1 - 1e-12) * below[-1] for e in (-1e-10, 1e-10))
        places = [(below < end).sum(axis=0) for end in ends]
    columns = np.indices(ordered.shape[1:], sparse=True)
    low, high = (ordered[place, *columns] for place in places)
    return (low + high) / 2
