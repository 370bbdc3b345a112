"""The one runner of `compare` and `study`: several methods, one problem, one start, one clock."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.benchmark.snapshots import Snapshots
from stiefel_spca.benchmark.tables import title
from stiefel_spca.devices import DeviceClock
from stiefel_spca.models.problem import Problem
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.driver.run_limits import AFTERWARDS, Limits
from stiefel_spca.solvers.driver.start import starting_point
from stiefel_spca.solvers.solve import solve_quietly

Methods = Iterable[Any] | Mapping[str, Any] | None
Clock = Callable[[], float]

# Time is the budget that is fair to cheap and costly steps alike.
_MAX_ITERATIONS = 1_000_000
_REHEARSAL = 0.02  # of a run's budget: a small part of the fifth that a call may add
_LEAST_MEASURING = 0.02  # seconds; beyond them, measuring a run takes no longer than it did
_COARSE_TICK = 1e-4  # seconds, which is more than an iteration of a small problem takes


class Entry(NamedTuple):
    """A method, with the options that go to `solve` beside it."""

    method: Any
    options: dict[str, Any]


class Measured(NamedTuple):
    """A run, with the stationarity of each iterate of its trace; NaN where it was not measured."""

    result: Result
    stationarities: Array


class Race:
    """The conditions that all methods share. `budget` holds fields of `Limits`.

    The start is random, unless one is named or the problem needs a good one. Its name says which.
    """

    def __init__(
        self,
        problem: Problem,
        start: Any,
        rng: np.random.Generator,
        budget: dict[str, Any],
        **settings: Any,
    ) -> None:
        self.problem, model = problem, problem._afresh()._model
        if start is None and not (
            model.fit.needs_good_start or model.favours_sparse_basis or model.count
        ):
            start = "random"
        self.start = starting_point(model, start, rng)
        if start is None:
            source = model.fit.default_start
            name = source if isinstance(source, str) else "the problem's own"
            self.start = self.start._replace(
                name=name + ", turned by varimax" * model.favours_sparse_basis
            )
        shared = {"start": self.start, "seed": int(rng.integers(2**32)), "_budget": budget}
        self._settings = {
            "max_iterations": _MAX_ITERATIONS,
            "max_seconds": None,
            **shared,
            **settings,
        }

    def solve(self, entry: Entry, **limits: Any) -> Result:
        """One run, on the problem as its factory left it."""
        settings = self._settings | entry.options | limits
        return solve_quietly(self.problem._afresh(), entry.method, **settings)

    def measured(self, entry: Entry) -> Measured:
        """One run, and then the stationarity along it, for as long as its budget leaves time."""
        budget = self._settings["_budget"]
        max_seconds = (self._settings | entry.options)["max_seconds"]
        limits = Limits(0.0, 0, np.inf if max_seconds is None else max_seconds, **budget)
        snapshots = Snapshots()
        cpu_began, wall_began = limits.cpu_clock(), time.perf_counter()
        result = self.solve(entry, _budget=budget | {"witness": snapshots})
        most = 2 * (limits.cpu_clock() - cpu_began) + _LEAST_MEASURING

        def seconds_left() -> float:
            cpu, wall = limits.cpu_clock() - cpu_began, time.perf_counter() - wall_began
            return min(most - cpu, limits.seconds_left(cpu, wall, AFTERWARDS))

        model = self.problem._afresh()._model
        return Measured(result, snapshots.measured(model, result, seconds_left))

    def rehearse(self, entry: Entry, steps: int) -> None:
        """A few steps that are not judged. With none, it raises only what is wrong in the call."""
        budget = self._settings["_budget"]
        seconds = min(
            budget.get("max_cpu_seconds", np.inf), self._settings["max_seconds"] or np.inf
        )
        budget = budget | {"judged": False, "max_cpu_seconds": _REHEARSAL * seconds}
        self.solve(entry, max_iterations=steps, _budget=budget)

    def runs(
        self, entries: dict[str, Entry], repeats: int = 1
    ) -> Iterator[tuple[str, Measured | Exception]]:
        """Each label with its result, in turns. A method that raises an error takes no more."""
        failed = set()
        for repeat, (label, entry) in product(range(repeats), entries.items()):
            try:
                if repeat == 0:  # pay for imports and compilation before the clock runs
                    self.rehearse(entry, 2)
                if label not in failed:
                    yield label, self.measured(entry)
            except Exception as error:
                failed.add(label)
                yield label, error


def clock_for(problem: Problem, threads: int, given: Clock | None = None) -> Clock:
    """The clock for the runs on a problem. No CPU clock sees the work of a device."""
    table = problem._model.fit.table
    if table is not None and table.home is not None:
        return DeviceClock(table.home)
    return fine_clock(given or cpu_clock(problem, threads))


def cpu_clock(problem: Problem, threads: int) -> Clock:
    """The CPU clock of the process, or of this thread if other threads would be charged to a run.

    That of a thread serves only where a run has one BLAS thread and reads its own data.
    """
    table, this = problem._model.fit.table, threading.current_thread()
    is_serial = threads == 1 and (table is None or table.is_local)
    # Daemons only keep a progress bar or a notebook alive.
    has_company = any(not t.daemon and t is not this for t in threading.enumerate())
    return time.thread_time if is_serial and has_company else time.process_time


@cache
def fine_clock(cpu_clock: Clock) -> Clock:
    """This clock, or the wall's if it cannot time an iteration, as with Windows' 15.6 ms."""
    readings: set[float] = set()
    while len(readings) < 5:
        readings.add(cpu_clock())
    return cpu_clock if np.diff(sorted(readings)).min() < _COARSE_TICK else time.perf_counter


def labelled(methods: Any) -> dict[str, Entry]:
    """Methods in any accepted form, by their labels."""
    if isinstance(methods, Mapping):
        named = [(str(label), entry) for label, entry in methods.items()]
    else:
        single = isinstance(methods, str) or not isinstance(methods, Iterable)
        named = [(_name_of(method), method) for method in ([methods] if single else methods)]
    if not named:
        raise ValueError("methods is empty; name at least one, such as 'auto'")

    entries = {}
    for label, entry in named:
        match entry:
            case _ if label in entries:
                raise ValueError(f"methods has {label!r} twice; label each one in a dict")
            case (_, {"start": _}):
                raise ValueError(f"methods[{label!r}] has its own start; pass one start for all")
            case (method, Mapping() as options):
                entries[label] = Entry(method, dict(options))
            case _:
                entries[label] = Entry(entry, {})
    return entries


def own_options(entries: dict[str, Entry]) -> list[str]:
    """A table's notes on the methods that depart from the common conditions."""
    return [f"{label} ran with {title(e.options)}." for label, e in entries.items() if e.options]


def failure(error: Exception) -> str:
    """What a method raised, in one line."""
    return " ".join(f"raised {type(error).__name__}: {error}".split())


def _name_of(method: Any) -> str:
    match method:
        case str():
            return method
        case (method, _):
            return _name_of(method)
    return getattr(method, "__name__", type(method).__name__)
