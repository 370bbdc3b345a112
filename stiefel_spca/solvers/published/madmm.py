"""The manifold alternating direction method of multipliers (Kovnatsky et al., 2016)."""

import math
from collections.abc import Iterator

from stiefel_spca.algebra import Array, inner, norm, tangent_part
from stiefel_spca.checks import number, whole_number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.solvers.published.problem_scales import scales


def madmm(
    evaluate: Evaluator, point: Array, rho: float | None = None, inner_steps: int = 3
) -> Iterator[Evaluation]:
    """Lower f(U) + ρ‖AU − Z + M/ρ‖²/2; then Z ← prox(AU + M/ρ) and M ← M + ρ(AU − Z).

    U takes `inner_steps` steps of Riemannian conjugate gradients, with Polak and Ribière's β. ρ is
    fixed, by default as for RADMM.
    """
    model = evaluate.model
    known = scales(model)
    rho = known.rho if rho is None else number(rho, "rho")
    inner_steps = whole_number(inner_steps, "inner_steps")
    at = evaluate(point)
    length = 1 / (known.lipschitz + rho * known.gain)
    sparse = at.image  # Z
    scaled = 0 * at.image  # M/ρ
    while True:
        target = sparse - scaled
        apart = at.image - target
        direction = earlier = 0 * point
        for _ in range(inner_steps):
            gradient = tangent_part(at.point, at.gradient + rho * model.adjoint(apart))
            beta = max(inner(gradient, gradient - earlier), 0) / (norm(earlier) ** 2 or 1.0)
            earlier = gradient
            direction = beta * tangent_part(at.point, direction) - gradient
            if not inner(gradient, direction) < 0:
                direction = -gradient
            value = at.smooth_cost + rho / 2 * norm(apart) ** 2
            slope = inner(gradient, direction)
            while True:
                trial = evaluate(evaluate.field.polar(at.point + length * direction))
                apart = trial.image - target
                rise = trial.smooth_cost + rho / 2 * norm(apart) ** 2 - value
                if abs(rise) <= 1e-14 * abs(value) + model.rounding(at) or not slope:
                    break
                # The next trial is the minimum of the parabola through both values.
                gain = rise / (length * slope)
                length /= 4 if math.isnan(gain) else min(max(2 * (1 - gain), 0.5), 4)
                if gain >= 1e-4:  # Armijo's condition
                    break
            at = trial
        shifted = at.image + scaled
        sparse = known.term.prox(shifted, 1 / rho)
        scaled = shifted - sparse
        yield at
