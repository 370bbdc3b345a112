"""From what a stream remembers to a result, and from the result of a fit to moments."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.models.fits.distance import GeometricFit
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.preparation import Transform
from stiefel_spca.preparation.steps import check_spread
from stiefel_spca.results.result import Result
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.robust.limits import limits_of
from stiefel_spca.solvers.driver.canonical import matching, peak_phases
from stiefel_spca.streams.fills import imputer_of
from stiefel_spca.streams.moments import Moments
from stiefel_spca.streams.rows import as_table
from stiefel_spca.streams.sample import Sample


class Origin(NamedTuple):
    """The fit from which a stream has gone on, and the number of rows that it was worth."""

    result: Result
    worth: float


class History(NamedTuple):
    """All rows so far, as far as a fit to them needs them."""

    transform: Transform
    moments: Moments
    sample: Sample
    origin: Origin | None

    @property
    def variances(self) -> Array:
        """The (p,) variances of the scaled columns about the centre."""
        transform = self.transform
        scales = transform.real_scale[:: transform.field.beta]
        return self.moments.variances(transform.field, transform.real_center) / scales**2

    def problem(self, k: int, penalty: Summand | None) -> Problem:
        """The problem that `geometric_pca` would make of the rows."""
        transform = self.transform
        table = self.moments.table(transform.field, transform.real_center, transform.real_scale)
        check_spread(table, 0.0)
        return Problem(Model(GeometricFit(table, k), transform, penalty))

    def completed(self, result: Result) -> Result:
        """A solution of that problem, with limits, an imputer and the variance a sketch dropped."""
        subspace = result._subspace
        field = subspace.field
        variances = self.variances
        total = float(variances.sum())
        rows = self.sample.rows
        is_sparse = sparse.issparse(rows)
        # In sparse rows an empty column is a feature that has not occurred yet, and not a constant.
        constant = None if is_sparse or variances.all() else variances == 0
        has_range = field.beta == 1 and not is_sparse and self.origin is None
        bounds = np.array([rows.min(axis=0), rows.max(axis=0)]) if has_range else None
        imputer = imputer_of(self.moments, field, result.loadings.shape[1], bounds)
        return replace(
            result,
            cost=result.cost + (0 if self.moments.is_exact else total - subspace.total_variance),
            explained_variance_ratio=result.explained_variance_ratio
            * (subspace.total_variance / total),
            _subspace=replace(
                subspace,
                transform=replace(subspace.transform, imputer=imputer),
                total_variance=total,
                variances=variances,
                constant=constant,
                limits=self._limits(subspace),
            ),
        )

    def _limits(self, subspace: Subspace) -> Any:
        """From the sample, pooled by weight with the distances of any fit that came first."""
        sample, transform = self.sample, self.transform
        rows, weights = sample.rows, sample.represented
        if not len(weights):  # every row since that fit has been screened out
            rows, weights = transform.real_center[None], np.ones(1)
        table = transform.standardised(as_table(rows, transform.field), keep=True)
        assert subspace.score_covariance is not None
        limits = limits_of(
            table.weighted(weights, weights.sum() ** 2 / (weights @ weights)),
            subspace.matrix,
            subspace.score_covariance,
            bool(transform.center.any()),
            portion=min(sample.weights.sum() / self.moments.weight, 1),
        )
        if self.origin is None:
            return limits
        first: Any = self.origin.result._subspace.limits
        shares = (
            first.weights / first.weights.sum() * self.origin.worth,
            limits.weights / limits.weights.sum() * sample.offered_weight,
        )
        weights = np.concatenate(shares)
        distances = np.hstack([first.distances, limits.distances])
        return replace(limits, distances=distances[:, weights > 0], weights=weights[weights > 0])


def aligned(result: Result, earlier: Result | None, problem: Problem) -> Result:
    """The result with the order and the signs nearest to an earlier one's, if its cost allows."""
    model, subspace = problem._model, result._subspace
    if earlier is None or model.symmetry < Symmetry.PHASE:
        return result
    field = model.field
    order = np.arange(model.k)
    if model.symmetry >= Symmetry.PERMUTATION:
        order = matching(field, result.point, earlier.point)
    turn = field.axes(model.k, order)
    if not model.nonnegative:
        overlaps = dagger(earlier.point) @ result.point @ turn
        turn = turn @ peak_phases(field, overlaps * field.spread(np.eye(model.k)))

    assert subspace.score_covariance is not None and subspace.cross_covariance is not None
    point = result.point @ turn
    loadings = field.to_loadings(point).copy()
    covariance = dagger(turn) @ subspace.score_covariance @ turn
    parameters = dict(result.parameters)
    if "zeros" in parameters and parameters["zeros"].shape[1] == model.k:
        parameters["zeros"] = parameters["zeros"][:, order]
    return replace(
        result,
        loadings=loadings,
        point=point,
        parameters=parameters,
        explained_variance_ratio=innovations(field, covariance)[0] / subspace.total_variance,
        _subspace=replace(
            subspace,
            loadings=loadings,
            score_covariance=covariance,
            cross_covariance=subspace.cross_covariance @ turn,
        ),
    )


def moments_of(origin: Origin) -> Moments:
    """Moments with the variances of a fit, and its covariances between columns and scores."""
    subspace, count = origin.result._subspace, origin.worth
    transform, field, cross = subspace.transform, subspace.field, subspace.cross_covariance
    if cross is None or subspace.variances is None or subspace.score_covariance is None:
        raise ValueError("this estimator was stored without its moments; fit it again first")
    values, turn = field.principal(subspace.score_covariance)
    factor = cross @ turn / field.spread(np.sqrt(np.maximum(values, 1e-14 * values[0])))
    rows = field.to_parts(factor).swapaxes(0, 1).reshape(len(values), -1)
    variances = np.repeat(subspace.variances / field.beta, field.beta)
    scale = transform.real_scale * count**0.5
    moments = Moments(count, count, transform.real_center, variances * scale**2, rows * scale)
    if not moments.is_exact:
        return moments

    # What the scores leave of each column is taken to be independent noise, less its part that
    # would correlate with the scores. So the fit's components stay the principal ones.
    left = np.maximum(subspace.variances - field.squared_moduli(factor).sum(axis=1), 0)
    deviations = np.sqrt(np.repeat(left / field.beta, field.beta))
    basis = orth(deviations[:, None] * field.embed(subspace.matrix))
    root = (np.eye(len(basis)) - basis @ basis.T) * deviations
    noise = root.T @ root
    noise *= left.sum() / max(noise.trace(), left.sum() / len(left), np.finfo(float).tiny)
    return moments._replace(scatter=(rows.T @ rows + noise) * np.outer(scale, scale))
