"""The one loop: rounding, stopping, the clock, the trace, the callback and progress."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.stationarity import adjusted_variance
from stiefel_spca.results.result import Status, Trace
from stiefel_spca.solvers.driver.history import History, Spent
from stiefel_spca.solvers.driver.judge import Judge
from stiefel_spca.solvers.driver.run_limits import AFTERWARDS, Limits

Callback = Callable[[int, Array, float], Any]
Check = Callable[[Any], Array]  # makes a matrix of what a user's solver has yielded

# From this many components on, making a sparse matrix orthonormal takes many times a solver's step.
_MANY_COMPONENTS = 25
_GROWTH = 1.125  # of the run between two scorings of such iterates, if there is no budget


class Claim(NamedTuple):
    """A point with its stationarity, from a method whose aim is not the cost."""

    point: Array
    stationarity: float


# A bare matrix is first made feasible. An evaluation is known to be of a point.
Iterate = Array | Evaluation | Claim


class Stop(Exception):
    """Ends a run from wherever its solver is."""


class Run:
    """The bookkeeping of one run. Each iterate goes to `record`, which raises `Stop` at the end.

    The trace holds the solver's own iterates, and never the judge's rounding of them. Under a
    budget of time, iterates are passed over while judging has used more than its allowance.
    Without one, the same happens on a fixed schedule to sparse iterates of many components that
    lie off the manifold, so that the result does not depend on the clock.
    """

    last: Evaluation  # the last iterate that was scored
    answer: Evaluation  # that iterate, or the same with exact zeros
    best: Evaluation | None = None

    def __init__(
        self, model: Model, judge: Judge, limits: Limits, callback: Callback | None, bar: Any
    ) -> None:
        self.model = model
        self.judge = judge
        self.limits = limits
        self.evaluate = Evaluator(model)
        self._callback = callback
        self._bar = bar
        self.status = Status.STALLED
        self.message = ""
        self.stationarity: float | None = None  # of the answer, once it is measured in full
        self._history = History()
        self._unscored: Array | None = None  # the last iterate, if it was passed over
        self._spent: Spent = (0.0, 0.0, 0)  # by the solver
        self._scoring_pass: Spent = (0.0, 0.0, 0)  # what the last one took
        self._judging = 0.0  # CPU seconds of scoring and measuring so far
        self._scoring = 0.0  # those of the last scoring alone, which predict the next
        self._next_scoring = 0.0  # the iteration at which that schedule goes on
        self._began = self._resumed = self._now()
        self.deadline = self._began[1] + limits.max_seconds

    @property
    def iterations(self) -> int:
        return self._history.iterations

    def trace(self) -> Trace:
        """The trace of the finished run. Time that is left goes to iterates without a score."""
        for iteration, matrix in self._history.unscored():
            if self._seconds_left() <= self._scoring or not self.limits.judged:
                break
            at = self._scored(matrix)
            if at is not None and np.isfinite(at.cost):
                self._history.score(iteration, self._scores(at))
        return self._history.trace()

    def follow(self, iterates: Iterator[Any], checked: Check | None = None) -> NoReturn:
        """Record a solver's iterates until one ends the run, or it returns, perhaps saying why."""
        self.evaluate.check_time = self._check_time
        self.evaluate.tol = self.judge.enough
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
        if self.best is not None:
            self._spent = _added(self._spent, self._since(self._resumed))
            if self.evaluate.borrowed:  # a solver that used the last scoring pass owes its time
                self._spent = _added(self._spent, self._scoring_pass)
                self._judging -= self._scoring_pass[0]
        self.evaluate.borrowed = False
        iterate = iterate if checked is None else checked(iterate)
        is_scheduled = self.iterations + 1 >= self._next_scoring
        if is_scheduled and self._may_judge():
            self._judge(iterate)
        elif isinstance(iterate, np.ndarray):
            self._history.add(self._spent)
            self._unscored = iterate.copy()  # the solver may go on to change its own
            if is_scheduled:
                self._history.keep(self._unscored)
        else:
            self._add(iterate)
        if self.limits.witness is not None:
            self.limits.witness(self.iterations, iterate)
        self._decide()
        self._resumed = self._now()

    def stop(self, status: Status, message: str) -> NoReturn:
        """End the run at its last iterate, which may after all have converged."""
        if self.limits.judged:
            self._judge_the_last()
        self.status, self.message = status, message
        raise Stop

    def retreat(self, status: Status, message: str) -> None:
        """End the run at its best iterate."""
        assert self.best is not None
        self.status = status
        self.message = f"{message}; this is the best point so far"
        self.answer = self.judge.without_traces(self.best)
        self.judge.allow(self._seconds_at_the_end())
        self.stationarity, self.answer = self.judge.measure(self.answer, self.evaluate, final=False)

    def _may_judge(self) -> bool:
        if self.best is None or self._callback is not None:  # a callback is promised every cost
            return True
        return self.limits.judged and self._spare_judging() > self._scoring

    def _spare_judging(self) -> float:
        return self.limits.judging_allowance(self._spent[0]) - self._judging

    def _judge(self, iterate: Iterate) -> None:
        """Score an iterate, and measure it if that is due."""
        began = self.limits.cpu_clock()
        previous = None if self.best is None else self.last
        self._add(iterate)
        self._scoring = self.limits.cpu_clock() - began
        if self._was_dear(iterate) and self._callback is None and self._spare_judging() == np.inf:
            self._next_scoring = _GROWTH * self.iterations
        is_open = self.stationarity is None and self.limits.judged
        if is_open and (
            previous is None or self.judge.is_due(previous, self.last, self.iterations - 1)
        ):
            # One measure may take half of the spare time, so that the next iterates get scored.
            # Cheap steps leave none spare, and their convergence must be seen all the same.
            share = max(self._spare_judging() / 2, self.limits.overdraft)
            share = np.inf if self._callback else share
            self._measure(min(share, self._seconds_left()))
        self._judging += self.limits.cpu_clock() - began

    def _was_dear(self, iterate: Iterate) -> bool:
        """Whether the iterate that was just scored had to be made orthonormal around its zeros."""
        if not isinstance(iterate, np.ndarray) or self.last.point is iterate:
            return False
        return self.model.k >= _MANY_COMPONENTS and self.model.makes_zeros and not iterate.all()

    def _judge_the_last(self) -> None:
        if self._unscored is not None:
            self._accept(self._finite(self._unscored))
        if self.stationarity is None or self.model.mapped:
            self._measure(self._seconds_at_the_end(), final=True)
        self._stop_if_converged()
        cleaned = self.judge.without_traces(self.answer)
        if cleaned is not self.answer:
            self.judge.allow(self._seconds_at_the_end())
            measure, self.answer = self.judge.measure(cleaned, self.evaluate, final=True)
            if measure is not None:  # or else that of the solver's own iterate stands
                self.stationarity = measure
            self._stop_if_converged()

    def _add(self, iterate: Iterate) -> None:
        at = self._finite(iterate)
        self._history.add(self._spent)
        self._accept(at)
        if isinstance(iterate, Claim):
            self.stationarity = iterate.stationarity

    def _finite(self, iterate: Iterate) -> Evaluation:
        """The evaluation of an iterate. If there is no finite one, the run has diverged."""
        at = self._scored(iterate)
        if at is not None and np.isfinite(at.cost):
            return at
        fault = "iterate is not finite" if at is None else f"cost became {at.cost}"
        if self.best is None:
            raise ValueError(f"the {fault} at the start; check its formula")
        self.retreat(Status.DIVERGED, f"the {fault}")
        raise Stop

    def _scored(self, iterate: Iterate) -> Evaluation | None:
        if isinstance(iterate, Evaluation):
            return iterate
        matrix = iterate.point if isinstance(iterate, Claim) else iterate
        if not norm(matrix) < 1e100:
            return None
        point = self.model.feasible(matrix)
        began = self._now()
        at = self.evaluate.score(point)
        self._scoring_pass = self._since(began)
        return at

    def _scores(self, at: Evaluation) -> list[float]:
        if self.model.maximises_adjusted_variance:
            return [at.cost, adjusted_variance(self.model, at)]
        return [at.cost]

    def _accept(self, at: Evaluation) -> None:
        """Make an evaluation the last iterate."""
        self.last = self.answer = at
        self.stationarity = self._unscored = None
        self._history.score(self.iterations, self._scores(at))
        if self.best is None or at.cost <= self.best.cost or self.judge.by_claims:
            self.best = at

    def _measure(self, seconds: float, *, final: bool = False) -> None:
        self.judge.allow(seconds)
        measure, at = self.judge.measure(self.last, self.evaluate, final=final)
        if at is not self.last and at.point is self.last.point:  # its cost was found afresh
            self._accept(at)
        self.stationarity, self.answer = measure, at

    def _decide(self) -> None:
        limits = self.limits
        at = self.last
        halted = False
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
        self._stop_if_late(self._spent[0])

    def _stop_if_converged(self) -> None:
        if self.stationarity is None or not self.stationarity <= self.judge.enough:
            return
        flaw = self.judge.degeneracy(self.answer)
        self.status = Status.DEGENERATE if flaw else Status.CONVERGED
        self.message = flaw or f"converged: stationarity {self.stationarity:.1e}"
        raise Stop

    def _check_time(self) -> None:
        self._stop_if_late(self._spent[0] + self._since(self._resumed)[0])

    def _stop_if_late(self, solver_seconds: float) -> None:
        limits = self.limits
        # A positive budget allows at least one step, unless the start has used up the reserve too.
        if time.perf_counter() >= self.deadline and (
            solver_seconds > 0 or not limits.max_seconds or self._seconds_left() <= 0
        ):
            self.stop(Status.MAX_SECONDS, f"reached max_seconds={limits.max_seconds:g}")
        # Steps of a few microseconds take less than their bookkeeping, which then ends the run.
        if limits.max_cpu_seconds < np.inf and (
            solver_seconds >= limits.max_cpu_seconds or self._seconds_left() <= 0
        ):
            self.stop(Status.MAX_SECONDS, f"reached max_cpu_seconds={limits.max_cpu_seconds:g}")

    def _seconds_left(self) -> float:
        cpu_seconds, wall_seconds, _ = self._since(self._began)
        return self.limits.seconds_left(cpu_seconds, wall_seconds)

    def _seconds_at_the_end(self) -> float:
        """For measuring the last iterate, which has a share that the run cannot use up."""
        cpu_seconds, wall_seconds, _ = self._since(self._began)
        return self.limits.seconds_left(cpu_seconds, wall_seconds, AFTERWARDS)

    def _since(self, then: Spent) -> Spent:
        now = self._now()
        return now[0] - then[0], now[1] - then[1], now[2] - then[2]

    def _now(self) -> Spent:
        """A plain tuple, as the time that it takes to make is charged to the solver."""
        return self.limits.cpu_clock(), time.perf_counter(), self.evaluate.passes


def _added(a: Spent, b: Spent) -> Spent:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]
