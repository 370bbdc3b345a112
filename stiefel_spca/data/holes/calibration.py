"""Finding the `Filler` of a table, by EM for probabilistic PCA over the cells that are present.

The steps are those of Ilin and Raiko (2010), with the latent scores standardised after each, which
makes them as quick as power steps, and with Anderson mixing.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, norm
from stiefel_spca.checks import Names
from stiefel_spca.data.columns import Columns, medians, moments
from stiefel_spca.data.holes.blocks import HoledBlock, Regression, by_cell
from stiefel_spca.data.holes.filler import SUSPECT, Filler, gaussian, moduli, trusted
from stiefel_spca.data.holes.table import Incomplete
from stiefel_spca.data.spread import check_spread
from stiefel_spca.data.table import Table, Terms
from stiefel_spca.numerics.anderson import Mixer
from stiefel_spca.numerics.batched import invert_each, solve_each, triangle
from stiefel_spca.numerics.lanczos import leading_eigenpairs
from stiefel_spca.numerics.quantiles import median_and_mad, quantile

_MOST_STEPS, _MOST_STEPS_WITH_CELLS, _MEMORY = 100, 30, 6
# The squared move at which to stop, as a share of the mean d². Verdicts on cells never quite rest.
_SETTLED, _SETTLED_WITH_CELLS = 1e-5, 3e-4
_ROUNDING = 1e-7  # of the rows' length: what the subtraction that gives d² leaves of σ
_MOST_EPSILON = 0.5
_FALLING = 0.98  # while a step shrinks σ by more than this, mixing may leap to a poor minimum
# Mildly corrupt cells widen the very scales that should reveal them, so the first steps are strict.
_STRICTNESS, _STRICT_STEPS = 0.5, 8
_TAPER = 0.5  # a deviation z counts in the scale of its column with the weight exp(−_TAPER z²/2)
_LEAST_SCALE = 0.3  # of the median column's, as one that the model fits exactly would have none


class Recipe(NamedTuple):
    """What the filling of a table depends on."""

    source: Table  # scaled, weighted, uncentred, and with NaN in it
    names: Names
    k: int
    center: Array | None  # a real row, if it is not to be estimated
    robust: bool
    cells: bool
    spare: int = 0  # further components, where there is room for them


class Calibrated(NamedTuple):
    """The uncentred samples with a first estimate in each hole, and the model that made those."""

    table: Incomplete
    filler: Filler
    hidden_variance: float  # the noise that the holes of a mean row would have held


class _State(NamedTuple):
    """x = centre + Wz + noise. All is in the units of the data, so that steps can be mixed."""

    center: Array
    factor: Array  # W, in matrix form
    noise: Array  # σ, of shape (1,)
    reach: Array  # the d, and σ times the ‖z‖, up to which a row has its full weight
    cell_scales: Array

    def flat(self) -> Array:
        return np.concatenate([np.ravel(part).view(float) for part in self])

    def like(self, flat: Array) -> "_State":
        pieces = np.split(flat, np.cumsum([part.nbytes // 8 for part in self[:-1]]))
        factor = pieces[1].view(self.factor.dtype).reshape(self.factor.shape)
        return _State(pieces[0], factor, *map(np.abs, pieces[2:]))


def filled_table(recipe: Recipe) -> Calibrated:
    """Fit the model, and fill the table with it."""
    source, field = recipe.source, recipe.source.field
    k = max(min(recipe.k, source.p - 1), 1)  # at k = p nothing would be left for the noise
    k += recipe.spare * (4 * k < min(source.p, source.count))
    table, columns = Incomplete(source, recipe.k, recipe.names).held(), moments(source)
    columns = medians(source, columns) if recipe.robust else columns
    state, votes = _start(table, columns, k, recipe)
    improved = partial(_improved, table, columns, recipe, votes)
    for _ in range(_STRICT_STEPS * recipe.cells):
        state = improved(state, _STRICTNESS)
    mixer = Mixer(_MEMORY, state.flat())
    settled = (_SETTLED_WITH_CELLS if recipe.cells else _SETTLED) * max(source.p - k, 1)
    for _ in range(_MOST_STEPS_WITH_CELLS if recipe.cells else _MOST_STEPS):
        better = improved(state)
        image, noise = better.flat(), float(better.noise[0]) ** 2
        move = image - state.flat()
        rounding = (_ROUNDING * norm(better.factor)) ** 2
        if move @ move <= settled * noise + rounding or source.p * noise <= rounding:
            break
        state = (
            better
            if better.noise[0] < _FALLING * state.noise[0]
            else better.like(mixer.mix(image, move))
        )
    filler = _filler(field, columns, better)[0]
    table = table.then(filler.step(field.beta)).held().shifted(None)
    table.epsilon, table.recipe = min(1 - float(filler.gains.min()), _MOST_EPSILON), recipe
    table.axes = field.fold(filler.basis) / field.beta if k == recipe.k else None
    return Calibrated(table, filler, noise * float(source.p - columns.present.sum()))


def _start(
    table: Incomplete, columns: Columns, k: int, recipe: Recipe
) -> tuple[_State, Array | None]:
    """PCA with the centre in the holes and in extreme cells, and with long rows shortened.

    Also the weights of the rows in a robust scale, where those at the centre have no say.
    """
    field, center = table.field, columns.centers.ravel() if recipe.center is None else recipe.center
    limits = SUSPECT[field.beta] * columns.scales if recipe.cells else None
    blank: Table = table.then(partial(_blanked, center, limits)).held()
    votes = table.weights
    with np.errstate(over="ignore"):
        if recipe.cells and not blank.total_variance():  # only extreme cells vary
            blank = table.then(partial(_blanked, center, None)).held()
    check_spread(blank, norm(center[np.repeat(columns.scales, field.beta) > 0]))
    if recipe.robust:
        squares = blank.gather(lambda strip: strip.squared_norms)
        votes = table.weighted(1.0 * (squares > 0)).weights
        typical = quantile(squares, 0.5, votes)
        blank = blank.weighted(typical / np.maximum(squares, typical))
    axes, values, _ = leading_eigenpairs(
        field, blank.product, table.p, k, tolerance=0.1, most_products=3
    )
    variances, total, present = np.abs(values[:k]), blank.total_variance(), columns.present.mean()
    noise = max(total - variances.sum(), 1e-6 * total) / max(table.p - k, 1) / present
    reach = np.sqrt(noise * np.array([4 * table.p, 9 * k]))[: 2 * recipe.robust]
    scales = np.minimum(noise**0.5, columns.scales) if recipe.cells else np.zeros(0)
    factor = axes * field.spread(np.sqrt(variances / present))
    return _State(center, factor, np.array([noise**0.5]), reach, scales), votes


def _blanked(center: Array, limits: Array | None, strip: HoledBlock) -> HoledBlock:
    strip = strip.about(center)
    kept = ~strip.holes
    if limits is not None:
        with np.errstate(over="ignore"):
            kept &= moduli(strip.rows, len(center) // len(limits)) <= limits
    by_cell(strip.rows, kept, out=strip.rows)
    return strip


def _filler(field: Field, columns: Columns, state: _State) -> tuple[Filler, Array, Array]:
    """The model of a state, the deviations of its t, and the turn from W's columns to its axes."""
    noise, factor = state.noise[0] ** 2 + 1e-300, field.structured(state.factor)
    signals, turn = field.principal(dagger(factor) @ factor)
    variances = np.maximum(signals, 0) + noise
    filler = gaussian(field, state.center, field.polar(factor @ turn), variances, noise)
    if state.cell_scales.size:
        varying = state.cell_scales[columns.scales > 0]
        least = _LEAST_SCALE * np.median(varying) if varying.size else 0.0
        # Shrinkage alone leaves residuals in exact data, and those are no corruption.
        scales = np.maximum(state.cell_scales, max(least, _ROUNDING * variances[0] ** 0.5))
        # Nor are the values by which an indicator or a count differs from its commonest.
        scales = np.maximum(scales, columns.scales * columns.tied)
        filler = filler._replace(cell_scales=scales, column_scales=columns.scales)
    return filler, np.sqrt(filler.gains * np.repeat(variances, field.beta)), turn


