"""Gradient descent, projected back on the manifold."""

from collections.abc import Iterator

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.stationarity import column_scales


def projected_gradient(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """U ← polar(U − γ grad), with Armijo's γ by doubling and halving (Manton, 2002)."""
    current = evaluate(point)
    step = None
    while True:
        found = armijo_step(evaluate, current, step)
        if found is None:
            return
        current, step = found
        yield current


def armijo_step(
    evaluate: Evaluator, current: Evaluation, step: float | None
) -> tuple[Evaluation, float] | None:
    """The point and the γ that gain at least γ‖grad‖²/2 while 2γ does not; None if none gains."""
    gradient = current.riemannian_gradient
    length = norm(gradient)

    def attempt(step: float) -> Evaluation | None:
        trial = evaluate(evaluate.field.polar(current.point - step * gradient))
        return trial if evaluate.rise(current, trial) <= -step * length**2 / 2 else None

    step = step or 2 / norm(column_scales(evaluate.model, current))
    accepted = None
    while True:
        doubled = attempt(2 * step)
        if doubled is None:
            break
        accepted = doubled
        step *= 2
    while accepted is None and step * length > evaluate.model.fit.precision:
        accepted = attempt(step)
        if accepted is None:
            step /= 2
    return None if accepted is None else (evaluate.recall(accepted), step)
