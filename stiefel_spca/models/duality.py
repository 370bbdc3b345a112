"""Stationarity under a penalty h(AU), where h is a norm.

A point is stationary if some Y in the dual ball of h has ⟨Y, AU⟩ = h(AU), and leaves G + AᴴY no
tangent part. The measure is the root of the duality gap of a proximal step on the tangent space:

    measure² = (tangent part of G + AᴴY, each column over its scale)² + (h(AU) − ⟨Y, AU⟩) / scale.

Any such Y bounds it from above, so a search that misses the best one cannot claim convergence.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, inner, norm, tangent_part
from stiefel_spca.models.metric import column_curvatures
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.penalties.hyperbolic import ROUNDS, Curvature, Hyperbolas
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients
from stiefel_spca.numerics.dual_ascent import ascent

# The relative sizes below which entries of AU are treated as zeros, tried in this order.
_LEVELS = 1e-12, 1e-9, 1e-6, 1e-4, 1e-2
_ROUNDING = 32 * 2.0**-52  # of h(AU), relative to its value at a random point
_PATIENCE = 3  # Newton steps in a row that may fail to lower the measure by a fifth
_STEPS_PER_ROUND = 10  # on average, at most; about three are usual
_RESOLVED = 1e-10  # a measure below this is not worth lowering


class Certificate:
    """Judges multipliers Y for one point, and searches for a good one until the `deadline`."""

    def __init__(self, model: Model, at: Evaluation, deadline: float = np.inf) -> None:
        assert model.mapped is not None
        self.deadline = deadline
        self.model = model
        self.at = at
        self.term = model.mapped
        self.penalty = at.cost - at.smooth_cost
        typical = self.term.typical[0]
        # AU may vanish altogether, and the penalty's own size with it.
        share = max(self.penalty, 0.03 * typical) / (model.k * model.field.multiplicity)
        self.scales = column_curvatures(model, at) + (share or 1.0)

    def gap(self, dual: Array) -> float:
        """The root of the second part of the measure."""
        return self.of_gap(self.term.outer.value(self.at.image) - inner(dual, self.at.image))

    def of_gap(self, gap: float) -> float:
        """What a duality gap, less its rounding, amounts to in the measure."""
        gap -= _ROUNDING * max(self.term.typical[0], self.penalty)
        return (max(gap, 0) / (self.scales.min() * self.at.point.shape[1])) ** 0.5

    def force(self, dual: Array) -> Array:
        """The tangent part of G + AᴴY."""
        return tangent_part(self.at.point, self.at.gradient + self.term.map.adjoint(dual))

    def measure(self, dual: Array, force: Array | None = None) -> float:
        """The upper bound on the measure that this Y gives."""
        lengths = self.model.field.lengths(self.force(dual) if force is None else force)
        return float(np.hypot(2 * norm(lengths / self.scales) / self.model.k**0.5, self.gap(dual)))

    def aligned(self, dual: Array) -> Array:
        """Y with the signs of AU wherever it nearly has them, as `search` would take it."""
        outer, field = self.term.outer, self.model.field
        signs = outer.subgradient(self.at.image)
        overlaps, squares = (outer.group_sums(field.alignments(signs, y)) for y in (dual, signs))
        return np.where(field.spread(overlaps > 0.9999 * squares), signs, dual)

    def search(self, enough: float = 0.0, levels: Sequence[float] = _LEVELS) -> tuple[float, Array]:
        """The least measure found, and its Y.

        Y is the sign of AU, except on entries below a level, where it is optimised.
        """
        outer, image = self.term.outer, self.at.image
        sizes, signs = outer.sizes(image), outer.subgradient(image)
        best = self.measure(signs), signs
        count = 0
        for level in levels:
            free = sizes <= level * self.term.units
            if np.count_nonzero(free) > count:
                count = int(np.count_nonzero(free))
                mask = self.model.field.spread(free)
                fixed = signs * ~mask
                if self.gap(fixed) >= min(best[0], enough or np.inf):
                    break
                best = min(best, self.balanced(fixed, mask, enough), key=lambda pair: pair[0])
        return best

    def balanced(self, fixed: Array, free: Array, enough: float) -> tuple[float, Array]:
        """Semismooth Newton steps on V, until Y = fixed + clip(free ∘ AV) leaves no force."""
        outer, linear, point = self.term.outer, self.term.map, self.at.point

        def trial(vector: Array) -> tuple[Array, Array, Array]:
            argument = free * linear.times(vector)
            dual = fixed + outer.clipped(argument, 1.0)
            return -self.force(dual), argument, dual

        def times(derivative: Any, damping: float, vector: Array) -> Array:
            image = free * linear.times(vector)
            return tangent_part(point, linear.adjoint(image - derivative(image))) + damping * vector

        vector = np.zeros_like(point)
        damping = 1e-2 * self.term.typical[1] ** 2 / point.shape[1]
        idle = 0
        shortfall, argument, dual = trial(vector)
        best = self.measure(dual, shortfall), dual
        while idle < _PATIENCE and best[0] > max(enough, 1.1 * self.gap(best[1]), 1e-14):
            if time.perf_counter() > self.deadline:
                break
            system = partial(times, outer.prox_derivative(argument, 1.0)[0], damping)
            direction = conjugate_gradients(
                system, shortfall, np.copy, accuracy=0.03, most_steps=min(2 * point.size, 500)
            )
            found = ascent(trial, vector, direction, shortfall)
            if found is None:
                break
            vector, (shortfall, argument, dual) = found
            measure = self.measure(dual, shortfall)
            damping /= 10
            idle = 0 if measure < 0.8 * best[0] else idle + 1
            best = (measure, dual) if measure < best[0] else best
        return best


def _proximal_bounds(certificate: Certificate) -> Iterator[tuple[float, float]]:
    """Lower and upper bounds on the least measure, which close in on it. It takes a sparse A.

    They come from Newton's method for the proximal step, on ever narrower hyperbolas:

        minimise ⟨G, V⟩ + Σ_j c_j‖v_j‖²/2 + h(AU + AV) over the tangent space.

    With these c_j, what any V gains is at most the squared measure of any Y, up to its scale.
    """
    at, penalty, scales = certificate.at, certificate.term, certificate.scales
    A = penalty.map
    stiffness = scales**2 / (8 * scales.min())
    spread = A.field.spread(stiffness)

    def smooth(move: Array) -> float:
        return inner(at.gradient + spread * move / 2, move)

    def times(curvature: Curvature, vector: Array) -> Array:
        return spread * vector + A.adjoint(curvature.times(A.times(vector)))

    envelope = Hyperbolas.widest(penalty, at.image)
    move, image, lagged = np.zeros_like(at.point), at.image, np.zeros_like(at.image)
    for _ in range(_STEPS_PER_ROUND * ROUNDS):
        curvature = envelope.curvature(image, lagged)
        side = -tangent_part(at.point, at.gradient + spread * move + A.adjoint(curvature.dual))
        inverse = A.tangent_solver(at.point, curvature.diagonal, stiffness)
        step = conjugate_gradients(
            partial(times, curvature),
            side,
            inverse,
            accuracy=0.03,
            most_steps=50,
            preconditioned=True,
        )
        change = A.times(step)
        length = 1.0
        highest = smooth(move) + envelope.value(image) + envelope.noise
        while smooth(move + length * step) + envelope.value(image + length * change) > highest:
            length /= 2
        move, image = move + length * step, image + length * change
        predicted = curvature.dual + curvature.times(change)
        lagged = envelope.lagged(lagged, predicted)
        gain = certificate.penalty - smooth(move) - penalty.outer.value(image)
        yield certificate.of_gap(gain), certificate.measure(penalty.outer.clipped(predicted, 1.0))
        if inner(side, step) <= envelope.negligible + envelope.noise:
            envelope = envelope.narrowed(image)
            if envelope.rounds > ROUNDS:
                return


def _sparse_search(certificate: Certificate, tol: float | None) -> float:
    """The least measure, to within a tenth; or as soon as it is known on which side of `tol`."""
    best = certificate.measure(certificate.term.outer.subgradient(certificate.at.image))
    for lower, upper in _proximal_bounds(certificate):
        best = min(best, upper)
        is_settled = best <= max(1.1 * lower, _RESOLVED)
        is_decided = tol is not None and not lower <= tol < best
        if is_settled or is_decided or time.perf_counter() > certificate.deadline:
            break
    return best


def mapped_stationarity(
    model: Model, at: Evaluation, tol: float | None = None, deadline: float = np.inf
) -> float:
    """The measure for the best Y found. With `tol`, only a Y that might meet it is sought."""
    certificate = Certificate(model, at, deadline)
    is_sparse = certificate.term.map.is_sparse
    own = np.inf
    if at.dual is not None:
        # A solver's Y counts only in a form that the search for that kind of map could find too.
        own = certificate.measure(at.dual if is_sparse else certificate.aligned(at.dual))
        if tol is not None:
            return own
    if is_sparse:
        return min(own, _sparse_search(certificate, tol))
    if tol is None:
        return min(own, certificate.search()[0])
    return certificate.search(tol, (100 * tol**2 + _LEVELS[0],))[0]
