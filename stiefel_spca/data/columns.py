"""What is known of each column from its cells that are present: moments, and its kind."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data.table import Table

_PROBED_NUMBERS = 2**16
_WIDEST = 10  # times the usual range of a column: a longer step is no mere change of level
_FEW_CHANGES, _OF_THE_TIED = 3.5, 0.7  # columns, and their share; a true group differs in more


class Columns(NamedTuple):
    """What is known of each of the p columns of an uncentred table."""

    centers: Array  # (p, β)
    scales: Array  # zero for a constant column
    present: Array  # the share of the weight that lies on cells which are not missing
    nonzero: Array  # and that on cells which are not zero either

    @property
    def divisors(self) -> Array:
        """The scales, with a constant column's own size in place of zero, so its units cancel."""
        sizes = np.hypot.reduce(np.abs(self.centers), axis=1)
        return np.where(self.scales > 0, self.scales, np.where(sizes > 0, sizes, 1.0))


def moments(table: Table) -> Columns:
    """The means and the standard deviations, in two passes."""
    beta = table.field.beta

    def means(function: Callable[[Array, Any], list[Array]], splits: Any) -> list[Array]:
        (found,) = table.mean(lambda block: (partial(block.cell_sums, function, beta),))
        return np.hsplit(found, splits)

    def first(cells: Array, variables: Any) -> list[Array]:
        present = ~np.isnan(cells).any(axis=-1, keepdims=True)
        cells = np.where(present, cells, 0.0)
        sizes = np.abs(cells).sum(axis=-1, keepdims=True)
        return [np.asarray(present), sizes > 0, sizes, cells]

    present, nonzero, sizes, sums = means(first, [1, 2, 3])
    shares = np.where(present > 0, present, 1.0)
    # In units of their own size, the squares of any column stay within range.
    centers, units = sums / shares, np.where(sizes > 0, sizes / shares, 1.0)

    def second(cells: Array, variables: Any) -> list[Array]:
        offsets = ((cells - centers[variables]) / units[variables]).clip(-1e150, 1e150)
        offsets = np.where(np.isnan(offsets).any(axis=-1, keepdims=True), 0.0, offsets)
        return [offsets, offsets**2]

    with np.errstate(over="ignore"):  # in a row without weight
        drift, squares = (mean / shares for mean in means(second, 2))
    spreads = np.sqrt(np.maximum(squares - drift**2, 0).sum(axis=1))
    scales = np.where(spreads > 1e-15, spreads * units[:, 0], 0.0)
    return Columns(centers + drift * units, scales, present[:, 0], nonzero[:, 0])


def indicators(table: Table, scales: Array) -> Array:
    """Which real columns of an uncentred table take just two values, neither of them rare.

    Over the `scales`, the step between them is not far wider than the other columns' ranges.
    """
    found = np.zeros(table.p, bool)
    if table.field.beta > 1:
        return found
    few = table.rows_at(_probed(table))
    low, high = np.fmin.reduce(few), np.fmax.reduce(few)
    rarer, ranges = np.minimum((few == low).sum(0), (few == high).sum(0)), (high - low) / scales
    is_pair = (
        (low < high) & ~((few > low) & (few < high)).any(axis=0) & (rarer > 1 + len(few) / 100)
    )
    if is_pair.any():
        columns = np.flatnonzero(is_pair & (ranges <= _WIDEST * np.median(ranges[low < high])))
        low, high = low[columns], high[columns]

        def kernel(block: Any) -> tuple[Array]:
            cells = (rows for _, rows in block.strips(columns))
            return (np.concatenate([(x != low) & (x != high) & ~np.isnan(x) for x in cells]),)

        found[columns] = table.mean(kernel)[0] == 0
    return found


def tied_by_chance(table: Table, scales: Array, kept: Array) -> tuple[Array, Array] | None:
    """The real columns that mostly hold one value, if the `kept` rows are merely those that do.

    The other rows then differ from them in a column or two, and not in all as a group would. With
    the columns come the rows that lie too far out in them to be excused so.
    """
    if table.field.beta > 1 or (own := kept[probed := _probed(table)]).all() or not own.any():
        return None
    few = table.rows_at(probed) / scales
    ranges = np.fmax.reduce(few) - np.fmin.reduce(few)
    common = np.sort(few, axis=0)[np.sum(~np.isnan(few), axis=0) // 2, np.arange(table.p)]
    differs = np.abs(few - common) > 0
    is_usual = (counts := differs.sum(axis=0)) > 1 + len(few) / 100
    causes = differs[:, ~differs[own].any(axis=0)]
    changes = causes.sum() / max(causes.any(axis=1).sum(), 1)
    if not changes < min(_FEW_CHANGES, _OF_THE_TIED * np.sum(is_usual & ~differs[own].any(axis=0))):
        return None
    columns = np.flatnonzero(is_usual & (2 * counts < len(few)))
    reach = _WIDEST * np.median(ranges[ranges > 0])
    common, units = common[columns], scales[columns]

    def kernel(block: Any) -> Array:
        cells = np.concatenate([rows for _, rows in block.strips(columns)])
        return (np.abs(cells / units - common) > reach).any(axis=1)

    return columns, table.gather(kernel)


def _probed(table: Table) -> Array:
    weighted = np.flatnonzero(table.weights)
    return weighted[:: 1 + len(weighted) // max(_PROBED_NUMBERS // table.width, 16)]
