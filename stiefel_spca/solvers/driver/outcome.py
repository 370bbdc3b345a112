"""From a finished run to its result."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import warn
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.models.fits.protocols import Reweighted, offered
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.results.fitted import fitted_subspace
from stiefel_spca.results.result import Result, Status
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.solvers.driver.canonical import canonical
from stiefel_spca.solvers.driver.loop import Run


def result_of(run: Run, method: str, earlier: Array | None) -> Result:
    """The run's answer in its canonical basis, and what the model says of it."""
    model, fit, field = run.model, run.model.fit, run.model.field
    ordered = run.judge.by_claims and model.maximises_adjusted_variance
    point = canonical(model, run.answer, earlier, ordered=ordered)
    if fit.table is not None:
        variances = fit.table.variances()
        if not variances.all():
            # A constant column's loading is set to zero if it is only rounding error.
            point = point * (field.spread(variances[:, None] > 0) | (np.abs(point) > 1e-15))
    at = _at_basis(model, run.answer, point)
    loadings = fit.loadings(at.fit)
    parameters = fit.parameters(at.fit)
    if model.mapped is not None:
        parameters = parameters | {"zeros": model.mapped.zeros(at.image, run.stationarity or 0.0)}
        if len(model.mapped.heights) > 1:
            parameters["part_rows"] = np.array(model.mapped.heights)
    explained = np.full(model.k, np.nan)
    subspace = Subspace(model.transform, field.to_loadings(loadings).copy())
    if fit.table is not None:
        described = fit.described(at.fit)
        covariance = fit.score_covariance(at.fit)
        weights = parameters.get("sample_weights") if model.rows is fit.table else None
        cross = fit.cross_covariance(at.fit)
        subspace = fitted_subspace(
            model.transform, loadings, described, cross, covariance, model.rows, weights
        )
        explained = innovations(field, covariance)[0] / (subspace.total_variance or np.inf)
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
        loadings=subspace.loadings,
        point=point,
        cost=at.cost,
        converged=run.status == Status.CONVERGED,
        message=run.message,
        iterations=run.iterations,
        trace=run.trace(),
        explained_variance_ratio=explained,
        parameters=parameters,
        _subspace=subspace,
        stationarity=float(np.nan if run.stationarity is None else run.stationarity),
        method=method,
        _status=run.status,
    )


def _at_basis(model: Model, last: Evaluation, point: Array) -> Evaluation:
    """The evaluation at another basis of the last span, for which a fit may need no pass."""
    fit = offered(model.fit, Reweighted)
    if fit is None or last.fit.state is None:
        return model.evaluate(point)
    curvatures = model.fit.curvature(last.fit)
    # Rotating R would add the rounding errors of strong components to far weaker ones.
    if curvatures.max() > 1e5 * curvatures.min():
        return model.evaluate(point)
    return model.complete(model.turned(last, point).fit._replace(state=last.fit.state))
