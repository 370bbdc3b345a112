"""Descending on the quadratic majoriser of a reweighted fit, between passes over the data.

With the sample weights w held as they are at U, the fit lies below c − tr(VᴴMV), where
M = mean w_i x_i x_iᴴ, and equals it at V = U. So whatever lowers that majoriser lowers the cost. A
run then has rounds: many cheap steps on the majoriser, and one pass that renews the weights.
"""

from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger, inner, norm
from stiefel_spca.data import Table
from stiefel_spca.data.axes import RESOLVED
from stiefel_spca.data.scatter import ReweightedScatter
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.protocols import Reweighted, offered
from stiefel_spca.models.model import Evaluation

# A method that can be started again and again. With each point it gives its estimate of the
# stationarity there, and it ends when it can do no more.
Steps = Callable[[Evaluator, Evaluation], Iterator[tuple[Evaluation, float]]]

_FALL = 20  # of the stationarity in a round: about what one renewal of Huber's weights gains
_LONGEST_ROUND = 200  # steps, so that a run that is cut short loses little
_FEW_PASSES = 5  # which do not repay a copy of the rows in single precision
_SLOW_ROUNDS = 3  # in a row that fail to halve the weights' change; then the weights must move too


class OnMatrix(Fit):
    """The majoriser, with M written out. A step costs p²k in place of 2npk."""

    def __init__(self, fit: Fit, at: FitValue, matrix: Array) -> None:
        super().__init__(fit.field, fit.p, fit.k)
        self.matrix = matrix / fit.field.multiplicity
        self.constant = at.cost + inner(at.point, at.majoriser)

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        majoriser = self.matrix @ point
        return FitValue(point, self.constant - inner(point, majoriser), majoriser)


class InSingle(Fit):
    """The majoriser, with rows in single precision. A step costs half a pass.

    Write V = UA + W with W ⊥ U. As MU is known, only the small part W is multiplied by the rows,
    so the rounding shrinks with the distance from U.
    """

    def __init__(self, fit: Fit, at: FitValue, rows: Table, weights: Array) -> None:
        super().__init__(fit.field, fit.p, fit.k)
        self.origin, self.rows = at, rows.weighted(weights)
        self.factor = (weights @ rows.weights) / rows.n / fit.field.multiplicity
        self.constant = at.cost + inner(at.point, at.majoriser)

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        overlaps = dagger(self.origin.point) @ point
        outside = point - self.origin.point @ overlaps
        known = self.origin.majoriser @ overlaps
        majoriser = known + self.factor * self.rows.product(outside)
        energy = inner(point, known) + inner(outside, majoriser)
        return FitValue(point, self.constant - energy, majoriser)


def in_rounds(
    steps: Steps, evaluate: Evaluator, at: Evaluation
) -> Generator[Evaluation, None, Evaluation]:
    """The points of `steps` on the majoriser while that pays, and then on the cost itself.

    It yields true evaluations, one for each round, and returns the last.
    """
    fit = offered(evaluate.model.fit, Reweighted)
    if fit is not None and fit.table.is_local:
        at = yield from _held_rounds(steps, evaluate, fit, at)
    for reached, _ in steps(evaluate, at):
        at = reached
        yield at
    return at


def _held_rounds(
    steps: Steps, evaluate: Evaluator, fit: Reweighted, at: Evaluation
) -> Generator[Evaluation, None, Evaluation]:
    """M is written out once the steps that it would have served have cost as much as it does."""
    model, table = evaluate.model, fit.table
    scatter, price = ReweightedScatter(table), _matrix_in_passes(table, model.k)
    weights = fit.sample_weights(at.fit)
    served, slow_rounds, last_change = 0, 0, np.inf
    while slow_rounds < _SLOW_ROUNDS and _is_resolved(model.fit, at.fit):
        uses_matrix = served >= price - 1
        if uses_matrix:
            held: Fit = OnMatrix(model.fit, at.fit, scatter(weights))
        elif price > _FEW_PASSES and table.in_single() is not table:
            held = InSingle(model.fit, at.fit, table.in_single(), weights)
        elif price < np.inf:
            held = model.fit
        else:
            break
        longest = _LONGEST_ROUND if uses_matrix else min(_LONGEST_ROUND, price - served)
        end, taken, is_solved = _round(steps, evaluate, held, at, longest)
        if not taken:
            break
        if held is model.fit:
            following = evaluate.complete(end.fit)
        elif uses_matrix:
            following = evaluate.complete(fit.from_scores(end.point, None, scatter))
        else:
            following = evaluate(end.point)
        if following.cost > max(at.cost, end.cost) + model.rounding(at):
            break  # a user's loss may lack the concavity that gives it a majoriser
        at = following
        yield at
        # Where most weights change, each round needs a new M.
        served = served + taken if fit.keeps_weights else taken
        earlier, weights = weights, fit.sample_weights(at.fit)
        change = norm(weights - earlier)
        slow_rounds = slow_rounds + 1 if is_solved and change > last_change / 2 else 0
        last_change = change
    return at


def _round(
    steps: Steps, evaluate: Evaluator, held: Fit, at: Evaluation, longest: float
) -> tuple[Evaluation, int, bool]:
    """The end of some steps on a majoriser, their number, and whether they reached their goal."""
    inner_run = evaluate.of(evaluate.model.replaced(fit=held))
    end, taken, goal = at, 0, 0.0
    for end, error in steps(inner_run, inner_run.recall(at)):
        evaluate.check_time()
        taken += 1
        # The goal is a little within the tolerance of the run, unless the round began near it.
        goal = goal or min(max(error / _FALL, 0.7 * evaluate.tol), error / 2)
        if error <= goal:
            return end, taken, True
        if taken >= longest:
            break
    return end, taken, False


def _is_resolved(fit: Fit, at: FitValue) -> bool:
    """Whether M keeps enough digits of the weakest component."""
    values = np.linalg.eigvalsh(dagger(at.point) @ at.majoriser)
    return bool(values[0] > RESOLVED * values[-1])


def _matrix_in_passes(table: Table, k: int) -> float:
    """How many passes cost as much as forming M; inf if a product with M is no cheaper than one."""
    entries = table.width * table.p * table.field.multiplicity
    read = 1.5 * table.stored_numbers + tuning.PASS_OVERHEAD  # a pass has two products
    if table.width > tuning.LARGEST_FORMED or entries > read:
        return np.inf
    if table.knows("gram"):
        return 0.0
    forming = table.n * table.width**2 * (tuning.SPARSE_GRAM if table.is_sparse else 1)
    return forming / (table.stored_numbers * (4 * k * table.field.beta + 2 * tuning.READING_COST))
