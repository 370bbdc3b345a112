"""The folder from which a study resumes.

study.json holds the conditions that all its runs share, and the machine on which it began. runs/
has an .npz file for each run, named after the setting, the instance and the method. Nothing is
pickled, and a file appears only once it is whole.
"""

import dis
import hashlib
import inspect
import json
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import chain, pairwise
from numbers import Number
from pathlib import Path
from types import CellType, CodeType
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from stiefel_spca.benchmark.ranking import Trial
from stiefel_spca.benchmark.tables import shown
from stiefel_spca.checks import warn
from stiefel_spca.files import check_folder, staging

_FORMAT = 1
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
        for name, value in self._header["conditions"].items():
            if earlier.get(name) != value:
                raise ValueError(
                    f"out={str(out)!r} holds a study with another {name} ({earlier.get(name)}, "
                    f"not {value}); pass the same {name} to resume it, or another out"
                )

    def load(self, *names: str) -> Trial | None:
        """The trial under the first of these names that was finished."""
        paths = (self._runs / f"{name}.npz" for name in names)
        if not (path := next(filter(Path.exists, paths), None)):
            return None
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                facts, notes = json.loads(arrays["json"].item())
                return Trial(facts, notes, arrays["curve"], arrays["point"])
        except Exception:  # zipfile, zlib, NumPy and json each have errors of their own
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


def signature(
    value: Any, depth: int = 6, *, reach: bool = False, within: tuple[int, ...] = ()
) -> str:
    """Text that is the same in every process for equal values, and changes with a user's code.

    With `reach` it also covers what that code reads by name, and the code of a user's classes.
    `within` holds the functions under way, which may call themselves.
    """
    value = value.item() if isinstance(value, np.generic) else value
    deeper = partial(signature, depth=depth - 1, reach=reach, within=within)
    if value is None or isinstance(value, Number | str | bytes):
        return repr(value)
    if depth == 0 or id(value) in within or inspect.ismodule(value):
        return type(value).__name__
    if isinstance(value, CodeType):
        constants = [c for c in value.co_consts if not isinstance(c, frozenset)]
        return digest(deeper([value.co_code, value.co_names, *constants]))
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{k!r}: {deeper(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(deeper, value)) + "]"
    if isinstance(value, np.ndarray):
        cells = repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
        return f"{value.shape} {hashlib.sha256(cells).hexdigest()}"
    if hasattr(type(value), "__array__") and not hasattr(value, "dask"):
        return deeper([list(getattr(value, "columns", [])), np.asarray(value)])
    if isinstance(value, np.random.Generator):
        return deeper(value.bit_generator.state)
    if isinstance(value, partial):
        return deeper([value.func, value.args, value.keywords])
    if code := getattr(value, "__code__", None):
        if str(value.__module__).startswith("stiefel_spca."):
            return value.__name__
        parts = [code, value.__defaults__, value.__kwdefaults__]
        parts += [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        parts += [value.__self__] if inspect.ismethod(value) else []
        parts += _reached(code, value.__globals__) if reach and _is_users(value) else []
        text = signature(parts, reach=reach, within=(*within, id(value)))
        return f"{value.__name__} {digest(text)}"
    kinds = (value if isinstance(value, type) else type(value)).__mro__ if reach else ()
    own = [f for kind in kinds if _is_users(kind) for f in vars(kind).items()]
    own = [(k, v) for k, v in own if inspect.isfunction(v) or not k.startswith("_")]
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("__")}
    return f"{shown(value)} {deeper(dict(reversed(own)) | public)}"


def digest(text: str) -> str:
    """A short name for a long text."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:20]


def _reached(code: CodeType, space: dict[str, Any]) -> Iterator[Any]:
    """The code within code, and the globals that they name, except for logs."""
    names = [step.argval for step in _steps(code) if step.opname == "LOAD_GLOBAL"]
    named = [(name, space) for name in dict.fromkeys(names) if name in space]
    for module in [space[name] for name, _ in named if inspect.ismodule(space[name])]:
        attributes = [name for each in (code, *_nested(code)) for name in each.co_names]
        named += [(name, vars(module)) for name in attributes * _is_users(module)]
    for name, home in named:
        if name in home and not (isinstance(home[name], list) and _is_log(name, home, code)):
            yield home[name]
    yield from _nested(code)


def _is_log(name: str, space: dict[str, Any], code: CodeType) -> bool:
    """Whether this code, or a function of that module, appends to the list of this name."""
    codes = [code, *(f.__code__ for f in list(space.values()) if inspect.isfunction(f))]
    pairs = (pairwise(step.argval for step in _steps(each)) for each in codes)
    return any((name, "append") in each for each in pairs)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in filter(inspect.iscode, code.co_consts):
        yield from (inner, *_nested(inner))


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    return chain.from_iterable(map(dis.get_instructions, [code, *_nested(code)]))


def _is_users(value: Any) -> bool:
    """Whether a function, class or module is outside Python and the installed packages."""
    module = inspect.getmodule(value)
    package = getattr(module, "__name__", "").partition(".")[0]
    installed = "-packages" in str(getattr(module, "__file__", ""))
    return not installed and package not in {"stiefel_spca", *sys.stdlib_module_names}
