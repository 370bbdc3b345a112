"""Missing cells, filled from a factor model whose rank is chosen on hidden cells.

The k components that a user asks for are too few to predict well. So a tenth of the cells are
hidden, and the rank doubles from k while their error falls. The model is fitted by EM (Rubin and
Thayer, 1982), whose M-step is here one power step, so that no p×p matrix is formed.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from stiefel_spca.algebra import Array, Field, dagger, from_adjoint
from stiefel_spca.data import Table
from stiefel_spca.data.axes import APPROXIMATE, leading_axes
from stiefel_spca.data.columns import Columns
from stiefel_spca.data.missing import IncompleteBlock, IncompleteTable, Step
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import raw_subsample
from stiefel_spca.numerics.anderson import Mixer
from stiefel_spca.numerics.lanczos import orthonormal_extension
from stiefel_spca.numerics.quantiles import quantile
from stiefel_spca.numerics.row_regression import Regression, by_cell, covariance_times

LEAST_RIDGE = 1e-9  # it bounds the condition of the system of a row with very few cells

_MOST_ROWS, _FEWEST_ROWS, _MOST_NUMBERS = 2000, 100, 2**21  # of the subsample
_HIDDEN = 0.1  # the share of the cells on which a rank is tested
_MOST_RANK = 64  # in real dimensions
_LEAST_GAIN = 0.995  # a higher rank must take the error below this share of the least so far
_FEW_CELLS = 10_000  # a smaller table may try one more rank after a failure
_TRIAL_STEPS, _MOST_STEPS, _WHOLE_STEPS = 3, 100, 2
_SETTLED = 0.1  # the move of the model, in deviations of its noise, at which EM stops
_LEAST_NOISE = 1e-6  # of a column's scale
# Columns that are derived from others would drive the noise to zero, and make the fills of unusual
# rows unstable. So the noise has a floor, as a share of the error in the hidden cells.
_FLOOR = 0.03
_FAR = 12  # the squared Mahalanobis distance per cell from which a row is discounted
_FARTHEST = 1e30  # deviations; the powers of larger values would overflow
# A cell is not used to predict others if it lies beyond so many standard deviations, and also
# beyond so many times the median of its row.
_LONE = 40
_SLACK = 4  # standard errors by which a fill may be moved into its column's range


class FactorModel(NamedTuple):
    """x = centre + noise ∘ (Us + e), for white e and scores of variances v_j − 1; in X's units."""

    center: Array  # a real row
    noise: Array  # (p,)
    basis: Array  # the real form of the orthonormal U, (pβ, rβ)
    gains: Array  # 1 − 1/v_j, for each column of the basis
    bounds: Array | None = None  # (2, pβ): the least and the greatest that each column has held

    @property
    def beta(self) -> int:
        return len(self.center) // len(self.noise)

    def whitened(self, block: IncompleteBlock) -> Array:
        """The rows less the centre, over the noise, with zero in the missing cells."""
        with np.errstate(over="ignore"):
            rows = (block.rows + (block.center - self.center)) / np.repeat(self.noise, self.beta)
        return by_cell(rows.clip(-_FARTHEST, _FARTHEST, out=rows), ~block.missing, out=rows)

    def filled(self, block: IncompleteBlock) -> IncompleteBlock:
        """A block with the conditional mean in each missing cell, and the others as they are."""
        chosen, noise = block.missing.any(axis=1), np.repeat(self.noise, self.beta)
        if not chosen.any():
            return block
        part = IncompleteBlock(block.rows[chosen], block.span, block.missing[chosen], block.center)
        regression = Regression(self.basis, self.beta, self.gains)
        white = self.whitened(part)
        unused = part.missing | self._lone(white, part.missing)
        sides = by_cell(white, ~unused, out=white) @ self.basis
        scores = regression.solve(1.0 * unused, sides)
        fills = self.center + noise * (scores @ self.basis.T)
        if self.bounds is not None:
            # A fill moves into its column's range by up to a few of its standard errors, which grow
            # with the row's Mahalanobis distance. Noise at its floor counts as zero.
            moves = (fills.clip(*self.bounds) - fills) * part.missing
            squared = np.abs(np.vecdot(white, white) - np.vecdot(sides, scores))
            variances = regression.lost_variances(unused & moves.any(axis=1, keepdims=True))
            errors = noise * np.sqrt(variances * (1 + squared / (part.present + 1))[:, None])
            slack = _SLACK * np.maximum(errors - _LEAST_NOISE * np.ptp(self.bounds, axis=0), 0)
            fills += moves.clip(-slack, slack)
        rows = block.rows.copy()
        rows[chosen] = np.where(
            np.repeat(part.missing, self.beta, 1), fills - block.center, part.rows
        )
        return IncompleteBlock(rows, block.span, block.missing, block.center)

    def _lone(self, rows: Array, missing: Array) -> Array:
        """The cells so far beyond the rest of their row that they would dominate its fills."""
        deviations = np.sqrt(1 + self.basis**2 @ (self.gains / (1 - self.gains)))
        sizes = np.abs(rows / deviations).reshape(*missing.shape, -1).max(axis=2)
        lone = sizes > _LONE
        far = lone.any(axis=1)
        usual = quantile(np.where(missing[far], np.nan, sizes[far]).T, 0.5)
        lone[far] &= sizes[far] > _LONE * usual[:, None]
        return lone

    def noise_share(self, k: int, scales: Array) -> float:
        """A cell's residual variance after k components, over that of the k-th; in scaled units."""
        noise, gains = self.noise / scales, self.gains
        noise = noise / noise.max()
        factor = np.repeat(noise, self.beta)[:, None] * self.basis * np.sqrt(gains / (1 - gains))
        signals = np.append(np.linalg.svd(factor, compute_uv=False)[:: self.beta] ** 2, np.zeros(k))
        rest = (signals[k:].sum() + noise @ noise) / len(noise)
        return float(np.clip(rest / (signals[k - 1] + rest), LEAST_RIDGE, 0.5))


