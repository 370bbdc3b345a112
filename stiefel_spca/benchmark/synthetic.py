"""Samples from the spiked model, with outliers, and how well an estimate recovers its loadings."""

from numbers import Real

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from stiefel_spca.algebra import Array, Field, dagger, field_named, field_of, norm
from stiefel_spca.checks import generator, whole_number


def spiked_data(
    n: int,
    p: int,
    k: int,
    *,
    snr: float = 10,
    outliers: float = 0.0,
    onr: float = 10,
    nonzeros: int | None = None,
    field: str = "real",
    seed: int | np.random.Generator | None = None,
) -> tuple[Array, Array]:
    """Draw samples around a random k-dimensional subspace.

    Inliers follow N(0, snr·UUᴴ + I) and outliers N(0, onr·(I − UUᴴ) + I). Complex and quaternion
    entries are circular, and the noise has unit total variance per entry.

    Parameters
    ----------
    n, p, k : int
        Samples, features and components, with k <= p.
    snr, onr : float
        Signal-to-noise and outlier-to-noise ratios; linear, not in decibels.
    outliers : float
        The share of outliers, from 0 to 1. They are the last round(outliers·n) rows.
    nonzeros : int, optional
        Non-zeros in each column of U. The supports are then random and disjoint, and the entries
        have modulus 1/√nonzeros and random phases. By default U is uniform on the manifold.
    field : {"real", "complex", "quaternion"}
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    X : array of shape (n, p), or (n, p, 4) for quaternions
    truth : array of shape (p, k), or (p, k, 4) for quaternions
        The orthonormal loadings U.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(50, 20, 3, nonzeros=4, field="complex", seed=0)
    >>> X.shape, (truth != 0).sum(axis=0).tolist()
    ((50, 20), [4, 4, 4])
    """
    numbers = field_named(field)
    _check_sizes(n, p, k, nonzeros)
    _check_levels(snr, onr, outliers)
    rng = generator(seed)
    if nonzeros is None:
        # Drawn from `rng` itself, the truth would be the random start that has the same seed.
        own = np.random.default_rng(rng.integers(2**63))
        truth = numbers.polar(numbers.gaussian(own, p, k))
    else:
        truth = _sparse_loadings(numbers, rng, p, k, nonzeros)

    # White noise, stretched along the subspace for inliers and across it for outliers.
    basis = numbers.embed(truth)
    inlier = np.arange(n)[:, None] < n - round(outliers * n)
    along = np.where(inlier, (1 + snr) ** 0.5, 1) / numbers.beta**0.5
    across = np.where(inlier, 1, (1 + onr) ** 0.5) / numbers.beta**0.5
    samples = rng.standard_normal((n, p * numbers.beta))
    scores = samples @ basis
    samples *= across
    samples += (scores * (along - across)) @ basis.T
    return numbers.parts_to_loadings(samples.reshape(n, p, -1)), numbers.to_loadings(truth)


def _sparse_loadings(
    field: Field, rng: np.random.Generator, p: int, k: int, nonzeros: int
) -> Array:
    phases = rng.standard_normal((k * nonzeros, field.beta))
    phases /= np.linalg.norm(phases, axis=1, keepdims=True)
    parts = np.zeros((p, k, field.beta))
    rows = rng.permutation(p)[: k * nonzeros]
    parts[rows, np.repeat(np.arange(k), nonzeros)] = phases / nonzeros**0.5
    return field.from_parts(parts)


def _check_sizes(n: int, p: int, k: int, nonzeros: int | None) -> None:
    sizes = {"n": n, "p": p, "k": k, "nonzeros": 1 if nonzeros is None else nonzeros}
    for name, size in sizes.items():
        whole_number(size, name)
    if k > p:
        raise ValueError(f"k={k} exceeds the p={p} features; ask for at most {p} components")
    if k * sizes["nonzeros"] > p:
        raise ValueError(
            f"nonzeros={nonzeros} is too many for {k} disjoint supports among p={p} features; "
            f"use at most {p // k}"
        )


def _check_levels(snr: float, onr: float, outliers: float) -> None:
    for name, ratio in {"snr": snr, "onr": onr}.items():
        if not (isinstance(ratio, Real) and 0 <= ratio < np.inf):
            raise ValueError(
                f"{name}={ratio!r} must be finite and not negative; for decibels pass 10**(dB/10)"
            )
    if not (isinstance(outliers, Real) and 0 <= outliers <= 1):
        raise ValueError(f"outliers={outliers!r} must be a share from 0 to 1; for 10% pass 0.1")


def fraction_of_energy(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The share of the true subspace that the estimate's span captures: ‖UᴴÛ‖²_F / k.

    U and Û are orthonormal bases of the two spans and k is the dimension of U, so the result is 1
    when the estimate contains the truth, 0 when it is orthogonal to it, and does not depend on the
    order, phases or lengths of the columns.

    Parameters
    ----------
    estimate, truth : arrays of shape (p, k), or (p, k, 4) for quaternions
        Loadings in columns. They need not be orthonormal, nor equally many.

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> axes = np.eye(3)
    >>> spca.fraction_of_energy(axes[:, [0, 1]], axes[:, [1, 2]])  # one direction of the two
    0.5
    """
    estimated, true = _checked(estimate, "estimate"), _checked(truth, "truth")
    if estimated.ndim != true.ndim or len(estimated) != len(true):
        raise ValueError(
            f"estimate has shape {estimated.shape} but truth has {true.shape}; both need the same "
            "features in rows, so pass result.loadings, or the transpose of components_"
        )
    if not true.any():
        raise ValueError("truth is all zero, so it spans no subspace; pass the true loadings")
    basis = _basis(true)
    return min(norm(dagger(basis) @ _basis(estimated)) ** 2 / basis.shape[1], 1.0)


def _basis(loadings: Array) -> Array:
    return scipy.linalg.orth(field_of(loadings).to_matrix(loadings))


def _checked(loadings: ArrayLike, name: str) -> Array:
    array = np.asarray(loadings)
    if array.ndim < 2 or array.shape[2:] not in ((), (4,)) or array.dtype.kind not in "biufc":
        raise ValueError(
            f"{name} has shape {array.shape} and dtype {array.dtype}; pass loadings such as "
            "result.loadings, of shape (p, k), or (p, k, 4) for quaternions"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity; pass finite loadings")
    return array
