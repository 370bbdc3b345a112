"""The rows of a centred table from which a fit may learn the size of its noise."""

from typing import NamedTuple

from stiefel_spca.algebra import Array
from stiefel_spca.data.subsample import copy_labels
from stiefel_spca.data.table import Table
from stiefel_spca.devices import in_double, sums_by_label
from stiefel_spca.numerics.quantiles import quantile


class Informative(NamedTuple):
    """The weights of the rows from which the noise may be estimated, and their scale."""

    weights: Array
    typical: float  # the median squared length
    floor: float  # squared distances below this are rounding errors


def informative(table: Table) -> Informative:
    """All rows, except those at the centre and the copies of a row that is the majority.

    A subspace can fit those exactly, so a median that counted them would be zero.
    """
    return table.cached("informative", lambda: _informative(table))


def _informative(table: Table) -> Informative:
    xp, weights = table.xp, table.weights
    squares = table.squared_norms()
    # After rounding, a row at the centre may have a length, but a far smaller one than the others.
    away = squares > 1e-26 * float(quantile(squares[weights > 0], 0.85))
    weights = weights * in_double(away) if table.share_of(away) > 0 else weights
    totals = sums_by_label(copy_labels(table), weights)
    if 0.5 < float(xp.max(totals) / xp.sum(weights)) < 1 - 1e-12:
        weights = weights * in_double(copy_labels(table) != xp.argmax(totals))
    typical = float(quantile(squares, 0.5, weights))
    return Informative(weights, typical, (1e3 * table.precision) ** 2 * typical)
