"""A bounded number of the rows, written out in memory."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data.storage.dense import DenseTable
from stiefel_spca.data.table import Table

_ROWS = 1000  # enough to place a limit for outliers within a few percent


def draw(table: Table, most: int = _ROWS) -> tuple[Array, Array]:
    """The numbers of at most so many rows, and the weights under which they stand for all."""
    chosen, weights = table.evenly(most), table.weights
    if weights is None:
        return chosen, np.ones(len(chosen))
    if np.count_nonzero(weights) <= most:
        return chosen, weights[chosen]
    # The rows were drawn by weight, so only one that was drawn several times weighs more.
    return chosen, np.maximum(weights[chosen] * most / table.n, 1)


def excerpt(table: Table) -> tuple[Array, Table]:
    """The numbers of the rows that `draw` gives, and those rows as samples of their own."""
    (chosen, weights), field = draw(table), table.field
    parts = table.rows_at(chosen).reshape(len(chosen), table.p, field.beta)
    return chosen, DenseTable(field.parts_to_loadings(parts), field).weighted(weights)
