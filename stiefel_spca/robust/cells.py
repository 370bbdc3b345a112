"""Corrupt cells: those that lie too far from what the rest of their row predicts.

After Rousseeuw and Van den Bossche (2018), with a factor model as the predictor.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtr

from stiefel_spca.algebra import Array
from stiefel_spca.data.missing import IncompleteBlock
from stiefel_spca.numerics.batched import invert_each
from stiefel_spca.numerics.quantiles import quantile
from stiefel_spca.numerics.row_regression import Regression, by_cell
from stiefel_spca.robust.imputation import (
    LEAST_RIDGE,
    Cells,
    FactorModel,
    converged,
    first_estimate,
)
from stiefel_spca.robust.kinds import Kinds
from stiefel_spca.robust.scales import MEDIAN_MODULUS
from stiefel_spca.robust.valleys import EVIDENCE, valley

# The moduli that a normal number of unit variance exceeds with probability 1% (suspect) and 0.1%
# (corrupt), keyed by its number of real parts.
SUSPECT = {1: 2.576, 2: 2.146, 4: 1.822}
CORRUPT = {1: 3.291, 2: 2.628, 4: 2.149}

_BISQUARE = 1.5  # a cell's weight reaches zero at this multiple of CORRUPT
_DOUBTFUL = 0.8  # times SUSPECT: a row with most of its cells beyond that is wrong as a whole
_LENIENT = 2  # a row's residuals may be this much above the usual before its limits widen
_ROUNDS, _MOST_REFITS = 3, 40
# Many mildly corrupt cells inflate the scales that should reveal them, so the first steps then use
# a lower limit. These are set on the dirty tables of `demos/speed.py cells`.
_MANY = 0.045  # the share of suspect cells: 1% in normal noise, 5% if a fifth is mildly corrupt
_STRICT, _STRICT_STEPS = 0.5, 4  # times SUSPECT; more steps gain nothing there
_EXPONENTIAL = 6  # q₉₀ + 6(q₉₀ − q₇₅) leaves about one cell in 2,000 of an exponential tail
_NORMAL_REACH = 2.4  # times CORRUPT: that rule can give this much for a small normal sample


class CellDetector(NamedTuple):
    """A model of the rows, and for each column the scales of its cells, in units of the noise."""

    model: FactorModel
    residual_scales: Array  # (p,)
    column_scales: Array  # (p,)
    doubts: Array  # (p,): the deviation beyond which a fit leaves a cell out
    limits: Array  # (2, p): those beyond which it is corrupt, below the prediction and above it

    def deviations(self, block: IncompleteBlock) -> Array:
        """How many scales each cell lies from its prediction; with a sign, if the data is real.

        Cells that are extreme in their column start with no weight, and then all get Tukey's
        bisquare. A cell of weight w and leverage q has the deleted residual e/(1 − wq), whose
        variance is that of the noise times 1 + q/(1 − wq). So no cell can hide by drawing the
        scores towards itself.
        """
        model, beta, present = self.model, self.model.beta, ~block.missing
        rows, regression = model.whitened(block), Regression(model.basis, beta, model.gains)
        weights = 1.0 * (present & (_moduli(rows, beta) <= SUSPECT[beta] * self.column_scales))
        for remaining in reversed(range(_ROUNDS)):
            inverses = invert_each(regression.matrices(1 - weights))
            scores = np.einsum("ijr,rj->ri", inverses, by_cell(rows, weights) @ model.basis)
            leverages = regression.leverages(inverses)
            left = np.maximum(1 - weights * leverages, LEAST_RIDGE)
            residuals = rows - scores @ model.basis.T
            sizes = _moduli(residuals, beta)
            sizes /= self.residual_scales * np.sqrt(left * np.abs(left + leverages))
            if remaining:
                # While a corrupt cell has a weight it raises all of its row's residuals, so a cell
                # is compared with those too.
                usual = np.nan_to_num(quantile(np.where(present, sizes, np.nan).T, 0.5))
                reach = np.maximum(usual / (_LENIENT * MEDIAN_MODULUS[beta]), 1)[:, None]
                relative = sizes / (_BISQUARE * CORRUPT[beta] * reach)
                weights = present * np.maximum(1 - relative**2, 0) ** 2
        return (sizes if beta > 1 else np.copysign(sizes, residuals)) * present

    def excess(self, deviations: Array) -> Array:
        """Deviations over their limits: beyond ±1, a cell is corrupt."""
        return deviations / np.where(deviations < 0, *self.limits)

    def marked(self, block: IncompleteBlock, *, mended: bool = False) -> IncompleteBlock:
        """The block with its doubtful cells marked missing or, if `mended`, only the corrupt ones.

        Leaving a sound cell out costs a fit little, whereas mending would overwrite it. For a fit,
        a row that is wrong as a whole keeps its cells, so that screening can detect it.
        """
        beta, found = self.model.beta, self.deviations(block)
        sizes = np.abs(self.excess(found) if mended else found / self.doubts)
        doubtful = np.count_nonzero(sizes > _DOUBTFUL * SUSPECT[beta] / CORRUPT[beta], axis=1)
        corrupt = (sizes > 1) & (mended | (2 * doubtful <= block.present))[:, None]
        return IncompleteBlock(
            by_cell(block.rows, ~corrupt), block.span, block.missing | corrupt, block.center
        )


def fitted_detector(cells: Cells, kinds: Kinds, k: int) -> CellDetector:
    """Fit the cells that are not suspect, and judge all of them anew, until the verdicts stand."""
    field, (m, p, beta), table = cells.field, cells.values.shape, cells.table()
    # Until the rows are screened, a cluster of outliers may hold a component of its own.
    rank = max(min(k + 1 if 4 * k < min(p, m) else k, p - 1, m - 2), 1)
    sizes = np.linalg.norm(cells.values, axis=2)
    present, suspect = ~np.isnan(sizes), sizes > SUSPECT[beta]
    weights, scales = cells.weights[:, None] * present, np.ones(p)
    # The column's own regression takes some degrees of freedom.
    freedom = np.maximum(1 - (rank + 1) / np.maximum(present.sum(axis=0), 1), 0.5)
    estimate = first_estimate(cells.table(suspect), rank)
    doubts = np.full(p, CORRUPT[beta])
    # An indicator or a count has at least the noise of rounding to its steps (Sheppard, 1898).
    steps = kinds.step / cells.scales
    estimate = estimate._replace(least=np.maximum(steps / 12**0.5, estimate.least))
    for step in range(_MOST_REFITS):
        before = estimate.noise
        estimate = converged(cells.table(suspect), estimate, 2)
        model = estimate.model(field)
        detector = CellDetector(model, scales, 1 / model.noise, doubts, np.array([doubts, doubts]))
        found = table.gather(detector.deviations) * scales
        deviations = _clipped_deviation(np.abs(found), weights, beta)
        scales = np.maximum(deviations, 0.5) / np.sqrt(freedom)
        found /= scales
        is_strict = step < _STRICT_STEPS and np.mean(np.abs(found) > SUSPECT[beta]) > _MANY
        earlier, suspect = suspect, np.abs(found) > SUSPECT[beta] * (_STRICT if is_strict else 1)
        if np.mean(suspect != earlier) < 0.004 and np.median(estimate.noise / before) > 0.97:
            break
    # A cell of an indicator or a count is not corrupt for being one step from its prediction.
    least = 1.5 * steps / (scales * model.noise)
    doubts = np.maximum(doubts, least)
    limits = np.maximum(_tail_limits(found, weights, beta), least)
    return CellDetector(cells.in_units(model), scales, detector.column_scales, doubts, limits)


def _clipped_deviation(sizes: Array, weights: Array, beta: int) -> Array:
    """For each column, the deviation of a normal law that has these sizes below `SUSPECT`."""
    scales = np.nan_to_num(quantile(sizes, 0.5, weights)) / MEDIAN_MODULUS[beta]
    bound = beta * SUSPECT[beta] ** 2
    for _ in range(2):
        kept = weights * (sizes <= SUSPECT[beta] * scales)
        variances = np.sum(kept * sizes**2, axis=0) / (kept.sum(axis=0) + 1e-300)
        scales = np.sqrt(variances * chdtr(beta, bound) / chdtr(beta + 2, bound))
    return scales


def _tail_limits(deviations: Array, weights: Array, beta: int) -> Array:
    """The limits of a normal law, widened on each side where a column's own tail is long.

    Cells beyond a valley are no part of that tail, however many they are.
    """

    def limit(values: Array, counts: Array) -> Array:
        low, high = (quantile(values, share, counts) for share in (0.75, 0.9))
        reach = high + _EXPONENTIAL * (high - low)
        least = CORRUPT[beta]
        return np.maximum(np.minimum(reach, 2 * reach - _NORMAL_REACH * least), least)

    limits, counts = [], weights / weights[weights > 0].mean()
    for values in (-deviations, deviations) if beta == 1 else (deviations, deviations):
        cuts = np.full(values.shape[1], np.inf)
        for j in np.flatnonzero(limit(values, counts) > CORRUPT[beta]):
            found = valley(values[:, j], counts[:, j], 1, max(values[:, j].max(), 1))
            cuts[j] = found.cut if found.evidence > EVIDENCE else np.inf
        limits.append(limit(values, counts * (values < cuts)))
    return np.array(limits)


def _moduli(rows: Array, beta: int) -> Array:
    return np.abs(rows) if beta == 1 else np.linalg.norm(rows.reshape(len(rows), -1, beta), axis=2)