def gains_of(ridges: Array, beta: int) -> Array:
    """The gains for these ratios of the noise variance to a component's."""
    return np.repeat(1 - np.clip(ridges, LEAST_RIDGE, 1 - 1e-6), beta)


class Estimate(NamedTuple):
    """The state of EM: x = centre + Wz + noise, in units of each column's scale."""

    center: Array  # a real row
    factor: Array  # W, in matrix form
    noise: Array  # (p,)
    spare: Array  # the next axis of the whitened rows, by whose variance the others are shrunk
    floor: float = 0.0  # the least share of a column's deviation that is noise
    least: Array | float = _LEAST_NOISE  # the least noise, in absolute terms

    def model(self, field: Field) -> FactorModel:
        whitened = field.structured(self.factor) / field.spread(self.noise[:, None])
        signals, turn = field.principal(dagger(whitened) @ whitened)
        turned = whitened @ turn
        axes = field.polar(turned / field.spread(field.lengths(turned) + 1e-300))
        gains = np.repeat(np.clip(signals / (1 + signals), 1e-13, 1 - 1e-13), field.beta)
        return FactorModel(self.center, self.noise, field.embed(axes), gains)


class Cells(NamedTuple):
    """A subsample in memory: (m, p, β) standardised cells, with NaN where missing."""

    field: Field
    values: Array
    weights: Array
    center: Array  # a real row, in the units of X
    scales: Array  # (p,): the factors that restore the units of X
    is_drawn: bool  # whether the table has further distinct rows

    def table(self, hidden: Array | bool = False) -> IncompleteTable:
        """These rows, with some further cells missing."""
        rows = np.where(np.asarray(hidden)[..., None], np.nan, self.values)
        return IncompleteTable(in_memory(rows, self.field).weighted(self.weights)).held()

    def without(self, mark: Step) -> "Cells":
        """These cells, without those that `mark` makes missing. It sees them in the units of X."""
        rows = (self.values * self.scales[:, None]).reshape(len(self.values), -1) + self.center
        marked = IncompleteTable(in_memory(rows, self.field)).then(mark)
        missing = marked.gather(lambda block: block.missing)
        return self._replace(values=np.where(missing[..., None], np.nan, self.values))

    def in_units(self, model: FactorModel) -> FactorModel:
        """A model of the standardised cells, converted to the units of X."""
        center = self.center + model.center * np.repeat(self.scales, self.field.beta)
        return model._replace(center=center, noise=model.noise * self.scales)


