"""How far a new row like the fitted ones may lie from a fit: within its subspace, and from it."""

from dataclasses import dataclass

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.data import Block, Table
from stiefel_spca.data.axes import APPROXIMATE, leading_axes
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import Subsample, subsample
from stiefel_spca.robust.gaps import beyond_gap
from stiefel_spca.robust.scales import cutoff, quantile

_ROWS = 1000  # enough to place a limit within a few percent
_FEWEST_IN_TAIL, _TAIL = 10, 0.05  # the rows from which a tail is continued
_MOST_GROWTH = 25  # for a row that decides a component alone, where the formula divides by zero
_RUNS, _DEPENDENT = 5, 0.3  # runs of rows, and the correlation of neighbours from which they serve
_FIRST_COMPARED, _MOST_COMPARED = 2**13, 2**23  # numbers in the rows that show it, and in the runs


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
        each = 1 - (1 - rate) ** 0.5 if self.distances[1].max() > self.floor else rate
        within, away = (_tail_limit(row, self.weights, each) for row in self.distances)
        return within, max(away, self.floor)


def _tail_limit(values: Array, weights: Array, tail: float) -> float:
    """The value that a new row passes with this chance, under a Pareto tail (Weissman, 1978).

    Hill's (1975) estimate of its index is uncertain, and the formula allows for that.
    """
    order, n = np.argsort(-values), len(values)
    logs = np.log(np.maximum(values[order], 1e-12 * values.max() + 1e-300))
    shares = weights[order] / weights.sum() * n / (n + 1)
    beyond = np.cumsum(shares)
    m = max(min(max(_FEWEST_IN_TAIL, round(_TAIL * n)), n // 2), int(np.searchsorted(beyond, tail)))
    if (m := min(m, n - 1)) < 1:
        return float(values.max()) if tail >= beyond[0] else np.inf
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
    return np.array([np.vecdot(energies, pulls**2), squared]) / np.maximum(
        shrinkage, 1 / _MOST_GROWTH
    )


def as_if_complete(squared: Array, freedom: Array | float, typical: float) -> Array:
    """The d² of whole rows that would be as unusual as these incomplete ones.

    `squared` is already scaled up to a whole row's mean, but varies more, by 1/√`freedom`.
    """
    return np.where(freedom < 1, typical + (squared - typical) * np.sqrt(freedom), squared)


def complete_enough(table: Table, k: int) -> Array:
    """Which rows have cells enough to tell of the residuals: half as many to spare as the best."""
    if not table.has_missing:
        return np.full(table.n, True)
    spare = table.gather(lambda block: block.present) - k
    return spare >= min(quantile(1.0 * spare, 0.9, table.weights) / 2, spare.max())


def span_of(field: Field, loadings: Array) -> Array:
    """An orthonormal basis of loadings that may be oblique or dependent. Zero ones stay."""
    gram = dagger(loadings) @ loadings
    if np.abs(gram - np.eye(len(gram))).max() < 1e-13 or not gram.any():
        return loadings
    values, vectors = field.eigh(gram)
    spanning = np.flatnonzero(values > 1e-14 * values[0])
    return field.polar(loadings @ field.columns(vectors, spanning))


def reference_rows(table: Table) -> Table:
    """A subsample in the table's order, which can stand for it in `limits_of`."""
    drawn = _in_order(subsample(table, _ROWS))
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

    A robust fit gives its weight for each row. Rows beyond a gap then have no say in the limits.
    The table holds this `portion` of the weight that was fitted.
    """
    field, k = table.field, len(covariance) // table.field.multiplicity
    drawn = _in_order(
        subsample(
            table.weighted(1.0 * complete_enough(table, k)) if table.has_missing else table, _ROWS
        )
    )
    basis = span_of(field, loadings)
    scores, squared, freedom = _coordinates(table, drawn.numbers, basis)
    scores = scores @ field.embed(dagger(basis) @ loadings)
    weights = drawn.weights / drawn.weights.sum()
    say = np.ones(len(weights)) if robust is None else robust[drawn.numbers]
    say = say / (weights @ say) if say.any() else np.ones(len(weights))
    lengths = np.vecdot(scores, scores) + squared
    rounding = max(1e3 * table.precision, 8 * table.given_precision)
    floor = rounding**2 * float(weights @ (say * lengths) or 1)

    # Along an axis without variance, any score beyond rounding is outlying.
    variances, axes = field.principal(covariance)
    rank, variances = int(np.count_nonzero(variances > floor)), np.maximum(variances, floor)
    whitening = field.embed(axes / field.spread(np.sqrt(variances)))
    if table.has_missing:
        squared = as_if_complete(squared, freedom, quantile(squared, 0.5, weights))
    own = 1 / table.count if drawn.is_drawn else weights  # a row is left out with all its copies
    density = np.count_nonzero(field.moduli(loadings)) / (table.p * k)
    energies, variances = (scores @ whitening) ** 2, np.repeat(variances, field.beta)
    distances = left_out(squared, energies, variances, say * own * portion, centred, density)
    if correlation := _serial_correlation(table, drawn.numbers, basis):
        growth = _growth_without_neighbours(
            table, drawn._replace(weights=weights * say), basis, centred
        )
        distances = np.array([energies.sum(axis=1), squared]) * growth
    if robust is not None and say.min() < say.max():
        clear = np.maximum(distances, np.array([[0], [floor]]))
        outside = [beyond_gap(d, (say > 0) & (d <= cutoff(d, weights * (say > 0)))) for d in clear]
        inside = ~np.any(outside, axis=0)
        distances, weights = distances[:, inside], weights[inside]
    is_saturated = (
        portion > 0.99
        and len(weights) <= rank + centred
        and rank < np.count_nonzero(table.variances())
    )
    if correlation:
        # Such rows show as little of a tail as so many independent ones (Bartlett, 1946).
        worth = max(
            round(len(weights) * (1 - correlation) / (1 + correlation)), 2 * _FEWEST_IN_TAIL
        )
        shares = np.arange(1, worth + 1) / (worth + 1)
        distances = np.quantile(distances, shares, axis=1, weights=weights, method="inverted_cdf").T
        weights = np.ones(worth)
    return TailLimits(whitening, distances, weights, np.inf if is_saturated else floor)


def _in_order(drawn: Subsample) -> Subsample:
    return drawn.taken(np.argsort(drawn.numbers))


def _coordinates(table: Table, chosen: Array, basis: Array) -> tuple[Array, Array, Array]:
    """The real scores, d² and degrees of freedom of some rows."""
    if len(chosen) < table.n / 2 and not (table.is_sparse or table.has_missing):
        table, chosen = in_memory(table.rows_at(chosen), table.field), np.arange(len(chosen))
    project = table.refitter(basis)

    def kernel(block: Block) -> Array:
        seen = project(block)
        return np.column_stack(
            [seen.scores, seen.squared_distances, seen.shares * np.ones(block.height)]
        )

    found = table.gather(kernel)[chosen]
    return found[:, :-2], found[:, -2], found[:, -1]


def _serial_correlation(table: Table, chosen: Array, basis: Array) -> float:
    """That of each row's residual with the next one's, if it is marked and beyond doubt; else 0."""
    k, real = basis.shape[1] // table.field.multiplicity, table.field.embed(basis)
    if len(chosen) < _RUNS * (k + 2) or len(chosen) * table.width > _MOST_COMPARED:
        return 0.0
    # A few pairs of neighbours, from all over the table.
    pairs = np.arange(
        0, len(chosen) - 1, 1 + len(chosen) // max(_FIRST_COMPARED // table.width, 12)
    )
    places = np.union1d(pairs, pairs + 1)
    rows = table.rows_at(chosen[places])
    rows = rows - (rows @ real) @ real.T
    rows /= np.sqrt(np.vecdot(rows, rows))[:, None] + 1e-300
    cosines, mean = np.vecdot(rows[1:], rows[:-1])[np.diff(places) == 1], rows.mean(axis=0)
    correlation = float(cosines.mean() - mean @ mean)  # skewed rows share a direction in any order
    return correlation * (correlation > max(4 * cosines.std() / len(cosines) ** 0.5, _DEPENDENT))


def _growth_without_neighbours(
    table: Table, drawn: Subsample, basis: Array, centred: bool
) -> Array:
    """The (2, m) factors by which the squared distances grow in a fit without the rows nearby.

    Rows of a slow process resemble their neighbours, which stand in for a row that is left out. So
    runs of consecutive rows are left out together (Burman, Chow and Nolan, 1994).
    """
    field, m, k = table.field, len(drawn.numbers), basis.shape[1] // table.field.multiplicity
    rows, runs = table.rows_at(drawn.numbers), np.arange(m) * _RUNS // m

    def distances(run: int) -> Array:
        weights = drawn.weights * (runs != run)
        fitted = in_memory(rows - centred * np.average(rows, 0, weights), field).weighted(weights)
        axes, variances, _ = leading_axes(fitted, k, APPROXIMATE, basis)
        project = fitted.projector(axes)
        inverse = 1 / np.maximum(variances[:k], 1e-14 * variances[0] + 1e-300)
        return fitted.gather(
            lambda b: np.column_stack(
                [(seen := project(b)).energies @ inverse, seen.squared_distances]
            )
        )

    apart = np.concatenate([distances(run)[runs == run] for run in range(_RUNS)])
    inside = distances(-1)
    slack = 0.05 * inside.mean(axis=0) + 1e-300
    return ((apart + slack) / (inside + slack)).T
