"""Groups of outliers: rows that a valley in the density separates from the rest, along a direction.

A cluster often overlaps the tail of the good rows in distance, and yet lies clearly apart along its
own direction. A long tail does not, as its density only falls.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from stiefel_spca.algebra import Array
from stiefel_spca.robust.concentration import Sample, Subset, fitted

# These are set on the real tables of `demos/speed.py outliers`.
EVIDENCE = 9  # the G statistic from which a valley counts
_DEPTH = 5  # a group is at least so many times as dense as the valley before it
_ALIKE = 0.5  # the cosine between a group's direction and each of the rows that suggest it
_STEPS = 2.25  # a valley is wider than so many steps of a column: a change of category takes two
_DIRECTIONS = 6  # that are tried
_PAIR = 1.5  # rows, by their weights: a single one is no group
_BINS = 24
_WINDOWS = np.array(list(combinations(range(_BINS + 1), 3))).T  # the edges of two adjacent ones


class Valley(NamedTuple):
    """The clearest valley among some values; by default, none."""

    evidence: float = 0.0  # the G statistic against a density that does not rise
    cut: float = np.inf  # a value within it


class Group(NamedTuple):
    """The real rows x with x·direction > cut."""

    direction: Array
    cut: float
    members: Array  # (m,) bool: those of the sample
    evidence: float  # of its valley


def valley(values: Array, counts: Array, deviation: float, end: float, step: float = 0) -> Valley:
    """The best evidence that the density of values about 0 falls and rises again, before `end`.

    Every window is compared with each one that adjoins it further out, by a binomial test. Windows
    are even near 0, and logarithmic beyond a few times the `deviation` of the ordinary values.
    `step` is a jump that is ordinary among them.
    """
    unit = max(3 * deviation, step, 1e-9 * end)
    width = np.arcsinh(end / unit) / _BINS
    edges = unit * np.sinh(width * np.arange(_BINS + 1))
    below = np.cumsum(np.bincount(np.searchsorted(edges, values), counts, _BINS + 1))
    first, middle, last = _WINDOWS
    inner = below[middle] - below[first]
    outer = below[last] - below[middle]
    share = (last - middle) / (last - first)
    is_valley = (outer * (1 - share) > _DEPTH * inner * share) & (outer > _PAIR)
    is_valley &= edges[middle] - edges[first] + edges[1] >= _STEPS * step
    # To rule out ripples in a long tail, the outer window must hold most rows beyond the valley.
    is_valley &= outer >= 0.7 * (counts.sum() - below[middle])
    if not is_valley.any():
        return Valley()
    inner, outer, share = inner[is_valley], outer[is_valley], share[is_valley]
    total = inner + outer
    evidence = 2 * (xlogy(inner, inner / total / (1 - share)) + xlogy(outer, outer / total / share))
    first, middle, _ = _WINDOWS[:, is_valley][:, evidence.argmax()]
    return Valley(float(evidence.max()), float(unit * np.sinh(width * (first + middle) / 2)))


def groups_of(sample: Sample, core: Subset, steps: Array) -> list[Group]:
    """The groups that the rows outside the core suggest, as long as they leave h rows.

    `steps` are those of the real columns.
    """
    # Copies of a row add no evidence, so the counts are scaled to the number of distinct rows.
    counts = sample.counts / sample.counts.mean()
    untried = counts[~core.kept]
    if untried.sum() < _PAIR:
        return []
    candidates = _Candidates(sample, core, counts)
    groups: list[Group] = []
    rest = np.full(len(counts), True)
    for _ in range(_DIRECTIONS):
        chosen = candidates.alike(untried)
        if untried @ chosen < _PAIR:
            break
        untried[chosen] = 0
        group = candidates.group_along(chosen, rest, steps)
        if group.members.any():  # they may give a better direction than the rows that suggested it
            second = candidates.group_along(group.members[~core.kept], rest, steps)
            group = second if second.evidence > group.evidence else group
        if group.evidence > EVIDENCE and sample.counts @ (rest & ~group.members) >= sample.h:
            groups.append(group)
            rest &= ~group.members
            untried[group.members[~core.kept]] = 0
    return groups


class _Candidates:
    """The directions of the rows outside the core, in the metric in which the core is round."""

    def __init__(self, sample: Sample, core: Subset, counts: Array) -> None:
        self.core, self.counts, self.outside = core, counts, ~core.kept
        self.whiten = _whitening(sample, core)
        white = self.whiten(sample.rows - core.center)
        self.lengths = np.linalg.norm(white[self.outside], axis=1) + 1e-300
        self.units = white[self.outside] / self.lengths[:, None]
        self.projections = white @ self.units.T
        self.cosines = self.projections[self.outside] / self.lengths[:, None]

    def alike(self, counts: Array) -> Array:
        """The heaviest set of similar directions: around one row, then refined around its mean."""
        is_free, alike = counts > 0, self.cosines > _ALIKE
        chosen = is_free & alike[np.argmax(alike @ counts * is_free)]
        for _ in range(2):
            along = self.cosines @ (counts * chosen)
            length = np.sqrt(abs(counts * chosen @ along))
            chosen = is_free & (along > _ALIKE * length)
        return chosen

    def group_along(self, chosen: Array, rest: Array, steps: Array) -> Group:
        """Those of the `rest` that lie beyond a valley along the mean direction of some."""
        masses = self.counts[self.outside] * chosen
        total = masses @ self.units
        along = self.projections @ masses
        squared_norms = np.full(len(along), total @ total)
        # A row is projected on the direction that the others give, or it would seem to join them.
        own = np.minimum(masses, 1)
        along[self.outside] -= own * self.lengths
        squared_norms[self.outside] += own * (own - 2 * self.cosines @ masses)
        along /= np.sqrt(np.maximum(squared_norms, 1e-9))
        end = along[self.outside][chosen].max(initial=0) * (1 + 1e-9)
        found, direction = Valley(), total
        if end > 0:
            (direction,) = self.whiten(total[None] / np.linalg.norm(total))
            deviation = np.sqrt(self.core.shares @ along**2)
            step = np.abs(direction * steps).max()
            found = valley(along[rest], self.counts[rest], deviation, end, step)
        cut = found.cut + self.core.center @ direction
        return Group(direction, cut, rest & (along > found.cut), found.evidence)


def _whitening(sample: Sample, core: Subset) -> Callable[[Array], Array]:
    """The map that shrinks the core's leading axes to the variance of a later one.

    A group may differ where the core varies little, so it takes more axes than the fit.
    """
    rank = max(min(2 * sample.k + 2, int(core.kept.sum()) // 5), sample.k) + 1
    rank = min(rank, sample.rows.shape[1] // sample.field.beta)
    wider = fitted(sample._replace(k=rank), core.kept)
    basis = sample.field.embed(wider.axes)
    variances = np.maximum(wider.variances, 1e-9 * wider.variances[0])
    shrinkage = 1 - np.sqrt(variances[-1] / variances)
    return lambda rows: rows - (rows @ basis * shrinkage) @ basis.T
