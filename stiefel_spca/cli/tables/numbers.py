"""Numbers as people write them: 1.5, 1,5, 1 234,5, $1,234.50, (1.5) and 1.5%."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from stiefel_spca.algebra import Array

_MISSING = ["", "na", "n/a", "n.a.", "nan", "null", "none", "missing", "#n/a", "<na>", "\\n"]
_MISSING += ["-", "--", "–", "—", "?", ".", "..", "...", "…", ":"]
_COMMONLY_MISSING = pa.array(["", "NA"])
_GROUPING = " '’\u00a0\u202f\u2009"
_CURRENCIES = "$€£¥"
_SAMPLE = 5000  # the decimal mark is judged from about this many cells


class Numbers(NamedTuple):
    """Arrays (n, p) for p columns of n cells."""

    values: Array  # NaN where a cell is missing or a word
    words: Array  # which cells are neither numbers nor missing
    doubts: Array  # which cells, as 1,234, could mean either of two numbers
    percents: Array


def numbers_in(
    columns: list[Any], typed: Array | None, decimal: str | None = None, usual: str | None = "."
) -> Numbers:
    """Read Arrow columns of text, but for the cells that are `typed` (n, p) as numbers already.

    Where the `decimal` mark is not given and a cell leaves it open, the other cells of its column
    decide, then those of the table, and last the `usual` mark, if the cell has that one.
    """
    shape = len(columns), len(columns[0])
    found = Numbers(np.empty(shape), *(np.zeros(shape, bool) for _ in range(3)))
    if typed is not None:
        given = ~np.isnan(typed.T)
        columns = [
            compute.if_else(mask, "", column) for mask, column in zip(given, columns, strict=True)
        ]
    sample = pa.concat_arrays([column[: 1 + _SAMPLE // shape[0]] for column in columns])
    shown = decimal or _mark_shown(sample)
    hard: list[int] = []
    for some in np.array_split(np.arange(shape[0]), min(shape[0], 500)):  # few calls, if it is wide
        try:
            found.values[some] = _plain(_joined(columns, some), shown).reshape(len(some), -1)
        except pa.ArrowInvalid:
            hard += some.tolist()
    if not shown and (usual != "." or matching(_joined(columns, hard), r"\d,\d").any()):
        hard = list(range(len(columns)))  # once a comma is in play, 1.234 is no longer plain
    if hard:
        cells = _joined(columns, hard)
        spelled = _spelled(cells, (len(hard), shape[1]), decimal, shown, usual)
        for whole, part in zip(found, spelled, strict=True):
            whole[hard] = part
    if typed is not None:
        found.values[given] = typed.T[given]
    return Numbers(*(array.T for array in found))


def codes_among(marks: Sequence[str]) -> dict[str, float]:
    """Those marks of a missing cell that are numbers."""
    values = numbers_in([pa.array(["", *marks])], None).values[1:, 0]
    return {mark: x for mark, x in zip(marks, values.tolist(), strict=True) if not np.isnan(x)}


def without(cells: Any, marks: Sequence[str]) -> Any:
    """The cells, of which those are emptied that hold one of the words among the marks."""
    words = list(set(marks) - set(codes_among(marks)) - {"none"})
    return compute.if_else(compute.is_in(cells, pa.array(words)), "", cells) if words else cells


def _mark_shown(cells: Any) -> str | None:
    """The decimal mark that some of these cells prove, and none contradicts."""
    point, comma = (matching(cells, _grammar(mark)) for mark in ".,")
    proves_point, proves_comma = (point & ~comma).any(), (comma & ~point).any()
    if proves_point == proves_comma:
        return None
    return "." if proves_point else ","


def _plain(column: Any, mark: str | None) -> Array:
    """A column that Arrow can read by itself, which is ten times faster than the grammar."""
    if mark == ",":  # a point then fails the cast
        column = compute.replace_substring(compute.replace_substring(column, ".", "!"), ",", ".")
    if compute.binary_length(column).to_numpy().min() <= 2:
        column = compute.if_else(compute.is_in(column, _COMMONLY_MISSING), None, column)
    return np.asarray(column.cast(pa.float64()))


def _joined(columns: list[Any], chosen: Iterable[int]) -> Any:
    """Always a copy: some releases of Arrow garble a slice that `if_else` puts nulls in."""
    return pa.concat_arrays([columns[j] for j in chosen] or [pa.array([], pa.string())])


def matching(cells: Any, pattern: str) -> Array:
    """Which cells of an Arrow array hold the regular expression."""
    return np.asarray(compute.match_substring_regex(cells, pattern))


def _grammar(decimal: str) -> str:
    grouping = _GROUPING + ("," if decimal == "." else ".")
    whole = rf"([1-9]\d{{0,2}}([{grouping}]\d{{3}})+|\d+)"
    unit = rf"[ \x{{a0}}\x{{202f}}]?[%{_CURRENCIES}]"
    size = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?({unit})?"
    currency = rf"([{_CURRENCIES}] ?)?"
    return rf"^([-+]?{currency}{size}|{currency}[-+]{size}|{size}-|\({currency}{size}\))$"


def _spelled(
    cells: Any, shape: tuple[int, int], decimal: str | None, shown: str | None, usual: str | None
) -> Numbers:
    def holding(test: Callable[..., Any], *arguments: Any) -> Array:
        return np.asarray(test(cells, *arguments)).reshape(shape)

    cells = compute.replace_substring(cells, "−", "-")
    point, comma = (holding(matching, _grammar(mark)) & (decimal in (None, mark)) for mark in ".,")
    is_range = _open_ranges(cells, shape, point | comma)
    point, comma = point & ~is_range, comma & ~is_range
    has_point, has_comma = (holding(compute.match_substring, mark) for mark in ".,")
    doubts = point & comma & (has_point | has_comma)
    only_point, only_comma = point & ~comma, comma & ~point
    for points, commas in (
        (only_point.any(axis=1, keepdims=True), only_comma.any(axis=1, keepdims=True)),
        (np.bool_(shown == "." or only_point.any()), np.bool_(shown == "," or only_comma.any())),
    ):
        point = point & ~(doubts & commas & ~points)
        doubts &= points == commas
    if usual == ".":
        doubts &= has_comma

    values = np.full(shape, np.nan)
    for chosen, other in ((point, ","), (comma & ~point, ".")):
        values[chosen] = _values(cells.filter(pa.array(chosen.ravel())), other)
    percents = holding(compute.ends_with, "%") | holding(compute.ends_with, "%)")
    values[percents] /= 100
    words = ~(point | comma)
    rest = compute.utf8_lower(cells.filter(pa.array(words.ravel())))
    words[words] = ~np.asarray(compute.is_in(rest, pa.array(_MISSING)))
    return Numbers(values, words, doubts, percents & (point | comma))


def _open_ranges(cells: Any, shape: tuple[int, int], numbers: Array) -> Array:
    """Which cells, such as 1984- or 65-, have a dash that is not the trailing minus of a ledger.

    They are whole numbers, and either all of a column's are years, or it has no other numbers.
    """
    dashed = np.asarray(compute.ends_with(cells, "-")).reshape(shape) & numbers
    if not dashed.any():
        return dashed
    whole = matching(cells, r"^\d+-$").reshape(shape)
    years = matching(cells, r"^(1\d|20)\d\d-$").reshape(shape)
    are_ranges = (years == dashed).all(axis=1) | (whole == numbers).all(axis=1)
    return dashed & are_ranges[:, None]


def _values(cells: Any, grouping: str) -> Array:
    signed = compute.utf8_ltrim(cells, _CURRENCIES + " ")
    negative = sum(np.asarray(compute.starts_with(signed, sign)) for sign in "-(")
    negative += np.asarray(compute.ends_with(signed, "-"))
    digits = compute.utf8_trim(cells, f"+-()%{_CURRENCIES}{_GROUPING}")
    digits = compute.replace_substring(compute.replace_substring(digits, grouping, ""), ",", ".")
    try:
        sizes = digits.cast(pa.float64())
    except pa.ArrowInvalid:
        sizes = compute.replace_substring_regex(digits, f"[{_GROUPING}]", "").cast(pa.float64())
    return np.where(negative, -np.asarray(sizes), sizes)
