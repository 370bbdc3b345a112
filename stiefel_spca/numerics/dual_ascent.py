"""Maximising the concave dual of the tangent proximal step over its multiplier Λ.

For two columns that barely overlap the dual is almost flat, up to a kink at which another entry
becomes non-zero. The semismooth Newton method passes such kinks one at a time. A smoothing Newton
method takes them all into account at once (Qi, Sun and Zhou, 2000).
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from stiefel_spca.algebra import Array, hermitian_part, inner
from stiefel_spca.numerics.thresholding import soft_threshold
from stiefel_spca.numerics.weighted_tangent import multiplier_solver

_SHARPENING = 5  # each stage divides the smoothing width by this
_SHARPEST = 1e-9  # the narrowest width, relative to the threshold
_STEPS_PER_WIDTH = 8  # the most Newton steps in one stage
_MOST_TRIALS = 20  # in one line search


def ascent(
    trial: Callable[[Array], tuple[Array, Array, Array]],
    multiplier: Array,
    direction: Array,
    shortfall: Array,
) -> tuple[Array, tuple[Array, Array, Array]] | None:
    """A line search for the dual along `direction`: the new Λ and `trial(Λ)`, or None on failure.

    `shortfall` is the dual's gradient, and `trial` returns the new gradient as its first item. The
    search looks for a zero of the slope, which is less affected by rounding than the value is.
    """
    first_slope = inner(shortfall, direction)
    if not first_slope > 0:
        return None
    low, low_slope = 0.0, first_slope
    high, high_slope = 1.0, 0.0
    length = 1.0
    found = None
    for _ in range(_MOST_TRIALS):
        moved = multiplier + length * direction
        outcome = trial(moved)
        slope = inner(outcome[0], direction)
        if slope < -0.1 * first_slope:  # well past the maximum
            high, high_slope = length, slope
        else:
            low, low_slope = length, slope
            found = moved, outcome
            if length == 1 or slope <= 0.7 * first_slope:
                break
        # The secant step, kept away from both ends of the bracket.
        share = min(max(low_slope / (low_slope - high_slope), 0.2), 0.8)
        length = low + share * (high - low)
    return found


def soft_levels(argument: Array, image: Array) -> Array | None:
    """The (k,) levels, if a proximal map has acted as a soft threshold of real entries."""
    levels = np.abs(argument - image).max(axis=0)
    if argument.dtype.kind == "c" or not levels.all():
        return None
    return levels if np.abs(soft_threshold(argument, levels) - image).max() < 1e-12 else None


def smoothed_path(
    point: Array, free: Array, steps: Array, levels: Array, multiplier: Array, error: float
) -> Iterator[Array]:
    """Λ for V = soft(free + UΛt), with the threshold's corners rounded over ever smaller widths."""
    wanted = (np.eye(len(steps)) + point.T @ point) / 2

    def trial(width: float, multiplier: Array) -> tuple[Array, Array, Array]:
        argument = free + point @ (multiplier * steps)
        above, below = argument + levels, argument - levels
        squared = (2 * width * levels) ** 2
        upper, lower = np.sqrt(above**2 + squared), np.sqrt(below**2 + squared)
        shortfall = hermitian_part(wanted - point.T @ (argument - (upper - lower) / 2))
        return shortfall, above / upper, below / lower

    width = min((error / levels.max()) ** 0.5, 0.3)  # as a share of the levels
    while width > _SHARPEST:
        shortfall, upper, lower = trial(width, multiplier)
        for _ in range(_STEPS_PER_WIDTH):
            solve = multiplier_solver(point, (1 + 1e-14 - (upper - lower) / 2) * steps)
            if solve is None:
                return
            direction = solve(shortfall)
            gain = inner(direction, shortfall)
            found = ascent(partial(trial, width), multiplier, direction, shortfall)
            if found is None:
                break
            multiplier, (shortfall, upper, lower) = found
            if gain < 3 * width**2 * np.max(levels**2 / steps):
                break
        yield multiplier
        width /= _SHARPENING
