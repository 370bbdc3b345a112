"""How far a new row like the fitted ones may lie from a fit: within its subspace, and from it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data import Block, Table
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import stratified_counts, subsample
from stiefel_spca.devices import side_by_side, taken, to_host
from stiefel_spca.numerics.quantiles import quantile
from stiefel_spca.numerics.span import span_of
from stiefel_spca.robust.scales import fence

_ROWS = 1000  # enough to place a limit within a few percent
_TRUSTED = 100  # with this many rows, their empirical tail counts as much as the normal law
_WIDEST = 1.8  # the factor by which a tail may raise a limit of d², for each normal deviation
_MOST_GROWTH = 25  # caps `left_out`, which is infinite for a row that decides a component alone
_IN_ORDER = 1.5**2  # the most by which rows that resemble their neighbours widen a limit of d²


@dataclass(frozen=True, eq=False)
class TailLimits:
    """The distances of the fitted rows, each as if left out, and limits from their tails."""

    whitening: Array  # real (kβ, kβ): the parts of s, times it, have the squared length sᴴC⁻¹s
    distances: Array  # (2, m): sᴴC⁻¹s and d²
    weights: Array  # (m,)
    floor: float  # a d² that is mere rounding; inf if the rows left no residual to judge by

    @property
    def typical(self) -> float | None:
        """The usual d² of a whole row."""
        return float(quantile(self.distances[1], 0.5, self.weights))

    def squared(self, rate: float) -> tuple[float, float]:
        """The limits of sᴴC⁻¹s and of d² that together flag this share of such rows."""
        return squared_limits(self.distances, self.weights, self.floor, rate)


def squared_limits(values: Array, weights: Array, floor: float, rate: float) -> tuple[float, float]:
    """`TailLimits.squared`, for these (2, m) squared distances."""
    each = rate / (1 + (1 - rate) ** 0.5) if values[1].max() > floor else rate
    # Weights are capped, because many copies of one row say nothing about the spread.
    weights = np.minimum(weights, max(weights.sum() / 10, weights.min()))
    values = np.maximum(values, 1e-12 * values.max(axis=1)[:, None] + 1e-300)
    within, away = (_limit(row, weights, each) for row in values)
    return within, max(away, floor)


def _limit(values: Array, weights: Array, tail: float) -> float:
    """The squared distance that a new row passes with this chance.

    It starts as a prediction bound for normal cube roots (Wilson and Hilferty, 1931). The more rows
    there are, the further it moves to the bound from their own tail. Outliers in that tail can
    raise it only so far.
    """
    n = len(values)
    if n < 2:
        return np.inf
    deviations = -stdtrit(n - 1, tail) * (1 + 1 / n) ** 0.5
    median, upper = (quantile(values, share, weights) for share in (0.5, 0.9))
    # So that outliers cannot inflate the moments, values are clipped at a log-normal quantile.
    reach = min(max(deviations, 2) / ndtri(0.9) * np.log(upper / median), 50)
    roots = np.cbrt(np.minimum(values / median, np.exp(reach)))
    mean = np.average(roots, weights=weights)
    variance = np.average((roots - mean) ** 2, weights=weights) * n / (n - 1)
    normal = median * max(mean + deviations * variance**0.5, 1e-3 * mean) ** 3
    ratio = min(_pareto_limit(values, weights, tail) / normal, _WIDEST ** min(abs(deviations), 10))
    return float(normal * ratio ** (n / (n + _TRUSTED)))


def _pareto_limit(values: Array, weights: Array, tail: float) -> float:
    """The limit under a Pareto tail (Weissman, 1978) of the largest 5% of the rows, or ten of them.

    Hill's (1975) estimate of its index is uncertain, and the formula allows for that.
    """
    order, n = np.argsort(-values), len(values)
    logs = np.log(values[order])
    shares = weights[order] / weights.sum() * n / (n + 1)
    beyond = np.cumsum(shares)
    m = min(max(10, round(n / 20)), n // 2)
    m = min(max(m, int(np.searchsorted(beyond, tail))), n - 1)
    excess = m * shares[:m] @ (logs[:m] - logs[m]) / beyond[m - 1]
    return float(np.exp(min(logs[m] + ((beyond[m] / tail) ** (1 / m) - 1) * excess, 700)))


def left_out(
    squared: Array,
    energies: Array,
    variances: Array,
    shares: Array,
    centred: bool,
    density: float = 1,
) -> Array:
    """The (2, n) squared score and orthogonal distances of rows from a fit that had not seen them.

    They are Σ_j z_j²/(1 − h) and d²/((1 − h)² + d²w² Σ_j z_j²/λ_j), for the leverage
    h = w(1 + Σ_j z_j²). Here w is the row's share of the fit's weight, and z_j² are the `energies`
    of its whitened scores, with a column for each of the `variances` λ_j. The formula takes the
    row out of the scatter within the span of the axes and its own residual, and finds the axes
    again. Loadings with only a `density` of non-zeros follow a row that much less.
    """
    within = energies.sum(axis=1)
    rests = np.maximum(1 - shares * (centred + density * within), 0)
    turning = density * shares**2 * squared * (energies @ (1 / variances))
    shrinkage = [1 - shares * (centred + within), rests**2 + turning]
    # Where the rows are few, each has also turned the axes towards its own residual.
    pulls = np.maximum(1 - density * (shares * squared)[:, None] / variances, 0.5)
    distances = np.array([np.vecdot(energies, pulls**2), squared])
    return distances / np.maximum(shrinkage, 1 / _MOST_GROWTH)


def as_if_complete(squared: Array, freedom: Array | float, typical: float) -> Array:
    """The d² of whole rows that would be as unusual as these incomplete ones.

    `squared` is already scaled up to a whole row's mean, but varies more, by 1/√`freedom`.
    """
    adjusted = typical + (squared - typical) * freedom**0.5
    return np.where(freedom < 1, adjusted, squared) if np.ndim(freedom) else squared


def complete_enough(table: Table, k: int) -> Array:
    """Which rows have at least half as many cells beyond k as the most complete rows have."""
    if not table.has_missing:
        return np.full(table.n, True)
    spare = table.gather(lambda block: block.present) - k
    return spare >= min(quantile(1.0 * spare, 0.9, table.weights) / 2, spare.max())


def reference_rows(table: Table) -> Table:
    """A subsample in the table's order, which can stand for it in `limits_of`."""
    drawn = subsample(table, _ROWS).in_order()
    rows = in_memory(table.rows_at(drawn.numbers), table.field)
    return rows._with(given_precision=table.given_precision).weighted(drawn.weights, table.count)


