"""Quantiles under weights, and the bounds for squared distances that are made of them.

A weight of 2 counts as a repeated value.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from stiefel_spca.algebra import Array

# The median modulus of a circular normal number with unit variance, by its count of real parts.
MEDIAN_MODULUS = {1: 0.6744897501960817, 2: 0.8325546111576977, 4: 0.9160641325847937}

_FAR = 1e-4  # the share of a log-normal law that lies beyond its fence
_FARTHEST = 50  # times the median d². Beyond it, a row of a tail without variance turns the axes.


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


def cutoff(squared: Array, weights: Array | None = None, deviations: float = 3) -> float:
    """(median + `deviations` · 1.4826 · MAD)³ of the cube roots of squared distances.

    Those roots are nearly normal (Wilson and Hilferty, 1931), so few good rows lie beyond.
    """
    unit = float(squared.max()) or 1.0  # cube roots do not scale exactly
    roots = np.cbrt(squared / unit)
    median = quantile(roots, 0.5, weights)
    deviation = quantile(np.abs(roots - median), 0.5, weights) / MEDIAN_MODULUS[1]
    return unit * float(max(median + deviations * deviation, 1.01 * median)) ** 3


def fence(squared: Array, weights: Array, share: float) -> Any:
    """For each column of positive squared distances, a bound that even a long tail hardly passes.

    It lies far out under the log-normal law that has their median and their quantile of this
    `share` (after Rousseeuw, Raymaekers and Hubert, 2018), and further if the rows are few.
    """
    squared, weights = squared[weights > 0], weights[weights > 0]
    ordered = sorted_columns(np.log(squared), weights)
    median, other = (quantile_of_sorted(*ordered, each) for each in (0.5, share))
    deviations = -stdtrit(max(len(weights) - 1, 1), _FAR)
    reach = deviations * (other - median) / ndtri(share)
    return np.exp(median + np.clip(reach, 0.01, np.log(_FARTHEST)))
