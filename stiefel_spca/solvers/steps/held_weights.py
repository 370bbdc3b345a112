"""Descending on the quadratic majoriser of a reweighted fit, between passes over the data.

With the sample weights w held as they are at U, the fit lies below c − tr(VᴴMV), where
M = mean w_i x_i x_iᴴ, and equals it at V = U. So whatever lowers that majoriser lowers the cost. A
run then has rounds: many cheap steps on the majoriser, and one pass that renews the weights.
"""

from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger, inner
from stiefel_spca.data import Table
from stiefel_spca.data.axes import RESOLVED
from stiefel_spca.data.scatter import ReweightedScatter
from stiefel_spca.devices import length
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.protocols import Reweighted, offered
from stiefel_spca.models.model import Evaluation
from stiefel_spca.solvers.steps.reweighting import discounted_share

# A method that can be started again and again. With each point it gives its estimate of the
# stationarity there, and it ends when it can do no more.
Steps = Callable[[Evaluator, Evaluation], Iterator[tuple[Evaluation, float]]]

_FALL = 20  # of the stationarity in a round: about what one renewal of Huber's weights gains
_LONGEST_ROUND = 200  # steps
_USUAL_ROUND = 10  # a first guess at the steps in a round
_USUAL_ROUNDS = 4  # and at the rounds in a run
_SLOW_ROUNDS = 3  # if this many in a row fail to halve the weights' change, holding them ends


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
        self.origin = at
        self.rows = rows.weighted(weights)
        self.factor = rows.average(weights) / fit.field.multiplicity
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
    """Each round takes the form of the majoriser that would have been cheapest for the last."""
    model, table = evaluate.model, fit.table
    scatter = ReweightedScatter(table)
    price, saving = _terms_of_matrix(table, model.k)
    weights = fit.sample_weights(at.fit)
    taken, total = _USUAL_ROUND, 0  # steps in the last round, and in all
    slow_rounds = 0
    last_change = np.inf
    unpaid = price / _USUAL_ROUNDS  # this round's share of the first M
    while slow_rounds < _SLOW_ROUNDS and _is_resolved(model.fit, at.fit):
        # Rows that have the full weight mostly keep it, and M is corrected for the others.
        discounted = discounted_share(weights)
        uses_matrix = saving > 0 and unpaid + price * min(1.5 * discounted, 1) <= saving * taken
        if uses_matrix:
            held: Fit = OnMatrix(model.fit, at.fit, scatter(weights))
            unpaid = 0.0
        elif table.in_single() is not table:
            held = InSingle(model.fit, at.fit, table.in_single(), weights)
        elif saving > 0:
            held = model.fit
        else:
            break
        # A run that is cut short loses its last round, which is thus at most half of its work.
        longest = min(max(total, _USUAL_ROUND), _LONGEST_ROUND)
        end, taken, is_solved = _round(steps, evaluate, held, at, longest)
        total += taken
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
        earlier = weights
        weights = fit.sample_weights(at.fit)
        change = length(weights - earlier)
        slow_rounds = slow_rounds + 1 if is_solved and change > last_change / 2 else 0
        last_change = change
    return at


def _round(
    steps: Steps, evaluate: Evaluator, held: Fit, at: Evaluation, longest: int
) -> tuple[Evaluation, int, bool]:
    """The end of some steps on a majoriser, their number, and whether they reached their goal."""
    inner_run = evaluate.of(evaluate.model.replaced(fit=held))
    end = at
    taken = 0
    goal = 0.0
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


def _terms_of_matrix(table: Table, k: int) -> tuple[float, float]:
    """What forming M costs, and what a step on it saves over the next best; both in passes."""
    if table.width > tuning.LARGEST_FORMED:
        return np.inf, 0.0
    entries = table.width * table.p * table.field.multiplicity
    step = entries / (2 * table.stored_numbers + tuning.PASS_OVERHEAD)  # a pass has two products
    is_large = table.stored_numbers >= tuning.SINGLE_NUMBERS[0] and not table.is_sparse
    saving = (0.5 if is_large else 1.0) - step
    if table.knows("gram"):
        return 0.0, saving
    forming = table.n * table.width**2 * (tuning.SPARSE_GRAM if table.is_sparse else 1)
    one_pass = table.stored_numbers * (4 * k * table.field.beta + 2 * tuning.READING_COST)
    return forming / one_pass, saving
