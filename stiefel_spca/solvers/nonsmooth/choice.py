"""What "auto" runs under an exact penalty: proximal steps, unless the fit is ill conditioned."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import islice

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Quadratic, offered
from stiefel_spca.models.metric import proximal_steps
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.solvers.nonsmooth.lagrangian.moreau import towards_zeros
from stiefel_spca.solvers.nonsmooth.lagrangian.multipliers import augmented_lagrangian, stages
from stiefel_spca.solvers.nonsmooth.lagrangian.semismooth import smooth_hessian
from stiefel_spca.solvers.nonsmooth.proximal import after_lighter_weight, proximal
from stiefel_spca.solvers.steps.quasi_newton import quasi_newton

# The augmented Lagrangian is faster than proximal steps if:
_STEEP = 15  # a concave fit has a greater condition number;
_STIFF = 2  # a convex fit's curvatures vary by more than this many times the penalty's curvature;
_PATIENCE = 300  # or this many proximal steps have not converged, whatever the estimates said.

_RELAXED = (
    1e-3  # `_opening` ends once a round lowers the fit by less than this share of the penalty
)
_MOST_ROUNDS = 50  # of `_opening`
_TURNED = 0.05  # another basis replaces a warm start only if it saves this share of the penalty
_CLEANING = 2  # proximal steps from a warm start, which make its zeros exact
_WARM_SIGMA = 12  # the first σ after those, in units of the penalty's curvature


def adaptive(
    evaluate: Evaluator, point: Array, announce: Callable[[str], None] = lambda name: None
) -> Iterator[Evaluation]:
    """Proximal steps or the augmented Lagrangian; `announce` is told when the second takes over.

    The length of a proximal step is set by the fit's greatest curvature, so convergence is slow if
    the fit is ill conditioned. Concave and convex fits need different tests for that.
    """
    route = _for_concave if evaluate.model.fit.majorises else _for_convex
    return route(evaluate, evaluate(point), partial(announce, "augmented-lagrangian"))


def _for_concave(
    evaluate: Evaluator, at: Evaluation, announce: Callable[[], None]
) -> Iterator[Evaluation]:
    model = evaluate.model
    steps = proximal(evaluate, at.point)
    # If the fit itself fixes the basis, the problem is usually better conditioned than it looks.
    if model.fit.symmetry < Symmetry.ROTATION:
        for at in islice(steps, _PATIENCE):
            yield at
    if _condition(model, at) > _STEEP:
        announce()
        at = yield from towards_zeros(evaluate, at)
        steps = proximal(evaluate, at.point)
    elif _has_many_minima(model, at):
        steps = proximal(evaluate, after_lighter_weight(evaluate, at).point)
    yield from steps


def _has_many_minima(model: Model, at: Evaluation) -> bool:
    """Whether many columns, which only the penalty tells apart, have no supports yet."""
    is_dense = 2 * np.count_nonzero(model.field.moduli(at.point)) > model.p * model.k
    is_free = model.fit.symmetry == Symmetry.ROTATION
    return bool(model.k > tuning.FEW_COLUMNS and is_free and is_dense)


def _for_convex(
    evaluate: Evaluator, at: Evaluation, announce: Callable[[], None]
) -> Iterator[Evaluation]:
    model = evaluate.model
    point = at.point
    bend = float(proximal_steps(model, at, model.exact).penalty.mean())
    mean, spread = _curvatures(evaluate, at)
    if mean > 0 and spread > _STIFF * bend:
        announce()
        own = inner(point, smooth_hessian(model, at)(point)) / inner(point, point)
        best = yield from _opening(evaluate, at, bend, is_relaxed=own < mean - spread)
        if best is at:  # it is near a solution, and a few proximal steps make its zeros exact
            for at in islice(proximal(evaluate, point), _CLEANING):
                yield at
            yield from stages(evaluate, at.point, _WARM_SIGMA)
            return
        at = best
    else:
        taken = 0
        for at in islice(proximal(evaluate, point), _PATIENCE):
            taken += 1
            yield at
        if taken < _PATIENCE:
            return
        announce()
    yield from augmented_lagrangian(evaluate, at.point)


def _condition(model: Model, at: Evaluation) -> float:
    """How many times longer a step could be in the weakest direction than a proximal step is.

    That step has one length for each column. In a sparse basis of a steep spectrum, every column
    holds some of the strongest component, so all of them are short.
    """
    steps = proximal_steps(model, at, model.exact)
    spread = model.field.spread
    if not steps.penalty.any():
        return 1.0
    values, axes = model.fit.span_curvature(at.fit)
    scaled = spread(np.sqrt(steps.lengths)[:, None]) * axes
    metric = (scaled * spread(values + steps.penalty.mean())) @ dagger(scaled)
    return 1 / max(float(np.linalg.eigvalsh(metric)[0]), 1e-16)


def _curvatures(evaluate: Evaluator, at: Evaluation) -> tuple[float, float]:
    """The mean and the deviation of the eigenvalues of the smooth Hessian, by a random probe."""
    model = evaluate.model
    probe = model.field.gaussian(np.random.default_rng(0), model.p, model.k)
    image = smooth_hessian(model, at)(probe)
    mean = inner(probe, image) / inner(probe, probe)
    return mean, norm(image - mean * probe) / norm(probe)


def _opening(
    evaluate: Evaluator, at: Evaluation, bend: float, is_relaxed: bool
) -> Generator[Evaluation, None, Evaluation]:
    """Minimise the smooth parts alone, then rotate to a sparse basis; return the best point seen.

    A start that the first round does not improve is kept, as it is sparse already. One that
    `is_relaxed` already has a low fit, so only the rotation is tried.
    """
    best = at
    penalty = abs(at.cost - at.fit.cost)
    rounds = islice(_relaxations(evaluate, at.point, bend), 0 if is_relaxed else _MOST_ROUNDS)
    for number, point in enumerate(rounds):
        before = at
        at = evaluate(point)
        if at.cost < best.cost:
            best = at
            yield best
        elif number == 0:
            return best
        if before.fit.cost - at.fit.cost <= _RELAXED * penalty:
            break
    turned = evaluate(_localised(evaluate, at.point))
    margin = _TURNED * penalty if is_relaxed else 0.0
    if turned.cost < best.cost - margin:
        best = turned
        yield best
    return best


def _relaxations(evaluate: Evaluator, point: Array, bend: float) -> Iterator[Array]:
    """The point after each round of inverse iteration, or of L-BFGS, on the smooth parts."""
    model = evaluate.model
    fit = offered(model.fit, Quadratic)
    if fit is not None and not model.smooth:
        least, most = fit.spectrum()
        solve = fit.shifted_solver(max(bend / 2, 1e-5 * (most - least)) - least)
        while True:
            point = model.field.polar(solve(solve(solve(point))))
            yield point
    steps = quasi_newton(Evaluator(model.replaced(terms=model.smooth)), point)
    while True:
        taken = list(islice(steps, 20))
        if not taken:
            return
        yield taken[-1].point


def _localised(evaluate: Evaluator, point: Array) -> Array:
    """The basis of the span that lies nearest to k coordinate axes (Damle, Lin and Ying, 2015)."""
    from scipy.linalg import qr

    field, p, k = evaluate.field, evaluate.model.p, evaluate.model.k
    pivots = qr(dagger(point), mode="r", pivoting=True, check_finite=False)[1]
    # Over ℍ each row has two places in the matrix form.
    rows = list(dict.fromkeys((pivots[: 2 * k] % p).tolist()))[:k]
    return point @ field.polar(dagger(point[field.indices(np.array(rows), p)]))
