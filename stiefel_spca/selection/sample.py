"""A bounded part of the data, written out, on which a choice can be made quickly."""

from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data import Table
from stiefel_spca.data.holes.calibration import Recipe, filled_table
from stiefel_spca.data.storage.reading import read_rows

_MOST_WIDTH = 10_000  # real numbers in a row
_OPERATIONS = 10**8  # n·width·min(n, width): those of one Gram matrix
_FEWEST_ROWS, _MOST_ROWS = 200, 2000


class Sample(NamedTuple):
    """Distinct rows as real (n, p, β) parts, with NaN in their holes, and the (n,) weights."""

    field: Field
    parts: Array
    weights: Array

    @property
    def observed(self) -> Array:
        """The parts, without the columns that have only holes in these rows."""
        return self.parts[:, ~np.isnan(self.parts).all(axis=(0, 2))]

    def filled(self, rank: int, has_mean: bool) -> Array:
        """The observed parts, with each hole estimated from so many components."""
        parts = self.observed
        if rank == 0 or not np.isnan(parts).any():
            return np.nan_to_num(parts)
        rows, _ = read_rows(self.field.parts_to_loadings(parts), holes=True)
        center = None if has_mean else np.zeros(rows.width)
        recipe = Recipe(rows.weighted(self.weights), None, rank, center, robust=False, cells=False)
        return filled_table(recipe)[0].rows_at(np.arange(rows.n)).reshape(parts.shape)


def bounded_sample(table: Table, most: int | None, rng: np.random.Generator) -> Sample:
    """At most so many rows, drawn by weight; of a very wide table, the columns that vary most.

    Copies of a row are merged, or their perfect correlation would pass for structure.
    """
    field, variables = table.field, None
    if table.width > _MOST_WIDTH:
        variables = np.sort(np.argsort(-table.variances())[: _MOST_WIDTH // field.beta])
    most = most or _affordable_rows(min(table.width, _MOST_WIDTH))
    weights = np.ones(table.n) if table.weights is None else table.weights
    if np.count_nonzero(weights) > most:
        marks = (np.arange(most) + rng.random(most)) * weights.sum() / most
        weights = np.diff(np.searchsorted(marks, np.cumsum(weights)), prepend=0)
    chosen = np.flatnonzero(weights)
    rows = np.ascontiguousarray(table.rows_at(chosen, variables))
    if table.has_holes:
        rows.reshape(len(rows), -1, field.beta)[_holes_at(table, chosen, variables)] = np.nan
    whole_rows = rows.view(f"V{rows[0].nbytes}").ravel()
    _, first, labels = np.unique(whole_rows, return_index=True, return_inverse=True)
    parts = rows[first].reshape(len(first), -1, field.beta)
    return Sample(field, parts, np.bincount(labels, weights[chosen]))


def _holes_at(table: Table, chosen: Array, variables: Array | None) -> Array:
    is_chosen = np.isin(np.arange(table.n), chosen)
    columns = slice(None) if variables is None else variables

    def kernel(block: Any) -> Array:
        return block.holes[is_chosen[block.span]][:, columns]

    return table.gather(kernel)


def _affordable_rows(width: int) -> int:
    rows = _OPERATIONS / width**2 if width**3 < _OPERATIONS else (_OPERATIONS / width) ** 0.5
    return int(np.clip(rows, _FEWEST_ROWS, _MOST_ROWS))
