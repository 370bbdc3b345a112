"""L-BFGS on a smooth cost, which never raises it."""

from collections.abc import Iterator

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.starts import varimax
from stiefel_spca.models.stationarity import cost_stationarity
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.solvers.steps.held_weights import in_rounds
from stiefel_spca.solvers.steps.span_and_basis import SpanAndBasis


def quasi_newton(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """Descend, after turning to the sparsest basis of the span if that is cheaper."""
    model = evaluate.model
    at = evaluate(point)
    if model.favours_sparse_basis and model.fit.symmetry == Symmetry.ROTATION:
        turned = model.turned(at, varimax(model.field, point))
        if turned.cost < at.cost:
            at = evaluate.recall(turned)
            yield at
    geometry = SpanAndBasis(model)

    def steps(evaluate: Evaluator, at: Evaluation) -> Iterator[tuple[Evaluation, float]]:
        """The stationarity is taken to fall with the norm of the gradient."""
        frames = geometry.descent(evaluate, at)
        unit = cost_stationarity(evaluate.model, at) / (norm(next(frames).gradient) or 1.0)
        for frame in frames:
            yield frame.at, unit * norm(frame.gradient)

    yield from in_rounds(steps, evaluate, at)
