"""The augmented Lagrangian with Z minimised out, which is a smooth function of U."""

from collections.abc import Callable
from typing import NamedTuple

from stiefel_spca.algebra import Array, dagger, hermitian_part, inner
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.numerics.lbfgs import Geometry
from stiefel_spca.numerics.retraction import are_uneven, as_one, retracted
from stiefel_spca.numerics.support import dense_multiplier
from stiefel_spca.solvers.nonsmooth.lagrangian.preconditioners import Preconditioners


class Pair(NamedTuple):
    """A point U, with the Z that is best for it."""

    at: Evaluation
    sparse: Array  # Z = prox(U + Y/σ)
    dual: Array  # Y + σ(U − Z): a subgradient of the penalty at Z, and the next Y
    value: float
    multiplier: Array  # Λ, of UᴴU = I
    gradient: Array  # Riemannian


class Envelope(Geometry[Pair]):
    """fit(U) + min over Z of penalty(Z) + σ‖U + Y/σ − Z‖²/2, for one Y and a σ for each column."""

    def __init__(
        self, evaluate: Evaluator, metric: Preconditioners, dual: Array, sigma: Array
    ) -> None:
        model = evaluate.model
        assert model.exact is not None
        self.evaluate = evaluate
        self.model = model
        self.field = evaluate.field
        self.term = model.exact
        self.metric = metric
        self.sigma = sigma
        self.spread = self.field.spread(as_one(sigma))  # σ, laid out to multiply a matrix
        self.steps = 1 / sigma
        self._step = as_one(self.steps)
        self.shift = dual / self.spread  # Y/σ
        self._is_uneven = are_uneven(sigma)
        self._rounding = 0.0  # of the value, as found at the first point

    def pair(self, at: Evaluation) -> Pair:
        """The value and the gradient at a point."""
        self._rounding = self._rounding or self.model.rounding(at)
        shifted = at.point + self.shift
        sparse = self.term.prox(shifted, self._step)
        gap = shifted - sparse
        dual = gap * self.spread
        value = at.smooth_cost + self.term.value(sparse) + inner(gap, dual) / 2
        force = at.gradient + dual
        multiplier = self.multiplier(at.point, force)
        return Pair(at, sparse, dual, value, multiplier, force - at.point @ multiplier)

    def updated(self, pair: Pair, growth: float) -> "Envelope":
        """The envelope of the next Y, with σ grown by a factor."""
        return Envelope(self.evaluate, self.metric, pair.dual, growth * self.sigma)

    def multiplier(self, point: Array, force: Array) -> Array:
        """The Λ for which UΛ is the normal part of a Euclidean gradient `force`."""
        if self._is_uneven:
            return dense_multiplier(self.field, point, force, self.steps)
        return hermitian_part(dagger(point) @ force)

    def gradient(self, at: Pair) -> Array:
        return at.gradient

    def preconditioner(self, at: Pair) -> Callable[[Array], Array]:
        return self.metric.early(self.sigma, at.sparse)

    def tangent(self, at: Pair, vector: Array) -> Array:
        # The retraction removes the normal part. An orthogonal projection would mix directions of
        # high curvature into the step.
        return vector

    def moved(self, at: Pair, direction: Array) -> Pair:
        return self.pair(self.evaluate(retracted(self.field, at.at.point + direction, self.steps)))

    def rise(self, old: Pair, new: Pair) -> float:
        rise = new.value - old.value
        if abs(rise) <= self._rounding:
            return inner(old.gradient + new.gradient, new.at.point - old.at.point) / 2
        return rise

    def secant(self, old: Pair, new: Pair, change: Array) -> tuple[Array, Array]:
        return new.at.point - old.at.point, change
