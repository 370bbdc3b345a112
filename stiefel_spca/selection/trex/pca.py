"""Sparse PCA by false discovery rate (Machkour, Breloy, Muma, Palomar and Pascal, 2024)."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.checks import Seed, by_name, flag, generator, number, share, warn, whole_number
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.preparation import prepare
from stiefel_spca.preparation.inputs import fits_missing
from stiefel_spca.results.fitted import fitted_subspace
from stiefel_spca.results.result import Result, Status, Trace
from stiefel_spca.selection.sign_flips import bounded_sample, stand_out
from stiefel_spca.selection.trex.confirmation import significant_loadings
from stiefel_spca.selection.trex.requirements import real_matrix
from stiefel_spca.selection.trex.selector import Selection, Selector
from stiefel_spca.solvers.driver.canonical import peak_phases

_GUARD_ROWS = 1000  # bounds the cost of testing which components stand out from noise


class TRexResult(Result):
    """A result that came from selections, and describes itself by their sizes."""

    def __repr__(self) -> str:
        p, k = self.loadings.shape
        variance = self.explained_variance_ratio.sum()
        return f"Result(real loadings {p}×{k}, {self.message}, {variance:.1%} of variance)"


def trex_pca(
    X: Any,
    k: int,
    *,
    fdr: float = 0.1,
    ridge: float | None = None,
    confirm: bool = True,
    seed: Seed = None,
    scale: Any = False,
    sample_weight: Any = None,
    missing: str = "refuse",
) -> Result:
    """Sparse PCA of real data, with a target false discovery rate in place of a penalty.

    `trex_select`, with a ridge and group dummies, chooses a set A of variables for the scores z of
    each ordinary principal component. The loading is β/‖β‖ on A and zero elsewhere, where
    β = argmin ‖z − X_A β‖. Loadings are not orthogonal.

    The selector's guarantee does not cover a z that depends on every column, and on its own the
    selector exceeds the target for dense or weak components. With `confirm` the measured rates are
    within the target, though this is not proved.

    Parameters
    ----------
    X : real array-like, DataFrame, SciPy sparse matrix or Dask array, of shape (n, p)
        Samples in rows; at most 30 million entries, as it is made dense. It is centred.
    k : int
        Number of components, from 1 to min(n, p).
    fdr : float
        The target for each component, between 0 and 1.
    ridge : float, optional
        λ, for columns of unit norm; by default the number of columns that vary. That bounds the
        eigenvalues of their correlation matrix, so at any size the first variables to join do not
        crowd out those correlated with them.
    confirm : bool
        Keep only variables whose ordinary loading is significant, by the standard error of Anderson
        (1963) and the rule of Benjamini and Hochberg (1995). False is the published method.
        For components of nearly equal variance, the rate is that of their common span.
    seed : int or numpy.random.Generator, optional
        For the dummies. One seed gives one result; without one, calls may differ.
    scale : bool or array of shape (p,)
        As for `geometric_pca`.
    sample_weight, missing
        Only their defaults are accepted: the dummies stand for complete rows of equal weight.

    Returns
    -------
    Result
        `parameters` holds "selections", one for each component as from `trex_select`, and "ridge".
        `cost` is the mean squared distance of the rows from the span of the loadings, and `point`
        is the orthonormal matrix nearest to them, with zero columns where they have any.
        `converged` says that every component selected something within `fdr`, and `iterations` is
        the sum of their stops T.

    Warns
    -----
    UserWarning
        If a component selects nothing, so that its loading is zero. That is so for all those that
        do not stand out from noise, by the test of `choose_components` on at most 1,000 rows.

    References
    ----------
    Machkour, J., Breloy, A., Muma, M., Palomar, D. P. and Pascal, F. (2024). Sparse PCA with false
    discovery rate controlled variable selection. Proceedings of ICASSP, 9716-9720.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(60, 40, 1, snr=30, nonzeros=6, seed=0)
    >>> result = spca.trex_pca(X, 1, fdr=0.1, seed=0)
    >>> bool(result.loadings[truth != 0].all())  # all six variables are found
    True
    """
    cpu_start = time.process_time()
    wall_start = time.perf_counter()
    k = whole_number(k, "k")
    fdr = share(fdr, "fdr")
    rng = generator(seed)
    ridge = None if ridge is None else number(ridge, "ridge", zero=True)
    confirm = flag(confirm, "confirm")
    if sample_weight is not None or fits_missing(missing):
        option = "missing='fit'" if sample_weight is None else "sample_weight"
        raise ValueError(
            f"T-Rex does not take {option}, as its dummies stand for complete rows of equal "
            "weight; use geometric_pca with a penalty"
        )
    matrix, names = real_matrix(X)
    n, p = matrix.shape
    if n < k <= p:
        raise ValueError(f"k={k} exceeds the {n} samples of X; lower k")
    scale = by_name(scale, names, "scale")
    table, transform, _ = prepare(matrix.astype(float, copy=False), k, True, scale=scale)
    selector = Selector(matrix, names, ridge, group_dummies=True)

    centred = table.rows_at(np.arange(n)) * selector.varying
    scores, spectrum, axes = np.linalg.svd(centred[:, selector.varying], full_matrices=False)
    signs = np.random.default_rng(0)  # so that the verdict depends on the data alone
    strong = stand_out(bounded_sample(table, _GUARD_ROWS), True, k, signs).k
    selections = [selector.select(z, fdr, rng) for z in scores.T[:strong]]
    if confirm:
        significant = significant_loadings(spectrum, axes, strong, n, fdr)
        selections = list(map(selector.confirmed, selections, significant))
    _warn_of_empty(selections, k, fdr)
    selections += [selector.nothing() for _ in range(strong, k)]

    loadings = np.zeros((p, k))
    for loading, z, selection in zip(loadings.T, scores.T, selections, strict=False):
        if selection.selected:
            loading[selection.indices] = _regress(z, centred[:, selection.indices])
    loadings = loadings @ peak_phases(REAL, loadings)
    covariance = table.score_covariance(loadings)
    transform = replace(transform, feature_names=names)
    subspace = fitted_subspace(
        transform, loadings, table, table.product(loadings), covariance, table
    )
    left, values, right = np.linalg.svd(loadings, full_matrices=False)
    point = (left * (values > 1e-7)) @ right  # the polar factor, without its null directions
    cost = float(table.squared_distances(point).mean())
    trace = (
        cost,
        time.process_time() - cpu_start,
        time.perf_counter() - wall_start,
        table.counter.total,
    )
    sizes = " + ".join(str(len(selection.selected)) for selection in selections)
    return TRexResult(
        loadings=subspace.loadings,
        point=point,
        cost=cost,
        converged=all(selection.selected for selection in selections),
        message=f"{sizes} variables at a target FDR of {fdr:g}",
        iterations=sum(selection.stop for selection in selections),
        trace=Trace(*(np.array([value]) for value in trace)),
        explained_variance_ratio=innovations(REAL, covariance)[0] / subspace.total_variance,
        parameters={"selections": selections, "ridge": selector.ridge},
        _subspace=subspace,
        method="t-rex",
        _status=Status.DEGENERATE,
    )


def _regress(z: Array, chosen: Array) -> Array:
    """β/‖β‖ for β = (X_Aᵀ X_A + εI)⁻¹ X_Aᵀ z.

    ε is 1e-6 of the mean variance. It gives copies of a column equal coefficients.
    """
    left, values, right = np.linalg.svd(chosen, full_matrices=False)
    beta = (z @ left * values / (values**2 + 1e-6 * np.mean(chosen**2))) @ right
    return beta / np.linalg.norm(beta)


def _warn_of_empty(selections: list[Selection], k: int, fdr: float) -> None:
    for m, selection in enumerate(selections, start=1):
        if not selection.selected:
            cause = (
                "no loading is significant, as when it mixes with a later one of nearly equal "
                "variance; raise k, or pass confirm=False and lose control of the rate"
                if (selection.occurrences > selection.voting_level).any()
                else f"no set of variables meets fdr={fdr:g}; raise fdr"
            )
            warn(f"component {m} selects nothing, so its loading is zero: {cause}")
    strong = len(selections)
    if strong < k:
        cure = f"pass k={strong}" if strong else "X shows no principal direction"
        warn(
            f"component {strong + 1} selects nothing, nor does any later one, so their loadings "
            f"are zero: it cannot be told from noise; {cure}",
        )
