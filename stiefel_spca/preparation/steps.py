"""The steps from checked input to the table of a fit. Each returns a value."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.data import Table
from stiefel_spca.data.columns import moments
from stiefel_spca.data.covariance import condensed, condensing_pays
from stiefel_spca.data.storage.reading import checked_mean, raw_mean
from stiefel_spca.data.subsample import copy_labels, copy_weights, raw_subsample, subsample
from stiefel_spca.devices import to_host
from stiefel_spca.preparation.inputs import Input, checked_input, first_kinds
from stiefel_spca.preparation.mixed import joined
from stiefel_spca.preparation.recoding import Context, Step, recoded
from stiefel_spca.preparation.transform import Transform, for_screening
from stiefel_spca.progress import stages
from stiefel_spca.robust.cells import fitted_detector
from stiefel_spca.robust.imputation import cells_of, fitted_imputer
from stiefel_spca.robust.kinds import Kind
from stiefel_spca.robust.limits import reference_rows
from stiefel_spca.robust.median import spatial_median
from stiefel_spca.robust.scales import robust_columns
from stiefel_spca.robust.screening import screen

USUAL_FRACTION = 0.75  # of good rows, as in ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005)
_WIDEST_IMPUTED = 500  # of a complete table; new rows of a wider one are filled from the fit itself
_CLASSIFIED_NUMBERS = 2**16  # in the rows that show the kinds of the columns: 40 to 500 rows


class Prepared(NamedTuple):
    """The table of a fit, the transform that gives it, and any true rows for the outlier limits.

    Of a mixed table, those rows hold only the numbers and the ranks.
    """

    table: Table
    transform: Transform
    rows: Table | None


def prepare(
    X: Any,
    k: Any,
    center: Any,
    *,
    robust: bool = False,
    passes: int | None = None,
    scale: Any = False,
    sample_weight: Any = None,
    missing: Any = "refuse",
    categories: Any = False,
    progress: bool = False,
) -> Prepared:
    """Check, scale, fill and centre the data of a model with k components.

    `robust` takes the robust scales and the spatial median. A fit that needs only S says so with
    the number of `passes` that it expects, and may then be given a `Covariance`.
    """
    with stages(3, progress) as begin:
        begin("Scaling")
        options = {"covariance": bool(passes), "categories": categories}
        given = checked_input(X, k, center, scale, sample_weight, missing, **options)
        is_robust = robust and (given.estimates_scale or given.levels is not None)
        if given.has_rows and (given.transform.fits_missing or is_robust):
            given = classified(given)
        given = scaled(given, robust=robust)
        begin("Filling cells")
        given = filled(given)
        begin("Centring")
        return centred(given, robust=robust, passes=passes)


def recoded_for_fit(steps: tuple[Step, ...], rows: Array) -> Array:
    """Real rows after these steps. A step that imputes learns how from a first recoding."""
    first = recoded(steps, rows, Context())
    if not (any(step.needs_fills for step in steps) and np.isnan(rows).any()):
        return first
    with warnings.catch_warnings(action="ignore"):  # the fit will give the same ones
        given = filled(classified(checked_input(first, 1, True, False, None, "fit")))
    table, _ = replace(given.transform, steps=steps).read(rows, missing=True)
    return table.gather(lambda block: block.dense())


def classified(given: Input) -> Input:
    """The input with the kind of each column decided, which all robust statistics read."""
    if not given.has_numbers:
        return given
    table = given.table
    most = int(np.clip(_CLASSIFIED_NUMBERS // table.width, 40, 500))
    if given.estimates_scale or not given.is_complete:
        drawn = raw_subsample(table, moments(table), most)
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # `check_spread` will refuse such rows
            drawn = subsample(table, most)
    kinds = given.kinds.classified(drawn.rows(table), drawn.weights)
    return given._replace(transform=replace(given.transform, kinds=kinds))


def scaled(given: Input, *, robust: bool) -> Input:
    """The input with its scales estimated. A constant column keeps any scale that it had."""
    if not (given.estimates_scale and given.has_numbers):
        return given
    table, earlier = given.table, given.transform.scale
    columns = robust_columns(table, given.kinds) if robust else moments(table)
    if not given.has_rows:
        columns = columns._replace(scales=np.sqrt(table.variances()))
    if earlier is None:
        scale = columns.divisors
    else:
        scale = np.where(columns.scales > 0, columns.scales, earlier)
    return given._replace(transform=replace(given.transform, scale=scale))


def filled(given: Input, *, cells: bool = False) -> Input:
    """The input with an estimate in each missing cell and, under `cells`, in each corrupt one."""
    if not given.has_numbers:
        return given
    table, transform, names = given.table, given.transform, given.transform.feature_names
    is_whole = given.is_complete and not cells
    # A complete table still gets an imputer if new rows may have missing cells.
    needs_imputer = transform.fits_missing and given.has_rows and table.width <= _WIDEST_IMPUTED
    if is_whole and not needs_imputer:
        return given
    columns = robust_columns(table, given.kinds)
    if not columns.scales.any() and given.estimates_center:
        raise _no_variance(table)
    sample = cells_of(table, columns, given.k)
    transform = replace(transform, fits_missing=True)
    if cells:
        detector = fitted_detector(sample, given.kinds, given.k)
        transform = replace(transform, detector=detector)
        sample = sample.without(detector.marked)
    is_part = sample.is_drawn and not given.is_complete
    imputer = fitted_imputer(sample, given.k, transform.filled(table, names) if is_part else None)
    epsilon = imputer.noise_share(given.k, transform.real_scale[:: table.field.beta])
    transform = replace(transform, imputer=imputer, epsilon=epsilon)
    table = table if is_whole else transform.filled(table, names).held()
    return given._replace(
        table=table, transform=replace(transform, fits_missing=given.transform.fits_missing)
    )


def screened(given: Input, inlier_fraction: float, rng: np.random.Generator) -> tuple[Input, Array]:
    """The input with zero weight for the rows that screening leaves out, and each row's group.

    A row whose copies are the majority becomes the centre, and is thereby fitted exactly.
    """
    if not given.has_numbers:
        return given, np.zeros(given.table.n, int)
    transform, table = given.transform, for_screening(given.table)
    scale, steps = _screening_units(given, table)
    units = replace(transform, scale=scale)
    origin = units.real_center / units.real_scale
    steps = np.repeat(steps, table.field.beta)
    table = units.standardised(table, keep=table.is_sparse or not table.is_local)
    check_spread(table, norm(origin))
    with table.many_passes():
        rule, groups = screen(
            table, origin, steps, given.k, inlier_fraction, rng, centred=given.estimates_center
        )
    transform = replace(transform, screen=rule and rule._replace(scale=scale))
    xp = table.xp
    totals = copy_weights(table)
    if given.estimates_center and float(xp.max(totals)) > (0.5 + 1e-9) * table.n:
        is_copy = to_host(copy_labels(table) == xp.argmax(totals))
        row = given.table.rows_at(np.argmax(is_copy, keepdims=True))
        transform = transform.with_center(row)
        given = given._replace(estimates_center=False)
    if given.levels is not None:
        weighed = given.levels.weighed.restricted(groups == 0)
        given = given._replace(levels=given.levels._replace(weighed=weighed))
    return given._replace(table=given.table.restricted(groups == 0), transform=transform), groups


def _screening_units(given: Input, table: Table) -> tuple[Array | None, Array]:
    """The scales for the screening, and the columns' steps in those units.

    They are the fit's scales, raised until no step is longer than a typical column's deviation.
    Otherwise the rare level of an indicator would be far from every other row.
    """
    kinds, scale = given.kinds, given.transform.scale
    if not kinds.step.any():
        return scale, kinds.step
    scale = np.ones(table.p) if scale is None else scale
    steps = kinds.step / scale
    is_tied = kinds.kind == Kind.TIED
    if steps[is_tied].any():  # a column that too seldom varies to show its step takes the others'
        steps[is_tied & (steps == 0)] = np.median(steps[is_tied & (steps > 0)])
    typical = 1.0
    if not given.estimates_scale:
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = np.sqrt(table.shifted(raw_mean(table)).variances()) / scale
        typical = np.median(deviations[~kinds.constant])
    factors = np.fmax(steps / (typical or np.inf), 1)
    return scale * factors, steps / factors


def centred(given: Input, *, robust: bool, passes: int | None = None) -> Prepared:
    """The table scaled, and centred by its mean or its spatial median.

    It is condensed to a few rows with the same covariance if that costs less than `passes` passes.
    """
    if given.levels is not None:
        return _centred_with_levels(given, robust, passes)
    table, transform = given.table, given.transform
    if given.estimates_center:
        center = checked_mean(table, transform.feature_names)
        # The median makes many passes, which should not each read a lazy X again.
        held = table.shifted(None, keep=True) if robust and not table.is_local else table
        scale = transform.real_scale
        if robust and norm(center / scale) < 1e100:
            with np.errstate(over="ignore", invalid="ignore"), held.many_passes():
                rows = transform.scaled(held).shifted(None, keep=table.is_local)
                center = spatial_median(rows, center / scale) * scale
            del rows
        # Rounding in a sum would give a constant column a variance.
        is_constant = np.repeat(given.kinds.constant, table.field.beta)
        center = np.array(center, float)  # a copy, as the table keeps its mean
        center[is_constant] = given.kinds.value
        transform = transform.with_center(center)
        del held
    condense = passes is not None and given.has_rows and condensing_pays(table, given.k, passes)
    seen = transform.standardised(table, keep=not condense)
    with np.errstate(over="ignore", invalid="ignore"):
        if (seen.dtype == np.float32 and seen.is_graded()) or _overflows_single(seen):
            seen = transform.standardised(table.in_double(), keep=not condense)
        if condense:
            seen.real_gram()
    varying = transform.real_center / transform.real_scale
    check_spread(seen, 0.0 if given.estimates_center else norm(varying))
    if condense:
        return Prepared(condensed(seen), transform, reference_rows(seen))
    return Prepared(seen, transform, seen if given.has_rows else None)


def _centred_with_levels(given: Input, robust: bool, passes: int | None) -> Prepared:
    """The whole of a mixed table, with the rows of its numbers for the limits."""
    levels = given.levels
    assert levels is not None
    scale: Array | float | None = None if given.estimates_scale else 1.0
    of_numbers, rows = None, None
    if given.has_numbers:
        alone = given._replace(levels=None)
        if robust:  # the fit's own weights follow the levels too, so they cannot guard the limits
            scale = alone.transform.real_scale
            kept, _ = screened(alone, USUAL_FRACTION, np.random.default_rng(0))
            alone = scaled(kept, robust=False)
        _, of_numbers, rows = centred(alone, robust=False)
    table, transform = joined(levels, of_numbers, scale, fits_missing=given.transform.fits_missing)
    kinds = first_kinds(table)
    whole = Input(table, levels.k, replace(transform, kinds=kinds), True, False, True, True)
    return centred(whole, robust=robust, passes=passes)._replace(rows=rows)


def _overflows_single(table: Table) -> bool:
    """Whether rows without weight, such as those of a fill value, are too long for their dtype."""
    if table.dtype != np.float32 or table.weighted_rows == table.n:
        return False
    return float(table.xp.max(table.squared_norms())) > 1e30


def check_spread(table: Table, center_norm: float) -> None:
    """Refuse centred samples that do not vary, or whose powers would overflow or underflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        spread = table.total_variance() ** 0.5
    if spread == 0:  # the squares may merely have underflowed
        probe = np.random.default_rng(0).standard_normal((table.width, 1))
        spread = table.reduce(lambda block: (block.xp.sum(abs(block.times(probe))),))[0] / table.n
    # Norms of gradients hold the fourth power of the data; single precision holds its square.
    limit = 1e60 if table.dtype == np.float64 else 1e15
    if spread <= 8 * np.finfo(float).eps * center_norm < np.inf and spread < limit:
        raise _no_variance(table)
    if not 1 / limit < spread < limit:
        raise ValueError(
            f"the samples of X have lengths near {spread:.0e}, and their powers leave the range of "
            f"{table.dtype}; rescale X to lie between {1 / limit:.0e} and {limit:.0e}"
        )


def _no_variance(table: Table) -> ValueError:
    count = "its one sample is" if table.n == 1 else "all its samples are"
    return ValueError(
        f"X has no variance: {count} equal to the centre, or zero, so it has no principal "
        "directions; pass samples that differ"
    )
