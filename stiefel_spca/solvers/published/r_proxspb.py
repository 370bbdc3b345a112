"""The Riemannian proximal SpiderBoost method (Wang, Ma and Xue, 2022)."""

from collections.abc import Iterator

import numpy as np

from stiefel_spca.algebra import Array, tangent_part
from stiefel_spca.checks import number, whole_number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.solvers.published.manpg import Direction
from stiefel_spca.solvers.published.minibatch import Minibatches


def r_proxspb(
    evaluate: Evaluator,
    point: Array,
    rng: np.random.Generator,
    batch_size: int | None = None,
    period: int | None = None,
    step: float | None = None,
    eta: float = 1.0,
) -> Iterator[Array]:
    """R-ProxSPB: the steps of R-ProxSGD with a fixed η, along an estimate of reduced variance.

    Every q = `period` steps, by default n / `batch_size`, V is the full Riemannian gradient.
    In between, for a new batch S and the transport Γ that projects on the new tangent space,

        V_t = grad f_S(U_t) − Γ(grad f_S(U_{t−1}) − V_{t−1}).
    """
    batches = Minibatches(evaluate.model, rng, batch_size)
    period = round(batches.n / batches.size) if period is None else whole_number(period, "period")
    gamma = batches.step(step, point)
    eta = number(eta, "eta")
    direction = Direction(evaluate)
    while True:
        estimate = evaluate(point).riemannian_gradient
        for t in range(1, period + 1):
            previous = point
            zeta = direction.along(point, estimate, gamma)
            point = evaluate.field.polar(point + eta * zeta)
            yield point
            if t < period:
                batch = batches.draw()
                error = batch.evaluate(previous).riemannian_gradient - estimate
                estimate = batch.evaluate(point).riemannian_gradient - tangent_part(point, error)
