"""Where the table lies among the rows of a file: below its title and header, above what follows."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.sentences import Sentence, in_words
from stiefel_spca.cli.tables.file_cells import COMMENT, HEAD, STORED_TEXT, Cells, Grid, in_columns
from stiefel_spca.cli.tables.header import Head, are_units, names_in, told_apart
from stiefel_spca.cli.tables.numbers import matching, numbers_in


def grid_of(
    cells: Cells, header: int | None, known: Sequence[str], *, ragged: bool, transpose: bool
) -> Grid:
    """Find the header, unless its line is given (0: none), and gather the cells beneath it.

    The header is expected to hold the `known` names. Only `ragged` rows may end early.
    """
    notes: list[str] = []
    cells = _without_flags(cells, notes)
    rows = np.flatnonzero((cells.filled > 0) & (cells.lines >= (header or 0)))
    is_bare_mark = (cells.filled[rows] == 1) & matching(cells.text.take(cells.starts[rows]), "^#$")
    rows = rows[~is_bare_mark]
    if not rows.size:
        raise ValueError("it holds no table" + (f" from line {header} on" if header else ""))
    labels = cells.text.take(cells.starts[rows])
    comments = matching(labels, COMMENT)
    remarks = (cells.filled[rows] == 1) & matching(labels, r"[^-+.,\deE]|^[eE]")
    for i in np.flatnonzero(comments & ~remarks):
        remarks[i] = not any(map(_is_number, cells.row(rows[i])[1:]))
    begin = 0 if header else _first_candidate(cells, rows[: int(np.argmin(comments))])
    rows, remarks = rows[begin:], remarks[begin:]
    head = Head(cells, rows[:HEAD])

    at = 0 if header is not None else head.first_full_row(known)
    if begin + at:
        notes.append(f"passed over the title above line {cells.lines[rows[at]]}")
    roles: dict[int, str] = {}
    names = None
    first = at  # the first row of samples
    top = []  # the first row of the header
    if header or (header is None and head.is_header(at, known, notes)):
        first = at + 1
        top = cells.row(rows[at])
        while not transpose and head.continues(first, by_numbers=not header):
            first += 1
        names, roles = names_in(cells, rows[at:first], cells.lengths[head.rows[-1]])
        more = cells.lines[rows[at + 1 : first]].tolist()
        if more:
            # Once the header's line is given, a row of numbers beneath it is a sample.
            has_numbers = not header and np.isfinite(head.values[first - 1]).any()
            cure = f"else pass --header {cells.lines[rows[at]]}" if has_numbers else ""
            fact = f"took {in_words('line', more)} as more of the header, not as samples"
            notes.append(Sentence(fact, cure))
        if not (header or transpose):
            notes += head.doubts(first)

    rows, remarks = rows[first:], remarks[first:]
    if not rows.size:
        raise ValueError("it has a header, but no rows beneath it")
    end = _end(cells, rows, head.numeric, top, notes) if head.numeric.any() else len(rows)
    rows, remarks = rows[:end], remarks[:end]
    passed = cells.lines[rows[remarks]]
    rows = rows[~remarks]
    if not rows.size:
        raise ValueError("found no table; name what parts its columns with --separator")
    if passed.size:
        notes.append(f"passed over {in_words('line', passed.tolist())}, with text alone")
    roles = dict.fromkeys(cells.quoted, STORED_TEXT) | roles
    names, width = _width(cells, rows, names, ragged)
    return Grid(names, *cells.block(rows, width), cells.lines[rows], notes, roles)


def _first_candidate(cells: Cells, comments: Array) -> int:
    """Which leading comment may hold the names: the last, or the one above a row of units."""
    last = max(len(comments) - 1, 0)
    if last and cells.lengths[comments[last - 1]] == cells.lengths[comments[last]]:
        return last - 1 if are_units(cells.row(comments[last])) else last
    return last


def transposed(grid: Grid, labels: list[int]) -> Grid:
    """The grid with samples in rows. Its columns of `labels` name the variables."""
    kept = np.delete(np.arange(len(grid.columns)), labels)
    if not kept.size:
        raise ValueError("it has no column of numbers to --transpose")
    n = len(grid.lines)
    notes = [*grid.notes, "transposed it, so a sample's line is its column"]
    order = (np.arange(n)[:, None] + n * kept).ravel()
    columns = in_columns(pa.concat_arrays(grid.columns).take(order), n)
    typed = None if grid.typed is None else grid.typed[:, kept].T
    names = None
    if labels:  # a name that recurs, as a gene's may, is joined with its line
        names = told_apart(grid.cells_of(labels[0]), [[f"(line {i})" for i in grid.lines]])
        headings = grid.names or [""] * len(grid.columns)
        titles = [repr(headings[j]) if headings[j] else f"column {j + 1}" for j in labels]
        notes.append(f"took {in_words('', titles, 8)} to describe the variables, not as samples")
    if grid.names is None:
        return Grid(names, columns, typed, kept + 1, notes, {}, "column")
    names = names or [f"variable {i + 1}" for i in range(n)]
    columns.insert(0, pa.array([grid.names[j] for j in kept], pa.string()))
    typed = None if typed is None else np.insert(typed, 0, np.nan, axis=1)
    names.insert(0, "sample_" if "sample" in names else "sample")
    return Grid(names, columns, typed, kept + 1, notes, {0: "identifiers"}, "column")


def _without_flags(cells: Cells, notes: list[str]) -> Cells:
    """Eurostat, known by its colons or its corner geo\\time, puts letters after a value."""
    flagged = r"^(:|-?[\d.,]*\d) [bcdefimnprsuz@CNP]{1,3}$"
    corner = "".join(cells.text[:1].tolist())
    if re.search(r"(?i)\\(time|geo)", corner) or compute.index(cells.text, ":").as_py() >= 0:
        count = matching(cells.text, flagged).sum()
        if count:
            notes.append(f"left out the flags, such as p for provisional, of {count:,} values")
        return cells._replace(text=compute.replace_substring_regex(cells.text, flagged, r"\1"))
    return cells


def _is_number(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell.lower().replace("e", "")))


def _end(cells: Cells, rows: Array, numeric: Array, header: list[str], notes: list[str]) -> int:
    """The place in `rows` where a footnote of several cells or a second table begins, if any."""
    j = np.flatnonzero(numeric)[0]
    gap = cells.after_gap(rows)
    place = np.where(j < cells.lengths[rows], j, 0)  # a short row is judged by its first cell
    cell = cells.text.take(cells.starts[rows] + cells.strides[rows] * place)
    again = np.asarray(compute.is_in(cell, pa.array(header[j : j + 1], pa.string())))
    suspects = again | (gap & ~matching(cell, r"^[-+]?[\d.,]+(e.*)?$"))
    for i in (1 + np.flatnonzero(suspects[1:])).tolist():
        row, line = cells.row(rows[i]), cells.lines[rows[i]]
        # A header of numbers may equal a row of data by chance.
        repeated = row[1:] == header[1:] and (gap[i] or not all(map(_is_number, row)))
        if not repeated and (not gap[i] or any(map(_is_number, row[j:]))):
            continue
        values, words, *_ = numbers_in(*cells.block(rows[i : i + HEAD], len(numeric) + len(row)))
        if np.isnan(values[1:, j:]).all() and i + HEAD >= len(rows):
            notes.append(f"passed over the footnotes from line {line} on")
            return i
        if repeated or len({row[c] for c in np.flatnonzero(words[0]) if c >= j}) > 1:
            fact = f"left out a second table from line {line}"
            notes.append(Sentence(fact, f"read it with --header {line}"))
            return i
    return len(rows)


def _width(
    cells: Cells, rows: Array, names: list[str] | None, ragged: bool
) -> tuple[list[str] | None, int]:
    """The names, one to a column, and the number of columns, which every row must have."""
    lengths = cells.lengths[rows]
    width = int(np.bincount(lengths[:HEAD]).argmax())
    if ragged:
        width = max(lengths.max(), len(names or ()))
    elif names is not None:
        if width == len(names) + 1 and any(cells.row(i)[-1] for i in rows[:HEAD]):
            names = ["", *names]  # R gives the row names no heading
        width = max((j + 1 for j, name in enumerate(names) if name), default=width)
        width = max(width, min(len(names), lengths[:HEAD].max()))
    for i in [] if ragged else rows[lengths != width]:
        if cells.lengths[i] < width or any(cells.row(i)[width:]):
            raise ValueError(
                f"line {cells.lines[i]} has {cells.lengths[i]} cells, and the table {width} "
                "columns; give each column one cell, and put quotes around any that holds the "
                "separator, or pass the right --separator or --header"
            )
    return None if names is None else [*names, *[""] * width][:width], width
