"""Copies of one row, and rows at the centre: which of them have a say in a robust scale."""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.table import Table
from stiefel_spca.numerics.quantiles import quantile


def copy_labels(table: Table) -> Array:
    """A number from 0 for each row, shared by its copies.

    It depends neither on the order of the rows nor on columns of zeros.
    """
    used = np.repeat(table.variances() > 0, table.field.beta)
    probe = np.zeros((table.width, 2))
    probe[used] = np.random.default_rng(0).standard_normal((used.sum(), 2)) / used.sum() ** 0.5

    def kernel(block: Block) -> Array:
        return np.column_stack([block.times(probe), np.sqrt(block.squared_norms)])

    marks = table.gather(kernel)
    order = np.lexsort(marks.T[::-1])
    marks = marks[order]
    # BLAS may round two copies differently, by where they lie in a block.
    apart = np.abs(np.diff(marks, axis=0)).max(axis=1) > 8 * table.precision * marks[1:, 2]
    labels = np.zeros(table.n, int)
    labels[order[1:]] = np.cumsum(apart)
    return labels


class Lengths(NamedTuple):
    """The squared lengths of the centred rows, and what a robust scale needs of them.

    Rows at the centre, and the copies of a row that is itself the majority, lie in a subspace at no
    cost. A median that counted them would be zero, and say nothing about the noise.
    """

    squares: Array
    votes: Array | None  # the weight of each row in a robust scale; None if all are equal
    typical: float  # the median squared length
    noise_floor: float  # a squared distance that is mere rounding, beside that


def lengths_of(table: Table) -> Lengths:
    """The lengths, from one pass; a second only if half of them are the same."""
    squares, votes = table.gather(lambda block: block.squared_norms), table.weights
    weights = np.ones(table.n) if votes is None else votes
    # Rounding may leave rows at the centre a length, but one far below that of all the others.
    ordered = np.sort(squares[weights > 0])
    away = squares > 1e-26 * ordered[max(len(ordered) * 9 // 10 - 1, 0)]
    if not away.all() and weights @ away > 0:
        votes = weights = weights * away
    typical = quantile(squares, 0.5, votes)
    if 2 * weights @ (np.abs(squares - typical) <= 100 * table.precision * typical) > weights.sum():
        labels = copy_labels(table)
        totals = np.bincount(labels, weights)
        if weights.sum() * (1 - 1e-12) > totals.max() > weights.sum() / 2:
            votes = weights * (labels != totals.argmax())
            typical = quantile(squares, 0.5, votes)
    return Lengths(squares, votes, float(typical), (1e3 * table.precision) ** 2 * float(typical))
