"""The augmented Lagrangian method for a penalty h(AU), with the split AU = Z."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeVar

import numpy as np

from stiefel_spca.algebra import Array, norm, tangent_part
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.models.duality import Certificate, mapped_stationarity
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.quadratic import ZeroFit
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.penalties import L21
from stiefel_spca.models.penalties.mapped import Mapped
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients
from stiefel_spca.numerics.lbfgs import Memory, armijo, lbfgs
from stiefel_spca.numerics.weighted_tangent import Map
from stiefel_spca.solvers.nonsmooth.lagrangian.huber import HuberEnvelope, Trial
from stiefel_spca.solvers.nonsmooth.lagrangian.semismooth import smooth_hessian
from stiefel_spca.solvers.nonsmooth.lagrangian.sparse_map import sparse_lagrangian

T = TypeVar("T")

_GROWTH = 3  # of σ
_QUASI_NEWTON_ROUNDS = 6  # values of Y that get L-BFGS steps, before Newton's method takes over
_QUASI_NEWTON_STEPS = 50  # for each Y
_NEWTON_STEPS = 6  # for each Y
# The opening gradient steps, as shares of ‖U‖: the first, the last, and their rate of decay.
_LONGEST = 2.0
_SHORTEST = 0.2
_DECAY = 0.8
_SOLVED = 1e-7  # the stationarity that a multiplier is sought for
_PATIENCE = 60  # values of Y in a row that do not halve the residuals


def composite_lagrangian(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """The iterates of the variant that suits the map."""
    assert evaluate.model.mapped is not None
    if evaluate.model.mapped.map.is_sparse:
        return sparse_lagrangian(evaluate, point)
    return _dense_lagrangian(evaluate, point)


def _dense_lagrangian(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """L-BFGS steps under a small σ find the zeros of AU, and Newton's steps finish.

    Where the zeros settle early, least squares on them makes them exact first.
    """
    at = evaluate(point)
    envelope = HuberEnvelope(evaluate, at)
    first_stage = 0
    span = _best_span(evaluate, at)
    if span is not None:
        yield span
        span = yield from _best_basis(evaluate, span)
        at = span
        first_stage = 3  # a small σ would lose the zeros that this point already has
        envelope.sigma *= _GROWTH**first_stage
    trial = envelope.trial(at)
    newton = _Newton(envelope)
    exact = span  # a point at which AU has exact zeros, once one has been found
    least = np.inf  # the residuals when they last halved
    idle = 0
    for stage in count(first_stage):
        is_early = stage < _QUASI_NEWTON_ROUNDS and exact is span
        if is_early:
            trial = yield from _quasi_newton(envelope, trial, first=stage == 0)
        else:
            trial = newton.steps(trial)
            yield replace(trial.at, dual=envelope.sigma * trial.scaled)
        if exact is None:
            exact = yield from _on_settled_zeros(envelope, trial.at)
            if exact is not None:
                _, multiplier = Certificate(evaluate.model, exact).search(_SOLVED, [1e-11])
                yield replace(exact, dual=multiplier)

        primal, dual = envelope.primal(trial), envelope.dual(trial)
        if primal + dual < least / 2:
            least = primal + dual
            idle = 0
        else:
            idle += 1
        if idle >= _PATIENCE:
            return
        # σ grows once the gradient is small beside ‖AU − Z‖. Every eighth idle round the test is
        # far looser, in case Y is cycling. σ magnifies the rounding of AU, which sets its limit.
        noise = 1e-15 * envelope.sigma * envelope.gain / envelope.bend
        ratio = 100 if idle % 8 == 7 else 3
        grows = dual < max(primal * ratio, 10 * noise) and noise < 1e-6 and primal > 1e-15
        trial = envelope.update(trial, _GROWTH if grows or is_early else 1.0)


def _best_span(evaluate: Evaluator, at: Evaluation) -> Evaluation | None:
    """A better point at which whole rows of AU vanish, if the ℓ2,1 norm finds one quickly.

    That norm is the mean of ℓ1 over all bases of a span, and has far fewer local minima.
    """
    model = evaluate.model
    mapped = model.mapped
    assert mapped is not None
    rows = L21(1.0)._term(model.field, len(at.image) // model.field.multiplicity, model.k)
    of_span = model.replaced(terms=model.smooth).symmetry == Symmetry.ROTATION
    is_l1 = mapped.outer.rows_alike and model.symmetry == Symmetry.PERMUTATION
    if not (of_span and is_l1 and 1 < model.k < model.p):
        return None
    weight = (at.cost - at.smooth_cost) / (rows.value(at.image) or 1.0)
    terms = [*model.smooth, mapped._with(outer=rows._with(weight=weight))]
    averaged = Evaluator(model.replaced(terms=terms))
    start = averaged(at.point)
    envelope = HuberEnvelope(averaged, start)
    trial = envelope.trial(start)
    for stage in range(_QUASI_NEWTON_ROUNDS):
        evaluate.check_time()
        trial = _outcome(_quasi_newton(envelope, trial, first=stage == 0))
        exact = _outcome(_on_settled_zeros(envelope, trial.at))
        if exact is not None:
            better = evaluate(exact.point)
            return better if better.cost < at.cost else None
        trial = envelope.update(trial, _GROWTH)
    return None


def _best_basis(evaluate: Evaluator, at: Evaluation) -> Generator[Evaluation, None, Evaluation]:
    """The best basis UQ of the span of U, by the same method on the k×k unitary Q.

    The map of that small problem is AU without its zero rows.
    """
    model = evaluate.model
    field, k = model.field, model.k
    mapped = model.mapped
    assert mapped is not None
    vanish = np.asarray(mapped.zeros(at.image, 0.0).all(axis=1))
    if vanish.all():
        return at
    rows = in_memory(field.to_parts(at.image)[~vanish].reshape(-1, k * field.beta), field)
    term = Mapped(mapped.outer, None, rows)._term(field, k, k)
    turns = Evaluator(Model(ZeroFit(field, k, k), model.transform).replaced(terms=[term]))
    for turn in _dense_lagrangian(turns, field.axes(k, np.arange(k))):
        evaluate.check_time()
        if turn.dual is not None and mapped_stationarity(turns.model, turn, _SOLVED) <= _SOLVED:
            dual = 0 * at.image
            at = evaluate(field.structured(at.point @ turn.point))
            dual[field.indices(np.flatnonzero(~vanish), len(vanish))] = turn.dual
            free = field.spread(np.repeat(vanish[:, None], k, axis=1))
            yield replace(at, dual=Certificate(model, at).balanced(dual, free, _SOLVED)[1])
            break
    return at


def _outcome(steps: Generator[Evaluation, None, T]) -> T:
    """What a generator returns."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def _quasi_newton(
    envelope: HuberEnvelope, trial: Trial, first: bool
) -> Generator[Evaluation, None, Trial]:
    """L-BFGS steps until the gradient is a tenth of its peak.

    The peak is used because the gradient also starts small near a saddle point.
    """
    steps = _descent(envelope, trial, first)
    peak = envelope.dual(trial)
    for taken in range(_QUASI_NEWTON_STEPS):
        if taken % 10 == 0:
            rounded = envelope.outer.sizes(trial.shifted) <= envelope.radius / envelope.sigma
            weights = envelope.sigma * rounded
            envelope.inverse = envelope.diagonal_inverse(trial.at, weights, envelope.bend / 10)
        following = next(steps, None)
        if following is None:
            break
        trial = following
        yield trial.at
        dual = envelope.dual(trial)
        peak = max(peak, dual)
        if dual < peak / 10 or (not first and dual < envelope.primal(trial)):
            break
    return trial


