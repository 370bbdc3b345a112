"""Where the table lies among the rows of a file: below a title, and between empty rows."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.files import HEAD, Row, refuse_past
from stiefel_spca.cli.tables.numbers import numbers_in
from stiefel_spca.cli.tables.sheet import in_words

_BATCH = 256  # rows held as Python strings at a time


class Grid(NamedTuple):
    """The cells of a table, not yet read as numbers."""

    names: list[str] | None
    columns: list[Any]  # Arrow arrays
    lines: Array
    notes: list[str]


def grid_of(
    rows: Iterator[Row],
    header: int | None,
    known: Sequence[str],
    *,
    ragged: bool = False,
    at_once: Callable[[int, int], list[Any] | None] | None = None,
) -> Grid:
    """Find the header, unless its line is given (0: none), and gather the cells beneath it.

    The header is expected to hold the `known` names. Only `ragged` rows may end early.
    `at_once(first_line, width)` may offer the columns of a long table without a walk over its rows.
    """
    rows = (row for row in rows if row[0] >= (header or 0) and any(map(str.strip, row[1])))
    if not (head := list(islice(rows, HEAD))):
        raise ValueError("it holds no table" + (f" from line {header} on" if header else ""))
    notes: list[str] = []
    names, first = _layout(head, header, known, notes)
    if not (head := head[first:]):
        raise ValueError("it has a header, but no rows beneath it")

    lengths = [len(cells) for _, cells in head if not _is_remark(cells)] or [1]
    width = max(set(lengths), key=lambda length: (lengths.count(length), length))
    if ragged:
        width = max(*lengths, len(names or ()))
    elif names is not None:
        if width == len(names) + 1 and any(cells[-1].strip() for _, cells in head):
            names = ["", *names]  # R gives the row names no heading
        width = max((j + 1 for j, name in enumerate(names) if name), default=width)
        width = max(width, min(len(names), max(lengths)))
    remarks: list[int]
    if at_once and first + len(head) == HEAD and (whole := at_once(head[0][0], width)):
        columns, lines, remarks = whole, list(range(head[0][0], head[0][0] + len(whole[0]))), []
    else:
        columns, lines, remarks = _gathered(chain(head, rows), width, ragged)
    if not lines:
        raise ValueError("found no table; separate its columns by commas, semicolons or tabs")
    if remarks:
        notes.append(f"passed over {in_words('line', remarks)}, with text in one cell alone")
    names = None if names is None else [*names, *[""] * width][:width]
    return Grid(names, columns, np.array(lines), notes)


def _layout(
    head: list[Row], header: int | None, known: Sequence[str], notes: list[str]
) -> tuple[list[str] | None, int]:
    """The names, and the place in `head` of the first row of data."""
    if header == 0:
        return None, 0
    cells = zip_longest(*(cells for _, cells in head), fillvalue="")
    values, words, *_ = numbers_in([pa.chunked_array([column]) for column in cells])
    numbers, lower = ~np.isnan(values), slice(len(head) // 2, None)
    numeric = numbers[lower].sum(axis=0) > words[lower].sum(axis=0)
    at = 0 if header else _first_full_row(head, numeric, known)
    line, names = head[at][0], [normalize("NFC", " ".join(name.split())) for name in head[at][1]]
    if at:
        notes.append(f"passed over the title above line {line}")
    if not header and numeric.any() and not set(known) & set(names):
        row, below = values[at, numeric], values[at + 1 :, numeric]
        named = words[at, numeric].sum()
        if _are_names(row[~words[at, numeric]], below[:, ~words[at, numeric]]):
            notes.append(f"took the numbers on line {line} as names (else pass --header 0)")
        elif not named or (named == 1 and numbers[at, numeric].sum() > 2):
            if named:
                word = head[at][1][np.flatnonzero(numeric & words[at])[0]]
                raise ValueError(
                    f"line {line} has {word!r} among numbers; pass --header {line} if it names "
                    "the columns, or mend that cell"
                )
            notes.append(f"found no header (if line {line} is one, pass --header {line})")
            return None, at
    names[0] = names[0].removeprefix("# ")  # as NumPy writes it
    if names[0] == "#" and len(names) > len(head[-1][1]):
        del names[0]
    first, units = at + 1, words[:, numeric].sum(axis=1)
    if first + 1 < len(head) and units[first] > 1 and not numbers[first, numeric].any():
        notes.append(f"passed over line {head[first][0]}, as units beneath the names")
        first += 1
    return names, first


def _first_full_row(head: list[Row], numeric: Array, known: Sequence[str]) -> int:
    """A title leaves columns of numbers unnamed; a header names nearly all."""
    filled = np.zeros((len(head), len(numeric)), bool)
    for marks, (_, cells) in zip(filled, head, strict=True):
        marks[: len(cells)] = [bool(cell.strip()) for cell in cells]
    counts, wanted = filled.sum(axis=1), set(known)
    for at, (_, cells) in enumerate(head):
        if 2 * len(wanted.intersection(map(str.strip, cells))) > len(wanted):
            return at
    typical = np.median(counts[len(head) // 2 :])
    for at, (_, cells) in enumerate(head[:-1]):
        commented = cells[0].startswith("#") and head[at + 1][1][0].startswith("#")
        short = counts[at] < min(typical - 1, 0.8 * typical) or counts[at] == 1 < typical
        outdone = counts[at + 1] > counts[at] and not any(map(_is_number, head[at + 1][1]))
        if not (commented or short or outdone):
            return at
    return 0


def _is_number(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell.lower().replace("e", "")))


def _are_names(row: Array, below: Array) -> bool:
    """Whether a row of numbers is unlike those below, as wavelengths, years or codes are."""
    row, below = row[~np.isnan(row)], below[:, ~np.isnan(row)]
    if len(row) < 2 or not len(below):
        return False
    fractions = np.nan_to_num(below) % 1 != 0
    if (
        len(set(row)) == len(row)
        and not (row % 1).any()
        and (1 - fractions.mean()) ** len(row) < 1e-3
    ):
        return True
    steps = np.sign(np.diff(row))
    if abs(steps.sum()) < len(steps):
        return False
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    apart = np.mean((row < 2 * low - high) | (row > 2 * high - low)) > 0.5 and len(below) > 2
    alone = len(row) >= 8 and not (np.sign(np.diff(below)) == steps).all(axis=1).any()
    counted = np.array_equal(row, np.arange(len(row))) and fractions.any()
    return bool(apart or alone or counted)


def _is_remark(cells: list[str]) -> bool:
    alone = not any(map(str.strip, cells[1:])) and not _is_number(cells[0])
    return alone or (cells[0].startswith("# ") and not any(map(_is_number, cells)))


def _gathered(
    rows: Iterator[Row], width: int, ragged: bool
) -> tuple[list[Any], list[int], list[int]]:
    """Arrow columns, the lines that they came from, and the lines that held only a remark."""
    chunks, lines, remarks = [], [], []
    while batch := list(islice(rows, _BATCH)):
        kept = []
        for line, cells in batch:
            if _is_remark(cells):
                remarks.append(line)
                continue
            if len(cells) != width:
                if any(map(str.strip, cells[width:])) or (len(cells) < width and not ragged):
                    raise ValueError(
                        f"line {line} has {len(cells)} cells, and the table {width} columns; give "
                        "each column one cell, and put quotes around any that holds the separator"
                    )
                cells = [*cells, *[""] * width][:width]
            kept.append(cells)
            lines.append(line)
        refuse_past(len(lines) * width)
        if kept:
            chunks.append([pa.array(column, pa.string()) for column in zip(*kept, strict=True)])
    columns = [pa.chunked_array([pa.concat_arrays(parts)]) for parts in zip(*chunks, strict=True)]
    return columns, lines, remarks
