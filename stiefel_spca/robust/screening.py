"""High breakdown: which rows a robust fit is to use at all, and which of the others form groups."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from stiefel_spca.algebra import Array
from stiefel_spca.data import Block, Table
from stiefel_spca.data.subsample import Subsample, copy_labels, stratified_counts, subsample
from stiefel_spca.data.table import real_columns
from stiefel_spca.robust.concentration import Sample, Subset, concentrated
from stiefel_spca.robust.gaps import beyond_gap, column_gaps
from stiefel_spca.robust.limits import as_if_complete, complete_enough

_FEWEST, _PER_COMPONENT = 500, 12  # rows of the subsample
_WIDEST = 4096  # real numbers in a row; wider rows are hashed into that many
_MOST_APART = 0.45  # gaps in single columns that set more rows apart show classes, not faults
# A tail has no variance if it raises the mean d² so many times. A row of it may then add no more
# to the scatter than this share of the weakest component.
_HEAVIEST, _MOST_INFLUENCE = 3, 0.35
_ALIKE, _MEMBER = 0.7, 0.5  # cosines of shifts: between rows of a group, and with its mean
_LEAST_GROUP, _FEWEST_IN_GROUP = 0.03, 4  # a share of all the rows, and a number


def screen(
    table: Table,
    origin: Array,
    k: int,
    inlier_fraction: float,
    rng: np.random.Generator,
    *,
    centred: bool,
) -> Array:
    """Leave out the rows that a gap parts from the most concentrated `inlier_fraction` of all.

    It returns 0 for a kept row, 1, 2, … for one of a group, largest first, and −1 for any other.
    The table has had the real row `origin` taken off, which stays its centre unless `centred`.
    """
    # 1. A subsample, in which no row has so many copies that k + 1 rows are near a majority.
    drawn, sample = _sample_of(table, k, centred)
    m = int(sample.counts.sum())
    h = min(max(int(inlier_fraction * m + 1e-9), (m + k + 1) // 2), m)

    # 2. The rows beyond a gap in a single column, which a pursuit of directions may miss.
    apart = _apart_in_columns(table, drawn, sample, min(m - h, _MOST_APART * m))

    # 3. The concentrated rows among the others, and their fit.
    rest = ~apart[drawn.numbers]
    others = sample._replace(
        rows=sample.rows[rest], counts=sample.counts[rest], freedom=sample.freedom[rest]
    )
    subset = concentrated(others, h, rng)
    if sample.rows.shape[1] < table.width:
        subset = _unhashed(table, drawn.numbers[rest], subset, centred)

    # 4. Both distances of every row from that fit, as if it had been left out.
    centred_table = table.shifted(origin + subset.center) if centred else table
    labels = copy_labels(table)
    distances = _distances(centred_table, subset)
    places = np.full(table.n, -1)
    places[drawn.labels[rest]] = np.arange(len(subset.kept))
    known = places[labels] >= 0
    distances[:, known] = subset.distances[:, places[labels[known]]]
    near = (distances <= subset.bounds[:, None]).all(axis=0) & ~apart
    near[known] |= subset.kept[places[labels[known]]]

    # 5. A long tail belongs to the data, so only the rows beyond a gap stay out; and any that
    #    is so far along a tail without variance that it would turn an axis on its own.
    totals = np.bincount(labels, table.weights)
    distinct = subsample(table, table.n).numbers
    outside = np.zeros(table.n, bool)
    for row in distances:
        if (beyond := beyond_gap(own := row[distinct], near[distinct])).any():
            outside |= row > (own[beyond].min() * own[~beyond].max()) ** 0.5
    outside |= apart
    core, tail = (
        np.average(distances[1], weights=table.weights * rows) for rows in (near, near | ~outside)
    )
    if tail > _HEAVIEST * core:
        outside |= distances[1] > _MOST_INFLUENCE * subset.variances.min() * table.count
    outside = outside & ~near & (totals[labels] <= (1 - inlier_fraction) * table.n)
    if table.has_missing and table.weights @ outside > (1 - inlier_fraction) * table.n:
        outside &= complete_enough(table, k)  # the others had no say in who is the majority
    return _groups(centred_table, subset, distances, outside)


def _sample_of(table: Table, k: int, centred: bool) -> tuple[Subsample, Sample]:
    most = max(_FEWEST, _PER_COMPONENT * k)
    weights = np.bincount(labels := copy_labels(table), table.weights)[labels]
    most_weight, least = table.n / (4 * k + 4), weights[weights > 0].min()
    # What the copies of one row lose is no longer part of the whole.
    most_weight = max(
        most_weight * np.mean(table.weights * np.minimum(most_weight / (weights + 1e-300), 1)),
        least,
    )
    factors = np.minimum(most_weight / (weights + 1e-300), 1) * complete_enough(table, k)
    drawn = subsample(
        table.weighted(factors, table.count * (table.weights @ factors) / table.n), most
    )
    is_whole = (
        drawn.weights.sum() > most or np.abs(drawn.weights - drawn.weights.round()).max() <= 1e-6
    )
    size = round(drawn.weights.sum()) if is_whole else 4 * len(drawn.weights)
    counts = stratified_counts(drawn.weights, min(size, most))
    drawn = drawn._replace(weights=counts).taken(counts > 0)
    is_hashed = table.width > max(_WIDEST, 64 * k)
    rows = _hashed(table, drawn.numbers, max(_WIDEST, 64 * k)) if is_hashed else drawn.rows(table)
    freedom = np.ones(len(rows))
    if table.has_missing:
        freedom = table.gather(lambda block: block.freedom(k))[drawn.numbers]
    sample = Sample(table.field, rows, drawn.weights, freedom, k, centred, table.precision)
    return drawn, sample


def _hashed(table: Table, numbers: Array, width: int) -> Array:
    """Some rows, with their variables added up in buckets under random signs.

    That keeps lengths and angles nearly as they are (Clarkson and Woodruff, 2013).
    """
    rng, beta, chosen = np.random.default_rng(0), table.field.beta, np.sort(numbers)
    buckets = real_columns(rng.permutation(table.p) % (width // beta), beta)
    signs = np.repeat(rng.choice([-1.0, 1.0], table.p), beta)
    sketch, step = csr_array((signs, (buckets, np.arange(table.width)))), 1 + 2**18 // table.width

    def kernel(block: Block) -> Array:
        first, last = np.searchsorted(chosen, [block.span.start, block.span.stop])
        own = chosen[first:last] - block.span.start
        few = (own[top : top + step] for top in range(0, len(own) or 1, step))
        return np.concatenate([(sketch @ block.dense(rows).T).T for rows in few])

    return table.gather(kernel)[np.searchsorted(chosen, numbers)]


def _unhashed(table: Table, numbers: Array, subset: Subset, centred: bool) -> Subset:
    """The subset with its centre at the full width, and the axes that give its scores there."""
    factors = np.zeros((table.n, 1 + len(subset.variances)))
    slopes = np.column_stack([np.full(len(numbers), centred), subset.scores / subset.variances])
    factors[numbers] = subset.shares[:, None] * slopes
    (sums,) = table.reduce(lambda block: (block.transposed_times(factors[block.span]),))
    return subset._replace(center=sums[:, 0], axes=table.field.polar(table.field.fold(sums[:, 1:])))


def _apart_in_columns(table: Table, drawn: Subsample, sample: Sample, most: float) -> Array:
    """The rows beyond a gap in any real column, unless they are more than `most` of the sample."""
    nobody = np.zeros(table.n, bool)
    if sample.rows.shape[1] < table.width:
        return nobody
    rows = sample.rows
    if table.has_missing:  # fills would give an indicator or a count new values, and then gaps
        rows = np.where(np.repeat(drawn.missing(table), table.field.beta, axis=1), np.nan, rows)
        middles = np.sort(rows, axis=0)[np.sum(~np.isnan(rows), axis=0) // 2, range(table.width)]
        rows = np.where(np.isnan(rows), np.nan_to_num(middles), rows)
    low, high = column_gaps(rows := np.repeat(rows, sample.counts, axis=0))
    columns = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    if not 0 < np.sum(((rows < low) | (rows > high)).any(axis=1)) <= most:
        return nobody
    low, high = low[columns], high[columns]

    def kernel(block: Block) -> Array:
        return np.concatenate(
            [((x < low) | (x > high)).any(axis=1) for _, x in block.strips(columns)]
        )

    return table.gather(kernel)


def _distances(table: Table, subset: Subset) -> Array:
    project, inverse = table.refitter(subset.axes), 1 / subset.variances
    typical, floor = float(subset.shares @ subset.squared_distances), subset.floor

    def kernel(block: Block) -> Array:
        seen = project(block)
        squared = np.maximum(as_if_complete(seen.squared_distances, seen.shares, typical), floor)
        return np.column_stack([seen.scores**2 @ inverse, squared])

    return table.gather(kernel).T


def _groups(table: Table, subset: Subset, distances: Array, outside: Array) -> Array:
    """Rows that are shifted in one direction form a group.

    Directions are taken in the metric of the fit, and lengths less what a kept row has by chance.
    """
    groups, k = -1 * outside, len(subset.variances) // table.field.beta
    least = max(_LEAST_GROUP * table.n, _FEWEST_IN_GROUP * table.n / table.count)
    if table.weights @ outside < least:
        return groups
    basis, rest = table.field.embed(subset.axes), max(table.p - k, 1)
    noise = float(subset.shares @ subset.distances[1]) / rest
    shifts = distances[0] + distances[1] / noise
    shifts = np.sqrt(np.maximum(shifts - k - rest, 0.05 * shifts))
    drawn = subsample(table.weighted(1.0 * outside), min(200, 2**22 // table.width + 20))
    rows = drawn.rows(table) / shifts[drawn.numbers, None]
    scores = rows @ basis
    duals = (rows - scores @ basis.T) / noise + (scores / subset.variances) @ basis.T
    alike, weights = rows @ duals.T > _ALIKE, drawn.weights.copy()
    found, free = [], outside.copy()
    while weights.any():
        members = alike[np.argmax(alike @ weights)] * weights
        square = (members @ rows) @ (direction := members @ duals)
        along = table.gather(partial(_along, direction[:, None] / (abs(square) ** 0.5 or 1.0)))
        inside = free & (along > _MEMBER * shifts)
        # Among many scattered rows, a few share a direction by chance.
        if (
            table.weights @ inside < max(least, table.weights @ free / 4)
            or 5 * members.sum() < weights.sum()
        ):
            break
        found.append(inside)
        free &= ~inside
        weights *= free[drawn.numbers] & (members == 0)
    for number, inside in enumerate(sorted(found, key=lambda rows: -table.weights @ rows), 1):
        groups[inside] = number
    return groups


def _along(direction: Array, block: Block) -> Array:
    return block.times(direction)[:, 0]
