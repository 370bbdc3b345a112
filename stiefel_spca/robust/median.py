"""The spatial median: the point with the least mean distance to the samples."""

from functools import partial
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.checks import warn
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.subsample import stratified_counts, subsample
from stiefel_spca.data.table import Table, Terms
from stiefel_spca.devices import in_double, joined, to_host
from stiefel_spca.numerics.anderson import Mixer

_MOST_STEPS = 200
_MEMORY, _PILOT_ROWS = 4, 15
_SAMPLE_TEST_EVERY = 6
_FEW_ROWS, _FEW_SHARE = 15, 0.25  # a median that depends on fewer rows than both is unreliable


class _Step(NamedTuple):
    center: Array
    move: Array  # Weiszfeld's step from the centre; zero at the median
    total_distance: float
    typical_distance: float
    nearest: int  # the number of the row that is nearest to the centre
    carriers: float  # the effective number of rows in the step's weighted mean


def spatial_median(table: Table, mean: Array) -> Array:
    """Weiszfeld's iteration as corrected by Vardi and Zhang (2000), with Anderson mixing.

    The correction keeps it defined when the centre falls on a sample. Each column must settle on
    its own scale, or one of high variance would end the iteration for all.
    """
    tolerance = max(1e-8, 10 * table.precision)
    middle, spreads = _pilot(table)
    start = mean if norm(mean - middle) <= 10 * norm(spreads) else middle
    # Rows are measured from an origin near enough that their distances keep their digits.
    far = norm(start) > 10 * norm(spreads) or (np.abs(start) > 100 * spreads)[spreads > 0].any()
    origin = start if far else np.zeros_like(start)
    shifted = table.shifted(origin, keep=table.is_local) if far else table
    weiszfeld = partial(_weiszfeld, shifted, origin)
    reach = np.where(spreads > 0, 10 * table.width**0.5 * spreads, np.inf)
    step = weiszfeld(start)
    mixer = Mixer(_MEMORY, mean, growth=np.inf, longest_pause=0)
    size = 0.0
    for count in range(1, _MOST_STEPS):
        units = tolerance * np.minimum(step.typical_distance, reach) + 2**-51 * np.abs(step.center)
        previous, size = size, norm(step.move / units) if step.move.any() else 0.0
        # One more move follows the loop, and shrinks the error by about the rate so far.
        if size <= 1 or (size <= 1e3 and size**2 <= previous / 3):
            break
        if count % _SAMPLE_TEST_EVERY == 0:
            # A median that is itself a sample is only ever approached, so it is tried outright.
            there = weiszfeld(table.shifted(None).rows_at(np.array([step.nearest]))[0])
            if not there.move.any():
                step = there
                break
        cost = step.total_distance * (1 - tolerance) ** count  # ignores rises within rounding
        residual = step.move / np.minimum(reach, norm(spreads) or 1.0)
        step = weiszfeld(mixer.mix(step.center + step.move, residual, cost))
    is_graded = spreads.max() > 100 * spreads[spreads > 0].min(initial=np.inf)
    if step.carriers < min(_FEW_ROWS, _FEW_SHARE * table.count) and is_graded:
        warn(
            "one direction of X is so much wider than the others that the spatial median rests on "
            "a few rows, and is a poor centre for the other columns; pass scale=True or a center, "
            "or use robust_pca with its default loss"
        )
    return step.center + step.move


def _pilot(table: Table) -> tuple[Array, Array]:
    """From a few rows, each column's median, and half the range of its quartiles or else of all."""
    drawn = subsample(table, _PILOT_ROWS)
    counts = stratified_counts(drawn.weights, _PILOT_ROWS)
    ordered = np.sort(np.repeat(drawn.rows(table), counts, axis=0), axis=0)
    spreads = ordered[-1 - _PILOT_ROWS // 4] - ordered[_PILOT_ROWS // 4]
    return ordered[_PILOT_ROWS // 2], np.where(spreads > 0, spreads, ordered[-1] - ordered[0]) / 2


def _weiszfeld(table: Table, origin: Array, center: Array) -> _Step:
    """One step, by two products with rows that have `origin` taken off."""
    offset, dtype, all_masses = center - origin, table.dtype, table._weights

    def kernel(block: Block) -> Terms:
        xp, masses = block.xp, block.own(all_masses)
        distances = xp.sqrt(block.squared_distances_from(offset, dtype))
        inverses = 1 / xp.where(distances > 0, distances, np.inf)
        weights = masses * inverses
        candidates = xp.where(masses > 0, distances, np.inf)
        row = xp.argmin(candidates, keepdims=True)
        pull = block.transposed_times(weights[:, None])[:, 0]
        sums = weights, masses * in_double(distances == 0), masses * distances, weights * inverses
        return pull, xp.sum(xp.stack(sums), axis=1), [candidates[row]], [row + block.span.start]

    drift, (weight, coincident, total, squared_weight), least, rows = table.reduce(kernel)
    drift = drift - weight * offset
    nearest = int(to_host(joined(rows))[to_host(joined(least)).argmin()])
    copies = table.count / table.n  # of a row whose weight is 1
    if norm(drift) <= coincident:
        return _Step(center, np.zeros_like(center), total, 0.0, nearest, coincident * copies)
    move = (1 - coincident / norm(drift)) * drift / weight
    carriers = copies * weight**2 / squared_weight
    return _Step(center, move, total, (table.n - coincident) / weight, nearest, carriers)
