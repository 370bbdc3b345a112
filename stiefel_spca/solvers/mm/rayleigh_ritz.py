"""A reweighted fit without a penalty: its quadratic majoriser is an eigenvalue problem.

Each step solves that exactly through a Gram matrix, or over a small subspace as in LOBPCG (Knyazev,
2001), whichever costs less.
"""

from collections.abc import Iterator

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data.axes import gram_in_products, is_wide
from stiefel_spca.devices import side_by_side, to_host
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.lanczos import orthonormal_extension
from stiefel_spca.solvers.steps.quasi_newton import quasi_newton
from stiefel_spca.solvers.steps.reweighting import discounted_share, gram_steps

_MOST_STEPS = 150  # scores are only ever recombined, so their rounding errors add up
_QUICK_STEPS = 3  # a run that needs more has eigenvalues close behind the k-th
_FEWEST_STEPS = 5  # Rayleigh–Ritz seldom needs fewer, so a Gram matrix that costs less is taken
_REWEIGHTINGS = 20  # the further Gram matrices that a run needs if every weight changes
_IN_SINGLE = 3e-7  # the relative gradient that single precision can reach
_CHECKED = 30  # the fall in the gradient between two passes in double precision


def gram_is_cheap(model: Model) -> bool:
    """Whether `gram_steps` cost less than the shortest run of Rayleigh–Ritz steps."""
    return _gram_cost(model) <= _FEWEST_STEPS


def ritz_steps_pay(model: Model) -> bool:
    """Whether the products with the data outweigh the small algebra of a Rayleigh–Ritz step."""
    table = required(model.fit, Reweighted).table
    least, most = tuning.SINGLE_NUMBERS
    is_thin = min(table.n, table.p) >= 8 * model.k
    return is_thin and least <= table.stored_numbers <= most and table.is_local


