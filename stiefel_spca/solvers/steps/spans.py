"""Solving for the subspace alone, when a fit can find its own best basis of it."""

from collections.abc import Callable, Iterator

from stiefel_spca.algebra import Array
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import BestBasis, offered, required
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.symmetry import Symmetry


def best_basis(model: Model) -> bool:
    """Whether the fit can choose the basis, and nothing else in the cost notices a rotation."""
    indifferent = all(term.symmetry == Symmetry.ROTATION for term in model.terms)
    return indifferent and offered(model.fit, BestBasis) is not None


def over_spans(
    solver: Callable[[Evaluator, Array], Iterator[Evaluation]], evaluate: Evaluator, point: Array
) -> Iterator[Evaluation]:
    """Run `solver` on the cost at each span's best basis, and yield those bases.

    Rotations within the subspace change a likelihood v/σ² times less than moves out of it, and
    far less again between equal variances, so gradient steps would crawl along them.
    """
    model = evaluate.model
    fit = required(model.fit, BestBasis)
    first = evaluate.complete(fit.at_best_basis(point, awake=not model.terms))
    yield first
    for span in solver(Evaluator(model.replaced(fit=fit.over_spans())), first.point):
        yield evaluate.complete(span.fit.state)
