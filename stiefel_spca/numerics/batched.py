"""Many small symmetric positive definite systems at once, held as an (m, m, count) array."""

from functools import cache

import numpy as np

from stiefel_spca.algebra import Array

_FEWEST, _LARGEST = 24, 32  # with fewer systems per unknown, or more unknowns, LAPACK is quicker
_FEWEST_SWEPT, _LARGEST_SWEPT = 10, 14  # the same, for inverses


@cache
def triangle(m: int) -> tuple[tuple[Array, Array], Array]:
    """The index that packs symmetric matrices by their upper triangles, and that which unpacks."""
    (rows, columns), places = np.triu_indices(m), np.empty((m, m), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return (rows, columns), places


def solve_each(matrices: Array, sides: Array) -> Array:
    """The (count, m) solutions for right-hand sides of that shape.

    LAPACK spends most of its time on entering so small a system, so the steps of the LDLᵀ
    factorisation are instead taken for all the systems together.
    """
    m, count = len(matrices), len(sides)
    if m > _LARGEST or count < _FEWEST * m:
        return np.linalg.solve(matrices.transpose(2, 0, 1), sides[..., None])[..., 0]
    # With the sides as a last row, the factorisation does the forward substitution too.
    lower, pivots = np.concatenate([matrices, sides.T[None]]), np.empty((m, count))
    for j in range(m):
        lower[j:, j] -= np.einsum("ikc,kc->ic", lower[j:, :j], lower[j, :j] * pivots[:j])
        pivots[j] = lower[j, j]
        lower[j + 1 :, j] /= pivots[j]
    solutions = lower[m]
    for j in range(m - 1, 0, -1):
        solutions[:j] -= lower[j, :j] * solutions[j]
    return np.ascontiguousarray(solutions.T)


def invert_each(matrices: Array) -> Array:
    """The inverses, laid out like the matrices; of small ones, by sweeps (Goodnight, 1979)."""
    m, _, count = matrices.shape
    if m > _LARGEST_SWEPT or count < _FEWEST_SWEPT * m:
        return np.linalg.inv(matrices.transpose(2, 0, 1)).transpose(1, 2, 0)
    swept, update = matrices.copy(), np.empty(matrices.shape)
    for j in range(m):
        reciprocal = 1 / swept[j, j]
        row = swept[j] * reciprocal
        swept -= np.multiply(swept[j, :, None], row, out=update)
        swept[j] = swept[:, j] = row
        swept[j, j] = -reciprocal
    return np.negative(swept, out=swept)
