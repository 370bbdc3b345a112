"""The manifold alternating direction method of multipliers (Kovnatsky et al., 2016)."""

from collections.abc import Iterator

from stiefel_spca.algebra import Array, inner, norm, tangent_part
from stiefel_spca.checks import number, whole_number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.solvers.published.scales import scales


def madmm(
    evaluate: Evaluator, point: Array, rho: float | None = None, inner_steps: int = 3
) -> Iterator[Evaluation]:
    """Lower f(U) + ρ‖AU − Z + M/ρ‖²/2; then Z ← prox(AU + M/ρ) and M ← M + ρ(AU − Z).

    U takes `inner_steps` steps of Riemannian conjugate gradients, with Polak and Ribière's β. ρ is
    fixed, by default as for RADMM.
    """
    model, known = evaluate.model, scales(evaluate.model)
    rho = known.rho if rho is None else number(rho, "rho")
    inner_steps = whole_number(inner_steps, "inner_steps")
    at, length = evaluate(point), 1 / (known.lipschitz + rho * known.gain)
    sparse, scaled = at.image, 0 * at.image  # Z and M/ρ
    while True:
        target, direction, earlier = sparse - scaled, 0 * point, 0 * point
        apart = at.image - target
        for _ in range(inner_steps):
            gradient = tangent_part(at.point, at.gradient + rho * model.adjoint(apart))
            beta = max(inner(gradient, gradient - earlier), 0) / (norm(earlier) ** 2 or 1.0)
            direction, earlier = beta * tangent_part(at.point, direction) - gradient, gradient
            direction = direction if inner(gradient, direction) < 0 else -gradient
            value, slope = at.smooth_cost + rho / 2 * norm(apart) ** 2, inner(gradient, direction)
            while True:
                trial = evaluate(evaluate.field.polar(at.point + length * direction))
                apart = trial.image - target
                rise = trial.smooth_cost + rho / 2 * norm(apart) ** 2 - value
                if abs(rise) <= 1e-14 * abs(value) + model.rounding(at) or not slope:
                    break
                # The next trial is the minimum of the parabola through both values.
                gain = rise / (length * slope)
                length /= min(max(2 * (1 - gain), 0.5), 4) if gain == gain else 4
                if gain >= 1e-4:
                    break
            at = trial
        sparse = known.term.prox(shifted := at.image + scaled, 1 / rho)
        scaled = shifted - sparse
        yield at
