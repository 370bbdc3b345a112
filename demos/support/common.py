"""What every demo shares: its options, and where its figure and numbers go."""

import argparse
import csv
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from matplotlib.figure import Figure

from stiefel_spca.files import as_cell


def parser(description: str | None, data: str | None = None) -> argparse.ArgumentParser:
    """Options --quick and --out, and --data when `data` says what the file holds."""
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--quick", action="store_true", help="a small run of a few seconds")
    options.add_argument("--out", type=Path, default=Path("results"), help="folder to write to")
    if data is not None:
        options.add_argument("--data", type=Path, metavar="PATH", help=data)
    return options


@contextmanager
def reading(options: argparse.ArgumentParser, path: Path | None) -> Iterator[None]:
    """End with a short message, not a traceback, if the file given as --data is unfit."""
    try:
        yield
    except (OSError, ValueError, BadZipFile) as error:
        options.error(f"--data {path}: {error}")


def save_figure(figure: Figure, folder: Path, name: str) -> None:
    """Write NAME.png."""
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=130)
    print(f"wrote {folder / name}.png")


def save_rows(rows: Iterable[Mapping[str, object]], folder: Path, name: str) -> None:
    """Write NAME.csv, a line for each row."""
    table = list(rows)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in table for key in row)))
        writer.writeheader()
        writer.writerows({key: as_cell(value) for key, value in row.items()} for row in table)
    print(f"wrote {folder / name}.csv")
