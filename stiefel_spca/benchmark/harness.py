"""Running several methods on one problem under the same conditions."""

from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stiefel_spca.benchmark.comparison import Comparison
from stiefel_spca.benchmark.entries import Methods, common_start, failure, labelled
from stiefel_spca.benchmark.gaps import seeks_variance
from stiefel_spca.checks import Seed, generator, number, warn, whole_number
from stiefel_spca.data.threads import blas_threads, limited
from stiefel_spca.models.problem import Problem, model_of
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.methods import METHODS, suitable_methods

MAX_SECONDS = 10.0

# The gap falls as the square of the gradient, so this takes it well past the plot's 1e-10.
_TOLERANCE = 1e-7
_ROUNDING_MARGIN = 100  # single precision cannot resolve a gradient that small


def compare(
    problem: Problem,
    methods: Methods = None,
    *,
    start: ArrayLike | str | None = None,
    repeats: int = 3,
    seed: Seed = 0,
    threads: int = 1,
    max_seconds: float | None = MAX_SECONDS,
    progress: bool = False,
    max_cpu_seconds: float | None = None,
    target: float | None = None,
) -> Comparison:
    """Time several methods on one problem, from one start.

    After a warm-up of each, the methods take turns, so that a busy moment of the machine does not
    fall on one of them. All are scored by `problem.cost` at feasible points, with the clock
    stopped. A method that stops short or raises an error gives no warning: the table reports it,
    and the others go on. Only if every method fails is the first error raised.

    Parameters
    ----------
    problem : Problem
    methods : list or dict, optional
        Anything that `solve` takes as `method`, in a list; or a dict from a label to a method or
        to `(method, options)`, where the options go to `solve`. By default, those that suit the
        problem and whose steps cost no more than a few passes over the data.
    start : array or {"random", "subgradient", "pca", "spherical"}, optional
        By default random. A problem that needs a good start, as under `L1`, gets the default of
        `solve`, which `seed` seldom varies. The table names the start.
    repeats : int
        Timed runs of each method, all from the same start.
    seed : int or numpy.random.Generator
        Source of the random start.
    threads : int
        BLAS threads during the runs. CPU time adds up over threads.
    max_seconds : float or None
        Limit on the wall time of each run. The default gives way to `max_cpu_seconds`.
    progress : bool
        Show a progress bar.
    max_cpu_seconds : float, optional
        Limit on the CPU time of each run.
    target : float, optional
        A cost at which each run stops. It is also the f* of the gaps.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> problem = spca.compressed_modes(32, 1, 0.15)
    >>> comparison = spca.compare(problem, ["soc", "slpg"], target=0.7, repeats=1)
    >>> [str(result.status) for result in comparison.results.values()]
    ['target', 'target']
    """
    from tqdm import tqdm

    model = model_of(problem, "compare(huber_pca(X, k))")
    repeats, threads = whole_number(repeats, "repeats"), whole_number(threads, "threads")
    if methods is None:
        usual = [name for name in suitable_methods(model) if METHODS[name].usual]
        methods = usual if model.count is None else ["auto"]
    entries, budget = labelled(methods), _budget(max_cpu_seconds, target)
    if max_cpu_seconds is not None and max_seconds is MAX_SECONDS:
        max_seconds = None

    rng = generator(seed)
    begin = common_start(model, start, rng)
    settings: dict[str, Any] = {
        "start": begin,
        "tol": max(_TOLERANCE, _ROUNDING_MARGIN * model.precision),
        "max_seconds": max_seconds,
        "seed": int(rng.integers(2**32)),
        "_budget": budget,
    }
    runs: dict[str, list[Result]] = {label: [] for label in entries}
    errors: dict[str, Exception] = {}
    with limited(threads) as obeyed:
        if not obeyed:
            warn(
                f"BLAS kept {blas_threads()} threads in place of threads={threads}; call compare "
                "from the main thread, or set OPENBLAS_NUM_THREADS before Python starts"
            )
        for entry in entries.values():
            entry.check(problem, settings)
        turns = list(product(range(-1, repeats), entries))
        for repeat, label in tqdm(turns, unit="run", leave=False) if progress else turns:
            try:
                if repeat < 0:
                    entries[label].warm_up(problem, settings)
                elif label not in errors:
                    runs[label].append(entries[label].run(problem, settings))
            except Exception as error:
                errors[label], runs[label] = error, []
    if len(errors) == len(entries):
        raise errors[next(iter(entries))]
    searched = any(seeks_variance(run) for repeated in runs.values() for run in repeated)
    return Comparison(
        runs,
        model.precision,
        failures={label: failure(error) for label, error in errors.items()},
        start=begin.name,
        ranked_by="adjusted variance" if searched and target is None else "cost",
        target=budget.get("target"),
        counted=model.count is not None,
    )


def _budget(max_cpu_seconds: Any, target: Any) -> dict[str, float]:
    budget = {}
    if max_cpu_seconds is not None:
        budget["max_cpu_seconds"] = number(max_cpu_seconds, "max_cpu_seconds", zero=True)
    if target is not None:
        if isinstance(target, bool) or not (
            isinstance(target, Real) and np.isfinite(float(target))
        ):
            raise ValueError(f"target={target!r} is not valid; pass a finite cost at which to stop")
        budget["target"] = float(target)
    return budget
