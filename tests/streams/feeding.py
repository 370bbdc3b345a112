"""What the tests of streams share."""

import numpy as np
from scipy.linalg import subspace_angles

import stiefel_spca as spca


def fed(batches, k=2, **options):
    stream = spca.Stream(k, **options)
    for batch in batches:
        stream.update(batch)
    return stream


def degrees(found, truth):
    return np.degrees(subspace_angles(found, truth).max())


def late_factor(seed=0, p=8):
    """600 rows with two weak factors, and from row 150 on a strong one in columns 5 to 7."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 0.5, (600, p))
    X[:, :3] += rng.normal(0, 1.5, (600, 1))
    X[:, 3:5] += rng.normal(0, 1, (600, 1))
    X[150:, 5:8] += rng.normal(0, 3, (450, 1))
    return X
