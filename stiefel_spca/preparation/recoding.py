"""The steps that recode a user's rows before anything is estimated, each with its inverse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, cell

_MOST_FILLS = 30  # each one shrinks the error by about the share of the row that is missing


class Context(NamedTuple):
    """What a step may need beside the rows."""

    names: Names = None
    fill: Callable[[Array], Array] | None = None  # fills the NaN in fully recoded rows


class Step(Protocol):
    """A map of real (n, p) rows, in which NaN stays NaN."""

    needs_fills: ClassVar[bool]  # whether a hole changes what it does to the other cells of a row

    def applied(self, rows: Array, context: Context) -> Array:
        """A recoded copy of the rows."""

    def undone(self, rows: Array, originals: Array | None, context: Context) -> Array | None:
        """The rows as before this step; None if that needs `originals` like them, and has none."""


@dataclass(frozen=True, eq=False)
class Logarithm:
    """The natural logarithm of some columns."""

    columns: Array  # (p,) bool
    needs_fills: ClassVar[bool] = False

    def applied(self, rows: Array, context: Context) -> Array:
        for position in np.argwhere((rows <= 0) & self.columns):
            raise ValueError(
                f"X holds {rows[tuple(position)]:g} at {cell(position, context.names)}, which has "
                "no logarithm; correct the cell, or fit that column without one"
            )
        return np.log(rows, out=rows.astype(float), where=self.columns)

    def undone(self, rows: Array, originals: Array | None, context: Context) -> Array:
        return np.exp(rows, out=rows.copy(), where=self.columns)


@dataclass(frozen=True, eq=False)
class StandardNormalVariate:
    """Each row less its mean, over its deviation (Barnes, Dhanoa and Lister, 1989).

    The moments of an incomplete row are those of the row as it is filled, or a hole at a peak
    would shift all the other cells.
    """

    needs_fills: ClassVar[bool] = True

    def applied(self, rows: Array, context: Context) -> Array:
        means, deviations = self._moments(rows, context)
        return (rows - means) / deviations

    def undone(self, rows: Array, originals: Array | None, context: Context) -> Array | None:
        if originals is None:
            return None
        means, deviations = self._moments(originals, context)
        return rows * deviations + means

    def _moments(self, rows: Array, context: Context) -> tuple[Array, Array]:
        means, deviations = _row_moments(rows)
        unsettled = np.flatnonzero(np.isnan(rows).any(axis=1))
        for _ in range(_MOST_FILLS):
            if context.fill is None or not unsettled.size:
                break
            filled = context.fill((rows[unsettled] - means[unsettled]) / deviations[unsettled])
            shifts, factors = _row_moments(filled)
            means[unsettled] += deviations[unsettled] * shifts
            deviations[unsettled] *= factors
            unsettled = unsettled[np.hypot(shifts, factors - 1)[:, 0] > 1e-9]
        return means, deviations


def recoded(steps: Sequence[Step], rows: Array, context: Context) -> Array:
    """The rows after all the steps."""
    for step in steps:
        rows = step.applied(rows, context)
    return rows


def restored(
    steps: Sequence[Step], rows: Array, originals: Array | None, context: Context
) -> Array:
    """Recoded rows in the user's units again, or as far back as the steps can be undone.

    `originals` are the user's rows from which these were made, if there are any.
    """
    for count in reversed(range(len(steps))):
        before = None if originals is None else recoded(steps[:count], originals, context)
        earlier = steps[count].undone(rows, before, context)
        if earlier is None:
            break
        rows = earlier
    return rows


def _row_moments(rows: Array) -> tuple[Array, Array]:
    counts = np.maximum(np.sum(~np.isnan(rows), axis=1, keepdims=True), 1)
    means = np.nansum(rows, axis=1, keepdims=True) / counts
    squares = np.nansum((rows - means) ** 2, axis=1, keepdims=True) / np.maximum(counts - 1, 1)
    return means, np.where(squares > 1e-28 * means**2, np.sqrt(squares), 1.0)
