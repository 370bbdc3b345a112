"""Accelerated majorisation-minimisation: the cost never rises."""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.models.model import Evaluation, Model, point_of
from stiefel_spca.solvers.mm.alternation import alternation
from stiefel_spca.solvers.mm.quasi_newton import quasi_newton
from stiefel_spca.solvers.mm.rayleigh_ritz import rayleigh_ritz
from stiefel_spca.solvers.needs import WEIGHTS
from stiefel_spca.solvers.steps.spans import best_basis, over_spans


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
        n, p, (least, most) = table.n, table.p, tuning.RAYLEIGH_RITZ_NUMBERS
        if min(n, p) >= 20 * k and least <= n * table.width <= most:
            return Approach("rayleigh-ritz", rayleigh_ritz)
    return Approach("l-bfgs", quasi_newton)


def mm(evaluate: Evaluator, point: Array) -> Generator[Array | Evaluation, None, str | None]:
    """The steps of `approach_of`, then ones that can finish any run."""
    name, steps = approach_of(evaluate.model)
    if name == "alternation":  # it may say why it stalled
        return (yield from alternation(evaluate, point))
    for reached in steps(evaluate, point):
        point = point_of(reached)
        yield reached
    if name == "rayleigh-ritz":
        yield from quasi_newton(evaluate, point)
    return None
