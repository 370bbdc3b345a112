"""From the cells of a table to its variables, with an account of the other columns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.roles import is_ordered
from stiefel_spca.analysis.sentences import Sentence, in_words
from stiefel_spca.analysis.sheet import CLASSIFYING, Aside, Codes, Sheet, as_levels, places_of
from stiefel_spca.cli.tables.codes import blank_codes
from stiefel_spca.cli.tables.faults import refuse_stray_cells, refuse_summary_rows
from stiefel_spca.cli.tables.file_cells import Grid
from stiefel_spca.cli.tables.file_roles import roles_of
from stiefel_spca.cli.tables.numbers import Numbers, codes_among, matching
from stiefel_spca.cli.tables.orientation import seems_transposed

# A level such as 007 or 45%, whose spelling says more than its number.
_SPELLED = re.compile(r"^0\d|[^-+.,\de]")


def table_of(
    grid: Grid,
    found: Numbers,
    variables: Sequence[str] | None,
    asked: Mapping[str, str],
    keep: Sequence[str],
    missing: Sequence[str],
    known: Codes,
    empty: bool,
    categories: Sequence[str] | bool | None,
) -> Sheet:
    """Separate a grid's variables from its other columns. The arguments are `read_table`'s.

    `asked` gives the columns that the user has set aside, each with the reason.
    """
    headings = grid.names or [""] * len(grid.columns)
    names = _names_of(grid)
    roles = roles_of(grid, found)
    named = places_of(categories if isinstance(categories, Sequence) else (), names)
    reasons = dict.fromkeys(named, "categories")
    reasons |= {places_of([name], names)[0]: reason for name, reason in asked.items()}
    by_name = variables is not None and grid.names is not None
    chosen = places_of(variables or (), names) if by_name else []
    wanted = {*chosen, *places_of(keep, names)}
    for j in wanted & set(reasons):
        raise ValueError(f"{names[j]!r} is a variable of the model or of --keep; do not ignore it")
    for j in wanted - set(chosen) if by_name else ():
        raise ValueError(f"{names[j]!r} is no variable of the model; do not --keep it")
    for j, role in enumerate(roles):
        stays_empty = role == "empty" and empty and headings[j]
        if j not in wanted and (by_name or (role and not stays_empty)):
            reasons.setdefault(j, role or "not in the model")
    chosen = chosen or [j for j in range(len(names)) if j not in reasons]
    refuse_summary_rows(grid, found, chosen)
    refuse_stray_cells(grid, found, names, chosen)

    values = found.values[:, chosen]
    marked = list(codes_among(missing).values())
    titles = [names[j] for j in chosen]
    codes, notes = blank_codes(values, titles, marked, known, "none" not in missing)
    holes = np.isnan(values)
    void = np.asarray(holes.all(axis=0))
    if void.any() and not (by_name or empty):
        reasons |= dict.fromkeys(compress(chosen, void), "empty")
        values, chosen = values[:, ~void], list(compress(chosen, ~void))
    has_few = np.sum(np.fmin.reduce(values) < np.fmax.reduce(values)) < 2
    if not named and (categories or (categories is not None and has_few)):
        named = [j for j, reason in reasons.items() if reason in CLASSIFYING]
    if not (chosen or named):
        seen = in_words("", [f"{names[j]!r} ({reason})" for j, reason in reasons.items()], 3)
        raise ValueError(
            f"it has no column of numbers to fit, only {seen}; see --keep and --header"
        )
    used: Array = np.asarray(~holes.all(axis=1))
    for j in named:
        used |= _has_level(grid, found, j, marked)
    if not used.any():
        raise ValueError("its variables hold no numbers; fill them in")
    if not used.all():
        passed = in_words(grid.unit, grid.lines[~used].tolist())
        notes.append(f"passed over {passed}, without numbers")

    is_unasked = bool(chosen) and chosen[0] not in wanted
    if is_unasked and is_ordered(values[:, 0]) and "dates" not in reasons.values():
        fact = f"fitted {names[chosen[0]]!r}, which sorts the rows"
        notes.append(Sentence(fact, "else pass --ignore"))
    if grid.unit == "line" and chosen and not by_name and seems_transposed(grid, found, roles):
        notes.append(Sentence("its samples seem to be in columns", "if so, pass --transpose"))
    aside = {
        names[j]: _aside(grid, found, j, reason, used, marked)
        for j, reason in sorted(reasons.items())
        if headings[j] or found.words[:, j].any() or not np.isnan(found.values[:, j]).all()
    }
    values = np.ascontiguousarray(values if used.all() else values[used])
    titles = [names[j] for j in chosen]
    has_names = grid.names is not None
    notes = grid.notes + notes
    return Sheet(values, titles, has_names, grid.lines[used], aside, notes, codes, names)


def _names_of(grid: Grid) -> list[str]:
    """A column without a heading is called by its place in the file."""
    unnamed = "column" if grid.unit == "line" else "variable"
    headings = grid.names or [""] * len(grid.columns)
    names = [heading or f"{unnamed} {j + 1}" for j, heading in enumerate(headings)]
    repeated = [repr(name) for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"its header repeats {in_words('', repeated)}; give each column its own name"
        )
    return names


def _aside(
    grid: Grid, found: Numbers, j: int, reason: str, used: Array, marked: list[float]
) -> Aside:
    cells = list(compress(grid.cells_of(j), used))
    numbers = None if found.words[:, j].any() else found.values[used, j]
    order = grid.orders[j] if grid.orders else []
    is_level = _has_level(grid, found, j, marked)[used]
    values: list[Any] = [cell if has else None for cell, has in zip(cells, is_level, strict=True)]
    if numbers is not None and not order and np.isfinite(numbers[is_level]).all():
        numbers = np.where(is_level, numbers, np.nan)
        if not any(map(_SPELLED.search, set(compress(cells, is_level)))):
            values = as_levels(numbers)
    return Aside(reason, cells, numbers, order, j in grid.ranked, values)


def _has_level(grid: Grid, found: Numbers, j: int, marked: list[float]) -> Array:
    """Which cells of a column of categories are not missing. Among words, "none" is an answer."""
    is_number = ~np.isnan(found.values[:, j]) & ~np.isin(found.values[:, j], marked)
    if not found.words[:, j].any():
        return is_number
    return is_number | found.words[:, j] | matching(grid.columns[j], "(?i)^none$")
