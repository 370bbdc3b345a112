"""Regression problems from samples and from colour images."""

from typing import Any

from stiefel_spca.checks import number
from stiefel_spca.models.fits.elastic_net.gram import gram_of
from stiefel_spca.models.fits.elastic_net.regression_fit import RegressionFit, sparsity_of
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation import Prepared, prepare
from stiefel_spca.preparation.image_table import prepare_images


def elastic_net_pca(
    X: Any,
    k: int,
    *,
    penalty: Summand | None = None,
    center: Any = True,
    ridge: float | None = None,
    scale: Any = False,
    sample_weight: Any = None,
    missing: str = "refuse",
    progress: bool = False,
) -> Problem:
    """Sparse PCA as a regression (Zou, Hastie and Tibshirani, 2006), in any field.

    Minimise mean ‖x_i − ABᴴx_i‖² + λ₂‖B‖² + Σ_j λ₁ⱼ‖b_j‖₁ over AᴴA = I and B. The problem's point
    is A, with B minimised out. The loadings are b_j/‖b_j‖, and are only roughly orthogonal.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix, Dask array or Covariance
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions.
    k : int
        Number of components, from 1 to p.
    penalty : L1 or Cardinality, optional
        `L1` gives λ₁, in the units of X squared. `Cardinality` chooses λ₁ⱼ at each step to leave
        that many non-zeros (of variables that tie, the first); the cost then omits the ℓ1 term and
        need not fall, and pymanopt's methods are refused. None gives the principal axes.
    center : bool or array shaped like one sample
        True subtracts the mean. A `Covariance` is taken as it is.
    ridge : float, optional
        λ₂, in the units of X squared. By default it is pv for wide data, where the rank of S is at
        most p/2. At full rank it is v under `Cardinality` and 10⁻⁶v without it, and in between it
        is interpolated geometrically. Here p counts the columns that vary, and v is their mean
        variance, with none counted as more than 100 times the k-th largest, or than 10⁴ times
        the k-th eigenvalue of S.
    scale, sample_weight
        As for `geometric_pca`. Both penalties then act on the scaled columns.
    missing : {"refuse"}
        This model needs complete rows, so "fit" is refused.
    progress : bool
        Show the stages of building the problem.

    Returns
    -------
    Problem
        A result's `parameters` hold B as "coefficients", λ₁ as "weights", and "ridge".

    References
    ----------
    Zou, H., Hastie, T. and Tibshirani, R. (2006). Sparse principal component analysis. Journal of
    Computational and Graphical Statistics 15, 265-286.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(200, 20, 2, nonzeros=4, seed=0)
    >>> result = spca.solve(spca.elastic_net_pca(X, 2, penalty=spca.Cardinality(4)))
    >>> (result.loadings != 0).sum(axis=0).tolist()
    [4, 4]
    >>> spca.fraction_of_energy(result.loadings, truth) > 0.95
    True
    """
    if isinstance(missing, str) and missing.lower() == "fit":
        raise ValueError(
            "missing='fit' does not suit the regression model, which needs the covariance of "
            "complete rows; use geometric_pca or probabilistic_pca, or the table from their impute"
        )
    data = prepare(
        X,
        k,
        center,
        passes=1000,
        scale=scale,
        sample_weight=sample_weight,
        missing=missing,
        progress=progress,
    )
    return _regression_problem(data, int(k), penalty, ridge)


def quaternion_pca_2d(
    X: Any,
    k: int,
    *,
    penalty: Summand | None = None,
    center: Any = True,
    ridge: float | None = None,
    real_part: bool = False,
    sample_weight: Any = None,
) -> Problem:
    """Two-dimensional quaternion sparse PCA of colour images (2DQSPCA; Xiao and Zhou, 2018).

    This is `elastic_net_pca` over the quaternions. A pixel is Ri + Gj + Bk, and the samples are
    all the columns of all the images, less the mean image. A result has (m, k, 4) loadings V;
    `transform` gives the (h, k, n, 4) features Vᴴ(X − centre), `inverse_transform` gives images
    back, and `distances` has one number per image.

    Parameters
    ----------
    X : array of shape (h, m, n, 3), or a list of h images
        RGB images of m rows and n columns, as integers or floats. Values are not rescaled, so
        later images must be on the same scale.
    k : int
        Number of components, from 1 to m.
    penalty : L1 or Cardinality, optional
        As in `elastic_net_pca`. The paper's weights are these times h·n.
    center : bool or array shaped like one image
        True subtracts the mean image.
    ridge : float, optional
        As in `elastic_net_pca`.
    real_part : bool
        True says that X has shape (h, m, n, 4), with the parts along 1, i, j, k, and is not RGBA.
    sample_weight : array of shape (h,), optional
        One for each image: a weight of 2 is a repeated image, and 0 an absent one.

    Returns
    -------
    Problem

    References
    ----------
    Xiao, X. and Zhou, Y. (2018). Two-dimensional quaternion sparse principle component analysis.
    IEEE International Conference on Acoustics, Speech and Signal Processing, 1528-1532.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> images = np.random.default_rng(0).random((10, 8, 6, 3)).cumsum(axis=1)
    >>> result = spca.solve(spca.quaternion_pca_2d(images, 2, penalty=spca.Cardinality(3)))
    >>> result.loadings.any(axis=2).sum(axis=0).tolist()
    [3, 3]
    >>> result.transform(images).shape
    (10, 2, 6, 4)
    """
    data = prepare_images(X, k, center, real_part, sample_weight=sample_weight)
    return _regression_problem(data, int(k), penalty, ridge)


def with_ridge(problem: Problem, ridge: float) -> Problem:
    """A regression problem under another λ₂, without factorising S again."""
    model, fit = problem._model, problem._model.fit
    assert isinstance(fit, RegressionFit)
    other = RegressionFit(fit.table, fit.k, fit.net.gram, model.penalty, ridge)
    return Problem(Model(other, model.transform, model.penalty, model.starts, model.rows))


def _regression_problem(
    data: Prepared, k: int, penalty: Summand | None, ridge: float | None
) -> Problem:
    table, transform, rows = data
    sparsity_of(penalty, table, k)  # refuses a bad penalty before S is factorised
    given = None if ridge is None else number(ridge, "ridge", zero=True)
    fit = RegressionFit(table, k, gram_of(table, k), penalty, given)
    return Problem(Model(fit, transform, penalty, rows=rows))
