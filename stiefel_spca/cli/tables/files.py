"""Each format's own library, behind a check of the file's size."""

import csv
import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from stiefel_spca.algebra import Array

Row = tuple[int, list[str]]  # its line in the file, from 1, and its cells

MAX_CELLS = 50_000_000
MAX_TEXT_BYTES = 10**9
MAX_WORKBOOK_BYTES = 250 * 10**6  # unpacked
HEAD = 100  # rows that show how a table is laid out
_FORMATS = "CSV, TSV, .xlsx, Parquet or .npy"


def refuse_past(size: int, limit: int | None = None, unit: str = "cells") -> None:
    """Refuse a table that would not fit in memory."""
    limit = limit or MAX_CELLS
    if size > limit:
        raise ValueError(
            f"it holds over {limit:,} {unit}, which is the limit; pass a part of it, or call the "
            "library on a memory map or a Dask array"
        )


def text_rows(path: Path, encoding: str | None) -> tuple[Iterator[Row], str]:
    """The rows of a text file, and what separates their cells."""
    refuse_past(path.stat().st_size, MAX_TEXT_BYTES, "bytes")
    lines = _lines(path, encoding)
    head = list(islice(lines, HEAD))
    if any("\0" in line for line in head):
        raise ValueError(f"it is not text in this encoding; pass --encoding, or a {_FORMATS} file")
    separator = _separator([line for line in head if line.strip() and line[0] != "#"])
    return _split(chain(head, lines), separator), separator


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    try:
        with open(path, newline="", encoding=encoding or "utf-8-sig") as file:
            yield from file
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown; try cp1252 or utf-16") from None
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding or 'UTF-8'} text; save it as CSV UTF-8, or pass its --encoding, "
            f"such as cp1252 or utf-16 (the formats that can be read are {_FORMATS})"
        ) from None


def _separator(lines: list[str]) -> str:
    """The first mark that cuts most lines. Commas and spaces come late, as numbers hold them."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    counts = {mark: sum(mark in line.strip(" ") for line in unquoted) for mark in "\t;,|"}
    most = max(counts.values())
    if 4 * most <= len(lines):
        return " "
    return next(
        mark for mark, count in counts.items() if count > 0.9 * most or count >= most - 1 > 1
    )


def _split(lines: Iterator[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = map(str.strip, lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}); mend its quotes") from None


def regular_columns(path: Path, separator: str, first_line: int, width: int) -> list[Any] | None:
    """The cells of a UTF-8 file from a line on, if each line is one full row; or else None.

    Arrow splits such a file several times faster than `text_rows`, but cannot name a fault's line.
    """
    import pyarrow as pa
    from pyarrow import compute
    from pyarrow import csv as arrow

    text = path.read_bytes()
    end = len(text) - len(text[-1000:]) + len(text[-1000:].rstrip(b"\r\n"))
    n, names = text.count(b"\n", 0, end) + 2 - first_line, list(map(str, range(width)))
    refuse_past(n * width)
    try:
        table = arrow.read_csv(
            pa.BufferReader(pa.py_buffer(text)[:end]),
            arrow.ReadOptions(skip_rows=first_line - 1, column_names=names, block_size=2**24),
            arrow.ParseOptions(delimiter=separator),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    filled = sum(compute.binary_length(column).to_numpy() for column in table.columns[1:])
    padded = any(cell.as_py().startswith(" ") for column in table.columns for cell in column[:2])
    return table.columns if len(table) == n and np.all(filled) and not padded else None


def sheet_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    """The rows of a workbook's sheet. Without a name, only one sheet may hold a table."""
    import openpyxl

    with _damaged("an Excel workbook"), ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    refuse_past(size, MAX_WORKBOOK_BYTES, "bytes when unpacked")
    with _damaged("an Excel workbook"), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with closing(book):
        sheets = {each.title: each for each in book.worksheets}
        if sheet is None:
            chosen = [name for name in sheets if _holds_numbers(sheets[name])] or list(sheets)[:1]
        else:
            chosen = [name for name in sheets if name.casefold() == sheet.casefold()]
        if len(chosen) != 1:
            cause = "several sheets hold tables" if chosen else f"it has no sheet {sheet!r}"
            raise ValueError(f"{cause}; pass --sheet with one of {chosen or list(sheets)}")
        for line, values in enumerate(_values(sheets[chosen[0]]), start=1):
            yield line, [_as_text(value) for value in values]


def _values(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # the stated ones are often wrong
    with _damaged("an Excel workbook"):
        yield from sheet.iter_rows(values_only=True)


def _holds_numbers(sheet: Any) -> bool:
    rows = islice(_values(sheet), HEAD)
    return sheet.sheet_state == "visible" and any(
        sum(type(value) in (int, float) for value in row) > 1 for row in rows
    )


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    text = "" if value is None else str(value)
    # A fourth decimal keeps a true number from looking like grouped thousands.
    return text + "0" if type(value) is float and re.fullmatch(r"-?[1-9]\d*\.\d{3}", text) else text


def parquet_columns(path: Path) -> tuple[list[str], list[Any]]:
    """The names and Arrow arrays of a Parquet file: numbers as they are, and the rest as text."""
    import pyarrow as pa
    from pyarrow import parquet

    with _damaged("a Parquet file"):
        facts = parquet.read_metadata(path)
    refuse_past(facts.num_rows * facts.num_columns)
    with _damaged("a Parquet file"), parquet.ParquetFile(path) as file:
        table = file.read()
    columns = []
    for column in table.columns:
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            column = pa.chunked_array([map(_as_text, column.to_pylist())], pa.string())
        columns.append(column)
    return table.column_names, columns


def mapped_array(path: Path) -> Array:
    """A .npy file as a memory map, which cannot hold Python objects: nothing is ever unpickled."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:
        raise ValueError(
            f"it is not a .npy array of numbers ({error}); "
            "save one with numpy.save(path, X), where X has a numeric dtype"
        ) from error
    if array.dtype.kind not in "biufc" or array.ndim < 2 or not array.size:
        raise ValueError(
            f"it has dtype {array.dtype} and shape {array.shape}; "
            "save an array of numbers, with samples in rows"
        )
    return array


@contextmanager
def _damaged(kind: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # each parser has kinds of its own
        raise ValueError(f"it is not {kind}, or is damaged ({error}); save it again") from error