def limits_of(
    table: Table,
    loadings: Array,
    covariance: Array,
    centred: bool,
    robust: Array | None = None,
    portion: float = 1.0,
) -> TailLimits:
    """The limits for loadings whose scores have this covariance.

    A robust fit gives its weight for each row, and rows beyond the `fence` are then ignored. The
    table holds this `portion` of the weight that was fitted.
    """
    field, k = table.field, len(covariance) // table.field.multiplicity
    usable = table.weighted(1.0 * complete_enough(table, k)) if table.has_missing else table
    drawn = subsample(usable, _ROWS).in_order()
    basis = span_of(field, loadings)
    scores, squared, freedom = _coordinates(table, drawn.numbers, basis)
    scores = scores @ field.embed(dagger(basis) @ loadings)
    weights = drawn.weights / drawn.weights.sum()
    say = np.ones(len(weights)) if robust is None else to_host(taken(robust, drawn.numbers))
    say = say / (weights @ say) if say.any() else np.ones(len(weights))
    lengths = np.vecdot(scores, scores) + squared
    rounding = max(1e3 * table.precision, 8 * table.given_precision)
    floor = rounding**2 * float(weights @ (say * lengths) or 1)

    # Along an axis without variance, any score beyond rounding is outlying.
    variances, axes = field.principal(covariance)
    rank = int(np.count_nonzero(variances > floor))
    variances = np.maximum(variances, floor)
    whitening = field.embed(axes / field.spread(np.sqrt(variances)))
    if table.has_missing:
        squared = as_if_complete(squared, freedom, quantile(squared, 0.5, weights))
    own = 1 / table.count if drawn.is_drawn else weights  # a row is left out with all its copies
    density = np.count_nonzero(field.moduli(loadings)) / (table.p * k)
    energies = (scores @ whitening) ** 2
    variances = np.repeat(variances, field.beta)
    distances = left_out(squared, energies, variances, say * own * portion, centred, density)
    distances *= _widening(table, drawn.numbers, basis)
    if say.min() < say.max():
        clear = np.maximum(distances.T, [1e-300, floor])
        inside = (clear <= fence(clear, weights * (say > 0), 0.25)).all(axis=1)
        distances, weights = distances[:, inside], weights[inside]
    has_few_rows = portion > 0.99 and len(weights) <= rank + int(centred)
    is_saturated = has_few_rows and rank < np.count_nonzero(table.variances())
    return TailLimits(whitening, distances, weights, np.inf if is_saturated else floor)


def _coordinates(table: Table, chosen: Array, basis: Array) -> tuple[Array, Array, Array]:
    """The real scores, d² and degrees of freedom of some rows."""
    if len(chosen) < table.n / 2 and not (table.is_sparse or table.has_missing):
        table, chosen = in_memory(table.rows_at(chosen), table.field), np.arange(len(chosen))
    project = table.refitter(basis)

    def kernel(block: Block) -> Array:
        seen = project(block)
        shares = seen.shares * block.own(None)
        return side_by_side(seen.scores, seen.squared_distances, shares)

    found = table.gather(kernel)[chosen]
    return found[:, :-2], found[:, -2], found[:, -1]


def _widening(table: Table, chosen: Array, basis: Array) -> float:
    """The factor on squared distances for rows that resemble their neighbours, as in a process.

    If the residuals of neighbours have the correlation ρ, then (1 + ρ)/(1 − ρ) rows are worth one
    (Bartlett, 1946), and the fit has followed its m rows that much more closely.
    """
    m, real = len(chosen), table.field.embed(basis)
    pairs = np.flatnonzero(stratified_counts(np.ones(m), max(2**13 // table.width, 12))[:-1])
    if len(pairs) < 11 or len(pairs) * table.width > 2**21:
        return 1.0
    places = np.union1d(pairs, pairs + 1)
    rows = table.rows_at(chosen[places])
    rows = rows - (rows @ real) @ real.T
    rows /= np.sqrt(np.vecdot(rows, rows))[:, None] + 1e-300
    cosines = np.vecdot(rows[1:], rows[:-1])[np.diff(places) == 1]
    mean = rows.mean(axis=0)
    correlation = float(cosines.mean() - mean @ mean)  # skewed rows share a direction in any order
    if correlation <= max(4 * cosines.std() / len(cosines) ** 0.5, 0.3):  # it may be chance
        return 1.0
    k = basis.shape[1] // table.field.multiplicity
    return min(1 + 14 * (k + 1) / m * correlation / (1 - correlation + 1e-9), _IN_ORDER)
