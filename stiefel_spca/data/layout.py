"""What a result remembers of its data: enough to carry new samples to scores and back."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.checks import Names, column_names, order_by_name, refuse_lazy_frame, warn
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.holes.blocks import HoledBlock, Regression, shares_of
from stiefel_spca.data.holes.filler import CORRUPT, Filler, gaussian, judged
from stiefel_spca.data.holes.table import Incomplete, Step
from stiefel_spca.data.storage.reading import checking, is_finite, read_rows
from stiefel_spca.data.table import Table


@dataclass(frozen=True, eq=False)
class Layout:
    """The field, the features, the centre and the scales. Loadings come in matrix form.

    The samples that a fit sees are (x − centre) / scale.
    """

    field: Field
    center: Array  # shaped like one sample, in the user's units
    feature_names: Names = None
    center_is_known: bool = True  # not so after a `Covariance` that came without one
    scale: Array | None = None  # (p,)
    fits_missing: bool = False  # whether rows may have holes
    detector: Filler | None = None  # what finds corrupt cells, if the fit looked for them
    # What a fit found, which predicts a hole from the rest of its row.
    score_covariance: Array | None = None
    total_variance: float = np.nan
    hidden_variance: float = 0.0  # what that lacks of the noise, as estimates in holes have none

    @property
    def real_scale(self) -> Array:
        """The scales as a real row."""
        scale = np.ones(len(self.center)) if self.scale is None else self.scale
        return np.repeat(scale, self.field.beta)

    @property
    def real_center(self) -> Array:
        """The centre as a real row in scaled units: what `Samples.shifted` takes."""
        return self.field.loadings_to_parts(self.center[None]).ravel() / self.real_scale

    def with_center(self, row: Array) -> Self:
        """The same, with another `real_center`."""
        parts = (row * self.real_scale).reshape(1, -1, self.field.beta)
        return replace(self, center=self.field.parts_to_loadings(parts)[0])

    def after_fit(self, score_covariance: Array | None, total_variance: float) -> Self:
        """The same, with the variances that go with the fitted loadings."""
        return replace(self, score_covariance=score_covariance, total_variance=total_variance)

    def transform(self, X: Any, loadings: Array) -> Any:
        """The scores Vᴴ((x − centre) / scale), of the row as `impute` fills it if it has holes."""
        samples, names = self._seen(X, loadings)
        return self._times(samples, self.field.embed(loadings), 0.0, "X", names)

    def inverse_transform(self, scores: Any, loadings: Array) -> Any:
        """centre + scale · V(VᴴV)⁺s: the point of the subspace that has these scores."""
        try:
            samples, names = read_rows(scores, self.field)
        except ValueError as error:
            raise ValueError(str(error).replace("X", "scores", 1)) from None
        k = loadings.shape[1] // self.field.multiplicity
        if samples.p != k:
            raise ValueError(f"scores has {samples.p} columns, but there are {k} components")
        dual = self.field.structured(dagger(np.linalg.pinv(loadings, rtol=1e-10)))
        center = self.field.loadings_to_parts(self.center[None]).ravel()
        return self._times(
            samples, self.field.embed(dual).T * self.real_scale, center, "scores", names
        )

    def distances(self, X: Any, loadings: Array) -> Any:
        """The Euclidean distance of each centred, scaled sample from the span of the loadings.

        That of a row with holes is scaled up to what a whole row like it would have.
        """
        (samples, names), basis = self._seen(X, loadings), span_of(self.field, loadings)
        project, k = samples.projector(basis), basis.shape[1] // self.field.multiplicity

        def kernel(block: Block) -> Array:
            shares = shares_of(block, k) if isinstance(block, HoledBlock) else 1
            return np.sqrt(project(block).squared_distances / shares)

        return samples.map_rows(checking(kernel, "X", names, self.field.beta), (), float)

    def impute(self, X: Any, loadings: Array) -> Any:
        """X with the conditional mean in each hole and corrupt cell, and the rest as it is."""
        fill, field = self._filling(loadings, every_row=True), self.field
        center, scale = self.real_center * self.real_scale, self.real_scale

        def kernel(strip: HoledBlock) -> Array:
            filled = fill(strip)
            rows = np.where(
                np.repeat(filled.holes, field.beta, 1), filled.rows * scale + center, strip.rows
            )
            return field.parts_to_loadings(rows.reshape(strip.height, -1, field.beta))

        return self._by_cell(X, loadings, kernel, self.center.shape, None)

    def cell_deviations(self, X: Any, loadings: Array) -> Any:
        """Each cell's distance from what the rest of its row predicts, over the limit for it.

        It is NaN in a hole, and has a sign if the data is real.
        """
        if self.detector is None:
            raise ValueError(
                "this fit did not look for outlying cells; use robust_pca(X, k, cells=True), or "
                "read residuals(X)"
            )
        detector, beta, scale = self.detector, self.field.beta, self.real_scale
        regression = Regression(detector.basis, beta, detector.gains)

        def kernel(strip: HoledBlock) -> Array:
            rows = strip.rows / scale - detector.center
            residuals, deviations = judged(detector, regression, rows, strip.holes)
            ratios = np.where(strip.holes, np.nan, deviations / CORRUPT[beta])
            return ratios if beta > 1 else np.copysign(ratios, residuals)

        return self._by_cell(X, loadings, kernel, self.center.shape[:1], float)

    def outlying_cells(self, X: Any, loadings: Array) -> Any:
        """Whether each cell is corrupt, of shape (n, p). A hole is not."""
        return abs(self.cell_deviations(X, loadings)) > 1

    def _by_cell(self, X: Any, loadings: Array, kernel: Any, shape: Any, dtype: Any) -> Any:
        """What a kernel makes of the strips of X, in the order of X's own columns."""
        samples, names = self._read(X, holes=True)
        dtype, k = dtype or self._dtype(samples), loadings.shape[1] // self.field.multiplicity
        table = Incomplete(samples, k, names).map_rows(
            lambda b: kernel(b).astype(dtype), shape, dtype
        )
        return table[:, order_by_name(self.feature_names, column_names(X), "X")]

    def _filling(self, loadings: Array, *, every_row: bool = False) -> Step:
        """What takes a strip in the user's units to a centred, scaled and filled one."""
        if self.score_covariance is None or self.center.ndim > 1 + (self.field.beta == 4):
            raise ValueError(
                "this result has no variances of rows to predict a missing cell from; fit the "
                'table again with missing="fit", and use the new result'
            )
        field, basis = self.field, span_of(self.field, loadings)
        turn = field.structured(np.linalg.pinv(loadings, rtol=1e-10) @ basis)
        variances, axes = field.principal(dagger(turn) @ self.score_covariance @ turn)
        left = self.total_variance + self.hidden_variance - variances.sum()
        noise = left / max(len(self.center) - len(variances), 1)
        if len(variances) == len(self.center):
            noise = variances[-1]
        filler = gaussian(field, self.real_center, basis @ axes, variances, max(noise, 0))
        fill, scale = filler.step(field.beta), self.real_scale
        if self.detector is None:
            return lambda strip: fill(strip.over(scale))
        judge = self.detector.step(field.beta, every_row=every_row)
        return lambda strip: fill(judge(strip.over(scale)))

    def _dtype(self, samples: Table) -> Any:
        real = np.float32 if samples.given_precision > 1e-10 else np.float64
        return np.result_type(real, 1j) if self.field.beta == 2 else real

    def _times(
        self, samples: Table, matrix: Array, offset: Array | float, argument: str, names: Names
    ) -> Any:
        field, matrix = self.field, np.ascontiguousarray(matrix)
        row = field.parts_to_loadings(np.zeros((1, matrix.shape[1] // field.beta, field.beta)))[0]
        dtype = self._dtype(samples)

        def kernel(block: Any) -> Array:
            real = block.times(matrix) + offset
            return field.parts_to_loadings(real.reshape(len(real), -1, field.beta)).astype(dtype)

        return samples.map_rows(checking(kernel, argument, names, field.beta), row.shape, dtype)

    def _seen(self, X: Any, loadings: Array) -> tuple[Table, Names]:
        """The rows as a fit sees them: centred, scaled, and filled where that was asked for."""
        samples, names = self._read(X, holes=self.fits_missing)
        if self.detector or (self.fits_missing and not (samples.is_local and is_finite(samples))):
            k = loadings.shape[1] // self.field.multiplicity
            table = Incomplete(samples, k, names, refuse_nan=not self.fits_missing)
            return table.then(self._filling(loadings)), names
        if self.scale is not None:
            samples = samples.rescaled(self.real_scale)
        return samples.shifted(self.real_center if self.center.any() else None), names

    def _read(self, X: Any, *, holes: bool) -> tuple[Table, Names]:
        if not self.center_is_known:
            warn(
                "the fit was to a Covariance, which has no mean, so X is not centred; pass the "
                "mean as center when building the problem, or center=False if X is centred already"
            )
        samples, names = read_rows(self._in_fitted_order(X), self.field, holes=holes)
        if samples.p != len(self.center):
            raise ValueError(
                f"X has {samples.p} features, but the loadings have {len(self.center)}; "
                "pass the same columns as were fitted, with samples in rows"
            )
        return samples, names

    def _in_fitted_order(self, X: Any) -> Any:
        refuse_lazy_frame(X, "X")
        given, fitted = column_names(X), self.feature_names
        if fitted is None or given is None or given == fitted:
            return X
        order_by_name(given, fitted, "X")
        return X.select(list(fitted)) if hasattr(type(X), "column_names") else X[list(fitted)]


def span_of(field: Field, loadings: Array) -> Array:
    """An orthonormal basis of loadings that may be oblique or dependent. Zero ones stay."""
    gram = dagger(loadings) @ loadings
    if np.abs(gram - np.eye(len(gram))).max() < 1e-13 or not gram.any():
        return loadings
    values, vectors = field.eigh(gram)
    spanning = np.flatnonzero(values > 1e-14 * values[0])
    return field.polar(loadings @ field.columns(vectors, spanning))
