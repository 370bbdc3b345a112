"""X and the options of a factory, checked."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.checks import Names, by_name, finite_array, named, row_weights, warn, whole_number
from stiefel_spca.data.columns import constant_columns
from stiefel_spca.data.covariance import Covariance, covariance_table
from stiefel_spca.data.missing import IncompleteTable
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.storage.reading import checked_mean, raw_mean, read_rows
from stiefel_spca.data.table import Table, Terms
from stiefel_spca.devices import to_host
from stiefel_spca.preparation.coding import Coding
from stiefel_spca.preparation.factors import as_table
from stiefel_spca.preparation.mixed import Levels
from stiefel_spca.preparation.transform import Transform
from stiefel_spca.robust.kinds import Kind, Kinds


class _Unscaled:
    """The default of `scale`. It is False, except that the numbers of a mixed table are scaled."""

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "False"


UNSCALED = _Unscaled()


class Input(NamedTuple):
    """A weighted table that is neither filled, scaled nor centred, and what is to be done to it.

    Of a mixed table these are the numbers and the ranks, and `levels` holds the whole.
    """

    table: Table
    k: int
    transform: Transform  # with any centre and scales that were given as numbers
    estimates_center: bool
    estimates_scale: bool
    is_complete: bool
    has_rows: bool  # not so for a `Covariance`, whose rows are made up
    levels: Levels | None = None

    @property
    def has_numbers(self) -> bool:
        """False for a mixed table in which only levels vary, and nothing is scaled or screened."""
        return self.levels is None or self.levels.has_numbers

    def for_components(self, k: int) -> "Input":
        """The same for another k, of which the numbers of a mixed table may not hold all."""
        levels = self.levels and self.levels._replace(k=k)
        return self._replace(k=min(k, self.table.p), levels=levels)

    @property
    def kinds(self) -> Kinds:
        """The kinds of the columns of a table that has rows."""
        assert self.transform.kinds is not None
        return self.transform.kinds


def checked_input(
    X: Any,
    k: Any,
    center: Any,
    scale: Any,
    sample_weight: Any,
    missing: Any,
    *,
    covariance: bool = False,
    categories: Any = False,
) -> Input:
    """The arguments of `geometric_pca`. X may be a `Covariance` if the fit needs no more."""
    k = whole_number(k, "k")
    fits = fits_missing(missing)
    is_mixed = categories is not False and categories is not np.False_
    if isinstance(scale, _Unscaled):
        scale = is_mixed
    if is_mixed:
        return _mixed_input(X, k, center, scale, sample_weight, fits, categories)
    has_rows = not isinstance(X, Covariance)
    if has_rows:
        table, names = read_rows(X, missing=fits)
        table = with_weights(table, sample_weight, X)
    elif covariance and sample_weight is None:
        table, names = covariance_table(X), X.feature_names
    else:
        cause = "sample_weight" if covariance else "this fit"
        other_cure = "" if covariance else ", or use geometric_pca"
        raise ValueError(
            f"X is a Covariance, but {cause} weighs each sample; pass the samples themselves"
            f"{other_cure}"
        )
    transform = given_transform(table, names, center, scale)
    is_complete = bool(np.isfinite(raw_mean(table)).all())
    if not is_complete:
        if not (fits or _is_complete_where_weighted(table, names)):
            checked_mean(table, names)
        table = without_empty_rows(table, k, names)
    estimates_center, estimates_scale = (
        isinstance(x, bool | np.bool_) and bool(x) for x in (center, scale)
    )
    rows = table.weighted_rows if has_rows else X.n_samples
    _check_size(k, rows, table.p, centred=estimates_center and has_rows)
    transform = replace(
        transform,
        center_is_known=has_rows or not estimates_center,
        fits_missing=fits,
        kinds=first_kinds(table) if has_rows else None,
    )
    estimates = estimates_center and has_rows, estimates_scale
    return Input(table, k, transform, *estimates, is_complete, has_rows)


def first_kinds(table: Table) -> Kinds:
    """Constant or not, which is all that a plain fit asks. See `steps.classified` for the rest."""
    constant, value = constant_columns(table)
    kind = np.where(constant, Kind.CONSTANT, Kind.CONTINUOUS).astype(np.int8)
    return Kinds(kind, np.zeros(table.p), value)


def _mixed_input(
    X: Any, k: int, center: Any, scale: Any, sample_weight: Any, fits: bool, categories: Any
) -> Input:
    if not (center is True or center is np.True_) or not isinstance(scale, bool | np.bool_):
        raise ValueError(
            "with categories, the centre and the scales are estimated from X; leave out center, "
            "and pass True or False as scale"
        )
    n = len(as_table(X))
    counted = None if sample_weight is None else row_weights(sample_weight, X, n) > 0
    coding, (values, _) = Coding.of(X, categories, counted)
    weighed = with_weights(in_memory(values, REAL), sample_weight, X)
    coding.check(np.where(weighed.weights[:, None] > 0, values, 0), missing=fits)
    is_present = ~np.isnan(values) & (weighed.weights > 0)[:, None]
    for j in np.flatnonzero(~is_present.any(axis=0)):
        name = (coding.names or range(j + 1))[j]
        raise ValueError(f"column {name!r} of X has no cell that is present; drop it")
    weighed = weighed.restricted(is_present.sum(axis=1) > 0)
    rank = int(coding.sizes.sum() - coding.is_nominal.sum())  # a variable's indicators sum to 1
    if k > rank:
        raise ValueError(f"k={k} exceeds the {rank} dimensions that X has as it is coded; lower k")
    _check_size(k, int(np.count_nonzero(weighed.weights)), rank, centred=True)

    numeric = np.flatnonzero(~coding.is_nominal)
    numbers = values[:, numeric] if numeric.size else np.zeros((n, 1))
    table = in_memory(numbers, REAL).weighted(weighed.weights, weighed.count)
    table = table.restricted(np.sum(~np.isnan(numbers), axis=1) > 0)
    kinds = first_kinds(table)
    names = coding.names and tuple(coding.names[j] for j in numeric)
    transform = Transform(REAL, np.zeros(table.p), names, fits_missing=fits, kinds=kinds)
    levels = Levels(coding, values, weighed, k, not kinds.constant.all())
    is_complete = bool(np.isfinite(numbers).all())
    return Input(table, min(k, table.p), transform, True, bool(scale), is_complete, True, levels)


def given_transform(table: Table, names: Names, center: Any, scale: Any) -> Transform:
    """The transform with any centre and scales that are given as numbers."""
    row = _given_center(center, table, names)
    scales = given_scale(scale, table.p, names)
    transform = Transform(table.field, np.zeros(0), names, scales)
    return transform.with_center(np.zeros(table.width) if row is None else row)


def fits_missing(missing: Any) -> bool:
    """Whether `missing` asks for missing cells to be fitted."""
    return named({"refuse": False, "fit": True}, missing, "missing")


def given_scale(scale: Any, p: int, names: Names) -> Array | None:
    """The (p,) scales if they are given as numbers; None for True or False."""
    if isinstance(scale, bool | np.bool_):
        return None
    cure = f"pass True, False or a positive number for each of the {p} columns"
    if scale is None or isinstance(scale, str):
        raise ValueError(f"scale={scale!r} is not valid; {cure}")
    scales = finite_array(by_name(scale, names, "scale"), "scale")
    if scales.shape != (p,) or scales.dtype.kind == "c":
        raise ValueError(f"scale is {scales.dtype} of shape {scales.shape}; {cure}")
    if scales.min() <= 0:
        column = int(scales.argmin())
        name = "" if names is None else f" ({names[column]!r})"
        raise ValueError(f"scale is {scales.min():g} for column {column}{name}; {cure}")
    return scales


def with_weights(table: Table, sample_weight: Any, X: Any) -> Table:
    """Newly read samples under the user's weights, with their effective number as `count`."""
    if sample_weight is None:
        return table
    weights = row_weights(sample_weight, X, table.n)
    shares = weights / weights.max()
    is_whole = np.array_equal(weights, weights.round())
    count = float(weights.sum() if is_whole else shares.sum() ** 2 / (shares @ shares))
    return table.weighted(shares, count)


