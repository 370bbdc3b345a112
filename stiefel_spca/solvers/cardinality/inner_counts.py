"""The start of a fit that keeps its counts inside, as the regression model does."""

from typing import Protocol

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import offered
from stiefel_spca.solvers.cardinality.search import greedy_point
from stiefel_spca.solvers.driver.start import Start

# Real numbers in the loadings. For more, the search takes longer than the run that it starts.
_MOST_SEARCHED = 128


class InnerCounts(Protocol):
    """A fit whose loadings have limited counts, although its point is dense."""

    table: Table

    def inner_counts(self) -> Array | None:
        """The most non-zeros of each component, if there is a limit."""


def first_point(evaluate: Evaluator, start: Start) -> Array:
    """Where a run sets out: by default, for such a fit, from the supports of the greedy search.

    The principal axes would miss a small tight group of variables beside a large loose one.
    """
    field = evaluate.field
    fit = offered(evaluate.model.fit, InnerCounts)
    counts = fit.inner_counts() if fit and start.name == "default" else None
    if fit is None or counts is None or counts.sum() * field.beta > _MOST_SEARCHED:
        return start.point
    sparse = field.axes(evaluate.model.p, np.arange(len(counts)))  # room for orthogonal columns
    return greedy_point(evaluate, fit.table, counts, start._replace(point=sparse))
