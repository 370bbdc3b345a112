"""The kind of each column, which scales, screening and corrupt cells all read."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.numerics.quantiles import quantile, sorted_columns

_ROUNDING = 1e-14  # values with a smaller relative difference count as equal
_LEVEL = 0.05  # the least share of the rows that makes a repeated value a level
_ON_LEVELS = 0.75  # the share of the rows that the levels of a discrete column hold
_CUT_OFF = 0.3  # the share of the rows from which the value at a cut-off matters
_CODE = 10  # a level so many ranges beyond all the others is a code, as 99 is among ratings


class Kind(IntEnum):
    """What values a column takes."""

    CONSTANT = 0
    TIED = 1  # one value in most rows, as in an indicator or an amount that is mostly zero
    DISCRETE = 2  # a few levels, as in ratings, doses or small counts
    CONTINUOUS = 3


class Kinds(NamedTuple):
    """The kind of each of p columns, and its step: a jump between two values that is ordinary."""

    kind: Array  # (p,) values of `Kind`, in one byte each
    step: Array  # (p,) in the column's units; zero unless it is tied, discrete or cut off
    value: Array  # the real parts of what the constant columns hold, and nothing for the others

    @property
    def constant(self) -> Array:
        """Which columns are constant."""
        return self.kind == Kind.CONSTANT

    def classified(self, rows: Array, weights: Array) -> "Kinds":
        """The kinds of the columns that vary, from distinct real rows with NaN where missing.

        A complex or quaternion column is as continuous as the most continuous of its parts.
        """
        kind, step = np.full(rows.shape[1], Kind.CONTINUOUS), np.zeros(rows.shape[1])
        ordered = np.sort(np.asfortranarray(rows), axis=0)
        repeats = np.sum(~_is_new(ordered) & ~np.isnan(ordered), axis=0)
        # Unless the weights differ, a column needs many ties to be tied or discrete.
        is_open = (5 * repeats >= np.sum(~np.isnan(rows), axis=0)) | (weights.max() > weights.min())
        if is_open.any():
            kind[is_open], step[is_open] = _of_real_columns(rows[:, is_open], weights)
        kinds, steps = (each.reshape(len(self.kind), -1).max(axis=1) for each in (kind, step))
        kinds = np.where(self.constant, Kind.CONSTANT, kinds).astype(np.int8)
        return self._replace(kind=kinds, step=steps)


def _of_real_columns(rows: Array, weights: Array) -> tuple[Array, Array]:
    width = rows.shape[1]
    column, value, share, repeated = _distinct_values(rows, weights)
    is_level = repeated & (share >= _LEVEL)
    is_discrete = np.bincount(column, share * is_level, width) >= _ON_LEVELS
    is_discrete &= np.bincount(column, is_level, width) > 1
    kind = np.where(is_discrete, Kind.DISCRETE, Kind.CONTINUOUS)
    kind[column[share > 0.5]] = Kind.TIED
    gaps = np.where(np.diff(column) == 0, np.diff(value), np.inf)
    nearest = np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf))

    # A tied column's step is the upper quartile of the jumps from its common value, if two or more.
    # A censored column, whose other values come close to the common one, gets a seventh of that.
    common = np.flatnonzero(share > _CUT_OFF)
    jumps = np.abs(rows[:, column[common]] - value[common])
    is_other = jumps > _ROUNDING * np.abs(value[common])
    typical = quantile(np.where(is_other, jumps, np.nan), 0.75)
    fractions = np.where(share[common] > 0.5, 1, (2 * nearest[common] < typical) / 7)
    step = np.zeros(width)
    step[column[common]] = np.where(is_other.sum(axis=0) > 1, fractions * typical, 0)

    # A discrete column's step is the largest distance from a level to the nearest other value.
    levels = np.flatnonzero(is_level & is_discrete[column])
    ranges = np.zeros(width)
    np.add.at(ranges, column[levels[1:]], np.diff(value[levels]) * (np.diff(column[levels]) == 0))
    others = ranges[column[levels]] - nearest[levels]
    is_code = (nearest[levels] > _CODE * others) & (np.bincount(column[levels])[column[levels]] > 2)
    step[is_discrete] = 0
    np.maximum.at(step, column[levels[~is_code]], nearest[levels[~is_code]])
    return kind, step


def _distinct_values(rows: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The values of all columns in order: the column, the value, its share, and if it repeats."""
    ordered, own_weights = sorted_columns(np.asfortranarray(rows), weights)
    shares = ~np.isnan(ordered) * (1.0 if own_weights is None else own_weights)
    shares /= shares.sum(axis=0) + 1e-300
    starts = np.flatnonzero(_is_new(ordered).T)
    counts = np.add.reduceat((shares > 0).T.ravel(), starts, dtype=int)
    totals = np.add.reduceat(shares.T.ravel(), starts)
    return starts // len(rows), ordered.T.ravel()[starts], totals, counts > 1


def _is_new(ordered: Array) -> Array:
    """Where each sorted column begins, or changes by more than rounding."""
    is_new = np.full(ordered.shape, True, order="F")
    is_new[1:] = np.diff(ordered, axis=0) > _ROUNDING * np.abs(ordered[1:])
    return is_new
