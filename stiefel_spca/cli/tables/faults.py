"""Rows and cells that cannot be data. Each refusal names the line."""

import re
from collections import Counter

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.file_cells import UNSAVED, Grid
from stiefel_spca.cli.tables.numbers import Numbers, matching

_TOTALS = r"(grand |sub-?)?totals?|sum|summe|gesamt"
_AVERAGES = r"mean|average|avg|median|std|mittelwert"
_DELETE = "and no sample; delete that row"


def refuse_summary_rows(grid: Grid, found: Numbers, variables: list[int]) -> None:
    """Refuse a row of totals or means, known by its label or, at either end, by its sums."""
    values = found.values[:, variables]
    for j in np.flatnonzero(found.words.any(axis=0)):
        column = grid.columns[j]
        rows = np.flatnonzero(matching(column, rf"(?i)^\s*({_TOTALS}|{_AVERAGES})\s*:?\s*$"))
        labels = column.take(rows).to_pylist()
        counts = Counter(labels)
        for row, label in zip(rows.tolist(), labels, strict=True):
            if counts[label] > 1 and "sub" not in label.lower():
                continue  # a word that recurs is a class
            # "Average" may also be a rare class, between "good" and "poor". Its numbers tell.
            among_classes = 2 * len(column.unique()) <= len(column)
            may_be_class = among_classes and re.fullmatch(_AVERAGES, label, re.IGNORECASE)
            if not may_be_class or _is_average(values, row):
                line = f"{grid.unit} {grid.lines[row]}"
                raise ValueError(f"{line} is a summary, {label.strip()!r}, {_DELETE}, or rename it")
    if len(values) > 3 and len(variables) > 1 and not np.isinf(values).any():
        sums = np.nansum(values, axis=0)
        for end in (-1, 0):
            is_sum = np.isclose(2 * values[end], sums, rtol=1e-3, atol=0) & (sums != 0)
            shared = (np.nan_to_num(values[:, is_sum]) != 0).sum(axis=0) > 3
            if shared.sum() > max(1, np.isfinite(values[end]).sum() / 2):
                line = f"{grid.unit} {grid.lines[end]}"
                raise ValueError(f"{line} is the total of the other rows, {_DELETE}")


def _is_average(values: Array, row: int) -> bool:
    """Whether most of a row's cells are the mean, median or deviation of the others, as rounded."""
    own = values[row]
    others = np.ma.masked_invalid(np.delete(values, row, axis=0))
    deviation = others.std(axis=0, ddof=1)
    for statistic in (others.mean(axis=0), np.ma.median(others, axis=0), deviation):
        matches = np.ma.filled(abs(own - statistic) <= 0.05 * deviation, False)
        if matches.sum() > 0.75 * np.isfinite(own).sum():
            return True
    return False


def refuse_stray_cells(grid: Grid, found: Numbers, names: list[str], variables: list[int]) -> None:
    """Refuse a cell of a variable that is neither one finite number nor missing."""
    values, words, doubts, percents = (array[:, variables] for array in found)
    mixed = percents
    if percents.any():
        has_plain_numbers = (~percents & (np.nan_to_num(values) != 0)).any(axis=0)
        mixed = percents & has_plain_numbers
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
            j = variables[place]
            count = faults.sum()
            raise ValueError(
                f"{grid.unit} {grid.lines[row]} has {grid.cells_of(j)[row]!r} under {names[j]!r}"
                + (f" (one of {count:,} such cells)" if count > 1 else "")
                + f", {cause}"
            )
