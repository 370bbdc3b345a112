"""Smooth spectra, and the maps that take differences along them or across an image."""

from typing import Any

import numpy as np
from scipy import sparse

from support.recovery import Array


def differences(p: int, order: int = 1) -> Any:
    """The (p − order, p) sparse matrix of differences of that order."""
    A = sparse.eye_array(p, format="csr")
    for _ in range(order):
        A = A[1:] - A[:-1]
    return A


def pixel_differences(side: int) -> Any:
    """Those across and those down a square image whose rows lie end to end."""
    same, steps = sparse.eye_array(side), differences(side)
    return sparse.vstack([sparse.kron(same, steps), sparse.kron(steps, same)], format="csr")


def with_unit_variance(X: Array) -> Array:
    """X in the units in which its total variance is 1, so that weights can be compared."""
    return X / X.var(axis=0).sum() ** 0.5


def mixed_peaks(p: int, seed: int = 0, n: int = 40) -> Array:
    """Mixtures of six smooth peaks whose amounts fall steeply, on p wavelengths."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, p)
    peaks = np.exp(-(((grid - rng.uniform(0, 1, (6, 1))) / rng.uniform(0.03, 0.15, (6, 1))) ** 2))
    amounts = rng.standard_normal((n, 6)) * 0.4 ** np.arange(6)
    return with_unit_variance(amounts @ peaks + 1e-3 * rng.standard_normal((n, p)))
