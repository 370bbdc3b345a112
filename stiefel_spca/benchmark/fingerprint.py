"""How a study knows that a problem has changed: by its constraints, and its cost at two points."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.benchmark.ranking import Trial
from stiefel_spca.models.penalties import Cardinality, summands
from stiefel_spca.models.problem import Problem

_STORED_POINT = 1e-3  # a point stored in single precision reproduces its cost far better


def fingerprint(problem: Problem, point: Array) -> dict[str, Any]:
    """The constraints, and the costs at a fixed random point and at the `point` where a run ended.

    The first cost depends on all the data. The second shows changes that matter only near a
    solution.
    """
    costs = [_probe(problem)]
    if point.size:
        costs.append(problem.cost(point))
    return {"constraints": _constraints(problem), "costs": costs}


def is_of(trial: Trial, problem: Problem) -> bool:
    """Whether a stored trial was made on this problem."""
    stored = trial.notes.get("problem")
    if stored is None:
        return _agrees_with_earlier_version(trial, problem)
    if stored["constraints"] != _constraints(problem):
        return False
    return _agree(problem, fingerprint(problem, trial.point)["costs"], stored["costs"])


def _agrees_with_earlier_version(trial: Trial, problem: Problem) -> bool:
    """Version 0.3 kept the cost at the random point, and 0.2 only the run's own point and cost."""
    model, point = problem._model, trial.point
    if "probe" in trial.notes and not _agree(problem, [_probe(problem)], [trial.notes["probe"]]):
        return False
    if not point.size:
        return True
    copies = model.field.multiplicity
    if point.shape != (copies * model.p, copies * model.k):
        return False
    if model.count is not None and not model.count.admits(point):
        return False
    size = np.abs(trial.curve[:, 1]).max()
    return bool(abs(problem.cost(point) - trial.facts["cost"]) <= _STORED_POINT * size)


def _constraints(problem: Problem) -> str:
    model = problem._model
    parts = [f"{model.field.name} St({model.p},{model.k})"]
    parts += [repr(part) for part in summands(model.penalty) if isinstance(part, Cardinality)]
    if model.nonnegative:
        parts.append("non-negative")
    return ", ".join(parts)


def _probe(problem: Problem) -> float:
    return problem.cost(problem.start("random", 0))


def _agree(problem: Problem, costs: list[float], stored: list[float]) -> bool:
    """Whether they differ by no more than the rounding of another machine might explain."""
    # A cost near zero is a difference of terms as large as the other cost.
    rounding = problem._model.precision**0.75 * np.abs(np.nan_to_num(stored, posinf=0)).max()
    return np.allclose(costs, stored, rtol=0, atol=rounding, equal_nan=True)
