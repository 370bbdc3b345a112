"""Running a grid of settings × instances × methods."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import closing
from itertools import product
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.benchmark.archive import Archive, digest, machine, signature
from stiefel_spca.benchmark.findings import Setting, Study
from stiefel_spca.benchmark.ranking import FIELDS, Trial, ranked, trial_of
from stiefel_spca.benchmark.runner import (
    Clock,
    Entry,
    Methods,
    Race,
    cpu_clock,
    fine_clock,
    labelled,
    own_options,
)
from stiefel_spca.benchmark.tables import title
from stiefel_spca.checks import Seed, generator, number, whole_number
from stiefel_spca.data.threads import blas_threads, limited
from stiefel_spca.models.metric import default_tolerance
from stiefel_spca.models.problem import Problem
from stiefel_spca.solvers.methods import METHODS, suitable_methods

MAX_CPU_SECONDS = 10.0

Place = tuple[int, int]  # of the setting in the grid, and of the instance


def study(
    build: Callable[..., Problem],
    grid: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    methods: Methods,
    *,
    instances: int = 10,
    max_cpu_seconds: float = MAX_CPU_SECONDS,
    seed: Seed = 0,
    start: Any = None,
    out: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    tol: float | None = None,
    progress: bool = False,
) -> Study:
    """Run every method on several random instances of every setting, from common starts.

    Each run has one BLAS thread, and is timed and scored as in `compare`. A method that fails,
    diverges or ends at another minimum is counted, and the rest go on.

    Parameters
    ----------
    build : callable
        ``build(**setting, seed=...)`` returns a `Problem`, as `compressed_modes` does.
    grid : dict of lists, or list of dicts
        The first stands for all its combinations; the second lists the settings.
    methods : list or dict
        As for `compare`.
    instances : int
        For each setting. Instance i has the same seed in every setting and for any `instances`.
    max_cpu_seconds : float
        Limit on each run.
    seed : int or numpy.random.Generator
        Source of the instances' seeds and their starts.
    start : array or {"random", "subgradient", "pca", "spherical"}, optional
        As for `compare`. "subgradient" is the warm start of the papers on `L1`.
    out : path, optional
        A folder that keeps each finished run, with the machine and the versions. A later call
        runs only what is not there, so it may also add settings, instances and methods. A method
        runs again if its code, options or closure have changed, or a global that it
        reads. A changed `build`, or changed data, is refused.
    executor : concurrent.futures.Executor, optional
        It gets one task for each instance. For Dask, pass ``client.get_executor()``. With
        processes, `build` and the methods must pickle.
    tol : float, optional
        As for `solve`.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Study

    References
    ----------
    Dolan, E. D. and Moré, J. J. (2002). Benchmarking optimization software with performance
    profiles. Mathematical Programming 91, 201–213.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> grid = {"p": [20, 30], "k": 1, "weight": 0.5}
    >>> found = spca.study(spca.random_sparse_pca, grid, ["auto"], instances=2)
    >>> [(record["p"], record["instance"]) for record in found.records]
    [(20, 0), (20, 1), (30, 0), (30, 1)]
    """
    from tqdm import tqdm

    if not callable(build):
        raise ValueError(
            f"build is a {type(build).__name__}; pass a function of a setting and a seed that "
            "returns a Problem, such as compressed_modes, or use compare for one problem"
        )
    if executor is not None and not isinstance(executor, Executor):
        raise ValueError(
            f"executor={executor!r} is not a concurrent.futures executor; pass one such as "
            "ProcessPoolExecutor(), or client.get_executor() for Dask"
        )
    if methods is None:
        raise ValueError("methods is None; name those to study, such as ['auto', 'manpg']")
    settings, entries = _settings_of(grid), labelled(methods)
    budget = number(max_cpu_seconds, "max_cpu_seconds")
    tol = None if tol is None else number(tol, "tol", zero=True)
    start = start.lower() if isinstance(start, str) else start
    rng = generator(seed := 0 if seed is None else seed)
    root = int(seed if isinstance(seed, Integral) else rng.integers(2**32))
    seeds = [
        int(np.random.SeedSequence([root, instance]).generate_state(1)[0])
        for instance in range(whole_number(instances, "instances"))
    ]
    tasks = {
        (s, i): Instance(build, settings[s], seeds[i], start, tol, budget)
        for s, i in product(range(len(settings)), range(len(seeds)))
    }

    trials: dict[Place, dict[str, Trial]] = {place: {} for place in tasks}
    if out is not None:
        conditions = {"build": build, "seed": root, "start": start, "max_cpu_seconds": budget}
        archive = Archive(out, conditions | {"tol": tol})
        # A run has two names: version 0.2 left out what a function reads by name.
        marks = [[signature(s, reach=r) for r in (True, False)] for s in settings]
        names: dict[tuple[int, int, str], list[str]] = {}
        for label, entry in entries.items():
            method = [signature([label, *entry], reach=r) for r in (True, False)]
            for s, i in tasks:
                names[s, i, label] = [digest(f"{marks[s][j]} {i} {method[j]}") for j in (0, 1)]
                if trial := archive.load(*names[s, i, label]):
                    trials[s, i][label] = trial
        _check_problems(tasks, trials)

    waiting = {
        place: (task, left)
        for place, task in tasks.items()
        if (left := {label: e for label, e in entries.items() if label not in trials[place]})
    }
    total, reused = len(tasks) * len(entries), sum(map(len, trials.values()))
    finished = _finished(waiting, executor)
    bar = tqdm(total=total, initial=reused, unit="run", leave=False, disable=not progress)
    # An executor's threads in this process cannot set OpenBLAS's limit if the caller has one.
    with limited(1), bar, closing(finished):
        for place, label, trial in finished:
            trials[place][label] = trial
            if out is not None:
                archive.save(names[*place, label][0], trial)
            bar.update()

    runs = [
        run
        for place, own in trials.items()
        for run in ranked({label: own[label] for label in entries}, *place, seeds[place[1]])
    ]
    usual = f"the default, {default_tolerance(0):g} in double precision"
    notes = [f"Common tol: {usual if tol is None else tol}."]
    notes += own_options(entries) + [f"Reused {reused} of {total} runs."] * bool(reused)
    return Study(settings, runs, budget, notes=notes)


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
        clock = fine_clock(clock or cpu_clock(problem, blas_threads()))
        budget = {"max_cpu_seconds": self.max_cpu_seconds, "cpu_clock": clock}
        rng = np.random.default_rng([self.seed, 1])  # not the numbers that `build` drew
        race = Race(problem, self.start, rng, budget, tol=self.tol)
        # A method that suits other settings of the grid, but not this one, is a failed run.
        unsuitable = set(METHODS) - set(suitable_methods(problem._model))
        for entry in entries.values():
            if str(entry.method).lower().replace("_", "-") not in unsuitable:
                race.rehearse(entry, 0)
        host = machine() | ({"clock": "wall"} if clock is time.perf_counter else {})
        probe, threads = _probe(problem), blas_threads()
        for label, run in race.runs(entries):
            trial = trial_of(problem._model, run)
            trial.facts["start"], trial.notes["probe"] = race.start.name, probe
            trial.notes["machine"] = host | {"threads": max(threads, blas_threads())}
            yield label, trial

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


def _probe(problem: Problem) -> float:
    """The cost at a fixed random point, which changes with the data wherever they come from."""
    return problem.cost(problem.start("random", 0))


def _check_problems(tasks: dict[Place, Instance], trials: dict[Place, dict[str, Trial]]) -> None:
    """Build one stored instance of each setting again, and refuse it if it has changed."""
    stored = {
        place[0]: (tasks[place], trial.notes)
        for place, own in trials.items()
        for trial in own.values()
        if "probe" in trial.notes
    }
    for task, notes in stored.values():
        problem = task.problem()
        rounding = problem._model.precision**0.75
        if not np.isclose(_probe(problem), notes["probe"], rtol=rounding, atol=0, equal_nan=True):
            raise ValueError(
                f"out holds a study with another build: its problem at {title(task.setting)} has "
                "changed, or is not fixed by the seed; restore the data, or pass another out"
            )


def _finished(
    waiting: dict[Place, tuple[Instance, dict[str, Entry]]], executor: Executor | None
) -> Generator[tuple[Place, str, Trial], None, None]:
    """The trials as they end. Whatever stops the study cancels the tasks that have not begun."""
    if executor is None:
        for place, (task, left) in waiting.items():
            yield from ((place, *found) for found in task.trials(left))
        return
    futures = {}
    try:
        for place, (task, left) in waiting.items():
            futures[executor.submit(Instance.in_worker, task, left)] = place
        for future in as_completed(futures):
            yield from ((futures[future], *found) for found in future.result())
    finally:
        for future in futures:
            future.cancel()


def _settings_of(grid: Any) -> list[Setting]:
    """Every combination of a dict of lists, or the dicts of a list."""
    if isinstance(grid, Mapping):
        axes = [values if _is_list(values) else [values] for values in grid.values()]
        grid = [dict(zip(grid, values, strict=True)) for values in product(*axes)]
    given = list(grid) if _is_list(grid) else []
    if not given or not all(isinstance(setting, Mapping) for setting in given):
        raise ValueError(
            "grid holds no settings; pass a dict of lists, such as {'p': [64, 128], 'k': [4]}, or "
            "a list of dicts, such as [{'p': 64, 'k': 4}]"
        )
    settings = [
        {name: v.item() if isinstance(v, np.generic) else v for name, v in s.items()} for s in given
    ]
    for name in {name for setting in settings for name in setting}:
        if not isinstance(name, str) or name in FIELDS:
            cure = "study draws the seeds" if name == "seed" else "rename that argument of build"
            raise ValueError(f"grid has the key {name!r}, which a record cannot hold; {cure}")
    known = [signature(setting) for setting in settings]
    for setting, mark in zip(settings, known, strict=True):
        if known.count(mark) > 1:
            raise ValueError(f"grid has the setting {title(setting)} twice; list each one once")
    return settings


def _is_list(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | Mapping)
