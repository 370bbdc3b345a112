"""Robust scales: bounds for squared distances, and the scale of a column."""

from functools import reduce
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.data.columns import Columns, moments
from stiefel_spca.data.subsample import every_row, raw_subsample
from stiefel_spca.devices import namespace
from stiefel_spca.numerics.quantiles import quantile, quantile_of_sorted, sorted_columns
from stiefel_spca.robust.kinds import Kind, Kinds

# The median modulus of a circular normal number with unit variance, by its count of real parts.
MEDIAN_MODULUS = {1: 0.6744897501960817, 2: 0.8325546111576977, 4: 0.9160641325847937}

FAR = 1e-4  # the share of a log-normal law that lies beyond its fence
_FARTHEST = 50  # times the median d²; beyond it, a row of a tail without variance turns the axes
_MOST_ROWS = 20_000  # a median of so many has an error below 1% of the deviation
_MOST_NUMBERS = 2**21  # in the columns that are sorted together
_MOST_TIED = 0.2  # the share of the weight that one repeated value may have in a median deviation
_RARE = 0.05  # with a smaller share of non-zeros, a column always keeps its standard deviation
_UNEQUAL = 2  # the mean square of the non-zeros over their squared mean, under an exponential law
_CLIPPING = 4  # standard deviations, beyond which a normal law has almost no mass
_SKEWED = 1.5  # a ratio of the clipped deviation to the MAD that normal samples do not reach


def cutoff(squared: Array, weights: Array | None = None, deviations: float = 3) -> float:
    """(median + `deviations` · 1.4826 · MAD)³ of the cube roots of squared distances.

    Those roots are nearly normal (Wilson and Hilferty, 1931), so few good rows lie beyond.
    """
    unit = float(namespace(squared).max(squared)) or 1.0  # cube roots do not scale exactly
    roots = (squared / unit) ** (1 / 3)
    median = float(quantile(roots, 0.5, weights))
    deviation = quantile(abs(roots - median), 0.5, weights) / MEDIAN_MODULUS[1]
    return unit * float(max(median + deviations * deviation, 1.01 * median)) ** 3


def fence(squared: Array, weights: Array, share: float) -> Any:
    """For each column of positive squared distances, a bound that even a long tail hardly passes.

    It lies far out under the log-normal law that has their median and their quantile of this
    `share` (after Rousseeuw, Raymaekers and Hubert, 2018), and further if the rows are few.
    """
    squared, weights = squared[weights > 0], weights[weights > 0]
    ordered = sorted_columns(np.log(squared), weights)
    median, other = (quantile_of_sorted(*ordered, each) for each in (0.5, share))
    deviations = -stdtrit(max(len(weights) - 1, 1), FAR)
    reach = deviations * (other - median) / ndtri(share)
    return np.exp(median + np.clip(reach, 0.01, np.log(_FARTHEST)))


def median_and_scale(
    cells: Array, weights: Array, is_tied: Array, deviations: Array
) -> tuple[Array, Array]:
    """For (rows, p, β) cells with NaN where missing: (p, β) medians, and (p,) robust scales.

    The scale is the median absolute deviation, with the weight of each repeated value capped. That
    is too small for a skewed column, so it is raised to within a factor of the standard deviation
    found by sigma clipping, which follows a long tail but stops at a gap. A tied column keeps its
    standard deviation, from `deviations`, unless extreme cells have raised that far above the
    robust scale of its other cells.
    """
    missing = np.isnan(cells).any(axis=2, keepdims=True)
    cells = np.asfortranarray(np.where(missing, np.nan, cells))  # whole columns sort faster
    medians = np.nan_to_num(quantile(cells, 0.5, weights))
    sizes, own = sorted_columns(reduce(np.hypot, np.abs(cells - medians).T).T, weights)
    shares = ~np.isnan(sizes) * (1.0 if own is None else own)
    rounding = 1e-14 * np.abs(medians).sum(axis=1)
    sizes = sizes * (sizes > rounding)

    varying = np.sum(shares * (sizes > 0), axis=0) / (shares.sum(axis=0) + 1e-300)
    shares *= (sizes > 0) | ~is_tied
    shares /= shares.sum(axis=0) + 1e-300

    below = np.cumsum(shares, axis=0)
    is_new = ~(np.diff(sizes, axis=0, prepend=-np.inf) <= 1e-9 * sizes)
    tied = below - np.maximum.accumulate(is_new * (below - shares), axis=0)
    most = np.maximum(_MOST_TIED, 2 / np.maximum(is_new.sum(axis=0), 4))  # two middle values tie
    capped = np.minimum(tied, most) - np.minimum(tied - shares, most)
    mad = np.nan_to_num(quantile_of_sorted(sizes, capped, 0.5)) / MEDIAN_MODULUS[cells.shape[2]]

    unit = np.where(mad > 0, mad, np.inf)
    sizes = np.minimum(np.fmax(sizes, 0), 1e100 * mad) / unit
    squares = np.cumsum(shares * sizes**2, axis=0) / np.maximum(below, 1e-300)
    # The clipping stops at the first value beyond the reach of all that lie nearer.
    beyond = sizes[1:] > _CLIPPING * np.sqrt(np.maximum(squares[:-1], 1))
    last = np.vstack([beyond, np.ones(len(mad), bool)]).argmax(axis=0)
    scales = mad * np.maximum(np.sqrt(squares[last, np.arange(len(mad))]) / _SKEWED, 1)
    scales = np.where(is_tied, np.minimum(_SKEWED * scales * varying**0.5, deviations), scales)
    return medians, np.where(scales > 0, scales, deviations)


def robust_columns(table: Table, kinds: Kinds) -> Columns:
    """The medians and the robust scales."""
    return table.cached("robust columns", lambda: _robust_columns(table, kinds))


def _robust_columns(table: Table, kinds: Kinds) -> Columns:
    known = moments(table)
    is_tall = table.weighted_rows > _MOST_ROWS
    drawn = raw_subsample(table, known, _MOST_ROWS) if is_tall else every_row(table)
    centers, scales = np.zeros_like(known.centers), known.scales.copy()
    # A column of mostly zeros is made dense only if its non-zeros vary so much that some may be
    # outliers. So sparse data stays sparse.
    density = known.nonzero / np.maximum(known.present, 1e-300)
    is_unequal = (known.scales / known.sizes) ** 2 * density + density > _UNEQUAL
    filled = np.flatnonzero(density > np.where(is_unequal, _RARE, 0.5) - 1e-9)
    step = max(_MOST_NUMBERS // (len(drawn.numbers) * table.field.beta), 1)
    for variables in (filled[first : first + step] for first in range(0, len(filled), step)):
        cells = drawn.rows(table, variables).reshape(len(drawn.numbers), len(variables), -1)
        centers[variables], scales[variables] = median_and_scale(
            cells, drawn.weights, kinds.kind[variables] == Kind.TIED, scales[variables]
        )
    return known._replace(centers=centers, scales=scales * ~kinds.constant)
