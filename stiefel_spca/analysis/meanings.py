"""What each component means: the share of every column that it explains.

It also tests whether PC1 is little more than time, or than the totals of the rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.scored_rows import Rows
from stiefel_spca.analysis.sheet import WEIGHTS, Aside, Sheet
from stiefel_spca.files import require
from stiefel_spca.plots.scores import CLASSES
from stiefel_spca.preparation.factors import Factor
from stiefel_spca.results.labels import heights_of

_STRONG = 0.25  # a correlation of 0.5, which is large by Cohen's (1988) convention
_CHANCE = 0.001  # the level of the F test; it is small because many pairs are tested
_ONLY = 0.9  # the correlation from which a component is little more than something else
_FEWEST = 10  # rows; fewer are in order by chance too often


class Meaning(NamedTuple):
    """A column that was not fitted, and of which a component explains much."""

    component: int  # from 0
    column: str
    share: float
    rises: bool | None = None  # for numbers: whether they rise with the component
    ends: tuple[Any, Any] | None = None  # for classes: those of the lowest and the highest centre


class Axes(NamedTuple):
    """The findings on the components."""

    shares: dict[str, Array]  # (k,) for each column: r² of numbers, and η² of classes
    meanings: list[Meaning]  # by component, and the strongest first
    trend: tuple[str | None, float] | None  # PC1 follows this column of time, or the rows' order
    totals: float | None  # the correlation of PC1 with the rows' totals, if it is little more


def axes_of(rows: Rows, recoded: Sheet, weights: Array) -> Axes:
    """Explain the components, with the weights and the `recoded` variables that were fitted."""
    table = rows.table
    scores = heights_of(rows.scores).astype(float)
    if table.is_real:
        own = _correlations(recoded.values, scores, weights) ** 2
    else:
        own = np.nan_to_num(heights_of(rows.result._correlations()[0])) ** 2
    shares = dict(zip(table.variables, own, strict=True))
    for name, factor in table.factors.items():
        if not factor.is_ordered:
            shares[name] = _between(factor, scores, weights)[0]
    meanings: list[Meaning] = []
    times: dict[str | None, Array] = {None: np.arange(len(scores), dtype=float)}
    for name, column in table.aside.items():
        values = None if name in table.factors else _numbers_or_classes(column)
        if values is None:
            continue
        shares[name], found = _explained(name, values, scores, weights)
        if column.reason not in ("identifiers", WEIGHTS):
            meanings += found
        if column.reason in ("dates", "times") and not isinstance(values, Factor):
            times = {name: values} | times
    meanings.sort(key=lambda meaning: (meaning.component, -meaning.share))
    order = {name: j for j, name in enumerate(table.headings or table.variables)}
    shares = dict(sorted(shares.items(), key=lambda item: order.get(item[0], -1)))
    first = scores[:, 0]
    is_fitted = weights > 0
    if not table.is_real or is_fitted.sum() < _FEWEST:
        return Axes(shares, meanings, None, None)
    return Axes(shares, meanings, _trend(first, times, is_fitted), _totals(rows, first, is_fitted))


def centres_of(factor: Factor, scores: Array, weights: Array) -> tuple[Array, Array]:
    """The mean scores of each level, which are NaN if it has no weight; and those weights."""
    codes = factor.codes + 1  # missing cells fall into bin 0, which is dropped
    size = len(factor.levels) + 1
    totals = np.bincount(codes, weights, size)[1:]
    sums = np.transpose([np.bincount(codes, weights * each, size)[1:] for each in scores.T])
    return sums / np.where(totals > 0, totals, np.nan)[:, None], totals


def _numbers_or_classes(column: Aside) -> Array | Factor | None:
    """What can be explained of a column. Classes of one row each would be explained by anything."""
    if column.reason == "empty":
        return None
    if column.reason == "dates" and column.numbers is None:
        dates = require("pandas").to_datetime(
            column.cells, errors="coerce", format="ISO8601", utc=True
        )
        if dates.notna().mean() > 0.5:
            return np.asarray((dates - dates.min()).total_seconds())
    factor = column.factor()
    is_coded = column.reason in ("class labels", "categories") or (
        column.reason == "the label" and len(factor.levels) <= CLASSES
    )
    if column.numbers is not None and not (is_coded and not np.any(column.numbers % 1 > 0)):
        return column.numbers
    return None if factor.is_identifier or not factor.levels else factor


def _explained(
    name: str, values: Array | Factor, scores: Array, weights: Array
) -> tuple[Array, list[Meaning]]:
    if not isinstance(values, Factor):
        (correlations,) = _correlations(values[:, None], scores, weights)
        shares = correlations**2
        count = np.count_nonzero(weights * np.isfinite(values))
        strong = _strong(shares, 1, count)
        return shares, [Meaning(j, name, shares[j], bool(correlations[j] > 0)) for j in strong]
    shares, centres = _between(values, scores, weights)
    count = np.count_nonzero(weights * (values.codes >= 0))
    meanings = []
    for j in _strong(shares, np.isfinite(centres[:, 0]).sum() - 1, count):
        ends = (values.levels[int(find(centres[:, j]))] for find in (np.nanargmin, np.nanargmax))
        meanings.append(Meaning(j, name, shares[j], ends=tuple(ends)))
    return shares, meanings


def _strong(shares: Array, freedom: Any, count: Any) -> Iterator[int]:
    """The components whose shares are large beyond what chance gives, by an F test."""
    spare = count - freedom - 1
    if min(freedom, spare) <= 0:
        return
    for j, share in enumerate(shares):
        adjusted = 1 - (1 - share) * (count - 1) / spare
        ratio = share / freedom / max(1 - share, 1e-15) * spare
        if adjusted >= _STRONG and fdtrc(freedom, spare, ratio) < _CHANCE:
            yield j


def _correlations(columns: Array, scores: Array, weights: Array) -> Array:
    """Correlate (n, m) columns with (n, k) scores over the cells present; 0 for a constant."""
    own = weights[:, None] * np.isfinite(columns)
    own /= own.sum(axis=0) + 1e-300
    columns = np.where(own > 0, columns, 0.0)
    columns = columns / (np.abs(columns).max(axis=0) + 1e-300)
    columns -= np.sum(own * columns, axis=0)
    spreads = np.sum(own * columns**2, axis=0)[:, None]
    scores = scores * (weights > 0)[:, None]
    variances = np.maximum(own.T @ scores**2 - (own.T @ scores) ** 2, 0)
    correlations = (own * columns).T @ scores / np.sqrt(spreads * variances + 1e-300)
    return np.where(spreads > 1e-28, correlations.clip(-1, 1), 0)


def _between(factor: Factor, scores: Array, weights: Array) -> tuple[Array, Array]:
    """η², the share of each score's variance that lies between the levels; and their centres."""
    weights = weights * (factor.codes >= 0)
    centres, totals = centres_of(factor, scores, weights)
    mean = weights @ scores / (weights.sum() or 1)
    between = totals @ np.nan_to_num(centres - mean) ** 2
    return np.minimum(between / (weights @ (scores - mean) ** 2 + 1e-300), 1), centres


