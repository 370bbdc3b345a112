"""The augmented Lagrangian on U = Z, minimised by L-BFGS with the span and the basis apart.

With Z minimised out, it is the fit plus the Moreau envelope of the penalty at U + Y/σ. That is a
smooth cost like any other, so it takes the same steps as `mm` does.
"""

from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from stiefel_spca.algebra import Array, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import proximal_steps
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.penalties.terms import ProxTerm, SmoothTerm
from stiefel_spca.solvers.steps.held_weights import in_rounds
from stiefel_spca.solvers.steps.span_and_basis import Frame, SpanAndBasis

# σ is measured against the bend: the negative curvature λ‖u‖₁ that an ℓ1 penalty gives the
# Lagrangian of UᴴU = I. Under a small σ the updates of Y cycle; under a large one L-BFGS is slow.
_FIRST_SIGMA = 10
_GROWTH = 1.3
# σ grows while either of these holds:
_FIRM = 12  # the envelope's mean curvature (σ on the zeros, 0 elsewhere) is below this many bends;
_SOLVED = 0.1  # this times the gradient is below ‖U − Z‖ √(bend · stiffness).

_MOST_STEPS = 10  # for each Y, unless they halve the gradient sooner
_PATIENCE = 100  # values of Y in a row that neither lower the cost nor halve the error
_SHOWN = 30  # at least one value of Y in so many gives an iterate
_ROUNDING = 1e-13  # of the error


class MoreauEnvelope(SmoothTerm):
    """min over Z of h(Z) + σ‖U + Y/σ − Z‖²/2. Its gradient Y + σ(U − Z) is the next Y."""

    term: ProxTerm
    sigma: float
    shift: Array  # Y/σ

    def __init__(self, term: ProxTerm, dual: Array, sigma: float) -> None:
        vars(self).update(term=term, sigma=sigma, shift=dual / sigma, symmetry=term.symmetry)

    def evaluate(self, point: Array) -> tuple[float, Array, float]:
        gap = point + self.shift
        sparse = self.term.prox(gap, 1 / self.sigma)
        gap -= sparse
        value = self.term.value(sparse) + self.sigma * inner(gap, gap) / 2
        return value, self.sigma * gap, self.sigma / 2

    def curvature(self, point: Array) -> Array:
        kept = self.term.prox_derivative(point + self.shift, 1 / self.sigma)[1]
        return self.term.field.spread(self.sigma * np.maximum(1 - kept, 0))


class _Multipliers:
    """Y and σ, and the geometry. They carry over from one round on a majoriser to the next."""

    def __init__(self, model: Model, at: Evaluation, earlier: tuple[Array, float] | None) -> None:
        steps = proximal_steps(model, at, model.exact)
        self.bend = float(steps.penalty.mean())
        self.stiffness = 1 / float(steps.lengths.mean())  # of a column, with the fit
        self.geometry = SpanAndBasis(model)
        self.dual, self.sigma = earlier or (np.zeros_like(at.point), _FIRST_SIGMA * self.bend)
        self.error = np.inf  # about the stationarity
        self.updates = 0
        self._least_cost = np.inf
        self._halved_error = np.inf  # the error when it last halved
        self._idle = 0  # values of Y since either of those fell

    def steps(self, evaluate: Evaluator, at: Evaluation) -> Iterator[tuple[Evaluation, float]]:
        """For each Y, the point after a few steps on its envelope; then Y ← Y + σ(U − Z)."""
        model = evaluate.model
        assert model.exact is not None
        most = _FIRM * self.bend * model.p  # the σ that one zero in each column would need
        while self.error > max(evaluate.tol, _ROUNDING) and self._idle < _PATIENCE:
            envelope = MoreauEnvelope(model.exact, self.dual, self.sigma)
            smooth = evaluate.of(model.replaced(terms=[*model.smooth, envelope]))
            frame = self._lowered(smooth, smooth.complete(at.fit))
            at = evaluate.complete(frame.at.fit)

            earlier = self.dual
            self.dual = envelope.evaluate(at.point)[1]
            apart = norm(self.dual - earlier) / self.sigma  # ‖U − Z‖
            gradient = norm(frame.gradient)
            self.error = 2 * max(apart, gradient / self.stiffness) / at.point.shape[1] ** 0.5
            self._note_progress(at.cost)
            is_soft = self.sigma < most and envelope.curvature(at.point).mean() < _FIRM * self.bend
            if is_soft or _SOLVED * gradient < apart * (self.bend * self.stiffness) ** 0.5:
                self.sigma *= _GROWTH
            yield at, self.error

    def _lowered(self, smooth: Evaluator, at: Evaluation) -> Frame:
        frames = self.geometry.descent(smooth, at)
        frame = next(frames)
        goal = norm(frame.gradient) / 2
        for frame in islice(frames, _MOST_STEPS):
            smooth.check_time()
            if norm(frame.gradient) < goal:
                break
        return frame

    def _note_progress(self, cost: float) -> None:
        self.updates += 1
        self._idle += 1
        if cost < self._least_cost:
            self._least_cost = cost
            self._idle = 0
        if self.error < self._halved_error / 2:
            self._halved_error = self.error
            self._idle = 0


def towards_zeros(
    evaluate: Evaluator, at: Evaluation, earlier: tuple[Array, float] | None = None
) -> Generator[Evaluation, None, Evaluation]:
    """Points that approach a minimum, though without exact zeros; it returns the best of them.

    `earlier` holds the Y and σ at which another stage has ended.
    """
    multipliers = _Multipliers(evaluate.model, at, earlier)
    best = at
    shown_error, shown_update = np.inf, 0
    for reached in in_rounds(multipliers.steps, evaluate, at):
        best = reached if reached.cost < best.cost else best
        # Judging a point may cost as much as a hundred steps, so only clear progress is shown.
        if multipliers.error < shown_error / 3 or multipliers.updates >= shown_update + _SHOWN:
            shown_error, shown_update = multipliers.error, multipliers.updates
            yield reached
    return best
