"""From the cells of a table to its variables, with an account of the other columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import compress
from unicodedata import normalize

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.cells import Grid
from stiefel_spca.cli.tables.codes import blank_codes
from stiefel_spca.cli.tables.faults import refuse_stray_cells, refuse_summary_rows
from stiefel_spca.cli.tables.numbers import Numbers, codes_among
from stiefel_spca.cli.tables.orientation import seems_transposed
from stiefel_spca.cli.tables.roles import is_ordered, roles_of
from stiefel_spca.cli.tables.sheet import Aside, Codes, Sheet, in_words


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
    """Separate a grid's variables from its other columns. The arguments are `read_table`'s.

    `asked` gives the columns that the user has set aside, each with the reason.
    """
    headings, names = grid.names or [""] * len(grid.columns), _names_of(grid)
    roles = roles_of(grid, found)
    reasons = dict(zip(places_of(asked, names), asked.values(), strict=True))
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

    values, marked = found.values[:, chosen], list(codes_among(missing).values())
    titles = [names[j] for j in chosen]
    codes, notes = blank_codes(values, titles, marked, known, "none" not in missing)
    holes = np.isnan(values)
    void = np.asarray(holes.all(axis=0))
    if void.any() and not (by_name or empty):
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

    if chosen[0] not in wanted and is_ordered(values[:, 0]) and "dates" not in reasons.values():
        notes.append(f"fitted {names[chosen[0]]!r}, which sorts the rows (else pass --ignore)")
    if grid.unit == "line" and not by_name and seems_transposed(grid, found, roles):
        notes.append("its samples seem to be in columns; if so, pass --transpose")
    aside = {
        names[j]: _aside(grid, found, j, reason, used)
        for j, reason in sorted(reasons.items())
        if headings[j] or found.words[:, j].any() or not np.isnan(found.values[:, j]).all()
    }
    values = np.ascontiguousarray(values if used.all() else values[used])
    titles = [names[j] for j in chosen]
    has_names = grid.names is not None
    return Sheet(values, titles, has_names, grid.lines[used], aside, grid.notes + notes, codes)


def _names_of(grid: Grid) -> list[str]:
    """A column without a heading is called by its place in the file."""
    unnamed = "column" if grid.unit == "line" else "variable"
    headings = grid.names or [""] * len(grid.columns)
    names = [heading or f"{unnamed} {j + 1}" for j, heading in enumerate(headings)]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"its header repeats {in_words('', repeated)}; give each column its own name"
        )
    return names


def _aside(grid: Grid, found: Numbers, j: int, reason: str, used: Array) -> Aside:
    numbers = None if found.words[:, j].any() else found.values[used, j]
    order = grid.orders[j] if grid.orders else []
    return Aside(reason, list(compress(grid.cells_of(j), used)), numbers, order)


def places_of(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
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
