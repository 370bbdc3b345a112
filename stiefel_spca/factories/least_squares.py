"""The least-squares problem."""

from typing import Any

from stiefel_spca.models.fits.distance import GeometricFit
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation import prepare
from stiefel_spca.preparation.inputs import UNSCALED


def geometric_pca(
    X: Any,
    k: int,
    *,
    penalty: Summand | None = None,
    center: Any = True,
    scale: Any = UNSCALED,
    sample_weight: Any = None,
    missing: str = "refuse",
    progress: bool = False,
    categories: Any = False,
) -> Problem:
    """Least-squares PCA: minimise mean d_i² + penalty(U), with d_i² = ‖x_i‖² − ‖Uᴴx_i‖².

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix, Dask array or Covariance
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions. It is never
        changed, but may be read again while solving, so do not change it either.
    k : int
        Number of components, from 1 to p.
    penalty : Penalty, prior or a sum of them, optional
        Its weight is in the units of X squared.
    center : bool or array shaped like one sample
        True subtracts the mean. A `Covariance` is taken as it is.
    scale : bool or array of shape (p,)
        What each column is divided by. True takes its standard deviation; the robust fits take
        one that outliers do not inflate. A constant column keeps a loading of zero. Loadings,
        distances and penalties refer to the scaled columns, while `center`, `transform`,
        `inverse_transform` and `impute` use the units of X.
    sample_weight : array of shape (n,), optional
        A weight of 2 is a repeated row, and 0 an absent one. Where a formula needs the number of
        samples, it is Σw for whole numbers and (Σw)²/Σw² otherwise.
    missing : {"refuse", "fit"}
        "fit" leaves NaN, masked and null cells out: d_i is then the distance over the cells that
        are present. The result scores incomplete rows, and its `impute` fills them.
    progress : bool
        Show the stages of building the problem.
    categories : bool or list of columns
        Fit categorical columns too: with True, those of text, truth values or a categorical dtype.
        A level of share q becomes its centred indicator over √q, with a loading named
        "column=level", and an ordered categorical counts by its ranks. The numbers are standardised
        unless ``scale=False`` is passed. This is the factor analysis of mixed data (Pagès, 2004).
        Missing cells are filled before the fit. `Cardinality`, `L21` and `GroupL1` keep or drop
        whole variables, and `outliers` judges a row by its numbers and ranks alone.

    Returns
    -------
    Problem

    References
    ----------
    Pearson, K. (1901). On lines and planes of closest fit to systems of points in space.
    Philosophical Magazine 2, 559-572.

    Pagès, J. (2004). Analyse factorielle de données mixtes. Revue de Statistique Appliquée 52(4),
    93-111.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 6, 2, seed=0)
    >>> result = spca.solve(spca.geometric_pca(X * [1, 10, 100, 1, 1, 1], 2, scale=True))
    >>> result.loadings.shape
    (6, 2)
    """
    options: dict[str, Any] = {"scale": scale, "sample_weight": sample_weight, "missing": missing}
    options |= {"categories": categories, "passes": expected_passes(penalty)}
    table, transform, rows = prepare(X, k, center, progress=progress, **options)
    return Problem(Model(GeometricFit(table, int(k)), transform, penalty, rows=rows))


def expected_passes(penalty: Summand | None) -> int:
    """About how many passes a fit to S takes, on a table without a wide gap in its spectrum."""
    return 6 if penalty is None else 30
