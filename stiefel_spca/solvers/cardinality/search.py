"""The search for supports, as a method of the one loop."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.data import Table
from stiefel_spca.data.scatter import Scatter
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.adjusted import AdjustedVarianceFit
from stiefel_spca.models.model import Evaluation, Model, point_of
from stiefel_spca.models.penalties.count import Cardinality
from stiefel_spca.models.starts import varimax
from stiefel_spca.models.stationarity import adjusted_model, cost_stationarity, price
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.thresholding import largest
from stiefel_spca.solvers.cardinality.budget import shared_out
from stiefel_spca.solvers.cardinality.disjoint import disjoint_guides, disjoint_search
from stiefel_spca.solvers.cardinality.exchange import exchanges
from stiefel_spca.solvers.cardinality.greedy import Greedy
from stiefel_spca.solvers.cardinality.polish import polished, support_polish
from stiefel_spca.solvers.cardinality.shared_rows import shared_rows
from stiefel_spca.solvers.cardinality.shortlist import contenders, lists_all, shortlist
from stiefel_spca.solvers.cardinality.whole_variables import whole_variables
from stiefel_spca.solvers.driver.canonical import matching
from stiefel_spca.solvers.driver.loop import Claim
from stiefel_spca.solvers.driver.start import Start
from stiefel_spca.solvers.mm import mm

_REWEIGHTINGS = 3  # the most times that supports are chosen, each under new sample weights
_SETTLED_WEIGHTS = 0.1  # a smaller mean change in the weights needs no new choice
_RELAXED_STEPS = 200  # of `mm` without the count, to find a guide
_RIVAL = 0.97  # rounded principal axes are polished too, if they reach this share of the variance
_RIVAL_STEPS = 2  # of that polish
_ROUNDS = 30  # of the final polish, after which the sample weights are held fixed
_STEPS_PER_ROUND = 100
_ROUGH = 1e-4  # the stationarity at which the value of a polish has about eight digits


def support_search(evaluate: Evaluator, start: Start) -> Iterator[Claim]:
    """Choose supports, then the best loadings on them. A given start with its counts keeps its own.

    With data and a count per component it maximises the adjusted variance under the fit's sample
    weights, less any smooth penalties. Otherwise it lowers the cost.
    """
    model, count = evaluate.model, evaluate.model.count
    assert count is not None
    guide = start.guide
    start = start._replace(point=model.feasible(start.point))
    fixed = start.given and count.admits(guide) and not count.spare(guide).any()
    if start.name == "default" and (model.fit.table is None or model.smooth):
        guide = _relaxed(evaluate, guide)
    if model.maximises_adjusted_variance:
        return _by_adjusted_variance(evaluate, start._replace(guide=guide), fixed)
    unlimited = count.counts.min() == model.p and not count.nonnegative
    return _by_cost(evaluate, start._replace(guide=guide), fixed or unlimited)


def _by_adjusted_variance(evaluate: Evaluator, start: Start, fixed: bool) -> Iterator[Claim]:
    model = evaluate.model
    point = start.guide
    assert model.count is not None
    at = evaluate(point)
    table = model.fit.described(at.fit)
    # Supports are chosen again while the samples weigh much differently at the sparse point.
    for attempt in range(0 if fixed else _REWEIGHTINGS):
        images = None if attempt or model.nonnegative else model.fit.cross_covariance(at.fit)
        for point in _chosen(evaluate, table, start, at, images):
            yield Claim(point, np.inf)
        at = evaluate(point)
        previous = table
        table = _reweighted(model.fit.described(at.fit), previous)
        if _change(previous, table) < _SETTLED_WEIGHTS:
            break
    used = np.flatnonzero(model.count.movable(point).any(axis=1))
    scatter = Scatter(table, used)
    rounds = 0
    # Weights that follow the point would undo a fine polish.
    tol = min(evaluate.tol, _ROUGH) if table is model.fit.table else _ROUGH
    while True:
        inner = _within(evaluate, adjusted_model(model, at, scatter))
        reached, measure = polished(inner, point, tol, _STEPS_PER_ROUND)
        stalled = reached.point is point and measure > tol
        point = reached.point
        rounds += 1
        at = evaluate(point)
        previous = table
        # The weights follow the point, unless they never settle.
        table = _reweighted(model.fit.described(at.fit), previous) if rounds < _ROUNDS else table
        used = np.union1d(used, np.flatnonzero(model.count.movable(point).any(axis=1)))
        if _change(previous, table) or len(used) > len(scatter.variables):
            scatter = Scatter(table, used)
            adjusted = adjusted_model(model, at, scatter)
            measure = cost_stationarity(adjusted, adjusted.evaluate(point))
        yield Claim(point, measure)
        if stalled or not measure:
            return
        tol = measure / 300


def _chosen(
    evaluate: Evaluator, table: Table, start: Start, at: Evaluation, images: Array | None
) -> Iterator[Array]:
    """Ever better supports, for the `table` of the samples as seen `at` a point."""
    model, limit = evaluate.model, evaluate.model.count
    assert limit is not None
    if model.nonnegative:
        yield _disjoint_point(evaluate, table, start, at)
        return
    if limit.by_variable:
        yield whole_variables(table.real_gram(), limit, start.guide, evaluate.check_time)
        return
    smoothing = partial(_smoothing, model, price(model, at)) if model.smooth else None
    if not limit.total:
        yield greedy_point(evaluate, table, limit.counts, start, smoothing, images)
        return

    def solved(counts: Array) -> Evaluation:
        point = greedy_point(evaluate, table, counts, start, smoothing, images)
        scatter = Scatter(table, np.flatnonzero(limit.support(point).any(axis=1)))
        inner = _within(evaluate, adjusted_model(model, at, scatter))
        return polished(inner, point, _ROUGH, _STEPS_PER_ROUND)[0]

    counts = limit.allotted(start.guide) if limit.admits(start.guide) else limit.counts
    yield from shared_out(table, counts, limit.least, solved)


def _within(evaluate: Evaluator, model: Model) -> Evaluator:
    """An evaluator of another model, on the clock of this run."""
    inner = Evaluator(model)
    inner.check_time = evaluate.check_time
    return inner


def _disjoint_point(evaluate: Evaluator, table: Table, start: Start, at: Evaluation) -> Array:
    """Non-negative components of much adjusted variance, under the samples as seen `at` a point."""
    model = evaluate.model
    scatter = Scatter(table, np.arange(table.p))
    inner = _within(evaluate, adjusted_model(model, at, scatter))
    *_, best = disjoint_search(inner, disjoint_guides(evaluate, start, scatter, at))
    if start.earlier is None or model.symmetry < Symmetry.PERMUTATION:
        return best.point
    return best.point[:, matching(model.field, best.point, start.earlier)]


def greedy_point(
    evaluate: Evaluator,
    table: Table,
    counts: Array,
    start: Start,
    smoothing: "partial[tuple[Array, Array]] | None" = None,
    images: Array | None = None,
) -> Array:
    """Components of these counts, chosen one at a time among a shortlist of the variables.

    `images` are the table's covariance times the guide of the start, if that is known.
    """
    field, guide, k = evaluate.field, start.guide, len(counts)

    def greedy_among(variables: Array) -> Greedy:
        scatter = Scatter(table, variables)
        return Greedy(scatter, smoothing and partial(smoothing, scatter), k, evaluate.check_time)

    whole = greedy_among(np.arange(table.p)) if lists_all(table, counts) else None

    def times(matrix: Array) -> Array:
        if whole is None:
            return table.in_single().product(matrix)
        return field.completed(whole.scatter.times(matrix[:, :k]))

    if images is None:
        images = times(guide)
    if start.earlier is not None:  # it suggests supports, but a new factor may have come since
        guide = field.polar(times(field.polar(images)))
        images = times(guide)
    turn = field.principal(dagger(guide) @ images)[1]
    turns = field.join([turn, dagger(guide) @ varimax(field, guide)])
    used = np.flatnonzero(field.moduli(start.point).any(axis=1))
    greedy = whole or greedy_among(np.union1d(shortlist(table, images @ turns, counts), used))
    rows = greedy.scatter.rows
    if start.given:
        block = greedy.choose(counts, start.guide[rows], None)
    elif start.earlier is not None:
        earlier = start.earlier[rows]
        blocks = (
            greedy.choose(counts, earlier, None),
            greedy.choose(counts, guide[rows], turns),
        )
        block = _best(greedy, [_matched(field, counts, each, earlier) for each in blocks])
    else:
        block = greedy.choose(counts, guide[rows], turns)
        block = _beside_axes(evaluate, greedy, counts, block, guide[rows] @ turns)
    point = greedy.scatter.widened(block)
    if whole is None:
        wanted = contenders(table, point, counts)
        if not np.isin(wanted, greedy.scatter.variables).all():
            greedy = greedy_among(wanted)
    if not (whole and k == 1):
        point = greedy.scatter.widened(greedy.revisited(counts, point[greedy.scatter.rows]))
    return point if start.earlier is None else _matched(field, counts, point, start.earlier)


def _matched(field: Field, counts: Array, point: Array, earlier: Array) -> Array:
    """The columns in the order of the earlier ones that they resemble, if the counts allow that."""
    reordered = field.columns(point, matching(field, point, earlier))
    return reordered if ((field.moduli(reordered) > 0).sum(axis=0) <= counts).all() else point


def _beside_axes(
    evaluate: Evaluator, greedy: Greedy, counts: Array, block: Array, directions: Array
) -> Array:
    """The best of a point that was chosen in turn, and the two sets of `directions` rounded.

    Supports that share variables restrict one another, which a choice in turn does not foresee.
    Their columns can only move together, so close rivals are compared after a short polish.
    """
    field, k = greedy.field, len(counts)
    if greedy.smoothing:
        return block
    # Supports may be apart only because a spare entry of one holds a variable that another needs.
    share = _RIVAL if np.count_nonzero(field.moduli(block), axis=1).max() > 1 else 1.001
    limit = Cardinality(counts)._term(field, greedy.p, len(counts))
    enough = share * greedy.adjusted_variance(block)
    close = {}
    for axes in (field.columns(directions, np.arange(k) + first) for first in (0, k)):
        cut = limit.prox(axes, 0)  # not yet orthogonal, which is the dearer part of rounding
        if greedy.adjusted_variance(cut / field.spread(field.lengths(cut) + 1e-300)) > enough:
            rival = limit.rounded(axes)
            if greedy.adjusted_variance(rival) > enough:
                close[limit.support(rival).tobytes()] = rival
    close.pop(limit.support(block).tobytes(), None)
    if not close:
        return block
    scatter = greedy.scatter
    fit = AdjustedVarianceFit(scatter, k)
    inner = _within(evaluate, evaluate.model.replaced(fit=fit, terms=[limit]))
    ends = []
    for rival in (greedy.revisited(counts, block), *close.values()):
        begin = inner(scatter.widened(rival))
        end = [begin, *islice(support_polish(inner, begin.point), _RIVAL_STEPS)][-1]
        ends.append(end.point[scatter.rows])
    return _best(greedy, ends)


def _best(greedy: Greedy, blocks: list[Array]) -> Array:
    return blocks[largest(np.array([greedy.adjusted_variance(block) for block in blocks]), 1)[0]]


def _smoothing(
    model: Model, price: float, scatter: Scatter, j: int, batch: Array
) -> tuple[Array, Array]:
    """The smooth penalties of each candidate for column j, and their majoriser, in units of M."""
    field, k = model.field, model.k
    values, shifts = np.zeros(len(batch)), np.zeros_like(batch)
    for i, column in enumerate(batch):
        alone = np.zeros((model.p * field.multiplicity, k * field.multiplicity), batch.dtype)
        alone[scatter.rows, j::k] = field.completed(column[:, None])
        for term in model.smooth:
            value, gradient, shift = term.evaluate(alone)
            values[i] += value
            shifts[i] += field.multiplicity * (alone * shift - gradient / 2)[scatter.rows, j]
    return price * values, price * shifts


def _reweighted(new: Table, old: Table) -> Table:
    """The newly weighted table, unless very sparse loadings have made outliers of most rows."""
    return new if 2 * new.weighted_rows >= old.weighted_rows else old


def _change(old: Table, new: Table) -> float:
    return 0.0 if new is old else float(new.xp.mean(abs(new.weights - old.weights)))


def _by_cost(evaluate: Evaluator, start: Start, fixed: bool) -> Iterator[Claim]:
    model = evaluate.model
    best = evaluate(start.point)
    assert model.count is not None
    for at in [] if fixed else _candidates(evaluate, start):
        # A non-negative start may hold rounding errors in place of zeros, so a tie replaces it.
        margin = -1 if model.nonnegative and best.point is start.point else 1
        if at.cost < best.cost - margin * model.rounding(best):
            best = at
            yield Claim(best.point, np.inf)
    yield Claim(best.point, cost_stationarity(model, best))
    for at in support_polish(evaluate, best.point):
        yield Claim(at.point, cost_stationarity(model, at))


def _candidates(evaluate: Evaluator, start: Start) -> Iterator[Evaluation]:
    """The points that a search for a low cost passes through."""
    model = evaluate.model
    assert model.count is not None
    if model.nonnegative:
        at = evaluate(start.guide)
        scatter = None
        if model.fit.table is not None and not start.given:
            scatter = Scatter(model.fit.described(at.fit), np.arange(model.p))
        yield from disjoint_search(evaluate, disjoint_guides(evaluate, start, scatter, at))
        return
    for guide in _guides(evaluate, start):
        yield from exchanges(evaluate, model.count.rounded(guide))


def _guides(evaluate: Evaluator, start: Start) -> Iterator[Array]:
    """Dense or sparse points whose largest entries may make good supports."""
    model, field = evaluate.model, evaluate.field
    assert model.count is not None
    yield start.guide
    if start.given:
        return
    if model.fit.table is None:
        yield varimax(field, start.guide)
        return
    table = model.fit.described(evaluate(start.guide).fit)
    found = shared_rows(table, start.guide, model.count.counts[0], evaluate.check_time)
    if found is not None:
        yield found


def _relaxed(evaluate: Evaluator, point: Array) -> Array:
    """An approximate minimum without the limit on non-zeros."""
    relaxed = Evaluator(evaluate.model.replaced(terms=evaluate.model.smooth))
    for reached in islice(mm(relaxed, point), _RELAXED_STEPS):
        evaluate.check_time()
        point = point_of(reached)
        if cost_stationarity(relaxed.model, relaxed(point)) < 1e-4:
            break
    return point
