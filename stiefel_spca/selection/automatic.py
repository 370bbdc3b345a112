"""How many non-zeros the data supports, by an extended Bayesian information criterion.

Loadings U with s non-zeros on r distinct (row, component) choices score

    β n [Σ_j log λ_j + (p − k) log σ²]  +  β s log n  +  2 r log p.

The bracket is probabilistic PCA's deviance: λ_j are the eigenvalues of UᴴMU, σ² is the mean
variance that is left, and M is the covariance under the fit's sample weights. The second term is
BIC's, and the third pays for having searched among p variables (Chen and Chen, 2008).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data.scatter import Scatter
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.adjusted import innovations
from stiefel_spca.models.fits.distance import GeometricFit
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import Cardinality
from stiefel_spca.models.starts import start_of, varimax
from stiefel_spca.numerics.rounding import rounded_rows
from stiefel_spca.numerics.thresholding import largest, top
from stiefel_spca.solvers.cardinality import support_search
from stiefel_spca.solvers.driver.start import Start

_LEAST_COUNT, _OTHER_COUNTS = 8, (2, 8, 32)  # of the searches for supports
_GRID = 24  # counts tried at a time, in the search for one component's own
_STEPS, _LEAST_GAIN = 12, 0.5
_SPLIT = 0.9


class Choice(NamedTuple):
    """Loadings, their counts, and their criterion."""

    score: float
    point: Array
    penalty: Cardinality
    distinctness: float  # adjusted over summed variance


def automatic_cardinality(model: Model, *, rows: bool = False, nonnegative: bool = False) -> Choice:
    """The counts of least criterion for a fit to samples, with a point that has them.

    Power steps that choose their own counts set out from the dense axes, and a search for supports
    with those counts checks them. If the two end with different supports, neither is trusted, and
    the steps set out from searches with other counts too.
    """
    kind = Cardinality(model.k, rows, nonnegative=nonnegative)
    # Under any penalty the start is found only roughly, which is all that is needed.
    dense = start_of(model.with_penalty(Cardinality(1)), model.fit.default_start)
    criterion = Criterion(model, dense, kind)
    if criterion.p <= model.k:  # nothing is left to tell the noise by
        return criterion.searched(model.p, dense)
    unit = model.k if rows else 1
    other = criterion.refined(criterion.stepped(varimax(model.field, dense)))
    most = criterion.p - (not rows)  # a count of p would be no limit, and seek no supports
    counts = np.minimum(np.maximum(other.penalty.nonzeros, unit * _LEAST_COUNT), most)
    best = criterion.searched(counts, dense)
    if not criterion.agree(best, other):
        best = criterion.refined(best)
    if criterion.agree(best, other):
        return other
    best = criterion.better(best, other)
    for count in np.unique(np.minimum(np.multiply(unit, _OTHER_COUNTS), most)):
        best = criterion.better(best, criterion.refined(criterion.searched(count, dense)))
    again = (
        best if rows else criterion.searched(np.minimum(best.penalty.nonzeros, most), best.point)
    )
    return criterion.better(best, criterion.refined(again))


class Criterion:
    """The criterion, and the search for loadings, under the sample weights at a dense point.

    The weights are held fixed: loadings that are far too sparse make every sample an outlier.
    """

    def __init__(self, model: Model, dense: Array, kind: Cardinality) -> None:
        self.table = model.fit.described(model.fit.evaluate(dense))
        self.field, self.k, self.n, self.kind = model.field, model.k, self.table.count, kind
        variances, precision = self.table.variances(), self.table.precision
        # Constant columns count for nothing.
        self.total, self.p = variances.sum(), int(np.count_nonzero(variances))
        self._varying = self.field.indices(np.flatnonzero(variances), model.p)
        self.price = self.field.beta * np.log(self.n) + 2 * np.log(self.p)  # of one more entry
        quietest = variances[variances > 0].min()
        self.least_noise = max(precision**0.5 * quietest, 16 * precision * self.total / self.p)
        self.model = Model(GeometricFit(self.table, model.k), model.transform)
        self._scatter: Scatter | None = None

    def agree(self, a: Choice, b: Choice) -> bool:
        """Whether they have the same supports, in any order."""
        first, second = ({u.tobytes() for u in self.field.moduli(c.point).T > 0} for c in (a, b))
        return first == second

    def better(self, old: Choice, new: Choice) -> Choice:
        """The score sees only the span, so a small gain must not be had by splitting a factor."""
        is_split = new.distinctness < _SPLIT * old.distinctness
        margin = self.price * np.sum(new.penalty.nonzeros) if is_split else _LEAST_GAIN
        return new if new.score < old.score - margin else old

    def searched(self, counts: Array | int, guide: Array) -> Choice:
        """The loadings that the search for supports finds for these counts."""
        model = self.model.with_penalty(self.kind._with_counts(counts))
        assert model.count is not None
        start = Start(model.count.rounded(guide, apart=True), guide, "")
        claims = support_search(Evaluator(model), start)
        is_last = not model.maximises_adjusted_variance
        return self._choice(next(c for c in claims if c.stationarity < np.inf or not is_last).point)

    def refined(self, choice: Choice) -> Choice:
        """Steps, for as long as they lower the criterion."""
        for _ in range(_STEPS):
            following = self.stepped(choice.point)
            if self.better(choice, following) is choice:
                break
            choice, previous = following, choice
            if self.agree(choice, previous):
                break
        return choice

    def stepped(self, point: Array) -> Choice:
        """A power step, cut to the best count for each component while the others stay."""
        field, images = self.field, self.table.product(point)
        values, turn = field.principal(dagger(point) @ images)
        roots = field.spread(np.sqrt(np.maximum(values, 1e-24 * self.total)))
        explained = images @ turn / roots  # a row's squared norm is the variance that U explains
        if self.kind.rows and not self.kind.nonnegative:
            count = self._count_of_rows(explained, self._worthwhile(explained, values))
            return self._choice(rounded_rows(field, explained, count))
        # Regressing on all scores at once keeps one component's variables out of another's order.
        slopes = field.structured(explained / roots @ dagger(turn))
        if self.kind.nonnegative:
            slopes = np.maximum(slopes * np.where((slopes**3).sum(axis=0) < 0, -1, 1), 0)
            slopes = slopes * (largest(slopes**2 * field.dots(point, images), 1) == range(self.k))
        counts = self._counts_of_columns(point, slopes, field.dots(point, images), values)
        return self._choice(self._rounded(slopes, counts, self.kind.nonnegative))

    def _rounded(self, matrix: Array, counts: Any, nonnegative: bool = False) -> Array:
        """A point near a matrix, with these counts among the variables that vary."""
        limit = Cardinality(counts, nonnegative=nonnegative)._term(self.field, self.p, self.k)
        point = np.zeros_like(matrix)
        point[self._varying] = limit.rounded(matrix[self._varying])
        return point

    def scores(self, covariances: Array, entries: Array, choices: Array) -> Array:
        """For loadings with a stack of these UᴴMU, so many non-zeros and so many rows picked."""
        p, k, n, field = self.p, self.k, self.n, self.field
        values = np.linalg.eigvalsh(covariances)[:, :: field.multiplicity]
        for graded in np.flatnonzero(values[:, 0] < 1e-8 * values[:, -1]):
            values[graded] = field.principal(covariances[graded])[0]
        noise = self._noise(values)[:, None]
        # A direction that holds less than the noise is modelled as noise.
        held = np.maximum(values, noise)
        deviance = (np.log(held) + values / held - 1).sum(axis=1) + (p - k) * np.log(noise[:, 0])
        return field.beta * (n * deviance + entries * np.log(n)) + 2 * choices * np.log(p)

    def _noise(self, values: Array) -> Array:
        left = self.total - values.sum(axis=-1)
        return np.maximum(left / max(self.p - self.k, 1), self.least_noise)

    def _choice(self, point: Array) -> Choice:
        """A point by descending variance, with its counts and its score."""
        field, kept = self.field, self.field.moduli(point) > 0
        scatter = self._among(kept)
        covariance = self._covariance(scatter, point[scatter.rows])
        order = largest(covariance.diagonal().real[: self.k], self.k)
        counts = kept.any(axis=1).sum() if self.kind.rows else kept.sum(axis=0)[order]
        shared = self.k if self.kind.rows and not self.kind.nonnegative else 1
        score = self.scores(covariance[None], shared * counts.sum(), counts.sum())[0]
        distinctness, places = 1.0, field.indices(order, self.k)
        if not self.kind.rows:
            adjusted = innovations(field, covariance[np.ix_(places, places)])[0].sum()
            distinctness = adjusted / (covariance.diagonal().real[: self.k].sum() or 1.0)
        return Choice(float(score), point[:, places], self.kind._with_counts(counts), distinctness)

    def _among(self, marks: Array) -> Scatter:
        """M among at least the variables whose row has a mark."""
        used = np.flatnonzero(marks.any(axis=1))
        if self._scatter is None or not np.isin(used, self._scatter.variables).all():
            self._scatter = Scatter(self.table, used)
        return self._scatter

    def _covariance(self, scatter: Scatter, block: Array) -> Array:
        first = block[:, : block.shape[1] // self.field.multiplicity]
        return dagger(block) @ self.field.completed(scatter.times(first))

    def _worthwhile(self, explained: Array, values: Array) -> Array:
        """The entries whose `explained` variance would, to first order, pay half their price."""
        gains = (
            self.field.beta * self.n * self.field.squared_moduli(explained) / self._noise(values)
        )
        return gains > self.price / 2

    def _count_of_rows(self, explained: Array, worthwhile: Array) -> int:
        """The best number of shared rows, taken in the order of the variance that U explains."""
        high = min(2 * (int(worthwhile.any(axis=1).sum()) + self.k), self.p)
        lengths = self.field.squared_moduli(explained).sum(axis=1, keepdims=True)
        scatter = self._among(top(lengths, high))

        def scores(counts: Array) -> Array:
            blocks = (rounded_rows(self.field, explained[scatter.rows], count) for count in counts)
            covariances = np.array([self._covariance(scatter, block) for block in blocks])
            return self.scores(covariances, self.k * counts, counts)

        return _least(scores, self.k, high)

    def _counts_of_columns(
        self, point: Array, slopes: Array, variances: Array, values: Array
    ) -> list[int]:
        field, k, squares = self.field, self.k, self.field.squared_moduli(slopes)
        explained = slopes * field.spread(np.sqrt(np.maximum(variances, 0)))
        highs = np.minimum(3 * self._worthwhile(explained, values).sum(axis=0) // 2 + 4, self.p)
        listed = top(squares, highs)
        if (field.moduli(point) > 0).sum() > 2 * highs.sum():  # a dense point is cut down first
            point = self._rounded(point, highs)
        scatter = self._among(listed | (field.moduli(point) > 0))
        block, slopes = point[scatter.rows], slopes[scatter.rows]
        return [
            self._count(
                scatter,
                field.columns(slopes, np.array([j])),
                field.columns(block, np.delete(np.arange(k), j)),
                highs[j],
            )
            for j in range(k)
        ]

    def _count(self, scatter: Scatter, slope: Array, others: Array, high: int) -> int:
        """The best number of the largest slopes, beside the `others`."""
        field, k = self.field, self.k
        ranks = np.argsort(largest(field.squared_moduli(slope)[:, 0], len(scatter.variables)))

        def scores(counts: Array) -> Array:
            nested = slope[:, :1] * np.tile(ranks[:, None] < counts, (field.multiplicity, 1))
            nested = field.completed(nested - others @ (dagger(others) @ nested))
            nested = nested / field.spread(np.maximum(field.lengths(nested), 1e-8))
            covariance = self._covariance(scatter, field.join([others, nested]))
            size = k - 1 + len(counts)
            picks = np.c_[np.tile(np.arange(k - 1), (len(counts), 1)), k - 1 : size]
            picks = field.indices(picks, size)
            return self.scores(covariance[picks[:, :, None], picks[:, None, :]], counts, counts)

        return _least(scores, 1, high)


def _least(scores: Callable[[Array], Array], low: int, high: int) -> int:
    """The count of least score, on ever finer geometric grids around the best so far."""
    while True:
        is_last = high - low < 2 * _GRID
        grid = np.arange(low, high + 1) if is_last else np.geomspace(low, high, _GRID)
        counts = np.unique(grid.round().astype(int))
        best = int(np.argmin(scores(counts)))
        if is_last:
            return int(counts[best])
        low, high = counts[max(best - 1, 0)], counts[min(best + 1, len(counts) - 1)]
