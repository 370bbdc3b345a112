"""Medians under weights, the robust scale of a column, and the cut-off for squared distances.

A weight of 2 counts as a repeated value.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.data.columns import Columns, moments
from stiefel_spca.data.missing import IncompleteBlock, IncompleteTable
from stiefel_spca.data.storage.reading import raw_mean
from stiefel_spca.data.subsample import Subsample, copy_labels, subsample

# The median modulus of a circular normal number with unit variance, by its count of real parts.
MEDIAN_MODULUS = {1: 0.6744897501960817, 2: 0.8325546111576977, 4: 0.9160641325847937}

_MOST_ROWS = 20_000  # a median of so many has an error below 1% of the deviation
_MOST_NUMBERS = 2**21  # in the columns that are sorted together
_MOST_TIED = 0.2  # the share of the weight that one repeated value may have in a median deviation
_RARE = 0.05  # with a smaller share of non-zeros, a column always keeps its standard deviation
_UNEQUAL = 2  # the mean square of the non-zeros over their squared mean, under an exponential law
_CLIPPING = 4  # deviations: a normal law loses next to nothing, and a gap of twice that holds
_SKEWED = 1.5  # a ratio of the clipped deviation to the MAD that normal samples do not reach


def quantile(values: Array, share: float, weights: Array | None = None) -> Any:
    """Along the first axis, the value below which `share` of the weight lies. NaN has no weight.

    Where that is a whole gap between two values it is the gap's middle, as for the usual median.
    `weights` has one entry for each row, or is shaped like `values`.
    """
    return _of_sorted(*_sorted(values, weights), share)


def _sorted(values: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Each column in order with NaN last, and the weights of its cells unless all are equal."""
    if weights is None or weights.min() == weights.max():
        return np.sort(values, axis=0), None
    order = np.argsort(np.fmin(values, np.inf), axis=0)  # NumPy's quick way takes no NaN
    own = weights[order] if weights.ndim == 1 else np.take_along_axis(weights, order, axis=0)
    return np.take_along_axis(values, order, axis=0), own


def _of_sorted(ordered: Array, weights: Array | None, share: float) -> Any:
    if weights is None:
        counts = len(ordered) - np.isnan(ordered).sum(axis=0)
        places = [np.minimum((share * counts + e).astype(int), counts - 1) for e in (-1e-9, 1e-9)]
    else:
        below = np.cumsum(weights * ~np.isnan(ordered), axis=0)
        ends = (min(max(share + e, 1e-12), 1 - 1e-12) * below[-1] for e in (-1e-10, 1e-10))
        places = [(below < end).sum(axis=0) for end in ends]
    low, high = (np.take_along_axis(ordered, place[None], 0)[0] for place in places)
    return (low + high) / 2


def cutoff(squared: Array, weights: Array | None = None) -> float:
    """(median + 3 · 1.4826 · MAD)³ of the cube roots of squared distances.

    Those roots are nearly normal (Wilson and Hilferty, 1931), so few good rows lie beyond.
    """
    middle = float(quantile(squared, 0.5, weights))
    unit = middle or float(squared.max()) or 1.0  # cube roots do not scale exactly
    roots = np.cbrt(squared / unit)
    middle = quantile(roots, 0.5, weights)
    spread = quantile(np.abs(roots - middle), 0.5, weights) / MEDIAN_MODULUS[1]
    return unit * float(max(middle + 3 * spread, 1.01 * middle)) ** 3


