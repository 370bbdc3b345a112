"""Smoothed norms with so small an ε that L-BFGS is as slow on them as on ℓ1."""

from collections.abc import Iterator

from stiefel_spca.algebra import Array
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.penalties.terms import ProxTerm, SmoothTerm
from stiefel_spca.solvers.nonsmooth.choice import adaptive
from stiefel_spca.solvers.steps.quasi_newton import quasi_newton

_NARROW = 1e-3  # ε over 1/√p, the size of an entry of a dense unit vector


def narrow_term(model: Model) -> tuple[SmoothTerm, ProxTerm] | None:
    """The model's first such penalty, in its smooth form and by its proximal map."""
    for term in model.smooth:
        exact = term.as_exact(_NARROW / model.p**0.5)
        if exact is not None:
            return term, exact
    return None


def by_proximal_map(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """The steps that "auto" takes under an exact penalty, less those that raise the cost."""
    model = evaluate.model
    best = evaluate(point)
    smooth, exact = narrow_term(model) or (None, None)
    terms = [exact if exact and term is smooth else term for term in model.terms]
    split = evaluate.of(model.replaced(terms=terms))
    # An error of δ in an entry near zero is one of λδ/ε in the gradient, so no tol is enough.
    split.tol = 0.0
    for reached in adaptive(split, point):
        evaluate.check_time()
        at = evaluate.complete(reached.fit)
        if at.cost <= best.cost + model.rounding(best):
            best = at
            yield best
    yield from quasi_newton(evaluate, best.point)
