"""Problems whose cost is a norm of the scores Uᴴx."""

from typing import Any

import numpy as np

from stiefel_spca.devices import to_host
from stiefel_spca.models.fits.absolute import AbsoluteFit
from stiefel_spca.models.fits.quadratic import ZeroFit
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import L1, L21, Summand
from stiefel_spca.models.penalties.mapped import Mapped
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation import prepare
from stiefel_spca.preparation.inputs import checked_input


def orthogonal_dictionary(X: Any, k: int) -> Problem:
    """Dictionary learning: minimise mean ‖Uᴴx_i‖₁, for atoms in which the samples are sparse.

    With k = p the atoms are a basis. With fewer they are the directions that the samples use least,
    so the data should be of like variance in all directions. X is not centred.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions.
    k : int
        Number of atoms, from 1 to p.

    Returns
    -------
    Problem
        Its default start is random with a fixed seed. ``result.transform(X)`` is the code, and
        ``result.mapped(X)`` is that of real X with exact zeros.

    References
    ----------
    Bai, Y., Jiang, Q. and Sun, J. (2019). Subgradient descent learns orthogonal dictionaries.
    International Conference on Learning Representations.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X = spca.random_dictionary(5, 400, density=0.2).instance["matrix"]
    >>> code = spca.solve(spca.orthogonal_dictionary(X, 5)).mapped(X)
    >>> round(float((code != 0).mean()), 1)
    0.2
    """
    return _of_scores(X, k, L1)


def dual_pca(X: Any, k: int) -> Problem:
    """Dual principal component pursuit: minimise mean ‖Uᴴx_i‖/‖x_i‖ over the k normals U.

    The inliers lie in the subspace that is orthogonal to U. This suits a subspace of nearly all the
    dimensions, such as a plane in a point cloud, and outliers that scatter in all directions. X is
    not centred. For a subspace that misses the origin, centre and whiten X, and then give it a
    column of ones; the manual's page on linear maps shows how.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions. A row of zeros
        costs nothing.
    k : int
        Number of normals, from 1 to p.

    Returns
    -------
    Problem
        Its default start is random with a fixed seed. The norm of a row of ``result.transform(X)``
        is that sample's distance from the subspace.

    References
    ----------
    Tsakiris, M. C. and Vidal, R. (2018). Dual principal component pursuit. Journal of Machine
    Learning Research 19(18), 1-50.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X = spca.random_dpcp(10, 2, inliers=100, outliers=150).instance["matrix"]
    >>> int((~spca.solve(spca.dual_pca(X, 2)).mapped(X).any(axis=1)).sum())
    100
    """
    return _of_scores(X, k, L21)


def l1_pca(
    X: Any,
    k: int,
    *,
    penalty: Summand | None = None,
    center: Any = True,
    scale: Any = False,
    sample_weight: Any = None,
) -> Problem:
    """ℓ1-PCA: minimise −mean ‖Uᴴx_i‖₁ + penalty(U).

    A sample's pull grows with its length, and not with the square of it. The cost has many local
    minima, so the default start is the best of several short searches.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions.
    k : int
        Number of components, from 1 to p.
    penalty : Penalty, prior or a sum of them, optional
        Its weight is in the units of X.
    center, scale, sample_weight
        As for `huber_pca`.

    Returns
    -------
    Problem

    References
    ----------
    Kwak, N. (2008). Principal component analysis based on L1-norm maximization. IEEE Transactions
    on Pattern Analysis and Machine Intelligence 30, 1672-1680.

    Markopoulos, P. P., Kundu, S., Chamadia, S. and Pados, D. A. (2017). Efficient L1-norm
    principal-component analysis via bit flipping. IEEE Transactions on Signal Processing 65,
    4252-4264.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(300, 10, 2, seed=0)
    >>> spca.fraction_of_energy(spca.solve(spca.l1_pca(X, 2)).loadings, truth) > 0.95
    True
    """
    data = prepare(X, k, center, robust=True, scale=scale, sample_weight=sample_weight)
    return Problem(Model(AbsoluteFit(data.table, int(k)), data.transform, penalty, rows=data.rows))


def _of_scores(X: Any, k: int, kind: type[L1]) -> Problem:
    """The mean norm of the scores; under ℓ2,1, of samples that are scaled to unit length."""
    given = checked_input(X, k, False, False, None, "refuse")
    table = given.table.in_double().shifted(None, keep=True)
    factors = None
    if kind is L21:
        lengths = np.sqrt(to_host(table.squared_norms()))[:, None]
        factors = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    penalty = Mapped(kind(1 / table.n), None, table, scores=True, factors=factors)
    return Problem(Model(ZeroFit(table.field, table.p, given.k), given.transform, penalty))
