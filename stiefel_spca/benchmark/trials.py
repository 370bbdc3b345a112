"""The runs on one instance of a study. They may take place in another thread or machine."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.benchmark.entries import Entry, common_start, failure
from stiefel_spca.benchmark.gaps import noise_in, seeks_variance
from stiefel_spca.benchmark.machine import machine
from stiefel_spca.data.threads import blas_threads, limited
from stiefel_spca.models.model import Model
from stiefel_spca.models.problem import Problem
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.methods import METHODS, suitable_methods

MEASURES = ("cpu_time", "iterations", "cost", "sparsity", "feasibility")
_NUMBERS = (*MEASURES, "wall_time", "passes", "stationarity")
# What a record holds beside the setting.
FIELDS = (
    *("instance", "seed", "method", "outcome", *_NUMBERS, "adjusted_variance"),
    *("gap", "distance", "converged", "status", "message", "start"),
)

_ZERO = 1e-5  # the papers count a loading of this size as a zero
_TIME_RESOLUTION = 0.01  # a curve keeps one iterate for each such rise in the time


class Trial(NamedTuple):
    """What is kept of one run. One that failed has an empty curve and no point."""

    facts: dict[str, Any]  # for its record
    notes: dict[str, Any]  # for ranking it, and the machine
    curve: Array  # rows of CPU time, the least cost so far and perhaps −(most adjusted variance)
    point: Array  # in single precision, which tells minima apart


@dataclass(frozen=True)
class Instance:
    """A problem still to be built, and the methods still to be run on it."""

    build: Callable[..., Problem]
    setting: dict[str, Any]
    seed: int
    entries: dict[str, Entry]
    start: Any
    tol: float | None
    max_cpu_seconds: float

    def trials(self, clock: Callable[[], float]) -> Iterator[tuple[str, Trial]]:
        """Each method's label and trial, as soon as it is done."""
        problem = self._problem()
        # The start must not repeat the numbers that `build` drew from the same seed.
        model, rng = problem._model, np.random.default_rng([self.seed, 1])
        begin = common_start(model, self.start, rng)
        settings = {
            "start": begin,
            "tol": self.tol,
            "seed": int(rng.integers(2**32)),
            "_budget": {"max_cpu_seconds": self.max_cpu_seconds, "cpu_clock": clock},
        }
        # A method that suits other settings of the grid, but not this one, is a failed run.
        unsuitable = set(METHODS) - set(suitable_methods(model))
        for entry in self.entries.values():
            if str(entry.method).lower().replace("_", "-") not in unsuitable:
                entry.check(problem, settings)
        for label, entry in self.entries.items():
            threads = blas_threads()
            try:
                entry.warm_up(problem, settings)
                trial = _of_result(model, entry.run(problem, settings))
            except Exception as error:
                trial = _of_error(error)
            trial.facts["start"] = begin.name
            trial.notes["machine"] = machine() | {"threads": max(threads, blas_threads())}
            yield label, trial

    def in_worker(self) -> list[tuple[str, Trial]]:
        """All trials, by the clock of this thread, as others may share its process."""
        with limited(1, wait=False):
            return list(self.trials(time.thread_time))

    def _problem(self) -> Problem:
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


def _of_result(model: Model, result: Result) -> Trial:
    trace, point, field = result.trace, result.point, model.field
    excess = dagger(point) @ point - np.eye(point.shape[1])
    facts = {
        "cpu_time": float(trace.cpu_time[-1]),
        "iterations": result.iterations,
        "cost": float(result.cost),
        "sparsity": float(np.mean(field.moduli(result._matrix) <= _ZERO)),
        "feasibility": norm(excess) / field.multiplicity**0.5,
        "wall_time": float(trace.wall_time[-1]),
        "passes": int(trace.passes[-1]),
        "stationarity": result.stationarity,
        "converged": result.converged,
        "status": str(result.status),
        "message": result.message,
    }
    values = [trace.cost]
    if trace.adjusted_variance is not None:
        facts["adjusted_variance"] = float(trace.adjusted_variance[-1])
        values.append(-trace.adjusted_variance)
    notes = {
        "k": model.k,
        "noise": noise_in(1.0, model.precision),
        "seeks_variance": seeks_variance(result),
    }
    rough = point.astype(np.float32 if field.beta == 1 else np.complex64)
    return Trial(facts, notes, _thinned(trace.cpu_time, np.transpose(values)), rough)


def _of_error(error: Exception) -> Trial:
    ending = {"converged": False, "status": "failed", "message": failure(error)}
    return Trial(dict.fromkeys(_NUMBERS, np.nan) | ending, {}, np.empty((0, 3)), np.empty((0, 0)))


def _thinned(seconds: Array, values: Array) -> Array:
    """The start, and the iterates that set a record, as far as their times can be told apart."""
    least = np.minimum.accumulate(values)
    curve = np.column_stack([seconds, least])[np.r_[True, np.diff(least, axis=0).any(axis=1)]]
    ticks = np.log(curve[:, 0] + 1e-12) // _TIME_RESOLUTION
    kept = np.r_[np.diff(ticks) > 0, True]
    kept[0] = True
    return curve[kept]
