"""Manifold proximal gradient, with adaptive steps and momentum."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import proximal_steps
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.retraction import as_one, retracted
from stiefel_spca.numerics.support import dense_multiplier
from stiefel_spca.numerics.warm_prox import WarmProx
from stiefel_spca.solvers.steps.held_weights import in_rounds

_MOST_FAILURES = 40  # rejected steps in a row, after which the method gives up
_MOST_RISES = 2  # steps in a row that may end above the least cost, before they are taken back
_REVIEW = 8  # steps between new estimates of the curvatures
_ROUGHEST = 0.3  # how far a step may end from the manifold, as a share of its length
_ALIKE = 1.5  # steps within this factor are made equal, which spares a broadcast
_AIM = 0.8  # the step t is adapted so that t times the measured curvature is this
_GROW = 1.2  # the most that a step lengthens at a time
_LONGEST = 1e3  # times the safe step, for which the majoriser guarantees descent
_LIGHTER = 0.6  # the share of the weight in the opening steps
_LIGHTER_STEPS = 10  # about as many as the later steps then save


def proximal(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """A proximal step on the tangent space, and back to the manifold.

    After Chen, Ma, So and Zhang (2020), with the restarted momentum of Huang and Wei (2022). The
    gradient is extrapolated along with the point, so a step takes one pass. Only points that lower
    the cost are yielded.
    """
    at = evaluate(point)
    yield from in_rounds(_Accelerated(evaluate, at).steps, evaluate, at)


def after_lighter_weight(evaluate: Evaluator, at: Evaluation) -> Evaluation:
    """The point after a few steps under a lower weight, if its true cost is lower; else `at`.

    The first steps at the full weight set most entries to zero at once, and few of those return.
    Under a lighter one the columns first sort out the variables that they share.
    """
    model = evaluate.model
    eased = None if model.exact is None else model.exact.lightened(_LIGHTER)
    if eased is None:
        return at
    lighter = evaluate.of(model.replaced(terms=[*model.smooth, eased]))
    start = lighter.complete(at.fit)
    taken = list(islice(_Accelerated(lighter, start).steps(lighter, start), _LIGHTER_STEPS))
    reached = model.complete(taken[-1][0].fit) if taken else at
    return evaluate.recall(reached if reached.cost < at.cost else at)


class _Accelerated:
    """The momentum and the step length. They carry over from one majoriser to the next."""

    def __init__(self, evaluate: Evaluator, at: Evaluation) -> None:
        self.field = evaluate.field
        term = evaluate.model.exact
        self.safe, self.stiffness = _safe_steps(evaluate.model, at)
        self.prox = None
        if term is not None:
            self.prox = WarmProx(term, at.point, at.gradient, self.safe, evaluate.check_time)
        self.length = 1.0  # of a step, over the safe one
        self.size = 1.0  # of the last step
        self.streak = 0  # of steps that have kept their direction
        self.travel = self.change = np.zeros_like(at.point)  # of the point and of the gradient
        self.promising = evaluate.tol  # the error at which a point is worth judging

    def steps(self, evaluate: Evaluator, at: Evaluation) -> Iterator[tuple[Evaluation, float]]:
        """Each point that lowers the cost, and its step in the units of the stationarity."""
        model = evaluate.model
        best = at
        rounding = model.rounding(at)
        rises = failures = taken = 0
        while failures < _MOST_FAILURES:
            momentum = self.streak / (self.streak + 2)
            centre = at.point + momentum * self.travel
            gradient = at.gradient + momentum * self.change
            steps = self.length * self.safe
            target, multiplier = self._step(centre, gradient, steps, momentum, failures + rises)
            trial = evaluate(retracted(self.field, target, steps))

            rises = 0 if trial.cost <= best.cost + rounding else rises + 1
            allowed = _MOST_RISES if self.streak and np.isfinite(trial.cost) else 0
            if rises > allowed:
                # Return to the best point and drop the momentum, or halve the step if it had none.
                if not self.streak:
                    self.length /= 2
                at = best
                self.streak = 0
                rises = 0
                failures += 1
                continue

            move = trial.point - centre
            self.travel = trial.point - at.point
            self.change = trial.gradient - at.gradient
            self._adapt(move, trial.gradient - gradient - move @ multiplier, steps)
            at = trial
            taken += 1
            if not rises:
                best = at
                failures = 0
                yield self._shown(best, multiplier)
            if not self.size:
                return
            if taken % _REVIEW == 0 or self.size > 0.5:
                self.safe, self.stiffness = _safe_steps(model, at)
                rounding = model.rounding(at)
                if self.prox is not None:
                    self.prox.renew(self.safe)

    def _step(
        self, centre: Array, gradient: Array, steps: Array, momentum: float, setbacks: int
    ) -> tuple[Array, Array]:
        """The end of a step, just off the manifold, and its multiplier Λ."""
        if self.prox is None:
            return _smooth_step(self.field, centre, gradient, steps)
        # The retraction turns zeros into entries of the size of the step's error. Their penalty
        # must be less than what the step gains.
        accuracy = min(_ROUGHEST, self.stiffness * norm(self.travel) or 1.0) / 4**setbacks
        target = self.prox(centre, gradient, steps, momentum, accuracy, self.size)
        return target, self.prox.multiplier

    def _adapt(self, move: Array, response: Array, steps: Array) -> None:
        """Adapt the step length to the measured curvature, and restart a momentum that goes uphill.

        `response` is the change in the Lagrangian's gradient along `move`.
        """
        assumed = move * self.field.spread(1 / as_one(steps))
        share = inner(move, response) / (inner(move, assumed) or 1.0)
        factor = min(max(_AIM / max(share, 1e-3), 0.5), _GROW)
        self.length = min(self.length * factor, _LONGEST)
        self.size = norm(move)
        self.streak = 0 if inner(assumed, self.travel) < 0 else self.streak + 1

    def _shown(self, at: Evaluation, multiplier: Array) -> tuple[Evaluation, float]:
        """A point that may have converged comes with its subgradient, and is judged at once."""
        error = 2 * self.size / self.length / len(multiplier) ** 0.5
        if self.prox is None or error >= self.promising:
            return at, error
        self.promising = error / 2
        return replace(at, dual=at.point @ multiplier - at.gradient), error


def _safe_steps(model: Model, at: Evaluation) -> tuple[Array, float]:
    """The steps for which the majoriser guarantees descent, made equal if they are nearly so.

    The second result is the least ratio of a column's whole curvature to that of its penalty.
    """
    steps, _, penalty = proximal_steps(model, at, model.exact)
    stiffness = 1 / max(float((steps * penalty).max()), 1e-300)
    if steps.max() < _ALIKE * steps.min():
        return np.full_like(steps, steps.min()), stiffness
    return steps, stiffness


def _smooth_step(field: Field, centre: Array, gradient: Array, steps: Array) -> tuple[Array, Array]:
    """The end of a step without an exact penalty, and its multiplier Λ."""
    multiplier = dense_multiplier(field, centre, gradient, steps)
    centre = centre @ (1.5 * np.eye(len(multiplier)) - dagger(centre) @ centre / 2)
    return centre - (gradient - centre @ multiplier) * field.spread(steps), multiplier
