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
from stiefel_spca.robust.quantiles import median_and_deviation

# These are set on the real tables of `demos/speed.py outliers`.
_EVIDENCE = 9  # the G statistic from which a valley counts
_DEPTH = 6  # a group is at least so many times as dense as the valley before it
_APART = 4  # and its median lies so many robust deviations from that of the other rows
_ALIKE = 0.5  # the cosine between a group's direction and each of the rows that suggest it
_STEPS = 2.25  # a valley is wider than so many steps of a column: a change of category takes two
_DIRECTIONS = 6  # that are tried
_BINS = 24
_WINDOWS = np.array(list(combinations(range(_BINS + 1), 3))).T  # the edges of two adjacent ones


class Valley(NamedTuple):
    """The deepest valley among some values."""

    evidence: float  # the G statistic against a density that does not rise
    cut: float  # a value within it

    @property
    def is_significant(self) -> bool:
        return self.evidence > _EVIDENCE


class Group(NamedTuple):
    """The real rows x with x·direction > cut."""

    direction: Array
    cut: float
    members: Array  # (m,) bool: those of the sample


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
    is_valley = (outer * (1 - share) > _DEPTH * inner * share) & (outer > 1.5)
    is_valley &= edges[middle] - edges[first] + edges[1] >= _STEPS * step
    # A ripple in a long tail is none: the outer window must hold most of the rows beyond it.
    is_valley &= outer >= 0.7 * (counts.sum() - below[middle])
    if not is_valley.any():
        return Valley(0.0, np.inf)
    inner, outer, share = inner[is_valley], outer[is_valley], share[is_valley]
    total = inner + outer
    evidence = 2 * (xlogy(inner, inner / total / (1 - share)) + xlogy(outer, outer / total / share))
    first, middle, _ = _WINDOWS[:, is_valley][:, evidence.argmax()]
    return Valley(float(evidence.max()), float(unit * np.sinh(width * (first + middle) / 2)))


def groups_of(sample: Sample, core: Subset, steps: Array) -> list[Group]:
    """The groups among the rows outside the core, as long as they leave h rows.

    `steps` are those of the real columns.
    """
    # Copies of a row add weight but no evidence, so all the rows count as many as are distinct.
    counts = sample.counts / sample.counts.mean()
    candidates = ~core.kept
    if counts @ candidates < 1.5:
        return []
    whiten = _whitening(sample, core)
    white = whiten(sample.rows - core.center)
    lengths = np.sqrt(np.vecdot(white, white)) + 1e-300
    # Only candidates suggest a direction, so it is enough to know each row's projection on those.
    suggesting = np.flatnonzero(candidates)
    units = white[suggesting] / lengths[suggesting, None]
    projections = white @ units.T
    cosines = projections[suggesting] / lengths[suggesting, None]

    def group_along(chosen: Array, others: Array) -> tuple[Valley, Array, Array]:
        """The valley along the mean of some units, who is beyond it, and the direction."""
        masses = counts[suggesting] * chosen
        total = masses @ units
        along = projections @ masses
        norms = np.full(len(along), total @ total)
        # A row is projected on the direction that the others give, or it would seem to join them.
        own = np.minimum(masses, 1)
        norms[suggesting] += own * (own - 2 * (cosines @ masses))
        along[suggesting] -= own * lengths[suggesting]
        along /= np.sqrt(np.abs(norms)) + 1e-300
        direction = whiten(total[None] / np.linalg.norm(total))[0]
        deviation = np.sqrt(core.shares @ along**2)
        end = along[suggesting[chosen]].max() * (1 + 1e-9)
        if not end > 0:
            return Valley(0.0, np.inf), ~others & others, direction
        step = np.abs(direction * steps).max()
        found = valley(along[others], counts[others], deviation, end, step)
        beyond = others & (along > found.cut)
        if found.is_significant and not _is_apart(along, counts * others, beyond):
            found = found._replace(evidence=0.0)
        return found, beyond, direction

    groups: list[Group] = []
    rest, untried = np.full(len(counts), True), counts[suggesting].copy()
    for _ in range(_DIRECTIONS):
        chosen = _alike(cosines, untried)
        if untried @ chosen < 1.5:
            break
        untried[chosen] = 0
        # The rows beyond a first valley give a better direction than those that suggested it.
        trials = [group_along(chosen, rest)]
        if counts[suggesting] @ trials[0][1][suggesting] > 1.5:
            trials.append(group_along(trials[0][1][suggesting], rest))
        found, beyond, direction = max(trials, key=lambda trial: trial[0].evidence)
        if found.is_significant and sample.counts @ (rest & ~beyond) >= sample.h:
            groups.append(Group(direction, found.cut + core.center @ direction, beyond))
            rest &= ~beyond
            untried[beyond[suggesting]] = 0
    return groups


def _whitening(sample: Sample, core: Subset) -> Callable[[Array], Array]:
    """The map that shrinks the core's leading axes to the variance of a later one.

    A group may differ where the core varies little, so it takes more axes than the fit.
    """
    rank = max(min(2 * sample.k + 2, np.count_nonzero(core.kept) // 5), sample.k) + 1
    rank = min(rank, sample.rows.shape[1] // sample.field.beta)
    wider = fitted(sample._replace(k=rank), core.kept)
    basis = sample.field.embed(wider.axes)
    variances = np.maximum(wider.variances, 1e-9 * wider.variances[0])
    shrinkage = 1 - np.sqrt(variances[-1] / variances)
    return lambda rows: rows - (rows @ basis * shrinkage) @ basis.T


def _alike(cosines: Array, counts: Array) -> Array:
    """The largest set of rows that point one way: about one of them, and then about their mean."""
    alike = cosines > _ALIKE
    chosen = alike[np.argmax(alike @ counts * (counts > 0))] & (counts > 0)
    for _ in range(2):
        masses = counts * chosen
        along = cosines @ masses
        chosen = (along > _ALIKE * np.sqrt(np.abs(masses @ along))) & (counts > 0)
    return chosen


def _is_apart(along: Array, counts: Array, beyond: Array) -> bool:
    """Whether a group is an outlier to the others as a whole, and not just a second mode."""
    group, others = counts * beyond, counts * ~beyond
    median, deviation = median_and_deviation(along[others > 0], others[others > 0])
    allowance = 1 + 5 / others.sum()  # for a deviation from few rows
    distance = median_and_deviation(along[group > 0], group[group > 0])[0] - median
    return bool(distance > _APART * allowance * deviation)
