"""Which columns of a table are variables, and which cells and rows cannot be data."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from heapq import nsmallest
from itertools import compress
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from pyarrow import compute

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.grid import Grid
from stiefel_spca.cli.tables.numbers import Numbers
from stiefel_spca.cli.tables.sheet import Aside, Sheet, in_words

_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|index|no\.?|nr\.?|#|row|sample|subject|patient|case|obs|zip"
    r"|(sample|row|serial|case)[ _.]?(no\.?|nr\.?|number)|unnamed: \d+|__index_level_\d+__)"
    r"|.*[a-z](ID|Id)"
)
_CLASS = re.compile(r"class|label|target|group|category|cluster|batch", re.IGNORECASE)
_DATE_NAME = re.compile(r"(.*[ _.])?(date|timestamp)|datum|year|month", re.IGNORECASE)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?(\1\d{1,4})?([ T].*)?|\d\d?:\d\d.*"
    r"|(\d\d?[-. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d[\d, ]*",
    re.IGNORECASE,
)
_SUMMARY = (
    r"(?i)^\s*((grand |sub-?)?totals?|sum|mean|average|avg|median|std|summe|gesamt|mittelwert)"
    r"\s*:?\s*$"
)
_CODES = (-99, -999, -9999, 9999, 99999)


def table_of(
    grid: Grid,
    found: Numbers,
    variables: Sequence[str] | None,
    asked: Mapping[str, str],
    constants: bool,
) -> Sheet:
    """Part a grid's variables from its other columns, of which some are `asked` to stand aside."""
    given = grid.names or [""] * len(grid.columns)
    names = [name or f"column {j + 1}" for j, name in enumerate(given)]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"its header repeats {in_words('', repeated)}; give each column its own name"
        )
    reasons = dict(zip(_places_of(asked, names), asked.values(), strict=True))
    if variables is None or grid.names is None:
        for j in sorted(set(range(len(names))) - set(reasons)):
            reason = _reason_to_set_aside(grid, found, j, given[j])
            # Columns without names are told by their place, so none may drop out unasked.
            stays = (reason == "constant" and (constants or grid.names is None)) or (
                reason == "empty" and constants and given[j]
            )
            if reason and not stays:
                reasons[j] = reason
        chosen = [j for j in range(len(names)) if j not in reasons]
    else:
        chosen = _places_of(variables, names)
        for j in set(chosen) & set(reasons):
            raise ValueError(f"{names[j]!r} is a variable of the model; do not --ignore it")
        for j in set(range(len(names))) - set(chosen) - set(reasons):
            reasons[j] = _reason_to_set_aside(grid, found, j, given[j]) or "not in the model"
    _refuse_summary_rows(grid, found, chosen)
    _refuse_stray_cells(grid, found, names, chosen)
    if not chosen:
        seen = in_words("", [f"{names[j]!r} ({reason})" for j, reason in reasons.items()], 3)
        raise ValueError(f"it has no column of numbers that vary, only {seen}; samples go in rows")

    values, notes, kept = found.values[:, chosen], list(grid.notes), [names[j] for j in chosen]
    used: Array = np.asarray(~np.isnan(values).all(axis=1))
    if not used.any():
        raise ValueError("its variables hold no numbers; fill them in")
    if not used.all():
        notes.append(f"passed over {in_words('line', grid.lines[~used].tolist())}, without numbers")
    aside = {
        names[j]: Aside(
            reason,
            list(compress(_cells_of(grid, j), used)),
            None if found.words[:, j].any() else found.values[used, j],
        )
        for j, reason in sorted(reasons.items())
        if given[j] or found.words[:, j].any() or not np.isnan(found.values[:, j]).all()
    }
    notes += _notes_on_codes(values, kept)
    values = np.ascontiguousarray(values if used.all() else values[used])
    return Sheet(values, None if grid.names is None else kept, grid.lines[used], aside, notes)


