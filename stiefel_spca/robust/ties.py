"""Columns whose ties would pass for gaps: indicators, and those that mostly hold one value."""

from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table

_PROBED_NUMBERS, _FEWEST_ROWS = 2**16, 16
_STRAYS = 100  # one row in so many may hold any other value, as by a slip in typing
_SLIPS = 20  # rows of its rarer value for each such; a count has more beyond its second value
_WIDEST = 10  # times the usual range of a column: a longer step is no mere change of level
_FEW_CHANGES, _OF_THE_TIED = 3.5, 0.7  # columns, and their share; a true group differs in more


class Ties(NamedTuple):
    """Real columns that are to have no say, and the rows that lie too far out in them for that."""

    columns: Array  # (width,) bool
    far: Array  # (n,) bool


class Probe:
    """A few rows of an uncentred table, over the `scales`: it has no `subsample` as yet."""

    def __init__(self, table: Table, scales: Array) -> None:
        weighted = np.flatnonzero(table.weights)
        most = max(_PROBED_NUMBERS // table.width, _FEWEST_ROWS)
        drawn = np.random.default_rng(0).choice(weighted, min(most, len(weighted)), replace=False)
        self.table, self.scales, self.numbers = table, scales, np.sort(drawn)
        self.rows = table.rows_at(self.numbers) / scales
        self.strays, present = 1 + len(self.rows) // _STRAYS, np.sum(~np.isnan(self.rows), axis=0)
        places = np.broadcast_arrays(self.strays, present // 2, present - 1 - self.strays)
        places = np.clip(places, 0, len(self.rows) - 1)
        self.low, self.middle, self.high = np.take_along_axis(np.sort(self.rows, 0), places, 0)

    def indicators(self) -> Ties:
        """The columns of two values, neither of them rare, nor far wider apart than is usual."""
        low, high, usual = self.low, self.high, _typical(self.high - self.low)
        others = np.sum((self.rows != low) & (self.rows != high) & ~np.isnan(self.rows), axis=0)
        is_pair = (low < high) & (high - low <= _WIDEST * usual) & (others <= self.strays)
        if (columns := np.flatnonzero(is_pair)).size:
            low, high, scales = low[columns], high[columns], self.scales[columns]

            def kernel(block: Any) -> tuple[Array, ...]:
                cells = np.concatenate([rows for _, rows in block.strips(columns)]) / scales
                return cells == low, cells == high, ~np.isnan(cells)

            lows, highs, present = self.table.mean(kernel)
            slips = (present - lows - highs - 1e-9).clip(0)
            rarer = np.minimum(lows, highs)
            is_pair[columns] = slips <= np.maximum(rarer / _SLIPS, 1 / self.table.count)
        return self._ties(is_pair, usual)

    def by_chance(self, kept: Array) -> Ties:
        """The columns that mostly hold one value, if the `kept` rows are merely those that do.

        The other rows then differ from them in a column or two, and not in all as a group would.
        """
        differs, own = np.abs(self.rows - self.middle) > 0, kept[self.numbers]
        counts, is_constant = differs.sum(axis=0), ~differs[own].any(axis=0)
        is_tied = (counts > self.strays) & (2 * counts < len(differs))
        changes = differs[:, is_constant].sum(axis=1)
        most = min(_FEW_CHANGES, _OF_THE_TIED * np.sum(is_tied & is_constant))
        is_chance = own.any() and changes.sum() < most * np.count_nonzero(changes)
        ranges = np.fmax.reduce(np.abs(self.rows - self.middle)[own], initial=0)
        return self._ties(is_tied & is_chance, 2 * _typical(ranges))

    def _ties(self, chosen: Array, usual: float) -> Ties:
        chosen = chosen & (self.table.field.beta == 1)
        if not (columns := np.flatnonzero(chosen)).size:
            return Ties(chosen, np.zeros(self.table.n, bool))
        middle, scales = self.middle[columns], self.scales[columns]
        reach = _WIDEST * np.minimum(self.high - self.low, usual)[columns]

        def kernel(block: Any) -> Array:
            cells = np.concatenate([rows for _, rows in block.strips(columns)])
            return (np.abs(cells / scales - middle) > reach).any(axis=1)

        return Ties(chosen, self.table.gather(kernel))


def _typical(ranges: Array) -> float:
    return float(np.median(ranges[ranges > 0])) if (ranges > 0).any() else np.inf
