"""Mixed tables, as in the factor analysis of mixed data (Pagès, 2004).

The columns of numbers and of ranks are scaled, filled and screened alone, like any other table.
The levels join them only for the fit, so that a rare level can never make its row an outlier.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.checks import Names
from stiefel_spca.data import Table
from stiefel_spca.data.columns import Columns, moments
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.preparation.coding import Cells, Coding
from stiefel_spca.preparation.normal_law import NormalLaw, fitted_law
from stiefel_spca.preparation.recoding import Context, recoded
from stiefel_spca.preparation.transform import Transform


@dataclass(frozen=True, eq=False)
class MixedTransform(Transform):
    """Recodes the numbers and marks corrupt ones, codes the levels, fills, centres and scales.

    The names, the centre and the scales are those of the p coded columns.
    """

    _: KW_ONLY
    coding: Coding
    numbers: Transform | None  # that of the numbers and ranks alone, if any of them varies
    law: NormalLaw | None = None  # what fills the missing cells, if there may be any

    def read(self, X: Any, *, missing: bool) -> tuple[Table, Names]:
        values = self.completed(self.marked(self.cells(X, missing=missing).values))
        return in_memory(self.coding.spread(values), REAL), self.feature_names

    def cells(self, X: Any, *, missing: bool) -> Cells:
        """The cells of new rows, after the recoding steps."""
        cells = self.coding.read(X)
        is_numeric = ~self.coding.is_nominal
        self.coding.check(cells.values, missing=missing)
        context = Context(None if self.numbers is None else self.numbers.feature_names)
        cells.values[:, is_numeric] = recoded(self.steps, cells.values[:, is_numeric], context)
        return cells

    def marked(self, values: Array, *, mended: bool = False) -> Array:
        """(n, v) values with NaN in the corrupt cells; see `CellDetector.marked`."""
        if self.numbers is None or self.numbers.detector is None:
            return values
        is_numeric = ~self.coding.is_nominal
        numbers = self.numbers.filled(in_memory(values[:, is_numeric], REAL), None, mended=mended)
        is_marked = np.zeros(values.shape, bool)
        is_marked[:, is_numeric] = numbers.gather(lambda block: block.missing)
        return np.where(is_marked, np.nan, values)

    def completed(self, values: Array) -> Array:
        """(n, v) values with a number or a level in place of each NaN."""
        missing = np.isnan(values)
        rows = missing.any(axis=1)
        if not rows.any():
            return values
        if self.law is None:
            raise ValueError('this fit cannot fill cells; fit the table again, with missing="fit"')
        fills = self.coding.nearest(self.law.filled(self.coding.spread(values[rows])))
        values = values.copy()
        values[rows] = np.where(missing[rows], fills, values[rows])
        return values


class Levels(NamedTuple):
    """A whole mixed table, kept for `joined` while its numbers are prepared alone."""

    coding: Coding
    values: Array  # (n, v), as in `Cells`
    weighed: Table  # the same rows, with their weights
    k: int
    has_numbers: bool  # whether any column of numbers or of ranks varies

    def table(self, values: Array) -> Table:
        """The coded columns of some (n, v) values, under the weights."""
        rows = in_memory(self.coding.spread(values), REAL)
        return rows.weighted(self.weighed.weights, self.weighed.count)

    def scales(self, columns: Columns, of_numbers: Array | float | None) -> Array:
        """√q for a level of share q, and for the numbers those given, or else their deviations."""
        is_indicator = self.coding.is_indicator
        scales = columns.divisors
        shares = columns.centers[is_indicator, 0]
        scales[is_indicator] = np.sqrt(np.where(shares > 0, shares, 1))
        if of_numbers is not None:
            scales[~is_indicator] = of_numbers
        return scales


def joined(
    levels: Levels, numbers: Transform | None, scale: Array | float | None, *, fits_missing: bool
) -> tuple[Table, MixedTransform]:
    """The whole table, coded and filled, and its transform but for the centre.

    `scale` is that of the numbers; None stands for their standard deviations.
    """
    coding = levels.coding
    transform = MixedTransform(
        REAL,
        np.zeros(coding.sizes.sum()),
        coding.column_names(),
        fits_missing=fits_missing,
        coding=coding,
        numbers=numbers,
    )
    values = transform.marked(levels.values)
    table = levels.table(values)
    if fits_missing or (numbers is not None and numbers.detector is not None):
        columns = moments(table)
        standard = columns.centers[:, 0], levels.scales(columns, None)
        law = fitted_law(coding.spread(values), table.weights, table.count, *standard)
        transform = replace(transform, law=law)
    if np.isnan(values).any():
        table = levels.table(transform.completed(values))
    return table, replace(transform, scale=levels.scales(moments(table), scale))
