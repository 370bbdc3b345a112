"""A local search for supports on which a Hermitian matrix has a large eigenvalue.

These supports only guide a proof. The bound is valid whatever the search finds.
"""

import time
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.numerics.rounding import heights
from stiefel_spca.numerics.thresholding import largest, top_sums

_SEEDS = 48  # columns of the matrix that suggest a support
_MOST_ENTRIES = 2**19  # in the blocks that are diagonalised at once


class Peaks(NamedTuple):
    """Supports, with the leading eigenpair on each, from the largest eigenvalue down."""

    values: Array  # (c,)
    supports: Array  # (c, m)
    vectors: Array  # one in each row, on all the variables; over ℍ, the adjoint's first column


def seed_supports(field: Field, matrix: Array, count: int) -> Array:
    """The largest entries of the columns from which one power step promises most."""
    squares = field.squared_moduli(matrix)
    diagonal = matrix.diagonal().real[: len(squares)]
    merits = top_sums(squares, count) / np.where(diagonal > 0, diagonal, np.inf)
    return largest(squares[largest(merits, min(_SEEDS, len(merits)))], count)


def climbed(field: Field, matrix: Array, supports: Array, deadline: float) -> Peaks:
    """The supports that truncated power steps (Yuan and Zhang, 2013) visit from (c, m) starts."""
    count = supports.shape[1]
    room = max(_MOST_ENTRIES // (count * field.multiplicity) ** 2, 1)
    seen: set[bytes] = set()
    found: list[Peaks] = []
    while not found or time.perf_counter() < deadline:
        new = {rows.tobytes(): rows for rows in np.sort(supports) if rows.tobytes() not in seen}
        if not new:
            break
        seen.update(new)
        found.append(_leading(field, matrix, np.array(list(new.values())[:room])))
        vectors = found[-1].vectors
        used = np.flatnonzero(vectors.any(axis=0))
        supports = largest(heights(field, vectors[:, used] @ matrix[used].conj()), count)
    values, supports, vectors = (np.concatenate(each) for each in zip(*found, strict=True))
    order = np.argsort(-values, kind="stable")
    return Peaks(values[order], supports[order], vectors[order])


def _leading(field: Field, matrix: Array, supports: Array) -> Peaks:
    rows = field.indices(supports, len(matrix) // field.multiplicity)
    values, eigenvectors = np.linalg.eigh(matrix[rows[:, :, None], rows[:, None, :]])
    vectors = np.zeros((len(rows), len(matrix)), matrix.dtype)
    np.put_along_axis(vectors, rows, eigenvectors[:, :, -1], axis=1)
    return Peaks(values[:, -1], supports, vectors)
