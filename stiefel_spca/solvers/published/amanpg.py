"""The accelerated manifold proximal gradient method (Huang and Wei, 2022)."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.checks import number, whole_number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.solvers.published.manpg import Direction, backtrack
from stiefel_spca.solvers.published.problem_scales import scales

_ARMIJO = 1e-4  # times L, so that it follows the units of the cost


def amanpg(
    evaluate: Evaluator, point: Array, step: float | None = None, period: int = 5
) -> Iterator[Array]:
    """FISTA's momentum on ManPG's steps of t = `step`, by default 1/L.

    Every `period` steps, a safeguard takes one monotone step from its previous checkpoint. If that
    ends at a lower cost than the accelerated steps did, the method restarts from there.
    """
    polar = evaluate.field.polar
    period = whole_number(period, "period")
    step = 1 / scales(evaluate.model).lipschitz if step is None else number(step, "step")
    direction_at = Direction(evaluate)
    safe_direction_at = Direction(evaluate)
    checkpoint = evaluate(point)
    ahead = point  # the extrapolated point
    weight = 1.0  # FISTA's t_k
    for iteration in count():
        if iteration % period == 0:
            current = evaluate(point)
            direction = safe_direction_at(checkpoint, step)
            gain = _ARMIJO * norm(direction) ** 2 / step
            safe, _ = backtrack(evaluate, checkpoint, direction, gain)
            if safe.cost < current.cost:
                current = safe
                point = ahead = safe.point
                weight = 1.0
            checkpoint = current
        previous = point
        point = polar(ahead + direction_at(evaluate(ahead), step))
        previous_weight = weight
        weight = (1 + (1 + 4 * weight**2) ** 0.5) / 2
        yield point
        ahead = polar(point + (1 - previous_weight) / weight * _inverse_retraction(point, previous))


def _inverse_retraction(point: Array, other: Array) -> Array:
    """The tangent V at U with polar(U + V) = W: WB − U, where (UᴴW)B + B(WᴴU) = 2I."""
    overlap = dagger(point) @ other
    return other @ solve_continuous_lyapunov(overlap, 2 * np.eye(len(overlap))) - point
