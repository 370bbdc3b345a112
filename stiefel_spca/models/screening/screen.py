"""The screening of all the rows, by what a bounded sample of them shows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Block, Layout, Table
from stiefel_spca.data.prepare import recentred, refilled
from stiefel_spca.data.table import Terms
from stiefel_spca.models.screening.concentration import Subset, Verdict, concentrate, subset_of
from stiefel_spca.models.screening.jury import Jury, jury_of
from stiefel_spca.models.screening.outlyingness import outlyingness

_CORE = 0.75


class Screen(NamedTuple):
    """What the screening has settled."""

    everyone: Table  # about the centre of the kept rows
    layout: Layout
    kept: Array  # (n,) bool
    axes: Array  # roughly the principal axes of those kept
    bound: float  # the d² up to which a row was kept

    @property
    def inliers(self) -> Table:
        """The samples with no weight for the other rows, and worth that many fewer."""
        fewer = self.everyone.weighted(self.kept.astype(float))
        if fewer is not self.everyone:
            fewer.count *= float(np.average(self.kept, weights=self.everyone.weights))
        return fewer


def screen(
    samples: Table,
    layout: Layout,
    k: int,
    inlier_fraction: float,
    rng: np.random.Generator,
    *,
    centred: bool,
) -> Screen:
    """Find the rows that agree with the most concentrated `inlier_fraction` of them.

    If the samples are to be `centred`, their centre moves to the mean of those rows; or to a row
    whose copies are the majority, which is thereby fitted exactly.
    """
    field, jury = samples.field, jury_of(samples, k)
    if centred and jury.majority is not None:
        row = samples.rows_at(np.array([jury.majority]))[0]
        return screen(*recentred(samples, layout, row), k, inlier_fraction, rng, centred=False)
    m = int(jury.votes.sum())
    h = min(max(int(inlier_fraction * m + 1e-9), (m + k + 1) // 2), m)
    kept = np.full(len(jury.rows), True)
    if h < m and len(jury.rows) > k + 2:
        # Fewer than h set out, as a tight cluster makes the last of the good rows look bad.
        core = min(max(int(_CORE * h), 3 * (k + 1)), h)
        drawn = np.repeat(jury.rows, jury.votes, axis=0)
        depths = outlyingness(drawn, h, (2 * k + 2) * field.beta, rng)
        kept = depths[np.cumsum(jury.votes) - 1] <= np.sort(depths)[core - 1] * (1 + 1e-9)
    else:
        h = m
    refit = partial(subset_of, field, jury, k, centred, samples.precision)
    verdict = concentrate(refit, jury.votes, kept, h, field.beta, centred)
    if verdict.is_forced and h < m:
        # The densest group is short of h rows, and was filled up with strays. Its equals may all
        # share one subspace, which a start from every row finds.
        wider = concentrate(refit, jury.votes, np.ones_like(kept), h, field.beta, centred)
        if not wider.is_forced and 2 * wider.orthogonal_bound < verdict.orthogonal_bound:
            verdict = wider
    center, axes = verdict.subset.center, verdict.subset.axes
    if jury.is_hashed:
        center, axes = _unhashed(samples, jury, verdict.subset, centred)
    kept, unseen = verdict.subset.kept[jury.seats], jury.seats < 0
    if unseen.any():
        kept[unseen] = _within(samples, layout, center, axes, verdict)[unseen]
    if samples.has_holes:
        table, layout = refilled(samples.weighted(kept.astype(float)), layout)
        table.weights, samples = samples.weights, table
    if centred:
        weights = kept if samples.weights is None else kept * samples.weights
        samples, layout = recentred(
            samples, layout, _sums(samples, weights[:, None] / weights.sum())[:, 0]
        )
    return Screen(samples, layout, kept, axes, verdict.orthogonal_bound)


def _sums(samples: Table, factors: Array) -> Array:
    """Σ x_i f_iᵀ over the real rows, for factors of shape (n, m)."""

    def kernel(block: Block) -> Terms:
        return (block.transposed_times(factors[block.span]),)

    return samples.reduce(kernel)[0]


def _unhashed(samples: Table, jury: Jury, subset: Subset, centred: bool) -> tuple[Array, Array]:
    """The centre of the kept rows at their full width, and the axes that give their scores."""
    field, shares = samples.field, jury.votes * subset.kept / (jury.votes @ subset.kept)
    factors = np.zeros((samples.n, 1 + len(subset.variances)))
    slopes = subset.scores / subset.variances
    factors[jury.numbers] = shares[:, None] * np.column_stack(
        [centred * np.ones(len(shares)), slopes]
    )
    sums = _sums(samples, factors)
    return sums[:, 0], field.polar(field.fold(sums[:, 1:]))


def _within(samples: Table, layout: Layout, center: Array, axes: Array, verdict: Verdict) -> Array:
    """Which rows lie within both bounds."""
    moved = samples.shifted(layout.real_center + center) if center.any() else samples
    project, inverse = moved.refitter(axes), 1 / verdict.subset.variances
    score_bound, orthogonal_bound = verdict.score_bound, verdict.orthogonal_bound

    def kernel(block: Block) -> Array:
        projection = project(block)
        near = np.square(projection.scores) @ inverse <= score_bound
        return near & (projection.squared_distances <= orthogonal_bound)

    return moved.gather(kernel)
