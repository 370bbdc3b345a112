"""Manifold proximal gradient, with adaptive steps and momentum."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import proximal_steps
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.retraction import as_one, retracted
from stiefel_spca.numerics.support import dense_multiplier
from stiefel_spca.numerics.warm_prox import WarmProx
from stiefel_spca.solvers.steps.held_weights import in_rounds

_MOST_FAILURES = 40
_MOST_RISES = 2  # steps in a row that may end above the least cost, before they are taken back
_REVIEW = 8  # steps between new estimates of the curvatures
_ROUGHEST = 0.3  # how far a step may end from the manifold, as a share of its length
_ALIKE = 1.5
_AIM, _GROW = 0.8, 1.2
_LONGEST = 1e3  # times the step that the majoriser vouches for


def proximal(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """A proximal step on the tangent space, and back to the manifold.

    After Chen, Ma, So and Zhang (2020), with the restarted momentum of Huang and Wei (2022). The
    gradient is extrapolated along with the point, so a step takes one pass. Only points that lower
    the cost are yielded.
    """
    yield from in_rounds(_accelerated, evaluate, evaluate(point))


def _accelerated(evaluate: Evaluator, start: Evaluation) -> Iterator[tuple[Evaluation, float]]:
    """Each point that lowers the cost, and the step's length in the units of the stationarity."""
    field, model, term = evaluate.field, evaluate.model, evaluate.model.exact
    best = current = previous = start
    point = start.point
    safe, stiffness = _safe_steps(model, current)
    rounding, promising = model.rounding(current), evaluate.tol
    prox = (
        None if term is None else WarmProx(term, point, current.gradient, safe, evaluate.check_time)
    )
    travel, size, length = 0 * point, 1.0, 1.0
    streak = rises = failures = taken = 0
    while failures < _MOST_FAILURES:
        momentum, steps = streak / (streak + 2), length * safe
        centre = current.point + momentum * travel
        gradient = current.gradient + momentum * (current.gradient - previous.gradient)
        if prox is None:
            target, multiplier = _smooth_step(field, centre, gradient, steps)
        else:
            # The retraction fills zeros in by the error, which must cost less than the step gains.
            accuracy = min(_ROUGHEST, stiffness * norm(travel) or 1.0) / 4 ** (failures + rises)
            target = prox(centre, gradient, steps, momentum, accuracy, size)
            multiplier = prox.multiplier
        trial = evaluate(retracted(field, target, steps))
        rises = 0 if trial.cost <= best.cost + rounding else rises + 1
        if rises > (_MOST_RISES if streak and np.isfinite(trial.cost) else 0):
            length /= 1 if streak else 2
            current, streak, rises, failures = best, 0, 0, failures + 1
            continue
        # The Lagrangian's curvature along the step, as a share of the 1/t that was assumed.
        move, travel = trial.point - centre, trial.point - current.point
        force = move * field.spread(1 / as_one(steps))
        bend = inner(move, trial.gradient - gradient - move @ multiplier)
        share = bend / (inner(move, force) or 1.0)
        length = min(length * min(max(_AIM / max(share, 1e-3), 0.5), _GROW), _LONGEST)
        previous, current, size, taken = current, trial, norm(move), taken + 1
        streak = 0 if inner(force, travel) < 0 else streak + 1
        if not rises:
            best, failures = current, 0
            error = 2 * size / length / len(multiplier) ** 0.5
            if term is not None and error < promising:
                # A point that comes with its subgradient is judged at once, and sooner.
                promising = error / 2
                yield replace(best, dual=best.point @ multiplier - best.gradient), error
            else:
                yield best, error
        if not size:
            return
        if taken % _REVIEW == 0 or size > 0.5:
            safe, stiffness = _safe_steps(model, current)
            rounding = model.rounding(current)
            if prox is not None:
                prox.renew(safe)


def _safe_steps(model: Model, at: Evaluation) -> tuple[Array, float]:
    """The steps that the majoriser vouches for, made equal if they are nearly so.

    Then comes the least ratio of a column's whole curvature to that of its penalty.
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
