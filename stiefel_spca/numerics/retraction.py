"""Back to the manifold, when some columns may move more easily than others."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, norm

_NEAR, _SERIES = 2e-3, (3 / 8, 5 / 16, 35 / 128, 63 / 256, 231 / 1024)


def are_uneven(steps: Array) -> bool:
    """Whether (k,) steps differ so much that it matters which of two columns gives way."""
    values = steps.tolist()
    return max(values) > 1e3 * min(values)


def as_one(steps: Array) -> Any:
    """Equal steps as one number, which NumPy applies to a narrow matrix several times as fast."""
    values = steps.tolist()
    return values[0] if max(values) == min(values) else steps


def retracted(field: Field, matrix: Array, steps: Array) -> Array:
    """The point nearest to a matrix, where a move of column j counts by 1/t_j for the (k,) steps t.

    For like steps it is the polar factor. That would share an overlap evenly between two columns,
    though moving the stiffer one may cost many orders more.
    """
    if not are_uneven(steps):
        return quick_polar(field, matrix)
    identity = np.eye(matrix.shape[1])
    shares = field.spread(steps / (steps + steps[:, None]))
    for _ in range(8):  # Newton and Schulz's steps
        excess = identity - dagger(matrix) @ matrix
        error = norm(excess)
        if error > 0.8:
            matrix = field.polar(matrix)
            continue
        matrix = matrix + matrix @ (excess * shares)
        if error < 1e-14:
            return field.structured(matrix)
    return field.polar(matrix)


def quick_polar(field: Field, matrix: Array) -> Array:
    """The polar factor Z(I − E)^(−1/2) for E = I − ZᴴZ; from its series, if E is small."""
    identity = np.eye(matrix.shape[1])
    excess = identity - dagger(matrix) @ matrix
    error = norm(excess)
    if error < _NEAR:
        factor, power = identity + 0.5 * excess, excess
        for order, coefficient in enumerate(_SERIES, 2):
            if error**order < 2e-16:
                return field.structured(matrix @ factor)
            power = power.dot(excess)
            factor += coefficient * power
    return field.polar(matrix)
