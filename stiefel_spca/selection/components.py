"""How many components a table has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.checks import Seed, flag, generator, whole_number
from stiefel_spca.data import Covariance
from stiefel_spca.data.axes import APPROXIMATE, leading_axes
from stiefel_spca.data.columns import moments
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import stratified_counts
from stiefel_spca.models.model import Model
from stiefel_spca.models.starts import start_of
from stiefel_spca.numerics.quantiles import quantile
from stiefel_spca.plots.variance import plot_scree
from stiefel_spca.preparation.inputs import UNSCALED, Input, checked_input
from stiefel_spca.preparation.steps import centred, classified, filled, scaled, screened
from stiefel_spca.selection.sign_flips import Sample, Verdicts, bounded_sample, stand_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAP = 1.2  # a component of below-average variance needs this ratio to the next one's
_WIDER_GAPS = {0.999: 10, 0.99: 3}  # the ratio needed once earlier components explain this share
_FEW_VALUES = 12  # a rating or an indicator has at most this many values
_SURVEYED = 2000  # the rows that are tested in a table of such columns
_MOST_SCREENED = 10  # the most components that the screening for outliers uses
_COUNTED_ROWS = 300  # the rows on which that number is chosen


@dataclass(frozen=True, eq=False, repr=False)
class ComponentChoice:
    """The number of components that `choose_components` found, and the evidence for it.

    Attributes
    ----------
    k : int
        How many to keep; 0 if none stands out from noise.
    significant : int
        How many stand out. It exceeds `k` if the last of them are too slight to matter.
    variance_ratio : array
        Each principal component's share of the variance, in the rows that were used.
    limits : array
        For each component that was tested, the share that it had to exceed.
    rows : int
        How many distinct rows were used.
    """

    k: int
    significant: int
    variance_ratio: Array
    limits: Array
    rows: int

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the scree plot: the shares of the variance, beside the limit of noise."""
        return plot_scree(self.variance_ratio, self.limits, self.k, ax)

    def __repr__(self) -> str:
        slight = self.significant - self.k
        return (
            f"ComponentChoice(k={self.k}, {self.variance_ratio[: self.k].sum():.1%} of variance in "
            f"{self.rows} rows{f'; {slight} more stand out, but are slight' if slight else ''})"
        )


def choose_components(
    X: Any,
    *,
    robust: bool = False,
    center: Any = True,
    scale: Any = UNSCALED,
    sample_weight: Any = None,
    missing: str = "refuse",
    max_components: int = 30,
    max_rows: int | None = None,
    seed: Seed = None,
    categories: Any = False,
) -> ComponentChoice:
    """Choose the number of components k, by parallel analysis with flipped signs.

    Component m stands out if its share of what the earlier ones leave,

        σ_m² / Σ_{i≥m} σ_i²,

    exceeds the top share in each of 99 copies of that residual whose cells had their signs flipped
    at random. The copies keep the scale of every row and column, so noise passes about 1% of the
    time even if its tails are heavy or its variances unequal. The tests end at the first failure.

    Only correlation counts: a column that merely varies more than the others is noise.

    In spectra and genes, ever slighter components keep standing out. So a component of less than
    the average variance is the last to be kept only if it has 1.2 times the variance of the next,
    3 times once 99% of the variance is explained, and after 99.9% 10 times, unless the next is
    noise.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions. Copies of a row
        are one row with their total weight. Only the 10,000 columns that vary most are used.
    robust : bool
        Leave out the rows that `robust_pca` rejects, so that outliers neither hide a component nor
        make one.
    center, scale, sample_weight, missing
        As for `geometric_pca`. Pass what the fit will be given.
    max_components : int
        The tests go no further.
    max_rows : int, optional
        Of a larger table, so many rows are drawn. By default 2,000 up to 220 columns, falling to
        200 from 2,500 columns on. More rows find weaker components, and take longer.
    seed : int or numpy.random.Generator, optional
        For the signs and the rows. The default is the same on every call.
    categories : bool or list of columns
        As for `geometric_pca`. The indicators of one variable flip their signs together.

    Returns
    -------
    ComponentChoice
        It has `k`, and `plot(ax)` for the scree plot.

    References
    ----------
    Horn, J. L. (1965). A rationale and test for the number of factors in factor analysis.
    Psychometrika 30, 179-185.

    Hong, D., Sheng, Y. and Dobriban, E. (2020). Selecting the number of components in PCA via
    random signflips. arXiv:2012.02985.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 3, seed=0)
    >>> spca.choose_components(X).k
    3
    """
    robust = flag(robust, "robust")
    most = whole_number(max_components, "max_components")
    max_rows = None if max_rows is None else whole_number(max_rows, "max_rows", least=3)
    rng = generator(0 if seed is None else seed)
    if isinstance(X, Covariance):
        raise ValueError("X is a Covariance, but signs are flipped in the samples; pass those")
    given = checked_input(X, 1, center, scale, sample_weight, missing, categories=categories)
    given = scaled(classified(given) if robust or not given.is_complete else given, robust=robust)
    has_mean = given.estimates_center
    if not given.is_complete:
        given = filled(given)
    k = first_count(given, rng) if robust else 0
    if k:
        given = screened(given._replace(k=k), 0.5, rng)[0]
    if robust:
        given = scaled(given, robust=False)
    return choice_among(given, rng, has_mean=has_mean, most=most, max_rows=max_rows)


