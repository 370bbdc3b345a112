"""The report of a comparison: its gaps, table, figure and CSV file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.benchmark.entries import is_seeded
from stiefel_spca.benchmark.gaps import APART, HIGHER, distance, gaps_of, noise_in, seconds_to
from stiefel_spca.benchmark.typeset import aligned
from stiefel_spca.files import write_csv
from stiefel_spca.plots.convergence import plot_convergence
from stiefel_spca.results.result import Result
from stiefel_spca.stored import Stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLE_GAPS = (1e-4, 1e-8)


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
    ) -> None:
        self._runs, self.failures, self.start = runs, dict(failures or {}), start
        self.ranked_by, self._target, self._counted = ranked_by, target, counted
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

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the gap against CPU time for each of `results`, on `ax` or on a new figure.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> problem = spca.huber_pca(spca.spiked_data(40, 8, 2, seed=0)[0], 2)
        >>> spca.compare(problem, ["mm"], repeats=1).plot().get_xlabel()
        'CPU time (s)'
        """
        curves = {
            label: (run.trace.cpu_time, self._gaps(run)) for label, run in self.results.items()
        }
        ax = plot_convergence(curves, ax=ax)
        if self.ranked_by != "cost":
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
        names += ["adjusted_variance"] * (self.ranked_by != "cost")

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
        rows = [["method", *goals, "iterations", "passes", "final gap", "converged"]]
        for label in self._runs:
            seconds = ["never" if np.isinf(t[label]) else f"{t[label]:.4f} s" for t in times]
            if (run := self.results.get(label)) is None:
                rows.append([label, *seconds, "-", "-", "-", "failed"])
                continue
            work = [str(run.iterations), f"{run.trace.passes[-1]:.0f}"]
            ending = [f"{self._gaps(run)[-1]:.0e}", "yes" if run.converged else "no"]
            rows.append([label, *seconds, *work, *ending])
        return "\n".join([*aligned(rows), "", *self._conditions(), *self._endings()])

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
            fixed = "" if is_seeded(self.start) else "; seed does not vary it"
            notes.append(f"Start: {self.start}{fixed}.")
        return notes

    def _endings(self) -> list[str]:
        best = min(self.results.values(), key=lambda run: self._values(run)[-1])
        least, notes = self._values(best)[-1], []
        for label, run in self.results.items():
            value = self._values(run)[-1]
            excess = value - least
            if not run.converged:
                notes.append(f"{label}: {run.message}")
            elif excess > max(HIGHER * (self._first - least), self._noise):
                apart = distance(run.point, best.point, run.loadings.shape[1]) > APART
                where = "at a different minimum, of" if apart else "near the best subspace, at"
                shown = run.cost if self.ranked_by == "cost" else -value
                notes.append(f"{label}: ended {where} {self.ranked_by} {shown:.10g}")
        return notes + [f"{label}: {message}" for label, message in self.failures.items()]
