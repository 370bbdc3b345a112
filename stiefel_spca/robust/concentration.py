"""The PCA of some rows of a subsample, and the core: the rows that agree with the most central."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, ndtri

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.axes import improved_axes
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.robust.limits import as_if_complete, left_out
from stiefel_spca.robust.outlyingness import outlyingness
from stiefel_spca.robust.scales import cutoff

_FIRST = 0.75  # the share of h rows fitted first: a tight cluster makes the last good rows look bad
_CORE_TAIL = 0.01  # the share of normal rows that each bound of the core leaves out


class Sample(NamedTuple):
    """m distinct real rows in memory, and the model to be fitted to them."""

    field: Field
    rows: Array
    counts: Array  # how often each was drawn
    freedom: Array  # each row's share of the degrees of freedom in a complete row's d²
    k: int
    h: int  # the least number of rows to keep, by their counts
    centred: bool
    precision: float
    total: float  # the whole table's number of rows, each counted by its weight

    def smallest(self, values: Array, rank: int) -> float:
        """The value of this rank, from 1, if each row's is repeated by its count."""
        return float(np.sort(np.repeat(values, self.counts))[rank - 1])

    def is_exact(self, subset: "Subset") -> bool:
        """Whether h rows lie in the subspace, to within rounding."""
        return self.smallest(subset.squared_distances, self.h) <= subset.floor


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


def core_of(sample: Sample, rng: np.random.Generator) -> Subset:
    """The least outlying rows, refitted twice on all rows within normal-theory bounds of them.

    These are the steps of ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005).
    """
    k, h, counts = sample.k, sample.h, sample.counts
    drawn = np.repeat(sample.rows, counts, axis=0)
    depths = outlyingness(drawn, h, (2 * k + 2) * sample.field.beta, rng)[np.cumsum(counts) - 1]
    first = min(max(int(_FIRST * h), 3 * (k + 1)), h)
    core = fitted(sample, depths <= sample.smallest(depths, first) * (1 + 1e-9))
    for _ in range(2):
        within = hotelling(core, sample.field.beta, _CORE_TAIL)
        away = cutoff(core.distances[1, core.kept], counts[core.kept], -ndtri(_CORE_TAIL))
        excess = np.maximum(core.distances[0] / within, core.distances[1] / away)
        kept = excess <= max(sample.smallest(excess, h), 1)
        if not np.array_equal(kept, core.kept):
            core = fitted(sample, kept, core.axes)
    return core if sample.is_exact(core) else _exact_fit(sample, core) or core


def fitted(sample: Sample, kept: Array, start: Array | None = None) -> Subset:
    """The fit to some rows, from axes that may be near its own."""
    field, k = sample.field, sample.k
    shares = sample.counts * kept / (sample.counts @ kept)
    center = shares[kept] @ sample.rows[kept] * sample.centred
    rows = sample.rows - center
    table = in_memory(rows[kept], field).weighted(shares[kept])
    if start is None:  # random mixtures of the rows do not depend on the order of the columns
        shape = table.n, min(k + 2, table.p) * field.beta
        start = field.fold(rows[kept].T @ np.random.default_rng(0).standard_normal(shape))
    axes = improved_axes(table, k, start)
    basis = field.embed(axes)
    scores = rows @ basis
    rows -= scores @ basis.T
    squared = np.vecdot(rows, rows) / sample.freedom
    energies = shares @ (scores * scores)
    total = shares @ squared + energies.sum() or np.square(sample.rows).max() or 1.0
    floor = (1e3 * sample.precision) ** 2 * float(total)
    squared = np.maximum(as_if_complete(squared, sample.freedom, shares @ squared), floor)
    variances = np.repeat(energies.reshape(k, -1).sum(axis=1), field.beta) + floor
    # A kept row has drawn the fit towards itself, and must be compared with the others fairly.
    distances = left_out(squared, scores**2 / variances, variances, shares, sample.centred)
    return Subset(kept, shares, center, axes, scores, variances, squared, floor, distances)


def hotelling(subset: Subset, beta: int, tail: float) -> float:
    """The Σ_j |s_j|²/λ_j that a new normal row passes with this chance (Hotelling, 1931)."""
    n = 1 / float(subset.shares @ subset.shares)
    k = len(subset.variances) // beta
    spare = max(n - k, 1)
    return float(k * (n + 1) / spare * fdtri(beta * k, beta * spare, 1 - tail))


def _exact_fit(sample: Sample, subset: Subset) -> Subset | None:
    """The rows that lie exactly in one subspace, if trimmed least squares leads to h of them.

    These are the concentration steps of Rousseeuw and Van Driessen (1999), for as long as each
    brings the nearest rows markedly nearer.
    """
    fewer = min(max(int(_FIRST * sample.h), len(subset.variances) + 2), sample.h)
    reach = sample.smallest(subset.squared_distances, fewer)
    while not sample.is_exact(subset):
        # Near an exact fit, some rows lie far closer than the rest. If none do, give up early.
        if sample.smallest(subset.squared_distances, 1 + fewer // 5) > reach / 3:
            return None
        subset = fitted(sample, subset.squared_distances <= reach, subset.axes)
        previous, reach = reach, sample.smallest(subset.squared_distances, fewer)
        if not reach < 0.9 * previous:
            return None
    return fitted(sample, subset.squared_distances <= subset.floor)