def _descent(envelope: HuberEnvelope, trial: Trial, first: bool) -> Iterator[Trial]:
    """L-BFGS steps. The first are long, to cross flat regions, and need only beat the start."""
    begin = trial
    length = _LONGEST if first else 0.0
    while length > _SHORTEST:
        step = length * norm(trial.at.point) / (norm(trial.gradient) or 1.0)
        following = envelope.moved(trial, -step * trial.gradient)
        if following.value < begin.value:
            trial = following
            yield trial
            length *= _DECAY
        else:
            length *= 0.4
    yield from lbfgs(envelope, trial, Memory(8))


def _on_settled_zeros(
    envelope: HuberEnvelope, at: Evaluation
) -> Generator[Evaluation, None, Evaluation | None]:
    """Least squares on the zeros of AU, if they far outnumber the unknowns; None if that fails.

    Each round keeps only the entries below four times the set's mean size. True zeros make that
    level fall quickly. If the sizes are spread evenly, it doubles instead, and the attempt ends.
    """
    model = envelope.model
    field = envelope.field
    outer, linear = envelope.outer, envelope.map
    cost = at.cost
    sizes = outer.sizes(at.image)
    level = np.mean(envelope.radius) / envelope.sigma
    zeros = (sizes <= level).astype(float)
    narrowing = 1.0  # the level must fall by this factor

    def times(point: Array, mask: Array, vector: Array) -> Array:
        return tangent_part(point, linear.adjoint(mask * linear.times(vector)))

    while True:
        counts = np.einsum("ij->j", zeros)
        spread = 4 * np.max(np.einsum("ij,ij->j", sizes, zeros) / np.maximum(counts, 1))
        if counts.min() * np.min(outer.members()) < 2 * model.p or spread > narrowing * level:
            return None
        if spread <= 1e-14 * envelope.size / sizes.size**0.5:
            return at if at.cost <= cost + model.rounding(at) else None
        level = spread
        narrowing = 0.7
        zeros = (sizes <= level).astype(float)
        mask = field.spread(zeros)
        side = -tangent_part(at.point, linear.adjoint(mask * at.image))
        system = partial(times, at.point, mask)
        step = conjugate_gradients(system, side, np.copy, accuracy=0.06, most_steps=20)
        at = envelope.evaluate(field.polar(at.point + step))
        sizes = outer.sizes(at.image)
        if at.cost <= cost:
            yield at


