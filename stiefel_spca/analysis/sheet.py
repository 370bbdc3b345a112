"""A table as an analysis takes it: its variables, and an account of its other columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.sentences import in_words
from stiefel_spca.files import require
from stiefel_spca.preparation.factors import Factor

Codes = Sequence[tuple[float, str]]  # numbers that mean missing, each with a column where it does

# Why a column is set aside: at the user's request, or since it sorts the rows into classes.
ASKED, LABEL, WEIGHTS = "asked", "the label", "the weights"
CLASSIFYING = ("text", "class labels", "categories")


class Aside(NamedTuple):
    """A column that holds no measurement."""

    reason: str  # such as "identifiers", "dates" or "text"
    cells: list[str]
    numbers: Array | None  # if it holds no words
    order: Sequence[Any]  # of its categories, if the table gives one
    is_ordered: bool = False  # whether that order ranks them
    values: Sequence[Any] | None = None  # None for each missing cell; by default, the cells

    @classmethod
    def of_numbers(cls, reason: str, numbers: Array) -> "Aside":
        levels = as_levels(numbers)
        cells = ["" if level is None else str(level) for level in levels]
        return cls(reason, cells, numbers, [], False, levels)

    def factor(self) -> Factor:
        """Its cells as levels."""
        values = self.cells if self.values is None else self.values
        return Factor.of(values, self.order, self.is_ordered)


@dataclass(frozen=True, eq=False)
class Sheet:
    """The variables of a file or a frame, and what else it held."""

    values: Array  # (n, v), with NaN for missing cells; an array of another field as it is
    variables: list[str]  # what they are called, in every message and in every file
    has_names: bool  # whether the table gave those names, or they are places, such as "column 3"
    lines: Array  # where each row stands in the file, from 1
    aside: dict[str, Aside] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was decided in reading it
    codes: Codes = ()
    headings: Sequence[str] = ()  # all the columns in the table's order, if any is set aside
    path: Path | None = None  # None for a table that was passed in Python
    missing: Sequence[str] = ()  # what the user has said to mark a missing cell
    keys: dict[str, Any] = field(default_factory=dict)  # a frame's own name for each heading
    index: Any = None  # a frame's labels for its rows
    factors: dict[str, Factor] = field(default_factory=dict)  # variables whose values are codes

    @cached_property
    def X(self) -> Any:
        """The values as the factories take them: a frame if the columns have names."""
        if self.names is None:
            return self.values
        pandas = require("pandas")
        columns = [self.key(name) for name in self.variables]
        frame = pandas.DataFrame(self.values, self.index, columns, copy=False)
        for name, (codes, levels, is_ordered) in self.factors.items():
            frame[self.key(name)] = pandas.Categorical.from_codes(codes, levels, is_ordered)
        return frame

    @property
    def rows(self) -> Any:
        """The values as a result reads them fastest: a frame only if there are categories."""
        return self.X if self.factors else self.values

    @property
    def names(self) -> list[str] | None:
        """The variables' names; None if the table names no columns, and they are all numbers."""
        return self.variables if self.has_names or self.factors else None

    @property
    def title(self) -> str:
        """What a message calls the table."""
        return str(self.path or "X")

    @property
    def is_real(self) -> bool:
        return self.values.ndim == 2 and self.values.dtype.kind != "c"

    @property
    def is_measured(self) -> Array:
        """Which variables are numbers, and no categories."""
        return np.array([name not in self.factors for name in self.variables], bool)

    @cached_property
    def holes(self) -> Array:
        """Which of the (n, v) cells are missing."""
        holes = np.isnan(self.values)
        return holes if holes.ndim == 2 else holes.sum(axis=2) > 0

    @property
    def is_empty(self) -> Array:
        """The rows of a frame that have no cell, and only keep their places in the arrays."""
        if self.path is not None:  # the reader has passed over those of a file
            return np.zeros(len(self.lines), bool)
        return self.holes.sum(axis=1) == len(self.variables)

    def key(self, heading: str) -> Any:
        """The name that a result knows a column by."""
        return self.keys.get(heading, heading) if self.has_names else heading

    def place(self, row: int) -> str:
        """A row by its line in the file, or in Python by its number from 0."""
        return f"row {row}" if self.path is None else f"line {self.lines[row]}"

    def option(self, name: str, value: object = None) -> str:
        """An option as this user writes it: a flag of the command, or an argument of `analyse`."""
        if self.path is None:
            return name + ("=" if value is None else f"={value!r}")
        if name == "scale":
            return "--no-scale"
        flag = "-k" if name == "k" else f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {value}"

    def headings_of(self, wanted: Any) -> list[str]:
        """The headings of one column or of several, as the user names them."""
        headings = list(self.headings or self.variables)
        by_key = {key: heading for heading, key in self.keys.items()}
        names = [by_key.get(name, str(name)) for name in as_list(wanted)]
        return [headings[j] for j in places_of(names, headings)]

    def with_categories(self, names: Sequence[str]) -> Self:
        """The table with these columns among its variables, as codes of their levels."""
        if not names:
            return self
        if not self.is_real:
            raise ValueError(f"categories go with real numbers, and {self.title} has others")
        columns = dict(zip(self.variables, self.values.T, strict=True))
        aside, factors = dict(self.aside), {}
        for name in names:
            if name not in aside:
                aside[name] = Aside.of_numbers("categories", columns[name])
            factors[name] = aside[name].factor()
            columns[name] = np.where(factors[name].codes < 0, np.nan, factors[name].codes)
        places = {name: j for j, name in enumerate(self.headings or self.variables)}
        variables = sorted(columns, key=places.__getitem__)
        aside = dict(sorted(aside.items(), key=lambda item: places.get(item[0], -1)))
        values = np.column_stack([columns[name] for name in variables])
        return replace(self, values=values, variables=variables, aside=aside, factors=factors)

    def reworded(self, message: str) -> str:
        """A warning of the library, which counts from 0, with this table's variables and lines."""
        column = r"column (\d+)( \(.*?\))? of X"
        message = re.sub(column, lambda found: repr(self.variables[int(found[1])]), message)
        return re.sub(r"(?<=from )row (\d+)", lambda found: self.place(int(found[1])), message)

    def account(self) -> list[str]:
        """A line for each kind of column that was set aside, and for each other decision."""
        kinds: dict[str, list[str]] = {}
        for name, column in self.aside.items():
            if name not in self.factors:
                kinds.setdefault(column.reason, []).append(name)
        lines = [f"set aside as {kind}: {in_words('', names, 8)}" for kind, names in kinds.items()]
        empty = np.flatnonzero(self.is_empty).tolist() if self.variables else []
        if empty:
            lines.append(f"passed over {in_words('row', empty)}, without numbers")
        return self.notes + lines


def as_list(names: Any) -> list[Any]:
    """One name, or several."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def as_levels(numbers: Array) -> list[Any]:
    """Numbers as a table shows them: whole where they can be, and None where missing."""
    levels = [int(x) if x.is_integer() else x for x in (1.0 * numbers).tolist()]
    for i in np.flatnonzero(np.isnan(numbers)).tolist():
        levels[i] = None
    return levels


def places_of(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """The columns of these names; where none is spelled just so, in another case or spacing."""
    wanted = list(dict.fromkeys(wanted))
    taken = set(wanted)
    exact = {name: j for j, name in enumerate(names)}
    loose = {_loosely(name): j for j, name in enumerate(names) if taken and name not in taken}
    places = {
        name: exact[name] if name in exact else loose.pop(_loosely(name), None) for name in wanted
    }
    absent = [name for name, j in places.items() if j is None]
    if absent:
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
