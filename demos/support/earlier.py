"""Timing one call of `solve` here, or in the checkout of an earlier release.

The environment variable EARLIER_RELEASE names that checkout, as made by `git worktree add`.
"""

import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import stiefel_spca as spca
from support.measure import timed


class Outcome(NamedTuple):
    seconds: float  # of CPU time; a run that has not converged is charged its limit
    cost: float
    converged: bool


def solved(problem: spca.Problem, method: str = "auto", limit: float = 30) -> Outcome:
    """A whole call of `solve`. A short one is repeated, and the median counts."""

    def call() -> spca.Result:
        return spca.solve(problem, method, max_seconds=limit, max_iterations=10**6)

    with warnings.catch_warnings(action="ignore", category=spca.ConvergenceWarning):
        seconds, result = timed(call)
        if seconds < 0.2:
            seconds, result = timed(call, repeats=3)
    return Outcome(seconds if result.converged else limit, result.cost, result.converged)


def in_earlier_release(factory: str, *arguments: Any, **options: Any) -> Outcome | None:
    """The same for the problem of a factory, there; None if no checkout is named."""
    checkout = os.environ.get("EARLIER_RELEASE")
    if not checkout:
        return None
    path = os.pathsep.join([checkout, str(Path(__file__).parents[1])])
    answer = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((factory, arguments, options)),
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return Outcome(*pickle.loads(answer.stdout))


if __name__ == "__main__":
    factory, arguments, options = pickle.load(sys.stdin.buffer)
    problem = getattr(spca, factory)(*arguments, **options)
    pickle.dump(tuple(solved(problem)), sys.stdout.buffer)