def _places_of(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """The columns of these names; where none is spelled just so, in another case or spacing."""
    wanted = list(dict.fromkeys(wanted))
    taken, exact = set(wanted), {name: j for j, name in enumerate(names)}
    loose = {_loosely(name): j for j, name in enumerate(names) if name not in taken}
    places = {
        name: exact[name] if name in exact else loose.pop(_loosely(name), None) for name in wanted
    }
    if absent := [name for name, j in places.items() if j is None]:
        close = get_close_matches(absent[0], [name for name in names if name not in places], 1)
        raise ValueError(
            f"it lacks the {in_words('column', [repr(name) for name in absent])}; "
            + (f"is {close[0]!r} meant?" if close else f"it has {in_words('', names, 8)}")
        )
    return [j for j in places.values() if j is not None]


def _loosely(name: str) -> str:
    return " ".join(normalize("NFC", name).casefold().replace("_", " ").split())


def _cells_of(grid: Grid, j: int) -> list[str]:
    """A column as text."""
    return compute.utf8_trim_whitespace(grid.columns[j].cast(pa.string())).fill_null("").to_pylist()


def _reason_to_set_aside(grid: Grid, found: Numbers, j: int, name: str) -> str | None:
    """What a column holds, unless it is a variable."""
    values, words = found.values[:, j], found.words[:, j]
    numbers = values[~np.isnan(values)]
    whole = np.isfinite(numbers).all() and (numbers == np.round(numbers)).all()
    if words.any():
        text = set(grid.columns[j].filter(words).to_pylist())
        dates = [bool(_DATE.fullmatch(word.strip())) for word in nsmallest(20, text)]
        if np.mean(dates) > 0.5 and words.sum() > len(numbers):
            return "dates"
        if len(numbers) < words.sum() and len(set(numbers)) <= len(text):
            return "identifiers" if len(text) == words.sum() > len(words) / 2 else "text"
    if not numbers.size:
        return "empty"
    if _DATE_NAME.fullmatch(name):
        return "dates"
    if whole and _CLASS.fullmatch(name):
        return "class labels"
    counts = len(numbers) >= 10 and (np.diff(numbers) == 1).all()
    unnamed = grid.names is not None and j == 0 and not name
    if whole and (counts or unnamed or _IDENTIFIER.fullmatch(name)):
        return "identifiers"
    return (
        "constant"
        if len(values) > 1 and (numbers == numbers[0]).all() and not words.any()
        else None
    )


def _refuse_summary_rows(grid: Grid, found: Numbers, variables: list[int]) -> None:
    """A row of totals or means, known by its label or, at either end, by its sums."""
    advice = "and no sample; delete that row"
    for j in np.flatnonzero(found.words.any(axis=0)):
        rows = np.flatnonzero(compute.match_substring_regex(grid.columns[j], _SUMMARY))
        labels = grid.columns[j].take(rows).to_pylist()
        counts = Counter(labels)  # a word that recurs is a class, such as "average"
        for row, label in zip(rows, labels, strict=True):
            if counts[label] == 1 or "sub" in label.lower():
                raise ValueError(
                    f"line {grid.lines[row]} is a summary, {label.strip()!r}, {advice}"
                    ", or rename it"
                )
    values = found.values[:, variables]
    if len(values) > 3 and len(variables) > 1 and not np.isinf(values).any():
        sums = np.nansum(values, axis=0)
        for end in (-1, 0):
            is_sum = np.isclose(2 * values[end], sums, rtol=1e-3, atol=0) & (sums != 0)
            shared = (np.nan_to_num(values[:, is_sum]) != 0).sum(axis=0) > 3
            if shared.sum() > max(1, np.isfinite(values[end]).sum() / 2):
                raise ValueError(f"line {grid.lines[end]} is the total of the other rows, {advice}")


def _refuse_stray_cells(grid: Grid, found: Numbers, names: list[str], variables: list[int]) -> None:
    """A cell of a variable that is neither one finite number nor missing."""
    values, words, doubts, percents = (array[:, variables] for array in found)
    mixed = (
        percents & (~percents & (np.nan_to_num(values) != 0)).any(axis=0)
        if percents.any()
        else percents
    )
    mend = "write a number, leave the cell empty if it is missing, or pass --ignore for the column"
    for faults, cause in (
        (words, f"which is not a number; {mend}"),
        (np.isinf(values), f"which is not finite; {mend}"),
        (doubts, "whose mark may be decimal or group thousands; pass --decimal . or --decimal ,"),
        (mixed, "though other numbers there have no %; write them all one way"),
    ):
        if faults.any():
            row, place = np.argwhere(faults)[0]
            j, others = variables[place], faults.sum() - 1
            raise ValueError(
                f"line {grid.lines[row]} has {_cells_of(grid, j)[row]!r} under {names[j]!r}"
                + (f" (one of {others + 1:,} such cells)" if others else "")
                + f", {cause}"
            )


def _notes_on_codes(values: Array, names: Sequence[str]) -> list[str]:
    """Numbers such as -999, far from the rest of their column, often stand for a missing value."""
    notes = []
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    for end, j in np.argwhere(np.isin(ends, _CODES)):
        code, column = ends[end, j], np.abs(values[:, j])
        if 2 * column[(values[:, j] != code) & ~np.isnan(column)].max(initial=0) < abs(code):
            notes.append(
                f"read {code:.0f} under {names[j]!r} as a number; "
                "if it means missing, empty those cells"
            )
    return notes[:3]
