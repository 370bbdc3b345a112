"""Running pymanopt's optimizers, which keep their own loop, under our bookkeeping."""

import copy
import sys
from typing import Any

import numpy as np
import pymanopt
from pymanopt.optimizers.optimizer import Optimizer

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.metric import column_curvatures
from stiefel_spca.models.problem import Problem
from stiefel_spca.results.result import Status
from stiefel_spca.solvers.driver.loop import Run

# Rejected steps never reach the gradient hook, and below the cost's rounding noise trust regions
# reject for ever. This many trials shrink any step to nothing.
_MAX_TRIALS = 100


def unlimited(kind: type[Optimizer], **options: Any) -> Optimizer:
    """A silent optimizer that leaves stopping to the run."""
    limits = {"max_time": np.inf, "max_iterations": sys.maxsize, "min_gradient_norm": 0.0}
    return kind(**{"verbosity": 0, "min_step_size": 1e-15, **limits, **options})


def run_optimizer(optimizer: Optimizer, problem: Problem, run: Run, start: Array) -> None:
    """Run on a proxy problem whose gradient reports each iterate; the run ends it by raising."""
    declare = pymanopt.function.numpy(problem.manifold)
    # pymanopt's tolerances and radii are absolute, so it is shown a cost without units.
    offset = run.last.cost
    scale = norm(column_curvatures(run.model, run.last)) / 2 or 1.0
    reported = start
    trials = 0  # evaluations of the cost since the last new iterate

    def report(point: Array) -> None:
        nonlocal reported, trials
        if not np.array_equal(point, reported):
            reported = point.copy()
            trials = 0
            run.record(reported)

    @declare
    def cost(point: Array) -> float:
        nonlocal trials
        trials += 1
        if trials > _MAX_TRIALS:
            run.stop(Status.STALLED, f"{optimizer} found no step that lowers the cost")
        return np.float64(problem.cost(point) - offset) / scale

    @declare
    def gradient(point: Array) -> Array:
        report(point)
        return problem.riemannian_gradient(point) / scale

    @declare
    def hessian(point: Array, vector: Array) -> Array:
        return problem.riemannian_hessian(point, vector) / scale

    proxy = pymanopt.Problem(
        problem.manifold, cost, riemannian_gradient=gradient, riemannian_hessian=hessian
    )
    # At the rounding floor its step formulas divide zero by zero, and then it stops by itself.
    with np.errstate(divide="ignore", invalid="ignore"):
        outcome = copy.deepcopy(optimizer).run(proxy, initial_point=start)
    report(outcome.point)
    reason = outcome.stopping_criterion.removeprefix("Terminated - ")
    run.stop(Status.STALLED, f"{optimizer} stopped: {reason}")
