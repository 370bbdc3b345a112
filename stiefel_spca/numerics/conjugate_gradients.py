"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, inner

_TINY = 1e-300


def conjugate_gradients(
    times: Callable[[Array], Array],
    side: Array,
    precondition: Callable[[Array], Array],
    *,
    accuracy: float,
    most_steps: int,
    dot: Callable[[Array, Array], Any] = inner,
    preconditioned: bool = False,
) -> Array:
    """The x with times(x) = side, up to a residual of `accuracy` times the side's norm.

    A `dot` that returns one number for each system of a batch, shaped to broadcast, solves them
    all at once. A system that turns out not to be positive definite keeps the x that it has.
    With `preconditioned`, both norms are those that the preconditioner defines.
    """
    solution = np.zeros_like(side)
    residual = side
    direction = precondition(residual)
    size = dot(residual, direction)
    enough = accuracy**2 * (size if preconditioned else dot(side, side))
    going = size > 0  # a mask of the systems still being solved; the others take steps of zero
    for _ in range(most_steps):
        image = times(direction)
        curvature = dot(direction, image)
        going = going & (curvature > 0)
        step = going * size / (abs(curvature) + _TINY)
        solution += step * direction
        residual = residual - step * image
        scaled = precondition(residual) if preconditioned else residual
        going = going & (dot(residual, scaled) > enough)
        if not np.count_nonzero(going):
            break
        scaled = scaled if preconditioned else precondition(residual)
        size, previous = dot(residual, scaled), size
        direction = scaled + going * size / (abs(previous) + _TINY) * direction
    return solution
