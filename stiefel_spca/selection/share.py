"""How many components hold a given share of the variance."""

import numpy as np

from stiefel_spca.models.model import Model
from stiefel_spca.models.starts import principal_start, start_of


def components_for_share(model: Model, share: float) -> int:
    """The fewest principal axes that hold this share, under the sample weights of a dense fit."""
    fit = model.fit
    table = fit.described(fit.evaluate(start_of(model, fit.default_start)))
    wanted, most, k = share * table.total_variance(), min(table.n, table.p), model.k
    while True:
        k = min(4 * k, most)
        covariance = table.score_covariance(principal_start(table, k, exact=False))
        held = np.cumsum(table.field.principal(covariance)[0])
        if held[-1] >= wanted or k == most:
            return min(int(np.searchsorted(held, wanted)) + 1, k)
