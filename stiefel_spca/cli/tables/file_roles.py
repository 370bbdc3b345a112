"""The role of each column of a file, from the way its cells are written and from their values."""

import numpy as np
import pyarrow as pa

from stiefel_spca.analysis.roles import are_dates, role_of_numbers, role_of_text
from stiefel_spca.analysis.times import time_columns
from stiefel_spca.cli.tables.file_cells import STORED_TEXT, UNSAVED, Grid
from stiefel_spca.cli.tables.numbers import Numbers, matching


def roles_of(grid: Grid, found: Numbers) -> list[str | None]:
    """For each column, the reason to set it aside; None for a measurement."""
    names = grid.names or [""] * len(grid.columns)
    times = time_columns(found.values, names)
    digits = _strings_of_digits(grid, found)
    roles: list[str | None] = []
    leading = True  # so far, no column has been a variable or a date
    for j, name in enumerate(names):
        role = _role_of_words(grid, found, j) or grid.roles.get(j)
        if role == STORED_TEXT or (role is None and j in digits):
            role = "dates" if times.get(j) == "dates" else role_of_text(grid.cells_of(j))
        if role is None and np.isfinite(found.values[:, j]).any():
            heading = None if grid.names is None else name
            role = role_of_numbers(found.values, j, heading, times.get(j), leading=leading)
        elif role is None and np.isnan(found.values[:, j]).all() and not found.words[:, j].any():
            role = "empty"
        roles.append(role)
        leading &= role not in (None, "dates")
    return roles


def _role_of_words(grid: Grid, found: Numbers, j: int) -> str | None:
    """The role of a column of words. A few words among numbers are faults, and refused later."""
    if not found.words[:, j].any():
        return None
    words = grid.columns[j].filter(pa.array(found.words[:, j])).to_pylist()
    distinct = set(words)
    numbers = found.values[np.isfinite(found.values[:, j]), j]
    if distinct == {UNSAVED} and not numbers.size:
        return "formulas with no saved value"
    if len(words) <= len(numbers):
        return None
    if are_dates(distinct):
        return "dates"
    if j not in grid.roles and len(set(numbers)) <= len(distinct):
        return "identifiers" if len(distinct) == len(words) > len(grid.lines) / 2 else "text"
    return None


def _strings_of_digits(grid: Grid, found: Numbers) -> set[int]:
    """The columns that hold digits as text, as accounts and postcodes do, beside true numbers.

    Their cells are stored as text, begin with a zero, or are longer than a double can hold. Or they
    all look like telephone numbers, or like the well 1E5, which no program writes for a number.
    If most columns are like that, it is merely how this file writes its numbers.
    """
    present = np.isfinite(found.values)
    is_numeric = present.any(axis=0)
    is_whole = is_numeric & (np.floor(found.values) == found.values).all(axis=0, where=present)
    is_typed = (
        np.zeros_like(is_numeric) if grid.typed is None else ~np.isnan(grid.typed).all(axis=0)
    )
    texts = np.flatnonzero(is_whole & ~is_typed)
    if is_typed.any():
        return set(texts.tolist()) if is_typed.sum() >= len(texts) else set()
    if not texts.size:
        return set()
    # The first rows are enough, and keep the work small on a large table of counts.
    heads = pa.concat_arrays([grid.columns[j][:1000] for j in texts])
    is_padded = matching(heads, r"^0\d+$").reshape(len(texts), -1).any(axis=1)
    is_name = (
        matching(heads, r"^(\d{16,}|\d+E\d+|\+\d{7,}|\D*)$").reshape(len(texts), -1).all(axis=1)
    )
    is_name &= present[:1000, texts].any(axis=0)
    digits = texts[is_padded | is_name]
    return set(digits.tolist()) if 2 * len(digits) <= is_numeric.sum() else set()
