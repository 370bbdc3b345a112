"""Problems from data: the likelihoods."""

from dataclasses import replace
from typing import Any

from stiefel_spca.checks import number
from stiefel_spca.data import Table
from stiefel_spca.data.axes import EXACT, gram_in_products, leading_axes
from stiefel_spca.data.informative import informative
from stiefel_spca.factories.least_squares import expected_passes
from stiefel_spca.models.fits.heteroscedastic import (
    HeteroscedasticFit,
    IncompleteHeteroscedasticFit,
)
from stiefel_spca.models.fits.likelihood.existence import with_directions
from stiefel_spca.models.fits.likelihood.gaussian import GaussianFit
from stiefel_spca.models.fits.likelihood.incomplete import IncompleteFit
from stiefel_spca.models.fits.likelihood.profiled import LikelihoodFit
from stiefel_spca.models.fits.likelihood.student import StudentFit
from stiefel_spca.models.fits.likelihood.variances import Spectrum
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation import prepare

MODELS = ("gaussian", "student", "tyler", "heteroscedastic")


def probabilistic_pca(
    X: Any,
    k: int,
    *,
    penalty: Summand | None = None,
    center: Any = True,
    model: str = "gaussian",
    dof: float = 4,
    noise_variance: float | None = None,
    scale: Any = False,
    sample_weight: Any = None,
    missing: str = "refuse",
    progress: bool = False,
) -> Problem:
    """Maximum-likelihood PCA, with everything but the loadings minimised out.

    With C = U diag(v_j − σ²) Uᴴ + σ²I, v_j ≥ σ², and β = 1, 2, 4 for ℝ, ℂ, ℍ, the fit is

    "gaussian"
        log det C + mean x_iᴴC⁻¹x_i;
    "student"
        log det C + (p + ν/β) mean log(1 + β x_iᴴC⁻¹x_i / ν);
    "tyler"
        log det C + p mean log(x_iᴴC⁻¹x_i), the limit as ν → 0, in which only directions count;
    "heteroscedastic"
        mean of log det C_i + x_iᴴC_i⁻¹x_i, for C_i = σ²(τ_i UUᴴ + I) and textures τ_i ≥ 0.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions. The Gaussian
        model also takes a `Covariance`.
    k : int
        Number of components, from 1 to p. At k = p the weakest component stands for the noise.
    penalty : Penalty, prior or a sum of them, optional
        Its weight has no units.
    center : bool or array shaped like one sample
        True subtracts the mean, or for Student's and Tyler's models the spatial median.
    model : {"gaussian", "student", "tyler", "heteroscedastic"}
    dof : float
        ν, the degrees of freedom of the Student model; fewer make it more robust.
    noise_variance : float, optional
        Fixes σ². By default it is estimated with the v_j; the heteroscedastic model takes the
        mean of the p − k smallest eigenvalues of S. In Tyler's model it only fixes the free factor.
    scale, sample_weight
        As for `geometric_pca`. Student's and Tyler's models are robust, and scale as `huber_pca`.
    missing : {"refuse", "fit"}
        With "fit", each row counts with the likelihood of the cells that it has: x_i, C and p above
        are cut down to those. The centre is estimated beforehand, and the fit has no Hessian.
    progress : bool
        Show the stages of building the problem.

    Returns
    -------
    Problem
        Its results have in `parameters`: `noise_variance`; `variances`, of shape (k,), or for the
        heteroscedastic model `textures`, of shape (n,); and, unless Gaussian, `sample_weights`.

    Raises
    ------
    ValueError
        If Tyler's model has no maximum, as when a share 1/p of the rows are copies of one. Rows
        that differ but lie in one small subspace may be found only by `solve`.

    Warns
    -----
    UserWarning
        When σ² is found at its floor, 1e-10 of the weakest feature's variance. The likelihood is
        unbounded for data of rank k or less, and the Student one for data much wider than tall.

    References
    ----------
    Tipping, M. E. and Bishop, C. M. (1999). Probabilistic principal component analysis. Journal of
    the Royal Statistical Society, Series B 61, 611-622.

    Tyler, D. E. (1987). A distribution-free M-estimator of multivariate scatter. Annals of
    Statistics 15, 234-251.

    Collas, A., Bouchard, F., Breloy, A., Ginolhac, G., Ren, C. and Ovarlez, J.-P. (2021).
    Probabilistic PCA from heteroscedastic signals: geometric framework and application to
    clustering. IEEE Transactions on Signal Processing 69, 6546-6560.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(500, 10, 2, snr=20, seed=0)
    >>> result = spca.solve(spca.probabilistic_pca(X, 2))
    >>> round(result.parameters["noise_variance"], 1)
    1.0
    >>> result.parameters["variances"].shape
    (2,)
    """
    name = model.lower() if isinstance(model, str) else None
    if name not in MODELS:
        raise ValueError(f"model={model!r} is unknown; use one of {', '.join(map(repr, MODELS))}")
    dof = number(dof, "dof")
    given = None if noise_variance is None else number(noise_variance, "noise_variance")
    passes = expected_passes(penalty) if name == "gaussian" else None
    robust = name in ("student", "tyler")
    options = {"scale": scale, "sample_weight": sample_weight, "missing": missing}
    table, transform, rows = prepare(
        X, k, center, progress=progress, robust=robust, passes=passes, **options
    )
    k = int(k)
    typical = informative(table).typical if robust else table.total_variance()
    spectrum = Spectrum.of(table, k, typical, given)
    if name == "tyler":
        table = with_directions(table)
        dof = 0.0
        spectrum = replace(spectrum, given=given or typical / table.p, is_scale_free=True)
    likelihood = _likelihood(table, spectrum, dof if robust else None)
    starts = {}
    if isinstance(likelihood, StudentFit) and likelihood.axes is not None:
        starts["likeliest"] = likelihood.axes
    if name != "heteroscedastic":
        return Problem(Model(likelihood, transform, penalty, starts, table if robust else rows))

    if given is None:
        starts["pca"] = leading_axes(table, k, EXACT).vectors
        variances = likelihood.estimate(starts["pca"]).variances
        spectrum.warn_if_floored(variances)
        given = float(variances[-1])
    kind = IncompleteHeteroscedasticFit if table.has_missing else HeteroscedasticFit
    return Problem(Model(kind(table, k, given), transform, penalty, starts, rows))


def _likelihood(table: Table, spectrum: Spectrum, dof: float | None) -> LikelihoodFit:
    if table.has_missing:
        return IncompleteFit(table, spectrum, dof)
    if dof is None:
        return GaussianFit(table, spectrum)
    is_narrow = (
        table.n > table.p and not table.is_sparse and gram_in_products(table, spectrum.k) < 2
    )
    return StudentFit(table, spectrum, dof, by_scatter=is_narrow)
