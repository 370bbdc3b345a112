"""The subspace of a mixed table. It takes raw rows, and judges them by their numbers alone."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import order_by_name, share
from stiefel_spca.devices import to_host
from stiefel_spca.files import require
from stiefel_spca.frames import column_names, row_labels
from stiefel_spca.preparation.coding import Cells
from stiefel_spca.preparation.factors import as_table, with_cells
from stiefel_spca.preparation.mixed import MixedTransform
from stiefel_spca.results.outliers import OutlierCheck
from stiefel_spca.results.subspace import Subspace


@dataclass(frozen=True, eq=False)
class MixedSubspace(Subspace):
    """Loadings of p coded columns, for rows of v variables."""

    transform: MixedTransform
    _: KW_ONLY
    numbers: Subspace | None  # the principal subspace of the numbers and ranks, with the limits

    def points(self, scores: Any) -> Any:
        """Rows with the numbers of the points that have these scores, and their nearest levels."""
        coding = self.transform.coding
        values = self._restored(coding.nearest(np.asarray(self._recoded_points(to_host(scores)))))
        columns = [coding.decoded(j, column) for j, column in enumerate(values.T)]
        if coding.names is None:
            return np.array(columns, object).T
        return require("pandas").DataFrame(dict(zip(coding.names, columns, strict=True)))

    def residuals(self, X: Any) -> Array:
        """(n, p): the coded rows less their points in the subspace, and NaN in a missing cell."""
        rows = self.transform.coding.spread(self._cells(X).values)
        return rows - self._recoded_points(self.scores(X))

    def outliers(self, X: Any, rate: float) -> OutlierCheck:
        cells = self._cells(X)
        zeros = np.zeros(len(cells.values))
        if self.numbers is None:
            check = OutlierCheck(zeros, zeros, np.inf, np.inf, share(rate, "rate"))
        else:
            check = self.numbers.outliers(cells.values[:, self._is_numeric], rate)
        return replace(
            check,
            labels=row_labels(X),
            changed=check.changed | (cells.unseen.sum(axis=1) > 0),
            screened_out=check.screened_out | (zeros > 0),
        )

    def contributions(self, X: Any, rate: float) -> Array:
        """(n, v): a known level contributes zero, and an unseen one more than any other cell."""
        cells = self._cells(X)
        found = np.zeros(cells.values.shape)
        if self.numbers is not None:
            numbers = cells.values[:, self._is_numeric]
            found[:, self._is_numeric] = self.numbers.contributions(numbers, rate)
        found = np.where(cells.unseen, 1 + 2 * found.max(axis=1, keepdims=True), found)
        return found[:, self._order_of(X)]

    def impute(self, X: Any) -> Any:
        """A table of the same kind, with a number or a level in each missing or corrupt cell."""
        transform = self.transform
        values = transform.marked(transform.cells(X, missing=True).values, mended=True)
        missing = np.isnan(values)
        values = self._restored(transform.completed(values))
        cells = {}
        for place, j in enumerate(self._order_of(X).tolist()):
            rows = np.flatnonzero(missing[:, j])
            if rows.size:
                cells[place] = rows, transform.coding.decoded(j, values[rows, j])
        return with_cells(as_table(X), cells)

    def cell_deviations(self, X: Any) -> Array:
        """(n, v): as for numbers alone, with zero for each level."""
        values = self.transform.cells(X, missing=True).values
        found = 0 * values
        if self.numbers is not None:
            found[:, self._is_numeric] = self.numbers.cell_deviations(values[:, self._is_numeric])
        return found[:, self._order_of(X)]

    @property
    def _is_numeric(self) -> Array:
        return ~self.transform.coding.is_nominal

    def _cells(self, X: Any) -> Cells:
        return self.transform.cells(X, missing=self.transform.fits_missing)

    def _restored(self, values: Array) -> Array:
        """(n, v) values with the numbers in the user's units again."""
        values = values.copy()
        values[:, self._is_numeric] = self.transform.restored(values[:, self._is_numeric])
        return values

    def _order_of(self, X: Any) -> Array:
        """The variable in each column of X."""
        order = order_by_name(self.transform.coding.names, column_names(X), "X")
        return np.arange(len(self._is_numeric))[order]