def _improved(
    table: Incomplete,
    columns: Columns,
    recipe: Recipe,
    votes: Array | None,
    state: _State,
    cutoff_factor: float = 1.0,
) -> _State:
    """One pass: the moments of each row's z, and then a regression of each column on (z, 1)."""
    field, weigh, noise = table.field, table.weigher(), state.noise[0] + 1e-150
    filler, lengths, turn = _filler(field, columns, state)
    if filler.cell_scales is not None:
        filler = filler._replace(cell_scales=cutoff_factor * filler.cell_scales)
    beta, size, k = field.beta, len(lengths), len(lengths) // field.beta
    regression, spare = Regression(filler.basis, beta, filler.gains), max(table.p - k, 1)
    constant = np.eye(beta, 1)[: beta * (recipe.center is None)]  # the parts of the number 1
    upper, places = triangle(size + len(constant))
    uncertain, reach = np.outer(noise / lengths, noise / lengths) / beta, state.reach

    def kernel(strip: Any) -> Terms:
        rows, holes, deviations = trusted(filler, regression, strip, every_row=cutoff_factor < 1)
        lost, sides, norms = holes.astype(float), rows @ filler.basis, np.vecdot(rows, rows)
        inverses, present = invert_each(regression.matrices(lost)), holes.shape[1] - lost.sum(1)
        solutions = np.einsum("ijr,rj->ir", inverses, sides)
        z = np.vstack(
            [solutions / lengths[:, None], np.broadcast_to(constant, (len(constant), len(rows)))]
        )
        weights, distances = weigh(strip, np.ones(len(rows))), []
        if reach.size:
            within = np.einsum("ir,ir->r", z[:size], z[:size])
            away = norms - np.vecdot(solutions.T, sides) - noise**2 * within
            away = np.maximum(away, 0) * spare / np.maximum(present - k, 1)
            distances = [np.column_stack([away, within])]
            beyond = np.maximum(distances[0] / (reach / [1, noise]) ** 2, 1)
            weights = weights / beyond[:, 0] / beyond[:, 0] / beyond[:, 1]
        squares = z[:, None] * z
        squares[:size, :size] += inverses * uncertain[..., None]
        squares = squares[upper] * weights
        return (
            (z * weights) @ rows,
            squares @ np.subtract(1, lost, out=lost),
            squares.sum(axis=1),
            np.array([weights.sum(), weights @ norms, weights @ present]),
            distances,
            0
            if deviations is None
            else _tapered(cutoff_factor * deviations, ~strip.holes, weights),
        )

    products, grams, overall, (total, squared, count), distances, tapered = table.reduce(kernel)
    slopes, explained = _column_regressions(field, products.T / total, grams[places] / total)
    noise = (max(squared - total * explained, 0.01 * _ROUNDING**2 * squared) / count) ** 0.5
    # The z that were found are not quite standard, and the model takes over their moments.
    factor, center = field.columns(slopes, np.arange(k)), state.center
    covariance = overall[places] / total
    if len(constant):
        mean = covariance[:, size]
        center = center + field.embed(slopes) @ mean
        covariance = (covariance - np.outer(mean, mean))[:size, :size]
    values, vectors = field.eigh(field.fold(covariance))
    factor = factor @ (vectors * field.spread(np.sqrt(np.abs(values)))) @ dagger(turn @ vectors)

    scales = state.cell_scales
    if reach.size:
        middle, spread = median_and_mad(np.cbrt(np.concatenate(distances)), votes)
        least = np.cbrt([_ROUNDING**2 * squared / total + 1e-200, k])
        reach = np.maximum(middle + 3 * spread, least) ** 1.5 * [1, noise]
    if filler.cell_scales is not None:
        counts = np.maximum(table.count * columns.present, 1)
        scales = _rescaled(filler.cell_scales / cutoff_factor, tapered, counts, k, beta)
    return _State(center, factor, np.array([noise]), reach, scales)


