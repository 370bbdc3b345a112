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

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.cells import UNSAVED, Grid
from stiefel_spca.cli.tables.codes import blank_codes
from stiefel_spca.cli.tables.header import WAVELENGTH, in_order
from stiefel_spca.cli.tables.numbers import Numbers, codes_among, matching
from stiefel_spca.cli.tables.sheet import Aside, Codes, Sheet, in_words

_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|index|no\.|nr\.?|#|row|sample|subject|patient|case|obs|zip"
    r"|(sample|subject|row|serial|case|record)([ _.]code)?[ _.]?(no\.?|nr\.?|number|names?|#)"
    r"|unnamed: \d+|(.*[ _.]|zip|post)?(code|fips))"
    r"|.*[a-z](ID|Id)|[Nn]o"  # NO is a gas
)
_CLASS = re.compile(r"class|label|target|group|category|cluster|batch", re.IGNORECASE)
_DATE_NAME = re.compile(r"(.*[ _.])?(date|timestamp)|datum|year|yr|quarter|month", re.IGNORECASE)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?(\1\d{1,4})?([ T].*)?|\d\d?:\d\d.*"
    r"|(\d\d?[-. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d[\d, ]*",
    re.IGNORECASE,
)
_SUMMARY = (
    r"(?i)^\s*((grand |sub-?)?totals?|sum|mean|average|avg|median|std|summe|gesamt|mittelwert)"
    r"\s*:?\s*$"
)
_COMPACT_DATE = re.compile(
    r"(1[89]|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([0-2]\d[0-5]\d(\d\d)?)?)?"
)
_FEATURES = re.compile(r"id_ref|(gene|probe|feature|otu)s?([ _.]?(id|name|symbol))?", re.IGNORECASE)
_RUN = 10  # values in order that are no chance: one table in 10! has them


def table_of(
    grid: Grid,
    found: Numbers,
    variables: Sequence[str] | None,
    asked: Mapping[str, str],
    keep: Sequence[str],
    missing: Sequence[str],
    known: Codes,
    empty: bool,
) -> Sheet:
    """Part a grid's variables from its other columns, of which some are `asked` to stand aside."""
    given = grid.names or [""] * len(grid.columns)
    names = [name or f"column {j + 1}" for j, name in enumerate(given)]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"its header repeats {in_words('', repeated)}; give each column its own name"
        )
    reasons = dict(zip(_places_of(asked, names), asked.values(), strict=True))
    named = variables is not None and grid.names is not None
    chosen = _places_of(variables or (), names) if named else []
    wanted = {*chosen, *_places_of(keep, names)}
    for j in wanted & set(reasons):
        raise ValueError(f"{names[j]!r} is a variable of the model or of --keep; do not ignore it")
    for j in wanted - set(chosen) if named else ():
        raise ValueError(f"{names[j]!r} is no variable of the model; do not --keep it")
    leading = True
    for j in range(len(names)):
        if j not in wanted and j not in reasons:
            reason = _reason_to_set_aside(grid, found, j, leading)
            if named or (reason and not (reason == "empty" and empty and given[j])):
                reasons[j] = reason or "not in the model"
        leading &= reasons.get(j, "dates") != "dates"
    chosen = chosen or [j for j in range(len(names)) if j not in reasons]
    _refuse_summary_rows(grid, found, chosen)
    _refuse_stray_cells(grid, found, names, chosen)

    values, marked = found.values[:, chosen], list(codes_among(missing).values())
    titles = [names[j] for j in chosen]
    codes, notes = blank_codes(values, titles, marked, known, "none" not in missing)
    holes = np.isnan(values)
    if not (named or empty) and (void := np.asarray(holes.all(axis=0))).any():
        reasons |= dict.fromkeys(compress(chosen, void), "empty")
        values, chosen = values[:, ~void], list(compress(chosen, ~void))
    if not chosen:
        seen = in_words("", [f"{names[j]!r} ({reason})" for j, reason in reasons.items()], 3)
        raise ValueError(
            f"it has no column of numbers to fit, only {seen}; see --keep and --header"
        )
    used: Array = np.asarray(~holes.all(axis=1))
    if not used.any():
        raise ValueError("its variables hold no numbers; fill them in")
    if not used.all():
        passed = in_words(grid.unit, grid.lines[~used].tolist())
        notes.append(f"passed over {passed}, without numbers")
    aside = {
        names[j]: Aside(
            reason,
            list(compress(grid.cells_of(j), used)),
            None if found.words[:, j].any() else found.values[used, j],
            grid.orders[j] if grid.orders else [],
        )
        for j, reason in sorted(reasons.items())
        if given[j] or found.words[:, j].any() or not np.isnan(found.values[:, j]).all()
    }
    if chosen[0] not in wanted and _is_ordered(values[:, 0]) and "dates" not in reasons.values():
        notes.append(f"fitted {names[chosen[0]]!r}, which sorts the rows (else pass --ignore)")
    samples = np.mean([bool(re.match(r"(?i)GSM\d|sample[ _.]?\d", name)) for name in names]) > 0.5
    in_columns = samples or "wavelengths" in reasons.values() or _FEATURES.fullmatch(names[0])
    if in_columns and grid.unit == "line":
        notes.append("its samples seem to be in columns; if so, pass --transpose")
    values = np.ascontiguousarray(values if used.all() else values[used])
    kept = None if grid.names is None else [names[j] for j in chosen]
    return Sheet(values, kept, grid.lines[used], aside, grid.notes + notes, codes)


