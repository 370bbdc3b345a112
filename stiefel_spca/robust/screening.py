"""High-breakdown screening: which rows a robust fit leaves out, and the same rule for new rows.

The least outlying half of the rows is the core. Other rows that point the same way suggest a
direction. Those beyond a valley in the density along it form a group, if the fit to all the other
rows would flag most of them. The fit then grows from the core to every other row within a wide
fence, which even a long tail stays inside. Groups and rows beyond the fence are left out. In a tied
or discrete column, a jump of one or two steps makes no valley and does not cross the fence.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import fdtri

from stiefel_spca.algebra import Array
from stiefel_spca.data import Block, Table
from stiefel_spca.data.hashing import hashed, sketch_for
from stiefel_spca.data.subsample import (
    Subsample,
    copy_labels,
    copy_weights,
    stratified_counts,
    subsample,
)
from stiefel_spca.devices import in_double, side_by_side, sums_by_label, to_host
from stiefel_spca.numerics.quantiles import quantile
from stiefel_spca.robust.concentration import Sample, Subset, core_of, fitted, hotelling
from stiefel_spca.robust.limits import as_if_complete, complete_enough, squared_limits
from stiefel_spca.robust.scales import FAR, fence
from stiefel_spca.robust.valleys import Group, groups_of

_ROWS = 500  # of the subsample, or 12 for each component if that is more
_WIDEST = 4096  # real numbers in a row; wider rows are hashed into that many
_CERTAIN = 35  # the evidence of a valley from which its group needs no further proof
_REFITS = 3  # further refits add hardly any rows
_MOST_INFLUENCE = 0.35  # of the weakest component's scatter, for the d² of one row
_LEAST_GROUP = 0.03  # a smaller share of the rows, or fewer than four, are single outliers


class Screen(NamedTuple):
    """The rule by which rows are left out. It applies to rows x that are divided by `scale`."""

    scale: Array | None  # (p,)
    center: Array  # a real row, c
    axes: Array  # U, in matrix form
    variances: Array  # of the scores, repeated for each part
    typical: float  # the usual d²
    bounds: Array  # on the two squared distances of x − c
    directions: Array  # real (pβ, groups): x is in a group if (x − c)·direction > 1

    def verdicts(self, table: Table) -> tuple[Array, Array]:
        """Each row's group, and the larger ratio of its squared distances to their bounds.

        The group is the number of a direction from 1, or −1 beyond the bounds, and else 0.
        """
        table = table.shifted(self.center if self.center.any() else None)
        project = table.refitter(self.axes)

        def kernel(block: Block) -> Array:
            xp, seen = block.xp, project(block)
            within = seen.scores**2 @ block.placed(1 / self.variances)
            away = as_if_complete(seen.squared_distances, seen.shares, self.typical)
            excess = xp.maximum(within / float(self.bounds[0]), away / float(self.bounds[1]))
            groups = -in_double(excess > 1)
            if self.directions.size:
                sides = block.times(self.directions)
                for number in range(sides.shape[1], 0, -1):
                    groups = xp.where(sides[:, number - 1] > 1, float(number), groups)
            return side_by_side(groups, excess)

        with np.errstate(over="ignore"):
            found = table.collect(kernel)
        return to_host(found[:, 0]).astype(int), found[:, 1]


def screen(
    table: Table,
    origin: Array,
    steps: Array,
    k: int,
    inlier_fraction: float,
    rng: np.random.Generator,
    *,
    centred: bool,
) -> tuple[Screen | None, Array]:
    """The rule, if it leaves out any row; and the group of each row.

    That is 0 for a kept row, 1, 2, … for a row of a group, largest first, and −1 for any other.
    The table has had the real row `origin` taken off, which stays its centre unless `centred`.
    `steps` are those of its real columns.
    """
    # 1. A subsample, hashed into fewer columns if it is very wide.
    shares = _sampling_shares(table, k)
    sketch = sketch_for(table, max(_WIDEST, 64 * k))
    drawn, sample = _sample(table, shares, sketch, k, inlier_fraction, centred)
    if sample.h >= sample.counts.sum() or len(sample.counts) <= k + 2:
        return None, np.zeros(table.n, int)
    if sketch is not None:
        steps = abs(sketch * steps).max(axis=1).toarray().ravel()

    # 2. The core, and the groups outside it.
    core = core_of(sample, rng)
    if sample.is_exact(core) and _is_more_than_ties(sample, core, steps):
        steps = 0 * steps
    groups = groups_of(sample, core, steps)

    # 3. The fit to all the other rows within the fence. It takes back the groups that it explains.
    subset, bounds = _grown(sample, core, groups, steps)
    outlying = [group for group in groups if _is_outlying(sample, subset, group, groups)]
    if len(outlying) < len(groups):
        groups = outlying
        subset, bounds = _grown(sample, subset, groups, steps)

    # 4. The rule, applied to every row.
    directions = np.reshape([group.direction for group in groups], (-1, len(steps))).T
    directions /= [group.cut for group in groups] - subset.center @ directions
    if sketch is not None:
        subset, directions = _unhashed(table, drawn, subset, centred), sketch.T @ directions
    typical = float(subset.shares @ subset.squared_distances)
    center = origin + subset.center
    rule = Screen(None, center, subset.axes, subset.variances, typical, bounds, directions)
    found, excess = rule.verdicts(table)
    is_undersampled = (found != 0) & to_host(shares < 1)
    if table.share_of(found != 0) > 1 - inlier_fraction and is_undersampled.any():
        # These rows were under-represented in the subsample, so its rule does not hold.
        return None, _by_size(table, found * ~is_undersampled)
    # For new rows the fence lies halfway to the nearest row beyond it, or at infinity if none is.
    nearest = table.xp.min(table.xp.where(table.placed(found < 0), excess, np.inf))
    rule = rule._replace(bounds=bounds * float(nearest) ** 0.5)
    return rule if table.share_of(found != 0) else None, _by_size(table, found)


def _sampling_shares(table: Table, k: int) -> Array:
    """The share of its weight that each row keeps in the subsample.

    Any k + 1 rows are fitted exactly, so their copies must stay far from a majority. A row with
    too few cells gets no weight.
    """
    xp, weights = table.xp, copy_weights(table)[copy_labels(table)] + 1e-300
    most = table.n / (4 * k + 4)
    # Cap each row's weight, then compute the cap again from the reduced total.
    most *= table.average(xp.minimum(most / weights, 1.0))
    most = max(most, float(xp.min(weights[table.weights > 0])))
    return xp.minimum(most / weights, 1.0) * in_double(table.placed(complete_enough(table, k)))


def _sample(
    table: Table, shares: Array, sketch: csr_array | None, k: int, fraction: float, centred: bool
) -> tuple[Subsample, Sample]:
    most = max(_ROWS, 12 * k)
    drawn = subsample(table.weighted(shares, table.count * table.average(shares)), most)
    total = drawn.weights.sum()
    is_whole = total > most or np.abs(drawn.weights - drawn.weights.round()).max() <= 1e-6
    size = min(round(total) if is_whole else 4 * len(drawn.weights), most)
    counts = stratified_counts(drawn.weights, size)
    drawn = drawn._replace(weights=counts).taken(counts > 0)
    rows = drawn.rows(table) if sketch is None else hashed(table, drawn.numbers, sketch)
    freedom = np.ones(len(rows))
    if table.has_missing:
        freedom = table.gather(lambda block: block.freedom(k))[drawn.numbers]
    h = max(int(np.ceil(fraction * size - 1e-9)), (size + k + 1) // 2)
    return drawn, Sample(
        table.field, rows, drawn.weights, freedom, k, h, centred, table.precision, table.count
    )


def _is_more_than_ties(sample: Sample, core: Subset, steps: Array) -> bool:
    """Whether most rows off an exact fit deviate in continuous columns, not just by steps."""
    residuals = sample.rows - core.center - core.scores @ sample.field.embed(core.axes).T
    continuous = np.square(residuals[:, steps == 0]).sum(axis=1)
    return 2 * np.sum(continuous > core.floor) > np.sum(core.squared_distances > core.floor)


def _grown(sample: Sample, core: Subset, groups: list[Group], steps: Array) -> tuple[Subset, Array]:
    """The fit to the rows in no group that lie within its own fence, and that fence.

    The fence follows the farthest rows that are fitted, so it moves out along a tail without a gap.
    """
    subset, beta = core, sample.field.beta
    spare = max(sample.rows.shape[1] - beta * sample.k, 1)  # the degrees of freedom in d²
    is_grouped = np.any([group.members for group in groups], axis=0)
    for remaining in reversed(range(_REFITS + 1)):
        own = subset.kept & ~is_grouped
        bounds = fence(subset.distances.T[own] + 1e-300, sample.counts[own], 0.98)
        usual = quantile(subset.distances[1, own], 0.5, sample.counts[own])
        # A few rows may lie closer together than even white noise would leave the next one.
        white = fdtri(spare, spare * max(own.sum() - sample.k - 1, 1), 1 - FAR)
        bounds = np.maximum(bounds, [hotelling(subset, beta, FAR), white * usual])
        # In a tail without variance, a row within the fence could still turn an axis on its own.
        turning = _MOST_INFLUENCE * sample.total * subset.variances.min()
        bounds[1] = min(bounds[1], max(turning, 10 * usual))
        # A row may also lie three steps out in any one column.
        in_scores = sample.field.embed(subset.axes) ** 2 @ (1 / subset.variances)
        bounds += 9 * np.array([np.max(in_scores * steps**2), np.max(steps**2)])
        excess = np.where(is_grouped, np.inf, (subset.distances / bounds[:, None]).max(axis=0))
        stretch = max(sample.smallest(excess, sample.h) * (1 + 1e-9), 1)
        kept = excess <= stretch
        if not remaining or np.array_equal(kept, subset.kept):
            break
        subset = fitted(sample, kept, subset.axes)
    # The rule sees a fitted row as it is, and not as if it had been left out.
    within = np.max(subset.scores[kept] ** 2 @ (1 / subset.variances))
    return subset, np.maximum(stretch * bounds, [within * (1 + 1e-6), 0])


def _is_outlying(sample: Sample, subset: Subset, group: Group, groups: list[Group]) -> bool:
    """Whether a group is certain, or the fit to all the other rows would flag most of it."""
    if group.evidence > _CERTAIN:
        return True
    others = [each.members for each in groups if each is not group]
    if others:
        subset = fitted(sample, subset.kept | np.any(others, axis=0), subset.axes)
    kept = subset.kept
    limits = squared_limits(subset.distances[:, kept], sample.counts[kept], subset.floor, 0.025)
    is_flagged = np.greater(subset.distances.T, limits).any(axis=1)
    return bool(np.average(is_flagged, weights=sample.counts * group.members) > 0.5)


def _by_size(table: Table, groups: Array) -> Array:
    sizes = to_host(sums_by_label(table.placed(np.maximum(groups, 0)), table.weights))[1:]
    numbers = 1 + np.argsort(np.argsort(-sizes, kind="stable"))
    is_small = sizes < max(_LEAST_GROUP, 3.5 / table.count) * table.n
    return np.array([0, *np.where(is_small, -1, numbers), -1])[groups]


def _unhashed(table: Table, drawn: Subsample, subset: Subset, centred: bool) -> Subset:
    """The subset with its centre at the full width, and the axes that give its scores there."""
    factors = np.zeros((table.n, 1 + len(subset.variances)))
    slopes = np.insert(subset.scores / subset.variances, 0, centred, axis=1)
    factors[drawn.numbers] = subset.shares[:, None] * slopes
    (sums,) = table.reduce(lambda block: (block.transposed_times(factors[block.span]),))
    return subset._replace(center=sums[:, 0], axes=table.field.polar(table.field.fold(sums[:, 1:])))
