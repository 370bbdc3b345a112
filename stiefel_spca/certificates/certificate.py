"""`certify`, and what it returns."""

import dataclasses
import math
import time

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.certificates.climbing import Peaks
from stiefel_spca.certificates.proof import CLOSEST, Proof
from stiefel_spca.checks import number, order_by_name
from stiefel_spca.data import Table
from stiefel_spca.data.covariance import condensed
from stiefel_spca.data.threads import one_pool
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.models.fits.distance import GeometricFit
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import Cardinality
from stiefel_spca.models.problem import Problem, model_of
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.solve import solve_quietly

_TRIED = 8  # supports of the proof that are tried in place of each of the result's
_DATA_ROUNDING = 100  # times the precision of the data: the allowance for forming its covariance


@dataclasses.dataclass(frozen=True, eq=False)
class Certificate:
    """How near some components are to the best possible. Print it for a sentence.

    Attributes
    ----------
    value : float
        The share of the total variance that the components hold.
    bound : float
        A share that no orthonormal loadings within the same limit can pass.
    gap : float
        1 − value/bound. A wide gap may be the fault of the bound, and not of the components.
    optimal : bool
        Whether the gap is within rounding: 10⁻⁸, or about 10⁻⁴ for data in single precision.
    better : Result or None
        A solution of the same problem that holds more, if the proof came upon one.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> S = spca.Covariance([[2.0, 1.0, 0.0], [1.0, 2.0, 0.0], [0.0, 0.0, 1.0]])
    >>> problem = spca.geometric_pca(S, 1, penalty=spca.Cardinality(2))
    >>> print(spca.certify(problem, spca.solve(problem)))
    these components are the best possible, with 60.00% of the variance
    """

    value: float
    bound: float
    optimal: bool
    better: Result | None = None
    _better_value: float = dataclasses.field(default=0.0, repr=False)

    @property
    def gap(self) -> float:
        return 1 - self.value / self.bound

    def __str__(self) -> str:
        if self.optimal:
            return f"these components are the best possible, with {self.value:.2%} of the variance"
        # The first figure is rounded down and the last up, so that both stay true.
        least = math.floor(1000 * self.value / self.bound) / 1000
        most = min(math.ceil(10_000 * self.bound) / 10_000, 1)
        text = (
            f"these components hold at least {least:.1%} of the most that any such can hold: "
            f"{self.value:.2%} of the variance, where none can pass {most:.2%}"
        )
        if self.better is None:
            return text
        return f"{text}; the proof met better supports, with {self._better_value:.2%}: see .better"


def certify(problem: Problem, result: Result, *, max_seconds: float = 10) -> Certificate:
    """Prove how near a result under `Cardinality` is to the best possible.

    The variance is the one that the search maximises: the adjusted variance or, for shared rows,
    the summed one. For `robust_pca` it is that of the kept rows.

    Parameters
    ----------
    problem : Problem
        From `geometric_pca`, or `robust_pca` with its default loss, with `Cardinality` as its only
        penalty and no missing cells. It may have up to 3200 real columns, 1600 complex ones or 800
        of quaternions.
    result : Result
        Its loadings must be within the problem's limit. They may have been fitted to other rows.
    max_seconds : float
        Wall time for the proof, which ends sooner if more would gain little. The bound holds
        however short it is. The covariance is always formed, and a step that has begun is finished.

    Returns
    -------
    Certificate

    Notes
    -----
    Write the covariance as S = XᴴX, and e_m(A) for the largest eigenvalue of any m×m principal
    block of A. One component of m non-zeros holds at most e_m(S), which branch and bound finds.

    Several hold the adjusted variance Σ_j |q_jᴴXu_j|², where the q_j are their scores made
    orthonormal. Take any matrix L and any s_j > 0, and let M_j = s_j I + LLᴴ. By Cauchy and
    Schwarz's inequality, term j is at most (q_jᴴM_j q_j) · e_{m_j}(XᴴM_j⁻¹X). As the q_j are
    orthonormal, Σ_j ‖Lᴴq_j‖² ≤ ‖L‖² in the Frobenius norm. Therefore

        adjusted variance ≤ (Σ_j s_j + ‖L‖²) · max_j e_{m_j}(XᴴM_j⁻¹X).

    L and the s_j are tuned, and branch and bound then proves ever lower levels for the last factor.
    The bound is raised to allow for the rounding of the proof and of the covariance.

    Other limits get the bound of a larger set, so their gaps are wider. Signs are left free, each
    component may use m rows of its own in place of m shared ones, and under a total budget the j-th
    largest count is taken to be the most that it could be.

    References
    ----------
    Cory-Wright, R. and Pauphilet, J. (2026). Sparse PCA with multiple components. Operations
    Research. They bound the summed variance, by semidefinite programs.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, nonzeros=4, seed=0)
    >>> problem = spca.geometric_pca(X, 1, penalty=spca.Cardinality(4))
    >>> spca.certify(problem, spca.solve(problem)).optimal
    True
    """
    seconds = number(max_seconds, "max_seconds", zero=True)
    deadline = time.perf_counter() + seconds
    model_of(problem, "certify(geometric_pca(X, k, penalty=Cardinality(m)), result)")
    problem = problem._afresh()
    model = problem._model
    table, limit = _checked(model)
    point = _point_of(result, model)

    with one_pool():
        rows = dagger((condensed(table) if table.n > table.width else table).factor())
        # In these units the best variance lies between 1 and the number of variables in use.
        rows = rows / model.field.lengths(rows).max()
        total = norm(rows) ** 2 / model.field.multiplicity
        value = _variance(model, rows @ point)
        proof = Proof(model.field, rows, limit.largest_counts(), value, seconds, deadline)
        proof.by_spectrum(min(limit.most_variables(), model.p))
        proof.by_branching(point)
        guide = _improved(model, rows, point, proof.peaks, deadline)

    rounding = max(CLOSEST, _DATA_ROUNDING * table.given_precision)
    bound = proof.bound * (1 + rounding)
    optimal = value >= bound * (1 - 10 * rounding)
    if guide is not point and not optimal:
        seconds_left = max(deadline - time.perf_counter(), seconds / 5)
        rival = solve_quietly(problem, start=guide, max_seconds=seconds_left)
        reached = _variance(model, rows @ rival.point)
        if reached > value * (1 + 10 * rounding):
            return Certificate(value / total, bound / total, False, rival, reached / total)
    return Certificate(value / total, bound / total, optimal)


