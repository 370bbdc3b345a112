"""A fitted subspace: all that is needed to score, fill and judge rows. It holds no data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.algebra.matrices import in_single
from stiefel_spca.checks import Names, order_by_name, share
from stiefel_spca.data import Block, Table
from stiefel_spca.data.blocks import part_sums
from stiefel_spca.data.missing import IncompleteBlock, IncompleteTable
from stiefel_spca.data.storage.reading import checking, raw_mean, read_rows
from stiefel_spca.data.table import real_columns
from stiefel_spca.devices import (
    beside,
    has_double,
    in_double,
    is_foreign,
    is_on_device,
    joined,
    namespace,
    row_dots,
    side_by_side,
    taken,
    to_host,
)
from stiefel_spca.frames import column_names, row_labels, unwrapped
from stiefel_spca.numerics.span import span_of
from stiefel_spca.preparation import Transform
from stiefel_spca.results.outliers import OutlierCheck
from stiefel_spca.robust.imputation import FactorModel, gains_of
from stiefel_spca.robust.limits import TailLimits, as_if_complete

_CHANGED = 1e-6  # of a constant column's level: more than single precision rounds away


@dataclass(frozen=True, eq=False)
class Subspace:
    """Loadings V, in the scaled units of a transform, and the moments of the rows that were fitted.

    Those are in matrix form, under the fit's weights, and None where the fit had no such thing.
    """

    transform: Transform
    loadings: Array
    score_covariance: Array | None = None  # VᴴSV
    total_variance: float = np.nan  # tr S
    cross_covariance: Array | None = None  # SV
    variances: Array | None = None  # the diagonal of S
    constant: Array | None = None  # (p,) bool: the columns in which any change is an alarm
    limits: TailLimits | None = None

    @property
    def field(self) -> Field:
        return self.transform.field

    @property
    def matrix(self) -> Array:
        """The loadings in matrix form."""
        return self.field.to_matrix(self.loadings)

    def scores(self, X: Any) -> Any:
        """Vᴴ((x − centre) / scale), of the row as `impute` fills it if it is incomplete."""
        return _where_given(X, self._scores(X))

    def _scores(self, X: Any) -> Any:
        matrix = self.field.embed(self.matrix)
        return self._times(*self._seen(X), matrix, np.zeros(matrix.shape[1]), "X")

    def points(self, scores: Any) -> Any:
        """The points of the subspace that have these scores, in the user's units."""
        points = self._recoded_points(scores)
        if self.transform.steps:
            points = self.transform.restored(np.asarray(to_host(points)))
        return _where_given(scores, points)

    def _recoded_points(self, scores: Any) -> Any:
        """centre + scale · V(VᴴV)⁺s."""
        try:
            table, names = read_rows(scores, self.field)
        except ValueError as error:
            raise ValueError(str(error).replace("X", "scores", 1)) from None
        k = self.loadings.shape[1]
        if table.p != k:
            raise ValueError(f"scores has {table.p} columns, but there are {k} components")
        dual = self.field.structured(dagger(np.linalg.pinv(self.matrix, rtol=1e-10)))
        matrix = self.field.embed(dual).T * self.transform.real_scale
        return self._times(table, names, matrix, self.transform.real_center, "scores")

    def distances(self, X: Any) -> Any:
        """The Euclidean distance of each centred, scaled row from the span of the loadings.

        That of an incomplete row is the distance that a whole row like it would have.
        """
        table, names = self._seen(X)
        kernel = checking(self._distance_kernel(table), "X", names, self.field.beta)
        return _where_given(X, table.map_rows(kernel, (), float))

    def residuals(self, X: Any) -> Any:
        """X less its point in the subspace, in the order of its own columns."""
        field = self.field
        fitted = self._recoded_points(self._scores(X))
        table = self._read(X, missing=self.transform.fits_missing)[0]
        shape, dtype = self.transform.center.shape, _dtype(table)
        rows = table.map_rows(lambda block: _as_samples(field, block.dense(), dtype), shape, dtype)
        return self._in_order_of(X, beside(rows, fitted) - fitted)

    def outliers(self, X: Any, rate: float) -> OutlierCheck:
        """The distances of the rows of X, and the limits for this rate."""
        limits = self.limits
        if limits is None:
            raise ValueError(
                "outliers needs limits from a fit to rows, and this result has none: it was fitted "
                "to a Covariance, to images or to a cost without data, or stored without them; fit "
                "the data again, as in solve(robust_pca(X, k)), or rank them by distances(X)"
            )
        rate = share(rate, "rate")
        filled, names = self._filled(X)
        table = self.transform.standardised(filled)
        whitening = self.field.embed(self.matrix) @ limits.whitening
        distances = self._distance_kernel(table)
        changes = self._change_kernel()

        def kernel(block: Block) -> Array:
            whitened = block.times(whitening)
            has_changed = block.xp.any(changes(block) > 1, axis=1)
            within = row_dots(whitened, whitened) ** 0.5
            return side_by_side(within, distances(block), in_double(has_changed))

        found = table.gather(checking(kernel, "X", names, self.field.beta))
        within, away = np.sqrt(limits.squared(rate)).tolist()
        changed = found[:, 2] > 0
        screened_out = self.transform.groups(filled) != 0
        return OutlierCheck(
            found[:, 0], found[:, 1], within, away, rate, row_labels(X), changed, screened_out
        )

    def contributions(self, X: Any, rate: float) -> Any:
        """The share of each variable in what sets a row apart; see `Result.contributions`."""
        field = self.field
        table, names = self._seen(X)
        axes, variances, noise = self.spectrum()
        least = 1e-14 * variances[0]
        gains = 1 / np.maximum(variances, least)
        noise = max(noise, least)
        basis = field.embed(axes)
        squares = field.squared_moduli(axes)
        diagonal = np.maximum(1 - squares.sum(axis=1), 0) / noise + squares @ gains  # P_jj

        rate = share(rate, "rate")
        limits = [np.inf] * 2 if self.limits is None else [*map(float, self.limits.squared(rate))]
        distances = self._distance_kernel(table)
        changes = self._change_kernel()
        watched = self._watched()
        directions, center = self.transform.directions()

        places = np.zeros(table.p, int)  # of each variable among the watched ones, from 1
        places[watched] = 1 + np.arange(len(watched))

        def by_variable(terms: Array) -> Array:
            return namespace(terms).maximum(part_sums(terms, field.beta), 0.0)

        def kernel(block: Block) -> Array:
            xp = block.xp
            rows = block.dense()
            scores = block.times(basis)
            within = scores @ block.placed((basis * np.repeat(gains, field.beta)).T)
            residuals = rows - scores @ block.placed(basis.T)
            # |(Px)_j|²/P_jj, for the precision P of the model (Alcala and Qin, 2009).
            found = by_variable((residuals / float(noise) + within) ** 2) / block.placed(diagonal)
            by_score = row_dots(rows, within) / limits[0]
            by_residual = distances(block) ** 2 / (limits[1] or 1)
            is_leverage = (by_score > 1) & ~(by_residual >= by_score)  # an empty row has NaN
            found = xp.where(is_leverage[:, None], by_variable(rows * within), found)
            is_within = ~((by_score > 1) | (by_residual > 1))
            for direction in directions.T[::-1]:
                terms = (rows - block.placed(center)) * block.placed(direction)
                is_member = (xp.sum(terms, axis=1) > 1) & is_within
                found = xp.where(is_member[:, None], by_variable(terms), found)
            if watched.size:
                moved = side_by_side(0 * block.own(None), changes(block))
                alarms = xp.where(moved > 1, moved**2 + xp.max(found, axis=1, keepdims=True), 0.0)
                found = found + taken(alarms, places, axis=1)
            return found * ~block.missing if isinstance(block, IncompleteBlock) else found

        found = table.map_rows(checking(kernel, "X", names, field.beta), (table.p,), float)
        return self._in_order_of(X, found)

    def impute(self, X: Any) -> Any:
        """X with the conditional mean in each missing or corrupt cell, and the rest as it is."""
        transform = self._filling()
        field = self.field
        table, names = transform.read(X, missing=True)
        filled = transform.filled(table, names, mended=True)
        dtype = _dtype(table)
        rows = filled.map_rows(
            lambda b: _as_samples(field, b.rows, dtype), transform.center.shape, dtype
        )
        if transform.steps:
            given = transform.in_order(X, missing=True)[0].gather(lambda b: b.dense())
            changed = filled.gather(lambda block: block.missing)
            rows = np.where(changed, transform.restored(rows, given), given)
        return self._in_order_of(X, rows)

    def cell_deviations(self, X: Any) -> Any:
        """Each cell's distance from what the rest of its row predicts, over the limit for it.

        It is NaN in a missing cell, and has a sign if the data is real.
        """
        detector = self.transform.detector
        if detector is None:
            raise ValueError(
                "this fit did not look for outlying cells; use robust_pca(X, k, cells=True), or "
                "read residuals(X)"
            )

        def kernel(strip: IncompleteBlock) -> Array:
            return np.where(strip.missing, np.nan, detector.excess(detector.deviations(strip)))

        table = IncompleteTable(*self.transform.read(X, missing=True))
        return self._in_order_of(X, table.map_rows(kernel, (table.p,), float))

    def spectrum(self, hidden_variance: float = 0.0) -> tuple[Array, Array, float]:
        """The principal axes within the span, their variances, and the mean variance off it."""
        if self.score_covariance is None or self.transform.is_of_images:
            raise ValueError(
                "this result has no variances of rows to predict a cell from; fit the table again, "
                'with missing="fit" if it has missing cells, and use the new result'
            )
        field = self.field
        p = len(self.loadings)
        basis = span_of(field, self.matrix)
        turn = field.structured(np.linalg.pinv(self.matrix, rtol=1e-10) @ basis)
        variances, axes = field.principal(dagger(turn) @ self.score_covariance @ turn)
        left = self.total_variance + hidden_variance - variances.sum()
        noise = left / (p - len(variances)) if len(variances) < p else variances[-1]
        return basis @ axes, variances, max(float(noise), 0.0)

    def as_factor_model(self, hidden_variance: float = 0.0) -> FactorModel:
        """The normal law with that spectrum."""
        beta = self.field.beta
        axes, variances, noise = self.spectrum(hidden_variance)
        ridges = np.divide(noise, variances, out=np.ones(len(variances)), where=variances > noise)
        center, scale = self.transform.real_center, self.transform.real_scale[::beta]
        return FactorModel(center, scale, self.field.embed(axes), gains_of(ridges, beta))

    def _filling(self) -> Transform:
        """The transform, with the subspace's own law as its imputer if it came without one."""
        own = self.transform
        return own if own.imputer is not None else replace(own, imputer=self.as_factor_model())

    def _read(self, X: Any, *, missing: bool) -> tuple[Table, Names]:
        """The recoded rows. A step may need to fill their holes."""
        needs_fills = missing and any(step.needs_fills for step in self.transform.steps)
        return (self._filling() if needs_fills else self.transform).read(X, missing=missing)

    def _filled(self, X: Any) -> tuple[Table, Names]:
        """The recoded rows, filled where that was asked for."""
        transform = self.transform
        table, names = self._read(X, missing=transform.fits_missing)
        is_whole = not transform.fits_missing or (
            table.is_local and np.isfinite(raw_mean(table)).all()
        )
        if transform.detector is not None or not is_whole:
            table = self._filling().filled(table, names)
        return table, names

    def _seen(self, X: Any) -> tuple[Table, Names]:
        """The rows as a fit sees them: filled, centred and scaled."""
        table, names = self._filled(X)
        return self.transform.standardised(table), names

    def _distance_kernel(self, table: Table) -> Any:
        basis = span_of(self.field, self.matrix)
        typical = self.limits.typical if self.limits else None
        project = table.refitter(basis)
        return partial(_distances, project, basis.shape[1] // self.field.multiplicity, typical)

    def _watched(self) -> Array:
        return np.flatnonzero(False if self.constant is None else self.constant)

    def _change_kernel(self) -> Any:
        """A kernel for the columns that were constant: each cell's change over its rounding."""
        beta = self.field.beta
        watched = self._watched()
        levels = (self.transform.real_center / self.transform.real_scale).reshape(-1, beta)[watched]
        rounding = np.linalg.norm(levels, axis=1) * _CHANGED + 1e-100
        return partial(_changes, real_columns(watched, beta) if watched.size else watched, rounding)

    def _times(self, table: Table, names: Names, matrix: Array, offset: Any, argument: str) -> Any:
        field = self.field
        matrix = np.ascontiguousarray(matrix)
        dtype = _dtype(table)

        def kernel(block: Block) -> Array:
            return _as_samples(field, block.times(matrix) + block.placed(offset), dtype)

        shape = _as_samples(field, matrix[:1], dtype).shape[1:]
        return table.map_rows(checking(kernel, argument, names, field.beta), shape, dtype)

    def _in_order_of(self, X: Any, cells: Any) -> Any:
        """Cells with their columns in the order of those of X, and on its device."""
        order = order_by_name(self.transform.feature_names, column_names(X), "X")
        return _where_given(X, taken(cells, order, axis=1))


def _where_given(X: Any, values: Any) -> Any:
    """An array with a row for each sample of X: on its device, or else on the host."""
    X = unwrapped(X, "X")
    if not is_on_device(X):
        return to_host(values)
    return beside(values if has_double(X) else in_single(values), X)


def _distances(project: Any, k: int, typical: float | None, block: Block) -> Array:
    seen = project(block)
    if not isinstance(block, IncompleteBlock):
        return block.xp.sqrt(seen.squared_distances)
    freedom = block.freedom(k)
    squared = seen.squared_distances * seen.shares / freedom
    squared = squared if typical is None else as_if_complete(squared, freedom, typical)
    return np.where(block.present > 0, np.sqrt(np.maximum(squared, 0)), np.nan)


def _changes(columns: Array, rounding: Array, block: Block) -> Array:
    if not columns.size:
        return block.placed(np.zeros((block.height, 0)))
    cells = joined([rows for _, rows in block.strips(columns)])
    return part_sums(cells**2, len(columns) // len(rounding)) ** 0.5 / block.placed(rounding)


def _as_samples(field: Field, rows: Array, dtype: Any) -> Array:
    """A copy of real rows as samples of their field, in the counterpart of a NumPy `dtype`."""
    if not is_foreign(rows):
        return field.parts_to_loadings(rows.reshape(len(rows), -1, field.beta)).astype(dtype)
    xp = namespace(rows)
    rows = xp.astype(rows, getattr(xp, np.dtype(dtype).name))
    if field.beta == 2:
        return rows[:, ::2] + 1j * rows[:, 1::2]
    return rows if field.beta == 1 else xp.reshape(rows, (rows.shape[0], -1, 4))


def _dtype(table: Table) -> Any:
    real = np.float32 if table.given_precision > 1e-10 else np.float64
    return np.result_type(real, 1j) if table.field.beta == 2 else real
