"""Semismooth Newton steps on the envelope. As σ grows they become Newton's steps on the support."""

from collections.abc import Iterator

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.models.fits.protocols import Quadratic, offered
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients
from stiefel_spca.numerics.lbfgs import armijo
from stiefel_spca.numerics.weighted_tangent import Map, multiplier_solver
from stiefel_spca.solvers.nonsmooth.lagrangian.envelope import Envelope, Pair


class Newton:
    """Levenberg's damping carries over from one envelope to the next."""

    def __init__(self) -> None:
        self.damping = 0.1  # in units of the metric's `bend`

    def steps(self, envelope: Envelope, pair: Pair) -> Iterator[Pair]:
        """Points of ever lower value, for as long as there are any."""
        while True:
            direction = self._direction(envelope, pair)
            following = armijo(envelope, pair, pair.gradient, direction, 20)
            if following is None:
                return
            whole = norm(following.at.point - pair.at.point) > 0.7 * norm(direction)
            self.damping = self.damping / 4 if whole else max(2 * self.damping, 1e-4)
            pair = following
            yield pair

    def _direction(self, envelope: Envelope, pair: Pair) -> Array:
        point = pair.at.point
        metric, field = envelope.metric, envelope.field
        jacobian, factors = envelope.term.prox_derivative(point + envelope.shift, envelope.steps)
        hessian = smooth_hessian(envelope.model, pair.at)
        force, precondition = _projections(envelope, point, factors)
        damping = field.spread(self.damping * metric.bend)

        def times(vector: Array) -> Array:
            envelope.evaluate.check_time()
            penalty = envelope.spread * (vector - jacobian(vector))
            return force(hessian(vector) + penalty + damping * vector - vector @ pair.multiplier)

        side = -force(pair.gradient)
        direction = conjugate_gradients(times, side, precondition, accuracy=0.1, most_steps=100)
        # The direction is zero if the first one tried has negative curvature.
        return field.structured(direction if direction.any() else precondition(side))


def _projections(envelope: Envelope, point: Array, factors: Array) -> tuple[Map, Map]:
    """Two maps: one removes a gradient's normal part, and one preconditions to a tangent step."""
    metric, sigma = envelope.metric, envelope.sigma
    adjoint = dagger(point)
    inverse = metric.late(sigma, factors)
    solve = None
    if (sigma > metric.fit).any():
        # Tangency must then be restored on the support, as a move off it costs σ.
        weights = metric.diagonal(sigma, factors)
        solve = multiplier_solver(point, weights)
    if solve is None:
        weights = 1 / envelope.spread

    def normal(vector: Array) -> Array:
        if solve is None:
            return point @ envelope.multiplier(point, vector * envelope.spread)
        return point @ solve(adjoint @ vector)

    def project(force: Array) -> Array:
        return force - normal(weights * force)

    def precondition(force: Array) -> Array:
        step = inverse(force)
        return step - weights * normal(step)

    return project, precondition


def smooth_hessian(model: Model, at: Evaluation) -> Map:
    """The Hessian of the smooth parts. A difference of gradients serves any fit."""
    if offered(model.fit, Quadratic):
        return lambda vector: model.hessian(at, vector)

    def difference(vector: Array) -> Array:
        step = model.fit.precision**0.45 / (norm(vector) or 1.0)
        moved = model.evaluate(at.point + step * vector, at.fit.state)
        return (moved.gradient - at.gradient) / step

    return difference
