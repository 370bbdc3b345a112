"""The folder from which a study resumes.

study.json holds the conditions that all its runs share, and the machine on which it began. runs/
has an .npz file for each run, named after the setting, the instance and the method. Nothing is
pickled, and a file appears only once it is whole.
"""

import json
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from stiefel_spca.benchmark.machine import machine
from stiefel_spca.benchmark.trials import Trial
from stiefel_spca.checks import warn
from stiefel_spca.files import check_folder, staging

_FORMAT = 1


class Archive:
    """Trials on disk, by name. It refuses a folder that was filled under other conditions."""

    def __init__(self, out: str | PathLike[str], conditions: dict[str, Any]) -> None:
        if not isinstance(out, str | PathLike):
            raise ValueError(f"out={out!r} is not a path; name a folder")
        self._index, self._runs = Path(out) / "study.json", Path(out) / "runs"
        self._header = {"format": _FORMAT, "conditions": conditions, "machine": machine()}
        check_folder(self._runs, "out")
        if not self._index.exists():
            return
        try:
            stored = json.loads(self._index.read_text(encoding="utf-8"))
            version, earlier = stored["format"], stored["conditions"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{self._index} is not a study's; pass another out") from None
        if version != _FORMAT:
            raise ValueError(f"{self._index} comes from a later stiefel_spca; upgrade to resume it")
        for name, value in conditions.items():
            if earlier.get(name) != value:
                raise ValueError(
                    f"out={str(out)!r} holds a study with another {name} ({earlier.get(name)}, "
                    f"not {value}); pass the same {name} to resume it, or another out"
                )

    def load(self, name: str) -> Trial | None:
        """The trial of this name, if it was finished."""
        path = self._runs / f"{name}.npz"
        if not path.exists():
            return None
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                facts, notes = json.loads(arrays["json"].item())
                return Trial(facts, notes, arrays["curve"], arrays["point"])
        except (BadZipFile, EOFError, KeyError, ValueError):
            warn(f"{path} is damaged, so that run is repeated")
            return None

    def save(self, name: str, trial: Trial) -> None:
        """Keep a trial. The first one claims the folder, so a call that was refused leaves none."""
        if not self._index.exists():
            with staging(self._index.parent) as drafts:
                (drafts / self._index.name).write_text(json.dumps(self._header, indent=2) + "\n")
        text = json.dumps([trial.facts, trial.notes])
        with staging(self._runs) as drafts:
            np.savez_compressed(drafts / name, json=text, curve=trial.curve, point=trial.point)
