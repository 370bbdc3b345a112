"""The components of a result in a few lines of text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.plots.style import clipped
from stiefel_spca.plots.wavelengths import Axis
from stiefel_spca.stored import Stored

_LARGEST = 4  # loadings that are named for each component
_WIDTH = 96  # characters in a line of the table


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored):
    """What `Result.summary` returns. It prints as a table, with a line for each component.

    Attributes
    ----------
    nonzeros : array of shape (k,)
        The variables in each component.
    adjusted : array of shape (k,)
        The share of the variance in each score that earlier scores do not explain.
    span : array of shape (k,)
        The share of the variance in the span of the first 1, 2, ..., k loadings.
    largest : list of k lists
        Each component's largest loadings, as pairs of a name and a value (a modulus, over ℂ and ℍ).
    bands : list of k lists, or None
        For spectra, the same of runs of neighbouring channels, each with its peak. They are printed
        in place of `largest`.
    """

    nonzeros: Array
    adjusted: Array
    span: Array
    largest: list[list[tuple[Any, float]]]
    heading: str
    notes: tuple[str, ...]
    bands: list[list[tuple[Any, float]]] | None = None

    def __repr__(self) -> str:
        lines = [self.heading, "", "      non-zero  adjusted  cumulative    span  largest loadings"]
        shares = np.column_stack([self.adjusted, np.cumsum(self.adjusted), self.span])
        for j, (count, row, largest) in enumerate(
            zip(self.nonzeros, shares, self.bands or self.largest, strict=True), start=1
        ):
            cells = ["-" if np.isnan(share) else f"{share:.1%}" for share in row]
            line = f"PC{j:<4}{count:>8}{cells[0]:>10}{cells[1]:>12}{cells[2]:>8}  "
            lines.append((line + listed(largest, _WIDTH - len(line))).rstrip())
        if self.notes:
            lines += ["", *self.notes]
        return "\n".join(lines)


def listed(largest: list[tuple[Any, float]], width: int, form: str = "{} {:.2f}") -> str:
    """As many names, each with its value, as fit in so many letters."""
    named = [form.format(clipped(name, 32), value) for name, value in largest]
    while len(named) > 1 and len(", ".join(named)) > width:
        named.pop()
    return ", ".join(named)


def keeping_fraction(size: int, n: int) -> float:
    """The `inlier_fraction` that takes in half of a group, which then draws in the rest."""
    return int(np.ceil(100 - 50 * size / n)) / 100


def rows_left_out(groups: Array | None) -> tuple[str, ...]:
    """What a screening has left out, in sentences."""
    if groups is None or not groups.any():
        return ()
    n = len(groups)
    scattered = np.sum(groups < 0)
    notes = [
        f"{size:,} rows form a separate group, and were left out; "
        f"inlier_fraction={keeping_fraction(size, n):g} would keep them."
        for size in np.bincount(groups[groups > 0])[1:]
    ]
    if scattered:
        rows = "1 outlying row was" if scattered == 1 else f"{scattered:,} outlying rows were"
        notes.append(f"{rows} left out{' as well' if notes else ''}.")
    return (*notes, f"The shares of variance are those of the other {np.sum(groups == 0):,} rows.")


def span_shares(field: Field, loadings: Array, covariance: Array | None, total: float) -> Array:
    """tr((VᴴV)⁺VᴴSV)/tr S for the first 1, ..., k columns V, from their scores' covariance VᴴSV."""
    k = loadings.shape[1] // field.multiplicity
    gram = dagger(loadings) @ loadings
    if covariance is None:
        return np.full(k, np.nan)
    if np.allclose(gram, np.eye(len(gram)), rtol=0, atol=1e-9):
        return np.cumsum(covariance.diagonal().real[:k]) / (total or np.inf)
    traces = []
    for j in range(k):
        leading = field.indices(np.arange(j + 1), k)
        corner = np.ix_(leading, leading)
        inverse = np.linalg.pinv(gram[corner], rtol=1e-12, hermitian=True)
        traces.append(np.trace(inverse @ covariance[corner]).real)
    return np.array(traces) / field.multiplicity / (total or np.inf)


def largest_loadings(heights: Array, names: list[Any]) -> list[list[tuple[Any, float]]]:
    """For each column of real (p, k) heights, its few largest by name."""
    orders = np.argsort(-np.abs(heights), axis=0, kind="stable")[:_LARGEST]
    return [
        [(names[i], float(column[i])) for i in order if column[i]]
        for column, order in zip(heights.T, orders.T, strict=True)
    ]


def largest_bands(heights: Array, axis: Axis) -> list[list[tuple[Any, float]]]:
    """For each column, the heaviest runs of channels of one sign that reach half of its peak."""
    found = []
    for column in heights.T:
        half = np.abs(column).max() / 2
        bands = [*axis.bands(column > half), *axis.bands(column < -half)]
        bands.sort(key=lambda band: -np.sum(column[band[1]] ** 2))
        found.append([(name, float(max(column[at], key=abs))) for name, at in bands[:_LARGEST]])
    return found
