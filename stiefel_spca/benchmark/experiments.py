"""Running a grid of settings × instances × methods."""

from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import closing
from itertools import product
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from stiefel_spca.benchmark.archive import Archive
from stiefel_spca.benchmark.findings import Setting, Study
from stiefel_spca.benchmark.ranking import FIELDS, Trial, ranked
from stiefel_spca.benchmark.resume import Folder, vouched_for
from stiefel_spca.benchmark.runner import Entry, Methods, labelled, own_options
from stiefel_spca.benchmark.signatures import identity
from stiefel_spca.benchmark.tables import title
from stiefel_spca.benchmark.trials import Instance, Place
from stiefel_spca.checks import Seed, generator, number, whole_number
from stiefel_spca.data.threads import limited
from stiefel_spca.models.metric import default_tolerance
from stiefel_spca.models.problem import Problem

MAX_CPU_SECONDS = 10.0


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
    reuse: Iterable[str] | bool = False,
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
        Limit on the solver's own time in each run. Judging it may add a fifth and 0.1 s.
    seed : int or numpy.random.Generator
        Source of the instances' seeds and their starts.
    start : array or {"random", "subgradient", "pca", "spherical"}, optional
        As for `compare`. "subgradient" is the warm start of the papers on `L1`.
    out : path, optional
        A folder that keeps each finished run, with the machine and the versions. A later call
        may add settings, instances and methods. It reuses the runs of a built-in method that this
        version made with the same options, and runs any other method again. A problem whose cost
        or constraints have changed is refused.
    executor : concurrent.futures.Executor, optional
        It gets one task for each instance. For Dask, pass ``client.get_executor()``. With
        processes, `build` and the methods must pickle.
    tol : float, optional
        As for `solve`.
    progress : bool
        Show a progress bar.
    reuse : list of str, or True
        The labels whose runs in `out` still hold, whichever code or version made them; True for
        all. Name your own method here once you have stopped changing it.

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
    settings = _settings_of(grid)
    entries = labelled(methods)
    vouched = vouched_for(reuse, entries, out)
    budget = number(max_cpu_seconds, "max_cpu_seconds")
    tol = None if tol is None else number(tol, "tol", zero=True)
    start = start.lower() if isinstance(start, str) else start
    seed = 0 if seed is None else seed
    rng = generator(seed)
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
        conditions = {"seed": root, "start": start, "max_cpu_seconds": budget, "tol": tol}
        folder = Folder(Archive(out, conditions), settings, tasks, entries)
        trials = folder.reusable(vouched, by_elimination=reuse is not True)

    waiting = {}
    for place, task in tasks.items():
        left = {label: entry for label, entry in entries.items() if label not in trials[place]}
        if left:
            waiting[place] = (task, left)
    total = len(tasks) * len(entries)
    reused = sum(map(len, trials.values()))
    finished = _finished(waiting, executor)
    bar = tqdm(total=total, initial=reused, unit="run", leave=False, disable=not progress)
    # An executor's threads in this process cannot set OpenBLAS's limit if the caller has one.
    with limited(1), bar, closing(finished):
        for place, label, trial in finished:
            trials[place][label] = trial
            if out is not None:
                folder.save(place, label, trial)
            bar.update()

    runs = [
        run
        for place, own in trials.items()
        for run in ranked({label: own[label] for label in entries}, *place, seeds[place[1]])
    ]
    usual = f"the default, {default_tolerance(0):g} in double precision"
    notes = [f"Common tol: {usual if tol is None else tol}."]
    notes += own_options(entries)
    if reused:
        notes.append(f"Reused {reused} of {total} runs.")
    return Study(settings, runs, budget, notes=notes)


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
    known = [identity(setting) for setting in settings]
    for setting, mark in zip(settings, known, strict=True):
        if known.count(mark) > 1:
            raise ValueError(f"grid has the setting {title(setting)} twice; list each one once")
    return settings


def _is_list(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | Mapping)
