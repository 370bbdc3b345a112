"""Which of the latest rows a robust stream keeps, and how much each of them may weigh."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.subsample import copy_labels
from stiefel_spca.factories import robust_pca
from stiefel_spca.results.result import Result
from stiefel_spca.robust.scales import cutoff
from stiefel_spca.streams.rows import Rows, as_samples, as_table

# The share of the weakest component's scatter that the residual of one far row may add. Such a row
# turns the subspace by a few degrees at most. A lower share gains nothing under heavy tails.
_MOST_INFLUENCE = 0.1
_RARE = 1e-3  # the share of good rows that the limits of an earlier fit may reject


def screened(
    rows: Rows, field: Field, k: int, total_weight: float, **options: Any
) -> tuple[Array, Array]:
    """Whether `robust_pca` keeps each row, and a discount from 0 to 1 for its weight.

    A screening keeps a long tail, which does no harm among hundreds of rows. But a stream that
    forgets may hold a `total_weight` of a few dozen. So a row at the distance d gets the discount
    min(1, T/d²), like Tyler's (1987) weight. T grows with the total weight, and is never below the
    d² of ordinary rows.
    """
    table = as_table(rows, field)
    if copy_labels(table).max() < 2 * k + 4:  # so few distinct rows have no majority to agree with
        return np.full(table.n, True), np.ones(table.n)
    problem = robust_pca(as_samples(rows, field), k, **options)
    model, axes = problem._model, problem.start()
    at = model.fit.evaluate(axes)
    kept = model.fit.parameters(at)["groups"] == 0
    weakest = field.principal(model.fit.score_covariance(at))[0][-1]
    squared = model.transform.standardised(table).squared_distances(axes)
    bound = max(cutoff(squared[kept]), _MOST_INFLUENCE * weakest * total_weight)
    return kept, np.divide(bound, squared, out=np.ones(table.n), where=squared > bound)


def screened_by(fit: Result, rows: Rows) -> tuple[Array, Array]:
    """The same by the limits of an earlier fit, for rows that are too few to judge one another."""
    flagged = fit.outliers(as_samples(rows, fit._subspace.field), _RARE).flagged
    return ~flagged, np.ones(len(flagged))
