"""The Riemannian proximal Newton-CG method (Huang and Si, 2024).

Their constants suit a weight λ near 1. Here they are multiples of λ, so that units do not matter.
"""

from collections.abc import Iterator

import numpy as np

from stiefel_spca.algebra import Array, hermitian_part, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.weighted_tangent import multiplier_solver
from stiefel_spca.solvers.published.manpg import Direction, backtrack
from stiefel_spca.solvers.published.problem_scales import scales

_CURVATURE = 0.01  # conjugate gradients stop along a direction of less curvature
_TAU = 100  # the weight in the model of the entries that are not free
_ARMIJO = 1e-3  # the sufficient decrease in the line search
_SHORTEST = 0.2  # the line search ends at its first step below this


def rpn_cg(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """ManPG's direction V, corrected on the support by truncated conjugate gradients.

    After a superlinear ending the unit step is taken, and the decrease is tested over two steps.
    """
    model = evaluate.model
    polar = evaluate.field.polar
    known = scales(model)
    step = 1 / known.lipschitz
    unit = known.penalty / model.p**0.5  # λ
    at = evaluate(point)
    direction_at = Direction(evaluate)
    pending = None  # where a unit step began, if its decrease has yet to be tested
    while True:
        proximal = direction_at(at, step)
        direction, ending = _corrected(model, at, proximal, direction_at.multiplier, step, unit)
        if ending == "rose" or (4 + 1 / (step * unit)) * norm(direction) < norm(proximal):
            step = max(1 / known.lipschitz, 0.9 * step)
        elif ending != "superlinear":
            step *= 1.1
        gain = _ARMIJO * unit * norm(direction) ** 2
        if pending:
            old, old_direction, old_gain = pending
            pending = None
            at = evaluate(polar(at.point + direction))
            if at.cost > old.cost - old_gain and not evaluate.is_hidden(old, at):
                at, _ = backtrack(evaluate, old, old_direction, old_gain, _SHORTEST)
        elif ending == "superlinear":
            pending = at, direction, gain
            at = evaluate(polar(at.point + direction))
        else:
            at, _ = backtrack(evaluate, at, direction, gain, _SHORTEST)
        yield at


def _corrected(
    model: Model, at: Evaluation, proximal: Array, multiplier: Array, step: float, unit: float
) -> tuple[Array, str]:
    """The D with B(D) = V/t on the free entries and D = V on the others, and why it ended."""
    point = at.point
    term = model.exact
    assert term is not None
    free = (point + proximal != 0) & (np.abs(point) >= norm(proximal))
    held = _TAU * unit * norm(proximal * ~free) ** 2
    normal = point @ multiplier
    value = term.value(point)
    rounding = model.rounding(at)

    def curved(vector: Array) -> Array:  # B
        turned = point @ hermitian_part(vector.T @ normal)
        return model.hessian(at, vector) - vector @ multiplier - turned

    def flaw(direction: Array, image: Array) -> str | None:
        """Why the search must stop before this direction: the model "rose", or is too "flat"."""
        bend = inner(direction, image) + held
        change = term.value(point + direction) - value
        if inner(at.gradient, direction) + bend / 2 + change > rounding:
            return "rose"
        return "flat" if bend < _CURVATURE * unit * norm(direction) ** 2 else None

    direction = proximal
    image = curved(proximal)
    ending = flaw(direction, image)
    if ending is not None:
        return direction, ending
    # The small weight keeps the system regular where two columns share no free entry.
    solve = multiplier_solver(point, free + 1e-10)
    if solve is None:
        return direction, "flat"

    def projected(vector: Array) -> Array:
        return free * (vector - point @ solve(point.T @ (free * vector)))

    search = residual = projected(proximal / step - image)
    first = size = norm(residual)
    share = min((first / unit) ** 0.5, 0.1)
    for _ in range(round(1.2 * free.sum())):
        bent = curved(search)
        curvature = inner(search, bent)
        if curvature <= _CURVATURE * unit * norm(search) ** 2:
            return direction, "flat"
        length = size**2 / curvature
        longer = direction + length * search
        image = image + length * bent
        if flaw(longer, image):
            return direction, "flat"
        direction = longer
        residual = residual - length * projected(bent)
        previous = size
        size = norm(residual)
        if size <= share * first:
            return direction, "linear" if share == 0.1 else "superlinear"
        search = residual + (size / previous) ** 2 * search
    return proximal, "flat"
