"""The variables among which supports are sought, so that no p×p matrix is formed for a large p."""

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data import Table
from stiefel_spca.data.subsample import subsample
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.numerics.thresholding import largest, top

_LARGEST = 160  # variables that are listed for their variance alone
_GROUPED = 64  # and for a close correlation with some other
_PAIRED, _PAIRING_ROWS = 3000, 96  # the variables and rows among which those are looked for
_STRIP = 96  # rows of correlations that stay in cache


def lists_all(table: Table, counts: Array) -> bool:
    """Whether there are so few variables that a shortlist would save nothing.

    A table of synthetic rows stands for a covariance that has been formed already, and a subsample
    of those rows would not estimate the correlations. So it lists all its variables too.
    """
    if table.is_made_up and table.width <= tuning.LARGEST_FORMED:
        return True
    wanted = 3 * counts.sum() / (tuning.SPARSE_GRAM if table.is_sparse else 1)
    listed = 1.5 * (_LARGEST + _GROUPED) + wanted  # with those that contend later
    return bool(table.p <= listed / (1 if table.width <= tuning.LARGEST_FORMED else 2))


def shortlist(table: Table, directions: Array, counts: Array) -> Array:
    """Variables that load on some `directions`, vary much, or lie in a tight group."""
    field, p = table.field, table.p
    reach = min(counts.max() * 5 // 4 + 1, p)
    leading = top(field.squared_moduli(directions), reach).sum(axis=1) > 0
    variances = table.variances()
    leading[largest(variances, max(_LARGEST, counts.max()))] = True
    if counts.max() > 1:
        paired = largest(variances, min(_PAIRED, p))
        gains = variances[paired] * (1 + (counts.max() - 1) * _closeness(table, paired))
        seeds = paired[largest(gains, _GROUPED)]
        squares = field.squared_moduli(table.in_single().product(field.axes(p, seeds)))
        groups = largest(squares.T, counts.max())
        merits = np.take_along_axis(squares.T, groups, 1).sum(axis=1) / (variances[seeds] + 1e-300)
        grouped = np.zeros(p, bool)
        room = 2 * counts.sum()
        for seed in largest(merits, _GROUPED):
            if not grouped[seeds[seed]] and grouped.sum() < room:
                grouped[groups[seed]] = True
        leading |= grouped
        leading[seeds] = True
    return np.flatnonzero(leading)


def contenders(table: Table, point: Array, counts: Array) -> Array:
    """The variables of `point`, and those on which a power step from a component is largest."""
    field = table.field
    images = table.in_single().product(point)
    steps = field.squared_moduli(images @ innovations(field, dagger(point) @ images)[1])
    reach = np.minimum(3 * counts // 2 + 8, table.p)
    listed = top(steps, reach) | (field.moduli(point) > 0)
    return np.flatnonzero(listed.any(axis=1))


def _closeness(table: Table, variables: Array) -> Array:
    """Each variable's largest squared correlation with another, roughly, from a few rows."""
    field = table.field
    rows = subsample(table, _PAIRING_ROWS).rows(table, variables)
    parts = rows.reshape(len(rows), len(variables), field.beta).swapaxes(0, 1)
    parts = parts / (np.linalg.norm(parts, axis=(1, 2), keepdims=True) + 1e-300)
    # Real products give one part of a correlation each, so the conjugates come in all phases.
    columns = field.embed(field.from_parts(parts)).astype(np.float32)
    firsts = columns[:: field.beta]
    closeness = np.zeros(len(variables))
    for first in range(0, len(variables), _STRIP):
        squares = firsts[first : first + _STRIP] @ columns[first * field.beta :].T
        squares *= squares
        if field.beta > 1:
            squares = squares.reshape(len(squares), -1, field.beta).sum(axis=2)
        np.fill_diagonal(squares, 0)
        own = slice(first, first + _STRIP)
        closeness[own] = np.maximum(closeness[own], squares.max(axis=1))
        closeness[first:] = np.maximum(closeness[first:], squares.max(axis=0))
    return closeness.round(3)
