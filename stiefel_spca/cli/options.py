"""Options that several subcommands share."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

import stiefel_spca as spca
from stiefel_spca.cli.tables import Sheet, read_table
from stiefel_spca.models.factories.probabilistic import MODELS
from stiefel_spca.models.losses import LOSSES

FITS: dict[str, Callable[..., spca.Problem]] = {
    "geometric": spca.geometric_pca,
    **{name: partial(spca.robust_pca, loss=loss) for name, loss in LOSSES.items()},
    **{name: partial(spca.probabilistic_pca, model=name) for name in MODELS},
}
TABLE_OPTIONS = ["ignore", "keep", "missing", "transpose", "header", "sheet"]
TABLE_OPTIONS += ["separator", "decimal", "encoding"]


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """The options that settle what a file leaves open."""
    add = parser.add_argument_group("reading the table").add_argument
    for flag, metavar, meaning in (
        ("--ignore", "COLUMN", "columns to leave out"),
        ("--keep", "COLUMN", "columns to fit that would be set aside, such as a year"),
        ("--missing", "CODE", "more numbers or words that mean missing; none: detect no number"),
    ):
        add(flag, nargs="+", action="extend", default=[], metavar=metavar, help=meaning)
    add("--transpose", action="store_true", default=None, help="the samples are in columns")
    add(
        "--header", type=_line, metavar="LINE", help="the line of the names, or 0 if there are none"
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook that has several tables")
    add(
        "--separator", type=_mark, metavar="MARK", help="a character, tab or space (default: found)"
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , (default: as the cells show)")
    add("--encoding", metavar="NAME", help="that of a text file (default: UTF-8, UTF-16 or cp1252)")


def table_from(path: Path, arguments: argparse.Namespace, **more: Any) -> Sheet:
    """Read a table as the options say, and print what was set aside."""
    table = read_table(path, **{name: getattr(arguments, name) for name in TABLE_OPTIONS} | more)
    for line in table.account():
        say(f"{path.name}: {line}")
    return table


def say(text: str) -> None:
    """Print text that quotes a user's file, whatever the terminal can show of it."""
    shown = "".join(mark if mark.isprintable() or mark == "\n" else " " for mark in text)
    encoding = sys.stdout.encoding or "utf-8"
    tqdm.write(shown.encode(encoding, "replace").decode(encoding))


def _line(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not the number of a line; count from 1")
    return int(text)


def _mark(text: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} cannot part cells; pass one character, or tab")
    return mark
