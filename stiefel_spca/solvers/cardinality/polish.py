"""Minimising the cost while the zeros stay where they are."""

from collections.abc import Iterator

from stiefel_spca.algebra import Array
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.stationarity import cost_stationarity
from stiefel_spca.numerics.lbfgs import Memory, lbfgs
from stiefel_spca.solvers.cardinality.disjoint import disjoint_steps
from stiefel_spca.solvers.steps.descent import OnSupport
from stiefel_spca.solvers.steps.spans import best_basis, over_spans

_MEMORY = 20  # of L-BFGS


def support_polish(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """L-BFGS among the orthonormal matrices with the zeros of `point`. The cost never rises."""
    if evaluate.model.nonnegative:
        return disjoint_steps(evaluate, evaluate.model.feasible(point))
    if best_basis(evaluate.model):
        return over_spans(support_polish, evaluate, point)
    at = evaluate(point)
    count = evaluate.model.count
    assert count is not None
    return lbfgs(OnSupport(evaluate, at, count.support(point)), at, Memory(_MEMORY))


def polished(
    evaluate: Evaluator, point: Array, tol: float, most_steps: int
) -> tuple[Evaluation, float]:
    """The first point of the polish whose stationarity is within `tol`, and that stationarity."""
    at = evaluate(point)
    measure = cost_stationarity(evaluate.model, at)
    steps = support_polish(evaluate, point)
    for _ in range(most_steps):
        if measure <= tol:
            break
        following = next(steps, None)
        if following is None:
            break
        at = following
        measure = cost_stationarity(evaluate.model, at)
        evaluate.check_time()
    return at, measure
