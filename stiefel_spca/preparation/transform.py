"""The way from a user's rows to those that a fit sees. It serves the fitted rows and new ones."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.checks import Names, order_by_name, refuse_lazy_frame, warn
from stiefel_spca.data import Table
from stiefel_spca.data.missing import IncompleteTable
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.frames import column_names, columns_at
from stiefel_spca.preparation.recoding import Context, Step, recoded, restored
from stiefel_spca.robust.cells import CellDetector
from stiefel_spca.robust.imputation import FactorModel
from stiefel_spca.robust.kinds import Kinds
from stiefel_spca.robust.screening import Screen
from stiefel_spca.stored import Stored


@dataclass(frozen=True, eq=False)
class Transform(Stored):
    """In turn: the recoding `steps`, the marks on corrupt cells, the fill, (x − centre) / scale.

    It also keeps what the fit learnt on the way: the kinds of the columns, and the `screen` that
    left rows out.
    """

    field: Field
    center: Array  # shaped like one sample, in the user's units
    feature_names: Names = None
    scale: Array | None = None  # (p,)
    center_is_known: bool = True  # not so after a `Covariance` that came without one
    fits_missing: bool = False  # whether rows may have missing cells
    imputer: FactorModel | None = None
    detector: CellDetector | None = None
    steps: tuple[Step, ...] = ()
    epsilon: float = 1.0  # the weight of a filled cell in a row's distance
    kinds: Kinds | None = None  # None where no table of rows was fitted
    screen: Screen | None = None

    @property
    def is_of_images(self) -> bool:
        return self.center.ndim == 3

    @property
    def real_scale(self) -> Array:
        """The scales as a real row."""
        scale = np.ones(len(self.center)) if self.scale is None else self.scale
        return np.repeat(scale, self.field.beta)

    @property
    def real_center(self) -> Array:
        """The centre as a real row, in the user's units."""
        return self.field.loadings_to_parts(self.center[None]).ravel()

    def with_center(self, row: Array) -> Self:
        """The same, with another `real_center`."""
        return replace(
            self, center=self.field.parts_to_loadings(row.reshape(1, -1, self.field.beta))[0]
        )

    def read(self, X: Any, *, missing: bool) -> tuple[Table, Names]:
        """New rows, recoded, with their columns in the fitted order; and the names of those."""
        table, names = self.in_order(X, missing=missing)
        if self.steps:
            rows = table.gather(lambda block: block.dense())
            table = in_memory(recoded(self.steps, rows, self._context(names)), self.field)
        return table, names

    def restored(self, rows: Array, originals: Array | None = None) -> Array:
        """Recoded rows in the user's units; see `recoding.restored`."""
        return restored(self.steps, rows, originals, self._context(None))

    def in_order(self, X: Any, *, missing: bool) -> tuple[Table, Names]:
        """New rows as they are, but for the order of their columns."""
        if not self.center_is_known:
            warn(
                "the fit was to a Covariance, which has no mean, so X is not centred; pass the "
                "mean as center when building the problem, or center=False if X is centred already"
            )
        refuse_lazy_frame(X, "X")
        order = order_by_name(column_names(X), self.feature_names, "X")
        if not isinstance(order, slice):
            X = columns_at(X, order.tolist())
        table, names = read_rows(X, self.field, missing=missing)
        if table.p != len(self.center):
            raise ValueError(
                f"X has {table.p} features, but the loadings have {len(self.center)}; "
                "pass the same columns as were fitted, with samples in rows"
            )
        return table, names

    def filled(self, table: Table, names: Names, *, mended: bool = False) -> IncompleteTable:
        """A table with an estimate in each missing or corrupt cell; see `CellDetector.marked`."""
        rows = IncompleteTable(table, names, refuse_nan=not (self.fits_missing or mended))
        if self.detector is not None:
            rows = rows.then(partial(self.detector.marked, mended=mended))
        return rows if self.imputer is None else rows.then(self.imputer.filled)

    def scaled(self, table: Table) -> Table:
        """An uncentred table over the scales."""
        table = IncompleteTable(table, None, self.epsilon) if table.has_missing else table
        return table if self.scale is None else table.rescaled(self.real_scale)

    def standardised(self, table: Table, *, keep: bool = False) -> Table:
        """An uncentred table less the centre, over the scales."""
        center = self.real_center / self.real_scale if self.center.any() else None
        return self.scaled(table).shifted(center, keep=keep)

    def groups(self, table: Table) -> Array:
        """For each row of a filled table, 0 unless the screening would have left it out."""
        if self.screen is None:
            return np.zeros(table.n, int)
        units = replace(self, scale=self.screen.scale)
        return self.screen.verdicts(units.scaled(for_screening(table)))[0]

    def directions(self) -> tuple[Array, Array]:
        """The screen's directions and its centre, for rows that are `standardised`."""
        if self.screen is None:
            return np.zeros((self.real_center.size, 0)), self.real_center
        factors = self.real_scale / replace(self, scale=self.screen.scale).real_scale
        center = self.screen.center / factors - self.real_center / self.real_scale
        return factors[:, None] * self.screen.directions, center

    def _context(self, names: Names) -> Context:
        def fill(rows: Array) -> Array:
            table = self.filled(in_memory(rows, self.field), names, mended=True)
            return np.where(np.isnan(rows), table.gather(lambda block: block.rows), rows)

        return Context(names or self.feature_names, None if self.imputer is None else fill)


def for_screening(table: Table) -> Table:
    """The table in double precision, in which filled rows already are."""
    return table if table.has_missing or table.dtype == float else table.in_double()
