"""What a column holds if it is no measurement: text, dates, identifiers, classes or an axis."""

import re
from collections.abc import Collection, Sequence
from heapq import nsmallest

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.times import DATE, RUN

IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|index|no\.|nr\.?|#|row|sample|subject|patient|case|obs|zip"
    r"|(sample|subject|row|serial|case|record)([ _.]code)?[ _.]?(no\.?|nr\.?|number|names?|#)"
    r"|unnamed: \d+|__index_level_\d+__|(.*[ _.]|zip|post)?(code|fips))"
    r"|.*[a-z](ID|Id)|[Nn]o"  # NO is a gas
)
WAVELENGTH = re.compile(r"wave ?(length|number)|raman.?shift|\b(nm|cm-1|1/cm|m/z)\b", re.IGNORECASE)
_CLASS = re.compile(r"class|label|target|group|category|cluster|batch", re.IGNORECASE)


def in_order(numbers: Array) -> bool:
    """Whether they rise at every step, or fall at every step."""
    return abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1


def is_ordered(numbers: Array) -> bool:
    """Whether they rise or fall at every step, and are too many to do so by chance."""
    return len(numbers) >= RUN and in_order(numbers)


def are_dates(words: Collection[str]) -> bool:
    """Whether some distinct words are mostly dates or times."""
    return bool(np.mean([bool(DATE.fullmatch(word)) for word in nsmallest(20, words)]) > 0.5)


def role_of_text(cells: Sequence[str]) -> str:
    """The role of a column of text, in which an empty cell is missing."""
    filled = list(filter(None, cells))
    if not filled:
        return "empty"
    return "identifiers" if len(set(filled)) == len(filled) > len(cells) / 2 else "text"


def role_of_numbers(
    table: Array, j: int, name: str | None, time: str | None, *, leading: bool
) -> str | None:
    """The reason to set aside column j, which has some finite numbers; None for a measurement.

    `name` is None in a table without a header, `time` is the column's role in `time_columns`, and a
    `leading` column comes before any variable or date.
    """
    numbers = table[np.isfinite(table[:, j]), j]
    has_header = name is not None
    name = name or ""
    ordered = is_ordered(numbers)
    steps = np.diff(numbers)
    if ordered and WAVELENGTH.search(name) and not re.search(r"\d\d", name):
        return "wavelengths"
    is_whole = np.array_equal(numbers, np.floor(numbers))
    is_index = has_header and j == 0 and not name  # as pandas and R write it
    is_even = ordered and np.mean(np.isclose(steps[1:], steps[:-1], rtol=0.05)) > 0.8
    if time == "dates":
        return time
    if is_whole and _CLASS.fullmatch(name) and len(set(numbers)) <= max(20, len(numbers) / 10):
        return "class labels"
    if is_whole and ((ordered and (steps == 1).all()) or is_index or IDENTIFIER.fullmatch(name)):
        return "identifiers"
    if is_index or (leading and is_even):
        return "an axis"
    # Identifiers rise in small steps, or are uncorrelated with the other columns. A measurement
    # by which the rows were sorted has ties or long steps, and other columns rise or fall with it.
    rises = leading and is_whole and ordered and steps[0] > 0
    if rises and (np.median(steps) < 5 or not _drifts(table, j)):
        return "identifiers"
    # A clock such as 103020, or a logger's ticks with pauses, mostly takes its least step.
    if is_whole and ordered and np.mean(steps == np.abs(steps).min()) > 0.5:
        return time or "counters"
    # Without a header, a first column of distinct integers above all other cells is identifiers.
    if not has_header and j == 0 and is_whole and len(set(numbers)) > 0.9 * len(numbers):
        largest_other = np.fmax.reduce(abs(table[:, 1:]), None, initial=1000)
        if numbers.min() > largest_other:
            return "identifiers"
    return time


def _drifts(table: Array, j: int) -> bool:
    """Whether a column other than j is correlated with the order of the rows."""
    n = len(table)
    others = np.ma.masked_invalid(np.delete(table, j, axis=1)[:, :50])
    scores = ((others - others.mean(axis=0)) / others.std(axis=0)).filled(0)
    correlations = np.linspace(-(3**0.5), 3**0.5, n) @ scores / n
    return bool((np.abs(correlations) > min(0.6, 3.5 / n**0.5)).any())  # 3.5 standard errors
