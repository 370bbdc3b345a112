"""Gaps: what parts outliers from a long tail, which no bound in deviations can."""

import numpy as np
from scipy.special import gammainccinv

from stiefel_spca.algebra import Array

_LEVEL, _TESTS = 3e-3, 50  # the chance of a false gap at one place; beyond so many places, less
_STRAYS = 100  # one row in so many may lie within a gap
_RATIO = 1.5  # the least width of a gap, over that from the 75% to the 90% quantile, in logarithms
_LEAST_INDEX = 2  # a longer tail has no variance
_CAUTION = 3  # real tails are longer than the rows between two quantiles show
_WIDTH = 3  # deviations of the values on its near side, for a gap in a column
_VARIED = 6  # times the strays: the rows on the near side that must differ from its median
_FEWEST = 4  # rows beyond a gap in a column; among many columns, fewer may be chance


def beyond_gap(squared: Array, kept: Array) -> Array:
    """Which distances lie beyond a gap, past the `kept` ones, that a long tail would not leave.

    Under a Pareto tail of index α, with N distances beyond a point, α·N·Δlog d is Exp(1) (Rényi,
    1953), and so a run of j such spacings is Gamma(j). α comes from two quantiles of those kept.
    """
    logs = np.log(np.maximum(squared, 1e-300)) / 2
    if not (kept.any() and (logs > (farthest := logs[kept].max())).any()):
        return np.zeros(len(logs), bool)
    low, high = np.quantile(logs[kept], [0.75, 0.9])
    index = max(np.log(2.5) / max(high - low, 0.02) / _CAUTION, _LEAST_INDEX)
    tail = np.sort(np.append(high, logs[logs > high]))
    spacings = index * np.diff(tail) * np.arange(len(tail) - 1, 0, -1)
    sums, level = np.append(0, np.cumsum(spacings)), _LEVEL * min(_TESTS / len(tail), 1)
    edge = np.inf
    for j in {1, 1 + len(logs) // _STRAYS}:
        wide = tail[j:] - tail[:-j] > _RATIO * (high - low)
        starts = np.flatnonzero(wide & (sums[j:] - sums[:-j] > gammainccinv(j, level)))
        above = tail[starts + 1 + spacings[starts[:, None] + np.arange(j)].argmax(axis=1)]
        edge = above[above > farthest].min(initial=edge)
    return logs >= edge


def column_gaps(values: Array) -> Array:
    """For each real column, the middles of nearly empty stretches below and above its median.

    They are a (2, p) array, with ∓inf for none. At least 5% of the rows lie beyond such a gap. On
    its near side the column varies, and over more than two values unless it varies on the far side
    too. So the gap is not that of an indicator, a count or a column of mostly zeros.
    """
    ordered = np.sort(np.ascontiguousarray(values.T))
    return np.array([-_upper_gaps(-ordered[:, ::-1]), _upper_gaps(ordered)])


def _upper_gaps(ordered: Array) -> Array:
    n, found = ordered.shape[1], np.full(len(ordered), np.inf)
    strays = 1 + n // _STRAYS
    if (last := min(int(0.95 * n), n - _FEWEST + 1) - strays) <= n // 2:
        return found
    widths = ordered[:, n // 2 + strays : last + strays] - ordered[:, n // 2 : last]
    # No deviation is much below the distance from the lowest tenth to the median.
    wide = np.flatnonzero(widths.max(axis=1) > (ordered[:, n // 2] - ordered[:, n // 10]) / 2)
    near = n // 2 + widths[wide].argmax(axis=1)
    low, width = ordered[wide, near, None], widths[wide].max(axis=1, keepdims=True)
    sizes = np.clip(ordered[wide] - low, -1e9 * width, 0) / width
    # Copies count once, or a column of mostly zeros would have next to no deviation.
    distinct = np.diff(sizes, prepend=-np.inf) > 1e-13
    levels, variances = distinct.sum(axis=1), np.var(sizes, axis=1, where=distinct)
    others = near + 1 - np.sum((sizes == sizes[:, [n // 2]]) & (ordered[wide] <= low), axis=1)
    is_spread = ordered[wide, -1] > ordered[wide, near + strays]
    is_gap = (_WIDTH**2 * variances < 1) & (levels + is_spread > 2) & (others >= _VARIED * strays)
    found[wide[is_gap]] = (low + width / 2)[is_gap, 0]
    return found
