"""The sequential linearised proximal gradient method (Xiao, Liu and Yuan, 2021)."""

from collections import deque
from collections.abc import Iterator
from itertools import count

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part, inner, norm, tangent_part
from stiefel_spca.checks import whole_number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.solvers.published.problem_scales import scales

_CAUTIOUS_STEPS = 5  # iterations at the first, short step, before Barzilai and Borwein's takes over
_AVERAGED_STEPS = 11  # dual ascent uses the mean of this many recent steps
_FARTHEST = 4  # the eigenvalues of ZᴴZ must be within this factor of 1


def slpg(evaluate: Evaluator, point: Array, inner_steps: int = 5) -> Iterator[Array]:
    """A proximal step of Barzilai and Borwein's length, then one step towards the manifold.

    Up to `inner_steps` steps of dual ascent update the multiplier M. The iterates are not
    orthonormal, so each is scored at a point nearby, with the clock stopped. We add one safeguard:
    a step that ends too far from the manifold is halved, as the iterates may never come back.
    """
    field = evaluate.field
    known = scales(evaluate.model)
    term = known.term
    scale = known.penalty
    inner_steps = whole_number(inner_steps, "inner_steps")
    identity = np.eye(point.shape[1])
    euclidean = evaluate(point).gradient
    direction = tangent_part(point, euclidean)
    step = 0.01 / (norm(euclidean) + norm(direction) or scale)
    steps: deque[float] = deque(maxlen=_AVERAGED_STEPS)
    target = term.prox(point - step * direction, step)
    multiplier = hermitian_part(dagger(point) @ target - identity) / step
    direction = direction + point @ multiplier
    for iteration in count(1):
        while True:
            moved = _towards_manifold(term.prox(point - step * direction, step))
            if moved is not None:
                break
            evaluate.check_time()
            step /= 2
        steps.append(step)
        previous = point
        point = field.structured(moved)
        yield point

        gradient = tangent_part(point, evaluate(point).gradient)
        adjoint = dagger(point)
        gram = adjoint @ point
        mean = sum(steps) / len(steps)
        enough = 1000 * scale * norm(gram - identity)
        for _ in range(inner_steps):
            target = term.prox(point - mean * (gradient + point @ multiplier), mean)
            increment = hermitian_part(adjoint @ target - gram) / mean
            multiplier = multiplier + increment
            if norm(increment) < enough:
                break
        earlier = direction
        direction = gradient + point @ multiplier
        if iteration >= _CAUTIOUS_STEPS:
            move = point - previous
            curvature = abs(inner(move, direction - earlier))
            if curvature:
                step = inner(move, move) / curvature


def _towards_manifold(matrix: Array) -> Array | None:
    """Z(3I − ZᴴZ)/2 near the manifold, 2Z(ZᴴZ + I)⁻¹ far from it, and None beyond its reach."""
    gram = dagger(matrix) @ matrix
    identity = np.eye(len(gram))
    if norm(gram - identity) < 0.5:
        return matrix @ (1.5 * identity - gram / 2)
    values, vectors = np.linalg.eigh(gram)
    if values[0] < 1 / _FARTHEST or values[-1] > _FARTHEST:
        return None
    return matrix @ ((vectors * (2 / (values + 1))) @ dagger(vectors))
