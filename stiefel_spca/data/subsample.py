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

    def rows(self, table: Table, variables: Array | None = None) -> Array:
        """These real rows of a table, in full or for some variables."""
        order = np.argsort(self.numbers)
        return table.rows_at(self.numbers[order], variables)[np.argsort(order)]

    def missing(self, table: Table, variables: Array | slice = slice(None)) -> Array:
        """Which of their cells hold mere estimates, in a table that has such."""
        chosen = np.isin(np.arange(table.n), self.numbers)
        found = table.gather(lambda block: block.missing[chosen[block.span]][:, variables])
        return found[np.argsort(np.argsort(self.numbers))]


def subsample(table: Table, most: int) -> Subsample:
    """All the distinct rows with a weight, or a draw by weight if there are more than `most`."""
    labels = copy_labels(table)
    count = table.count if np.isfinite(table.count) else table.n  # a covariance may not know it
    totals = np.bincount(labels, table.weights) * (count / table.n)
    if is_drawn := bool(np.count_nonzero(totals) > most):
        totals = stratified_counts(totals, most) * (count / most)
    drawn, numbers = np.flatnonzero(totals), np.empty(len(totals), int)
    weighted = np.flatnonzero(table.weights)[::-1]
    numbers[labels[weighted]] = weighted
    return Subsample(numbers[drawn], totals[drawn], drawn, is_drawn)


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


def stratified_counts(weights: Array, size: int) -> Array:
    """How often each item is drawn, with one draw in each of `size` equal strata of weight."""
    marks = (np.arange(size) + 0.5 - 1e-4) * weights.sum() / size  # off the edges of whole weights
    return np.bincount(np.searchsorted(np.cumsum(weights), marks), minlength=len(weights))


def copy_labels(table: Table) -> Array:
    """A number from 0 for each row, which its copies share, and which rises with its length."""
    return table.cached("labels", lambda: _labels(table), any_weights=True)


def _labels(table: Table) -> Array:
    lengths = np.sqrt(table.squared_norms())
    labels = _ranks(lengths, rounding := 16 * table.precision * lengths, np.zeros(table.n, int))
    tied = np.flatnonzero(np.bincount(labels)[labels] > 1)
    if not tied.size:
        return labels
    # Rows of one length are told apart by projections: on the columns' scales, which do not depend
    # on their order, and then on a random direction.
    scales, noise = np.repeat(np.sqrt(table.variances()), table.field.beta), np.zeros(table.width)
    noise[scales > 0] = np.random.default_rng(0).normal(size=np.count_nonzero(scales))
    directions = np.transpose([each / (norm(each) or 1) for each in (scales, noise)])
    keys = np.zeros((table.n, 2))
    if len(tied) * table.width < table.stored_numbers / 4:
        keys[tied] = table.rows_at(tied) @ directions
    else:
        keys = table.gather(lambda block: block.times(directions))
    return _ranks(keys[:, 1], rounding, _ranks(keys[:, 0], rounding, labels))


def _ranks(keys: Array, rounding: Array, labels: Array) -> Array:
    """The labels, split wherever the keys differ. BLAS may round two copies differently."""
    order = np.lexsort([keys, labels]) if labels.any() else np.argsort(keys)
    ranks = np.zeros(len(keys), int)
    apart = (np.diff(labels[order]) > 0) | (np.diff(keys[order]) > rounding[order][1:])
    ranks[order[1:]] = np.cumsum(apart)
    return ranks
