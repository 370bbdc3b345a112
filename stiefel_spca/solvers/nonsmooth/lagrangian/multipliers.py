"""The updates of the multiplier Y and of σ, in three stages."""

from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.numerics.lbfgs import Memory, lbfgs
from stiefel_spca.solvers.nonsmooth.lagrangian.composite import composite_lagrangian
from stiefel_spca.solvers.nonsmooth.lagrangian.envelope import Envelope, Pair
from stiefel_spca.solvers.nonsmooth.lagrangian.moreau import towards_zeros
from stiefel_spca.solvers.nonsmooth.lagrangian.preconditioners import Preconditioners
from stiefel_spca.solvers.nonsmooth.lagrangian.semismooth import Newton
from stiefel_spca.solvers.nonsmooth.proximal import proximal

_FIRST_SIGMA = 6  # times the bend; with less, the updates of Y go round in circles
_LAST_SIGMA = 30  # times the fit's curvature; with more, Newton's steps trip over the corners
_EARLY_UPDATES, _EARLY_GROWTH, _SETTLED = 50, 1.25, 2e-4
_MEMORY, _FEWEST_STEPS = 5, 3
_LATE_GROWTH, _PATIENCE = 1.5, 6


def augmented_lagrangian(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """Lower the `Envelope` in U, then Y ← Y + σ(U − Z) (after Zhou, Bao, Ding and Zhu, 2023).

    L-BFGS steps under a small σ find the support, and semismooth Newton steps finish on it. Where
    columns barely overlap Y only creeps, so proximal steps, which solve for it, have the last word.
    """
    if evaluate.model.mapped is not None:
        return composite_lagrangian(evaluate, point)
    return stages(evaluate, point, _FIRST_SIGMA)


def stages(evaluate: Evaluator, point: Array, sigma: float) -> Iterator[Evaluation]:
    """The method without a map, from a σ of so many times the penalty's curvature."""
    at = evaluate(point)
    metric = Preconditioners(evaluate.model, at)
    envelope = Envelope(evaluate, metric, 0 * point, sigma * metric.bend)
    envelope, at = yield from _by_lbfgs(envelope, at)
    if evaluate.model.k <= tuning.FEW_COLUMNS:
        at = yield from _by_newton(envelope, at)
    else:  # each of Newton's steps would factorise a system of k²/2 unknowns
        earlier = envelope.shift * envelope.spread, float(envelope.sigma.mean())
        at = yield from towards_zeros(evaluate, at, earlier)
    yield from proximal(evaluate, at.point)


def _by_lbfgs(
    envelope: Envelope, at: Evaluation
) -> Generator[Evaluation, None, tuple[Envelope, Evaluation]]:
    """A few L-BFGS steps for each Y, until U is near Z."""
    memory = Memory(_MEMORY, rescale=False)
    for _ in range(_EARLY_UPDATES):
        pair = envelope.pair(at)
        for taken, pair in enumerate(islice(lbfgs(envelope, pair, memory), 30), 1):  # noqa: B020
            yield (at := pair.at)
            if taken >= _FEWEST_STEPS and _is_solved(envelope, pair, 1.0):
                break
        envelope = envelope.updated(pair, _EARLY_GROWTH)
        if norm(at.point - pair.sparse) < _SETTLED * norm(at.point):
            break
    return envelope, at


def _by_newton(envelope: Envelope, at: Evaluation) -> Generator[Evaluation, None, Evaluation]:
    """Newton's steps for each Y, while they lower the cost or ‖U − Z‖; returns the best point."""
    metric, newton, best = envelope.metric, Newton(), at
    idle, previous, least = 0, np.inf, np.inf
    while idle < _PATIENCE:
        pair, solved = envelope.pair(at), True
        for pair in islice(newton.steps(envelope, pair), 10):  # noqa: B020
            yield (at := pair.at)
            if solved := _is_solved(envelope, pair, 0.5):
                break
        apart = at.point - pair.sparse
        residual, noise = norm(apart), 0.1 * envelope.field.lengths(apart) @ metric.bend
        can_grow = (envelope.sigma < _LAST_SIGMA * (metric.fit + metric.bend)).all()
        grows = can_grow and solved and residual > 0.3 * previous
        gained = at.cost < best.cost - noise - envelope.model.rounding(at) or residual < least / 2
        idle = 0 if grows or gained else idle + 1
        least = residual if residual < least / 2 else least
        best, previous = at if at.cost < best.cost else best, residual
        envelope = envelope.updated(pair, _LATE_GROWTH if grows else 1.0)
        if residual < 1e-14:
            break
    return best


def _is_solved(envelope: Envelope, pair: Pair, share: float) -> bool:
    """Whether the gradient is below this share of the change that is due in Y."""
    return norm(pair.gradient / envelope.spread) < share * norm(pair.at.point - pair.sparse)
