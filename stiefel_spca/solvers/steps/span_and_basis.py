"""L-BFGS on the Stiefel manifold, in a geometry that moves the span of U and its basis apart.

Write U = VQ with Q unitary. A step is a pair (Δ, Ω), with Δ ⊥ V and Ω skew-Hermitian:

    V ← polar(V + Δ),    Q ← Q Cayley(Ω).

The fit resists Δ, and does so far more for its strong components than for its weak ones. Often only
the penalty resists the turn Ω. One polar step for both would let a turn carry the large moves of
weak components into the strong ones. So each part has its own retraction and its own metric.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, dagger, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import resolvable
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.stationarity import cost_stationarity
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.lbfgs import Geometry, Memory, armijo, lbfgs
from stiefel_spca.numerics.retraction import quick_polar
from stiefel_spca.numerics.weighted_tangent import Map

_MEMORY = 10  # of L-BFGS
_METRIC_STEPS = 10  # the metric is computed again after this many steps,
_METRIC_DISTANCE = 0.3  # or after the columns of U have moved this far
# The change in a fit's gradient over a longer step per column says little about its local
# curvature, so L-BFGS does not learn from such a step.
_LOCAL = 0.15
_GRADED = 1e6  # a component that is this much weaker loses its digits in a mixed basis
# The diagonal of the Hessian leaves out how the turns of different pairs act on each other, so no
# pair is taken to be softer than this share of the mean.
_SOFTEST_TURN = 0.05
# The span adapts to a turn, which leaves about this share of the penalty's curvature along it.
_YIELDING = 0.5


class Frame(NamedTuple):
    """A point U = VQ. Its vectors are (p + k, k) matrices, with Δ above Ω."""

    at: Evaluation
    turn: Array  # Q
    gradient: Array
    step: Array | None  # the vector that led here, if one did


class Metric:
    """An approximate inverse Hessian, from the fit's curvature K and the penalties' diagonal D.

    On Δ it is (K + dI)⁻¹ from the right, where d is the mean of D. Before and after that, each
    entry of ΔQ is scaled by √((K_jj + d) / (K_jj + D_ij)), which is exact for a diagonal K. On Ω it
    divides the pair (a, b) by Σ_i (D_ia |u_ib|² + D_ib |u_ia|²) / 2 plus the fit's share.
    """

    def __init__(self, model: Model, frame: Frame) -> None:
        field, fit = model.field, model.fit
        at = frame.at
        diagonal = np.zeros(at.point.shape)
        pull = np.zeros(model.k)
        for term in model.smooth:
            diagonal += term.curvature(at.point)
            if not term.sparsifies:  # a prior holds each column as a fit would
                pull += field.lengths(term.value_and_gradient(at.point)[1])
        diagonal = diagonal[: model.p, : model.k]  # over ℍ the rest repeats this
        mean = diagonal.mean()

        values, self.axes = fit.span_curvature(at.fit)
        values = resolvable(values + pull.mean(), fit.precision) + 1e-300
        self.is_graded = values.max() > _GRADED * values.min()
        self._inverse = (self.axes / field.spread(values + mean)) @ dagger(self.axes)
        own = field.squared_moduli(self.axes) @ values
        self._scales = field.spread(np.sqrt((own + mean) / (own + diagonal)))
        self._turn = frame.turn
        self._height = len(at.point)

        pairs = diagonal.T @ field.squared_moduli(at.point)
        # A penalty without curvature still resists a turn through the constraint UᴴU = I.
        held = np.abs(field.dots(at.point, at.gradient + 2 * at.fit.majoriser)).mean()
        least = _SOFTEST_TURN * max(pairs.mean(), held) + 1e-300
        pairs = (pairs + pairs.T) / 2 + (pull + pull[:, None]) / 2 + least
        self._pairs = field.spread(1 / (_YIELDING * pairs + fit.turn_curvature(at.fit)))

    def __call__(self, vector: Array) -> Array:
        scaled = vector[: self._height] @ self._turn
        scaled *= self._scales
        scaled = scaled @ self._inverse
        scaled *= self._scales
        result = np.empty_like(vector)
        np.matmul(scaled, dagger(self._turn), out=result[: self._height])
        np.multiply(vector[self._height :], self._pairs, out=result[self._height :])
        return result


class SpanAndBasis(Geometry[Frame]):
    """The geometry, and what L-BFGS has learnt in it. That carries over to a similar cost."""

    attempts = 6  # the plain step is a better fallback than a much shortened one
    evaluate: Evaluator
    _metric: Metric

    def __init__(self, model: Model) -> None:
        self.field, self.k = model.field, model.k
        self._height = model.p * self.field.multiplicity
        self._identity = np.eye(model.k * self.field.multiplicity)
        self._memory = Memory(_MEMORY)
        self._turn = self._identity
        self._age = np.inf  # steps since the metric was computed
        self._distance = 0.0  # moved since then
        self._rounding = 0.0
        self._unmixing: Array | None = None
        # Where each column has a fit of its own, earlier steps turn with the columns, and Q = I.
        self._carries = model.fit.symmetry == Symmetry.ROTATION
        # Ω has no entries for the changes of basis that the cost does not notice.
        self._turns = model.symmetry < Symmetry.ROTATION
        noticed = np.full((model.k, model.k), 1.0 if self._turns else 0.0)
        if model.symmetry >= Symmetry.PHASE:
            np.fill_diagonal(noticed, 0)
        self._noticed = self.field.spread(noticed)

    def descent(self, evaluate: Evaluator, at: Evaluation) -> Iterator[Frame]:
        """The start, and then points of ever lower cost for as long as there are any."""
        self.evaluate = evaluate
        start = self._frame(at, self._turn, None)
        yield start
        for frame in lbfgs(self, start, self._memory):
            self._turn = frame.turn
            yield frame

    def _frame(self, at: Evaluation, turn: Array, step: Array | None) -> Frame:
        """For the Euclidean gradient G, that of Δ is (I − UUᴴ)GQᴴ and that of Ω is skew(UᴴG)."""
        overlaps = dagger(at.point) @ at.gradient
        gradient = np.empty((self._height + len(turn), len(turn)), overlaps.dtype)
        np.matmul(at.gradient - at.point @ overlaps, dagger(turn), out=gradient[: self._height])
        gradient[self._height :] = (overlaps - dagger(overlaps)) * (self._noticed / 2)
        return Frame(at, turn, gradient, step)

    def gradient(self, at: Frame) -> Array:
        return at.gradient

    def preconditioner(self, at: Frame) -> Map:
        if self._age >= _METRIC_STEPS or self._distance > _METRIC_DISTANCE:
            model = self.evaluate.model
            self._metric = Metric(model, at)
            self._rounding = model.rounding(at.at)
            self._age = 0
            self._distance = 0.0
            if self._metric.is_graded and not self._turns:
                self._unmixing = self._metric.axes
        self._age += 1
        return self._metric

    def tangent(self, at: Frame, vector: Array) -> Array:
        point = at.at.point
        move = vector[: self._height]
        move -= point @ (dagger(point) @ move)
        widest = np.abs(vector[self._height :]).max()  # in radians
        return vector / widest if widest > 1 else vector

    def moved(self, at: Frame, direction: Array) -> Frame:
        # A direction may consist of rounding errors, which over ℍ lack the adjoint's structure.
        move = self.field.structured(direction[: self._height] @ at.turn)
        point = quick_polar(self.field, at.at.point + move)
        if self._turns:
            half = self.field.structured(direction[self._height :] / 2)
            turn = np.linalg.solve(self._identity - half, self._identity + half)
        elif self._unmixing is not None:  # the basis is free, and the principal one is safest
            turn = self.field.polar(self._unmixing)
            self._unmixing = None
        else:
            return self._frame(self.evaluate(point), at.turn, direction)
        point = self.field.structured(point @ turn)
        carried = at.turn @ turn if self._carries else at.turn
        return self._frame(self.evaluate(point), carried, direction)

    def rise(self, old: Frame, new: Frame) -> float:
        """From the trapezoid rule on the gradients, once rounding hides it in the costs."""
        rise = new.at.cost - old.at.cost
        if abs(rise) > self._rounding or new.step is None:
            return rise
        return inner(old.gradient + new.gradient, new.step) / 2

    def secant(self, old: Frame, new: Frame, change: Array) -> tuple[Array, Array] | None:
        length = np.inf if new.step is None else norm(new.step) / len(self._identity) ** 0.5
        self._distance += length
        if new.step is None or (length > _LOCAL and not self.evaluate.model.terms):
            return None
        return new.step, change

    def fallback(self, at: Frame) -> Frame | None:
        """The plain step U ← polar(R), or else a gradient step."""
        evaluate, model = self.evaluate, self.evaluate.model
        self._age = np.inf
        if model.fit.majorises:
            trial = evaluate(self.field.polar(at.at.majoriser))
            if evaluate.rise(at.at, trial) < 0:
                return self._frame(trial, at.turn, None)
        # A user's cost, loss or penalty may lack the concavity that makes the plain step safe.
        if cost_stationarity(model, at.at) <= 100 * model.fit.precision:
            return None
        return armijo(self, at, at.gradient, -self.preconditioner(at)(at.gradient), 30)
