"""The report of a study: its records, tables and figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, groupby, product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.benchmark.gaps import APART, seconds_to
from stiefel_spca.benchmark.quantities import check_passes, checked_axes
from stiefel_spca.benchmark.ranking import OUTCOMES, Run
from stiefel_spca.benchmark.tables import Cell, Section, as_booktabs, as_text, shown, title
from stiefel_spca.checks import flag, number, warn
from stiefel_spca.files import write_csv
from stiefel_spca.plots.convergence import plot_profiles, plot_quartiles
from stiefel_spca.stored import Stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Setting = dict[str, Any]

# Each measure's heading, and the formats of its mean and its deviation.
_COLUMNS = {
    "cpu_time": ("CPU s", ".3f", ".3f"),
    "iterations": ("iterations", ".0f", ".0f"),
    "passes": ("passes", ".1f", ".1f"),
    "cost": ("cost", "#.6g", ".2g"),
    "sparsity": ("sparsity", ".3f", ".3f"),
    "feasibility": ("feasibility", ".0e", ".0e"),
    "stationarity": ("stationarity", ".0e", ".0e"),
    "excess": ("cost - best", ".1e", ".0e"),
    "time_to_gap": ("s to gap", ".4f", ".4f"),
    "adjusted_variance": ("adjusted variance", "#.6g", ".2g"),
}


class Study(Stored):
    """Runs of several methods on many instances, as returned by `study`.

    `str(study)` is a table of means and standard deviations over the instances of each setting.
    They leave out the runs that failed or diverged, and the time and iterations of those that ran
    out of time. The gap of a run is (f − f*)/(f₀ − f*), where f₀ is the cost at the start and f* is
    the least that any method saw on that instance; `scored` offers another.

    Attributes
    ----------
    records : list of dict
        One for each run. Beside the setting's own keys it has:

        - `instance`, `seed` (as `build` got it), `method` (the label) and `start`;
        - `outcome`: "converged", "other-minimum", "unfinished", "diverged" or "failed";
        - `cpu_time`, `wall_time`, `iterations`, `passes`, `cost` and `gap`, at the end of the run;
        - `excess`, the cost less f*, and `time_to_gap`, which is inf if the run never arrived;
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

    def __init__(
        self,
        settings: list[Setting],
        runs: list[Run],
        max_cpu_seconds: float,
        *,
        notes: Sequence[str] = (),
    ) -> None:
        self.settings, self._runs, self._budget = settings, runs, max_cpu_seconds
        self._gap = 1e-4
        self._relative_to = "start"
        self._same_minimum = False
        self.machines = list({str(run.machine): run.machine for run in runs}.values())
        self._labels = list(dict.fromkeys(run.facts["method"] for run in runs))
        self._remarks = notes

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        return [self.settings[run.setting] | run.facts for run in self._scored_runs()]

    def __repr__(self) -> str:
        return "\n".join([*as_text(*self._table(self._measures())), "", *self._notes()])

    def scored(
        self, *, gap: float = 1e-4, relative_to: str = "start", same_minimum: bool = False
    ) -> Study:
        """The same runs, with tables, records and figures under other rules. Nothing runs again.

        Parameters
        ----------
        gap : float
            The gap whose time is tabulated.
        relative_to : {"start", "best"}
            The gap is (f − f*)/(f₀ − f*), or (f − f*)/|f*|, which a bad start does not flatter.
        same_minimum : bool
            Keep only the instances on which every method reached the best minimum or, if cut
            short, came within `gap` or near its subspace. Luck with minima then counts for nothing.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> found = spca.study(spca.random_sparse_pca, {"p": 20, "k": 1, "weight": 0.5}, "auto")
        >>> len(found.scored(gap=1e-3, relative_to="best", same_minimum=True).records)
        10
        """
        if relative_to not in ("start", "best"):
            raise ValueError(f"relative_to={relative_to!r} is not known; pass 'start' or 'best'")
        if relative_to == "best" and any(run.by_variance for run in self._runs):
            raise ValueError("relative_to='best' needs runs that are ranked by cost; pass 'start'")
        other = copy(self)
        other._gap = number(gap, "gap", zero=True)
        other._relative_to = relative_to
        other._same_minimum = flag(same_minimum, "same_minimum")
        vars(other).pop("records", None)
        if not other.records:
            raise ValueError(
                "same_minimum keeps no instance, as the methods meet on none; leave out those "
                "that end elsewhere, or give them more time"
            )
        return other

    def to_csv(self, path: str | PathLike[str], *, runs: bool = False) -> None:
        """Write a line for each setting and method or, with `runs`, for each of the `records`.

        The first has the setting, the method, each measure's mean and its deviation (`cost` and
        `cost_sd`, and so on), and the numbers of runs that arrived at the gap and of each outcome.
        A label that a spreadsheet would run as a formula gets a leading apostrophe.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> grid = {"p": 20, "k": 1, "weight": 0.5}
        >>> spca.study(spca.random_sparse_pca, grid, "auto", instances=2).to_csv("study.csv")
        """
        rows = self.records if runs else [self.settings[s] | row for s, row in self._summaries()]
        names = list(dict.fromkeys(name for row in [*self.settings, *rows] for name in row))
        write_csv(path, names, ([shown(row.get(name, "")) for name in names] for row in rows))

    def to_latex(
        self, path: str | PathLike[str] | None = None, *, measures: Sequence[str] | None = None
    ) -> str:
        r"""The table as a `tabular` for the booktabs package; it is also written to any `path`.

        `measures` chooses among "cpu_time", "iterations", "cost", "sparsity", "feasibility",
        "stationarity", "excess", "time_to_gap" and, for problems with data, "passes".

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
        chosen = [measures] if isinstance(measures, str) else measures or known
        unknown = [name for name in chosen if name not in known]
        if unknown:
            raise ValueError(f"measures has {unknown[0]!r}; choose among {', '.join(known)}")
        source = as_booktabs(*self._table(chosen))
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
        runs = self._scored_runs()
        note = _stopped_short(runs, gap)
        if note:
            warn(note)
        times = [seconds_to(gap, run.seconds, run.gaps) for run in runs]
        by_method = np.reshape(times, (-1, len(self._labels))).T
        return plot_profiles(dict(zip(self._labels, by_method, strict=True)), gap, ax=ax)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        setting: Mapping[str, Any] | None = None,
        x: str = "cpu_time",
        y: str = "gap",
    ) -> Axes:
        """Draw each method's median progress, in a band between the quartiles of the instances.

        A run counts by the least value that it has reached, and one that failed stays at the start.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        setting : dict, optional
            Such as ``{"p": 128}``. It keeps only the instances that agree with it.
        x : {"cpu_time", "iterations", "passes"}
        y : {"gap", "stationarity"}
            The second is `problem.stationarity`, at iterations that lie ever further apart.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> grid = {"p": [20, 30], "k": 1, "weight": 0.5}
        >>> found = spca.study(spca.random_sparse_pca, grid, "auto", instances=2)
        >>> found.plot(setting={"p": 30}).get_title()
        'p = 30'
        """
        x, y = checked_axes(x, y)
        wanted = {name: shown(value) for name, value in (setting or {}).items()}
        agrees = [
            wanted.items() <= {n: shown(v) for n, v in s.items()}.items() for s in self.settings
        ]
        runs = [run for run in self._scored_runs() if agrees[run.setting]]
        if not runs:
            raise ValueError(f"setting={setting!r} has no runs; pass one of study.settings")
        curves: dict[str, list[tuple[Array, Array]]] = {label: [] for label in self._labels}
        for run in runs:
            curves[run.facts["method"]].append(run.curve(x, y))
        check_passes(x, chain(*curves.values()))
        ax = plot_quartiles(curves, title(wanted), x=x, y=y, ax=ax)
        if y == "gap" and self._relative_to == "best":
            ax.set_ylabel(r"$(f - f^*)\,/\,|f^*|$")
        return ax

    def _scored_runs(self) -> list[Run]:
        kept = []
        for _, group in groupby(self._runs, lambda run: (run.setting, run.facts["instance"])):
            runs = list(group)
            best = float(min(run.costs.min(initial=np.inf) for run in runs))
            for place, run in enumerate(runs):
                facts = run.facts | {"excess": run.facts["cost"] - best}
                gaps = run.gaps
                if self._relative_to == "best":
                    size = abs(best) or 1
                    facts["gap"] = facts["excess"] / size
                    gaps = (run.costs - best) / size
                facts["time_to_gap"] = seconds_to(self._gap, run.seconds, gaps)
                runs[place] = run._replace(facts=facts, gaps=gaps)
            if not self._same_minimum or all(_meets(run.facts) for run in runs):
                kept += runs
        return kept

    def _measures(self) -> list[str]:
        """The measures that apply. Not every problem has passes, or an adjusted variance."""
        applies = {
            "passes": any(run.facts["passes"] > 0 for run in self._runs),
            "adjusted_variance": any("adjusted_variance" in run.facts for run in self._runs),
        }
        return [name for name in _COLUMNS if applies.get(name, True)]

    def _summaries(self) -> list[tuple[int, dict[str, Any]]]:
        """For each setting and method, the setting's place and the moments and counts."""
        groups: dict[tuple[int, str], list[dict[str, Any]]] = {}
        for run in self._scored_runs():
            groups.setdefault((run.setting, run.facts["method"]), []).append(run.facts)
        measures = self._measures()
        return [(place, _summary(records, measures)) for (place, _), records in groups.items()]

    def _table(self, measures: Sequence[str]) -> tuple[list[Cell], list[Section]]:
        """The header and the sections of the table. An outcome that no run had gets no column."""
        summaries = self._summaries()
        counts = ["arrived", "converged"] if "time_to_gap" in measures else ["converged"]
        counts += [c for c in map(_key, OUTCOMES[1:]) if any(row[c] for _, row in summaries)]

        def moments(row: dict[str, Any], name: str) -> list[str]:
            pairs = zip((row[name], row[f"{name}_sd"]), _COLUMNS[name][1:], strict=True)
            return [format(value, form) for value, form in pairs if np.isfinite(value)]

        sections: dict[int, Section] = {s: (title(self.settings[s]), []) for s, _ in summaries}
        for place, row in summaries:
            cells = [moments(row, name) for name in measures]
            sections[place][1].append([row["method"], *cells, *(str(row[c]) for c in counts)])
        headings = [_COLUMNS[name][0] for name in measures] + [c.replace("_", " ") for c in counts]
        return ["method", *headings], list(sections.values())

    def _notes(self) -> list[str]:
        runs, methods = self._scored_runs(), len(self._labels)
        facts = [run.facts for run in runs]
        unit = "|f*|" if self._relative_to == "best" else "(f0 - f*)"
        notes = [
            f"Mean ± standard deviation over {self._runs[-1].facts['instance'] + 1} instances, "
            f"with at most {self._budget:g} CPU seconds for a run.",
            "CPU s, iterations and passes leave out the runs that used all of that time.",
            f"The time to a gap (f - f*)/{unit} of {self._gap:g} is that of the runs that arrived.",
            f"Start: {'; '.join(dict.fromkeys(record['start'] for record in facts))}.",
            *self._remarks,
            *filter(None, [_stopped_short(runs, self._gap)]),
        ]
        if self._same_minimum:
            kept, total = len(runs) // methods, len(self._runs) // methods
            notes.append(f"Kept the {kept} of {total} instances on which all methods meet.")
        if any(run.by_variance for run in self._runs):
            notes.append("Under a count per component, runs are ranked by adjusted variance.")
        elif "adjusted_variance" in self._measures():
            notes.append("Runs are ranked by the cost, and not by adjusted variance.")
        notes += [
            "Machine: " + ", ".join(f"{name} {value}" for name, value in machine.items()) + "."
            for machine in self.machines
        ]
        for label, outcome in product(self._labels, OUTCOMES[-2:]):
            lost = [r for r in facts if (r["method"], r["outcome"]) == (label, outcome)]
            if lost:
                notes.append(f"{label}: {len(lost)} {outcome}; the first: {lost[0]['message']}")
        return notes


