"""Files that are written whole or not at all, and CSV in which text stays text."""

import csv
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SIGNED_NUMBER = re.compile(r"[-+][.,]?\d[\d.,]*([eE][-+]?\d+)?%?")


def as_cell(value: object) -> object:
    """A value for a CSV file: text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return value if _SIGNED_NUMBER.fullmatch(value) else f"'{value}"
    return value


def write_csv(
    path: str | PathLike[str], header: Iterable[object], rows: Iterable[Iterable[object]]
) -> None:
    """Write a header and rows of values, as UTF-8."""
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell, header))
        writer.writerows([as_cell(x) if isinstance(x, str) else x for x in row] for row in rows)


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
    """Yield a temporary folder, whose files then replace their namesakes in `folder`.

    Either all of them are replaced or none is. A replaced file keeps its permissions, so that a
    private file stays private.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=folder) as name:
        yield Path(name)
        drafts = sorted(Path(name).iterdir())
        for draft in drafts:
            if (folder / draft.name).is_dir():
                raise ValueError(f"{folder / draft.name} is a folder; move it, or write elsewhere")
            if (folder / draft.name).exists():
                shutil.copymode(folder / draft.name, draft)
        with TemporaryDirectory(dir=name) as earlier, ExitStack() as undo:
            for draft in drafts:
                target = folder / draft.name
                backup = Path(earlier, draft.name)
                try:
                    # Nothing can fail after the last move, so the last file needs no backup.
                    if draft != drafts[-1] and target.exists():
                        target.replace(backup)
                        undo.callback(backup.replace, target)
                    draft.replace(target)
                except PermissionError as error:
                    cure = "close the program that has it open; nothing was changed"
                    raise PermissionError(f"{target} cannot be replaced; {cure}") from error
                undo.callback(target.unlink)
            undo.pop_all()


def require(module: str) -> Any:
    """A module of the `tables` extra, or an error that says how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this needs {module}, which is missing; in the clone, run pip install ".[tables]"'
        ) from error
