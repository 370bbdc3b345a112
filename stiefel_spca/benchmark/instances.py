"""The families on which papers test solvers for nonsmooth costs on the Stiefel manifold."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.checks import Seed, generator, named, share, whole_number
from stiefel_spca.factories.costs import checked_shape, problem_without_data
from stiefel_spca.models.fits.base import Fit
from stiefel_spca.models.fits.quadratic import (
    Hermitian,
    NegativeGram,
    QuadraticFit,
    Sparse,
    ZeroFit,
)
from stiefel_spca.models.penalties import L1, L21, Summand
from stiefel_spca.models.problem import Problem

_RING, _ROWS = 50, 50  # the ring's length, and the rows of the random matrix
_NORMS = {"l21": L21, "l1": L1}


def compressed_modes(p: int, k: int, weight: float, seed: Seed = None) -> Problem:
    """Localised states of a free electron on a ring: minimise tr(UᵀHU) + weight · Σ|U_ij|.

    H = (2I − S − Sᵀ) / 2h² is −½ d²/dx² on a ring of length 50, with S the cyclic shift and
    h = 50/p. The cost is the F that papers tabulate, and H is ``instance["matrix"]``.

    Parameters
    ----------
    p, k : int
        Points of the grid, and modes; U has shape (p, k).
    weight : float
    seed : int or numpy.random.Generator, optional
        Draws the default start, which is all that varies between instances.

    References
    ----------
    Ozoliņš, V., Lai, R., Caflisch, R. and Osher, S. (2013). Compressed modes for variational
    problems in mathematics and physics. Proceedings of the National Academy of Sciences 110,
    18368–18373.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> round(spca.solve(spca.compressed_modes(128, 1, 0.15)).cost, 3)
    0.651
    """
    from scipy.sparse import eye_array

    p, k = checked_shape(p, k)
    shift = eye_array(p, k=1) + eye_array(p, k=1 - p)
    kinetic = (2 * eye_array(p) - shift - shift.T) / (2 * (_RING / p) ** 2)
    return _instance(Sparse(kinetic.tocsr()), p, k, weight, _source(seed))


def random_sparse_pca(p: int, k: int, weight: float, seed: Seed = None) -> Problem:
    """Sparse PCA of noise: minimise −‖AU‖² + weight · Σ|U_ij|.

    A is (50, p) and standard normal, with its columns then centred and scaled to unit length. The
    cost is the F that papers tabulate, and A is ``instance["matrix"]``.

    Parameters
    ----------
    p, k : int
        Variables and components; U has shape (p, k).
    weight : float
    seed : int or numpy.random.Generator, optional
        Draws A, and the default start.

    References
    ----------
    Chen, S., Ma, S., So, A. M.-C. and Zhang, T. (2020). Proximal gradient method for nonsmooth
    optimization over the Stiefel manifold. SIAM Journal on Optimization 30, 210–239.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> result = spca.solve(spca.random_sparse_pca(100, 2, 0.8, seed=1))
    >>> result.converged, bool((result.loadings == 0).mean() > 0.5)
    (True, True)
    """
    p, k = checked_shape(p, k)
    rng = _source(seed)
    table = rng.standard_normal((_ROWS, p))
    table -= table.mean(axis=0)
    return _instance(NegativeGram(table / np.linalg.norm(table, axis=0)), p, k, weight, rng)


def random_dictionary(p: int, n: int, density: float = 0.3, seed: Seed = None) -> Problem:
    """Orthogonal dictionary learning: minimise Σ|YU| over square U, for Y = CQᵀ.

    Q is a random orthogonal matrix, and each entry of the (n, p) code C is standard normal with
    probability `density`, and else zero. With enough rows the minima are Q, up to the order and the
    signs of its columns. Y is ``instance["matrix"]``, and Q is ``instance["truth"]``.

    Parameters
    ----------
    p, n : int
        Atoms and samples. Li et al. take n = 10 p^1.5.
    density : float
    seed : int or numpy.random.Generator, optional
        Draws Y, and the default start.

    References
    ----------
    Li, X., Chen, S., Deng, Z., Qu, Q., Zhu, Z. and So, A. M.-C. (2021). Weakly convex optimization
    over Stiefel manifold using Riemannian subgradient-type methods. SIAM Journal on Optimization
    31, 1605–1634.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> problem = spca.random_dictionary(5, 200)
    >>> overlaps = spca.solve(problem).loadings.T @ problem.instance["truth"]
    >>> abs(overlaps).max(axis=1).round(8).tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0]
    """
    p, n = whole_number(p, "p"), whole_number(n, "n")
    rng = _source(seed)
    code = (rng.random((n, p)) < share(density, "density")) * rng.standard_normal((n, p))
    # Q is drawn second, or it would equal the random start of the same seed.
    truth = REAL.polar(rng.standard_normal((p, p)))
    return _planted(L1, code @ truth.T, truth, rng)


def random_dpcp(
    p: int, k: int, inliers: int, outliers: int, norm: str = "l21", seed: Seed = None
) -> Problem:
    """Dual principal component pursuit: minimise Σ_i ‖Uᵀy_i‖ over the k normals U of a subspace.

    The inliers are uniform on the unit sphere of a random subspace of p − k dimensions, and the
    outliers on the whole sphere. They are the rows of ``instance["matrix"]``, inliers first, and
    ``instance["truth"]`` is a (p, k) basis of the normals.

    Parameters
    ----------
    p, k : int
        U has shape (p, k), with k < p.
    inliers, outliers : int
    norm : {"l21", "l1"}
        The Euclidean norm of each Uᵀy_i, or its ℓ1 norm as Li, Ma and Srivastava (2022) take it.
    seed : int or numpy.random.Generator, optional
        Draws the samples, and the default start.

    References
    ----------
    Tsakiris, M. C. and Vidal, R. (2018). Dual principal component pursuit. Journal of Machine
    Learning Research 19(18), 1-50.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> problem = spca.random_dpcp(10, 2, inliers=100, outliers=100)
    >>> round(spca.fraction_of_energy(spca.solve(problem).loadings, problem.instance["truth"]), 12)
    1.0
    """
    p, k = checked_shape(p, k)
    rng = _source(seed)
    kind = named(_NORMS, norm, "norm")
    if k == p:
        raise ValueError(f"k={k} normals leave no subspace for the inliers; pass k < p")
    basis = REAL.polar(rng.standard_normal((p, p)))
    within = rng.standard_normal((whole_number(inliers, "inliers"), p - k)) @ basis[:, k:].T
    rows = np.r_[within, rng.standard_normal((whole_number(outliers, "outliers", 0), p))]
    return _planted(kind, rows / np.linalg.norm(rows, axis=1, keepdims=True), basis[:, :k], rng)


def _source(seed: Seed) -> np.random.Generator:
    return generator(0 if seed is None else seed)


def _instance(H: Hermitian, p: int, k: int, weight: float, rng: np.random.Generator) -> Problem:
    return _started(QuadraticFit(H, REAL, p, k), L1(weight), rng, matrix=H.matrix.copy())


def _planted(kind: type[L1], rows: Array, truth: Array, rng: np.random.Generator) -> Problem:
    fit = ZeroFit(REAL, *truth.shape)
    return _started(fit, kind(1).of(rows), rng, matrix=rows.copy(), truth=truth)


def _started(fit: Fit, penalty: Summand, rng: np.random.Generator, **instance: Any) -> Problem:
    fit.default_start = REAL.polar(REAL.gaussian(rng, fit.p, fit.k))  # type: ignore[assignment]
    return Problem(problem_without_data(fit, penalty)._model, instance)
