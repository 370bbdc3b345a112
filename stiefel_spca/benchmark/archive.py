"""The folder from which a study resumes.

study.json holds the conditions that all its runs share, and the machine on which it began. runs/
has an .npz file for each run, named after the setting, the instance and the label. Nothing is
pickled, and a file appears only once it is whole.
"""

import json
import os
import platform
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from stiefel_spca.benchmark.ranking import Trial
from stiefel_spca.benchmark.signatures import signature
from stiefel_spca.checks import warn
from stiefel_spca.files import check_folder, staging

_FORMAT = 2  # the runs of format 1 have the names of `migration.py`
_ARRAYS = ("curve", "point", "spent", "measured")  # of a `Trial`; the last two may be absent
_PACKAGES = ("stiefel_spca", "numpy", "scipy", "pymanopt")


class Archive:
    """Trials on disk, by name. It refuses a folder that was filled under other conditions."""

    def __init__(self, out: str | os.PathLike[str], conditions: dict[str, Any]) -> None:
        if not isinstance(out, str | os.PathLike):
            raise ValueError(f"out={out!r} is not a path; name a folder")
        self._index, self._runs = Path(out) / "study.json", Path(out) / "runs"
        signed = {name: signature(value) for name, value in conditions.items()}
        self._header: dict[str, Any] = {
            "format": _FORMAT,
            "conditions": signed,
            "machine": machine(),
        }
        self.began_earlier = False  # whether it was begun under format 1
        check_folder(self._runs, "out")
        if not self._index.exists():
            return
        try:
            stored = json.loads(self._index.read_text(encoding="utf-8"))
            version, earlier = stored["format"], stored["conditions"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{self._index} is not a study's; pass another out") from None
        if version not in (1, _FORMAT):
            raise ValueError(f"{self._index} comes from a later stiefel_spca; upgrade to resume it")
        self.began_earlier = version == 1
        for name, value in self._header["conditions"].items():
            if earlier.get(name) != value:
                raise ValueError(
                    f"out={str(out)!r} holds a study with another {name} ({earlier.get(name)}, "
                    f"not {value}); pass the same {name} to resume it, or another out"
                )

    def load(self, *names: str) -> Trial | None:
        """The trial under the first of these names that was finished."""
        paths = (self._runs / f"{name}.npz" for name in names)
        path = next(filter(Path.exists, paths), None)
        if path is None:
            return None
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                facts, notes = json.loads(arrays["json"].item())
                return Trial(facts, notes, **{key: arrays[key] for key in arrays if key != "json"})
        except Exception:  # zipfile, zlib, NumPy and json each have errors of their own
            warn(f"{path} is damaged, so that run is repeated")
            return None

    def names(self) -> Iterator[str]:
        """The names of all the stored trials."""
        return (path.stem for path in self._runs.glob("*.npz"))

    def save(self, name: str, trial: Trial) -> None:
        """Keep a trial. The folder is made with the first one, so a refused call leaves nothing."""
        if not self._index.exists():
            with staging(self._index.parent) as drafts:
                (drafts / self._index.name).write_text(json.dumps(self._header, indent=2) + "\n")
        text = json.dumps([trial.facts, trial.notes])
        arrays = {key: getattr(trial, key) for key in _ARRAYS if getattr(trial, key) is not None}
        with staging(self._runs) as drafts:
            np.savez_compressed(drafts / name, json=text, **arrays)


@cache
def machine() -> dict[str, Any]:
    """The processor, the system and the versions, with no name of a host or a user."""
    listing = Path("/proc/cpuinfo")  # on Linux, platform.processor() names only the architecture
    model = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    libraries = {
        f"{pool['internal_api']} {pool['version']}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return {
        "processor": model[1] if model else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: getattr(sys.modules[name], "__version__", "unknown") for name in _PACKAGES},
        "blas": ", ".join(sorted(libraries)) or "unknown",
    }
