"""The one way to take a bounded number of a table's rows.

The distinct rows are put in order of length, and one is drawn from each stratum of equal weight.
So a subsample cannot alias with a period, has its share of the far rows, and depends neither on the
order of the rows or the columns, nor on whether a weight is given as a number or as copies.
"""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.data.columns import Columns
from stiefel_spca.data.missing import IncompleteBlock, IncompleteTable
from stiefel_spca.data.storage.reading import raw_mean
from stiefel_spca.data.table import Table
from stiefel_spca.devices import beside, namespace, sums_by_label, taken, to_host, unsorted


class Subsample(NamedTuple):
    """Distinct rows, from the shortest to the longest."""

    numbers: Array  # where a copy of each lies in the table
    weights: Array  # how many samples each stands for
    labels: Array  # what `copy_labels` calls each
    is_drawn: bool = False  # not so if these are all the distinct rows that have a weight

    def taken(self, chosen: Array) -> "Subsample":
        """Some of these rows."""
        return Subsample(
            self.numbers[chosen], self.weights[chosen], self.labels[chosen], self.is_drawn
        )

    def in_order(self) -> "Subsample":
        """The same rows in the order of the table."""
        return self.taken(np.argsort(self.numbers))

    def rows(self, table: Table, variables: Array | None = None) -> Array:
        """These real rows of a table, in full or for some variables."""
        order = np.argsort(self.numbers)
        return table.rows_at(self.numbers[order], variables)[np.argsort(order)]

    def missing(self, table: Table, variables: Array | slice = slice(None)) -> Array:
        """Which cells of these rows are missing, in a table that `has_missing`."""
        chosen = np.isin(np.arange(table.n), self.numbers)
        found = table.gather(lambda block: block.missing[chosen[block.span]][:, variables])
        return found[np.argsort(np.argsort(self.numbers))]


def subsample(table: Table, most: int) -> Subsample:
    """All the distinct rows with a weight, or a draw by weight if there are more than `most`."""
    xp = table.xp
    labels = copy_labels(table)
    count = table.count if np.isfinite(table.count) else table.n  # a covariance may not know it
    totals = copy_weights(table) * float(count / table.n)
    is_drawn = int(xp.count_nonzero(totals)) > most
    if is_drawn:
        drawn, counts = np.unique(to_host(_stratified(totals, most)), return_counts=True)
        weights = counts * (count / most)
    else:
        drawn = to_host(xp.nonzero(totals)[0])
        weights = to_host(taken(totals, drawn))
    return Subsample(_first_copies(table, labels, drawn, totals.shape[0]), weights, drawn, is_drawn)


def _first_copies(table: Table, labels: Array, drawn: Array, distinct: int) -> Array:
    """For each of the `drawn` labels, the number of the first row that has it and a weight."""
    xp = table.xp
    if distinct == table.n:  # no row has a copy
        numbers = xp.arange(table.n, device=labels.device)
        return to_host(taken(unsorted(numbers, labels), drawn))
    is_wanted = np.zeros(distinct, bool)
    is_wanted[drawn] = True
    (copies,) = xp.nonzero(taken(table.placed(is_wanted), labels) & (table.weights > 0))
    own_labels = taken(labels, copies)
    order = xp.argsort(own_labels, stable=True)
    firsts = xp.searchsorted(taken(own_labels, order), table.placed(drawn))
    return to_host(taken(copies, taken(order, firsts)))


def every_row(table: Table) -> Subsample:
    """All the rows with a weight, in their own order, and with copies left as they are."""
    weights = to_host(table.weights)
    numbers = np.flatnonzero(weights)
    return Subsample(numbers, weights[numbers], numbers)


def raw_subsample(table: Table, columns: Columns, most: int) -> Subsample:
    """The subsample of a table that is neither scaled, centred nor filled, whatever its units."""
    scales = np.repeat(columns.divisors, table.field.beta)
    center = columns.centers.ravel() / scales
    is_costly_in_strips = table.is_sparse or table.home is not None
    if is_costly_in_strips and np.isfinite(raw_mean(table)).all():
        return subsample(table.in_double().rescaled(scales).shifted(center), most)

    def standardised(strip: IncompleteBlock) -> IncompleteBlock:
        strip = strip.over(scales).blanked(center)
        strip.rows.clip(-1e50, 1e50, out=strip.rows)
        return strip

    return subsample(IncompleteTable(table).then(standardised), most)


def stratified_counts(weights: Array, size: int) -> Array:
    """How often each item is drawn, with one draw in each of `size` equal strata of weight."""
    return np.bincount(_stratified(weights, size), minlength=len(weights))


def _stratified(weights: Array, size: int) -> Array:
    """The items of those draws, in ascending order."""
    xp = namespace(weights)
    (items,) = xp.nonzero(weights)  # a device's running sum may also rise at a weight of zero
    middles = np.arange(size) + 0.5 - 1e-4  # off the edges of whole weights
    marks = beside(middles, weights) * xp.sum(weights) / size
    return taken(items, xp.searchsorted(xp.cumulative_sum(taken(weights, items)), marks))


def copy_weights(table: Table) -> Array:
    """The weight of each distinct row with all its copies, in the order of the `copy_labels`."""
    return table.cached("copy weights", lambda: sums_by_label(copy_labels(table), table.weights))


def copy_labels(table: Table) -> Array:
    """A number from 0 for each row, which its copies share, and which rises with its length."""
    return table.cached("labels", lambda: _labels(table), any_weights=True)


def _labels(table: Table) -> Array:
    lengths = table.xp.sqrt(table.squared_norms())
    rounding = 16 * table.precision * lengths
    labels = _ranks(lengths, rounding)
    if int(table.xp.max(labels)) == table.n - 1:
        return labels
    # Rows of one length are told apart by projections: on the columns' scales, which do not depend
    # on their order, and then on a random direction.
    scales = np.repeat(np.sqrt(table.variances()), table.field.beta)
    noise = np.zeros(table.width)
    noise[scales > 0] = np.random.default_rng(0).normal(size=np.count_nonzero(scales))
    directions = np.transpose([each / (norm(each) or 1) for each in (scales, noise)])
    tied = np.flatnonzero(np.bincount(labels)[labels] > 1) if table.home is None else None
    if tied is not None and len(tied) * table.width < table.stored_numbers / 4:
        keys = np.zeros((table.n, 2))
        keys[tied] = table.rows_at(tied) @ directions
    else:
        keys = table.collect(lambda block: block.times(directions))
    return _ranks(keys[:, 1], rounding, _ranks(keys[:, 0], rounding, labels))


def _ranks(keys: Array, rounding: Array, labels: Array | None = None) -> Array:
    """The ranks of the keys, within any earlier `labels`. Keys within `rounding` share a rank.

    The allowance is needed because BLAS may round two copies of a row differently.
    """
    xp = namespace(keys)
    order = xp.argsort(keys)
    if labels is not None:
        # Sorting the pairs (label, place) as single numbers is much faster than a stable argsort.
        n = keys.shape[0]
        pairs = labels[order] * n + xp.arange(n, device=keys.device)
        order = order[xp.sort(pairs) % n]
    earlier, later = order[:-1], order[1:]
    is_apart = keys[later] - keys[earlier] > rounding[later]
    if labels is not None:
        is_apart = is_apart | (labels[later] > labels[earlier])
    return unsorted(xp.cumulative_sum(xp.astype(is_apart, xp.int64), include_initial=True), order)