def labels_of(grid: Grid, found: Numbers) -> list[int]:
    """Of a table with samples in columns, the columns that describe its variables instead."""
    labels: list[int] = []
    for j, name in enumerate(grid.names or [""] * len(grid.columns)):
        reason = _reason_to_set_aside(grid, found, j, leading=j == 0)
        numbered = re.search(r"\d", name) and not found.words[:, j].all()  # as samples are
        if reason == "wavelengths":
            labels.insert(0, j)
        elif _FEATURES.fullmatch(name) or (reason not in (None, "empty") and not numbered):
            labels.append(j)
    return labels


def _places_of(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """The columns of these names; where none is spelled just so, in another case or spacing."""
    wanted = list(dict.fromkeys(wanted))
    taken, exact = set(wanted), {name: j for j, name in enumerate(names)}
    loose = {_loosely(name): j for j, name in enumerate(names) if taken and name not in taken}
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
    """A name without its case and spacing, or what Python adds to a date or a whole number."""
    name = re.sub(r"(?<=\d)([ T]00:00:00)?(\.0+)?$", "", name)
    return " ".join(normalize("NFC", name).casefold().replace("_", " ").split())


def _reason_to_set_aside(grid: Grid, found: Numbers, j: int, leading: bool) -> str | None:
    """What a column holds, unless a variable. No variable or date precedes a `leading` one."""
    values, words, name = found.values[:, j], found.words[:, j], grid.names[j] if grid.names else ""
    numbers = values[np.isfinite(values)]
    if words.any():
        text = set(grid.columns[j].filter(pa.array(words)).to_pylist())
        if text == {UNSAVED} and not numbers.size:
            return "formulas with no saved value"
        dates = [bool(_DATE.fullmatch(word)) for word in nsmallest(20, text)]
        if np.mean(dates) > 0.5 and words.sum() > len(numbers):
            return "dates"
        if j not in grid.roles and len(numbers) < words.sum() and len(set(numbers)) <= len(text):
            return "identifiers" if len(text) == words.sum() > len(words) / 2 else "text"
    if j in grid.roles:
        return grid.roles[j]
    if not numbers.size:
        return None if np.isinf(values).any() else "empty"
    whole, steps = (numbers == np.round(numbers)).all(), np.diff(numbers)
    compact = whole and steps.any() and (leading or len(numbers) > 3)
    compact = compact and all(_COMPACT_DATE.fullmatch(f"{x:.0f}") for x in numbers)
    if _DATE_NAME.fullmatch(name) or compact:
        return "dates"
    if whole and _CLASS.fullmatch(name) and len(np.unique(numbers)) <= max(20, len(numbers) / 10):
        return "class labels"
    ordered, unnamed = _is_ordered(numbers), grid.names is not None and j == 0 and not name
    if ordered and WAVELENGTH.search(name) and not re.search(r"\d\d", name):
        return "wavelengths"
    if whole and ((ordered and (steps == 1).all()) or unnamed or _IDENTIFIER.fullmatch(name)):
        return "identifiers"
    if unnamed or (leading and ordered and np.mean(np.isclose(steps[1:], steps[:-1], 0.05)) > 0.8):
        return "an axis"
    # Identifiers rise by a few at a time, or else say nothing of the other columns. A measurement
    # by which the rows were sorted has ties or long steps, and its neighbours rise or fall with it.
    rising = leading and whole and ordered and steps[0] > 0
    if rising and (np.median(steps) < 5 or not _drifts(found, j)):
        return "identifiers"
    # Without a header, they may also show by coming first, and being longer than all the rest.
    bare = grid.names is None and j == 0 and whole and len(set(numbers)) > 0.9 * len(numbers)
    longest = bare and numbers.min() > np.fmax.reduce(abs(found.values[:, 1:]), None, initial=1000)
    return "identifiers" if longest else None


def _is_ordered(numbers: Array) -> bool:
    return len(numbers) >= _RUN and in_order(numbers)


def _drifts(found: Numbers, j: int) -> bool:
    """Whether a column other than j is correlated with the order of the rows."""
    others, n = np.delete(found.values, j, axis=1)[:, :50], len(found.values)
    others = np.ma.masked_invalid(others)
    scores = ((others - others.mean(axis=0)) / others.std(axis=0)).filled(0)
    correlations = np.linspace(-(3**0.5), 3**0.5, n) @ scores / n
    return bool((np.abs(correlations) > min(0.6, 3.5 / n**0.5)).any())  # 3.5 standard errors


def _refuse_summary_rows(grid: Grid, found: Numbers, variables: list[int]) -> None:
    """A row of totals or means, known by its label or, at either end, by its sums."""
    advice = "and no sample; delete that row"
    for j in np.flatnonzero(found.words.any(axis=0)):
        rows = np.flatnonzero(matching(grid.columns[j], _SUMMARY))
        labels = grid.columns[j].take(rows).to_pylist()
        counts = Counter(labels)  # a word that recurs is a class, such as "average"
        for row, label in zip(rows, labels, strict=True):
            if counts[label] == 1 or "sub" in label.lower():
                raise ValueError(
                    f"{grid.unit} {grid.lines[row]} is a summary, {label.strip()!r}, {advice}"
                    ", or rename it"
                )
    values = found.values[:, variables]
    if len(values) > 3 and len(variables) > 1 and not np.isinf(values).any():
        sums = np.nansum(values, axis=0)
        for end in (-1, 0):
            is_sum = np.isclose(2 * values[end], sums, rtol=1e-3, atol=0) & (sums != 0)
            shared = (np.nan_to_num(values[:, is_sum]) != 0).sum(axis=0) > 3
            if shared.sum() > max(1, np.isfinite(values[end]).sum() / 2):
                raise ValueError(
                    f"{grid.unit} {grid.lines[end]} is the total of the other rows, {advice}"
                )


def _refuse_stray_cells(grid: Grid, found: Numbers, names: list[str], variables: list[int]) -> None:
    """A cell of a variable that is neither one finite number nor missing."""
    values, words, doubts, percents = (array[:, variables] for array in found)
    mixed = (
        percents & (~percents & (np.nan_to_num(values) != 0)).any(axis=0)
        if percents.any()
        else percents
    )
    mend = "write a number, name the word after --missing, or pass --ignore for the column"
    unsaved = np.zeros_like(words)
    for place in np.flatnonzero(words.any(axis=0)):
        unsaved[:, place] = matching(grid.columns[variables[place]], UNSAVED)
    for faults, cause in (
        (unsaved, "so nothing can be read there; open the workbook in a spreadsheet, and save it"),
        (words, f"which is not a number; {mend}"),
        (np.isinf(values), f"which is not finite; {mend}"),
        (doubts, "whose mark may be decimal or group thousands; pass --decimal . or --decimal ,"),
        (mixed, "though other numbers there have no %; write them all one way"),
    ):
        if faults.any():
            row, place = np.argwhere(faults)[0]
            j, others = variables[place], faults.sum() - 1
            raise ValueError(
                f"{grid.unit} {grid.lines[row]} has {grid.cells_of(j)[row]!r} under {names[j]!r}"
                + (f" (one of {others + 1:,} such cells)" if others else "")
                + f", {cause}"
            )
