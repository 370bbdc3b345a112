"""Projection outlyingness (Stahel, 1981; Donoho, 1982), on directions that reveal clusters."""

import numpy as np
from scipy.special import chdtr, ndtri

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.data.axes import improved_axes
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import stratified_counts

_PAIRS = 150
_STARTS, _SKEW_STEPS, _SPLIT_STEPS = 24, 3, 7
_REWEIGHTED = 0.975  # the share of a normal law that the second estimate of a scale keeps
_WIDEST = 100  # times the typical spread of a column, or the typical length of a row


def outlyingness(rows: Array, h: int, axes: int, rng: np.random.Generator) -> Array:
    """For each real row, its largest standardised deviation along any of the directions.

    Those are differences of rows (Hubert, Rousseeuw and Vanden Branden, 2005), so many leading
    principal `axes`, and within their span the directions along which the rows are most skewed or
    fall most clearly into two groups (after Peña and Prieto, 2001).
    """
    m, rows = len(rows), _bounded(rows, h)
    first = rng.integers(m, size=_PAIRS)
    second = (first + rng.integers(1, m, size=_PAIRS)) % m
    if m < 2 * _PAIRS:
        gram = rows @ rows.T
        pairs = gram[first] - gram[second]
    else:
        pairs = (rows[first] - rows[second]) @ rows.T
    white = _whitened_scores(rows - rows.mean(axis=0), axes, rng)
    projections = np.concatenate([pairs, white.T, _pursued(white, rng).T @ white.T])
    centers, scales = location_and_scale(projections, h)
    deviations = np.abs(projections - centers[:, None])
    # Where h rows tie, as in sparse data, a scale of zero would make all the others equally bad.
    tied = scales <= 1e-9 * np.abs(projections).max(axis=1)
    scales[tied] = deviations[tied].mean(axis=1) + 1e-300
    return (deviations / scales[:, None]).max(axis=0)


def location_and_scale(values: Array, h: int) -> tuple[Array, Array]:
    """For each row of values, the reweighted minimum covariance determinant (Rousseeuw, 1984).

    That is the mean and the deviation of the h consecutive values of least variance, and then of
    all values within 2.24 such deviations. Both are consistent for a normal law.
    """
    ordered = np.sort(values, axis=1)
    count, m = ordered.shape
    # Every window holds the middle value, so the sums run outwards from it. A running sum that had
    # passed an outlier would lose the digits of the ordinary values.
    middle = ordered[:, m - h].copy()
    ordered -= middle[:, None]
    powers = ordered * ordered
    sums, squares = _window_sums(ordered, h), _window_sums(powers, h)
    spreads = squares - sums * sums / h
    best = np.arange(count), spreads.argmin(axis=1)
    means, variances = sums[best] / h, np.maximum(spreads[best], 0) / (h * _kept_variance(h / m))
    reach = np.sqrt(variances) * -ndtri((1 - _REWEIGHTED) / 2) + 1e-12 * np.abs(means)
    near = (np.abs(ordered - means[:, None]) <= reach[:, None]).astype(float)
    counts = np.maximum(near.sum(axis=1), 1)
    means = np.vecdot(near, ordered) / counts
    variances = np.maximum(np.vecdot(near, powers) / counts - means * means, 0)
    return middle + means, np.sqrt(variances / _kept_variance(_REWEIGHTED))


def _bounded(rows: Array, h: int) -> Array:
    """The rows about a robust centre, with no column or row that decides every direction.

    Outlyingness over all directions would not depend on the columns' units, and a shortened row
    stays outlying.
    """
    few = np.sort(np.repeat(rows, stratified_counts(np.ones(len(rows)), 25), axis=0), axis=0)
    low, median, high = few[6:19:6]  # the quartiles of 25 rows
    rows, spreads = rows - median, high - low
    varying = np.sort(spreads[spreads > 0])
    if varying.size:
        widest = _WIDEST * varying[(len(varying) - 1) // 2]
        rows *= widest / np.maximum(spreads, widest)
    lengths = np.sqrt(np.vecdot(rows, rows))
    longest = _WIDEST * (np.sort(lengths)[h - 1] or lengths.max() or 1)
    rows /= np.maximum(lengths, longest)[:, None]
    return rows


def _window_sums(values: Array, h: int) -> Array:
    """The sums of all runs of h consecutive columns, for h above half of them."""
    spare = values.shape[1] - h
    sums = np.zeros((len(values), spare + 1))
    if spare:
        np.cumsum(values[:, spare - 1 :: -1], axis=1, out=sums[:, -2::-1])
        sums[:, 1:] += np.cumsum(values[:, h:], axis=1)
    return sums + values[:, spare:h].sum(axis=1, keepdims=True)


def _kept_variance(share: float) -> float:
    """The variance of the central `share` of a standard normal law."""
    return float(chdtr(3, ndtri((1 + share) / 2) ** 2)) / share


def _whitened_scores(centred: Array, axes: int, rng: np.random.Generator) -> Array:
    """Scores of unit variance on the leading principal axes, approximately."""
    m, width = centred.shape
    axes = min(axes, m - 1, width)
    # A start of random mixtures of the rows does not depend on the order of the columns.
    start = centred.T @ rng.standard_normal((m, min(axes + 2, width)))
    scores = centred @ improved_axes(in_memory(centred, REAL), axes, start)
    lengths = REAL.lengths(scores)
    scores = scores[:, lengths > 1e-8 * lengths[0]]
    return scores / REAL.lengths(scores) * m**0.5


def _pursued(white: Array, rng: np.random.Generator) -> Array:
    """Unit directions among whitened rows: towards extreme skewness, and splitting them in two.

    After whitening, the direction that best separates two groups is the mean of either. So a split
    alternates between that mean and the threshold halfway between the groups, as two-means does.
    """
    m, axes = white.shape
    skew = starts = _unit(white[rng.integers(m, size=_STARTS)].T)
    scaled = white.T / m
    for _ in range(_SKEW_STEPS):
        skew = _unit(scaled @ np.square(white @ skew) + 0.1 * skew)
    split = np.concatenate([starts, skew, np.eye(axes)], axis=1)
    along, uniform = white @ split, np.full(m, 1 / m)
    thresholds = uniform @ (along * along * along) / 2  # halfway, if there are two tight groups
    for _ in range(_SPLIT_STEPS):
        beyond = (along > thresholds).astype(float)
        shares, split = np.clip(uniform @ beyond, 0.5 / m, 1 - 0.5 / m), scaled @ beyond
        along = white @ split
        thresholds = np.vecdot(split.T, split.T) * (1 / shares - 1 / (1 - shares)) / 2
    return np.concatenate([skew, _unit(split)], axis=1)


def _unit(columns: Array) -> Array:
    return columns / np.sqrt(np.vecdot(columns.T, columns.T) + 1e-300)