def _checked(model: Model) -> tuple[Table, Cardinality]:
    """The table and the limit of a problem that can be certified."""
    fit = model.fit
    if not isinstance(fit, GeometricFit):
        raise ValueError(
            f"problem is {model!r}, which is not least squares; certify takes geometric_pca, and "
            "robust_pca with its default loss"
        )
    if not isinstance(model.penalty, Cardinality):
        raise ValueError(
            f"problem has penalty={model.penalty!r}; certify needs Cardinality as the only penalty"
        )
    if fit.table.has_missing:
        raise ValueError(
            "problem has missing or discounted cells, so its covariance is only an estimate; "
            "certify a fit to the complete rows, or to result.impute(X)"
        )
    if fit.table.width > tuning.LARGEST_FORMED:
        most = tuning.LARGEST_FORMED // model.field.beta
        raise ValueError(
            f"problem has p={model.p} features, and the proof would hold several p×p matrices in "
            f"memory; certify takes at most {most} {model.field} features, so select some first"
        )
    assert model.count is not None
    return fit.table, model.count


def _point_of(result: Result, model: Model) -> Array:
    """The result's loadings, if they are a point that the problem allows."""
    if not isinstance(result, Result):
        raise ValueError(f"result is a {type(result).__name__}; pass what solve(problem) returns")
    field, loadings = result._subspace.field, result.loadings
    if field is not model.field or loadings.shape[:2] != (model.p, model.k):
        raise ValueError(
            f"result has {field} loadings of shape {loadings.shape[:2]}, but the problem's are "
            f"{model.field} and of shape {(model.p, model.k)}; pass a result of this problem"
        )
    names = result._subspace.transform.feature_names
    point = field.to_matrix(loadings[order_by_name(names, model.transform.feature_names, "result")])
    assert model.count is not None
    is_orthonormal = np.abs(dagger(point) @ point - np.eye(point.shape[1])).max() < CLOSEST / 10
    if not (is_orthonormal and model.count.admits(point)):
        raise ValueError(
            f"result has loadings that are not orthonormal and within {model.penalty!r}; pass a "
            "result of this problem"
        )
    return point


def _variance(model: Model, scores: Array) -> float:
    """The variance that the search maximises."""
    if model.maximises_adjusted_variance:
        return float(innovations(model.field, dagger(scores) @ scores)[0].sum())
    return float(model.field.dots(scores, scores).sum())


def _improved(
    model: Model, rows: Array, point: Array, peaks: list[Peaks], deadline: float
) -> Array:
    """The point with the proof's vectors in place of the columns where they add variance.

    Its columns need not be orthogonal, as it serves only as a start.
    """
    field, k = model.field, model.k
    assert model.count is not None
    vectors = [vector for each in peaks for vector in each.vectors[:_TRIED]]
    scores = rows @ point
    most = _variance(model, scores) * (1 + CLOSEST)
    for vector in vectors:
        column = field.completed(vector[:, None])
        own_scores = rows @ column
        for j in range(k):
            trial = point.copy()
            trial[:, j::k] = column
            trial_scores = scores.copy()
            trial_scores[:, j::k] = own_scores
            reached = _variance(model, trial_scores)
            fits = model.count.spare(trial).min() >= 0
            if reached > most and fits and np.linalg.cond(trial) < 1e3:
                point, scores, most = trial, trial_scores, reached
                break
        if time.perf_counter() > deadline and k > 1:
            break
    return point
