"""The search among non-negative loadings, whose supports are disjoint.

A step hands each variable to the component that it adds most to, as k-means does with its points
(Pompili et al., 2014). A variable's own variance holds it where it is, so single moves are tried as
well, and the search sets out from several points.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import cast

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.data.scatter import Scatter
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import column_curvatures
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.penalties.count import Disjoint
from stiefel_spca.models.stationarity import variance_per_cost
from stiefel_spca.numerics.thresholding import largest, top
from stiefel_spca.solvers.driver.start import Start

_MOST_FAILURES = 40  # rejected steps in a row
_ROUGH = 1e-4  # a start is followed until its entries move by less than this,
_MOST_STEPS = 50  # or for this many steps
_MOST_ROUNDS = 50  # of moving single variables
_MOVES = 12  # tried in each round
_STEPS_PER_MOVE = 3  # before a move is judged
_SEEDS = 24  # variables from which each column of a seeded guide starts
_POWER_STEPS = 5  # from each of those


def disjoint_steps(
    evaluate: Evaluator, point: Array, *, reassign: bool = False
) -> Iterator[Evaluation]:
    """U ← the point nearest to R − λ/2 + γU, with momentum. The cost never rises.

    γ is zero for as long as that lowers the cost. Unless they may `reassign`, the steps keep each
    variable in its component, and take in unused ones only where there is room.
    """
    model = evaluate.model
    limit = _limit(evaluate)
    at = previous = evaluate(point)
    damping = 0.0 if model.fit.majorises else 1.0  # γ, in units of the curvatures
    streak = 0  # steps since the momentum was last restarted
    failures = 0
    while failures < _MOST_FAILURES:
        if streak % 8 == 0:
            curvatures = _curvatures(evaluate, at)
            rounding = model.rounding(at)
        now, before = (e.majoriser + damping * curvatures * e.point for e in (at, previous))
        target = now + streak / (streak + 3) * (now - before) - limit.weight / 2
        scales = np.maximum(REAL.dots(at.point, target), 0.1 * curvatures)
        allowed = target if reassign else np.where(limit.movable(at.point), target, -np.inf)
        moved = limit.assigned(allowed, scales)
        if np.array_equal(moved, at.point) and not streak:
            return
        trial = evaluate(moved)
        if not trial.cost <= at.cost + rounding:
            if not streak and not (reassign and model.fit.majorises):
                damping = 2 * damping + 0.5
            reassign = reassign and (streak > 0 or 0 < damping < 4)
            streak = 0
            failures += 1
            continue
        # The momentum is dropped once it points against the step.
        along = np.vdot(moved - at.point, (now - limit.weight / 2) / scales - at.point) > 0
        previous, at = at, trial
        streak = streak + 1 if along else 0
        failures = 0
        yield at


def disjoint_search(evaluate: Evaluator, guides: Iterable[Array]) -> Iterator[Evaluation]:
    """Ever better points: from each guide, and then from moving one variable at a time."""
    limit = _limit(evaluate)
    best = None
    for guide in guides:
        at = _settled(evaluate, limit.rounded(guide))
        if best is None or _is_better(evaluate, at, best):
            best = at
            yield best
    assert best is not None
    for _ in range(_MOST_ROUNDS):
        ends = (_after(evaluate, point, _STEPS_PER_MOVE) for point in _moves(evaluate, best))
        better = next((at for at in ends if _is_better(evaluate, at, best)), None)
        if better is None:
            return
        best = _settled(evaluate, better.point)
        yield best


def disjoint_guides(
    evaluate: Evaluator, start: Start, scatter: Scatter | None, at: Evaluation
) -> Iterator[Array]:
    """The start and, unless it was given, other guides. `scatter` has the weights found `at` it."""
    limit = _limit(evaluate)
    guide = start.guide
    k = evaluate.model.k
    yield guide
    if start.given:
        return
    # A contrast of two groups of variables can become two components.
    halves = np.maximum(np.hstack([guide, -guide]), 0)
    alignments = REAL.dots(halves, np.hstack([at.majoriser, -at.majoriser]))
    yield halves[:, largest(alignments, k)]
    if scatter is None:
        return
    counts = np.minimum(limit.counts, limit.counts[0] // k + 1) if limit.rows else limit.counts
    levels = limit.weight * variance_per_cost(evaluate.model, at) / 2
    yield from _seeded(scatter, counts, levels, guide)


def _seeded(scatter: Scatter, counts: Array, levels: Array, directions: Array) -> Iterator[Array]:
    """Guides whose columns each add most to the earlier ones' variance, less 2·level·‖u‖₁.

    In the first guide the columns may overlap, so that an early column with a generous count cannot
    take a later one's variables. In the second they are disjoint.
    """
    p, k = len(scatter.variables), len(counts)
    for apart in (False, True) if k > 1 else (False,):
        guide, factors = np.zeros((p, k)), np.zeros((p, k))  # the Schur complement is S − FFᵀ
        for j in range(k):
            free = np.ones((p, 1), bool)
            if apart:
                free[guide.any(axis=1)] = False
            left = (scatter.diagonal - np.vecdot(factors, factors)) * free[:, 0]
            axes = scatter.field.axes(p, largest(left, min(_SEEDS, p)))
            batch = np.hstack([axes, directions, -directions])
            most = -np.inf
            for step in range(_POWER_STEPS + 1):
                images = scatter.times(batch) - factors @ (factors.T @ batch)
                variances = REAL.dots(batch, images)
                gains = np.where(
                    batch.any(axis=0), variances - 2 * levels[j] * batch.sum(0), -np.inf
                )
                chosen = np.argmax(gains if step else gains[: axes.shape[1]])
                if gains[chosen] > most:
                    most = gains[chosen]
                    guide[:, j] = batch[:, chosen]
                    is_new = variances[chosen] > 1e-13 * (guide[:, j] ** 2 @ scatter.diagonal)
                    factor = images[:, chosen] * (variances[chosen] ** -0.5 if is_new else 0)
                # The first step has no threshold, which one variable's covariances would not pass.
                level = levels[j] if step > 0 else 0.0
                batch = np.maximum(images - level, 0) * free
                if counts[j] < p:
                    batch *= top(batch, counts[j])
                batch /= scatter.field.lengths(batch) + 1e-300
            factors[:, j] = factor
        yield guide


def _moves(evaluate: Evaluator, at: Evaluation) -> Iterator[Array]:
    """Points in which one variable has joined a component, best first by the majoriser's gain."""
    limit = _limit(evaluate)
    point = at.point
    curvatures = _curvatures(evaluate, at)
    ascent = at.majoriser - limit.weight / 2
    scales = np.maximum(REAL.dots(point, ascent), 0.1 * curvatures)
    merits = ascent * np.abs(ascent) / scales
    kept = point > 0
    smallest = np.where(kept, point, np.inf).argmin(axis=0)
    full = limit.spare(point) <= 0  # such a column must drop its smallest entry to take a new one
    held = np.maximum(merits * kept, 0).sum(axis=1)
    gains = np.where(kept, -np.inf, merits - held[:, None] - full * held[smallest])
    gains[kept[:, kept.sum(axis=0) == 1].any(axis=1)] -= scales.max()
    for place in np.argsort(-gains, axis=None, kind="stable")[: min(_MOVES, np.sum(~kept))]:
        i, j = divmod(place, len(scales))
        moved = point.copy()
        if full[j]:
            moved[smallest[j], j] = 0
        moved[i] = 0
        moved[i, j] = max(ascent[i, j] / scales[j], point[smallest[j], j])
        # A component that has lost its only variable takes the best that is left.
        yield limit.assigned(np.where(moved.any(axis=0), moved, 1e-9 * (ascent / scales - 1e3)))


