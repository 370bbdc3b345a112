"""Many small symmetric positive definite systems at once, held as an (m, m, count) array."""

from functools import cache

import numpy as np

from stiefel_spca.algebra import Array

# LAPACK is faster than the loops below for fewer systems per unknown, or for more unknowns.
_FEWEST = 24
_LARGEST = 32
# The same two limits, for inverses.
_FEWEST_SWEPT = 10
_LARGEST_SWEPT = 14


@cache
def triangle(m: int) -> tuple[tuple[Array, Array], Array]:
    """Two indices: one packs a symmetric matrix into its upper triangle, and one unpacks it."""
    rows, columns = np.triu_indices(m)
    places = np.empty((m, m), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return (rows, columns), places


def solve_each(matrices: Array, sides: Array) -> Array:
    """The (count, m) solutions for right-hand sides of that shape.

    For such small systems the overhead of each LAPACK call dominates, so the steps of the LDLᵀ
    factorisation are instead taken for all the systems together.
    """
    m, count = len(matrices), len(sides)
    if m > _LARGEST or count < _FEWEST * m:
        return np.linalg.solve(matrices.transpose(2, 0, 1), sides[..., None])[..., 0]
    # With the sides as a last row, the factorisation does the forward substitution too.
    lower = np.concatenate([matrices, sides.T[None]])
    pivots = np.empty((m, count))
    for j in range(m):
        lower[j:, j] -= np.einsum("ikc,kc->ic", lower[j:, :j], lower[j, :j] * pivots[:j])
        pivots[j] = lower[j, j]
        lower[j + 1 :, j] /= pivots[j]
    solutions = lower[m]
    for j in range(m - 1, 0, -1):
        solutions[:j] -= lower[j, :j] * solutions[j]
    return np.ascontiguousarray(solutions.T)


def invert_each(matrices: Array) -> Array:
    """The inverses, in the same layout. Small ones use the sweep operator (Goodnight, 1979)."""
    m, _, count = matrices.shape
    if m > _LARGEST_SWEPT or count < _FEWEST_SWEPT * m:
        return np.linalg.inv(matrices.transpose(2, 0, 1)).transpose(1, 2, 0)
    swept = matrices.copy()
    update = np.empty(matrices.shape)
    for j in range(m):
        reciprocal = 1 / swept[j, j]
        row = swept[j] * reciprocal
        swept -= np.multiply(swept[j, :, None], row, out=update)
        swept[j] = swept[:, j] = row
        swept[j, j] = -reciprocal
    return np.negative(swept, out=swept)
