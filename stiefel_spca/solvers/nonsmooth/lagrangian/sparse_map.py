"""The augmented Lagrangian method for a sparse map, with Newton's steps from the start.

Differences make the Hessian of the envelope so ill-conditioned that first-order steps barely move a
long flat stretch. But AᵀDA is then sparse, and its factorisation is a preconditioner that leaves
conjugate gradients only the fit to deal with.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part, inner, tangent_part
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import column_curvatures
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.penalties.hyperbolic import ROUNDS, Curvature, Hyperbolas
from stiefel_spca.models.starts import varimax
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients
from stiefel_spca.numerics.weighted_tangent import Map
from stiefel_spca.solvers.nonsmooth.lagrangian.semismooth import smooth_hessian

_MOST_STEPS = 100  # in one round; the first takes the most, usually 5 to 50
_SHORTEST_STEP = 1e-4  # as a share of Newton's step
# The damping is a share of each column's curvature. After a short step it lies between these
# bounds. More would not keep a step from crossing a corner, and would hide what is left to gain.
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e-4, 1.0


def sparse_lagrangian(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    """Lower the envelope by Newton's steps; then narrow its corners, and update the multiplier."""
    assert evaluate.model.mapped is not None
    at = evaluate(point)
    envelope = Hyperbolas.widest(evaluate.model.mapped, at.image)

    # The first round decides which minimum is reached, so it is run from three bases.
    newton = _Newton(evaluate, at)
    yield from newton.minimise(envelope)
    for basis in _other_bases(evaluate.model, at):
        rival = _Newton(evaluate, evaluate(basis))
        (last,) = deque(rival.minimise(envelope), maxlen=1)
        if last.cost < newton.at.cost:
            newton = rival
            yield last

    while envelope.rounds < ROUNDS:
        envelope = envelope.narrowed(newton.at.image)
        yield from newton.minimise(envelope)


def _other_bases(model: Model, at: Evaluation) -> list[Array]:
    """The varimax bases of AU and of U; none unless the penalty alone depends on the basis."""
    field = model.field
    is_blind = model.fit.symmetry == Symmetry.ROTATION
    if model.k == 1 or not is_blind or model.symmetry == Symmetry.ROTATION:
        return []
    turn = np.linalg.lstsq(at.image, varimax(field, at.image))[0]
    bases = [at.point @ field.polar(turn), varimax(field, at.point)]
    return [field.structured(basis) for basis in bases if basis is not at.point]


class _Newton:
    """Damped primal-dual Newton steps. The point, the lagged Y and the damping carry over."""

    def __init__(self, evaluate: Evaluator, at: Evaluation) -> None:
        model = evaluate.model
        assert model.mapped is not None
        self.evaluate = evaluate
        self.model = model
        self.penalty = model.mapped
        self.map = model.mapped.map
        self.at = at
        self.lagged = np.zeros_like(at.image)
        self.damping = _FIRST_DAMPING

    def minimise(self, envelope: Hyperbolas) -> Iterator[Evaluation]:
        """Steps until a full one gains little. Each comes with the Y that it predicts."""
        noise = self.model.rounding(self.at) + envelope.noise
        for _ in range(_MOST_STEPS):
            curvature = envelope.curvature(self.at.image, self.lagged)
            step, gain = self._direction(envelope, curvature)
            length = self._move(envelope, step, gain, noise)
            predicted = curvature.dual + curvature.times(self.map.times(step))
            self.lagged = envelope.lagged(self.lagged, predicted)
            if length == 1:
                self.damping /= 4
            else:
                self.damping = min(max(4 * self.damping, _LEAST_DAMPING), _MOST_DAMPING)
            yield replace(self.at, dual=self.penalty.outer.clipped(predicted, 1.0))
            if length == 1 and gain <= envelope.negligible + noise:
                return

    def _direction(self, envelope: Hyperbolas, curvature: Curvature) -> tuple[Array, float]:
        """Newton's step by truncated conjugate gradients, and the slope downhill along it."""
        model, at, A = self.model, self.at, self.map
        gradient = tangent_part(at.point, at.gradient + A.adjoint(curvature.dual))
        multiplier = hermitian_part(dagger(at.point) @ (at.gradient + A.adjoint(self.lagged)))
        inverse, scales = self._preconditioner(curvature.diagonal)
        # The cost may be invariant to a phase or a rotation of U, but the envelope is not, because
        # of its shift. A proximal term as large as the shift keeps U from drifting that way.
        proximal = self.damping * scales + self.penalty.outer.value(envelope.shift)
        multiplier = multiplier - np.diag(model.field.spread(proximal))
        fit = partial(model.hessian, at) if model.fit.has_hessian else smooth_hessian(model, at)

        def hessian(vector: Array) -> Array:
            self.evaluate.check_time()
            return fit(vector) + A.adjoint(curvature.times(A.times(vector))) - vector @ multiplier

        step = conjugate_gradients(
            hessian, -gradient, inverse, accuracy=0.03, most_steps=50, preconditioned=True
        )
        if not step.any():  # the very first direction curves downwards
            step = inverse(-gradient)
        step = model.field.structured(step)
        return step, -inner(gradient, step)

    def _preconditioner(self, weights: Array) -> tuple[Map, Array]:
        """The inverse of AᵀD_jA + c_j on the tangent space, and the curvature c_j of each column.

        A fit of the span alone has no curvature along a turn of the basis. Without that correction,
        steep spectra would take a step of conjugate gradients for each pair of columns.
        """
        model, at = self.model, self.at
        fit = column_curvatures(model, at)
        # That of the penalty on the manifold. Its floors keep the systems far from singular.
        bend = max(at.cost - at.smooth_cost, 1e-6 * self.penalty.typical[0]) / at.point.shape[1]
        scales = fit + np.maximum(bend or 1.0, 1e-8 * fit)
        along_span = fit if model.fit.symmetry == Symmetry.ROTATION else None
        shifts = (1 + self.damping) * scales
        return self.map.tangent_solver(at.point, weights, shifts, along_span), scales

    def _move(self, envelope: Hyperbolas, step: Array, gain: float, noise: float) -> float:
        """Go along the step as far as Armijo's rule allows, and return that share of it."""
        at = self.at
        length = 1.0
        highest = at.smooth_cost + envelope.value(at.image) + noise
        while True:
            self.at = self.evaluate(self.model.field.polar(at.point + length * step))
            value = self.at.smooth_cost + envelope.value(self.at.image)
            if value <= highest - 1e-4 * length * gain or length < _SHORTEST_STEP:
                return length
            length /= 2
