"""Categories as columns of numbers: an indicator for each level, or the ranks of ordered ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, not_finite, numeric_array, order_by_name
from stiefel_spca.frames import column_names, columns_at
from stiefel_spca.preparation.factors import (
    DATES,
    LEVELS,
    Factor,
    as_table,
    contents_of,
    factors_at,
)

MOST_LEVELS = 1000  # of one column
_MOST_NUMBERS = 2**28  # in the coded table, which is dense: 2 GB


class LevelName(str):
    """The name "column=level" of an indicator. Penalties read its `variable`."""

    variable: Any


class Cells(NamedTuple):
    """The v variables of n rows."""

    values: Array  # (n, v): a number, or a level's place from 0; NaN if missing
    unseen: Array  # (n, v) bool: the levels that the coding lacks


@dataclass(frozen=True, eq=False)
class Coding:
    """How v variables become p columns. A nominal one has an indicator for each of its levels."""

    names: Names
    levels: tuple[tuple[Any, ...], ...]  # of each variable; none for one of numbers
    ordered: Array  # (v,) bool

    @classmethod
    def of(cls, X: Any, categories: Any, counted: Array | None) -> tuple[Self, Cells]:
        """The coding of a table, and its cells. It knows the levels of the `counted` rows."""
        table = as_table(X)
        names, contents = column_names(table), contents_of(table)
        places = _chosen(categories, names, contents)
        factors = dict(zip(places, factors_at(table, places), strict=True))
        levels: list[tuple[Any, ...]] = [()] * len(contents)
        ordered = np.zeros(len(contents), bool)
        for j, factor in factors.items():
            levels[j] = _levels_of(factor, counted, f"column {(names or range(j + 1))[j]!r} of X")
            ordered[j] = factor.is_ordered
        coding = cls(names, tuple(levels), ordered)
        if len(table) * coding.sizes.sum() > _MOST_NUMBERS:
            raise ValueError(
                f"the levels of X make {coding.sizes.sum():,} columns of {len(table):,} rows, and "
                f"the limit is {_MOST_NUMBERS:,} cells; merge rare levels, or fit some of the rows"
            )
        return coding, coding._cells(table, factors)

    @property
    def is_nominal(self) -> Array:
        """Which variables are spread over indicators."""
        return np.array([bool(levels) for levels in self.levels]) & ~self.ordered

    @property
    def sizes(self) -> Array:
        """How many columns each variable takes."""
        return np.where(self.is_nominal, [len(levels) for levels in self.levels], 1)

    @property
    def variable(self) -> Array:
        """The variable of each of the p columns."""
        return np.repeat(np.arange(len(self.levels)), self.sizes)

    @property
    def is_indicator(self) -> Array:
        """Which of the p columns stand for levels."""
        return np.repeat(self.is_nominal, self.sizes)

    @property
    def firsts(self) -> Array:
        """The first column of each variable."""
        return np.cumsum(self.sizes) - self.sizes

    def column_names(self) -> tuple[Any, ...]:
        """The names of the p columns."""
        columns: list[Any] = []
        names = self.names or range(len(self.levels))
        for name, levels, is_nominal in zip(names, self.levels, self.is_nominal, strict=True):
            if not is_nominal:
                columns.append(name)
                continue
            for level in levels:
                columns.append(LevelName(f"{name}={level}"))
                columns[-1].variable = name
        return tuple(columns)

    def read(self, X: Any) -> Cells:
        """The cells of new rows, whose named columns may come in any order."""
        table = as_table(X)
        order = order_by_name(column_names(table), self.names, "X")
        if not isinstance(order, slice):
            table = columns_at(table, order.tolist())
        if table.shape[1] != len(self.levels):
            raise ValueError(
                f"X has {table.shape[1]} columns, but {len(self.levels)} were fitted; pass the "
                "same columns, with each category as one of them"
            )
        places = [j for j, levels in enumerate(self.levels) if levels]
        return self._cells(table, dict(zip(places, factors_at(table, places), strict=True)))

    def check(self, values: Array, *, missing: bool) -> None:
        """Refuse an infinite cell and, unless they may be `missing`, an empty one."""
        is_refused = np.isinf(values) if missing else ~np.isfinite(values)
        if is_refused.any():
            row, j = np.argwhere(is_refused)[0]
            raise not_finite("X", values[row, j], (row, j), self.names)

    def spread(self, values: Array) -> Array:
        """The (n, p) columns of (n, v) values. An unseen level sets no indicator."""
        rows = values[:, self.variable]
        places = np.arange(rows.shape[1]) - self.firsts[self.variable]
        return np.where(self.is_indicator & ~np.isnan(rows), rows == places, rows)

    def nearest(self, rows: Array) -> Array:
        """The (n, v) values that are nearest to any (n, p) rows."""
        values = rows[:, self.firsts]
        for j, (first, levels) in enumerate(zip(self.firsts, self.levels, strict=True)):
            if self.ordered[j]:
                values[:, j] = values[:, j].round().clip(0, len(levels) - 1)
            elif levels:
                values[:, j] = rows[:, first : first + len(levels)].argmax(axis=1)
        return values

    def decoded(self, j: int, values: Array) -> list[Any]:
        """Some values of variable j, as its levels if it has any."""
        levels = self.levels[j]
        return [levels[int(value)] for value in values] if levels else values.tolist()

    def _cells(self, table: Any, factors: dict[int, Factor]) -> Cells:
        values = np.empty((len(table), len(self.levels)))
        unseen = np.zeros(values.shape, bool)
        numeric = [j for j in range(len(self.levels)) if j not in factors]
        if numeric:
            values[:, numeric] = _real_numbers(columns_at(table, numeric))
        for j, factor in factors.items():
            places = np.array([*_places(factor.levels, self.levels[j]), np.nan])
            values[:, j] = places[factor.codes]
            unseen[:, j] = values[:, j] < 0
            if self.ordered[j]:  # a level without a rank is taken to lie in the middle
                values[unseen[:, j], j] = (len(self.levels[j]) - 1) / 2
        return Cells(values, unseen)


def _chosen(categories: Any, names: Names, contents: list[str]) -> list[int]:
    """The places of the columns that `categories` stands for."""
    known = list(names or range(len(contents)))
    if isinstance(categories, bool | np.bool_):
        places = [j for j, content in enumerate(contents) if content == LEVELS]
    elif isinstance(categories, str | Iterable):
        wanted = [categories] if isinstance(categories, str) else list(categories)
        for name in wanted:
            if name not in known or isinstance(name, bool):
                raise ValueError(
                    f"categories names {name!r}, which is no column of X; see its names"
                )
        places = sorted({known.index(name) for name in wanted})
    else:
        raise ValueError(f"categories={categories!r} is not valid; pass True, or a list of columns")
    for j in sorted(set(range(len(contents))) - set(places)):
        if contents[j] == DATES:
            raise ValueError(f"column {known[j]!r} of X holds dates or times; drop it")
    return places


def _levels_of(factor: Factor, counted: Array | None, column: str) -> tuple[Any, ...]:
    codes = factor.codes if counted is None else factor.codes[counted]
    used = np.unique(codes[codes >= 0])
    if not used.size:
        raise ValueError(f"{column} has no cell that is present; drop it")
    if factor.is_ordered:
        return tuple(map(_plain, factor.levels))
    if factor._replace(codes=codes).is_identifier:
        raise ValueError(
            f"{column} has {used.size:,} levels in {len(codes):,} rows, so it is an identifier "
            "and no category; drop it, or make it the index"
        )
    if used.size > MOST_LEVELS:
        raise ValueError(
            f"{column} has {used.size:,} levels, and the limit is {MOST_LEVELS:,}; merge the rare "
            "ones, or drop it if it is an identifier"
        )
    return tuple(_plain(factor.levels[j]) for j in used)


def _real_numbers(table: Any) -> Array:
    try:
        numbers = numeric_array(table, "X", missing=True)[0]
    except ValueError as error:
        raise ValueError(f"{error}, or list it in categories") from None
    if numbers.dtype.kind == "c":
        raise ValueError("X holds complex numbers, and categories go with real ones only")
    return numbers


def _plain(level: Any) -> Any:
    """A level as text, a number or a truth value, which any file can hold."""
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)  # one missing cell turns a column of whole numbers into floats
    return level if isinstance(level, str | int | float) else str(level)


def _places(found: Sequence[Any], known: Sequence[Any]) -> list[int]:
    """Where each level lies among the known ones, or −1. Its spelling may differ, if that is safe.

    A file gives "TRUE" for True and "4" for 4. But if "Aa" and "AA" are known, "aa" is a third.
    """
    exact = {level: j for j, level in enumerate(known)}
    if all(_plain(level) in exact for level in found):
        return [exact[_plain(level)] for level in found]
    counts = Counter(map(_loosely, known))
    loose = {_loosely(level): j for j, level in enumerate(known) if counts[_loosely(level)] == 1}
    return [exact.get(_plain(level), loose.get(_loosely(level), -1)) for level in found]


def _loosely(level: Any) -> str:
    return " ".join(str(_plain(level)).casefold().split()).removesuffix(".0")