def without_empty_rows(source: Table, k: int, names: Names) -> Table:
    """Check that the rows and columns have enough cells. A row with none gets no weight."""
    weights = to_host(source.weights)

    def kernel(strip: Any) -> Terms:
        return [strip.present], np.count_nonzero(~strip.missing[weights[strip.span] > 0], axis=0)

    in_rows, in_columns = IncompleteTable(source, names).reduce(kernel)
    in_rows = np.concatenate(in_rows)
    column = int(in_columns.argmin())
    name = f"column {column}" + ("" if names is None else f" ({names[column]!r})")
    if in_columns[column] == 0:
        raise ValueError(f"{name} of X has no cell that is present; drop it")
    if in_columns[column] < min(k + 2, np.count_nonzero(weights * in_rows)):
        warn(
            f"{name} of X has too few cells ({in_columns[column]}) to fix its centre and k={k} "
            "loadings; drop such columns, or lower k"
        )
    few = np.flatnonzero((in_rows < k) & (weights > 0))
    if few.size:
        warn(
            f"X has rows with too few cells to fix k={k} scores ({few.size}, from row {few[0]}), "
            "so theirs shrink towards zero, and empty rows are left out; drop them, or lower k"
        )
    return source.restricted(in_rows > 0)


def _is_complete_where_weighted(table: Table, names: Names) -> bool:
    if table.weighted_rows == table.n:
        return False
    present = IncompleteTable(table, names).gather(lambda strip: strip.present)
    return bool((present[to_host(table.weights > 0)] == table.p).all())


def _check_size(k: int, n: int | None, p: int, *, centred: bool) -> None:
    if k > p:
        raise ValueError(
            f"k={k} exceeds the {p} features of X; lower k, or pass X.T if your samples are in "
            "columns"
        )
    if n is not None and k > (n - 1 if centred else n):
        limit = f"the {n} samples of X" + (" less one for the centre" if k <= n else "")
        warn(f"k={k} exceeds {limit}, so the last components are arbitrary; lower k")


def _given_center(center: Any, table: Table, names: Names) -> Array | None:
    """The real row of a centre given as a vector; None for True or False."""
    if isinstance(center, bool | np.bool_):
        return None
    field = table.field
    shape = (table.p, 4) if field.beta == 4 else (table.p,)
    center = by_name(center, names, "center")
    vector = None if center is None or isinstance(center, str) else finite_array(center, "center")
    if vector is None or vector.shape != shape or (vector.dtype.kind == "c" and field.beta != 2):
        got = repr(center) if vector is None else f"{vector.dtype} of shape {vector.shape}"
        raise ValueError(f"center is {got}; pass True, False or a {field} vector of shape {shape}")
    return field.loadings_to_parts(vector[None]).ravel()
