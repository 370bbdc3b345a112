"""From a file to its numbers, with an account of all that was left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables import files
from stiefel_spca.files import require

_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".npz", ".gz", ".zip", ".json", ".mat", ".pkl")


class Aside(NamedTuple):
    """A column that is no variable."""

    reason: str  # such as "identifiers", "dates", "text" or "constant"
    cells: list[str]
    numbers: Array | None  # if it holds no words


@dataclass(frozen=True, eq=False)
class Sheet:
    """The variables of a file, and what else it held."""

    values: Array  # (n, p), with NaN for missing cells; a .npy file's array as it is
    names: list[str] | None  # None if the file names no columns
    lines: Array  # where each row stands in the file, from 1
    aside: dict[str, Aside] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was decided in reading it

    @property
    def X(self) -> Any:
        """The values as the factories take them: a frame if the columns have names."""
        if self.names is None:
            return self.values
        return require("pandas").DataFrame(self.values, columns=self.names, copy=False)

    @property
    def variables(self) -> list[str]:
        """The names or, for want of them, the variables' places."""
        return self.names or [f"variable {j + 1}" for j in range(self.values.shape[1])]

    def account(self) -> list[str]:
        """A line for each kind of column that was set aside, and for each other decision."""
        kinds: dict[str, list[str]] = {}
        for name, column in self.aside.items():
            kinds.setdefault(column.reason, []).append(name)
        lines = [f"set aside as {kind}: {in_words('', names, 8)}" for kind, names in kinds.items()]
        return self.notes + lines


def in_words(noun: str, items: Sequence[object], most: int = 5) -> str:
    """Such as "lines 3, 4 and 7"."""
    shown = [*map(str, items[:most]), *([f"{len(items) - most:,} more"] * (len(items) > most))]
    listed = " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
    return f"{noun}{'s' * (len(items) > 1)} {listed}" if noun else listed


def read_table(
    path: str | PathLike[str],
    *,
    variables: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    label: str | None = None,
    constants: bool = False,
    header: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    progress: bool = False,
    mapped: bool = False,
) -> Sheet:
    """Read CSV, TSV, Excel, Parquet or .npy, with samples in rows.

    The variables are the columns of numbers that are not identifiers, dates, class labels,
    the `label`, named in `ignore` or, unless `constants` stay, constant or empty; or else exactly
    the `variables`, in their order. `header` is the line of the names, 0 for none.
    A caller that leaves a .npy file `mapped` may have one of any
    size. Every fault is a ValueError that names the file.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ValueError(f"{path} is not a file; pass a CSV, TSV, Excel, Parquet or .npy table")
    is_text = suffix not in (*_WORKBOOKS, *_PARQUET, ".npy")
    unused = {
        "--sheet": sheet is not None and suffix not in _WORKBOOKS,
        "--encoding": encoding is not None and not is_text,
        "--header": header is not None and suffix in (*_PARQUET, ".npy"),
        "--decimal": decimal is not None and suffix == ".npy",
        "a column's name": bool(ignore or label) and suffix == ".npy",
    }
    try:
        if suffix in _UNREAD:
            raise ValueError(f"{suffix} files are not read; save it as CSV, .xlsx, Parquet or .npy")
        for option in filter(unused.get, unused):
            raise ValueError(f"{option} means nothing for such a file; leave it out")
        if suffix == ".npy":
            array = files.mapped_array(path)
            files.refuse_past(0 if mapped else array.size)
            return Sheet(array, None, np.arange(1, len(array) + 1))

        require("pyarrow")
        from stiefel_spca.cli.tables.columns import table_of
        from stiefel_spca.cli.tables.grid import Grid, grid_of
        from stiefel_spca.cli.tables.numbers import numbers_in

        separator = at_once = None
        asked = dict.fromkeys(ignore, "asked") | ({label: "the label"} if label else {})
        if suffix in _PARQUET:
            names, columns = files.parquet_columns(path)
            grid = Grid(names, columns, np.arange(1, len(columns[0]) + 1), [])
        else:
            if is_text:
                rows, separator = files.text_rows(path, encoding)
                if separator != " " and encoding is None:
                    at_once = partial(files.regular_columns, path, separator)
            else:
                require("openpyxl")
                rows = files.sheet_rows(path, sheet)
            with tqdm(
                rows, "reading", unit=" rows", delay=1, leave=False, disable=not progress
            ) as bar:
                grid = grid_of(
                    iter(bar), header, variables or (), ragged=not is_text, at_once=at_once
                )
        return table_of(
            grid,
            numbers_in(grid.columns, decimal, None if separator == ";" else "."),
            variables,
            asked,
            constants,
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
