"""The Riemannian stochastic proximal gradient method (Wang, Ma and Xue, 2022)."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.solvers.published.manpg import Direction
from stiefel_spca.solvers.published.minibatch import Minibatches


def r_proxsgd(
    evaluate: Evaluator,
    point: Array,
    rng: np.random.Generator,
    batch_size: int | None = None,
    step: float | None = None,
    eta: float = 1.0,
    power: float = 0.5,
) -> Iterator[Array]:
    """R-ProxSGD: ManPG's direction for the gradient of a minibatch, and no line search.

    In iteration t = 1, 2, …, with γ = `step` and η_t = `eta` · t^(−`power`):

        V = ∇f_S(U) for a new batch S,
        ζ = argmin ⟨V, ζ⟩ + ‖ζ‖²/2γ + penalty(U + ζ) over the tangent space,
        U ← polar(U + η_t ζ).
    """
    batches = Minibatches(evaluate.model, rng, batch_size)
    gamma = batches.step(step, point)
    eta = number(eta, "eta")
    power = number(power, "power", zero=True)
    direction = Direction(evaluate)
    for t in count(1):
        estimate = batches.draw().evaluate(point).gradient
        zeta = direction.along(point, estimate, gamma)
        point = evaluate.field.polar(point + eta * t**-power * zeta)
        yield point
