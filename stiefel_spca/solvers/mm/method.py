"""Accelerated majorisation-minimisation: the cost never rises."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from stiefel_spca.algebra import Array
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.solvers.mm.alternation import alternation
from stiefel_spca.solvers.mm.narrow_corners import by_proximal_map, narrow_term
from stiefel_spca.solvers.mm.rayleigh_ritz import dense_steps, gram_is_cheap, ritz_steps_pay
from stiefel_spca.solvers.needs import WEIGHTS
from stiefel_spca.solvers.steps.quasi_newton import quasi_newton
from stiefel_spca.solvers.steps.spans import best_basis, over_spans


class Approach(NamedTuple):
    """A kind of step, and its name in `Result.method`."""

    name: str
    steps: Callable[[Evaluator, Array], Iterator[Array | Evaluation]]


def approach_of(model: Model) -> Approach:
    """The quickest steps that suit a model."""
    if not model.fit.differentiable:
        return Approach("alternation", alternation)
    if best_basis(model):
        return Approach("spans", partial(over_spans, quasi_newton))
    if narrow_term(model) is not None:
        return Approach("proximal", by_proximal_map)
    # Without a penalty, the quadratic majoriser is least at the leading eigenvectors of M.
    if WEIGHTS.is_met(model) and gram_is_cheap(model):
        return Approach("reweighting", dense_steps)
    if WEIGHTS.is_met(model) and ritz_steps_pay(model):
        return Approach("rayleigh-ritz", dense_steps)
    return Approach("l-bfgs", quasi_newton)


def mm(evaluate: Evaluator, point: Array) -> Iterator[Array | Evaluation]:
    """The steps of `approach_of`."""
    return approach_of(evaluate.model).steps(evaluate, point)
