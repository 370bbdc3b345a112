"""The folder of --out: which of its files a command may replace."""

import argparse
import re
from pathlib import Path

from stiefel_spca.files import check_folder

# What the first or last bytes of our own files hold, in every release.
_SCORES = rb"(,PC\d+(_[rijk])?)+\r?\n"
_SIGNATURES = {
    "scores.csv": rb"\Aline(,[^\n]*)?" + _SCORES,
    "outliers.csv": rb"\Aline,[^\n]*,orthogonal_distance,orthogonal_limit\b",
    "loadings.csv": rb"\Avariable" + _SCORES,
    "report.pdf": rb"/Creator \(stiefel-spca ",
    "model.npz": rb"contents\.npy",
    "compare.csv": rb"\Amethod,repeat,iteration,",
    "runs.csv": rb",instance,seed,method,outcome,",
    "table.csv": rb",method,cpu_time,cpu_time_sd,",
    "table.txt": rb"\Amethod +CPU s",
    "table.tex": rb"\nmethod & CPU s & iterations",
    ".png": rb"Software\0Matplotlib",
    ".pdf": rb"\A%PDF-1\.4\n%\xac\xdc",
}
_OF_A_FIT = {"loadings.csv", "report.pdf", "model.npz"}
_OF_APPLY = rb"/Subject \(Monitoring\)"
_REACH = 2**20  # bytes read at each end: enough for a wide header, and for the end of a PDF or zip


def check_races(folder: Path, files: list[str], overwrite: bool) -> None:
    """For `compare` and `study`. Any figure looks like ours, so the first file vouches for all."""
    ours = {name for name in files if is_ours(folder / name)}
    _refuse_others(folder, files, ours if files[0] in ours else set(), overwrite)


def check_findings(arguments: argparse.Namespace, files: list[str]) -> None:
    """For `fit` and `apply`, of which the second must also keep clear of the first one's files."""
    folder = arguments.out
    ours = {name for name in {*files, *_OF_A_FIT} if is_ours(folder / name)}
    applied = {"report.pdf"} if is_ours(folder / "report.pdf", _OF_APPLY) else set()
    if len(ours & _OF_A_FIT - applied) < 2:  # alone, it may be a user's saved result or loadings
        ours -= {"loadings.csv", "model.npz"}
    elif "model.npz" not in files:
        raise ValueError(f"{folder} holds the files of a fit; pass another --out")
    for path in (folder / name for name in files):
        if path.resolve() == arguments.table.resolve():
            raise ValueError(f"{path} would replace the table itself; pass another --out")
    _refuse_others(folder, files, ours, arguments.overwrite)


def is_ours(path: Path, mark: bytes = b"") -> bool:
    """Whether a file has this mark, by default the signature of our files of its name."""
    if not path.is_file():
        return False
    mark = mark or _SIGNATURES.get(path.name) or _SIGNATURES[path.suffix]
    with path.open("rb") as file:
        first = file.read(_REACH)
        file.seek(max(file.tell(), path.stat().st_size - _REACH))
        return bool(re.search(mark, first + file.read()))


def _refuse_others(folder: Path, files: list[str], ours: set[str], overwrite: bool) -> None:
    check_folder(folder)
    for name in files:
        if (folder / name).is_file() and name not in ours and not overwrite:
            raise ValueError(
                f"{folder / name} was not written by this command; pass another --out, or "
                "--overwrite"
            )
