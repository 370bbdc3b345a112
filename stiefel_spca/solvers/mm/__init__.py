"""Accelerated majorisation-minimisation: the cost never rises."""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.data.axes import gram_in_products, is_wide
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.models.model import Evaluation, Model, point_of
from stiefel_spca.solvers.mm.alternation import alternation
from stiefel_spca.solvers.mm.quasi_newton import quasi_newton
from stiefel_spca.solvers.mm.rayleigh_ritz import rayleigh_ritz
from stiefel_spca.solvers.needs import WEIGHTS
from stiefel_spca.solvers.steps.reweighting import gram_steps
from stiefel_spca.solvers.steps.spans import best_basis, over_spans

_FEWEST_STEPS = 5  # Rayleigh–Ritz seldom needs fewer, so a Gram matrix that costs less is taken
_REWEIGHTINGS = 20  # further Gram matrices, were every row discounted
_IN_SINGLE = 3e-7  # the relative gradient that single precision can reach
_CHECKED = 30  # the fall in the gradient between two passes in double precision


class Approach(NamedTuple):
    """One kind of step. L-BFGS takes over from one that ends early, if the cost has a gradient."""

    name: str
    steps: Callable[[Evaluator, Array], Iterator[Array | Evaluation]]


def approach_of(model: Model) -> Approach:
    """The quickest steps that suit a model."""
    if not model.fit.differentiable:
        return Approach("alternation", alternation)
    if best_basis(model):
        return Approach("spans", lambda evaluate, point: over_spans(quasi_newton, evaluate, point))
    if WEIGHTS.is_met(model):
        # Steps on the tighter, quadratic majoriser, where they cost little more than a pass.
        table, k = required(model.fit, Reweighted).table, model.k
        if _gram_cost(model) <= _FEWEST_STEPS:
            return Approach("reweighting", gram_steps)
        least, most = tuning.SINGLE_NUMBERS
        if (
            min(table.n, table.p) >= 8 * k
            and least <= table.stored_numbers <= most
            and table.is_local
        ):
            return Approach("rayleigh-ritz", _subspace_steps)
    return Approach("l-bfgs", quasi_newton)


def mm(evaluate: Evaluator, point: Array) -> Generator[Array | Evaluation, None, str | None]:
    """The steps of `approach_of`, then ones that can finish any run."""
    name, steps = approach_of(evaluate.model)
    if name == "alternation":  # it may say why it stalled
        return (yield from alternation(evaluate, point))
    for reached in steps(evaluate, point):
        point = point_of(reached)
        yield reached
    if name in ("reweighting", "rayleigh-ritz"):
        yield from quasi_newton(evaluate, point)
    return None


def _gram_cost(model: Model) -> float:
    """That of `gram_steps`, in Rayleigh–Ritz steps. Its few steps may each cost a whole matrix."""
    fit = required(model.fit, Reweighted)
    is_corrected = fit.keeps_weights and not is_wide(fit.table, model.k)
    return (
        gram_in_products(fit.table, model.k) * (0.9 if is_corrected else 2.5)
        if fit.table.is_local
        else np.inf
    )


def _subspace_steps(evaluate: Evaluator, point: Array) -> Iterator[Array | Evaluation]:
    """Rayleigh–Ritz steps, in single precision while that lasts; or `gram_steps` if they crawl."""
    model, at = evaluate.model, evaluate(point)
    fit, budget = required(model.fit, Reweighted), _gram_cost(model)
    if _with_reweighting(budget, fit.sample_weights(at.fit)) <= 2 * _FEWEST_STEPS:
        yield from gram_steps(evaluate, point)
        return
    for table in dict.fromkeys([fit.table.in_single(), fit.table]):
        is_single, errors, shown = table is not fit.table, [], np.inf
        for value, error in rayleigh_ritz(fit.on_parts()(table) if is_single else fit, at.fit):
            evaluate.check_time()
            errors.append(error)
            is_slow = _crawls(errors, budget, fit.sample_weights(value))
            stalls = error < 1e-4 and len(errors) > 6 and error > min(errors[:-5])
            floor = _IN_SINGLE if is_single else 1000 * table.precision
            is_last = is_slow or stalls or error < floor
            must_check = is_last or error <= evaluate.tol
            if not is_single:
                yield (at := evaluate.complete(value))
            elif _shows_in_single(model, value, error) and not must_check:
                yield model.complete(value._replace(state=None))
                shown = error
            elif must_check or error < shown / _CHECKED:
                if evaluate.rise(at, trial := evaluate(model.field.polar(value.point))) <= 0:
                    yield (at := trial)
                shown = error
            if is_slow:
                yield from gram_steps(evaluate, at.point)
                return
            if is_last:
                break


def _crawls(errors: list[float], budget: float, weights: Array) -> bool:
    """Whether the steps that are left, at their recent pace, cost more than `gram_steps` would."""
    if len(errors) <= 3 + budget / 10 or not errors[-1]:  # a short plateau is no evidence
        return False
    pace = max(np.log(errors[-4] / errors[-1]) / 3, 1e-3)
    return bool(np.log(errors[-1] / _IN_SINGLE) / pace > _with_reweighting(budget, weights))


def _with_reweighting(cost: float, weights: Array) -> float:
    """The weights of discounted rows keep changing, and each change corrects the Gram matrix."""
    return cost * (1 + _REWEIGHTINGS * float(np.mean(weights < weights.max())))


def _shows_in_single(model: Model, value: FitValue, error: float) -> bool:
    """Whether what the cost has yet to gain is well above its rounding in single precision."""
    variances = np.abs(model.field.dots(value.point, value.majoriser))
    return bool(error**2 * variances.min() > _IN_SINGLE / 3 * variances.max())
