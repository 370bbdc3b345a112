"""Stacks of columns: the k columns of a matrix over any field, as one real (k, p, β) array.

On these, S is a real symmetric matrix of order pβ, and an entry's modulus is the norm of its parts.
"""

from collections.abc import Callable

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients
from stiefel_spca.numerics.thresholding import top

TINY = 1e-300


def to_columns(field: Field, matrix: Array) -> Array:
    """The stack of a matrix."""
    return np.ascontiguousarray(field.to_parts(matrix).swapaxes(0, 1))


def from_columns(field: Field, columns: Array) -> Array:
    """The matrix of a stack."""
    return field.from_parts(columns.swapaxes(0, 1))


def moduli(columns: Array) -> Array:
    """The (k, p) moduli of the entries."""
    if columns.shape[2] == 1:
        return np.abs(columns[..., 0])
    return np.sqrt(np.einsum("jib,jib->ji", columns, columns))


def dots(a: Array, b: Array) -> Array:
    """Re(a_jᴴb_j), of shape (k,)."""
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1))


def each(numbers: Array) -> Array:
    """One number per column, laid out to multiply a stack."""
    return numbers[:, None, None]


def truncated(columns: Array, counts: Array) -> Array:
    """The counts[j] largest entries of each column; of those that tie, the first."""
    sizes = moduli(columns)
    if ((sizes > 0).sum(axis=1) <= counts).all():
        return columns
    return columns * top(sizes.T, counts).T[..., None]


def solve_each(
    times: Callable[[Array], Array], sides: Array, divide: Callable[[Array], Array], accuracy: float
) -> Array:
    """Solve a positive definite system for each column; `divide` is the preconditioner."""
    return conjugate_gradients(
        times, sides, divide, accuracy=accuracy, most_steps=1000, dot=lambda a, b: each(dots(a, b))
    )
