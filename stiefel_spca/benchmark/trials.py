"""One instance of a study: its problem, its start, and the trials of the methods on it."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.benchmark.archive import machine
from stiefel_spca.benchmark.findings import Setting
from stiefel_spca.benchmark.fingerprint import fingerprint
from stiefel_spca.benchmark.ranking import Trial, trial_of
from stiefel_spca.benchmark.runner import Clock, Entry, Race, clock_for
from stiefel_spca.data.threads import blas_threads, limited
from stiefel_spca.devices import DeviceClock
from stiefel_spca.models.problem import Problem
from stiefel_spca.solvers.methods import METHODS, suitable_methods

Place = tuple[int, int]  # of the setting in the grid, and of the instance


class Instance(NamedTuple):
    """A problem still to be built, perhaps in another thread or machine, and its conditions."""

    build: Callable[..., Problem]
    setting: Setting
    seed: int
    start: Any
    tol: float | None
    max_cpu_seconds: float

    def trials(
        self, entries: dict[str, Entry], clock: Clock | None = None
    ) -> Iterator[tuple[str, Trial]]:
        """Each method's label and trial, as soon as it is done."""
        problem = self.problem()
        clock = clock_for(problem, blas_threads(), clock)
        race = self.race(problem, clock)
        # A method that suits other settings of the grid, but not this one, is a failed run.
        unsuitable = set(METHODS) - set(suitable_methods(problem._model))
        for entry in entries.values():
            if str(entry.method).lower().replace("_", "-") not in unsuitable:
                race.rehearse(entry, 0)
        is_wall = clock is time.perf_counter or isinstance(clock, DeviceClock)
        host = machine() | ({"clock": "wall"} if is_wall else {})
        threads = blas_threads()
        for label, run in race.runs(entries):
            trial = trial_of(problem._model, run)
            trial.facts["start"] = race.start.name
            trial.notes["problem"] = fingerprint(problem, trial.point)
            trial.notes["machine"] = host | {"threads": max(threads, blas_threads())}
            yield label, trial

    def race(self, problem: Problem, clock: Clock = time.process_time) -> Race:
        """The start and the limits that the methods share on this instance's problem."""
        budget = {"max_cpu_seconds": self.max_cpu_seconds, "cpu_clock": clock}
        rng = np.random.default_rng([self.seed, 1])  # not the numbers that `build` drew
        return Race(problem, self.start, rng, budget, tol=self.tol)

    def in_worker(self, entries: dict[str, Entry]) -> list[tuple[str, Trial]]:
        """All trials, by the clock of this thread, as others may share its process."""
        with limited(1) as obeyed:
            # The clock of a thread would miss the work of BLAS's other threads.
            return list(self.trials(entries, time.thread_time if obeyed else time.perf_counter))

    def problem(self) -> Problem:
        """What `build` returns."""
        try:
            problem = self.build(**self.setting, seed=self.seed)
        except Exception as error:
            error.add_note(f"in build(**{self.setting}, seed={self.seed})")
            raise
        if not isinstance(problem, Problem):
            raise ValueError(
                f"build returned a {type(problem).__name__}; return a Problem, as "
                "compressed_modes and huber_pca do"
            )
        return problem
