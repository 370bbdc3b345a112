"""From a finished run to its result."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import warn
from stiefel_spca.diagnostics import limits_of
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.models.fits.calibrated import Screened
from stiefel_spca.models.fits.protocols import offered
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.results.result import Result, Status
from stiefel_spca.solvers.driver.canonical import canonical
from stiefel_spca.solvers.driver.loop import Run


def result_of(run: Run, method: str, earlier: Array | None) -> Result:
    """The run's last point in its canonical basis, and what the model says of it."""
    model, fit, field = run.model, run.model.fit, run.model.field
    ordered = run.judge.by_claims and model.maximises_adjusted_variance
    point = canonical(model, run.last, earlier, ordered=ordered)
    at = model.evaluate(point)
    loadings, parameters = fit.loadings(at.fit), fit.parameters(at.fit)
    explained, covariance, total, limits = np.full(model.k, np.nan), None, np.nan, None
    if fit.table is not None:
        covariance, total = fit.score_covariance(at.fit), fit.total_variance(at.fit)
        explained = innovations(field, covariance)[0] / (total or np.inf)
        if np.isfinite(covariance).all():
            weights, screened = parameters.get("sample_weights"), offered(fit, Screened)
            rows = screened.unscreened() if screened else fit.table
            limits = limits_of(rows, model.layout, loadings, covariance, weights)
        # Data of rank below k leaves the last axes open. The factory has warned of too few rows.
        lost = np.flatnonzero(explained <= (30 * fit.precision) ** 2)
        if (
            lost.size
            and model.symmetry == Symmetry.ROTATION
            and not model.terms
            and explained.any()
            and model.k < fit.table.count
        ):
            warn(
                f"the data has no variance, within its precision, for component {lost[0] + 1} or "
                "any later one, so their loadings are arbitrary; lower k, or rescale the columns"
            )
    return Result(
        loadings=field.to_loadings(loadings).copy(),
        point=point,
        cost=at.cost,
        converged=run.status == Status.CONVERGED,
        message=run.message,
        iterations=run.iterations,
        trace=run.trace(),
        explained_variance_ratio=explained,
        parameters=parameters,
        _layout=model.layout.after_fit(covariance, total),
        stationarity=float(np.nan if run.stationarity is None else run.stationarity),
        method=method,
        _status=run.status,
        _score_covariance=covariance,
        _total_variance=total,
        _limits=limits,
    )