def _summary(records: list[dict[str, Any]], measures: Sequence[str]) -> dict[str, Any]:
    """One method on one setting. A moment of too few runs is NaN."""
    row = {"method": records[0]["method"]}
    ended = [record for record in records if record["outcome"] not in OUTCOMES[-2:]]
    timed = [record for record in ended if record["status"] != "max-seconds"]
    arrived = [record for record in records if record["time_to_gap"] < np.inf]
    among = {"cpu_time": timed, "iterations": timed, "passes": timed, "time_to_gap": arrived}
    for name in measures:
        values = [record[name] for record in among.get(name, ended) if name in record]
        row[name] = float(np.mean(values)) if values else np.nan
        row[f"{name}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
    outcomes = [record["outcome"] for record in records]
    return row | {"arrived": len(arrived)} | {_key(o): outcomes.count(o) for o in OUTCOMES}


def _key(outcome: str) -> str:
    return outcome.replace("-", "_")


def _meets(facts: dict[str, Any]) -> bool:
    on_its_way = facts["time_to_gap"] < np.inf or facts["distance"] <= APART
    return facts["outcome"] == "converged" or (facts["outcome"] == "unfinished" and on_its_way)


def _stopped_short(runs: list[Run], gap: float) -> str | None:
    """A note on the runs that converged to the best minimum, and yet never came within `gap`."""
    short = sum(run.facts["outcome"] == "converged" and run.gaps[-1] > gap >= 0 for run in runs)
    if not short:
        return None
    return (
        f"{short} converged runs were stopped by tol above the gap of {gap:g}, and count as not "
        "arrived; lower tol, or raise the gap."
    )
