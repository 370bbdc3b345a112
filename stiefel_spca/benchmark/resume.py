"""Which of a folder's runs a study takes over, and which it runs again."""

import sys
from collections import Counter
from collections.abc import Iterable
from math import isclose
from numbers import Number
from typing import Any

import numpy as np

from stiefel_spca.benchmark.archive import Archive
from stiefel_spca.benchmark.findings import Setting
from stiefel_spca.benchmark.fingerprint import is_of
from stiefel_spca.benchmark.migration import earlier_names, earlier_texts
from stiefel_spca.benchmark.ranking import Trial
from stiefel_spca.benchmark.runner import Entry
from stiefel_spca.benchmark.signatures import digest, signature
from stiefel_spca.benchmark.tables import title
from stiefel_spca.benchmark.trials import Instance, Place
from stiefel_spca.checks import warn

Trials = dict[Place, dict[str, Trial]]


def vouched_for(reuse: Any, entries: dict[str, Entry], out: Any) -> set[str]:
    """The labels that the argument `reuse` names."""
    if reuse is None or isinstance(reuse, bool | np.bool_):
        labels = set(entries) if reuse else set()
    elif isinstance(reuse, Iterable):
        labels = {reuse} if isinstance(reuse, str) else set(map(str, reuse))
    else:
        raise ValueError(f"reuse={reuse!r} is not valid; pass a list of labels, or True for all")
    unknown = sorted(labels - set(entries))
    if unknown:
        raise ValueError(
            f"reuse names {unknown[0]!r}, which is no label of methods; pass some of "
            f"{list(entries)}, or True for all"
        )
    if labels and out is None:
        raise ValueError("reuse needs stored runs; pass their folder as out, or leave reuse out")
    return labels


class Folder:
    """The stored runs of one call of `study`, with one for each setting, instance and label."""

    def __init__(
        self,
        archive: Archive,
        settings: list[Setting],
        tasks: dict[Place, Instance],
        entries: dict[str, Entry],
    ) -> None:
        self._archive, self._settings = archive, settings
        self._tasks, self._entries = tasks, entries
        texts = [signature(setting) for setting in settings]
        # Settings that differ only in functions of one name are told apart by their order.
        self._texts = [f"{text} #{texts[:place].count(text)}" for place, text in enumerate(texts)]

    def save(self, place: Place, label: str, trial: Trial) -> None:
        """Keep a trial, in place of the last one of its label."""
        notes = trial.notes | {"label": label, "maker": _maker(self._entries[label])}
        self._archive.save(self._name(place, label), trial._replace(notes=notes))

    def reusable(self, vouched: set[str], *, by_elimination: bool) -> Trials:
        """The stored trials that still hold. A folder of another problem is refused."""
        stored: Trials = {place: {} for place in self._tasks}
        for place, label in self._runs():
            trial = self._archive.load(self._name(place, label))
            if trial:
                stored[place][label] = trial
        if self._archive.began_earlier:
            self._add_earlier(stored, vouched, by_elimination)
        for place, trials in stored.items():
            self._check_problem(place, trials)

        def holds(label: str, trial: Trial) -> bool:
            maker = _maker(self._entries[label])
            return label in vouched or (maker is not None and maker == trial.notes.get("maker"))

        return {
            place: {label: trial for label, trial in trials.items() if holds(label, trial)}
            for place, trials in stored.items()
        }

    def _runs(self) -> list[tuple[Place, str]]:
        return [(place, label) for place in self._tasks for label in self._entries]

    def _name(self, place: Place, label: str) -> str:
        return digest(f"{self._texts[place[0]]} {place[1]} {label!r}")

    def _check_problem(self, place: Place, trials: dict[str, Trial]) -> None:
        if not trials:
            return
        task = self._tasks[place]
        problem = task.problem()
        if not all(is_of(trial, problem) for trial in trials.values()):
            raise ValueError(
                f"out holds a study with another build: its problem at {title(task.setting)} has "
                "another cost or other constraints, or is not fixed by the seed; restore the "
                "problem, or pass another out"
            )

    def _add_earlier(self, stored: Trials, vouched: set[str], by_elimination: bool) -> None:
        """Add the runs that versions 0.2 and 0.3 made of the vouched labels, if none is newer."""
        if not vouched:
            return
        settings = [earlier_texts(setting) for setting in self._settings]
        methods = {label: earlier_texts([label, *e]) for label, e in self._entries.items()}
        unclaimed = set(self._archive.names())
        for place, label in self._runs():
            names = earlier_names(settings[place[0]], place[1], methods[label])
            unclaimed -= {*names, self._name(place, label)}
            is_wanted = label in vouched and label not in stored[place]
            trial = self._archive.load(*names) if is_wanted else None
            if trial:
                stored[place][label] = trial

        if any(vouched - set(trials) for trials in stored.values()):
            self._add_by_elimination(stored, vouched, sorted(unclaimed), by_elimination)

    def _add_by_elimination(
        self, stored: Trials, vouched: set[str], unclaimed: list[str], allowed: bool
    ) -> None:
        """Match earlier runs to methods that were edited, and so no longer give their file names.

        A match needs an instance with one unlabelled run, and one vouched label without a run.
        """
        others = filter(None, map(self._archive.load, unclaimed))
        unlabelled = [trial for trial in others if "label" not in trial.notes and len(trial.curve)]
        doubtful: set[str] = set()
        for place, candidates in self._by_instance(unlabelled).items():
            labels = vouched - set(stored[place])
            if allowed and len(labels) == len(candidates) == 1:
                stored[place][labels.pop()] = candidates[0]
            elif candidates:
                doubtful |= labels
        if doubtful:
            warn(
                f"{sorted(doubtful)} run again, as out holds runs of an earlier version that "
                "cannot be matched to a label; to reuse those, pass each method as it was when "
                "they were made, or name the only one that has changed in reuse"
            )

    def _by_instance(self, trials: list[Trial]) -> dict[Place, list[Trial]]:
        """Trials sorted by their problem or, where instances share that, by their start."""
        if not trials:
            return {}
        fitting = {}
        for place, task in self._tasks.items():
            problem = task.problem()
            fitting[place] = [trial for trial in trials if is_of(trial, problem)]
        uses = Counter(id(trial) for own in fitting.values() for trial in own)
        for place, own in fitting.items():
            if any(uses[id(trial)] > 1 for trial in own):
                task = self._tasks[place]
                race = task.race(task.problem())
                first = race.problem.cost(race.start.point)
                fitting[place] = [t for t in own if isclose(t.curve[0, 1], first)]
        return fitting


def _maker(entry: Entry) -> str | None:
    """All that decides the run of a built-in method; None if any of a user's code takes part."""
    are_plain = all(isinstance(v, Number | str | None) for v in entry.options.values())
    if not (isinstance(entry.method, str) and are_plain):
        return None
    version = sys.modules["stiefel_spca"].__version__
    return signature([version, entry.method.lower().replace("_", "-"), entry.options])
