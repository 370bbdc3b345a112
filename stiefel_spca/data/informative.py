"""The rows of a centred table from which a fit may learn the size of its noise."""

from typing import NamedTuple

from stiefel_spca.algebra import Array
from stiefel_spca.data.subsample import copy_labels
from stiefel_spca.data.table import Table
from stiefel_spca.devices import in_double, sums_by_label
from stiefel_spca.numerics.quantiles import quantile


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
    xp, squares, weights = table.xp, table.squared_norms(), table.weights
    # Rounding may leave rows at the centre a length, but one far below that of all the others.
    away = squares > 1e-26 * float(quantile(squares[weights > 0], 0.85))
    weights = weights * in_double(away) if table.share_of(away) > 0 else weights
    totals = sums_by_label(copy_labels(table), weights)
    if 0.5 < float(xp.max(totals) / xp.sum(weights)) < 1 - 1e-12:
        weights = weights * in_double(copy_labels(table) != xp.argmax(totals))
    typical = float(quantile(squares, 0.5, weights))
    return Informative(weights, typical, (1e3 * table.precision) ** 2 * typical)
