"""A norm of AU with each corner rounded off by a hyperbola, for Newton's method under a sparse A.

Huber's function has no curvature outside its corner. Along a chain of differences, Newton's method
then finds the jumps one at a time. A hyperbola has curvature everywhere, so all the jumps move at
once (Chan, Golub and Mulet, 1999). As in Huber's function, a multiplier enters as a shift of AU.
"""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.penalties.mapped import Mapped
from stiefel_spca.models.penalties.terms import TINY
from stiefel_spca.numerics.weighted_tangent import Map

ROUNDS = 40  # of narrowing: the width takes at most 20, and the multipliers settle in a few more

_FIRST_WIDTH = 0.3  # of the mean size of AU: wide enough to merge nearby minima
_LEAST_SIZE = 1e-4  # stands for that mean where AU vanishes, as a share of its typical size
_NARROWING = 0.3  # of the width in each round, which then takes about three steps
_LAST_WIDTH = 1e-11  # of the typical size; below it, rounding spoils the factorisation
_PLAIN_ROUNDS = 3  # without multipliers, which would hold the zeros before they have settled
_SOLVED = 0.01  # a round ends when a step gains this share of what the rounded corners cost
# The shift, in widths. A longer one would hold an entry far from zero after its sign has changed.
_LONGEST_SHIFT = 1e3
# The lagged Y keeps this share of its distance from the edge of the dual ball. On the edge it would
# leave no curvature, and the next step would overshoot.
_KEPT_DISTANCE = 0.2


class Curvature(NamedTuple):
    """The derivatives of the envelope in AU."""

    dual: Array  # the gradient, which lies in the dual ball
    times: Map  # the second derivative D
    diagonal: Array  # roughly that of D, of shape (m, k)


class Hyperbolas(NamedTuple):
    """Σ_g λ_g √(‖(AU + shift)_g‖² + width²), over the groups g of the norm."""

    penalty: Mapped
    width: Array  # one number, or one for each row of AU
    shift: Array  # where the slope is the multiplier Y, so that AU = 0 is stationary for that Y
    rounds: int = 0  # how often it has been narrowed

    @classmethod
    def widest(cls, penalty: Mapped, image: Array) -> "Hyperbolas":
        """The hyperbolas of the first round, for a point with this AU."""
        sizes = penalty.part_means(penalty.outer.sizes(image))
        width = _FIRST_WIDTH * np.maximum(sizes, _LEAST_SIZE * penalty.units)
        return cls(penalty, width, np.zeros_like(image))

    @property
    def noise(self) -> float:
        """The rounding in `value`, where each entry of AU has that of a typical one."""
        return 1e-15 * self.penalty.typical[0]

    @property
    def negligible(self) -> float:
        """The gain of a Newton step from which it is time to narrow the corners."""
        norm = self.penalty.outer
        return _SOLVED * float(np.mean(norm.weight * self.width)) * (norm.p * norm.k) ** 0.5

    def value(self, image: Array) -> float:
        norm = self.penalty.outer
        lengths = np.hypot(norm.sizes(image + self.shift), self.width)
        shares = np.broadcast_to(lengths * (norm.weight / norm.members()), (norm.p, norm.k))
        return float(shares.sum())

    def curvature(self, image: Array, lagged: Array) -> Curvature:
        """The primal-dual form, in which a `lagged` Y stands for one factor of the gradient.

        With z = AU + shift and s = √(‖z‖² + width²), the gradient is λz/s. The curvature is λ/s
        across z, and (λ − ⟨Y, z⟩/s)/s along it. It so falls only once Y agrees with the sign of z.
        """
        norm, field = self.penalty.outer, self.penalty.map.field
        shifted = image + self.shift
        sizes = norm.sizes(shifted)
        lengths = np.hypot(sizes, self.width)
        secants = norm.radius / lengths
        lost = norm.group_sums(field.alignments(lagged, shifted)) / lengths**2
        diagonal = np.maximum(secants - lost / (field.beta * norm.members()), 0)
        dual = field.spread(secants) * shifted
        if norm.is_plain:
            return Curvature(dual, diagonal.__mul__, diagonal)
        signs = shifted / field.spread(np.maximum(sizes, TINY))

        def times(change: Array) -> Array:
            along = lost * norm.group_sums(field.alignments(signs, change))
            return field.spread(secants) * change - field.spread(along) * signs

        return Curvature(dual, times, np.broadcast_to(diagonal, (norm.p, norm.k)))

    def lagged(self, previous: Array, predicted: Array) -> Array:
        """The next lagged Y: the one that Newton's step predicts, kept inside the dual ball."""
        norm = self.penalty.outer
        distances = norm.radius - norm.sizes(previous)
        return self._shortened(predicted, norm.radius - _KEPT_DISTANCE * distances)

    def narrowed(self, image: Array) -> "Hyperbolas":
        """The hyperbolas of the next round, whose multiplier Y is the gradient at this AU."""
        factor = max(_NARROWING, _LAST_WIDTH / np.max(self.width / self.penalty.units))
        shift = self.shift
        if self.rounds >= _PLAIN_ROUNDS:
            shift = factor * self._shortened(image + shift, _LONGEST_SHIFT * self.width)
        return Hyperbolas(self.penalty, factor * self.width, shift, self.rounds + 1)

    def _shortened(self, matrix: Array, longest: Array) -> Array:
        sizes = np.maximum(self.penalty.outer.sizes(matrix), TINY)
        return matrix * self.penalty.map.field.spread(np.minimum(longest / sizes, 1))
