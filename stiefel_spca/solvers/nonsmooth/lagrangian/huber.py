"""The envelope under a penalty h(AU), for a norm h: a Huber function of AU + Y/σ."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part, inner, norm, tangent_part
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import column_curvatures
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.penalties.terms import TINY
from stiefel_spca.numerics.lbfgs import Geometry
from stiefel_spca.numerics.weighted_tangent import Map, block_solver

_LARGEST_DIRECT = 3e8  # multiplications in forming the blocks AᴴDA of the Hessian


class Trial(NamedTuple):
    """A point U, with Z minimised out."""

    at: Evaluation
    shifted: Array  # AU + Y/σ
    scaled: Array  # that less Z, which is the next Y over σ
    value: float
    multiplier: Array  # Λ, of UᴴU = I
    gradient: Array  # Riemannian


class HuberEnvelope(Geometry[Trial]):
    """fit(U) + min over Z of h(Z) + σ‖AU + Y/σ − Z‖²/2, for the present Y and σ."""

    inverse: Map  # the first guess of L-BFGS

    def __init__(self, evaluate: Evaluator, at: Evaluation) -> None:
        model = evaluate.model
        assert model.mapped is not None
        self.evaluate = evaluate
        self.model = model
        self.field = evaluate.field
        self.outer = model.mapped.outer
        self.map = model.mapped.map
        columns = at.point.shape[1]
        penalty, self.size = model.mapped.typical  # h(AU) and ‖AU‖ at a random point
        self.gain = self.size**2 / columns  # the typical ‖Au‖² of a unit vector u
        self.fit = column_curvatures(model, at)
        self.bend = max(penalty / columns, 1e-6 * self.fit.min()) or 1.0  # the penalty's curvature
        self.radius = self.outer.radius + TINY
        # At first the corners are rounded over about half the size of a typical entry.
        self.sigma = 2 * self.bend / self.gain
        self.shift = 0 * at.image  # Y/σ
        self._rounding = model.rounding(at)

    def trial(self, at: Evaluation) -> Trial:
        """The value and the gradient at a point."""
        shifted = at.image + self.shift
        scaled = self.outer.clipped(shifted, 1 / self.sigma)
        value = at.smooth_cost + self.sigma * (inner(scaled, shifted) - inner(scaled, scaled) / 2)
        force = at.gradient + self.sigma * self.map.adjoint(scaled)
        multiplier = hermitian_part(dagger(at.point) @ force)
        return Trial(at, shifted, scaled, value, multiplier, force - at.point @ multiplier)

    def update(self, trial: Trial, growth: float) -> Trial:
        """Y ← Y + σ(AU − Z), and σ grows by a factor."""
        self.sigma = growth * self.sigma
        self.shift = trial.scaled / growth
        return self.trial(trial.at)

    def primal(self, trial: Trial) -> float:
        """‖AU − Z‖, relative to ‖AU‖ unless that all but vanishes."""
        return norm(trial.scaled - self.shift) / max(norm(trial.at.image), 1e-4 * self.size)

    def dual(self, trial: Trial) -> float:
        """The size of the gradient, relative to the curvatures."""
        return norm(self.field.lengths(trial.gradient) / (self.fit + self.bend)) / self.model.k**0.5

    def gradient(self, at: Trial) -> Array:
        return at.gradient

    def preconditioner(self, at: Trial) -> Map:
        return self.inverse

    def tangent(self, at: Trial, vector: Array) -> Array:
        vector = tangent_part(at.at.point, vector)
        return vector / max(norm(vector) / norm(at.at.point), 1)

    def moved(self, at: Trial, direction: Array) -> Trial:
        return self.trial(self.evaluate(self.field.polar(at.at.point + direction)))

    def rise(self, old: Trial, new: Trial) -> float:
        rise = new.value - old.value
        if abs(rise) > self._rounding:
            return rise
        return inner(old.gradient + new.gradient, new.at.point - old.at.point) / 2

    def secant(self, old: Trial, new: Trial, change: Array) -> tuple[Array, Array]:
        return new.at.point - old.at.point, change

    def second_derivative(self, trial: Trial, lagged: Array) -> tuple[Map, Array]:
        """The Huber function's second derivative in primal-dual form, and roughly its diagonal.

        An entry beyond the corner has no curvature along itself, so Newton's step would carry it
        far past zero. It keeps that of its secant until a `lagged` Y agrees with its sign
        (Hintermüller and Stadler, 2006).
        """
        outer, field = self.outer, self.field
        sizes = outer.sizes(trial.shifted)
        secants = self.radius / np.maximum(sizes, self.radius / self.sigma)
        signs = trial.shifted * field.spread(secants / self.radius)
        agreement = np.maximum(outer.group_sums(field.alignments(lagged, signs)) / self.radius, 0)
        lost = secants * agreement * (sizes > self.radius / self.sigma)
        diagonal = secants - lost / (field.beta * outer.members())

        def times(change: Array) -> Array:
            along = lost * outer.group_sums(field.alignments(signs, change))
            return field.spread(secants) * change - field.spread(along) * signs

        return diagonal.__mul__ if outer.is_plain else times, diagonal

    def diagonal_inverse(self, at: Evaluation, weights: Array, shift: float) -> Map:
        """Roughly (∇²fit + AᴴDA + shift)⁻¹, where D holds the `weights` of the entries of AU.

        Rotations within the span get their own scale, because a rotation of two columns changes AU
        only by those columns' entries, which may be far smaller than typical ones.
        """
        field = self.field
        point = at.point
        own = self.fit + shift
        outward = field.spread(1 / (own + self.gain / len(weights) * np.einsum("ij->j", weights)))
        if self.outer.rows:
            return outward.__mul__
        turning = field.squared_moduli(at.image).T @ weights + own
        turning = field.spread(2 / (turning + turning.T))

        def inverse(force: Array) -> Array:
            turn = dagger(point) @ force
            return (force - point @ turn) * outward + point @ (turn * turning)

        return inverse

    def direct_inverse(self, at: Evaluation, weights: Array, shift: float) -> Map | None:
        """That inverse by factorisation, which suits any scaling of A; None if too costly."""
        p, k = at.point.shape
        m = len(at.image)
        if (m + p) * p * p * k > _LARGEST_DIRECT:
            return None
        A = self._dense
        weights = np.broadcast_to(self.field.spread(weights), (m, k))
        shifts = np.broadcast_to(self.field.spread(self.fit + shift), k)[:, None, None]
        blocks = np.array([(dagger(A) * column) @ A for column in weights.T]) + shifts * np.eye(p)
        return block_solver(at.point, blocks)

    @cached_property
    def _dense(self) -> Array:
        return self.map.times(self.field.axes(self.model.p, np.arange(self.model.p)))