def cells_of(table: Table, columns: Columns, k: int) -> Cells:
    """A subsample of the distinct rows, with their weights capped so that none dominates."""
    drawn = raw_subsample(
        table, columns, np.clip(_MOST_NUMBERS // table.width, _FEWEST_ROWS, _MOST_ROWS)
    )
    center, scales = columns.centers.ravel(), columns.divisors
    values = (drawn.rows(table) - center).reshape(len(drawn.numbers), table.p, -1)
    with np.errstate(over="ignore"):
        values = np.clip(values / scales[:, None], -_FARTHEST, _FARTHEST)
    values[np.isnan(values).any(axis=2)] = np.nan
    weights = np.minimum(drawn.weights, max(drawn.weights.sum() / (4 * k + 4), drawn.weights.min()))
    return Cells(table.field, values, weights, center, scales, drawn.is_drawn)


def fitted_imputer(cells: Cells, k: int, whole: IncompleteTable | None = None) -> FactorModel:
    """The model of a subsample. Its last steps read the `whole` table, if that is given."""
    field, (m, p, beta) = cells.field, cells.values.shape
    present, table = ~np.isnan(cells.values[..., 0]), cells.table()
    # Columns get their random numbers by size, so that their order in the table does not matter.
    order = np.argsort(np.argsort(np.nansum(np.abs(cells.values), axis=(0, 2)).astype(np.float32)))
    hidden = present & (np.random.default_rng(0).random((p, m)) < _HIDDEN)[order].T
    trial = cells.table(hidden)
    most = max(min(p - 1, m - 2), 1)
    rank = min(k, most)
    estimate = None
    least, failures = np.inf, 0  # the least error so far, and the ranks since that did no better

    def judged(estimate: Estimate) -> tuple[float, Estimate]:
        """The error in the hidden cells, and the estimate with the noise floor that it suggests."""
        fills = trial.then(estimate.model(field).filled).gather(lambda block: block.rows)
        misses = np.linalg.norm((fills.reshape(m, p, beta) - cells.values)[hidden], axis=1)
        misses = np.minimum(misses, _FAR)
        weights = cells.weights[hidden.nonzero()[0]]
        floor = _FLOOR * min(quantile(misses, 0.9, weights), 1) if misses.size else 0.0
        return weights @ misses, estimate._replace(floor=floor)

    while True:
        first = first_estimate(trial, rank, estimate)
        error, estimate = judged(converged(trial, first, _TRIAL_STEPS))
        failures = 0 if error < _LEAST_GAIN * least else failures + 1
        if not failures:
            best, least = estimate, error
        # In a small table one failure may be chance.
        if failures > (m * p < _FEW_CELLS) or rank >= min(most, _MOST_RANK // beta):
            break
        rank = min(2 * rank, most)
    best = converged(table, best, _MOST_STEPS)
    while best.floor > _LEAST_NOISE:
        _, lower = judged(best)
        if not lower.floor < best.floor / 2:
            break
        best = converged(table, lower, _MOST_STEPS)
    if whole is not None:
        scales = np.repeat(cells.scales, beta)
        whole = whole.then(partial(_standardised, cells.center, scales))
        best = converged(whole, best, _WHOLE_STEPS)
    seen = np.where(present[..., None], cells.values, 0).reshape(m, -1)
    bounds = cells.center + np.repeat(cells.scales, beta) * [seen.min(axis=0), seen.max(axis=0)]
    return cells.in_units(best.model(field))._replace(bounds=bounds if beta == 1 else None)


def _standardised(center: Array, scales: Array, block: IncompleteBlock) -> IncompleteBlock:
    with np.errstate(over="ignore"):
        rows = np.clip(block.about(center).rows / scales, -_FARTHEST, _FARTHEST)
    return IncompleteBlock(rows, block.span, block.missing, 0 * center)


def first_estimate(table: IncompleteTable, rank: int, earlier: Estimate | None = None) -> Estimate:
    """The factors of the table as an earlier estimate fills it, with far rows shortened."""
    field, p = table.field, table.p
    filled = table if earlier is None else table.then(earlier.model(field).filled)
    earlier = earlier or Estimate(np.zeros(table.width), np.zeros(0), np.ones(p), np.zeros(0))
    rows = filled.gather(lambda block: block.rows) - earlier.center
    rows /= np.repeat(earlier.noise, field.beta)
    squares = np.vecdot(rows, rows)
    reach = _FAR * (np.median(squares) or squares.mean() or 1.0)
    whitened = in_memory(rows, field).weighted(table.weights / np.maximum(squares / reach, 1) ** 2)
    axes = leading_axes(whitened, min(rank + 1, p), APPROXIMATE, most_products=3).vectors
    return _maximised(field, earlier, axes, whitened.product(axes), whitened.variances(), rank)


def converged(table: IncompleteTable, estimate: Estimate, most_steps: int) -> Estimate:
    """Steps of EM, with Anderson mixing once the noise has nearly stopped falling."""
    field, mixer = table.field, None
    flat = _flat(estimate)
    for remaining in reversed(range(most_steps)):
        better = _improved(table, estimate)
        image, units = _flat(better), better.noise[:, None]
        move = (image - flat) / units
        fall = np.mean(np.log(estimate.noise / better.noise))
        if not remaining or np.vdot(move, move) < _SETTLED**2 * len(move):
            break
        mixer = None if fall > 0.01 else mixer or Mixer(3, image)
        flat = image if mixer is None else mixer.mix(image, move)
        parts = flat[:, field.beta : -1].reshape(table.p, -1, field.beta)
        noise = np.clip(flat[:, -1], better.noise / 2, 2 * better.noise)
        center = flat[:, : field.beta].ravel()
        estimate = better._replace(center=center, factor=field.from_parts(parts), noise=noise)
    return better


def _flat(estimate: Estimate) -> Array:
    """The numbers that are mixed, with a row for each variable."""
    p, factor = len(estimate.noise), estimate.factor
    factor = from_adjoint(factor) if len(factor) > p else np.ascontiguousarray(factor).view(float)
    return np.column_stack([estimate.center.reshape(p, -1), factor.reshape(p, -1), estimate.noise])


def _improved(table: IncompleteTable, estimate: Estimate) -> Estimate:
    """One step of EM: the expected scatter S times the axes, and its diagonal, in one pass."""
    field, beta = table.field, table.field.beta
    model = estimate.model(field)
    rank = len(model.gains) // beta
    axes = field.fold(model.basis) / beta
    axes = field.join([axes, orthonormal_extension(field, axes, estimate.spare)])
    basis = field.embed(axes)
    gains = np.append(model.gains, np.zeros(basis.shape[1] - len(model.gains)))
    (sums,) = table.mean(lambda block: (partial(_expected, model, basis, gains, block),))
    mean, squares, product = np.hsplit(sums[:-beta] / sums[-1, 0], [1, 2])
    product = field.fold(np.ascontiguousarray(product - mean * (mean.T @ basis)))
    variances = (squares - mean**2).reshape(table.p, beta).sum(axis=1)
    center = model.center + np.repeat(model.noise, beta) * mean[:, 0]
    better = _maximised(field, estimate._replace(center=center), axes, product, variances, rank)
    turn = field.polar(dagger(better.factor) @ estimate.factor)  # so that steps can be compared
    return better._replace(factor=better.factor @ turn)


def _expected(
    model: FactorModel, basis: Array, gains: Array, block: IncompleteBlock, weights: Array
) -> Array:
    """The sums of E[y], E[y²] and E[y yᵀ]·basis side by side, for whitened rows y.

    With A the rows of the basis for the missing cells, those have the covariance (I − AGAᵀ)⁻¹/β.
    The sum of the weights stands in the last row.
    """
    beta, (width, size) = model.beta, basis.shape
    rows = np.hstack([model.whitened(block), np.zeros((block.height, beta))])
    scores = rows[:, :width] @ basis
    sums = np.zeros((width + beta, 2 + size))
    weights, cells = weights.copy(), np.maximum(block.present, 1)

    def discount(chosen: Array) -> None:
        own = rows[chosen]
        squared = np.vecdot(own, own) - scores[chosen] ** 2 @ gains
        weights[chosen] /= np.maximum(squared / (_FAR * cells[chosen]), 1) ** 2

    discount(np.flatnonzero(~block.missing.any(axis=1)))
    for chosen, columns, A in Regression(basis, beta, gains).by_missing(block.missing, basis):
        Z = covariance_times(A, gains)
        fills = Z @ (gains * scores[chosen])[..., None]
        rows[chosen[:, None], columns] = fills[..., 0]
        scores[chosen] += (A.mT @ fills)[..., 0]
        discount(chosen)
        adding = csc_array(
            (
                np.repeat(weights[chosen] / beta, columns.shape[1]),
                columns.ravel(),
                np.arange(columns.size + 1),
            ),
            shape=(width + beta, columns.size),
        )
        sums[:, 1] += adding @ (1 + np.vecdot(Z, A * gains)).ravel()
        sums[:, 2:] += adding @ Z.reshape(-1, size)
    sums[:, 0], sums[-1, 0] = weights @ rows, weights.sum()
    sums[:, 1] += weights @ rows**2
    sums[:, 2:] += rows.T @ (weights[:, None] * scores)
    return sums


def _maximised(
    field: Field, earlier: Estimate, axes: Array, product: Array, variances: Array, rank: int
) -> Estimate:
    """The factors of the whitened S from S·axes (Nyström), each less the variance of the next."""
    values, turn = field.principal(dagger(axes) @ product)
    factor = (
        product @ turn / field.spread(np.sqrt(np.maximum(values, 1e-14 * abs(values[0]) + 1e-300)))
    )
    values, turn = field.principal(dagger(factor) @ factor)
    factor = factor @ turn
    following = values[rank] if rank < len(values) else 0.0
    shrinkage = np.sqrt(np.maximum(1 - following / np.maximum(values[:rank], 1e-300), 1e-6))
    signal = field.columns(factor, np.arange(rank)) * field.spread(shrinkage)
    left = variances - field.squared_moduli(signal).sum(axis=1)
    left = np.sqrt(np.maximum(left, earlier.floor**2 * np.abs(variances)))
    spare = field.columns(factor, np.array([len(values) - 1]))
    factor = signal * field.spread(earlier.noise[:, None])
    noise = np.maximum(earlier.noise * left, earlier.least)
    return earlier._replace(factor=factor, noise=noise, spare=spare)
