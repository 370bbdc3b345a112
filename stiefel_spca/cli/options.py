"""Options that several subcommands share."""

import argparse
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from stiefel_spca.cli.tables import Sheet, read_table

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


def add_output_options(parser: argparse.ArgumentParser, folder: str) -> None:
    """--rate, --out and --overwrite."""
    add = parser.add_argument
    rate = "the share of clean rows that may be flagged (default: %(default)s)"
    add("--rate", type=float, default=0.025, metavar="R", help=rate)
    add("--out", type=Path, default=folder, metavar="DIR", help=f"default: {folder}")
    add("--overwrite", action="store_true", help="replace edited files there, and those of others")


def table_from(path: Path, arguments: argparse.Namespace, **more: Any) -> Sheet:
    """Read a table as the options say."""
    return read_table(path, **{name: getattr(arguments, name) for name in TABLE_OPTIONS} | more)


def tell(table: Sheet) -> None:
    """Print how a file was read, and what was set aside."""
    for line in table.account():
        say(f"{Path(table.title).name}: {line}")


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
