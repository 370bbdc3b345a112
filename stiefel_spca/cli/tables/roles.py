"""What a column holds if it is no measurement: text, dates, identifiers, classes or an axis."""

import re
from heapq import nsmallest

import numpy as np
import pyarrow as pa

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.cells import STORED_TEXT, UNSAVED, Grid
from stiefel_spca.cli.tables.header import WAVELENGTH, in_order
from stiefel_spca.cli.tables.numbers import Numbers, matching
from stiefel_spca.cli.tables.times import DATE, RUN, time_columns

IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|index|no\.|nr\.?|#|row|sample|subject|patient|case|obs|zip"
    r"|(sample|subject|row|serial|case|record)([ _.]code)?[ _.]?(no\.?|nr\.?|number|names?|#)"
    r"|unnamed: \d+|(.*[ _.]|zip|post)?(code|fips))"
    r"|.*[a-z](ID|Id)|[Nn]o"  # NO is a gas
)
_CLASS = re.compile(r"class|label|target|group|category|cluster|batch", re.IGNORECASE)


def roles_of(grid: Grid, found: Numbers) -> list[str | None]:
    """For each column, the reason to set it aside; None for a measurement."""
    names = grid.names or [""] * len(grid.columns)
    times, digits = time_columns(found.values, names), _strings_of_digits(grid, found)
    roles: list[str | None] = []
    leading = True  # so far, no column has been a variable or a date
    for j, name in enumerate(names):
        role = _role_of_words(grid, found, j) or grid.roles.get(j)
        if role == STORED_TEXT or (role is None and j in digits):
            role = "dates" if times.get(j) == "dates" else _kind_of_text(grid.cells_of(j))
        role = role or _role_of_numbers(grid, found, j, name, times.get(j), leading)
        roles.append(role)
        leading &= role not in (None, "dates")
    return roles


def is_ordered(numbers: Array) -> bool:
    """Whether they rise or fall at every step, and are too many to do so by chance."""
    return len(numbers) >= RUN and in_order(numbers)


def _role_of_words(grid: Grid, found: Numbers, j: int) -> str | None:
    """That of a column of words. A few words among numbers are faults, which are refused later."""
    if not found.words[:, j].any():
        return None
    words = grid.columns[j].filter(pa.array(found.words[:, j])).to_pylist()
    distinct, numbers = set(words), found.values[np.isfinite(found.values[:, j]), j]
    if distinct == {UNSAVED} and not numbers.size:
        return "formulas with no saved value"
    if len(words) <= len(numbers):
        return None
    if np.mean([bool(DATE.fullmatch(word)) for word in nsmallest(20, distinct)]) > 0.5:
        return "dates"
    if j not in grid.roles and len(set(numbers)) <= len(distinct):
        return "identifiers" if len(distinct) == len(words) > len(grid.lines) / 2 else "text"
    return None


def _kind_of_text(cells: list[str]) -> str:
    filled = list(filter(None, cells))
    if not filled:
        return "empty"
    return "identifiers" if len(set(filled)) == len(filled) > len(cells) / 2 else "text"


def _strings_of_digits(grid: Grid, found: Numbers) -> set[int]:
    """The columns that hold digits as text, as accounts and postcodes do, beside true numbers.

    Their cells are stored as text, begin with a zero, or are longer than a double can hold.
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
    is_long = matching(heads, r"^(\d{16,}|\D*)$").reshape(len(texts), -1).all(axis=1)
    is_long &= present[:1000, texts].any(axis=0)
    digits = texts[is_padded | is_long]
    return set(digits.tolist()) if 2 * len(digits) <= is_numeric.sum() else set()


def _role_of_numbers(
    grid: Grid, found: Numbers, j: int, name: str, time: str | None, leading: bool
) -> str | None:
    values = found.values[:, j]
    numbers = values[np.isfinite(values)]
    if not numbers.size:
        return None if np.isinf(values).any() or found.words[:, j].any() else "empty"
    ordered, steps = is_ordered(numbers), np.diff(numbers)
    if ordered and WAVELENGTH.search(name) and not re.search(r"\d\d", name):
        return "wavelengths"
    is_whole = not (numbers % 1).any()
    is_index = grid.names is not None and j == 0 and not name  # as pandas and R write it
    is_even = ordered and np.mean(np.isclose(steps[1:], steps[:-1], rtol=0.05)) > 0.8
    if time == "dates":
        return time
    if is_whole and _CLASS.fullmatch(name) and len(set(numbers)) <= max(20, len(numbers) / 10):
        return "class labels"
    if is_whole and ((ordered and (steps == 1).all()) or is_index or IDENTIFIER.fullmatch(name)):
        return "identifiers"
    if is_index or (leading and is_even):
        return "an axis"
    # Identifiers rise by a few at a time, or else say nothing of the other columns. A measurement
    # by which the rows were sorted has ties or long steps, and its neighbours rise or fall with it.
    rises = leading and is_whole and ordered and steps[0] > 0
    if rises and (np.median(steps) < 5 or not _drifts(found, j)):
        return "identifiers"
    # Without a header, they may also show by coming first, and being longer than all the rest.
    if grid.names is None and j == 0 and is_whole and len(set(numbers)) > 0.9 * len(numbers):
        largest_other = np.fmax.reduce(abs(found.values[:, 1:]), None, initial=1000)
        if numbers.min() > largest_other:
            return "identifiers"
    return time


def _drifts(found: Numbers, j: int) -> bool:
    """Whether a column other than j is correlated with the order of the rows."""
    others, n = np.delete(found.values, j, axis=1)[:, :50], len(found.values)
    others = np.ma.masked_invalid(others)
    scores = ((others - others.mean(axis=0)) / others.std(axis=0)).filled(0)
    correlations = np.linspace(-(3**0.5), 3**0.5, n) @ scores / n
    return bool((np.abs(correlations) > min(0.6, 3.5 / n**0.5)).any())  # 3.5 standard errors
