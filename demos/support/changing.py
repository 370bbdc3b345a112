"""Batches whose subspace changes, and some of whose rows are a cluster of outliers."""

from collections.abc import Container

import numpy as np

from support.recovery import Array


def changing_batches(
    seed: int, count: int, change: int, spoiled: Container[int]
) -> list[tuple[Array, Array]]:
    """Batches of 100×40, each with its true axes, which are new ones from batch `change` on.

    The deviations are 6, 4, 2.5 and else 0.5. In a `spoiled` batch, a fifth of the rows are shifted
    by 15 along one direction of the noise.
    """
    rng, batches = np.random.default_rng(seed), []
    axes = np.linalg.qr(rng.normal(size=(40, 40)))[0]
    for i in range(count):
        own = np.arange(3) + 3 * (i >= change)
        deviations = np.full(40, 0.5)
        deviations[own] = 6, 4, 2.5
        X = rng.normal(size=(100, 40)) * deviations @ axes.T
        X[rng.permutation(100)[:20]] += 15 * axes[:, -1] * (i in spoiled)
        batches.append((X, axes[:, own]))
    return batches
