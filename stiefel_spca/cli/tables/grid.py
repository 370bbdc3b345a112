"""Where the table lies among the rows of a file: below its title and header, above what follows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from pyarrow import compute

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.cells import HEAD, Cells, Grid, in_columns
from stiefel_spca.cli.tables.numbers import Numbers, matching, numbers_in
from stiefel_spca.cli.tables.sheet import in_words
from stiefel_spca.cli.tables.text import COMMENT

WAVELENGTH = re.compile(r"wave ?(length|number)|raman.?shift|\b(nm|cm-1|1/cm|m/z)\b", re.IGNORECASE)
_ROLES = {"class": "class labels", "discrete": "categories", "meta": "notes", "ignore": "notes"}


def grid_of(
    cells: Cells, header: int | None, known: Sequence[str], *, ragged: bool, transpose: bool
) -> Grid:
    """Find the header, unless its line is given (0: none), and gather the cells beneath it.

    The header is expected to hold the `known` names. Only `ragged` rows may end early.
    """
    notes: list[str] = []
    cells = _without_flags(cells, notes)
    rows = np.flatnonzero((cells.filled > 0) & (cells.lines >= (header or 0)))
    if not rows.size:
        raise ValueError("it holds no table" + (f" from line {header} on" if header else ""))
    labels = cells.text.take(cells.starts[rows])
    comments = matching(labels, COMMENT)
    remarks = (cells.filled[rows] == 1) & matching(labels, r"[^-+.,\deE]|^[eE]")
    for i in np.flatnonzero(comments & ~remarks):
        remarks[i] = not any(map(_is_number, cells.row(rows[i])[1:]))
    begin = 0 if header else max(int(np.argmin(comments)) - 1, 0)  # the last may hold the names
    head, found = _head(cells, rows[begin : begin + HEAD])
    numbers, lower = ~np.isnan(found.values), slice(len(head) // 2, None)
    numeric = numbers[lower].sum(axis=0) > found.words[lower].sum(axis=0)

    at = 0 if header is not None else _first_full_row(cells, head, found, known)
    if begin + at:
        notes.append(f"passed over the title above line {cells.lines[head[at]]}")
    roles: dict[int, str] = {}
    names, first = None, at
    if header or (header is None and _is_header(cells, head, found, numeric, at, known, notes)):
        first = at + 1
        while not transpose and _is_subheader(cells, head, found, numeric, first, not header):
            first += 1
        names, roles = _header(cells, head[at:first], cells.lengths[head[-1]])
        if first > at + 1:
            more = in_words("line", cells.lines[head[at + 1 : first]].tolist())
            notes.append(f"took {more} as more of the header, and not as samples")

    rows, remarks = rows[begin + first :], remarks[begin + first :]
    if not rows.size:
        raise ValueError("it has a header, but no rows beneath it")
    end = _end(cells, rows, numeric, head[at] if names else None, notes)
    rows, passed = rows[:end][~remarks[:end]], cells.lines[rows[:end][remarks[:end]]]
    if not rows.size:
        raise ValueError("found no table; name what parts its columns with --separator")
    if passed.size:
        notes.append(f"passed over {in_words('line', passed.tolist())}, with text alone")
    names, width = _width(cells, rows, names, ragged)
    return Grid(names, *cells.block(rows, width), cells.lines[rows], notes, roles)


def transposed(grid: Grid, labels: list[int]) -> Grid:
    """The grid with samples in rows. Its columns of `labels` name the variables."""
    kept = np.delete(np.arange(len(grid.columns)), labels)
    if not kept.size:
        raise ValueError("it has no column of numbers to --transpose")
    n, notes = len(grid.lines), [*grid.notes, "transposed it, so a sample's line is its column"]
    order = (np.arange(n)[:, None] + n * kept).ravel()
    columns = in_columns(pa.concat_arrays(grid.columns).take(order), n)
    typed = None if grid.typed is None else grid.typed[:, kept].T
    names = None
    if labels:  # a name that recurs, as a gene's may, is joined with its line
        names = _told_apart(grid.cells_of(labels[0]), [[f"(line {i})" for i in grid.lines]])
        notes.append(f"took {in_words('column', [j + 1 for j in labels])} as names, not as samples")
    if grid.names is None:
        return Grid(names, columns, typed, kept + 1, notes, {}, "column")
    names = names or [f"variable {i + 1}" for i in range(n)]
    columns.insert(0, pa.array([grid.names[j] for j in kept], pa.string()))
    typed = None if typed is None else np.insert(typed, 0, np.nan, axis=1)
    names.insert(0, "sample" + "_" * ("sample" in names))
    return Grid(names, columns, typed, kept + 1, notes, {0: "identifiers"}, "column")


def _without_flags(cells: Cells, notes: list[str]) -> Cells:
    """Eurostat, known by its colons or its corner geo\\time, puts letters after a value."""
    flagged = r"^(:|-?[\d.,]*\d) ?[bcdefimnprsuz@CNP]{1,3}$"
    corner = cells.text[:1].tolist()
    if re.search(r"\\\\(time|geo)", str(corner).lower()) or np.any(compute.equal(cells.text, ":")):
        if count := matching(cells.text, flagged).sum():
            notes.append(f"left out the flags, such as p for provisional, of {count:,} values")
        return cells._replace(text=compute.replace_substring_regex(cells.text, flagged, r"\1"))
    return cells


def _head(cells: Cells, rows: Array) -> tuple[Array, Numbers]:
    """These rows and their numbers, as far as the first table goes."""
    found = numbers_in(*cells.block(rows, cells.lengths[rows].max()))
    counts = (~np.isnan(found.values)).sum(axis=1)
    ends = _after_gap(cells, rows) & (counts == 0) & (np.cumsum(counts > 1) > 2)
    end = np.argmax(ends & (found.words.sum(axis=1) > 1)) or len(rows)
    return rows[:end], Numbers(*(part[:end] for part in found))


def _after_gap(cells: Cells, rows: Array) -> Array:
    """Which rows of several cells follow an empty row, or a title."""
    return (cells.filled[rows - 1] <= 1) & (cells.filled[rows] > 1)


def _first_full_row(cells: Cells, head: Array, found: Numbers, known: Sequence[str]) -> int:
    """A title leaves columns of numbers unnamed; a header names nearly all."""
    wanted, counts = set(known), cells.filled[head]
    for at, i in enumerate(head if wanted else []):
        if 2 * len(wanted.intersection(cells.row(i))) > len(wanted):
            return at
    typical, wordy = np.median(counts[len(head) // 2 :]), np.isnan(found.values).all(axis=1)
    wordy &= found.words.sum(axis=1) > 1
    comments = matching(cells.text.take(cells.starts[head]), COMMENT)
    for at in range(len(head) - 1):
        short = counts[at] < min(typical - 1, 0.8 * typical) or counts[at] == 1 < typical
        # Words after a gap, or in more cells, or after a comment, are the likelier header.
        apart = head[at + 1] > head[at] + 1 or counts[at + 1] == 1 < typical
        fuller = found.words[at + 1].sum() > counts[at] and wordy[at + 1]
        later = wordy[at + 1 :] & (counts[at + 1 :] >= typical) & _after_gap(cells, head[at + 1 :])
        outdone = fuller or (comments[at] and (wordy[at + 1] or apart)) or later.any()
        if not (short or outdone):
            return at
    return 0


def _is_header(
    cells: Cells,
    head: Array,
    found: Numbers,
    numeric: Array,
    at: int,
    known: Sequence[str],
    notes: list[str],
) -> bool:
    line, row = cells.lines[head[at]], cells.row(head[at])
    if not numeric.any() or set(known) & set(row):
        return True
    words, values = numeric & found.words[at], found.values[:, numeric & ~found.words[at]]
    if _are_names(values[at], _below(values, at)):
        notes.append(f"took the numbers on line {line} as names (else pass --header 0)")
    elif not words.any():
        notes.append(f"found no header (if line {line} is one, pass --header {line})")
        return False
    elif words.sum() == 1 and (~np.isnan(values[at])).sum() > 2:
        raise ValueError(
            f"line {line} has {row[np.argmax(words)]!r} among numbers; pass --header {line} if it "
            "names the columns, or mend that cell"
        )
    return True


def _is_subheader(
    cells: Cells, head: Array, found: Numbers, numeric: Array, at: int, by_numbers: bool
) -> bool:
    """Whether a row beneath the names holds units, questions, types or a second axis."""
    if at + 1 >= len(head) or not numeric.any():
        return False
    values, label = found.values[:, numeric & ~found.words[at]], cells.row(head[at])[0]
    row = values[at]
    if np.isnan(row).all():  # or names the first column, as pandas does, or marks Orange's roles
        names_index = found.words[at, 0] and cells.filled[head[at]] == 1 and head[at] > head[0] + 1
        marked = _ROLES.keys() & cells.row(head[at])
        return bool(found.words[at, numeric].any() or names_index or marked)
    steps, below = np.sign(np.diff(row)), _below(values, at)
    axis = len(row) > 5 and abs(steps.sum()) == len(steps) and _apart(row, below).all()
    titled = label.endswith(":") or WAVELENGTH.search(label)
    last = cells.row(head[-1])[0]
    return by_numbers and bool(axis or (titled and not (":" in last or WAVELENGTH.search(last))))


def _below(values: Array, at: int) -> Array:
    """Rows that are surely data, if row `at` is a header."""
    return values[at + 1 + min(2, (len(values) - at) // 5) :]


def _apart(row: Array, below: Array) -> Array:
    """Which numbers lie outside their column's range by more than its length."""
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    with np.errstate(invalid="ignore"):
        return ((row < 2 * low - high) | (row > 2 * high - low)) & (len(below) > 2)