def _trend(
    first: Array, times: dict[str | None, Array], is_fitted: Array
) -> tuple[str | None, float] | None:
    for name, time in times.items():
        correlation = _rank_correlation(first, time, is_fitted)
        if abs(correlation) >= _ONLY:
            return name, correlation
    return None


def _totals(rows: Rows, first: Array, is_fitted: Array) -> float | None:
    """The correlation of PC1 with the rows' totals, if it is high.

    Totals have a meaning only if no cell is negative, and nearly all loadings have one sign.
    """
    table, loadings = rows.table, rows.result.loadings[:, 0]
    if table.factors or np.nanmin(table.values) < 0:
        return None
    if abs(np.sign(loadings).sum()) < 0.8 * np.count_nonzero(loadings):
        return None
    totals = np.where(table.holes, np.nanmean(table.values, axis=0), table.values).sum(axis=1)
    # Where one column dwarfs the others, the totals merely repeat that column.
    if np.nanstd(table.values[is_fitted], axis=0).max() > 0.7 * totals[is_fitted].std():
        return None
    correlation = _rank_correlation(first, totals, is_fitted)
    return correlation if correlation**2 >= _ONLY else None


def _rank_correlation(first: Array, second: Array, is_fitted: Array) -> float:
    """Spearman's correlation, over the fitted rows that have both values."""
    known = is_fitted & np.isfinite(second)
    ranks = []
    for values in (first[known], second[known]):
        ordered = np.sort(values)
        ranks.append(np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right"))
    if known.sum() < _FEWEST:
        return 0.0
    return float(
        _correlations(ranks[0][:, None], 1.0 * ranks[1][:, None], np.ones(known.sum()))[0, 0]
    )
