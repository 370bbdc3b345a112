"""The robust scale of a column, and of the rows of a table."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.data.columns import Columns, moments
from stiefel_spca.data.missing import IncompleteBlock, IncompleteTable
from stiefel_spca.data.storage.reading import raw_mean
from stiefel_spca.data.subsample import Subsample, copy_labels, subsample
from stiefel_spca.robust.kinds import Kind, Kinds
from stiefel_spca.robust.quantiles import (
    MEDIAN_MODULUS,
    quantile,
    quantile_of_sorted,
    sorted_columns,
)

_MOST_ROWS = 20_000  # a median of so many has an error below 1% of the deviation
_MOST_NUMBERS = 2**21  # in the columns that are sorted together
_MOST_TIED = 0.2  # the share of the weight that one repeated value may have in a median deviation
_RARE = 0.05  # with a smaller share of non-zeros, a column always keeps its standard deviation
_UNEQUAL = 2  # the mean square of the non-zeros over their squared mean, under an exponential law
_CLIPPING = 4  # deviations: a normal law loses next to nothing, and a gap of twice that holds
_SKEWED = 1.5  # a ratio of the clipped deviation to the MAD that normal samples do not reach


def median_and_scale(
    cells: Array, weights: Array, is_tied: Array, deviations: Array
) -> tuple[Array, Array]:
    """For (rows, p, β) cells with NaN where missing: (p, β) medians, and (p,) robust scales.

    The scale is the median absolute deviation, in which no repeated value has much of the weight.
    Skew would still leave it too small, so it is raised to within a factor of the standard
    deviation that sigma clipping reaches from there, which follows a long tail and stops at a gap.
    A tied column keeps its standard deviation, from `deviations`, unless wild cells have raised
    that far above what this scale of its other cells allows.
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
            cells, drawn.weights, kinds.kind[variables] == Kind.TIED, scales[variables]
        )
    return known._replace(centers=centers, scales=scales * ~kinds.constant)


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