def _are_names(row: Array, below: Array) -> bool:
    """Whether a row of numbers is unlike those below, as wavelengths, years or codes are."""
    row, below = row[np.isfinite(row)], below[:, np.isfinite(row)]
    if len(row) < 2 or not (data := below[np.isfinite(below)]).size:
        return False
    whole, fractions = not (row % 1).any(), np.mean(data % 1 != 0)
    if whole and len(set(row)) == len(row) and (1 - fractions) ** len(row) < 1e-3:
        return True
    steps = np.sign(np.diff(row))
    if abs(steps.sum()) < len(steps):
        return False
    years = whole and (abs(row - 1950) <= 150).all() and np.mean(abs(data - 1950) <= 150) < 0.5
    alone = len(row) >= 8 and not (np.sign(np.diff(below)) == steps).all(axis=1).any()
    counted = np.array_equal(row, np.arange(len(row))) and fractions
    return bool(years or alone or counted or _apart(row, below).mean() > 0.5)


def _is_number(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell.lower().replace("e", "")))


def _header(cells: Cells, rows: Array, width: int) -> tuple[list[str], dict[int, str]]:
    """The names in the first of these rows, and the roles that Orange writes in the others."""
    names, *tiers = (cells.row(i) for i in rows)
    roles = {j: _ROLES[cell] for tier in tiers for j, cell in enumerate(tier) if cell in _ROLES}
    names[0] = names[0].removeprefix("# ")  # as NumPy writes it
    if names[0] == "#" and len(names) > width:
        del names[0]
    if len(tiers) > 1 and not any(tiers[-1][1:]) and not roles:
        names[0] = tiers[-1][0]  # pandas names the index on a row of its own
    if rows[0] and cells.filled[rows[0] - 1] > 1:  # a merged cell has its text in its first one
        above = (cells.row(rows[0] - 1) + [""] * len(names))[: len(names)]
        names[1:] = [name or group for name, group in zip(names[1:], above[1:], strict=True)]
        tiers.append(list(accumulate(above, lambda left, cell: str(cell or left))))
    return _told_apart(names, tiers), roles


