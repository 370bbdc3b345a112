"""The robust problems."""

from numbers import Real
from typing import Any

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Seed, flag, generator
from stiefel_spca.factories.least_squares import expected_passes
from stiefel_spca.models.fits.base import Fit
from stiefel_spca.models.fits.distance import RobustFit
from stiefel_spca.models.fits.threshold import ThresholdFit, TrimmedFit, guarded_fit
from stiefel_spca.models.losses import Huber, Loss, ThresholdLoss, Truncated
from stiefel_spca.models.losses.validation import require_loss
from stiefel_spca.models.model import Model, snapshot
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.models.starts import spherical_start
from stiefel_spca.preparation import Prepared, prepare
from stiefel_spca.preparation.inputs import UNSCALED, Input, checked_input
from stiefel_spca.preparation.steps import centred, classified, filled, scaled, screened
from stiefel_spca.progress import stages

# The default fraction. It is compared by identity, so that a 0.5 which the user passes is refused
# where it would have no effect.
_HALF = 0.5


def huber_pca(
    X: Any,
    k: int,
    *,
    penalty: Summand | None = None,
    center: Any = True,
    squared_threshold: float | None = None,
    scale: Any = UNSCALED,
    sample_weight: Any = None,
    missing: str = "refuse",
    progress: bool = False,
    categories: Any = False,
) -> Problem:
    """Robust PCA: minimise mean ρ(d_i²) + penalty(U) for Huber's loss.

    ρ(t) = t/√T for t ≤ T, and 2√t − √T beyond; d_i is the distance of sample i from the subspace.

    This is the published estimator. It withstands a few outliers that scatter in all directions.
    It does not withstand outliers that share a direction, even a tenth of the rows: their pull
    grows with their distance, so they take a component for themselves. Use `robust_pca` for those.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions.
    k : int
        Number of components, from 1 to p.
    penalty : Penalty, prior or a sum of them, optional
        Its weight is in the units of X.
    center : bool or array shaped like one sample
        True subtracts the spatial median.
    squared_threshold : float, optional
        T. By default (median + 3 · 1.4826 · MAD)³ of the cube roots of the d_i² at spherical
        PCA, which leaves inliers their full weight.
    scale, sample_weight, missing
        As for `geometric_pca`; ``scale=True`` divides by the median absolute deviation, raised
        where ties or skew would leave it too small.
    progress : bool
        Show the stages of building the problem.
    categories : bool or list of columns
        As for `geometric_pca`.

    Returns
    -------
    Problem

    References
    ----------
    Ding, C., Zhou, D., He, X. and Zha, H. (2006). R1-PCA: rotational invariant L1-norm principal
    component analysis for robust subspace factorization. Proceedings of the 23rd International
    Conference on Machine Learning, 281-288.

    Breloy, A., Kumar, S., Sun, Y. and Palomar, D. P. (2021). Majorization-minimization on the
    Stiefel manifold with application to robust sparse PCA. IEEE Transactions on Signal Processing
    69, 1507-1520.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(200, 10, 2, outliers=0.05, seed=0)
    >>> result = spca.solve(spca.huber_pca(X, 2))
    >>> spca.fraction_of_energy(result.loadings, truth) > 0.98
    True
    """
    options: dict[str, Any] = {"scale": scale, "sample_weight": sample_weight, "missing": missing}
    data = prepare(X, k, center, progress=progress, robust=True, categories=categories, **options)
    return _problem(data, int(k), Huber(squared_threshold), penalty)


