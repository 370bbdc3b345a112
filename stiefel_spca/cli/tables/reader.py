"""From a file to its numbers."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from stiefel_spca.analysis.sheet import ASKED, LABEL, WEIGHTS, Codes, Sheet
from stiefel_spca.cli.tables.formats import FORMATS, PARQUET, START, WORKBOOKS, refuse_other_format
from stiefel_spca.cli.tables.refusals import opening, refuse_past
from stiefel_spca.files import require


def read_table(
    path: str | PathLike[str],
    *,
    variables: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    label: str | None = None,
    weights: str | None = None,
    categories: Sequence[str] | bool | None = None,
    missing: Sequence[str] = (),
    earlier: tuple[Sequence[str], Codes] = ((), ()),
    empty: bool = False,
    transpose: bool = False,
    header: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    mapped: bool = False,
) -> Sheet:
    """Read text, Excel, Parquet or .npy, with samples in rows or, to `transpose`, in columns.

    The variables are the columns in `keep`, and those of numbers that are not identifiers, dates,
    an axis, class labels, the `label`, named in `ignore` or, unless `empty` ones stay, empty; or
    else exactly the `variables`, in their order. `missing` adds words and numbers that mark a
    missing cell; with "none" among them, no other number does. `earlier` holds the `missing` and
    the codes of the table that a model was fitted to. `header` is the line of the names, 0 for
    none. A caller that leaves a .npy file `mapped` may have one of any size. Every fault is a
    ValueError that names the file.

    The `weights` and any named `categories` are set aside too. Where `analyse` will fit categories
    under that choice, a row or a table without numbers is kept.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ValueError(f"{path} is not a file; pass a table: {FORMATS}")
    is_text = suffix not in (*WORKBOOKS, *PARQUET, ".npy")
    unused = {
        "--sheet": sheet is not None and suffix not in WORKBOOKS,
        "--encoding": encoding is not None and not is_text,
        "--separator": separator is not None and not is_text,
        "--header": header is not None and suffix in (*PARQUET, ".npy"),
        "--decimal": decimal is not None and suffix == ".npy",
        "--missing": bool(missing) and suffix == ".npy",
        "a column's name": any([ignore, keep, label, weights, categories]) and suffix == ".npy",
    }
    try:
        with path.open("rb") as file:
            refuse_other_format(path, file.read(START))
        for option, is_unused in unused.items():
            if is_unused:
                raise ValueError(f"{option} means nothing for such a file; leave it out")
        if suffix == ".npy":
            return _array(path, transpose, mapped)

        require("pyarrow")
        from stiefel_spca.cli.tables import grid, numbers, orientation, text, to_variables, typed

        notes: list[str] = []
        earlier_missing, codes = earlier
        missing = [*earlier_missing, *missing]
        if suffix in PARQUET:
            table = typed.parquet_grid(path)
            table.columns[:] = [numbers.without(column, missing) for column in table.columns]
        else:
            if is_text:
                cells, separator = text.text_cells(path, encoding, separator, header, notes)
            else:
                cells = typed.workbook_cells(path, sheet)
            cells = cells._replace(text=numbers.without(cells.text, missing))
            known = () if transpose else variables or ()
            table = grid.grid_of(cells, header, known, ragged=not is_text, transpose=transpose)
            del cells
        table = table._replace(notes=notes + table.notes)
        usual = None if separator == ";" else "."  # files with semicolons often have decimal commas
        found = numbers.numbers_in(table.columns, table.typed, decimal, usual)
        if transpose:
            table = grid.transposed(table, orientation.label_columns(table, found))
            found = numbers.numbers_in(table.columns, table.typed, decimal, usual)
        asked = dict.fromkeys(ignore, ASKED)
        asked |= {name: reason for name, reason in ((label, LABEL), (weights, WEIGHTS)) if name}
        with np.errstate(over="ignore", invalid="ignore"):  # a fill value may be the largest double
            read = to_variables.table_of(
                table, found, variables, asked, keep, missing, codes, empty, categories
            )
        return replace(read, path=path, missing=missing)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _array(path: Path, transpose: bool, mapped: bool) -> Sheet:
    """A .npy file as a memory map, which cannot hold Python objects: nothing is ever unpickled."""
    with opening("a .npy array of numbers, as numpy.save writes"):
        array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.kind not in "biufc" or array.ndim < 2 or not array.size:
        raise ValueError(
            f"it has dtype {array.dtype} and shape {array.shape}; "
            "save an array of numbers, with samples in rows"
        )
    refuse_past(0 if mapped else array.size)
    values = array.swapaxes(0, 1) if transpose else array
    places = [f"{'variable' if transpose else 'column'} {j + 1}" for j in range(values.shape[1])]
    return Sheet(values, places, False, np.arange(1, len(values) + 1), path=path)
