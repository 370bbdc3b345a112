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

# The L-BFGS stage.
_FIRST_SIGMA = 6  # times the penalty's curvature; with a smaller σ the updates of Y cycle
_EARLY_UPDATES = 50  # the most updates of Y
_EARLY_GROWTH = 1.25  # of σ at each update
_FEWEST_STEPS, _MOST_STEPS = 3, 30  # for each Y
_MEMORY = 5
_SETTLED = 2e-4  # the stage ends once ‖U − Z‖ is below this share of ‖U‖

# The Newton stage.
_LAST_SIGMA = 30  # times the fit's curvature; with a larger σ, kinks cut Newton's steps short
_LATE_GROWTH = 1.5  # of σ, when ‖U − Z‖ falls slowly
_NEWTON_STEPS = 10  # the most for each Y
_PATIENCE = 6  # updates of Y in a row without progress


def augmented_lagrangian(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """Lower the `Envelope` in U, then Y ← Y + σ(U − Z) (after Zhou, Bao, Ding and Zhu, 2023).

    L-BFGS steps under a small σ find the support, and semismooth Newton steps finish on it. Y
    converges slowly where columns barely overlap, so proximal steps, which solve for it, come last.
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
        steps = islice(lbfgs(envelope, pair, memory), _MOST_STEPS)
        for taken, pair in enumerate(steps, 1):
            at = pair.at
            yield at
            if taken >= _FEWEST_STEPS and _is_solved(envelope, pair, 1.0):
                break
        envelope = envelope.updated(pair, _EARLY_GROWTH)
        if norm(at.point - pair.sparse) < _SETTLED * norm(at.point):
            break
    return envelope, at


def _by_newton(envelope: Envelope, at: Evaluation) -> Generator[Evaluation, None, Evaluation]:
    """Newton's steps for each Y, while they lower the cost or ‖U − Z‖; returns the best point."""
    metric = envelope.metric
    newton = Newton()
    best = at
    idle = 0
    previous = least = np.inf  # ‖U − Z‖ for the previous Y, and when it last halved
    while idle < _PATIENCE:
        pair = envelope.pair(at)
        solved = True
        steps = islice(newton.steps(envelope, pair), _NEWTON_STEPS)
        for pair in steps:
            at = pair.at
            yield at
            solved = _is_solved(envelope, pair, 0.5)
            if solved:
                break
        apart = at.point - pair.sparse
        residual = norm(apart)
        # The cost at U is uncertain by about the penalty on U − Z.
        noise = 0.1 * envelope.field.lengths(apart) @ metric.bend
        can_grow = (envelope.sigma < _LAST_SIGMA * (metric.fit + metric.bend)).all()
        grows = can_grow and solved and residual > 0.3 * previous
        gained = at.cost < best.cost - noise - envelope.model.rounding(at) or residual < least / 2
        idle = 0 if grows or gained else idle + 1
        if residual < least / 2:
            least = residual
        if at.cost < best.cost:
            best = at
        previous = residual
        envelope = envelope.updated(pair, _LATE_GROWTH if grows else 1.0)
        if residual < 1e-14:
            break
    return best


def _is_solved(envelope: Envelope, pair: Pair, share: float) -> bool:
    """Whether the gradient is below this share of the next update of Y."""
    return norm(pair.gradient / envelope.spread) < share * norm(pair.at.point - pair.sparse)
