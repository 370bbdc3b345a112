"""From X and the options of a factory to checked, weighted, scaled and centred samples."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, norm
from stiefel_spca.checks import Names, by_name, finite_array, warn, whole_number
from stiefel_spca.data.columns import divisors, medians, moments
from stiefel_spca.data.covariance import Covariance, condensed, covariance_samples
from stiefel_spca.data.glance import glance_at, is_graded
from stiefel_spca.data.holes.calibration import Recipe, filled_table
from stiefel_spca.data.holes.table import Incomplete
from stiefel_spca.data.layout import Layout
from stiefel_spca.data.median import spatial_median
from stiefel_spca.data.options import fits_missing, given_scale, with_weights, without_empty_rows
from stiefel_spca.data.spread import check_spread
from stiefel_spca.data.storage.reading import checked_mean, is_finite, read_rows
from stiefel_spca.data.table import Table


def prepare(
    X: Any,
    k: Any,
    center: Any,
    *,
    robust: bool = False,
    rough_center: bool = False,
    covariance_passes: int | None = None,
    scale: Any = False,
    sample_weight: Any = None,
    missing: Any = "refuse",
    cells: bool = False,
) -> tuple[Table, Layout]:
    """Check and centre the data of a model with k components.

    `robust` makes the spatial median the default centre, and the median absolute deviation the
    default scale. `rough_center` is for a caller who will screen the rows, and refit the centre.
    A fit that needs only S says so with `covariance_passes`, the number of passes it expects: it
    may then be given a `Covariance`, and tall data is condensed when forming S costs less than
    those passes. With `cells`, corrupt cells become holes. The rest is as for `geometric_pca`.
    """
    k, holes = whole_number(k, "k"), fits_missing(missing)
    if isinstance(X, Covariance):
        if covariance_passes is None or sample_weight is not None:
            cause = "this fit" if covariance_passes is None else "sample_weight"
            raise ValueError(
                f"X is a Covariance, but {cause} weighs each sample; pass the samples themselves"
                + ", or use geometric_pca" * (covariance_passes is None)
            )
        return _of_covariance(X, k, center, scale, holes)
    raw, names = read_rows(X, holes=holes)
    raw = with_weights(raw, sample_weight, X)
    shift, scales = _given_center(center, raw, names), given_scale(scale, raw.p, names)
    incomplete, standardise = holes and not is_finite(raw), scales is None and scale
    if incomplete:
        raw = without_empty_rows(raw, k, names)
    elif standardise or cells:
        checked_mean(raw, names)
    rows = raw.n if raw.weights is None else int(np.count_nonzero(raw.weights))
    _check_size(k, rows, raw.p, centred=shift is None and bool(center))
    if standardise:
        columns = moments(raw)
        scales = divisors(medians(raw, columns) if robust else columns)
    layout = Layout(raw.field, _as_sample(shift, raw.field, raw.p), names, True, scales, holes)
    if scales is not None:
        raw, shift = raw.rescaled(layout.real_scale), None if shift is None else layout.real_center
    if incomplete or cells:
        fixed = None if shift is None and center else layout.real_center
        # Until the rows are screened, a cluster of outliers may hold a component of its own.
        raw, layout = _filled(
            Recipe(raw, names, k, fixed, robust, cells, int(rough_center)), layout
        )
        covariance_passes = None
    # The spatial median makes many passes, which should not each read a lazy X again.
    by_median = robust and shift is None and center and not rough_center
    held = raw.shifted(None, keep=True) if by_median else raw
    mean, glance = checked_mean(held, names), glance_at(held)
    # A few rows misjudge a column that is mostly zero, so a doubt is settled by all of them.
    graded = is_graded(glance.spreads)
    if graded and raw.dtype == np.float32 and is_graded(held.shifted(mean).variances() ** 0.5):
        raw, held = raw.in_double(), held.in_double()
    if shift is None and center:
        with np.errstate(over="ignore", invalid="ignore"):
            shift = glance.center if rough_center else mean
            if by_median and norm(mean) < 1e100:
                with held.many_passes():
                    shift = spatial_median(held, mean, glance)
        # Rounding in a sum would give a constant column a variance.
        is_constant = (glance.spreads == 0) & np.isclose(shift, glance.center, rtol=1e-12, atol=0)
        shift = np.where(is_constant, glance.center, shift)
        layout = layout.with_center(shift)
    condense = covariance_passes is not None and _condensing_pays(raw, k, covariance_passes)
    del held
    samples = raw.shifted(shift, keep=not condense)
    if not graded:
        samples.allow_rough()
    check_spread(samples, 0.0 if shift is None else norm(shift[glance.spreads > 0]))
    if condense:
        samples = condensed(samples)
    return samples, layout


def recentred(samples: Table, layout: Layout, delta: Array) -> tuple[Table, Layout]:
    """Prepared samples and their layout, with the centre moved by a real row in scaled units."""
    center = layout.real_center + delta
    moved = samples.shifted(center, keep=True)
    if samples.has_rough:
        moved.allow_rough()
    return moved, layout.with_center(center)


def refilled(samples: Table, layout: Layout) -> tuple[Table, Layout]:
    """Prepared samples with their holes and corrupt cells judged anew, under their present weights.

    The centre stays. Samples without holes come back as they are.
    """
    if not isinstance(samples, Incomplete):
        return samples, layout
    source = copy.copy(samples.recipe.source)
    source.weights, source.count = samples.weights, samples.count
    table, layout = _filled(samples.recipe._replace(source=source, spare=0), layout)
    return table.shifted(layout.real_center, keep=True), layout


def _filled(recipe: Recipe, layout: Layout) -> tuple[Table, Layout]:
    table, filler, hidden = filled_table(recipe)
    return table, replace(layout, detector=filler if recipe.cells else None, hidden_variance=hidden)


def _of_covariance(
    X: Covariance, k: int, center: Any, scale: Any, holes: bool
) -> tuple[Table, Layout]:
    samples: Table = covariance_samples(X)
    samples.count, field, names = X.n_samples or np.inf, samples.field, X.feature_names
    _check_size(k, X.n_samples, samples.p, centred=False)
    shift, scales = _given_center(center, samples, names), given_scale(scale, samples.p, names)
    if scales is None and scale:
        variances = samples.variances()
        scales = np.sqrt(np.where(variances > 0, variances, 1.0))
    known = shift is not None or not center
    layout = Layout(field, _as_sample(shift, field, samples.p), names, known, scales, holes)
    if scales is not None:
        samples = samples.rescaled(layout.real_scale).shifted(None, keep=True)
    check_spread(samples, 0.0)
    return samples, layout


def _check_size(k: int, n: int | None, p: int, *, centred: bool) -> None:
    if k > p:
        raise ValueError(
            f"k={k} exceeds the {p} features of X; lower k, or pass X.T if your samples are in "
            "columns"
        )
    if n is not None and k > n - centred:
        limit = f"the {n} samples of X" + " less one for the centre" * (k <= n)
        warn(f"k={k} exceeds {limit}, so the last components are arbitrary; lower k")


def _given_center(center: Any, samples: Table, names: Names) -> Array | None:
    """The real row of a centre given as a vector; None for True or False."""
    if isinstance(center, bool | np.bool_):
        return None
    field = samples.field
    shape = _as_sample(None, field, samples.p).shape
    center = by_name(center, names, "center")
    vector = None if center is None or isinstance(center, str) else finite_array(center, "center")
    if vector is None or vector.shape != shape or (vector.dtype.kind == "c" and field.beta != 2):
        got = repr(center) if vector is None else f"{vector.dtype} of shape {vector.shape}"
        raise ValueError(f"center is {got}; pass True, False or a {field} vector of shape {shape}")
    return field.loadings_to_parts(vector[None]).ravel()


def _as_sample(row: Array | None, field: Field, p: int) -> Array:
    parts = np.zeros((1, p, field.beta)) if row is None else row.reshape(1, p, field.beta)
    return field.parts_to_loadings(parts)[0]


def _condensing_pays(samples: Table, k: int, passes: int) -> bool:
    """Forming S takes n·width² operations, and a pass 4n·width·kβ."""
    tall = samples.n >= 10 * samples.width
    return not samples.is_sparse and tall and samples.p <= 4 * k * passes