class _Newton:
    """Damped Newton steps. The damping and the predicted Y carry over from one Y to the next."""

    def __init__(self, envelope: HuberEnvelope) -> None:
        self.envelope = envelope
        self.damping = 0.1
        self.lagged: Array | None = None

    def steps(self, trial: Trial) -> Trial:
        """Take a few steps, until the gradient is small beside the next update of Y."""
        envelope = self.envelope
        for _ in range(_NEWTON_STEPS):
            dual = envelope.sigma * trial.scaled
            lagged = dual if self.lagged is None else self.lagged
            penalty, weights = envelope.second_derivative(trial, lagged)
            step = self._direction(trial, penalty, weights)
            following = armijo(envelope, trial, trial.gradient, step, 20)
            if following is None:
                break
            length = norm(following.at.point - trial.at.point) / norm(step) or 1.0
            change = penalty(following.at.image - trial.at.image) / length
            trial = following
            self.lagged = envelope.outer.clipped(dual + change, 1.0)
            self.damping = self.damping / 4 if length > 0.7 else max(2 * self.damping, 1e-4)
            if envelope.dual(trial) < 3 * envelope.primal(trial):
                break
        return trial

    def _direction(self, trial: Trial, penalty: Map, weights: Array) -> Array:
        envelope = self.envelope
        at = trial.at
        linear = envelope.map
        fit = smooth_hessian(envelope.model, at)
        bend = max((at.cost - at.smooth_cost) / at.point.shape[1], 1e-4 * envelope.bend)

        def times(vector: Array) -> Array:
            envelope.evaluate.check_time()
            curved = fit(vector) + linear.adjoint(penalty(linear.times(vector)))
            curved = tangent_part(at.point, curved - vector @ trial.multiplier)
            return curved + self.damping * bend * vector

        guess = at, weights, (0.3 + self.damping) * bend
        inverse = envelope.direct_inverse(*guess) or envelope.diagonal_inverse(*guess)
        step = conjugate_gradients(times, -trial.gradient, inverse, accuracy=0.2, most_steps=200)
        # The step is zero if the first direction has negative curvature.
        return envelope.field.structured(step if step.any() else -inverse(trial.gradient))
