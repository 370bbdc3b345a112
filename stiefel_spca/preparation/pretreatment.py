"""Logarithms of some columns, and the standard normal variate of each row."""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, cell


class Pretreatment(NamedTuple):
    """What is done to real rows before anything is estimated: first `log`, and then `snv`.

    The standard normal variate (Barnes, Dhanoa and Lister, 1989) centres and scales each row.
    """

    log: Array  # (p,) bool: the columns that are replaced by their natural logarithms
    snv: bool = False

    def applied(self, rows: Array, names: Names = None) -> Array:
        """A treated copy of real (n, p) rows, in which NaN stays NaN."""
        logged = self._logged(rows, names)
        means, deviations = self._row_moments(logged)
        return (logged - means) / deviations

    def undone(self, treated: Array, like: Array | None = None) -> Array:
        """The rows in their first units; under `snv`, only given the rows that they are `like`."""
        if like is not None:
            means, deviations = self._row_moments(self._logged(like, None))
            treated = treated * deviations + means
        elif self.snv:
            return treated
        return np.exp(treated, out=treated.copy(), where=self.log)

    def _logged(self, rows: Array, names: Names) -> Array:
        for position in np.argwhere((rows <= 0) & self.log):
            raise ValueError(
                f"X holds {rows[tuple(position)]:g} at {cell(position, names)}, which has no "
                "logarithm; correct the cell, or fit that column without one"
            )
        return np.log(rows, out=rows.astype(float), where=self.log)

    def _row_moments(self, rows: Array) -> tuple[Array | float, Array | float]:
        if not self.snv:
            return 0.0, 1.0
        counts = np.maximum(np.sum(~np.isnan(rows), axis=1, keepdims=True), 1)
        means = np.nansum(rows, axis=1, keepdims=True) / counts
        squares = np.nansum((rows - means) ** 2, axis=1, keepdims=True) / np.maximum(counts - 1, 1)
        return means, np.where(squares > 1e-28 * means**2, np.sqrt(squares), 1.0)
