"""When a run ends, and how a budget of time is shared between the solver and its judge."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# A call may outlast its budget by a reserve of a fifth of that budget and this many seconds.
_LEAST_RESERVE = 0.1
# How much of the reserve judging may use.
_AT_ONCE = 0.3  # from the start, so that a short run has every iterate scored
_BY_THE_END = 0.45  # by the end of the budget
_ALL_JUDGING = 0.6  # in all, while the run lasts
AFTERWARDS = 0.8  # once the finished run is measured; what remains is for building the result
_OVERDRAFT = 0.1  # beyond the allowance, for one measure; later iterates then go unscored


@dataclass(frozen=True)
class Limits:
    """When a run ends, and the clock of its CPU time.

    `max_cpu_seconds` is the solver's own time, while `max_seconds` is the caller's wait. A run that
    is not `judged` only exercises its solver, and has no meaningful result. A `witness` is shown
    the number of each iterate and the iterate itself, with the clock stopped.
    """

    tol: float
    max_iterations: int
    max_seconds: float = np.inf
    max_cpu_seconds: float = np.inf
    target: float = -np.inf
    cpu_clock: Callable[[], float] = time.process_time
    judged: bool = True
    witness: Callable[[int, Any], None] | None = None

    def judging_allowance(self, solver_seconds: float) -> float:
        """The CPU seconds that judging may have taken once the solver has used so many."""
        # Judging comes out of a budget of wall time, so there it may also match the solver's time.
        by_wall = _AT_ONCE * _reserve(self.max_seconds) + solver_seconds
        progress = solver_seconds / self.max_cpu_seconds if self.max_cpu_seconds else 1.0
        share = _AT_ONCE + (_BY_THE_END - _AT_ONCE) * progress
        return min(by_wall, share * _reserve(self.max_cpu_seconds))

    @property
    def overdraft(self) -> float:
        """The seconds that a measure may take even if scoring has used up the allowance."""
        return _OVERDRAFT * _reserve(min(self.max_seconds, self.max_cpu_seconds))

    def seconds_left(
        self, cpu_seconds: float, wall_seconds: float, share: float = _ALL_JUDGING
    ) -> float:
        """How long a call that has taken so long may go on, given a `share` of the reserve."""
        by_cpu = self.max_cpu_seconds + share * _reserve(self.max_cpu_seconds) - cpu_seconds
        by_wall = self.max_seconds + share * _reserve(self.max_seconds) - wall_seconds
        return min(by_cpu, by_wall)


def _reserve(budget: float) -> float:
    return budget / 5 + _LEAST_RESERVE
