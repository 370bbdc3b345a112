"""Retractions to the manifold, for columns that may have very different step sizes."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, norm

_SERIES = (3 / 8, 5 / 16, 35 / 128, 63 / 256, 231 / 1024)  # of (1 − x)^(−1/2), from the term x² on
_NEAR = 2e-3  # below this ‖E‖, those terms reach double precision


def are_uneven(steps: Array) -> bool:
    """Whether (k,) steps differ so much that the retraction must take them into account."""
    values = steps.tolist()
    return max(values) > 1e3 * min(values)


def as_one(steps: Array) -> Any:
    """Equal steps as one number, which NumPy applies to a narrow matrix several times as fast."""
    values = steps.tolist()
    return values[0] if max(values) == min(values) else steps


def retracted(field: Field, matrix: Array, steps: Array) -> Array:
    """The point nearest to a matrix, where a move of column j counts by 1/t_j for the (k,) steps t.

    For similar steps it is the polar factor. That corrects an overlap of two columns by moving both
    equally, which is wrong if moving the one with the shorter step raises the cost far more.
    """
    if not are_uneven(steps):
        return quick_polar(field, matrix)
    identity = np.eye(matrix.shape[1])
    shares = field.spread(steps / (steps + steps[:, None]))
    for _ in range(8):  # Newton and Schulz's steps
        excess = identity - dagger(matrix) @ matrix
        error = norm(excess)
        if error > 0.8:  # too far from the manifold for these steps to converge safely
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
        factor = identity + 0.5 * excess
        power = excess
        for order, coefficient in enumerate(_SERIES, 2):
            if error**order < 2e-16:
                return field.structured(matrix @ factor)
            power = power.dot(excess)
            factor += coefficient * power
    return field.polar(matrix)
