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

_LEAST_COUNT = 8  # the first support search allows at least this many non-zeros per component
_OTHER_COUNTS = (2, 8, 32)  # the counts of further searches, if the first is not confirmed
_GRID = 24  # how many counts `_best_count` scores at a time
_STEPS = 12  # the most power steps that refine one candidate
_LEAST_GAIN = 0.5  # a smaller fall in the criterion is not an improvement
_SPLIT = 0.9  # if distinctness falls below this share, two components describe one factor


class Choice(NamedTuple):
    """Loadings, their counts, and their criterion."""

    score: float
    point: Array
    penalty: Cardinality
    distinctness: float  # adjusted variance / summed variances; 1 for uncorrelated scores


def automatic_cardinality(model: Model, *, rows: bool = False, nonnegative: bool = False) -> Choice:
    """The numbers of non-zeros that minimise the criterion, with loadings that have them.

    The first candidate comes from truncated power steps, which start at the dense axes and choose
    their own counts. A support search with those counts gives the second. If their supports
    differ, searches with other counts give further candidates, and the best one wins.
    """
    kind = Cardinality(model.k, rows, nonnegative=nonnegative)
    # A penalised model computes its dense start only roughly, which is enough here.
    dense = start_of(model.with_penalty(Cardinality(1)), model.fit.default_start)
    criterion = Criterion(model, dense, kind)
    if criterion.p <= model.k:  # no direction is left from which to estimate the noise
        return criterion.searched(model.p, dense)

    by_steps = criterion.refined(criterion.stepped(varimax(model.field, dense)))
    unit = model.k if rows else 1
    # A count of p for a component is no constraint, so the search would not look for a support.
    most = criterion.p if rows else criterion.p - 1
    counts = np.minimum(np.maximum(by_steps.penalty.nonzeros, unit * _LEAST_COUNT), most)
    by_search = criterion.searched(counts, dense)
    if not criterion.agree(by_search, by_steps):
        by_search = criterion.refined(by_search)
    if criterion.agree(by_search, by_steps):
        return by_steps

    best = criterion.better(by_search, by_steps)
    for count in np.unique(np.minimum(np.multiply(unit, _OTHER_COUNTS), most)):
        best = criterion.better(best, criterion.refined(criterion.searched(count, dense)))
    last = best
    if not rows:
        last = criterion.searched(np.minimum(best.penalty.nonzeros, most), best.point)
    return criterion.better(best, criterion.refined(last))