def dense_steps(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """The cheaper kind of step, and then L-BFGS, which can finish any run."""
    model = evaluate.model
    at = evaluate(point)
    weights = required(model.fit, Reweighted).sample_weights(at.fit)
    whole_cost = _with_reweighting(_gram_cost(model), weights)
    by_gram = gram_is_cheap(model) or whole_cost <= 2 * _FEWEST_STEPS
    for reached in gram_steps(evaluate, point) if by_gram else _ritz_steps(evaluate, at):
        point = reached.point
        yield reached
    yield from quasi_newton(evaluate, point)


def _ritz_steps(evaluate: Evaluator, at: Evaluation) -> Iterator[Evaluation]:
    """Rayleigh–Ritz steps, first in single precision; `gram_steps` if they converge slowly."""
    model = evaluate.model
    fit = required(model.fit, Reweighted)
    budget = _gram_cost(model)
    for table in dict.fromkeys([fit.table.in_single(), fit.table]):
        is_single = table is not fit.table
        floor = _IN_SINGLE if is_single else 1000 * table.precision
        errors = []
        shown = np.inf  # the error of the last point that was yielded or checked
        for value, error in rayleigh_ritz(fit.on_parts()(table) if is_single else fit, at.fit):
            evaluate.check_time()
            errors.append(error)
            is_slow = _crawls(errors, budget, fit.sample_weights(value))
            stalls = error < 1e-4 and len(errors) > 6 and error > min(errors[:-5])
            is_last = is_slow or stalls or error < floor
            must_check = is_last or error <= evaluate.tol
            if not is_single:
                at = evaluate.complete(value)
                yield at
            elif _shows_in_single(model, value, error) and not must_check:
                yield model.complete(value._replace(state=None))
                shown = error
            elif must_check or error < shown / _CHECKED:
                trial = evaluate(model.field.polar(value.point))
                if evaluate.rise(at, trial) <= 0:
                    at = trial
                    yield at
                shown = error
            if is_slow:
                yield from gram_steps(evaluate, at.point)
                return
            if is_last:
                break


def rayleigh_ritz(fit: Reweighted, at: FitValue) -> Iterator[tuple[FitValue, float]]:
    """Maximise tr(VᴴM(U)V) over V in span[U, gradient, previous step]; with each relative gradient.

    That span holds the plain step, so the cost falls at least as far. The scores of its basis are
    kept, which leaves two products with the data per step: X·gradient and Xᴴ·(weighted scores).
    In a slow run the span also keeps the next k Ritz vectors, which widens the effective eigengap.
    """
    table, field = fit.table, fit.table.field
    k = at.point.shape[1] // field.multiplicity
    shares = table.weights / table.n

    def scores_of(matrix: Array) -> Array:
        project = table.projector(matrix)
        return table.collect(lambda block: project(block).scores)

    def gradient_of(at: FitValue) -> tuple[Array, Array]:
        gradient = at.majoriser - at.point @ (dagger(at.point) @ at.majoriser)
        variances = np.abs(field.dots(at.point, at.majoriser))
        return gradient, field.lengths(gradient) / (variances + 1e-300)

    basis = at.point
    scores = scores_of(at.point)
    gradient = gradient_of(at)[0]
    for step in range(_MOST_STEPS):
        fresh = orthonormal_extension(field, basis, gradient)
        if fresh.shape[1] == 0:
            return
        basis = field.join([basis, fresh])
        scores = side_by_side(scores, scores_of(fresh))
        size = basis.shape[1] // field.multiplicity
        weighted = table.xp.sqrt(shares * fit.sample_weights(at))[:, None] * scores
        gram = field.fold(np.array(to_host(weighted.T @ weighted))) / field.multiplicity
        # The entries that vanish at the solution come from R, which has them to more digits.
        own = field.indices(np.arange(k), size)
        known = dagger(basis) @ at.majoriser
        gram[:, own] = known
        gram[own] = dagger(known)
        kept = field.principal(gram, k if step < _QUICK_STEPS else min(2 * k, size))[1]
        move = field.columns(kept, np.arange(k)) * field.spread(np.arange(size)[:, None] >= k)
        turn = field.join([kept, orthonormal_extension(field, kept, move)])
        basis = field.structured(basis @ turn)
        scores = scores @ table.placed(field.embed(turn))
        point = np.ascontiguousarray(field.columns(basis, np.arange(k)))
        at = fit.from_scores(point, scores[:, : k * field.beta])
        gradient, errors = gradient_of(at)
        yield at, float(np.sqrt(np.mean(errors**2)))
        # Components that have settled add nothing to the span.
        gradient = field.columns(gradient, np.flatnonzero(errors >= 0.02 * errors.max()))


def _gram_cost(model: Model) -> float:
    """The cost of `gram_steps`, in Rayleigh–Ritz steps. It is less if M can be updated in place."""
    fit = required(model.fit, Reweighted)
    if not fit.table.is_local:
        return np.inf
    is_corrected = fit.keeps_weights and not is_wide(fit.table, model.k)
    return gram_in_products(fit.table, model.k) * (0.9 if is_corrected else 2.5)


def _crawls(errors: list[float], budget: float, weights: Array) -> bool:
    """Whether the steps that are left, at their recent pace, cost more than `gram_steps` would."""
    if len(errors) <= 3 + budget / 10 or not errors[-1]:  # a short plateau is no evidence
        return False
    pace = max(np.log(errors[-4] / errors[-1]) / 3, 1e-3)
    return bool(np.log(errors[-1] / _IN_SINGLE) / pace > _with_reweighting(budget, weights))


def _with_reweighting(cost: float, weights: Array) -> float:
    """The weights of discounted rows keep changing, and each change corrects the Gram matrix."""
    return cost * (1 + _REWEIGHTINGS * discounted_share(weights))


def _shows_in_single(model: Model, value: FitValue, error: float) -> bool:
    """Whether what the cost has yet to gain is well above its rounding in single precision."""
    variances = np.abs(model.field.dots(value.point, value.majoriser))
    return bool(error**2 * variances.min() > _IN_SINGLE / 3 * variances.max())
