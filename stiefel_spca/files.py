"""Files that are written whole or not at all, and CSV in which text stays text."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_cell(value: object) -> object:
    """A value for a CSV file: text that a spreadsheet would run gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_csv(
    path: str | PathLike[str], header: Iterable[object], rows: Iterable[Iterable[object]]
) -> None:
    """Write a header and rows of values, as UTF-8."""
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell, header))
        writer.writerows(map(as_cell, row) for row in rows)


def check_folder(folder: Path, argument: str = "--out") -> None:
    """Refuse a folder that could not be made or written to, and leave nothing behind."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise ValueError(f"{argument} {folder}: {nearest} is a file; name a folder")
    try:
        TemporaryDirectory(dir=nearest).cleanup()
    except OSError as error:
        raise ValueError(
            f"{argument} {folder} cannot be written to ({error.strerror}); name another folder"
        ) from None


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A folder for drafts, which replace the files of their names in `folder` if all goes well."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=folder) as name:
        yield Path(name)
        drafts = sorted(Path(name).iterdir())
        for draft in drafts:
            if (folder / draft.name).is_dir():
                raise ValueError(f"{folder / draft.name} is a folder; move it, or write elsewhere")
        for draft in drafts:
            draft.replace(folder / draft.name)


def require(module: str) -> Any:
    """A module of the `tables` extra, or an error that says how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this needs {module}, which is missing; in the clone, run pip install ".[tables]"'
        ) from error
