"""From the least outlying rows of a subsample to all that agree with them, by refitting in turn."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.axes import improved_axes
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.robust.limits import as_if_complete, left_out
from stiefel_spca.robust.outlyingness import outlyingness
from stiefel_spca.robust.scales import cutoff

_CORE = 0.75  # of h rows set out, as a tight cluster makes the last of the good rows look bad
_MOST_ROUNDS, _SETTLED = 8, 0.02  # the share of the rows that may still change sides
_SCORE_TAIL, _SCORE_SLACK = 1e-3, 1.1
_GROUP, _NEIGHBOURING = 0.1, 3  # a share of the rows, and how many times the score bound
_FLAT = 0.25  # the relative spread of the cube root of a χ² variable with 3.5 degrees of freedom


class Sample(NamedTuple):
    """m distinct real rows in memory, and the model to be fitted to them."""

    field: Field
    rows: Array
    counts: Array  # how often each was drawn
    freedom: Array  # the share of a whole row's d² that the cells of each leave it
    k: int
    centred: bool
    precision: float


class Subset(NamedTuple):
    """The PCA of the `kept` rows of a sample, and all m rows as seen from it."""

    kept: Array
    shares: Array  # of the weight, with a sum of 1
    center: Array  # a real row
    axes: Array  # in matrix form
    scores: Array  # real (m, kβ)
    variances: Array  # of the scores, repeated for each part
    squared_distances: Array
    floor: float  # a d² that is mere rounding
    distances: Array  # (2, m): squared, within the subspace and from it, with each row left out
    bounds: Array = np.zeros(2)  # on those, within which another row would be kept too


def concentrated(sample: Sample, h: int, rng: np.random.Generator) -> Subset:
    """The rows, h or more, that agree with the most concentrated of them."""
    k, counts, everyone = sample.k, sample.counts, np.full(len(sample.rows), True)
    if h >= counts.sum() or len(counts) <= k + 2:
        return _refitted(sample, everyone, None)._replace(bounds=np.full(2, np.inf))
    core = min(max(int(_CORE * h), 3 * (k + 1)), h)
    drawn = np.repeat(sample.rows, counts, axis=0)
    depths = outlyingness(drawn, h, (2 * k + 2) * sample.field.beta, rng)[np.cumsum(counts) - 1]
    subset, is_forced = _grown(sample, depths <= _smallest(depths, counts, core) * (1 + 1e-9), h)
    if is_forced:
        # The densest group is short of h rows, and was filled up with strays. Its equals may all
        # share one subspace, which a start from every row finds.
        wider, is_forced = _grown(sample, everyone, h)
        if not is_forced and 2 * wider.bounds[1] < subset.bounds[1]:
            return wider
    return subset


def _refitted(sample: Sample, kept: Array, start: Array | None) -> Subset:
    """The fit to some rows, from axes that may be near its own."""
    field, k = sample.field, sample.k
    shares = sample.counts * kept / (sample.counts @ kept)
    center = shares[kept] @ sample.rows[kept] * sample.centred
    rows = sample.rows - center
    fitted = in_memory(rows[kept], field).weighted(shares[kept])
    if start is None:  # mixtures of the rows leave the order of the columns no say
        mixtures = np.random.default_rng(0).standard_normal(
            (fitted.n, min(k + 2, fitted.p) * field.beta)
        )
        start = field.fold(rows[kept].T @ mixtures)
    axes = improved_axes(fitted, k, start)
    basis = field.embed(axes)
    scores = rows @ basis
    rows -= scores @ basis.T
    squared, energies = np.vecdot(rows, rows) / sample.freedom, shares @ (scores * scores)
    total = shares @ squared + energies.sum() or np.square(sample.rows).max() or 1.0
    floor = (1e3 * sample.precision) ** 2 * float(total)
    squared = np.maximum(as_if_complete(squared, sample.freedom, shares @ squared), floor)
    variances = np.repeat(energies.reshape(k, -1).sum(axis=1), field.beta) + floor
    # A kept row has drawn the fit towards itself, and must be compared with the others fairly.
    distances = left_out(squared, scores**2 / variances, variances, shares, sample.centred)
    return Subset(kept, shares, center, axes, scores, variances, squared, floor, distances)


def _grown(sample: Sample, kept: Array, h: int) -> tuple[Subset, bool]:
    """Fit the kept rows, and keep those near that fit in both distances, until they stand.

    Also whether the bounds had to be stretched to take in h rows.
    """
    counts, subset, invited = sample.counts, _refitted(sample, kept, None), False
    seen = [kept]
    for turn in range(_MOST_ROUNDS + 1):
        roots = np.cbrt(subset.distances[1] / (unit := subset.shares @ subset.distances[1]))
        mean = subset.shares @ roots
        deviation = (subset.shares @ (roots - mean) ** 2) ** 0.5
        # Real rows have longer tails than their densest half shows, so once the kept rows can be
        # trusted, their plain moments count too.
        away = max(
            cutoff(subset.distances[1], subset.shares),
            (turn > 0) * unit * (mean + 3 * deviation) ** 3,
        )
        bounds = np.array([_score_bound(subset, sample.field.beta), away])
        within, away = subset.distances / bounds[:, None]
        # The first fit rests on few rows, and its last axis may lean towards a cluster. The edge
        # of that cluster is then just within both bounds, and would draw in all the rest.
        excess = np.maximum(away, within) if turn else away + within
        stretch = max(_smallest(excess, counts, h), 1)
        kept = excess <= stretch
        stands = turn > 0 and any(counts @ (kept != old) <= _SETTLED * h for old in seen)
        if stands and not invited and counts @ ~kept > _GROUP * counts.sum():
            # Many rows just beside the others, and in their subspace, are a class of the data.
            # Where most of those beside them lie off the subspace, the rest are there by chance.
            beside, invited = ~kept & (within <= _NEIGHBOURING), True
            if 2 * counts @ (beside & (away <= 1)) > counts @ beside:
                kept, stands = kept | (beside & (away <= 1)), False
        if stands or turn == _MOST_ROUNDS:
            break
        subset = _refitted(sample, kept, subset.axes)
        seen.append(kept)
    if deviation > _FLAT * mean and (exact := _exact_subset(sample, subset, h)) is not None:
        return exact._replace(bounds=np.array([np.inf, 30 * exact.floor])), False
    return subset._replace(bounds=stretch * bounds), stretch > 1


def _score_bound(subset: Subset, beta: int) -> float:
    """A far quantile of Σ_j |s_j|²/λ_j for a row that the subset has not seen (Hotelling, 1931)."""
    n, k = 1 / float(subset.shares @ subset.shares), len(subset.variances) // beta
    spare = max(n - k, 1)
    quantile = fdtri(beta * k, beta * spare, 1 - _SCORE_TAIL)
    return float(_SCORE_SLACK * k * (n + 1) / spare * quantile)


def _exact_subset(sample: Sample, subset: Subset, h: int) -> Subset | None:
    """The rows that lie exactly in one subspace, if trimmed least squares leads to h of them.

    With few directions left for the residuals, many outliers lie near the subspace by chance, and
    no bound in deviations sheds them. These are the steps of Rousseeuw and Van Driessen (1999).
    """
    # Fewer than h rows are fitted, as the last of those are the likeliest to be outliers.
    counts, fewer, previous = sample.counts, max(3 * h // 4, len(subset.variances) + 2), np.inf
    for _ in range(3 * _MOST_ROUNDS):
        squared = subset.squared_distances
        if _smallest(squared, counts, h) <= subset.floor:
            return _refitted(sample, squared <= subset.floor, None)
        if not (reach := _smallest(squared, counts, fewer)) < 0.9 * previous:
            break
        subset, previous = _refitted(sample, squared <= reach, subset.axes), reach
    return None


def _smallest(values: Array, counts: Array, h: int) -> float:
    """The h-th smallest of the values, each repeated by its count."""
    ordered = np.sort(np.repeat(values, counts))
    return float(ordered[min(h, len(ordered)) - 1])
