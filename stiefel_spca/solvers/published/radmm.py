"""The Riemannian alternating direction method of multipliers (Li, Ma and Srivastava, 2022)."""

from collections.abc import Iterator

import numpy as np

from stiefel_spca.algebra import Array, tangent_part
from stiefel_spca.checks import number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.solvers.published.problem_scales import scales


def radmm(
    evaluate: Evaluator,
    point: Array,
    rho: float | None = None,
    eta: float | None = None,
    gamma: float | None = None,
) -> Iterator[Evaluation]:
    """One gradient step in U, then an exact one in Z ≈ AU under the penalty's Moreau envelope.

    By default ρ = L without a map, η = 1/(L + ρ‖A‖²) and γ = 10⁻⁸/ρ. On sparse PCA the paper takes
    100, 0.01 and 10⁻⁸.
    """
    model = evaluate.model
    known = scales(model)
    rho = known.rho if rho is None else number(rho, "rho")
    eta = 1 / (known.lipschitz + rho * known.gain) if eta is None else number(eta, "eta")
    gamma = 1e-8 / rho if gamma is None else number(gamma, "gamma")
    at = evaluate(point)
    copy = at.image  # Z
    scaled = np.zeros_like(at.image)  # Λ/ρ
    while True:
        gradient = at.gradient + rho * model.adjoint(scaled + at.image - copy)
        at = evaluate(evaluate.field.polar(at.point - eta * tangent_part(at.point, gradient)))
        shifted = at.image + scaled
        scaled = (shifted - known.term.prox(shifted, 1 / rho + gamma)) / (1 + rho * gamma)
        copy = shifted - scaled
        yield at