def choice_among(
    given: Input,
    rng: np.random.Generator,
    *,
    has_mean: bool = True,
    most: int = 30,
    max_rows: int | None = None,
) -> ComponentChoice:
    """The choice for rows that are scaled, filled and screened as the fit will have them."""
    if given.levels is None:
        sample = bounded_sample(centred(given, robust=False).table, max_rows)
    else:
        sample = _with_levels(given, max_rows)
    verdicts = stand_out(sample, has_mean, most, rng)
    count, shares, limits = verdicts
    return ComponentChoice(_worth_keeping(verdicts), count, shares, limits, len(sample.weights))


def _with_levels(given: Input, max_rows: int | None) -> Sample:
    """Rows of a mixed table, with means in the missing cells, as fills would add correlation."""
    levels = given.levels
    assert levels is not None
    table = levels.table(levels.values)
    columns = moments(table)
    scales = levels.scales(columns, None if given.estimates_scale else 1.0)
    rows = np.nan_to_num((levels.coding.spread(levels.values) - columns.centers.T) / scales)
    table = in_memory(rows, REAL).weighted(table.weights, table.count)
    sample = bounded_sample(table, max_rows)
    if max(len(np.unique(column)) for column in sample.parts.swapaxes(0, 1)) <= _FEW_VALUES:
        # Among answers to a survey, equal rows are independent samples, and no copies.
        size = min(round(table.count), max(max_rows or _SURVEYED, len(sample.weights)))
        repeats = stratified_counts(sample.weights, size)
        sample = Sample(REAL, np.repeat(sample.parts, repeats, axis=0), np.ones(size))
    # A rare level that happens to be drawn must not have more variance than in the whole table.
    drawn = np.average(sample.parts[..., 0] ** 2, axis=0, weights=sample.weights)
    factors = np.sqrt(np.minimum(table.variances() / (drawn + 1e-300), 1))
    return sample._replace(parts=sample.parts * factors[:, None], variables=levels.coding.variable)


def _worth_keeping(verdicts: Verdicts) -> int:
    """The last component that stands out and, if it is slight, is set apart from the next."""
    shares = np.append(verdicts.shares, 0)
    for k in range(verdicts.k, 0, -1):
        is_slight = shares[k - 1] < verdicts.shares.mean()
        wider = (gap for enough, gap in _WIDER_GAPS.items() if shares[: k - 1].sum() >= enough)
        gap = next(wider, _GAP if is_slight else 1)
        gap = min(gap, _WIDER_GAPS[0.99]) if k == verdicts.k else gap  # the next one is noise
        if shares[k - 1] >= gap * shares[k]:
            return k
    return 0


def first_count(given: Input, rng: np.random.Generator) -> int:
    """The k of a screening, counted on a few rows of unit length; 0 if the table is too small."""
    if not given.has_numbers:
        return 0
    table = given.transform.standardised(given.table)
    field, parts, weights, _ = bounded_sample(table, _COUNTED_ROWS, masked=False)
    most = min(_MOST_SCREENED, len(parts) // 4, parts.shape[1] - 1)
    if most < 1:
        return 0 if given.levels is None else 1
    if given.estimates_center:
        parts = parts - quantile(parts, 0.5, weights)
    lengths = np.linalg.norm(parts, axis=(1, 2), keepdims=True)
    directions = Sample(field, parts / np.where(lengths > 0, lengths, 1), weights)
    return max(stand_out(directions, given.estimates_center, most, rng).k, 1)


def components_for_share(model: Model, share: float) -> int:
    """The fewest principal axes that hold this share, under the sample weights of a dense fit."""
    fit = model.fit
    table = fit.described(fit.evaluate(start_of(model, fit.default_start)))
    wanted = share * table.total_variance()
    most = min(table.n, table.p)
    k = model.k
    while True:
        k = min(4 * k, most)
        covariance = table.score_covariance(leading_axes(table, k, APPROXIMATE).vectors)
        held = np.cumsum(table.field.principal(covariance)[0])
        if held[-1] >= wanted or k == most:
            return min(int(np.searchsorted(held, wanted)) + 1, k)
