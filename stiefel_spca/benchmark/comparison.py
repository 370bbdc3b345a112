"""Several methods on one problem, and their gaps, table, figure and CSV file."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from stiefel_spca.algebra import Array
from stiefel_spca.benchmark.gaps import (
    APART,
    HIGHER,
    distance,
    gaps_of,
    is_unexplained,
    noise_in,
    seconds_to,
    seeks_variance,
)
from stiefel_spca.benchmark.quantities import abscissae, check_passes, checked_axes, not_stored
from stiefel_spca.benchmark.runner import (
    Methods,
    Race,
    clock_for,
    failure,
    labelled,
    own_options,
)
from stiefel_spca.benchmark.tables import aligned
from stiefel_spca.checks import Seed, generator, number, warn, whole_number
from stiefel_spca.data.threads import blas_threads, limited
from stiefel_spca.devices import DeviceClock
from stiefel_spca.files import write_csv
from stiefel_spca.models.problem import Problem, model_of
from stiefel_spca.plots.convergence import plot_convergence
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.methods import METHODS, suitable_methods
from stiefel_spca.stored import Stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SECONDS = 10.0

# The gap falls as the square of the gradient, so this takes it well past the plot's 1e-10.
_TOLERANCE = 1e-7
_ROUNDING_MARGIN = 100  # single precision cannot resolve a gradient that small
_TABLE_GAPS = (1e-4, 1e-8)
_CLOCK_NOTES = {
    time.perf_counter: ["The times are wall times, as the CPU clock is too coarse."],
    time.thread_time: ["The times are those of the calling thread, as the process has others."],
}
_DEVICE_NOTE = "The times are wall times, each read after waiting for the device."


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
    fall on one of them. Each run begins as the factory left the problem, with nothing cached by an
    earlier one. All are scored by `problem.cost` at feasible points, with the clock stopped. A
    method that stops short or raises an error gives no warning: the table reports it, and the
    others go on. Only if every method fails is the first error raised.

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
        Limit on the solver's own CPU time in each run. Judging it may add a fifth and 0.1 s.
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
        methods = (usual or suitable_methods(model)) if model.count is None else ["auto"]
    entries = labelled(methods)
    budget: dict[str, Any] = {}
    if max_cpu_seconds is not None:
        budget["max_cpu_seconds"] = number(max_cpu_seconds, "max_cpu_seconds", zero=True)
        max_seconds = None if max_seconds is MAX_SECONDS else max_seconds
    if target is not None:
        if isinstance(target, bool) or not (isinstance(target, Real) and abs(target) < np.inf):
            raise ValueError(f"target={target!r} is not valid; pass a finite cost at which to stop")
        budget["target"] = float(target)
    tol = max(_TOLERANCE, _ROUNDING_MARGIN * model.precision)

    runs: dict[str, list[Result]] = {label: [] for label in entries}
    stationarities: dict[str, list[Array]] = {label: [] for label in entries}
    errors: dict[str, Exception] = {}
    with limited(threads) as obeyed:
        if not obeyed:
            warn(
                f"BLAS kept {blas_threads()} threads in place of threads={threads}; call compare "
                "from the main thread, or set OPENBLAS_NUM_THREADS before Python starts"
            )
        clock = clock_for(problem, blas_threads())
        budget["cpu_clock"] = clock
        race = Race(problem, start, generator(seed), budget, tol=tol, max_seconds=max_seconds)
        for entry in entries.values():
            race.rehearse(entry, 0)
        turns = race.runs(entries, repeats)
        total = repeats * len(entries)
        for label, run in tqdm(turns, total=total, unit="run", leave=False, disable=not progress):
            if isinstance(run, Exception):
                errors[label] = run
                runs[label] = []
            else:
                runs[label].append(run.result)
                stationarities[label].append(run.stationarities)
    if len(errors) == len(entries):
        raise errors[next(iter(entries))]
    searched = any(seeks_variance(run) for repeated in runs.values() for run in repeated)
    return Comparison(
        runs,
        model.precision,
        failures={label: failure(error) for label, error in errors.items()},
        start=race.start.name,
        ranked_by="adjusted variance" if searched and target is None else "cost",
        target=budget.get("target"),
        counted=model.count is not None,
        notes=own_options(entries) + _notes_on(clock),
        stationarities=stationarities,
    )


def _notes_on(clock: Any) -> list[str]:
    return [_DEVICE_NOTE] if isinstance(clock, DeviceClock) else _CLOCK_NOTES.get(clock, [])


class Comparison(Stored):
    """Timed runs of several methods from one start, as returned by `compare`.

    Progress is measured by the gap (f − f*)/(f₀ − f*), where f₀ is the cost at the start and f* is
    the `target`, or else the best cost that any run saw. `str(comparison)` is a table.

    Attributes
    ----------
    results : dict from label to Result
        For each method that did not fail, the repeat that took the median CPU time.
    failures : dict from label to str
        What each of the other methods raised.
    start : str
        The name of the start.
    ranked_by : {"cost", "adjusted variance"}
        The second if the support search took part under a count per component, and there was no
        target. f is then minus the adjusted variance.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(40, 8, 2, seed=0)
    >>> comparison = spca.compare(spca.huber_pca(X, 2), ["mm"], repeats=1)
    >>> comparison.start, comparison.ranked_by, comparison.results["mm"].converged
    ('random', 'cost', True)
    """

    # For each repeat, the stationarity of each iterate or NaN. Pickles up to 0.3.0 have none.
    _stationarities: Mapping[str, Sequence[Array]] | None = None

    def __init__(
        self,
        runs: Mapping[str, Sequence[Result]],
        precision: float = 2.0**-52,
        *,
        failures: Mapping[str, str] | None = None,
        start: str = "unknown",
        ranked_by: str = "cost",
        target: float | None = None,
        counted: bool = False,
        notes: Sequence[str] = (),
        stationarities: Mapping[str, Sequence[Array]] | None = None,
    ) -> None:
        self._stationarities = stationarities
        self._runs = runs
        self.failures = dict(failures or {})
        self.start = start
        self.ranked_by = ranked_by
        self._target = target
        self._counted = counted
        self._notes = notes
        self.results = {
            label: sorted(repeats, key=lambda run: run.trace.cpu_time[-1])[len(repeats) // 2]
            for label, repeats in runs.items()
            if repeats
        }
        values = [self._values(run) for repeats in runs.values() for run in repeats]
        self._first = float(values[0][0])
        self._best = float(np.nanmin(np.concatenate(values))) if target is None else target
        self._noise = noise_in(self._first, precision)

    def time_to(self, gap: float) -> dict[str, float]:
        """Each method's median CPU seconds to its first iterate within `gap`; inf if never.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> problem = spca.huber_pca(spca.spiked_data(40, 8, 2, seed=0)[0], 2)
        >>> methods = {"all": "mm", "no step": ("mm", {"max_iterations": 0})}
        >>> spca.compare(problem, methods, repeats=1).time_to(1e-8)
        {'all': ..., 'no step': inf}
        """

        def median(repeats: Sequence[Result]) -> float:
            times = [seconds_to(gap, run.trace.cpu_time, self._gaps(run)) for run in repeats]
            return float(np.median(times or np.inf))

        return {label: median(repeats) for label, repeats in self._runs.items()}

    def plot(self, ax: Axes | None = None, *, x: str = "cpu_time", y: str = "gap") -> Axes:
        """Draw the progress of each of `results`, on `ax` or on a new figure.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        x : {"cpu_time", "iterations", "passes"}
        y : {"gap", "stationarity"}
            The second is `problem.stationarity`, at iterations that lie ever further apart.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> problem = spca.huber_pca(spca.spiked_data(40, 8, 2, seed=0)[0], 2)
        >>> spca.compare(problem, ["mm"], repeats=1).plot().get_xlabel()
        'CPU time (s)'
        """
        x, y = checked_axes(x, y)
        curves = {label: self._curve(label, x, y) for label in self.results}
        check_passes(x, curves.values())
        ax = plot_convergence(curves, x=x, y=y, ax=ax)
        if y == "gap" and self.ranked_by != "cost":
            ax.set_ylabel(f"{ax.get_ylabel()}, in {self.ranked_by}")
        return ax

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write a line for every iterate of every repeat.

        The columns are method, repeat, iteration, passes, cpu_time, wall_time, cost and gap, and
        then adjusted_variance if the methods are ranked by it. A label that a spreadsheet would
        run as a formula gets a leading apostrophe.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> problem = spca.huber_pca(spca.spiked_data(40, 8, 2, seed=0)[0], 2)
        >>> spca.compare(problem, ["mm"], repeats=1).to_csv("comparison.csv")
        """
        names = ["passes", "cpu_time", "wall_time", "cost", "gap"]
        if self.ranked_by != "cost":
            names.append("adjusted_variance")

        def columns(run: Result) -> list[Array]:
            return [self._gaps(run) if n == "gap" else getattr(run.trace, n) for n in names]

        rows = (
            [label, repeat, iteration, *values]
            for label, repeats in self._runs.items()
            for repeat, run in enumerate(repeats)
            for iteration, values in enumerate(zip(*columns(run), strict=True))
        )
        write_csv(path, ["method", "repeat", "iteration", *names], rows)

    def __repr__(self) -> str:
        times = [self.time_to(gap) for gap in _TABLE_GAPS]
        goals = [f"to {gap:.0e}" for gap in _TABLE_GAPS]
        rows = [
            ["method", *goals, "iterations", "passes", "final gap", "stationarity", "converged"]
        ]
        for label in self._runs:
            seconds = ["never" if np.isinf(t[label]) else f"{t[label]:.4f} s" for t in times]
            run = self.results.get(label)
            if run is None:
                rows.append([label, *seconds, "-", "-", "-", "-", "failed"])
                continue
            work = [str(run.iterations), f"{run.trace.passes[-1]:.2f}".rstrip("0").rstrip(".")]
            errors = [f"{self._gaps(run)[-1]:.0e}", f"{run.stationarity:.0e}"]
            rows.append([label, *seconds, *work, *errors, "yes" if run.converged else "no"])
        return "\n".join([*aligned(rows), "", *self._conditions(), *self._notes, *self._endings()])

    def _curve(self, label: str, x: str, y: str) -> tuple[Array, Array]:
        run = self.results[label]
        if y == "gap":
            return abscissae(run, x), self._gaps(run)
        if self._stationarities is None:
            raise not_stored(x, y)
        values = self._stationarities[label][self._runs[label].index(run)]
        is_measured = np.isfinite(values)
        return abscissae(run, x)[is_measured], values[is_measured]

    def _values(self, run: Result) -> Array:
        if self.ranked_by == "cost":
            return run.trace.cost
        assert run.trace.adjusted_variance is not None
        return -run.trace.adjusted_variance

    def _gaps(self, run: Result) -> Array:
        return gaps_of(self._values(run), self._first, self._best, self._noise)

    def _conditions(self) -> list[str]:
        best = f"{'' if self._target is None else 'the target '}f* = {self._best:.10g}"
        notes = [
            f"Median CPU time to a gap (f - f*)/(f0 - f*), with f0 = {self._first:.10g} and {best}."
        ]
        if self.ranked_by != "cost":
            notes.append("Ranked by adjusted variance, and not by the cost: f is its negative.")
        elif self._counted:
            notes.append("Ranked by the cost, and not by adjusted variance.")
        if self.start != "unknown":
            is_random = self.start.startswith(("random", "subgradient"))
            fixed = "" if is_random else "; seed does not vary it"
            notes.append(f"Start: {self.start}{fixed}.")
        return notes

    def _endings(self) -> list[str]:
        def final(run: Result) -> float:
            """The value with exact zeros, which tells minima apart better than the trace's."""
            return run.cost if self.ranked_by == "cost" else self._values(run)[-1]

        best = min(self.results.values(), key=final)
        least = final(best)
        notes = []
        for label, run in self.results.items():
            value = final(run)
            excess = value - least
            if not run.converged:
                notes.append(f"{label}: {run.message}")
            elif excess > max(HIGHER * (self._first - least), self._noise):
                apart = distance(run.point, best.point, run.loadings.shape[1]) > APART
                size = max(self._first - least, abs(least))
                apart = apart or is_unexplained(excess, size, run.stationarity)
                where = "at a different minimum, of" if apart else "near the best subspace, at"
                shown = value if self.ranked_by == "cost" else -value
                notes.append(f"{label}: ended {where} {self.ranked_by} {shown:.10g}")
        return notes + [f"{label}: {message}" for label, message in self.failures.items()]