def _told_apart(names: list[str], tiers: list[list[str]]) -> list[str]:
    """The names, of which those that recur are joined with their cells in further rows."""
    for tier in tiers:
        counts, pairs = Counter(filter(None, names)), zip_longest(names, tier[: len(names)])
        names = [f"{name} {more or ''}" if counts[name] > 1 else name for name, more in pairs]
    return [normalize("NFC", " ".join(name.split())) for name in names]


def _end(cells: Cells, rows: Array, numeric: Array, header: int | None, notes: list[str]) -> int:
    """The place in `rows` where a footnote of several cells or a second table begins, if any."""
    if not numeric.any():
        return len(rows)
    names, j = [] if header is None else cells.row(header), np.flatnonzero(numeric)[0]
    cell = cells.text.take(cells.starts[rows] + cells.strides[rows] * j * (j < cells.lengths[rows]))
    again = np.asarray(compute.equal(cell, names[j] if j < len(names) else "\0"))
    gap = _after_gap(cells, rows)
    for i in 1 + np.flatnonzero((again | (gap & ~matching(cell, r"^[-+]?[\d.,]+(e.*)?$")))[1:]):
        row, line = cells.row(rows[i]), cells.lines[rows[i]]
        if row[1:] != names[1:] and (not gap[i] or any(map(_is_number, row[j:]))):
            continue
        found = numbers_in(*cells.block(rows[i : i + HEAD], max(len(numeric), len(row))))
        if np.isnan(found.values[1:, j:]).all() and i + HEAD >= len(rows):
            notes.append(f"passed over the footnotes from line {line} on")
            return int(i)
        if (
            row[1:] == names[1:]
            or len({row[c] for c in np.flatnonzero(found.words[0]) if c >= j}) > 1
        ):
            notes.append(f"left out a second table from line {line} (read it with --header {line})")
            return int(i)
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
