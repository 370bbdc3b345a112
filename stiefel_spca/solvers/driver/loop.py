"""The one loop: rounding, stopping, the clock, the trace, the callback and progress."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.stationarity import adjusted_variance
from stiefel_spca.results.result import Status, Trace
from stiefel_spca.solvers.driver.judge import Judge

Callback = Callable[[int, Array, float], Any]
Check = Callable[[Any], Array]  # makes a matrix of what a user's solver has yielded


class Claim(NamedTuple):
    """A point with its stationarity, from a method whose aim is not the cost."""

    point: Array
    stationarity: float


# A bare matrix is first made feasible. An evaluation is known to be of a point.
Iterate = Array | Evaluation | Claim


class Stop(Exception):
    """Ends a run from wherever its solver is."""


@dataclass(frozen=True)
class Limits:
    """When a run ends, and the clock of its CPU time."""

    tol: float
    max_iterations: int
    max_seconds: float = np.inf
    max_cpu_seconds: float = np.inf
    target: float = -np.inf
    cpu_clock: Callable[[], float] = time.process_time


class Run:
    """The bookkeeping of one run. Each iterate goes to `record`, which raises `Stop` at the end."""

    last: Evaluation
    best: Evaluation | None = None

    def __init__(
        self, model: Model, judge: Judge, limits: Limits, callback: Callback | None, bar: Any
    ) -> None:
        self.model, self.judge, self.limits = model, judge, limits
        self.evaluate, self._callback, self._bar = Evaluator(model), callback, bar
        self.status, self.message = Status.STALLED, ""
        self.stationarity: float | None = None  # of the last iterate, once it is measured
        self._rows: list[list[float]] = []
        self._spent = np.zeros(3)  # CPU seconds, wall seconds, passes
        self._lent, self._resumed = np.zeros(3), self._now()
        self._deadline = time.perf_counter() + limits.max_seconds
        judge.deadline = self._deadline + 0.1 + limits.max_seconds / 5

    @property
    def iterations(self) -> int:
        return len(self._rows) - 1

    def trace(self) -> Trace:
        cost, cpu_time, wall_time, passes, *variance = np.array(self._rows).T
        return Trace(cost, cpu_time, wall_time, passes.astype(int), *variance)

    def follow(self, iterates: Iterator[Any], checked: Check | None = None) -> NoReturn:
        """Record a solver's iterates until one ends the run, or it returns, perhaps saying why."""
        self.evaluate.check_time, self.evaluate.tol = self._check_time, self.judge.enough
        try:
            while True:
                self.record(next(iterates), checked)
        except StopIteration as end:
            reason = end.value if isinstance(end.value, str) else None
        finally:
            del self.evaluate.check_time  # a cycle of references would keep the data alive
        self.stop(Status.STALLED, reason or "the solver could make no further progress")

    def record(self, iterate: Iterate, checked: Check | None = None) -> None:
        """Check, round and score an iterate with the clock stopped, and decide whether to go on."""
        if self._rows:
            # A solver that used the last scoring pass owes the time that the pass took.
            self._spent += (
                np.subtract(self._now(), self._resumed) + self._lent * self.evaluate.borrowed
            )
        at = self._scored(iterate if checked is None else checked(iterate))
        if at is None or not np.isfinite(at.cost):
            fault = "iterate is not finite" if at is None else f"cost became {at.cost}"
            if self.best is None:
                raise ValueError(f"the {fault} at the start; check its formula")
            self.retreat(Status.DIVERGED, f"the {fault}")
            raise Stop
        due = not self._rows or self.judge.is_due(self.last, at, self.iterations)
        self._rows.append([])
        self._accept(at)
        if isinstance(iterate, Claim):
            self.stationarity = iterate.stationarity
        elif due:
            self._measure()
        self._decide()
        self._resumed = self._now()

    def stop(self, status: Status, message: str) -> NoReturn:
        """End the run at its last iterate, which may after all have converged."""
        self._measure(final=True)
        self._stop_if_converged()
        self.status, self.message = status, message
        raise Stop

    def retreat(self, status: Status, message: str) -> None:
        """End the run at its best iterate."""
        assert self.best is not None
        self.last, self.status = self.best, status
        self.message = f"{message}; this is the best point so far"
        self.stationarity = self.judge.measure(self.best, self.evaluate, final=False)[0]

    def _scored(self, iterate: Iterate) -> Evaluation | None:
        self.evaluate.borrowed = False
        if isinstance(iterate, Evaluation):
            return iterate
        matrix = iterate.point if isinstance(iterate, Claim) else iterate
        if not norm(matrix) < 1e100:
            return None
        point = self.model.feasible(matrix)
        began = self._now()
        at = self.evaluate.score(point)
        self._lent = np.subtract(self._now(), began)
        return at

    def _accept(self, at: Evaluation) -> None:
        """Make an evaluation the last iterate."""
        self.last, self.stationarity = at, None
        self._rows[-1] = [at.cost, *self._spent]
        if self.model.maximises_adjusted_variance:
            self._rows[-1].append(adjusted_variance(self.model, at))
        if self.best is None or at.cost <= self.best.cost or self.judge.by_claims:
            self.best = at

    def _measure(self, *, final: bool = False) -> None:
        if self.stationarity is None or (final and (self.model.exact or self.model.mapped)):
            measure, at = self.judge.measure(self.last, self.evaluate, final=final)
            if at is not self.last:
                self._accept(at)
            self.stationarity = measure

    def _decide(self) -> None:
        halted, limits, at = False, self.limits, self.last
        if self.iterations > 0:
            if self._bar is not None:
                self._bar.set_postfix(cost=f"{at.cost:.8g}", refresh=False)
                self._bar.update()
            if self._callback is not None:
                halted = self._callback(self.iterations, at.point.copy(), at.cost)
        self._stop_if_converged()
        if halted:
            self.stop(Status.CALLBACK, "the callback stopped the run")
        if at.cost <= limits.target:
            self.stop(Status.TARGET, f"reached target={limits.target:.10g}")
        if self.iterations >= limits.max_iterations:
            self.stop(Status.MAX_ITERATIONS, f"reached max_iterations={limits.max_iterations}")
        self._stop_if_late(self._spent)

    def _stop_if_converged(self) -> None:
        if self.stationarity is None or not self.stationarity <= self.judge.enough:
            return
        flaw = self.judge.degeneracy(self.last)
        self.status = Status.DEGENERATE if flaw else Status.CONVERGED
        self.message = flaw or f"converged: stationarity {self.stationarity:.1e}"
        raise Stop

    def _check_time(self) -> None:
        self._stop_if_late(self._spent + np.subtract(self._now(), self._resumed))

    def _stop_if_late(self, spent: Array) -> None:
        """CPU seconds are the solver's own, while `max_seconds` bounds the caller's wait."""
        if spent[0] >= (limit := self.limits.max_cpu_seconds):
            self.stop(Status.MAX_SECONDS, f"reached max_cpu_seconds={limit:g}")
        if time.perf_counter() >= self._deadline and (spent[1] or not self.limits.max_seconds):
            self.stop(Status.MAX_SECONDS, f"reached max_seconds={self.limits.max_seconds:g}")

    def _now(self) -> tuple[float, float, int]:
        """A plain tuple, as the time that it takes to make is charged to the solver."""
        return self.limits.cpu_clock(), time.perf_counter(), self.evaluate.passes