def median_and_scale(cells: Array, weights: Array, deviations: Array) -> tuple[Array, Array]:
    """For (rows, p, β) cells with NaN where missing: (p, β) medians, and (p,) robust scales.

    The scale is the median absolute deviation, in which no repeated value has much of the weight.
    Skew would still leave it too small, so it is raised to within a factor of the standard
    deviation that sigma clipping reaches from there, which follows a long tail and stops at a gap.
    Where most cells are equal the standard `deviations` stay, unless wild cells have raised them
    far above what that scale of the other cells allows.
    """
    missing = np.isnan(cells).any(axis=2, keepdims=True)
    cells = np.asfortranarray(np.where(missing, np.nan, cells))  # whole columns sort faster
    medians = np.nan_to_num(quantile(cells, 0.5, weights))
    sizes, own = _sorted(reduce(np.hypot, np.abs(cells - medians).T).T, weights)
    shares = ~np.isnan(sizes) * (1.0 if own is None else own)
    rounding = 1e-14 * np.abs(medians).sum(axis=1)
    sizes = sizes * (sizes > rounding)

    varying = np.sum(shares * (sizes > 0), axis=0) / (shares.sum(axis=0) + 1e-300)
    is_tied = varying < 0.5 - 1e-9
    shares *= (sizes > 0) | ~is_tied
    shares /= shares.sum(axis=0) + 1e-300

    below = np.cumsum(shares, axis=0)
    is_new = ~(np.diff(sizes, axis=0, prepend=-np.inf) <= 1e-9 * sizes)
    tied = below - np.maximum.accumulate(is_new * (below - shares), axis=0)
    most = np.maximum(_MOST_TIED, 2 / np.maximum(is_new.sum(axis=0), 4))  # two middle values tie
    capped = np.minimum(tied, most) - np.minimum(tied - shares, most)
    mad = np.nan_to_num(_of_sorted(sizes, capped, 0.5)) / MEDIAN_MODULUS[cells.shape[2]]

    unit = np.where(mad > 0, mad, np.inf)
    sizes = np.minimum(np.fmax(sizes, 0), 1e100 * mad) / unit
    squares = np.cumsum(shares * sizes**2, axis=0) / np.maximum(below, 1e-300)
    # The clipping stops at the first value beyond the reach of all that lie nearer.
    beyond = sizes[1:] > _CLIPPING * np.sqrt(np.maximum(squares[:-1], 1))
    last = np.vstack([beyond, np.ones(len(mad), bool)]).argmax(axis=0)
    scales = mad * np.maximum(np.sqrt(squares[last, np.arange(len(mad))]) / _SKEWED, 1)
    scales = np.where(is_tied, np.minimum(_SKEWED * scales * varying**0.5, deviations), scales)
    return medians, np.where(scales > 0, scales, deviations)


def robust_columns(table: Table) -> Columns:
    """The medians and the robust scales."""
    return table.cached("robust columns", lambda: _robust_columns(table))


def _robust_columns(table: Table) -> Columns:
    known = moments(table)
    drawn = Subsample(*(numbers := np.flatnonzero(table.weights), table.weights[numbers], numbers))
    if len(numbers) > _MOST_ROWS:
        drawn = raw_subsample(table, known, _MOST_ROWS)
    centers, scales = np.zeros_like(known.centers), known.scales.copy()
    # A column of mostly zeros is written out only if its other cells are so unequal that some may
    # be wild. So sparse data stays sparse.
    density = known.nonzero / np.maximum(known.present, 1e-300)
    is_unequal = (known.scales / known.sizes) ** 2 * density + density > _UNEQUAL
    filled = np.flatnonzero(density > np.where(is_unequal, _RARE, 0.5) - 1e-9)
    step = max(_MOST_NUMBERS // (len(drawn.numbers) * table.field.beta), 1)
    for variables in (filled[first : first + step] for first in range(0, len(filled), step)):
        cells = drawn.rows(table, variables).reshape(len(drawn.numbers), len(variables), -1)
        centers[variables], scales[variables] = median_and_scale(
            cells, drawn.weights, scales[variables]
        )
    return known._replace(centers=centers, scales=scales * (known.scales > 0))


def raw_subsample(table: Table, columns: Columns, most: int) -> Subsample:
    """The subsample of a table that is neither scaled, centred nor filled, whatever its units."""
    scales = np.repeat(columns.divisors, table.field.beta)
    center = columns.centers.ravel() / scales
    if table.is_sparse and np.isfinite(raw_mean(table)).all():
        return subsample(table.in_double().rescaled(scales).shifted(center), most)

    def standardised(strip: IncompleteBlock) -> IncompleteBlock:
        strip = strip.over(scales).blanked(center)
        strip.rows.clip(-1e50, 1e50, out=strip.rows)
        return strip

    return subsample(IncompleteTable(table).then(standardised), most)


class Informative(NamedTuple):
    """The rows of a centred table that tell of its noise, and their scale."""

    weights: Array
    typical: float  # the median squared length
    floor: float  # a squared distance that is mere rounding, beside that


def informative(table: Table) -> Informative:
    """All but the rows at the centre, and the copies of a row that is itself the majority.

    Those lie in a subspace at no cost, so a median that counted them would be zero.
    """
    return table.cached("informative", lambda: _informative(table))


def _informative(table: Table) -> Informative:
    squares, weights = table.squared_norms(), np.array(table.weights)
    # Rounding may leave rows at the centre a length, but one far below that of all the others.
    away = squares > 1e-26 * quantile(squares[weights > 0], 0.85)
    weights = weights * away if weights @ away > 0 else weights
    totals = np.bincount(labels := copy_labels(table), weights)
    if weights.sum() * (1 - 1e-12) > totals.max() > weights.sum() / 2:
        weights = weights * (labels != totals.argmax())
    typical = float(quantile(squares, 0.5, weights))
    return Informative(weights, typical, (1e3 * table.precision) ** 2 * typical)
