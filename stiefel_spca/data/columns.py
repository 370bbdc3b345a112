"""The centre and the scale of each column, from its cells that are present."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.table import Table, Terms, real_columns
from stiefel_spca.numerics.quantiles import quantile

# The median modulus of a circular normal number with unit variance, by its count of real parts.
MEDIAN_MODULUS = {1: 0.6744897501960817, 2: 0.8325546111576977, 4: 0.9160641325847937}
_MOST_ROWS = 20_000  # a median of so many has an error below 1% of the deviation
_MOST_NUMBERS = 2**23  # in the columns that are sorted together


class Columns(NamedTuple):
    """What is known of each of the p columns of uncentred samples."""

    centers: Array  # (p, β)
    scales: Array  # zero for a constant column
    present: Array  # the share of the weight that lies on cells which are not missing
    nonzero: Array  # and that on cells which are not zero either
    tied: Array | bool = False  # whether half of a column's cells are known to be equal


def moments(table: Table) -> Columns:
    """The means and the standard deviations, in two passes."""

    def first(cells: Array, variables: Any) -> list[Array]:
        present = ~np.isnan(cells).any(axis=-1, keepdims=True)
        cells = np.where(present, cells, 0.0)
        sizes = np.abs(cells).sum(axis=-1, keepdims=True)
        return [np.asarray(present), sizes > 0, sizes, cells]

    present, nonzero, sizes, sums = _means(table, first)
    shares = np.where(present > 0, present, 1.0)
    # In units of their own size, the squares of any column stay within range.
    means, units = sums / shares, np.where(sizes > 0, sizes / shares, 1.0)

    def second(cells: Array, variables: Any) -> list[Array]:
        offsets = (cells - means[variables]) / units[variables]
        offsets = np.where(np.isnan(offsets).any(axis=-1, keepdims=True), 0.0, offsets)
        return [offsets, offsets**2]

    drift, squares = (mean / shares for mean in _means(table, second))
    spreads = np.sqrt(np.maximum(squares - drift**2, 0).sum(axis=1))
    scales = np.where(spreads > 1e-15, spreads * units[:, 0], 0.0)
    return Columns(means + drift * units, scales, present[:, 0], nonzero[:, 0])


def medians(table: Table, known: Columns) -> Columns:
    """The medians, and the median distances from them as deviations of a normal.

    Where half the cells are equal that distance is zero, and the standard deviation stays.
    """
    beta, chosen = table.field.beta, table.evenly(_MOST_ROWS)
    weights = (
        None
        if table.weights is None or len(chosen) < np.count_nonzero(table.weights)
        else table.weights[chosen]
    )
    centers, scales = np.zeros_like(known.centers), known.scales.copy()
    tied = np.full(table.p, True)
    # Columns that are mostly zero are settled already, so sparse data is never written out.
    filled = np.flatnonzero(2 * known.nonzero > known.present * (1 - 1e-9))
    step = max(_MOST_NUMBERS // (len(chosen) * beta), 1)
    for first in range(0, len(filled), step):
        variables = filled[first : first + step]
        cells = _cells_at(table, chosen, variables)
        centers[variables], spreads = median_and_spread(cells, weights)
        scales[variables], tied[variables] = (
            np.where(spreads > 0, spreads, scales[variables]),
            spreads == 0,
        )
    return known._replace(centers=centers, scales=scales, tied=tied)


def median_and_spread(cells: Array, weights: Array | None) -> tuple[Array, Array]:
    """For (rows, p, β) cells with NaN where missing: (p, β) medians, and (p,) robust deviations."""
    holes = np.isnan(cells).any(axis=2, keepdims=True)
    middle = median_of_present(np.where(holes, np.nan, cells), weights)
    distances = np.hypot.reduce(np.abs(cells - middle), axis=2)
    return middle, median_of_present(distances, weights) / MEDIAN_MODULUS[cells.shape[2]]


def divisors(columns: Columns) -> Array:
    """The scales, with a constant column's own size in place of zero, so that its units cancel."""
    sizes = np.hypot.reduce(np.abs(columns.centers), axis=1)
    return np.where(columns.scales > 0, columns.scales, np.where(sizes > 0, sizes, 1.0))


def median_of_present(values: Array, weights: Array | None = None) -> Array:
    """Along the first axis, leaving out NaN; zero where there is nothing else."""
    holes = np.isnan(values)
    if weights is not None:
        middle = quantile(values, 0.5, (weights * ~holes.T).T)
    else:
        ordered, counts = np.sort(values, axis=0), len(values) - holes.sum(axis=0, keepdims=True)
        low, high = (np.take_along_axis(ordered, i // 2, 0)[0] for i in (counts - 1, counts))
        middle = (low + high) / 2
    return np.nan_to_num(middle)


def _means(table: Table, function: Callable[[Array, Any], list[Array]]) -> list[Array]:
    """The weighted mean over each column of every array that `function` makes of its cells."""
    weigh, beta = table.weigher(), table.field.beta

    def kernel(block: Block) -> Terms:
        return block.cell_sums(function, weigh(block, np.ones(block.height)), beta)

    return [total / table.n for total in table.reduce(kernel)]


def _cells_at(table: Table, chosen: Array, variables: Array) -> Array:
    columns = real_columns(variables, table.field.beta)

    def kernel(block: Block) -> Terms:
        wanted = np.isin(np.arange(block.span.start, block.span.stop), chosen, kind="table")
        return ([rows[wanted[span]] for span, rows in block.strips(columns)],)

    return np.concatenate(table.reduce(kernel)[0]).reshape(len(chosen), len(variables), -1)
