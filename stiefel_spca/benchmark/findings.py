"""The report of a study: its records, tables and figures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.benchmark.gaps import seconds_to
from stiefel_spca.benchmark.grid import Setting, shown, title
from stiefel_spca.benchmark.ranking import OUTCOMES, Run
from stiefel_spca.benchmark.summaries import Summary, as_booktabs, as_text
from stiefel_spca.benchmark.trials import MEASURES
from stiefel_spca.files import write_csv
from stiefel_spca.plots.convergence import plot_profiles, plot_quartiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Study:
    """Runs of several methods on many instances, as returned by `study`.

    `str(study)` is a table of means and standard deviations over the instances of each setting.
    They leave out only the runs that failed or diverged. The gap of a run is (f − f*)/(f₀ − f*),
    where f₀ is the cost at the start and f* is the least that any method saw on that instance.

    Attributes
    ----------
    records : list of dict
        One for each run. Beside the setting's own keys it has:

        - `instance`, `seed` (as `build` got it), `method` (the label) and `start`;
        - `outcome`: "converged", "other-minimum", "unfinished", "diverged" or "failed";
        - `cpu_time`, `wall_time`, `iterations`, `passes`, `cost` and `gap`, at the end of the run;
        - `sparsity`, the share of |U_ij| ≤ 10⁻⁵, and `feasibility`, ‖UᴴU − I‖;
        - `distance`, ‖UUᴴ − VVᴴ‖² from the V of the best run;
        - `converged`, `status`, `message` and `stationarity`, as in a `Result`;
        - under a count per component, `adjusted_variance`.
    settings : list of dict
    machines : list of dict
        The processor, the versions and the BLAS threads of each machine that took part.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> found = spca.study(spca.random_sparse_pca, {"p": 20, "k": 1, "weight": 0.5}, "auto")
    >>> {record["outcome"] for record in found.records}
    {'converged'}
    """

    def __init__(self, settings: list[Setting], runs: list[Run], max_cpu_seconds: float) -> None:
        self.settings, self._runs, self._budget = settings, runs, max_cpu_seconds
        self.records = [settings[run.setting] | run.facts for run in runs]
        self.machines = list({str(run.machine): run.machine for run in runs}.values())
        self._labels = list(dict.fromkeys(run.facts["method"] for run in runs))

    def __repr__(self) -> str:
        return "\n".join([*as_text(self._summaries()), "", *self._notes()])

    def to_csv(self, path: str | PathLike[str], *, runs: bool = False) -> None:
        """Write a line for each setting and method or, with `runs`, for each of the `records`.

        The first has the setting, the method, each measure's mean and its deviation (`cost` and
        `cost_sd`, and so on), and the number of runs of each outcome. A label that a spreadsheet
        would run as a formula gets a leading apostrophe.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> grid = {"p": 20, "k": 1, "weight": 0.5}
        >>> spca.study(spca.random_sparse_pca, grid, "auto", instances=2).to_csv("study.csv")
        """
        rows = self.records if runs else [summary.row() for summary in self._summaries()]
        names = list(dict.fromkeys(name for row in [*self.settings, *rows] for name in row))
        write_csv(path, names, ([shown(row.get(name, "")) for name in names] for row in rows))

    def to_latex(
        self, path: str | PathLike[str] | None = None, *, measures: Sequence[str] | None = None
    ) -> str:
        r"""The table as a `tabular` for the booktabs package; it is also written to any `path`.

        `measures` chooses among "cpu_time", "iterations", "cost", "sparsity" and "feasibility".

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> grid = {"p": 20, "k": 1, "weight": 0.5}
        >>> found = spca.study(spca.random_sparse_pca, grid, "auto", instances=2)
        >>> print(found.to_latex(measures=["cost"]))
        \begin{tabular}{lrr}
        \toprule
        method & cost & converged \\
        ...
        """
        known = self._measures()
        chosen = (
            known if measures is None else [measures] if isinstance(measures, str) else measures
        )
        if unknown := [name for name in chosen if name not in known]:
            raise ValueError(f"measures has {unknown[0]!r}; choose among {', '.join(known)}")
        source = as_booktabs(self._summaries(chosen))
        if path is not None:
            Path(path).write_text(source, encoding="utf-8")
        return source

    def plot_profile(self, gap: float = 1e-4, ax: Axes | None = None) -> Axes:
        """Draw the performance profiles of the CPU time to `gap`, on `ax` or on a new figure.

        At τ, a method's curve is the share of all instances on which it got there within τ times
        the time of the fastest. A run that never got there is within no τ.

        References
        ----------
        Dolan, E. D. and Moré, J. J. (2002). Benchmarking optimization software with performance
        profiles. Mathematical Programming 91, 201–213.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> grid = {"p": 20, "k": 1, "weight": 0.5}
        >>> found = spca.study(spca.random_sparse_pca, grid, ["auto", "soc"], instances=2)
        >>> len(found.plot_profile(gap=1e-6).lines)
        2
        """
        times = [seconds_to(gap, run.seconds, run.gaps) for run in self._runs]
        by_method = np.reshape(times, (-1, len(self._labels))).T
        return plot_profiles(dict(zip(self._labels, by_method, strict=True)), gap, ax=ax)

    def plot(self, ax: Axes | None = None, *, setting: Mapping[str, Any] | None = None) -> Axes:
        """Draw the median gap against CPU time, in a band between the quartiles of the instances.

        A run counts by the least gap that it has reached, and one that failed stays at the start.
        `setting`, such as ``{"p": 128}``, keeps only the instances that agree with it.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> grid = {"p": [20, 30], "k": 1, "weight": 0.5}
        >>> found = spca.study(spca.random_sparse_pca, grid, "auto", instances=2)
        >>> found.plot(setting={"p": 30}).get_title()
        'p = 30'
        """
        wanted = {name: shown(value) for name, value in (setting or {}).items()}
        agrees = [
            wanted.items() <= {n: shown(v) for n, v in s.items()}.items() for s in self.settings
        ]
        if not any(agrees):
            raise ValueError(f"setting={setting!r} is not in the grid; pass one of study.settings")
        curves: dict[str, list[tuple[Array, Array]]] = {label: [] for label in self._labels}
        for run in self._runs:
            if agrees[run.setting]:
                curves[run.facts["method"]].append((run.seconds, run.gaps))
        return plot_quartiles(curves, title(wanted), ax=ax)

    def _measures(self) -> list[str]:
        counted = any("adjusted_variance" in run.facts for run in self._runs)
        return [*MEASURES, *["adjusted_variance"] * counted]

    def _summaries(self, measures: Sequence[str] | None = None) -> list[Summary]:
        groups: dict[tuple[int, str], list[dict[str, Any]]] = {}
        for run in self._runs:
            groups.setdefault((run.setting, run.facts["method"]), []).append(run.facts)
        measures = self._measures() if measures is None else measures
        return [
            Summary.of(self.settings[setting], label, records, measures)
            for (setting, label), records in groups.items()
        ]

    def _notes(self) -> list[str]:
        facts = [run.facts for run in self._runs]
        starts = "; ".join(dict.fromkeys(record["start"] for record in facts))
        notes = [
            f"Mean ± standard deviation over {facts[-1]['instance'] + 1} instances, with at most "
            f"{self._budget:g} CPU seconds for a run.",
            f"Start: {starts}.",
        ]
        if any(run.by_variance for run in self._runs):
            notes.append("Under a count per component, runs are ranked by adjusted variance.")
        elif "adjusted_variance" in self._measures():
            notes.append("Runs are ranked by the cost, and not by adjusted variance.")
        notes += [
            "Machine: " + ", ".join(f"{name} {value}" for name, value in machine.items()) + "."
            for machine in self.machines
        ]
        for label in self._labels:
            lost = [r for r in facts if r["method"] == label and r["outcome"] in OUTCOMES[-2:]]
            for outcome, count in Counter(record["outcome"] for record in lost).items():
                first = next(record for record in lost if record["outcome"] == outcome)
                notes.append(f"{label}: {count} {outcome}; the first: {first['message']}")
        return notes