def robust_pca(
    X: Any,
    k: int,
    *,
    penalty: Summand | None = None,
    center: Any = True,
    loss: Loss = Truncated(),  # noqa: B008 (it is frozen)
    inlier_fraction: float | None = _HALF,
    cells: bool = False,
    seed: Seed = None,
    scale: Any = UNSCALED,
    sample_weight: Any = None,
    missing: str = "refuse",
    progress: bool = False,
    categories: Any = False,
) -> Problem:
    """High-breakdown PCA: screen the rows, then minimise mean ρ(d_i²) + penalty(U) over those kept.

    d_i is the distance of sample i from the subspace, and ρ is any concave, increasing loss.
    Outliers that share a direction take a component for themselves, and then no loss of d_i can
    see them. So the screening first fits the least outlying half of the rows. It leaves out each
    group that a valley in the density separates from them along some direction, and any row that
    lies very far from the fit to the rest. A long tail is kept, as are the levels of a discrete
    column. The default loss then gives the PCA of the kept rows. The result's `outliers` flags the
    rows that were left out, and new rows like them.

    Parameters
    ----------
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples in rows: real or complex (n, p), or real (n, p, 4) for quaternions.
    k : int
        Number of components, from 1 to p.
    penalty : Penalty, prior or a sum of them, optional
        Its weight is in the units of the loss: those of X squared, but of X for `Huber` and of
        X to the power q for `Power`.
    center : bool or array shaped like one sample
        True subtracts the mean of the kept rows, or without screening the spatial median.
    loss : Truncated, Huber, Cauchy, GemanMcClure, Power or your own Loss
        Rows are screened for `Truncated`, `Cauchy` and `GemanMcClure`, if their threshold T is
        left open. For `Truncated`, T is then beyond every kept row. Otherwise it is (median +
        3 · 1.4826 · MAD)³ of the cube roots of the d_i² at spherical PCA and, except for `Huber`,
        is raised to that bound at loadings as sparse as `penalty` asks for. `Cauchy` and
        `GemanMcClure` multiply it by 8k/n where that exceeds 1.
    inlier_fraction : float or None
        The least share of the rows that are good, from 0.5 to 1. Raise it if the data has several
        groups that all belong in the fit. None leaves out the screening, as do the losses that
        never give a row up, and a loss whose threshold is given.
    cells : bool
        Also discount single cells that lie far from what the rest of their row predicts. The
        result's `outlying_cells` then finds such cells, and its `impute` replaces them.
    seed : int or numpy.random.Generator, optional
        For the directions that the screening tries. By default they are the same on every call.
    scale, sample_weight, missing
        As for `geometric_pca`; ``scale=True`` divides by the standard deviation of the kept
        rows or, without screening, as for `huber_pca`.
    progress : bool
        Show the stages of building the problem.
    categories : bool or list of columns
        As for `geometric_pca`. Rows are screened by their numbers and ranks alone, so a rare level
        is no outlier.

    Returns
    -------
    Problem
        Its results have `squared_threshold` and `sample_weights` in `parameters`. The weights are
        ρ′(d_i²), and 0 for the rows that were screened out. After a screening, `groups` is 0 for a
        kept row, 1, 2, … for a row of a separate group, largest first, and −1 for any other.

    References
    ----------
    Hubert, M., Rousseeuw, P. J. and Vanden Branden, K. (2005). ROBPCA: a new approach to robust
    principal component analysis. Technometrics 47, 64-79.

    Peña, D. and Prieto, F. J. (2001). Multivariate outlier detection and robust covariance matrix
    estimation. Technometrics 43, 286-310.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(100, 10, 2, seed=0)
    >>> X[:30, 0] += 50
    >>> result = spca.solve(spca.robust_pca(X, 2))
    >>> spca.fraction_of_energy(result.loadings, truth) > 0.95
    True
    >>> float(result.parameters["sample_weights"][:30].max())
    0.0
    """
    require_loss(loss)
    loss = snapshot(loss)
    rng = generator(0 if seed is None else seed)
    fraction = _screened_fraction(inlier_fraction, loss)

    with stages(4, progress) as begin:
        # 1. Check the input, decide the kind of each column, and give it a robust scale.
        begin("Scaling")
        given = checked_input(X, k, center, scale, sample_weight, missing, categories=categories)
        given = scaled(classified(given), robust=True)

        # 2. Fill the missing cells and, if asked, the corrupt ones.
        begin("Filling cells")
        given = filled(given, cells=flag(cells, "cells"))
        if fraction is None:
            return _problem(centred(given, robust=True), int(k), loss, penalty)

        # 3. Leave out the rows beyond a valley or a far fence, as seen from the core.
        begin("Screening rows")
        kept, groups = screened(given, fraction, rng)

        # 4. Fit the rows that are kept.
        begin("Centring")
        return problem_of_kept(kept, groups, int(k), loss, penalty)


def problem_of_kept(
    kept: Input, groups: Array, k: int, loss: Loss, penalty: Summand | None
) -> Problem:
    """The problem of screened rows, which are scaled and centred by their plain moments.

    The threshold of the default loss is beyond every one of them.
    """
    is_plain = type(loss) is Truncated
    passes = expected_passes(penalty) if is_plain else None
    data = centred(scaled(kept, robust=False), robust=False, passes=passes)
    if not is_plain:
        return _problem(data, k, loss, penalty, groups)
    rows = data.rows if kept.levels is None else data.table.samples
    estimates = {"sample_weights": 1.0 * (groups == 0), "groups": groups}
    fit = TrimmedFit(data.table, k, estimates | {"squared_threshold": _beyond(rows)})
    return Problem(Model(fit, data.transform, penalty, rows=data.rows))


def _screened_fraction(inlier_fraction: Any, loss: Loss) -> float | None:
    """The checked `inlier_fraction`, or None if there is to be no screening."""
    if inlier_fraction is None:
        return None
    is_number = isinstance(inlier_fraction, Real) and not isinstance(inlier_fraction, bool)
    if not (is_number and 0.5 <= float(inlier_fraction) <= 1):
        raise ValueError(
            f"inlier_fraction={inlier_fraction!r} is not valid; pass the least share of good rows, "
            "from 0.5 to 1 (75% is 0.75), or None for no screening"
        )
    if isinstance(loss, ThresholdLoss) and loss._redescends and loss.squared_threshold is None:
        return float(inlier_fraction)
    if inlier_fraction is not _HALF:
        raise ValueError(
            f"inlier_fraction={inlier_fraction!r} has no effect with loss={loss!r}; rows are "
            "screened only for Truncated, Cauchy and GemanMcClure with an open threshold"
        )
    return None


def _problem(
    data: Prepared, k: int, loss: Loss, penalty: Summand | None, groups: Array | None = None
) -> Problem:
    """The problem for a loss. A threshold or floor that it lacks is estimated at spherical PCA."""
    table, transform = data.table, data.transform
    starts = {}
    fit: Fit
    if isinstance(loss, ThresholdLoss) and loss.squared_threshold is not None:
        fit = RobustFit(table, k, loss)
    else:
        start = spherical_start(table, k)
        starts["spherical"] = start
        if isinstance(loss, ThresholdLoss):
            fit = ThresholdFit(table, k, loss, start, transform.feature_names, groups)
        else:
            fit = guarded_fit(table, k, loss, start)
    return Problem(Model(fit.with_penalty(penalty), transform, penalty, starts, data.rows))


def _beyond(rows: Any) -> float:
    """A d² that none of these rows can pass, at any point."""
    return 1.01 * float(rows.xp.max(rows.squared_norms()[rows.weights > 0]))
