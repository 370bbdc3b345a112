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
from stiefel_spca.solvers.published.scales import scales

_CURVATURE, _TAU, _ARMIJO, _SHORTEST = 0.01, 100, 1e-3, 0.2


def rpn_cg(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """ManPG's direction V, corrected on the support by truncated conjugate gradients.

    After a superlinear ending the unit step is taken, and the decrease is tested over two steps.
    """
    model, known, polar = evaluate.model, scales(evaluate.model), evaluate.field.polar
    step, unit = 1 / known.lipschitz, known.penalty / model.p**0.5
    at, direction_at, pending = evaluate(point), Direction(evaluate), None
    while True:
        proximal = direction_at(at, step)
        direction, ending = _corrected(model, at, proximal, direction_at.multiplier, step, unit)
        if ending == "rose" or (4 + 1 / (step * unit)) * norm(direction) < norm(proximal):
            step = max(1 / known.lipschitz, 0.9 * step)
        elif ending != "superlinear":
            step *= 1.1
        gain = _ARMIJO * unit * norm(direction) ** 2
        if pending:
            (old, old_direction, old_gain), pending = pending, None
            at = evaluate(polar(at.point + direction))
            if at.cost > old.cost - old_gain and not evaluate.is_hidden(old, at):
                at, _ = backtrack(evaluate, old, old_direction, old_gain, _SHORTEST)
        elif ending == "superlinear":
            pending, at = (at, direction, gain), evaluate(polar(at.point + direction))
        else:
            at, _ = backtrack(evaluate, at, direction, gain, _SHORTEST)
        yield at


def _corrected(
    model: Model, at: Evaluation, proximal: Array, multiplier: Array, step: float, unit: float
) -> tuple[Array, str]:
    """The D with B(D) = V/t on the free entries and D = V on the others, and why it ended."""
    point, term = at.point, model.exact
    assert term is not None
    free = (point + proximal != 0) & (np.abs(point) >= norm(proximal))
    held, normal = _TAU * unit * norm(proximal * ~free) ** 2, point @ multiplier

    def curved(vector: Array) -> Array:  # B
        turned = point @ hermitian_part(vector.T @ normal)
        return model.hessian(at, vector) - vector @ multiplier - turned

    def flaw(direction: Array, image: Array) -> str | None:
        bend, change = inner(direction, image) + held, term.value(point + direction) - value
        if inner(at.gradient, direction) + bend / 2 + change > rounding:
            return "rose"
        return "flat" if bend < _CURVATURE * unit * norm(direction) ** 2 else None

    direction, image = proximal, curved(proximal)
    value, rounding = term.value(point), model.rounding(at)
    if ending := flaw(direction, image):
        return direction, ending
    # The small weight settles the equations between columns that share no free entry.
    if (solve := multiplier_solver(point, free + 1e-10)) is None:
        return direction, "flat"

    def projected(vector: Array) -> Array:
        return free * (vector - point @ solve(point.T @ (free * vector)))

    search = residual = projected(proximal / step - image)
    first = size = norm(residual)
    share = min((first / unit) ** 0.5, 0.1)
    for _ in range(round(1.2 * free.sum())):
        curvature = inner(search, bent := curved(search))
        if curvature <= _CURVATURE * unit * norm(search) ** 2:
            return direction, "flat"
        length = size**2 / curvature
        if flaw(longer := direction + length * search, image := image + length * bent):
            return direction, "flat"
        direction, residual = longer, residual - length * projected(bent)
        size, previous = norm(residual), size
        if size <= share * first:
            return direction, "linear" if share == 0.1 else "superlinear"
        search = residual + (size / previous) ** 2 * search
    return proximal, "flat"