class Criterion:
    """The criterion, and the search for loadings, under the sample weights at a dense point.

    The weights are held fixed: loadings that are far too sparse make every sample an outlier.
    """

    def __init__(self, model: Model, dense: Array, kind: Cardinality) -> None:
        self.table = model.fit.described(model.fit.evaluate(dense))
        self.field = model.field
        self.k = model.k
        self.n = self.table.count
        self.kind = kind
        variances = self.table.variances()
        self.total = variances.sum()
        self.p = int(np.count_nonzero(variances))  # constant columns do not count
        self._varying = self.field.indices(np.flatnonzero(variances), model.p)
        # What one more non-zero adds to the criterion.
        self.price = self.field.beta * np.log(self.n) + 2 * np.log(self.p)
        # A floor on σ², so that log σ² does not follow the rounding errors of an exact fit.
        precision = self.table.precision
        quietest = variances[variances > 0].min()
        self.least_noise = max(precision**0.5 * quietest, 16 * precision * self.total / self.p)
        self.model = Model(GeometricFit(self.table, model.k), model.transform)
        self._scatter: Scatter | None = None

    def agree(self, a: Choice, b: Choice) -> bool:
        """Whether two candidates have the same supports, in any order of the components."""
        first, second = ({u.tobytes() for u in self.field.moduli(c.point).T > 0} for c in (a, b))
        return first == second

    def better(self, old: Choice, new: Choice) -> Choice:
        """The new candidate if it lowers the criterion by a margin, and otherwise the old one.

        The criterion depends only on the span and the counts, so it does not notice a factor that
        is split between two correlated components. Such a candidate needs a far larger margin.
        """
        is_split = new.distinctness < _SPLIT * old.distinctness
        margin = self.price * np.sum(new.penalty.nonzeros) if is_split else _LEAST_GAIN
        return new if new.score < old.score - margin else old

    def searched(self, counts: Array | int, guide: Array) -> Choice:
        """The loadings that the search for supports finds for these counts."""
        model = self.model.with_penalty(self.kind._with_counts(counts))
        assert model.count is not None
        start = Start(model.count.rounded(guide, apart=True), guide, "")
        claims = support_search(Evaluator(model), start)
        if model.maximises_adjusted_variance:
            claim = next(iter(claims))
        else:
            claim = next(claim for claim in claims if claim.stationarity < np.inf)
        return self._choice(claim.point)

    def refined(self, choice: Choice) -> Choice:
        """Take power steps for as long as they lower the criterion and change the supports."""
        for _ in range(_STEPS):
            following = self.stepped(choice.point)
            if self.better(choice, following) is choice:
                break
            choice, previous = following, choice
            if self.agree(choice, previous):
                break
        return choice

    def stepped(self, point: Array) -> Choice:
        """A power step, truncated to the best count for each component given the others."""
        field = self.field
        images = self.table.product(point)
        values, turn = field.principal(dagger(point) @ images)
        roots = field.spread(np.sqrt(np.maximum(values, 1e-24 * self.total)))
        explained = images @ turn / roots  # a row's squared norm is the variance that U explains
        if self.kind.rows and not self.kind.nonnegative:
            count = self._count_of_rows(explained, self._worthwhile(explained, values))
            return self._choice(rounded_rows(field, explained, count))
        # Rank the variables by their coefficients in a regression on all the scores at once, so
        # that those of one component do not rank high in a component that is correlated with it.
        slopes = field.structured(explained / roots @ dagger(turn))
        if self.kind.nonnegative:
            signs = np.where((slopes**3).sum(axis=0) < 0, -1, 1)
            slopes = np.maximum(slopes * signs, 0)
            # Orthogonal non-negative columns have disjoint supports: each variable joins one.
            owners = largest(slopes**2 * field.dots(point, images), 1)
            slopes = slopes * (owners == range(self.k))
        counts = self._counts_of_columns(point, slopes, field.dots(point, images), values)
        return self._choice(self._rounded(slopes, counts, self.kind.nonnegative))

    def _rounded(self, matrix: Array, counts: Any, nonnegative: bool = False) -> Array:
        """A point near a matrix, with these counts among the variables that vary."""
        limit = Cardinality(counts, nonnegative=nonnegative)._term(self.field, self.p, self.k)
        point = np.zeros_like(matrix)
        point[self._varying] = limit.rounded(matrix[self._varying])
        return point

    def scores(self, covariances: Array, entries: Array, choices: Array) -> Array:
        """The criterion for a stack of matrices UᴴMU, with s = `entries` and r = `choices`."""
        p, k, n, field = self.p, self.k, self.n, self.field
        values = np.linalg.eigvalsh(covariances)[:, :: field.multiplicity]
        # Small eigenvalues beside far larger ones need the more accurate routine.
        for graded in np.flatnonzero(values[:, 0] < 1e-8 * values[:, -1]):
            values[graded] = field.principal(covariances[graded])[0]
        noise = self._noise(values)[:, None]
        # A direction with less variance than the noise is modelled as noise.
        held = np.maximum(values, noise)
        deviance = (np.log(held) + values / held - 1).sum(axis=1) + (p - k) * np.log(noise[:, 0])
        return field.beta * (n * deviance + entries * np.log(n)) + 2 * choices * np.log(p)

    def _noise(self, values: Array) -> Array:
        left = self.total - values.sum(axis=-1)
        return np.maximum(left / max(self.p - self.k, 1), self.least_noise)

    def _choice(self, point: Array) -> Choice:
        """The candidate for a point, with its columns sorted by descending variance."""
        field = self.field
        kept = field.moduli(point) > 0
        scatter = self._among(kept)
        covariance = self._covariance(scatter, point[scatter.rows])
        order = largest(covariance.diagonal().real[: self.k], self.k)
        counts = kept.any(axis=1).sum() if self.kind.rows else kept.sum(axis=0)[order]
        shared = self.k if self.kind.rows and not self.kind.nonnegative else 1
        score = self.scores(covariance[None], shared * counts.sum(), counts.sum())[0]
        places = field.indices(order, self.k)
        distinctness = 1.0
        if not self.kind.rows:
            adjusted = innovations(field, covariance[np.ix_(places, places)])[0].sum()
            distinctness = adjusted / (covariance.diagonal().real[: self.k].sum() or 1.0)
        return Choice(float(score), point[:, places], self.kind._with_counts(counts), distinctness)

    def _among(self, marks: Array) -> Scatter:
        """A submatrix of M that covers every variable with a true entry in its row of `marks`."""
        used = np.flatnonzero(marks.any(axis=1))
        if self._scatter is None or not np.isin(used, self._scatter.variables).all():
            self._scatter = Scatter(self.table, used)
        return self._scatter

    def _covariance(self, scatter: Scatter, block: Array) -> Array:
        first = block[:, : block.shape[1] // self.field.multiplicity]
        return dagger(block) @ self.field.completed(scatter.times(first))

    def _worthwhile(self, explained: Array, values: Array) -> Array:
        """Which entries lower the deviance, to first order, by more than half of `price`."""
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

        return _best_count(scores, self.k, high)

    def _counts_of_columns(
        self, point: Array, slopes: Array, variances: Array, values: Array
    ) -> list[int]:
        """The best count for each component, with the other components held at `point`."""
        field, k = self.field, self.k
        squares = field.squared_moduli(slopes)
        explained = slopes * field.spread(np.sqrt(np.maximum(variances, 0)))
        # The first-order estimate of each count, with a margin, bounds the search.
        highs = np.minimum(3 * self._worthwhile(explained, values).sum(axis=0) // 2 + 4, self.p)
        listed = top(squares, highs)
        if (field.moduli(point) > 0).sum() > 2 * highs.sum():  # truncate a dense point first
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
        """How many of one component's largest slopes to keep, given the `others`."""
        field, k = self.field, self.k
        ranks = np.argsort(largest(field.squared_moduli(slope)[:, 0], len(scatter.variables)))

        def scores(counts: Array) -> Array:
            # One column for each count: the truncated slopes, made orthonormal to the others.
            nested = slope[:, :1] * np.tile(ranks[:, None] < counts, (field.multiplicity, 1))
            nested = field.completed(nested - others @ (dagger(others) @ nested))
            nested = nested / field.spread(np.maximum(field.lengths(nested), 1e-8))
            covariance = self._covariance(scatter, field.join([others, nested]))
            # Each count is scored on the k×k submatrix of the others and its own column.
            size = k - 1 + len(counts)
            picks = np.c_[np.tile(np.arange(k - 1), (len(counts), 1)), k - 1 : size]
            picks = field.indices(picks, size)
            return self.scores(covariance[picks[:, :, None], picks[:, None, :]], counts, counts)

        return _best_count(scores, 1, high)


def _best_count(scores: Callable[[Array], Array], low: int, high: int) -> int:
    """The count of least score, on ever finer geometric grids around the best so far."""
    while True:
        is_last = high - low < 2 * _GRID
        grid = np.arange(low, high + 1) if is_last else np.geomspace(low, high, _GRID)
        counts = np.unique(grid.round().astype(int))
        best = int(np.argmin(scores(counts)))
        if is_last:
            return int(counts[best])
        low, high = counts[max(best - 1, 0)], counts[min(best + 1, len(counts) - 1)]
