"""Workbooks and Parquet files, whose numbers are taken as they are, and never through text."""

import datetime
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from pyarrow import compute
from tqdm import tqdm

from stiefel_spca.cli.tables.file_cells import HEAD, STORED_TEXT, UNSAVED, Cells, Grid
from stiefel_spca.cli.tables.refusals import opening, refuse_past
from stiefel_spca.files import require

MAX_WORKBOOK_BYTES = 250 * 10**6  # unpacked
MAX_PARQUET_BYTES = 10**9
_WORKBOOK = "an Excel workbook"
# By a sheet's name: whether it is visible, and what yields its rows.
Sheets = dict[str, tuple[bool, Callable[[], Iterator[Sequence[Any]]]]]


def workbook_cells(path: Path, sheet: str | None) -> Cells:
    """The rows of a workbook's sheet. Without a name, only one sheet may hold a table."""
    values: list[Any] = []
    lengths = []
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        sheets = _xls(path, stack) if path.suffix.lower() == ".xls" else _xlsx(path, stack)
        if sheet is None:
            chosen = [name for name, (shown, rows) in sheets.items() if shown and _is_table(rows())]
            chosen = chosen or list(sheets)[:1]
        else:
            chosen = [name for name in sheets if name.casefold() == sheet.casefold()]
        if len(chosen) != 1:
            cause = "several sheets hold tables" if chosen else f"it has no sheet {sheet!r}"
            raise ValueError(f"{cause}; pass --sheet with one of {chosen or list(sheets)}")
        rows = sheets[chosen[0]][1]()
        for row in tqdm(rows, "reading", unit=" rows", delay=1, leave=False, disable=None):
            values += row or [None]
            lengths.append(len(row) or 1)
            refuse_past(len(values))
    text = pa.array(map(_as_text, values), pa.string(), size=len(values))
    typed = np.fromiter((x if type(x) in (int, float) else np.nan for x in values), float)
    sizes = np.array(lengths, int)
    starts = np.cumsum(sizes) - sizes
    lines = np.arange(1, len(sizes) + 1)
    filled = np.add.reduceat(compute.binary_length(text).to_numpy() > 0, starts, dtype=int)
    return Cells(text, typed, starts, np.ones_like(sizes), sizes, filled, lines)


def _is_table(rows: Iterator[Sequence[Any]]) -> bool:
    return any(sum(type(x) in (int, float) for x in row) > 1 for row in islice(rows, HEAD))


def _xlsx(path: Path, stack: ExitStack) -> Sheets:
    @cache
    def book(saved: bool) -> Any:
        load = require("openpyxl").load_workbook
        return stack.enter_context(closing(load(path, read_only=True, data_only=saved)))

    def rows(name: str, saved: bool = False) -> Iterator[Any]:
        book(saved)[name].reset_dimensions()  # the stated ones are often wrong
        yield from book(saved)[name].iter_rows()

    def values(name: str) -> Iterator[list[Any]]:
        results = enumerate(rows(name, saved=True))  # read only as far as the last formula
        with opening(_WORKBOOK):
            for i, row in enumerate(rows(name)):
                found = [cell.value for cell in row]
                formulas = [j for j, cell in enumerate(row) if cell.data_type == "f"]
                if formulas:
                    saved = next(cells for place, cells in results if place == i)
                    for j in formulas:  # one that gave empty text has no value, but has a type
                        unsaved = saved[j].value is None and saved[j].data_type == "n"
                        found[j] = UNSAVED if unsaved else saved[j].value
                yield found

    with opening(_WORKBOOK), ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    refuse_past(size, MAX_WORKBOOK_BYTES, "bytes when unpacked")
    with opening(_WORKBOOK):
        sheets = book(False).worksheets
    if not sheets:
        raise ValueError(
            "it has no sheet that can be read, as when its format is Strict Open XML; save it as "
            "an ordinary Excel workbook"
        )
    return {s.title: (s.sheet_state == "visible", partial(values, s.title)) for s in sheets}


def _xls(path: Path, stack: ExitStack) -> Sheets:
    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            try:
                return xlrd.xldate_as_datetime(cell.value, book.datemode)
            except OverflowError:
                return "#VALUE!"  # as openpyxl reads a date that is out of range
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def values(sheet: Any) -> Iterator[list[Any]]:
        with opening(_WORKBOOK):
            yield from (list(map(value, row)) for row in sheet.get_rows())

    xlrd = require("xlrd")
    refuse_past(path.stat().st_size, MAX_WORKBOOK_BYTES, "bytes")
    with opening(_WORKBOOK):
        book = stack.enter_context(xlrd.open_workbook(path, io.StringIO(), ragged_rows=True))
    return {sheet.name: (not sheet.visibility, partial(values, sheet)) for sheet in book.sheets()}


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if type(value) is float:
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def parquet_grid(path: Path) -> Grid:
    """The columns of a Parquet file, with the roles that pandas recorded for them."""
    from pyarrow import parquet

    with opening("a Parquet file"):
        facts = parquet.read_metadata(path)
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
    refuse_past(facts.num_rows * facts.num_columns)
    refuse_past(size, MAX_PARQUET_BYTES, "bytes when unpacked")
    with opening("a Parquet file"), parquet.ParquetFile(path) as file:
        table = file.read()
        pandas = table.schema.pandas_metadata or {"columns": [], "index_columns": []}
        kinds = {each.get("field_name"): each["pandas_type"] for each in pandas["columns"]}
    if not table.num_rows or not table.num_columns:
        raise ValueError("it holds no table")
    columns = []
    typed = np.full(table.shape, np.nan, order="F")
    roles = {}
    orders = tuple(map(_categories, table.columns))
    for j, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if name in pandas["index_columns"]:
            roles[j] = "identifiers"
        elif pa.types.is_dictionary(column.type) or kinds.get(name) == "categorical":
            roles[j] = "categories"
        elif pa.types.is_temporal(column.type):
            roles[j] = "dates"
        exact = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
        if exact or pa.types.is_floating(column.type):
            typed[:, j] = column.cast(pa.float64(), safe=False)
            text = column.cast(pa.string()).combine_chunks() if exact else pa.nulls(len(column))
            columns.append(text.cast(pa.string()).fill_null(""))
        else:
            columns.append(_column_as_text(column))
    if not np.isnan(typed).all():  # in a file of text alone, the types say nothing
        for j in np.flatnonzero(np.isnan(typed).all(axis=0)).tolist():
            roles.setdefault(j, STORED_TEXT)
    lines = np.arange(1, len(table) + 1)
    ranked = tuple(
        j for j, kind in enumerate(table.schema.types) if getattr(kind, "ordered", False)
    )
    return Grid(table.column_names, columns, typed, lines, [], roles, orders=orders, ranked=ranked)


def _column_as_text(column: Any) -> Any:
    try:
        return pa.array(map(_as_text, column.to_pylist()), pa.string())
    except (OverflowError, ValueError):  # Python's dates end in 9999, and have no nanoseconds
        return column.cast(pa.string()).combine_chunks().fill_null("")


def _categories(column: Any) -> list[str]:
    listed = column.combine_chunks().dictionary if pa.types.is_dictionary(column.type) else ()
    return [_as_text(each.as_py()) for each in listed]