def _column_regressions(field: Field, products: Array, grams: Array) -> tuple[Array, float]:
    """The matrix with the rows r_l M_l⁻¹, and the variance Σ r_l M_l⁻¹ r_lᴴ that it explains.

    It is given the real forms of r = mean x zᴴ, and of each column's M_l = mean z zᴴ as (m, m, p).
    """
    size, _, p = grams.shape
    if field.beta > 1:
        stacked = field.embed(field.fold(grams.T.reshape(-1, size)))
        grams = stacked.reshape(p, size, size).T
    conjugate = np.array([1, -1, -1, -1][: field.beta])
    sides = (field.to_parts(field.fold(products)) * conjugate).reshape(p, size)
    solutions = solve_each(grams + 1e-15 * np.eye(size)[..., None], sides)
    slopes = field.from_parts(solutions.reshape(p, -1, field.beta) * conjugate)
    return slopes, float(np.vdot(solutions, sides))


def _tapered(deviations: Array, present: Array, weights: Array) -> Array:
    """Σw and Σwz² in each column. Their ratio is 1/(1 + _TAPER/β) for normal z of unit variance."""
    squares = np.minimum(deviations, 30) ** 2
    taper = present * np.exp(-_TAPER / 2 * squares)
    return np.array([weights @ taper, weights @ (taper * squares)])


def _rescaled(scales: Array, tapered: Array, counts: Array, k: int, beta: int) -> Array:
    """The scales under which the deviations in columns of so many cells have unit variance."""
    ratios = np.divide(tapered[1], tapered[0], out=np.ones(len(scales)), where=tapered[0] > 0)
    freedom = np.maximum(1 - (k + 1) / counts, 0.5)  # the column's own regression takes the rest
    scales = scales * np.sqrt((1 + _TAPER / beta) * ratios / freedom)
    # A scale that chance has made too small would condemn good cells, so each moves by up to its
    # standard error towards the median one.
    slack = 1 + (beta * counts) ** -0.5
    return np.clip(np.median(scales), scales / slack, scales * slack)