def _settled(evaluate: Evaluator, point: Array) -> Evaluation:
    at = evaluate(point)
    for following in islice(disjoint_steps(evaluate, point, reassign=True), _MOST_STEPS):
        evaluate.check_time()
        move = np.abs(following.point - at.point).max()
        at = following
        if move < _ROUGH:
            break
    return at


def _after(evaluate: Evaluator, point: Array, steps: int) -> Evaluation:
    evaluate.check_time()
    start = evaluate(point)
    return [start, *islice(disjoint_steps(evaluate, point), steps)][-1]


def _is_better(evaluate: Evaluator, new: Evaluation, old: Evaluation) -> bool:
    """Whether it has other supports, and a cost that is lower by more than rounding."""
    enough = old.cost - 1e-7 * _curvatures(evaluate, old).min() - evaluate.model.rounding(old)
    return new.cost < enough and not np.array_equal(new.point > 0, old.point > 0)


def _curvatures(evaluate: Evaluator, at: Evaluation) -> Array:
    """About ‖R_j‖ for each column, and never zero."""
    halves = column_curvatures(evaluate.model, at) / 2
    return halves if halves.all() else np.full(len(halves), _limit(evaluate).weight.max() or 1.0)


def _limit(evaluate: Evaluator) -> Disjoint:
    return cast(Disjoint, evaluate.model.count)
