"""How far a run is from the best one: in its value, and in its point."""

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.results.result import Result

HIGHER = 1e-6  # a run that converges above this gap has not found the best value
APART = 0.1  # and above this distance, not the best point (Chen, Ma, So and Zhang, 2020)

_ROUNDING = 50  # relative changes of the cost below this many machine epsilons are noise


def noise_in(value: float, precision: float) -> float:
    """The least change in a value that rounding cannot explain."""
    return _ROUNDING * precision * abs(value)


def gaps_of(values: Array, first: float, best: float, noise: float) -> Array:
    """(f − f*)/(f₀ − f*), where an excess that is only `noise` is no sign of another minimum."""
    excess, drop = values - best, first - best
    if drop > noise:
        return excess / drop
    # Nothing improved on the start, so there is no descent to measure against.
    return np.where(excess <= noise, 0, excess / (abs(first) or 1))


def is_unexplained(excess: float, size: float, stationarity: float) -> bool:
    """Whether a run ended higher than stopping early explains, beside values of this `size`.

    An ℓ₁ norm depends on the basis, so its minima may share a span. Near one of them the relative
    excess is at most of the order of the stationarity.
    """
    return excess > 10 * stationarity * size


def seconds_to(gap: float, seconds: Array, gaps: Array) -> float:
    """The time of the first iterate within `gap`; inf if there is none."""
    if not gap >= 0:
        raise ValueError(f"gap={gap!r} must not be negative; pass, for example, 1e-8")
    return float(np.min(seconds[gaps <= gap], initial=np.inf))


def distance(point: Array, other: Array, k: int) -> float:
    """‖UUᴴ − VVᴴ‖² for two points of k components, which no change of basis affects."""
    copies = point.shape[1] // k
    return max(2 * (k - norm(dagger(point) @ other) ** 2 / copies), 0.0)


def seeks_variance(result: Result) -> bool:
    """Whether its method maximised adjusted variance, so that the cost would misjudge it."""
    return result.trace.adjusted_variance is not None and result.method.startswith("support-search")
