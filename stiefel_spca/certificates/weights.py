"""Choosing the ellipsoid of a bound. Any choice gives a true bound, so nothing here can break one.

It is a cutting-plane method. L-BFGS shrinks the ellipsoid around a pool of scores, and a search for
supports then adds the scores that lie farthest outside.
"""

import time

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.certificates.climbing import Peaks, climbed, seed_supports
from stiefel_spca.certificates.ellipsoid import Ellipsoid
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.numerics.rounding import heights
from stiefel_spca.numerics.thresholding import largest

_SOFTNESS = np.geomspace(0.02, 0.0005, 12)  # of the smoothed maximum, from stage to stage
_RENEWALS = 4  # of the pool within one stage, unless it already held all that the search finds
_ADDED = 24  # scores that one renewal adds to a pool
_POOLED = 300  # earlier scores that it keeps
_STEPS = 15  # of L-BFGS between two renewals
# The least s_j, as a share of the best variance. Rounding in the bound grows with its reciprocal.
_LEAST_RADIUS = 1e-6
_INSIDE = 0.8  # s_j starts at this share of the weakest component's variance: L = 0 is stationary


def tuned_ellipsoid(
    field: Field, rows: Array, covariance: Array, counts: Array, point: Array, deadline: float
) -> tuple[Ellipsoid, list[Peaks]]:
    """An ellipsoid of a low bound and, for each distinct count, the supports that decide it.

    The `rows` X have the `covariance` XᴴX, and the `point` is a good one with these `counts`.
    """
    distinct, members = np.unique(counts, return_counts=True)
    classes = range(len(distinct))
    own = [largest(heights(field, point[:, : len(counts)].T), count) for count in distinct]

    def searched(matrix: Array, c: int, earlier: Array) -> Peaks:
        seeds = seed_supports(field, matrix, distinct[c])
        return climbed(field, matrix, np.vstack([earlier, seeds]), deadline)

    def scores(peaks: Peaks) -> Array:
        return peaks.vectors[:_ADDED] @ rows.T

    peaks = [searched(covariance, c, own[c]) for c in classes]
    if len(counts) == 1:  # the sparse eigenvalue of S itself is then exact
        return Ellipsoid(field, 0 * rows @ point, np.ones(1), members), peaks
    pools = [scores(each) for each in peaks]
    widest = np.array([each.values[0] for each in peaks])
    ellipsoid = _first_ellipsoid(field, rows @ point, members, widest)

    least = np.inf
    best = ellipsoid, peaks
    for softness in _SOFTNESS:
        for _ in range(_RENEWALS):
            matrices = (ellipsoid.whitened(rows, covariance, c) for c in classes)
            starts = [np.vstack([peaks[c].supports[:_ADDED], own[c]]) for c in classes]
            peaks = [searched(matrix, c, starts[c]) for c, matrix in enumerate(matrices)]
            farthest = max(each.values[0] for each in peaks)
            if ellipsoid.trace * farthest < least:
                least = ellipsoid.trace * farthest
                best = ellipsoid, peaks
            if time.perf_counter() > deadline:
                return best
            sizes = [ellipsoid.sizes(pools[c], c) for c in classes]
            for c in classes:
                kept = largest(sizes[c], min(len(sizes[c]), _POOLED))
                pools[c] = np.vstack([scores(peaks[c]), pools[c][kept]])
            ellipsoid = _descended(ellipsoid, pools, softness)
            if farthest < (1 + softness) * max(each.max() for each in sizes):
                break
    return best


def _first_ellipsoid(field: Field, scores: Array, members: Array, widest: Array) -> Ellipsoid:
    """An ellipsoid that just holds these k scores. `widest` is each class's best variance."""
    variances, combinations = innovations(field, dagger(scores) @ scores)
    radius = max(_INSIDE * variances.min(), _LEAST_RADIUS)
    excess = np.maximum(1 - radius / (variances + 1e-300), 0)
    axes = scores @ combinations * field.spread(np.sqrt(excess))
    radii = np.maximum(radius * widest / widest.min(), _LEAST_RADIUS)
    return Ellipsoid(field, axes, radii, members)


def _descended(ellipsoid: Ellipsoid, pools: list[Array], softness: float) -> Ellipsoid:
    """An ellipsoid of lower bound, as far as a pool of scores for each class can tell.

    The largest of the log xᴴ(s_c I + LLᴴ)⁻¹x is smoothed over the width `softness`.
    """
    from scipy.optimize import minimize

    field, members = ellipsoid.field, ellipsoid.members
    parts = field.to_parts(ellipsoid.axes)

    def unpacked(unknowns: Array) -> Ellipsoid:
        axes = field.from_parts(unknowns[: parts.size].reshape(parts.shape))
        return Ellipsoid(field, axes, unknowns[parts.size :] ** 2 + _LEAST_RADIUS, members)

    def log_bound(unknowns: Array) -> tuple[float, Array]:
        trial = unpacked(unknowns)
        value, by_axes, by_radii = _log_bound(trial, pools, softness)
        by_parts = field.multiplicity * field.to_parts(by_axes)
        return value, np.append(by_parts, 2 * unknowns[parts.size :] * by_radii)

    roots = np.sqrt(np.maximum(ellipsoid.radii - _LEAST_RADIUS, 0))
    options = {"maxiter": _STEPS}
    found = minimize(
        log_bound, np.append(parts, roots), method="L-BFGS-B", jac=True, options=options
    )
    return unpacked(found.x) if np.isfinite(found.fun) else ellipsoid


def _log_bound(
    ellipsoid: Ellipsoid, pools: list[Array], softness: float
) -> tuple[float, Array, Array]:
    """The logarithm of the smoothed bound, and its gradients in L and in the s_c."""
    field, axes, _, members = ellipsoid
    solutions = [ellipsoid.solved(pool, c) for c, pool in enumerate(pools)]
    sizes = [np.vecdot(*pair).real.clip(1e-300) for pair in zip(pools, solutions, strict=True)]
    peak = max(each.max() for each in sizes)
    weights = [(each / peak) ** (1 / softness) for each in sizes]
    total = sum(each.sum() for each in weights)

    trace = ellipsoid.trace
    by_axes = 2 * axes / (field.multiplicity * trace)
    by_radii = members / trace
    for c, solved in enumerate(solutions):
        shares = weights[c] / (total * sizes[c])
        by_axes -= 2 * solved.T @ (shares[:, None] * (solved @ axes.conj()).conj())
        by_radii[c] -= shares @ np.vecdot(solved, solved).real
    return float(np.log(trace * peak) + softness * np.log(total)), by_axes, by_radii
