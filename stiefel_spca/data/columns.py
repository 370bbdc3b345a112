"""What is known of each column from its cells that are present."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data.storage.reading import first_row, raw_mean
from stiefel_spca.data.table import Table
from stiefel_spca.devices import beside, namespace

_ROUNDING = 1e-15  # a column whose deviation is a smaller share of its size is constant


class Columns(NamedTuple):
    """What is known of each of the p columns of an uncentred table."""

    centers: Array  # (p, β)
    scales: Array  # zero for a constant column
    present: Array  # the share of the weight that lies on cells which are not missing
    nonzero: Array  # and that on cells which are not zero either
    sizes: Array  # the mean modulus of the cells

    @property
    def divisors(self) -> Array:
        """The scales, with a constant column's own size in place of zero, so its units cancel."""
        sizes = np.hypot.reduce(np.abs(self.centers), axis=1)
        return np.where(self.scales > 0, self.scales, np.where(sizes > 0, sizes, 1.0))


def constant_columns(table: Table) -> tuple[Array, Array]:
    """Which of the p columns are constant, and the real parts of the values that those hold."""
    mean = raw_mean(table)
    beta = table.field.beta
    if not np.isfinite(mean).all():
        columns = moments(table)
        constant = columns.scales == 0
        return constant, columns.centers[constant].ravel()
    # Only a column whose mean is its first value may be constant, which mostly saves the pass.
    row = first_row(table)
    constant = (np.abs(mean - row) <= 1e-9 * np.abs(row)).reshape(-1, beta).all(axis=1)
    if constant.any():
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = np.sqrt(table.shifted(row * np.repeat(constant, beta)).variances())
        constant &= deviations <= _ROUNDING * np.abs(row).reshape(-1, beta).sum(axis=1)
    return constant, row[np.repeat(constant, beta)]


def moments(table: Table) -> Columns:
    """The means and the standard deviations, in two passes."""
    return table.cached("moments", lambda: _moments(table))


def _moments(table: Table) -> Columns:
    beta = table.field.beta

    def means(function: Callable[[Array, Any], list[Array]], splits: Any) -> list[Array]:
        (found,) = table.mean(lambda block: (partial(block.cell_sums, function, beta),))
        return np.hsplit(found, splits)

    def first(cells: Array, variables: Any) -> list[Array]:
        xp = namespace(cells)
        present = ~xp.any(xp.isnan(cells), axis=-1, keepdims=True)
        cells = xp.where(present, cells, 0.0)
        sizes = xp.sum(xp.abs(cells), axis=-1, keepdims=True)
        return [present, sizes > 0, sizes, cells]

    present, nonzero, sizes, sums = means(first, [1, 2, 3])
    shares = np.where(present > 0, present, 1.0)
    centers = sums / shares
    # In units of a column's mean modulus, its squares neither overflow nor underflow.
    units = np.where(sizes > 0, sizes / shares, 1.0)

    def second(cells: Array, variables: Any) -> list[Array]:
        xp = namespace(cells)
        offsets = (cells - beside(centers[variables], cells)) / beside(units[variables], cells)
        offsets = xp.clip(offsets, -1e150, 1e150)
        offsets = xp.where(xp.any(xp.isnan(offsets), axis=-1, keepdims=True), 0.0, offsets)
        return [offsets, offsets**2]

    with np.errstate(over="ignore"):  # in a row without weight
        drift, squares = (mean / shares for mean in means(second, 2))
    spreads = np.sqrt(np.maximum(squares - drift**2, 0).sum(axis=1))
    scales = np.where(spreads > _ROUNDING, spreads * units[:, 0], 0.0)
    return Columns(centers + drift * units, scales, present[:, 0], nonzero[:, 0], units[:, 0])
