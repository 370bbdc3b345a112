"""Swapping variables to lower the cost itself: for shared rows, and for costs without data."""

from collections.abc import Iterator

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.stationarity import column_scales
from stiefel_spca.solvers.cardinality.polish import polished

_EXCHANGES = 50  # the most rounds
_POLISHING_STEPS = 20  # in each round
_STEP_LENGTHS = 2.0 ** np.arange(5, -4, -1)  # in units of the majoriser's own step


def exchanges(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """Polish, then swap variables by a rounded gradient step, for as long as the cost falls."""
    model, count = evaluate.model, evaluate.model.count
    assert count is not None
    for _ in range(_EXCHANGES):
        at = polished(evaluate, point, 1e-3, _POLISHING_STEPS)[0]
        yield at
        scales = column_scales(model, at)
        descent = -at.riemannian_gradient / model.field.spread(scales + 1e-300)
        if norm(descent) <= 100 * model.fit.precision:
            return
        trials = (count.rounded(at.point + length * descent) for length in _STEP_LENGTHS)
        distinct = {count.support(trial).tobytes(): trial for trial in trials}
        distinct.pop(count.support(at.point).tobytes(), None)
        enough = at.cost - 1e-6 * scales.min() - model.rounding(at)
        better = next((swap for swap in distinct.values() if evaluate(swap).cost < enough), None)
        if better is None:
            return
        point = better
