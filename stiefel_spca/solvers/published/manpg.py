"""The manifold proximal gradient method (Chen, Ma, So and Zhang, 2020)."""

from collections.abc import Generator
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.checks import number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.numerics.tangent_prox import proximal_step
from stiefel_spca.solvers.published.problem_scales import scales

Iterates = Generator[Evaluation, None, str]


class Direction:
    """V = argmin ⟨G, V⟩ + ‖V‖²/2t + penalty(U + V) over the tangent space at U.

    Each semismooth Newton solve begins at the multiplier that the last one found. Its error must
    be of order ‖V‖², because the retraction turns zeros into entries of the size of that error,
    while a step lowers the cost by only ‖V‖²/2t.
    """

    def __init__(self, evaluate: Evaluator) -> None:
        assert evaluate.model.exact is not None
        self.term = evaluate.model.exact
        self._ones = np.ones(evaluate.model.k)
        self.multiplier: Any = None
        self._size = 1.0

    def __call__(self, at: Evaluation, step: float) -> Array:
        return self.along(at.point, at.gradient, step)

    def along(self, point: Array, gradient: Array, step: float) -> Array:
        """V for any G, such as an estimate of the gradient."""
        accuracy = min(0.1, 0.3 * self._size)
        target, self.multiplier = proximal_step(
            self.term, point, gradient, step * self._ones, self.multiplier, accuracy=accuracy
        )
        direction = target - point
        self._size = norm(direction)
        return direction


def backtrack(
    evaluate: Evaluator, at: Evaluation, direction: Array, gain: float, shortest: float = 1e-4
) -> tuple[Evaluation, bool]:
    """polar(U + αV), with α halved from 1 until the cost has fallen by α · gain or α is tiny.

    The flag is True if α = 1 passed that test, and False if it failed or rounding hid the outcome.
    """
    length = 1.0
    while True:
        trial = evaluate(evaluate.field.polar(at.point + length * direction))
        if evaluate.is_hidden(at, trial):
            return trial, False
        enough = trial.cost < at.cost - length * gain
        if enough or length < shortest:
            return trial, enough and length == 1
        length /= 2


def manpg(
    evaluate: Evaluator, point: Array, step: float | None = None, direction_tol: float = 0.0
) -> Iterates:
    """ManPG, with t = `step`, by default 1/L. The paper stops at `direction_tol` = 10⁻⁸."""
    return _manpg(evaluate, point, step, direction_tol, growth=1.0)


def manpg_ada(
    evaluate: Evaluator, point: Array, step: float | None = None, direction_tol: float = 0.0
) -> Iterates:
    """ManPG-Ada: t grows by 1% after a full step, and otherwise shrinks towards its start."""
    return _manpg(evaluate, point, step, direction_tol, growth=1.01)


def _manpg(
    evaluate: Evaluator, point: Array, step: float | None, direction_tol: float, growth: float
) -> Iterates:
    model = evaluate.model
    step = least = 1 / scales(model).lipschitz if step is None else number(step, "step")
    enough = number(direction_tol, "direction_tol", zero=True) * model.p * model.k
    current = evaluate(point)
    direction_at = Direction(evaluate)
    while True:
        direction = direction_at(current, step)
        squared = norm(direction) ** 2
        if squared / step**2 <= enough * model.field.multiplicity:
            return f"‖V/t‖² fell to direction_tol={direction_tol:g} times pk"
        current, is_full = backtrack(evaluate, current, direction, squared / (2 * step))
        step = growth * step if is_full else max(least, step / growth)
        yield current
